//! Calls that a model wrote in its text, where its server did not take them for calls.

use std::ops::Range;

use serde_json::Value;

use super::Asked;
use super::arguments::ARGUMENT_KEYS;
use super::call_forms::{json_call, read_calls};
use super::promise::has_promise;
use crate::base::{has_phrase, text};
use crate::model::{CallBlock, ModelMessage, ModelRequest};
use crate::plugin::Profile;
use crate::record::without_notes;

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
/// Words by which a reply shows a call, or a message asks to be shown one.
const SHOWING: &str =
    "example, examples, e.g, for instance, sample, like this, like so, syntax, you would, verbatim, shown";
const ASKING_TO_SEE: &str = "tool call, tool calls, tool_call, function call, tool-call, payload, as json, not execute, \
    not run, don't execute, don't run, without running";
/// How many braces are tried as the start of a call, which bounds the work on a long text.
const MAX_TRIES: usize = 64;

pub(super) enum Written {
    /// Beyond doubt the model's own: nothing but calls ends the reply, and nothing suggests a quotation.
    Own { prose: String, calls: Vec<CallBlock> },
    /// Meant as a call, but in a form that cannot be run. It ends at this place, as far as that can be told.
    Unreadable { end: usize, tool: Option<String> },
    /// It may be an attempt at a call, or only be shown, and the reply has little else.
    Doubtful { end: usize, tool: Option<String> },
    /// The same, within other text that may well be an answer.
    InPassing,
    /// It is quoted, or given as an example.
    Shown,
}

/// Nothing if the text has no call.
pub(super) fn find(text: &str, &Asked { request, message, profile, .. }: &Asked) -> Option<Written> {
    let opener = OPENERS.iter().filter_map(|opener| first_unquoted(text, opener, profile)).min();
    let plain = if request.options.output_schema.is_none() { plain_call(text, profile) } else { None };
    let start = opener.into_iter().chain(plain.clone().map(|place| place.start)).min()?;
    let (prose, rest) = text.split_at(start);
    let (calls, line) = (read_calls(rest, profile), prose.rsplit('\n').next().unwrap_or_default());
    let is_code = prose.matches("```").count() % 2 == 1 || line.starts_with("    ") || line.starts_with('\t');
    let prose = if is_code { prose.rsplit_once("```").map_or(prose, |(before, _)| before) } else { prose };

    let first = plain.as_ref().and_then(|place| json_call(&text[place.start..], profile)).map(|(call, _)| call);
    let is_quoted = calls.iter().flatten().chain(&first).any(|call| is_quotation(call, request));
    let introduction = text::sentences(prose).last().unwrap_or_default();
    if is_quoted || line.trim_start().starts_with('>') || has_phrase(introduction, SHOWING) {
        return Some(Written::Shown);
    }
    // The list of tools in many templates has this tag, so it is a model's slip and no mark of intent.
    let is_native = opener == Some(start) && !is_code && !rest.starts_with("<tools>");
    let (end, tool) = (plain.map_or(text.len(), |place| place.end), first.map(|call| call.name));
    if has_phrase(message, SHOWING) || has_phrase(message, ASKING_TO_SEE) {
        return Some(if is_native { Written::Doubtful { end, tool } } else { Written::Shown });
    }
    let lead = prose.trim().trim_end_matches(['[', ':']);
    let is_alone = lead.is_empty() || profile.offered(lead).is_some();
    let announces = has_promise(prose) && !has_phrase(prose, SHOWING);
    let is_meant = |call: &CallBlock| opener == Some(start) || introduction.contains(&call.name);
    let ends_the_reply = !is_code && calls.iter().flatten().any(is_meant);
    Some(match calls.filter(|_| !is_code) {
        Some(calls) if is_alone => Written::Own { prose: String::new(), calls },
        Some(calls) if announces => Written::Own { prose: prose.trim_end().to_owned(), calls },
        _ if announces || is_alone && is_native => Written::Unreadable { end, tool },
        _ if is_alone || is_native || ends_the_reply => Written::Doubtful { end, tool },
        _ => Written::InPassing,
    })
}

/// Where a mark first stands outside inline code and quotation marks, with what could be a call after it.
fn first_unquoted(text: &str, mark: &str, profile: &Profile) -> Option<usize> {
    let begins_a_call = |rest: &str| {
        let mut words = text::head(rest, 200).split(|c: char| !c.is_alphanumeric() && c != '_' && c != '-').take(40);
        let is_bare = rest.trim().is_empty() || rest.trim_start().starts_with('{');
        is_bare && mark != "<tools>" || words.any(|word| profile.offered(word).is_some())
    };
    let mut places = text.match_indices(mark).map(|(at, _)| at).take(MAX_TRIES);
    places.find(|at| {
        !is_inline_code(text, *at)
            && !text[..*at].ends_with(['"', '\'', '“'])
            && begins_a_call(&text[at + mark.len()..])
    })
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
            let head = text::head(&text[at..], 160).replace('\'', "\"");
            let parts: Vec<_> = head.split('"').skip(1).step_by(2).take(3).collect();
            matches!(parts[..], ["name", tool, key] if profile.offered(tool).is_some() && ARGUMENT_KEYS.contains(&key))
                .then_some(at..text.len())
        }
    });
    let whole = text.trim().trim_start_matches('[');
    let is_function = whole.split_once(['(', '{']).is_some_and(|(name, _)| profile.offered(name.trim_end()).is_some());
    object.or((is_function && whole.trim_end_matches(']').ends_with([')', '}'])).then_some(0..text.len()))
}

/// Whether a message or a result has a call of the same tool with the same values, in any order and spelling, so that
/// the model may only be repeating it.
pub(super) fn is_quotation(call: &CallBlock, request: &ModelRequest) -> bool {
    let bare = |text: &str| text.replace("\\n", "").chars().filter(|c| c.is_alphanumeric()).collect::<String>();
    let names = ["name", "tool", "function", "TOOL_CALLS"].map(|key| bare(&format!("{key}{}", call.name)));
    let mut values = Vec::new();
    gather_values(&call.arguments, &mut values);
    let others = request.messages.iter().filter(|message| !matches!(message, ModelMessage::Assistant(_)));
    others.rev().map(ModelMessage::text).filter(|text| text.contains(&call.name)).any(|text| {
        // The runtime's own offers are there to be followed.
        let text = bare(&without_notes(&text));
        names.iter().any(|name| text.contains(name)) && values.iter().all(|value| text.contains(&bare(value)))
    })
}

fn gather_values(value: &Value, values: &mut Vec<String>) {
    match value {
        Value::Object(fields) => fields.values().for_each(|field| gather_values(field, values)),
        Value::Array(items) => items.iter().for_each(|item| gather_values(item, values)),
        Value::String(text) => values.push(text.clone()),
        other => values.push(other.to_string()),
    }
}
