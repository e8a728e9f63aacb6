//! Entries about a session as a whole.

use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::base::{Error, ErrorKind, InputId, SessionId, TurnKey, is_default, text};
use crate::record::{Binding, Lineage, Role};

/// A session began.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct SessionCreated {
    /// The name of its profile.
    pub profile: String,
    /// Whether listings for people leave it out.
    #[serde(default, skip_serializing_if = "is_default")]
    pub hidden: bool,
    /// Its place in a team.
    #[serde(flatten)]
    pub lineage: Lineage,
    /// What it needs of a worker.
    #[serde(default, skip_serializing_if = "is_default")]
    pub binding: Binding,
}

/// From here on, only workers with this binding run the session.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct SessionBound {
    /// The binding.
    pub binding: Binding,
}

/// From here on, the session at the top of the team has another profile.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct SessionMoved {
    /// Its name.
    pub profile: String,
}

/// The host's [function](crate::RuntimeBuilder::customize) gave no usable profile. The session's work waits for one.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct ProfileFailed {
    /// Why.
    pub failure: Failure,
}

/// The host's function gave a profile again.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct ProfileMended {}

/// The session's unfinished work also exists somewhere else, so it waits as it is until the session is resumed.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct SessionPaused {
    /// Why, for a person.
    pub reason: String,
}

/// A person has said that the unfinished work goes on here.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct SessionUnpaused {}

/// Stop was asked for: the running turn ends before its next step, and the queue waits.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct SessionStopped {}

/// The running turn is aborted, and nothing runs until the session is resumed.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct SessionHalted {
    /// Why: [`ErrorKind::Halted`] for Kill, or [`ErrorKind::RepeatedCrashes`].
    pub reason: Failure,
}

/// A stop, a halt or an archiving was lifted.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct SessionResumed {}

/// The session is hidden and takes no messages until it is resumed.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct SessionArchived {}

/// The entries before this one are copies of another session's. Its waiting messages, team and schedules stay there.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct SessionForked {
    /// That session.
    pub source: SessionId,
    /// The last turn that was copied.
    pub after: TurnKey,
}

/// A message of a conversation that happened elsewhere. The entry has its time, if that was known.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Imported {
    /// Who spoke.
    pub role: Role,
    /// The speaker's name.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub name: Option<String>,
    /// What was said.
    pub text: String,
    /// On the last message of an import.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) request: Option<InputId>,
}

/// Something that an operator should know. The model does not see it.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Notice {
    /// What to know.
    pub text: String,
}

/// An entry of a kind that only a newer release knows, kept as it was stored.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct Unknown {
    /// Its tag.
    pub kind: String,
    /// Its body.
    pub fields: Value,
}

/// An [`Error`] in a form that serialises, as the timeline keeps it. `Failure::from(&error)` makes one.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, schemars::JsonSchema)]
#[non_exhaustive]
pub struct Failure {
    /// What went wrong.
    pub kind: ErrorKind,
    /// The same for a person.
    pub message: String,
}

impl Failure {
    pub(crate) fn new(kind: ErrorKind, message: impl AsRef<str>) -> Self {
        Self { kind, message: text::shorten(message.as_ref(), 8 << 10) }
    }
}

impl From<&Error> for Failure {
    fn from(error: &Error) -> Self {
        Self::new(error.kind(), error.to_string())
    }
}

impl SessionCreated {
    /// A visible session with no team above it and no binding.
    pub(crate) fn root(profile: &str) -> Self {
        Self { profile: profile.to_owned(), hidden: false, lineage: Lineage::default(), binding: Binding::new() }
    }
}
