//! Opens and configures connections.

use std::{
    io,
    path::Path,
    thread,
    time::{Duration, Instant},
};

use rusqlite::{Connection, OpenFlags, config::DbConfig};

use crate::{
    error::{Fault, Outcome},
    files, schema,
    threads::Closing,
    truncation,
};

/// How long to wait for another process to finish writing.
pub(crate) const BUSY_TIMEOUT: Duration = Duration::from_secs(5);

/// SQLite's own waits grow to 100 ms, which lets a process that writes all the time starve the rest.
pub(crate) const BUSY_PAUSE: Duration = Duration::from_millis(1);

/// The log is folded into the database at 1 MiB, and cut back after a large write has stretched it.
/// Savepoints are kept in memory, so that nothing is written outside the database's folder.
const WRITER_SETTINGS: &str = "
    PRAGMA synchronous = FULL;
    PRAGMA fullfsync = ON;
    PRAGMA wal_autocheckpoint = 256;
    PRAGMA journal_size_limit = 2097152;
    PRAGMA secure_delete = ON;
    PRAGMA temp_store = MEMORY;";

/// Opens the connection that writes, with the schema up to date. A file that it refuses is left as it was.
pub(crate) fn writer(path: &Path, closing: &Closing) -> Outcome<Connection> {
    let has_log = files::size(&files::beside(path, "-wal")) > 0;
    // SQLite would take a file of one byte for an empty one.
    if !has_log && !files::size(path).is_multiple_of(512) {
        return Err(Fault::Damaged("its size is not a whole number of pages".into()));
    }
    let db = connect(path, closing)?;
    db.set_db_config(DbConfig::SQLITE_DBCONFIG_NO_CKPT_ON_CLOSE, has_log)?;
    let version = schema::identify(&db)?;
    truncation::check(&db, path)?;
    schema::check_tables(&db, version)?;
    db.set_db_config(DbConfig::SQLITE_DBCONFIG_NO_CKPT_ON_CLOSE, false)?;
    db.execute_batch(WRITER_SETTINGS)?;
    switch_to_wal(&db, path)?;
    if version < schema::VERSION {
        schema::migrate(&db)?;
    }
    Ok(db)
}

pub(crate) fn reader(path: &Path, closing: &Closing) -> Outcome<Connection> {
    let db = connect(path, closing)?;
    // Whichever connection closes last folds the log into the database, so each needs the sync settings.
    db.execute_batch("PRAGMA query_only = ON; PRAGMA fullfsync = ON; PRAGMA temp_store = MEMORY")?;
    Ok(db)
}

fn connect(path: &Path, closing: &Closing) -> Outcome<Connection> {
    let mut db =
        Connection::open_with_flags(path, OpenFlags::SQLITE_OPEN_READ_WRITE | OpenFlags::SQLITE_OPEN_NO_MUTEX)?;
    db.set_prepared_statement_cache_capacity(64);
    // Otherwise SQLite plans some cached statements anew whenever their parameters are bound.
    db.set_db_config(DbConfig::SQLITE_DBCONFIG_ENABLE_QPSG, true)?;
    let (closing, mut since) = (closing.clone(), Instant::now());
    db.busy_handler(Some(move |attempts| {
        if attempts == 0 {
            since = Instant::now();
        }
        thread::sleep(BUSY_PAUSE);
        since.elapsed() < BUSY_TIMEOUT && !closing.is_set()
    }))?;
    Ok(db)
}

/// The switch turns a read lock into a write lock, where SQLite reports a rival without waiting.
fn switch_to_wal(db: &Connection, path: &Path) -> Outcome<()> {
    let since = Instant::now();
    loop {
        match db.query_row("PRAGMA journal_mode = WAL", [], |row| row.get::<_, String>(0)).map_err(Fault::from) {
            Ok(mode) if mode == "wal" => return Ok(()),
            Ok(_) => {
                let cause = io::Error::new(io::ErrorKind::Unsupported, "it cannot have a write-ahead log");
                return Err(Fault::File(path.to_owned(), cause));
            }
            Err(fault) if fault.is_busy() && since.elapsed() < BUSY_TIMEOUT => thread::sleep(BUSY_PAUSE),
            Err(fault) => return Err(fault),
        }
    }
}
