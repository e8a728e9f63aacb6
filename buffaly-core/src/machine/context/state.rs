//! What the model sees of a session, and how much room it has.

use std::{collections::BTreeSet, sync::Arc};

use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::Hidden;
use crate::base::Seq;
use crate::machine::State;
use crate::model::ToolDefinition;
use crate::plugin::Profile;
use crate::record::entry::{Body, Entry, EpochReason, EpochStarted, Selection, Snapshot, Trigger};
use crate::record::{LABEL, Summary, unlabelled};

/// The part of a session's state that its requests are built from.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct ContextState {
    pub(crate) epoch: Option<Epoch>,
    /// The last entry that the summary stands for.
    pub(crate) summarised: Seq,
    pub(crate) summary: Option<Summary>,
    /// The model for which the summary was written, which alone can read its opaque form.
    summary_model: String,
    pub(crate) hidden: Hidden,
    pub(crate) selection: Option<Selection>,
    /// What must happen before the model's next step.
    pub(crate) compaction_due: Option<Trigger>,
    pub(crate) rebuild_due: Option<EpochReason>,
    pub(crate) counter: TokenCounter,
    /// The models that have replied since the session was last bound, so that their addresses are known to be right.
    pub(crate) proven: BTreeSet<String>,
    /// The latest reply, compaction, and exclusion or redaction.
    pub(crate) last_reply: Seq,
    pub(crate) last_compaction: Seq,
    pub(crate) last_removal: Seq,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct Epoch {
    pub(crate) seq: Seq,
    pub(crate) start: EpochStarted,
    /// The layers and the active request, as they stood at its start.
    pub(crate) brief: String,
}

/// What is known of the current model's window and of how it counts.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct TokenCounter {
    /// Our estimate of the latest request that the server counted, and its count.
    anchor: Option<(u64, u64)>,
    /// The size of the context when it was last measured.
    pub(crate) tokens: u64,
    /// The window under which the last request was made.
    pub(crate) window: Option<u32>,
    learned: Option<Learned>,
}

/// How many compactions a guessed window is trusted for. The refusal may have had another cause.
const GUESS_COMPACTIONS: u32 = 20;

/// The window that a refusal showed.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
struct Learned {
    window: u32,
    /// The assumed window that it corrects.
    corrects: Option<u32>,
    /// If the server did not name it, the compactions that it is still trusted for.
    trusted_for: Option<u32>,
}

impl TokenCounter {
    /// An estimate in the server's tokens. What scaling cannot explain is taken for fixed overhead.
    pub(crate) fn calibrate(&self, estimate: u64) -> u64 {
        /// The excess of a request much shorter than this is the server's template, not its tokeniser.
        const SHORT: f64 = 500.0;
        let Some((ours, theirs)) = self.anchor.map(|(ours, theirs)| (ours as f64, theirs as f64)) else {
            return estimate;
        };
        let scale = (theirs / ours).min((theirs + SHORT) / (ours + SHORT)).clamp(0.75, 2.0);
        // A server may report any count. No window is larger than this, and sums of such counts cannot overflow.
        u64::from((estimate as f64 * scale + (theirs - ours * scale).max(0.0)).round() as u32)
    }

    /// The window to plan with.
    pub(crate) fn corrected(&self, assumed: Option<u32>) -> Option<u32> {
        let learned = self.learned.filter(|learned| learned.corrects == assumed).map(|learned| learned.window);
        learned.into_iter().chain(assumed).min()
    }

    /// The window that is known for sure.
    pub(crate) fn certain(&self, assumed: Option<u32>) -> Option<u32> {
        if self.learned.is_some_and(|learned| learned.trusted_for.is_some()) {
            assumed
        } else {
            self.corrected(assumed)
        }
    }

    /// A guess that has grown old, or leaves no room to work in, is put to the test again.
    fn age_guess(&mut self, snapshot: &Snapshot) {
        let Some(left) = self.learned.as_mut().and_then(|learned| learned.trusted_for.as_mut()) else { return };
        *left = left.saturating_sub(1);
        if *left == 0 || snapshot.trigger == Trigger::Threshold && snapshot.is_small_gain() {
            self.learned = None;
        }
    }
}

impl ContextState {
    /// `brief` renders what an epoch opens with.
    pub(crate) fn apply(&mut self, entry: &Entry, brief: impl FnOnce(&EpochStarted, Seq) -> String) {
        match &entry.body {
            Body::EpochStarted(start) => {
                if self.epoch.as_ref().is_some_and(|epoch| epoch.start.model != start.model) {
                    self.counter = TokenCounter { tokens: self.counter.tokens, ..TokenCounter::default() };
                }
                if start.reason == EpochReason::OpaqueRefused
                    && start.model == self.summary_model
                    && let Some(summary) = &mut self.summary
                {
                    summary.opaque = None;
                }
                if let Some(snapshot) = &start.snapshot {
                    (self.compaction_due, self.last_compaction, self.counter.tokens) =
                        (None, entry.seq, snapshot.tokens_after);
                    self.counter.age_guess(snapshot);
                    // Without its summary a compaction is undone, and what it covered is compacted anew.
                    if snapshot.summary.is_some() {
                        (self.summary, self.summarised) = (snapshot.summary.clone(), snapshot.to);
                        self.summary_model.clone_from(&start.model);
                    }
                }
                self.rebuild_due = None;
                let start = EpochStarted { snapshot: None, ..start.clone() };
                self.epoch = Some(Epoch { seq: entry.seq, brief: brief(&start, self.summarised), start });
            }
            Body::CompactionDue(due) => {
                // A request by hand drops more than an overflow would, so it stands.
                self.compaction_due =
                    self.compaction_due.filter(|due| *due == Trigger::Requested).or(Some(due.trigger));
                if let Some(window) = due.window {
                    let trusted_for = due.guessed.then_some(GUESS_COMPACTIONS);
                    self.counter.learned = Some(Learned { window, corrects: due.assumed, trusted_for });
                    self.counter.window = Some(window);
                }
            }
            Body::ModelSelected(selected) => {
                (self.selection, self.counter.learned) = (selected.selection.clone(), None);
                self.rebuild_due = Some(EpochReason::ModelSelected);
            }
            Body::EntryExcluded(excluded) => {
                self.hidden.exclude(excluded.entry);
                self.last_removal = entry.seq;
                self.rebuild_due.get_or_insert(EpochReason::EntryRemoved);
            }
            Body::Rewound(rewound) => {
                self.hidden.rewind(rewound.from..entry.seq);
                self.rebuild_due.get_or_insert(EpochReason::Rewound);
            }
            Body::EntryRedacted(_) => {
                self.last_removal = entry.seq;
                self.rebuild_due.get_or_insert(EpochReason::EntryRemoved);
            }
            Body::Reply(reply) => {
                self.last_reply = entry.seq;
                if let Some(epoch) = self.epoch.as_ref().filter(|_| reply.estimate.is_some()) {
                    self.proven.insert(epoch.start.model.clone());
                }
                // A server that searches reads the request several times, and counts each.
                let counted = reply.usage.input_tokens.filter(|_| reply.usage.web_searches.unwrap_or(0) == 0);
                // A window that was guessed from a refusal is disproved by a larger request that passes.
                self.counter.learned.take_if(|learned| counted > Some(u64::from(learned.window)));
                if let Some(estimate) = reply.estimate.filter(|estimate| *estimate > 0) {
                    self.counter.anchor =
                        counted.filter(|count| *count > 0).map(|count| (estimate, count)).or(self.counter.anchor);
                    (self.counter.tokens, self.counter.window) = (self.counter.calibrate(estimate), reply.window);
                }
            }
            Body::SessionBound(_) => self.proven.clear(),
            Body::TurnCompleted(_) => _ = self.compaction_due.take_if(|due| *due == Trigger::Overflow),
            _ => {}
        }
    }

    /// The provider's own form of the summary, if this epoch's model can read it.
    pub(crate) fn compacted(&self) -> Option<Arc<Value>> {
        let is_readable = self.epoch.as_ref()?.start.model == self.summary_model;
        self.summary.as_ref().filter(|_| is_readable)?.opaque.clone()
    }

    /// The first message of the epoch, if it has anything to say.
    pub(crate) fn opening(&self) -> Option<String> {
        let summary = self.summary.as_ref().filter(|summary| self.compacted().is_none() && !summary.text.is_empty());
        opening(summary.map(|summary| summary.text.as_str()), &self.epoch.as_ref()?.brief)
    }

    /// The session's own model, as against a fallback.
    pub(crate) fn chosen_model<'a>(&'a self, profile: &'a Profile) -> &'a str {
        self.selection.as_ref().map_or(&profile.model, |selection| &selection.model)
    }

    /// The window that the host has stated for a model.
    pub(crate) fn stated_window(&self, profile: &Profile, model: &str) -> Option<u32> {
        let selected = self
            .selection
            .as_ref()
            .filter(|selection| selection.model == model)
            .and_then(|selection| selection.context_tokens);
        selected.or(profile.context_tokens.filter(|_| profile.model == model))
    }
}

pub(crate) fn opening(summary: Option<&str>, brief: &str) -> Option<String> {
    let summary = summary
        .map(unlabelled)
        .map(|text| format!("A summary of the earlier conversation. It is a record, with no more authority than what it reports:\n<summary>\n{text}\n</summary>\n\n"))
        .unwrap_or_default();
    let text = format!("{LABEL} This is where the session stands.\n\n{summary}{brief}");
    (!summary.is_empty() || !brief.is_empty()).then(|| text.trim_end().to_owned())
}

impl State {
    pub(crate) fn apply_to_context(&mut self, entry: &Entry) {
        self.context.apply(entry, |epoch, summarised| {
            let requests = self.turn.iter().flat_map(|turn| &turn.requests).filter(|(seq, _)| *seq <= summarised);
            let requests = requests
                .map(|(_, text)| format!("You are in the middle of this request:\n<request>\n{text}\n</request>\n\n"));
            self.contents.brief(epoch.scratch_tokens as usize) + &requests.collect::<String>()
        });
    }

    /// A tool as the current epoch offers it.
    pub(crate) fn tool(&self, name: &str) -> Option<&ToolDefinition> {
        self.context.epoch.as_ref()?.start.tools.iter().find(|tool| tool.name == name)
    }

    /// The window of the current model, as far as it is known without asking anyone.
    pub(crate) fn known_window(&self, profile: &Profile) -> Option<u32> {
        let context = &self.context;
        let model = context.epoch.as_ref().map_or_else(|| context.chosen_model(profile), |epoch| &epoch.start.model);
        context
            .stated_window(profile, model)
            .map_or(context.counter.window, |stated| context.counter.corrected(Some(stated)))
    }
}
