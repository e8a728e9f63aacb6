//! Noticing that a model is going round in circles.

use serde::{Deserialize, Serialize};

use super::{Slot, Stage};
use crate::record::entry::CallStatus;

/// The most calls in a cycle that is caught.
const LONGEST_CYCLE: usize = 8;

/// The latest calls since the turn's last input. Refused ones are left out, so a loop stays in
/// view until the model really does something else.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub(super) struct Repeats {
    recent: Vec<Seen>,
    /// Replies in a row that had a call refused.
    pub(super) refusals: u32,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
struct Seen {
    tool: String,
    fingerprint: u64,
    /// A digest of the result, once there is one.
    result: Option<u64>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Repeat {
    /// The two calls before it were the same as this one.
    Identical,
    /// It belongs to a sequence that has just run twice with the same results.
    Cycle,
}

impl Repeats {
    pub(super) fn add_round(&mut self, slots: &[Slot]) {
        let mut refused = false;
        for slot in slots {
            match slot.stage {
                Stage::Finished(CallStatus::Repeated, _) => refused = true,
                Stage::Finished(CallStatus::NotRun, _) => {}
                Stage::Finished(_, result) => self.push(slot, Some(result)),
                _ => {}
            }
        }
        self.refusals = if refused { self.refusals + 1 } else { 0 };
    }

    /// Judges the next call of a reply, and counts it as made if it passes.
    pub(super) fn screen(&mut self, slot: &Slot, is_polling: impl Fn(&str) -> bool) -> Option<Repeat> {
        let repeat = (1..=LONGEST_CYCLE).find_map(|length| {
            let start = self.recent.len().checked_sub(2 * length)?;
            let (first, second) = self.recent[start..].split_at(length);
            let continues = second.iter().any(|seen| seen.fingerprint == slot.fingerprint);
            if !continues || second.iter().any(|seen| is_polling(&seen.tool)) {
                None
            } else if length == 1 {
                (first[0].fingerprint == slot.fingerprint).then_some(Repeat::Identical)
            } else {
                (first == second && second.iter().all(|seen| seen.result.is_some())).then_some(Repeat::Cycle)
            }
        });
        if repeat.is_none() {
            self.push(slot, None);
        }
        repeat
    }

    fn push(&mut self, slot: &Slot, result: Option<u64>) {
        if self.recent.len() == 2 * LONGEST_CYCLE {
            self.recent.remove(0);
        }
        self.recent.push(Seen { tool: slot.tool.clone(), fingerprint: slot.fingerprint, result });
    }
}
