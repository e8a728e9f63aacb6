//! What follows a model request that failed: a retry, a smaller context, another model, or the end.

use std::{collections::HashSet, time::Duration};

use crate::base::{Error, ErrorKind, Seq, json};
use crate::machine::Machine;
use crate::model::Usage;
use crate::record::entry::{Body, CompactionDue, EpochReason, Failure, Outcome, ReplyFailed, Trigger};

/// How often in a row the context is rebuilt for a request that the server refuses.
const MAX_REBUILDS: u32 = 4;
/// No window is taken to be smaller, whatever a refusal suggests.
const SMALLEST_WINDOW: u32 = 512;
/// The window against which a request counts as long, when the real one is unknown.
const MODEST_WINDOW: u32 = 8000;

/// What a request held, as far as that bears on its reply or its failure.
#[derive(Clone, Debug, Default)]
pub(crate) struct Sent {
    /// Our own count, and the same in the server's tokens.
    pub(crate) estimate: u64,
    pub(crate) tokens: u64,
    /// The part of our count that the model is sure to be sent. One that makes JSON calls may get no tools.
    pub(crate) least: u64,
    /// The window that was assumed, and the one that was planned with.
    pub(crate) assumed: Option<u32>,
    pub(crate) window: Option<u32>,
    /// The positions of its oldest and newest attachments.
    pub(crate) attachments: Option<(Seq, Seq)>,
    /// The first of the turn's own messages whose attachments no model has seen.
    pub(crate) unseen: Option<Seq>,
}

enum Remedy {
    Wait(Duration),
    Compact(Option<u32>),
    Shed(Seq),
    DropOpaque,
    FallBack(String),
}

impl Machine {
    pub(crate) fn model_failed(&mut self, error: &Error, sent: &Sent, usage: Usage) {
        self.asking = false;
        let remedy = self.remedy(error, sent).or_else(|| self.fallback_after_fallback().map(Remedy::FallBack));
        let delay =
            remedy.as_ref().map(|remedy| if let Remedy::Wait(delay) = remedy { *delay } else { Duration::ZERO });
        let (failure, retry_at) = (Failure::from(error), delay.map(|delay| self.now.after(delay)));
        self.record(Body::ReplyFailed(ReplyFailed { failure: failure.clone(), retry_at, usage, rejected: None }));
        match remedy {
            Some(Remedy::Wait(_)) => {}
            Some(Remedy::Compact(window)) => {
                self.record(Body::CompactionDue(CompactionDue {
                    trigger: Trigger::Overflow,
                    window,
                    assumed: sent.assumed,
                    guessed: error.window().is_none(),
                }));
            }
            Some(Remedy::Shed(before)) => self.shed_attachments(before),
            Some(Remedy::DropOpaque) => self.start_epoch(EpochReason::OpaqueRefused, |_| {}),
            Some(Remedy::FallBack(model)) => self.start_epoch(EpochReason::Fallback, |next| next.model = model),
            None => {
                // An attachment that was refused must not fail every later turn too.
                if matches!(error.kind(), ErrorKind::Invalid | ErrorKind::ContextOverflow) && self.has_untried(sent) {
                    self.shed_attachments(self.state.head);
                }
                self.fail_turn(failure);
            }
        }
    }

    /// The request cannot be made to fit this model.
    pub(crate) fn step_failed(&mut self, failure: Failure) {
        let Some(model) = self.fallback_after_fallback() else { return self.fail_turn(failure) };
        self.asking = false;
        self.record(Body::ReplyFailed(ReplyFailed {
            failure,
            retry_at: Some(self.now),
            usage: Usage::default(),
            rejected: None,
        }));
        self.start_epoch(EpochReason::Fallback, |next| next.model = model);
    }

    pub(crate) fn fail_turn(&mut self, failure: Failure) {
        self.asking = false;
        if !self.state.is_ending() {
            self.complete_turn(Outcome::Failed(failure));
        }
    }

    fn remedy(&self, error: &Error, sent: &Sent) -> Option<Remedy> {
        let (turn, context) = (self.state.turn.as_ref()?, &self.state.context);
        // The failure was the old model's, and the new one has yet to be tried.
        if context.rebuild_due == Some(EpochReason::ModelSelected) {
            return Some(Remedy::Wait(Duration::ZERO));
        }
        if error.kind().is_transient() {
            return self.ride_out(error, turn.failures);
        }
        if turn.rebuilds >= MAX_REBUILDS {
            return None;
        }
        match (error.kind(), sent.attachments) {
            // With no window named, the limit may be on bytes. The newest attachments go last.
            (ErrorKind::ContextOverflow, Some((oldest, newest))) if error.window().is_none() => match sent.unseen {
                None => Some(Remedy::Shed(if oldest < newest { newest } else { newest.next() })),
                Some(own) if oldest < own => Some(Remedy::Shed(own)),
                // The sender's own never go. A long conversation may be the cause, but if not the sender must hear.
                Some(own) => {
                    let is_long = sent.tokens > u64::from(sent.window.unwrap_or(MODEST_WINDOW) / 2);
                    let can_shrink = context.last_reply > context.summarised && context.last_compaction < own;
                    (is_long && can_shrink).then_some(Remedy::Compact(None))
                }
            },
            (ErrorKind::ContextOverflow, _) => {
                let shown = u32::try_from((sent.tokens * 9 / 10).max(context.counter.tokens.min(sent.tokens))).ok();
                let shown = shown.into_iter().chain(sent.window).min();
                Some(Remedy::Compact(error.window().or(shown).map(|window| window.max(SMALLEST_WINDOW))))
            }
            (ErrorKind::OpaqueRefused, _) => {
                let epoch = context.epoch.as_ref()?;
                (epoch.start.reason != EpochReason::OpaqueRefused || context.last_reply > epoch.seq)
                    .then_some(Remedy::DropOpaque)
            }
            // A sender whose own attachment is refused must hear of it. Others are only named to the model.
            (ErrorKind::Invalid, Some((_, newest)))
                if self.has_untried(sent) && !turn.requests.iter().any(|(seq, _)| *seq == newest) =>
            {
                Some(Remedy::Shed(newest.next()))
            }
            _ => None,
        }
    }

    /// Whether the request had attachments that this epoch's model has never accepted.
    fn has_untried(&self, sent: &Sent) -> bool {
        let context = &self.state.context;
        let is_new_epoch = context.epoch.as_ref().is_some_and(|epoch| epoch.seq > context.last_reply);
        sent.attachments.is_some_and(|(_, newest)| is_new_epoch || newest > context.last_reply)
    }

    /// Retries with backoff. With a fallback at hand, one short retry is enough.
    fn ride_out(&self, error: &Error, failures: u32) -> Option<Remedy> {
        const PATIENCE: Duration = Duration::from_secs(10);
        let limits = &self.profile.limits;
        // Jitter spreads out the sessions that one outage hit together.
        let jitter = json::digest(&[&self.incarnation.to_string(), &self.state.head.to_string()]) % 256;
        let backoff = limits.retry_delay.saturating_mul(2u32.saturating_pow(failures)).min(limits.max_retry_delay);
        let backoff = backoff - backoff / 1024 * u32::try_from(jitter).unwrap_or(0);
        let delay = backoff.max(error.retry_after().unwrap_or(Duration::ZERO));
        let may_retry = failures < limits.retries && delay <= limits.max_retry_delay;
        match self.next_fallback() {
            Some(model) if !may_retry || failures > 0 || delay > PATIENCE => Some(Remedy::FallBack(model)),
            _ => may_retry.then_some(Remedy::Wait(delay)),
        }
    }

    /// The next fallback, if a fallback has the turn. Whatever is wrong with one says nothing of the next.
    fn fallback_after_fallback(&self) -> Option<String> {
        let context = &self.state.context;
        let current = &context.epoch.as_ref()?.start.model;
        let is_fallback = current != context.chosen_model(&self.profile) && self.profile.fallbacks.contains(current);
        let goes_on = self.state.turn.is_some() && context.rebuild_due != Some(EpochReason::ModelSelected);
        self.next_fallback().filter(|_| is_fallback && goes_on)
    }

    fn next_fallback(&self) -> Option<String> {
        let context = &self.state.context;
        let (chosen, current) = (context.chosen_model(&self.profile), &context.epoch.as_ref()?.start.model);
        // A model that is listed twice is tried once, or the list would have no end.
        let mut listed = HashSet::from([chosen]);
        let others: Vec<_> = self.profile.fallbacks.iter().filter(|model| listed.insert(model.as_str())).collect();
        others
            .get(others.iter().position(|model| *model == current).map_or(0, |index| index + 1))
            .map(|model| (*model).clone())
    }
}
