//! Encodes a request to `streamGenerateContent`.

use buffaly_core::Result;
use buffaly_core::model::{Effort, ModelRequest, ToolChoice};
use bytes::Bytes;
use serde_json::{Value, json};

use super::{PROTOCOL, VENDOR, bare, contents, is_early, tools};
use crate::body::{Body, Template, fields, may_call, object, search};
use crate::catalogue::{self, Entry};
use crate::schema;
use crate::server::Server;

pub(super) fn encode(request: &ModelRequest, server: &Server) -> Result<Bytes> {
    server.refuse_compacted(request)?;
    contents::refuse_gif(request, server)?;
    let (options, entry) = (&request.options, catalogue::entry(VENDOR, bare(&request.model)));
    let tools = request.tools.iter().map(|tool| tools::declare(tool, server)).collect::<Result<Vec<_>>>()?;
    let searches = search::is_offered(request);
    if searches && !tools.is_empty() && is_early(&request.model) {
        return Err(server.invalid("only Gemini 3 and later can both search the web and call tools. Remove either."));
    }
    // Google's own API demands this of a search beside tools, and then has no mode AUTO. Vertex AI lacks the field.
    let shows_searches = searches && !tools.is_empty() && server.is_of(&PROTOCOL);
    let choice = server.tool_choice(request)?.filter(|choice| !shows_searches || **choice != ToolChoice::Auto);
    let config = object([
        ("functionCallingConfig", choice.map(calling)),
        ("includeServerSideToolInvocations", shows_searches.then_some(true.into())),
    ]);
    let is_free = if is_early(&request.model) { tools.is_empty() } else { !may_call(request) };
    let is_enforced = entry.schemas && is_free && !searches;
    let schema = schema::of_answer(request).filter(|_| is_enforced);
    let generation = object([
        ("temperature", options.temperature.map(Value::from)),
        ("maxOutputTokens", options.max_output_tokens.map(Value::from)),
        ("thinkingConfig", options.reasoning.map(|effort| thinking(&request.model, effort, entry))),
        ("responseMimeType", schema.as_ref().map(|_| "application/json".into())),
        ("responseJsonSchema", schema),
    ]);
    let system = (!request.instructions.is_empty()).then(|| json!({"parts": [{"text": &*request.instructions}]}));

    let mut body = Body::new(options)?;
    let functions = (!tools.is_empty()).then(|| json!({"functionDeclarations": tools}));
    body.list("tools", functions.into_iter().chain(searches.then(|| json!({"googleSearch": {}}))))?;
    body.conversation(
        "contents",
        (request, server),
        Template::Lenient,
        contents::opening(request),
        |body, part, _| body.items(contents::encode(part, &request.model)),
    )?;
    body.finish(fields([("systemInstruction", system), ("toolConfig", config), ("generationConfig", generation)]))
}

fn thinking(model: &str, effort: Effort, entry: &Entry) -> Value {
    let shown = effort != Effort::None;
    if is_early(model) {
        let budget = catalogue::budget(effort).max(entry.min_budget.unwrap_or(0));
        return json!({"thinkingBudget": budget, "includeThoughts": shown});
    }
    // These models cannot stop thinking, and low is the least that all of them have.
    let effort = if entry.efforts.is_empty() { effort.max(Effort::Low) } else { effort };
    json!({"thinkingLevel": entry.level(effort), "includeThoughts": shown})
}

fn calling(choice: &ToolChoice) -> Value {
    match choice {
        ToolChoice::None => json!({"mode": "NONE"}),
        ToolChoice::Required => json!({"mode": "ANY"}),
        ToolChoice::Tool(name) => json!({"mode": "ANY", "allowedFunctionNames": [name]}),
        _ => json!({"mode": "AUTO"}),
    }
}
