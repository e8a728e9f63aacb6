//! Setting aside the hooks and settings that a command has created. A mount guards only what exists already.

use std::{
    io,
    path::{Path, PathBuf},
    sync::LazyLock,
};

use regex::Regex;

use super::layout::{Layout, is_inside};
use crate::{Guards, confine::real, guards::read_small};

const ASIDE: &str = ".unapproved";

/// The sections and settings that `git init`, `clone` and `config user.name` write. None names a program.
static PLAIN_LINE: LazyLock<Option<Regex>> = LazyLock::new(|| {
    let section = r#"\[(core|user|init|extensions|(remote|branch) "[^"\\]*")\]"#;
    let keys = "repositoryformatversion|filemode|bare|logallrefupdates|ignorecase|symlinks|precomposeunicode|autocrlf\
                |name|email|defaultbranch|objectformat|refstorage|url|fetch|tagopt|remote|merge";
    Regex::new(&format!(r"(?i)^\s*({section}|({keys})\s*=[^\\\r]*)?\s*$")).ok()
});

/// Says what was set aside, if anything.
pub(super) fn run(layout: &Layout) -> Option<String> {
    let mut sweep = Sweep { layout, moved: Vec::new() };
    for path in layout.absent.iter().filter(|path| path.symlink_metadata().is_ok()) {
        sweep.set_aside(path);
    }
    let found = layout.writable.iter().filter_map(|folder| Guards::find(&layout.workspace, folder).ok());
    let mut repositories: Vec<_> = found.flat_map(|found| found.repositories).collect();
    repositories.extend(layout.guards.repositories.iter().cloned());
    repositories.sort();
    repositories.dedup();
    for repository in repositories.iter().filter(|repository| is_inside(repository, &layout.writable)) {
        sweep.repository(repository);
    }
    (!sweep.moved.is_empty()).then(|| {
        format!("The sandbox lets no command create hooks or settings. It has set aside: {}.", sweep.moved.join(", "))
    })
}

struct Sweep<'a> {
    layout: &'a Layout,
    moved: Vec<String>,
}

impl Sweep<'_> {
    fn repository(&mut self, folder: &Path) {
        // Only a linked working tree takes its settings from elsewhere: from the repository that holds it.
        let common = folder.join("commondir");
        let holder = folder.parent().filter(|trees| trees.ends_with("worktrees")).and_then(Path::parent);
        let named = read_small(&common).map(|text| real(&folder.join(text.trim())));
        if common.symlink_metadata().is_ok() && (common.is_symlink() || holder.is_none() || named.as_deref() != holder)
        {
            self.set_aside(&common);
        }
        for name in ["config", "config.worktree", "hooks"] {
            let path = folder.join(name);
            match path.symlink_metadata() {
                Ok(_) if !self.is_new(&path) => {}
                Ok(found) if found.is_dir() => self.hooks(&path),
                Ok(found) if found.is_file() && name != "hooks" => self.settings(&path, found.len()),
                Ok(_) => _ = self.set_aside(&path),
                Err(_) => {}
            }
        }
    }

    fn is_new(&self, path: &Path) -> bool {
        let Layout { guards, workspace, writable, .. } = self.layout;
        let (target, is_link) = (real(path), path.is_symlink());
        let is_old_folder = path.parent().is_some_and(|folder| guards.repositories.iter().any(|old| old == folder));
        // A link to a file that no command can write is the user's own.
        let is_fixed = is_link && is_old_folder && !is_inside(&target, writable);
        let was_guarded = is_inside(&target, &guards.read_only) || is_inside(&target, &guards.hidden);
        !(was_guarded || is_fixed || is_inside(path, &workspace.exposed))
    }

    fn hooks(&mut self, folder: &Path) {
        let hooks: Vec<PathBuf> = folder.read_dir().into_iter().flatten().flatten().map(|entry| entry.path()).collect();
        // Git runs no hook whose name has an ending.
        for hook in hooks.iter().filter(|hook| hook.extension().is_none()) {
            self.set_aside(hook);
        }
    }

    /// Leaves the plain settings in place, since a repository needs them.
    fn settings(&mut self, file: &Path, size: u64) {
        let text = read_small(file).unwrap_or_default();
        let is_plain = |line: &&str| PLAIN_LINE.as_ref().is_some_and(|plain| plain.is_match(line));
        let mut is_plain_section = false;
        let kept = text.split_inclusive('\n').filter(|line| {
            is_plain_section = if line.trim_start().starts_with('[') { is_plain(line) } else { is_plain_section };
            is_plain_section && is_plain(line)
        });
        let kept: String = kept.collect();
        if kept.len() as u64 != size && self.set_aside(file) {
            let _ =
                self.layout.folder_of(file).and_then(|folder| folder.write(file.file_name().unwrap_or_default(), kept));
        }
    }

    fn set_aside(&mut self, path: &Path) -> bool {
        let rename = || {
            let (folder, name) = (self.layout.folder_of(path)?, path.file_name().unwrap_or_default());
            let mut aside = name.to_owned();
            while folder.symlink_metadata(&aside).is_ok() {
                aside.push(ASIDE);
            }
            folder.rename(name, &folder, aside)
        };
        let (outcome, name): (io::Result<()>, _) =
            (rename(), path.strip_prefix(&self.layout.workspace.root).unwrap_or(path));
        match &outcome {
            Ok(()) => self.moved.push(format!("`{0}` as `{0}{ASIDE}`", name.display())),
            Err(error) if error.kind() == io::ErrorKind::NotFound => {}
            Err(error) => self.moved.push(format!("NOT `{}` ({error}), so tell the user", name.display())),
        }
        outcome.is_ok()
    }
}
