//! Azure OpenAI, which speaks Responses.

mod entra;

use std::sync::Arc;

use buffaly_core::model::{Deltas, Describe, ModelInfo, ModelReply, ModelRequest, Provider};
use buffaly_core::{Result, async_trait};
use url::Url;

use crate::server::{Advice, Protocol, Server, settings};
use crate::{OpenAi, catalogue, variable};

const PROTOCOL: Protocol = Protocol {
    name: "azure",
    key_variable: "AZURE_OPENAI_API_KEY",
    key_header: None,
    headers: &[],
    advice: Advice {
        address: "The address should be the resource's endpoint, such as https://NAME.openai.azure.com.",
        unreachable: "Check the network, and that the endpoint is right.",
        model: "Check that the resource has a deployment named {model}.",
    },
};

/// An Azure OpenAI resource. A model's name is that of its deployment.
///
/// Its name is `azure`. A key, the host's or a tenant's, is an API key or a token of Microsoft Entra.
///
/// ```
/// use buffaly_providers::Azure;
///
/// let provider = Azure::new("https://contoso.openai.azure.com").sign_in();
/// ```
#[derive(Clone, Debug)]
pub struct Azure {
    server: Server,
}

settings!(Azure);

impl Azure {
    /// The resource at this endpoint, with or without `/openai/v1`. It takes no key or identity from the environment.
    ///
    /// An unusable address is reported by the first request.
    pub fn new(endpoint: impl AsRef<str>) -> Self {
        let versioned = Url::parse(endpoint.as_ref().trim()).map(|mut url| {
            let path = url.path().trim_end_matches('/');
            if !path.ends_with("/v1") {
                url.set_path(&format!("{}/openai/v1", path.strip_suffix("/openai").unwrap_or(path)));
            }
            url
        });
        Self { server: Server::new(&PROTOCOL, versioned.as_ref().map_or(endpoint.as_ref(), Url::as_str)) }
    }

    /// The resource at `AZURE_OPENAI_ENDPOINT`, with the key in `AZURE_OPENAI_API_KEY` or the token in
    /// `AZURE_OPENAI_AD_TOKEN`. Without either, it [signs in](Self::sign_in).
    pub fn from_env() -> Self {
        let unplaced = || Self { server: Server::without_address(&PROTOCOL, "AZURE_OPENAI_ENDPOINT is not set") };
        let provider = variable("AZURE_OPENAI_ENDPOINT").map_or_else(unplaced, Self::new).sign_in();
        let key = variable("AZURE_OPENAI_API_KEY").or_else(|| variable("AZURE_OPENAI_AD_TOKEN"));
        key.into_iter().fold(provider, Self::api_key)
    }

    /// Uses this process's identity in Microsoft Entra for requests that have no key: a client secret, a workload
    /// identity, a managed identity, or the user of `az` or `azd`. Its token is renewed as needed.
    #[must_use]
    pub fn sign_in(mut self) -> Self {
        self.server.identity = Some(Arc::new(entra::Entra::default()));
        self
    }
}

/// For the compactors that let the server write the summary.
impl From<Azure> for OpenAi {
    fn from(azure: Azure) -> Self {
        Self { server: azure.server }
    }
}

#[async_trait]
impl Provider for Azure {
    fn name(&self) -> &str {
        &self.server.name
    }

    fn has_host_key(&self) -> bool {
        self.server.has_host_key()
    }

    async fn respond(&self, request: ModelRequest, deltas: Deltas) -> Result<ModelReply> {
        OpenAi::from(self.clone()).respond(request, deltas).await
    }

    async fn describe(&self, request: Describe) -> Result<ModelInfo> {
        Ok(catalogue::entry("openai", &request.model).info.clone())
    }
}
