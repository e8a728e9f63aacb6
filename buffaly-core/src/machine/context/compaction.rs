//! When to compact, and where to cut. No IO.

use super::{Cut, Transcript, opening};
use crate::base::{Limits, Seq, text};
use crate::machine::State;
use crate::record::entry::Trigger;

/// The largest summary, in tokens.
const SUMMARY_TOKENS: u64 = 4000;

/// The sizes that govern one request, in the server's tokens.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Room {
    pub(crate) window: u64,
    pub(crate) threshold: u64,
    pub(crate) low_water: u64,
}

impl Room {
    pub(crate) fn new(window: u64, max_output_tokens: Option<u32>, limits: &Limits) -> Self {
        let usable = window - u64::from(max_output_tokens.unwrap_or(0)).min(window / 2);
        let threshold = (window * u64::from(limits.compact_at_percent) / 100).min(usable);
        Self {
            window,
            threshold,
            low_water: threshold * u64::from(limits.compact_to_percent) / u64::from(limits.compact_at_percent),
        }
    }
}

/// One compaction, settled but for its summary.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Planned {
    /// All before this leaves the context.
    pub(crate) cut: Cut,
    /// How many messages at the start are the epoch's opening.
    pub(crate) opening: usize,
    /// Our estimate of the next request without its summary.
    pub(crate) kept: u64,
    pub(crate) summary_tokens: u32,
    pub(crate) scratch_tokens: u32,
}

impl Planned {
    /// Whether a summary of this size will do. Models overshoot, so there is some slack.
    pub(crate) fn admits(&self, summary_tokens: u64) -> bool {
        summary_tokens <= u64::from(self.summary_tokens) * 3 / 2
    }
}

/// Chooses the earliest cut that brings the request down to the low-water mark. `fixed` is our
/// estimate of the instructions and tools. Gives nothing if no cut would help.
pub(crate) fn plan_compaction(
    trigger: Trigger,
    room: Room,
    fixed: u64,
    state: &State,
    transcript: &Transcript,
    scratch_tokens: u32,
) -> Option<Planned> {
    let end = Cut { seq: state.head.next(), messages: transcript.messages.len(), tokens: transcript.tokens };
    // Only the text of a request can be repeated, so one with attachments stays until the model has seen it.
    let unseen = state.first_unseen(&transcript.attachments);
    let cuts = &transcript.cuts[..transcript.cuts.partition_point(|cut| unseen.is_none_or(|seq| cut.seq <= seq))];
    let (first, last) = (*cuts.first().unwrap_or(&end), *cuts.last().unwrap_or(&end));
    let measure = |text: &str| text::tokens(text) as u64;
    let layers = opening(Some(""), &state.contents.brief(scratch_tokens as usize)).map_or(0, |text| measure(&text));
    let requests: Vec<(Seq, u64)> =
        state.turn.iter().flat_map(|turn| &turn.requests).map(|(seq, text)| (*seq, measure(text) + 16)).collect();
    let previous = state.context.summary.as_ref().map_or(0, |summary| measure(&summary.text));
    let at = |cut: Cut| {
        let repeated: u64 = requests.iter().filter(|(seq, _)| *seq < cut.seq).map(|(_, tokens)| tokens).sum();
        let most = (room.low_water / 4).min(SUMMARY_TOKENS);
        let summary_tokens =
            u32::try_from(most.min(previous + (cut.tokens - first.tokens) / 2 + 256).max(64)).unwrap_or(u32::MAX);
        Planned {
            cut,
            opening: first.messages,
            kept: fixed + layers + repeated + end.tokens - cut.tokens,
            summary_tokens,
            scratch_tokens,
        }
    };
    let size = |planned: &Planned| state.context.counter.calibrate(planned.kept + u64::from(planned.summary_tokens));
    // The model should see the results that it has just asked for, if there is any room for them.
    let most = || match (at(last), at(end)) {
        (with_last, without) if unseen.is_some() || size(&with_last) <= room.threshold.max(size(&without)) => with_last,
        (_, without) => without,
    };
    let planned = match trigger {
        _ if state.turn.is_none() => return Some(at(end)),
        Trigger::Requested => return Some(most()),
        _ => {
            cuts.iter().skip(1).map(|cut| at(*cut)).find(|planned| size(planned) <= room.low_water).unwrap_or_else(most)
        }
    };
    // An opening that was sized for a larger window can shrink even though no message leaves.
    let scratch_shrinks = measure(&state.contents.scratch.value) > scratch_tokens.into()
        && state.context.epoch.as_ref().is_some_and(|epoch| epoch.start.scratch_tokens > scratch_tokens);
    (planned.cut.seq > first.seq || scratch_shrinks || !planned.admits(previous)).then_some(planned)
}
