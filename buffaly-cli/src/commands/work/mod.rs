//! `buffaly work`.

mod shift;

use std::collections::BTreeSet;

use buffaly_core::{
    Binding, Event, Runtime, SessionKey, SessionState, Status,
    entry::{Body, Outcome},
};
use futures::{StreamExt, stream::SelectAll};
use shift::Shift;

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
    let mut host = Host::start(settings, Purpose::RunAll).await?;
    let worked = report(&mut host, settings, until, None).await;
    host.leave(worked).await
}

/// `started` is a runtime that the host serves already.
pub(super) async fn report(
    host: &mut Host,
    settings: &Settings,
    until: Until,
    started: Option<(Binding, Runtime)>,
) -> Result<()> {
    let mut signals = Signals::listen()?;
    let (runtime, (reporter, mut runtimes)) = (host.runtime.clone(), tokio::sync::mpsc::unbounded_channel());
    let (mut events, mut activity) = (SelectAll::new(), Activity::default());
    let mut work = std::pin::pin!(async {
        let mut shift = Shift::begin(host, settings, reporter, started).await?;
        if until == Until::Idle { shift.until_idle().await } else { shift.for_ever().await }
            .map(|()| shift.left_alone.len())
    });
    let (mut failed, mut ended) = (BTreeSet::new(), None);
    let result = loop {
        tokio::select! {
            biased;
            _ = signals.next() => {
                return if until == Until::Signal { Ok(()) } else { Err(Failure::Failed("interrupted".into())) };
            }
            Some(more) = runtimes.recv() => events.push(more),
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
            result = &mut work, if ended.is_none() => ended = Some(result),
            // The last events, a failed turn among them, may have come while the work was ending.
            () = tokio::task::yield_now(), if ended.is_some() => if let Some(result) = ended.take() {
                break result;
            },
        }
    };
    tokio::select! {
        () = say_what_is_left(&runtime, settings, &failed) => {}
        _ = signals.next() => {}
    }
    match (result?, failed.len()) {
        (0, 0) => Ok(()),
        (0, failed) => Err(Failure::Failed(format!("sessions with a failed turn: {failed}"))),
        (left, _) => Err(Failure::Failed(format!("sessions that are due and were left alone: {left}"))),
    }
}

/// Idle is not the same as done.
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
            && let Some(awaited) = awaited(&status)
        {
            if shown == SHOWN {
                return note(&format!("More sessions wait; see `{}`.", hint::command("sessions --all", &[])));
            }
            let key = info.session.key.as_str();
            note(&format!("Session {key} still waits for {awaited}; see `{}`.", hint::command("status", &[key])));
            shown += 1;
        }
    }
}

/// What the session itself waits for, if a person should know.
fn awaited(status: &Status) -> Option<String> {
    match &status.retry {
        Some(retry) if retry.child.is_none() => Some(format!("its model until {}", retry.at)),
        _ => status.approvals.iter().any(|call| call.session == status.session.key).then(|| "approval".to_owned()),
    }
}
