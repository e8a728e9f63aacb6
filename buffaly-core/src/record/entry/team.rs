//! Entries about children, and about the mail between the sessions of a team.

use serde::{Deserialize, Serialize};

use super::{Failure, Input};
use crate::base::{CallId, Seq, SessionKey, TurnKey, is_default};
use crate::record::{Recent, Relation, Spent, UncertainCalls};

/// A child was given a message. The first one creates it.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct ChildAssigned {
    /// The child.
    pub child: SessionKey,
    /// The name of its profile.
    pub profile: String,
    /// What kind of child it is.
    pub relation: Relation,
    /// The call that gave the message.
    pub call: CallId,
    /// The message.
    pub input: Input,
}

/// A child's answer to one message came back.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct ChildAnswered {
    /// The child.
    pub child: SessionKey,
    /// The call that gave the message. What a specialist adds after guidance has an id of its own.
    pub call: CallId,
    /// What came of it.
    pub deliverable: Deliverable,
    /// What the child and all below it have spent in their life.
    #[serde(default, skip_serializing_if = "is_default")]
    pub spent: Spent,
    #[serde(rename = "doubts", default, skip_serializing_if = "is_default")]
    pub(crate) uncertain: UncertainCalls,
}

/// What came of a message to a child.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Deliverable {
    /// The child's turn, which has its whole answer. There is none if it never took the message.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub turn: Option<TurnKey>,
    /// The two ends of its answer, within 500 bytes.
    #[serde(default, skip_serializing_if = "is_default")]
    pub preview: String,
    /// Why there is no answer.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub failure: Option<Failure>,
}

/// A specialist's work is ended, and its session archived.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct ChildDismissed {
    /// Its key.
    pub child: SessionKey,
}

/// A child or a companion was purged, or a child was dismissed or could not be created.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct ChildRemoved {
    /// Its key.
    pub child: SessionKey,
    /// What it had spent that is not yet counted here.
    #[serde(default, skip_serializing_if = "is_default")]
    pub spent: Spent,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) recent: Option<Recent>,
}

/// A call of a session further down the team, whose approval the root can give.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct TeamApproval {
    /// The session that made the call.
    pub session: SessionKey,
    /// The call.
    pub call: CallId,
}

/// What earlier entries had for other sessions is in their inboxes.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct MailDelivered {
    /// The last of those entries.
    pub through: Seq,
    /// What could not be delivered, and never can be.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub failures: Vec<Undelivered>,
}

/// A message that another session could not take.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Undelivered {
    /// The entry that sent it.
    pub entry: Seq,
    /// The session.
    pub to: SessionKey,
    /// Why.
    pub failure: Failure,
}
