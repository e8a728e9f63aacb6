//! The children and companions of the session that is followed.

use buffaly_core::{
    ErrorKind, Event, Runtime, Seq, SessionId, SessionState, Status,
    entry::{Awaited, Body},
};
use futures::future::BoxFuture;

use super::{Follower, Until};
use crate::{
    activity::{
        self, Activity,
        team::{state, wait},
    },
    failure::{Failure, Result},
    hint,
    terminal::note,
};

impl Follower {
    /// Runs what the turns so far gave to children and companions, and the turns that they start in return.
    pub(crate) async fn finish_team(&mut self) -> Result<()> {
        if has_members(&self.session.status().await?) { self.follow(Until::TeamIdle).await } else { Ok(()) }
    }

    pub(super) async fn explain_wait(&self) {
        // Trouble with the store comes with the events.
        if let Ok(status) = self.session.status().await
            && status.state != SessionState::Running
            && let Some(members) = outstanding(&status)
        {
            note(&format!("Waiting for {members}."));
        }
    }

    /// A turn may have gone to sleep before this process started.
    pub(super) fn explain_earlier_waits(&mut self, status: &Status) {
        if !std::mem::replace(&mut self.has_shown_parked, true) {
            let waits = status.parked.iter().filter_map(|call| Some((call.awaited?, call.deadline)));
            // A sleep with no end has just been woken.
            for (awaited, deadline) in waits.filter(|wait| *wait != (Awaited::Time, None)) {
                note(&format!("An earlier turn {}.", wait(awaited, deadline)));
            }
        }
    }
}

pub(super) fn left_unfinished() -> Failure {
    Failure::Failed(format!("interrupted; `{}` finishes the work of children and companions", hint::own_work()))
}

/// What this process does for them, in words.
#[derive(Default)]
pub(super) struct Members {
    activity: Activity,
    /// The followed session's last entry that came before what the members did next.
    pub(super) after: Seq,
    /// A trouble is reported again at every attempt.
    last_warning: String,
}

impl Members {
    pub(super) fn describe(&mut self, followed: &SessionId, event: buffaly_core::Result<Event>) -> Option<String> {
        match event {
            Ok(Event::Entry { session, entry, .. }) if session == *followed => {
                self.after = entry.seq;
                None
            }
            Ok(Event::Entry { session, entry, .. }) => {
                let line = match &entry.body {
                    Body::TurnCompleted(completed) => activity::ending(&completed.outcome),
                    // A watcher that has nothing to say gives an empty reply.
                    Body::Reply(reply) if reply.call_ids.is_empty() => None,
                    _ => self.activity.describe(&entry),
                };
                line.map(|line| format!("[{}] {line}", session.key))
            }
            Err(error) if error.kind() == ErrorKind::Corrupt && error.to_string() != self.last_warning => {
                self.last_warning = error.to_string();
                Some(format!("warning: {error}"))
            }
            _ => None,
        }
    }
}

pub(super) fn has_members(status: &Status) -> bool {
    !status.children.is_empty() || !status.companions.is_empty()
}

/// Ends when nothing of the team is due or running.
pub(super) fn at_rest(runtime: &Runtime) -> BoxFuture<'static, buffaly_core::Result<()>> {
    let runtime = runtime.clone();
    Box::pin(async move { runtime.until_idle().await })
}

/// The members that owe the session something, each with what it is doing.
pub(super) fn outstanding(status: &Status) -> Option<String> {
    let children = status.children.iter().filter(|child| !child.unanswered.is_empty());
    let companions = status.companions.iter().filter(|one| !one.up_to_date && status.state == SessionState::Idle);
    let members = children.map(|child| (&child.key, child.state)).chain(companions.map(|one| (&one.key, one.state)));
    let members: Vec<_> = members.map(|(key, doing)| format!("{key} ({})", state(doing))).collect();
    (!members.is_empty()).then(|| members.join(", "))
}
