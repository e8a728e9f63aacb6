//! Following one message to the end of its turn.

use std::{pin::pin, sync::Arc};

use super::queue_watcher::Waiter;
use super::session::Session;
use super::status;
use crate::base::{Error, ErrorKind, Result, TurnKey};
use crate::model::Finish;
use crate::plugin::{Retry, SessionState};
use crate::record::entry::{Body, Outcome};
use crate::record::{Answer, Receipt};
use crate::runtime::event::{Event, Events};
use crate::runtime::{Link, RowSummary, Shared};

/// What a wait does when the turn is parked until its model may be asked again.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum IfParked {
    Wait,
    Fail,
}

/// `events` are the session's, from just after the receipt.
pub(super) async fn for_answer(
    shared: &Arc<Shared>,
    session: &dyn Session,
    receipt: &Receipt,
    mut events: Events,
    if_parked: IfParked,
) -> Result<Answer> {
    let id = session.id();
    let (mut turn, mut text, mut finish) = (None, String::new(), Finish::Complete);
    let (mut citations, mut has_queue) = (Vec::new(), false);
    loop {
        let event = unless_stuck(shared, session, receipt, turn, if_parked, events.next()).await?;
        let entry = match event {
            Some(Ok(Event::Entry { entry, .. })) => entry,
            Some(Err(error)) if !error.kind().is_transient() => return Err(set_back(&error)),
            Some(_) => continue,
            None => {
                let message = format!("the runtime shut down before session {id} answered; the message is stored");
                return Err(Error::new(ErrorKind::Unavailable, message));
            }
        };
        match (&entry.body, turn.filter(|turn| entry.turn == Some(*turn))) {
            (Body::Input(input), _) if input.id == receipt.id => turn = entry.turn,
            (Body::InputQueued(_), _) => has_queue = true,
            (Body::InputWithdrawn(withdrawn), _) if withdrawn.id == receipt.id => {
                return Err(Error::new(ErrorKind::Withdrawn, format!("the message to session {id} was withdrawn")));
            }
            (Body::Reply(reply), Some(_)) => {
                (text, finish, citations) = (reply.text(), reply.finish, reply.citations())
            }
            (Body::ReplyFailed(failed), _) if failed.parked && if_parked == IfParked::Fail => {
                // The entry may be an old one. Trouble with the store is left to the next look.
                if let Ok(Some((turn, error))) = Box::pin(parked_turn(shared, session)).await
                    && entry.turn == Some(turn)
                {
                    return Err(error);
                }
            }
            (Body::TurnCompleted(completed), Some(turn)) => {
                let (kind, what) = match &completed.outcome {
                    Outcome::Answered => return Ok(Answer { text, finish, turn, usage: completed.usage, citations }),
                    Outcome::Stopped => (ErrorKind::Stopped, "was stopped".to_owned()),
                    Outcome::Killed => (ErrorKind::Halted, "was killed; resume the session to go on".to_owned()),
                    Outcome::Failed(failure) => (failure.kind, format!("failed: {}", failure.message)),
                };
                return Err(Error::new(kind, format!("the turn of session {id} {what}")));
            }
            _ => {}
        }
        if turn.is_none()
            && has_queue
            && let Some(mut waiter) = Waiter::take(shared, id, &receipt.id, entry.seq.next())
        {
            drop(events);
            let from = unless_stuck(shared, session, receipt, turn, if_parked, waiter.dequeued()).await?;
            events = session.events(from.map_err(|error| set_back(&error))?);
        }
    }
}

/// Waits for news, and in the quiet looks for reasons why none will ever come.
async fn unless_stuck<T>(
    shared: &Arc<Shared>,
    session: &dyn Session,
    receipt: &Receipt,
    turn: Option<TurnKey>,
    if_parked: IfParked,
    news: impl Future<Output = T>,
) -> Result<T> {
    let (mut news, mut change) = (pin!(news), None);
    loop {
        let look = async {
            tokio::time::sleep(shared.settings.poll_interval.saturating_mul(4)).await;
            shared.while_unchanged(change.take(), shared.settings.lease).await;
            change = shared.store.next_change(Some(session.id()));
            let may_be_held_up = why_stuck(shared, session, receipt, turn.is_some()).await?;
            if may_be_held_up && if_parked == IfParked::Fail {
                Box::pin(parked_turn(shared, session)).await
            } else {
                Ok(None)
            }
        };
        tokio::select! {
            biased;
            news = &mut news => return Ok(news),
            looked = look => match looked {
                Err(error) if !error.kind().is_transient() => return Err(error),
                Err(_) => change = None,
                Ok(Some((_, error))) => return Err(error),
                Ok(None) => {}
            },
        }
    }
}

/// The running turn and what to tell a sender, if that turn or a child that it waits for is parked.
async fn parked_turn(shared: &Arc<Shared>, session: &dyn Session) -> Result<Option<(TurnKey, Error)>> {
    let link = Link::new(shared, session.id());
    let state = link.view().await?.state;
    let retry = status::retry(&link, &state).await?.filter(|retry| retry.parked);
    Ok(state.turn.zip(retry).map(|(turn, Retry { at, failure, .. })| {
        let message = format!(
            "session {} waits for a model until {at}. The message is stored, and its turn goes on by itself unless it is stopped. {}",
            session.id(),
            failure.message
        );
        (turn.status.key, Error::new(ErrorKind::Parked, message).with_retry_after(shared.clock.now().until(at)))
    }))
}

fn set_back(error: &Error) -> Error {
    let message = format!("{error}. The message is stored, and its turn goes on once that is mended");
    Error::new(error.kind(), message).with_source(error.clone())
}

/// Fails if the store is in lasting trouble, the session is gone, or the message is held in the queue.
/// Otherwise says whether a parked turn may be what holds it up.
async fn why_stuck(shared: &Shared, session: &dyn Session, receipt: &Receipt, has_begun: bool) -> Result<bool> {
    let id = session.id();
    if let Some(error) = shared.trouble_with(id) {
        return Err(set_back(&error));
    }
    if shared.leases.token(id).is_some() {
        return Ok(false);
    }
    shared.until_poll().await;
    let row = shared.row(id).await?;
    let summary = RowSummary::of(&row)?;
    if summary.may_be_held_up() && summary.profile_failure.is_none() {
        return Ok(true);
    }
    if let Some(failure) = summary.profile_failure.filter(|_| row.mail == 0 && !row.leased) {
        return Err(set_back(&Error::new(failure.kind, failure.message)));
    }
    let (kind, advice) = match summary.state {
        _ if has_begun || row.mail > 0 => return Ok(false),
        SessionState::Stopped => {
            (ErrorKind::Stopped, "is stopped; the message stays queued until it is resumed or sent another")
        }
        SessionState::Halted => (ErrorKind::Halted, "is halted; the message stays queued until it is resumed"),
        SessionState::Archived => (ErrorKind::Halted, "is archived; the message stays queued until it is resumed"),
        _ => return Ok(false),
    };
    if session.queued().await?.iter().any(|input| input.id == receipt.id) {
        return Err(Error::new(kind, format!("session {id} {advice}")));
    }
    Ok(false)
}
