//! The SQL Server store for Buffaly: any number of workers, on any number of machines, share one database.
//!
//! ```no_run
//! use buffaly_core::store::{List, Store};
//! use buffaly_sqlserver::SqlServerStore;
//!
//! # async fn run() -> buffaly_core::Result<()> {
//! let store = SqlServerStore::connect("Server=db.example.com;Database=agents;User ID=app;Password=secret").await?;
//! for row in store.list(List::new(100)).await? {
//!     println!("{} has {} entries", row.session, row.head);
//! }
//! # Ok(())
//! # }
//! ```
//!
//! The `kerberos` feature adds integrated authentication on Unix, and links the system's GSSAPI library.

mod batch;
mod builder;
mod connection;
mod error;
mod pool;
mod race;
mod schema;
mod settings;
mod sql;
mod store;
mod syntax;
mod tls;

pub use builder::SqlServerStoreBuilder;
pub use store::SqlServerStore;
