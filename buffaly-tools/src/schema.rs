//! Shortens argument schemas, which are sent with every request.

use schemars::Schema;
use serde_json::Value;

/// Gives each property one type and no number format. Absence from `required` already marks it optional.
///
/// `additionalProperties` goes too: an unknown argument is refused when the call is read, with the known ones named.
pub(crate) fn compact(schema: &mut Schema) {
    schema.remove("additionalProperties");
    let Some(Value::Object(properties)) = schema.get_mut("properties") else { return };
    for property in properties.values_mut().filter_map(Value::as_object_mut) {
        property.retain(|key, _| key == "type" || key == "description");
        if let Some(first) = property.get("type").and_then(|types| types.get(0)).cloned() {
            property.insert("type".into(), first);
        }
    }
}
