//! Turning a session's events into updates, for one message or for all.

use std::collections::VecDeque;

use futures::{StreamExt, TryStreamExt, stream};

use super::draft::Draft;
use super::projection::Projection;
use super::transcript::{MAX_ITEMS, read_back};
use super::{Call, Content, End, Queued, Update, Updates};
use crate::base::{Error, ErrorKind, InputId, Result, Seq};
use crate::machine::State;
use crate::plugin::{Retry, SessionState};
use crate::record::Receipt;
use crate::record::entry::{Body, Entry, Failure, Input};
use crate::runtime::client::approvals;
use crate::runtime::event::{Event, Events, Listener};
use crate::runtime::{Link, View, seen_from_outside};

pub(crate) async fn follow(link: &Link, receipt: &Receipt) -> Result<Updates> {
    let (listener, mut stage) = (Listener::new(&link.shared, link.id()), Stage::Queued(receipt.id.clone()));
    let (mut stored, mut entries, mut head) = (link.timeline.stream(receipt.after.next()..), Vec::new(), receipt.after);
    let mut end = None;
    while end.is_none()
        && let Some(entry) = stored.try_next().await?
    {
        head = entry.seq;
        end = stage.advance(&entry);
        entries.extend((!matches!(stage, Stage::Queued(_))).then_some(entry));
    }
    let from = entries.first().map_or(head.next(), |first| first.seq);
    let mut follower = Follower::new(link, listener.join(head.next()), stage, (from, &entries)).await?;
    match end {
        Some(end) => follower.end(end),
        None if entries.iter().any(|entry| Retry::after(entry).is_some()) => {
            follower.report_retry(&link.state().await?)
        }
        None => follower.report_queue(Some(head)).await?,
    }
    Ok(Updates { ends_at_a_wait: true, ..follower.into_updates() })
}

pub(crate) async fn subscribe(link: &Link, from: Option<Seq>) -> Result<Updates> {
    let listener = Listener::new(&link.shared, link.id());
    let state = link.state().await?;
    let end = state.head.next();
    // A specialist's approval may have waited since an earlier turn, and the reader must hear what comes of it.
    let oldest = if state.team.raised.iter().any(|(_, waits)| *waits) { Seq::FIRST } else { end };
    let (entries, from) = read_back(link, end, MAX_ITEMS, from.unwrap_or(end).min(oldest)).await?;
    let mut follower = Follower::new(link, listener.join(end), Stage::Everything, (from, &entries)).await?;
    follower.report_retry(&state);
    Ok(follower.into_updates())
}

/// Which entries concern the reader.
enum Stage {
    Everything,
    Queued(InputId),
    InTurn,
    Ended,
}

impl Stage {
    /// Gives the end of the followed message, if this entry is that.
    fn advance(&mut self, entry: &Entry) -> Option<End> {
        match (&*self, &entry.body) {
            (Self::Queued(id), Body::Input(input)) if is_named(input, id) => *self = Self::InTurn,
            (Self::Queued(id), Body::InputWithdrawn(withdrawn)) if withdrawn.id == *id => {
                return Some(End::Failed { failure: Failure::new(ErrorKind::Withdrawn, "the message was withdrawn") });
            }
            (Self::InTurn, Body::TurnCompleted(completed)) => return Some(End::from(&completed.outcome)),
            _ => {}
        }
        None
    }
}

fn is_named(input: &Input, id: &InputId) -> bool {
    input.id == *id || input.first_id() == id
}

struct Follower {
    link: Link,
    events: Events,
    stage: Stage,
    projection: Projection,
    draft: Draft,
    /// What the reader was last told that the turn and the message wait for.
    waiting: Vec<Call>,
    queued: Option<Queued>,
    retry: Option<Retry>,
    ready: VecDeque<Update>,
}

impl Follower {
    async fn new(link: &Link, events: Events, stage: Stage, (from, entries): (Seq, &[Entry])) -> Result<Self> {
        let (mut projection, draft, waiting, queued, retry): (Projection, _, _, _, _) = Default::default();
        let ready = [Update::SoFar { from, items: projection.apply_all(link, entries).await? }].into();
        let mut follower = Self { link: link.clone(), events, stage, projection, draft, waiting, queued, retry, ready };
        follower.report_waiting();
        Ok(follower)
    }

    fn into_updates(self) -> Updates {
        let updates =
            stream::unfold(self, |mut follower| async { Some((follower.next().await.transpose()?, follower)) });
        Updates { stream: Some(updates.boxed()), ends_at_a_wait: false }
    }

    async fn next(&mut self) -> Result<Option<Update>> {
        while self.ready.is_empty() && !matches!(self.stage, Stage::Ended) {
            let shut_down =
                || Error::new(ErrorKind::Unavailable, "the runtime has shut down; follow the session again");
            match self.events.next().await.ok_or_else(shut_down)? {
                Ok(Event::Entry { entry, .. }) => {
                    // Boxed, since a stream spends most of its life waiting, and should be small then.
                    while let Err(error) = Box::pin(self.take(&entry)).await {
                        if !error.kind().is_transient() {
                            return Err(error);
                        }
                        self.link.shared.pause().await?;
                    }
                }
                Ok(Event::Output { .. }) => {}
                Ok(Event::Delta { .. }) if matches!(self.stage, Stage::Queued(_)) => {}
                Ok(Event::Delta { attempt, delta, .. }) => self.draft.add(attempt, delta, &mut self.ready),
                Err(error) if error.kind().is_transient() => {}
                Err(error) => return Err(error),
            }
        }
        Ok(self.ready.pop_front())
    }

    /// After an error it can be given the same entry again.
    async fn take(&mut self, entry: &Entry) -> Result<()> {
        let end = self.stage.advance(entry);
        if let Stage::Queued(_) = self.stage {
            match end {
                Some(end) => self.end(end),
                None if may_change_the_queue(&entry.body) => self.report_queue(None).await?,
                None => {}
            }
            return Ok(());
        }
        let items = self.projection.apply(&self.link, entry).await?;
        match (&entry.body, items.first().map(|item| &item.content)) {
            (Body::Reply(reply), Some(Content::Reply { text, reasoning, .. })) => {
                self.draft.finish(entry.seq, (reasoning, text, reply.call_ids.len()), &mut self.ready)
            }
            (Body::ReplyFailed(_) | Body::TurnRecovered(_) | Body::TurnCompleted(_), _) => {
                self.draft.discard(&mut self.ready)
            }
            (Body::Rewound(rewound), _) => self.ready.push_back(Update::Rewound { from: rewound.from }),
            (Body::PlanWritten(_) | Body::TaskWritten(_), _) => self.ready.push_back(Update::PlanChanged),
            _ => {}
        }
        self.tell(Retry::after(entry));
        self.ready.extend(items.into_iter().map(Update::Item));
        match (end, &entry.body) {
            (Some(end), _) => self.end(end),
            (None, Body::ProfileFailed(failed))
                if !failed.failure.kind.is_transient() && matches!(self.stage, Stage::InTurn) =>
            {
                self.end(End::Failed { failure: failed.failure.clone() })
            }
            (None, Body::TurnCompleted(completed)) => self.ready.push_back(Update::End((&completed.outcome).into())),
            _ => self.report_waiting(),
        }
        Ok(())
    }

    fn end(&mut self, end: End) {
        self.ready.push_back(Update::End(end));
        self.stage = Stage::Ended;
    }

    fn report_waiting(&mut self) {
        let calls = self.projection.waiting();
        if calls != self.waiting {
            self.waiting.clone_from(&calls);
            self.ready.extend((!calls.is_empty()).then_some(Update::End(End::Waiting { calls })));
        }
    }

    fn report_retry(&mut self, state: &State) {
        self.tell(state.retry(self.link.shared.clock.now()).cloned());
    }

    fn tell(&mut self, retry: Option<Retry>) {
        if let Some(retry) = retry.filter(|retry| self.retry.as_ref() != Some(retry)) {
            self.ready.push_back(Update::Retry(self.retry.insert(retry).clone()));
        }
    }

    /// Says what the message waits behind. `read` is how far the timeline has just been searched for it in vain.
    async fn report_queue(&mut self, read: Option<Seq>) -> Result<()> {
        let Stage::Queued(id) = &self.stage else { return Ok(()) };
        let View { row, state, head, .. } = self.link.view().await?;
        let Some(ahead) = state.queue.iter().position(|input| is_named(input, id)) else {
            if read.is_some_and(|read| read >= head) {
                let message = format!("session {} has no message {id} after its receipt", self.link.id());
                return Err(Error::new(ErrorKind::NotFound, message));
            }
            return Ok(());
        };
        let calls = approvals(&self.link, &state).await?.into_iter().map(|call| Call::waiting(call, &row.session.key));
        let activity = seen_from_outside(state.activity(self.link.shared.clock.now()), &row);
        let queued = Queued { state: activity, ahead, approvals: calls.collect() };
        let is_held = matches!(activity, SessionState::Stopped | SessionState::Halted | SessionState::Archived);
        // A message that only a worker's next look keeps from its turn waits behind nothing.
        if (is_held || ahead > 0 || state.turn.is_some()) && self.queued.as_ref() != Some(&queued) {
            self.ready.push_back(Update::Queued(self.queued.insert(queued).clone()));
        }
        self.report_retry(&state);
        match activity {
            SessionState::Stopped => self.end(End::Stopped),
            _ if is_held => {
                let message =
                    format!("session {} is {activity}; the message stays queued until it is resumed", row.session);
                self.end(End::Failed { failure: Failure::new(ErrorKind::Halted, message) })
            }
            _ => {
                if let Some(failure) = state.lasting_profile_failure() {
                    self.end(End::Failed { failure: failure.clone() })
                }
            }
        }
        Ok(())
    }
}

fn may_change_the_queue(body: &Body) -> bool {
    use Body::*;
    matches!(body, Input(_) | InputWithdrawn(_) | TurnCompleted(_) | SessionStopped(_) | SessionHalted(_))
        || matches!(body, ApprovalRequested(_) | ApprovalDecided(_) | ApprovalRaised(_) | ApprovalSettled(_))
        || matches!(body, ApprovalCovered(_) | CallParked(_) | SessionPaused(_) | ProfileFailed(_) | ReplyFailed(_))
}
