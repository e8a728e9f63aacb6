//! After an approval a client adds to the message that it has, and so must be sent nothing twice.

use std::collections::HashMap;

use serde_json::Value;

use super::request::UiMessage;

/// Of the chunks of a whole message, keeps those that the client's copy lacks.
pub(super) fn keep_what_is_new(chunks: &mut Vec<Value>, shown: &UiMessage) {
    let states: HashMap<_, _> =
        shown.parts.iter().filter_map(|part| Some((part.tool_call_id.as_deref()?, part.state.as_deref()?))).collect();
    let state_of = |chunk: &Value| states.get(chunk["toolCallId"].as_str()?).copied();
    let kind_of = |chunk: &Value| chunk["type"].as_str().unwrap_or_default().to_owned();
    let last_of = |part: &str, closing: &str| {
        let count = shown.parts.iter().filter(|shown| shown.kind == part).count();
        chunks.iter().enumerate().filter(|(_, chunk)| chunk["type"] == closing).take(count).last().map(|(at, _)| at)
    };
    let last_call =
        chunks.iter().rposition(|chunk| chunk["type"] == "tool-input-available" && state_of(chunk).is_some());
    let known =
        [last_of("text", "text-end"), last_of("reasoning", "reasoning-end"), last_of("data-message", "data-message")];
    let (known, mut places) = (known.into_iter().fold(last_call, Option::max), 0..);
    chunks.retain(|chunk| match (places.next() > known, kind_of(chunk).as_str(), state_of(chunk)) {
        (_, "tool-input-available", Some(_)) => false,
        (_, "tool-approval-request", Some(state)) => state.starts_with("input-"),
        (_, _, Some(state)) => !state.starts_with("output-"),
        (is_new, kind, None) => is_new || kind == "start" || kind.starts_with("tool-"),
    });
}
