//! Recognises protected files: by name, by path, and by identity where they have hard links.

use std::{
    cell::OnceCell,
    collections::HashSet,
    path::{Path, PathBuf},
};

use buffaly_core::store::OwnFiles;
use cap_fs_ext::{DirExt, MetadataExt};
use cap_std::{
    ambient_authority,
    fs::{Dir, Metadata},
};

use super::{Cancelled, PATCH_FILES, resolve::real};
use crate::Workspace;

const RESERVED_NAMES: [&str; 2] = ["buffaly.toml", ".buffaly"];
const SQLITE_SUFFIXES: [&str; 4] = ["", "-wal", "-shm", "-journal"];
/// Bounds the stack and the open folders of the search for hard links.
const DEEPEST_FOLDER: usize = 100;

/// A device and a file number on it.
type Identity = (u64, u64);

pub(super) struct Protection {
    paths: Vec<PathBuf>,
    folded: Vec<PathBuf>,
    /// Filled only when a call meets a file with several names, as it takes a walk of the workspace.
    identities: OnceCell<HashSet<Identity>>,
}

/// Where each protected path really is, whether or not it exists.
pub(crate) fn protected_paths(workspace: &Workspace) -> Vec<PathBuf> {
    // The workspace's own settings may be links, whose targets need protecting too.
    let reserved = RESERVED_NAMES.map(|name| workspace.root.join(name));
    let mut paths = Vec::new();
    for path in workspace.protected.iter().chain(&reserved).chain(&OwnFiles::all()) {
        let real = real(path);
        paths.extend(SQLITE_SUFFIXES.map(|suffix| {
            let mut path = real.clone();
            path.as_mut_os_string().push(suffix);
            path
        }));
    }
    paths
}

impl Protection {
    pub(super) fn new(workspace: &Workspace) -> Self {
        let paths = protected_paths(workspace);
        Self { folded: paths.iter().map(|path| fold(path)).collect(), paths, identities: OnceCell::new() }
    }

    /// Whether a resolved, absolute path is protected or lies in a protected folder.
    pub(super) fn covers(&self, path: &Path) -> bool {
        let path = fold(path);
        self.folded.iter().any(|protected| path.starts_with(protected))
    }

    /// Whether this file is a protected one under another name.
    pub(super) fn is_hard_linked(&self, file: &Metadata, workspace: &Dir, cancelled: &Cancelled) -> bool {
        if !file.is_file() || file.nlink() < 2 {
            return false;
        }
        let identities = self.identities.get_or_init(|| {
            let mut search = Search { found: HashSet::new(), cancelled };
            for (parent, name) in self.paths.iter().filter_map(|path| path.parent().zip(path.file_name())) {
                if let Ok(parent) = Dir::open_ambient_dir(parent, ambient_authority()) {
                    search.add(&parent, name.as_ref(), 0);
                }
            }
            search.add_reserved(workspace, 0);
            search.found
        });
        // A cancelled search may be incomplete.
        identities.contains(&(file.dev(), file.ino())) || cancelled()
    }
}

/// Gathers the identities of protected files, without opening any.
struct Search<'a> {
    found: HashSet<Identity>,
    cancelled: &'a Cancelled,
}

impl Search<'_> {
    fn add(&mut self, parent: &Dir, name: &Path, depth: usize) {
        let Ok(metadata) = parent.symlink_metadata(name) else { return };
        if metadata.is_file() {
            self.found.insert((metadata.dev(), metadata.ino()));
        } else if let Some(folder) = self.enter(parent, name, depth) {
            for entry in folder.entries().into_iter().flatten().flatten() {
                self.add(&folder, entry.file_name().as_ref(), depth + 1);
            }
        }
    }

    fn add_reserved(&mut self, folder: &Dir, depth: usize) {
        for entry in folder.entries().into_iter().flatten().flatten() {
            let name = PathBuf::from(entry.file_name());
            if has_reserved_name(&name) {
                self.add(folder, &name, depth);
            } else if entry.file_type().is_ok_and(|kind| kind.is_dir())
                && let Some(child) = self.enter(folder, &name, depth)
            {
                self.add_reserved(&child, depth + 1);
            }
        }
    }

    fn enter(&self, parent: &Dir, name: &Path, depth: usize) -> Option<Dir> {
        (depth < DEEPEST_FOLDER && !(self.cancelled)()).then(|| parent.open_dir_nofollow(name).ok())?
    }
}

pub(crate) fn has_reserved_name(relative: &Path) -> bool {
    fold(relative).iter().any(|name| RESERVED_NAMES.iter().any(|reserved| name == *reserved))
}

/// Unlike a reserved name, this one does not protect the file's other names: a backup is a hard link of its file.
pub(super) fn is_patch_file(relative: &Path) -> bool {
    fold(relative).iter().any(|name| name.as_encoded_bytes().starts_with(PATCH_FILES.as_bytes()))
}

/// Removes what some file systems disregard in a name: case, final dots and spaces, and an NTFS stream.
///
/// This applies on every platform, since any of them can mount such a file system.
pub(crate) fn fold(path: &Path) -> PathBuf {
    let fold_name = |name: &str| {
        let name = if cfg!(windows) { name.split(':').next().unwrap_or(name) } else { name };
        let trimmed = name.trim_end_matches(['.', ' ']);
        // Going through upper case also folds ligatures and the like.
        if trimmed.is_empty() { name.to_owned() } else { trimmed.to_uppercase().to_lowercase() }
    };
    path.iter().map(|name| fold_name(&name.to_string_lossy())).collect()
}
