//! Running a companion's handler on one event.

use std::time::Duration;

use tokio::time::{sleep, timeout};

use crate::base::{Error, ErrorKind, Result, catch_panic};
use crate::plugin::companion::{Companion, Handling, Interview, SourceEvent};
use crate::plugin::{Profile, Scope};
use crate::record::entry::EventReceived;

const RETRY_DELAYS: [Duration; 3] = [Duration::from_secs(1), Duration::from_secs(5), Duration::from_secs(30)];

pub(crate) async fn run(profile: &Profile, mut scope: Scope, event: Option<EventReceived>) -> Result<Handling> {
    let (role, event) = profile.role.as_ref().zip(event).ok_or_else(not_a_companion)?;
    let mut contexts = event.contexts.into_iter();
    (scope.context, scope.steering) = (contexts.next().unwrap_or_default(), contexts.collect());
    let attempt = || async {
        let source = scope.source().ok_or_else(not_a_companion)?;
        let interview = match scope.origin {
            Some(_) => Interview::of(scope.timeline().turn(scope.turn).await?),
            None => Interview::default(),
        };
        let entry = source.timeline().entry(event.entry).await?;
        let event = SourceEvent { entry, source, scope: scope.clone(), interview };
        handle(&*role.companion, &event, profile.limits.tool_timeout).await
    };
    for delay in RETRY_DELAYS {
        match attempt().await {
            Err(error) if error.kind().is_transient() => sleep(delay).await,
            handled => return handled,
        }
    }
    attempt().await
}

async fn handle(companion: &dyn Companion, event: &SourceEvent, limit: Duration) -> Result<Handling> {
    let fault = match catch_panic(async { timeout(limit, companion.handle(event)).await }).await {
        Ok(Ok(handled)) => return handled,
        Ok(Err(_)) => format!("the handler did not finish within {limit:?}"),
        Err(panic) => format!("the handler panicked: {panic}"),
    };
    Err(Error::new(ErrorKind::Other, fault))
}

fn not_a_companion() -> Error {
    Error::invalid("the session is not a companion")
}
