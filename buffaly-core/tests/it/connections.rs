//! A store that has few connections.

use buffaly_core::{
    Result, Seq, SessionId, Tenant, async_trait,
    store::{
        Bytes, Charge, Claim, Commit, Enqueue, Enqueued, Lease, List, Mail, MemoryStore, Read, ReadCharges, ReadInbox,
        Record, Renew, Renewal, SessionRow, Store, SumUsage, Total,
    },
};
use futures::FutureExt;
use tokio::sync::Semaphore;

use crate::support::*;

/// Each call takes one of its connections for a moment.
struct Pooled(MemoryStore, Semaphore);

impl Pooled {
    async fn relay<T>(&self, call: impl Future<Output = T>) -> T {
        let _connection = self.1.acquire().await;
        tick().await;
        call.await
    }
}

#[async_trait]
impl Store for Pooled {
    async fn enqueue(&self, request: Enqueue) -> Result<Enqueued> {
        self.relay(self.0.enqueue(request)).await
    }
    async fn claim(&self, request: Claim) -> Result<Vec<Lease>> {
        self.relay(self.0.claim(request)).await
    }
    async fn renew(&self, request: Renew) -> Result<Vec<Renewal>> {
        self.relay(self.0.renew(request)).await
    }
    async fn inbox(&self, request: ReadInbox) -> Result<Vec<Mail>> {
        self.relay(self.0.inbox(request)).await
    }
    async fn commit(&self, request: Commit) -> Result<()> {
        self.relay(self.0.commit(request)).await
    }
    async fn read(&self, request: Read) -> Result<Vec<Record>> {
        self.relay(self.0.read(request)).await
    }
    async fn get(&self, session: &SessionId, name: &str) -> Result<Option<Bytes>> {
        self.relay(self.0.get(session, name)).await
    }
    async fn list(&self, request: List) -> Result<Vec<SessionRow>> {
        self.relay(self.0.list(request)).await
    }
    async fn purge(&self, session: &SessionId) -> Result<()> {
        self.relay(self.0.purge(session)).await
    }
    async fn add_charges(&self, charges: Vec<Charge>) -> Result<()> {
        self.relay(self.0.add_charges(charges)).await
    }
    async fn usage(&self, request: SumUsage) -> Result<Vec<Total>> {
        self.relay(self.0.usage(request)).await
    }
    async fn charges(&self, request: ReadCharges) -> Result<Vec<Charge>> {
        self.relay(self.0.charges(request)).await
    }
    async fn purge_charges(&self, tenant: &Tenant) -> Result<()> {
        self.relay(self.0.purge_charges(tenant)).await
    }
}

#[test]
fn a_subscriber_that_pauses_in_the_middle_of_a_read_keeps_no_connection() {
    simulate(async |world| {
        let store = Pooled(world.store.clone(), Semaphore::new(1));
        let runtime = world.builder(store).profile(profile()).start().await.unwrap();
        let session = runtime.session(KEY, "agent").await.unwrap();
        let mut paused = session.events(Seq::FIRST);
        assert!(paused.next().now_or_never().is_none());

        assert_eq!(session.send("Hello.").await.unwrap().text, "OK.");
        assert!(paused.next().await.unwrap().is_ok());
    });
}
