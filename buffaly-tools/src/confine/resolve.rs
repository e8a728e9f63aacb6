//! Finds where a path leads, even if its end, or the target of a link in it, does not exist.

use std::{
    fs, io,
    path::{Component, Path, PathBuf},
};

const MOST_LINKS: usize = 40;

pub(super) struct Resolved {
    /// Absolute, and free of links and `..`.
    pub(super) path: PathBuf,
    /// The links that were followed on the way.
    pub(super) links: Vec<PathBuf>,
}

pub(super) fn resolve(absolute: &Path) -> io::Result<Resolved> {
    let mut links = Vec::new();
    let path = follow(absolute, &mut links)?;
    Ok(Resolved { path: as_spelled_on_disk(path), links })
}

/// Where a path leads, or the path itself if its links form a loop.
pub(crate) fn real(absolute: &Path) -> PathBuf {
    resolve(absolute).map_or_else(|_| absolute.to_owned(), |resolved| resolved.path)
}

/// Whether whoever can write to these folders could choose what a path leads to.
pub(crate) fn passes_through(path: &Path, folders: &[PathBuf]) -> bool {
    let is_inside = |path: &PathBuf| folders.iter().any(|folder| path.starts_with(folder));
    path.is_relative()
        || resolve(path).map_or(true, |found| is_inside(&found.path) || found.links.iter().any(is_inside))
}

fn follow(absolute: &Path, links: &mut Vec<PathBuf>) -> io::Result<PathBuf> {
    let mut path = PathBuf::new();
    for component in absolute.components() {
        match component {
            Component::CurDir => {}
            Component::ParentDir => _ = path.pop(),
            Component::Prefix(_) | Component::RootDir => path.push(component),
            Component::Normal(name) => {
                path.push(name);
                let Ok(target) = fs::read_link(&path) else { continue };
                if links.len() == MOST_LINKS {
                    return Err(io::Error::other("its symbolic links form a loop. Use another path"));
                }
                links.push(path.clone());
                path.pop();
                path = follow(&path.join(target), links)?;
            }
        }
    }
    Ok(path)
}

/// Undoes differences of case and Windows' short names in the part of the path that exists.
fn as_spelled_on_disk(path: PathBuf) -> PathBuf {
    let respelled = path.ancestors().find_map(|existing| {
        let mut real = dunce::canonicalize(existing).ok()?;
        real.extend(path.strip_prefix(existing).ok()?);
        Some(real)
    });
    respelled.unwrap_or(path)
}
