//! Walks a folder for `list_files` and `grep`, upper levels first, so that cut output is still an overview.
//!
//! The `ignore` crate's own walker opens paths outside cap-std, so only its matcher is used.

use std::{
    collections::VecDeque,
    ffi::OsString,
    io,
    ops::ControlFlow,
    path::Path,
    sync::Arc,
    time::{Duration, Instant},
};

use buffaly_core::tool::ToolError;
use cap_std::fs::{Dir, FileType};
use globset::{GlobBuilder, GlobMatcher};
use ignore::gitignore::{Gitignore, GitignoreBuilder};

use super::{
    note,
    text::{self, Lines},
};
use crate::confine::{Place, Scope};

const LARGEST_FOLDER: usize = 100_000;
const LARGEST_IGNORE_FILE: u64 = 1 << 20;
const LONGEST_GLANCE: Duration = Duration::from_secs(1);
const LARGEST_GLANCE: usize = 20_000;

/// How far a walk goes.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Reach {
    Everything,
    /// As much as is cheap, for a hint.
    Glance,
    /// A glance at the start's own entries.
    OneLevel,
}

/// One walk, and the count of what it passed over. It follows no links.
pub(super) struct Walk<'a> {
    scope: &'a Scope,
    start: &'a Place,
    glob: Option<GlobMatcher>,
    reach: Reach,
    ignored: usize,
    unreadable: usize,
    oversized: usize,
}

impl<'a> Walk<'a> {
    pub(super) fn new(scope: &'a Scope, start: &'a Place, glob: Option<&str>) -> Result<Self, ToolError> {
        let compile = |glob: &str| GlobBuilder::new(glob.trim_start_matches("./")).literal_separator(true).build();
        let glob = glob.filter(|glob| !glob.is_empty()).map(compile).transpose();
        let glob = glob.map_err(|error| format!("{error}. Write a glob such as *.rs or src/**/*.{{c,h}}."))?;
        let glob = glob.map(|glob| glob.compile_matcher());
        Ok(Self { glob, ..Self::all(scope, start) })
    }

    pub(super) fn all(scope: &'a Scope, start: &'a Place) -> Self {
        Self { scope, start, glob: None, reach: Reach::Everything, ignored: 0, unreadable: 0, oversized: 0 }
    }

    pub(super) fn reach(self, reach: Reach) -> Self {
        Self { reach, ..self }
    }

    pub(super) fn ignored(&self) -> usize {
        self.ignored
    }

    /// Visits all that matches the glob. A start that is not a folder is visited alone, even if ignored.
    pub(super) fn run(&mut self, mut visit: impl FnMut(Place, FileType) -> ControlFlow<()>) -> io::Result<()> {
        let kind = self.scope.metadata(self.start)?.file_type();
        if !kind.is_dir() {
            let _ = visit(self.start.clone(), kind);
            return Ok(());
        }
        let mut queue = VecDeque::from([(self.start.clone(), Rules::above(self.scope, self.start))]);
        let (began, mut seen) = (Instant::now(), 0);
        while let Some((folder, rules)) = queue.pop_front() {
            let (dir, names) = match self.read_folder(&folder) {
                Ok(found) => found,
                Err(error) if folder == *self.start => return Err(error),
                Err(_) => {
                    self.unreadable += 1;
                    continue;
                }
            };
            let rules = rules.with_file(self.scope, &folder, ".gitignore");
            for name in names.iter().filter(|name| *name != ".git") {
                self.scope.check_cancelled()?;
                seen += 1;
                if self.reach != Reach::Everything && (seen > LARGEST_GLANCE || began.elapsed() > LONGEST_GLANCE) {
                    return Ok(());
                }
                let place = folder.child(name);
                let Ok(metadata) = dir.symlink_metadata(name) else {
                    self.unreadable += 1;
                    continue;
                };
                if self.scope.is_protected(&place, Some(&metadata)) {
                    continue;
                }
                if rules.ignore(&place, metadata.file_type()) {
                    self.ignored += 1;
                    continue;
                }
                if metadata.is_dir() && self.reach != Reach::OneLevel {
                    queue.push_back((place.clone(), rules.clone()));
                }
                if self.matches(&place) && visit(place, metadata.file_type()).is_break() {
                    return Ok(());
                }
            }
        }
        Ok(())
    }

    /// Says what the walk left out.
    pub(super) fn report(&self, output: &mut String) {
        if self.ignored > 0 {
            note(output, format!("Ignored by git and left out: {}. Give one as path to see it.", self.ignored));
        }
        if self.unreadable > 0 {
            note(output, format!("Unreadable and left out: {}.", self.unreadable));
        }
        if self.oversized > 0 {
            note(output, format!("Folders cut off at {LARGEST_FOLDER} entries: {}.", self.oversized));
        }
    }

    fn read_folder(&mut self, folder: &Place) -> io::Result<(Dir, Vec<OsString>)> {
        let dir = self.scope.open_folder(folder)?;
        let mut entries = dir.entries()?.map(|entry| entry.map(|entry| entry.file_name()));
        let mut names = entries.by_ref().take(LARGEST_FOLDER).collect::<io::Result<Vec<_>>>()?;
        self.oversized += usize::from(names.len() == LARGEST_FOLDER && entries.next().is_some());
        names.sort();
        Ok((dir, names))
    }

    /// Models write globs for a name, for a path from the start, and for a path from the workspace.
    fn matches(&self, place: &Place) -> bool {
        let path = place.path();
        let spellings = [path.file_name().map(Path::new), path.strip_prefix(self.start.path()).ok(), Some(path)];
        self.glob.as_ref().is_none_or(|glob| spellings.into_iter().flatten().any(|path| glob.is_match(path)))
    }
}

/// The ignore files in force in a folder, outermost first, each with the folder that it applies to.
#[derive(Clone, Default)]
struct Rules(Vec<Arc<(Place, Gitignore)>>);

impl Rules {
    fn above(scope: &Scope, start: &Place) -> Self {
        let mut folder = Place::default();
        let mut rules = Self::default().with_file(scope, &folder, ".git/info/exclude");
        for name in start.path() {
            rules = rules.with_file(scope, &folder, ".gitignore");
            folder = folder.child(name);
        }
        rules
    }

    /// Like git, this passes over a file that it cannot read and a line that it cannot parse.
    fn with_file(mut self, scope: &Scope, folder: &Place, name: &str) -> Self {
        if let Ok(mut lines) = Lines::open(scope, &folder.child(name))
            && lines.file_size() <= LARGEST_IGNORE_FILE
        {
            let mut builder = GitignoreBuilder::new(".");
            while let Ok(Some(line)) = lines.next() {
                let _ = builder.add_line(None, text::show(line.bytes).trim_end_matches(['\r', '\n']));
            }
            self.0.extend(builder.build().map(|rules| Arc::new((folder.clone(), rules))));
        }
        self
    }

    fn ignore(&self, place: &Place, kind: FileType) -> bool {
        let verdict = self.0.iter().rev().find_map(|file| {
            let (folder, rules) = &**file;
            let found = rules.matched(place.path().strip_prefix(folder.path()).ok()?, kind.is_dir());
            (!found.is_none()).then(|| found.is_ignore())
        });
        verdict == Some(true)
    }
}
