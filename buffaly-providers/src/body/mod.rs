//! The JSON body of a request, and the pieces of it that protocols share.

pub(crate) mod cache;
pub(crate) mod search;
mod template;
mod writer;

use std::borrow::Cow;

use buffaly_core::model::{Block, CallBlock, Finish, ModelReply, ModelRequest, ToolChoice, ToolDefinition};
use buffaly_core::{Attachment, Result};
use serde::Serialize;
use serde_json::{Map, Value};
pub(crate) use template::{NO_REPLY, Template};
pub(crate) use writer::{Body, Part};

use crate::schema;
use crate::server::Server;

/// Opens a history whose first message is the model's, for protocols that refuse that.
pub(crate) const OPENING: &str = "(The conversation so far follows.)";
/// Begins every message that the runtime writes in the user's place.
pub(crate) const RUNTIME_LABEL: &str = "[label: Runtime]";
/// What Gemini documents as the signature of a call that it did not make.
pub(crate) const UNSIGNED: &str = "skip_thought_signature_validator";

/// A tool in the form that Chat Completions and Ollama share.
#[derive(Serialize)]
#[serde(tag = "type", rename = "function")]
pub(crate) struct FunctionTool<'a> {
    function: Function<'a>,
}

#[derive(Serialize)]
struct Function<'a> {
    name: &'a str,
    description: &'a str,
    parameters: Value,
}

impl<'a> From<&'a ToolDefinition> for FunctionTool<'a> {
    fn from(tool: &'a ToolDefinition) -> Self {
        let parameters = schema::of_tool(&tool.parameters);
        Self { function: Function { name: &tool.name, description: &tool.description, parameters } }
    }
}

/// The text of an earlier reply, for protocols that give a message one text.
pub(crate) fn text_of(blocks: &[Block]) -> String {
    blocks.iter().filter_map(|block| if let Block::Text(text) = block { Some(&*text.text) } else { None }).collect()
}

/// The calls of an earlier reply.
pub(crate) fn calls_of(blocks: &[Block]) -> impl Iterator<Item = &CallBlock> {
    blocks.iter().filter_map(|block| if let Block::Call(call) = block { Some(call) } else { None })
}

/// An object of the fields that have a value.
pub(crate) fn fields<const N: usize>(fields: [(&str, Option<Value>); N]) -> Map<String, Value> {
    fields.into_iter().filter_map(|(field, value)| Some((field.to_owned(), value?))).collect()
}

/// As [`fields`], but nothing in place of an empty object.
pub(crate) fn object<const N: usize>(of: [(&str, Option<Value>); N]) -> Option<Value> {
    Some(fields(of)).filter(|fields| !fields.is_empty()).map(Value::Object)
}

/// A field of provider data, if it is there and not null.
pub(crate) fn kept<'a>(opaque: &'a Option<Value>, field: &str) -> Option<&'a Value> {
    opaque.as_ref()?.get(field).filter(|value| !value.is_null())
}

/// The text in a field, or an empty one.
pub(crate) fn text_in<'a>(value: &'a Value, field: &str) -> &'a str {
    value[field].as_str().unwrap_or_default()
}

/// The items of an array, or none.
pub(crate) fn items_of(value: &Value) -> &[Value] {
    value.as_array().map_or(&[], Vec::as_slice)
}

pub(crate) fn data_url(attachment: &Attachment) -> String {
    format!("data:{};base64,{}", attachment.media_type(), attachment.base64())
}

/// OpenAI refuses a document that has no name.
pub(crate) fn file_name(attachment: &Attachment) -> &str {
    attachment.name().unwrap_or("document.pdf")
}

/// A call's id if the server would accept it, or else nine letters and digits that stand for it.
pub(crate) fn call_id(id: &str, is_accepted: impl Fn(&str) -> bool) -> Cow<'_, str> {
    const DIGITS: &[u8; 62] = b"0123456789abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ";
    if !id.is_empty() && is_accepted(id) {
        return id.into();
    }
    // FNV-1a, since the result must be the same in every process and release.
    let hash =
        id.bytes().fold(0xcbf2_9ce4_8422_2325_u64, |hash, byte| (hash ^ u64::from(byte)).wrapping_mul(0x100_0000_01b3));
    (0..9).map(|place| char::from(DIGITS[(hash / 62_u64.pow(place) % 62) as usize])).collect()
}

/// Whether the model may call a tool. Most servers cannot allow that and enforce a schema too.
pub(crate) fn may_call(request: &ModelRequest) -> bool {
    !request.tools.is_empty() && request.options.tool_choice != Some(ToolChoice::None)
}

/// Refuses a reply that lacks the call that was forced. llama.cpp accepts a tool's name and drops it.
pub(crate) fn check_choice(reply: ModelReply, request: &ModelRequest, server: &Server) -> Result<ModelReply> {
    let options = &request.options;
    let calls =
        |wanted: Option<&String>| calls_of(&reply.blocks).any(|call| wanted.is_none_or(|name| call.name == *name));
    let is_met = match &options.tool_choice {
        Some(ToolChoice::Required) => calls(None),
        Some(ToolChoice::Tool(name)) => calls(Some(name)),
        _ => true,
    };
    let is_overridden = ["tool_choice", "toolConfig"].iter().any(|field| options.extra.contains_key(*field));
    match &options.tool_choice {
        Some(choice) if !is_met && !is_overridden && reply.finish == Finish::Complete => Err(server
            .invalid(&format!("the server ignored the tool choice {choice:?}. Remove it, or use another server."))),
        _ => Ok(reply),
    }
}
