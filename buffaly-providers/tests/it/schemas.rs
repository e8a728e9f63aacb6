//! Tool schemas that servers would refuse as they are.
#![allow(dead_code, reason = "some types are here only for their schemas")]

use std::sync::Arc;

use buffaly_core::model::ToolDefinition;
use schemars::{JsonSchema, schema_for};
use serde_json::{Value, json};

use crate::support::Protocol::{self, Chat, Gemini, Messages, Ollama, Responses};
use crate::support::{PROTOCOLS, request};

async fn sent(protocol: Protocol, schema: &Value) -> Value {
    let mut request = request();
    request.tools = Arc::new(vec![ToolDefinition::new("look", "Looks.", schema.clone())]);
    let body = protocol.encode(request).await.unwrap();
    let tool = &body["tools"][0];
    let declared = &tool["functionDeclarations"][0];
    match protocol {
        Chat | Ollama => &tool["function"]["parameters"],
        Responses | Protocol::Azure => &tool["parameters"],
        Protocol::Converse => &body["toolConfig"]["tools"][0]["toolSpec"]["inputSchema"]["json"],
        Messages | Protocol::VertexClaude => &tool["input_schema"],
        Gemini | Protocol::VertexGemini => declared.get("parameters").unwrap_or(&declared["parametersJsonSchema"]),
    }
    .clone()
}

#[tokio::test]
async fn combinators_at_the_root_become_one_object_with_every_property() {
    let text = json!({"type": "string"});
    for union in ["oneOf", "anyOf"] {
        let schema = json!({
            "type": "object",
            "properties": {"id": text},
            "allOf": [{"properties": {"id": {"minLength": 1}, "note": text}, "required": ["id"]}],
            union: [
                {"$ref": "#/$defs/move"},
                {"properties": {"kind": {"const": "drop"}, "why": text}, "required": ["kind"]},
            ],
            "$defs": {"move": {"properties": {"kind": {"const": "move"}, "to": text}, "required": ["kind", "to"]}},
        });
        let expected = json!({
            "type": "object",
            "description": r#"Give the arguments of one of these forms: (kind = "move", to) or (kind = "drop", optional why)."#,
            "properties": {
                "id": {"type": "string", "minLength": 1}, "note": text, "to": text, "why": text,
                "kind": {"anyOf": [{"enum": ["move"]}, {"enum": ["drop"]}]},
            },
            "required": ["id", "kind"],
        });
        for protocol in PROTOCOLS {
            assert_eq!(sent(protocol, &schema).await, expected, "{protocol:?}");
        }
    }
}

#[tokio::test]
async fn a_recursive_union_keeps_the_references_that_still_lead_somewhere() {
    let node = json!({"properties": {"next": {"$ref": "#/$defs/node"}}});
    let choices = json!([{"$ref": "#/$defs/node"}, {"$ref": "#"}, {"properties": {"same": {"$ref": "#/anyOf/0"}}}]);
    let schema = sent(Messages, &json!({"anyOf": choices, "$defs": {"node": node}})).await;
    assert_eq!(schema["properties"], json!({"next": {"$ref": "#/$defs/node"}, "same": {}}));
    assert_eq!((&schema["$defs"]["node"], schema.get("anyOf")), (&node, None));
}

#[tokio::test]
async fn an_array_without_items_takes_any_and_data_is_left_alone() {
    let schema = |list: Value| {
        let either = json!({"anyOf": [list, {"type": "null"}], "default": {"type": "array"}});
        json!({"type": "object", "properties": {"rows": {"type": "array", "items": list}, "either": either}})
    };
    for protocol in PROTOCOLS {
        let adapted = sent(protocol, &schema(json!({"type": "array"}))).await;
        assert_eq!(adapted, schema(json!({"type": "array", "items": {}})), "{protocol:?}");
    }
}

#[derive(JsonSchema)]
struct Paint {
    anything: Value,
    several: Vec<Value>,
    /// Which one.
    colour: Colour,
    other: Option<Colour>,
    shape: Shape,
}

#[derive(JsonSchema)]
enum Colour {
    /// Warm.
    Red,
    /// Cold.
    Blue,
}

#[derive(JsonSchema)]
enum Shape {
    Dot,
    Circle(f64),
}

#[tokio::test]
async fn any_value_is_never_a_boolean_and_a_forbidden_property_is_left_out() {
    let mut schema = Value::from(schema_for!(Paint));
    schema["properties"]["never"] = false.into();
    for protocol in PROTOCOLS {
        let all = &sent(protocol, &schema).await["properties"];
        assert_eq!((&all["anything"], &all["several"]["items"], all.get("never")), (&json!({}), &json!({}), None));
    }
}

#[tokio::test]
async fn ollama_gets_references_and_choices_in_the_keywords_that_it_keeps() {
    let schema = sent(Ollama, &schema_for!(Paint).into()).await;
    let colour = |about: &str| json!({"type": "string", "enum": ["Red", "Blue"], "description": about});
    assert_eq!(schema["properties"]["colour"], colour("Which one.\n\"Red\": Warm.\n\"Blue\": Cold."));
    assert_eq!(schema["properties"]["other"]["anyOf"][0], colour("\"Red\": Warm.\n\"Blue\": Cold."));
    assert_eq!(schema["properties"]["shape"]["anyOf"][1]["required"], json!(["Circle"]));
    assert!(["$ref", "oneOf", "const"].iter().all(|dropped| !schema.to_string().contains(dropped)), "{schema}");
    let recursive = json!({"type": "object", "properties": {"next": {"$ref": "#"}}});
    assert_eq!(sent(Ollama, &recursive).await, recursive);
}

#[tokio::test]
async fn ollama_gets_a_wrapped_reference_as_its_target() {
    let mode = json!({"allOf": [{"$ref": "#/definitions/Mode"}], "description": "How."});
    let target = json!({"type": "string", "enum": ["fast"], "description": "A mode."});
    let schema = json!({"type": "object", "properties": {"mode": mode}, "definitions": {"Mode": target}});
    let wanted = json!({"type": "string", "enum": ["fast"], "description": "How."});
    assert_eq!(sent(Ollama, &schema).await["properties"]["mode"], wanted);
}

#[tokio::test]
async fn ollama_gets_the_choices_beside_a_recursive_property() {
    let side = json!({"oneOf": [{"type": "string", "const": "left"}, {"type": "string", "const": "right"}]});
    let schema = json!({"type": "object", "properties": {"next": {"$ref": "#"}, "side": side}});
    assert_eq!(sent(Ollama, &schema).await["properties"]["side"], json!({"type": "string", "enum": ["left", "right"]}));
}

#[tokio::test]
async fn gemini_gets_no_schema_for_a_tool_without_arguments() {
    for none in [json!({"type": "object", "properties": {}}), json!({"type": "object", "additionalProperties": false})]
    {
        assert_eq!(sent(Gemini, &none).await, Value::Null);
    }
    let map = json!({"type": "object", "properties": {}, "additionalProperties": {"type": "string"}});
    assert_eq!(sent(Gemini, &map).await, map);
}
