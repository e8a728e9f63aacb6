//! Adapts JSON Schemas to what servers accept.

mod order;
mod plain;
mod tool;

use buffaly_core::model::ModelRequest;
pub(crate) use order::InOrder;
pub(crate) use plain::plain;
use serde_json::{Map, Value, json};
pub(crate) use tool::of_tool;

use crate::body::items_of;

/// References can make a small schema expand without bound.
const MAX_NODES: usize = 10_000;
const MAX_DEPTH: usize = 64;
/// The limits of the strictest server that enforces schemas.
const MAX_STRICT_DEPTH: usize = 10;
const MAX_STRICT_UNIONS: usize = 8;
const MAX_STRICT_CHOICES: usize = 250;

const HOLD_ONE: &[&str] = &[
    "items",
    "additionalProperties",
    "unevaluatedProperties",
    "propertyNames",
    "contains",
    "not",
    "if",
    "then",
    "else",
];
const HOLD_LIST: &[&str] = &["anyOf", "oneOf", "allOf", "prefixItems", "items"];
const HOLD_MAP: &[&str] = &["properties", "patternProperties", "dependentSchemas"];
const BOOKKEEPING: &[&str] = &["$schema", "$id", "$defs", "definitions", "$comment", "$anchor"];
/// What says nothing about the shape of a value. Servers differ on these, and the runtime checks them.
const REFINEMENTS: &[&str] = &[
    "title",
    "default",
    "examples",
    "deprecated",
    "readOnly",
    "writeOnly",
    "format",
    "pattern",
    "minimum",
    "maximum",
    "exclusiveMinimum",
    "exclusiveMaximum",
    "multipleOf",
    "minLength",
    "maxLength",
    "minItems",
    "maxItems",
    "uniqueItems",
];

/// The same schema without references, `const` or Rust's number formats; or why there is none.
pub(crate) fn flatten(schema: &Value) -> Result<Value, String> {
    Flattener { root: schema, open: vec!["#"], nodes: 0 }.node(schema, 0)
}

struct Flattener<'a> {
    root: &'a Value,
    /// The references that are being expanded.
    open: Vec<&'a str>,
    nodes: usize,
}

impl<'a> Flattener<'a> {
    fn node(&mut self, schema: &'a Value, depth: usize) -> Result<Value, String> {
        self.nodes += 1;
        if self.nodes > MAX_NODES || depth > MAX_DEPTH {
            return Err("it is too large or too deep once its references are written out".into());
        }
        let Value::Object(keywords) = schema else {
            return Ok(if schema == true { json!({}) } else { schema.clone() });
        };
        let mut flat = match keywords.get("$ref").and_then(Value::as_str) {
            Some(reference) => self.target(reference, depth)?,
            None => Map::new(),
        };
        for (keyword, value) in keywords {
            let is_in = |list: &[&str]| list.contains(&keyword.as_str());
            let value = match value {
                _ if keyword == "$ref" || is_in(BOOKKEEPING) => continue,
                Value::String(format) if keyword == "format" && is_number_format(format) => continue,
                _ if keyword == "const" => {
                    flat.insert("enum".into(), json!([value]));
                    continue;
                }
                Value::Array(list) if is_in(HOLD_LIST) => {
                    list.iter().map(|item| self.node(item, depth + 1)).collect::<Result<_, _>>()?
                }
                Value::Object(map) if is_in(HOLD_MAP) => {
                    let entries = map.iter().map(|(name, item)| Ok((name.clone(), self.node(item, depth + 1)?)));
                    entries.collect::<Result<Map<_, _>, String>>()?.into()
                }
                _ if is_in(HOLD_ONE) => self.node(value, depth + 1)?,
                _ => value.clone(),
            };
            // Keywords beside a reference add to those of its target.
            match (flat.get_mut(keyword), value) {
                (Some(Value::Object(known)), Value::Object(more)) if keyword == "properties" => known.extend(more),
                (Some(Value::Array(known)), Value::Array(mut more)) if keyword == "required" => {
                    more.retain(|name| !known.contains(name));
                    known.extend(more);
                }
                (_, value) => {
                    flat.insert(keyword.clone(), value);
                }
            }
        }
        Ok(flat.into())
    }

    fn target(&mut self, reference: &'a str, depth: usize) -> Result<Map<String, Value>, String> {
        if self.open.contains(&reference) {
            return Err(format!("it is recursive through {reference}"));
        }
        let target = reference.strip_prefix('#').and_then(|pointer| self.root.pointer(pointer));
        let target = target.ok_or_else(|| format!("it refers to {reference}, which is not in it"))?;
        self.open.push(reference);
        let flat = self.node(target, depth + 1)?;
        self.open.pop();
        if let Value::Object(keywords) = flat { Ok(keywords) } else { Err(format!("{reference} allows no value")) }
    }
}

fn is_number_format(format: &str) -> bool {
    matches!(format.trim_end_matches(|c: char| c.is_ascii_digit()), "int" | "uint" | "float" | "double")
}

/// The shape of a request's answer in the form that servers enforce, if it has such a form.
///
/// Every object is closed and has all its properties, so one that is optional must allow null.
pub(crate) fn of_answer(request: &ModelRequest) -> Option<Value> {
    let flat = flatten(request.options.output_schema.as_ref()?).ok().filter(|flat| flat["type"] == "object")?;
    let mut unions = 0;
    strict(&flat, 0, &mut unions).filter(|_| unions <= MAX_STRICT_UNIONS)
}

/// The form that a reply is held to, for servers that take any schema.
pub(crate) fn of_reply(request: &ModelRequest) -> Option<Value> {
    flatten(request.reply_schema.as_ref()?).ok()
}

fn strict(schema: &Value, depth: usize, unions: &mut usize) -> Option<Value> {
    let mut kept = Map::new();
    let mut inner = |schema| strict(schema, depth + 1, unions);
    for (keyword, value) in schema.as_object().filter(|_| depth < MAX_STRICT_DEPTH)? {
        let (keyword, value) = match keyword.as_str() {
            keyword @ ("type" | "description") => (keyword, value.clone()),
            "enum" if items_of(value).len() <= MAX_STRICT_CHOICES && items_of(value).iter().all(is_choice) => {
                ("enum", value.clone())
            }
            "items" => ("items", inner(value)?),
            "anyOf" | "oneOf" => ("anyOf", value.as_array()?.iter().map(&mut inner).collect::<Option<_>>()?),
            "properties" => {
                let is_required = |name: &str| items_of(&schema["required"]).iter().any(|listed| listed == name);
                let properties = value.as_object()?.iter().map(|(name, property)| {
                    (is_required(name) || allows(property, "null")).then_some((name.clone(), inner(property)?))
                });
                ("properties", properties.collect::<Option<Map<_, _>>>()?.into())
            }
            "required"
                if items_of(value)
                    .iter()
                    .filter_map(Value::as_str)
                    .all(|name| schema["properties"].get(name).is_some()) =>
            {
                continue;
            }
            "additionalProperties" if value == false => continue,
            keyword if REFINEMENTS.contains(&keyword) => continue,
            _ => return None,
        };
        kept.insert(keyword.into(), value);
    }
    let is_union = kept.contains_key("anyOf");
    *unions += usize::from(is_union || schema["type"].is_array());
    if is_union == kept.contains_key("type") || !is_union && allows(schema, "array") && !kept.contains_key("items") {
        return None;
    }
    if !is_union && allows(schema, "object") {
        let names: Value = kept.get("properties")?.as_object()?.keys().cloned().collect();
        kept.extend([("required".into(), names), ("additionalProperties".into(), false.into())]);
    }
    Some(kept.into())
}

fn is_choice(value: &Value) -> bool {
    value.is_string() || value.is_number()
}

fn allows(schema: &Value, kind: &str) -> bool {
    schema["type"] == kind
        || items_of(&schema["type"]).iter().any(|listed| listed == kind)
        || ["anyOf", "oneOf"].iter().flat_map(|keyword| items_of(&schema[keyword])).any(|choice| allows(choice, kind))
}
