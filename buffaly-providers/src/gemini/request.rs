//! Encodes a request to `streamGenerateContent`.

use buffaly_core::Result;
use buffaly_core::model::{Effort, ModelRequest, ToolChoice};
use bytes::Bytes;
use serde_json::{Value, json};

use super::{VENDOR, bare, contents, is_early, tools};
use crate::body::{Body, Template, fields, may_call, object};
use crate::catalogue::{self, Entry};
use crate::schema;
use crate::server::Server;

pub(super) fn encode(request: &ModelRequest, server: &Server) -> Result<Bytes> {
    server.refuse_compacted(request)?;
    contents::refuse_gif(request, server)?;
    let (options, entry) = (&request.options, catalogue::entry(VENDOR, bare(&request.model)));
    let tools = request.tools.iter().map(|tool| tools::declare(tool, server)).collect::<Result<Vec<_>>>()?;
    let is_enforced = entry.schemas && if is_early(&request.model) { tools.is_empty() } else { !may_call(request) };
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
    body.list("tools", (!tools.is_empty()).then(|| json!({"functionDeclarations": tools})))?;
    body.conversation(
        "contents",
        (request, server),
        Template::Lenient,
        contents::opening(request),
        |body, part, _| body.items(contents::encode(part, &request.model)),
    )?;
    body.finish(fields([
        ("systemInstruction", system),
        ("toolConfig", server.tool_choice(request)?.map(|choice| json!({"functionCallingConfig": calling(choice)}))),
        ("generationConfig", generation),
    ]))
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
