//! OpenAI's Responses protocol, used without state on the server.

mod compaction;
mod input;
mod output;
mod reply;
mod request;

use buffaly_core::model::{Deltas, Describe, Finish, ModelInfo, ModelReply, ModelRequest, Provider};
use buffaly_core::{Result, async_trait};
pub use compaction::{CodexApi, ResponsesApi};

use crate::body::check_choice;
use crate::catalogue::{self, listing};
use crate::server::{Advice, Exchange, Protocol, Server, settings};
use crate::variable;

const PROTOCOL: Protocol = Protocol {
    name: "openai",
    key_variable: "OPENAI_API_KEY",
    key_header: None,
    headers: &[],
    advice: Advice {
        address: "The address should be that of a Responses server, such as https://api.openai.com/v1; \
                  many servers speak only Chat Completions, which is the provider openai-chat.",
        unreachable: "Check the network, and that the address is right.",
        model: "Check the model's name, and that the key may use it.",
    },
};

/// A server that speaks the Responses API: OpenAI, Azure, xAI or llama.cpp.
///
/// Its name is `openai`. Clones share their connections. The server is told to store nothing:
/// reasoning comes back encrypted, and is kept on the timeline.
///
/// ```
/// use buffaly_providers::OpenAi;
///
/// let provider = OpenAi::new("https://api.openai.com/v1").api_key("sk-…");
/// ```
#[derive(Clone, Debug)]
pub struct OpenAi {
    pub(crate) server: Server,
}

settings!(OpenAi);

impl OpenAi {
    /// The server at this address, which usually ends in `/v1`. It takes no key from the environment.
    ///
    /// An unusable address is reported by the first request.
    pub fn new(base_url: impl AsRef<str>) -> Self {
        Self { server: Server::new(&PROTOCOL, base_url.as_ref()) }
    }

    /// The server at `OPENAI_BASE_URL`, or else OpenAI's own, with the key in `OPENAI_API_KEY`.
    pub fn from_env() -> Self {
        let provider = Self::new(variable("OPENAI_BASE_URL").as_deref().unwrap_or("https://api.openai.com/v1"));
        variable("OPENAI_API_KEY").into_iter().fold(provider, Self::api_key)
    }

    /// Whose entries in the catalogue describe the server's models.
    fn vendor(&self) -> &'static str {
        if self.server.is_in("x.ai") { "xai" } else { "openai" }
    }

    async fn post(
        &self,
        route: &str,
        body: bytes::Bytes,
        request: &ModelRequest,
        deltas: Deltas,
    ) -> Result<output::Output> {
        self.server.send(Exchange::post(route, body, request), reply::ReplyDecoder::new(deltas)).await
    }
}

#[async_trait]
impl Provider for OpenAi {
    fn name(&self) -> &str {
        &self.server.name
    }

    fn has_host_key(&self) -> bool {
        self.server.has_host_key()
    }

    async fn respond(&self, request: ModelRequest, deltas: Deltas) -> Result<ModelReply> {
        let body = request::encode(&request, self, None)?;
        let mut reply = self.post("responses", body, &request, deltas).await?.into_reply();
        // llama.cpp calls a reply complete even when it cut it.
        let counts = request.options.max_output_tokens.zip(reply.usage.output_tokens);
        if reply.finish == Finish::Complete && counts.is_some_and(|(cap, used)| used == u64::from(cap)) {
            reply.finish = Finish::Length;
        }
        check_choice(reply, &request, &self.server)
    }

    async fn describe(&self, request: Describe) -> Result<ModelInfo> {
        let (model, credential) = (request.model.as_str(), request.credential.as_ref());
        let told = listing::search(&self.server, "", model, credential).await;
        Ok(catalogue::complete(told, self.vendor(), model))
    }
}
