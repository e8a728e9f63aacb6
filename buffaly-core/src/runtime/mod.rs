//! The runtime: it opens sessions, and runs those that have work.
//!
//! A `worker` claims due sessions and renews their leases. Each claimed session gets a `runner`,
//! which feeds its machine, commits what that decides, and starts `tasks`. Hosts hold a `handle`,
//! whose `link` talks to the runner by mail. A runner's `courier` takes mail to the rest of its team.

mod bill;
mod builder;
mod companions;
mod context;
mod copies;
mod copy;
mod courier;
mod handle;
mod handler;
mod intake;
mod link;
mod listing;
mod load;
mod lookout;
mod models;
mod opened;
mod orders;
mod pool;
mod promoted;
mod question;
mod reader;
mod redact;
mod rename;
mod reservation;
mod restore;
mod roster;
mod runner;
mod seat;
mod shared;
mod spans;
mod spending;
mod step;
mod summary;
mod tasks;
mod team;
mod transfer;
mod wait;
mod worker;

use std::{fmt, sync::Arc, time::Duration};

pub(crate) use bill::Bill;
pub use builder::{RuntimeBuilder, Serve};
pub use copy::{Copied, copy};
use futures::TryStreamExt;
use handle::Handle;
pub(crate) use link::Link;
pub use listing::Listing;
pub use reader::{Listed, StoreReader};
use restore::Purpose;
pub(crate) use shared::Shared;
use summary::Summary;
use tokio::{
    io::{AsyncBufRead, AsyncWrite},
    time::Instant,
};
use tokio_util::sync::DropGuard;

use crate::{
    Binding, Error, ErrorKind, Events, Result, Session, SessionId, Tenant, TurnKey,
    entry::{Body, SessionCreated, SessionForked},
    event, profile,
    store::{List, READER_VERSION, Store},
};

/// Opens sessions and runs them. Clones share one worker.
///
/// Call [`shutdown`](Self::shutdown) before the process ends. Dropping the last clone and the last
/// session instead is as safe as a crash: running calls are aborted, and the next worker recovers.
#[derive(Clone)]
pub struct Runtime {
    shared: Arc<Shared>,
    /// The pool and the binding of the sessions that this clone creates.
    pool: Option<String>,
    binding: Binding,
    /// Ends every task when the last clone goes.
    _alive: Arc<DropGuard>,
}

impl Runtime {
    /// Begins a runtime on a store.
    pub fn builder(store: impl Store) -> RuntimeBuilder {
        RuntimeBuilder::new(Arc::new(store))
    }

    /// This runtime, creating sessions that only the [workers of a pool](RuntimeBuilder::pool) run,
    /// such as those that have their files. A session that exists keeps its pool.
    pub fn in_pool(&self, pool: impl Into<String>) -> Result<Self> {
        let pool = pool.into();
        pool::check(&pool)?;
        Ok(Self { pool: Some(pool), ..self.clone() })
    }

    /// This runtime, creating sessions with another [binding](Binding) than its own.
    #[must_use]
    pub fn with_binding(&self, binding: Binding) -> Self {
        Self { binding, ..self.clone() }
    }

    /// Creates a session with a profile, or finds it as it was left.
    ///
    /// `id` is a key such as `"Client B"`, or a pair of tenant and key. It is a
    /// [`Conflict`](ErrorKind::Conflict) if the session exists with another profile.
    pub async fn session(
        &self,
        id: impl TryInto<SessionId, Error: Into<Error>>,
        profile: &str,
    ) -> Result<Arc<dyn Session>> {
        let id = self.admit(id)?;
        let row = match self.shared.find_row(&id).await? {
            Some(row) => row,
            None => {
                self.create(&id, profile).await?;
                self.shared.row(&id).await?
            }
        };
        let summary = Summary::of(&row)?;
        if summary.profile != profile {
            let message = format!("session {id} has the profile {:?}, not {profile:?}", summary.profile);
            return Err(Error::new(ErrorKind::Conflict, message));
        }
        Handle::open(self, id, &summary).await
    }

    async fn create(&self, id: &SessionId, profile: &str) -> Result<()> {
        profile::check_name(profile)?;
        self.shared.check_unreserved(id)?;
        let known = self.shared.profiles.get(profile);
        // A runtime that runs nothing, or names a pool, may create sessions for workers elsewhere.
        if known.is_none() && self.shared.serve != Serve::Nothing && self.pool.is_none() {
            let message =
                format!("there is no profile {profile:?}; this runtime has {:?}", self.shared.profiles.keys());
            return Err(Error::new(ErrorKind::NotFound, message));
        }
        let hidden = known.is_some_and(|known| known.hidden);
        let created = SessionCreated {
            profile: profile.to_owned(),
            hidden,
            lineage: Default::default(),
            binding: self.binding.clone(),
        };
        self.shared.create(id, &pool::stored(profile, self.pool.as_deref(), &self.binding), created).await
    }

    /// Finds a session that exists, whatever its profile. It is [`NotFound`](ErrorKind::NotFound) if none does.
    pub async fn find(&self, id: impl TryInto<SessionId, Error: Into<Error>>) -> Result<Arc<dyn Session>> {
        let id = self.admit(id)?;
        let summary = Summary::of(&self.shared.row(&id).await?)?;
        Handle::open(self, id, &summary).await
    }

    /// A tenant's sessions in order of key, hidden ones included. The tenant is a [`Tenant`] or its name.
    pub fn sessions(&self, tenant: impl AsRef<str>) -> Listing {
        match Tenant::new(tenant).and_then(|tenant| self.shared.admit_tenant(&tenant).map(|()| tenant)) {
            Ok(tenant) => Listing::of(&self.shared, Some(tenant)),
            Err(refusal) => Listing::refused(refusal),
        }
    }

    /// The sessions of every tenant that this runtime may act for, in order of tenant and then key.
    pub fn all_sessions(&self) -> Listing {
        Listing::of(&self.shared, self.shared.tenant.clone())
    }

    /// Those of [all sessions](Self::all_sessions) that are due or held by a worker, whoever may run them.
    pub fn active_sessions(&self) -> Listing {
        Listing::matching(&self.shared, List { tenant: self.shared.tenant.clone(), active: true, ..List::new(256) })
    }

    /// Writes a session with its children and companions as JSON Lines, for [`restore`](Self::restore) into any store.
    pub async fn export(
        &self,
        id: impl TryInto<SessionId, Error: Into<Error>>,
        output: impl AsyncWrite + Unpin,
    ) -> Result<()> {
        transfer::export_team(&Link::new(&self.shared, &self.admit(id)?), output).await
    }

    /// Creates a session and its team from an export, whole or not at all, under the name that `rename` makes of
    /// the exported one: `|id| id` keeps it. It is a [`Conflict`](ErrorKind::Conflict) if that exists.
    ///
    /// If there is unfinished work, which the original may be doing too, the session is halted until it is
    /// [resumed](Session::resume).
    pub async fn restore(
        &self,
        input: impl AsyncBufRead + Unpin,
        rename: impl FnOnce(SessionId) -> SessionId,
    ) -> Result<Arc<dyn Session>> {
        self.find(restore::restore(&self.shared, input, rename, Purpose::Restore).await?).await
    }

    /// Copies a session as one of its turns left it, with the host's edits before the next, into a new
    /// session that shares nothing with it.
    pub async fn fork(
        &self,
        source: impl TryInto<SessionId, Error: Into<Error>>,
        after: TurnKey,
        copy: impl TryInto<SessionId, Error: Into<Error>>,
    ) -> Result<Arc<dyn Session>> {
        let (source, copy) = (Link::new(&self.shared, &self.admit(source)?), self.admit(copy)?);
        if Summary::of(&self.shared.row(source.id()).await?)?.lineage.is(crate::Relation::Companion) {
            return Err(Error::invalid(format!("session {} is a companion, which cannot be forked", source.id())));
        }
        let end = source.timeline.turn(after).await?.pop().filter(|last| matches!(last.body, Body::TurnCompleted(_)));
        let end = end.ok_or_else(|| {
            Error::new(ErrorKind::Conflict, format!("turn {after} of session {} has not ended", source.id()))
        })?;
        let mut end = end.seq;
        // What the host wrote before the next message belongs to the state that the turn left.
        let mut later = source.timeline.stream(end.next()..);
        while let Some(entry) = later.try_next().await?
            && !matches!(
                entry.body,
                Body::TurnStarted(_) | Body::EpochStarted(_) | Body::Announcement(_) | Body::CompactionDue(_)
            )
        {
            end = if entry.body.request().is_some() { entry.seq } else { end };
        }
        let forked = SessionForked { source: source.id().clone(), after };
        self.find(copy::pipe(&source, Some(end), &self.shared, copy, Purpose::Fork(forked)).await?).await
    }

    /// Deletes a session and all that it holds, with its children and companions, for good. A worker
    /// that is running one aborts its tools.
    pub async fn purge(&self, id: impl TryInto<SessionId, Error: Into<Error>>) -> Result<()> {
        self.shared.purge(&self.admit(id)?).await
    }

    /// What this runtime's catalogue and the model's provider say about a model, as `provider:name`.
    pub async fn describe(&self, tenant: &Tenant, model: &str) -> Result<crate::model::ModelInfo> {
        self.shared.admit_tenant(tenant)?;
        self.shared.describe(tenant, model).await
    }

    fn admit(&self, id: impl TryInto<SessionId, Error: Into<Error>>) -> Result<SessionId> {
        self.shared.admit(id.try_into().map_err(Into::into)?)
    }

    /// The entries that this runtime commits from now on, in any session, and the text that it streams.
    pub fn events(&self) -> Events {
        event::runtime_events(&self.shared)
    }

    /// Waits until no session that this runtime serves is due or held by any worker.
    ///
    /// Sessions that wait for a person, the host or a later time do not count. Those that the store
    /// cannot load or save are passed over, and the error of one is returned when the rest are done.
    ///
    /// An outage of the store is waited out while any session runs here, and otherwise for the length of a lease.
    pub async fn until_idle(&self) -> Result<()> {
        let (shared, mut was_busy, mut last_answer) = (&self.shared, true, Instant::now());
        loop {
            let (is_busy, trouble) = match self.look_for_work().await {
                Ok(found) => {
                    last_answer = Instant::now();
                    found
                }
                Err(error)
                    if error.kind().is_transient()
                        && (last_answer.elapsed() < shared.lease || shared.is_running_any()) =>
                {
                    (true, None)
                }
                Err(error) => return Err(error),
            };
            // A listing need not be a snapshot, so work that passes between sessions can slip past one.
            match (std::mem::replace(&mut was_busy, is_busy), is_busy) {
                (_, true) => shared.pause().await?,
                (true, false) => {}
                (false, false) => return trouble.map_or(Ok(()), Err),
            }
        }
    }

    /// Whether a session that it serves is due or held, and the error of any that the store cannot load or save.
    async fn look_for_work(&self) -> Result<(bool, Option<Error>)> {
        let (shared, mut trouble) = (&self.shared, None);
        shared.wake_misdated().await?;
        shared.adopt_teams().await?;
        let mut active = shared.rows(List { tenant: shared.tenant.clone(), active: true, ..List::new(256) });
        while let Some(row) = active.try_next().await? {
            if shared.serves(&row) && row.reader_version <= READER_VERSION {
                let Some(error) = shared.trouble_with(&row.session) else { return Ok((true, None)) };
                trouble = Some(error);
            }
        }
        Ok((false, trouble))
    }

    /// As [`shutdown_within`](Self::shutdown_within) 30 seconds.
    pub async fn shutdown(&self) {
        self.shutdown_within(Duration::from_secs(30)).await;
    }

    /// Lets running model requests and calls finish, starts no more, and hands every session over
    /// to the next worker. What still runs after `grace` is aborted, as by a crash.
    ///
    /// Event streams and waits then end. Sessions can still be read and sent to.
    pub async fn shutdown_within(&self, grace: Duration) {
        let shared = &self.shared;
        shared.draining.cancel();
        if tokio::time::timeout(grace, shared.runners.wait()).await.is_err() {
            shared.aborting.cancel();
            // Runners need the store to let go of their leases, and it may be down.
            let _ = tokio::time::timeout(Duration::from_secs(2), shared.runners.wait()).await;
        }
        shared.closed.cancel();
    }
}

impl fmt::Debug for Runtime {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Runtime").field("profiles", &self.shared.profiles.keys()).finish_non_exhaustive()
    }
}
