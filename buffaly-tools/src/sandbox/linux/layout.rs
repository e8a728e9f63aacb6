//! Which folders a command is given, and which of their files are guarded.

use std::{
    collections::BTreeSet,
    io,
    os::{fd::OwnedFd, unix::fs::PermissionsExt},
    path::{Path, PathBuf},
};

use buffaly_core::{Error, ErrorKind, Result, store::OwnFiles};
use cap_fs_ext::{DirExt, FollowSymlinks, OpenOptionsFollowExt};
use cap_std::{
    ambient_authority,
    fs::{Dir, OpenOptions, OpenOptionsExt},
};

use super::{
    GitSettings, Sandbox,
    bubblewrap::{Bubblewrap, in_memory},
    loopback::Loopback,
    stand_ins::StandIns,
    system,
};
use crate::{
    Guards, Workspace,
    confine::{obeyed, protected_paths, real},
    guards::{linked_repository, read_small},
};

/// Each takes a mount, and many an open file.
const MOST_GUARDS: usize = 500;

pub(super) struct Layout {
    pub(super) sandbox: Sandbox,
    pub(super) workspace: Workspace,
    /// None lies inside another.
    pub(super) writable: Vec<PathBuf>,
    pub(super) readable: Vec<PathBuf>,
    pub(super) guards: Guards,
    /// What is guarded but does not exist. No mount can keep a command from creating that.
    pub(super) absent: Vec<PathBuf>,
}

fn outermost(folders: impl IntoIterator<Item = PathBuf>) -> Vec<PathBuf> {
    let mut folders: Vec<_> = folders.into_iter().collect();
    folders.sort();
    folders.dedup_by(|inner, outer| inner.starts_with(outer));
    folders
}

pub(super) fn is_inside(path: &Path, folders: &[PathBuf]) -> bool {
    folders.iter().any(|folder| path.starts_with(folder))
}

/// A store is never opened, since closing it would drop this process's locks on it.
fn holds(path: &Path, content: &[u8]) -> bool {
    let is_own =
        |own: &PathBuf| path.as_os_str().as_encoded_bytes().starts_with(real(own).as_os_str().as_encoded_bytes());
    !OwnFiles::all().iter().any(is_own) && read_small(path).is_some_and(|text| text.as_bytes() == content)
}

impl Layout {
    pub(super) fn new(sandbox: Sandbox, workspace: Workspace) -> Result<Self> {
        let root = &workspace.root;
        let writable = outermost(sandbox.writable.iter().cloned().chain([root.clone()]).chain(linked_repository(root)));
        let named = outermost(sandbox.readable.iter().filter(|folder| !is_inside(folder, &writable)).cloned());
        let readable = outermost(named.iter().cloned().chain(system::toolchains(&writable)));

        let mut guards = Guards::default();
        // The workspace's own links and settings are looked at even if it lies in a writable folder.
        for folder in writable.iter().chain(&named).chain([root]).collect::<BTreeSet<_>>() {
            let found = Guards::find(&workspace, folder)?;
            guards.hidden.extend(found.hidden);
            guards.read_only.extend(found.read_only.into_iter().filter(|path| is_inside(path, &writable)));
            guards.repositories.extend(found.repositories);
        }
        guards.hidden.extend(system::credentials_on_path(&readable));
        let (protected, mut absent): (Vec<_>, Vec<_>) =
            protected_paths(&workspace).into_iter().partition(|path| path.exists());
        let is_seen = |path: &PathBuf| is_inside(path, &readable) || system::is_mounted(path);
        guards.hidden = outermost(guards.hidden.into_iter().chain(protected.into_iter().filter(is_seen)));
        guards.read_only = outermost(guards.read_only.into_iter().filter(|path| !is_inside(path, &guards.hidden)));
        // The host may yet create the others. SQLite would take a journal for its own, and apply it to the store.
        absent.retain(|path| path.to_string_lossy().ends_with("-journal"));
        absent.extend(obeyed::named_by_git(root).into_iter().filter(|path| !path.exists()));

        let count = guards.hidden.len() + guards.read_only.len();
        if count > MOST_GUARDS {
            let example = guards.hidden.iter().chain(&guards.read_only).nth(count / 2).unwrap_or(root).display();
            let message = format!(
                "the sandbox can guard {MOST_GUARDS} files, and its folders have {count}, such as `{example}`. \
                 Use a smaller workspace, or expose those that are harmless."
            );
            return Err(Error::new(ErrorKind::Invalid, message));
        }
        Ok(Self { sandbox, workspace, writable, readable, guards, absent })
    }

    /// The working tree that holds a file, and the file's name there.
    pub(super) fn working_tree<'a>(&self, path: &'a Path) -> Option<(&'a Path, &'a Path)> {
        let mut folders = path.ancestors().skip(1).take_while(|folder| is_inside(folder, &self.writable));
        let tree = folders.find(|folder| folder.join(".git").exists())?;
        Some((tree, path.strip_prefix(tree).ok()?))
    }

    /// A sandbox with all its files.
    pub(super) fn bubblewrap(
        &self,
        loopback: Option<&Loopback>,
        stand_ins: &StandIns,
        git: &GitSettings,
    ) -> io::Result<Bubblewrap> {
        let mut bubblewrap = Bubblewrap::new(&self.sandbox, &self.writable, loopback)?;
        system::mount(&mut bubblewrap);
        system::mount_git_settings(&mut bubblewrap, git)?;
        self.mount(&mut bubblewrap, stand_ins)?;
        bubblewrap.add(["--remount-ro", "/"]);
        Ok(bubblewrap)
    }

    fn mount(&self, bubblewrap: &mut Bubblewrap, stand_ins: &StandIns) -> io::Result<()> {
        // Otherwise a write beside a workspace in /tmp would seem to succeed, and be lost.
        let all = || self.readable.iter().chain(&self.writable);
        let in_tmp =
            all().filter_map(|folder| folder.ancestors().skip(1).find(|above| above.parent() == Some("/tmp".as_ref())));
        let frames: BTreeSet<_> = in_tmp.filter(|frame| !all().any(|folder| frame.starts_with(folder))).collect();
        for frame in &frames {
            bubblewrap.add(["--tmpfs".as_ref(), *frame]);
        }
        for folder in &self.readable {
            bubblewrap.bind("--ro-bind-try", folder);
        }
        for folder in &self.writable {
            self.mount_writable(bubblewrap, folder);
        }
        for path in &self.guards.read_only {
            bubblewrap.add_file("--ro-bind-fd", self.open(path)?, path);
        }
        for path in &self.guards.hidden {
            match stand_ins.get(path) {
                // Git goes by a file's number and times, and would try to replace a copy.
                Some(content) if holds(path, content) => bubblewrap.add_file("--ro-bind-fd", self.open(path)?, path),
                Some(content) => {
                    let mode = format!("{:04o}", path.metadata()?.permissions().mode() & 0o777);
                    bubblewrap.add(["--perms", &mode]).add_file("--ro-bind-data", in_memory(content)?, path)
                }
                None if path.is_dir() => {
                    bubblewrap.add(["--perms", "0000", "--tmpfs"]).add([path]).add(["--remount-ro".as_ref(), &**path])
                }
                // The mount allows no devices, so opening it is refused.
                None => bubblewrap.add(["--ro-bind".as_ref(), "/dev/null".as_ref(), &**path]),
            };
        }
        for frame in frames {
            bubblewrap.add(["--remount-ro".as_ref(), frame]);
        }
        Ok(())
    }

    /// A folder above a guarded file must keep its name, or the next command would find that file unguarded. The kernel
    /// refuses to rename a mount point, even one that a later mount covers. Covering them lets files move between folders.
    fn mount_writable(&self, bubblewrap: &mut Bubblewrap, folder: &Path) {
        let guarded = self.guards.hidden.iter().chain(&self.guards.read_only);
        let above = guarded.flat_map(|path| path.ancestors().skip(1));
        let pinned: BTreeSet<_> = above.filter(|above| above.starts_with(folder) && *above != folder).collect();
        if !pinned.is_empty() {
            bubblewrap.bind("--bind", folder);
        }
        for inner in pinned.into_iter().rev() {
            bubblewrap.add(["--tmpfs".as_ref(), inner]);
        }
        bubblewrap.bind("--bind", folder);
    }

    /// Opens the folder of a path in a writable one. It follows no link, which another command may just have made.
    pub(super) fn folder_of(&self, path: &Path) -> io::Result<Dir> {
        let parent = path.parent().ok_or(io::ErrorKind::NotFound)?;
        let mut inside = self.writable.iter().filter_map(|top| Some((top, parent.strip_prefix(top).ok()?)));
        let (top, rest) = inside.next().ok_or(io::ErrorKind::NotFound)?;
        rest.iter().try_fold(Dir::open_ambient_dir(top, ambient_authority())?, |dir, name| dir.open_dir_nofollow(name))
    }

    fn open(&self, path: &Path) -> io::Result<OwnedFd> {
        if self.writable.iter().any(|folder| folder == path) {
            return Ok(std::fs::File::open(path)?.into());
        }
        let mut options = OpenOptions::new();
        options.read(true).follow(FollowSymlinks::No).custom_flags(nix::libc::O_PATH);
        Ok(self.folder_of(path)?.open_with(path.file_name().unwrap_or_default(), &options)?.into_std().into())
    }
}
