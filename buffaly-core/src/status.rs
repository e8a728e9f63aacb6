//! Where sessions stand.

use std::fmt;

use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::{
    BudgetStatus, CallId, ChildStatus, CompanionStatus, Intervention, Lineage, ScheduleStatus, Seq, SessionId,
    SessionKey, Spent, Timestamp, TurnKey,
    entry::{Awaited, Failure, Outcome, Selection},
    layers::{PlanStep, TaskId},
    model::Usage,
};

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
    #[serde(skip_serializing_if = "crate::Binding::is_empty")]
    pub binding: crate::Binding,
    /// What it is doing.
    pub state: SessionState,
    /// Why it is halted, if it is.
    pub halted: Option<Failure>,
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
    /// What all its turns cost.
    pub usage: Usage,
    /// What it has spent in its life, with its children and companions.
    pub spent: Spent,
    /// Its own budget. Those of the sessions above it bind it too.
    pub budget: Option<BudgetStatus>,
    /// The calls that wait for [a decision](crate::Session::decide); at a team's root, those of the whole team.
    pub approvals: Vec<WaitingCall>,
    /// The calls that wait to be [completed](crate::Session::complete), or for another session or a time.
    pub parked: Vec<WaitingCall>,
    /// Its specialists, the bounded children that it waits for, and the latest 20 others.
    pub children: Vec<ChildStatus>,
    /// Its companions.
    pub companions: Vec<CompanionStatus>,
    /// Its recurring messages.
    pub schedules: Vec<ScheduleStatus>,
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
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum SessionState {
    /// Nothing, and it has nothing to do.
    Idle,
    /// It has work, and no worker has it.
    Pending,
    /// A worker is running a turn.
    Running,
    /// Its turn waits for approvals, parked calls, children or a time, and for nothing else.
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
    #[serde(skip_serializing_if = "crate::Binding::is_empty")]
    pub binding: crate::Binding,
    /// Whether listings for people should leave it out.
    pub hidden: bool,
    /// What it is doing.
    pub state: SessionState,
    /// The position of its last entry.
    pub head: Seq,
    /// When it last changed.
    pub updated: Timestamp,
}
