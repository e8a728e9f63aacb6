//! The file, its connections and its errors. Everything here blocks.

use std::{
    fs::{DirBuilder, File},
    io,
    path::PathBuf,
    sync::Mutex,
    time::{Duration, Instant},
};

use buffaly_core::store::OwnFiles;
use buffaly_core::{Error, ErrorKind, Result};
use rusqlite::{Connection, ErrorCode, OpenFlags, Transaction, TransactionBehavior};

use crate::lock;

/// "BUFS" in ASCII.
const APPLICATION_ID: i32 = 0x4255_4653;
const VERSION: i32 = 1;
const BUSY_TIMEOUT: Duration = Duration::from_secs(30);
const IDLE_CONNECTIONS: usize = 4;
/// A power cut may lose the last writes, which are then made again.
const SETTINGS: &str = "
    PRAGMA synchronous = NORMAL;
    PRAGMA secure_delete = ON;
    PRAGMA temp_store = MEMORY;
    PRAGMA cache_size = -32768;
    PRAGMA journal_size_limit = 8388608;";

pub(super) type Outcome<T> = Result<T, Fault>;

/// A failure that does not yet name the file.
pub(super) enum Fault {
    Sqlite(rusqlite::Error),
    File(io::Error),
    Damaged(String),
    Foreign,
    Version(i32),
    Refused(Error),
}

impl From<rusqlite::Error> for Fault {
    fn from(cause: rusqlite::Error) -> Self {
        Self::Sqlite(cause)
    }
}

pub(super) struct Database {
    pub(super) path: PathBuf,
    idle: Mutex<Vec<Connection>>,
    _own_files: OwnFiles,
}

impl Database {
    pub(super) fn new(path: PathBuf) -> Self {
        Self { _own_files: OwnFiles::declare(std::path::absolute(&path)), path, idle: Mutex::default() }
    }

    pub(super) fn transact<T>(
        &self,
        how: TransactionBehavior,
        work: impl FnOnce(&Transaction) -> Outcome<T>,
    ) -> Result<T> {
        self.with(|db| {
            let transaction = db.transaction_with_behavior(how)?;
            let result = work(&transaction)?;
            transaction.commit()?;
            Ok(result)
        })
    }

    /// The log still holds the pages as they were before an erasure.
    pub(super) fn empty_log(&self) -> Result<()> {
        let checkpoint =
            |db: &mut Connection| Ok(db.query_row("PRAGMA wal_checkpoint(TRUNCATE)", [], |row| row.get(0))?);
        if OwnFiles::write(|| self.with(checkpoint))? {
            let (path, advice) = (self.path.display(), "end that transaction, and erase it again");
            let message =
                format!("another program's transaction keeps erased text in the log of the index {path}; {advice}");
            return Err(Error::new(ErrorKind::Unavailable, message));
        }
        Ok(())
    }

    fn with<T>(&self, work: impl FnOnce(&mut Connection) -> Outcome<T>) -> Result<T> {
        let idle = lock(&self.idle).pop();
        let mut db = idle.map_or_else(|| self.connect(), Ok).map_err(|fault| self.explain(fault))?;
        let result = work(&mut db).map_err(|fault| self.explain(fault));
        let mut idle = lock(&self.idle);
        if idle.len() < IDLE_CONNECTIONS {
            idle.push(db);
        }
        result
    }

    fn connect(&self) -> Outcome<Connection> {
        self.create().map_err(Fault::File)?;
        let flags = OpenFlags::SQLITE_OPEN_READ_WRITE | OpenFlags::SQLITE_OPEN_NO_MUTEX;
        // An absolute path is never taken for `:memory:` or a URI.
        let mut db = Connection::open_with_flags(std::path::absolute(&self.path).map_err(Fault::File)?, flags)?;
        let mut since = Instant::now();
        // SQLite's own pauses grow, so that a process that writes all the time would starve the rest.
        db.busy_handler(Some(move |attempts| {
            if attempts == 0 {
                since = Instant::now();
            }
            std::thread::sleep(Duration::from_millis(1));
            since.elapsed() < BUSY_TIMEOUT
        }))?;
        db.set_prepared_statement_cache_capacity(32);
        db.execute_batch(SETTINGS)?;
        if is_blank(&db)? {
            use_log(&db)?;
            let creation = db.transaction_with_behavior(TransactionBehavior::Immediate)?;
            if is_blank(&creation)? {
                creation.execute_batch(include_str!("schema.sql"))?;
                creation.pragma_update(None, "application_id", APPLICATION_ID)?;
                creation.pragma_update(None, "user_version", VERSION)?;
            }
            creation.commit()?;
        }
        Ok(db)
    }

    /// Makes the file private to the user, as the store is.
    fn create(&self) -> io::Result<()> {
        // Closing any handle of a file drops this process's locks on it, SQLite's included.
        static CREATING: Mutex<()> = Mutex::new(());
        let _alone = lock(&CREATING);
        if self.path.exists() {
            return Ok(());
        }
        let (mut folder, mut file) = (DirBuilder::new(), File::options());
        #[cfg(unix)]
        {
            std::os::unix::fs::DirBuilderExt::mode(&mut folder, 0o700);
            std::os::unix::fs::OpenOptionsExt::mode(&mut file, 0o600);
        }
        self.path.parent().map_or(Ok(()), |parent| folder.recursive(true).create(parent))?;
        file.append(true).create(true).open(&self.path).map(drop)
    }

    fn explain(&self, fault: Fault) -> Error {
        const DELETE: &str = "delete it while nothing runs, and it will be built again";
        let error = |kind, cause: &dyn std::fmt::Display, advice: &str| {
            Error::new(kind, format!("cannot use the search index {}: {cause}; {advice}", self.path.display()))
        };
        match fault {
            Fault::Refused(error) => error,
            Fault::File(cause) => error(ErrorKind::Other, &cause, "check the path and its permissions"),
            Fault::Damaged(cause) => error(ErrorKind::Corrupt, &cause, DELETE),
            Fault::Foreign => {
                error(ErrorKind::Invalid, &"it is some other database", "give the index a file of its own")
            }
            Fault::Version(version) => error(ErrorKind::Incompatible, &format!("it is in format {version}"), DELETE),
            Fault::Sqlite(cause) => {
                let (kind, advice) = match cause.sqlite_error_code() {
                    Some(ErrorCode::DatabaseBusy | ErrorCode::DatabaseLocked) => (ErrorKind::Unavailable, "try again"),
                    Some(ErrorCode::DiskFull) => (ErrorKind::StorageFull, "free some space"),
                    Some(ErrorCode::DatabaseCorrupt | ErrorCode::NotADatabase | ErrorCode::Unknown) | None => {
                        (ErrorKind::Corrupt, DELETE)
                    }
                    _ => (ErrorKind::Other, "check the path, its permissions and its disk"),
                };
                error(kind, &cause, advice).with_source(cause)
            }
        }
    }
}

/// Whether a file has nothing in it yet. One that is not ours is refused.
fn is_blank(db: &Connection) -> Outcome<bool> {
    let sql = "SELECT application_id, user_version, (SELECT count(*) FROM sqlite_schema)
               FROM pragma_application_id, pragma_user_version";
    match db.query_row(sql, [], |row| Ok((row.get(0)?, row.get(1)?, row.get(2)?)))? {
        (0, 0, 0) => Ok(true),
        (APPLICATION_ID, VERSION, _) => Ok(false),
        (APPLICATION_ID, version, _) => Err(Fault::Version(version)),
        _ => Err(Fault::Foreign),
    }
}

/// SQLite reports a rival to this switch without waiting for it.
fn use_log(db: &Connection) -> Outcome<()> {
    let since = Instant::now();
    loop {
        match db.query_row("PRAGMA journal_mode = WAL", [], |_| Ok(())) {
            Err(error)
                if error.sqlite_error_code() == Some(ErrorCode::DatabaseBusy) && since.elapsed() < BUSY_TIMEOUT =>
            {
                std::thread::sleep(Duration::from_millis(1));
            }
            switched => return Ok(switched?),
        }
    }
}
