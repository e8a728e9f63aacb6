//! The store's requests as SQL. Each function runs inside a transaction that its caller opened.

pub(crate) mod charges;
pub(crate) mod commit;
pub(crate) mod entries;
pub(crate) mod inbox;
mod lanes;
pub(crate) mod leases;
pub(crate) mod list;
pub(crate) mod sessions;
pub(crate) mod usage;

use std::{str::FromStr, time::Duration};

use buffaly_core::{Error, Seq, SessionId, Timestamp};
use rusqlite::{Connection, Params, Row};

use crate::error::{Fault, Outcome};

/// Runs statements from the connection's cache.
pub(crate) trait Sql {
    /// Gives the number of rows changed.
    fn run(&self, sql: &str, params: impl Params) -> Outcome<usize>;

    fn first<T>(&self, sql: &str, params: impl Params, map: impl FnOnce(&Row<'_>) -> Outcome<T>) -> Outcome<Option<T>>;

    fn take<T>(
        &self,
        limit: usize,
        sql: &str,
        params: impl Params,
        map: impl FnMut(&Row<'_>) -> Outcome<T>,
    ) -> Outcome<Vec<T>>;
}

impl Sql for Connection {
    fn run(&self, sql: &str, params: impl Params) -> Outcome<usize> {
        Ok(self.prepare_cached(sql)?.execute(params)?)
    }

    fn first<T>(&self, sql: &str, params: impl Params, map: impl FnOnce(&Row<'_>) -> Outcome<T>) -> Outcome<Option<T>> {
        self.prepare_cached(sql)?.query(params)?.next()?.map(map).transpose()
    }

    fn take<T>(
        &self,
        limit: usize,
        sql: &str,
        params: impl Params,
        map: impl FnMut(&Row<'_>) -> Outcome<T>,
    ) -> Outcome<Vec<T>> {
        self.prepare_cached(sql)?.query_and_then(params, map)?.take(limit).collect()
    }
}

/// Ends the open transaction, unless an error has already ended it.
pub(crate) fn roll_back(db: &Connection) {
    if !db.is_autocommit() {
        // If this fails, so does the next `BEGIN`, which reports it and comes here again.
        let _ = db.run("ROLLBACK", []);
    }
}

/// The store's clock. It is the wall clock, the only one that processes share across a reboot.
fn now() -> i64 {
    Timestamp::now().unix_millis()
}

fn later(time: i64, delay: Duration) -> i64 {
    time.saturating_add(integer(delay.as_nanos().div_ceil(1_000_000)))
}

/// SQLite's integers are signed. No row lies at the largest, so it stands for any larger bound.
fn integer(number: impl TryInto<i64>) -> i64 {
    number.try_into().unwrap_or(i64::MAX)
}

/// The tenant and the key, as parameters.
fn name(session: &SessionId) -> (&str, &str) {
    (session.tenant.as_str(), session.key.as_str())
}

fn seq(row: &Row<'_>, column: usize) -> Outcome<Seq> {
    Ok(Seq(row.get::<_, i64>(column)?.cast_unsigned()))
}

fn head(row: &Row<'_>, column: usize) -> Outcome<Seq> {
    let head: i64 = row.get(column)?;
    head.try_into().map(Seq).map_err(|_| Fault::Damaged(format!("its head is {head}")))
}

fn parsed<T: FromStr<Err = Error>>(row: &Row<'_>, column: usize) -> Outcome<T> {
    row.get::<_, String>(column)?.parse().map_err(|error: Error| Fault::Damaged(error.to_string()))
}

/// Reads a row that starts with the tenant and the key.
fn session_id(row: &Row<'_>) -> Outcome<SessionId> {
    Ok(SessionId { tenant: parsed(row, 0)?, key: parsed(row, 1)? })
}
