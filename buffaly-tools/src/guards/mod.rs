//! Finding the files of a folder that a confined command must not read or change.

mod git;
mod survey;

use std::path::{Path, PathBuf};

use buffaly_core::{Error, ErrorKind, Result};
pub(crate) use git::read_small;
#[cfg(target_os = "linux")]
pub(crate) use git::{linked_repository, repository_of, without_credentials};
use survey::Kind;
pub(crate) use survey::Surveys;

use crate::{
    Workspace,
    confine::{fold, obeyed, protected_paths, real},
};

/// The files and folders that the file tools refuse, or ask a person about. Each exists, and its path is absolute and free of links.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct Guards {
    /// Those to keep from being read or changed: stores, settings, protected paths and credentials.
    pub hidden: Vec<PathBuf>,
    /// Those to keep from being changed, since they are run or obeyed: Git's hooks and settings, `AGENTS.md` and skills.
    pub read_only: Vec<PathBuf>,
    /// Git's own folders, wherever they lie.
    pub(crate) repositories: Vec<PathBuf>,
}

impl Guards {
    pub(crate) fn find(workspace: &Workspace, folder: &Path) -> Result<Self> {
        let found = workspace.surveys.of(folder).map_err(|error| {
            Error::new(ErrorKind::Other, format!("cannot list `{}`: {error}.", folder.display())).with_source(error)
        })?;
        let exposed: Vec<_> = workspace.exposed.iter().map(|path| fold(path)).collect();
        let is_exposed = |path: &Path| exposed.iter().any(|exposed| fold(path).starts_with(exposed));
        let mut guards = Self { hidden: protected_paths(workspace), ..Self::default() };
        let declared = obeyed::paths(folder).into_iter().chain(workspace.obeyed.iter().cloned());
        for (path, kind) in found.into_iter().chain(declared.map(|path| (path, Kind::Obeyed))) {
            match kind {
                Kind::Protected => guards.hidden.push(path),
                Kind::Repository => guards.repositories.push(path),
                _ if path.ends_with(".git") => {
                    guards.repositories.extend(git::repository_of(&path));
                    guards.read_only.extend(path.is_file().then_some(path));
                }
                _ if is_exposed(&path) => {}
                Kind::Secret => guards.hidden.push(path),
                Kind::Obeyed => guards.read_only.push(path),
            }
        }
        guards.repositories.sort();
        guards.repositories.dedup();
        for path in guards.repositories.iter().flat_map(|repository| git::OBEYED.map(|name| repository.join(name))) {
            if !is_exposed(&path) {
                guards.hidden.extend(git::without_credentials(&path).map(|_| path.clone()));
                guards.read_only.push(path);
            }
        }
        for paths in [&mut guards.hidden, &mut guards.read_only] {
            *paths =
                paths.iter().map(|path| real(path)).filter(|path| path.starts_with(folder) && path.exists()).collect();
            paths.sort();
            paths.dedup_by(|inner, outer| inner.starts_with(outer));
        }
        Ok(guards)
    }
}

pub(crate) async fn off_thread<T: Send + 'static>(work: impl FnOnce() -> Result<T> + Send + 'static) -> Result<T> {
    tokio::task::spawn_blocking(work).await.map_err(|error| Error::new(ErrorKind::Other, format!("{error}.")))?
}
