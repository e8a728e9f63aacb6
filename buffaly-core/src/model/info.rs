//! What is known about models.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use super::{ModelMessage, ModelRequest, ToolChoice, Usage};
use crate::base::{Attachment, Error, Result, Secret};

/// The request of [`Provider::describe`](super::Provider::describe).
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Describe {
    /// The model's name without the provider's.
    pub model: String,
    /// The tenant's key for this provider. It takes the place of the provider's own.
    pub credential: Option<Secret>,
}

impl Describe {
    /// Asks about a model, with the provider's own key.
    pub fn new(model: impl Into<String>) -> Self {
        Self { model: model.into(), credential: None }
    }
}

/// What is known about one model. `None` means unknown, and nothing is refused on that ground.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
#[non_exhaustive]
pub struct ModelInfo {
    /// Its window, in tokens.
    pub context_tokens: Option<u32>,
    /// The most tokens in one reply.
    pub max_output_tokens: Option<u32>,
    /// Whether it calls tools.
    pub tools: Option<bool>,
    /// Whether it is given its tools in the prompt, and replies with one call or its answer in JSON, in place of its own
    /// format for calls. That suits a small model whose server enforces [`ModelRequest::reply_schema`].
    #[serde(skip_serializing_if = "Option::is_none")]
    pub json_calls: Option<bool>,
    /// Whether it sees images.
    pub images: Option<bool>,
    /// Whether it reads PDFs.
    pub pdfs: Option<bool>,
    /// Whether it takes a reasoning effort.
    pub reasoning: Option<bool>,
    /// What it costs.
    pub prices: Option<Prices>,
    /// Where these facts come from.
    pub source: Option<String>,
    /// The day on which they were read there, as `2026-12-25`.
    pub date: Option<String>,
}

impl ModelInfo {
    /// A model of which only the window is known.
    pub fn new(context_tokens: u32) -> Self {
        Self { context_tokens: Some(context_tokens), ..Self::default() }
    }

    /// Whether a model with this many parameters should make [JSON calls](Self::json_calls): from one billion to just
    /// under four. Larger models have learned their own format well, and smaller ones cannot follow the instructions.
    pub fn suits_json_calls(parameters: u64) -> bool {
        (1_000_000_000..4_000_000_000).contains(&parameters)
    }

    /// Fills in what is unknown from a second source.
    #[must_use]
    pub fn or(self, other: Self) -> Self {
        Self {
            context_tokens: self.context_tokens.or(other.context_tokens),
            max_output_tokens: self.max_output_tokens.or(other.max_output_tokens),
            tools: self.tools.or(other.tools),
            json_calls: self.json_calls.or(other.json_calls),
            images: self.images.or(other.images),
            pdfs: self.pdfs.or(other.pdfs),
            reasoning: self.reasoning.or(other.reasoning),
            prices: self.prices.or(other.prices),
            source: self.source.or(other.source),
            date: self.date.or(other.date),
        }
    }

    /// Fills in what this usage of the model cost.
    pub(crate) fn price(&self, usage: &mut Usage) {
        let dollars = self.prices.as_ref().and_then(|prices| prices.cost(*usage));
        usage.microdollars = usage.microdollars.or(dollars.map(|dollars| (dollars * 1e6).round() as u64));
    }

    pub(crate) fn makes_json_calls(&self) -> bool {
        self.json_calls == Some(true)
    }

    pub(crate) fn takes(&self, attachment: &Attachment) -> bool {
        (if attachment.is_image() { self.images } else { self.pdfs }) != Some(false)
    }

    /// Refuses a request for what the model is known to lack.
    pub(crate) fn check(&self, model: &str, request: &ModelRequest) -> Result<()> {
        let options = &request.options;
        let offers_tools = !request.tools.is_empty() && options.tool_choice != Some(ToolChoice::None);
        let mut attachments = request.messages.iter().flat_map(ModelMessage::attachments);
        let lack = if offers_tools && self.tools == Some(false) && !self.makes_json_calls() {
            "cannot call tools; choose another model, or a profile with no tools and no built-ins".to_owned()
        } else if options.reasoning.is_some_and(|effort| effort != super::Effort::None) && self.reasoning == Some(false)
        {
            "takes no reasoning effort; remove that option".to_owned()
        } else if let Some(attachment) = attachments.find(|attachment| !self.takes(attachment)) {
            format!("cannot read {attachment}; choose another model")
        } else {
            return Ok(());
        };
        Err(Error::invalid(format!("the model {model} {lack}")))
    }
}

/// US dollars for a million tokens.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Prices {
    /// Of input.
    pub input: f64,
    /// Of output, reasoning included.
    pub output: f64,
    /// Of input that came from the server's cache, if that is cheaper.
    #[serde(default)]
    pub cached_input: Option<f64>,
    /// Of input that the server wrote to its cache, if that is dearer. What it keeps for an hour costs twice `input`.
    #[serde(default)]
    pub cache_write: Option<f64>,
    /// Of a thousand searches of the web.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub web_searches: Option<f64>,
}

impl Prices {
    /// Prices that are the same for all input.
    pub fn new(input: f64, output: f64) -> Self {
        Self { input, output, cached_input: None, cache_write: None, web_searches: None }
    }

    /// What this usage costs in US dollars, if the server reported it. A surcharge for a long prompt is not counted.
    pub fn cost(&self, usage: Usage) -> Option<f64> {
        let (input, output) = (usage.input_tokens?, usage.output_tokens?);
        let cached = usage.cached_tokens.unwrap_or(0).min(input);
        let written = usage.cache_write_tokens.unwrap_or(0).min(input - cached);
        let for_an_hour = usage.hour_cache_write_tokens.unwrap_or(0).min(written);
        let cost = (input - cached - written) as f64 * self.input
            + (written - for_an_hour) as f64 * self.cache_write.unwrap_or(self.input)
            + for_an_hour as f64 * self.input * 2.0
            + cached as f64 * self.cached_input.unwrap_or(self.input)
            + output as f64 * self.output;
        let searches = usage.web_searches.unwrap_or(0) as f64 * self.web_searches.unwrap_or(0.0);
        Some(cost / 1e6 + searches / 1e3)
    }
}

/// A host's own facts about models, by `provider:name`. They take precedence over a provider's.
///
/// It deserialises from a map, so it can live in a file.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(transparent)]
pub struct Catalogue(BTreeMap<String, ModelInfo>);

impl Catalogue {
    /// No facts.
    pub fn new() -> Self {
        Self::default()
    }

    /// Adds a model, or replaces it.
    #[must_use]
    pub fn with(mut self, model: impl Into<String>, info: ModelInfo) -> Self {
        self.0.insert(model.into(), info);
        self
    }

    /// The facts about a model.
    pub fn get(&self, model: &str) -> Option<&ModelInfo> {
        self.0.get(model)
    }

    /// Every model, in order of name.
    pub fn iter(&self) -> impl Iterator<Item = (&str, &ModelInfo)> {
        self.0.iter().map(|(model, info)| (model.as_str(), info))
    }
}

/// The provider's name and the model's.
pub(crate) fn split_model(model: &str) -> Result<(&str, &str)> {
    let parts = model.split_once(':').filter(|(provider, name)| !provider.is_empty() && !name.trim().is_empty());
    parts.ok_or_else(|| {
        Error::invalid(format!("the model is {model:?}; write it as provider:name, such as ollama:qwen3"))
    })
}
