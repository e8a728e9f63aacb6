//! Settings of one model request.

use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

use crate::base::{Error, Result, json};

/// How the model should answer. What is not set is left to the server.
///
/// A profile has options, a message can override them for its turn, and a hook for one request.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
#[non_exhaustive]
pub struct RequestOptions {
    /// The sampling temperature.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub temperature: Option<f64>,
    /// The most tokens in one reply.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub max_output_tokens: Option<u32>,
    /// Whether the model may or must call a tool.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub tool_choice: Option<ToolChoice>,
    /// How hard the model thinks first.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub reasoning: Option<Effort>,
    /// The JSON Schema that the turn's answer must match. The runtime states it to the model and
    /// checks the answer, so a provider passes it on only where its server can enforce it.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub output_schema: Option<Value>,
    /// Vendor fields that the provider merges into its request body last: objects merge key by
    /// key, `null` removes a field, and anything else replaces it.
    #[serde(skip_serializing_if = "Map::is_empty")]
    pub extra: Map<String, Value>,
}

impl RequestOptions {
    /// No options.
    pub fn new() -> Self {
        Self::default()
    }

    /// Sets the sampling temperature.
    #[must_use]
    pub fn temperature(mut self, temperature: f64) -> Self {
        self.temperature = Some(temperature);
        self
    }

    /// Caps the tokens in one reply.
    #[must_use]
    pub fn max_output_tokens(mut self, tokens: u32) -> Self {
        self.max_output_tokens = Some(tokens);
        self
    }

    /// Says whether the model may or must call a tool.
    #[must_use]
    pub fn tool_choice(mut self, choice: ToolChoice) -> Self {
        self.tool_choice = Some(choice);
        self
    }

    /// Sets how hard the model thinks first.
    #[must_use]
    pub fn reasoning(mut self, effort: Effort) -> Self {
        self.reasoning = Some(effort);
        self
    }

    /// Adds a vendor field to the request body.
    #[must_use]
    pub fn extra(mut self, field: impl Into<String>, value: impl Into<Value>) -> Self {
        self.extra.insert(field.into(), value.into());
        self
    }

    /// Takes every option that `other` sets.
    pub(crate) fn override_with(&mut self, other: &Self) {
        self.temperature = other.temperature.or(self.temperature);
        self.max_output_tokens = other.max_output_tokens.or(self.max_output_tokens);
        self.tool_choice = other.tool_choice.clone().or(self.tool_choice.take());
        self.reasoning = other.reasoning.or(self.reasoning);
        self.output_schema = other.output_schema.clone().or(self.output_schema.take());
        self.extra.extend(other.extra.clone());
    }

    pub(crate) fn check(&self) -> Result<()> {
        if let Some(temperature) = self.temperature.filter(|value| !value.is_finite() || *value < 0.0) {
            return Err(Error::invalid(format!("the temperature is {temperature}; it must be a number from 0 up")));
        }
        if self.max_output_tokens == Some(0) {
            return Err(Error::invalid("the output cap is 0 tokens; it must be at least 1"));
        }
        if self.extra.iter().any(json::is_unstorable_field) || self.output_schema.iter().any(json::is_unstorable) {
            return Err(Error::invalid(format!("a request option {}", json::UNSTORABLE)));
        }
        Ok(())
    }
}

/// How hard a model thinks before it answers. A provider uses the nearest level that the model has.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Effort {
    /// Not at all, or as little as it can.
    None,
    /// A little.
    Low,
    /// A fair amount.
    Medium,
    /// A lot.
    High,
}

/// Whether the model may or must call a tool.
///
/// A choice that forces a call holds only for the first reply after an input, so that the turn can end.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum ToolChoice {
    /// The model decides.
    Auto,
    /// It must answer in text.
    None,
    /// It must call some tool.
    Required,
    /// It must call this tool.
    Tool(String),
}

impl ToolChoice {
    pub(crate) fn forces_a_call(&self) -> bool {
        matches!(self, Self::Required | Self::Tool(_))
    }
}
