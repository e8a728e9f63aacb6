//! The paths of the settings.

use std::path::{Path, PathBuf};

use crate::failure::{Failure, Result};

/// A path that is relative to `folder`, or after `~/` to the home folder. No shell expands that in a file.
pub(crate) fn resolve(folder: &Path, path: impl AsRef<Path>) -> Result<PathBuf> {
    let path = path.as_ref();
    let Ok(rest) = path.strip_prefix("~") else { return Ok(folder.join(path)) };
    let homeless = || Failure::Usage(format!("there is no home folder for {}; write the path in full", path.display()));
    Ok(std::env::home_dir().ok_or_else(homeless)?.join(rest))
}

/// The path with its links resolved, as far as it exists.
pub(crate) fn real(path: &Path) -> PathBuf {
    let path = Path::new(".").join(path);
    path.canonicalize().or_else(|_| std::path::absolute(&path)).unwrap_or(path)
}
