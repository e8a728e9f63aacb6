//! The PostgreSQL store for Buffaly: any number of workers, on any number of machines, share one database.
//!
//! ```no_run
//! use buffaly_core::store::{List, Store};
//! use buffaly_postgres::PostgresStore;
//!
//! # async fn example() -> buffaly_core::Result<()> {
//! let store = PostgresStore::connect("postgres://app@db.example.com/shop?sslrootcert=system").await?;
//! for row in store.list(List::new(100)).await? {
//!     println!("{} has {} entries", row.session, row.head);
//! }
//! # Ok(())
//! # }
//! ```

mod builder;
mod connection;
mod error;
mod hosts;
mod listen;
mod pool;
mod pooler;
mod relay;
mod schema;
mod settings;
mod sql;
mod store;
mod tls;

pub use builder::PostgresStoreBuilder;
pub use error::describe_error;
pub use pool::Pool;
pub use relay::PostgresRelay;
pub use store::PostgresStore;
