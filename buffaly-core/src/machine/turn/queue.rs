//! Messages on their way to a turn, and what the host asks about a turn.

use super::{Stage, Turn};
use crate::base::{InputId, TurnKey};
use crate::machine::{Machine, State, Suspension};
use crate::plugin::TurnStatus;
use crate::record::entry::{Body, Entry, Input, InputWithdrawn, Origin};
use crate::record::{Delivery, Request};

impl State {
    pub(crate) fn apply_to_queue(&mut self, entry: &Entry) {
        match &entry.body {
            Body::GuidanceStale(input) | Body::GuidanceEscalated(input) => self.unqueue(&input.id),
            Body::InputQueued(input) if self.suspension() == Some(&Suspension::Stopped) && input.origin.is_host() => {
                self.correct(input.clone())
            }
            Body::InputQueued(input) => self.queue.push_back(input.clone()),
            Body::InputWithdrawn(withdrawn) => self.unqueue(&withdrawn.id),
            Body::Input(input) => {
                self.unqueue(&input.id);
                self.taken.push(input.id.clone());
                if let Some((turn, replaced)) = self.turn.as_mut().zip(input.replaces.as_ref()) {
                    turn.may_repeat_effects = self.last_effect > self.context.hidden.start_of_rewind(replaced.entry);
                }
            }
            Body::TurnStarted(_) => {
                self.turns += 1;
                self.turn = Some(Turn::new(TurnKey(entry.seq), entry.at));
            }
            Body::TurnCompleted(completed) => {
                self.taken.clear();
                let outcome = Some(completed.outcome.clone());
                self.last_turn = self.turn.take().map(|turn| TurnStatus { outcome, ..turn.status });
            }
            Body::SessionForked(_) => self.queue.clear(),
            _ => {}
        }
    }

    fn unqueue(&mut self, id: &InputId) {
        if let Some(at) = self.queue.iter().position(|queued| queued.id == *id) {
            self.queue.remove(at);
        }
    }

    /// The host's first message after Stop ends the stop, and its turn goes first. Steering that already
    /// waits would join that turn, and a replacement would hide it, so those go ahead and leave it the last word.
    fn correct(&mut self, mut correction: Input) {
        let (steering, others): (Vec<_>, Vec<_>) =
            self.queue.drain(..).partition(|queued| queued.delivery == Delivery::Steer || queued.replaces.is_some());
        // A replacement needs a turn of its own, and would hide whatever went before it.
        if correction.replaces.is_some() {
            self.queue = [correction].into_iter().chain(steering).chain(others).collect();
            return;
        }
        if !steering.is_empty() {
            correction.delivery = Delivery::Steer;
        }
        self.queue = steering.into_iter().chain([correction]).chain(others).collect();
    }

    /// Whether a message waits, or belongs to the running turn.
    pub(crate) fn is_pending(&self, id: &InputId) -> bool {
        self.queue.iter().any(|queued| queued.id == *id) || self.taken.contains(id)
    }

    pub(crate) fn queued_bytes(&self) -> usize {
        self.queue.iter().map(Input::size).sum()
    }
}

impl Machine {
    pub(crate) fn receive_for_turn(&mut self, request: Request) {
        let stage_of = |call| self.state.slot(call).map(|slot| &slot.stage);
        match request {
            Request::Input(input) => {
                if input.replaces.is_some() && (self.state.turn.is_some() || !self.state.queue.is_empty()) {
                    self.receive_intervention(Request::Stop);
                    // They follow the message that is replaced, and go with it.
                    while let Some(later) = self.state.queue.iter().find(|queued| queued.origin == Origin::User) {
                        self.record(Body::InputWithdrawn(InputWithdrawn { id: later.id.clone() }));
                    }
                }
                self.arrived = Some(input);
            }
            Request::Withdraw(id) if self.state.queue.iter().any(|queued| queued.id == id) => {
                self.record(Body::InputWithdrawn(InputWithdrawn { id }));
            }
            Request::Decide { call, decision }
                if self.state.slot(call).is_some_and(|slot| self.is_undecided(slot)) && !self.state.is_ending() =>
            {
                self.record_decision(call, decision);
            }
            Request::Revoke(standing) => self.revoke(standing),
            // A webhook can answer before the tool that asked for it has returned.
            Request::Complete { call, status, text, attachments }
                if matches!(stage_of(call), Some(Stage::Started | Stage::Parked(..))) =>
            {
                self.finish_with(call, status, &text, |result| result.attachments = attachments);
            }
            _ => {}
        }
    }

    pub(crate) fn queue_arrived(&mut self) {
        if let Some(input) = self.arrived.take() {
            self.record(Body::InputQueued(input));
            // At once, so that a status no longer lists those approvals, and a later decision finds them closed.
            self.close_for_steering();
        }
    }

    /// Whether the queue can take another input.
    pub(crate) fn has_room(&self) -> bool {
        self.state.suspension() != Some(&Suspension::Archived)
            && self
                .profile
                .limits
                .has_room(self.state.queue.len() + self.arrived.iter().len(), self.state.queued_bytes())
    }
}
