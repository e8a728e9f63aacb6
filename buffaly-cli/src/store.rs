//! Where the sessions are kept.

use std::{
    fmt,
    path::{Path, PathBuf},
    sync::Arc,
};

use buffaly_core::{Relay, Secret, store::Store};
use buffaly_postgres::PostgresStore;
use buffaly_sqlite::SqliteStore;
use buffaly_sqlserver::SqlServerStore;

use crate::{
    failure::{Failure, Result},
    paths,
};

/// A server's address may hold a password, so it is never shown.
#[derive(Clone, Debug)]
pub(crate) enum Location {
    Sqlite(PathBuf),
    Postgres(Secret),
    SqlServer(Secret),
}

/// Also a mistyped one, such as `postgres//host/db` or `me:secret@host/db`.
fn is_connection_string(text: &str) -> bool {
    let starts = ["server=", "postgres//", "postgresql//", "sqlserver//"];
    let first = text.split(['/', '\\']).next().unwrap_or_default();
    let is_drive = cfg!(windows) && first.len() == 2;
    text.contains("password=")
        || starts.iter().any(|start| text.starts_with(start))
        || (first.contains(':') && !is_drive)
}

impl fmt::Display for Location {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Sqlite(file) => write!(f, "the SQLite file {}", file.display()),
            Self::Postgres(_) => f.write_str("the PostgreSQL store"),
            Self::SqlServer(_) => f.write_str("the SQL Server store"),
        }
    }
}

impl Location {
    /// A path is relative to `folder`.
    pub(crate) fn parse(store: &str, folder: &Path) -> Result<Self> {
        const FORMS: &str = "give the path of a SQLite file, or a postgres:// or sqlserver:// address";
        match store.trim().split_once("://").map(|(scheme, _)| scheme) {
            Some("postgres" | "postgresql") => Ok(Self::Postgres(store.trim().into())),
            Some("sqlserver") => Ok(Self::SqlServer(store.trim().into())),
            Some(scheme) => Err(Failure::Usage(format!("there is no store for {scheme}:// addresses; {FORMS}"))),
            None if store.trim().is_empty() => Err(Failure::Usage(format!("the store is empty; {FORMS}"))),
            None if store.trim() == "-" => Err(Failure::Usage(format!("a store cannot be piped; {FORMS}"))),
            // Taken for a path, a connection string would put its password in a file's name.
            None if is_connection_string(&store.trim().to_lowercase()) => Err(Failure::Usage(format!(
                "the store looks like a connection string; {FORMS}. Put ./ before a file's name that has a colon"
            ))),
            None => Ok(Self::Sqlite(paths::resolve(folder, store)?)),
        }
    }

    /// The SQLite file, if it does not exist yet. Commands that only read must not create it.
    pub(crate) fn missing_file(&self) -> Option<&Path> {
        match self {
            Self::Sqlite(file) if !file.exists() => Some(file),
            _ => None,
        }
    }

    /// Whether both are plainly one store. Two addresses may still lead to the same server.
    pub(crate) fn is_same_as(&self, other: &Self) -> bool {
        match (self, other) {
            (Self::Sqlite(one), Self::Sqlite(other)) => {
                matches!((one.canonicalize(), other.canonicalize()), (Ok(one), Ok(other)) if one == other)
            }
            (Self::Postgres(one), Self::Postgres(other)) | (Self::SqlServer(one), Self::SqlServer(other)) => {
                one.expose() == other.expose()
            }
            _ => false,
        }
    }

    /// With its relay between processes, if it has one.
    pub(crate) async fn open_with_relay(&self) -> Result<(Arc<dyn Store>, Option<Arc<dyn Relay>>)> {
        let Self::Postgres(address) = self else { return Ok((self.open().await?, None)) };
        let store = PostgresStore::connect(address.expose()).await?;
        let relay = store.relay().await?;
        Ok((Arc::new(store), Some(Arc::new(relay))))
    }

    pub(crate) async fn open(&self) -> Result<Arc<dyn Store>> {
        Ok(match self {
            Self::Sqlite(file) => Arc::new(SqliteStore::open(file).await?),
            Self::Postgres(address) => Arc::new(PostgresStore::connect(address.expose()).await?),
            Self::SqlServer(address) => Arc::new(SqlServerStore::connect(address.expose()).await?),
        })
    }
}
