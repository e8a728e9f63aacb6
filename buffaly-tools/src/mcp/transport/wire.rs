//! Reads what a server sent. rmcp drops a message that is not strict JSON, and its request would wait for the deadline.
//! Here an answer is mended, or else becomes an error for its request.

use std::sync::LazyLock;

use regex::Regex;
use rmcp::{
    ErrorData,
    model::{ErrorCode, JsonRpcMessage, RequestId, ServerJsonRpcMessage},
};
use serde_json::{Deserializer, Map, Value};

use super::{
    frame::{Frame, MOST_BYTES},
    mend::mend,
};

/// The code of the errors that stand for answers which could not be read.
pub(in crate::mcp) const UNREADABLE: ErrorCode = ErrorCode(i32::MIN);

/// How an answer begins, and how it ends if its id comes last.
static ENDS: LazyLock<Option<(Regex, Regex)>> = LazyLock::new(|| {
    let (version, id) = (r#""jsonrpc"\s*:\s*"[^"]*"\s*"#, r#""id"\s*:\s*"?(\d+)"?\s*"#);
    let head = format!(r#"^[^!-~]*\{{\s*(?:{version},\s*|{id},\s*)*"(?:result|error)"\s*:"#);
    let tail = format!(r",\s*{id}(?:,\s*{version})?\}}[^!-~]*$");
    Regex::new(&head).ok().zip(Regex::new(&tail).ok())
});

/// The messages in a frame. Other output, such as a line of a log, has none.
///
/// An [`UNREADABLE`] error lacks an id if it is not known which request was answered.
pub(super) fn read(frame: &Frame) -> Vec<ServerJsonRpcMessage> {
    let text = String::from_utf8_lossy(&frame.bytes);
    if frame.is_cut {
        return refuse(&text, too_long());
    }
    let values = serde_json::from_str(&text).map(|value| vec![value]).or_else(|_| mended(&text, text.find('{')));
    let values = match values {
        Ok(values) => values,
        Err(error) => {
            let refusal = refuse(&text, format!("its answer is not JSON: {error}"));
            if !refusal.is_empty() {
                return refusal;
            }
            // What was printed before the answer may have braces of its own.
            let start = [r#"{"jsonrpc""#, r#"{"result""#].iter().filter_map(|start| text.find(start)).min();
            mended(&text, start).unwrap_or_default()
        }
    };
    let batches =
        values.into_iter().flat_map(|value| if let Value::Array(batch) = value { batch } else { vec![value] });
    batches.filter_map(|value| if let Value::Object(fields) = value { message(fields) } else { None }).collect()
}

pub(super) fn too_long() -> String {
    format!("its answer is over {} MiB", MOST_BYTES >> 20)
}

pub(super) fn unreadable(reason: impl Into<String>, id: Option<RequestId>) -> ServerJsonRpcMessage {
    ServerJsonRpcMessage::error(ErrorData::new(UNREADABLE, reason.into(), None), id)
}

/// The values from a place on, before whatever else the server printed on the line.
fn mended(text: &str, start: Option<usize>) -> serde_json::Result<Vec<Value>> {
    let (before, json) = text.split_at(start.unwrap_or(text.len()));
    let json = mend(json);
    let mut values = Deserializer::from_str(&json).into_iter::<Value>();
    let first = values.next().transpose()?;
    // A server may log the requests that it gets, and those are not its own.
    let is_logged = before.contains(|letter: char| letter.is_ascii_graphic());
    let values = first.into_iter().chain(values.map_while(Result::ok));
    Ok(values.filter(|value| !is_logged || value.get("method").is_none() && value.get("jsonrpc").is_some()).collect())
}

fn refuse(text: &str, reason: String) -> Vec<ServerJsonRpcMessage> {
    let Some((head, tail)) = &*ENDS else { return Vec::new() };
    let Some(start) = head.captures(text) else { return Vec::new() };
    let id = start.get(1).or_else(|| tail.captures(text)?.get(1)).and_then(|id| id.as_str().parse().ok());
    vec![unreadable(reason, id.map(RequestId::Number))]
}

fn message(mut fields: Map<String, Value>) -> Option<ServerJsonRpcMessage> {
    if fields.get("method").is_some_and(Value::is_string) {
        return serde_json::from_value(fields.into()).ok();
    }
    // A log in JSON may have an `id` or an `error` too.
    if !fields.contains_key("jsonrpc") && !fields.keys().all(|key| ["id", "result", "error"].contains(&key.as_str())) {
        return None;
    }
    // Our ids are numbers, whatever a server makes of them.
    let id =
        fields.get("id").and_then(|id| id.to_string().trim_matches('"').trim_end_matches(".0").parse::<i64>().ok());
    fields.retain(|key, value| ["result", "error"].contains(&key.as_str()) && !value.is_null());
    fields.insert("jsonrpc".into(), "2.0".into());
    fields.extend(id.map(|id| ("id".into(), id.into())));
    match serde_json::from_value(fields.into()) {
        Ok(message @ (JsonRpcMessage::Response(_) | JsonRpcMessage::Error(_))) => Some(message),
        _ => Some(unreadable("its answer is malformed", Some(RequestId::Number(id?)))),
    }
}
