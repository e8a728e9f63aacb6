//! Calls that may have taken effect, and must not be repeated unasked by any session of a team.

use serde::{Deserialize, Serialize};

use super::{State, turn_state::Slot};
use crate::{CallId, entry::Body, tool::Effect};

/// How many calls of unknown outcome a session remembers, and how many of them a message carries.
const REMEMBERED: usize = 1000;
const CARRIED: usize = 64;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct Uncertain {
    pub(crate) call: CallId,
    pub(crate) tool: String,
    pub(super) fingerprint: u64,
}

/// What a parent and a child tell each other of such calls. It is stored, so its JSON form never changes.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub(crate) struct Doubts {
    raised: Vec<Uncertain>,
    /// The fingerprints of those that have been approved and run again.
    settled: Vec<u64>,
}

impl State {
    /// Comes before the entry is applied to the turn.
    pub(super) fn apply_to_doubts(&mut self, body: &Body) {
        let mut news = Doubts::default();
        match body {
            Body::CallStarted(started) => {
                news.settled.extend(self.slot(started.call).and_then(|slot| self.doubt_about(slot)));
            }
            Body::CallFinished(result) => {
                // Sending a child a message is safe to repeat, but what the child does with it is not.
                let is_delegated = self.team.children.iter().any(|child| child.unanswered.contains(&result.call));
                if let Some((slot, fingerprint)) = self.slot(result.call).zip(result.fingerprint) {
                    // Another attempt would make its nested calls again, however that attempt is spelled.
                    news.raised.clone_from(&slot.done);
                    if is_delegated || !slot.effect.is_some_and(Effect::is_repeatable) {
                        news.raised.push(Uncertain { call: result.call, tool: result.tool.clone(), fingerprint });
                    }
                }
            }
            Body::ChildAnswered(answered) => news = answered.doubts.clone(),
            Body::Input(input) => return self.take_doubts(&input.doubts),
            _ => return,
        }
        self.take_doubts(&news);
        if let Some(turn) = &mut self.turn {
            turn.doubts.raised.retain(|raised| !news.settled.contains(&raised.fingerprint));
            turn.doubts.raised.extend(news.raised);
            turn.doubts.settled.extend(news.settled);
        }
    }

    fn take_doubts(&mut self, Doubts { raised, settled }: &Doubts) {
        if !(raised.is_empty() && settled.is_empty()) {
            self.uncertain.retain(|old| !settled.contains(&old.fingerprint) && !raised.contains(old));
            self.uncertain.extend(raised.iter().cloned());
            self.uncertain.drain(..self.uncertain.len().saturating_sub(REMEMBERED));
        }
    }

    /// The fingerprint under which a call like this one is in doubt. Format 1 stored those of whole calls.
    pub(super) fn doubt_about(&self, slot: &Slot) -> Option<u64> {
        self.uncertain.iter().map(|one| one.fingerprint).find(|one| [slot.likeness, slot.fingerprint].contains(one))
    }

    /// What a child must know.
    pub(super) fn doubts(&self) -> Doubts {
        let latest = self.uncertain.iter().skip(self.uncertain.len().saturating_sub(CARRIED));
        Doubts { raised: latest.cloned().collect(), settled: Vec::new() }
    }
}
