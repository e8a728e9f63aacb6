//! What a source's timeline says: the words that the critic cites, and how memory has changed since.

use buffaly_core::{
    Result, Seq, TurnKey,
    companion::Source,
    entry::{Body, CallStatus, Entry, Origin},
    tool::ToolError,
};
use futures::TryStreamExt;

use super::{
    COLLECTION,
    entity::{Evidence, Stored},
    secrets,
};
use crate::tool_kinds::is_own;

const QUOTE_BYTES: std::ops::RangeInclusive<usize> = 8..=400;

/// Whether an entry can be evidence. What the agent, its memory or a companion says would only confirm itself.
pub(super) fn is_citable(entry: &Entry) -> bool {
    match &entry.body {
        Body::Input(input) => !matches!(input.origin, Origin::Companion { .. } | Origin::Runtime),
        Body::CallFinished(result) => result.status == CallStatus::Succeeded && !is_own(&result.tool),
        _ => false,
    }
}

/// Finds a quotation in a turn, whatever its spacing.
pub(super) async fn find(source: &Source, turn: TurnKey, quote: &str) -> Result<Evidence, ToolError> {
    let spaced = |text: &str| text.split_whitespace().collect::<Vec<_>>().join(" ");
    let quote = spaced(quote);
    if !QUOTE_BYTES.contains(&quote.len()) {
        let (least, most) = QUOTE_BYTES.into_inner();
        return Err(format!("nothing changed: as evidence, quote {least} to {most} bytes of the turn").into());
    }
    secrets::check(&quote)?;
    for entry in source.timeline().turn(turn).await?.into_iter().filter(is_citable) {
        let (text, call) = match entry.body {
            Body::Input(input) => (input.text, None),
            Body::CallFinished(result) => (source.timeline().output(&result).await?, Some(result.call)),
            _ => continue,
        };
        if spaced(&text).contains(&quote) {
            return Ok(Evidence { turn, seq: entry.seq, call, quote });
        }
    }
    Err("nothing changed: that evidence is not in this turn. Quote the exact words of a message to the worker, \
         or of a successful call's result. The worker's own words are not evidence"
        .into())
}

/// One write to a source's memory.
pub(super) struct Change {
    pub(super) name: String,
    pub(super) evidence: Option<Evidence>,
    at: Seq,
    is_removal: bool,
}

impl Change {
    pub(super) fn rests_on(&self, turn: TurnKey) -> bool {
        self.evidence.as_ref().is_some_and(|evidence| evidence.turn == turn)
    }

    /// Whether it knows better than the turn that ended at `end`. A review lags, so its evidence gives its age.
    pub(super) fn outdates(&self, end: Seq) -> bool {
        self.is_removal || self.evidence.as_ref().map_or(self.at, |evidence| evidence.seq) > end
    }
}

/// The writes since a turn began.
pub(super) async fn changes_since(source: &Source, turn: TurnKey) -> Result<Vec<Change>> {
    let (mut entries, mut changes) = (source.timeline().stream(turn.0..), Vec::new());
    while let Some(entry) = entries.try_next().await? {
        if let Body::DefinitionWritten(written) = entry.body
            && written.collection == COLLECTION
        {
            let is_removal = written.value.is_none();
            let evidence = written.value.and_then(|value| serde_json::from_value::<Stored>(value).ok()?.evidence);
            changes.push(Change { name: written.name, evidence, at: entry.seq, is_removal });
        }
    }
    Ok(changes)
}
