//! Amazon Bedrock's Converse protocol.

mod events;
mod family;
mod messages;
mod reply;
mod request;
mod signing;

use std::sync::Arc;

use aws_config::{meta::region::ProvideRegion, profile::ProfileFileRegionProvider};
use buffaly_core::model::{Deltas, Describe, ModelInfo, ModelReply, ModelRequest, Provider};
use buffaly_core::{Result, async_trait};
use family::Family;
use futures::FutureExt;
use signing::Aws;

use super::is_region;
use crate::body::{cache, check_choice};
use crate::server::{Advice, Exchange, Protocol, Server, segment, settings};
use crate::variable;

const PROTOCOL: Protocol = Protocol {
    name: "bedrock",
    key_variable: "AWS_BEARER_TOKEN_BEDROCK",
    key_header: None,
    headers: &[],
    advice: Advice {
        address: "The address should be that of Bedrock's runtime, such as \
                  https://bedrock-runtime.us-east-1.amazonaws.com.",
        unreachable: "Check the network, and that the region is right.",
        model: "Check the model's id, and that the region serves it. \
                Many models need the id of an inference profile, which begins with us., eu. or global.",
    },
};

/// Amazon Bedrock. A model's name is its id, or the id or ARN of an inference profile.
///
/// Its name is `bedrock`. A key, the host's or a tenant's, is a Bedrock API key, or a JSON object with `AccessKeyId`,
/// `SecretAccessKey` and perhaps `SessionToken`, with which requests are signed.
///
/// ```
/// use buffaly_providers::Bedrock;
///
/// let provider = Bedrock::in_region("eu-central-1").sign_in();
/// ```
#[derive(Clone, Debug)]
pub struct Bedrock {
    server: Server,
    region: Option<String>,
}

settings!(Bedrock, region);

impl Bedrock {
    /// It is private because a signature names the region, which not every address does.
    fn new(base_url: impl AsRef<str>) -> Self {
        Self { server: Server::new(&PROTOCOL, base_url.as_ref()), region: None }
    }

    /// Bedrock in a region such as `us-east-1`. It takes no key or identity from the environment. For a private
    /// endpoint, add a [`base_url`](Self::base_url).
    ///
    /// An unusable region is reported by the first request.
    pub fn in_region(region: impl AsRef<str>) -> Self {
        let region = region.as_ref().trim();
        if !is_region(region) {
            let problem = format!("{region:?} is not a region, such as us-east-1");
            return Self { server: Server::without_address(&PROTOCOL, &problem), region: None };
        }
        Self { region: Some(region.to_owned()), ..Self::new(format!("https://bedrock-runtime.{region}.amazonaws.com")) }
    }

    /// Bedrock in the region of `AWS_REGION`, `AWS_DEFAULT_REGION` or the AWS profile, through
    /// `AWS_ENDPOINT_URL_BEDROCK_RUNTIME` if that is set. It has the key in `AWS_BEARER_TOKEN_BEDROCK`, or else
    /// [signs in](Self::sign_in).
    pub fn from_env() -> Self {
        // Reading the profile's files never waits.
        let of_profile = || Some(ProvideRegion::region(&ProfileFileRegionProvider::new()).now_or_never()??.to_string());
        let provider = match variable("AWS_REGION").or_else(|| variable("AWS_DEFAULT_REGION")).or_else(of_profile) {
            Some(region) => Self::in_region(region),
            None => Self { server: Server::without_address(&PROTOCOL, signing::NO_REGION), region: None },
        };
        let provider =
            variable("AWS_ENDPOINT_URL_BEDROCK_RUNTIME").into_iter().fold(provider, Self::base_url).sign_in();
        variable("AWS_BEARER_TOKEN_BEDROCK").into_iter().fold(provider, Self::api_key)
    }

    /// Signs requests that have no key with this process's identity, which it finds as AWS's own tools do: in
    /// variables, a profile, single sign-on, a web identity, or the role of its container or machine. Temporary
    /// credentials are renewed as needed.
    #[must_use]
    pub fn sign_in(mut self) -> Self {
        self.server.identity = Some(Arc::new(Aws::of_process(self.region.clone())));
        self
    }
}

#[async_trait]
impl Provider for Bedrock {
    fn name(&self) -> &str {
        &self.server.name
    }

    fn has_host_key(&self) -> bool {
        self.server.has_host_key()
    }

    async fn respond(&self, mut request: ModelRequest, deltas: Deltas) -> Result<ModelReply> {
        let mut server = self.server.clone();
        let key = request.credential.as_ref().or(server.key.as_ref());
        if let Some(keys) = key.filter(|key| key.expose().trim_start().starts_with('{')) {
            let signer = Aws::of_keys(keys, self.region.clone()).map_err(|problem| server.invalid(problem))?;
            (request.credential, server.key) = (None, None);
            server.identity = Some(Arc::new(signer));
        }
        let route = format!("model/{}/converse-stream", segment(&request.model));
        let exchange = Exchange::post(&route, request::encode(&request, &server)?, &request);
        let mut reply = server.send(exchange, reply::ReplyDecoder::new(deltas)).await?;
        if Family::of(&request.model).caches_for_an_hour() {
            cache::count_writes(&mut reply.usage, &request);
        }
        check_choice(reply, &request, &server)
    }

    async fn describe(&self, request: Describe) -> Result<ModelInfo> {
        Ok(match Family::of(&request.model) {
            Family::Claude(name) => crate::catalogue::entry("anthropic", name).info.clone(),
            _ => ModelInfo::default(),
        })
    }
}
