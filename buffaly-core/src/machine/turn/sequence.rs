//! Which calls of one reply must wait for which.

use super::{Slot, Stage};
use crate::machine::Machine;
use crate::record::{Effect, tool_names};

#[derive(Clone, Copy, PartialEq, Eq)]
enum Access {
    Independent,
    Read,
    /// Children work beside one another, but after the changes that come before them.
    Child,
    Change,
}

impl Machine {
    /// The latest earlier call of the reply that must end before this one starts.
    pub(super) fn ahead_of(&self, slot: &Slot) -> Option<&Slot> {
        // A nested call has the place of its outer one.
        if slot.stage != Stage::Ready || slot.outer.is_some() || slot.id.index == 0 {
            return None;
        }
        let own = Some(self.access(slot)).filter(|own| *own != Access::Independent)?;
        let earlier = self.state.slots().get(..slot.id.index as usize)?;
        earlier.iter().rev().filter(|other| other.is_open()).find(|other| match (self.access(other), own) {
            (Access::Independent, _) | (Access::Child, Access::Child) => false,
            // Notes are written by the machine, so their tools only look like reads.
            (Access::Read, Access::Read) => {
                tool_names::is_writer(&other.tool) && tool_names::is_bookkeeping(&slot.tool)
            }
            _ => true,
        })
    }

    fn access(&self, slot: &Slot) -> Access {
        match self.profile.offered(&slot.tool).map(|offered| &offered.spec) {
            None => Access::Independent,
            Some(spec) if spec.independent => Access::Independent,
            _ if tool_names::TEAM.contains(&slot.tool.as_str()) => Access::Child,
            // The calls that it makes may be anything.
            _ if slot.tool == tool_names::RUN_ACTION || !slot.nested.is_empty() => Access::Change,
            Some(spec) if spec.effect == Effect::ReadOnly => Access::Read,
            Some(_) => Access::Change,
        }
    }
}
