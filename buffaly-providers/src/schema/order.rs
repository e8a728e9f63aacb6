//! The order of a schema's properties, in which servers make a model write them.

use serde::{Serialize, Serializer, ser::SerializeMap};
use serde_json::Value;

/// Writes any JSON as it is, except that each schema in it has its required properties first, in their declared order.
pub(crate) struct InOrder<'a>(pub(crate) &'a Value);

impl Serialize for InOrder<'_> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let keywords = match self.0 {
            Value::Object(keywords) => keywords,
            Value::Array(items) => return serializer.collect_seq(items.iter().map(InOrder)),
            other => return other.serialize(serializer),
        };
        let mut object = serializer.serialize_map(Some(keywords.len()))?;
        for (keyword, value) in keywords {
            match (value, &self.0["required"]) {
                (Value::Object(properties), Value::Array(required)) if keyword == "properties" => {
                    let mut properties: Vec<_> = properties.iter().collect();
                    let place = |name: &str| required.iter().position(|one| one == name).unwrap_or(usize::MAX);
                    properties.sort_by_cached_key(|(name, _)| place(name));
                    object.serialize_entry(keyword, &Properties(properties))?;
                }
                _ => object.serialize_entry(keyword, &InOrder(value))?,
            }
        }
        object.end()
    }
}

struct Properties<'a>(Vec<(&'a String, &'a Value)>);

impl Serialize for Properties<'_> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_map(self.0.iter().map(|(name, schema)| (name, InOrder(schema))))
    }
}
