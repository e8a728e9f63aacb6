//! Anthropic's Messages protocol.

mod messages;
mod reply;
mod request;

use buffaly_core::model::{Deltas, Describe, ModelInfo, ModelMessage, ModelReply, ModelRequest, Provider};
use buffaly_core::{Result, Secret, async_trait};
#[cfg(feature = "bedrock")]
pub(crate) use request::Thinking;

use crate::body::{cache, check_choice};
use crate::catalogue::{self, listing};
use crate::server::{Advice, Exchange, Protocol, Server, segment, settings};
use crate::variable;

const VENDOR: &str = "anthropic";
const DOMAIN: &str = "api.anthropic.com";
/// After this many pauses, a reply counts as cut short.
const MAX_PAUSES: usize = 8;

const PROTOCOL: Protocol = Protocol {
    name: VENDOR,
    key_variable: "ANTHROPIC_API_KEY",
    key_header: Some("x-api-key"),
    headers: &[("anthropic-version", "2023-06-01")],
    advice: Advice {
        address: "The address should be that of a Messages server, without /v1, such as https://api.anthropic.com.",
        unreachable: "Check the network, and that the address is right.",
        model: "Check the model's name, and that the key may use it.",
    },
};

/// A server that speaks the Messages API: Anthropic, or one that imitates it.
///
/// Its name is `anthropic`. Clones share their connections. Requests mark cache breakpoints, so a
/// conversation's history is read from the server's cache.
///
/// ```
/// use buffaly_providers::Anthropic;
///
/// let provider = Anthropic::new("https://api.anthropic.com").api_key("sk-ant-…");
/// ```
#[derive(Clone, Debug)]
pub struct Anthropic {
    server: Server,
}

settings!(Anthropic);

impl Anthropic {
    /// The server at this address, without `/v1`. It takes no key from the environment.
    ///
    /// An unusable address is reported by the first request.
    pub fn new(base_url: impl AsRef<str>) -> Self {
        Self { server: Server::new(&PROTOCOL, base_url.as_ref()) }
    }

    /// The server at `ANTHROPIC_BASE_URL`, or else Anthropic's own, with the key in
    /// `ANTHROPIC_API_KEY`, or else the bearer token in `ANTHROPIC_AUTH_TOKEN`.
    pub fn from_env() -> Self {
        let mut provider = Self::new(variable("ANTHROPIC_BASE_URL").unwrap_or_else(|| format!("https://{DOMAIN}")));
        provider.server.token = variable("ANTHROPIC_AUTH_TOKEN").map(Secret::from);
        variable("ANTHROPIC_API_KEY").into_iter().fold(provider, Self::api_key)
    }
}

/// Asks any server that speaks Messages at this route. One that pauses its own tools is sent its reply so far, and goes on.
pub(crate) async fn respond(server: &Server, route: &str, request: ModelRequest, deltas: Deltas) -> Result<ModelReply> {
    let (mut reply, mut next) = (ModelReply::new(Vec::new()), request.clone());
    for _ in 0..=MAX_PAUSES {
        let exchange = Exchange::post(route, request::encode(&next, server)?, &request);
        let (written, searches) = (reply.usage.output_tokens.unwrap_or(0), reply.usage.web_searches.unwrap_or(0));
        let sent = server.send(exchange, reply::ReplyDecoder::new(deltas.clone())).await;
        let reply::Leg { reply: mut leg, is_paused } = sent.map_err(|error| error.after_spending(written, searches))?;
        cache::count_writes(&mut leg.usage, &request);
        reply.blocks.append(&mut leg.blocks);
        reply.usage += leg.usage;
        reply.finish = leg.finish;
        if !is_paused {
            break;
        }
        next.messages = request
            .messages
            .iter()
            .cloned()
            .chain([ModelMessage::assistant(reply.blocks.clone())])
            .collect::<Vec<_>>()
            .into();
    }
    check_choice(reply, &request, server)
}

#[async_trait]
impl Provider for Anthropic {
    fn name(&self) -> &str {
        &self.server.name
    }

    fn has_host_key(&self) -> bool {
        self.server.has_host_key()
    }

    async fn respond(&self, request: ModelRequest, deltas: Deltas) -> Result<ModelReply> {
        respond(&self.server, "v1/messages", request, deltas).await
    }

    async fn describe(&self, request: Describe) -> Result<ModelInfo> {
        let (model, credential) = (request.model.as_str(), request.credential.as_ref());
        let server = &self.server;
        let told = if server.is_in(DOMAIN) {
            let route = &format!("v1/models/{}", segment(model));
            listing::fetch(server, DOMAIN, Exchange { route, model: Some(model), credential, ..Exchange::default() })
                .await?
        } else {
            listing::search(server, "v1/", model, credential).await
        };
        Ok(catalogue::complete(told, VENDOR, model))
    }
}
