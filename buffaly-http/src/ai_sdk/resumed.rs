//! After an approval a client adds to the message that it has, and so must be sent nothing twice.

use std::collections::HashMap;

use serde_json::Value;

use super::request::{UiMessage, is_final};

/// Of the chunks of a whole message, keeps those that the client's copy lacks.
pub(super) fn keep_what_is_new(chunks: &mut Vec<Value>, shown: &UiMessage) {
    let states: HashMap<_, _> = shown.calls().collect();
    let state_of = |chunk: &Value| states.get(chunk["toolCallId"].as_str()?).copied();
    // The position of the chunk that completes the client's last part of a kind.
    let last_of = |part: &str, closing: &str| {
        let count = shown.parts.iter().filter(|shown| shown.kind == part).count();
        chunks.iter().enumerate().filter(|(_, chunk)| chunk["type"] == closing).take(count).last().map(|(at, _)| at)
    };
    let last_known = chunks
        .iter()
        .rposition(|chunk| chunk["type"] == "tool-input-available" && state_of(chunk).is_some())
        .max(last_of("text", "text-end"))
        .max(last_of("reasoning", "reasoning-end"))
        .max(last_of("source-url", "source-url"))
        .max(last_of("data-message", "data-message"));
    let mut places = 0..;
    chunks.retain(|chunk| {
        let is_later = places.next() > last_known;
        match (chunk["type"].as_str().unwrap_or_default(), state_of(chunk)) {
            ("tool-input-available", Some(_)) => false,
            ("tool-approval-request", Some(state)) => state.starts_with("input-"),
            (_, Some(state)) => !is_final(state),
            (kind, None) => is_later || kind == "start" || kind.starts_with("tool-"),
        }
    });
}
