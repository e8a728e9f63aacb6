//! What the critic's model reads about one turn.

use buffaly_core::{Result, companion::TurnEvidence};

use super::{LABEL, calls::Call};
use crate::{
    level2::digest::Digest,
    text::{list, quote},
};

/// The most that the references to calls take. A listing of the turn gives the others.
const REFERENCE_BYTES: usize = 4 << 10;

pub(super) async fn of(evidence: &TurnEvidence) -> Result<String> {
    let (source, turn) = (evidence.source(), evidence.key());
    let key = source.id().key.as_str();
    Ok(format!(
        "SourceSessionKey: {}\nTurnKey: {turn}\nCorrelationId: {}\n\n{}",
        quote(key, usize::MAX),
        quote(&format!("{key}:{turn}"), usize::MAX),
        Digest::of(source, turn, evidence.outcome(), evidence.scope(), LABEL).await?
    ))
}

pub(super) fn references(calls: &[Call]) -> String {
    format!("\nEvidence references:\n{}", list(&calls.iter().map(Call::reference).collect::<Vec<_>>(), REFERENCE_BYTES))
}
