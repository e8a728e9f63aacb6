//! Calls that a model wrote in its text, where its server did not take them for calls.

use std::ops::Range;

use serde_json::{Map, Value};

use super::{
    Asked,
    arguments::{ARGUMENT_KEYS, tool_named},
    promise::has_promise,
};
use crate::{
    Profile,
    model::{CallBlock, ModelMessage, ModelRequest},
};

/// How families of models begin a call. Ordinary text has none of these.
const OPENERS: &[&str] = &[
    "<tool_call>",
    "<tool_calls>",
    "<tools>",
    "<function=",
    "<function_call",
    "<invoke name=",
    "[TOOL_CALLS]",
    "<|python_tag|>",
    "<|tool_call",
    "<|channel|>commentary",
    "<｜tool▁call",
    "```tool_code",
];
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
/// Words by which a reply shows a call, or a message asks to be shown one.
const SHOWING: &[&str] =
    &["example", "e.g.", "for instance", "look like", "looks like", "syntax", "you would", "verbatim"];
const ASKING_TO_SEE: &[&str] =
    &["tool call", "tool_call", "function call", "tool-call", "as json", "in json", "the json"];
/// How many braces are tried as the start of a call, which bounds the work on a long text.
const MAX_TRIES: usize = 64;

pub(super) enum Written {
    /// Beyond doubt the model's own: nothing but calls ends the reply, and nothing suggests a quotation.
    Own { prose: String, calls: Vec<CallBlock> },
    /// Meant as a call, but in a form that cannot be run. It ends at this place, as far as that can be told.
    Unreadable { end: usize },
    /// It may be an attempt at a call, or only be shown.
    Doubtful,
}

/// Nothing if the text has no call, or only quotes one or gives it as an example.
pub(super) fn find(text: &str, &Asked { request, message, profile, .. }: &Asked) -> Option<Written> {
    let opener = OPENERS.iter().filter_map(|opener| first_unquoted(text, opener)).min();
    let plain = if request.options.output_schema.is_none() { plain_call(text, profile) } else { None };
    let start = opener.into_iter().chain(plain.clone().map(|place| place.start)).min()?;
    let (prose, rest) = text.split_at(start);
    let end = plain.as_ref().map_or(text.len(), |place| place.end);
    let has = |text: &str, words: &[&str]| words.iter().any(|word| text.to_lowercase().contains(word));
    let is_fenced = prose.matches("```").count() % 2 == 1;
    let is_block_quote = prose.rsplit('\n').next().is_some_and(|line| line.trim_start().starts_with('>'));
    if is_block_quote || has(prose, SHOWING) || is_quotation(plain.map_or(rest, |place| &text[place]), request) {
        return None;
    }
    let is_marked = opener == Some(start) && !is_fenced;
    // The list of tools in many templates has this tag, so it is a model's slip and no mark of intent.
    let is_native = is_marked && !rest.starts_with("<tools>");
    if has(message, SHOWING) || has(message, ASKING_TO_SEE) {
        return is_native.then_some(Written::Doubtful);
    }
    let lead = prose.trim().trim_end_matches(['[', ':']);
    let is_alone = lead.is_empty() || profile.offered(lead).is_some();
    let announces = has_promise(prose);
    let introduces = prose.trim_end().ends_with(':') && !announces;
    Some(match read_calls(rest, profile) {
        Some(calls) if is_alone => Written::Own { prose: String::new(), calls },
        Some(calls) if is_native && !introduces || announces && !is_fenced => {
            Written::Own { prose: prose.trim_end().to_owned(), calls }
        }
        _ if is_marked && !introduces || announces => Written::Unreadable { end },
        _ => Written::Doubtful,
    })
}

/// Where a mark first stands outside inline code and quotation marks.
fn first_unquoted(text: &str, mark: &str) -> Option<usize> {
    let mut places = text.match_indices(mark).map(|(at, _)| at).take(MAX_TRIES);
    places.find(|at| !is_inline_code(text, *at) && !text[..*at].ends_with(['"', '\'', '“']))
}

fn is_inline_code(text: &str, at: usize) -> bool {
    let line = text[..at].rsplit('\n').next().unwrap_or_default();
    !line.starts_with("```") && line.matches('`').count() % 2 == 1
}

/// Whether inline code begins its line or an item of a list, and so is not part of a sentence.
fn is_listed_code(text: &str, at: usize) -> bool {
    !text[..at].rsplit('\n').next().unwrap_or_default().contains(char::is_alphabetic)
}

/// The first call of one of the profile's tools that has no mark: JSON, a Python dictionary, or a whole text such as `tool(…)`.
fn plain_call(text: &str, profile: &Profile) -> Option<Range<usize>> {
    let mut braces = text
        .match_indices('{')
        .map(|(at, _)| at)
        .take(MAX_TRIES)
        .filter(|at| !is_inline_code(text, *at) || is_listed_code(text, *at));
    let object = braces.find_map(|at| match json_call(&text[at..], profile) {
        Some((_, rest)) => Some(at..text.len() - rest.len()),
        None => {
            let head = crate::text::head(&text[at..], 160).replace('\'', "\"");
            let parts: Vec<_> = head.split('"').skip(1).step_by(2).take(3).collect();
            matches!(parts[..], ["name", tool, key] if profile.offered(tool).is_some() && ARGUMENT_KEYS.contains(&key))
                .then_some(at..text.len())
        }
    });
    let whole = text.trim().trim_start_matches('[');
    let is_function = whole.split_once(['(', '{']).is_some_and(|(name, _)| profile.offered(name.trim_end()).is_some());
    object.or((is_function && whole.trim_end_matches(']').ends_with([')', '}'])).then_some(0..text.len()))
}

/// Whether a message or a result has the same call, so that the model may only be repeating it.
fn is_quotation(call: &str, request: &ModelRequest) -> bool {
    let bare = |text: &str| text.chars().filter(|c| c.is_alphanumeric()).collect::<String>();
    let call = bare(call.trim_end().trim_end_matches('`'));
    let others = request.messages.iter().filter(|message| !matches!(message, ModelMessage::Assistant(_)));
    // Escaped line ends leave their letter behind.
    others.rev().any(|message| {
        [message.text().replace("\\n", ""), message.text().into_owned()].iter().any(|text| bare(text).contains(&call))
    })
}

/// The calls of a text that has nothing else but their markup.
fn read_calls(mut text: &str, profile: &Profile) -> Option<Vec<CallBlock>> {
    let mut calls = Vec::new();
    loop {
        text = text.trim_start();
        if text.is_empty() {
            return (!calls.is_empty()).then_some(calls);
        } else if let Some(rest) = MARKUP.iter().find_map(|mark| text.strip_prefix(mark)) {
            text = rest;
        } else {
            let (call, rest) = json_call(text, profile).or_else(|| tagged_call(text, profile))?;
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
    let arguments = ARGUMENT_KEYS.iter().find_map(|key| fields.remove(*key))?;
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

fn object(text: &str) -> Option<(Map<String, Value>, &str)> {
    let mut values = serde_json::Deserializer::from_str(text).into_iter();
    Some((values.next()?.ok()?, &text[values.byte_offset()..]))
}
