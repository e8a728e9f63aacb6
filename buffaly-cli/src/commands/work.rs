//! `buffaly work`.

use std::collections::BTreeSet;

use buffaly_core::{
    Event, Runtime, SessionKey, SessionState,
    entry::{Body, Outcome},
};
use futures::FutureExt;

use crate::{
    activity::{self, Activity},
    failure::{Failure, Result},
    hint,
    host::{Host, Purpose},
    settings::Settings,
    signals::Signals,
    terminal::{brief, note},
};

/// How many sessions of each sort the closing lines name.
const SHOWN: usize = 20;

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Until {
    Idle,
    Signal,
}

pub(super) async fn run(settings: &Settings, until: Until) -> Result<()> {
    let host = Host::start(settings, Purpose::RunAll).await?;
    let worked = report(&host.runtime, settings, until).await;
    host.leave(worked).await
}

async fn report(runtime: &Runtime, settings: &Settings, until: Until) -> Result<()> {
    let mut signals = Signals::listen()?;
    let (mut events, mut activity) = (runtime.events(), Activity::default());
    let mut idle = std::pin::pin!(runtime.until_idle().fuse());
    let mut failed = BTreeSet::new();
    loop {
        tokio::select! {
            biased;
            _ = signals.next() => {
                return if until == Until::Signal { Ok(()) } else { Err(Failure::Failed("interrupted".into())) };
            }
            Some(event) = events.next() => match event {
                Ok(Event::Entry { session, entry, .. }) => {
                    if until == Until::Idle && matches!(&entry.body, Body::TurnCompleted(end) if matches!(end.outcome, Outcome::Failed(_))) {
                        failed.insert(session.key.clone());
                    }
                    let line = match &entry.body {
                        Body::Reply(reply) if !reply.text().trim().is_empty() => Some(brief(&reply.text())),
                        Body::TurnCompleted(completed) => Some(format!("Turn {}.", activity::outcome(&completed.outcome).trim_end_matches('.'))),
                        Body::ApprovalRequested(request) => {
                            Some(format!("{} waits for approval; see `{}`.", request.tool, hint::command("status", &[session.key.as_str()])))
                        }
                        _ => None,
                    };
                    line.into_iter().chain(activity.describe(&entry)).for_each(|line| note(&format!("[{}] {}", session.key, super::inspect::indent(&line, 2))));
                }
                Ok(_) => {}
                Err(error) => note(&format!("warning: {error}")),
            },
            result = &mut idle, if until == Until::Idle => {
                tokio::select! {
                    () = say_what_is_left(runtime, settings, &failed) => {}
                    _ = signals.next() => {}
                }
                return result.map_err(Failure::Stuck);
            }
        }
    }
}

/// Idle is not the same as done. The exit status is the worker's own, so only these lines tell the two apart.
async fn say_what_is_left(runtime: &Runtime, settings: &Settings, failed: &BTreeSet<SessionKey>) {
    for key in failed.iter().take(SHOWN) {
        note(&format!("A turn of session {key} failed; see `{}`.", hint::command("timeline", &[key.as_str()])));
    }
    if failed.len() > SHOWN {
        note(&format!("Turns of {} more sessions failed.", failed.len() - SHOWN));
    }
    let (mut sessions, mut shown) = (runtime.sessions(&settings.tenant), 0);
    while let Some(info) = sessions.next().await {
        // The work is done, so a session that cannot be read now is no reason to fail.
        if let Ok(info) = info
            && info.state == SessionState::Waiting
            && info.pool == settings.pool
            && let Ok(session) = runtime.find(info.session.clone()).await
            && let Ok(status) = session.status().await
            && status.approvals.iter().any(|call| call.session == info.session.key)
        {
            if shown == SHOWN {
                return note(&format!("More sessions wait; see `{}`.", hint::command("sessions --all", &[])));
            }
            let key = info.session.key.as_str();
            note(&format!("Session {key} still waits for approval; see `{}`.", hint::command("status", &[key])));
            shown += 1;
        }
    }
}
