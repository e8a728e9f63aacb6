//! A summary that needs no model.

use async_trait::async_trait;

use super::script::Widths;
use super::{Compaction, Compactor, script};
use crate::base::{Result, text};
use crate::model::ModelMessage;
use crate::record::Summary;

const HEADING: &str = "Excerpts of the latest steps, oldest first:";

/// Keeps the previous summary and a line for each of the latest steps, as far as they fit.
///
/// It is deterministic and cannot fail, so it is every other method's fallback.
#[derive(Clone, Copy, Debug, Default)]
#[non_exhaustive]
pub struct Digest {}

impl Digest {
    /// The method.
    pub fn new() -> Self {
        Self {}
    }

    pub(crate) fn of(compaction: &Compaction) -> Summary {
        let previous = compaction.previous().map_or("", |summary| &summary.text);
        Summary::new("digest", condense(previous, compaction.messages(), compaction.max_tokens() as usize))
    }
}

#[async_trait]
impl Compactor for Digest {
    async fn compact(&self, compaction: &Compaction) -> Result<Summary> {
        Ok(Self::of(compaction))
    }
}

pub(super) fn condense(previous: &str, messages: &[ModelMessage], tokens: usize) -> String {
    // A model's summary says more for its size than excerpts do, so it outlasts earlier excerpts.
    let (written, earlier) = previous.split_once(HEADING).unwrap_or((previous, ""));
    let is_small = text::tokens(written) <= tokens * 9 / 10;
    let written = text::fit(written.trim(), if is_small { tokens } else { tokens * 2 / 3 });
    let items = script::items(messages, Widths { said: 400, tool: 160 });
    let new = items.iter().map(|item| format!("- {}", item.split_whitespace().collect::<Vec<_>>().join(" ")));
    let lines = earlier.lines().filter(|line| !line.is_empty()).map(str::to_owned).chain(new);
    let mut room = tokens.saturating_sub(text::tokens(&written) + text::tokens(HEADING) + 2);
    let fits = |line: &String| room.checked_sub(text::tokens(line) + 1).map(|left| room = left).is_some();
    let mut kept: Vec<_> = lines.rev().take_while(fits).collect();
    kept.reverse();
    format!("{written}\n\n{HEADING}\n{}", kept.join("\n")).trim().to_owned()
}
