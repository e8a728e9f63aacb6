//! What a session's entries add up to.

use std::collections::VecDeque;

use serde::{Deserialize, Serialize};

use super::{ContextState, Interventions, ProfileFault, Schedules, Spending, Suspension, Team, Turn, schedule};
use crate::base::{InputId, Seq, Timestamp};
use crate::plugin::tool::Seen;
use crate::plugin::{SessionState, TurnStatus};
use crate::record::entry::{Body, Entry, Input, SessionCreated};
use crate::record::layers::Contents;
use crate::record::{Binding, Lineage, StandingApproval, Uncertain};

/// All that the next decision depends on. It changes only by [`State::apply`], so that a checkpoint
/// of it plus the later entries equals a replay from the start.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct State {
    pub(crate) head: Seq,
    pub(crate) created: Option<SessionCreated>,
    // Owned by `turn`.
    pub(crate) queue: VecDeque<Input>,
    /// The inputs of the running turn.
    pub(super) taken: Vec<InputId>,
    pub(crate) turn: Option<Turn>,
    pub(crate) last_turn: Option<TurnStatus>,
    pub(crate) turns: u64,
    pub(crate) uncertain: VecDeque<Uncertain>,
    pub(crate) standing: Vec<StandingApproval>,
    /// Where the latest call with effects was made.
    pub(super) last_effect: Seq,
    pub(crate) seen: Seen,
    /// Whether a tool has shown it history, which may be that of any session that it may search.
    pub(crate) has_read_history: bool,
    // Owned by the other features.
    pub(crate) profile_fault: Option<ProfileFault>,
    pub(crate) context: ContextState,
    pub(crate) contents: Contents,
    pub(crate) team: Team,
    pub(crate) spending: Spending,
    pub(crate) schedules: Schedules,
    pub(crate) interventions: Interventions,
}

impl State {
    /// The order matters: each step reads what the later ones have not changed yet.
    pub(crate) fn apply(&mut self, entry: &Entry) {
        let body = &entry.body;
        self.head = entry.seq;
        self.interventions.last_order = self.order_in(entry).or(self.interventions.last_order);
        self.apply_to_outbox(entry);
        self.spending.apply(entry, self.turn.as_ref(), &self.team);
        self.team.apply(entry);
        self.apply_to_identity(entry);
        self.apply_to_profile(entry);
        schedule::apply(&mut self.schedules, body);
        self.apply_to_queue(entry);
        self.interventions.apply(body);
        self.apply_to_uncertain(body);
        self.apply_to_standing(entry);
        self.apply_to_calls(body);
        self.apply_to_restrictions(body);
        self.contents.apply(entry);
        if let Some(turn) = &mut self.turn {
            turn.apply(entry);
        }
        self.apply_to_outage(entry);
        self.apply_to_context(entry);
    }

    fn apply_to_identity(&mut self, entry: &Entry) {
        match (&entry.body, &mut self.created) {
            (Body::SessionCreated(created), _) => {
                (self.created, self.seen.since) = (Some(created.clone()), Some(entry.at))
            }
            (Body::SessionBound(bound), Some(created)) => created.binding = bound.binding.clone(),
            (Body::SessionForked(_), Some(created)) => created.lineage = Lineage::default(),
            _ => {}
        }
    }

    pub(crate) fn binding(&self) -> Option<&Binding> {
        self.created.as_ref().map(|created| &created.binding)
    }

    /// Whether anything is left that a worker would do, now or later.
    pub(crate) fn has_unfinished_work(&self) -> bool {
        self.turn.is_some()
            || !(self.queue.is_empty()
                && self.team.outbox.is_empty()
                && self.schedules.is_empty()
                && self.team.events.is_empty())
    }

    pub(crate) fn lineage(&self) -> &Lineage {
        static ROOT: Lineage = Lineage { ancestors: Vec::new(), relation: None };
        self.created.as_ref().map_or(&ROOT, |created| &created.lineage)
    }

    /// What the session is doing, supposing that a worker has it whenever it has work.
    pub(crate) fn activity(&self, now: Timestamp) -> SessionState {
        match (self.suspension(), &self.turn) {
            _ if self.is_paused() => SessionState::Halted,
            (Some(Suspension::Halted(_)), _) => SessionState::Halted,
            (Some(Suspension::Archived), _) => SessionState::Archived,
            (_, Some(turn)) if turn.ending.is_some() => SessionState::Stopping,
            (_, Some(turn)) if turn.is_waiting() || self.is_parked(now) => SessionState::Waiting,
            (Some(Suspension::Stopped), _) => SessionState::Stopped,
            (None, None)
                if self.queue.is_empty() && self.context.compaction_due.is_none() && self.team.events.is_empty() =>
            {
                SessionState::Idle
            }
            (None, _) => SessionState::Running,
        }
    }
}
