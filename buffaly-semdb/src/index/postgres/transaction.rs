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

impl From<Error> for Fault {
    fn from(error: Error) -> Self {
        Self::Refused(error)
    }
}

impl PostgresIndex {
    pub(super) async fn transact<T>(&self, work: impl FnOnce(&Client) -> BoxFuture<'_, Outcome<T>>) -> Result<T> {
        let (schema, millis) = (self.0.schema(), TIMEOUT.as_millis());
        let opening = format!(
            "SET LOCAL statement_timeout = {millis}; SET LOCAL idle_in_transaction_session_timeout = {millis};
             SET LOCAL jit = off; SELECT {}",
            set_search_path(schema)
        );
        let attempt = self.0.transact(&opening, |db| Box::pin(prepare(db, schema.to_owned())), work);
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
                    _ => (ErrorKind::Unavailable, "check the server and the URL, and try again"),
                };
                (kind, format!("{}; {advice}", describe_error(&cause)))
            }
        };
        Error::new(kind, format!("cannot use the search index in PostgreSQL at {}: {cause}", self.0.place()))
    }
}

/// What follows `SELECT` to put our tables and pgvector's types in reach, until the transaction ends.
fn set_search_path(schema: &str) -> String {
    format!(
        r#"set_config('search_path', '"{schema}", ' || extnamespace::regnamespace, true)
        FROM pg_extension WHERE extname = 'vector'"#
    )
}

/// The catalogs are asked first, since `IF NOT EXISTS` needs the right to create even when there is nothing to do.
async fn prepare(db: &Client, schema: String) -> Outcome<()> {
    let sql = format!(
        r#"DO $setup$ BEGIN
        PERFORM pg_advisory_xact_lock(hashtextextended('buffaly search', 0));
        PERFORM pg_advisory_xact_lock(hashtextextended('buffaly {schema}', 0));
        IF NOT EXISTS (SELECT FROM pg_extension WHERE extname = 'vector') THEN CREATE EXTENSION vector; END IF;
        IF NOT EXISTS (SELECT FROM pg_namespace WHERE nspname = '{schema}') THEN CREATE SCHEMA "{schema}"; END IF;
        PERFORM {};
        IF NOT EXISTS (SELECT FROM pg_tables WHERE schemaname = '{schema}' AND tablename = 'search_version') THEN
            {}
        END IF;
        END $setup$"#,
        set_search_path(&schema),
        include_str!("schema.sql")
    );
    db.batch_execute(&sql).await?;
    match db.query_typed_one("SELECT version FROM search_version", &[]).await?.try_get(0)? {
        VERSION => Ok(()),
        other => Err(Fault::Other(ErrorKind::Incompatible, format!("it is in format {other}; name another schema"))),
    }
}
