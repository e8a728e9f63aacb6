//! Encodes a request to `/api/chat`.

use buffaly_core::model::{AssistantMessage, Block, CallBlock, Effort, ModelMessage, ModelRequest, ToolChoice};
use buffaly_core::{Attachment, Result};
use bytes::Bytes;
use serde::Serialize;
use serde_json::{Map, Value};

use crate::body::{Body, FunctionTool, Template, calls_of, fields, may_call, object, text_of};
use crate::schema;
use crate::server::Server;

pub(super) fn encode(request: &ModelRequest, window: u32, server: &Server) -> Result<Bytes> {
    let tools = match &request.options.tool_choice {
        None | Some(ToolChoice::Auto) => request.tools.as_slice(),
        // The only way to forbid calls is to offer no tools.
        Some(ToolChoice::None) => &[],
        Some(choice) => {
            let problem = format!("Ollama cannot force a tool call, so the tool choice {choice:?} must be removed.");
            return Err(server.invalid(&problem));
        }
    };
    // Ollama would read zero as "no limit" or as its own small default.
    if window == 0 || request.options.max_output_tokens == Some(0) {
        return Err(server.invalid("the context tokens and the output cap must each be at least 1."));
    }
    if let Some(document) = request.messages.iter().flat_map(ModelMessage::attachments).find(|file| !file.is_image()) {
        return Err(server.invalid(&format!("Ollama cannot carry {document}. Send its text, or its pages as images.")));
    }
    server.refuse_compacted(request)?;
    crate::body::search::refuse(request, server)?;
    let tools: Vec<_> = tools.iter().map(schema::plain).collect();
    let mut body = Body::new(&request.options)?;
    body.list("tools", tools.iter().map(FunctionTool::from))?;
    let system = (!request.instructions.is_empty()).then(|| Message::System { content: &request.instructions });
    let template = Template::of(&request.model).max(Template::Alternating);
    body.conversation("messages", (request, server), template, system, |body, part, _| {
        body.items(part.iter().map(Message::from))
    })?;
    body.finish(settings(request, window))
}

fn settings(request: &ModelRequest, window: u32) -> Map<String, Value> {
    let options = &request.options;
    let sampling = object([
        ("num_ctx", Some(window.into())),
        ("num_predict", options.max_output_tokens.map(Value::from)),
        ("temperature", options.temperature.map(Value::from)),
    ]);
    fields([
        ("model", Some(request.model.as_str().into())),
        ("options", sampling),
        ("stream", Some(true.into())),
        // Otherwise Ollama drops old messages to make room, before and during the reply.
        ("truncate", Some(false.into())),
        ("shift", Some(false.into())),
        ("think", options.reasoning.map(|effort| think(&request.model, effort))),
        ("format", schema::of_answer(request).filter(|_| !may_call(request)).or_else(|| schema::of_reply(request))),
    ])
}

/// A level, which also turns on a model that has only a switch. gpt-oss cannot stop thinking.
fn think(model: &str, effort: Effort) -> Value {
    if effort == Effort::None && !model.contains("gpt-oss") {
        false.into()
    } else {
        crate::catalogue::level(effort.max(Effort::Low)).into()
    }
}

#[derive(Serialize)]
#[serde(tag = "role", rename_all = "lowercase")]
enum Message<'a> {
    System {
        content: &'a str,
    },
    User {
        content: &'a str,
        #[serde(skip_serializing_if = "Vec::is_empty")]
        images: Vec<&'a str>,
    },
    Assistant {
        content: String,
        #[serde(skip_serializing_if = "String::is_empty")]
        thinking: String,
        #[serde(skip_serializing_if = "Vec::is_empty")]
        tool_calls: Vec<Call<'a>>,
    },
    Tool {
        tool_call_id: &'a str,
        tool_name: &'a str,
        content: &'a str,
        #[serde(skip_serializing_if = "Vec::is_empty")]
        images: Vec<&'a str>,
    },
}

impl<'a> From<&'a ModelMessage> for Message<'a> {
    fn from(message: &'a ModelMessage) -> Self {
        let images = message.attachments().iter().map(Attachment::base64).collect();
        match message {
            ModelMessage::User(user) => Self::User { content: &user.text, images },
            ModelMessage::Assistant(AssistantMessage { blocks, .. }) => Self::Assistant {
                content: text_of(blocks),
                thinking: blocks.iter().filter_map(thought).collect(),
                tool_calls: calls_of(blocks).map(Call::from).collect(),
            },
            ModelMessage::Result(result) => {
                Self::Tool { tool_call_id: &result.wire_id, tool_name: &result.name, content: &result.text, images }
            }
        }
    }
}

fn thought(block: &Block) -> Option<&str> {
    if let Block::Reasoning(reasoning) = block { Some(&reasoning.text) } else { None }
}

#[derive(Serialize)]
struct Call<'a> {
    id: &'a str,
    function: Function<'a>,
}

#[derive(Serialize)]
struct Function<'a> {
    name: &'a str,
    arguments: &'a Value,
}

impl<'a> From<&'a CallBlock> for Call<'a> {
    fn from(call: &'a CallBlock) -> Self {
        Self { id: &call.wire_id, function: Function { name: &call.name, arguments: &call.arguments } }
    }
}
