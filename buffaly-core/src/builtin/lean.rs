//! Short schemas for the built-in tools, which every request pays for.

use std::sync::Arc;

use async_trait::async_trait;
use serde_json::Value;

use crate::plugin::tool::{FnTool, Tool, ToolCall, ToolError, ToolOutput, ToolSpec};

/// A tool whose schema does not spell out `null`, and that takes `null` for a field left out.
pub(super) struct Lean(pub(super) FnTool);

#[async_trait]
impl Tool for Lean {
    fn spec(&self) -> ToolSpec {
        let mut spec = self.0.spec();
        shorten(&mut spec.definition.parameters);
        spec
    }

    async fn call(&self, call: ToolCall) -> Result<ToolOutput, ToolError> {
        self.0.call(without_nulls(call)).await
    }

    async fn check(&self, call: &ToolCall) -> Result<(), ToolError> {
        self.0.check(&without_nulls(call.clone())).await
    }
}

fn without_nulls(mut call: ToolCall) -> ToolCall {
    if let Value::Object(fields) = Arc::make_mut(&mut call.arguments) {
        fields.retain(|_, field| !field.is_null());
    }
    call
}

fn shorten(schema: &mut Value) {
    let Value::Object(keywords) = schema else { return };
    keywords.retain(|keyword, _| !["default", "minimum", "additionalProperties"].contains(&keyword.as_str()));
    for (keyword, value) in keywords {
        match (keyword.as_str(), &mut *value) {
            ("type", Value::Array(kinds)) => *value = kinds.iter().find(|kind| *kind != "null").cloned().into(),
            ("enum", Value::Array(choices)) => choices.retain(|choice| !choice.is_null()),
            ("properties", Value::Object(fields)) => fields.values_mut().for_each(shorten),
            ("items", items) => shorten(items),
            _ => {}
        }
    }
}
