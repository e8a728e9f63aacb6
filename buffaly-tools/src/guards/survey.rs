//! Walking a folder for guarded names. A later walk lists only the folders that have changed.

use std::{
    collections::{BTreeMap, HashMap},
    ffi::OsString,
    fs::{self, DirEntry, Metadata},
    io,
    path::{Path, PathBuf},
    sync::{Arc, Mutex, PoisonError},
    time::{Duration, SystemTime},
};

use buffaly_core::secrets::{holds_a_private_key, is_credential_file};

use crate::confine::{fold, has_reserved_name, obeyed};

const DEEPEST_FOLDER: usize = 100;
/// Two changes of a folder within this time may leave it with the same stamp.
const CLOCK_TICK: Duration = Duration::from_secs(2);
/// Files that are looked through for a private key, up to a size.
const KEY_EXTENSIONS: [&str; 4] = ["asc", "json", "p8", "pem"];
const KEY_FILE_BYTES: u64 = 16 << 10;
/// Other people's code, which is large, and needs its own files whatever their names.
const INSTALLED: [&str; 3] = ["node_modules", "site-packages", "__pycache__"];
/// The parts of a repository that hold only history, where a branch may have any name.
const HISTORY: [&str; 6] = ["hooks", "lfs", "logs", "objects", "refs", "rr-cache"];

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Kind {
    /// Hidden, whatever the host has exposed.
    Protected,
    Secret,
    Obeyed,
    Repository,
}

/// What was found in each folder that was walked.
#[derive(Clone, Default, derive_more::Debug)]
#[debug("Surveys {{ .. }}")]
pub(crate) struct Surveys(Arc<Mutex<HashMap<PathBuf, Listing>>>);

#[derive(Default)]
struct Listing {
    /// Absent if the listing must not be used again.
    stamp: Option<Stamp>,
    is_repository: bool,
    guarded: Vec<(OsString, Kind)>,
    /// The files that may come to hold a private key, each with whether it did at a stamp.
    candidates: Vec<(OsString, Option<Stamp>, bool)>,
    folders: BTreeMap<OsString, Listing>,
}

/// The number of a file or folder, and when it last changed.
type Stamp = (u64, SystemTime);

impl Surveys {
    pub(super) fn of(&self, root: &Path) -> io::Result<Vec<(PathBuf, Kind)>> {
        let mut surveys = self.0.lock().unwrap_or_else(PoisonError::into_inner);
        let mut walk = Walk { root, settled: SystemTime::now() - CLOCK_TICK, found: Vec::new() };
        walk.visit(root, surveys.entry(root.to_owned()).or_default(), 0)?;
        Ok(walk.found)
    }
}

struct Walk<'a> {
    root: &'a Path,
    settled: SystemTime,
    found: Vec<(PathBuf, Kind)>,
}

impl Walk<'_> {
    fn visit(&mut self, folder: &Path, listing: &mut Listing, depth: usize) -> io::Result<()> {
        let stamp = stamp(&fs::metadata(folder)?);
        if stamp.is_none() || stamp != listing.stamp {
            listing.stamp = None;
            // This fails for a folder that can be listed but not entered.
            fs::metadata(folder.join("."))?;
            self.list(folder, listing)?;
            listing.stamp = stamp.filter(|(_, changed)| *changed < self.settled);
        }
        self.found.extend(listing.is_repository.then(|| (folder.to_owned(), Kind::Repository)));
        self.found.extend(listing.guarded.iter().map(|(name, kind)| (folder.join(name), *kind)));
        for (name, seen, has_key) in &mut listing.candidates {
            let path = folder.join(name);
            let file = path.symlink_metadata().ok().filter(|file| file.is_file() && file.len() <= KEY_FILE_BYTES);
            let now = file.as_ref().and_then(self::stamp);
            if now.is_none() || now != *seen {
                *has_key = file
                    .and_then(|_| super::git::read_small(&path))
                    .is_some_and(|text| holds_a_private_key(text.as_bytes()));
                *seen = now.filter(|(_, changed)| *changed < self.settled);
            }
            self.found.extend(has_key.then_some((path, Kind::Secret)));
        }
        for (name, inner) in &mut listing.folders {
            let path = folder.join(name);
            // Otherwise one command could make a folder unreadable, and the next undo that and read its secrets.
            if depth == DEEPEST_FOLDER || self.visit(&path, inner, depth + 1).is_err() {
                self.found.push((path, Kind::Protected));
            }
        }
        Ok(())
    }

    fn list(&self, folder: &Path, listing: &mut Listing) -> io::Result<()> {
        let entries = fs::read_dir(folder)?.collect::<io::Result<Vec<_>>>()?;
        let has = |name: &str| entries.iter().any(|entry| entry.file_name() == name);
        let relative = fold(folder.strip_prefix(self.root).unwrap_or(folder));
        let is_repository = has("HEAD") && (has("objects") && has("refs") || has("commondir"));
        let is_in_git = relative.iter().chain(self.root.file_name()).any(|name| name == ".git");
        let mut earlier = std::mem::replace(listing, Listing { is_repository, ..Listing::default() }).folders;
        for entry in entries {
            let (name, is_folder) = (entry.file_name(), entry.file_type()?.is_dir());
            let is_named = |names: &[&str]| names.iter().any(|other| name == *other);
            let kind = match is_in_git {
                true if is_repository && (is_named(&HISTORY) || is_named(&super::git::OBEYED)) => continue,
                true => (!is_folder && is_credential_file(name.as_ref())).then_some(Kind::Secret),
                false => judge(&relative.join(fold(name.as_ref())), &entry, is_folder),
            };
            let is_built = || name == "target" && entry.path().join("CACHEDIR.TAG").exists();
            if is_folder && matches!(kind, None | Some(Kind::Obeyed)) && !is_named(&INSTALLED) && !is_built() {
                listing.folders.insert(name.clone(), earlier.remove(&name).unwrap_or_default());
            }
            let extension = Path::new(&name).extension().unwrap_or_default();
            if !is_folder && KEY_EXTENSIONS.iter().any(|other| extension.eq_ignore_ascii_case(other)) {
                listing.candidates.push((name.clone(), None, false));
            }
            listing.guarded.extend(kind.map(|kind| (name, kind)));
        }
        Ok(())
    }
}

/// The path is relative and folded.
fn judge(path: &Path, entry: &DirEntry, is_folder: bool) -> Option<Kind> {
    let in_environment = |folder: &Path| folder.ends_with(".env") && folder.join("pyvenv.cfg").exists();
    // Source code may be in a folder `credentials`, and Python's packages in one called `.env`.
    let is_code = || is_folder && path.ends_with("credentials") || entry.path().ancestors().take(2).any(in_environment);
    if has_reserved_name(path.file_name()?.as_ref()) {
        Some(Kind::Protected)
    } else if is_credential_file(path) && !is_code() {
        Some(Kind::Secret)
    } else {
        let is_obeyed = obeyed::has_such_a_name(path) || is_folder && obeyed::has_such_a_name(&path.join("any"));
        is_obeyed.then_some(Kind::Obeyed)
    }
}

/// A program can set a modification time, but not this.
#[cfg(unix)]
fn stamp(folder: &Metadata) -> Option<Stamp> {
    use std::os::unix::fs::MetadataExt;

    let changed = Duration::new(folder.ctime().try_into().ok()?, folder.ctime_nsec().try_into().ok()?);
    Some((folder.ino(), SystemTime::UNIX_EPOCH.checked_add(changed)?))
}

#[cfg(not(unix))]
fn stamp(_: &Metadata) -> Option<Stamp> {
    None
}
