//! The commits of a stretch of time, and the patch of one.

use std::collections::BTreeSet;

use buffaly_core::{
    Error, ErrorKind, Result, Timestamp, async_trait,
    repository::{CommitInfo, ListCommits, Repository, ShowCommit, ShowFile},
};

use super::{
    confined,
    git::{Failure, Git},
};
use crate::{Workspace, confine::Place, files::note};

const LOG: &str = "log --exclude=refs/stash --exclude=refs/notes/* --all --date-order --reverse --format=%H%x20%ct";
const HEADER: &str = "log --max-count=1 --no-color --no-notes --no-decorate --encoding=UTF-8 --format=medium";
/// Plumbing, which reads none of the settings that name a program to make a diff with.
const DIFF: &str = "diff-tree -r --root --no-commit-id --relative --no-ext-diff --no-textconv";
/// Bounds the command line that names the files which are not protected.
const PATHS_BYTES: usize = 24 << 10;

#[async_trait]
impl Repository for Workspace {
    /// Looks at every branch of the repository that the workspace lies in. Outside one there are none.
    ///
    /// # Errors
    ///
    /// [`Unavailable`](ErrorKind::Unavailable) if git cannot read the repository.
    async fn commits(&self, ListCommits { from, to, .. }: ListCommits) -> Result<Vec<CommitInfo>> {
        let bounds = [("max-age", from), ("min-age", to)];
        let bounds = bounds.map(|(bound, at)| format!("--{bound}={}", at.unix_millis().max(0) / 1000));
        let arguments: Vec<_> = LOG.split(' ').map(str::to_owned).chain(bounds).chain(["--".to_owned()]).collect();
        let log = match self.git().run(arguments).await {
            Err(Failure::NoRepository | Failure::NotInstalled) => return Ok(Vec::new()),
            log => log.map_err(|failure| self.failed("list the commits", failure))?,
        };
        let commit = |line: &str| {
            let (hash, second) = line.strip_suffix('\n')?.split_once(' ')?;
            Some(CommitInfo::new(hash, Timestamp::from_unix_millis(second.parse::<i64>().ok()?.checked_mul(1000)?)))
        };
        Ok(String::from_utf8_lossy(&log.bytes).split_inclusive('\n').filter_map(commit).collect())
    }

    /// A commit's message, and the first mebibyte of its patch. For a merge, that is what differs from every parent.
    ///
    /// Protected files and those outside the workspace are left out. Git runs no program that the repository names.
    ///
    /// # Errors
    ///
    /// [`NotFound`](ErrorKind::NotFound) unless the hash is 7 or more digits of a commit's hash, and
    /// [`Unavailable`](ErrorKind::Unavailable) if git cannot read the repository.
    async fn show(&self, request: ShowCommit) -> Result<String> {
        self.show_commit(&request.hash).await
    }

    /// The first mebibyte of a text file of the workspace, as a commit has it. A symbolic link gives its target's name.
    ///
    /// # Errors
    ///
    /// As for `show`. Also [`NotFound`](ErrorKind::NotFound) if the commit has no such file, and
    /// [`Invalid`](ErrorKind::Invalid) for one that is binary, lies outside, is protected or may hold credentials.
    async fn file(&self, request: ShowFile) -> Result<String> {
        self.show_file(&request.commit.hash, &request.path).await
    }
}

impl Workspace {
    async fn show_commit(&self, hash: &str) -> Result<String> {
        let hash = self.require_commit(hash).await?;
        let run = async |command: &str, options: &[&str], paths: &[String]| {
            let fixed = command.split(' ').chain(options.iter().copied()).chain([hash.as_str(), "--"]);
            let arguments: Vec<_> = fixed.map(str::to_owned).chain(paths.iter().cloned()).collect();
            self.git().run(arguments).await.map_err(|failure| self.failed("read a commit", failure))
        };
        let mut text = String::from_utf8_lossy(&run(HEADER, &[], &[]).await?.bytes).into_owned() + "\n";
        let everything = vec![".".to_owned()];
        let listing = run(DIFF, &["-m", "--name-only", "-z", "--no-renames"], &everything).await?;
        let names = String::from_utf8_lossy(&listing.bytes);
        let names = names.split_inclusive('\0').filter_map(|name| name.strip_suffix('\0')).map(str::to_owned).collect();
        let (hidden, visible) = self.sort_out(names).await?;
        let (paths, left_out) = match hidden.is_empty() && !listing.is_cut {
            true => (everything, 0),
            false => name_each(visible, &hidden),
        };
        if !paths.is_empty() {
            let patch = run(DIFF, &["--cc", "--find-renames", "--stat=160", "--patch"], &paths).await?;
            text += &String::from_utf8_lossy(&patch.bytes);
            if patch.is_cut {
                note(&mut text, "The rest of the patch is left out: it is over 1 MiB.");
            }
        }
        if !hidden.is_empty() {
            note(&mut text, format!("Protected files left out: {}.", hidden.len()));
        }
        if left_out > 0 {
            note(&mut text, format!("Other files left out: {left_out}."));
        }
        Ok(text)
    }

    pub(super) async fn require_commit(&self, hash: &str) -> Result<String> {
        let missing = || Error::new(ErrorKind::NotFound, format!("`{}` has no commit {hash:?}", self.root.display()));
        self.find_commit(hash).await?.ok_or_else(missing)
    }

    /// The full hash of the commit whose hash begins so.
    pub(super) async fn find_commit(&self, hash: &str) -> Result<Option<String>> {
        if !(7..=64).contains(&hash.len()) || !hash.bytes().all(|byte| byte.is_ascii_hexdigit()) {
            return Ok(None);
        }
        let hash = hash.to_ascii_lowercase();
        match self.git().run(["rev-parse", "--verify", "--quiet", &format!("{hash}^{{commit}}")]).await {
            // A branch or a tag may be named like a hash.
            Ok(found) => {
                Ok(Some(String::from_utf8_lossy(&found.bytes).trim().to_owned()).filter(|full| full.starts_with(&hash)))
            }
            Err(Failure::NoRepository | Failure::NoMatch) => Ok(None),
            Err(failure) => Err(self.failed(&format!("look for commit {hash}"), failure)),
        }
    }

    /// The protected paths, and the others.
    pub(super) async fn sort_out(&self, paths: BTreeSet<String>) -> Result<(Vec<String>, Vec<String>)> {
        let sorted = confined(self, move |scope| {
            Ok(paths.into_iter().partition(|path: &String| {
                let place = Place::default().child(path);
                scope.is_protected(&place, scope.metadata(&place).ok().as_ref()) || scope.is_withheld(&place)
            }))
        });
        sorted.await.map_err(|why| self.failed("read a commit", why))
    }

    pub(super) fn git(&self) -> Git<'_> {
        Git::new(self.root.clone(), self)
    }

    pub(super) fn failed(&self, aim: &str, why: impl std::fmt::Display) -> Error {
        Error::new(ErrorKind::Unavailable, format!("cannot {aim} in `{}`: {why}", self.root.display()))
    }
}

/// As many of the paths as a command line takes, and the count of the rest.
fn name_each(mut paths: Vec<String>, hidden: &[String]) -> (Vec<String>, usize) {
    let (count, mut bytes) = (paths.len(), 0);
    paths.retain(|path| {
        bytes += path.len() + 1;
        // The name of a file that became a folder would bring in all that the folder holds.
        let holds = |other: &String| other.strip_prefix(path.as_str()).is_some_and(|rest| rest.starts_with('/'));
        bytes <= PATHS_BYTES && !hidden.iter().any(holds)
    });
    let left_out = count - paths.len();
    (paths, left_out)
}
