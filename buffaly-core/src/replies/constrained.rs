//! Asking again with the reply's form constrained, so that a weak model cannot talk instead of calling.

use serde_json::{Value, json};

use super::written_call::json_call;
use crate::{
    Profile,
    entry::Constraint,
    model::{Block, ModelReply, ModelRequest, ToolChoice},
};

/// The same request with other options, so it still extends the last.
pub(crate) fn request(request: &ModelRequest, constraint: Constraint) -> ModelRequest {
    let mut request = request.clone();
    match constraint {
        Constraint::Call => request.options.tool_choice = Some(ToolChoice::Required),
        Constraint::CallOrAnswer => {
            let object = |properties: Value, required: &[&str]| json!({"type": "object", "properties": properties, "required": required, "additionalProperties": false});
            // Servers write an object's keys in their schema's order, which is by name, and the tool must come first.
            let calls = request.tools.iter().map(|tool| {
                object(json!({"name": {"const": tool.name}, "parameters": tool.parameters}), &["name", "parameters"])
            });
            let answer = object(json!({"answer": {"type": "string"}}), &["answer"]);
            request.reply_schema = Some(json!({"anyOf": calls.chain([answer]).collect::<Vec<_>>()}));
        }
    }
    request
}

/// Turns a reply of the schema's form into the call or the answer that it holds. Any other stays as it is.
pub(crate) fn read(mut reply: ModelReply, profile: &Profile) -> ModelReply {
    let text = Block::text_of(&reply.blocks);
    let block = match (json_call(text.trim(), profile), serde_json::from_str::<Value>(&text)) {
        (Some((call, "")), _) => Block::Call(call),
        (_, Ok(Value::Object(fields))) if fields.len() == 1 => match fields.get("answer").and_then(Value::as_str) {
            Some(answer) => Block::text(answer),
            None => return reply,
        },
        _ => return reply,
    };
    reply.blocks.retain(|block| !matches!(block, Block::Text(_)));
    reply.blocks.push(block);
    reply
}
