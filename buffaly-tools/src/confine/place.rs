//! A position in the workspace.

use std::{
    ffi::OsStr,
    fmt, io,
    path::{Path, PathBuf},
};

use buffaly_core::tool::ToolError;

/// A path relative to the workspace, made of plain names. The empty path is the workspace itself.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Place(PathBuf);

impl Place {
    pub(super) fn new(path: &Path) -> Self {
        Self(path.into())
    }

    pub(crate) fn path(&self) -> &Path {
        &self.0
    }

    pub(crate) fn child(&self, name: impl AsRef<Path>) -> Self {
        Self(self.0.join(name))
    }

    /// The folder that holds it and its name there, unless it is the workspace itself.
    pub(crate) fn split(&self) -> Option<(Self, &OsStr)> {
        Some((Self::new(self.0.parent()?), self.0.file_name()?))
    }

    /// The folders above it, innermost first, without the workspace itself.
    pub(crate) fn folders(&self) -> impl Iterator<Item = Self> {
        self.0.ancestors().skip(1).filter(|path| path.file_name().is_some()).map(Self::new)
    }

    /// The same for all spellings that a file system may take for one file.
    pub(crate) fn folded(&self) -> PathBuf {
        super::protection::fold(&self.0)
    }

    /// Tells the model why it could not `verb` this place, and what to try.
    pub(crate) fn failure(&self, verb: &str, error: &io::Error) -> ToolError {
        let reason = match error.kind() {
            io::ErrorKind::NotFound => "it does not exist. Find the path with list_files".into(),
            io::ErrorKind::IsADirectory => "it is a folder. Name a file".into(),
            io::ErrorKind::NotADirectory => "part of the path is a file, not a folder. Correct the path".into(),
            _ => error.to_string(),
        };
        ToolError::new(format!("cannot {verb} `{self}`: {reason}."))
    }
}

impl fmt::Display for Place {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let names: Vec<_> = self.0.iter().map(|name| name.to_string_lossy().replace('\n', "\\n")).collect();
        if names.is_empty() { f.write_str(".") } else { f.write_str(&names.join("/")) }
    }
}
