//! Measures of JSON values and text.

use std::io;

use serde::de::DeserializeOwned;
use serde_json::Value;
use sha2::{Digest, Sha256};

use super::Result;

/// The deepest nesting accepted from outside. Parsers stop at 128 levels, so a deeper value, once
/// wrapped in an entry, could be written but never read back.
pub(crate) const MAX_DEPTH: usize = 64;

/// Once any crate of the host turns on its feature `raw_value` or `arbitrary_precision`, serde_json
/// reads an object that opens with such a key as something else, or not at all.
const RESERVED_KEYS: &str = "$serde_json::private::";
/// Why a value [cannot be stored](is_unstorable), to follow its name in a message.
pub(crate) const UNSTORABLE: &str = "nests deeper than 64 levels, or has a key that serde_json reserves";

/// Whether a value from outside might not be read back.
pub(crate) fn is_unstorable(value: &Value) -> bool {
    fn exceeds(value: &Value, room: usize) -> bool {
        match value {
            Value::Array(items) => room == 0 || items.iter().any(|item| exceeds(item, room - 1)),
            Value::Object(fields) => {
                room == 0
                    || fields.iter().any(|(key, field)| key.starts_with(RESERVED_KEYS) || exceeds(field, room - 1))
            }
            _ => false,
        }
    }
    exceeds(value, MAX_DEPTH)
}

/// The same for a field of a map from outside.
pub(crate) fn is_unstorable_field((key, value): (&String, &Value)) -> bool {
    key.starts_with(RESERVED_KEYS) || is_unstorable(value)
}

/// Serialises one of our own types, all of which have string keys and cannot fail.
pub(crate) fn to_text(value: &impl serde::Serialize) -> String {
    serde_json::to_string(value).unwrap_or_default()
}

/// The length of [`to_text`], without the text.
pub(crate) fn size(value: &impl serde::Serialize) -> usize {
    struct Counter(usize);
    impl io::Write for Counter {
        fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
            self.0 += bytes.len();
            Ok(bytes.len())
        }
        fn flush(&mut self) -> io::Result<()> {
            Ok(())
        }
    }
    let mut counter = Counter(0);
    serde_json::to_writer(&mut counter, value).map_or(0, |()| counter.0)
}

/// A short digest of some texts. Stored ids depend on it, so it never changes.
pub(crate) fn digest(parts: &[&str]) -> u64 {
    let mut hasher = Sha256::new();
    for part in parts {
        hasher.update((part.len() as u64).to_le_bytes());
        hasher.update(part);
    }
    hasher.finalize().iter().take(8).fold(0, |digest, byte| digest << 8 | u64::from(*byte))
}

/// The name under which large content is stored, so that equal content is stored once.
pub(crate) fn value_name(content: impl AsRef<[u8]>) -> String {
    format!("sha256/{:x}", Sha256::digest(content))
}

/// Text that is equal for equal values, whatever their key order or the spelling of their numbers.
/// A field that is null counts as absent, as it does for most tools.
pub(crate) fn canonical(value: &Value) -> String {
    let mut text = String::new();
    write_canonical(value, &mut text);
    text
}

fn write_canonical(value: &Value, text: &mut String) {
    let (mut members, [open, close]): (Vec<_>, _) = match value {
        Value::Array(items) => (items.iter().map(|item| (String::new(), item)).collect(), ['[', ']']),
        Value::Object(fields) => {
            let present = fields.iter().filter(|(_, field)| !field.is_null());
            (present.map(|(key, field)| (to_text(key) + ":", field)).collect(), ['{', '}'])
        }
        Value::Number(number) if number.is_f64() => {
            return text.push_str(&number.as_f64().unwrap_or_default().to_string());
        }
        other => return text.push_str(&other.to_string()),
    };
    // The sort is stable, so items, which have no label, keep their order.
    members.sort_by(|(one, _), (other, _)| one.cmp(other));
    text.push(open);
    for (index, (label, member)) in members.into_iter().enumerate() {
        text.extend([if index == 0 { "" } else { "," }, &label]);
        write_canonical(member, text);
    }
    text.push(close);
}

/// A plain variant of an enum, as its JSON form names it.
pub(crate) fn word(variant: &impl serde::Serialize) -> String {
    to_text(variant).trim_matches('"').to_owned()
}

pub(crate) fn is_default<T: Default + PartialEq>(value: &T) -> bool {
    *value == T::default()
}

/// Reads the answer as JSON, or else the one part of it that a model has fenced or set in prose.
pub(crate) fn from_answer<T: DeserializeOwned>(answer: &str) -> Result<T, String> {
    let fenced = answer
        .split_once("```")
        .and_then(|(_, rest)| rest.rsplit_once("```"))
        .map(|(inner, _)| inner.trim_start_matches("json").trim_start_matches("JSON"));
    let bracketed =
        answer.find(['{', '[']).zip(answer.rfind(['}', ']'])).and_then(|(first, last)| answer.get(first..=last));
    let value = [Some(answer), fenced, bracketed]
        .into_iter()
        .flatten()
        .find_map(|text| serde_json::from_str::<Value>(text).ok());
    serde_path_to_error::deserialize(value.ok_or("it is not JSON")?).map_err(|error| error.to_string())
}
