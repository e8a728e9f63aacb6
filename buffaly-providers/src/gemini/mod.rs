//! Google's Gemini protocol.

mod contents;
mod reply;
mod request;
mod tools;

use buffaly_core::model::{Deltas, Describe, ModelInfo, ModelReply, ModelRequest, Provider, ToolDefinition};
use buffaly_core::{Result, async_trait};

use crate::body::check_choice;
use crate::catalogue::{self, listing};
use crate::server::{Advice, Exchange, Protocol, Server, segment, settings};
use crate::variable;

const VENDOR: &str = "gemini";
const DOMAIN: &str = "generativelanguage.googleapis.com";

const PROTOCOL: Protocol = Protocol {
    name: VENDOR,
    key_variable: "GEMINI_API_KEY",
    key_header: Some("x-goog-api-key"),
    headers: &[],
    advice: Advice {
        address: "The address should be that of a Gemini server, without /v1beta, \
                  such as https://generativelanguage.googleapis.com.",
        unreachable: "Check the network, and that the address is right.",
        model: "Check the model's name, and that the key may use it.",
    },
};

/// A server that speaks the Gemini API.
///
/// Its name is `gemini`. Clones share their connections.
///
/// ```
/// use buffaly_providers::Gemini;
///
/// let provider = Gemini::new("https://generativelanguage.googleapis.com").api_key("AIza…");
/// ```
#[derive(Clone, Debug)]
pub struct Gemini {
    server: Server,
}

settings!(Gemini);

impl Gemini {
    /// The server at this address, without `/v1beta`. It takes no key from the environment.
    ///
    /// An unusable address is reported by the first request.
    pub fn new(base_url: impl AsRef<str>) -> Self {
        Self { server: Server::new(&PROTOCOL, base_url.as_ref()) }
    }

    /// The server at `GOOGLE_GEMINI_BASE_URL`, or else Google's own, with the key in
    /// `GOOGLE_API_KEY`, or else in `GEMINI_API_KEY`.
    pub fn from_env() -> Self {
        let provider = Self::new(variable("GOOGLE_GEMINI_BASE_URL").unwrap_or_else(|| format!("https://{DOMAIN}")));
        variable("GOOGLE_API_KEY").or_else(|| variable("GEMINI_API_KEY")).into_iter().fold(provider, Self::api_key)
    }
}

#[async_trait]
impl Provider for Gemini {
    fn name(&self) -> &str {
        &self.server.name
    }

    fn has_host_key(&self) -> bool {
        self.server.has_host_key()
    }

    /// Refuses a schema that is recursive or refers outside itself, and a name that does not start
    /// with a letter or `_`.
    fn check_tool(&self, tool: &ToolDefinition) -> Result<()> {
        tools::declare(tool, &self.server).map(drop)
    }

    async fn respond(&self, request: ModelRequest, deltas: Deltas) -> Result<ModelReply> {
        respond(&self.server, &format!("v1beta/models/{}", segment(bare(&request.model))), request, deltas).await
    }

    async fn describe(&self, request: Describe) -> Result<ModelInfo> {
        let (model, credential) = (request.model.as_str(), request.credential.as_ref());
        let route = &format!("v1beta/models/{}", segment(bare(model)));
        let exchange = Exchange { route, model: Some(model), credential, ..Exchange::default() };
        Ok(catalogue::complete(listing::fetch(&self.server, DOMAIN, exchange).await?, VENDOR, bare(model)))
    }
}

/// Asks any server that speaks this protocol, given the model's route there.
pub(crate) async fn respond(server: &Server, model: &str, request: ModelRequest, deltas: Deltas) -> Result<ModelReply> {
    let (route, body) = (format!("{model}:streamGenerateContent"), request::encode(&request, server)?);
    let exchange = Exchange { query: &[("alt", "sse")], ..Exchange::post(&route, body, &request) };
    let mut reply = server.send(exchange, reply::ReplyDecoder::new(deltas)).await?;
    // These models are billed for each request that searched, and not for each query.
    if is_early(&request.model) {
        reply.usage.web_searches = reply.usage.web_searches.map(|_| 1);
    }
    check_choice(reply, &request, server)
}

/// A model's name without the prefix that Google's listings give it.
fn bare(model: &str) -> &str {
    model.strip_prefix("models/").unwrap_or(model)
}

/// Whether a model is older than Gemini 3, which brought levels of effort, attachments in results,
/// and the demand for signatures.
fn is_early(model: &str) -> bool {
    ["gemini-1.", "gemini-2."].iter().any(|family| bare(model).starts_with(family))
}
