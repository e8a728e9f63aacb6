//! Downloads from the model hub, into a cache on disk that is shared with the hub's own clients.

mod cache;
mod client;
mod download;
pub(crate) mod fault;
mod located;
mod source;

use std::path::{Path, PathBuf};
use std::{env, sync::Arc};

use buffaly_core::{Error, ErrorKind, Result, Secret};
use tokio::sync::OnceCell;

pub use self::located::Located;
pub(crate) use self::source::is_plain;
use self::{cache::Cache, client::Client, fault::invalid, source::Source};

/// How far the download of a model has come. Bytes that were on disk beforehand are not counted.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub struct Progress<'a> {
    /// The model's hub id.
    pub model: &'a str,
    /// The bytes downloaded. In the last report of a download that succeeds, this is the total.
    pub done_bytes: u64,
    /// The bytes to download in all.
    pub total_bytes: u64,
}

/// The hub and its cache. [`locate`](Self::locate) a model, check its settings, and then [`download`](Self::download) it.
#[derive(Clone)]
pub struct Hub {
    /// The folder of downloads, laid out as `HF_HUB_CACHE` is.
    pub cache: Option<PathBuf>,
    /// An access token in place of the environment's.
    pub token: Option<Secret>,
    /// Gets the progress of downloads. It is called often, and must not block.
    pub listener: Arc<dyn Fn(Progress) + Send + Sync>,
    /// `None` when offline.
    address: Option<String>,
    env_token: Option<Secret>,
    /// Where the hub's own clients keep the token after a login.
    token_file: Option<PathBuf>,
    http: Arc<OnceCell<reqwest::Client>>,
}

/// The files that a kind of model has, beside its `config.json`.
#[derive(Clone, Copy)]
pub struct Needs {
    /// Small files that are fetched first, if the model has them.
    pub settings: &'static [&'static str],
    /// Those of the settings without which a model would run, but wrongly. Another client may have fetched only
    /// the rest, so unless the cache knows of them the hub is asked, and offline the model is refused.
    pub decisive: &'static [&'static str],
    /// The files that are needed to run the model in a folder, and are not there. It may block.
    pub missing: fn(&Path) -> Result<Vec<String>>,
}

impl Hub {
    /// Reads `HF_HOME`, `HF_HUB_CACHE`, `HF_ENDPOINT`, `HF_TOKEN` and `HF_HUB_OFFLINE`, as the hub's own clients do.
    pub fn from_env() -> Self {
        let text = |name| env::var(name).ok().filter(|value| !value.is_empty());
        let path = |name| env::var_os(name).filter(|value| !value.is_empty()).map(PathBuf::from);
        let caches = path("XDG_CACHE_HOME").or_else(|| Some(env::home_dir()?.join(".cache")));
        let home = path("HF_HOME").or_else(|| Some(caches?.join("huggingface")));
        let offline =
            text("HF_HUB_OFFLINE").is_some_and(|on| ["1", "on", "true", "yes"].contains(&&*on.to_lowercase()));
        Self {
            address: (!offline).then(|| text("HF_ENDPOINT").unwrap_or_else(|| "https://huggingface.co".to_owned())),
            cache: path("HF_HUB_CACHE").or_else(|| Some(home.as_ref()?.join("hub"))),
            token: None,
            listener: Arc::new(|_| ()),
            env_token: text("HF_TOKEN").map(Secret::from),
            token_file: home.map(|home| home.join("token")),
            http: Arc::default(),
        }
    }

    /// Downloads from this hub or mirror. The environment's token is not sent to it.
    pub fn set_address(&mut self, address: String) {
        (self.address, self.env_token, self.token_file, self.http) = (Some(address), None, None, Arc::default());
    }

    /// Uses only the models that are already on disk.
    pub fn set_offline(&mut self) {
        self.address = None;
    }

    /// Finds a model by its hub id or its path. One that is whole on disk causes no request.
    pub async fn locate(&self, model: &str, needs: Needs, credential: Option<&Secret>) -> Result<Located> {
        let repository = match Source::parse(model)? {
            Source::Folder(folder) => return Located::whole(folder, needs).await,
            Source::Hub(repository) => repository,
        };
        let root = self.cache.as_ref().ok_or_else(|| invalid("there is no home folder to keep it in; set HF_HOME"))?;
        let cache = Cache::new(root, &repository);
        let mut revision = repository.revision.clone();
        if let Some(commit) = cache.current().await
            && let Ok(located) = Located::whole(cache.snapshot(&commit), needs).await
        {
            let Some(name) = cache.first_unknown(&commit, needs.decisive).await else { return Ok(located) };
            if self.address.is_none() {
                let reason = format!("it was fetched without {name}, and downloads are off; load it once while online");
                return Err(Error::new(ErrorKind::NotFound, reason));
            }
            // The hub may have moved on, and a model that is in use must keep its weights.
            revision = commit;
        }
        let Some(address) = &self.address else {
            let reason = format!("it is not in {}, and downloads are off; fetch it once while online", root.display());
            return Err(Error::new(ErrorKind::NotFound, reason));
        };
        let client = Client::new(address, &repository, self.token(credential).await, &self.http).await?;
        Located::survey(client, cache, &revision, needs).await
    }

    /// Downloads what a model still lacks, and reports that under its name.
    pub async fn download(&self, model: &str, located: &Located) -> Result<()> {
        located.download(|done_bytes, total_bytes| (self.listener)(Progress { model, done_bytes, total_bytes })).await
    }

    async fn token(&self, credential: Option<&Secret>) -> Option<Secret> {
        if let Some(token) = credential.or(self.token.as_ref()).or(self.env_token.as_ref()) {
            return Some(token.clone());
        }
        let saved = tokio::fs::read_to_string(self.token_file.as_ref()?).await.ok()?;
        Some(saved.trim()).filter(|token| !token.is_empty()).map(Secret::from)
    }
}
