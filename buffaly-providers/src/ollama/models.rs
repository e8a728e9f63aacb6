//! What an Ollama server says about its models.

use std::time::Duration;

use buffaly_core::model::ModelInfo;
use buffaly_core::{Result, Secret};
use futures::{StreamExt, stream};
use serde::Deserialize;
use serde_json::{Map, Value, json};

use crate::server::{Document, Exchange, Server};

/// Room for instructions, tools and several files, at a cost in memory that a laptop can bear.
const DEFAULT_WINDOW: u32 = 16_384;
const LIST_WAIT: Duration = Duration::from_secs(2);
const SHOW_WAIT: Duration = Duration::from_secs(10);
const SHOWS_AT_ONCE: usize = 8;

/// A model that an Ollama server has. `None` means that the server did not say.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct OllamaModel {
    /// Its name, such as `qwen3:4b`.
    pub name: String,
    /// The size of its files.
    pub size_bytes: Option<u64>,
    /// Whether it can chat. An embedding model cannot.
    pub chat: Option<bool>,
    /// Whether it can call tools.
    pub tools: Option<bool>,
    /// The largest window that it supports, in tokens.
    pub max_context_tokens: Option<u32>,
    /// Whether the server passes its requests on to a hosted service.
    pub remote: bool,
}

#[derive(Deserialize)]
struct Tags {
    /// Required, so that another kind of server is not taken for an empty Ollama.
    #[serde(deserialize_with = "Option::deserialize")]
    models: Option<Vec<Tag>>,
}

#[derive(Deserialize)]
struct Tag {
    name: String,
    size: Option<u64>,
    remote_host: Option<String>,
}

/// The answer of `/api/show`.
#[derive(Default, Deserialize)]
pub(super) struct Details {
    capabilities: Option<Vec<String>>,
    model_info: Option<Map<String, Value>>,
    /// The Modelfile's parameters, a name and a value on each line.
    parameters: Option<String>,
    remote_host: Option<String>,
}

impl Details {
    /// The window for a request that states none.
    pub(super) fn default_window(&self) -> u32 {
        let mut lines = self.parameters.iter().flat_map(|parameters| parameters.lines());
        let chosen = lines.find_map(|line| line.strip_prefix("num_ctx ")?.trim().parse().ok());
        // A hosted model takes none of this machine's memory.
        let hosted = self.remote_host.as_ref().filter(|host| !host.is_empty()).and(self.max_window());
        let window = chosen.filter(|tokens| *tokens > 0).or(hosted).unwrap_or(DEFAULT_WINDOW);
        window.min(self.max_window().unwrap_or(u32::MAX))
    }

    pub(super) fn info(&self) -> ModelInfo {
        let mut info = ModelInfo::new(self.default_window());
        (info.tools, info.images, info.reasoning) = (self.can("tools"), self.can("vision"), self.can("thinking"));
        let weights = self.model_info.as_ref().and_then(|info| info.get("general.parameter_count")?.as_u64());
        info.json_calls = weights.map(ModelInfo::suits_json_calls);
        info.source = self.capabilities.as_ref().map(|_| crate::catalogue::SERVER.to_owned());
        info
    }

    fn max_window(&self) -> Option<u32> {
        let info = self.model_info.as_ref()?;
        let architecture = info.get("general.architecture")?.as_str()?;
        info.get(&format!("{architecture}.context_length"))?.as_u64()?.try_into().ok().filter(|tokens| *tokens > 0)
    }

    fn can(&self, capability: &str) -> Option<bool> {
        Some(self.capabilities.as_ref()?.iter().any(|listed| listed == capability))
    }
}

pub(super) async fn show(server: &Server, model: &str, credential: Option<&Secret>) -> Result<Details> {
    let body = Some(json!({"model": model}).to_string().into());
    let exchange = Exchange {
        route: "api/show",
        body,
        model: Some(model),
        credential,
        patience: Some(SHOW_WAIT),
        ..Exchange::default()
    };
    server.send(exchange, Document::new()).await
}

pub(super) async fn list(server: &Server) -> Result<Vec<OllamaModel>> {
    let exchange = Exchange { route: "api/tags", patience: Some(LIST_WAIT), ..Exchange::default() };
    let tags: Tags = server.send(exchange, Document::new()).await?;
    let mut models: Vec<_> = tags.models.into_iter().flatten().map(OllamaModel::from).collect();
    let describe = stream::iter(&mut models).for_each_concurrent(SHOWS_AT_ONCE, |model| async move {
        if let Ok(details) = show(server, &model.name, None).await {
            model.chat = details.can("completion");
            model.tools = details.can("tools");
            model.max_context_tokens = details.max_window();
        }
    });
    let _ = tokio::time::timeout(LIST_WAIT, describe).await;
    Ok(models)
}

impl From<Tag> for OllamaModel {
    fn from(tag: Tag) -> Self {
        let remote = tag.remote_host.is_some_and(|host| !host.is_empty());
        Self { name: tag.name, size_bytes: tag.size, chat: None, tools: None, max_context_tokens: None, remote }
    }
}
