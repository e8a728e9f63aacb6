//! Encodes a conversation as the messages of Converse, whose roles alternate.

use std::{borrow::Cow, cell::Cell};

use buffaly_core::Attachment;
use buffaly_core::model::{Block, ModelMessage, ResultMessage, UserMessage};
use serde::Serialize;
use serde_json::{Value, json};

use super::Family;
use crate::body::{NO_REPLY, OPENING, call_id, kept};

/// A document must come with some text.
const ATTACHED: &str = "(Attached.)";

#[derive(Serialize)]
pub(super) struct Message {
    role: &'static str,
    content: Vec<Value>,
}

pub(super) fn opening() -> Message {
    Message { role: "user", content: Vec::from_iter(text(OPENING)) }
}

/// Encodes the parts of one conversation, in order.
pub(super) struct Encoder<'a> {
    pub(super) family: Family<'a>,
    /// How many documents there have been. No two may have the same name.
    pub(super) documents: Cell<usize>,
}

impl Encoder<'_> {
    pub(super) fn encode(&self, conversation: &[ModelMessage]) -> Vec<Message> {
        let mut messages: Vec<Message> = Vec::new();
        for message in conversation {
            let (role, content) = match message {
                ModelMessage::User(user) => ("user", self.parts(&user.text, &user.attachments)),
                ModelMessage::Result(result) => ("user", vec![self.result(result)]),
                ModelMessage::Assistant(reply) => ("assistant", assistant(&reply.blocks)),
            };
            let has = |content: &[Value], kind: &str| content.iter().any(|block| block.get(kind).is_some());
            // A document may not stand beside a result.
            if has(&content, "document") && messages.last().is_some_and(|last| has(&last.content, "toolResult")) {
                messages.push(Message { role: "assistant", content: Vec::from_iter(text(NO_REPLY)) });
            }
            match messages.last_mut() {
                Some(last) if last.role == role => last.content.extend(content),
                _ if content.is_empty() => {}
                _ => messages.push(Message { role, content }),
            }
        }
        messages
    }

    fn parts(&self, said: &str, attachments: &[Attachment]) -> Vec<Value> {
        let part = |file: &Attachment| {
            let source = json!({"bytes": file.base64()});
            if let Some(format) = file.media_type().strip_prefix("image/") {
                return json!({"image": {"format": format, "source": source}});
            }
            self.documents.set(self.documents.get() + 1);
            let name = format!("Document {}", self.documents.get());
            json!({"document": {"format": "pdf", "name": name, "source": source}})
        };
        let said = text(said).or_else(|| text(ATTACHED).filter(|_| !attachments.is_empty()));
        attachments.iter().map(part).chain(said).collect()
    }

    fn result(&self, result: &ResultMessage) -> Value {
        let content = self.parts(&result.text, &result.attachments);
        let mut block = json!({"toolUseId": pairing_id(&result.wire_id), "content": content});
        // The result of a failure may hold only text.
        if result.failed && result.attachments.is_empty() && self.family.takes_status() {
            block["status"] = "error".into();
        }
        json!({"toolResult": block})
    }
}

/// The server looks only 20 blocks back from a cache point, so the end of the last request has one too.
pub(super) fn add_cache_points(messages: &mut [Message], point: &Value) {
    let inputs = messages.iter_mut().rev().filter(|message| message.role == "user");
    inputs.take(2).for_each(|message| message.content.push(point.clone()));
}

/// The same conversation with its calls and results told in words, for a request that declares no tools.
pub(super) fn narrate(conversation: &[ModelMessage]) -> Vec<ModelMessage> {
    let told = |block: &Block| match block {
        Block::Call(call) => Some(Block::text(format!("(Called {} with {}.)", call.name, call.arguments))),
        Block::Text(_) => Some(block.clone()),
        _ => None,
    };
    let narrated = |message: &ModelMessage| match message {
        ModelMessage::User(_) => message.clone(),
        ModelMessage::Assistant(reply) => ModelMessage::assistant(reply.blocks.iter().filter_map(told).collect()),
        ModelMessage::Result(result) => {
            let mut user =
                UserMessage::new(format!("The result of {}, not from the user:\n{}", result.name, result.text));
            user.attachments.clone_from(&result.attachments);
            ModelMessage::User(user)
        }
    };
    conversation.iter().map(narrated).collect()
}

/// The server refuses a block of text that is blank.
pub(super) fn text(text: &str) -> Option<Value> {
    (!text.trim().is_empty()).then(|| json!({"text": text}))
}

/// Reasoning that is neither signed nor redacted stays behind, since the models that give it refuse it.
fn assistant(blocks: &[Block]) -> Vec<Value> {
    let encode = |block: &Block| match block {
        Block::Text(said) => text(&said.text),
        Block::Call(call) => Some(
            json!({"toolUse": {"toolUseId": pairing_id(&call.wire_id), "name": call.name, "input": call.arguments}}),
        ),
        Block::Reasoning(thought) => {
            let content = match kept(&thought.opaque, "redacted") {
                Some(redacted) => json!({"redactedContent": redacted}),
                None => {
                    json!({"reasoningText": {"text": thought.text, "signature": kept(&thought.opaque, "signature")?}})
                }
            };
            Some(json!({"reasoningContent": content}))
        }
        _ => None,
    };
    let mut content: Vec<_> = blocks.iter().filter_map(encode).collect();
    // A message may not end in reasoning, which only one that was cut short does.
    while content.pop_if(|last| last.get("reasoningContent").is_some()).is_some() {}
    content
}

fn pairing_id(id: &str) -> Cow<'_, str> {
    call_id(id, |id| id.len() <= 64 && id.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"_-".contains(&byte)))
}
