//! The loop: start a turn, ask the model, settle its calls, and end the turn.

mod approval;
mod calls;
mod failure;
mod nested;
mod outage;
mod queue;
mod repeats;
mod reply;
mod sequence;
mod slot;
mod standing;
mod state;
mod steering;
mod uncertain;
mod writes;

pub(crate) use calls::{CallEnd, Checked, shown_result};
pub(crate) use failure::Sent;
use outage::Outage;
use repeats::{Repeat, Repeats};
pub(crate) use slot::{Slot, Stage, fingerprint};
pub(crate) use state::{Last, Turn};

use super::{Action, Cancel, Flight, Freshness, Machine, Suspension};
use crate::base::ErrorKind;
use crate::builtin;
use crate::record::entry::{
    Body, BudgetSet, ContextAdded, Failure, Input, Origin, Outcome, Rewound, TurnCompleted, TurnRecovered, TurnStarted,
};
use crate::record::{ContextItem, Delivery};

impl Machine {
    /// Records all that follows from the state, and says what to start after committing it.
    pub(crate) fn decide(&mut self) -> Vec<Action> {
        let mut actions = Vec::new();
        self.fire_schedules();
        self.screen_guidance();
        let is_free =
            self.state.turn.is_none() && self.state.queue.is_empty() && self.state.context.compaction_due.is_none();
        if is_free
            && self.has_profile()
            && !self.draining
            && self.is_awake()
            && let Some(input) =
                self.arrived.take_if(|input| self.state.suspension().is_none() || input.origin.is_host())
        {
            self.start_turn(input);
        }
        self.queue_arrived();
        if let Some(turn) =
            self.state.turn.as_ref().filter(|turn| turn.crashes >= self.profile.limits.crashes && turn.ending.is_none())
            && self.has_profile()
        {
            let message = format!("{} workers in a row died while running its turn", turn.crashes);
            self.halt(Failure::new(ErrorKind::RepeatedCrashes, message));
        }
        self.turn_parent_away();
        while self.step(&mut actions) {}
        actions
    }

    /// Takes one step, and says whether another may follow without waiting.
    fn step(&mut self, actions: &mut Vec<Action>) -> bool {
        if !self.has_profile() && !self.state.is_ending() {
            return false;
        }
        self.settle_calls(actions);
        if self.close_for_steering() {
            return true;
        }
        let Some(turn) = &self.state.turn else { return self.between_turns(actions) };
        if self.asking || !turn.calls.is_empty() || self.handling && turn.event.is_some() {
            return false;
        }
        let steering = self.state.queue.iter().find(|input| input.delivery == Delivery::Steer);
        if let Some(outcome) = turn.ending.clone() {
            self.complete_turn(outcome);
        } else if let Some(failure) = self.broken_limit() {
            self.complete_turn(Outcome::Failed(failure));
        } else if let Some(input) = steering.filter(|_| turn.status.rounds < self.profile.limits.rounds).cloned() {
            self.take_input(input);
        } else if turn.awaits_handler() {
            self.handle_again(actions);
            return false;
        } else if turn.last == Last::Answer || turn.has_handlers_result() {
            self.complete_turn(Outcome::Answered);
        } else {
            if turn.retry_at.is_none_or(|time| time <= self.now) && self.may_start() {
                self.ask(actions);
            }
            return false;
        }
        true
    }

    fn ask(&mut self, actions: &mut Vec<Action>) {
        self.prepare_context();
        (self.asking, self.asked_at) = (true, self.state.head);
        actions.push(Action::Ask);
    }

    /// Whether nothing but Stop holds the session.
    pub(super) fn is_awake(&self) -> bool {
        matches!(self.state.suspension(), None | Some(Suspension::Stopped))
    }

    fn between_turns(&mut self, actions: &mut Vec<Action>) -> bool {
        if self.state.context.compaction_due.is_some() {
            if !self.asking && self.is_awake() && self.may_start() {
                self.adopt_profile();
                self.ask(actions);
            }
            return false;
        }
        self.screen_guidance();
        if self.state.queue.is_empty() {
            self.handle_next_event(actions);
        }
        let next = self.state.queue.front().filter(|_| self.state.suspension().is_none()).cloned();
        next.filter(|_| self.may_start()).map(|input| self.start_turn(input)).is_some()
    }

    fn start_turn(&mut self, input: Input) {
        self.profile = builtin::with_senders_tools(&self.own_profile, &input.tools);
        if let Some(replaced) = &input.replaces {
            self.record(Body::Rewound(Rewound { from: self.state.context.hidden.start_of_rewind(replaced.entry) }));
        }
        self.adopt_profile();
        self.adopt_companions();
        if self.state.spending.budget.by.is_none() && self.state.spending.budget.budget != self.profile.budget {
            self.record(Body::BudgetSet(BudgetSet { budget: self.profile.budget, ..BudgetSet::default() }));
        }
        if self.profile.role.as_ref().is_some_and(|role| role.spec.has_fresh_context) {
            self.forget_conversation();
        }
        self.prepare_context();
        self.record(Body::TurnStarted(TurnStarted {}));
        self.take_input(input);
    }

    fn take_input(&mut self, input: Input) {
        // What a companion is given to review is about another time.
        let utc_offset = self.profile.utc_offset(self.now).filter(|_| !matches!(input.origin, Origin::Source { .. }));
        self.record(Body::Input(Input { utc_offset, ..input }));
    }

    pub(crate) fn context_gathered(&mut self, items: Vec<ContextItem>) {
        self.asking = false;
        // The items may repeat what has just been removed, so they are gathered again.
        if self.state.context.last_removal <= self.asked_at && !self.state.is_ending() {
            let utc_offset = self.profile.utc_offset(self.now).unwrap_or_default();
            self.record(Body::ContextAdded(ContextAdded { items, utc_offset }));
        }
    }

    pub(super) fn complete_turn(&mut self, outcome: Outcome) {
        if let Some(usage) = self.state.turn.as_ref().map(|turn| turn.status.usage) {
            self.close_review(&outcome);
            self.record(Body::TurnCompleted(TurnCompleted { outcome, usage }));
            self.draining |= self.yielding;
        }
    }

    fn broken_limit(&self) -> Option<Failure> {
        let (turn, limits) = (self.state.turn.as_ref().filter(|turn| turn.last != Last::Answer)?, &self.profile.limits);
        let (kind, message) = if turn.repeats.refusals >= limits.refusals {
            (
                ErrorKind::RepeatedCalls,
                format!("the model repeated a refused call in {} replies in a row", limits.refusals),
            )
        } else if turn.status.rounds >= limits.rounds {
            (ErrorKind::TooManyRounds, format!("the model gave no answer within the limit of {} rounds", limits.rounds))
        } else if turn.result_bytes > limits.turn_result_bytes {
            (
                ErrorKind::TooMuchOutput,
                format!("its tool results passed the limit of {} bytes", limits.turn_result_bytes),
            )
        } else {
            return None;
        };
        Some(Failure::new(kind, message))
    }

    /// Notes that the last worker died.
    pub(crate) fn recover(&mut self) {
        let (turn, team) = (self.state.turn.as_ref(), &self.state.team);
        if let Some(crashes) = turn.map(|turn| turn.crashes).or(team.events.front().map(|_| team.crashes)) {
            self.record(Body::TurnRecovered(TurnRecovered { crashes: crashes.saturating_add(1) }));
        }
    }

    /// What Stop or a halt needs cancelled. The caller does that, and then says so.
    pub(crate) fn to_cancel(&self) -> Option<Cancel> {
        match self.state.turn.as_ref().and_then(|turn| turn.ending.as_ref()) {
            // A tool outlives its turn if the host completes its call first.
            None => matches!(self.state.suspension(), Some(Suspension::Halted(_))).then_some(Cancel::Everything),
            Some(Outcome::Stopped) => self.asking.then_some(Cancel::Model),
            Some(_) => Some(Cancel::Everything),
        }
    }

    /// No tool is running any more.
    pub(crate) fn tools_aborted(&mut self) {
        if self.freshness == Freshness::Asked {
            self.expect_customizing();
        }
        self.handling = false;
        self.in_flight.retain(|_, flight| matches!(flight, Flight::Checked(_)));
    }
}
