//! Reading a store's sessions without a runtime.

use std::sync::Arc;

use crate::base::{Error, ErrorKind, Result, SessionId};
use crate::plugin::SessionInfo;
use crate::record::entry::ValueRef;
use crate::record::{Timeline, timeline};
use crate::runtime::RowSummary;
use crate::runtime::data::RESTORING;
use crate::storage::{Bytes, Incarnation, List, SessionRow, Store};

/// A read-only view of every session in a store, for an indexer. It reaches all tenants.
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
