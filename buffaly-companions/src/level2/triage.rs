//! Which turns are not worth a model call.

use buffaly_core::{
    ErrorKind, Result, Seq, SessionState,
    companion::SourceEvent,
    entry::{Body, Outcome},
};
use futures::TryStreamExt;

/// How far the source may have gone on before a review is too late.
const MAX_LAG: u64 = 200;

/// Why guidance about a turn could do no good, if so.
pub(super) async fn reason_to_decline(event: &SourceEvent, outcome: &Outcome) -> Result<Option<String>> {
    match outcome {
        Outcome::Answered => {}
        // Going round in circles is what the watcher is for. It cannot mend an outage, and must not undo a limit.
        Outcome::Failed(failure) if failure.kind == ErrorKind::RepeatedCalls => {}
        Outcome::Failed(_) => return Ok(Some("the turn failed, for a reason that guidance cannot mend".to_owned())),
        _ => return Ok(Some("the turn was stopped or killed".to_owned())),
    }
    let (status, end) = (event.source().status().await?, event.entry().seq);
    let state = status.state;
    if matches!(state, SessionState::Stopping | SessionState::Stopped | SessionState::Halted | SessionState::Archived) {
        return Ok(Some(format!("the session is {state}")));
    } else if status.head.0.saturating_sub(end.0) > MAX_LAG {
        return Ok(Some(format!("the session has gone on for over {MAX_LAG} entries")));
    }
    let mut later = event.source().timeline().stream(end.next()..=Seq(end.0.saturating_add(MAX_LAG)));
    while let Some(entry) = later.try_next().await? {
        if matches!(&entry.body, Body::Input(input) if input.origin.is_order()) {
            return Ok(Some("a newer request has overtaken the turn".to_owned()));
        }
    }
    Ok(None)
}
