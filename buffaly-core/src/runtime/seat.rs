//! A lease in use: its place in the runtime, and how the rest of the process reaches its runner.

use std::{sync::Arc, time::Duration};

use tokio::{
    sync::{mpsc, oneshot},
    time::sleep,
};
use tokio_util::sync::CancellationToken;

use super::Shared;
use crate::{
    ErrorKind, Result, Seq, SessionId,
    entry::Input,
    store::{Lease, LeaseToken},
    sync::lock,
};

/// The longest wait between tries of a store operation.
pub(super) const MAX_STORE_DELAY: Duration = Duration::from_secs(2);

/// How the rest of the process reaches a runner.
pub(super) struct Held {
    pub(super) token: LeaseToken,
    pub(super) signals: mpsc::UnboundedSender<Signal>,
    /// Cancelled when the lease is lost, and at last when it is let go.
    pub(super) lost: CancellationToken,
}

pub(super) enum Signal {
    /// The inbox has mail.
    Mail,
    /// An input for the next commit, past the inbox. The answer is the head before that commit; a
    /// sender who gets none in time uses the inbox, where the input's key makes a repeat harmless.
    Direct(Box<Input>, oneshot::Sender<Seq>),
    /// What the session's next request may cost, for its row. The answer comes after that commit.
    Reserve(crate::Spent, oneshot::Sender<Seq>),
}

/// A lease in use. Dropping it frees its place in the runtime.
pub(super) struct Seat {
    pub(super) shared: Arc<Shared>,
    pub(super) lease: Lease,
    pub(super) held: Arc<Held>,
    /// Of a companion, one of the places that those have.
    place: Option<Arc<()>>,
}

impl Seat {
    /// Registers a lease, and gives the receiving end of its signals.
    pub(super) fn take(shared: &Arc<Shared>, lease: Lease) -> (Arc<Self>, mpsc::UnboundedReceiver<Signal>) {
        let (sender, signals) = mpsc::unbounded_channel();
        let held = Arc::new(Held { token: lease.token, signals: sender, lost: CancellationToken::new() });
        if let Some(outlived) = lock(&shared.local).held.insert(lease.session.clone(), Arc::clone(&held)) {
            outlived.lost.cancel();
        }
        let place = shared.companion_with_key(&lease.session).map(|_| Arc::clone(&shared.companion_places));
        (Arc::new(Self { shared: Arc::clone(shared), lease, held, place }), signals)
    }

    pub(super) fn session(&self) -> &SessionId {
        &self.lease.session
    }

    /// Repeats a store operation for as long as its failure may pass and the lease is not lost.
    pub(super) async fn persist<T, F: Future<Output = Result<T>>>(&self, mut attempt: impl FnMut() -> F) -> Result<T> {
        let mut delay = Duration::from_millis(50);
        loop {
            match attempt().await {
                Err(error) if error.kind().is_transient() || error.kind() == ErrorKind::StorageFull => {
                    self.shared.report(Some(self.session()), &error);
                }
                result => return result.inspect(|_| self.shared.clear_trouble(Some(self.session()))),
            }
            // A commit that released the lease looks lost, and only trying it again tells.
            if self.held.lost.run_until_cancelled(sleep(delay)).await.is_none() {
                return attempt().await;
            }
            delay = (delay * 2).min(MAX_STORE_DELAY);
        }
    }
}

impl Drop for Seat {
    fn drop(&mut self) {
        let held = &mut lock(&self.shared.local).held;
        if held.get(self.session()).is_some_and(|current| Arc::ptr_eq(current, &self.held)) {
            held.remove(self.session());
        }
        self.held.lost.cancel();
        self.place = None;
        self.shared.wake.notify_one();
    }
}
