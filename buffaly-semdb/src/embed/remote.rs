//! Embeddings from a server.

use std::{collections::BTreeMap, sync::Arc, time::Duration};

use buffaly_core::{Error, ErrorKind, Result, Secret, async_trait, search::Embedder};
use buffaly_providers::transport::{Http, Request, Transport};
use buffaly_providers::{Ollama, variable};
use futures::TryStreamExt;
use serde::Deserialize;
use serde_json::json;

use super::about;
use crate::text;

const MAX_REPLY_BYTES: usize = 64 << 20;
/// How long a server may be silent. One may have to load its model first.
const PATIENCE: Duration = Duration::from_secs(120);
/// A shorter word of a header is not taken for a key, since hiding it would garble a server's message.
const SHORTEST_SECRET: usize = 8;

/// An embedding model on an OpenAI-compatible server or on Ollama.
///
/// An unusable address is reported by the first request.
#[derive(Clone, derive_more::Debug)]
#[debug("RemoteEmbedder({:?})", self.id)]
pub struct RemoteEmbedder {
    id: String,
    model: String,
    /// It may hold a password.
    address: Secret,
    key: Option<Secret>,
    /// By their names in lower case.
    headers: BTreeMap<String, Secret>,
    transport: Arc<dyn Transport>,
    /// In US dollars for a million tokens.
    price: Option<f64>,
}

/// OpenAI fills `data` and `usage`, and Ollama the others.
#[derive(Deserialize)]
struct Reply {
    #[serde(default)]
    data: Vec<Item>,
    #[serde(default)]
    embeddings: Vec<Vec<f32>>,
    #[serde(default)]
    usage: serde_json::Value,
    prompt_eval_count: Option<u64>,
}

#[derive(Deserialize)]
struct Item {
    #[serde(default)]
    index: usize,
    embedding: Vec<f32>,
}

impl RemoteEmbedder {
    /// A model of the server at an address such as `https://api.openai.com/v1`.
    pub fn openai(base_url: &str, model: &str) -> Self {
        Self::new("openai", base_url, "embeddings", model)
    }

    /// A model of the server in `OPENAI_BASE_URL`, or else OpenAI's, with the key in `OPENAI_API_KEY`.
    pub fn openai_from_env(model: &str) -> Self {
        let address = variable("OPENAI_BASE_URL").unwrap_or_else(|| "https://api.openai.com/v1".into());
        variable("OPENAI_API_KEY").into_iter().fold(Self::openai(&address, model), Self::api_key)
    }

    /// A model of the Ollama server at an address such as `http://127.0.0.1:11434`, or just `gpu-box`.
    pub fn ollama(base_url: &str, model: &str) -> Self {
        Self::new("ollama", &Ollama::url(base_url), "api/embed", model)
    }

    /// A model of the server that the `ollama` command would use, with the key in `OLLAMA_API_KEY`.
    pub fn ollama_from_env(model: &str) -> Self {
        variable("OLLAMA_API_KEY").into_iter().fold(Self::ollama(&Ollama::local_url(), model), Self::api_key)
    }

    fn new(protocol: &str, base_url: &str, route: &str, model: &str) -> Self {
        let (base, query) = base_url.trim().split_at(base_url.trim().find('?').unwrap_or(base_url.trim().len()));
        let address = format!("{}/{route}{query}", base.trim_end_matches('/')).into();
        Self {
            id: format!("{protocol}:{model}"),
            model: model.into(),
            address,
            key: None,
            headers: BTreeMap::new(),
            transport: Arc::new(Http::new()),
            price: None,
        }
    }

    /// Sends this key as a bearer token.
    #[must_use]
    pub fn api_key(self, key: impl Into<Secret>) -> Self {
        Self { key: Some(key.into()), ..self }
    }

    /// Sets a header of every request. It replaces any other of that name but the key's, and its value is never shown.
    #[must_use]
    pub fn header(mut self, name: impl Into<String>, value: impl Into<Secret>) -> Self {
        self.headers.insert(name.into().to_ascii_lowercase(), value.into());
        self
    }

    /// States what a million tokens cost, in US dollars, for the [ledger](buffaly_core::Runtime::usage).
    #[must_use]
    pub fn price(self, dollars_per_million: f64) -> Self {
        Self { price: Some(dollars_per_million), ..self }
    }

    /// Sets how requests are sent, as for a provider.
    #[must_use]
    pub fn transport(self, transport: impl Transport) -> Self {
        Self { transport: Arc::new(transport), ..self }
    }

    async fn request(&self, texts: &[String]) -> Result<Vec<Vec<f32>>> {
        let unusable = || {
            Error::new(ErrorKind::Other, "its address is not an http or https URL, or its key or a header is not text")
        };
        let address =
            url::Url::parse(self.address.expose()).ok().filter(|url| matches!(url.scheme(), "http" | "https"));
        let key = self.key.as_ref().map(|key| key.expose().trim()).filter(|key| !key.is_empty());
        let mut headers = BTreeMap::from([("content-type", "application/json".to_owned())]);
        headers.extend(self.headers.iter().map(|(name, value)| (name.as_str(), value.expose().trim().to_owned())));
        headers.extend(key.map(|key| ("authorization", format!("Bearer {key}"))));
        let request = Request::post(address.ok_or_else(unusable)?.as_str());
        let request = headers.into_iter().fold(request, |request, (name, value)| request.header(name, value));
        let request = request.body(json!({"model": self.model, "input": texts}).to_string().into());
        let (head, mut pieces) = in_time(self.transport.send(request.map_err(|_| unusable())?)).await??.into_parts();
        let mut body = Vec::new();
        while body.len() < MAX_REPLY_BYTES
            && let Some(piece) = in_time(pieces.try_next()).await??
        {
            body.extend_from_slice(&piece);
        }
        if !head.status.is_success() {
            let words = self.headers.values().flat_map(|value| value.expose().split_whitespace());
            let secrets = key.into_iter().chain(words.filter(|word| word.len() >= SHORTEST_SECRET));
            let said =
                secrets.fold(String::from_utf8_lossy(&body).into_owned(), |said, key| said.replace(key, "[key]"));
            // llama.cpp answers 500 to a text that is too long for it.
            let kind = if said.contains("too large") { ErrorKind::Invalid } else { kind_of(head.status.as_u16()) };
            let said = text::head(said.trim(), 300).replace(char::is_control, " ");
            return Err(Error::new(kind, format!("its server answered {}: {said}", head.status)));
        }
        let strange = |fault| Error::new(ErrorKind::Protocol, format!("its server's reply {fault}; check the address"));
        let mut reply: Reply = serde_json::from_slice(&body).map_err(|_| strange("is not a list of vectors"))?;
        let told = reply.usage["prompt_tokens"].as_u64().or(reply.usage["total_tokens"].as_u64());
        self.count(told.or(reply.prompt_eval_count), texts);
        reply.data.sort_by_key(|item| item.index);
        reply.embeddings.extend(reply.data.into_iter().map(|item| item.embedding));
        Some(reply.embeddings)
            .filter(|all| all.len() == texts.len())
            .ok_or_else(|| strange("lacks a vector for each text"))
    }

    /// Where the server does not count, a token is taken for four bytes.
    fn count(&self, told: Option<u64>, texts: &[String]) {
        let tokens = told.unwrap_or_else(|| texts.iter().map(|text| text.len().div_ceil(4) as u64).sum());
        let mut usage = buffaly_core::model::Usage::default();
        (usage.input_tokens, usage.output_tokens) = (Some(tokens), told.and(Some(0)));
        usage.microdollars = self.price.map(|price| (price * tokens as f64).round() as u64);
        buffaly_core::count_usage(&self.id, usage);
    }
}

#[async_trait]
impl Embedder for RemoteEmbedder {
    fn id(&self) -> &str {
        &self.id
    }

    async fn embed(&self, texts: &[String]) -> Result<Vec<Vec<f32>>> {
        if texts.is_empty() { Ok(Vec::new()) } else { self.request(texts).await.map_err(about(&self.id)) }
    }
}

async fn in_time<T>(work: impl Future<Output = T>) -> Result<T> {
    let silent = |_| Error::new(ErrorKind::Timeout, format!("the server was silent for {PATIENCE:?}"));
    tokio::time::timeout(PATIENCE, work).await.map_err(silent)
}

fn kind_of(status: u16) -> ErrorKind {
    match status {
        401..=403 => ErrorKind::Unauthorized,
        404 => ErrorKind::NotFound,
        429 => ErrorKind::RateLimited,
        408 | 500.. => ErrorKind::Unavailable,
        400.. => ErrorKind::Invalid,
        _ => ErrorKind::Protocol,
    }
}
