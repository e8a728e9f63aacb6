//! What follows a model request that failed: a retry, a smaller context, another model, a long wait, or the end.

use std::{collections::HashSet, time::Duration};

use super::Turn;
use crate::base::{Error, ErrorKind, Outlook, Seq, Timestamp, json};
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
    /// Whether it failed in a way that is worth a long wait.
    pub(crate) is_outage: bool,
}

enum Remedy {
    Wait(Duration),
    /// Until this model may be asked.
    Park(String, Timestamp),
    Compact(CompactionDue),
    Shed(Seq),
    DropOpaque,
    FallBack(String),
}

impl Machine {
    pub(crate) fn model_failed(&mut self, error: &Error, sent: &Sent, usage: Usage) {
        let may_move = !error.kind().is_transient() && error.outlook() != Outlook::Forbidden;
        let remedy = self.remedy(error, sent).or_else(|| self.after_fallback().filter(|_| may_move));
        let (mut failure, available_at) = (Failure::from(error), self.available_at(error, sent));
        if let Some(time) = available_at.filter(|time| remedy.is_none() && *time > self.now) {
            failure.message += &format!(" The server takes requests again at {time}.");
        }
        let failed = ReplyFailed { available_at, ..ReplyFailed::new(failure.clone(), None, usage) };
        let Some(remedy) = remedy else {
            self.record(Body::ReplyFailed(failed));
            // An attachment that was refused must not fail every later turn too.
            if matches!(error.kind(), ErrorKind::Invalid | ErrorKind::ContextOverflow) && self.has_untried(sent) {
                self.shed_attachments(self.state.head);
            }
            return self.fail_turn(failure);
        };
        self.apply_remedy(failed, remedy);
    }

    /// The request cannot be made to fit this model.
    pub(crate) fn step_failed(&mut self, failure: Failure) {
        match self.after_fallback() {
            Some(remedy) => self.apply_remedy(ReplyFailed::new(failure, None, Usage::default()), remedy),
            None => self.fail_turn(failure),
        }
    }

    fn apply_remedy(&mut self, failed: ReplyFailed, remedy: Remedy) {
        self.asking = false;
        let (retry_at, parked) = match remedy {
            Remedy::Wait(delay) => (self.now.after(delay), false),
            Remedy::Park(_, until) => (until, true),
            _ => (self.now, false),
        };
        self.record(Body::ReplyFailed(ReplyFailed { retry_at: Some(retry_at), parked, ..failed }));
        match remedy {
            Remedy::Wait(_) => {}
            Remedy::Compact(due) => self.record(Body::CompactionDue(due)),
            Remedy::Shed(before) => self.shed_attachments(before),
            Remedy::DropOpaque => self.start_epoch(EpochReason::OpaqueRefused, |_| {}),
            Remedy::FallBack(model) | Remedy::Park(model, _) => self.switch_model(model),
        }
    }

    fn switch_model(&mut self, model: String) {
        let context = &self.state.context;
        if context.epoch.as_ref().is_some_and(|epoch| epoch.start.model != model) {
            let is_own = model == context.chosen_model(&self.profile);
            let reason = if is_own { EpochReason::FallbackEnded } else { EpochReason::Fallback };
            self.start_epoch(reason, |next| next.model = model);
        }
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
            return self.ride_out(error, sent, turn);
        }
        if turn.rebuilds >= MAX_REBUILDS {
            return None;
        }
        let (assumed, guessed) = (sent.assumed, error.window().is_none());
        let compact = |window| Remedy::Compact(CompactionDue { trigger: Trigger::Overflow, window, assumed, guessed });
        match (error.kind(), sent.attachments) {
            // With no window named, the limit may be on bytes. The newest attachments go last.
            (ErrorKind::ContextOverflow, Some((oldest, newest))) if error.window().is_none() => match sent.unseen {
                None => Some(Remedy::Shed(if oldest < newest { newest } else { newest.next() })),
                Some(own) if oldest < own => Some(Remedy::Shed(own)),
                // The sender's own never go. A long conversation may be the cause, but if not the sender must hear.
                Some(own) => {
                    let is_long = sent.tokens > u64::from(sent.window.unwrap_or(MODEST_WINDOW) / 2);
                    let can_shrink = context.last_reply > context.summarised && context.last_compaction < own;
                    (is_long && can_shrink).then(|| compact(None))
                }
            },
            (ErrorKind::ContextOverflow, _) => {
                let shown = u32::try_from((sent.tokens * 9 / 10).max(context.counter.tokens.min(sent.tokens))).ok();
                let shown = shown.into_iter().chain(sent.window).min();
                Some(compact(error.window().or(shown).map(|window| window.max(SMALLEST_WINDOW))))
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
    fn ride_out(&self, error: &Error, sent: &Sent, turn: &Turn) -> Option<Remedy> {
        const PATIENCE: Duration = Duration::from_secs(10);
        let (limits, failures) = (&self.profile.limits, turn.failures);
        let backoff = self.backoff(limits.retry_delay, failures, limits.max_retry_delay);
        let delay = backoff.max(error.retry_after().unwrap_or(Duration::ZERO));
        // One request tells whether an outage that has parked the turn goes on.
        let goes_on = sent.is_outage && turn.outage.parks > 0;
        let may_retry = failures < limits.retries && delay <= limits.max_retry_delay && !goes_on;
        match self.next_fallback() {
            Some(model) if !may_retry || failures > 0 || delay > PATIENCE => Some(Remedy::FallBack(model)),
            _ if may_retry => Some(Remedy::Wait(delay)),
            _ => self.park_turn(self.available_at(error, sent)),
        }
    }

    /// A wait that has doubled so many times. Jitter spreads out the sessions that one outage hit together.
    pub(super) fn backoff(&self, first: Duration, doublings: u32, longest: Duration) -> Duration {
        let jitter = json::digest(&[&self.incarnation.to_string(), &self.state.head.to_string()]) % 256;
        let wait = first.saturating_mul(2u32.saturating_pow(doublings)).min(longest);
        wait - wait / 1024 * u32::try_from(jitter).unwrap_or(0)
    }

    fn available_at(&self, error: &Error, sent: &Sent) -> Option<Timestamp> {
        sent.is_outage.then(|| self.now.after(error.retry_after().unwrap_or(Duration::ZERO)))
    }

    fn park_turn(&self, available_at: Option<Timestamp>) -> Option<Remedy> {
        self.soonest_model(available_at).map(|(model, until)| Remedy::Park(model, until))
    }

    /// What follows if a fallback has the turn and cannot work. Whatever is wrong with one says nothing of the others.
    fn after_fallback(&self) -> Option<Remedy> {
        let context = &self.state.context;
        let current = &context.epoch.as_ref()?.start.model;
        let is_fallback = self.models().skip(1).any(|model| model == current);
        if !is_fallback || self.state.turn.is_none() || context.rebuild_due == Some(EpochReason::ModelSelected) {
            return None;
        }
        self.next_fallback().map(Remedy::FallBack).or_else(|| self.park_turn(None))
    }

    fn next_fallback(&self) -> Option<String> {
        let (current, outage) = (&self.state.context.epoch.as_ref()?.start.model, &self.state.turn.as_ref()?.outage);
        let passed = self.models().position(|model| model == current).unwrap_or(0);
        self.models().skip(passed + 1).find(|model| !outage.bars(model, self.now)).map(str::to_owned)
    }

    /// The session's own model, and then its fallbacks. One that is listed twice is tried once, or the list would have no end.
    pub(super) fn models(&self) -> impl Iterator<Item = &str> {
        let (chosen, mut listed) = (self.state.context.chosen_model(&self.profile), HashSet::new());
        [chosen]
            .into_iter()
            .chain(self.profile.fallbacks.iter().map(String::as_str))
            .filter(move |model| listed.insert(*model))
    }
}
