//! Replaces a file so that readers, and a crash, find either all of the old content or all of the new.

use std::{
    collections::BTreeSet,
    hash::{BuildHasher, BuildHasherDefault, DefaultHasher, RandomState},
    io::{self, Write},
    sync::{Mutex, MutexGuard, PoisonError},
};

use cap_std::fs::{Dir, File, Metadata, OpenOptions};

use crate::confine::{self, Place, Scope};

/// Shared by the whole process, since workspaces may overlap. A file's name picks its lock.
static LOCKS: [Mutex<()>; 64] = [const { Mutex::new(()) }; 64];

/// The sole right, in this process, to change some files. Take it before reading what is to be changed.
pub(super) struct Turns {
    _locks: Vec<MutexGuard<'static, ()>>,
}

impl Turns {
    pub(super) fn take<'a>(places: impl IntoIterator<Item = &'a Place>) -> Self {
        let hash = |place: &Place| BuildHasherDefault::<DefaultHasher>::new().hash_one(place.folded().file_name());
        // Taking them in one order keeps two calls from waiting for each other.
        let locks: BTreeSet<_> = places.into_iter().map(|place| hash(place) as usize % LOCKS.len()).collect();
        Self { _locks: locks.into_iter().map(|at| LOCKS[at].lock().unwrap_or_else(PoisonError::into_inner)).collect() }
    }
}

/// The [turn](Turns) of one file.
pub(super) struct Writer<'a> {
    scope: &'a Scope,
    place: &'a Place,
    _turn: Turns,
}

impl<'a> Writer<'a> {
    pub(super) fn lock(scope: &'a Scope, place: &'a Place) -> Self {
        Self { scope, place, _turn: Turns::take([place]) }
    }

    pub(super) fn replace(self, content: &[u8]) -> io::Result<()> {
        let (parent, name) = self.place.split().ok_or(io::ErrorKind::IsADirectory)?;
        let folder = self.scope.create_folder(&parent)?;
        let old = match folder.symlink_metadata(name) {
            Ok(old) => require_writable(old).map(|()| Some(self.place))?,
            Err(error) if error.kind() == io::ErrorKind::NotFound => None,
            Err(error) => return Err(error),
        };
        let temporary = format!(".buffaly-{:016x}.tmp", random());
        draft(self.scope, &folder, &temporary, content, old)
            .and_then(|()| self.scope.check_cancelled())
            .and_then(|()| folder.rename(&temporary, &folder, name))
            .inspect_err(|_| _ = folder.remove_file(&temporary))?;
        confine::sync_folder(&folder)
            .map_err(|error| io::Error::other(format!("it was changed, but may not be on disk yet: {error}")))
    }
}

pub(super) fn random() -> u64 {
    RandomState::new().hash_one(std::process::id())
}

/// Writes and syncs a new file, with the permissions, owner and attributes of the one that it is to replace.
pub(super) fn draft(scope: &Scope, folder: &Dir, name: &str, content: &[u8], old: Option<&Place>) -> io::Result<()> {
    let metadata = old.map(|old| scope.metadata(old)).transpose()?;
    let mut options = OpenOptions::new();
    // Whoever opened the draft before it had the old file's permissions could go on to read it.
    #[cfg(unix)]
    cap_std::fs::OpenOptionsExt::mode(&mut options, if old.is_some() { 0o600 } else { 0o666 });
    let file = folder.open_with(name, options.write(true).create_new(true))?;
    fill(file, content, metadata.as_ref(), old.and_then(|old| scope.open_file(old).ok()))
}

/// A rename would succeed whatever the file's own permissions say.
pub(super) fn require_writable(old: Metadata) -> io::Result<()> {
    confine::require_regular(&old)?;
    if old.permissions().readonly() {
        return Err(io::Error::other("it is read-only. Ask the user whether it may be changed"));
    }
    Ok(())
}

fn fill(mut file: File, content: &[u8], old: Option<&Metadata>, source: Option<File>) -> io::Result<()> {
    file.write_all(content)?;
    if let Some(old) = old {
        #[cfg(unix)]
        {
            use std::os::unix::fs::fchown;

            use cap_std::fs::MetadataExt;
            // Only root may give a file away, but a member of its group may keep that.
            let _ = fchown(&file, Some(old.uid()), Some(old.gid())).or_else(|_| fchown(&file, None, Some(old.gid())));
        }
        if file.metadata()?.permissions() != old.permissions() {
            file.set_permissions(old.permissions())?;
        }
    }
    let file = file.into_std();
    if let Some(source) = source {
        copy_attributes(&source.into_std(), &file).map_err(|error| {
            io::Error::other(format!("its access list cannot be kept ({error}). Change it with a command"))
        })?;
    }
    file.sync_all()
}

/// An access list is one of the extended attributes. Others, such as a security label, are not always ours to set.
#[cfg(unix)]
fn copy_attributes(old: &std::fs::File, new: &std::fs::File) -> io::Result<()> {
    use xattr::FileExt;
    // The draft has its folder's default list, which the old file may have been freed of.
    let _ = new.remove_xattr("system.posix_acl_access");
    for name in old.list_xattr().into_iter().flatten().filter(|name| name != "security.capability") {
        let copied = old.get_xattr(&name).and_then(|value| value.map_or(Ok(()), |value| new.set_xattr(&name, &value)));
        if name.as_encoded_bytes().starts_with(b"system.") {
            copied?;
        }
    }
    Ok(())
}

#[cfg(not(unix))]
fn copy_attributes(_: &std::fs::File, _: &std::fs::File) -> io::Result<()> {
    Ok(())
}
