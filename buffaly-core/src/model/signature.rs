//! A tool's arguments in short, for a model that does not have the tool's schema.

use serde_json::Value;

use crate::base::{json, text};

const MAX_DEPTH: usize = 4;

/// Such as `{"path": string, "lines"?: [integer]}`, with the required arguments first.
pub(crate) fn signature(schema: &Value) -> String {
    spell(schema, MAX_DEPTH)
}

/// The same with only the arguments of the schema's first example, or else the required ones. A small model fills in
/// every argument that it is shown.
pub(crate) fn usual_signature(schema: &Value) -> String {
    let mut usual = schema.clone();
    if let Some(example) = schema["examples"][0].as_object() {
        usual["required"] = example.keys().cloned().collect();
    }
    let required = usual["required"].as_array().cloned().unwrap_or_default();
    if let Some(fields) = usual.get_mut("properties").and_then(Value::as_object_mut).filter(|_| !required.is_empty()) {
        fields.retain(|name, _| required.iter().any(|one| one == name));
    }
    signature(&usual)
}

fn spell(schema: &Value, depth: usize) -> String {
    let Some(depth) = depth.checked_sub(1) else { return "…".to_owned() };
    let either = |choices: Vec<String>| choices.into_iter().filter(|one| one != "null").collect::<Vec<_>>().join(" | ");
    if let Some(values) = schema["enum"].as_array() {
        either(values.iter().map(json::to_text).collect())
    } else if let Some(value) = schema.get("const") {
        json::to_text(value)
    } else if let Some(fields) = schema["properties"].as_object() {
        let required: Vec<_> = schema["required"].as_array().into_iter().flatten().filter_map(Value::as_str).collect();
        let optional = fields.keys().map(String::as_str).filter(|name| !required.contains(name));
        let names = required.iter().map(|name| (*name, "")).chain(optional.map(|name| (name, "?")));
        let fields = names.map(|(name, mark)| {
            format!("{}{mark}: {}", json::to_text(&name), spell(&schema["properties"][name], depth))
        });
        format!("{{{}}}", fields.collect::<Vec<_>>().join(", "))
    } else if let Some(choices) = schema["anyOf"].as_array().or(schema["oneOf"].as_array()) {
        either(choices.iter().map(|choice| spell(choice, depth)).collect())
    } else if let Some(description) = schema["description"].as_str().filter(|_| schema["type"] == "string") {
        json::to_text(&format!("<{}>", text::head(description, 120).trim_end_matches('.')))
    } else if let Some(items) = schema.get("items") {
        format!("[{}]", spell(items, depth))
    } else {
        match &schema["type"] {
            Value::String(kind) => kind.clone(),
            Value::Array(kinds) => either(kinds.iter().filter_map(Value::as_str).map(str::to_owned).collect()),
            _ => "any".to_owned(),
        }
    }
}
