//! The entries that the model no longer sees, and what it is still told of a conversation that was rewound.

use std::collections::HashMap;
use std::ops::Range;

use serde::{Deserialize, Serialize};

use crate::base::{CallId, Seq, text};
use crate::record::entry::{Body, Entry};
use crate::record::{CallRecord, Effect, unlabelled};

/// The most calls that a note lists, and the bytes of each one's arguments and result.
const LISTED: usize = 20;
const LISTED_BYTES: usize = 300;
const EDITED: &str = "\n  The person who approved this call changed its arguments to these. Report what really ran.";

/// It also keeps those that a summary has replaced, so that they are never recalled.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct Hidden {
    excluded: Vec<Seq>,
    /// In order, and without overlap.
    rewound: Vec<Range<Seq>>,
}

impl Hidden {
    pub(super) fn exclude(&mut self, entry: Seq) {
        self.excluded.push(entry);
    }

    pub(super) fn rewind(&mut self, range: Range<Seq>) {
        self.rewound.truncate(self.rewound.partition_point(|earlier| earlier.end <= range.start));
        self.rewound.push(range);
    }

    /// Where a rewind to this entry must begin, since another may have passed over it while its message waited.
    pub(crate) fn start_of_rewind(&self, entry: Seq) -> Seq {
        self.rewound_around(entry).map_or(entry, |range| range.start)
    }

    pub(crate) fn is_empty(&self) -> bool {
        self.excluded.is_empty() && self.rewound.is_empty()
    }

    pub(crate) fn contains(&self, entry: Seq) -> bool {
        self.is_excluded(entry) || self.is_rewound(entry)
    }

    pub(super) fn is_excluded(&self, entry: Seq) -> bool {
        self.excluded.contains(&entry)
    }

    pub(super) fn is_rewound(&self, entry: Seq) -> bool {
        self.rewound_around(entry).is_some()
    }

    fn rewound_around(&self, entry: Seq) -> Option<&Range<Seq>> {
        self.rewound
            .get(self.rewound.partition_point(|range| range.end <= entry))
            .filter(|range| range.contains(&entry))
    }
}

/// The calls with effects among rewound entries. The world keeps those, so the model must know of them.
#[derive(Default)]
pub(super) struct LastingEffects {
    /// Each with whether it has started with effects.
    open: HashMap<CallId, (CallRecord, bool)>,
    lines: Vec<String>,
}

impl LastingEffects {
    pub(super) fn apply(&mut self, entry: &Entry, hidden: &Hidden) {
        self.open.extend(CallRecord::made_in(entry).into_iter().map(|call| (call.id, (call, false))));
        match &entry.body {
            Body::ApprovalDecided(_) => self.open.values_mut().for_each(|(call, _)| call.apply(entry)),
            Body::CallStarted(started) if started.effect != Effect::ReadOnly => {
                self.open.entry(started.call).and_modify(|(_, has_acted)| *has_acted = true);
            }
            // A tool that asks for a person has done nothing yet.
            Body::ApprovalRequested(request) => {
                self.open.entry(request.call).and_modify(|(_, has_acted)| *has_acted = false);
            }
            Body::CallFinished(result) => {
                let Some((call, true)) = self.open.remove(&result.call) else { return };
                let [arguments, outcome] = [call.request.arguments.to_string(), result.text.clone()]
                    .map(|text| unlabelled(&text::shorten(&text, LISTED_BYTES)));
                let is_withheld = hidden.is_excluded(entry.seq) || hidden.is_excluded(call.id.reply());
                let is_edited = call.decision.is_some_and(|decision| decision.arguments.is_some());
                let edit = if is_edited { EDITED } else { "" };
                let details = if is_withheld { String::new() } else { format!(" {arguments} gave: {outcome}{edit}") };
                self.lines.push(format!("- {}{details}", result.tool));
            }
            _ => {}
        }
    }

    /// What the message that replaces those entries says of them.
    pub(super) fn take_note(&mut self) -> Option<String> {
        let lines = std::mem::take(self).lines;
        let skipped = lines.len().saturating_sub(LISTED);
        let more = if skipped > 0 { format!("- {skipped} earlier calls\n") } else { String::new() };
        (!lines.is_empty())
            .then(|| format!("{}{more}{}", include_str!("lasting_effects.md"), lines[skipped..].join("\n")))
    }
}
