//! Joining what the bus delivers and what the store holds into one stream without gaps.

use std::{collections::VecDeque, sync::Arc};

use futures::{StreamExt, stream};
use tokio::time::Instant;
use tokio_util::task::AbortOnDropHandle;

use super::attempt::Piece;
use super::subscribers::{Item, Subscription};
use super::{Event, Events};
use crate::base::{Error, ErrorKind, Result, Seq, SessionId};
use crate::record::entry::{Body, Entry};
use crate::record::timeline;
use crate::runtime::Shared;
use crate::storage::{LeaseToken, NextChange};

const PAGE: u64 = 256;
const END: Seq = Seq(u64::MAX);

/// Every entry of one session from a position on, whichever process writes it.
pub(crate) fn session_events(shared: &Arc<Shared>, session: &SessionId, from: Seq) -> Events {
    Listener::new(shared, session).replay(from)
}

/// Every entry that this runtime commits from now on.
pub(crate) fn runtime_events(shared: &Arc<Shared>) -> Events {
    Reader::new(shared, None).into_events()
}

/// Hears one session from now on, before it is known where its stream is to start.
pub(crate) struct Listener(Reader);

impl Listener {
    pub(crate) fn new(shared: &Arc<Shared>, session: &SessionId) -> Self {
        let (last_reply, polled_under, attempt, position, asked) = Default::default();
        let cursor =
            Cursor { session: session.clone(), next: Seq::FIRST, last_reply, polled_under, attempt, position, asked };
        Self(Reader::new(shared, Some(cursor)))
    }

    /// The stream from any position, which begins by reading the store.
    pub(crate) fn replay(self, from: Seq) -> Events {
        let mut reader = self.at(from);
        reader.catch_up(END);
        reader.into_events()
    }

    /// The same, with the reply so far once it has caught up with the store.
    pub(crate) fn join(mut self, from: Seq) -> Events {
        self.0.is_late = true;
        self.replay(from)
    }

    /// The stream from an entry that this runtime has committed since, which spares that read.
    pub(crate) fn live(self, from: Seq) -> Events {
        self.at(from).into_events()
    }

    fn at(mut self, from: Seq) -> Reader {
        // It may have passed, and is reported again if not.
        self.0.subscription.forget_trouble();
        self.0.cursor = self.0.cursor.map(|cursor| Cursor { next: from.max(Seq::FIRST), ..cursor });
        self.0
    }
}

struct Reader {
    shared: Arc<Shared>,
    subscription: Subscription,
    cursor: Option<Cursor>,
    refill: Option<Refill>,
    ready: VecDeque<Event>,
    /// An item that is ahead of the cursor, and waits for the refill to reach it.
    ahead: Option<Item>,
    /// Whether the last read failed, so that the next waits a little.
    failed: bool,
    /// Whether a reply may have begun before it subscribed.
    is_late: bool,
    /// Pending while the store is as it was when it was last polled.
    change: Option<NextChange>,
}

/// How far the stream of one session has come.
struct Cursor {
    session: SessionId,
    next: Seq,
    /// Deltas of requests made before this are stale.
    last_reply: Seq,
    /// This process's lease on the session when the store was last polled.
    polled_under: Option<LeaseToken>,
    /// The latest attempt, and how many of its bytes have been given.
    attempt: Seq,
    position: u64,
    /// When another process was last asked for the rest of those.
    asked: Option<Instant>,
}

impl Cursor {
    /// What is new in a piece. `Err` means that something before it is missing.
    fn advance(&mut self, piece: Piece) -> Result<Option<Piece>, ()> {
        if piece.after < self.last_reply.max(self.attempt) {
            return Ok(None);
        }
        if piece.after > self.attempt {
            (self.attempt, self.position) = (piece.after, 0);
        }
        if piece.position > self.position {
            return Err(());
        }
        Ok(piece.from(self.position).inspect(|new| self.position = new.end()))
    }
}

/// Entries to fetch from the store before going on.
struct Refill {
    session: SessionId,
    from: Seq,
    to: Seq,
}

/// While this process holds a session its bus hears of every entry, so one look for each lease is enough.
async fn until_poll(shared: &Shared, cursor: Option<&Cursor>, change: &mut Option<NextChange>) -> Option<()> {
    let Cursor { session, polled_under, .. } = cursor?;
    shared.leases.while_held(session, *polled_under).await;
    shared.until_poll().await;
    if let Some(pending) = change {
        pending.await;
    }
    Some(())
}

impl Reader {
    fn new(shared: &Arc<Shared>, cursor: Option<Cursor>) -> Self {
        let subscription = shared.subscribers.subscribe(cursor.as_ref().map(|cursor| cursor.session.clone()));
        Self {
            shared: Arc::clone(shared),
            subscription,
            cursor,
            refill: None,
            ready: VecDeque::new(),
            ahead: None,
            failed: false,
            is_late: false,
            change: None,
        }
    }

    fn into_events(self) -> Events {
        let events = stream::unfold(self, |mut reader| async { Some((reader.next().await?, reader)) });
        Events(events.fuse().boxed())
    }

    async fn next(&mut self) -> Option<Result<Event>> {
        loop {
            if let Some(event) = self.ready.pop_front() {
                return Some(Ok(event));
            }
            if self.refill.is_some() {
                if self.failed {
                    self.shared
                        .shutdown
                        .closed
                        .run_until_cancelled(tokio::time::sleep(self.shared.settings.poll_interval))
                        .await?;
                }
                let filled = self.fill().await;
                self.failed = filled.is_err();
                if let Err(error) = filled {
                    return Some(Err(error));
                }
                continue;
            }
            if std::mem::take(&mut self.is_late) {
                self.fetch_reply_so_far();
                continue;
            }
            let item = match self.ahead.take() {
                Some(item) => Some(item),
                None => tokio::select! {
                    biased;
                    item = self.subscription.next() => Some(item),
                    () = self.shared.shutdown.closed.cancelled() => return None,
                    Some(()) = until_poll(&self.shared, self.cursor.as_ref(), &mut self.change) => None,
                },
            };
            match item {
                Some(Item::Trouble(error)) => return Some(Err(error)),
                Some(item) => self.accept(item),
                None => self.poll_store(),
            }
        }
    }

    /// Looks for what other processes have written.
    fn poll_store(&mut self) {
        let Some(cursor) = &mut self.cursor else { return };
        cursor.polled_under = self.shared.leases.token(&cursor.session);
        self.change = self.shared.store.next_change(Some(&cursor.session));
        self.catch_up(END);
    }

    fn accept(&mut self, item: Item) {
        let precedes = match &item {
            Item::Entry(_, entry, _) => Seq(entry.seq.0.saturating_sub(1)),
            Item::Delta(_, piece) => piece.after,
            Item::Output(_, call, _) => call.reply,
            _ => Seq(0),
        };
        if self.cursor.as_ref().is_some_and(|cursor| cursor.next <= precedes) {
            self.ahead = Some(item);
            return self.catch_up(precedes);
        }
        match item {
            Item::Entry(session, entry, _) => self.push(session, entry),
            Item::Delta(session, piece) => {
                if self.push_delta(session, piece).is_err() {
                    self.fetch_reply_so_far();
                }
            }
            Item::Output(session, call, text) => {
                self.ready.push_back(Event::Output { session, call, output: text.to_string() })
            }
            Item::Missed(_, _, to) if self.cursor.as_ref().is_some_and(|cursor| cursor.next > to) => {}
            Item::Missed(_, _, to) if self.cursor.is_some() => self.catch_up(to),
            Item::Missed(session, from, to) => self.refill = Some(Refill { session, from, to }),
            Item::Trouble(_) => {}
        }
    }

    fn push_delta(&mut self, session: SessionId, piece: Piece) -> Result<(), ()> {
        let new = match &mut self.cursor {
            Some(cursor) => cursor.advance(piece)?,
            None => Some(piece),
        };
        if let Some(Piece { turn, after, position, delta }) = new {
            self.ready.push_back(Event::Delta { session, turn, attempt: after, position, delta });
        }
        Ok(())
    }

    /// Takes what it lacks of the running attempt from this runtime, or asks the one that has the session.
    fn fetch_reply_so_far(&mut self) {
        let (Some(cursor), settings) = (&mut self.cursor, &self.shared.settings) else { return };
        let (session, next) = (cursor.session.clone(), cursor.next);
        if let Some(pieces) = self.shared.subscribers.reply_so_far(&session) {
            // A later attempt follows its entries, in the subscription.
            for piece in pieces.into_iter().filter(|piece| piece.after < next) {
                let _ = self.push_delta(session.clone(), piece);
            }
        } else if let Some(relay) = &settings.relay
            && cursor.asked.is_none_or(|time| time.elapsed() >= settings.poll_interval)
        {
            cursor.asked = Some(Instant::now());
            relay.ask_for_reply(&session, cursor.attempt, cursor.position);
        }
    }

    fn catch_up(&mut self, to: Seq) {
        self.refill =
            self.cursor.as_ref().map(|cursor| Refill { session: cursor.session.clone(), from: cursor.next, to });
    }

    /// Reads one page of the refill.
    async fn fill(&mut self) -> Result<()> {
        let Some(Refill { session, from, to }) = &self.refill else { return Ok(()) };
        let (session, to, limit) = (session.clone(), *to, to.next().0.saturating_sub(from.0).min(PAGE));
        let (timeline, from) = (timeline::open(&self.shared.store, &session), *from);
        // A subscriber may stop polling in the middle of a read, which must not keep one of the store's connections.
        let read = AbortOnDropHandle::new(tokio::spawn(async move { timeline.page(from, limit as usize).await }));
        let page = read.await.map_err(|cause| Error::new(ErrorKind::Other, format!("a read failed: {cause}")))??;
        if page.is_empty() && to != END {
            // The session was purged, so the item that waits for these entries can never follow them.
            self.ahead = None;
        }
        let from = page.last().map(|last| last.seq.next()).filter(|from| *from <= to);
        self.refill = from.map(|from| Refill { session: session.clone(), from, to });
        page.into_iter().for_each(|entry| self.push(session.clone(), Arc::new(entry)));
        Ok(())
    }

    fn push(&mut self, session: SessionId, entry: Arc<Entry>) {
        if let Some(cursor) = &mut self.cursor {
            if matches!(
                entry.body,
                Body::Reply(_) | Body::ReplyFailed(_) | Body::TurnRecovered(_) | Body::TurnCompleted(_)
            ) {
                cursor.last_reply = cursor.last_reply.max(entry.seq);
            }
            if entry.seq < cursor.next {
                return;
            }
            cursor.next = entry.seq.next();
        }
        self.ready.push_back(Event::Entry { session, entry });
    }
}
