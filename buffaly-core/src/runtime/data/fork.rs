//! Copying a session as one of its turns left it.

use std::sync::Arc;

use futures::TryStreamExt;

use super::copy;
use super::restore::Purpose;
use crate::base::{Error, ErrorKind, Result, SessionId, TurnKey};
use crate::record::Relation;
use crate::record::entry::{Body, SessionForked};
use crate::runtime::client::Session;
use crate::runtime::{Link, RowSummary, Runtime};

impl Runtime {
    /// Copies a session as one of its turns left it, with the host's edits before the next, into a new
    /// session that shares nothing with it.
    pub async fn fork(
        &self,
        source: impl TryInto<SessionId, Error: Into<Error>>,
        after: TurnKey,
        copy: impl TryInto<SessionId, Error: Into<Error>>,
    ) -> Result<Arc<dyn Session>> {
        let (source, copy) = (Link::new(&self.shared, &self.admit(source)?), self.admit(copy)?);
        if RowSummary::of(&self.shared.row(source.id()).await?)?.lineage.is(Relation::Companion) {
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
}
