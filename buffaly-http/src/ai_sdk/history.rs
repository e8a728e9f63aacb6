//! A transcript as the messages that `useChat` starts with. They are built from the chunks that a stream would have.

use buffaly_core::{
    Seq,
    chat::{Content, Item, Page},
};
use schemars::JsonSchema;
use serde::Serialize;
use serde_json::{Value, json};

use super::{chunks::Chunks, is_users};
use crate::{caller::Caller, extract::data_url};

#[derive(Default, Serialize, JsonSchema)]
pub(super) struct History {
    /// The AI SDK's `UIMessage`s, oldest first.
    pub(super) messages: Vec<Value>,
    /// What to give as `before` for the messages before these, if there are any.
    older: Option<Seq>,
}

pub(super) fn of(Page { mut items, queued, older, .. }: Page, caller: &Caller) -> History {
    items.reverse();
    let mut messages = Vec::new();
    for group in items.chunk_by(|last, next| !is_users(next) && !matches!(last.content, Content::End(_))) {
        let mut chunks = Chunks::new(caller);
        group.iter().for_each(|item| chunks.item(item));
        messages.extend(users_message(&group[0]).into_iter().chain(assistants_message(chunks.ready)));
    }
    messages.extend(queued.iter().filter_map(users_message));
    History { messages, older }
}

fn users_message(item: &Item) -> Option<Value> {
    let Content::Message { id, text, attachments, .. } = &item.content else { return None };
    let files = attachments.iter().map(|file| {
        let mut part = json!({"type": "file", "mediaType": file.media_type(), "url": data_url(file)});
        if let Some(name) = file.name() {
            part["filename"] = name.into();
        }
        part
    });
    let parts: Vec<_> = files.chain([json!({"type": "text", "text": text})]).collect();
    let id = id.as_ref().map_or_else(|| format!("entry-{}", item.seq), ToString::to_string);
    is_users(item).then(|| json!({"id": id, "role": "user", "parts": parts}))
}

fn assistants_message(chunks: Vec<Value>) -> Option<Value> {
    let (mut id, mut parts) = (Value::Null, Vec::<Value>::new());
    for mut chunk in chunks {
        let kind = chunk["type"].as_str().unwrap_or_default().to_owned();
        match kind.as_str() {
            "start" => id = chunk["messageId"].take(),
            "start-step" => parts.push(json!({"type": "step-start"})),
            "text-delta" => parts.push(json!({"type": "text", "text": chunk["delta"], "state": "done"})),
            "reasoning-delta" => {
                parts.push(json!({"type": "reasoning", "id": chunk["id"], "text": chunk["delta"], "state": "done"}))
            }
            _ if kind.starts_with("data-") => parts.push(chunk),
            "tool-input-available" => parts.push(json!({
                "type": format!("tool-{}", chunk["toolName"].as_str().unwrap_or_default()),
                "toolCallId": chunk["toolCallId"],
                "state": "input-available",
                "input": chunk["input"],
                "providerExecuted": true,
            })),
            _ if kind.starts_with("tool-") => {
                let part = parts.iter_mut().rfind(|part| part["toolCallId"] == chunk["toolCallId"])?;
                let (state, field, value) = match kind.as_str() {
                    "tool-approval-request" => {
                        let approval = json!({"id": chunk["approvalId"], "requestReason": chunk["reason"]});
                        ("approval-requested", "approval", approval)
                    }
                    "tool-output-available" => ("output-available", "output", chunk["output"].take()),
                    "tool-output-error" => ("output-error", "errorText", chunk["errorText"].take()),
                    _ => ("output-denied", "approval", json!({"id": part["approval"]["id"], "approved": false})),
                };
                (part["state"], part[field]) = (state.into(), value);
            }
            _ => {}
        }
    }
    (!parts.is_empty()).then(|| json!({"id": id, "role": "assistant", "parts": parts}))
}
