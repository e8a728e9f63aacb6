//! The files in which this process keeps sessions.

use std::path::PathBuf;
use std::sync::{Arc, Mutex, PoisonError, RwLock, Weak};

use crate::base::lock;

static DECLARED: Mutex<Vec<Weak<[PathBuf]>>> = Mutex::new(Vec::new());
static WRITING: RwLock<()> = RwLock::new(());

/// Declares files and folders that hold sessions, so that no file tool of this process reaches them. A store, an index
/// or a log keeps one for as long as it is open.
///
/// The list belongs to the process, and so also holds through a wrapper around a store, and across runtimes.
#[derive(Clone, Debug)]
pub struct OwnFiles(#[allow(dead_code, reason = "it keeps the declaration alive")] Arc<[PathBuf]>);

impl OwnFiles {
    /// Declares these absolute paths, until the last clone is dropped.
    #[must_use = "the declaration ends when this is dropped"]
    pub fn declare(paths: impl IntoIterator<Item = PathBuf>) -> Self {
        let (paths, mut declared) = (paths.into_iter().collect(), lock(&DECLARED));
        declared.retain(|other| other.strong_count() > 0);
        declared.push(Arc::downgrade(&paths));
        Self(paths)
    }

    /// Every path that is declared now.
    pub fn all() -> Vec<PathBuf> {
        lock(&DECLARED).iter().filter_map(Weak::upgrade).flat_map(|paths| paths.to_vec()).collect()
    }

    /// For a store or an index: does work that holds a lock which other processes wait for.
    pub fn write<T>(work: impl FnOnce() -> T) -> T {
        let _writing = WRITING.read().unwrap_or_else(PoisonError::into_inner);
        work()
    }

    /// Blocks until this process holds no such lock, and takes none during `work`. A host that suspends itself, as on
    /// Ctrl-Z, does that in here, or every other process of the store would wait for it.
    pub fn between_writes<T>(work: impl FnOnce() -> T) -> T {
        let _alone = WRITING.write().unwrap_or_else(PoisonError::into_inner);
        work()
    }
}
