//! What a reader has been sent of the reply that is arriving, and how that is squared with the stored reply.

use super::Update;
use crate::base::Seq;
use crate::model::Delta;

#[derive(Default)]
pub(super) struct Draft {
    attempt: Seq,
    position: u64,
    text: String,
    reasoning: String,
    calls: usize,
}

impl Draft {
    pub(super) fn add(&mut self, attempt: Seq, delta: Delta, updates: &mut impl Extend<Update>) {
        if attempt != self.attempt {
            self.discard(updates);
        }
        match &delta {
            Delta::Text(more) => self.text.push_str(more),
            Delta::Reasoning(more) => self.reasoning.push_str(more),
            Delta::Call { index, .. } => self.calls = self.calls.max(*index as usize + 1),
        }
        let position = self.position;
        (self.attempt, self.position) = (attempt, position + delta.content().len() as u64);
        updates.extend([Update::Delta { attempt, position, delta }]);
    }

    pub(super) fn discard(&mut self, updates: &mut impl Extend<Update>) {
        updates.extend((std::mem::take(self).position > 0).then_some(Update::Discard));
    }

    /// Sends what the reply at `seq` has beyond the deltas. A hook or a repair may have changed it, and then it is sent anew.
    pub(super) fn finish(
        &mut self,
        seq: Seq,
        (reasoning, text, calls): (&str, &str, usize),
        updates: &mut impl Extend<Update>,
    ) {
        // A reply that Stop cut short keeps no reasoning.
        let thought = if reasoning.is_empty() { Some("") } else { rest_of(reasoning, &self.reasoning) };
        let rest = thought.zip(rest_of(text, &self.text)).filter(|_| self.calls <= calls);
        if rest.is_none() {
            self.discard(updates);
        }
        let (reasoning, text) = rest.unwrap_or((reasoning, text));
        let attempt = if self.position > 0 { self.attempt } else { seq };
        for delta in [Delta::Reasoning(reasoning.to_owned()), Delta::Text(text.to_owned())] {
            if !delta.content().is_empty() {
                self.add(attempt, delta, updates);
            }
        }
        *self = Self::default();
    }
}

/// What follows `sent` in `whole`, if that begins with it. White space at the ends of a reply does not count.
fn rest_of<'a>(whole: &'a str, sent: &str) -> Option<&'a str> {
    whole
        .strip_prefix(sent)
        .or_else(|| whole.trim_start().strip_prefix(sent.trim_start()))
        .or((whole.trim() == sent.trim()).then_some(""))
}
