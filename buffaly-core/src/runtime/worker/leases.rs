//! The leases that this process holds, and how the rest of it reaches their runners.

use std::collections::BTreeMap;
use std::sync::atomic::AtomicBool;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use tokio::sync::{Notify, mpsc, oneshot};
use tokio::time::sleep;
use tokio_util::sync::CancellationToken;

use crate::base::{ErrorKind, Result, Seq, SessionId, Timestamp, lock};
use crate::record::Spent;
use crate::record::entry::Input;
use crate::runtime::Shared;
use crate::storage::{Lease, LeaseToken};

/// The longest wait between tries of a store operation.
pub(crate) const MAX_STORE_DELAY: Duration = Duration::from_secs(2);

#[derive(Default)]
pub(crate) struct Leases {
    /// Ordered, so that a simulation can be replayed.
    pub(crate) runners: Mutex<BTreeMap<SessionId, Arc<RunnerHandle>>>,
    /// When they were last known to be fresh. Wall time counts a suspended machine's sleep.
    pub(super) renewed: Mutex<Option<Timestamp>>,
    /// Each companion that runs holds a clone.
    companion_places: Arc<()>,
    /// Tells the worker to claim now rather than at its next poll.
    pub(crate) wake: Notify,
    /// Tells the worker that it has a lease to keep.
    pub(super) taken: Notify,
    /// Locked by the one running turn that is suspected of crashing its worker.
    pub(super) quarantine: Arc<tokio::sync::Mutex<()>>,
    pub(super) has_checked_clock: AtomicBool,
}

impl Leases {
    /// How many more sessions it may run, and how many more companions. Those have places of their own, so that slow
    /// reviews never hold up a person.
    pub(crate) fn room(&self, concurrency: usize) -> (usize, usize) {
        let companions = Arc::strong_count(&self.companion_places) - 1;
        let others = lock(&self.runners).len().saturating_sub(companions);
        (concurrency.saturating_sub(others), concurrency.div_ceil(2).saturating_sub(companions))
    }

    pub(crate) fn is_running_any(&self) -> bool {
        !lock(&self.runners).is_empty()
    }

    /// The lease under which this process runs a session, if it does.
    pub(crate) fn token(&self, session: &SessionId) -> Option<LeaseToken> {
        lock(&self.runners).get(session).map(|runner| runner.token)
    }

    /// Waits for as long as this process runs a session under this lease.
    pub(crate) async fn while_held(&self, session: &SessionId, lease: Option<LeaseToken>) {
        let runner = lock(&self.runners).get(session).filter(|runner| Some(runner.token) == lease).cloned();
        if let Some(runner) = runner {
            runner.lost.cancelled().await;
        }
    }

    /// Passes a signal to the session's runner, and says whether this process has one.
    pub(crate) fn signal(&self, session: &SessionId, signal: Signal) -> bool {
        lock(&self.runners).get(session).is_some_and(|runner| runner.signals.send(signal).is_ok())
    }
}

/// How the rest of the process reaches a runner.
pub(crate) struct RunnerHandle {
    pub(crate) token: LeaseToken,
    pub(super) signals: mpsc::UnboundedSender<Signal>,
    /// Cancelled when the lease is lost, and at last when it is let go.
    pub(crate) lost: CancellationToken,
}

pub(crate) enum Signal {
    /// The inbox has mail.
    Mail,
    /// An input for the next commit, past the inbox. The answer is the head before that commit; a
    /// sender who gets none in time uses the inbox, where the input's key makes a repeat harmless.
    Direct(Box<Input>, oneshot::Sender<Seq>),
    /// What the session's next request may cost, for its row. The answer comes after that commit.
    Reserve(Spent, oneshot::Sender<Seq>),
}

/// A lease in use. Dropping it frees its place in the runtime.
pub(crate) struct LeaseGuard {
    pub(crate) shared: Arc<Shared>,
    pub(crate) lease: Lease,
    pub(crate) runner: Arc<RunnerHandle>,
    /// Of a companion, one of the places that those have.
    place: Option<Arc<()>>,
}

impl LeaseGuard {
    /// Registers a lease, and gives the receiving end of its signals.
    pub(crate) fn take(shared: &Arc<Shared>, lease: Lease) -> (Arc<Self>, mpsc::UnboundedReceiver<Signal>) {
        let (sender, signals) = mpsc::unbounded_channel();
        let runner = Arc::new(RunnerHandle { token: lease.token, signals: sender, lost: CancellationToken::new() });
        if let Some(outlived) = lock(&shared.leases.runners).insert(lease.session.clone(), Arc::clone(&runner)) {
            outlived.lost.cancel();
        }
        shared.leases.taken.notify_one();
        let place =
            shared.roster.companion_with_key(&lease.session).map(|_| Arc::clone(&shared.leases.companion_places));
        (Arc::new(Self { shared: Arc::clone(shared), lease, runner, place }), signals)
    }

    pub(crate) fn session(&self) -> &SessionId {
        &self.lease.session
    }

    /// Repeats a store operation for as long as its failure may pass and the lease is not lost.
    pub(super) async fn retry<T, F: Future<Output = Result<T>>>(&self, mut attempt: impl FnMut() -> F) -> Result<T> {
        let mut delay = Duration::from_millis(50);
        loop {
            match attempt().await {
                Err(error) if error.kind().is_transient() || error.kind() == ErrorKind::StorageFull => {
                    self.shared.report(Some(self.session()), &error);
                }
                result => return result.inspect(|_| self.shared.clear_trouble(Some(self.session()))),
            }
            // A commit that released the lease looks lost, and only trying it again tells.
            if self.runner.lost.run_until_cancelled(sleep(delay)).await.is_none() {
                return attempt().await;
            }
            delay = (delay * 2).min(MAX_STORE_DELAY);
        }
    }
}

impl Drop for LeaseGuard {
    fn drop(&mut self) {
        let runners = &mut lock(&self.shared.leases.runners);
        if runners.get(self.session()).is_some_and(|current| Arc::ptr_eq(current, &self.runner)) {
            runners.remove(self.session());
        }
        self.runner.lost.cancel();
        self.place = None;
        self.shared.leases.wake.notify_one();
    }
}
