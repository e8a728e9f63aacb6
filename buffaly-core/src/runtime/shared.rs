//! What a runtime's worker, runners and handles have in common.

use std::{
    collections::{BTreeMap, HashMap},
    sync::{Arc, Mutex},
    time::Duration,
};

use futures::{Stream, TryStreamExt, stream};
use tokio::{sync::Notify, time::Instant};
use tokio_util::{sync::CancellationToken, task::TaskTracker};

use super::{
    Serve,
    lookout::Lookouts,
    opened::Opened,
    pool,
    restore::RESTORING,
    seat::{Held, MAX_STORE_DELAY, Signal},
};
use crate::{
    Binding, Credentials, Error, ErrorKind, Profile, Result, Secrets, SessionId, Tenant, Timestamp,
    companion::Declared,
    entry::SessionCreated,
    event::{EventBus, RelayEnd},
    json,
    machine::Request,
    model::{Catalogue, ModelInfo, Provider},
    store::{Enqueue, Enqueued, LeaseToken, List, MAX_ITEM_BYTES, NewSession, SessionRow, Store},
    sync::lock,
    time::Clock,
};

/// How many subscribers and waiters may each look in the store in one poll interval. More look less often,
/// so that a crowd which waits for its sessions does not keep the store from running them.
const POLLERS: usize = 200;

pub(crate) struct Shared {
    pub(crate) store: Arc<dyn Store>,
    pub(super) providers: BTreeMap<String, Arc<dyn Provider>>,
    pub(super) profiles: BTreeMap<String, Arc<Profile>>,
    /// Those that a host can attach to any session.
    pub(super) companions: Vec<Declared>,
    pub(crate) credentials: Option<Arc<dyn Credentials>>,
    pub(super) catalogue: Catalogue,
    pub(crate) secrets: Secrets,
    pub(super) trace_content: bool,
    pub(super) serve: Serve,
    pub(super) pools: Vec<String>,
    pub(super) binding: Binding,
    pub(super) tenant: Option<Tenant>,
    /// Each companion that runs holds a clone.
    pub(super) companion_places: Arc<()>,
    pub(super) has_checked_clock: std::sync::atomic::AtomicBool,
    pub(super) concurrency: usize,
    pub(super) lease: Duration,
    pub(crate) poll_interval: Duration,
    /// Each that waits to poll holds a clone.
    pollers: Arc<()>,
    pub(super) clock: Clock,
    pub(crate) bus: EventBus,
    pub(super) relay: Option<RelayEnd>,
    pub(super) local: Mutex<Local>,
    pub(super) lookouts: Lookouts,
    /// Tells the worker to claim now rather than at its next poll.
    pub(super) wake: Notify,
    /// Held by the one running turn that is suspected of crashing its worker.
    pub(super) quarantine: Arc<tokio::sync::Mutex<()>>,
    pub(super) runners: TaskTracker,
    /// The three steps of a shutdown: start nothing, abort what runs, and end every task.
    pub(super) draining: CancellationToken,
    pub(super) aborting: CancellationToken,
    pub(crate) closed: CancellationToken,
}

/// The sessions that this process has to do with. What is walked is ordered, so that a simulation can be replayed.
#[derive(Default)]
pub(super) struct Local {
    pub(super) held: BTreeMap<SessionId, Arc<Held>>,
    pub(super) opened: Opened,
    /// What is known about each model in use, and until when that is trusted.
    pub(super) models: HashMap<String, (Arc<ModelInfo>, Instant)>,
    /// When the held leases were last known to be fresh. Wall time counts a suspended machine's sleep.
    pub(super) renewed: Option<Timestamp>,
    /// Lasting errors of the store, for one session or with `None` for all, and when each last came.
    troubles: HashMap<Option<SessionId>, (Error, Instant)>,
}

impl Shared {
    /// With the default settings, and no worker.
    pub(crate) fn new(store: Arc<dyn Store>) -> Self {
        Self {
            store,
            providers: BTreeMap::new(),
            profiles: BTreeMap::new(),
            companions: Vec::new(),
            credentials: None,
            catalogue: Catalogue::default(),
            secrets: Secrets::default(),
            trace_content: false,
            serve: Serve::default(),
            pools: Vec::new(),
            binding: Binding::new(),
            companion_places: Arc::default(),
            has_checked_clock: false.into(),
            relay: None,
            tenant: None,
            concurrency: 10_000,
            lease: Duration::from_secs(30),
            poll_interval: Duration::from_millis(100),
            pollers: Arc::default(),
            clock: Clock::default(),
            bus: Default::default(),
            local: Default::default(),
            lookouts: Default::default(),
            wake: Default::default(),
            quarantine: Default::default(),
            runners: Default::default(),
            draining: Default::default(),
            aborting: Default::default(),
            closed: Default::default(),
        }
    }

    /// How many more sessions it may run, and how many more companions. Those have places of their own, so that slow
    /// reviews never hold up a person.
    pub(super) fn room(&self) -> (usize, usize) {
        let companions = Arc::strong_count(&self.companion_places) - 1;
        let others = lock(&self.local).held.len().saturating_sub(companions);
        (self.concurrency.saturating_sub(others), self.concurrency.div_ceil(2).saturating_sub(companions))
    }

    /// Whether it may run another session like this one.
    pub(super) fn has_room(&self, like: &SessionId) -> bool {
        match self.room() {
            (1.., 1..) => true,
            (others, companions) => 0 < if self.companion_with_key(like).is_some() { companions } else { others },
        }
    }

    pub(super) fn is_running_any(&self) -> bool {
        !lock(&self.local).held.is_empty()
    }

    /// The lease under which this process runs a session, if it does.
    pub(crate) fn lease_on(&self, session: &SessionId) -> Option<LeaseToken> {
        lock(&self.local).held.get(session).map(|held| held.token)
    }

    /// Waits for as long as this process runs a session under this lease.
    pub(crate) async fn while_held(&self, session: &SessionId, lease: Option<LeaseToken>) {
        let held = lock(&self.local).held.get(session).filter(|held| Some(held.token) == lease).cloned();
        if let Some(held) = held {
            held.lost.cancelled().await;
        }
    }

    /// Waits one poll interval for each so many [`POLLERS`].
    pub(crate) async fn until_poll(&self) {
        let counted = Arc::clone(&self.pollers);
        let intervals = (Arc::strong_count(&counted) - 1).div_ceil(POLLERS);
        tokio::time::sleep(self.poll_interval.saturating_mul(intervals.try_into().unwrap_or(u32::MAX))).await;
    }

    /// Passes a signal to the session's runner, and says whether this process has one.
    pub(super) fn signal(&self, session: &SessionId, signal: Signal) -> bool {
        lock(&self.local).held.get(session).is_some_and(|held| held.signals.send(signal).is_ok())
    }

    /// The pools that it claims from, as the store names them.
    pub(super) fn claimable(&self) -> Vec<String> {
        self.pools_of(|_| true)
    }

    pub(super) fn pools_of(&self, is_wanted: impl Fn(&Profile) -> bool) -> Vec<String> {
        let pools = || self.pools.iter().map(|pool| Some(pool.as_str())).chain([None]);
        let profiles = self.profiles.iter().filter(|(_, profile)| is_wanted(profile));
        profiles.flat_map(|(name, _)| pools().map(|workers| pool::stored(name, workers, &self.binding))).collect()
    }

    pub(super) fn serves(&self, row: &SessionRow) -> bool {
        match self.serve {
            Serve::All => self.claimable().contains(&row.pool),
            Serve::Opened => self.claimable().contains(&row.pool) && lock(&self.local).opened.contains(&row.session),
            Serve::Nothing => false,
        }
    }

    pub(super) fn provider(&self, name: &str) -> Result<&Arc<dyn Provider>> {
        self.providers.get(name).ok_or_else(|| {
            let known: Vec<_> = self.providers.keys().collect();
            Error::new(ErrorKind::NotFound, format!("there is no provider {name:?}; this runtime has {known:?}"))
        })
    }

    pub(super) fn admit(&self, session: SessionId) -> Result<SessionId> {
        self.admit_tenant(&session.tenant).map(|()| session)
    }

    pub(super) fn admit_tenant(&self, tenant: &Tenant) -> Result<()> {
        match self.tenant.as_ref().filter(|own| *own != tenant) {
            Some(own) => Err(Error::invalid(format!(
                "this runtime is confined to the tenant \"{own}\", and cannot act for \"{tenant}\""
            ))),
            None => Ok(()),
        }
    }

    pub(super) async fn find_row(&self, session: &SessionId) -> Result<Option<SessionRow>> {
        let row = self.store.list(List::one(session.clone())).await?.pop();
        row.iter().try_for_each(SessionRow::check_version)?;
        match row {
            Some(row) if row.pool == RESTORING => Err(Error::new(
                ErrorKind::Conflict,
                format!("session {session} is being restored; if that was interrupted, restore it again or purge it"),
            )),
            row => Ok(row),
        }
    }

    pub(super) async fn row(&self, session: &SessionId) -> Result<SessionRow> {
        let missing = || Error::new(ErrorKind::NotFound, format!("session {session} does not exist"));
        self.find_row(session).await?.ok_or_else(missing)
    }

    /// Every row that a listing matches, a page at a time.
    pub(super) fn rows(&self, first: List) -> impl Stream<Item = Result<SessionRow>> + Send + Unpin + use<> {
        let pages = stream::try_unfold((Arc::clone(&self.store), Some(first)), |(store, request)| async move {
            let Some(request) = request else { return Ok::<_, Error>(None) };
            let page = store.list(request.clone()).await?;
            let last = page.last().filter(|_| page.len() == request.limit);
            let next = last.map(|last| List { after: Some(last.session.clone()), ..request });
            Ok(Some((stream::iter(page.into_iter().map(Ok)), (store, next))))
        });
        Box::pin(pages.try_flatten())
    }

    /// Creates a session in a pool, as the store names that, unless it exists.
    pub(crate) async fn create(&self, session: &SessionId, pool: &str, created: SessionCreated) -> Result<()> {
        let row = NewSession::new(pool, super::Summary::new(&created, self.clock.now()).to_json());
        let request = Request::Create(created);
        self.post(session, request.key(), request, Some(row)).await.map(drop)
    }

    /// Puts a request in a session's inbox, and gets it looked at.
    pub(super) async fn post(
        &self,
        session: &SessionId,
        key: String,
        mut request: Request,
        create: Option<NewSession>,
    ) -> Result<Enqueued> {
        self.secrets.scrub_all(&mut request);
        let reader_version = request.reader_version();
        let mail = Enqueue { create, reader_version, ..Enqueue::new(session.clone(), key, json::to_text(&request)) };
        if mail.body.len() > MAX_ITEM_BYTES {
            let size = mail.body.len();
            return Err(Error::invalid(format!(
                "the request takes {size} bytes as JSON and the limit is {MAX_ITEM_BYTES}; split it"
            )));
        }
        let enqueued = self.store.enqueue(mail).await?;
        self.attend_to(session);
        Ok(enqueued)
    }

    /// Gets a session's mail looked at: by its runner, or else by a claim.
    pub(super) fn attend_to(&self, session: &SessionId) {
        if !self.signal(session, Signal::Mail) {
            self.wake.notify_one();
        }
    }

    /// Waits one poll interval, or fails if the runtime shuts down first.
    pub(super) async fn pause(&self) -> Result<()> {
        let slept = self.closed.run_until_cancelled(tokio::time::sleep(self.poll_interval)).await;
        slept.ok_or_else(|| Error::new(ErrorKind::Unavailable, "the runtime has shut down"))
    }

    /// Makes an error of the store known to subscribers, and to those who would wait in vain.
    pub(super) fn report(&self, session: Option<&SessionId>, error: &Error) {
        tracing::warn!(session = session.map(ToString::to_string), %error, "the store failed");
        if !error.kind().is_transient() {
            lock(&self.local).troubles.insert(session.cloned(), (error.clone(), Instant::now()));
        }
        self.bus.trouble(session, error);
    }

    pub(super) fn clear_trouble(&self, session: Option<&SessionId>) {
        let troubles = &mut lock(&self.local).troubles;
        if !troubles.is_empty() {
            troubles.remove(&session.cloned());
        }
    }

    pub(super) fn trouble_with(&self, session: &SessionId) -> Option<Error> {
        let troubles = &mut lock(&self.local).troubles;
        // Each new attempt reports a session's trouble again. Without one, another worker has the session.
        let memory = self.lease.max(MAX_STORE_DELAY).saturating_mul(2);
        troubles.retain(|session, (_, seen)| session.is_none() || seen.elapsed() < memory);
        troubles.get(&Some(session.clone())).or_else(|| troubles.get(&None)).map(|(error, _)| error.clone())
    }
}
