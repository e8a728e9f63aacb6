//! Noticing that a guarded file has been replaced from outside, as Git and most editors do to save one. That removes its mount.

use std::{
    os::unix::fs::MetadataExt,
    path::Path,
    time::{Duration, SystemTime},
};

use super::layout::Layout;

const INTERVAL: Duration = Duration::from_millis(50);

/// A file's number may be used again, but not its time of birth.
fn identity(path: &Path) -> Option<(u64, Option<SystemTime>)> {
    path.symlink_metadata().ok().map(|file| (file.ino(), file.created().ok()))
}

/// Notes which files are guarded now, and then waits until one of them is another.
pub(super) fn watch(layout: &Layout) -> impl Future<Output = String> + use<> {
    let guarded = layout.guards.hidden.iter().chain(&layout.guards.read_only);
    let (before, root): (Vec<_>, _) =
        (guarded.map(|path| (path.clone(), identity(path))).collect(), layout.workspace.root.clone());
    async move {
        loop {
            tokio::time::sleep(INTERVAL).await;
            if let Some((path, _)) = before.iter().find(|(path, was)| identity(path).is_some_and(|is| Some(is) != *was))
            {
                let name = path.strip_prefix(&root).unwrap_or(path).display();
                return format!("someone replaced `{name}`, so the sandbox no longer guarded it");
            }
        }
    }
}
