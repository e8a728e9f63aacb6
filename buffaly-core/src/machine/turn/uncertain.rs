//! Calls that may have taken effect, and must not be repeated unasked by any session of a team.

use super::Slot;
use crate::machine::State;
use crate::record::entry::Body;
use crate::record::{Effect, Uncertain, UncertainCalls};

/// How many calls of unknown outcome a session remembers, and how many of them a message carries.
const REMEMBERED: usize = 1000;
const CARRIED: usize = 64;

impl State {
    /// Comes before the entry is applied to the turn.
    pub(crate) fn apply_to_uncertain(&mut self, body: &Body) {
        let mut news = UncertainCalls::default();
        match body {
            Body::CallStarted(started) => {
                news.settled.extend(self.slot(started.call).and_then(|slot| self.uncertain_twin(slot)));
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
            Body::ChildAnswered(answered) => news = answered.uncertain.clone(),
            Body::Input(input) => return self.note_uncertain(&input.uncertain),
            _ => return,
        }
        self.note_uncertain(&news);
        if let Some(turn) = &mut self.turn {
            turn.uncertain.raised.retain(|raised| !news.settled.contains(&raised.fingerprint));
            turn.uncertain.raised.extend(news.raised);
            turn.uncertain.settled.extend(news.settled);
        }
    }

    fn note_uncertain(&mut self, UncertainCalls { raised, settled }: &UncertainCalls) {
        if !(raised.is_empty() && settled.is_empty()) {
            self.uncertain.retain(|old| !settled.contains(&old.fingerprint) && !raised.contains(old));
            self.uncertain.extend(raised.iter().cloned());
            self.uncertain.drain(..self.uncertain.len().saturating_sub(REMEMBERED));
        }
    }

    /// The fingerprint under which a call like this one is in doubt. Format 1 stored those of whole calls.
    pub(crate) fn uncertain_twin(&self, slot: &Slot) -> Option<u64> {
        self.uncertain.iter().map(|one| one.fingerprint).find(|one| [slot.likeness, slot.fingerprint].contains(one))
    }

    /// What a child must know.
    pub(crate) fn uncertain_for_child(&self) -> UncertainCalls {
        let latest = self.uncertain.iter().skip(self.uncertain.len().saturating_sub(CARRIED));
        UncertainCalls { raised: latest.cloned().collect(), settled: Vec::new() }
    }
}
