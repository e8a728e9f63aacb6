//! Changes several files so that a failure or a crash leaves all of them changed, or none.
//!
//! 1. The journal, a file in the workspace's top folder, lists the steps. Its lock says that its writer is alive.
//! 2. Each new content goes to a draft beside its file.
//! 3. Each file gets a second name as a backup, and its draft is renamed over it.
//! 4. The journal is marked as done. Then the backups are removed, and the journal last.
//!
//! Whoever finds a journal with no writer [puts things right](super::recover).

use std::{
    ffi::OsStr,
    io::{self, Read, Write},
    path::PathBuf,
    time::Duration,
};

use buffaly_core::tool::ToolError;
use cap_fs_ext::{FollowSymlinks, MetadataExt, OpenOptionsFollowExt, OpenOptionsSyncExt};
use cap_std::fs::{Dir, OpenOptions};
use serde::{Deserialize, Serialize};
use sha2::{Digest as _, Sha256};

use super::{plan::Change, recover, unchanged};
use crate::{
    confine::{self, PATCH_FILES, Place, Scope},
    files::{atomic, edit},
};

pub(super) const DONE: &str = "\ndone\n";
const LOCK_POLL: Duration = Duration::from_millis(5);

type Digest = [u8; 32];

#[derive(Serialize, Deserialize)]
pub(super) struct Step {
    pub(super) path: PathBuf,
    /// Tells its draft and its backup from all others.
    id: u64,
    pub(super) before: Option<Digest>,
    pub(super) after: Option<Digest>,
    /// How many of the folders above it are made for it.
    pub(super) new_folders: usize,
}

impl Step {
    fn of(scope: &Scope, change: &Change) -> Self {
        let [before, after] = [&change.before, &change.after].map(|bytes| bytes.as_deref().map(digest));
        let new_folders = change.place.folders().take_while(|folder| scope.metadata(folder).is_err()).count();
        Self { path: change.place.path().into(), id: atomic::random(), before, after, new_folders }
    }

    pub(super) fn draft(&self) -> String {
        format!("{PATCH_FILES}-{:016x}.new", self.id)
    }

    pub(super) fn backup(&self) -> String {
        format!("{PATCH_FILES}-{:016x}.old", self.id)
    }
}

pub(super) fn apply(scope: &Scope, changes: &[Change]) -> Result<(), ToolError> {
    let mut changes: Vec<_> = changes.iter().collect();
    // Recovery does not touch a file that needs a person. It never has to for the last step, which completes the patch.
    changes.sort_by_cached_key(|change| scope.needs_a_person(&change.place));
    let steps: Vec<_> = changes.iter().map(|change| Step::of(scope, change)).collect();
    let mut journal = Journal::create(scope)?;
    let outcome = journal.record(&steps).map_err(unwritable).and_then(|()| make(scope, &changes, &steps));
    let steps = changes.iter().map(|change| &change.place).zip(&steps);
    if let Err(cause) = outcome {
        return Err(match recover::undo(scope, steps, |_| true).and_then(|left| journal.remove().map(|()| left)) {
            Ok(left) if left.is_empty() => unchanged(cause),
            Ok(left) => ToolError::uncertain(format!("{cause} {}", recover::except(&left))),
            Err(error) => ToolError::uncertain(format!(
                "{cause} Undoing the rest of the patch failed too: {error}. The next call of a file tool tries again."
            )),
        });
    }
    // The patch has been applied. What this leaves behind, the next call clears away.
    let _ = journal.append(DONE).and_then(|()| recover::finish(scope, steps)).and_then(|()| journal.remove());
    Ok(())
}

fn unwritable(error: io::Error) -> ToolError {
    format!("cannot write the journal `{PATCH_FILES}`: {error}. Change the files one by one with edit_file.").into()
}

fn make(scope: &Scope, changes: &[&Change], steps: &[Step]) -> Result<(), ToolError> {
    for phase in [stage, swap] {
        for (change, step) in changes.iter().zip(steps) {
            let done = scope.check_cancelled().and_then(|()| phase(scope, change, step));
            done.map_err(|error| change.place.failure("patch", &error))?;
        }
    }
    Ok(())
}

fn stage(scope: &Scope, change: &Change, step: &Step) -> io::Result<()> {
    if change.before.is_some() {
        atomic::require_writable(scope.metadata(&change.place)?)?;
    }
    let Some(content) = &change.after else { return Ok(()) };
    let (parent, _) = change.place.split().ok_or(io::ErrorKind::IsADirectory)?;
    let folder = write(|| scope.create_folder(&parent))?;
    write(|| atomic::draft(scope, &folder, &step.draft(), content, change.like.as_ref()))
}

fn swap(scope: &Scope, change: &Change, step: &Step) -> io::Result<()> {
    let (parent, name) = change.place.split().ok_or(io::ErrorKind::IsADirectory)?;
    let folder = scope.open_folder(&parent)?;
    if content(&folder, name)? != step.before {
        return Err(io::Error::other("something else changed it meanwhile. Read it again"));
    }
    // With a hard link, the file is never missing. Not every file system has them.
    if step.before.is_some()
        && (step.after.is_none() || write(|| folder.hard_link(name, &folder, step.backup())).is_err())
    {
        write(|| folder.rename(name, &folder, step.backup()))?;
    }
    if step.after.is_some() {
        write(|| folder.rename(step.draft(), &folder, name))?;
    }
    write(|| confine::sync_folder(&folder))
}

fn digest(bytes: &[u8]) -> Digest {
    Sha256::digest(bytes).into()
}

/// The digest of what a file holds now, if there is one. Anything but a regular file has one that matches no content.
pub(super) fn content(folder: &Dir, name: &OsStr) -> io::Result<Option<Digest>> {
    match folder.symlink_metadata(name) {
        Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(None),
        Ok(metadata) if !metadata.is_file() => Ok(Some(Digest::default())),
        _ => {
            let mut bytes = Vec::new();
            // UTF-16 takes up to twice the room of the text.
            folder.open_with(name, &reading())?.take(4 * edit::LARGEST_FILE as u64).read_to_end(&mut bytes)?;
            Ok(Some(digest(&bytes)))
        }
    }
}

fn reading() -> OpenOptions {
    OpenOptions::new().read(true).follow(FollowSymlinks::No).nonblock(true).clone()
}

/// Every change to the disk goes through here, so that the tests can put a fault before each.
pub(super) fn write<T>(change: impl FnOnce() -> io::Result<T>) -> io::Result<T> {
    #[cfg(all(test, unix))]
    super::tests::fault()?;
    change()
}

/// The workspace's journal, locked. Patches take turns through it, across processes.
pub(super) struct Journal {
    root: Dir,
    pub(super) file: std::fs::File,
}

impl Journal {
    fn create(scope: &Scope) -> Result<Self, ToolError> {
        loop {
            match write(|| Self::lock(scope, OpenOptions::new().write(true).create_new(true))) {
                Ok(Some(journal)) => return Ok(journal),
                Ok(None) => {}
                Err(error) if error.kind() == io::ErrorKind::AlreadyExists => recover(scope)?,
                Err(error) => return Err(unchanged(unwritable(error))),
            }
            scope.check_cancelled()?;
        }
    }

    /// Waits for a patch in progress to end. Gives the journal if it is still there, as after a crash.
    pub(super) fn abandoned(scope: &Scope) -> io::Result<Option<Self>> {
        let found = scope.open_folder(&Place::default())?.symlink_metadata(PATCH_FILES).and_then(|metadata| {
            // Closing a database under another name would drop this process's locks on it.
            if !metadata.is_file() || metadata.nlink() > 1 {
                return Err(io::Error::other("it is not a journal"));
            }
            Self::lock(scope, &reading())
        });
        found.or_else(|error| if error.kind() == io::ErrorKind::NotFound { Ok(None) } else { Err(error) })
    }

    /// Gives nothing if the file was removed before its lock was free.
    fn lock(scope: &Scope, options: &OpenOptions) -> io::Result<Option<Self>> {
        let root = scope.open_folder(&Place::default())?;
        let file = root.open_with(PATCH_FILES, options)?;
        let (own, file) = (file.metadata()?, file.into_std());
        while let Err(error) = file.try_lock() {
            match error {
                std::fs::TryLockError::WouldBlock => scope.check_cancelled()?,
                // Where there are no locks, nobody could tell this journal from an abandoned one.
                std::fs::TryLockError::Error(error) if own.len() == 0 => {
                    return root.remove_file(PATCH_FILES).and(Err(error));
                }
                std::fs::TryLockError::Error(error) => return Err(error),
            }
            std::thread::sleep(LOCK_POLL);
        }
        let is_there = root.symlink_metadata(PATCH_FILES).is_ok_and(|named| named.ino() == own.ino());
        Ok(is_there.then_some(Self { root, file }))
    }

    fn record(&mut self, steps: &[Step]) -> io::Result<()> {
        self.append(&serde_json::to_string(steps)?)?;
        write(|| confine::sync_folder(&self.root))
    }

    fn append(&mut self, text: &str) -> io::Result<()> {
        write(|| self.file.write_all(text.as_bytes()))?;
        write(|| self.file.sync_all())
    }

    pub(super) fn remove(self) -> io::Result<()> {
        write(|| self.root.remove_file(PATCH_FILES))
    }
}
