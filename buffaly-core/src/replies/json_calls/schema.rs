//! The replies that the model may give next.

use serde_json::{Value, json};

use super::{ANSWER, TOOL};
use crate::model::{Block, ModelMessage, ModelRequest, ToolChoice, ToolDefinition};
use crate::plugin::Profile;
use crate::record::RUN_ACTION;

pub(super) fn of_next_reply(request: &ModelRequest, profile: &Profile, only: Option<&str>) -> Value {
    let choice = request.options.tool_choice.as_ref().unwrap_or(&ToolChoice::Auto);
    let is_polling = |tool: &&str| profile.offered(tool).is_some_and(|offered| offered.spec.polling);
    let stuck = stuck_on(&request.messages).filter(|tool| !is_polling(tool));
    let is_allowed = |tool: &&ToolDefinition| match choice {
        ToolChoice::None => false,
        ToolChoice::Tool(name) => tool.name == *name,
        ToolChoice::Required => true,
        // Through `run_action` the model could make the same call again.
        ToolChoice::Auto => match (only, stuck) {
            (Some(only), _) if stuck != Some(only) => tool.name == only,
            (_, Some(stuck)) => tool.name != stuck && tool.name != RUN_ACTION,
            _ => true,
        },
    };
    let mut replies: Vec<_> = request.tools.iter().filter(is_allowed).enumerate().map(of_call).collect();
    if matches!(choice, ToolChoice::Auto | ToolChoice::None) {
        let answer = request.options.output_schema.clone().unwrap_or_else(|| json!({"type": "string"}));
        let answer = moved(answer, &format!("/anyOf/{}/properties/{ANSWER}", replies.len()));
        replies.push(json!({
            "type": "object", "properties": {ANSWER: answer}, "required": [ANSWER], "additionalProperties": false,
        }));
    }
    json!({"anyOf": replies})
}

/// The tool of the last call, if that has now failed twice for this message, or given the same result three times.
///
/// At a low temperature a small model would make it for ever, so the next reply must try something else.
fn stuck_on(messages: &[ModelMessage]) -> Option<&str> {
    let mut steps = messages.rchunks_exact(2).map_while(|step| match step {
        [ModelMessage::Assistant(reply), ModelMessage::Result(result)] => match reply.blocks.last()? {
            Block::Call(call) => Some((call, result)),
            _ => None,
        },
        _ => None,
    });
    let (call, result) = steps.next()?;
    let twins = steps.filter(|(earlier, outcome)| {
        (&earlier.name, &earlier.arguments) == (&call.name, &call.arguments)
            && (outcome.text == result.text || outcome.failed && result.failed)
    });
    (twins.count() >= if result.failed { 1 } else { 2 }).then_some(&call.name)
}

/// Whether a tool's arguments can stand beside its name. Otherwise they go under `arguments`.
pub(super) fn is_flat(parameters: &Value) -> bool {
    let is_plain = ["anyOf", "oneOf", "allOf", "$ref"].iter().all(|keyword| parameters.get(keyword).is_none());
    is_plain && parameters["properties"].as_object().is_some_and(|fields| !fields.contains_key(TOOL))
}

fn of_call((place, tool): (usize, &ToolDefinition)) -> Value {
    let mut call = if is_flat(&tool.parameters) {
        moved(tool.parameters.clone(), &format!("/anyOf/{place}"))
    } else {
        let arguments = moved(tool.parameters.clone(), &format!("/anyOf/{place}/properties/arguments"));
        json!({"type": "object", "properties": {"arguments": arguments}, "required": ["arguments"]})
    };
    // Providers put the required properties first, in this order.
    let required = call["required"].as_array().into_iter().flatten().cloned();
    call["required"] = [TOOL.into()].into_iter().chain(required).collect();
    call["properties"][TOOL] = json!({"const": tool.name});
    if call["additionalProperties"].is_null() {
        call["additionalProperties"] = false.into();
    }
    call
}

/// A schema whose references still hold once it stands at this place in another.
fn moved(mut schema: Value, place: &str) -> Value {
    fn redirect(value: &mut Value, place: &str) {
        if let Some(Value::String(reference)) = value.get_mut("$ref")
            && reference.starts_with('#')
        {
            reference.insert_str(1, place);
        }
        match value {
            Value::Object(fields) => fields.values_mut().for_each(|field| redirect(field, place)),
            Value::Array(items) => items.iter_mut().for_each(|item| redirect(item, place)),
            _ => {}
        }
    }
    redirect(&mut schema, place);
    schema
}
