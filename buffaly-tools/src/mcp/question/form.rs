//! One question: how it is shown, and whether an answer fits it.

use std::fmt;

use serde_json::{Map, Value, json};

/// A question's parameters: a message with fields to fill, or with an address to visit.
pub(super) struct Form<'a>(pub(super) &'a Value);

impl Form<'_> {
    fn fields(&self) -> impl Iterator<Item = (&String, &Value)> {
        self.0["requestedSchema"]["properties"].as_object().into_iter().flatten()
    }

    fn is_required(&self, field: &str) -> bool {
        self.0["requestedSchema"]["required"].as_array().is_some_and(|names| names.iter().any(|name| name == field))
    }

    /// Each field with its default, or with `null`.
    pub(super) fn blank(&self) -> Map<String, Value> {
        self.fields().map(|(name, field)| (name.clone(), field["default"].clone())).collect()
    }

    /// The answer for the server, or what to correct.
    pub(super) fn accept(&self, given: Map<String, Value>) -> Result<Value, String> {
        let mut content = self.blank();
        for (name, value) in given {
            *content.get_mut(&name).ok_or_else(|| format!("there is no field {name:?}"))? = value;
        }
        content.retain(|_, value| !value.is_null());
        for (name, field) in self.fields() {
            if content.get(name).map_or(self.is_required(name), |value| !fits(value, field)) {
                return Err(format!("{name:?} needs {}", kind(field)));
            }
        }
        Ok(if self.0["mode"] == "url" {
            json!({"action": "accept"})
        } else {
            json!({"action": "accept", "content": content})
        })
    }
}

/// Continues "The server asks".
impl fmt::Display for Form<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let message = &self.0["message"];
        if self.0["mode"] == "url" {
            return write!(
                f,
                "you to open {}, saying: {message}\nApprove once you have, or deny to decline",
                self.0["url"]
            );
        }
        writeln!(f, "in its own words: {message}")?;
        for (name, field) in self.fields() {
            write!(f, "  {name:?}: {}{}", kind(field), if self.is_required(name) { "" } else { ", optional" })?;
            field.get("default").map_or(Ok(()), |default| write!(f, ", {default} by default"))?;
            field.get("description").or(field.get("title")).map_or(Ok(()), |about| write!(f, ". {about}"))?;
            writeln!(f)?;
        }
        f.write_str("Approve with your answers as the arguments, or deny to decline. Give no password or key")
    }
}

/// The values that a field, or each item of a list, is chosen from.
fn choices(field: &Value) -> Option<Vec<&Value>> {
    let titled = field.get("oneOf").or(field.get("anyOf")).and_then(Value::as_array);
    let titled = titled.map(|choices| choices.iter().map(|choice| &choice["const"]).collect());
    titled.or_else(|| Some(field["enum"].as_array()?.iter().collect()))
}

/// The keywords that bound a field's number, length or count.
fn bounds(field: &Value) -> (Option<f64>, Option<f64>) {
    let first = |keys: [&str; 3]| keys.iter().find_map(|key| field[key].as_f64());
    (first(["minimum", "minLength", "minItems"]), first(["maximum", "maxLength", "maxItems"]))
}

fn fits(value: &Value, field: &Value) -> bool {
    let size = match (field["type"].as_str(), value) {
        (Some("boolean"), Value::Bool(_)) => return true,
        (Some("number"), Value::Number(number)) => number.as_f64().unwrap_or_default(),
        (Some("integer"), Value::Number(number)) if !number.is_f64() => number.as_f64().unwrap_or_default(),
        (Some("string") | None, Value::String(text)) => text.chars().count() as f64,
        (Some("array"), Value::Array(items)) if items.iter().all(|item| fits(item, &field["items"])) => {
            items.len() as f64
        }
        _ => return false,
    };
    let (least, most) = bounds(field);
    least.is_none_or(|least| size >= least)
        && most.is_none_or(|most| size <= most)
        && choices(field).is_none_or(|choices| choices.contains(&value))
}

fn kind(field: &Value) -> String {
    let (kind, measure) = match (choices(field), field["type"].as_str()) {
        (Some(choices), _) => (format!("one of {}", json!(choices)), ""),
        (_, Some("boolean")) => ("true or false".into(), ""),
        (_, Some("number")) => ("a number".into(), ""),
        (_, Some("integer")) => ("a whole number".into(), ""),
        (_, Some("array")) => (format!("a list, each item {}", kind(&field["items"])), " items"),
        _ => (field["format"].as_str().map_or("text".into(), |format| format!("text ({format})")), " characters"),
    };
    let (least, most) = bounds(field);
    let bound =
        |words, limit: Option<f64>| limit.map(|limit| format!(", {words} {limit}{measure}")).unwrap_or_default();
    kind + &bound("at least", least) + &bound("at most", most)
}
