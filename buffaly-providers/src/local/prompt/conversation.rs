//! A request's messages and tools, as the values that chat templates expect.

use buffaly_core::model::{AssistantMessage, Block, CallBlock, ModelMessage, ResultMessage, ToolDefinition};
use minijinja::{Error, Value};
use serde_json::Value as Json;

use super::{CallFormat, Speller, python::dumps};

pub(super) struct Conversation<'a> {
    /// Applied to all text, none of which is the template's own.
    pub(super) guard: &'a dyn Fn(&str) -> String,
    pub(super) format: Option<CallFormat>,
    pub(super) speller: Speller,
}

enum Message<'a> {
    User(String),
    Assistant { text: String, reasoning: String, calls: Vec<&'a CallBlock> },
    Result(&'a ResultMessage),
}

impl Conversation<'_> {
    pub(super) fn system(&self, instructions: &str) -> Value {
        object([("role", "system".into()), ("content", self.text(instructions))])
    }

    pub(super) fn messages<'m>(&self, history: impl Iterator<Item = &'m ModelMessage>) -> Result<Vec<Value>, Error> {
        self.arrange(history).iter().map(|message| self.message(message)).collect()
    }

    pub(super) fn tool(&self, tool: &ToolDefinition) -> Result<Value, Error> {
        let function = object([
            ("name", self.text(&tool.name)),
            ("description", self.text(&tool.description)),
            ("parameters", self.json(&tool.parameters)),
        ]);
        match self.speller {
            Speller::Template => Ok(object([("type", "function".into()), ("function", function)])),
            Speller::Provider => dumps(&function, None).map(Value::from),
        }
    }

    /// Fits a history that any model may have written to what this one's template can say.
    fn arrange<'m>(&self, history: impl Iterator<Item = &'m ModelMessage>) -> Vec<Message<'m>> {
        let mut messages = Vec::new();
        // Llama 3 takes one call at a time, so the others each wait for the result before them.
        let mut waiting = Vec::new();
        for message in history {
            match message {
                ModelMessage::User(user) => add_input(&mut messages, &user.text),
                ModelMessage::Assistant(AssistantMessage { blocks, .. }) => {
                    let (mut text, reasoning, mut calls) = sort(blocks);
                    match self.format {
                        Some(CallFormat::Tagged) => {}
                        Some(CallFormat::Bare) => waiting = calls.drain(calls.len().min(1)..).rev().collect(),
                        None => calls.drain(..).for_each(|call| {
                            append(&mut text, &format!("(Called {} with {})", call.name, call.arguments));
                        }),
                    }
                    messages.push(Message::Assistant { text, reasoning, calls });
                }
                ModelMessage::Result(result) if self.format.is_none() => {
                    add_input(&mut messages, &format!("(Result of {})\n{}", result.name, result.text));
                }
                ModelMessage::Result(result) => {
                    messages.push(Message::Result(result));
                    if let Some(call) = waiting.pop() {
                        let (text, reasoning) = Default::default();
                        messages.push(Message::Assistant { text, reasoning, calls: vec![call] });
                    }
                }
            }
        }
        messages
    }

    fn message(&self, message: &Message) -> Result<Value, Error> {
        Ok(match message {
            Message::User(text) => object([("role", "user".into()), ("content", self.text(text))]),
            Message::Assistant { text, reasoning, calls } => {
                let (content, calls) = match self.speller {
                    Speller::Template => (self.text(text), calls.as_slice()),
                    Speller::Provider => (self.text_with_calls(text, calls)?, [].as_slice()),
                };
                let mut fields = vec![("role", "assistant".into()), ("content", content)];
                if !reasoning.is_empty() {
                    fields.push(("reasoning_content", self.text(reasoning)));
                }
                if !calls.is_empty() {
                    fields.push(("tool_calls", calls.iter().map(|call| self.call(call)).collect()));
                }
                object(fields)
            }
            Message::Result(result) => object([
                ("role", "tool".into()),
                ("tool_call_id", self.text(&result.wire_id)),
                ("name", self.text(&result.name)),
                ("content", self.result_text(&result.text)),
            ]),
        })
    }

    fn text_with_calls(&self, text: &str, calls: &[&CallBlock]) -> Result<Value, Error> {
        let mut lines = Vec::from_iter((!text.is_empty()).then(|| (self.guard)(text)));
        for call in calls {
            lines.push(format!("<tool_call>\n{}\n</tool_call>", dumps(&self.function(call), None)?));
        }
        Ok(lines.join("\n").into())
    }

    /// Without the tags, a model could not tell a result from the user's words.
    fn result_text(&self, text: &str) -> Value {
        match self.speller {
            Speller::Template => self.text(text),
            Speller::Provider => format!("<tool_response>\n{}\n</tool_response>", (self.guard)(text)).into(),
        }
    }

    fn call(&self, call: &CallBlock) -> Value {
        object([("id", self.text(&call.wire_id)), ("type", "function".into()), ("function", self.function(call))])
    }

    fn function(&self, call: &CallBlock) -> Value {
        object([("name", self.text(&call.name)), ("arguments", self.json(&call.arguments))])
    }

    fn text(&self, text: &str) -> Value {
        (self.guard)(text).into()
    }

    fn json(&self, json: &Json) -> Value {
        match json {
            Json::String(text) => self.text(text),
            Json::Array(items) => items.iter().map(|item| self.json(item)).collect(),
            Json::Object(map) => Value::from_pairs(map.iter().map(|(key, item)| (self.text(key), self.json(item)))),
            scalar => minijinja::value::Serde(scalar).into(),
        }
    }
}

fn object(fields: impl IntoIterator<Item = (&'static str, Value)>) -> Value {
    Value::from_pairs(fields)
}

/// Gives a reply's text, its reasoning and its calls.
fn sort(blocks: &[Block]) -> (String, String, Vec<&CallBlock>) {
    let (mut text, mut reasoning, mut calls) = (String::new(), String::new(), Vec::new());
    for block in blocks {
        match block {
            Block::Text(block) => text.push_str(&block.text),
            Block::Reasoning(block) => append(&mut reasoning, &block.text),
            Block::Call(call) => calls.push(call),
            _ => {}
        }
    }
    (text, reasoning, calls)
}

/// Inputs in a row become one, since some templates insist that the roles alternate.
fn add_input(messages: &mut Vec<Message>, text: &str) {
    match messages.last_mut() {
        Some(Message::User(earlier)) => append(earlier, text),
        _ => messages.push(Message::User(text.to_owned())),
    }
}

fn append(text: &mut String, paragraph: &str) {
    if !text.is_empty() && !paragraph.is_empty() {
        text.push_str("\n\n");
    }
    text.push_str(paragraph);
}
