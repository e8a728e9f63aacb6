//! The paths of the settings, and the folder that the command makes for itself.

use std::{
    fs::{self, DirBuilder, File},
    path::{Path, PathBuf},
};

use crate::failure::{Failure, Result};

/// Where the store, the logs and the index are by default.
pub(crate) const OWN_FOLDER: &str = ".buffaly";

/// A path that is relative to `folder`, or after `~/` to the home folder. No shell expands that in a file.
pub(crate) fn resolve(folder: &Path, path: impl AsRef<Path>) -> Result<PathBuf> {
    let path = path.as_ref();
    let Ok(rest) = path.strip_prefix("~") else { return Ok(folder.join(path)) };
    let homeless = || Failure::Usage(format!("there is no home folder for {}; write the path in full", path.display()));
    Ok(std::env::home_dir().ok_or_else(homeless)?.join(rest))
}

/// If `path` is to be the first thing in the command's own folder, makes that folder so that Git passes it over.
/// One that exists is left as the user keeps it, and whatever opens `path` reports any trouble.
pub(crate) fn prepare(path: &Path) {
    let Some(folder) = path.parent().filter(|folder| folder.ends_with(OWN_FOLDER) && !folder.exists()) else { return };
    let mut builder = DirBuilder::new();
    #[cfg(unix)]
    std::os::unix::fs::DirBuilderExt::mode(&mut builder, 0o700);
    if builder.recursive(true).create(folder).is_ok() {
        let _ = fs::write(folder.join(".gitignore"), "*\n");
        // A new folder survives a power cut once its parent is synced.
        let _ = File::open(folder.join("..")).and_then(|parent| parent.sync_all());
    }
}
