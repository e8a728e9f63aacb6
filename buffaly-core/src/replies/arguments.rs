//! Mending a call whose meaning is plain. It is stored as mended, so policy, approvals and the tool all see the same.

use serde_json::{Map, Value, json};

use crate::model::CallBlock;
use crate::plugin::Profile;
use crate::record::RUN_ACTION;

/// The keys under which models put the arguments of a call that they spell out.
pub(super) const ARGUMENT_KEYS: [&str; 4] = ["arguments", "parameters", "args", "input"];

pub(super) fn repair(call: &mut CallBlock, profile: &Profile) {
    if let Some(name) = tool_named(&call.name, profile).filter(|name| *name != call.name) {
        call.name = name.to_owned();
    }
    if let Some(arguments @ Value::Object(_)) = call.malformed.as_deref().and_then(decoded) {
        (call.arguments, call.malformed) = (arguments, None);
    }
    if call.name == RUN_ACTION && profile.offered(RUN_ACTION).is_some() {
        unwrap_tool_call(call, profile);
    }
    let Some(schema) = profile.offered(&call.name).map(|offered| &offered.spec.definition.parameters) else { return };
    if let Some(inner) = needlessly_wrapped(&call.arguments, schema) {
        call.arguments = inner;
    }
    coerce(&mut call.arguments, schema, schema);
}

/// The profile's tool that a name means, despite a leaked control token, a namespace or its case.
pub(super) fn tool_named<'a>(written: &str, profile: &'a Profile) -> Option<&'a str> {
    if let Some(offered) = profile.offered(written) {
        return Some(offered.spec.name());
    }
    let name = written.trim().split(['<', '[', '(', '\n', '"']).next()?.trim();
    let name =
        ["functions.", "tools.", "default_api."].iter().find_map(|space| name.strip_prefix(space)).unwrap_or(name);
    // Some models number their calls in the name, as in `functions.read_file:0`.
    let name = name.rsplit_once(':').filter(|(_, number)| number.parse::<u32>().is_ok()).map_or(name, |(name, _)| name);
    let mut fitting =
        profile.tools.iter().map(|offered| offered.spec.name()).filter(|tool| tool.eq_ignore_ascii_case(name));
    fitting.next().filter(|_| fitting.next().is_none())
}

/// Makes `run_action` of a tool a call of that tool, so that whatever goes by a tool's name holds for it too. Arguments
/// that the model put beside the name are the tool's, or the action's.
fn unwrap_tool_call(call: &mut CallBlock, profile: &Profile) {
    let Some(mut fields) = call.arguments.as_object().cloned() else { return };
    let Some(Value::String(name)) = fields.remove("name") else { return };
    let inner = match fields.remove("arguments") {
        Some(Value::String(text)) => decoded(&text),
        None | Some(Value::Null) => Some(Value::Object(Map::new())),
        other => other,
    };
    let Some(Value::Object(inner)) = inner else { return };
    let has_strays = !fields.is_empty();
    fields.extend(inner);
    let absent = profile.absence(&name).map(|_| name.as_str());
    match profile.offered(&name).map(|tool| tool.spec.name()).or(absent) {
        Some(RUN_ACTION) => {}
        Some(tool) => (call.name, call.arguments, call.via_run_action) = (tool.to_owned(), fields.into(), true),
        None if has_strays => call.arguments = json!({"name": name, "arguments": fields}),
        None => {}
    }
}

/// The value that JSON text holds, however often it was encoded.
fn decoded(text: &str) -> Option<Value> {
    match serde_json::from_str(text).ok()? {
        Value::String(inner) => decoded(&inner),
        value => Some(value),
    }
}

/// The arguments inside `{"arguments": …}`, if the tool has no argument of that name.
fn needlessly_wrapped(arguments: &Value, schema: &Value) -> Option<Value> {
    let (key, inner) = arguments.as_object().filter(|fields| fields.len() == 1)?.iter().next()?;
    let declared = schema["properties"].as_object()?;
    let inner = if let Value::String(text) = inner { decoded(text)? } else { inner.clone() };
    let is_declared = inner.as_object()?.keys().all(|name| declared.contains_key(name));
    (ARGUMENT_KEYS.contains(&key.as_str()) && !declared.contains_key(key) && !declared.is_empty() && is_declared)
        .then_some(inner)
}

/// Converts each value that the schema refuses to the one type that it plainly spells. Other values stay as they are.
fn coerce(value: &mut Value, schema: &Value, root: &Value) {
    let schema = resolved(schema, root);
    // One item becomes a list only if that settles it, or a list of lists would be wrapped for ever.
    let is_item = |value: &Value| {
        branches(schema, root)
            .iter()
            .any(|list| allows(&list["items"], root, value) && allows(list, root, &Value::Array(Vec::new())))
    };
    let listed = || {
        [value.clone()]
            .into_iter()
            .chain(spellings(value))
            .find(|one| !one.is_array() && !one.is_null() && is_item(one))
    };
    if !allows(schema, root, value)
        && let Some(converted) = spellings(value)
            .into_iter()
            .find(|other| allows(schema, root, other))
            .or_else(|| Some(vec![listed()?].into()))
    {
        *value = converted;
    }
    let mut fitting = branches(schema, root).into_iter().filter(|branch| allows(branch, root, value));
    let (Some(schema), None) = (fitting.next(), fitting.next()) else { return };
    match value {
        Value::Array(items) => items.iter_mut().for_each(|item| coerce(item, &schema["items"], root)),
        Value::Object(fields) => {
            let is_required =
                |name: &str| schema["required"].as_array().is_some_and(|names| names.iter().any(|one| one == name));
            fields.retain(|name, field| {
                coerce(field, &schema["properties"][name], root);
                !field.is_null() || is_required(name) || allows(&schema["properties"][name], root, field)
            });
        }
        _ => {}
    }
}

/// What else a value may stand for. A number with a fraction has lost its spelling, so it never becomes text.
fn spellings(value: &Value) -> Vec<Value> {
    match value {
        Value::String(text) => match text.trim() {
            word if word.eq_ignore_ascii_case("true") => vec![true.into()],
            word if word.eq_ignore_ascii_case("false") => vec![false.into()],
            trimmed => {
                decoded(trimmed).into_iter().flat_map(|parsed| [whole(&parsed), Some(parsed)]).flatten().collect()
            }
        },
        Value::Number(number) if number.is_f64() => whole(value).into_iter().collect(),
        Value::Number(_) | Value::Bool(_) => vec![value.to_string().into()],
        _ => Vec::new(),
    }
}

/// `2` for `2.0`.
fn whole(value: &Value) -> Option<Value> {
    let number = value.as_f64().filter(|number| value.is_f64() && number.fract() == 0.0 && number.abs() < 1e15)?;
    Some((number as i64).into())
}

fn allows(schema: &Value, root: &Value, value: &Value) -> bool {
    let is_of = |kind: &Value| match value {
        Value::Null => kind == "null",
        Value::Bool(_) => kind == "boolean",
        Value::Number(number) => kind == "number" || kind == "integer" && !number.is_f64(),
        Value::String(_) => kind == "string",
        Value::Array(_) => kind == "array",
        Value::Object(_) => kind == "object",
    };
    branches(schema, root).into_iter().any(|branch| match &branch["type"] {
        Value::Null => true,
        Value::Array(kinds) => kinds.iter().any(is_of),
        kind => is_of(kind),
    })
}

/// The alternatives of a schema, or the schema itself.
fn branches<'a>(schema: &'a Value, root: &'a Value) -> Vec<&'a Value> {
    let schema = resolved(schema, root);
    match schema["anyOf"].as_array().or(schema["oneOf"].as_array()).filter(|_| schema["type"].is_null()) {
        Some(choices) => choices.iter().map(|choice| resolved(choice, root)).collect(),
        None => vec![schema],
    }
}

fn resolved<'a>(schema: &'a Value, root: &'a Value) -> &'a Value {
    let target = schema["$ref"].as_str().and_then(|reference| root.pointer(reference.strip_prefix('#')?));
    target.unwrap_or(schema)
}
