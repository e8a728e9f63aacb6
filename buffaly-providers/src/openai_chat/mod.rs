//! The Chat Completions protocol, as OpenAI and the servers that imitate it speak it.

mod calls;
mod dialect;
mod messages;
mod preset;
mod reasoning;
mod reply;
mod request;

use buffaly_core::model::{Deltas, Describe, ModelInfo, ModelReply, ModelRequest, Provider};
use buffaly_core::{Result, async_trait};
use dialect::{CacheKey, Dialect, Schemas};
pub use preset::Preset;

use crate::body::{cache, check_choice};
use crate::catalogue::{self, listing};
use crate::server::{Advice, Exchange, Protocol, Server, settings};
use crate::variable;

const PROTOCOL: Protocol = Protocol {
    name: "openai-chat",
    key_variable: "OPENAI_API_KEY",
    key_header: None,
    headers: &[],
    advice: Advice {
        address: "The address should be that of a Chat Completions server, such as http://127.0.0.1:8080/v1.",
        unreachable: "Check that it is running and that the address is right.",
        model: "Check the model's name, and that the key may use it.",
    },
};

/// A server that speaks Chat Completions: OpenAI, llama.cpp, vLLM, OpenRouter and many more.
///
/// Its name is `openai-chat`. Clones share their connections. [`Preset`] has the common services.
///
/// ```
/// use buffaly_providers::OpenAiChat;
///
/// // Profiles reach it as `router:` and a model's name.
/// let provider = OpenAiChat::new("https://openrouter.ai/api/v1").name("router").api_key("sk-or-…");
/// ```
#[derive(Clone, Debug)]
pub struct OpenAiChat {
    server: Server,
    /// The dialect of its preset. Without one, the address tells.
    preset: Option<&'static Dialect>,
}

settings!(OpenAiChat, preset);

impl OpenAiChat {
    /// The server at this address, which usually ends in `/v1`. It takes no key from the environment.
    ///
    /// An unusable address is reported by the first request.
    pub fn new(base_url: impl AsRef<str>) -> Self {
        Self { server: Server::new(&PROTOCOL, base_url.as_ref()), preset: None }
    }

    /// The server at `OPENAI_BASE_URL`, or else OpenAI's own, with the key in `OPENAI_API_KEY`.
    pub fn from_env() -> Self {
        let provider = Self::new(variable("OPENAI_BASE_URL").as_deref().unwrap_or("https://api.openai.com/v1"));
        variable("OPENAI_API_KEY").into_iter().fold(provider, Self::api_key)
    }

    fn dialect(&self) -> &'static Dialect {
        self.preset.unwrap_or_else(|| Dialect::of(&self.server))
    }
}

#[async_trait]
impl Provider for OpenAiChat {
    fn name(&self) -> &str {
        &self.server.name
    }

    fn has_host_key(&self) -> bool {
        self.server.has_host_key()
    }

    async fn respond(&self, request: ModelRequest, deltas: Deltas) -> Result<ModelReply> {
        let dialect = self.dialect();
        let mut exchange =
            Exchange::post("chat/completions", request::encode(&request, &self.server, dialect)?, &request);
        if let CacheKey::Header(name) = dialect.cache_key {
            exchange.cache_key = request.cache_key.as_deref().map(|key| (name, key));
        }
        let mut reply = self.server.send(exchange, reply::ReplyDecoder::new(deltas)).await?;
        if dialect.must_ask_for_cache(&request.model) {
            cache::count_writes(&mut reply.usage, &request);
        }
        check_choice(reply, &request, &self.server)
    }

    async fn describe(&self, request: Describe) -> Result<ModelInfo> {
        let (model, credential) = (request.model.as_str(), request.credential.as_ref());
        let mut told = listing::search(&self.server, "", model, credential).await;
        told.json_calls = told.json_calls.filter(|_| matches!(self.dialect().schemas, Schemas::Grammar));
        Ok(catalogue::complete(told, self.dialect().vendor, model))
    }
}
