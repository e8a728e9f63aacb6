//! Entries about companions: those of a source, and those of the companion itself.

use serde::{Deserialize, Serialize};

use super::{Author, Input};
use crate::base::{Seq, SessionKey, TurnKey, is_default};
use crate::record::{MessageContext, Review};

/// A companion follows the session from here on.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct CompanionAttached {
    /// Its agent name.
    pub name: String,
    /// Its session.
    pub key: SessionKey,
    /// What its guidance is labelled with.
    pub label: String,
    /// The kinds of entry that it is told of.
    pub subscriptions: Vec<String>,
    /// The name of its handler.
    pub handler: String,
    /// Whether its guidance is delivered even after a newer message.
    #[serde(default, skip_serializing_if = "is_default")]
    pub(crate) is_lasting: bool,
    /// The host, or with none the profile.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub by: Option<Author>,
}

/// A companion is told nothing more. Its session stays.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct CompanionDetached {
    /// Its agent name.
    pub name: String,
    /// The host, or with none the profile.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub by: Option<Author>,
}

/// A companion was told of an entry of its source.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct EventReceived {
    /// The entry's position in the source.
    pub entry: Seq,
    /// The source's turn that it belongs to.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub source_turn: Option<TurnKey>,
    /// Those of that turn, which the companion acts under.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub(crate) contexts: Vec<MessageContext>,
    #[serde(default, skip_serializing_if = "is_default")]
    pub(crate) hops: u32,
}

/// A companion gave its source guidance.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct GuidanceSent {
    /// The message.
    pub input: Input,
}

/// One record of a companion's ledger. Each event that it receives gets exactly one.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct ReviewRecorded {
    /// The position of the source's entry.
    pub entry: Seq,
    /// The source's turn that it belongs to.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub source_turn: Option<TurnKey>,
    /// What the companion made of it.
    pub review: Review,
    /// Whether it had sent guidance by then.
    #[serde(default, skip_serializing_if = "is_default")]
    pub guided: bool,
}
