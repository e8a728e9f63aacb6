//! Transactions, the schema's creation, and errors.

use std::time::Duration;

use buffaly_core::{Error, ErrorKind, Result};
use buffaly_postgres::describe_error;
use futures::future::BoxFuture;
use tokio_postgres::Client;

use super::PostgresIndex;

const TIMEOUT: Duration = Duration::from_secs(60);
const VERSION: i32 = 1;

pub(super) type Outcome<T> = Result<T, Fault>;

/// A failure that does not yet name the database.
pub(super) enum Fault {
    Driver(tokio_postgres::Error),
    Other(ErrorKind, String),
    Refused(Error),
}

impl From<tokio_postgres::Error> for Fault {
    fn from(cause: tokio_postgres::Error) -> Self {
        Self::Driver(cause)
    }
}

impl PostgresIndex {
    pub(super) async fn transact<T>(&self, work: impl FnOnce(&Client) -> BoxFuture<'_, Outcome<T>>) -> Result<T> {
        let attempt = self.0.transact(|db| Box::pin(prepare(db, self.0.schema().to_owned())), work);
        let late = |_| Err(Fault::Other(ErrorKind::Unavailable, format!("no answer within {TIMEOUT:?}")));
        tokio::time::timeout(TIMEOUT, attempt).await.unwrap_or_else(late).map_err(|fault| self.explain(fault))
    }

    fn explain(&self, fault: Fault) -> Error {
        let (kind, cause) = match fault {
            Fault::Refused(error) => return error,
            Fault::Other(kind, cause) => (kind, cause),
            Fault::Driver(cause) => {
                let (kind, advice) = match cause.code().map_or("", |state| state.code()) {
                    "28000" | "28P01" | "42501" => {
                        (ErrorKind::Unauthorized, "check the user, its password and its rights")
                    }
                    "0A000" | "58P01" | "42704" => {
                        (ErrorKind::Incompatible, "install pgvector 0.8 or later on the server")
                    }
                    "53100" => (ErrorKind::StorageFull, "free some space on the server"),
                    "" if cause.to_string().contains("TLS") => {
                        (ErrorKind::Unauthorized, "check sslmode, sslrootcert and the server's certificate")
                    }
                    _ => (ErrorKind::Unavailable, "check the server and the URL, and try again"),
                };
                (kind, format!("{}; {advice}", describe_error(&cause)))
            }
        };
        Error::new(kind, format!("cannot use the search index in PostgreSQL at {}: {cause}", self.0.place()))
    }
}

/// The catalogs are asked first, since `IF NOT EXISTS` needs the right to create even when there is nothing to do.
async fn prepare(db: &Client, schema: String) -> Outcome<()> {
    let millis = TIMEOUT.as_millis();
    let sql = format!(
        r#"SET statement_timeout = {millis}; SET idle_in_transaction_session_timeout = {millis}; SET jit = off;
        DO $setup$ BEGIN
        PERFORM pg_advisory_xact_lock(hashtextextended('buffaly search', 0));
        PERFORM pg_advisory_xact_lock(hashtextextended('buffaly {schema}', 0));
        IF NOT EXISTS (SELECT FROM pg_extension WHERE extname = 'vector') THEN CREATE EXTENSION vector; END IF;
        IF NOT EXISTS (SELECT FROM pg_namespace WHERE nspname = '{schema}') THEN CREATE SCHEMA "{schema}"; END IF;
        PERFORM set_config('search_path', '"{schema}", ' || extnamespace::regnamespace, false)
            FROM pg_extension WHERE extname = 'vector';
        IF NOT EXISTS (SELECT FROM pg_tables WHERE schemaname = '{schema}' AND tablename = 'search_version') THEN
            {}
        END IF;
        END $setup$"#,
        include_str!("schema.sql")
    );
    db.batch_execute(&sql).await?;
    match db.query_one("SELECT version FROM search_version", &[]).await?.try_get(0)? {
        VERSION => Ok(()),
        other => Err(Fault::Other(ErrorKind::Incompatible, format!("it is in format {other}; name another schema"))),
    }
}
