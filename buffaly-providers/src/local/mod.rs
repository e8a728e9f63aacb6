//! Llama, Qwen2, Qwen3 and SmolLM3 instruct models that run in this process, on the CPU.
//!
//! A model is named by its hub id, as in `local:HuggingFaceTB/SmolLM3-3B`, or by a path that starts
//! with `/` or `.`. The first request downloads and loads it. A host that wants to tell its user first
//! does that beforehand:
//!
//! ```no_run
//! # async fn prepare() -> buffaly_core::Result<()> {
//! use buffaly_providers::Local;
//!
//! let local = Local::new().on_progress(|progress| eprint!("\r{} bytes", progress.done_bytes));
//! let model = local.choose_default().await?;
//! eprintln!("{} needs a download of {} MB", model.name, model.download_bytes / 1_000_000);
//! local.load(&model.name).await?;
//! # Ok(())
//! # }
//! ```

mod activity;
mod calls;
mod card;
mod choice;
mod draft;
mod engine;
mod fault;
mod folder;
mod grammar;
mod network;
mod prompt;
mod reply;
mod sampling;

use std::sync::{Arc, Mutex, PoisonError};
use std::{collections::HashMap, path::PathBuf, time::Duration};

use buffaly_core::model::{Deltas, Describe, ModelInfo, ModelReply, ModelRequest, Provider};
use buffaly_core::{Result, Secret, async_trait};
use tokio::sync::OnceCell;

pub use self::activity::{Activity, Stage};
use self::activity::{Listener, Reporter};
pub use self::choice::LocalModel;
use self::fault::{about, blocking};
use self::folder::{Folder, NEEDS};
pub use self::network::Precision;
use self::{card::Card, engine::Engine};
pub use crate::hub::Progress;
use crate::hub::{Hub, Located};

const DESCRIBE_TIMEOUT: Duration = Duration::from_secs(10);

type Slot = Arc<OnceCell<Arc<Engine>>>;

/// The provider `local`, which runs models in this process.
///
/// A model is loaded once, however many sessions ask for it, and stays in memory until the provider
/// and all its clones are dropped. It answers one request at a time, in order of arrival.
#[derive(Clone, derive_more::Debug)]
#[debug("Local {{ cache: {:?}, .. }}", self.hub.cache)]
pub struct Local {
    hub: Hub,
    precision: Option<Precision>,
    listener: Listener,
    engines: Arc<Mutex<HashMap<String, Slot>>>,
}

impl Local {
    /// A provider set up as the hub's own clients are: by `HF_HOME`, `HF_HUB_CACHE`, `HF_ENDPOINT`,
    /// `HF_TOKEN` and `HF_HUB_OFFLINE`.
    pub fn new() -> Self {
        Self { hub: Hub::from_env(), precision: None, listener: Arc::new(|_| ()), engines: Arc::default() }
    }

    /// Downloads from this hub or mirror, whatever the environment says. A token from the
    /// environment is not sent to it.
    #[must_use]
    pub fn hub(mut self, address: impl Into<String>) -> Self {
        self.hub.set_address(address.into());
        self
    }

    /// Uses only the models that are already on disk.
    #[must_use]
    pub fn offline(mut self) -> Self {
        self.hub.set_offline();
        self
    }

    /// Keeps downloads and quantized weights in this folder, which is laid out as `HF_HUB_CACHE` is.
    #[must_use]
    pub fn cache(mut self, folder: impl Into<PathBuf>) -> Self {
        self.hub.cache = Some(folder.into());
        self
    }

    /// Sets the hub's access token, for gated and private models.
    #[must_use]
    pub fn token(mut self, token: impl Into<Secret>) -> Self {
        self.hub.token = Some(token.into());
        self
    }

    /// Reports downloads to a function, which is called often and must not block.
    #[must_use]
    pub fn on_progress(mut self, listener: impl Fn(Progress) + Send + Sync + 'static) -> Self {
        self.hub.listener = Arc::new(listener);
        self
    }

    /// Reports the loading of a model and the reading of each prompt, which can take minutes on a CPU,
    /// to a function. That is called often, on the thread that does the work, and must not block.
    #[must_use]
    pub fn on_activity(mut self, listener: impl Fn(Activity) + Send + Sync + 'static) -> Self {
        self.listener = Arc::new(listener);
        self
    }

    /// Holds the models that are loaded from now on in this precision. Otherwise a model's size
    /// decides: full up to 250 million weights, 8 bits up to a billion, and 4 bits above that.
    #[must_use]
    pub fn precision(mut self, precision: Precision) -> Self {
        self.precision = Some(precision);
        self
    }

    /// Downloads and loads a model now, rather than at its first request.
    ///
    /// Dropping the future stops the download, and the next attempt goes on from there.
    pub async fn load(&self, model: &str) -> Result<()> {
        self.engine(model, None, |_| Ok(())).await.map(drop).map_err(|error| about(model, error))
    }

    async fn locate(&self, model: &str, credential: Option<&Secret>) -> Result<(Located, Card)> {
        let located = self.hub.locate(model, NEEDS, credential).await?;
        let (folder, precision) = (Folder(located.folder.clone()), self.precision);
        Ok((located, blocking(move || Card::read(&folder, precision)).await?))
    }

    /// `accept` can turn the model down before it is downloaded.
    async fn engine(
        &self,
        model: &str,
        credential: Option<&Secret>,
        accept: impl FnOnce(&Card) -> Result<()>,
    ) -> Result<Arc<Engine>> {
        let load = || async {
            let (located, card) = self.locate(model, credential).await?;
            accept(&card)?;
            self.hub.download(model, &located).await?;
            let reporter = Reporter { model: model.to_owned(), listener: Arc::clone(&self.listener) };
            Engine::load(Folder(located.folder), card, self.hub.cache.clone(), reporter).await.map(Arc::new)
        };
        self.slot(model).get_or_try_init(load).await.cloned()
    }

    fn slot(&self, model: &str) -> Slot {
        let mut engines = self.engines.lock().unwrap_or_else(PoisonError::into_inner);
        // Names that failed to load must not pile up.
        engines.retain(|_, slot| slot.initialized() || Arc::strong_count(slot) > 1);
        Arc::clone(engines.entry(model.to_owned()).or_default())
    }
}

impl Default for Local {
    fn default() -> Self {
        Self::new()
    }
}

#[async_trait]
impl Provider for Local {
    fn name(&self) -> &str {
        "local"
    }

    fn has_host_key(&self) -> bool {
        false
    }

    async fn respond(&self, request: ModelRequest, deltas: Deltas) -> Result<ModelReply> {
        let model = request.model.clone();
        let reply = async {
            let engine = self.engine(&model, request.credential.as_ref(), |card| card.chat(&request).map(drop)).await?;
            engine.respond(request, deltas).await
        };
        reply.await.map_err(|error| about(&model, error))
    }

    async fn describe(&self, request: Describe) -> Result<ModelInfo> {
        let (model, credential) = (request.model.as_str(), request.credential.as_ref());
        if let Some(engine) = self.slot(model).get() {
            return Ok(engine.card.info());
        }
        match tokio::time::timeout(DESCRIBE_TIMEOUT, self.locate(model, credential)).await {
            Ok(Ok((_, card))) => Ok(card.info()),
            Ok(Err(error)) if !error.kind().is_transient() => Err(about(model, error)),
            _ => Ok(ModelInfo::default()),
        }
    }
}
