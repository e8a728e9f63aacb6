//! The turns that a newer message overtook before the watcher could speak. They go into its next review.

use buffaly_core::{
    Result, Seq, TurnKey,
    companion::{Finding, SourceEvent},
    entry::{Body, Origin, Outcome},
};
use futures::TryStreamExt;

use super::history::{History, LOOK_BACK};
use crate::text::quote;

/// How many are carried over, and how far back in the watcher's own timeline their records are looked for.
const MOST_TURNS: usize = 20;
const OWN_ENTRIES: u64 = 64;
const SECTION_BYTES: usize = 2400;

/// The turns before this one that were declined, or whose guidance came too late. The latest comes first.
pub(super) async fn before(event: &SourceEvent, turn: TurnKey) -> Result<Vec<History>> {
    let (own, source) = (event.scope().timeline(), event.source().timeline());
    let records: Vec<_> =
        own.reviews(Seq(event.scope().turn().0.0.saturating_sub(OWN_ENTRIES))..).try_collect().await?;
    let mut skipped = Vec::new();
    for (_, record) in records.iter().rev().take(MOST_TURNS) {
        let Some(earlier) = record.source_turn.filter(|earlier| *earlier < turn) else { break };
        let is_declined = record.review.finding == Finding::Declined;
        let is_unheard = match is_declined {
            true => source
                .page(record.entry, 1)
                .await?
                .iter()
                .any(|end| matches!(&end.body, Body::TurnCompleted(end) if end.outcome == Outcome::Answered)),
            false => record.guided && went_stale(event, record.entry, earlier).await?,
        };
        if is_unheard {
            skipped.push(History::read(&**source, earlier, LOOK_BACK).await?);
        } else if !is_declined {
            break;
        }
    }
    Ok(skipped)
}

async fn went_stale(event: &SourceEvent, end: Seq, turn: TurnKey) -> Result<bool> {
    let is_about = |origin: &Origin| matches!(origin, Origin::Companion { key, turn: about, .. } if *key == event.scope().session().key && *about == Some(turn));
    let later = event.source().timeline().range(end..=Seq(end.0.saturating_add(LOOK_BACK))).await?;
    Ok(later.iter().any(|entry| matches!(&entry.body, Body::GuidanceStale(input) if is_about(&input.origin))))
}

/// What a digest says of them.
pub(super) fn section(skipped: &[History]) -> String {
    let width = SECTION_BYTES / skipped.len().max(2) / 4;
    let line = |history: &History| {
        let request = history.requests.iter().find(|request| request.turn == Some(history.turn));
        let (request, calls) = (quote(request.map_or("", |request| &request.text), width), history.own_calls());
        let work = match (calls.iter().rfind(|call| !call.has_succeeded()), calls.len()) {
            (Some(failed), count) => format!("{count} calls, of which {} failed", quote(&failed.name(), width)),
            (None, count) => format!("{count} calls"),
        };
        format!("- request {request}; {work}; answer {}\n", quote(&history.answer, 2 * width))
    };
    let lines: String = skipped.iter().rev().map(line).collect();
    if lines.is_empty() { lines } else { format!("\nEarlier turns that you have yet to judge:\n{lines}") }
}
