//! Asking again with the reply's form constrained, so that a weak model cannot talk instead of calling.

use serde_json::{Value, json};

use crate::model::{Block, ModelReply, ModelRequest, ToolChoice};
use crate::record::entry::Constraint;

/// The same request with other options, so it still extends the last.
pub(crate) fn request(request: &ModelRequest, constraint: &Constraint) -> ModelRequest {
    let mut request = request.clone();
    match constraint {
        Constraint::Call => request.options.tool_choice = Some(ToolChoice::Required),
        Constraint::CallOrAnswer | Constraint::ToolOrAnswer(_) => {
            let is_wanted = |tool: &str| !matches!(constraint, Constraint::ToolOrAnswer(only) if only != tool);
            let object = |properties: Value, required: &[&str]| json!({"type": "object", "properties": properties, "required": required, "additionalProperties": false});
            // Servers write an object's keys in their schema's order, which is by name, and the tool must come first.
            let calls = request.tools.iter().filter(|tool| is_wanted(&tool.name)).map(|tool| {
                object(json!({"name": {"const": tool.name}, "parameters": tool.parameters}), &["name", "parameters"])
            });
            let answer = object(json!({"answer": {"type": "string"}}), &["answer"]);
            request.reply_schema = Some(json!({"anyOf": calls.chain([answer]).collect::<Vec<_>>()}));
        }
    }
    request
}

/// Takes the answer out of a reply of the schema's form. A call stays text, to be judged like any call in text.
pub(crate) fn read(mut reply: ModelReply) -> ModelReply {
    #[derive(serde::Deserialize)]
    #[serde(deny_unknown_fields)]
    struct Form {
        answer: String,
    }
    let text = Block::text_of(&reply.blocks);
    if let Ok(Form { answer }) = serde_json::from_str(&text)
        && text.trim_start().starts_with('{')
    {
        reply.blocks.retain(|block| !matches!(block, Block::Text(_)));
        reply.blocks.push(Block::text(answer));
    }
    reply
}
