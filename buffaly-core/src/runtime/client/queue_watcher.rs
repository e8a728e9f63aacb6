//! One reader of a session for all the senders whose messages are in its queue.
//!
//! If each read every entry until its turn came, a full queue would cost the square of its length.

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex, Weak};

use tokio::sync::oneshot;
use tokio_util::task::AbortOnDropHandle;

use crate::base::{InputId, Result, Seq, SessionId, lock};
use crate::record::entry::Body;
use crate::runtime::Shared;
use crate::runtime::event::{Event, Events, session_events};

/// The watcher of each session that has one.
#[derive(Default)]
pub(crate) struct QueueWatchers(Mutex<BTreeMap<SessionId, Weak<QueueWatcher>>>);

/// It lasts as long as a sender waits.
struct QueueWatcher {
    shared: Arc<Shared>,
    session: SessionId,
    queue: Arc<Mutex<Queue>>,
    _reader: AbortOnDropHandle<()>,
}

struct Queue {
    /// The first entry that the watcher has not seen, or nothing once it has stopped.
    next: Option<Seq>,
    senders: BTreeMap<InputId, Vec<oneshot::Sender<Result<Seq>>>>,
}

/// A sender that waits for its message to leave the queue.
pub(super) struct Waiter {
    signal: oneshot::Receiver<Result<Seq>>,
    from: Seq,
    _watcher: Arc<QueueWatcher>,
}

impl Waiter {
    /// For a message whose turn has not come before the entry `from`. There is none if the watcher has seen that
    /// entry, since the message may have left the queue there.
    pub(crate) fn take(shared: &Arc<Shared>, session: &SessionId, input: &InputId, from: Seq) -> Option<Self> {
        let watcher = QueueWatcher::of(shared, session, from);
        let (sender, signal) = oneshot::channel();
        {
            let mut queue = lock(&watcher.queue);
            queue.next.filter(|next| *next <= from)?;
            queue.senders.entry(input.clone()).or_default().push(sender);
        }
        Some(Self { signal, from, _watcher: watcher })
    }

    /// Waits until the message leaves the queue, and gives the entry from which its sender is to read on.
    pub(super) async fn dequeued(&mut self) -> Result<Seq> {
        (&mut self.signal).await.unwrap_or(Ok(self.from))
    }
}

impl QueueWatcher {
    fn of(shared: &Arc<Shared>, session: &SessionId, from: Seq) -> Arc<Self> {
        let mut queue_watchers = lock(&shared.queue_watchers.0);
        queue_watchers.get(session).and_then(Weak::upgrade).unwrap_or_else(|| {
            let queue = Arc::new(Mutex::new(Queue { next: Some(from), senders: BTreeMap::new() }));
            let reader = tokio::spawn(watch(session_events(shared, session, from), Arc::clone(&queue)));
            let (shared, _reader) = (Arc::clone(shared), AbortOnDropHandle::new(reader));
            let watcher = Arc::new(Self { shared, session: session.clone(), queue, _reader });
            queue_watchers.insert(session.clone(), Arc::downgrade(&watcher));
            watcher
        })
    }
}

impl Drop for QueueWatcher {
    fn drop(&mut self) {
        let mut queue_watchers = lock(&self.shared.queue_watchers.0);
        // Another may have taken its place already.
        if queue_watchers.get(&self.session).is_some_and(|watcher| watcher.strong_count() == 0) {
            queue_watchers.remove(&self.session);
        }
    }
}

async fn watch(mut events: Events, queue: Arc<Mutex<Queue>>) {
    let trouble = loop {
        let entry = match events.next().await {
            Some(Ok(Event::Entry { entry, .. })) => entry,
            Some(Err(error)) if !error.kind().is_transient() => break Some(error),
            Some(_) => continue,
            None => break None,
        };
        let mut queue = lock(&queue);
        queue.next = Some(entry.seq.next());
        let left = match &entry.body {
            Body::Input(input) => &input.id,
            Body::InputWithdrawn(withdrawn) => &withdrawn.id,
            _ => continue,
        };
        queue.senders.remove(left).into_iter().flatten().for_each(|sender| _ = sender.send(Ok(entry.seq)));
    };
    let mut queue = lock(&queue);
    queue.next = None;
    for sender in std::mem::take(&mut queue.senders).into_values().flatten() {
        if let Some(error) = &trouble {
            _ = sender.send(Err(error.clone()));
        }
    }
}
