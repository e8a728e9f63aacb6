//! A store that can say whether it holds a text anywhere.

use std::{
    collections::BTreeSet,
    sync::{Arc, Mutex},
};

use buffaly_core::{
    Result, Seq, SessionId, Tenant, async_trait,
    store::{
        Bytes, Charge, Claim, Commit, Enqueue, Enqueued, Lease, List, Mail, MemoryStore, Read, ReadCharges, ReadInbox,
        Record, Renew, Renewal, SessionRow, Store, SumUsage, Total,
    },
};

use crate::support::KEY;

#[derive(Clone)]
pub(crate) struct Spy {
    inner: MemoryStore,
    value_names: Arc<Mutex<BTreeSet<String>>>,
    all_mail: Arc<Mutex<String>>,
}

impl Spy {
    pub(crate) fn on(store: &MemoryStore) -> Self {
        Self { inner: store.clone(), value_names: Arc::default(), all_mail: Arc::default() }
    }

    /// The records and values of the session [`KEY`] that hold a text, by kind or name.
    pub(super) async fn traces(&self, text: &str) -> Vec<String> {
        let (session, names) = (KEY.try_into().unwrap(), self.value_names.lock().unwrap().clone());
        let records = records(&self.inner, KEY).await.into_iter();
        let mut traces: Vec<_> =
            records.filter(|record| record.body.contains(text)).map(|record| record.kind).collect();
        for name in names {
            let value = self.get(&session, &name).await.unwrap().unwrap_or_default();
            traces.extend(String::from_utf8_lossy(&value).contains(text).then_some(name));
        }
        traces
    }

    /// The bodies of all the mail that was ever sent.
    pub(crate) fn all_mail(&self) -> String {
        self.all_mail.lock().unwrap().clone()
    }
}

pub(crate) async fn records(store: &MemoryStore, key: &str) -> Vec<Record> {
    let mut read = Read::new(key.try_into().unwrap(), Seq::FIRST, usize::MAX);
    read.max_bytes = usize::MAX;
    store.read(read).await.unwrap()
}

#[async_trait]
impl Store for Spy {
    async fn enqueue(&self, request: Enqueue) -> Result<Enqueued> {
        self.all_mail.lock().unwrap().push_str(&request.body);
        self.inner.enqueue(request).await
    }
    async fn claim(&self, request: Claim) -> Result<Vec<Lease>> {
        self.inner.claim(request).await
    }
    async fn renew(&self, request: Renew) -> Result<Vec<Renewal>> {
        self.inner.renew(request).await
    }
    async fn inbox(&self, request: ReadInbox) -> Result<Vec<Mail>> {
        self.inner.inbox(request).await
    }
    async fn commit(&self, request: Commit) -> Result<()> {
        self.value_names.lock().unwrap().extend(request.values.iter().map(|(name, _)| name.clone()));
        self.inner.commit(request).await
    }
    async fn read(&self, request: Read) -> Result<Vec<Record>> {
        self.inner.read(request).await
    }
    async fn get(&self, session: &SessionId, name: &str) -> Result<Option<Bytes>> {
        self.inner.get(session, name).await
    }
    async fn list(&self, request: List) -> Result<Vec<SessionRow>> {
        self.inner.list(request).await
    }
    async fn purge(&self, session: &SessionId) -> Result<()> {
        self.inner.purge(session).await
    }
    async fn add_charges(&self, charges: Vec<Charge>) -> Result<()> {
        self.inner.add_charges(charges).await
    }
    async fn usage(&self, request: SumUsage) -> Result<Vec<Total>> {
        self.inner.usage(request).await
    }
    async fn charges(&self, request: ReadCharges) -> Result<Vec<Charge>> {
        self.inner.charges(request).await
    }
    async fn purge_charges(&self, tenant: &Tenant) -> Result<()> {
        self.inner.purge_charges(tenant).await
    }
}
