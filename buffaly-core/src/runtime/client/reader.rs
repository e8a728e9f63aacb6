//! Reading a store's sessions without a runtime.

use std::sync::Arc;

use crate::base::{Clock, Error, ErrorKind, Result, SessionId, SessionKey, Tenant};
use crate::plugin::{Meter, SessionInfo};
use crate::record::entry::ValueRef;
use crate::record::{Timeline, timeline};
use crate::runtime::RowSummary;
use crate::runtime::data::RESTORING;
use crate::storage::{Bytes, Charge, Incarnation, List, SessionRow, Store};

/// A view of every session in a store, for an indexer. It reaches all tenants, and writes only to the ledger.
#[derive(Clone, derive_more::Debug)]
#[debug("StoreReader {{ .. }}")]
pub struct StoreReader(Arc<dyn Store>);

/// A session as a [`StoreReader`] lists it.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Listed {
    /// The session.
    pub session: SessionId,
    /// Tells it from an earlier one of the same name.
    pub incarnation: Incarnation,
    /// What is known of it, or why it cannot be read: it is damaged, half restored, or of a newer release.
    pub info: Result<SessionInfo>,
}

impl StoreReader {
    /// A view of this store.
    pub fn new(store: impl Store) -> Self {
        Self(Arc::new(store))
    }

    /// A page of sessions, as [`Store::list`] gives it.
    pub async fn list(&self, request: List) -> Result<Vec<Listed>> {
        let list =
            |row: SessionRow| Listed { session: row.session.clone(), incarnation: row.incarnation, info: info(row) };
        Ok(self.0.list(request).await?.into_iter().map(list).collect())
    }

    /// A session's timeline, which is empty if the session does not exist.
    pub fn timeline(&self, session: &SessionId) -> Arc<dyn Timeline> {
        timeline::open(&self.0, session)
    }

    /// Does some work, and charges what that [counts](crate::count_usage) to a tenant, and perhaps to one of its sessions.
    /// With none, work that a session of the tenant is doing stays that session's.
    pub async fn charging<T>(&self, tenant: &Tenant, session: Option<&SessionKey>, work: impl Future<Output = T>) -> T {
        if session.is_none() && Meter::current().is_some_and(|meter| meter.tenant == *tenant) {
            return work.await;
        }
        let key = session.map_or("", SessionKey::as_str);
        let meter = Meter::new(tenant.clone(), key, key, Clock::default());
        let (done, charges) = (meter.clone().over(work).await, meter.take());
        if !charges.is_empty()
            && let Err(error) = self.add_charges(charges, session.map(|key| (tenant, key))).await
        {
            tracing::warn!(%error, %tenant, "usage could not be entered in the ledger");
        }
        done
    }

    async fn add_charges(&self, mut charges: Vec<Charge>, session: Option<(&Tenant, &SessionKey)>) -> Result<()> {
        if let Some((tenant, key)) = session {
            // Its whole tenant may have been erased meanwhile.
            let id = SessionId { tenant: tenant.clone(), key: key.clone() };
            let Some(row) = self.0.list(List::one(id)).await?.pop() else { return Ok(()) };
            if let Some(root) = RowSummary::of(&row)?.lineage.root() {
                charges.iter_mut().for_each(|charge| charge.labels.team = root.to_string());
            }
        }
        self.0.add_charges(charges).await
    }

    /// Content that is stored apart from its entry, unless it has been erased.
    pub async fn content(&self, session: &SessionId, content: &ValueRef) -> Result<Option<Bytes>> {
        self.0.get(session, &content.value).await
    }
}

fn info(row: SessionRow) -> Result<SessionInfo> {
    row.check_version()?;
    let session = &row.session;
    if row.pool == RESTORING {
        return Err(Error::new(ErrorKind::Conflict, format!("session {session} is being restored")));
    }
    Ok(RowSummary::of(&row)?.into_info(row))
}
