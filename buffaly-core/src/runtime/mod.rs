//! The runtime: it opens sessions, and runs those that have work.
//!
//! The `worker` claims due sessions, and gives each a runner, which feeds its machine, commits what that decides, and
//! starts tasks. A host's `client` handle holds a `link`, which reads from the store and writes by mail.

mod builder;
pub mod chat;
pub(crate) mod client;
mod data;
pub mod event;
mod link;
mod load;
mod metrics;
mod pool;
mod providers;
pub mod replay;
mod roster;
mod shared;
mod spans;
mod summary;
mod team;
mod traces;
mod troubles;
mod worker;

use std::{sync::Arc, time::Duration};

pub use builder::{RuntimeBuilder, Serve};
use client::Handle;
pub use client::{Listed, Listing, Session, StoreReader, UsageReport};
pub use data::{Copied, copy};
use data::{Purpose, restore, transfer};
use event::{EventBus, Events};
pub(crate) use link::Link;
use load::{INBOX_PAGE, View};
use providers::Providers;
use roster::Roster;
pub(crate) use shared::Shared;
pub(crate) use summary::RowSummary;
use summary::seen_from_outside;
use tokio::io::{AsyncBufRead, AsyncWrite};
use tokio_util::sync::DropGuard;
use troubles::Troubles;

use crate::base::{Error, ErrorKind, Result, SessionId, Tenant};
use crate::model::ModelInfo;
use crate::plugin::SessionInfo;
use crate::record::Binding;
use crate::record::entry::SessionCreated;
use crate::storage::{List, Store};

/// Opens sessions and runs them. Clones share one worker.
///
/// Call [`shutdown`](Self::shutdown) before the process ends. Dropping the last clone and the last
/// session instead is as safe as a crash: running calls are aborted, and the next worker recovers.
#[derive(Clone, derive_more::Debug)]
#[debug("Runtime {{ profiles: {:?}, .. }}", self.shared.roster.profiles.keys())]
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
        let summary = RowSummary::of(&row)?;
        if summary.profile != profile {
            let message = format!("session {id} has the profile {:?}, not {profile:?}", summary.profile);
            return Err(Error::new(ErrorKind::Conflict, message));
        }
        Handle::open(self, id, &summary).await
    }

    async fn create(&self, id: &SessionId, profile: &str) -> Result<()> {
        self.shared.check_profile(profile, self.pool.as_deref())?;
        self.shared.roster.check_unreserved(id)?;
        let hidden = self.shared.roster.profiles.get(profile).is_some_and(|known| known.hidden);
        let created = SessionCreated { hidden, binding: self.binding.clone(), ..SessionCreated::root(profile) };
        self.shared.create(id, &pool::stored(profile, self.pool.as_deref(), &self.binding), created).await
    }

    /// Finds a session that exists, whatever its profile. It is [`NotFound`](ErrorKind::NotFound) if none does.
    pub async fn find(&self, id: impl TryInto<SessionId, Error: Into<Error>>) -> Result<Arc<dyn Session>> {
        let id = self.admit(id)?;
        let summary = RowSummary::of(&self.shared.row(&id).await?)?;
        Handle::open(self, id, &summary).await
    }

    /// A session as a listing shows it, which is cheaper than its status. It is [`NotFound`](ErrorKind::NotFound) if
    /// the session does not exist.
    pub async fn info(&self, id: impl TryInto<SessionId, Error: Into<Error>>) -> Result<SessionInfo> {
        let row = self.shared.row(&self.admit(id)?).await?;
        Ok(RowSummary::of(&row)?.into_info(row))
    }

    /// A tenant's sessions in order of key, hidden ones included. The tenant is a [`Tenant`] or its name.
    pub fn sessions(&self, tenant: impl AsRef<str>) -> Listing {
        match self.admit_tenant(tenant) {
            Ok(tenant) => Listing::of(&self.shared, Some(tenant)),
            Err(refusal) => Listing::refused(refusal),
        }
    }

    /// Those of a tenant's [sessions](Self::sessions) whose keys sort after this one, as bytes. Give the last key of a
    /// page for the next, or a prefix to begin with the keys that extend it.
    pub fn sessions_after(&self, last: &SessionId) -> Listing {
        let request = List { tenant: Some(last.tenant.clone()), after: Some(last.clone()), ..List::new(256) };
        match self.shared.admit_tenant(&last.tenant) {
            Ok(()) => Listing::matching(&self.shared, request),
            Err(refusal) => Listing::refused(refusal),
        }
    }

    /// The sessions of every tenant that this runtime may act for, in order of tenant and then key.
    pub fn all_sessions(&self) -> Listing {
        Listing::of(&self.shared, self.shared.settings.tenant.clone())
    }

    /// Those of [all sessions](Self::all_sessions) that are due or held by a worker, whoever may run them.
    pub fn active_sessions(&self) -> Listing {
        Listing::matching(
            &self.shared,
            List { tenant: self.shared.settings.tenant.clone(), active: true, ..List::new(256) },
        )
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

    /// Deletes a session and all that it holds, with its children and companions, for good. A worker
    /// that is running one aborts its tools.
    pub async fn purge(&self, id: impl TryInto<SessionId, Error: Into<Error>>) -> Result<()> {
        self.shared.purge(&self.admit(id)?).await
    }

    /// What this runtime's catalogue and the model's provider say about a model, as `provider:name`.
    pub async fn describe(&self, tenant: &Tenant, model: &str) -> Result<ModelInfo> {
        self.shared.admit_tenant(tenant)?;
        self.shared.providers.describe(tenant, model).await
    }

    fn admit(&self, id: impl TryInto<SessionId, Error: Into<Error>>) -> Result<SessionId> {
        self.shared.admit(id.try_into().map_err(Into::into)?)
    }

    /// Its event bus.
    pub fn event_bus(&self) -> EventBus {
        EventBus(Arc::clone(&self.shared))
    }

    /// Short for [`EventBus::subscribe`].
    pub fn events(&self) -> Events {
        self.event_bus().subscribe()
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
        shared.shutdown.draining.cancel();
        if tokio::time::timeout(grace, shared.shutdown.runners.wait()).await.is_err() {
            shared.shutdown.aborting.cancel();
            // Runners need the store to let go of their leases, and it may be down.
            let _ = tokio::time::timeout(Duration::from_secs(2), shared.shutdown.runners.wait()).await;
        }
        shared.shutdown.closed.cancel();
    }
}
