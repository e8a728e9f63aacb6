//! What a model says.

use std::ops::AddAssign;

use serde::{Deserialize, Serialize};
use serde_json::Value;

/// One whole reply of a model.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct ModelReply {
    /// Its parts, in the model's order. They are stored and sent back in that order.
    pub blocks: Vec<Block>,
    /// Why it ended.
    pub finish: Finish,
    /// What it cost.
    pub usage: Usage,
}

impl ModelReply {
    /// A complete reply of unknown usage.
    pub fn new(blocks: Vec<Block>) -> Self {
        Self { blocks, finish: Finish::Complete, usage: Usage::default() }
    }

    /// A complete reply that is only text.
    pub fn text(text: impl Into<String>) -> Self {
        Self::new(vec![Block::text(text)])
    }

    /// Says why it ended.
    #[must_use]
    pub fn with_finish(self, finish: Finish) -> Self {
        Self { finish, ..self }
    }
}

/// One part of a reply.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(tag = "type", rename_all = "snake_case")]
#[non_exhaustive]
pub enum Block {
    /// Part of the answer.
    Text(TextBlock),
    /// Reasoning. It is sent back only within the epoch that produced it, so only to its provider.
    Reasoning(TextBlock),
    /// A request to run a tool.
    Call(CallBlock),
}

impl Block {
    /// Part of the answer.
    pub fn text(text: impl Into<String>) -> Self {
        Self::Text(TextBlock::new(text))
    }

    /// Reasoning.
    pub fn reasoning(text: impl Into<String>) -> Self {
        Self::Reasoning(TextBlock::new(text))
    }

    /// A request to run a tool, as [`CallBlock::new`] makes it.
    pub fn call(wire_id: impl Into<String>, name: impl Into<String>, arguments: Value) -> Self {
        Self::Call(CallBlock::new(wire_id, name, arguments))
    }

    /// The answer that some blocks make, without reasoning.
    pub(crate) fn text_of(blocks: &[Self]) -> String {
        let texts = blocks.iter().filter_map(|block| match block {
            Self::Text(block) => Some(block.text.as_str()),
            _ => None,
        });
        texts.collect()
    }

    pub(crate) fn opaque_mut(&mut self) -> &mut Option<Value> {
        match self {
            Self::Text(block) | Self::Reasoning(block) => &mut block.opaque,
            Self::Call(call) => &mut call.opaque,
        }
    }
}

/// Text from a model.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct TextBlock {
    /// The text, which may be empty.
    pub text: String,
    /// Whatever the provider needs in order to send the block back, such as a signature.
    /// A new epoch drops it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub opaque: Option<Value>,
    /// The pages that the text rests on, if the model [searched the web](crate::Profile::web_search).
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub citations: Vec<Citation>,
}

/// A web page that a model cites.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, schemars::JsonSchema)]
#[non_exhaustive]
pub struct Citation {
    /// Its address. The runtime keeps only those of `http` and `https`.
    pub url: String,
    /// Its title, which may be empty.
    pub title: String,
}

impl Citation {
    /// A citation of this page.
    pub fn new(url: impl Into<String>, title: impl Into<String>) -> Self {
        Self { url: url.into(), title: title.into() }
    }
}

impl TextBlock {
    /// Text with no provider data.
    pub fn new(text: impl Into<String>) -> Self {
        Self { text: text.into(), opaque: None, citations: Vec::new() }
    }
}

/// A model's request to run a tool.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct CallBlock {
    /// The id that pairs the call with its result on the wire, and nothing more. A provider gives
    /// the server's, or an empty one; the runtime replaces any that is empty or already in use.
    pub wire_id: String,
    /// The tool's name.
    pub name: String,
    /// The arguments: always a JSON object, so that history can always be sent back.
    pub arguments: Value,
    /// What the model wrote, if that was not a JSON object. The call is then not run.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub malformed: Option<String>,
    /// As [`TextBlock::opaque`].
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub opaque: Option<Value>,
    /// Whether the model made it through `run_action`, as which it is then sent back.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub(crate) via_run_action: bool,
}

impl CallBlock {
    /// A call with arguments in any form that servers send: an object, a string that holds one,
    /// or null or an empty string for none. Anything else is kept as [malformed](Self::malformed).
    pub fn new(wire_id: impl Into<String>, name: impl Into<String>, arguments: Value) -> Self {
        let parsed = match &arguments {
            Value::String(text) if text.trim().is_empty() => Some(Value::Null),
            Value::String(text) => serde_json::from_str(text).ok(),
            _ => None,
        };
        let none = || Value::Object(serde_json::Map::new());
        let (arguments, malformed) = match (parsed, arguments) {
            (Some(object @ Value::Object(_)), _) | (_, object @ Value::Object(_)) => (object, None),
            (Some(Value::Null), _) | (_, Value::Null) => (none(), None),
            (_, Value::String(text)) => (none(), Some(text)),
            (_, other) => (none(), Some(other.to_string())),
        };
        Self { wire_id: wire_id.into(), name: name.into(), arguments, malformed, opaque: None, via_run_action: false }
    }
}

/// Why a reply ended.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Finish {
    /// The model finished, with an answer or with calls.
    Complete,
    /// It reached the output limit. If the reply has calls, the last is not run.
    Length,
    /// The service's content filter ended it.
    Filtered,
    /// Stop or Kill ended it, and the text is what had arrived.
    Interrupted,
    /// A cause that only a newer release knows. The reply counts as cut short.
    #[serde(other)]
    Other,
}

/// Token counts and their cost. `None` means that the server did not say, which is not zero.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
#[non_exhaustive]
pub struct Usage {
    /// All tokens read, cached ones included.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub input_tokens: Option<u64>,
    /// All tokens written, reasoning included.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub output_tokens: Option<u64>,
    /// The input tokens that came from the server's cache.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub cached_tokens: Option<u64>,
    /// The input tokens that the server wrote to its cache, where it counts those apart.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub cache_write_tokens: Option<u64>,
    /// The part of those that it keeps for [an hour](super::CacheLifetime::Hour).
    #[serde(skip_serializing_if = "Option::is_none")]
    pub hour_cache_write_tokens: Option<u64>,
    /// The output tokens spent on reasoning.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub reasoning_tokens: Option<u64>,
    /// The searches of the web that the server bills.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub web_searches: Option<u64>,
    /// What they cost, in millionths of a US dollar. Unless the provider says, the runtime works it
    /// out from the model's [prices](super::Prices).
    #[serde(skip_serializing_if = "Option::is_none")]
    pub microdollars: Option<u64>,
}

impl Usage {
    /// Usage with the two main figures.
    pub fn new(input_tokens: u64, output_tokens: u64) -> Self {
        Self { input_tokens: Some(input_tokens), output_tokens: Some(output_tokens), ..Self::default() }
    }

    /// The share of the input that came from the server's cache, from 0 to 1, if the server said.
    pub fn cached_share(&self) -> Option<f64> {
        let (cached, input) = (self.cached_tokens?, self.input_tokens.filter(|input| *input > 0)?);
        Some(cached.min(input) as f64 / input as f64)
    }

    /// Whether it has both main figures.
    pub(crate) fn is_counted(&self) -> bool {
        self.input_tokens.and(self.output_tokens).is_some()
    }
}

/// A sum counts the figures that were reported, and is unknown only if none was.
impl AddAssign for Usage {
    fn add_assign(&mut self, other: Self) {
        let add = |total: &mut Option<u64>, more: Option<u64>| {
            if let Some(more) = more {
                *total = Some(total.unwrap_or(0).saturating_add(more));
            }
        };
        add(&mut self.input_tokens, other.input_tokens);
        add(&mut self.output_tokens, other.output_tokens);
        add(&mut self.cached_tokens, other.cached_tokens);
        add(&mut self.cache_write_tokens, other.cache_write_tokens);
        add(&mut self.hour_cache_write_tokens, other.hour_cache_write_tokens);
        add(&mut self.reasoning_tokens, other.reasoning_tokens);
        add(&mut self.web_searches, other.web_searches);
        add(&mut self.microdollars, other.microdollars);
    }
}
