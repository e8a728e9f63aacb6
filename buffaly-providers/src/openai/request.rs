//! Encodes requests to `/responses` and `/responses/compact`.

use buffaly_core::Result;
use buffaly_core::model::{ModelRequest, RequestOptions, ToolChoice, ToolDefinition};
use bytes::Bytes;
use serde_json::{Value, json};

use super::{OpenAi, input};
use crate::body::{Body, Part, Template, cache, fields, search};
use crate::{catalogue, schema};

/// An ordinary request, perhaps with one more item at the end of its input.
pub(super) fn encode(request: &ModelRequest, provider: &OpenAi, last: Option<Value>) -> Result<Bytes> {
    let (options, entry) = (&request.options, catalogue::entry(provider.vendor(), &request.model));
    let format =
        |schema| json!({"format": {"type": "json_schema", "name": "answer", "strict": true, "schema": schema}});
    let mut body = Body::new(options)?;
    let search = search::is_offered(request).then(|| json!({"type": "web_search"}));
    body.list("tools", request.tools.iter().map(tool).chain(search))?;
    let template = Template::of(&request.model);
    body.conversation(
        "input",
        (request, &provider.server),
        template,
        input::compacted(request),
        |body, messages, part| body.items(input::items(messages).chain(last.clone().filter(|_| part == Part::Last))),
    )?;
    let takes_key = cache::is_openai(&provider.server, &request.model) || provider.server.is_in("x.ai");
    body.finish(fields([
        ("model", Some(request.model.as_str().into())),
        ("instructions", instructions(request)),
        ("stream", Some(true.into())),
        ("store", Some(false.into())),
        ("prompt_cache_key", request.cache_key.as_deref().filter(|_| takes_key).map(Value::from)),
        ("include", (entry.info.reasoning != Some(false)).then(|| json!(["reasoning.encrypted_content"]))),
        ("reasoning", options.reasoning.and_then(|effort| entry.level(effort)).map(|level| json!({"effort": level}))),
        ("temperature", options.temperature.map(Value::from)),
        ("max_output_tokens", options.max_output_tokens.map(Value::from)),
        ("tool_choice", provider.server.tool_choice(request)?.map(tool_choice)),
        ("text", schema::of_answer(request).filter(|_| entry.schemas).map(format)),
    ]))
}

/// A request to the route that only compacts, which takes no tools or options.
pub(super) fn encode_compact(request: &ModelRequest) -> Result<Bytes> {
    let options = RequestOptions::new();
    let mut body = Body::new(&options)?;
    body.list("input", input::compacted(request).iter().cloned().chain(input::items(&request.messages)))?;
    body.finish(fields([("model", Some(request.model.as_str().into())), ("instructions", instructions(request))]))
}

fn instructions(request: &ModelRequest) -> Option<Value> {
    (!request.instructions.is_empty()).then(|| (*request.instructions).into())
}

/// Left to itself, the server would make every optional argument required.
fn tool(tool: &ToolDefinition) -> Value {
    let ToolDefinition { name, description, parameters, .. } = tool;
    let parameters = schema::of_tool(parameters);
    json!({"type": "function", "name": name, "description": description, "parameters": parameters, "strict": false})
}

fn tool_choice(choice: &ToolChoice) -> Value {
    match choice {
        ToolChoice::None => "none".into(),
        ToolChoice::Required => "required".into(),
        ToolChoice::Tool(name) => json!({"type": "function", "name": name}),
        _ => "auto".into(),
    }
}
