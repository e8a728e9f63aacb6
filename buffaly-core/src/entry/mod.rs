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
mod layers;
mod session;
mod team;
mod timer;
mod turn;

use std::borrow::Cow;

pub use call::{
    ApprovalDecided, ApprovalRequested, Awaited, CallFinished, CallHeld, CallNested, CallParked, CallStarted,
    CallStatus, ValueRef,
};
pub use companion::{CompanionAttached, CompanionDetached, EventReceived, GuidanceSent, ReviewRecorded};
pub use epoch::{
    CompactionDue, EntryExcluded, EpochReason, EpochStarted, ModelSelected, Redaction, Selection, Snapshot, Trigger,
};
pub use layers::{
    Announcement, ArtifactSaved, Author, DefinitionWritten, FileWritten, PlanWritten, ScratchMode, ScratchWritten,
    TaskWritten,
};
use serde::{Serialize, Serializer};
use serde_json::{Map, Value};
pub use session::{
    Failure, Imported, Notice, SessionArchived, SessionBound, SessionCreated, SessionForked, SessionHalted,
    SessionPaused, SessionResumed, SessionStopped, SessionUnpaused, Unknown,
};
pub use team::{ChildAnswered, ChildAssigned, ChildRemoved, Deliverable, MailDelivered, TeamApproval, Undelivered};
pub use timer::{BudgetSet, ScheduleFired, ScheduleRemoved, ScheduleSet};
pub(crate) use turn::Constraint;
pub use turn::{
    ContextAdded, Input, InputWithdrawn, Origin, Outcome, Rejected, Reply, ReplyFailed, TurnCancelled, TurnCompleted,
    TurnRecovered, TurnStarted,
};

use crate::{InputId, Secrets, Seq, Timestamp, TurnKey};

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

macro_rules! bodies {
    ($($(#[$doc:meta])* $kind:literal => $variant:ident($type:ty),)*) => {
        /// What an [`Entry`] records.
        #[derive(Clone, Debug, PartialEq)]
        #[non_exhaustive]
        pub enum Body {
            $(#[doc = concat!("`", $kind, "`:")] $(#[$doc])* $variant($type),)*
            /// A kind that only a newer release knows.
            Unknown(Unknown),
        }

        impl Body {
            pub(crate) const KINDS: &[&str] = &[$($kind),*];

            /// The tag under which it is stored, such as `turn.started`.
            pub fn kind(&self) -> &str {
                match self {
                    $(Self::$variant(_) => $kind,)*
                    Self::Unknown(unknown) => &unknown.kind,
                }
            }

            pub(crate) fn to_json(&self) -> String {
                match self {
                    $(Self::$variant(fields) => crate::json::to_text(fields),)*
                    Self::Unknown(unknown) => unknown.fields.to_string(),
                }
            }

            fn from_json(kind: &str, json: &str) -> serde_json::Result<Self> {
                Ok(match kind {
                    $($kind => Self::$variant(serde_json::from_str(json)?),)*
                    _ => Self::Unknown(Unknown { kind: kind.to_owned(), fields: serde_json::from_str(json)? }),
                })
            }
        }
    };
}

bodies! {
    /// the session's first entry.
    "session.created" => SessionCreated(SessionCreated),
    /// Stop was asked for.
    "session.stopped" => SessionStopped(SessionStopped),
    /// nothing runs until the session is resumed.
    "session.halted" => SessionHalted(SessionHalted),
    /// a stop or a halt was lifted.
    "session.resumed" => SessionResumed(SessionResumed),
    /// the session was put away.
    "session.archived" => SessionArchived(SessionArchived),
    /// the entries before it are copies.
    "session.forked" => SessionForked(SessionForked),
    /// the session needs other things of a worker.
    "session.bound" => SessionBound(SessionBound),
    /// its unfinished work also exists elsewhere, and waits.
    "session.paused" => SessionPaused(SessionPaused),
    /// that work goes on here.
    "session.unpaused" => SessionUnpaused(SessionUnpaused),
    /// the host chose the session's model.
    "model.selected" => ModelSelected(ModelSelected),
    /// a compaction comes before the model's next step.
    "compaction.due" => CompactionDue(CompactionDue),
    /// the model no longer sees an entry.
    "entry.excluded" => EntryExcluded(EntryExcluded),
    /// an entry's content was erased.
    "entry.redacted" => EntryRedacted(Redaction),
    /// the Plan was revised.
    "plan.written" => PlanWritten(PlanWritten),
    /// Scratch was revised.
    "scratch.written" => ScratchWritten(ScratchWritten),
    /// a task was opened or revised.
    "task.written" => TaskWritten(TaskWritten),
    /// a file of the drawer was written or removed.
    "file.written" => FileWritten(FileWritten),
    /// an artifact was saved or removed.
    "artifact.saved" => ArtifactSaved(ArtifactSaved),
    /// a definition was written or removed.
    "definition.written" => DefinitionWritten(DefinitionWritten),
    /// the agent was told of others' edits.
    "announcement" => Announcement(Announcement),
    /// a message from a chat log.
    "imported" => Imported(Imported),
    /// the model's context was built anew.
    "epoch.started" => EpochStarted(EpochStarted),
    /// a message has to wait. It appears again as `input` when its turn comes.
    "input.queued" => InputQueued(Input),
    /// a waiting message was taken back.
    "input.withdrawn" => InputWithdrawn(InputWithdrawn),
    /// a message reached the model.
    "input" => Input(Input),
    /// code added to a message before the model read it.
    "context.added" => ContextAdded(ContextAdded),
    /// a turn began.
    "turn.started" => TurnStarted(TurnStarted),
    /// a worker took the turn over from one that died.
    "turn.recovered" => TurnRecovered(TurnRecovered),
    /// an order to a session further up ends the turn.
    "turn.cancelled" => TurnCancelled(TurnCancelled),
    /// a turn ended, in whatever way.
    "turn.completed" => TurnCompleted(TurnCompleted),
    /// the model replied.
    "reply" => Reply(Reply),
    /// a model request failed, or its reply was no answer.
    "reply.failed" => ReplyFailed(ReplyFailed),
    /// a call waits for a decision.
    "approval.requested" => ApprovalRequested(ApprovalRequested),
    /// it got one.
    "approval.decided" => ApprovalDecided(ApprovalDecided),
    /// a tool made a call of its own.
    "call.nested" => CallNested(CallNested),
    /// a call waits for an earlier one of its reply.
    "call.held" => CallHeld(CallHeld),
    /// a tool is about to run.
    "call.started" => CallStarted(CallStarted),
    /// a call waits for the host, another session or a time.
    "call.parked" => CallParked(CallParked),
    /// a call got its one result.
    "call.finished" => CallFinished(CallFinished),
    /// a child was given a message.
    "child.assigned" => ChildAssigned(ChildAssigned),
    /// its answer came back.
    "child.answered" => ChildAnswered(ChildAnswered),
    /// a child is gone.
    "child.removed" => ChildRemoved(ChildRemoved),
    /// a call further down the team waits for a decision.
    "approval.raised" => ApprovalRaised(TeamApproval),
    /// it waits no longer.
    "approval.settled" => ApprovalSettled(TeamApproval),
    /// messages reached other sessions' inboxes.
    "mail.delivered" => MailDelivered(MailDelivered),
    /// a companion follows the session.
    "companion.attached" => CompanionAttached(CompanionAttached),
    /// it no longer does.
    "companion.detached" => CompanionDetached(CompanionDetached),
    /// newer input overtook a companion's guidance, so the model never sees it.
    "guidance.stale" => GuidanceStale(Input),
    /// a companion has more guidance than may follow in a row. It is for a person, and the model never sees it.
    "guidance.escalated" => GuidanceEscalated(Input),
    /// this companion was told of an entry of its source.
    "event.received" => EventReceived(EventReceived),
    /// it gave its source guidance.
    "guidance.sent" => GuidanceSent(GuidanceSent),
    /// it has dealt with that entry.
    "review.recorded" => ReviewRecorded(ReviewRecorded),
    /// a message recurs.
    "schedule.set" => ScheduleSet(ScheduleSet),
    /// its time came.
    "schedule.fired" => ScheduleFired(ScheduleFired),
    /// it was ended.
    "schedule.removed" => ScheduleRemoved(ScheduleRemoved),
    /// the budget was set or lifted.
    "budget.set" => BudgetSet(BudgetSet),
    /// something that an operator should know.
    "notice" => Notice(Notice),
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
        let text = match &self.body {
            Body::Reply(reply) => return Some(reply.text()).filter(|text| !text.is_empty()).map(Cow::Owned),
            Body::Input(input)
            | Body::InputQueued(input)
            | Body::GuidanceStale(input)
            | Body::GuidanceEscalated(input)
            | Body::GuidanceSent(GuidanceSent { input })
            | Body::ChildAssigned(ChildAssigned { input, .. })
            | Body::ScheduleSet(ScheduleSet { input, .. }) => match &input.origin {
                Origin::Companion { label, .. } => return Some(format!("[{label}] {}", input.text).into()),
                _ => &input.text,
            },
            Body::ChildAnswered(ChildAnswered { deliverable, .. }) => {
                deliverable.failure.as_ref().map_or(&deliverable.preview, |failure| &failure.message)
            }
            Body::ReviewRecorded(recorded) if !recorded.review.note.is_empty() => &recorded.review.note,
            Body::ContextAdded(added) => return Some(crate::context::render(&added.items, added.utc_offset).into()),
            Body::CallFinished(result) => &result.text,
            Body::ApprovalRequested(request) => &request.reason,
            Body::PlanWritten(written) => return Some(written.plan.to_string().into()),
            Body::TaskWritten(written) => return Some(written.task.to_string().into()),
            Body::FileWritten(written) => written.text.as_ref()?,
            Body::EpochStarted(epoch) => &epoch.snapshot.as_ref()?.summary.as_ref()?.text,
            Body::Notice(Notice { text })
            | Body::SessionPaused(SessionPaused { reason: text })
            | Body::ScratchWritten(ScratchWritten { text, .. })
            | Body::Announcement(Announcement { text, .. })
            | Body::Imported(Imported { text, .. }) => text,
            Body::ReplyFailed(ReplyFailed { failure, .. })
            | Body::SessionHalted(SessionHalted { reason: failure })
            | Body::TurnCompleted(TurnCompleted { outcome: Outcome::Failed(failure), .. }) => &failure.message,
            _ => return None,
        };
        Some(Cow::Borrowed(text))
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

pub(crate) fn is_default<T: Default + PartialEq>(value: &T) -> bool {
    *value == T::default()
}
