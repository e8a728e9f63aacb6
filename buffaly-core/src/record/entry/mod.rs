//! The steps of a session's life, as its timeline holds them.
//!
//! A turn with one tool call reads:
//!
//! ```text
//! turn.started · input · reply · call.started · call.finished · reply · turn.completed
//! ```

mod call;
pub(crate) mod codec;
#[cfg(test)]
mod codec_tests;
mod companion;
mod epoch;
mod erase;
mod kinds;
mod layers;
mod session;
mod team;
mod timer;
mod turn;

use std::borrow::Cow;

pub use call::{
    ApprovalCovered, ApprovalDecided, ApprovalRequested, ApprovalRevoked, Awaited, CallFinished, CallHeld, CallNested,
    CallParked, CallStarted, CallStatus, ValueRef,
};
pub(crate) use codec::Values;
pub use companion::{CompanionAttached, CompanionDetached, EventReceived, GuidanceSent, ReviewRecorded};
pub use epoch::{
    CompactionDue, EntryExcluded, EpochReason, EpochStarted, ModelSelected, Redaction, Rewound, Selection, Snapshot,
    Trigger,
};
pub use kinds::Body;
pub(crate) use kinds::TurnPart;
pub use layers::{
    Announcement, ArtifactSaved, Author, DefinitionWritten, FileWritten, PlanWritten, ScratchMode, ScratchWritten,
    TaskWritten,
};
use serde::{Serialize, Serializer};
use serde_json::{Map, Value};
pub use session::{
    Failure, Imported, Notice, ProfileFailed, ProfileMended, SessionArchived, SessionBound, SessionCreated,
    SessionForked, SessionHalted, SessionMoved, SessionPaused, SessionResumed, SessionStopped, SessionUnpaused,
    Unknown,
};
pub use team::{
    ChildAnswered, ChildAssigned, ChildDismissed, ChildRemoved, Deliverable, MailDelivered, TeamApproval, Undelivered,
};
pub use timer::{BudgetSet, ScheduleFired, ScheduleRemoved, ScheduleSet};
pub(crate) use turn::{Constraint, Replaced};
pub use turn::{
    ContextAdded, Input, InputWithdrawn, Origin, Outcome, Rejected, Reply, ReplyFailed, TurnCancelled, TurnCompleted,
    TurnRecovered, TurnStarted,
};

use crate::base::{InputId, Secrets, Seq, Timestamp, TurnKey};

/// One step of a session.
///
/// It serialises as one flat object: `seq`, `kind`, `at`, `turn` and `text` where it has them, and
/// the fields of its body.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct Entry {
    /// Its position, which alone gives the order.
    pub seq: Seq,
    /// The turn that it belongs to.
    pub turn: Option<TurnKey>,
    /// When it was written, by the writer's clock.
    pub at: Timestamp,
    /// What happened.
    pub body: Body,
}

impl Body {
    /// The id by which the host that asked for this entry finds it.
    pub(crate) fn request(&self) -> Option<&InputId> {
        match self {
            Self::PlanWritten(PlanWritten { request, .. })
            | Self::ScratchWritten(ScratchWritten { request, .. })
            | Self::TaskWritten(TaskWritten { request, .. })
            | Self::FileWritten(FileWritten { request, .. })
            | Self::ArtifactSaved(ArtifactSaved { request, .. })
            | Self::DefinitionWritten(DefinitionWritten { request, .. })
            | Self::Imported(Imported { request, .. }) => request.as_ref(),
            _ => None,
        }
    }

    /// The oldest format in which it can be read, and its content erased.
    pub(crate) fn reader_version(&self) -> u32 {
        match self {
            Self::ApprovalCovered(_)
            | Self::ApprovalRevoked(_)
            | Self::ReplyFailed(ReplyFailed { parked: true, .. })
            | Self::ApprovalRequested(ApprovalRequested { preview: Some(_), .. }) => 5,
            Self::ApprovalDecided(decided) if decided.decision.always => 5,
            Self::Reply(reply) if !reply.citations().is_empty() => 5,
            Self::BudgetSet(set) if set.budget.period.is_some() => 4,
            Self::Rewound(_)
            | Self::SessionMoved(_)
            | Self::ChildDismissed(_)
            | Self::ApprovalRequested(ApprovalRequested { deadline: Some(_), .. })
            | Self::CallParked(CallParked { awaited: Awaited::Sender, .. }) => 4,
            Self::ApprovalDecided(decided) if decided.decision.arguments.is_some() => 4,
            Self::Input(input) | Self::InputQueued(input) | Self::ScheduleSet(ScheduleSet { input, .. }) => {
                input.reader_version()
            }
            Self::ContextAdded(_) | Self::ReplyFailed(ReplyFailed { rejected: Some(_), .. }) => 2,
            Self::SessionBound(_)
            | Self::SessionPaused(_)
            | Self::SessionUnpaused(_)
            | Self::TurnCancelled(_)
            | Self::CallHeld(_) => 3,
            Self::SessionCreated(created) if !created.binding.is_empty() => 3,
            Self::ApprovalRequested(request) if request.place.is_some() || request.by_tool => 3,
            Self::CallFinished(result) if !result.versions.is_empty() => 3,
            Self::CompanionAttached(attached) if attached.is_lasting => 3,
            _ => 1,
        }
    }

    pub(crate) fn scrub(&mut self, secrets: &Secrets) {
        if !secrets.is_empty()
            && let Ok(mut fields) = serde_json::from_str(&self.to_json())
            && secrets.scrub_json(&mut fields)
            && let Ok(scrubbed) = Self::from_json(self.kind(), &fields.to_string())
        {
            *self = scrubbed;
        }
    }
}

impl Entry {
    /// The tag of its body, such as `turn.started`.
    pub fn kind(&self) -> &str {
        self.body.kind()
    }

    /// What a person would read in it: a message, a reply's answer, a result, a layer, a summary or a reason.
    /// A companion's guidance begins with its label, such as `[Level 2]`.
    pub fn text(&self) -> Option<Cow<'_, str>> {
        self.body.text()
    }
}

impl Serialize for Entry {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        #[derive(Serialize)]
        struct Flat<'a> {
            seq: Seq,
            kind: &'a str,
            at: Timestamp,
            #[serde(skip_serializing_if = "Option::is_none")]
            turn: Option<TurnKey>,
            #[serde(skip_serializing_if = "Option::is_none")]
            text: Option<Cow<'a, str>>,
            #[serde(flatten)]
            fields: Map<String, Value>,
        }
        let mut fields: Map<_, _> = serde_json::from_str(&self.body.to_json()).unwrap_or_default();
        let text = self.text();
        fields.retain(|name, _| {
            !(["seq", "kind", "at", "turn"].contains(&name.as_str()) || name == "text" && text.is_some())
        });
        Flat { seq: self.seq, kind: self.kind(), at: self.at, turn: self.turn, text, fields }.serialize(serializer)
    }
}
