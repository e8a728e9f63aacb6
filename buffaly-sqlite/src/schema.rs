//! Recognises a database as ours, and creates or upgrades its tables.

use rusqlite::Connection;

use crate::{
    error::{Fault, Outcome},
    sql::Sql,
};

/// "BFLY" in ASCII.
const APPLICATION_ID: i32 = 0x4246_4c59;

/// The script at index `n` takes the schema from version `n` to the next. Released ones never change.
const MIGRATIONS: &[&str] = &[include_str!("schema.sql"), include_str!("schema_2.sql")];

pub(crate) const VERSION: usize = MIGRATIONS.len();

/// The tables that each migration adds, and the column that their keys begin with.
const TABLES: [(&[&str], &str); VERSION] =
    [(&["sessions", "entries", "inbox", "session_values"], "rowid"), (&["charges", "charge_sums"], "tenant")];

/// The version of a schema that this release can use, or 0 for a blank database. Writes nothing.
pub(crate) fn identify(db: &Connection) -> Outcome<usize> {
    let sql = "SELECT application_id, user_version, EXISTS (SELECT 1 FROM sqlite_schema)
               FROM pragma_application_id, pragma_user_version";
    match db.query_row(sql, [], |row| <(i32, i32, bool)>::try_from(row))? {
        (0, 0, false) => Ok(0),
        (APPLICATION_ID, version @ 1.., _) => known(version),
        _ => Err(Fault::Foreign),
    }
}

/// Brings the schema up to date. Another process may be doing the same.
pub(crate) fn migrate(db: &Connection) -> Outcome<()> {
    db.execute_batch("BEGIN IMMEDIATE")?;
    for script in MIGRATIONS.iter().skip(identify(db)?) {
        db.execute_batch(script)?;
    }
    Ok(db
        .execute_batch(&format!("PRAGMA application_id = {APPLICATION_ID}; PRAGMA user_version = {VERSION}; COMMIT"))?)
}

/// Fails if one of the tables of this version is missing or cannot be entered.
pub(crate) fn check_tables(db: &Connection, version: usize) -> Outcome<()> {
    for (tables, key) in TABLES.iter().take(version) {
        for table in *tables {
            db.query_row(&format!("SELECT max({key}) FROM {table}"), [], |_| Ok(()))?;
        }
    }
    Ok(())
}

/// Fails if a newer release has upgraded the database since it was opened.
pub(crate) fn check_version(db: &Connection) -> Outcome<()> {
    known(db.first("PRAGMA user_version", [], |row| Ok(row.get(0)?))?.unwrap_or_default()).map(drop)
}

fn known(version: i32) -> Outcome<usize> {
    usize::try_from(version).ok().filter(|version| *version <= VERSION).ok_or(Fault::Newer(version))
}
