//! Encodes a Chat Completions request.

use buffaly_core::Result;
use buffaly_core::model::{Effort, ModelRequest, ToolChoice};
use bytes::Bytes;
use serde_json::{Map, Value, json};

use super::dialect::{CacheKey, Dialect, EffortField, Schemas};
use super::messages;
use crate::body::{Body, FunctionTool, Template, cache, fields, may_call};
use crate::catalogue::{self, Entry};
use crate::schema;
use crate::server::Server;

pub(super) fn encode(request: &ModelRequest, server: &Server, dialect: &Dialect) -> Result<Bytes> {
    server.refuse_compacted(request)?;
    crate::body::search::refuse(request, server)?;
    let mut body = Body::new(&request.options)?;
    body.list("tools", request.tools.iter().map(FunctionTool::from))?;
    let template = Template::of(&request.model).max(dialect.template);
    body.conversation("messages", (request, server), template, messages::system(request), |body, part, _| {
        body.items(messages::encode(part, dialect, template))
    })?;
    body.finish(settings(request, server, dialect)?)
}

fn settings(request: &ModelRequest, server: &Server, dialect: &Dialect) -> Result<Map<String, Value>> {
    let (options, entry) = (&request.options, catalogue::entry(dialect.vendor, &request.model));
    // Servers refuse stream options on a request that does not stream.
    let streams = options.extra.get("stream").is_none_or(|stream| stream == true);
    let enforces_schema = match dialect.schemas {
        Schemas::Never => false,
        Schemas::WithoutTools | Schemas::Grammar => !may_call(request),
        Schemas::Listed => entry.schemas,
    };
    let of_reply = schema::of_reply(request).filter(|_| matches!(dialect.schemas, Schemas::Grammar));
    let format =
        |schema| json!({"type": "json_schema", "json_schema": {"name": "answer", "strict": true, "schema": schema}});
    let takes_key = dialect.cache_key == CacheKey::Field || cache::is_openai(server, &request.model);
    let mut settings = fields([
        ("model", Some(request.model.as_str().into())),
        ("stream", Some(true.into())),
        ("stream_options", (streams && dialect.asks_for_usage).then(|| json!({"include_usage": true}))),
        ("temperature", options.temperature.map(Value::from)),
        (dialect.output_cap, options.max_output_tokens.map(Value::from)),
        ("tool_choice", server.tool_choice(request)?.map(tool_choice)),
        ("response_format", schema::of_answer(request).filter(|_| enforces_schema).or(of_reply).map(format)),
        ("cache_control", dialect.must_ask_for_cache(&request.model).then(|| cache::control(request))),
        ("prompt_cache_key", request.cache_key.as_deref().filter(|_| takes_key).map(Value::from)),
    ]);
    let effort = options.reasoning.and_then(|effort| reasoning(effort, entry, dialect));
    settings.extend(effort.map(|(field, value)| (field.to_owned(), value)));
    Ok(settings)
}

fn reasoning(effort: Effort, entry: &Entry, dialect: &Dialect) -> Option<(&'static str, Value)> {
    let level = entry.level(effort)?;
    Some(match (&dialect.effort, effort) {
        (EffortField::Switched, Effort::None) => ("thinking", json!({"type": "disabled"})),
        (EffortField::Toggled, Effort::None) => ("reasoning", json!({"enabled": false})),
        (EffortField::Binary, _) if effort != Effort::None => ("reasoning_effort", "high".into()),
        (EffortField::Flat | EffortField::Switched | EffortField::Toggled | EffortField::Binary, _) => {
            ("reasoning_effort", level.into())
        }
        (EffortField::Nested, _) => ("reasoning", json!({"effort": level})),
        (EffortField::Template, _) => {
            // A template has the switch or the levels, and ignores the other.
            let level = catalogue::level(effort.max(Effort::Low));
            ("chat_template_kwargs", json!({"enable_thinking": effort != Effort::None, "reasoning_effort": level}))
        }
    })
}

fn tool_choice(choice: &ToolChoice) -> Value {
    match choice {
        ToolChoice::None => "none".into(),
        ToolChoice::Required => "required".into(),
        ToolChoice::Tool(name) => json!({"type": "function", "function": {"name": name}}),
        _ => "auto".into(),
    }
}
