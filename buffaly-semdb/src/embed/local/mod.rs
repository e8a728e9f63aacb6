//! BERT models that run in this process, on the CPU.

mod bert;
mod encoder;
mod kernels;

use std::{fmt, path::PathBuf, sync::Arc};

use buffaly_core::{
    Error, ErrorKind, Result, Secret, async_trait,
    search::{Embedder, Reranker},
};
use buffaly_providers::hub::Hub;
use encoder::{Encoder, Purpose, read_shape};
use tokio::sync::OnceCell;

use super::about;
use crate::{DownloadProgress, blocking};

/// A sentence-transformers model of the BERT family that runs in this process.
///
/// It is named by its hub id, or by a path that starts with `/` or `.`. The first use downloads and
/// loads it, which goes on even if that caller gives up. It is set up as the hub's own clients are:
/// by `HF_HOME`, `HF_HUB_CACHE`, `HF_ENDPOINT`, `HF_TOKEN` and `HF_HUB_OFFLINE`. Clones share the model.
#[derive(Clone, Debug)]
pub struct LocalEmbedder(Model);

/// A cross-encoder of the BERT family that runs in this process. It is named and loaded as a [`LocalEmbedder`] is.
#[derive(Clone, Debug)]
pub struct LocalReranker(Model);

#[derive(Clone, derive_more::Debug)]
#[debug("{:?}", self.name)]
struct Model {
    name: String,
    id: String,
    purpose: Purpose,
    hub: Hub,
    encoder: Arc<OnceCell<Arc<Encoder>>>,
}

macro_rules! model {
    ($type:ident, $purpose:expr, $default:literal) => {
        impl $type {
            /// The model that [`default`](Self::default) gives.
            pub const DEFAULT_MODEL: &str = $default;

            /// The model of this name.
            pub fn new(model: impl Into<String>) -> Self {
                let (name, hub) = (model.into(), Hub::from_env());
                Self(Model { id: format!("local:{name}"), name, purpose: $purpose, hub, encoder: Arc::default() })
            }

            /// Downloads from this hub or mirror, whatever the environment says. A token from the
            /// environment is not sent to it.
            #[must_use]
            pub fn hub(mut self, address: impl Into<String>) -> Self {
                self.0.hub.set_address(address.into());
                self
            }

            /// Uses the model only if it is already on disk.
            #[must_use]
            pub fn offline(mut self) -> Self {
                self.0.hub.set_offline();
                self
            }

            /// Keeps downloads in this folder, which is laid out as `HF_HUB_CACHE` is.
            #[must_use]
            pub fn cache(mut self, folder: impl Into<PathBuf>) -> Self {
                self.0.hub.cache = Some(folder.into());
                self
            }

            /// Sets the hub's access token, for gated and private models.
            #[must_use]
            pub fn token(mut self, token: impl Into<Secret>) -> Self {
                self.0.hub.token = Some(token.into());
                self
            }

            /// Reports a download to a function, which is called often and must not block.
            #[must_use]
            pub fn on_progress(mut self, listener: impl Fn(DownloadProgress) + Send + Sync + 'static) -> Self {
                self.0.hub.listener = Arc::new(listener);
                self
            }

            /// Downloads and loads the model now, rather than at its first use.
            pub async fn load(&self) -> Result<()> {
                self.0.run(|_| Ok(())).await
            }
        }

        impl Default for $type {
            fn default() -> Self {
                Self::new(Self::DEFAULT_MODEL)
            }
        }
    };
}

model!(LocalEmbedder, Purpose::Embed, "sentence-transformers/all-MiniLM-L6-v2");
model!(LocalReranker, Purpose::Rerank, "cross-encoder/ms-marco-MiniLM-L6-v2");

impl Model {
    async fn run<T: Send + 'static>(&self, work: impl FnOnce(&Encoder) -> Result<T> + Send + 'static) -> Result<T> {
        let encoder = match self.encoder.get() {
            Some(encoder) => Ok(Arc::clone(encoder)),
            None => tokio::spawn(self.clone().load()).await.unwrap_or_else(|stopped| Err(internal(stopped))),
        };
        let encoder = encoder.map_err(about(&self.name))?;
        blocking(move || work(&encoder)).await.map_err(about(&self.name))
    }

    async fn load(self) -> Result<Arc<Encoder>> {
        let load = || async {
            let located = self.hub.locate(&self.name, self.purpose.needs(), None).await?;
            let (folder, purpose) = (located.folder.clone(), self.purpose);
            // A model that cannot run here is refused before its weights are fetched.
            blocking(move || read_shape(&folder)).await?;
            self.hub.download(&self.name, &located).await?;
            blocking(move || Encoder::load(&located.folder, purpose)).await.map(Arc::new)
        };
        self.encoder.get_or_try_init(load).await.cloned()
    }
}

#[async_trait]
impl Embedder for LocalEmbedder {
    fn id(&self) -> &str {
        &self.0.id
    }

    async fn embed(&self, texts: &[String]) -> Result<Vec<Vec<f32>>> {
        let texts = texts.to_vec();
        self.0.run(move |encoder| encoder.encode(None, &texts)).await
    }
}

#[async_trait]
impl Reranker for LocalReranker {
    async fn score(&self, query: &str, texts: &[String]) -> Result<Vec<f32>> {
        let (query, texts) = (query.to_owned(), texts.to_vec());
        Ok(self.0.run(move |encoder| encoder.encode(Some(&query), &texts)).await?.concat())
    }
}

fn internal(cause: impl fmt::Display) -> Error {
    // candle appends a backtrace to its message.
    Error::new(ErrorKind::Other, format!("it failed: {}", cause.to_string().lines().next().unwrap_or_default()))
}
