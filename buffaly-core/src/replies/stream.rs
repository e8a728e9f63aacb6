//! Watching a reply as it arrives, so that its reasoning is never shown as its answer and a loop costs little.

use std::sync::{Arc, Mutex};

use tokio::sync::Notify;

use super::reasoning::Splitter;
use super::repetition;
use crate::base::{Limits, Result, lock, text};
use crate::model::{Block, Delta, Deltas, Finish, ModelReply};

/// Makes a request, and drops it if it falls into a loop. The reply is then what had arrived, as if cut off at the
/// output limit.
pub(crate) async fn until_it_loops<F: Future<Output = Result<ModelReply>>>(
    limit: usize,
    deltas: Deltas,
    ask: impl FnOnce(Deltas) -> F,
) -> Result<ModelReply> {
    let watch = Arc::new(Watch { deltas, limit, looping: Notify::new(), arrived: Mutex::default() });
    let receiver = Arc::clone(&watch);
    let result = tokio::select! {
        biased;
        result = ask(Deltas::new(move |delta| receiver.receive(delta))) => result,
        () = watch.looping.notified() => Ok(watch.so_far()),
    };
    watch.deltas.send(lock(&watch.arrived).splitter.finish());
    result
}

struct Watch {
    deltas: Deltas,
    limit: usize,
    looping: Notify,
    arrived: Mutex<Arrived>,
}

#[derive(Default)]
struct Arrived {
    splitter: Splitter,
    answer: String,
    reasoning: String,
    is_looping: bool,
}

impl Watch {
    fn receive(&self, delta: Delta) {
        let Arrived { splitter, answer, reasoning, is_looping } = &mut *lock(&self.arrived);
        if *is_looping {
            return;
        }
        let mut pass_on = |delta: Delta| {
            let (whole, more) = match &delta {
                Delta::Text(more) => (&mut *answer, more),
                Delta::Reasoning(more) => (&mut *reasoning, more),
                Delta::Call { .. } => return self.deltas.send(delta),
            };
            let strides = whole.len() / repetition::STRIDE;
            whole.push_str(text::tail(more, self.kept_bytes()));
            let is_due = whole.len() / repetition::STRIDE > strides;
            if whole.len() > 2 * self.kept_bytes() {
                *whole = text::tail(whole, self.kept_bytes()).to_owned();
            }
            if is_due && repetition::at_the_end(whole.as_bytes(), self.limit).is_some() {
                *is_looping = true;
                self.looping.notify_one();
            }
            self.deltas.send(delta);
        };
        match delta {
            Delta::Text(more) => splitter.push(more, &mut pass_on),
            other => pass_on(other),
        }
    }

    /// How much of a long reply's end is kept, which is enough to see any loop.
    fn kept_bytes(&self) -> usize {
        if self.limit > Limits::MAX_OUTPUT_BYTES { 0 } else { self.limit.max(repetition::LONGEST_LOOP) }
    }

    fn so_far(&self) -> ModelReply {
        let arrived = lock(&self.arrived);
        ModelReply::new(vec![Block::reasoning(&arrived.reasoning), Block::text(&arrived.answer)])
            .with_finish(Finish::Length)
    }
}
