//! Every kind of entry, with its tag, its part in a turn, its text for people, and how it is erased.

use std::{borrow::Cow, convert::identity};

use serde_json::Value;

use super::erase::blank;
use super::*;
use crate::base::json;
use crate::record::render;

/// How a kind relates to the turn that is running when it is written.
pub(crate) enum TurnPart {
    Opens,
    Within,
    Outside,
}

type Text<T> = fn(&T) -> Option<Cow<'_, str>>;
type Erase<T> = fn(&mut T, &ValueRef) -> bool;

fn some<'a>(text: impl Into<Cow<'a, str>>) -> Option<Cow<'a, str>> {
    Some(text.into())
}

fn no_text<T>(_: &T) -> Option<Cow<'_, str>> {
    None
}

/// Redaction leaves the kind as it is. Never use this for one that holds a message, a reply or a result.
fn not_erased<T>(_: &mut T, _: &ValueRef) -> bool {
    false
}

macro_rules! bodies {
    ($($(#[$doc:meta])* $kind:literal => $variant:ident($type:ty), $turn:ident, $text:expr, $erase:expr;)*) => {
        /// What an [`Entry`](super::Entry) records.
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
                    $(Self::$variant(fields) => json::to_text(fields),)*
                    Self::Unknown(unknown) => unknown.fields.to_string(),
                }
            }

            pub(crate) fn turn_part(&self) -> TurnPart {
                match self {
                    $(Self::$variant(_) => TurnPart::$turn,)*
                    Self::Unknown(_) => TurnPart::Within,
                }
            }

            pub(super) fn text(&self) -> Option<Cow<'_, str>> {
                match self {
                    $(Self::$variant(fields) => identity::<Text<$type>>($text)(fields),)*
                    Self::Unknown(_) => None,
                }
            }

            /// Erases all that a user, a model or a tool wrote, and keeps the shape that the session's state
            /// depends on. `mask` points to a value that holds the mask. Says whether the entry has content.
            pub(crate) fn erase(&mut self, mask: &ValueRef) -> bool {
                match self {
                    $(Self::$variant(fields) => identity::<Erase<$type>>($erase)(fields, mask),)*
                    Self::Unknown(_) => false,
                }
            }

            pub(super) fn from_json(kind: &str, json: &str) -> serde_json::Result<Self> {
                Ok(match kind {
                    $($kind => Self::$variant(serde_json::from_str(json)?),)*
                    _ => Self::Unknown(Unknown { kind: kind.to_owned(), fields: serde_json::from_str(json)? }),
                })
            }
        }
    };
}

// Each row: tag => variant(type), its part in a turn, its text, how it is erased.
bodies! {
    /// the session's first entry.
    "session.created" => SessionCreated(SessionCreated), Within, no_text, not_erased;
    /// Stop was asked for.
    "session.stopped" => SessionStopped(SessionStopped), Within, no_text, not_erased;
    /// nothing runs until the session is resumed.
    "session.halted" => SessionHalted(SessionHalted), Within, |it| some(&it.reason.message), not_erased;
    /// a stop or a halt was lifted.
    "session.resumed" => SessionResumed(SessionResumed), Within, no_text, not_erased;
    /// the session was put away.
    "session.archived" => SessionArchived(SessionArchived), Within, no_text, not_erased;
    /// the entries before it are copies.
    "session.forked" => SessionForked(SessionForked), Within, no_text, not_erased;
    /// the session needs other things of a worker.
    "session.bound" => SessionBound(SessionBound), Outside, no_text, not_erased;
    /// the session at the top of its team has another profile.
    "session.moved" => SessionMoved(SessionMoved), Outside, no_text, not_erased;
    /// the host's function gave no usable profile, so the session's work waits.
    "profile.failed" => ProfileFailed(ProfileFailed), Outside,
        |it| some(&it.failure.message), |it, _| blank([&mut it.failure.message]);
    /// it does again.
    "profile.mended" => ProfileMended(ProfileMended), Outside, no_text, not_erased;
    /// its unfinished work also exists elsewhere, and waits.
    "session.paused" => SessionPaused(SessionPaused), Outside, |it| some(&it.reason), not_erased;
    /// that work goes on here.
    "session.unpaused" => SessionUnpaused(SessionUnpaused), Outside, no_text, not_erased;
    /// the host chose the session's model.
    "model.selected" => ModelSelected(ModelSelected), Within, no_text, not_erased;
    /// a compaction comes before the model's next step.
    "compaction.due" => CompactionDue(CompactionDue), Within, no_text, not_erased;
    /// the model no longer sees an entry.
    "entry.excluded" => EntryExcluded(EntryExcluded), Within, no_text, not_erased;
    /// the conversation goes back to before a message, which the next turn replaces.
    "conversation.rewound" => Rewound(Rewound), Outside, no_text, not_erased;
    /// an entry's content was erased.
    "entry.redacted" => EntryRedacted(Redaction), Within, no_text, not_erased;
    /// the Plan was revised.
    "plan.written" => PlanWritten(PlanWritten), Within,
        |it| some(it.plan.to_string()), |it, _| blank(erase::plan_texts(it));
    /// Scratch was revised.
    "scratch.written" => ScratchWritten(ScratchWritten), Within,
        |it| some(&it.text), |it, _| blank(erase::filled([&mut it.text]));
    /// a task was opened or revised.
    "task.written" => TaskWritten(TaskWritten), Within,
        |it| some(it.task.to_string()), |it, _| blank(erase::task_texts(it));
    /// a file of the drawer was written or removed.
    "file.written" => FileWritten(FileWritten), Within,
        |it| some(it.text.as_ref()?), |it, _| blank(erase::filled(&mut it.text));
    /// an artifact was saved or removed.
    "artifact.saved" => ArtifactSaved(ArtifactSaved), Within, no_text, erase::artifact;
    /// a definition was written or removed.
    "definition.written" => DefinitionWritten(DefinitionWritten), Within, no_text, |it, _| { it.value = None; true };
    /// the agent was told of others' edits.
    "announcement" => Announcement(Announcement), Within, |it| some(&it.text), |it, _| blank([&mut it.text]);
    /// a message from a chat log.
    "imported" => Imported(Imported), Within, |it| some(&it.text), |it, _| { it.name = None; blank([&mut it.text]) };
    /// the model's context was built anew.
    "epoch.started" => EpochStarted(EpochStarted), Within,
        |it| some(&it.snapshot.as_ref()?.summary.as_ref()?.text), erase::summary;
    /// a message has to wait. It appears again as `input` when its turn comes.
    "input.queued" => InputQueued(Input), Outside, Input::text, erase::input;
    /// a waiting message was taken back.
    "input.withdrawn" => InputWithdrawn(InputWithdrawn), Outside, no_text, not_erased;
    /// a message reached the model.
    "input" => Input(Input), Within, Input::text, erase::input;
    /// code added to a message before the model read it.
    "context.added" => ContextAdded(ContextAdded), Within,
        |it| some(render(&it.items, it.utc_offset)), |it, _| { it.items.clear(); true };
    /// a turn began.
    "turn.started" => TurnStarted(TurnStarted), Opens, no_text, not_erased;
    /// a worker took the turn over from one that died.
    "turn.recovered" => TurnRecovered(TurnRecovered), Within, no_text, not_erased;
    /// an order to a session further up ends the turn.
    "turn.cancelled" => TurnCancelled(TurnCancelled), Within, no_text, not_erased;
    /// a turn ended, in whatever way.
    "turn.completed" => TurnCompleted(TurnCompleted), Within,
        |it| if let Outcome::Failed(failure) = &it.outcome { some(&failure.message) } else { None }, erase::outcome;
    /// the model replied.
    "reply" => Reply(Reply), Within, |it| some(it.text()).filter(|text| !text.is_empty()), erase::reply;
    /// a model request failed, or its reply was no answer.
    "reply.failed" => ReplyFailed(ReplyFailed), Within, |it| some(&it.failure.message), erase::failed_reply;
    /// a call waits for a decision.
    "approval.requested" => ApprovalRequested(ApprovalRequested), Within,
        |it| some(&it.reason), |it, _| { it.preview = None; blank([&mut it.reason]) };
    /// it got one.
    "approval.decided" => ApprovalDecided(ApprovalDecided), Within, no_text, erase::decision;
    /// an earlier approval for always covers a call.
    "approval.covered" => ApprovalCovered(ApprovalCovered), Within, no_text, not_erased;
    /// such an approval was taken back.
    "approval.revoked" => ApprovalRevoked(ApprovalRevoked), Outside, no_text, not_erased;
    /// a tool made a call of its own.
    "call.nested" => CallNested(CallNested), Within,
        no_text, |it, _| { it.arguments = Value::Object(Default::default()); true };
    /// a call waits for an earlier one of its reply.
    "call.held" => CallHeld(CallHeld), Within, no_text, not_erased;
    /// a tool is about to run.
    "call.started" => CallStarted(CallStarted), Within, no_text, not_erased;
    /// a call waits for the host, another session or a time.
    "call.parked" => CallParked(CallParked), Within, no_text, not_erased;
    /// a call got its one result.
    "call.finished" => CallFinished(CallFinished), Within, |it| some(&it.text), erase::result;
    /// a child was given a message.
    "child.assigned" => ChildAssigned(ChildAssigned), Within,
        |it| it.input.text(), |it, mask| erase::input(&mut it.input, mask);
    /// its answer came back.
    "child.answered" => ChildAnswered(ChildAnswered), Within,
        |it| some(it.deliverable.failure.as_ref().map_or(&it.deliverable.preview, |failure| &failure.message)),
        erase::answer;
    /// a specialist was dismissed.
    "child.dismissed" => ChildDismissed(ChildDismissed), Within, no_text, not_erased;
    /// a child is gone.
    "child.removed" => ChildRemoved(ChildRemoved), Within, no_text, not_erased;
    /// a call further down the team waits for a decision.
    "approval.raised" => ApprovalRaised(TeamApproval), Within, no_text, not_erased;
    /// it waits no longer.
    "approval.settled" => ApprovalSettled(TeamApproval), Within, no_text, not_erased;
    /// messages reached other sessions' inboxes.
    "mail.delivered" => MailDelivered(MailDelivered), Outside, no_text, not_erased;
    /// a companion follows the session.
    "companion.attached" => CompanionAttached(CompanionAttached), Within, no_text, not_erased;
    /// it no longer does.
    "companion.detached" => CompanionDetached(CompanionDetached), Within, no_text, not_erased;
    /// newer input overtook a companion's guidance, so the model never sees it.
    "guidance.stale" => GuidanceStale(Input), Outside, Input::text, erase::input;
    /// a companion has more guidance than may follow in a row. It is for a person, and the model never sees it.
    "guidance.escalated" => GuidanceEscalated(Input), Outside, Input::text, erase::input;
    /// this companion was told of an entry of its source.
    "event.received" => EventReceived(EventReceived), Outside, no_text, |it, _| { it.contexts.clear(); true };
    /// it gave its source guidance.
    "guidance.sent" => GuidanceSent(GuidanceSent), Within,
        |it| it.input.text(), |it, mask| erase::input(&mut it.input, mask);
    /// it has dealt with that entry.
    "review.recorded" => ReviewRecorded(ReviewRecorded), Within,
        |it| some(&it.review.note).filter(|note| !note.is_empty()),
        |it, _| { it.review.details = Value::Null; blank([&mut it.review.note]) };
    /// a message recurs.
    "schedule.set" => ScheduleSet(ScheduleSet), Outside,
        |it| it.input.text(), |it, mask| erase::input(&mut it.input, mask);
    /// its time came.
    "schedule.fired" => ScheduleFired(ScheduleFired), Outside, no_text, not_erased;
    /// it was ended.
    "schedule.removed" => ScheduleRemoved(ScheduleRemoved), Outside, no_text, not_erased;
    /// the budget was set or lifted.
    "budget.set" => BudgetSet(BudgetSet), Within, no_text, not_erased;
    /// something that an operator should know.
    "notice" => Notice(Notice), Within, |it| some(&it.text), |it, _| blank([&mut it.text]);
}
