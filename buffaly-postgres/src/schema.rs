//! The schema's name, and the script that creates or upgrades what is in it.

use buffaly_core::{Error, ErrorKind, Result};
use tokio_postgres::{
    Row,
    types::{FromSqlOwned, Type},
};

use crate::{
    connection::Connection,
    error::{Fault, Outcome},
};

/// The script at index `n` takes the schema from version `n` to the next. Released ones never change.
const MIGRATIONS: &[&str] = &[
    concat!(include_str!("migrations/1-tables.sql"), "\n", include_str!("migrations/1-functions.sql")),
    include_str!("migrations/2-ledger.sql"),
];

pub(crate) const VERSION: i32 = MIGRATIONS.len() as i32;

/// The catalogs are queried because `IF NOT EXISTS` needs the right to create even when there is nothing to do.
const OPENING: &str = "DO $migration$
BEGIN
PERFORM set_config('synchronous_commit', 'on', true);
PERFORM pg_advisory_xact_lock(hashtextextended('buffaly {channel}', 0));
IF NOT EXISTS (SELECT FROM pg_namespace WHERE nspname = '{channel}') THEN
    CREATE SCHEMA {schema};
END IF;
IF NOT EXISTS (SELECT FROM pg_tables WHERE schemaname = '{channel}' AND tablename = 'buffaly_version') THEN
    CREATE TABLE {schema}.buffaly_version (version integer PRIMARY KEY);
    INSERT INTO {schema}.buffaly_version VALUES (0);
END IF;
LOCK TABLE {schema}.buffaly_version;
";

/// A name that is safe inside any SQL quotes. It displays as a quoted identifier, and also names the channel of hints.
#[derive(Clone, Debug, derive_more::Display)]
#[display("\"{}\"", self.0)]
pub(crate) struct Schema(String);

impl Schema {
    pub(crate) fn new(name: &str) -> Result<Self> {
        let plain = name.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"_-".contains(&byte));
        if !plain || !(1..=63).contains(&name.len()) || name.starts_with("pg_") {
            let message = "the PostgreSQL schema's name must be 1 to 63 ASCII letters, digits, _ or -, and not begin \
                           with pg_";
            return Err(Error::new(ErrorKind::Invalid, message));
        }
        Ok(Self(name.into()))
    }

    pub(crate) fn name(&self) -> &str {
        &self.0
    }

    /// One statement that applies whichever migrations are missing, while its rivals wait.
    pub(crate) fn ddl(&self) -> String {
        let mut script = OPENING.to_owned();
        for (version, migration) in (1..).zip(MIGRATIONS) {
            script += &format!(
                "\nIF (SELECT version FROM {self}.buffaly_version) < {version} THEN\n\n{migration}\n\
                 UPDATE {self}.buffaly_version SET version = {version};\nEND IF;\n"
            );
        }
        script.replace("{schema}", &self.to_string()).replace("{channel}", &self.0) + "END $migration$;\n"
    }

    /// Brings the schema up to date, and only reads if it already is.
    pub(crate) async fn prepare(&self, db: &Connection) -> Outcome<()> {
        let encoding: String = only(&db.query("SHOW server_encoding", &[]).await?)?;
        if !["UTF8", "SQL_ASCII"].contains(&encoding.as_str()) {
            return Err(Fault::Encoding(encoding));
        }
        if self.version(db).await? < VERSION {
            db.script(&self.ddl()).await?;
            self.version(db).await?;
        }
        Ok(())
    }

    /// The version of a schema that this release can use, or 0 if there is none.
    async fn version(&self, db: &Connection) -> Outcome<i32> {
        let exists = "SELECT FROM pg_tables WHERE schemaname = $1 AND tablename = 'buffaly_version'";
        if db.query(exists, &[(&self.0, Type::TEXT)]).await?.is_empty() {
            return Ok(0);
        }
        match only(&db.query(&format!("SELECT max(version) FROM {self}.buffaly_version"), &[]).await?)? {
            Some(version) if version > VERSION => Err(Fault::Newer(version)),
            Some(version) => Ok(version),
            None => Err(Fault::Damaged("the table buffaly_version is empty".into())),
        }
    }
}

/// The value of a query that has one row and one column.
fn only<T: FromSqlOwned>(rows: &[Row]) -> Outcome<T> {
    Ok(rows.first().ok_or_else(|| Fault::Damaged("a query gave no row".into()))?.try_get(0)?)
}
