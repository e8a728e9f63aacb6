//! Entries about the model's context: epochs, and what calls for a new one.

use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::Failure;
use crate::base::{Seq, is_default};
use crate::model::{ToolDefinition, Usage};
use crate::record::Summary;

/// The model's context was built anew. What this entry holds is fixed until the next epoch.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct EpochStarted {
    /// Counts from 1.
    pub number: u32,
    /// Why it began.
    pub reason: EpochReason,
    /// The position of the entry that began the epoch before it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub previous: Option<Seq>,
    /// The first entry that the model sees. A summary stands for those before it.
    pub from: Seq,
    /// The first entry whose attachments the model sees.
    #[serde(default, skip_serializing_if = "is_default")]
    pub attachments_from: Seq,
    /// The model, as `provider:name`.
    pub model: String,
    /// The system text.
    pub instructions: Arc<str>,
    /// The tools on offer.
    pub tools: Arc<Vec<ToolDefinition>>,
    /// The tokens of Scratch that it opens with.
    pub scratch_tokens: u32,
    /// The compaction that began it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub snapshot: Option<Box<Snapshot>>,
}

/// Why an epoch began.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum EpochReason {
    /// It is the session's first.
    First,
    /// The profile's model, instructions or tools changed.
    ProfileChanged,
    /// The context was compacted.
    Compacted,
    /// The host chose a model for the session.
    ModelSelected,
    /// A model was down or rate-limited, and the next of the profile's fallbacks took over.
    Fallback,
    /// A new turn, or one that has just been parked, went back from a fallback to the session's own model.
    FallbackEnded,
    /// An entry was excluded or redacted.
    EntryRemoved,
    /// A message was regenerated or edited, so what had come of it left the context.
    Rewound,
    /// Attachments were too many, too large, or not for this model, and are now only named.
    AttachmentsShed,
    /// The server refused signed or encrypted content of its own.
    OpaqueRefused,
    /// A reason that only a newer release knows.
    #[serde(other)]
    Other,
}

/// The record of one compaction.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Snapshot {
    /// What called for it.
    pub trigger: Trigger,
    /// The first entry that left the context.
    pub from: Seq,
    /// The last. The summary stands for all up to here, earlier summaries included.
    pub to: Seq,
    /// The summary, with its method. A redaction of what it covers removes it.
    pub summary: Option<Summary>,
    /// Why the profile's compactor was passed over, if it was.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub fallback: Option<Failure>,
    /// The estimated size of the whole request before.
    pub tokens_before: u64,
    /// The same after.
    pub tokens_after: u64,
    /// The size at which the session compacts, if its window is known.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub threshold: Option<u64>,
    /// What the summary cost.
    #[serde(default, skip_serializing_if = "is_default")]
    pub usage: Usage,
}

/// What called for a compaction.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Trigger {
    /// The request reached the threshold.
    Threshold,
    /// The server found the request too long.
    Overflow,
    /// The host or the agent asked.
    Requested,
    /// A cause that only a newer release knows.
    #[serde(other)]
    Other,
}

impl Snapshot {
    /// Whether it left the context nearly full.
    pub(crate) fn is_small_gain(&self) -> bool {
        self.threshold.is_some_and(|threshold| self.tokens_after > threshold - threshold / 10)
    }
}

/// A compaction is due before the model's next step.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct CompactionDue {
    /// What called for it.
    pub trigger: Trigger,
    /// The real window, as the server named it or as its refusal shows.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub window: Option<u32>,
    /// The window that had been assumed. The real one is forgotten when that changes.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub assumed: Option<u32>,
    /// Whether the server named no window, so that this one is only trusted for a while.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub guessed: bool,
}

/// A model for one session, in place of its profile's.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Selection {
    /// The model, as `provider:name`.
    pub model: String,
    /// Its window, which must be given if no catalogue or server tells it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub context_tokens: Option<u32>,
}

impl Selection {
    /// This model, as `provider:name`.
    pub fn new(model: impl Into<String>) -> Self {
        Self { model: model.into(), context_tokens: None }
    }

    /// States its window, in tokens.
    #[must_use]
    pub fn context_tokens(mut self, tokens: u32) -> Self {
        self.context_tokens = Some(tokens);
        self
    }
}

/// The host chose the session's model, from its next step on.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct ModelSelected {
    /// The choice, or none for the profile's model.
    pub selection: Option<Selection>,
}

/// The model no longer sees an entry. The timeline keeps it.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct EntryExcluded {
    /// The entry.
    pub entry: Seq,
}

/// A message is about to be [replaced](crate::Message::replacing). It and all between it and this entry leave the
/// model's context and the transcript. The timeline keeps them.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Rewound {
    /// The message's position.
    pub from: Seq,
}

/// An entry's content was erased.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Redaction {
    /// The entry.
    pub entry: Seq,
    /// Who asked, in the host's terms.
    pub by: String,
    /// Why.
    pub reason: String,
}

impl Redaction {
    /// What stands in the place of erased text.
    pub const MASK: &str = "[redacted]";

    /// The erasure of an entry, at this person's word and for this reason.
    pub fn new(entry: Seq, by: impl Into<String>, reason: impl Into<String>) -> Self {
        Self { entry, by: by.into(), reason: reason.into() }
    }
}
