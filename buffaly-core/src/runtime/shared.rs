//! What a runtime's worker, runners and handles have in common.

use std::sync::{Arc, Mutex};
use std::time::Duration;

use futures::{Stream, TryStreamExt, stream};
use tokio_util::{sync::CancellationToken, task::TaskTracker};

use super::client::QueueWatchers;
use super::data::RESTORING;
use super::event::{RelayEnd, Subscribers};
use super::replay::Playback;
use super::worker::{Leases, Opened, Signal};
use super::{Providers, Roster, RowSummary, Serve, Troubles, pool};
use crate::base::{Clock, Error, ErrorKind, Result, Secrets, SessionId, Tenant, lock};
use crate::machine::{Machine, State};
use crate::plugin::{Profile, check_profile_name};
use crate::record::entry::SessionCreated;
use crate::record::{Binding, Request};
use crate::storage::{Enqueue, Enqueued, Incarnation, List, MAX_ITEM_BYTES, NewSession, NextChange, SessionRow, Store};

/// How many subscribers and waiters may each look in the store in one poll interval. More look less often,
/// so that a crowd which waits for its sessions does not keep the store from running them.
const POLLERS: usize = 200;

pub(crate) struct Shared {
    pub(super) store: Arc<dyn Store>,
    pub(super) settings: Settings,
    pub(super) secrets: Secrets,
    pub(super) clock: Clock,
    pub(super) providers: Providers,
    pub(super) roster: Roster,
    pub(super) leases: Leases,
    pub(super) opened: Mutex<Opened>,
    pub(super) troubles: Troubles,
    pub(super) subscribers: Subscribers,
    pub(super) queue_watchers: QueueWatchers,
    /// Each task that waits to poll holds a clone.
    pollers: Arc<()>,
    pub(super) shutdown: Shutdown,
    /// Present in a replay, where it takes the place of every tool.
    pub(super) playback: Option<Arc<Playback>>,
}

/// What the [builder](super::RuntimeBuilder) was told.
#[derive(Default)]
pub(super) struct Settings {
    pub(super) serve: Serve,
    pub(super) pools: Vec<String>,
    pub(super) binding: Binding,
    pub(super) tenant: Option<Tenant>,
    pub(super) relay: Option<RelayEnd>,
    pub(super) trace_content: bool,
    pub(super) concurrency: usize,
    pub(super) lease: Duration,
    pub(super) poll_interval: Duration,
}

/// The three steps of a shutdown, and the tasks that it waits for.
#[derive(Default)]
pub(super) struct Shutdown {
    /// Start nothing.
    pub(super) draining: CancellationToken,
    /// Abort what runs.
    pub(super) aborting: CancellationToken,
    /// End every task.
    pub(super) closed: CancellationToken,
    pub(super) runners: TaskTracker,
}

impl Shared {
    /// With the default settings, and no worker.
    pub(crate) fn new(store: Arc<dyn Store>) -> Self {
        let (concurrency, lease, poll_interval) = (10_000, Duration::from_secs(30), Duration::from_millis(100));
        let settings = Settings { concurrency, lease, poll_interval, ..Settings::default() };
        Self {
            store,
            settings,
            secrets: Default::default(),
            clock: Default::default(),
            providers: Default::default(),
            roster: Default::default(),
            leases: Default::default(),
            opened: Default::default(),
            troubles: Default::default(),
            subscribers: Default::default(),
            queue_watchers: Default::default(),
            pollers: Default::default(),
            shutdown: Default::default(),
            playback: None,
        }
    }

    pub(super) fn machine(&self, state: State, profile: Arc<Profile>, id: &SessionId, life: Incarnation) -> Machine {
        Machine::new(state, profile, id.key.clone(), life, self.secrets.clone(), self.clock.now())
    }

    /// Whether it may run another session like this one.
    pub(super) fn has_room(&self, like: &SessionId) -> bool {
        match self.leases.room(self.settings.concurrency) {
            (1.., 1..) => true,
            (_, companions) if self.roster.companion_with_key(like).is_some() => companions > 0,
            (others, _) => others > 0,
        }
    }

    /// Sleeps one poll interval for every [`POLLERS`] concurrent pollers.
    pub(crate) async fn until_poll(&self) {
        let counted = Arc::clone(&self.pollers);
        let intervals = (Arc::strong_count(&counted) - 1).div_ceil(POLLERS);
        tokio::time::sleep(self.settings.poll_interval.saturating_mul(intervals.try_into().unwrap_or(u32::MAX))).await;
    }

    /// Waits for a change, for at most this long. With a store that cannot tell of changes, it does not wait.
    pub(super) async fn while_unchanged(&self, change: Option<NextChange>, longest: Duration) {
        if let Some(change) = change {
            self.shutdown.closed.run_until_cancelled(tokio::time::timeout(longest, change)).await;
        }
    }

    /// The pools that it claims from, as the store names them.
    pub(super) fn claimable(&self) -> Vec<String> {
        self.pools_of(|_| true)
    }

    pub(super) fn pools_of(&self, is_wanted: impl Fn(&Profile) -> bool) -> Vec<String> {
        let pools = || self.settings.pools.iter().map(|pool| Some(pool.as_str())).chain([None]);
        let profiles = self.roster.profiles.iter().filter(|(_, profile)| is_wanted(profile));
        profiles
            .flat_map(|(name, _)| pools().map(|workers| pool::stored(name, workers, &self.settings.binding)))
            .collect()
    }

    pub(super) fn serves(&self, row: &SessionRow) -> bool {
        match self.settings.serve {
            Serve::All => self.claimable().contains(&row.pool),
            Serve::Opened => self.claimable().contains(&row.pool) && lock(&self.opened).contains(&row.session),
            Serve::Nothing => false,
        }
    }

    /// A runtime that runs nothing, or names a pool, may give a session a profile that only workers elsewhere have.
    pub(super) fn check_profile(&self, profile: &str, pool: Option<&str>) -> Result<()> {
        check_profile_name(profile)?;
        let profiles = &self.roster.profiles;
        if profiles.contains_key(profile) || self.settings.serve == Serve::Nothing || pool.is_some() {
            return Ok(());
        }
        let message = format!("there is no profile {profile:?}; this runtime has {:?}", profiles.keys());
        Err(Error::new(ErrorKind::NotFound, message))
    }

    pub(super) fn admit(&self, session: SessionId) -> Result<SessionId> {
        self.admit_tenant(&session.tenant).map(|()| session)
    }

    pub(super) fn admit_tenant(&self, tenant: &Tenant) -> Result<()> {
        match self.settings.tenant.as_ref().filter(|own| *own != tenant) {
            Some(own) => Err(Error::invalid(format!(
                "this runtime is confined to the tenant \"{own}\", and cannot act for \"{tenant}\""
            ))),
            None => Ok(()),
        }
    }

    pub(super) async fn find_row(&self, session: &SessionId) -> Result<Option<SessionRow>> {
        let row = self.store.list(List::one(session.clone())).await?.pop();
        row.as_ref().map(SessionRow::check_version).transpose()?;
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
        let row = NewSession::new(pool, RowSummary::new(&created, self.clock.now()).to_json());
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
        let mail = Enqueue { create, reader_version, ..Enqueue::new(session.clone(), key, request.into_body()) };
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
        if !self.leases.signal(session, Signal::Mail) {
            self.leases.wake.notify_one();
        }
    }

    /// Waits one poll interval, or fails if the runtime shuts down first.
    pub(super) async fn pause(&self) -> Result<()> {
        let slept = self.shutdown.closed.run_until_cancelled(tokio::time::sleep(self.settings.poll_interval)).await;
        slept.ok_or_else(|| Error::new(ErrorKind::Unavailable, "the runtime has shut down"))
    }
}
