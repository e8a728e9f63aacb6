//! Servers that refuse a history as the real ones do.
//!
//! Each reasons and makes two calls when the last thing it was told is `look`, and otherwise answers.

use std::sync::atomic::{AtomicUsize, Ordering};

use serde_json::{Value, json};

use crate::anthropic::{start, thinking, tool_use};
use crate::gemini::chunk;
use crate::mock::{Mock, Reply};
use crate::openai::{done, function, reasoning};
use crate::support::Protocol::{
    self, Azure, Chat, Converse, Gemini, Messages, Ollama, Responses, VertexClaude, VertexGemini,
};

pub(crate) async fn server(protocol: Protocol) -> Mock {
    let count = AtomicUsize::new(0);
    Mock::scripted(move |seen| {
        let Some(history) = seen.body[protocol.history()].as_array() else { return Reply::status(404, "") };
        let foreign = crate::support::PROTOCOLS.into_iter().filter(|other| *other != protocol);
        let fault = foreign.map(seal).any(|seal| seen.text.contains(&seal)).then_some("another protocol's reasoning");
        match fault.or(check(protocol, history).err()) {
            Some(fault) => Reply::status(400, json!({"error": {"message": fault}})),
            None if history.last().unwrap().to_string().contains("Please look") => {
                calls(protocol, count.fetch_add(1, Ordering::Relaxed))
            }
            None => protocol.says("Seen."),
        }
    })
    .await
}

/// What only this protocol's server may be sent back.
pub(crate) fn seal(protocol: Protocol) -> String {
    format!("sealed-by-{protocol:?}")
}

fn calls(protocol: Protocol, round: usize) -> Reply {
    let seal = seal(protocol);
    let id = |n| match protocol {
        Chat => format!("functions.look:{round}{n}/{}", "x".repeat(64)),
        _ => format!("{protocol:?}_{round}{n}"),
    };
    let wire = |n| json!({"index": n, "id": id(n), "function": {"name": "look", "arguments": {"n": n + 2 * round}}});
    protocol.streams(match protocol {
        Chat => vec![json!({"choices": [{"delta": {"reasoning_content": seal, "tool_calls": [wire(0), wire(1)]}}]})],
        Ollama => vec![json!({"message": {"thinking": seal, "tool_calls": [wire(0), wire(1)]}})],
        Converse => {
            let signed = json!({"contentBlockIndex": 0, "delta": {"reasoningContent": {"signature": seal}}});
            let call = |n: usize| json!({"contentBlockIndex": n + 1, "start": {"toolUse": {"toolUseId": id(n), "name": "look"}}});
            vec![json!({"contentBlockDelta": signed}), json!({"contentBlockStart": call(0)}), json!({"contentBlockStart": call(1)})]
        }
        Responses | Azure => {
            let mut thought = reasoning("rs");
            thought["encrypted_content"] = seal.into();
            [thought, function("fc_0", &id(0)), function("fc_1", &id(1))].map(done).into()
        }
        Messages | VertexClaude => vec![start(0, thinking("", &seal)), start(1, tool_use(&id(0))), start(2, tool_use(&id(1)))],
        Gemini | VertexGemini => {
            let function = json!({"name": "look"});
            vec![chunk(json!([{"functionCall": function, "thoughtSignature": seal}, {"functionCall": function}]))]
        }
    })
}

fn list(value: &Value) -> &[Value] {
    value.as_array().map_or(&[], Vec::as_slice)
}

/// The keys of the calls that a message makes, and of those that it answers.
pub(crate) fn pairing(protocol: Protocol, message: &Value) -> (Vec<&Value>, Vec<&Value>) {
    let each = |field: &str, path: &str| list(&message[field]).iter().filter_map(|part| part.pointer(path)).collect();
    let own = |kind: &str| Vec::from_iter(message.get("call_id").filter(|_| message["type"] == kind));
    match protocol {
        Chat | Ollama => (each("tool_calls", "/id"), Vec::from_iter(message.get("tool_call_id"))),
        Converse => (each("content", "/toolUse/toolUseId"), each("content", "/toolResult/toolUseId")),
        Responses | Azure => (own("function_call"), own("function_call_output")),
        Messages | VertexClaude => (each("content", "/id"), each("content", "/tool_use_id")),
        Gemini | VertexGemini => (each("parts", "/functionCall/name"), each("parts", "/functionResponse/name")),
    }
}

pub(crate) fn check(protocol: Protocol, history: &[Value]) -> Result<(), &'static str> {
    let ensure = |holds: bool, fault| if holds { Ok(()) } else { Err(fault) };
    let (protocol, mut open) = (protocol.wire(), Vec::new());
    for (at, message) in history.iter().enumerate() {
        let (calls, results) = pairing(protocol, message);
        let before = at.checked_sub(1).map_or(&Value::Null, |at| &history[at]);
        ensure(open.starts_with(&results), "a result has no call")?;
        open.drain(..results.len());
        let may_wait = !matches!(protocol, Messages | Gemini | Converse) && calls.len() + results.len() > 0;
        let is_own_item = protocol == Responses && message["id"].is_string();
        ensure(open.is_empty() || may_wait || is_own_item, "a call has no result")?;
        let ids = || calls.iter().map(|id| id.as_str().unwrap());
        match protocol {
            Responses => {
                ensure(ids().all(|id| id.len() <= 64), "an id is too long")?;
                ensure(before["type"] != "reasoning" || message["id"].is_string(), "reasoning lacks its item")?;
                ensure(message["id"] != "fc_0" || before["type"] == "reasoning", "an item lacks its reasoning")?;
            }
            Messages | Converse => {
                let is_plain = |id: &str| id.chars().all(|c| c.is_ascii_alphanumeric() || "_-".contains(c));
                ensure(ids().all(is_plain), "an id does not match the pattern")?;
                ensure(message["role"] == ["user", "assistant"][at % 2], "roles must alternate")?;
                ensure(
                    list(&message["content"])[..results.len()]
                        .iter()
                        .all(|part| part["type"] == "tool_result" || part["toolResult"].is_object()),
                    "results come first",
                )?;
            }
            Gemini => {
                let parts = list(&message["parts"]);
                let first = parts.iter().find(|part| part.get("functionCall").is_some());
                ensure(first.is_none_or(|call| call["thoughtSignature"].is_string()), "a call is not signed")?;
                ensure(results.is_empty() || results.len() == parts.len(), "results must be alone")?;
            }
            _ => {}
        }
        open.extend(calls);
    }
    ensure(open.is_empty(), "a call has no result")?;
    if matches!(protocol, Chat | Ollama) { check_alternation(history) } else { Ok(()) }
}

/// The rule of Mistral's templates, which count neither calls nor results, and that of its own validator.
pub(crate) fn check_alternation(history: &[Value]) -> Result<(), &'static str> {
    let counts = |message: &&Value| {
        message["role"] == "user" || message["role"] == "assistant" && message.get("tool_calls").is_none()
    };
    if history.iter().filter(counts).enumerate().any(|(at, message)| message["role"] != ["user", "assistant"][at % 2]) {
        return Err("roles must alternate");
    }
    if history.windows(2).any(|pair| pair[0]["role"] == "tool" && pair[1]["role"] == "user") {
        return Err("a user message follows a result");
    }
    Ok(())
}
