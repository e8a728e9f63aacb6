//! Encodes a Converse request.

use std::cell::Cell;

use buffaly_core::Result;
use buffaly_core::model::{CacheLifetime, Effort, ModelMessage, ModelRequest, ToolChoice, ToolDefinition};
use bytes::Bytes;
use serde_json::{Map, Value, json};

use super::Family;
use super::messages::{self, Encoder};
use crate::body::{Body, Part, Template, fields, object};
use crate::server::Server;
use crate::{anthropic, catalogue, schema};

pub(super) fn encode(request: &ModelRequest, server: &Server) -> Result<Bytes> {
    server.refuse_compacted(request)?;
    crate::body::search::refuse(request, server)?;
    let family = Family::of(&request.model);
    let (cap, mut native) = reasoning(request, family, server)?;
    // Converse cannot forbid calls. Claude has a field of its own for that, and other models are shown no tools.
    let choice = server.tool_choice(request)?;
    let is_forbidden = choice == Some(&ToolChoice::None);
    let mut tools: Vec<_> = request.tools.iter().filter(|_| !is_forbidden || family.is_claude()).map(tool).collect();
    if is_forbidden && family.is_claude() {
        native.insert("tool_choice".into(), json!({"type": "none"}));
    }

    let mut request = request.clone();
    let is_document = |file: &buffaly_core::Attachment| !file.is_image();
    if tools.is_empty() && request.messages.iter().any(|message| matches!(message, ModelMessage::Result(_))) {
        // The server refuses calls and results unless tools are declared.
        request.messages = messages::narrate(&request.messages).into();
    } else if request.messages.iter().flat_map(ModelMessage::attachments).any(is_document) {
        // Documents are numbered from the first, so no earlier encoding is reused.
        request.messages = request.messages.to_vec().into();
    }

    let mut point = json!({"cachePoint": {"type": "default"}});
    if request.cache_lifetime == CacheLifetime::Hour && family.caches_for_an_hour() {
        point["cachePoint"]["ttl"] = "1h".into();
    }
    let mut system = Vec::from_iter(messages::text(&request.instructions));
    // The cache reads tools first, so one point covers both, and serves every session of a profile.
    if !system.is_empty() && family.caches_instructions() {
        system.push(point.clone());
    } else if !tools.is_empty() && family.caches_history() {
        tools.push(point.clone());
    }
    // Writing the cache costs extra, which a lone question does not repay.
    let is_cached = family.caches_history() && (request.messages.len() > 1 || !tools.is_empty());

    let mut body = Body::new(&request.options)?;
    body.list("system", system)?;
    // Many models refuse anything beside a result in its message.
    let template =
        if family.is_claude() { Template::Lenient } else { Template::of(&request.model).max(Template::Alternating) };
    let opens_with_reply = matches!(request.messages.first(), Some(ModelMessage::Assistant(_)));
    let opening = (opens_with_reply && template == Template::Lenient).then(messages::opening);
    let encoder = Encoder { family, documents: Cell::new(0) };
    body.conversation("messages", (&request, server), template, opening, |body, conversation, part| {
        let mut encoded = encoder.encode(conversation);
        if is_cached && part == Part::Last {
            messages::add_cache_points(&mut encoded, &point);
        }
        body.items(encoded)
    })?;
    let inference =
        [("maxTokens", cap.map(Value::from)), ("temperature", request.options.temperature.map(Value::from))];
    let tools = (!tools.is_empty()).then(|| tools.into());
    body.finish(fields([
        ("toolConfig", object([("tools", tools), ("toolChoice", choice.and_then(tool_choice))])),
        ("inferenceConfig", object(inference)),
        ("additionalModelRequestFields", (!native.is_empty()).then(|| native.into())),
    ]))
}

/// The output cap, and the fields of the model's own protocol that set its reasoning.
fn reasoning(request: &ModelRequest, family: Family<'_>, server: &Server) -> Result<(Option<u32>, Map<String, Value>)> {
    let native = match (family, request.options.reasoning) {
        (Family::Claude(name), _) => {
            let mut direct = request.clone();
            direct.model = name.to_owned();
            let given = request.options.extra.get("additionalModelRequestFields").and_then(Value::as_object);
            direct.options.extra = given.cloned().unwrap_or_default();
            let anthropic::Thinking { cap, thinking, effort } = anthropic::Thinking::of(&direct, server)?;
            return Ok((Some(cap), fields([("thinking", thinking), ("output_config", object([("effort", effort)]))])));
        }
        // It cannot stop reasoning.
        (Family::GptOss, Some(effort)) => {
            fields([("reasoning_effort", Some(catalogue::level(effort.max(Effort::Low)).into()))])
        }
        (_, None | Some(Effort::None)) => Map::new(),
        (Family::Nova, Some(effort)) => fields([(
            "reasoningConfig",
            Some(json!({"type": "enabled", "maxReasoningEffort": catalogue::level(effort)})),
        )]),
        (Family::Other, Some(_)) => {
            return Err(server.invalid(&format!(
                "it knows no reasoning field of {}. Remove that option, and give the model's own field in the \
                 extra field additionalModelRequestFields.",
                request.model
            )));
        }
    };
    Ok((request.options.max_output_tokens, native))
}

fn tool(tool: &ToolDefinition) -> Value {
    json!({"toolSpec": fields([
        ("name", Some(tool.name.as_str().into())),
        ("description", (!tool.description.is_empty()).then(|| tool.description.as_str().into())),
        ("inputSchema", Some(json!({"json": schema::of_tool(&tool.parameters)}))),
    ])})
}

/// Some models refuse any choice, so the default is not stated.
fn tool_choice(choice: &ToolChoice) -> Option<Value> {
    match choice {
        ToolChoice::Required => Some(json!({"any": {}})),
        ToolChoice::Tool(name) => Some(json!({"tool": {"name": name}})),
        _ => None,
    }
}
