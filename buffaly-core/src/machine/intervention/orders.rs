//! How Stop, Kill and a restricting intervention end the work that others do for a session.

use crate::base::{CallId, Seq};
use crate::machine::{Machine, State};
use crate::record::Order;
use crate::record::entry::{Body, Entry, Input, InputWithdrawn, Origin, Outcome, TurnCancelled};

impl State {
    /// The order that an entry gives. This comes before the entry is applied.
    pub(crate) fn order_in(&self, entry: &Entry) -> Option<Order> {
        let aborts = match &entry.body {
            Body::SessionHalted(_) => true,
            Body::SessionStopped(_) => false,
            Body::TurnCancelled(cancelled) => cancelled.aborts,
            // What the parent may no longer do, its children may not do for it.
            Body::InputQueued(input) | Body::Input(input) if input.restricts() && !self.is_pending(&input.id) => false,
            _ => return None,
        };
        Some(Order { at: entry.seq, aborts })
    }

    /// Where its parent gave it the work that it is doing, or last did.
    pub(crate) fn assigned_at(&self) -> Option<Seq> {
        self.team.serving.map(CallId::reply)
    }
}

impl Machine {
    /// Drops what a specialist was given before its parent's order, and leaves it free for the next message.
    pub(super) fn obey(&mut self, order: Order) {
        let is_void = |input: &&Input| {
            input.origin == Origin::Parent && input.answers.is_some_and(|call| call.reply() < order.at)
        };
        while let Some(input) = self.state.queue.iter().find(is_void) {
            self.record(Body::InputWithdrawn(InputWithdrawn { id: input.id.clone() }));
        }
        if self.state.assigned_at().is_some_and(|assigned| assigned < order.at) {
            self.cancel_turn(order);
        }
    }

    pub(crate) fn cancel_turn(&mut self, Order { aborts, .. }: Order) {
        let Some(turn) = &self.state.turn else { return };
        if turn.ending.as_ref().is_none_or(|ending| aborts && *ending == Outcome::Stopped) {
            self.record(Body::TurnCancelled(TurnCancelled { aborts }));
        }
    }
}
