//! Search over everything that agents did: messages, calls, results, plans, tasks, files and artifacts.
//!
//! A [`SemDb`] keeps an index up with a store, searches it by keyword and by meaning, and gives
//! agents tools for both searching and reading. As a context source it recalls what bears on a message, unasked.
//!
//! ```
//! use buffaly_core::testing::{ScriptedProvider, Step};
//! use buffaly_core::{Profile, Runtime, store::MemoryStore};
//! use buffaly_semdb::{Query, SemDb, Sessions, SqliteIndex};
//!
//! # #[tokio::main(flavor = "current_thread")]
//! # async fn main() -> buffaly_core::Result<()> {
//! # let folder = tempfile::tempdir().unwrap();
//! # let path = folder.path().join("search.db");
//! let store = MemoryStore::new();
//! let semdb = SemDb::builder(store.clone(), SqliteIndex::new(path)).start();
//! let runtime = Runtime::builder(store)
//!     .provider(ScriptedProvider::new([Step::say("Staging listens on port 8417.")]))
//!     .profile(Profile::new("ops").model("scripted:any").tools(semdb.tools()).context_source(semdb.clone()))
//!     .start()
//!     .await?;
//! let session = runtime.session("Client B", "ops").await?;
//! session.send("Look at the servers.").await?;
//!
//! let found = semdb.search(&Sessions::one(session.id()), &Query::new("which port?")).await?;
//! assert_eq!(found.hits[0].text, "Staging listens on port 8417.");
//! # Ok(())
//! # }
//! ```
//!
//! | Feature | Adds |
//! |---|---|
//! | `sqlite` (default) | `SqliteIndex`, which needs no server |
//! | `postgres` | `PostgresIndex`, for workers on many machines |
//! | `remote` | `RemoteEmbedder`, for OpenAI-compatible and Ollama servers |
//! | `local` | `LocalEmbedder` and `LocalReranker`, which run in this process |
//! | `testing` | `index_conformance!` |

#![cfg_attr(docsrs, feature(doc_cfg))]

mod activity;
#[cfg(any(feature = "local", feature = "remote"))]
mod embed;
#[cfg(any(feature = "sqlite", feature = "postgres"))]
mod index;
mod indexer;
mod query;
mod rank;
mod recall;
mod relevance;
mod search;
mod semdb;
mod sessions;
#[cfg(any(feature = "sqlite", feature = "local"))]
mod simd;
#[cfg(feature = "testing")]
pub mod testing;
mod text;
mod time;
mod tools;

pub use activity::{Activity, ActivityKind, ActivityQuery, Place};
#[cfg(feature = "local")]
#[doc(inline)]
pub use buffaly_providers::hub::Progress as DownloadProgress;
#[cfg(feature = "local")]
pub use embed::local::{LocalEmbedder, LocalReranker};
#[cfg(feature = "remote")]
pub use embed::remote::RemoteEmbedder;
#[cfg(feature = "postgres")]
pub use index::postgres::PostgresIndex;
#[cfg(feature = "sqlite")]
pub use index::sqlite::SqliteIndex;
pub use indexer::Progress;
pub use query::{Caveat, Found, Hit, Query};
pub use semdb::{SemDb, SemDbBuilder};
pub use sessions::Sessions;
pub use time::Times;

/// No lock here guards an invariant that a panic could leave half kept.
fn lock<T>(mutex: &std::sync::Mutex<T>) -> std::sync::MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(std::sync::PoisonError::into_inner)
}

/// Runs work that blocks, off the async threads.
async fn blocking<T: Send + 'static>(
    work: impl FnOnce() -> buffaly_core::Result<T> + Send + 'static,
) -> buffaly_core::Result<T> {
    let stopped = |cause| buffaly_core::Error::new(buffaly_core::ErrorKind::Other, format!("search stopped: {cause}"));
    tokio::task::spawn_blocking(work).await.map_err(stopped)?
}
