//! Vertex AI, which serves Gemini and Claude, each in its own protocol.

mod google;

use std::sync::Arc;

use buffaly_core::model::{Deltas, Describe, ModelInfo, ModelReply, ModelRequest, Provider};
use buffaly_core::{Result, async_trait};
use serde_json::Value;

use super::is_region;
use crate::server::{Advice, Protocol, Server, segment, settings};
use crate::{anthropic, catalogue, gemini, variable};

const PROTOCOL: Protocol = Protocol {
    name: "vertex",
    key_variable: "GOOGLE_OAUTH_ACCESS_TOKEN",
    key_header: None,
    headers: &[],
    advice: Advice {
        address: "The address should be that of Vertex AI, without /v1, such as https://aiplatform.googleapis.com.",
        unreachable: "Check the network, and that the location is right.",
        model: "Check the model's name, that the project has enabled it, and that the location serves it.",
    },
};
const NO_PLACE: &str = "it needs a project and a location. Set GOOGLE_CLOUD_PROJECT and GOOGLE_CLOUD_LOCATION";

/// Gemini and Claude in a project of Google Cloud. A model is Claude if its name begins with `claude`.
///
/// Its name is `vertex`. A key, the host's or a tenant's, is an OAuth access token.
///
/// ```
/// use buffaly_providers::Vertex;
///
/// let provider = Vertex::in_project("contoso", "europe-west1").sign_in();
/// ```
#[derive(Clone, Debug)]
pub struct Vertex {
    server: Server,
    /// The project and the location.
    place: Option<(String, String)>,
}

settings!(Vertex, place);

impl Vertex {
    /// It is private because an address is not enough: a route names the project too.
    fn new(base_url: impl AsRef<str>) -> Self {
        Self { server: Server::new(&PROTOCOL, base_url.as_ref()), place: None }
    }

    /// The project with this id, at a location such as `us-east5`, `eu` or `global`. It takes no key or identity from
    /// the environment. For a private endpoint, add a [`base_url`](Self::base_url), without `/v1`.
    ///
    /// An unusable location is reported by the first request.
    pub fn in_project(project: impl AsRef<str>, location: impl AsRef<str>) -> Self {
        let (project, location) = (project.as_ref().trim(), location.as_ref().trim());
        let server = match location {
            "global" => Server::new(&PROTOCOL, "https://aiplatform.googleapis.com"),
            "us" | "eu" => Server::new(&PROTOCOL, &format!("https://aiplatform.{location}.rep.googleapis.com")),
            _ if is_region(location) => {
                Server::new(&PROTOCOL, &format!("https://{location}-aiplatform.googleapis.com"))
            }
            _ => Server::without_address(&PROTOCOL, &format!("{location:?} is not a location, such as us-east5")),
        };
        Self { server, place: Some((project.to_owned(), location.to_owned())) }
    }

    /// The project in `GOOGLE_CLOUD_PROJECT` at `GOOGLE_CLOUD_LOCATION`, through `GOOGLE_VERTEX_BASE_URL` if that is
    /// set. It has the token in `GOOGLE_OAUTH_ACCESS_TOKEN`, or else [signs in](Self::sign_in).
    pub fn from_env() -> Self {
        let provider = match variable("GOOGLE_CLOUD_PROJECT").zip(variable("GOOGLE_CLOUD_LOCATION")) {
            Some((project, location)) => Self::in_project(project, location),
            None => Self { server: Server::without_address(&PROTOCOL, NO_PLACE), place: None },
        };
        let provider = variable("GOOGLE_VERTEX_BASE_URL").into_iter().fold(provider.sign_in(), Self::base_url);
        variable("GOOGLE_OAUTH_ACCESS_TOKEN").into_iter().fold(provider, Self::api_key)
    }

    /// Uses Google's application default credentials for requests that have no key. Their token is renewed as needed.
    ///
    /// Google's crate needs a process-wide rustls `CryptoProvider`. If there is none at the first sign-in, ring is installed.
    #[must_use]
    pub fn sign_in(mut self) -> Self {
        self.server.identity = Some(Arc::new(google::Google::default()));
        self
    }

    /// The route of a model, up to its method.
    fn route(&self, version: &str, publisher: &str, model: &str) -> Result<String> {
        let (project, location) = self.place.as_ref().ok_or_else(|| self.server.invalid(&format!("{NO_PLACE}.")))?;
        let [project, location, model] = [project.as_str(), location, model].map(segment);
        let model = model.replace("%40", "@");
        Ok(format!("{version}/projects/{project}/locations/{location}/publishers/{publisher}/models/{model}"))
    }
}

fn is_claude(model: &str) -> bool {
    model.starts_with("claude")
}

#[async_trait]
impl Provider for Vertex {
    fn name(&self) -> &str {
        &self.server.name
    }

    fn has_host_key(&self) -> bool {
        self.server.has_host_key()
    }

    async fn respond(&self, mut request: ModelRequest, deltas: Deltas) -> Result<ModelReply> {
        if !is_claude(&request.model) {
            let route = self.route("v1beta1", "google", &request.model)?;
            return gemini::respond(&self.server, &route, request, deltas).await;
        }
        let route = self.route("v1", "anthropic", &request.model)? + ":streamRawPredict";
        // The route names the model, and the body the version.
        let extra = &mut request.options.extra;
        extra.entry("model").or_insert(Value::Null);
        extra.entry("anthropic_version").or_insert("vertex-2023-10-16".into());
        anthropic::respond(&self.server, &route, request, deltas).await
    }

    async fn describe(&self, request: Describe) -> Result<ModelInfo> {
        let vendor = if is_claude(&request.model) { "anthropic" } else { "gemini" };
        Ok(catalogue::entry(vendor, &request.model).info.clone())
    }
}
