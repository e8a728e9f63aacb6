//! Turns what went wrong into an error that names the file and the remedy.

use std::{
    io,
    path::{Path, PathBuf},
};

use buffaly_core::{Error, ErrorKind, SessionId};
use rusqlite::{ErrorCode, ffi};

use crate::schema;

pub(crate) type Outcome<T> = Result<T, Fault>;

/// A failure that does not yet know which database it is about.
#[derive(Debug)]
pub(crate) enum Fault {
    Sqlite(rusqlite::Error),
    File(PathBuf, io::Error),
    Thread(io::Error),
    Foreign,
    /// This file is no longer the one that is open.
    Replaced(PathBuf),
    Linked,
    /// A reader kept the log from being emptied.
    LogInUse,
    Newer(i32),
    Damaged(String),
    DamagedRow(SessionId, String),
    /// The store's answer to the request, complete as it is.
    Refused(Error),
}

impl From<rusqlite::Error> for Fault {
    fn from(cause: rusqlite::Error) -> Self {
        Self::Sqlite(cause)
    }
}

const FULL: &str = "free some space on its disk and try again";
const DAMAGED: &str = "it is damaged or is not a Buffaly database, so restore a backup or choose another path";
const ACCESS: &str = "check the path, and that this user may write to the file and its folder";

impl Fault {
    pub(crate) fn file(path: &Path) -> impl FnOnce(io::Error) -> Self {
        move |cause| Self::File(path.to_owned(), cause)
    }

    /// Confines a failure to read a column to the session whose row it is in.
    pub(crate) fn in_row_of(self, session: &SessionId) -> Self {
        match self {
            Self::Damaged(cause) => Self::DamagedRow(session.clone(), cause),
            Self::Sqlite(cause) => Self::DamagedRow(session.clone(), cause.to_string()),
            other => other,
        }
    }

    pub(crate) fn is_busy(&self) -> bool {
        matches!(self, Self::Sqlite(cause) if cause.sqlite_error_code() == Some(ErrorCode::DatabaseBusy))
    }

    /// `action` completes "cannot … the database".
    pub(crate) fn explain(self, action: &str, database: &Path) -> Error {
        let error = |(kind, advice): (ErrorKind, &str), cause: &str| {
            Error::new(kind, format!("cannot {action} the database {}: {cause}; {advice}", database.display()))
        };
        match self {
            Self::Refused(error) => error,
            Self::Sqlite(cause) => error(judge_sqlite(&cause), &cause.to_string()).with_source(cause),
            Self::File(path, cause) if path == database => {
                error(judge_file(&cause), &cause.to_string()).with_source(cause)
            }
            Self::File(path, cause) => {
                error(judge_file(&cause), &format!("{}: {cause}", path.display())).with_source(cause)
            }
            Self::Thread(cause) => {
                let advice = "check the limits on threads and memory, and open it again";
                error((ErrorKind::Unavailable, advice), &cause.to_string()).with_source(cause)
            }
            Self::Foreign => {
                error((ErrorKind::Corrupt, "choose another path"), "it is a SQLite file, but not a Buffaly database")
            }
            Self::Replaced(file) => {
                let cause = format!("{} was deleted, moved or replaced while it was open", file.display());
                error((ErrorKind::Corrupt, "put it back, or start this process again"), &cause)
            }
            Self::Linked => {
                let advice = "remove the other name, or make it a copy or a symbolic link";
                error(
                    (ErrorKind::Invalid, advice),
                    "the file has a second hard link, and writes under one name would be lost",
                )
            }
            Self::LogInUse => {
                let cause =
                    "it is erased from the tables, but another program's transaction keeps the old text in the log";
                error((ErrorKind::Unavailable, "end that transaction, and erase it again"), cause)
            }
            Self::Newer(version) => {
                let cause = format!("its schema is version {version}, and this release reads {}", schema::VERSION);
                error((ErrorKind::Incompatible, "upgrade to a newer release of Buffaly"), &cause)
            }
            Self::Damaged(cause) => error((ErrorKind::Corrupt, DAMAGED), &cause),
            Self::DamagedRow(session, cause) => {
                let cause = format!("the row of session {session} is damaged ({cause})");
                error((ErrorKind::Corrupt, "purge the session or restore a backup"), &cause)
            }
        }
    }
}

fn judge_sqlite(cause: &rusqlite::Error) -> (ErrorKind, &'static str) {
    // Without a code, a column held something that this store never writes.
    let Some(error) = cause.sqlite_error() else { return (ErrorKind::Corrupt, DAMAGED) };
    match error.code {
        ErrorCode::DiskFull => (ErrorKind::StorageFull, FULL),
        // SQLite's report when there is no room for the `-shm` file.
        _ if error.extended_code.get() == ffi::SQLITE_IOERR_SHMSIZE => (ErrorKind::StorageFull, FULL),
        ErrorCode::DatabaseBusy | ErrorCode::DatabaseLocked | ErrorCode::FileLockingProtocolFailed => {
            (ErrorKind::Unavailable, "try again, or end the transaction that another program has left open")
        }
        // Our statements are fixed, so a general error or a broken constraint means altered tables.
        ErrorCode::DatabaseCorrupt | ErrorCode::NotADatabase | ErrorCode::Unknown | ErrorCode::ConstraintViolation => {
            (ErrorKind::Corrupt, DAMAGED)
        }
        ErrorCode::CannotOpen | ErrorCode::ReadOnly | ErrorCode::PermissionDenied => (ErrorKind::Invalid, ACCESS),
        ErrorCode::TooBig => (ErrorKind::Invalid, "store less in one item"),
        _ => (ErrorKind::Unavailable, "check the disk and its quota, and try again"),
    }
}

fn judge_file(cause: &io::Error) -> (ErrorKind, &'static str) {
    use io::ErrorKind::*;
    match cause.kind() {
        StorageFull | QuotaExceeded => (ErrorKind::StorageFull, FULL),
        PermissionDenied | ReadOnlyFilesystem | NotFound | NotADirectory | AlreadyExists => {
            (ErrorKind::Invalid, ACCESS)
        }
        InvalidInput | InvalidFilename => (ErrorKind::Invalid, "give the path of a file, such as agents.db"),
        Unsupported => (ErrorKind::Invalid, "keep it on a local file system that has file locks"),
        _ => (ErrorKind::Unavailable, "check the disk and the limit on open files, and try again"),
    }
}
