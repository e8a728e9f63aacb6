//! Encodes a conversation as messages whose roles alternate.

use std::borrow::Cow;

use buffaly_core::Attachment;
use buffaly_core::model::{AssistantMessage, Block, ModelMessage, ModelRequest, ResultMessage};
use serde::Serialize;
use serde_json::{Value, json};

use crate::body::{OPENING, Part, cache, call_id, fields, kept};

#[derive(Serialize)]
pub(super) struct Message {
    role: &'static str,
    content: Vec<Value>,
}

pub(super) fn opening(request: &ModelRequest) -> Option<Message> {
    matches!(request.messages.first(), Some(ModelMessage::Assistant(_)))
        .then(|| Message { role: "user", content: parts(OPENING, &[]) })
}

pub(super) fn encode(request: &ModelRequest, conversation: &[ModelMessage], part: Part) -> Vec<Message> {
    let mut messages: Vec<Message> = Vec::new();
    for message in conversation {
        let (role, content) = match message {
            ModelMessage::User(user) => ("user", parts(&user.text, &user.attachments)),
            ModelMessage::Result(result) => ("user", vec![tool_result(result)]),
            ModelMessage::Assistant(AssistantMessage { blocks, .. }) => ("assistant", assistant(blocks)),
        };
        match messages.last_mut() {
            Some(last) if last.role == role => last.content.extend(content),
            _ if content.is_empty() => {}
            _ => messages.push(Message { role, content }),
        }
    }
    // Writing the cache costs extra, which a lone question does not repay.
    if part == Part::Last && (request.messages.len() > 1 || !request.tools.is_empty()) {
        // The server looks only 20 blocks back from a breakpoint, so the end of the last request has one too.
        let inputs = messages.iter_mut().rev().filter(|message| message.role == "user");
        inputs.take(2).filter_map(|message| message.content.last_mut()).for_each(|block| mark(block, request));
    }
    messages
}

/// Makes a block a cache breakpoint.
pub(super) fn mark(block: &mut Value, request: &ModelRequest) {
    block["cache_control"] = cache::control(request);
}

fn parts(said: &str, attachments: &[Attachment]) -> Vec<Value> {
    let part = |file: &Attachment| {
        let source = json!({"type": "base64", "media_type": file.media_type(), "data": file.base64()});
        let title = file.name().filter(|name| !name.is_empty() && !file.is_image()).map(Value::from);
        let kind = if file.is_image() { "image" } else { "document" };
        Value::Object(fields([("type", Some(kind.into())), ("source", Some(source)), ("title", title)]))
    };
    attachments.iter().map(part).chain(text(said)).collect()
}

/// The server refuses a block of text that is blank.
fn text(text: &str) -> Option<Value> {
    (!text.trim().is_empty()).then(|| json!({"type": "text", "text": text}))
}

fn tool_result(result: &ResultMessage) -> Value {
    let mut block = json!({"type": "tool_result", "tool_use_id": pairing_id(&result.wire_id)});
    // The result of a failure may hold only text.
    if result.failed && result.attachments.is_empty() {
        block["is_error"] = true.into();
    }
    block["content"] = parts(&result.text, &result.attachments).into();
    block
}

fn assistant(blocks: &[Block]) -> Vec<Value> {
    let encode = |block: &Block| match block {
        Block::Text(said) => {
            let mut block = text(&said.text)?;
            if let Some(citations) = kept(&said.opaque, "citations") {
                block["citations"] = citations.clone();
            }
            Some(block)
        }
        Block::Call(call) => Some(
            json!({"type": "tool_use", "id": pairing_id(&call.wire_id), "name": call.name, "input": call.arguments}),
        ),
        Block::Reasoning(thought) => kept(&thought.opaque, "block").cloned().or_else(|| {
            let signature = kept(&thought.opaque, "signature")?;
            Some(json!({"type": "thinking", "thinking": thought.text, "signature": signature}))
        }),
        _ => None,
    };
    let mut content: Vec<_> = blocks.iter().filter_map(encode).collect();
    // A message may not end in thinking, which only one that was cut short does.
    while content.pop_if(|last| last["type"] == "thinking" || last["type"] == "redacted_thinking").is_some() {}
    content
}

fn pairing_id(id: &str) -> Cow<'_, str> {
    call_id(id, |id| id.len() <= 64 && id.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"_-".contains(&byte)))
}
