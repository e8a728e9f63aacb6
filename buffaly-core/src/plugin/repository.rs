//! Where a session's commits are, for whoever reviews them.

use async_trait::async_trait;

use crate::base::{Error, ErrorKind, Result, SessionId, Timestamp};

/// A source of commits, such as `Workspace` in `buffaly-tools`.
///
/// Each request names a session and its profile, so that one implementation can serve many repositories.
#[async_trait]
#[auto_impl::auto_impl(Arc)]
pub trait Repository: Send + Sync + 'static {
    /// The commits of a stretch of time, oldest first. Where there is no repository, there are none.
    async fn commits(&self, request: ListCommits) -> Result<Vec<CommitInfo>>;

    /// The message and the patch of a commit, or [`NotFound`](crate::ErrorKind::NotFound).
    async fn show(&self, request: ShowCommit) -> Result<String>;

    /// The whole text of a file as a commit has it, or [`NotFound`](ErrorKind::NotFound). It must withhold what
    /// [`show`](Self::show) withholds. By default it fails with [`Invalid`](ErrorKind::Invalid).
    async fn file(&self, _request: ShowFile) -> Result<String> {
        Err(Error::new(ErrorKind::Invalid, "this repository gives only patches. Judge by those."))
    }
}

/// Asks for the commits from one second to another, both included.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct ListCommits {
    /// The session whose work they may be.
    pub session: SessionId,
    /// The name of its profile.
    pub profile: String,
    /// The first second.
    pub from: Timestamp,
    /// The last second.
    pub to: Timestamp,
}

impl ListCommits {
    /// A request with these fields.
    pub fn new(session: SessionId, profile: impl Into<String>, from: Timestamp, to: Timestamp) -> Self {
        Self { session, profile: profile.into(), from, to }
    }
}

/// Asks for one commit.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct ShowCommit {
    /// The session whose work it is.
    pub session: SessionId,
    /// The name of its profile.
    pub profile: String,
    /// A hash that [`Repository::commits`] gave.
    pub hash: String,
}

impl ShowCommit {
    /// A request with these fields.
    pub fn new(session: SessionId, profile: impl Into<String>, hash: impl Into<String>) -> Self {
        Self { session, profile: profile.into(), hash: hash.into() }
    }
}

/// Asks for one file at one commit.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct ShowFile {
    /// The commit.
    pub commit: ShowCommit,
    /// The file's path, as patches name it. A model wrote it, so it may be anything.
    pub path: String,
}

impl ShowFile {
    /// A request with these fields.
    pub fn new(commit: ShowCommit, path: impl Into<String>) -> Self {
        Self { commit, path: path.into() }
    }
}

/// One commit of a list.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct CommitInfo {
    /// Its full hash, in lower-case hexadecimal.
    pub hash: String,
    /// When it was committed.
    pub at: Timestamp,
}

impl CommitInfo {
    /// A commit with these fields.
    pub fn new(hash: impl Into<String>, at: Timestamp) -> Self {
        Self { hash: hash.into(), at }
    }
}
