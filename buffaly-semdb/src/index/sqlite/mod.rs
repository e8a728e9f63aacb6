//! The embedded index: FTS5 for terms, and a scan of one-bit sketches for vectors.

mod database;
mod quantise;
mod rows;
mod sketches;
mod terms;
mod vectors;
mod write;

use std::{
    path::PathBuf,
    sync::{Arc, Mutex},
};

use buffaly_core::{
    Result, SessionId, async_trait,
    search::{
        AddVectors, Append, Filter, Nearest, Passage, PassageId, Scored, SearchIndex, Terms, Volume, VolumeId, Volumes,
    },
};
use database::{Database, Outcome};
use rusqlite::{Transaction, TransactionBehavior};

use crate::blocking;

/// An index in one SQLite file, which the processes of one machine can share.
///
/// The file is created or opened by the first request, and may be deleted whenever no process has
/// it open. A process holds 57 bytes in memory for each vector of 384 dimensions that it has searched.
#[derive(Clone, derive_more::Debug)]
#[debug("SqliteIndex({:?})", self.database.path)]
pub struct SqliteIndex {
    database: Arc<Database>,
    sketches: Arc<Mutex<sketches::Cache>>,
    /// This process's writers queue here rather than on SQLite's lock, which is polled.
    writing: Arc<tokio::sync::Mutex<()>>,
}

impl SqliteIndex {
    /// The index at this path. It must not be the store's file.
    pub fn new(path: impl Into<PathBuf>) -> Self {
        Self { database: Arc::new(Database::new(path.into())), sketches: Arc::default(), writing: Arc::default() }
    }

    /// Its file and those beside it, to keep tools away from.
    pub fn files(&self) -> Vec<PathBuf> {
        let beside = |suffix| {
            let mut path = self.database.path.clone().into_os_string();
            path.push(suffix);
            path.into()
        };
        ["", "-wal", "-shm"].map(beside).into()
    }

    async fn look<T: Send + 'static>(
        &self,
        work: impl FnOnce(&Transaction) -> Outcome<T> + Send + 'static,
    ) -> Result<T> {
        let database = Arc::clone(&self.database);
        blocking(move || database.transact(TransactionBehavior::Deferred, work)).await
    }

    async fn change<T: Send + 'static>(
        &self,
        work: impl FnOnce(&Transaction) -> Outcome<T> + Send + 'static,
    ) -> Result<T> {
        let (database, turn) = (Arc::clone(&self.database), Arc::clone(&self.writing).lock_owned().await);
        blocking(move || {
            let _turn = turn;
            buffaly_core::store::OwnFiles::write(|| database.transact(TransactionBehavior::Immediate, work))
        })
        .await
    }

    /// Erases removed volumes in short transactions, so that other writers get their turns.
    async fn erase(&self) -> Result<()> {
        while self.change(write::erase_some).await? {}
        let database = Arc::clone(&self.database);
        blocking(move || database.empty_log()).await
    }
}

#[async_trait]
impl SearchIndex for SqliteIndex {
    async fn volumes(&self, request: Volumes) -> Result<Vec<Volume>> {
        let (is_survey, cache) = (request.keys.is_none(), Arc::clone(&self.sketches));
        let listing = self.look(move |db| {
            if is_survey {
                crate::lock(&cache).forget_removed(db)?;
            }
            Ok((rows::volumes(db, &request)?, is_survey && rows::first_removed(db)?.is_some()))
        });
        let (volumes, was_interrupted) = listing.await?;
        if was_interrupted {
            self.erase().await?;
        }
        Ok(volumes)
    }

    async fn begin(&self, session: &SessionId) -> Result<Volume> {
        let session = session.clone();
        self.change(move |db| write::begin(db, &session)).await
    }

    async fn append(&self, request: Append) -> Result<()> {
        self.change(move |db| write::append(db, &request)).await
    }

    async fn add_vectors(&self, request: AddVectors) -> Result<()> {
        self.change(move |db| write::add_vectors(db, &request)).await
    }

    async fn remove(&self, volume: VolumeId) -> Result<()> {
        self.change(move |db| write::remove(db, volume)).await?;
        self.erase().await
    }

    async fn by_terms(&self, request: Terms, filter: &Filter) -> Result<Vec<Scored>> {
        let (Terms { terms, limit, .. }, filter) = (request, filter.clone());
        self.look(move |db| terms::search(db, &terms, &filter, limit)).await
    }

    async fn by_vector(&self, request: Nearest, filter: &Filter) -> Result<Vec<Scored>> {
        let (cache, filter) = (Arc::clone(&self.sketches), filter.clone());
        self.look(move |db| vectors::search(db, &cache, &request, &filter)).await
    }

    async fn read(&self, passages: &[PassageId]) -> Result<Vec<(PassageId, Passage)>> {
        let passages = passages.to_vec();
        self.look(move |db| rows::passages(db, &passages)).await
    }
}

/// Whether a filter asks about more than volumes.
fn is_narrowed(filter: &Filter) -> bool {
    !filter.kinds.is_empty() || filter.since.is_some() || filter.until.is_some()
}
