//! The embedded store for Buffaly: one SQLite file, shared by the processes of one machine.
//!
//! SQLite is compiled in, so there is nothing to install.
//!
//! ```
//! use buffaly_core::store::{List, Store};
//! use buffaly_sqlite::SqliteStore;
//!
//! # #[tokio::main(flavor = "current_thread")]
//! # async fn main() -> Result<(), Box<dyn std::error::Error>> {
//! # let folder = tempfile::tempdir()?;
//! let store = SqliteStore::open(folder.path().join("agents.db")).await?;
//! for row in store.list(List::new(100)).await? {
//!     println!("{} has {} entries", row.session, row.head);
//! }
//! # Ok(())
//! # }
//! ```

mod connection;
mod error;
mod files;
mod holder;
mod identity;
mod readers;
mod schema;
mod sql;
mod store;
mod threads;
mod truncation;
mod writer;

pub use store::SqliteStore;
