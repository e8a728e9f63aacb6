//! Deleting a session with its team.

use futures::TryStreamExt;

use crate::base::{Result, SessionId, lock};
use crate::record::Request;
use crate::runtime::team::unless_gone;
use crate::runtime::{RowSummary, Shared, spans};
use crate::storage::{List, SessionRow};

impl Shared {
    /// Deletes a session with all below it. It goes last, so that purging again finishes an interrupted purge.
    pub(crate) async fn purge(&self, id: &SessionId) -> Result<()> {
        if let Some((row, summary)) = self.member(id).await?
            && let Some(parent) = summary.lineage.parent()
        {
            let alone = Request::Gone { child: id.key.clone(), spent: summary.spent, recent: summary.recent };
            let request = self.farewell(id).await.unwrap_or(alone);
            unless_gone(self.post(&id.beside(parent), format!("gone/{}", row.incarnation), request, None).await)?;
        }
        self.purge_below(id).await?;
        self.purge_one(id).await?;
        // It may have made another meanwhile.
        self.purge_below(id).await?;
        self.store.wipe().await
    }

    async fn purge_below(&self, id: &SessionId) -> Result<()> {
        for row in self.rows_after(id).await? {
            if RowSummary::of(&row).is_ok_and(|summary| summary.lineage.is_below(&id.key)) {
                self.purge_one(&row.session).await?;
            }
        }
        Ok(())
    }

    /// The rows whose keys begin with this session's, as those of all sessions below it do.
    pub(super) async fn rows_after(&self, id: &SessionId) -> Result<Vec<SessionRow>> {
        let rows = self.rows(List { tenant: Some(id.tenant.clone()), after: Some(id.clone()), ..List::new(64) });
        let is_near = |row: &SessionRow| std::future::ready(Ok(row.session.key.as_str().starts_with(id.key.as_str())));
        rows.try_take_while(is_near).try_collect().await
    }

    pub(super) async fn purge_one(&self, id: &SessionId) -> Result<()> {
        self.store.purge(id).await?;
        lock(&self.opened).adopted.remove(id);
        if let Some(runner) = lock(&self.leases.runners).remove(id) {
            runner.lost.cancel();
        }
        spans::erased(id);
        Ok(())
    }
}
