//! Where sessions stand.

use std::fmt;

use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::base::{CallId, Seq, SessionId, SessionKey, Timestamp, TurnKey};
use crate::model::Usage;
use crate::record::entry::{Awaited, Body, Deliverable, Entry, Failure, Outcome, Selection};
use crate::record::layers::{PlanStep, TaskId};
use crate::record::{Binding, Budget, Cron, Intervention, Lineage, Relation, Spent, StandingApproval};

/// Where one session stands, counting requests that no worker has taken up yet.
#[derive(Clone, Debug, PartialEq, Serialize)]
#[non_exhaustive]
pub struct Status {
    /// The session.
    #[serde(flatten)]
    pub session: SessionId,
    /// The name of its profile.
    pub profile: String,
    /// Its place in a team.
    #[serde(flatten)]
    pub lineage: Lineage,
    /// The pool of workers that run it.
    pub pool: Option<String>,
    /// What it needs of a worker.
    #[serde(skip_serializing_if = "Binding::is_empty")]
    pub binding: Binding,
    /// What it is doing.
    pub state: SessionState,
    /// Why it is halted, if it is.
    pub halted: Option<Failure>,
    /// Why the host's [function](crate::RuntimeBuilder::customize) gave no profile when it was last asked.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub profile_failure: Option<Failure>,
    /// The wait for a model that holds up its turn: its own, or that of a child whose answer it waits for.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub retry: Option<Retry>,
    /// How many messages wait.
    pub queued: usize,
    /// The number of its epoch, or 0 before the first turn.
    pub epoch: u32,
    /// The model of that epoch.
    pub model: Option<String>,
    /// The model that the host chose in place of the profile's.
    pub selection: Option<Selection>,
    /// How full the model's context is.
    pub context: ContextStatus,
    /// The Plan's target path.
    pub target: Option<String>,
    /// The Plan's next step.
    pub next_step: Option<PlanStep>,
    /// The tasks that are open or blocked.
    pub open_tasks: Vec<TaskId>,
    /// The interventions that still forbid something.
    pub restrictions: Vec<Intervention>,
    /// The position of its last entry.
    pub head: Seq,
    /// How many turns have begun.
    pub turns: u64,
    /// The running turn, or else the last.
    pub latest_turn: Option<TurnStatus>,
    /// What the servers reported for this session's own requests, compactions included.
    pub usage: Usage,
    /// The share of that input that came from the servers' caches, from 0 to 1, if they said.
    pub cached_share: Option<f64>,
    /// What budgets count: the whole life of the session with its children and companions, estimates included.
    pub spent: Spent,
    /// Its own budget. Those of the sessions above it bind it too.
    pub budget: Option<BudgetStatus>,
    /// The calls that wait for [a decision](crate::Session::decide); at a team's root, those of the whole team.
    pub approvals: Vec<WaitingCall>,
    /// The approvals that hold for the rest of the session, oldest first.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub standing: Vec<StandingApproval>,
    /// The calls that wait to be [completed](crate::Session::complete), or for another session or a time.
    pub parked: Vec<WaitingCall>,
    /// Its specialists, the bounded children that it waits for, and the latest 20 others.
    pub children: Vec<ChildStatus>,
    /// Its companions.
    pub companions: Vec<CompanionStatus>,
    /// Its recurring messages.
    pub schedules: Vec<ScheduleStatus>,
}

/// A request to a model has failed, and the turn waits before it asks again.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, schemars::JsonSchema)]
#[non_exhaustive]
pub struct Retry {
    /// When it asks again.
    pub at: Timestamp,
    /// Whether the turn is parked: the ordinary retries did not help, and no worker holds the session meanwhile.
    pub parked: bool,
    /// Why the request failed. Its message is written for operators.
    pub failure: Failure,
    /// The child whose turn it is, unless it is the session's own.
    pub child: Option<SessionKey>,
}

impl Retry {
    /// The wait that an entry begins, if it begins one.
    pub fn after(entry: &Entry) -> Option<Self> {
        let Body::ReplyFailed(failed) = &entry.body else { return None };
        let at = failed.retry_at.filter(|at| *at > entry.at)?;
        Some(Self { at, parked: failed.parked, failure: failed.failure.clone(), child: None })
    }
}

/// How full a model's context is, in tokens.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct ContextStatus {
    /// Its size at the last request or compaction.
    pub tokens: u64,
    /// The model's window, if it is known.
    pub window: Option<u32>,
    /// The size at which it is compacted. With no window, that waits for the server's refusal.
    pub threshold: Option<u64>,
    /// The position of the entry that holds the latest [snapshot](crate::entry::Snapshot).
    pub last_compaction: Option<Seq>,
    /// Whether a compaction comes before the model's next step.
    pub compaction_due: bool,
}

/// What a session is doing.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, schemars::JsonSchema)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum SessionState {
    /// Nothing, and it has nothing to do.
    Idle,
    /// It has work, and no worker has it.
    Pending,
    /// A worker is running a turn.
    Running,
    /// Its turn waits for approvals, parked calls, children, a time or the end of its model's outage, and for nothing else.
    Waiting,
    /// Its turn is ending after Stop, once the running tools finish.
    Stopping,
    /// It was stopped, and waits for a message or to be resumed.
    Stopped,
    /// It was killed, kept crashing, or has unfinished work that also exists elsewhere, and waits to be resumed.
    Halted,
    /// It is hidden and takes no messages until it is resumed.
    Archived,
    /// A state that only a newer release knows.
    #[serde(other)]
    Other,
}

impl fmt::Display for SessionState {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(&format!("{self:?}").to_lowercase())
    }
}

/// How far a turn has come.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct TurnStatus {
    /// The turn.
    pub key: TurnKey,
    /// When it began.
    pub started: Timestamp,
    /// How many times the model has replied.
    pub rounds: u32,
    /// What it has cost.
    pub usage: Usage,
    /// How it ended, if it has.
    pub outcome: Option<Outcome>,
}

/// A call that waits.
#[derive(Clone, Debug, PartialEq, Serialize)]
#[non_exhaustive]
pub struct WaitingCall {
    /// The call.
    pub id: CallId,
    /// The session that made it.
    pub session: SessionKey,
    /// The tool's name.
    pub tool: String,
    /// The arguments that it runs with.
    pub arguments: Value,
    /// Why it needs approval.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub reason: Option<String>,
    /// Where it would act, such as a folder.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub place: Option<String>,
    /// What it would do, as its tool [shows](crate::tool::Tool::preview) that.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub preview: Option<String>,
    /// What approving it [always](crate::Decision::always) would cover, in words for people, if that is on offer.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub always: Option<String>,
    /// What a parked call waits for.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub awaited: Option<Awaited>,
    /// When the wait ends.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub deadline: Option<Timestamp>,
}

/// A session in a listing, as of its last commit.
#[derive(Clone, Debug, PartialEq, Serialize)]
#[non_exhaustive]
pub struct SessionInfo {
    /// The session.
    #[serde(flatten)]
    pub session: SessionId,
    /// The name of its profile.
    pub profile: String,
    /// Its place in a team.
    #[serde(flatten)]
    pub lineage: Lineage,
    /// The pool of workers that run it.
    pub pool: Option<String>,
    /// What it needs of a worker.
    #[serde(skip_serializing_if = "Binding::is_empty")]
    pub binding: Binding,
    /// Whether listings for people should leave it out.
    pub hidden: bool,
    /// What it is doing.
    pub state: SessionState,
    /// The position of its last entry.
    pub head: Seq,
    /// When it last changed.
    pub updated: Timestamp,
}

/// A child, as its parent knows it.
#[derive(Clone, Debug, PartialEq, Serialize)]
#[non_exhaustive]
pub struct ChildStatus {
    /// Its key.
    pub key: SessionKey,
    /// The name of its profile.
    pub profile: String,
    /// What kind of child it is.
    pub relation: Relation,
    /// What it is doing. There is nothing until its session exists.
    pub state: Option<SessionState>,
    /// The parent's calls whose messages it has not answered.
    pub unanswered: Vec<CallId>,
    /// Its latest answer or error.
    pub deliverable: Option<Deliverable>,
    /// Whether the parent's model has read that.
    pub taken_up: bool,
}

/// A companion, as its source and its own session know it.
#[derive(Clone, Debug, PartialEq, Serialize)]
#[non_exhaustive]
pub struct CompanionStatus {
    /// Its agent name.
    pub name: String,
    /// Its session's key.
    pub key: SessionKey,
    /// What its guidance is labelled with.
    pub label: String,
    /// The kinds of entry that it is told of.
    pub subscriptions: Vec<String>,
    /// The name of its handler.
    pub handler: String,
    /// Its parent, which is the session that it observes, as its own session records it.
    pub observes: Option<SessionKey>,
    /// What it is doing. There is nothing until its session exists.
    pub state: Option<SessionState>,
    /// The source's latest turn that it has dealt with.
    pub handled_turn: Option<TurnKey>,
    /// Whether it has dealt with all that the source has told it of, and so with the latest turn.
    pub up_to_date: bool,
    /// Whether its latest review failed.
    pub review_failed: bool,
    /// Whether its guidance has been left for a person since the source's last message from one.
    pub escalated: bool,
    /// Why the last event could not reach it.
    pub fault: Option<Failure>,
}

/// A recurring message.
#[derive(Clone, Debug, PartialEq, Serialize)]
#[non_exhaustive]
pub struct ScheduleStatus {
    /// Its name.
    pub name: String,
    /// When it fires.
    pub cron: Cron,
    /// The next time.
    pub next: Timestamp,
}

/// A budget, and how much of it is gone.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct BudgetStatus {
    /// The limits.
    pub limit: Budget,
    /// The part of what the team has spent that counts against them.
    pub spent: Spent,
    /// When that is next set to nothing.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub renews: Option<Timestamp>,
}
