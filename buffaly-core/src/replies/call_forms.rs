//! Reading the forms in which families of models write calls.

use serde_json::{Map, Value};

use super::arguments::{ARGUMENT_KEYS, tool_named};
use crate::model::CallBlock;
use crate::plugin::Profile;

/// All that may stand around and between calls that are run.
const MARKUP: &[&str] = &[
    "<tool_call>",
    "</tool_call>",
    "<tool_calls>",
    "</tool_calls>",
    "<tools>",
    "</tools>",
    "[TOOL_CALLS]",
    "<|python_tag|>",
    "<|eom_id|>",
    "[",
    "]",
    ",",
    ";",
];

/// The calls of a text that has nothing else but their markup.
pub(super) fn read_calls(mut text: &str, profile: &Profile) -> Option<Vec<CallBlock>> {
    let mut calls = Vec::new();
    loop {
        text = text.trim_start();
        if text.is_empty() {
            return (!calls.is_empty()).then_some(calls);
        } else if let Some(rest) = MARKUP.iter().find_map(|mark| text.strip_prefix(mark)) {
            text = rest;
        } else {
            let (call, rest) = json_call(text, profile)
                .or_else(|| tagged_call(text, profile))
                .or_else(|| named_call(text, profile))?;
            calls.push(call);
            text = rest;
        }
    }
}

/// `{"name": …, "arguments": …}`, and the text after it.
pub(super) fn json_call<'a>(text: &'a str, profile: &Profile) -> Option<(CallBlock, &'a str)> {
    let (mut fields, rest) = object(text)?;
    if let Some(Value::Object(inner)) = fields.remove("function") {
        fields.extend(inner);
    }
    let name = fields.remove("name").or_else(|| fields.remove("tool"))?;
    // A name alone is a call only if it could be nothing but a tool's.
    let none = name.as_str()?.contains('_').then_some(Value::Null);
    let arguments = ARGUMENT_KEYS.iter().find_map(|key| fields.remove(*key)).or(none)?;
    // With anything more, such as a description, it is a tool's definition or other data.
    fields.keys().all(|key| key == "type" || key == "id").then_some(())?;
    Some((CallBlock::new("", tool_named(name.as_str()?, profile)?, arguments), rest))
}

/// `<function=NAME>` with JSON or `<parameter=KEY>` tags inside, and the text after it.
fn tagged_call<'a>(text: &'a str, profile: &Profile) -> Option<(CallBlock, &'a str)> {
    let (name, mut rest) = text.strip_prefix("<function=")?.split_once('>')?;
    let mut arguments = Map::new();
    if let Some((fields, after)) = object(rest.trim_start()) {
        (arguments, rest) = (fields, after);
    }
    while let Some(parameter) = rest.trim_start().strip_prefix("<parameter=") {
        let (key, after) = parameter.split_once('>')?;
        let (value, after) = after.split_once("</parameter>")?;
        let value = value.strip_prefix('\n').unwrap_or(value);
        arguments.insert(key.to_owned(), value.strip_suffix('\n').unwrap_or(value).into());
        rest = after;
    }
    let rest = rest.trim_start().strip_prefix("</function>")?;
    Some((CallBlock::new("", tool_named(name, profile)?, arguments.into()), rest))
}

/// Mistral's `NAME[ARGS]{…}`, and the text after it.
fn named_call<'a>(text: &'a str, profile: &Profile) -> Option<(CallBlock, &'a str)> {
    let (name, rest) = text.split_once("[ARGS]")?;
    let (arguments, rest) = object(rest)?;
    Some((CallBlock::new("", profile.offered(name)?.spec.name(), arguments.into()), rest))
}

fn object(text: &str) -> Option<(Map<String, Value>, &str)> {
    let mut values = serde_json::Deserializer::from_str(text).into_iter();
    Some((values.next()?.ok()?, &text[values.byte_offset()..]))
}
