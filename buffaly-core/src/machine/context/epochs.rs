//! When a new epoch begins, and what it begins with.

use std::sync::Arc;

use crate::base::Seq;
use crate::machine::Machine;
use crate::record::Summary;
use crate::record::entry::{Announcement, Body, EpochReason, EpochStarted, Snapshot, Trigger};

impl Machine {
    /// The window as far as it is known without asking anyone.
    pub(crate) fn window(&self) -> Option<u32> {
        self.state.known_window(&self.profile)
    }

    fn scratch_tokens(&self) -> u32 {
        self.profile.limits.scratch_budget(self.window())
    }

    /// The next epoch, like the current one.
    fn next_epoch(&self, reason: EpochReason) -> EpochStarted {
        let (context, profile) = (&self.state.context, &self.profile);
        let first = || EpochStarted {
            number: 1,
            reason: EpochReason::First,
            previous: None,
            from: Seq::FIRST,
            attachments_from: Seq(0),
            model: context.chosen_model(profile).to_owned(),
            instructions: Arc::clone(&profile.instructions),
            tools: Arc::clone(&profile.listed),
            scratch_tokens: self.scratch_tokens(),
            snapshot: None,
        };
        let Some(current) = &context.epoch else { return first() };
        let mut next = current.start.clone();
        (next.number, next.reason, next.previous) = (next.number.saturating_add(1), reason, Some(current.seq));
        (next.from, next.scratch_tokens) = (context.summarised.next(), self.scratch_tokens());
        if context.rebuild_due == Some(EpochReason::ModelSelected) {
            context.chosen_model(profile).clone_into(&mut next.model);
        }
        next
    }

    pub(crate) fn start_epoch(&mut self, reason: EpochReason, adjust: impl FnOnce(&mut EpochStarted)) {
        let mut next = self.next_epoch(reason);
        adjust(&mut next);
        self.record(Body::EpochStarted(next));
    }

    /// Between turns, brings the epoch in line with the profile and the session's own model.
    pub(crate) fn adopt_profile(&mut self) {
        let (context, profile) = (&self.state.context, Arc::clone(&self.profile));
        let model = context.chosen_model(&profile).to_owned();
        let is_current = |epoch: &EpochStarted| {
            // What an epoch holds has been scrubbed, though not of a secret that was added since.
            let scrubbed = || {
                let mut wanted =
                    (Arc::clone(&profile.instructions), profile.definitions().cloned().collect::<Vec<_>>());
                self.secrets.scrub_all(&mut wanted);
                wanted.0 == epoch.instructions && wanted.1 == *epoch.tools
            };
            let has_tools = Arc::ptr_eq(&epoch.tools, &profile.listed) || epoch.tools == profile.listed;
            let is_same = epoch.instructions == profile.instructions && has_tools;
            if self.secrets.is_empty() { is_same } else { scrubbed() }
        };
        let reason = match context.epoch.as_ref().map(|epoch| &epoch.start) {
            None => EpochReason::First,
            Some(epoch) if !is_current(epoch) => EpochReason::ProfileChanged,
            Some(epoch) => match context.rebuild_due {
                Some(reason) => reason,
                None if epoch.model == model => return,
                None if profile.fallbacks.contains(&epoch.model) => EpochReason::FallbackEnded,
                None => EpochReason::ProfileChanged,
            },
        };
        self.start_epoch(reason, |next| {
            (next.model, next.instructions) = (model, Arc::clone(&profile.instructions));
            next.tools = Arc::clone(&profile.listed);
        });
    }

    /// Does what the host's requests call for before the model's next step.
    pub(crate) fn prepare_context(&mut self) {
        if let Some(reason) = self.state.context.rebuild_due {
            self.start_epoch(reason, |_| {});
        }
        let contents = &self.state.contents;
        if !contents.unannounced.is_empty() {
            let text = contents.announcement(self.scratch_tokens() as usize);
            let revisions = contents.unannounced.values().flatten().copied().collect();
            self.record(Body::Announcement(Announcement { text, revisions }));
        }
    }

    pub(crate) fn compacted(&mut self, snapshot: Snapshot, scratch_tokens: u32) {
        self.asking = false;
        let context = &self.state.context;
        // The summary may repeat what has just been removed, so it is written again.
        let Some(epoch) = context.epoch.as_ref().filter(|_| context.last_removal <= self.asked_at) else { return };
        let (model, is_swapped) = (epoch.start.model.clone(), context.rebuild_due == Some(EpochReason::ModelSelected));
        let chosen = context.chosen_model(&self.profile).to_owned();
        self.start_epoch(EpochReason::Compacted, |next| {
            (next.model, next.scratch_tokens) = (model, scratch_tokens);
            (next.from, next.snapshot) = (snapshot.to.next(), Some(Box::new(snapshot)));
        });
        // The summary was made for the old model: to its window, and perhaps in its provider's own form.
        if is_swapped {
            self.start_epoch(EpochReason::ModelSelected, |next| next.model = chosen);
        }
    }

    /// Between turns, compacts all that has been said to nothing.
    pub(crate) fn forget_conversation(&mut self) {
        let (context, head) = (&self.state.context, self.state.head);
        if context.last_compaction >= self.state.last_turn.as_ref().map_or(Seq(0), |turn| turn.key.0) {
            return;
        }
        let snapshot = Snapshot {
            trigger: Trigger::Requested,
            from: context.summarised.next(),
            to: head,
            summary: Some(Summary::new("none", "")),
            fallback: None,
            tokens_before: context.counter.tokens,
            tokens_after: 0,
            threshold: None,
            usage: Default::default(),
        };
        self.start_epoch(EpochReason::Compacted, |next| {
            (next.from, next.snapshot) = (head.next(), Some(Box::new(snapshot)))
        });
    }

    /// Leaves the attachments before an entry out of the context.
    pub(crate) fn shed_attachments(&mut self, before: Seq) {
        self.asking = false;
        self.start_epoch(EpochReason::AttachmentsShed, |next| next.attachments_from = before);
    }

    /// The step that was asked for came to nothing, and is to be asked for again.
    pub(crate) fn ask_again(&mut self) {
        self.asking = false;
    }
}
