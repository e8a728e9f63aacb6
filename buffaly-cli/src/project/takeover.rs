//! Moving a `.buffaly` folder, where the first release kept a project's sessions, into the user's data folder.

use std::{
    fs::{self, File},
    io,
    path::{Path, PathBuf},
};

use buffaly_core::store;
use buffaly_sqlite::SqliteStore;

use super::{Project, create_private};
use crate::{
    failure::{Failure, Result},
    terminal::note,
};

const FOLDER: &str = ".buffaly";
const STORE: &str = "buffaly.db";
/// How the names of indexes and folders of logs begin: those beside the store, and those of a store on a server.
const BESIDE_STORE: [&str; 2] = ["buffaly.db-search", "buffaly.db-logs"];
const OF_A_SERVER: [&str; 2] = ["search.db", "logs"];

impl Project {
    /// A store that lies in the folder. It may be someone else's, with calls that they approved.
    pub(crate) fn old_store(&self) -> Option<PathBuf> {
        Some(self.folder.join(FOLDER).join(STORE)).filter(|file| file.exists())
    }

    /// The old store is removed only once the new one is on disk, so after a crash this can run again.
    pub(crate) async fn take_over_store(&self) -> Result<()> {
        let Some(old) = self.old_store() else { return Ok(()) };
        let new = self.store();
        // Closing the last connection folds the log into the file.
        let files = SqliteStore::open(&old).await?.files();
        if files.get(1).is_some_and(|log| log.exists()) {
            return Err(Failure::Failed(format!(
                "another process has {} open; end it, and run this again",
                old.display()
            )));
        }
        let failed = |cause| Failure::Failed(format!("cannot move {} to {}: {cause}", old.display(), new.display()));
        if new.exists() {
            let copied = store::copy(SqliteStore::open(&old).await?, SqliteStore::open(&new).await?, |_| {}).await?;
            if let Some((session, reason)) = copied.refused.first() {
                let (count, old) = (copied.refused.len(), old.display());
                return Err(Failure::Failed(format!("{count} sessions stay in {old}, such as {session}: {reason}")));
            }
        } else {
            self.copy_durably(&old, &new).map_err(failed)?;
        }
        fs::remove_file(&old).map_err(failed)?;
        files.iter().skip(1).for_each(|beside| _ = fs::remove_dir_all(beside));
        self.take_over(&BESIDE_STORE)?;
        note(&format!("Moved the sessions of {} to {}.", old.display(), new.display()));
        Ok(())
    }

    /// They hold sessions' text, which a later purge must find.
    pub(crate) fn take_over_logs(&self) -> Result<()> {
        self.take_over(&OF_A_SERVER)
    }

    fn take_over(&self, starts: &[&str]) -> Result<()> {
        let folder = self.folder.join(FOLDER);
        let names = || fs::read_dir(&folder).into_iter().flatten().flatten().map(|entry| entry.file_name());
        for start in starts {
            // An index fills itself, and a log of one would damage another.
            let is_spare = self.data.join(start).is_file();
            for name in names().filter(|name| name.to_string_lossy().starts_with(start)).collect::<Vec<_>>() {
                let (from, to) = (folder.join(&name), self.data.join(&name));
                let moved = if is_spare {
                    fs::remove_file(&from)
                } else {
                    create_private(&self.data).and_then(|()| move_all(&from, &to))
                };
                moved.map_err(|cause| Failure::Failed(format!("cannot move {}: {cause}", from.display())))?;
            }
        }
        if names().all(|name| name == ".gitignore") {
            let _ = fs::remove_file(folder.join(".gitignore"));
            let _ = fs::remove_dir(&folder);
        }
        Ok(())
    }

    fn copy_durably(&self, from: &Path, to: &Path) -> io::Result<()> {
        create_private(&self.data)?;
        let mut draft = tempfile::NamedTempFile::new_in(&self.data)?;
        io::copy(&mut File::open(from)?, &mut draft)?;
        draft.as_file().sync_all()?;
        draft.persist_noclobber(to)?;
        // Not every system can sync a folder.
        self.data.ancestors().take(4).for_each(|folder| _ = File::open(folder).and_then(|folder| folder.sync_all()));
        Ok(())
    }
}

/// The data folder may be on another file system. Links are left behind, since they may lead anywhere.
fn move_all(from: &Path, to: &Path) -> io::Result<()> {
    let kind = fs::symlink_metadata(from)?.file_type();
    if kind.is_dir() {
        create_private(to)?;
        for entry in fs::read_dir(from)? {
            let name = entry?.file_name();
            move_all(&from.join(&name), &to.join(&name))?;
        }
        return fs::remove_dir(from);
    } else if kind.is_file() && !to.exists() {
        fs::copy(from, to)?;
    }
    fs::remove_file(from)
}
