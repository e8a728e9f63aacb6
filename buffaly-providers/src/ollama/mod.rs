//! Ollama's native API.
//!
//! Its Chat Completions route cannot set the window, and cuts a prompt that does not fit without
//! saying so. The native one can set the window and be told to refuse.

mod host;
mod models;
mod reply;
mod request;

use std::collections::HashMap;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use buffaly_core::model::{Deltas, Describe, ModelInfo, ModelReply, ModelRequest, Provider};
use buffaly_core::{ErrorKind, Result, async_trait};
pub use models::OllamaModel;

use crate::catalogue::PATIENCE;
use crate::server::{Advice, Exchange, Protocol, Server, settings};
use crate::variable;

const PROTOCOL: Protocol = Protocol {
    name: "ollama",
    key_variable: "OLLAMA_API_KEY, and a cloud model needs `ollama signin`",
    key_header: None,
    headers: &[],
    advice: Advice {
        address: "The address should be that of an Ollama server, without /v1, such as http://127.0.0.1:11434.",
        unreachable: "Start it with `ollama serve`, or set its address; the usual variable is OLLAMA_HOST.",
        model: "Install it with `ollama pull {model}`.",
    },
};

/// An Ollama server.
///
/// Its name is `ollama`. Clones share their connections.
///
/// Every request sets the window: the request's [`context_tokens`](ModelRequest::context_tokens),
/// or else the `num_ctx` of the model's Modelfile, or else 16,384 tokens; the last two are bounded
/// by the model's maximum. A prompt that does not fit is an error, and is never cut.
///
/// ```no_run
/// # async fn choose() -> buffaly_core::Result<()> {
/// use buffaly_providers::Ollama;
///
/// let installed = Ollama::local().models().await?;
/// let model = installed.iter().find(|model| model.tools == Some(true));
/// # Ok(())
/// # }
/// ```
#[derive(Clone, Debug)]
pub struct Ollama {
    server: Server,
    /// The default window of each model used so far. Ollama reloads a model when it changes.
    windows: Arc<Mutex<HashMap<String, u32>>>,
}

settings!(Ollama);

impl Ollama {
    /// The server at this address, such as `http://127.0.0.1:11434` or just `gpu-box`.
    ///
    /// An unusable address is reported by the first request.
    pub fn new(base_url: impl AsRef<str>) -> Self {
        Self { server: Server::new(&PROTOCOL, &Self::url(base_url.as_ref())), windows: Arc::default() }
    }

    /// The URL that [`new`](Self::new) makes of an address: `gpu-box` becomes `http://gpu-box:11434/`.
    pub fn url(address: &str) -> String {
        let is_literal = address.contains("://") || address.trim().is_empty();
        if is_literal { address.to_owned() } else { host::url(address) }
    }

    /// The URL of the [`local`](Self::local) server.
    pub fn local_url() -> String {
        host::url(&variable("OLLAMA_HOST").unwrap_or_default())
    }

    /// The server that the `ollama` command would use: `OLLAMA_HOST`, or else `127.0.0.1:11434`.
    pub fn local() -> Self {
        Self::new(Self::local_url())
    }

    /// As [`local`](Self::local), with the key in `OLLAMA_API_KEY`.
    pub fn from_env() -> Self {
        variable("OLLAMA_API_KEY").into_iter().fold(Self::local(), Self::api_key)
    }

    /// The installed models, in the server's order: the most recently changed first.
    ///
    /// It fails if the list takes over two seconds. Details that take two more are left unknown.
    pub async fn models(&self) -> Result<Vec<OllamaModel>> {
        models::list(&self.server).await
    }

    async fn chat(&self, request: &ModelRequest, window: u32, deltas: Deltas) -> Result<ModelReply> {
        let exchange = Exchange::post("api/chat", request::encode(request, window, &self.server)?, request);
        self.server.send(exchange, reply::ReplyDecoder::new(deltas)).await
    }

    fn windows(&self) -> MutexGuard<'_, HashMap<String, u32>> {
        self.windows.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

#[async_trait]
impl Provider for Ollama {
    fn name(&self) -> &str {
        &self.server.name
    }

    fn has_host_key(&self) -> bool {
        self.server.has_host_key()
    }

    async fn respond(&self, request: ModelRequest, deltas: Deltas) -> Result<ModelReply> {
        let known = request.context_tokens.or_else(|| self.windows().get(&request.model).copied());
        if let Some(window) = known {
            return self.chat(&request, window, deltas).await;
        }
        // A proxy may serve chat alone, so a failure here is for the chat request to confirm.
        let details = models::show(&self.server, &request.model, request.credential.as_ref()).await;
        let is_settled = !details.as_ref().is_err_and(|error| error.kind().is_transient());
        let window = details.unwrap_or_default().default_window();
        let reply = self.chat(&request, window, deltas).await?;
        // Only now is it certain that the model exists. One that is installed later must be asked about.
        if is_settled {
            self.windows().insert(request.model, window);
        }
        Ok(reply)
    }

    async fn describe(&self, request: Describe) -> Result<ModelInfo> {
        let (model, credential) = (request.model.as_str(), request.credential.as_ref());
        let shown = tokio::time::timeout(PATIENCE, models::show(&self.server, model, credential)).await;
        let mut info = match shown {
            Ok(Ok(details)) => {
                self.windows().insert(model.to_owned(), details.default_window());
                details.info()
            }
            Ok(Err(error)) if error.kind() == ErrorKind::NotFound => return Err(error),
            Ok(Err(error)) if !error.kind().is_transient() => models::Details::default().info(),
            _ => ModelInfo::default(),
        };
        info.pdfs = Some(false);
        Ok(info)
    }
}
