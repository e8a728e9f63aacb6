//! Ontology memory: typed entities that are found by a phrase, and the critic that learns them.

mod critic;
mod entity;
#[cfg(feature = "evaluation")]
mod evaluation;
mod evidence;
mod fact;
mod findings;
mod graph;
mod ontology;
mod recall;
mod review;
mod search;
mod secrets;
mod tools;

use std::{
    hash::{DefaultHasher, Hash, Hasher},
    sync::Arc,
};

use buffaly_actions::Matcher;
use buffaly_core::{Error, ErrorKind, SessionId, search::Embedder, tool::FnTool};
pub use critic::MemoryCritic;
pub use entity::{Entity, Evidence};
#[cfg(feature = "evaluation")]
pub use evaluation::{Evaluation, Trial};
use futures::lock::{Mutex, MutexGuard};
pub use ontology::Ontology;

/// The collection of definitions that holds entities.
const COLLECTION: &str = "memory";

/// Gives agents their memory tools, and the [`MemoryCritic`]. Hosts read and edit entities through [`Ontology`].
///
/// ```
/// use buffaly_companions::Memory;
/// use buffaly_core::Profile;
///
/// let memory = Memory::new();
/// let profile = Profile::new("ops").model("ollama:qwen3").tools(memory.tools()).context_source(memory.clone());
/// let profile = profile.companion(memory.critic());
/// ```
#[derive(Clone, Debug, Default)]
pub struct Memory {
    matcher: Matcher,
    locks: Arc<[Mutex<()>; 32]>,
}

impl Memory {
    /// Finds entities by keywords.
    pub fn new() -> Self {
        Self::default()
    }

    /// Finds them by meaning as well.
    #[must_use]
    pub fn embedder(mut self, embedder: impl Embedder) -> Self {
        self.matcher = Matcher::with_embedder(embedder);
        self
    }

    /// `find_memory {phrase}`, `remember {fact}` and `forget {name}`.
    pub fn tools(&self) -> Vec<FnTool> {
        vec![tools::find(self), tools::remember(self), tools::forget(self)]
    }

    /// The critic that keeps what each turn teaches, on the model of its source's profile.
    pub fn critic(&self) -> MemoryCritic {
        MemoryCritic::new(self)
    }

    /// The calls of one reply run side by side, and each write must be checked against the one before.
    async fn lock(&self, session: &SessionId) -> MutexGuard<'_, ()> {
        let mut hasher = DefaultHasher::new();
        session.key.as_str().hash(&mut hasher);
        self.locks[hasher.finish() as usize % self.locks.len()].lock().await
    }
}

fn invalid(message: impl Into<String>) -> Error {
    Error::new(ErrorKind::Invalid, message)
}
