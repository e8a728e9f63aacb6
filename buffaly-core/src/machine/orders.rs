//! How Stop, Kill and a restricting intervention end the work that others do for a session.

use serde::{Deserialize, Serialize};

use super::{Machine, Request, State};
use crate::{
    CallId, Seq,
    entry::{Body, Entry, Input, InputWithdrawn, Origin, Outcome, TurnCancelled},
};

/// An order that ends all the work that a session gave out before it. It is stored, so its JSON form never changes.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Order {
    pub(crate) at: Seq,
    /// Whether running tools are aborted.
    pub(crate) aborts: bool,
}

impl Order {
    /// The order in mail that has not been read, which comes after all that the session has done.
    pub(crate) fn in_mail(request: &Request) -> Option<Self> {
        let aborts = match request {
            Request::Kill => true,
            Request::Stop => false,
            Request::Input(input) if restricts(input) => false,
            _ => return None,
        };
        Some(Self { at: Seq(u64::MAX), aborts })
    }
}

fn restricts(input: &Input) -> bool {
    matches!(input.origin, Origin::Intervention(order) if order.restricts())
}

impl State {
    /// The order that an entry gives. This comes before the entry is applied.
    pub(super) fn order_in(&self, entry: &Entry) -> Option<Order> {
        let aborts = match &entry.body {
            Body::SessionHalted(_) => true,
            Body::SessionStopped(_) => false,
            Body::TurnCancelled(cancelled) => cancelled.aborts,
            // What the parent may no longer do, its children may not do for it.
            Body::InputQueued(input) | Body::Input(input) if restricts(input) && !self.is_pending(&input.id) => false,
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
