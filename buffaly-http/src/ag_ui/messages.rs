//! A transcript as the protocol's messages, under the ids that its events give them.

use buffaly_core::{
    chat::{Call, CallState, Content, Item},
    entry::{CallStatus, Origin},
};
use serde_json::{Value, json};

use crate::calls::Calls;

/// The official client refuses an event of 10 MB.
const SNAPSHOT_BYTES: usize = 8 << 20;
/// The link that stands for a file which a snapshot has no room for.
pub(super) const LEFT_OUT: &str = "about:left-out";

/// Keeps the newest messages that fit in a snapshot. Older files go first, then older messages.
pub(super) fn fit(mut messages: Vec<Value>) -> Vec<Value> {
    let (mut room, mut start) = (SNAPSHOT_BYTES, messages.len());
    while let Some(message) = messages[..start].last_mut() {
        let mut size = message.to_string().len();
        // An eighth is kept for the text of older messages.
        if size + SNAPSHOT_BYTES / 8 > room
            && let Some(parts) = message.get_mut("content").and_then(Value::as_array_mut)
        {
            let files = parts.iter_mut().filter_map(|part| part.get_mut("source"));
            files.for_each(|source| *source = json!({"type": "url", "value": LEFT_OUT}));
            size = message.to_string().len();
        }
        let Some(left) = room.checked_sub(size + 1) else { break };
        (room, start) = (left, start - 1);
    }
    messages.split_off(start)
}

/// `items` are oldest first, and begin with a turn or a message. The calls that `live` has yet to show are left out.
pub(super) fn of(items: &[Item], live: &Calls) -> Vec<Value> {
    let (mut messages, mut calls, mut reply) = (Vec::<Value>::new(), Calls::default(), None);
    for item in items {
        match &item.content {
            Content::Message { .. } => {
                (calls, reply) = (Calls::after(item.seq), None);
                messages.extend(message(item));
            }
            Content::Reply { text, reasoning, .. } => {
                calls.replied();
                if !reasoning.is_empty() {
                    messages.push(
                        json!({"id": reasoning_id(&calls.last_reply()), "role": "reasoning", "content": reasoning}),
                    );
                }
                reply = Some(messages.len());
                messages.push(json!({"id": reply_id(&calls.last_reply()), "role": "assistant"}));
                if let Some(message) = messages.last_mut().filter(|_| !text.is_empty()) {
                    message["content"] = text.as_str().into();
                }
            }
            Content::Call(call) => {
                let id = calls.name(call);
                if live.is_hidden(call.id) {
                    continue;
                }
                let at = *reply.get_or_insert_with(|| {
                    messages.push(json!({"id": reply_id(&calls.last_reply()), "role": "assistant"}));
                    messages.len() - 1
                });
                let function = json!({"name": call.tool, "arguments": call.arguments.to_string()});
                let made = json!({"id": id, "type": "function", "function": function});
                match &mut messages[at]["toolCalls"] {
                    Value::Array(all) => all.push(made),
                    none => *none = json!([made]),
                }
                messages.extend(result(&id, call));
            }
            _ => {}
        }
    }
    messages
}

pub(super) fn reply_id(reply: &str) -> String {
    format!("reply-{reply}")
}

pub(super) fn reasoning_id(reply: &str) -> String {
    format!("reasoning-{reply}")
}

/// The tool message of a call that has finished.
pub(super) fn result(id: &str, call: &Call) -> Option<Value> {
    let CallState::Finished { status, result, .. } = &call.state else { return None };
    let mut message = json!({"id": format!("result-{id}"), "role": "tool", "toolCallId": id, "content": result});
    if *status != CallStatus::Succeeded {
        message["error"] = json!(status);
    }
    Some(message)
}

/// A user's message, or as a system message one of a watcher, a schedule or a child.
fn message(item: &Item) -> Option<Value> {
    let Content::Message { id, origin, text, attachments, .. } = &item.content else { return None };
    let id = id.as_ref().map_or_else(|| format!("entry-{}", item.seq), ToString::to_string);
    if *origin != Origin::User {
        let metadata = json!({"origin": origin});
        return (!text.is_empty()).then(|| json!({"id": id, "role": "system", "content": text, "metadata": metadata}));
    }
    let files = attachments.iter().map(|file| {
        let source = json!({"type": "data", "value": file.base64(), "mimeType": file.media_type()});
        json!({"type": if file.is_image() { "image" } else { "document" }, "source": source})
    });
    let content = match attachments.is_empty() {
        true => json!(text),
        false => [json!({"type": "text", "text": text})].into_iter().chain(files).collect(),
    };
    Some(json!({"id": id, "role": "user", "content": content}))
}
