//! Handing events to subscribers without ever waiting for one.

use std::collections::{BTreeMap, VecDeque};
use std::sync::{Arc, Mutex};

use tokio::sync::Notify;

use super::attempt::{Piece, Pieces};
use crate::base::{CallId, Error, ErrorKind, Seq, SessionId, lock};
use crate::record::entry::Entry;

/// Items that a subscriber can have waiting before it is left to refill from the store.
const BACKLOG: usize = 1024;
const BACKLOG_BYTES: usize = 4 << 20;
/// The sessions for which it is remembered where to refill. Past that a subscriber is told of its loss.
const MISSED_SESSIONS: usize = 100_000;

/// One session, or with `None` the whole runtime.
type Topic = Option<SessionId>;

#[derive(Clone, Default)]
pub(crate) struct Subscribers {
    topics: Arc<Mutex<BTreeMap<Topic, Vec<Arc<Mailbox>>>>>,
    pub(super) attempts: Arc<Mutex<BTreeMap<SessionId, Pieces>>>,
}

#[derive(Clone)]
pub(super) enum Item {
    /// With its size as JSON.
    Entry(SessionId, Arc<Entry>, usize),
    Delta(SessionId, Piece),
    Output(SessionId, CallId, Arc<str>),
    Trouble(Error),
    /// Entries that did not fit, or that another process has committed, from the first to the last.
    Missed(SessionId, Seq, Seq),
}

impl Item {
    fn size(&self) -> usize {
        match self {
            Self::Entry(.., size) => *size,
            Self::Delta(_, piece) => piece.delta.content().len(),
            Self::Output(.., text) => text.len(),
            Self::Trouble(_) | Self::Missed(..) => 0,
        }
    }
}

#[derive(Default)]
struct Mailbox {
    waiting: Mutex<Waiting>,
    arrived: Notify,
}

#[derive(Default)]
struct Waiting {
    items: VecDeque<Item>,
    bytes: usize,
    missed: BTreeMap<SessionId, (Seq, Seq)>,
    /// Entries of sessions that `missed` had no room for.
    lost: u64,
}

impl Subscribers {
    pub(super) fn subscribe(&self, topic: Topic) -> Subscription {
        let mailbox = Arc::new(Mailbox::default());
        lock(&self.topics).entry(topic.clone()).or_default().push(Arc::clone(&mailbox));
        Subscription { subscribers: self.clone(), topic, mailbox }
    }

    pub(crate) fn entry(&self, session: &SessionId, entry: Entry, size: usize) {
        self.publish(session, &Item::Entry(session.clone(), Arc::new(entry), size));
    }

    pub(super) fn delta(&self, session: &SessionId, piece: Piece) {
        self.publish(session, &Item::Delta(session.clone(), piece));
    }

    pub(crate) fn output(&self, session: &SessionId, call: CallId, text: &str) {
        self.publish(session, &Item::Output(session.clone(), call, text.into()));
    }

    /// Another process's news is for the session's subscribers alone, since only they get its entries.
    pub(super) fn relayed(&self, session: &SessionId, item: Item) {
        lock(&self.topics).get(&Some(session.clone())).into_iter().flatten().for_each(|mailbox| mailbox.put(&item));
    }

    /// Reports trouble with one session, or with `None` trouble that concerns them all.
    pub(crate) fn trouble(&self, session: Option<&SessionId>, error: &Error) {
        let item = Item::Trouble(error.clone());
        match session {
            Some(session) => self.publish(session, &item),
            None => lock(&self.topics).values().flatten().for_each(|mailbox| mailbox.put(&item)),
        }
    }

    fn publish(&self, session: &SessionId, item: &Item) {
        let topics = lock(&self.topics);
        for topic in [Some(session.clone()), None] {
            topics.get(&topic).into_iter().flatten().for_each(|mailbox| mailbox.put(item));
        }
    }
}

impl Mailbox {
    fn put(&self, item: &Item) {
        let mut waiting = lock(&self.waiting);
        // While anything is missed, nothing may overtake it.
        if waiting.items.len() < BACKLOG && waiting.bytes < BACKLOG_BYTES && waiting.missed.is_empty() {
            waiting.bytes += item.size();
            waiting.items.push_back(item.clone());
        } else if let Item::Entry(session, entry, _) = item {
            if waiting.missed.len() < MISSED_SESSIONS || waiting.missed.contains_key(session) {
                waiting.missed.entry(session.clone()).or_insert((entry.seq, entry.seq)).1 = entry.seq;
            } else {
                waiting.lost += 1;
            }
        }
        self.arrived.notify_one();
    }
}

pub(super) struct Subscription {
    subscribers: Subscribers,
    topic: Topic,
    mailbox: Arc<Mailbox>,
}

impl Subscription {
    pub(super) async fn next(&self) -> Item {
        loop {
            if let Some(item) = self.take() {
                return item;
            }
            self.mailbox.arrived.notified().await;
        }
    }

    pub(super) fn forget_trouble(&self) {
        lock(&self.mailbox.waiting).items.retain(|item| !matches!(item, Item::Trouble(_)));
    }

    fn take(&self) -> Option<Item> {
        let Waiting { items, bytes, missed, lost } = &mut *lock(&self.mailbox.waiting);
        if items.is_empty() {
            let missed = std::mem::take(missed).into_iter();
            items.extend(missed.map(|(session, (first, last))| Item::Missed(session, first, last)));
            items.extend((*lost > 0).then(|| Item::Trouble(loss(std::mem::take(lost)))));
        }
        items.pop_front().inspect(|item| *bytes -= item.size())
    }
}

fn loss(entries: u64) -> Error {
    let message = format!(
        "this stream fell behind on over {MISSED_SESSIONS} sessions, and left out {entries} entries; \
         their timelines have them"
    );
    Error::new(ErrorKind::QueueFull, message)
}

impl Drop for Subscription {
    fn drop(&mut self) {
        let mut topics = lock(&self.subscribers.topics);
        if let Some(mailboxes) = topics.get_mut(&self.topic) {
            mailboxes.retain(|mailbox| !Arc::ptr_eq(mailbox, &self.mailbox));
            if mailboxes.is_empty() {
                topics.remove(&self.topic);
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::base::Timestamp;
    use crate::record::entry::{Body, TurnStarted};

    #[test]
    fn a_subscriber_that_lags_on_too_many_sessions_is_told_what_it_lost() {
        let (subscribers, body) = (Subscribers::default(), Body::TurnStarted(TurnStarted {}));
        let entry = Entry { seq: Seq::FIRST, turn: None, at: Timestamp::from_unix_millis(0), body };
        let subscription = subscribers.subscribe(None);
        for key in 0..BACKLOG + MISSED_SESSIONS + 7 {
            subscribers.entry(&key.to_string().as_str().try_into().unwrap(), entry.clone(), 2);
        }

        let items: Vec<_> = std::iter::from_fn(|| subscription.take()).collect();

        assert_eq!(items.len(), BACKLOG + MISSED_SESSIONS + 1);
        assert!(matches!(items.last(), Some(Item::Trouble(error)) if error.to_string().contains("left out 7 entries")));
    }
}
