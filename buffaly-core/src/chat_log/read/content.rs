//! Content that comes in parts. Text is kept, and every other part leaves a mention in brackets.

use serde_json::Value;

use super::fault::excerpt;
use super::records::fold;

const TEXT: &[&str] = &["text", "refusal"];
const NESTED: &[&str] = &["parts", "content"];

/// The value under the first of these folded keys that is there and not `null`.
pub(super) fn get<'a>(object: &'a Value, keys: &[&str]) -> Option<&'a Value> {
    let fields = object.as_object()?;
    keys.iter().find_map(|key| fields.iter().find(|(name, value)| !value.is_null() && fold(name) == *key)).map(|f| f.1)
}

/// An array's items, or a value as the only one.
pub(super) fn each(value: &Value) -> &[Value] {
    value.as_array().map_or(std::slice::from_ref(value), Vec::as_slice)
}

/// Whether content is a string or parts, and not data of some other shape.
pub(super) fn is_parts(content: &Value) -> bool {
    let is_part =
        |part: &Value| part.is_string() || kind(part).is_some() || get(part, TEXT).or(get(part, NESTED)).is_some();
    each(content).iter().any(is_part)
}

/// The depth of this recursion is bounded by serde_json's limit on nesting.
pub(super) fn add_parts(content: &Value, pieces: &mut Vec<String>) {
    for part in each(content) {
        match part {
            Value::String(text) => pieces.push(text.clone()),
            Value::Array(_) => add_parts(part, pieces),
            Value::Object(_) => add_object(part, pieces),
            other => pieces.push(other.to_string()),
        }
    }
}

fn add_object(part: &Value, pieces: &mut Vec<String>) {
    let (kind, body) = kind(part).unwrap_or(("", part));
    match fold(kind).as_str() {
        "tooluse" | "servertooluse" | "toolcall" | "functioncall" => pieces.push(call(body)),
        "toolresult" | "functionresponse" | "functioncalloutput" => {
            pieces.push("[tool result]".into());
            match get(body, &["content", "output", "result", "response"]) {
                Some(result) if is_parts(result) => add_parts(result, pieces),
                result => pieces.extend(result.map(Value::to_string)),
            }
        }
        "thinking" | "redactedthinking" | "reasoning" => pieces.push("[reasoning]".into()),
        "imageurl" | "inputimage" => pieces.push(mention("image", body)),
        folded => {
            let is_text = folded.is_empty() || folded.ends_with("text") || folded == "message";
            let nested = get(part, &["parts", "content", "value"]).filter(|_| is_text);
            match get(part, TEXT).or(nested) {
                Some(text) => add_parts(text, pieces),
                None if kind.is_empty() => pieces.push(format!("[data: {part}]")),
                None => pieces.push(mention(kind, body)),
            }
            if let Some(calls) = get(part, &["toolcalls"]) {
                pieces.extend(each(calls).iter().map(call));
            }
        }
    }
}

/// A part's kind and its details. Most formats have a `type`; Gemini's and Bedrock's name the kind by a key.
fn kind(part: &Value) -> Option<(&str, &Value)> {
    const KEYED: [(&str, &str); 8] = [
        ("functioncall", "tool call"),
        ("tooluse", "tool call"),
        ("functionresponse", "tool result"),
        ("toolresult", "tool result"),
        ("inlinedata", "file"),
        ("filedata", "file"),
        ("image", "image"),
        ("document", "document"),
    ];
    match get(part, &["type", "contenttype"]).and_then(Value::as_str) {
        Some(kind) => Some((kind, part)),
        None => KEYED.iter().find_map(|(key, kind)| Some((*kind, get(part, &[key]).filter(|body| body.is_object())?))),
    }
}

/// Such as `[tool call: find_order {"id":1042}]`.
pub(super) fn call(call: &Value) -> String {
    let call = get(call, &["function"]).unwrap_or(call);
    describe_call([get(call, &["name", "toolname"]), get(call, &["arguments", "input", "args"])])
}

pub(super) fn named_call(tool: &str, arguments: &Value) -> String {
    describe_call([Some(&tool.into()), Some(arguments).filter(|arguments| !arguments.is_null())])
}

fn describe_call(details: [Option<&Value>; 2]) -> String {
    let details = details.into_iter().flatten().map(|value| match value {
        Value::String(text) => format!(" {text}"),
        other => format!(" {other}"),
    });
    let details: String = details.collect();
    if details.is_empty() { "[tool call]".into() } else { format!("[tool call:{details}]") }
}

/// Such as `[image]` or `[file: report.pdf]`.
pub(super) fn mention(kind: &str, item: &Value) -> String {
    let named = get(item, &["file"]).unwrap_or(item);
    match get(named, &["filename", "name", "title", "mimetype"]).and_then(Value::as_str) {
        Some(name) => format!("[{}: {}]", excerpt(kind), excerpt(name)),
        None => format!("[{}]", excerpt(kind)),
    }
}
