//! The turn machine: every decision about a session, and no IO.
//!
//! Mail and reports go in. Entries to commit, and actions to take after that commit, come out.
//! Time is an input. Recovery is not a separate path: a new machine has nothing in flight, so it
//! finds started calls that nobody is running and deals with them.
//!
//! Each folder is one feature, with its state, how entries change that, and the requests that it takes.

mod context;
mod intervention;
mod profile;
#[cfg(test)]
mod replay_tests;
mod requests;
mod schedule;
mod state;
mod team;
mod turn;

use std::{collections::HashMap, sync::Arc};

pub(crate) use context::{
    ContextState, Epoch, Hidden, InView, Planned, Room, TokenCounter, Transcript, plan_compaction,
};
pub(crate) use intervention::{Interventions, Suspension};
use profile::Freshness;
pub(crate) use profile::ProfileFault;
pub(crate) use schedule::{CLOCK_SLACK, Schedules};
pub(crate) use state::State;
pub(crate) use team::{AnswerProgress, Child, OutgoingMail, Payload, PendingAnswer, Spending, Team};
pub(crate) use turn::{CallEnd, Checked, Last, Sent, Slot, Stage, Turn, fingerprint, shown_result};

use crate::base::{CallId, Secrets, Seq, SessionKey, Timestamp, TurnKey};
use crate::plugin::Profile;
use crate::record::entry::{Body, Entry, Input, Notice, TurnPart, Values};
use crate::storage::Incarnation;

pub(crate) struct Machine {
    state: State,
    own_profile: Arc<Profile>,
    /// The same, with the tools that the sender of the latest turn's message offers.
    profile: Arc<Profile>,
    freshness: Freshness,
    key: SessionKey,
    incarnation: Incarnation,
    secrets: Secrets,
    now: Timestamp,
    draft: Draft,
    /// The latest input, not yet recorded: if its turn can start at once it never joins the queue.
    arrived: Option<Input>,
    /// Whether the model's step is in flight, and the head when it began.
    asking: bool,
    asked_at: Seq,
    in_flight: HashMap<CallId, Flight>,
    /// Whether a companion's handler has its next event.
    handling: bool,
    /// Whether the worker is leaving, so that nothing new may start.
    draining: bool,
    /// Whether it leaves once the running turn ends.
    yielding: bool,
    /// Whether work was put off because the worker is leaving.
    withheld: bool,
}

/// What the next commit writes.
#[derive(Default)]
pub(crate) struct Draft {
    pub(crate) entries: Vec<Entry>,
    pub(crate) values: Values,
    /// How many turns have their first reply among the entries.
    pub(crate) turns: u64,
}

/// What this process is doing about a call.
enum Flight {
    Checking,
    Checked(Checked),
    Running,
}

/// Work to start once the draft is committed. Each ends in a report to the machine.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Action {
    /// The model's next step: a request, or first a compaction.
    Ask,
    Check(CallId),
    Run(CallId),
    /// A companion's handler, on its next event.
    Handle,
}

/// What must be cancelled before the machine can go on.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Cancel {
    Model,
    Everything,
}

impl Machine {
    pub(crate) fn new(
        mut state: State,
        profile: Arc<Profile>,
        key: SessionKey,
        incarnation: Incarnation,
        secrets: Secrets,
        now: Timestamp,
    ) -> Self {
        let (profile, own_profile) = (state.with_senders_tools(&profile), profile);
        // A loaded copy of the tools would be most of a session's memory.
        if let Some(epoch) = state.context.epoch.as_mut().filter(|epoch| epoch.start.tools == profile.listed) {
            epoch.start.tools = Arc::clone(&profile.listed);
        }
        Self {
            state,
            own_profile,
            profile,
            freshness: Freshness::Fixed,
            key,
            incarnation,
            secrets,
            now,
            draft: Draft::default(),
            arrived: None,
            asking: false,
            asked_at: Seq(0),
            in_flight: HashMap::new(),
            handling: false,
            draining: false,
            yielding: false,
            withheld: false,
        }
    }

    pub(crate) fn state(&self) -> &State {
        &self.state
    }

    pub(crate) fn profile(&self) -> &Arc<Profile> {
        &self.profile
    }

    pub(crate) fn into_state(mut self) -> State {
        self.queue_arrived();
        self.state
    }

    /// Takes the state that the timeline gives after a redaction.
    pub(crate) fn replace_state(&mut self, state: State) {
        self.state = state;
    }

    pub(crate) fn set_time(&mut self, now: Timestamp) {
        self.now = now;
    }

    /// From here on, finishes what is in flight and starts nothing.
    pub(crate) fn drain(&mut self) {
        self.draining = true;
    }

    /// Leaves the next turn to a later claim, so that a long queue cannot starve other sessions.
    pub(crate) fn yield_after_turn(&mut self) {
        self.yielding = true;
    }

    pub(crate) fn is_draining(&self) -> bool {
        self.draining
    }

    /// Whether a worker might find anything to do.
    pub(crate) fn has_business(&self) -> bool {
        let state = &self.state;
        self.arrived.is_some()
            || state.turn.is_some()
            || !state.queue.is_empty()
            || state.context.compaction_due.is_some()
            || !state.team.outbox.is_empty()
            || !state.team.events.is_empty()
    }

    pub(crate) fn take_draft(&mut self) -> Draft {
        self.queue_arrived();
        std::mem::take(&mut self.draft)
    }

    /// When the machine next has something to do, if no mail or report comes first.
    pub(crate) fn wake_at(&self) -> Option<Timestamp> {
        if self.lacks_profile() {
            return self.customizing_at().into_iter().chain(self.next_firing()).min();
        }
        let deadlines = self.state.slots().iter().filter_map(|slot| match slot.stage {
            Stage::Parked(deadline, _) | Stage::AwaitingApproval(_, deadline) => deadline,
            _ => None,
        });
        let retry = self.state.turn.as_ref().and_then(|turn| turn.retry_at).filter(|_| !self.asking);
        deadlines.chain(retry).chain(self.next_firing()).chain(self.withheld.then_some(self.now)).min()
    }

    pub(crate) fn notice(&mut self, text: String) {
        self.record(Body::Notice(Notice { text }));
    }

    fn record(&mut self, body: Body) {
        self.record_at(self.now, body);
    }

    fn record_at(&mut self, at: Timestamp, mut body: Body) {
        body.scrub(&self.secrets);
        self.age_profile(&body);
        let is_first_round = self.state.turn.as_ref().is_some_and(|turn| turn.status.rounds == 0);
        self.draft.turns += u64::from(is_first_round && matches!(body, Body::Reply(_)));
        let seq = self.state.head.next();
        let turn = match body.turn_part() {
            TurnPart::Opens => Some(TurnKey(seq)),
            TurnPart::Within => self.state.turn.as_ref().map(|turn| turn.status.key),
            TurnPart::Outside => None,
        };
        let entry = Entry { seq, turn, at, body };
        self.state.apply(&entry);
        self.draft.entries.push(entry);
    }

    /// Whether new work may start. If not, the next worker is woken for it.
    fn may_start(&mut self) -> bool {
        self.withheld |= self.draining;
        !self.draining
    }
}
