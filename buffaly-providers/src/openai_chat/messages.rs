//! Encodes a conversation as Chat Completions messages.

use std::borrow::Cow;

use buffaly_core::Attachment;
use buffaly_core::model::{AssistantMessage, Block, CallBlock, ModelMessage, ModelRequest};
use serde::Serialize;
use serde_json::{Map, Value, json};

use super::dialect::{Dialect, Documents, ForeignCalls};
use super::reasoning;
use crate::body::{NO_REPLY, Template, UNSIGNED, call_id, calls_of, data_url, file_name, kept, text_of};

#[derive(Serialize)]
#[serde(tag = "role", rename_all = "lowercase")]
pub(super) enum Message<'a> {
    System {
        content: &'a str,
    },
    User {
        content: Value,
    },
    Assistant {
        /// The content, and the reasoning in whichever fields it came.
        #[serde(flatten)]
        fields: Map<String, Value>,
        #[serde(skip_serializing_if = "Vec::is_empty")]
        tool_calls: Vec<Call<'a>>,
    },
    Tool {
        tool_call_id: Cow<'a, str>,
        content: &'a str,
    },
}

#[derive(Serialize)]
#[serde(tag = "type", rename = "function")]
pub(super) struct Call<'a> {
    id: Cow<'a, str>,
    function: Function<'a>,
    #[serde(skip_serializing_if = "Option::is_none")]
    extra_content: Option<Value>,
}

#[derive(Serialize)]
struct Function<'a> {
    name: &'a str,
    arguments: String,
}

pub(super) fn system(request: &ModelRequest) -> Option<Message<'_>> {
    (!request.instructions.is_empty()).then(|| Message::System { content: &request.instructions })
}

pub(super) fn encode<'a>(conversation: &'a [ModelMessage], dialect: &Dialect, template: Template) -> Vec<Message<'a>> {
    let mut messages = Vec::new();
    let is_result = |message: &ModelMessage| matches!(message, ModelMessage::Result(_));
    for run in conversation.chunk_by(|one, next| is_result(one) && is_result(next)) {
        // A result is text alone, and nothing may come between results, so their attachments follow them.
        let mut shown = Vec::new();
        for message in run {
            match message {
                ModelMessage::User(input) if input.attachments.is_empty() => {
                    messages.push(Message::User { content: input.text.as_str().into() })
                }
                ModelMessage::User(input) => {
                    messages.push(Message::User { content: parts(&input.text, &input.attachments, dialect).into() })
                }
                ModelMessage::Assistant(AssistantMessage { blocks, .. }) => messages.push(assistant(blocks, dialect)),
                ModelMessage::Result(result) => {
                    let tool_call_id = call_id(&result.wire_id, dialect.accepts_id);
                    if !result.attachments.is_empty() {
                        let label =
                            format!("Attached to the result of {} ({tool_call_id}), not by the user:", result.name);
                        shown.extend(parts(&label, &result.attachments, dialect));
                    }
                    messages.push(Message::Tool { tool_call_id, content: &result.text });
                }
            }
        }
        if !shown.is_empty() {
            messages.extend((template != Template::Lenient).then(|| assistant(&[], dialect)));
            messages.push(Message::User { content: shown.into() });
        }
    }
    messages
}

fn parts(text: &str, attachments: &[Attachment], dialect: &Dialect) -> Vec<Value> {
    let part = |file: &Attachment| {
        if file.is_image() {
            json!({"type": "image_url", "image_url": {"url": data_url(file)}})
        } else if dialect.documents == Documents::Url {
            json!({"type": "document_url", "document_url": data_url(file), "document_name": file_name(file)})
        } else {
            json!({"type": "file", "file": {"filename": file_name(file), "file_data": data_url(file)}})
        }
    };
    let text = (!text.is_empty()).then(|| json!({"type": "text", "text": text}));
    text.into_iter().chain(attachments.iter().map(part)).collect()
}

/// An earlier reply, or for no blocks the stand-in for one.
fn assistant<'a>(blocks: &'a [Block], dialect: &Dialect) -> Message<'a> {
    let text = if blocks.is_empty() { NO_REPLY.to_owned() } else { text_of(blocks) };
    // Beside calls, some servers refuse an empty text and others a missing field.
    let content = if text.is_empty() { Value::Null } else { text.into() };
    let mut fields = Map::from_iter([("content".to_owned(), content)]);
    for block in blocks {
        if let Block::Reasoning(block) = block {
            reasoning::restore(block, &mut fields);
        }
    }
    let mut tool_calls: Vec<_> = calls_of(blocks).map(|call| Call::new(call, dialect)).collect();
    match (tool_calls.first_mut(), &dialect.foreign_calls) {
        (_, ForeignCalls::Reasoning) => {
            fields.entry("reasoning_content").or_insert("".into());
        }
        (Some(first), ForeignCalls::Signature) => {
            first.extra_content.get_or_insert_with(|| json!({"google": {"thought_signature": UNSIGNED}}));
        }
        _ => {}
    }
    Message::Assistant { fields, tool_calls }
}

impl<'a> Call<'a> {
    fn new(call: &'a CallBlock, dialect: &Dialect) -> Self {
        Self {
            id: call_id(&call.wire_id, dialect.accepts_id),
            function: Function { name: &call.name, arguments: call.arguments.to_string() },
            extra_content: kept(&call.opaque, "extra_content").cloned(),
        }
    }
}
