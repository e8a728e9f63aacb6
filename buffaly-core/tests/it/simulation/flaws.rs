//! Stores that break their contract, to show that the checks notice.

use std::{
    collections::HashMap,
    sync::{Arc, Mutex},
};

use buffaly_core::{
    Result, SessionId, Tenant, async_trait,
    store::{
        Bytes, Charge, Claim, Commit, CommitId, Enqueue, Enqueued, Lease, LeaseToken, List, Mail, MemoryStore, Read,
        ReadCharges, ReadInbox, Record, Renew, Renewal, SessionRow, Store, SumUsage, Then, Total,
    },
};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Flaw {
    /// Any token can commit, if it has the head right.
    NoFencing,
    /// A commit that is tried again is not recognised.
    ForgetsCommits,
    /// A mail key is free again once its mail has been read.
    ForgetsMailKeys,
    /// A release drops the mail that raced it.
    DropsRacingMail,
    /// A release sets no wake time.
    ForgetsWakeTimes,
    /// Every load is a full replay. That is slow, and breaks no contract.
    NoSnapshots,
}

#[derive(Clone)]
pub(super) struct Flawed {
    memory: MemoryStore,
    flaw: Option<Flaw>,
    tokens: Arc<Mutex<HashMap<SessionId, LeaseToken>>>,
}

impl Flawed {
    pub(super) fn new(memory: MemoryStore, flaw: Option<Flaw>) -> Self {
        Self { memory, flaw, tokens: Arc::default() }
    }

    async fn pending_keys(&self, session: &SessionId) -> Result<Vec<String>> {
        let pending = self.memory.inbox(ReadInbox::new(session.clone(), usize::MAX)).await?;
        Ok(pending.into_iter().map(|mail| mail.key).collect())
    }
}

#[async_trait]
impl Store for Flawed {
    async fn enqueue(&self, mut request: Enqueue) -> Result<Enqueued> {
        if self.flaw == Some(Flaw::ForgetsMailKeys)
            && !self.pending_keys(&request.session).await?.contains(&request.key)
        {
            while self.memory.enqueue(request.clone()).await?.duplicate {
                request.key.push('+');
            }
        }
        self.memory.enqueue(request).await
    }

    async fn claim(&self, request: Claim) -> Result<Vec<Lease>> {
        let leases = self.memory.claim(request).await?;
        self.tokens.lock().unwrap().extend(leases.iter().map(|lease| (lease.session.clone(), lease.token)));
        Ok(leases)
    }

    async fn commit(&self, mut request: Commit) -> Result<()> {
        match (self.flaw, request.then) {
            (Some(Flaw::NoFencing), _) => request.token = self.tokens.lock().unwrap()[&request.session],
            (Some(Flaw::ForgetsCommits), _) => request.id = CommitId::random(),
            (Some(Flaw::DropsRacingMail), Then::Release) => {
                request.consume.extend(self.pending_keys(&request.session).await?);
            }
            (Some(Flaw::ForgetsWakeTimes), Then::WakeAfter(_)) => request.then = Then::Release,
            _ => {}
        }
        self.memory.commit(request).await
    }

    async fn get(&self, session: &SessionId, name: &str) -> Result<Option<Bytes>> {
        let is_hidden = self.flaw == Some(Flaw::NoSnapshots) && name == "snapshot";
        Ok(self.memory.get(session, name).await?.filter(|_| !is_hidden))
    }

    async fn renew(&self, request: Renew) -> Result<Vec<Renewal>> {
        self.memory.renew(request).await
    }
    async fn inbox(&self, request: ReadInbox) -> Result<Vec<Mail>> {
        self.memory.inbox(request).await
    }
    async fn read(&self, request: Read) -> Result<Vec<Record>> {
        self.memory.read(request).await
    }
    async fn list(&self, request: List) -> Result<Vec<SessionRow>> {
        self.memory.list(request).await
    }
    async fn purge(&self, session: &SessionId) -> Result<()> {
        self.memory.purge(session).await
    }
    async fn add_charges(&self, charges: Vec<Charge>) -> Result<()> {
        self.memory.add_charges(charges).await
    }
    async fn usage(&self, request: SumUsage) -> Result<Vec<Total>> {
        self.memory.usage(request).await
    }
    async fn charges(&self, request: ReadCharges) -> Result<Vec<Charge>> {
        self.memory.charges(request).await
    }
    async fn purge_charges(&self, tenant: &Tenant) -> Result<()> {
        self.memory.purge_charges(tenant).await
    }
}
