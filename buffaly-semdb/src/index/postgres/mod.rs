//! The index on PostgreSQL: full-text search for terms, and pgvector for vectors.

mod read;
mod transaction;
mod write;

use std::sync::Arc;

use buffaly_core::{
    Result, SessionId, async_trait,
    search::{
        AddVectors, Append, Filter, Nearest, Passage, PassageId, Scored, SearchIndex, Terms, Volume, VolumeId, Volumes,
    },
};
use buffaly_postgres::Pool;

const CONNECTIONS: usize = 4;

/// An index in a PostgreSQL database with pgvector 0.8 or later, which any number of machines can
/// share. The store may be the same database, or any other.
#[derive(Clone, derive_more::Debug)]
#[debug("PostgresIndex({:?})", self.0.place())]
pub struct PostgresIndex(Arc<Pool>);

impl PostgresIndex {
    /// The index in the database of a connection string. The first request connects, and creates the
    /// extension and the tables if they are missing.
    ///
    /// The string means what it does to the PostgreSQL store: it is a `postgres://` URL or `key=value`
    /// pairs, as in libpq, and may name a `schema`, which is `buffaly` by default. It may lead to
    /// a pooler in transaction mode.
    pub fn new(connection: &str) -> Result<Self> {
        Ok(Self(Arc::new(Pool::new(connection, CONNECTIONS)?)))
    }
}

#[async_trait]
impl SearchIndex for PostgresIndex {
    async fn volumes(&self, request: Volumes) -> Result<Vec<Volume>> {
        self.transact(move |db| Box::pin(read::volumes(db, request))).await
    }

    async fn begin(&self, session: &SessionId) -> Result<Volume> {
        let session = session.clone();
        self.transact(move |db| Box::pin(write::begin(db, session))).await
    }

    async fn append(&self, request: Append) -> Result<()> {
        self.transact(move |db| Box::pin(write::append(db, request))).await
    }

    async fn add_vectors(&self, request: AddVectors) -> Result<()> {
        let dimensions = super::dimensions(&request)?;
        self.transact(move |db| Box::pin(write::make_graph(db, dimensions))).await?;
        self.transact(move |db| Box::pin(write::add_vectors(db, request, dimensions))).await
    }

    async fn remove(&self, volume: VolumeId) -> Result<()> {
        self.transact(move |db| Box::pin(write::remove(db, volume))).await
    }

    async fn by_terms(&self, request: Terms, filter: &Filter) -> Result<Vec<Scored>> {
        let (Terms { terms, limit, .. }, filter) = (request, filter.clone());
        self.transact(move |db| Box::pin(read::by_terms(db, terms, filter, limit))).await
    }

    async fn by_vector(&self, request: Nearest, filter: &Filter) -> Result<Vec<Scored>> {
        let filter = filter.clone();
        self.transact(move |db| Box::pin(read::by_vector(db, request, filter))).await
    }

    async fn read(&self, passages: &[PassageId]) -> Result<Vec<(PassageId, Passage)>> {
        let passages = passages.to_vec();
        self.transact(move |db| Box::pin(read::passages(db, passages))).await
    }
}

/// A vector as pgvector reads it.
fn literal(vector: &[f32]) -> String {
    format!("{vector:?}")
}
