//! A person's steering message ends a turn's wait for approval, so that the model reads it.

use super::{Slot, Stage};
use crate::machine::Machine;
use crate::record::Delivery;
use crate::record::entry::{Awaited, CallStatus, Origin};

impl Machine {
    /// Closes the calls that keep the turn waiting for a decision, and says whether there were any.
    ///
    /// The reply's other calls that have not started go too, since they may depend on those.
    pub(super) fn close_for_steering(&mut self) -> bool {
        let (state, slots) = (&self.state, self.state.slots());
        let is_steered =
            state.queue.iter().any(|input| input.delivery == Delivery::Steer && input.origin == Origin::User);
        if !is_steered || state.is_ending() || !slots.iter().any(|slot| self.awaits_a_person(slot)) {
            return false;
        }
        let is_unstarted = |slot: &Slot| matches!(slot.stage, Stage::Ready | Stage::Held(_));
        let closed: Vec<_> =
            slots.iter().filter(|slot| self.awaits_a_person(slot) || is_unstarted(slot)).cloned().collect();
        for slot in &closed {
            let awaited = if matches!(slot.stage, Stage::Parked(_, Awaited::Sender)) {
                "its result came"
            } else {
                "approving it"
            };
            self.abandon(
                slot,
                CallStatus::NotRun,
                &format!("the user sent a new message before {awaited}. Read that first"),
            );
        }
        true
    }

    /// Whether it waits for approval or for the sender's tool, or for a child that waits for approval, at any depth.
    fn awaits_a_person(&self, slot: &Slot) -> bool {
        match slot.stage {
            Stage::AwaitingApproval(..) | Stage::Parked(_, Awaited::Sender) => true,
            Stage::Parked(_, Awaited::Session) => self.state.team.has_approval_under(slot.id),
            _ => false,
        }
    }
}
