//! Evidence from outside the store.

use async_trait::async_trait;
use serde::Serialize;

use crate::base::{Result, SessionId};

/// Looks at the world that a session works on, for [recovery](crate::Session::recover) and for a
/// task's evidence. `buffaly-tools` has one for a workspace and one for logs.
///
/// It changes nothing, and what it gives is short: the agent reads it.
#[async_trait]
#[auto_impl::auto_impl(Arc)]
pub trait Inspector: Send + Sync + 'static {
    /// A few lines on a topic, or `None` if that is not this inspector's.
    async fn inspect(&self, request: &Inspection) -> Result<Option<String>>;

    /// Whether a commit exists.
    async fn has_commit(&self, _request: &CommitQuery) -> Result<bool> {
        Ok(false)
    }
}

/// The request of [`Inspector::inspect`].
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Inspection {
    /// The session whose work it is.
    pub session: SessionId,
    /// What to look at.
    pub topic: Topic,
    /// The Plan's target path. A model wrote it, so treat it as outside input.
    pub target: Option<String>,
}

impl Inspection {
    /// One with no target.
    pub fn new(session: SessionId, topic: Topic) -> Self {
        Self { session, topic, target: None }
    }
}

/// The request of [`Inspector::has_commit`].
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct CommitQuery {
    /// The session whose task cites the commit.
    pub session: SessionId,
    /// From 7 to 64 hexadecimal digits.
    pub hash: String,
}

impl CommitQuery {
    /// Asks about this hash.
    pub fn new(session: SessionId, hash: impl Into<String>) -> Self {
        Self { session, hash: hash.into() }
    }
}

/// What an [`Inspector`] is asked about.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Topic {
    /// The target's absolute path and its files, with modification times.
    TargetFiles,
    /// The session's latest log lines.
    Logs,
    /// Git status scoped to the target, and the latest commits that touch it.
    Git,
}
