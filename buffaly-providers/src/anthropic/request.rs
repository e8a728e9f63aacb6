//! Encodes a Messages request.

use buffaly_core::Result;
use buffaly_core::model::{AssistantMessage, Block, Effort, ModelMessage, ModelRequest, ToolChoice, ToolDefinition};
use bytes::Bytes;
use serde_json::{Value, json};

use super::messages::{self, mark};
use crate::body::{Body, Template, calls_of, fields, object, search};
use crate::catalogue::{self, Entry};
use crate::schema;
use crate::server::Server;

/// The protocol demands a cap. This one fits a long file, and stops a runaway reply.
const DEFAULT_CAP: u32 = 32_000;
/// For a model of another maker, whose limit may be low.
const CAUTIOUS_CAP: u32 = 8192;
const MIN_BUDGET: u32 = 1024;

pub(super) fn encode(request: &ModelRequest, server: &Server) -> Result<Bytes> {
    server.refuse_compacted(request)?;
    let (options, entry) = (&request.options, catalogue::entry(super::VENDOR, &request.model));
    let mut tools: Vec<_> = request.tools.iter().map(tool).collect();
    tools.extend(search::is_offered(request).then(|| json!({"type": "web_search_20250305", "name": "web_search"})));
    let has_system = !request.instructions.trim().is_empty();
    let mut system = Vec::from_iter(has_system.then(|| json!({"type": "text", "text": &*request.instructions})));
    // The cache reads tools first, so one breakpoint covers both, and serves every session of a profile.
    if let Some(last) = system.last_mut().or(tools.last_mut()) {
        mark(last, request);
    }

    let Thinking { cap, thinking, effort } = Thinking::of(request, server)?;
    let format = schema::of_answer(request).filter(|_| entry.schemas);
    let format = format.map(|schema| json!({"type": "json_schema", "schema": schema}));

    let mut body = Body::new(options)?;
    body.list("tools", tools)?;
    body.list("system", system)?;
    let template = Template::of(&request.model);
    // A conversation that is fitted to a template has its opening already.
    let opening = messages::opening(request).filter(|_| template == Template::Lenient);
    body.conversation("messages", (request, server), template, opening, |body, conversation, part| {
        body.items(messages::encode(request, conversation, part))
    })?;
    body.finish(fields([
        ("model", Some(request.model.as_str().into())),
        ("stream", Some(true.into())),
        ("max_tokens", Some(cap.into())),
        ("temperature", options.temperature.map(Value::from)),
        ("tool_choice", server.tool_choice(request)?.map(tool_choice)),
        ("thinking", thinking),
        ("output_config", object([("effort", effort), ("format", format)])),
    ]))
}

/// How Claude is asked to think, and the output cap that bounds it.
pub(crate) struct Thinking {
    pub(crate) cap: u32,
    pub(crate) thinking: Option<Value>,
    pub(crate) effort: Option<Value>,
}

impl Thinking {
    pub(crate) fn of(request: &ModelRequest, server: &Server) -> Result<Self> {
        let entry = catalogue::entry(super::VENDOR, &request.model);
        let cap = request.options.max_output_tokens.unwrap_or_else(|| default_cap(request, entry));
        let (thinking, effort) = thinking(request, entry, cap).map_err(|problem| server.invalid(&problem))?;
        check_sampling(request, thinking.as_ref()).map_err(|problem| server.invalid(&problem))?;
        Ok(Self { cap, thinking, effort })
    }
}

fn tool(tool: &ToolDefinition) -> Value {
    json!({"name": tool.name, "description": tool.description, "input_schema": schema::of_tool(&tool.parameters)})
}

fn default_cap(request: &ModelRequest, entry: &Entry) -> u32 {
    let unlisted = if is_recent_claude(&request.model) { DEFAULT_CAP } else { CAUTIOUS_CAP };
    let cap = entry.info.max_output_tokens.unwrap_or(unlisted).min(DEFAULT_CAP);
    // Some servers count the cap against the window.
    request.context_tokens.map_or(cap, |window| cap.min(window / 4).max(1))
}

fn is_recent_claude(model: &str) -> bool {
    model.starts_with("claude-") && !model.starts_with("claude-3")
}

/// The `thinking` field and the level of effort. Newer models take a level, and older ones a budget.
fn thinking(request: &ModelRequest, entry: &Entry, cap: u32) -> Result<(Option<Value>, Option<Value>), String> {
    let adaptive = || json!({"type": "adaptive", "display": "summarized"});
    let Some(effort) = request.options.reasoning else {
        // Such a model puts its words between calls in thinking blocks, which are empty unless they are asked for.
        let always_thinks = !entry.efforts.is_empty() && entry.level(Effort::None) != Some("none");
        return Ok((always_thinks.then(adaptive), None));
    };
    let off = Ok((Some(json!({"type": "disabled"})), None));
    if entry.min_budget.is_none() && is_recent_claude(&request.model) {
        // Not every model can stop thinking, so one that is not listed is not told to.
        let effort = if entry.efforts.is_empty() { effort.max(Effort::Low) } else { effort };
        return match entry.level(effort) {
            None | Some("none") => off,
            Some(level) => Ok((Some(adaptive()), Some(level.into()))),
        };
    }
    if effort == Effort::None || is_in_unsigned_loop(&request.messages) {
        off
    } else if matches!(request.options.tool_choice, Some(ToolChoice::Required | ToolChoice::Tool(_))) {
        Err(format!("{} cannot both reason and be forced to call a tool. Remove either option.", request.model))
    } else if cap <= MIN_BUDGET {
        Err(format!("reasoning needs an output cap above {MIN_BUDGET} tokens, and it is {cap}. Raise it."))
    } else {
        let budget = catalogue::budget(effort).min(cap / 2).max(MIN_BUDGET);
        Ok((Some(json!({"type": "enabled", "budget_tokens": budget})), None))
    }
}

/// Claude fixes its sampling while it thinks. Other models behind this protocol do not.
fn check_sampling(request: &ModelRequest, thinking: Option<&Value>) -> Result<(), String> {
    let (model, extra) = (&request.model, &request.options.extra);
    let asked = extra.get("thinking").filter(|given| given.is_null() || given.get("type").is_some()).or(thinking);
    if !model.contains("claude") || asked.is_none_or(|asked| asked.is_null() || asked["type"] == "disabled") {
        return Ok(());
    }
    let temperature = extra.get("temperature").map_or(request.options.temperature, Value::as_f64);
    if temperature.is_some_and(|temperature| temperature != 1.0) {
        Err(format!("{model} cannot both reason and take a temperature other than 1. Remove either option."))
    } else if extra.get("top_k").is_some_and(|value| !value.is_null()) {
        Err(format!("{model} cannot both reason and take top_k. Remove either option."))
    } else {
        Ok(())
    }
}

/// Whether a tool loop is under way that did not open with thinking, as after a new epoch. With a
/// budget, the server refuses to start thinking before that loop ends.
fn is_in_unsigned_loop(messages: &[ModelMessage]) -> bool {
    // A reply that was paused goes on as it began.
    let before = messages.iter().rev().skip_while(|message| matches!(message, ModelMessage::Assistant(_)));
    let replies = before.filter_map(|message| match message {
        ModelMessage::Assistant(AssistantMessage { blocks, .. }) => Some(blocks),
        _ => None,
    });
    let opening = replies.take_while(|blocks| calls_of(blocks).next().is_some()).last();
    opening.is_some_and(|blocks| !matches!(blocks.first(), Some(Block::Reasoning(thought)) if thought.opaque.is_some()))
}

fn tool_choice(choice: &ToolChoice) -> Value {
    match choice {
        ToolChoice::None => json!({"type": "none"}),
        ToolChoice::Required => json!({"type": "any"}),
        ToolChoice::Tool(name) => json!({"type": "tool", "name": name}),
        _ => json!({"type": "auto"}),
    }
}
