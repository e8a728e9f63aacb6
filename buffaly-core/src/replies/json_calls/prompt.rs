//! The tools, their examples and the conversation, written in the form that the model is to reply in.

use serde_json::{Map, Value};

use super::schema::is_flat;
use super::{ANSWER, TOOL};
use crate::base::json;
use crate::model::{Block, Messages, ModelMessage, ModelRequest, ToolDefinition, UserMessage, usual_signature};
use crate::plugin::Profile;
use crate::plugin::tool::Example;

pub(super) fn instructions(request: &ModelRequest, profile: &Profile) -> String {
    let tools: String = request.tools.iter().map(listed).collect();
    let mut text = format!("{}\n\n{}", request.instructions, include_str!("form.md").replace("{tools}\n", &tools));
    let specs = request.tools.iter().filter_map(|tool| profile.offered(&tool.name)).map(|offered| &offered.spec);
    let examples: String = specs.flat_map(|spec| &spec.examples).filter_map(|one| shown(one, &request.tools)).collect();
    if !examples.is_empty() {
        text += &include_str!("examples.md").replace("{examples}", &examples);
    }
    text.trim().to_owned()
}

fn listed(tool: &ToolDefinition) -> String {
    let signature = usual_signature(&tool.parameters);
    let arguments = match signature.strip_prefix('{').filter(|_| is_flat(&tool.parameters)) {
        Some("}") => "}".to_owned(),
        Some(rest) => format!(", {rest}"),
        None => format!(", \"arguments\": {signature}}}"),
    };
    format!("- {{\"{TOOL}\": {}{arguments} {}\n", json::to_text(&tool.name), tool.description)
}

/// Nothing if the example needs a tool that the request lacks.
fn shown(example: &Example, tools: &[ToolDefinition]) -> Option<String> {
    let step = |(name, arguments, result): &(String, Value, String)| {
        let is_offered = tools.iter().any(|tool| tool.name == *name);
        is_offered.then(|| format!("{}\nResult: {result}\n", call(name, arguments, tools)))
    };
    let steps: String = example.steps.iter().map(step).collect::<Option<_>>()?;
    Some(format!("User: {}\n{steps}{}\n\n", example.message, answer(&example.answer)))
}

/// Each call is a reply of its own, followed by its result in the user's place.
pub(super) fn conversation(request: &ModelRequest) -> Messages {
    let (mut messages, mut calls) = (Vec::new(), Vec::new().into_iter());
    let said = |text| ModelMessage::assistant(vec![Block::text(text)]);
    for message in &request.messages {
        match message {
            ModelMessage::User(_) => messages.push(message.clone()),
            ModelMessage::Assistant(reply) => {
                let made = reply.blocks.iter().filter_map(|block| match block {
                    Block::Call(made) => Some(call(&made.name, &made.arguments, &request.tools)),
                    _ => None,
                });
                calls = made.collect::<Vec<_>>().into_iter();
                messages.extend((calls.len() == 0).then(|| said(answer(&message.text()))));
            }
            ModelMessage::Result(result) => {
                messages.extend(calls.next().map(said));
                let text = format!("Result of {}:\n{}", result.name, result.text);
                messages.push(ModelMessage::User(UserMessage { text, attachments: result.attachments.clone() }));
            }
        }
    }
    messages.into()
}

fn answer(text: &str) -> String {
    format!("{{\"{ANSWER}\": {}}}", json::to_text(&text))
}

/// The required arguments come first, as the model had to write them, so that the server's cache still fits.
fn call(name: &str, arguments: &Value, tools: &[ToolDefinition]) -> String {
    let parameters = tools.iter().find(|tool| tool.name == name).map(|tool| &tool.parameters);
    let nested = Map::from_iter([("arguments".to_owned(), arguments.clone())]);
    let fields = arguments.as_object().filter(|_| parameters.is_none_or(is_flat)).unwrap_or(&nested);
    let required = parameters.and_then(|parameters| parameters["required"].as_array());
    let mut fields: Vec<_> = fields.iter().collect();
    fields.sort_by_key(|(key, _)| required.into_iter().flatten().position(|one| one == *key).unwrap_or(usize::MAX));
    let fields: String = fields.iter().map(|(key, value)| format!(", {}: {value}", json::to_text(key))).collect();
    format!("{{\"{TOOL}\": {}{fields}}}", json::to_text(&name))
}
