//! A store that counts what it is asked.

use std::{
    collections::BTreeMap,
    sync::{Mutex, MutexGuard, PoisonError},
};

use buffaly_core::{
    Result, SessionId, Tenant, async_trait,
    store::{
        Bytes, Changes, Charge, Claim, Commit, Enqueue, Enqueued, Lease, List, Mail, Read, ReadCharges, ReadInbox,
        Record, Renew, Renewal, SessionRow, Store, SumUsage, Total,
    },
};

/// Requests by method.
pub(crate) type Counts = BTreeMap<String, u64>;

pub(crate) struct Counted<S> {
    store: S,
    counts: Mutex<Counts>,
}

impl<S> Counted<S> {
    pub(crate) fn new(store: S) -> Self {
        Self { store, counts: Mutex::default() }
    }

    /// The counts since they were last taken.
    pub(crate) fn take(&self) -> Counts {
        std::mem::take(&mut self.counts())
    }

    fn counts(&self) -> MutexGuard<'_, Counts> {
        self.counts.lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn count(&self, method: &str) -> &S {
        *self.counts().entry(method.to_owned()).or_default() += 1;
        &self.store
    }
}

#[async_trait]
impl<S: Store> Store for Counted<S> {
    async fn enqueue(&self, request: Enqueue) -> Result<Enqueued> {
        self.count("enqueue").enqueue(request).await
    }
    async fn claim(&self, request: Claim) -> Result<Vec<Lease>> {
        self.count("claim").claim(request).await
    }
    async fn renew(&self, request: Renew) -> Result<Vec<Renewal>> {
        self.count("renew").renew(request).await
    }
    async fn inbox(&self, request: ReadInbox) -> Result<Vec<Mail>> {
        self.count("inbox").inbox(request).await
    }
    async fn commit(&self, request: Commit) -> Result<()> {
        self.count("commit").commit(request).await
    }
    async fn read(&self, request: Read) -> Result<Vec<Record>> {
        self.count("read").read(request).await
    }
    async fn get(&self, session: &SessionId, name: &str) -> Result<Option<Bytes>> {
        self.count("get").get(session, name).await
    }
    async fn list(&self, request: List) -> Result<Vec<SessionRow>> {
        self.count("list").list(request).await
    }
    async fn purge(&self, session: &SessionId) -> Result<()> {
        self.count("purge").purge(session).await
    }
    async fn add_charges(&self, charges: Vec<Charge>) -> Result<()> {
        self.count("add_charges").add_charges(charges).await
    }
    async fn usage(&self, request: SumUsage) -> Result<Vec<Total>> {
        self.count("usage").usage(request).await
    }
    async fn charges(&self, request: ReadCharges) -> Result<Vec<Charge>> {
        self.count("charges").charges(request).await
    }
    async fn purge_charges(&self, tenant: &Tenant) -> Result<()> {
        self.count("purge_charges").purge_charges(tenant).await
    }
    fn changes(&self) -> Option<Changes> {
        self.store.changes()
    }
}
