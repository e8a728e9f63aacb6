//! Makes sure that the open database is the file that its path names, and has no other name.
//!
//! On Unix, writes to a deleted file succeed and are lost. Two names of one file get a log each, and each loses what the
//! other writes. Windows allows neither while the file is open.

use std::path::{Path, PathBuf};

use crate::{
    error::{Fault, Outcome},
    files,
};

/// The database and its log, each with its device and its number there.
#[derive(Clone)]
pub(crate) struct Identity([(PathBuf, Option<(u64, u64)>); 2]);

impl Identity {
    /// A connection must be open, which keeps the log in place.
    pub(crate) fn of(database: &Path) -> Self {
        Self([database.to_owned(), files::beside(database, "-wal")].map(|path| {
            let number = number(&path);
            (path, number)
        }))
    }

    pub(crate) fn check(&self) -> Outcome<()> {
        match self.0.iter().find(|(path, known)| known.is_some() && number(path) != *known) {
            Some((path, _)) => Err(Fault::Replaced(path.clone())),
            None => Ok(()),
        }
    }
}

#[cfg(unix)]
fn number(path: &Path) -> Option<(u64, u64)> {
    use std::os::unix::fs::MetadataExt;
    std::fs::metadata(path).ok().map(|found| (found.dev(), found.ino()))
}

#[cfg(not(unix))]
fn number(_: &Path) -> Option<(u64, u64)> {
    None
}

pub(crate) fn require_one_name(database: &Path) -> Outcome<()> {
    #[cfg(unix)]
    if std::fs::metadata(database).is_ok_and(|found| std::os::unix::fs::MetadataExt::nlink(&found) > 1) {
        return Err(Fault::Linked);
    }
    Ok(())
}
