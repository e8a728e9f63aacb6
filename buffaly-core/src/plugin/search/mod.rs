//! What search is made of: an [`Embedder`], a [`SearchIndex`] and perhaps a [`Reranker`].
//!
//! `buffaly-semdb` has ready-made ones, the indexer that fills an index from a [`StoreReader`](crate::store::StoreReader), the
//! agent's tools, and a conformance suite for indexes.

mod index;
mod request;

use async_trait::async_trait;
pub use index::{Kind, Passage, PassageId, Scored, SearchIndex, Volume, VolumeId};
pub use request::{AddVectors, Append, Filter, Nearest, Terms, Volumes};

use crate::base::Result;

/// Turns texts into vectors that lie close together when the texts mean the same.
#[async_trait]
#[auto_impl::auto_impl(Arc)]
pub trait Embedder: Send + Sync + 'static {
    /// Names the model and whatever else changes its vectors. Vectors of different ids are never compared.
    fn id(&self) -> &str;

    /// One vector for each text, in order, all of one length. A text that is too long is cut.
    ///
    /// One that costs anything reports that through [`count_usage`](crate::count_usage).
    async fn embed(&self, texts: &[String]) -> Result<Vec<Vec<f32>>>;

    /// The same for a query, which some models want marked as one.
    async fn embed_query(&self, query: &str) -> Result<Vec<f32>> {
        Ok(self.embed(&[query.to_owned()]).await?.pop().unwrap_or_default())
    }
}

/// Judges how well texts answer a query, by reading both together.
#[async_trait]
#[auto_impl::auto_impl(Arc)]
pub trait Reranker: Send + Sync + 'static {
    /// One score for each text, in order. Higher is better.
    async fn score(&self, query: &str, texts: &[String]) -> Result<Vec<f32>>;
}
