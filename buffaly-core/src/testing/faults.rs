//! A store that fails when a test tells it to.

use std::collections::HashMap;
use std::sync::{Arc, Mutex};

use async_trait::async_trait;
use bytes::Bytes;
use tokio::sync::watch;
use tokio_util::sync::CancellationToken;

use crate::base::{Error, ErrorKind, Result, SessionId, Tenant, lock};
use crate::storage::{
    Changes, Charge, Claim, Commit, Enqueue, Enqueued, Lease, List, Mail, NextChange, Read, ReadCharges, ReadInbox,
    Record, Renew, Renewal, SessionRow, Store, SumUsage, Total,
};

/// What happens to one write of a [`FaultyStore`].
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Fault {
    /// The write is not made, and fails with an error of this kind.
    FailBefore(ErrorKind),
    /// The write is made, but fails with an error of this kind, as when an acknowledgement is lost.
    FailAfter(ErrorKind),
    /// The process dies just before the write.
    CrashBefore,
    /// The process dies just after the write.
    CrashAfter,
}

/// One process's connection to a store, with faults to order. Clones share them.
///
/// Calls of `enqueue`, `commit`, `purge`, `add_charges` and `purge_charges` count as writes, from 1. After a crash no
/// call ever returns, as in a dead process; drop its runtime and start another on the store beneath.
#[derive(Clone, Debug)]
pub struct FaultyStore<S> {
    inner: S,
    plan: Arc<Mutex<Plan>>,
    crashed: CancellationToken,
}

#[derive(Debug, Default)]
struct Plan {
    calls: u64,
    writes: u64,
    faults: HashMap<u64, Fault>,
    outage: Option<ErrorKind>,
    /// Told when an outage begins or ends.
    outages: watch::Sender<()>,
}

impl<S: Store> FaultyStore<S> {
    /// A connection with no faults yet.
    pub fn new(inner: S) -> Self {
        Self { inner, plan: Arc::default(), crashed: CancellationToken::new() }
    }

    /// Makes a fault of the write with this number.
    pub fn inject(&self, write: u64, fault: Fault) {
        lock(&self.plan).faults.insert(write, fault);
    }

    /// How many writes have been tried.
    pub fn writes(&self) -> u64 {
        lock(&self.plan).writes
    }

    /// Fails calls with an error of this kind until [`mend`](Self::mend): only writes for
    /// [`StorageFull`](ErrorKind::StorageFull), and otherwise all.
    pub fn break_down(&self, kind: ErrorKind) {
        self.set_outage(Some(kind));
    }

    /// Ends a breakdown.
    pub fn mend(&self) {
        self.set_outage(None);
    }

    fn set_outage(&self, outage: Option<ErrorKind>) {
        let mut plan = lock(&self.plan);
        plan.outage = outage;
        plan.outages.send_replace(());
    }

    /// Makes the process die now.
    pub fn crash(&self) {
        self.crashed.cancel();
    }

    /// How many calls of any method there have been.
    pub fn calls(&self) -> u64 {
        lock(&self.plan).calls
    }

    /// Waits until the process has died.
    pub async fn crashed(&self) {
        self.crashed.cancelled().await;
    }

    async fn pass<T>(&self, call: impl Future<Output = Result<T>>) -> Result<T> {
        if self.crashed.is_cancelled() {
            return std::future::pending().await;
        }
        lock(&self.plan).calls += 1;
        let outage = lock(&self.plan).outage.filter(|kind| *kind != ErrorKind::StorageFull);
        match outage {
            Some(kind) => Err(injected(kind)),
            None => call.await,
        }
    }

    async fn write<T>(&self, call: impl Future<Output = Result<T>>) -> Result<T> {
        let fault = {
            let mut plan = lock(&self.plan);
            plan.writes += 1;
            plan.faults.get(&plan.writes).copied().or(plan.outage.map(Fault::FailBefore))
        };
        match fault {
            None => return self.pass(call).await,
            Some(Fault::FailBefore(kind)) => return self.pass(async { Err(injected(kind)) }).await,
            Some(Fault::FailAfter(kind)) => return self.pass(call).await.and(Err(injected(kind))),
            Some(Fault::CrashBefore) => {}
            Some(Fault::CrashAfter) => drop(self.pass(call).await),
        }
        self.crash();
        std::future::pending().await
    }
}

fn injected(kind: ErrorKind) -> Error {
    Error::new(kind, format!("the test made the store fail ({kind:?})"))
}

#[async_trait]
impl<S: Store> Store for FaultyStore<S> {
    async fn enqueue(&self, request: Enqueue) -> Result<Enqueued> {
        self.write(self.inner.enqueue(request)).await
    }
    async fn claim(&self, request: Claim) -> Result<Vec<Lease>> {
        self.pass(self.inner.claim(request)).await
    }
    async fn renew(&self, request: Renew) -> Result<Vec<Renewal>> {
        self.pass(self.inner.renew(request)).await
    }
    async fn inbox(&self, request: ReadInbox) -> Result<Vec<Mail>> {
        self.pass(self.inner.inbox(request)).await
    }
    async fn commit(&self, request: Commit) -> Result<()> {
        self.write(self.inner.commit(request)).await
    }
    async fn read(&self, request: Read) -> Result<Vec<Record>> {
        self.pass(self.inner.read(request)).await
    }
    async fn get(&self, session: &SessionId, name: &str) -> Result<Option<Bytes>> {
        self.pass(self.inner.get(session, name)).await
    }
    async fn list(&self, request: List) -> Result<Vec<SessionRow>> {
        self.pass(self.inner.list(request)).await
    }
    async fn purge(&self, session: &SessionId) -> Result<()> {
        self.write(self.inner.purge(session)).await
    }
    async fn wipe(&self) -> Result<()> {
        self.pass(self.inner.wipe()).await
    }
    async fn damaged_names(&self) -> Result<Vec<(String, String)>> {
        self.pass(self.inner.damaged_names()).await
    }
    async fn add_charges(&self, charges: Vec<Charge>) -> Result<()> {
        self.write(self.inner.add_charges(charges)).await
    }
    async fn usage(&self, request: SumUsage) -> Result<Vec<Total>> {
        self.pass(self.inner.usage(request)).await
    }
    async fn charges(&self, request: ReadCharges) -> Result<Vec<Charge>> {
        self.pass(self.inner.charges(request)).await
    }
    async fn purge_charges(&self, tenant: &Tenant) -> Result<()> {
        self.write(self.inner.purge_charges(tenant)).await
    }
    fn changes(&self) -> Option<Changes> {
        self.inner.changes()
    }
    fn next_change(&self, session: Option<&SessionId>) -> Option<NextChange> {
        let plan = lock(&self.plan);
        let (change, mut outages) = (self.inner.next_change(session)?, plan.outages.subscribe());
        plan.outage.is_none().then(|| {
            Box::pin(async move { _ = futures::future::select(change, Box::pin(outages.changed())).await }) as _
        })
    }
}
