//! Exporting, restoring and erasing a whole tenant. After an error or a crash, the same call finishes the job.

use std::collections::BTreeSet;
use std::path::Path;

use futures::{Stream, TryStreamExt, stream};
use sha2::{Digest, Sha256};
use tokio::io::{AsyncBufReadExt, AsyncWriteExt};

use super::folder::{Contents, Folder, TEAM};
use super::restore::{Purpose, RESTORING, restore};
use super::transfer;
use crate::base::{Error, ErrorKind, Result, SessionId, Tenant, json};
use crate::runtime::{Link, RowSummary, Runtime, Shared, spans};
use crate::storage::{Charge, List, ReadCharges, SessionRow};

const USAGE: &str = "usage.jsonl";
const CHARGES_PAGE: usize = 1000;

impl Runtime {
    /// Writes all of a tenant into a folder of its own: an [export](Self::export) of each team, its promoted definitions
    /// and its usage. Another run writes only the teams that are new or have changed, and removes those that are gone.
    pub async fn export_tenant(&self, tenant: impl AsRef<str>, folder: impl AsRef<Path>) -> Result<()> {
        let (shared, tenant) = (&self.shared, self.admit_tenant(tenant)?);
        let folder = Folder::claim(folder.as_ref(), &tenant).await?;
        let (mut rows, mut teams) = (shared.rows(rows_of(&tenant)), BTreeSet::new());
        while let Some(row) = rows.try_next().await? {
            if row.pool == RESTORING || shared.is_exported_with_another(&row).await? {
                continue;
            }
            let name = shared.file_of_team(&row).await?;
            if !folder.has(&name).await? {
                let mut file = folder.begin().await?;
                transfer::export_team(&Link::new(shared, &row.session), &mut file).await?;
                folder.finish(file, &name).await?;
            }
            teams.insert(name);
        }
        let (mut file, mut pages) = (folder.begin().await?, shared.charges(&tenant));
        while let Some(page) = pages.try_next().await? {
            let lines: String = page.iter().map(|charge| json::to_text(charge) + "\n").collect();
            file.write_all(lines.as_bytes()).await.map_err(folder.fault())?;
        }
        folder.finish(file, USAGE).await?;
        folder.close(&Contents { tenant: tenant.clone(), teams }).await
    }

    /// Restores what [`export_tenant`](Self::export_tenant) wrote, under the same names, and gives the sessions that it
    /// left as they were because they exist. Teams with unfinished work are halted, as by [`restore`](Self::restore).
    pub async fn restore_tenant(&self, folder: impl AsRef<Path>) -> Result<Vec<SessionId>> {
        let (folder, mut existing) = (Folder(folder.as_ref().to_owned()), Vec::new());
        let Contents { tenant, teams } = folder.contents().await?;
        let tenant = self.admit_tenant(tenant)?;
        for name in &teams {
            let mut root = None;
            let rename = |id: SessionId| root.insert(SessionId { tenant: tenant.clone(), ..id }).clone();
            match restore(&self.shared, folder.open(name).await?, rename, Purpose::Restore).await {
                Err(error) if error.kind() == ErrorKind::Conflict => existing.extend(root),
                restored => _ = restored.map_err(|error| Error::new(error.kind(), name.clone()).because(error))?,
            }
        }
        let (mut lines, mut page) = (folder.open(USAGE).await?.lines(), Vec::new());
        while let Some(line) = lines.next_line().await.map_err(folder.fault())? {
            let damaged = |cause| Error::invalid(format!("{USAGE} has a line that is no charge")).because(cause);
            page.push(Charge { tenant: tenant.clone(), ..serde_json::from_str(&line).map_err(damaged)? });
            if page.len() == CHARGES_PAGE {
                self.shared.store.add_charges(std::mem::take(&mut page)).await?;
            }
        }
        self.shared.store.add_charges(page).await.map(|()| existing)
    }

    /// [Purges](Self::purge) every session of a tenant with its log, and then the tenant's usage, for good. Stop sending to
    /// it first. With a search index, call that one's `purge_tenant`, which calls this.
    pub async fn purge_tenant(&self, tenant: impl AsRef<str>) -> Result<()> {
        let (shared, tenant) = (&self.shared, self.admit_tenant(tenant)?);
        // A session that is running may make another meanwhile.
        while let rows = shared.store.list(rows_of(&tenant)).await?
            && !rows.is_empty()
        {
            for row in rows {
                // After the purge nothing would lead another run to its log.
                spans::erased(&row.session);
                shared.purge_one(&row.session).await?;
            }
        }
        shared.store.purge_charges(&tenant).await?;
        shared.store.wipe().await
    }
}

fn rows_of(tenant: &Tenant) -> List {
    List { tenant: Some(tenant.clone()), ..List::new(256) }
}

impl Shared {
    /// A tenant's ledger, a page at a time.
    pub(super) fn charges(&self, tenant: &Tenant) -> impl Stream<Item = Result<Vec<Charge>>> + Send + Unpin {
        Box::pin(stream::try_unfold(Some(ReadCharges::new(tenant.clone(), CHARGES_PAGE)), move |request| async move {
            let Some(request) = request else { return Ok(None) };
            let page = self.store.charges(request.clone()).await?;
            let last = page.last().filter(|_| page.len() == request.limit);
            let next = last.map(|last| ReadCharges { after: Some((last.at, last.id)), ..request });
            Ok(Some((page, next)))
        }))
    }

    /// Whether a session above this one exists.
    async fn is_exported_with_another(&self, row: &SessionRow) -> Result<bool> {
        for ancestor in RowSummary::of(row)?.lineage.ancestors {
            if self.member(&row.session.beside(&ancestor.key)).await?.is_some() {
                return Ok(true);
            }
        }
        Ok(false)
    }

    /// A name that changes whenever the team does.
    async fn file_of_team(&self, root: &SessionRow) -> Result<String> {
        let (key, mut digest) = (&root.session.key, Sha256::new());
        let mut rows = self.rows_after(&root.session).await?;
        rows.retain(|row| RowSummary::of(row).is_ok_and(|summary| summary.lineage.is_below(key)));
        for row in [root].into_iter().chain(&rows) {
            digest.update(format!("{} {} {}\n", row.incarnation, row.head, row.mail));
        }
        Ok(format!("{TEAM}{:.32}.jsonl", format!("{:x}", digest.finalize())))
    }
}
