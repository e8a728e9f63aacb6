//! Recorded exchanges with real services, from the folder that `BUFFALY_TEST_WIRE` names.
//!
//! Each protocol has a file of JSON lines, with `name`, `status`, `body`, and perhaps `request` and `expect`.

use std::collections::BTreeSet;
use std::{env, fs, path::Path};

use buffaly_core::model::{Effort, ModelMessage, ModelReply, RequestOptions};
use buffaly_core::{ErrorKind, Result};
use serde::Deserialize;
use serde_json::{Value, json};

use crate::mock::{Offline, Reply};
use crate::support::Protocol::{self, Chat, Gemini, Messages, Ollama, Responses};
use crate::support::{VENDORS, after, ask, calls, continued, provider, request_with_tool, set, text};

#[derive(Deserialize)]
struct Case {
    name: String,
    request: Option<Value>,
    status: u16,
    body: String,
    expect: Option<Expect>,
}

#[derive(Deserialize)]
struct Expect {
    text: String,
    tool_calls: Vec<Value>,
    /// Opaque strings that the next request must carry.
    replayed: Vec<String>,
}

fn cases(protocol: Protocol) -> Vec<Case> {
    let folder = env::var_os("BUFFALY_TEST_WIRE").expect("BUFFALY_TEST_WIRE names the folder of recordings");
    let lines = fs::read_to_string(Path::new(&folder).join(format!("{}.jsonl", protocol.at("").name()))).unwrap();
    let cases: Vec<Case> = lines.lines().map(|line| serde_json::from_str(line).unwrap()).collect();
    assert!(!cases.is_empty());
    cases
}

fn accepted(protocol: Protocol) -> impl Iterator<Item = Case> {
    cases(protocol).into_iter().filter(|case| case.status == 200)
}

/// Decodes without a socket, so that the pieces are exactly the reads.
async fn decode(protocol: Protocol, reply: Reply) -> Result<ModelReply> {
    ask(&*provider!(protocol, "http://127.0.0.1:0", .transport(Offline::new(reply)))).await
}

/// Whether a value is anywhere inside another, perhaps as JSON in a string.
fn holds(value: &Value, wanted: &Value) -> bool {
    value == wanted
        || match value {
            Value::Array(items) => items.iter().any(|item| holds(item, wanted)),
            Value::Object(fields) => fields.values().any(|field| holds(field, wanted)),
            Value::String(text) => serde_json::from_str::<Value>(text).is_ok_and(|inner| inner == *wanted),
            _ => false,
        }
}

#[tokio::test]
#[ignore = "needs recordings in BUFFALY_TEST_WIRE"]
async fn every_reply_decodes_and_returns_in_the_next_request() {
    for protocol in VENDORS {
        for Case { name, body, expect, .. } in accepted(protocol) {
            let reply = protocol.decode(Reply::ok(&body)).await.unwrap_or_else(|error| panic!("{name}: {error}"));
            let next = protocol.replay(&reply).await;
            assert!(protocol == Chat || reply.usage.input_tokens > Some(0), "{name} has no usage");
            let Some(expect) = expect else { continue };
            let made: Vec<_> =
                calls(&reply).map(|call| json!({"name": call.name, "arguments": call.arguments})).collect();
            assert_eq!((text(&reply), &made), (expect.text, &expect.tool_calls), "{name}");
            assert!(calls(&reply).all(|call| call.malformed.is_none()), "{name}");
            let parts = made.iter().flat_map(|call| [call["name"].clone(), call["arguments"].clone()]);
            for wanted in parts.chain(expect.replayed.into_iter().map(Value::from)) {
                assert!(holds(&next, &wanted), "{name}: the next request lacks {wanted}");
            }
        }
    }
}

#[tokio::test]
#[ignore = "needs recordings in BUFFALY_TEST_WIRE"]
async fn a_reply_is_the_same_wherever_it_is_split() {
    let mut random = fastrand::Rng::with_seed(7);
    for protocol in VENDORS {
        for Case { name, body, .. } in accepted(protocol) {
            let whole = decode(protocol, Reply::ok(&body)).await.unwrap();
            for longest in [7, 100, 5000] {
                let mut rest = body.as_bytes();
                let pieces = std::iter::from_fn(|| {
                    let length = random.usize(1..=longest).min(rest.len());
                    rest.split_off(..length).filter(|piece| !piece.is_empty())
                });
                assert_eq!(decode(protocol, Reply::pieces(pieces)).await.unwrap(), whole, "{name}");
            }
        }
    }
}

#[tokio::test]
#[ignore = "needs recordings in BUFFALY_TEST_WIRE"]
async fn error_bodies_give_typed_errors() {
    for protocol in VENDORS {
        for Case { name, status, body, .. } in cases(protocol).into_iter().filter(|case| case.status != 200) {
            let error = protocol.decode(Reply::status(status, &body)).await.unwrap_err();
            // Some services answer 400 for everything, so the recording's name says what was wrong.
            let is_about = |words: &[&str]| words.iter().any(|word| name.contains(word));
            let names_no_model = body.contains("nonexistent") || status == 404;
            let expected: &[_] = match status {
                _ if matches!(status, 401 | 403) || is_about(&["auth_rejection"]) => &[ErrorKind::Unauthorized],
                _ if names_no_model => &[ErrorKind::NotFound],
                429 => &[ErrorKind::RateLimited, ErrorKind::Unauthorized],
                500.. => &[ErrorKind::Unavailable, ErrorKind::Invalid],
                _ => &[ErrorKind::Invalid],
            };
            assert!(expected.contains(&error.kind()), "{name}: {:?}: {error}", error.kind());
            assert!(!error.to_string().contains("\"message\""), "{name}: the body was not understood: {error}");
        }
    }
}

/// Adds the path and type of every field, with each object's `type` or `role` in the path.
fn shape(value: &Value, path: &str, paths: &mut BTreeSet<String>) {
    let is_data =
        [".parameters", ".input_schema", ".arguments", ".args", ".response", ">.input", "details", "cache_control"];
    match value {
        Value::Object(fields) if !is_data.iter().any(|end| path.ends_with(end)) => {
            let tag = value["type"].as_str().or(value["role"].as_str()).filter(|_| path.ends_with(']'));
            let tag = tag.filter(|tag| *tag != "function").map(|tag| format!("<{tag}>")).unwrap_or_default();
            let fields = fields.iter().filter(|(name, _)| *name != "role" && *name != "type");
            fields.for_each(|(name, field)| shape(field, &format!("{path}{tag}.{name}"), paths));
        }
        Value::Array(items) => items.iter().for_each(|item| shape(item, &format!("{path}[]"), paths)),
        Value::Null => {}
        _ => {
            let kinds = [(value.is_string(), "text"), (value.is_number(), "number"), (value.is_boolean(), "flag")];
            paths.insert(format!("{path}: {}", kinds.iter().find(|kind| kind.0).map_or("object", |kind| kind.1)));
        }
    }
}

/// Fields of ours that no recorded request has, and that rest on the vendor's documentation alone.
fn unrecorded(protocol: Protocol) -> &'static [&'static str] {
    match protocol {
        // Reasoning returns as the service itself sent it.
        Chat => &["<assistant>.reasoning"],
        Ollama => &[
            ".tool_calls[].id",
            ".tool_call_id",
            ".options.num_ctx",
            ".options.temperature",
            ".shift",
            ".truncate",
            ".think: text",
        ],
        Responses => &["<output_text>", "<message>.id", "<message>.phase", "<message>.status"],
        Messages => &[".cache_control", "<redacted_thinking>.data"],
        Gemini => &["<model>.parts[].text"],
        cloud => panic!("{cloud:?} has no recordings"),
    }
}

#[tokio::test]
#[ignore = "needs recordings in BUFFALY_TEST_WIRE"]
async fn our_requests_have_the_shape_of_accepted_ones() {
    let mut faults = Vec::new();
    for protocol in VENDORS {
        let (mut theirs, mut ours) = (BTreeSet::new(), BTreeSet::new());
        for case in accepted(protocol) {
            case.request.iter().for_each(|request| shape(request, "", &mut theirs));
            let options = RequestOptions::new().temperature(1.0).max_output_tokens(4096).reasoning(Effort::Low);
            let mut first = set(request_with_tool(), "m", options);
            first.instructions = "Be brief.".into();
            std::sync::Arc::make_mut(&mut first.tools)[0].parameters["properties"] = json!({"n": {"type": "number"}});
            let reply = decode(protocol, Reply::ok(&case.body)).await.unwrap();
            let next = if case.expect.is_some() { after(first, &reply) } else { first };
            shape(&protocol.encode(continued(next, [ModelMessage::user("more")])).await.unwrap(), "", &mut ours);
        }
        let new =
            ours.difference(&theirs).filter(|path| !unrecorded(protocol).iter().any(|known| path.contains(known)));
        faults.extend(new.map(|path| format!("{protocol:?} {path}")));
    }
    assert!(faults.is_empty(), "{faults:#?}");
}
