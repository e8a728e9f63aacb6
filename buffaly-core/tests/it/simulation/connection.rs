//! One process's way to the store, and all that goes wrong on it.

use std::{
    sync::{Arc, Mutex},
    time::Duration,
};

use buffaly_core::{
    Error, ErrorKind, Result, SessionId, Tenant, async_trait,
    store::{
        Bytes, Changes, Charge, Claim, Commit, Enqueue, Enqueued, Lease, List, Mail, Read, ReadCharges, ReadInbox,
        Record, Renew, Renewal, SessionRow, Store, SumUsage, Then, Total,
    },
};
use tokio::time::{Instant, sleep, sleep_until};

use super::world::{Holder, LEASE, POLL, World};

/// Clones are the same process.
#[derive(Clone)]
pub(super) struct Connection {
    pub(super) world: Arc<World>,
    pub(super) process: usize,
    health: Arc<Mutex<Health>>,
}

#[derive(Clone, Copy, Default)]
struct Health {
    is_dead: bool,
    frozen_until: Option<Instant>,
    outage: Option<(ErrorKind, Instant)>,
}

impl Connection {
    pub(super) fn new(world: &Arc<World>) -> Self {
        Self { world: Arc::clone(world), process: world.number("process") as usize, health: Arc::default() }
    }

    fn health(&self) -> Health {
        *self.health.lock().unwrap()
    }

    pub(super) fn is_dead(&self) -> bool {
        self.health().is_dead
    }

    pub(super) fn die(&self) {
        self.health.lock().unwrap().is_dead = true;
    }

    /// For as long as it takes to lose its leases, or not quite.
    pub(super) fn freeze(&self) {
        self.world.count("freeze");
        self.health.lock().unwrap().frozen_until = Some(self.world.trouble_for(self.world.dice.up_to(3 * LEASE)));
    }

    /// For the moments at which a crash or a freeze does most harm.
    pub(super) fn tempt_fate(&self) {
        let world = &self.world;
        if world.strikes(world.weather.crashes) {
            world.count("crash");
            self.die();
        } else if world.strikes(world.weather.stalls) {
            self.freeze();
        }
    }

    pub(super) fn break_down(&self, kind: ErrorKind, duration: Duration) {
        self.health.lock().unwrap().outage = Some((kind, self.world.trouble_for(duration)));
    }

    /// All that passes between the process and the world waits here: while it is frozen, and for ever once it is dead.
    pub(super) async fn awake(&self) {
        while let Some(end) = self.health().frozen_until.filter(|end| Instant::now() < *end) {
            sleep_until(end).await;
        }
        if self.is_dead() {
            std::future::pending().await
        }
    }

    /// Half of a call, which takes time, so that calls overtake one another.
    async fn travel(&self) {
        let (world, weather) = (&self.world, &self.world.weather);
        let mut way = world.dice.up_to(weather.latency);
        if world.strikes(weather.stalls * 20) {
            world.count("slow store call");
            way = world.dice.up_to(2 * LEASE);
            world.trouble_for(way);
        }
        if !way.is_zero() {
            sleep(way).await;
        }
    }

    fn outage(&self) -> Option<ErrorKind> {
        self.health().outage.filter(|(_, end)| Instant::now() < *end).map(|(kind, _)| kind)
    }

    fn fail<T>(&self, kind: ErrorKind, fault: &str) -> Result<T> {
        self.world.count(fault);
        Err(Error::new(kind, fault))
    }

    async fn call<T>(&self, at_the_store: impl Future<Output = Result<T>>) -> Result<T> {
        self.awake().await;
        self.travel().await;
        let answer = match self.outage() {
            Some(ErrorKind::Unavailable) => self.fail(ErrorKind::Unavailable, "outage"),
            _ if self.world.strikes(self.world.weather.store_errors * 10) => {
                self.fail(ErrorKind::Unavailable, "failed store call")
            }
            _ => at_the_store.await,
        };
        self.travel().await;
        self.awake().await;
        answer
    }

    /// A call that changes the store, and may do so whatever its caller hears.
    async fn write<T: Send + 'static>(
        &self,
        name: &str,
        change: impl Future<Output = Result<T>> + Send + 'static,
    ) -> Result<T> {
        let (world, weather) = (&self.world, &self.world.weather);
        let unknown = |what: &str| self.fail(ErrorKind::Unavailable, &format!("{name} {what}"));
        self.call(async {
            if self.outage() == Some(ErrorKind::StorageFull) {
                return self.fail(ErrorKind::StorageFull, "full disk");
            }
            // A write that is on its way outlives its process, and this comes before or after it.
            if name != "claim" {
                self.tempt_fate();
            }
            if !(self.is_dead() || world.strikes(weather.store_errors)) {
                return change.await;
            }
            match world.dice.below(3) {
                0 => unknown("lost"),
                1 => change.await.and_then(|_| unknown("landed unacknowledged")),
                _ => {
                    self.later(change);
                    unknown("landed late")
                }
            }
        })
        .await
    }

    fn later<T: Send + 'static>(&self, change: impl Future<Output = T> + Send + 'static) {
        let dice = &self.world.dice;
        let time = self.world.trouble_for(dice.up_to(dice.pick(&[POLL / 5, 2 * LEASE])));
        tokio::spawn(async move {
            sleep_until(time).await;
            change.await
        });
    }

    async fn land_mail(self, request: Enqueue) -> Result<Enqueued> {
        let (world, session) = (&self.world, request.session.clone());
        let enqueued = world.store.enqueue(request).await?;
        if enqueued.duplicate {
            world.count("duplicate mail");
        }
        world.notes().listeners.retain(|listener| world.dice.one_in(4) || listener.send(session.clone()).is_ok());
        Ok(enqueued)
    }

    async fn land_claim(self, request: Claim) -> Result<Vec<Lease>> {
        let world = &self.world;
        let (leases, is_untroubled) = (world.store.claim(request).await?, world.is_untroubled());
        for Lease { session, token, .. } in &leases {
            let holder = Holder { process: self.process, token: *token, is_untroubled };
            let Some(former) = world.notes().holders.insert(session.clone(), holder) else { continue };
            assert!(!former.is_untroubled, "[all work ends] with no fault, a lease on {session} has run out");
            world.notes().ousted.insert((former.process, session.clone()));
            world.count("takeover");
        }
        Ok(leases)
    }

    async fn land_commit(self, request: Commit) -> Result<()> {
        let (world, session, then) = (&self.world, request.session.clone(), request.then);
        let is_holder = world.notes().holders.get(&session).is_some_and(|holder| holder.token == request.token);
        let (before, landed) = (world.head(&session), world.store.commit(request).await);
        assert!(is_holder || world.head(&session) == before, "[one writer] {session} is written under an old lease");
        match landed {
            Ok(()) if is_holder && then != Then::Keep => _ = world.notes().holders.remove(&session),
            Err(_) if !is_holder => world.count("fenced commit"),
            _ => {}
        }
        landed
    }
}

#[async_trait]
impl Store for Connection {
    async fn enqueue(&self, mut request: Enqueue) -> Result<Enqueued> {
        let world = &self.world;
        // Call ids and the jitter of retries derive from the incarnation, so it must come from the seed.
        if let Some(created) = &mut request.create {
            created.incarnation = format!("{:032x}", world.dice.roll()).parse()?;
        }
        let copy = world.strikes(world.weather.duplicates).then(|| self.clone().land_mail(request.clone()));
        let enqueued = self.write("mail", self.clone().land_mail(request)).await?;
        copy.into_iter().for_each(|copy| self.later(copy));
        Ok(enqueued)
    }

    async fn claim(&self, request: Claim) -> Result<Vec<Lease>> {
        self.write("claim", self.clone().land_claim(request)).await
    }

    async fn commit(&self, request: Commit) -> Result<()> {
        let (session, token) = (request.session.clone(), request.token);
        let answer = self.write("commit", self.clone().land_commit(request)).await;
        let is_holder = self.world.notes().holders.get(&session).is_some_and(|holder| holder.token == token);
        let is_refused = answer.as_ref().is_err_and(|error| error.kind() == ErrorKind::LeaseLost);
        assert!(!(is_holder && is_refused), "[a commit can be retried] the holder of {session} is refused");
        answer
    }

    async fn renew(&self, request: Renew) -> Result<Vec<Renewal>> {
        self.call(self.world.store.renew(request)).await
    }
    async fn inbox(&self, request: ReadInbox) -> Result<Vec<Mail>> {
        self.call(self.world.store.inbox(request)).await
    }
    async fn read(&self, request: Read) -> Result<Vec<Record>> {
        self.call(self.world.store.read(request)).await
    }
    async fn get(&self, session: &SessionId, name: &str) -> Result<Option<Bytes>> {
        self.call(self.world.store.get(session, name)).await
    }
    async fn list(&self, request: List) -> Result<Vec<SessionRow>> {
        self.call(self.world.store.list(request)).await
    }
    async fn purge(&self, session: &SessionId) -> Result<()> {
        self.call(self.world.store.purge(session)).await
    }
    async fn add_charges(&self, charges: Vec<Charge>) -> Result<()> {
        let world = self.world.clone();
        self.write("charges", async move { world.store.add_charges(charges).await }).await
    }
    async fn usage(&self, request: SumUsage) -> Result<Vec<Total>> {
        self.call(self.world.store.usage(request)).await
    }
    async fn charges(&self, request: ReadCharges) -> Result<Vec<Charge>> {
        self.call(self.world.store.charges(request)).await
    }
    async fn purge_charges(&self, tenant: &Tenant) -> Result<()> {
        self.call(self.world.store.purge_charges(tenant)).await
    }

    fn changes(&self) -> Option<Changes> {
        self.world.weather.has_hints.then(|| {
            let (listener, mut hints) = tokio::sync::mpsc::unbounded_channel();
            self.world.notes().listeners.push(listener);
            Box::pin(futures::stream::poll_fn(move |context| hints.poll_recv(context))) as Changes
        })
    }
}
