//! [`SemDb`] and its settings.

use std::{
    collections::BTreeMap,
    fmt,
    sync::{Arc, Mutex},
    time::Duration,
};

use buffaly_core::{
    Error, Tenant,
    search::{Embedder, Reranker, SearchIndex},
    store::{Store, StoreReader},
};
use tokio::{task::AbortHandle, time::Instant};

use crate::{Progress, indexer};

/// Search over a store's sessions. Clones share one indexer, which ends with the last of them.
///
/// Each search first indexes what its sessions have added, so no result is stale, whichever process
/// wrote, redacted or purged.
#[derive(Clone, derive_more::Debug)]
#[debug("{:?}", self.parts)]
pub struct SemDb {
    pub(crate) parts: Arc<Parts>,
    _indexer: Option<Arc<Background>>,
}

pub(crate) struct Parts {
    pub(crate) source: StoreReader,
    pub(crate) index: Box<dyn SearchIndex>,
    pub(crate) embedder: Option<Box<dyn Embedder>>,
    pub(crate) reranker: Option<Box<dyn Reranker>>,
    pub(crate) tenant: Option<Tenant>,
    /// The key prefix that each profile is granted.
    pub(crate) grants: BTreeMap<String, String>,
    pub(crate) patience: Duration,
    pub(crate) listener: Box<dyn Fn(Progress) + Send + Sync>,
    /// The embedder's latest failure, and when it came.
    pub(crate) outage: Mutex<Option<(Error, Instant)>>,
}

struct Background(AbortHandle);

impl Drop for Background {
    fn drop(&mut self) {
        self.0.abort();
    }
}

impl SemDb {
    /// Begins search over a store, with an index that serves no other store.
    ///
    /// Give it a clone of the runtime's store. A store that is not `Clone` can be shared in an `Arc`.
    pub fn builder(store: impl Store, index: impl SearchIndex) -> SemDbBuilder {
        SemDbBuilder(Parts {
            source: StoreReader::new(store),
            index: Box::new(index),
            embedder: None,
            reranker: None,
            tenant: None,
            grants: BTreeMap::new(),
            patience: Duration::from_secs(10),
            listener: Box::new(drop),
            outage: Mutex::default(),
        })
    }
}

/// The settings of a [`SemDb`].
#[derive(derive_more::Debug)]
#[must_use = "nothing is indexed until `start` or `build` is called"]
#[debug("{:?}", self.0)]
pub struct SemDbBuilder(Parts);

impl SemDbBuilder {
    /// Searches by meaning too. Give every process of an index the same, or each will replace the others' vectors.
    pub fn embedder(self, embedder: impl Embedder) -> Self {
        Self(Parts { embedder: Some(Box::new(embedder)), ..self.0 })
    }

    /// Has the best hits read again beside the query, which is slower and more exact.
    pub fn reranker(self, reranker: impl Reranker) -> Self {
        Self(Parts { reranker: Some(Box::new(reranker)), ..self.0 })
    }

    /// Lets a profile's agents also reach the sessions of their own tenant whose key has this
    /// prefix; with an empty one, all. A child reaches only what its ancestors' profiles are granted too.
    ///
    /// Names are not checked, since the profile may belong to any runtime on the store: a wrong one grants nothing.
    pub fn grant(mut self, profile: impl Into<String>, key_prefix: impl Into<String>) -> Self {
        self.0.grants.insert(profile.into(), key_prefix.into());
        self
    }

    /// Indexes only this tenant in the background.
    pub fn only_tenant(self, tenant: Tenant) -> Self {
        Self(Parts { tenant: Some(tenant), ..self.0 })
    }

    /// Sets how long a search waits for each of indexing, the embedder and the reranker before it
    /// answers with a [`Caveat`](crate::Caveat); 10 seconds by default.
    pub fn patience(self, patience: Duration) -> Self {
        Self(Parts { patience, ..self.0 })
    }

    /// Reports indexing to a function, which is called often and must not block.
    pub fn on_progress(self, listener: impl Fn(Progress) + Send + Sync + 'static) -> Self {
        Self(Parts { listener: Box::new(listener), ..self.0 })
    }

    /// Starts the indexer, on the current tokio runtime.
    pub fn start(self) -> SemDb {
        let parts = Arc::new(self.0);
        let task = tokio::spawn(indexer::run(Arc::clone(&parts)));
        SemDb { parts, _indexer: Some(Arc::new(Background(task.abort_handle()))) }
    }

    /// Starts no indexer: only searches and [`update`](SemDb::update) write to the index.
    pub fn build(self) -> SemDb {
        SemDb { parts: Arc::new(self.0), _indexer: None }
    }
}

impl fmt::Debug for Parts {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let embedder = self.embedder.as_ref().map(|embedder| embedder.id());
        f.debug_struct("SemDb").field("embedder", &embedder).field("grants", &self.grants).finish_non_exhaustive()
    }
}
