//! Keeps the index up with the store: first passages, which are quick, and then vectors.
//!
//! The index holds all of the indexer's state, and each write names the state that it builds on.
//! So any number of indexers can race, and any can die at any moment.

mod cursor;
mod passages;
mod vectors;

use std::{
    collections::{HashMap, HashSet},
    sync::Arc,
    time::Duration,
};

use buffaly_core::{
    Result, Runtime, Tenant,
    search::{Volume, Volumes},
    store::Listed,
};
use tokio::time::Instant;

use crate::{Caveat, SemDb, Sessions, semdb::Parts, sessions};

const SWEEP_PAUSE: Duration = Duration::from_secs(2);
const FAILURE_PAUSE: Duration = Duration::from_secs(30);
/// A sweep stops embedding after this long, so that a backlog never holds up a redaction.
const EMBEDDING_SLICE: Duration = Duration::from_secs(10);

/// How far a run of indexing has come. What was done before the run is not counted.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Progress {
    /// Entries are made searchable by keyword.
    #[non_exhaustive]
    Reading {
        /// The entries read.
        done: u64,
        /// The entries to read in all.
        total: u64,
    },
    /// Passages are given vectors.
    #[non_exhaustive]
    Embedding {
        /// The passages embedded.
        done: u64,
        /// The passages to embed in all.
        total: u64,
    },
}

impl SemDb {
    /// Indexes and embeds all that these sessions have added, and erases what was redacted or purged.
    /// Gives what could not be done. It is safe to drop, and the next update goes on from there.
    pub async fn update(&self, sessions: &Sessions) -> Result<Vec<Caveat>> {
        let (mut volumes, mut caveats) = self.parts.tidy(sessions).await?;
        caveats.extend(self.parts.embed(&mut volumes, None).await?);
        Ok(caveats)
    }

    /// The first part of [`update`](Self::update), which needs no embedder. After a redaction or a
    /// purge, it erases the index's copy at once rather than at the indexer's next round.
    pub async fn update_keywords(&self, sessions: &Sessions) -> Result<Vec<Caveat>> {
        Ok(self.parts.tidy(sessions).await?.1)
    }

    /// [Erases a tenant](Runtime::purge_tenant) from the runtime's store and logs, and then from the index. After an
    /// error or a crash, calling it again finishes the job.
    pub async fn purge_tenant(&self, runtime: &Runtime, tenant: impl AsRef<str>) -> Result<()> {
        runtime.purge_tenant(&tenant).await?;
        self.update_keywords(&Sessions::all(&Tenant::new(tenant)?)).await.map(drop)
    }

    /// Forgets these sessions, and [updates](Self::update) them from their first entries.
    pub async fn rebuild(&self, sessions: &Sessions) -> Result<Vec<Caveat>> {
        for volume in self.parts.volumes_of(&sessions.list(&self.parts.source).await?).await? {
            self.parts.index.remove(volume.id).await?;
        }
        self.update(sessions).await
    }
}

pub(crate) async fn run(parts: Arc<Parts>) {
    let (mut pause, mut reported) = (SWEEP_PAUSE, HashSet::new());
    loop {
        tokio::time::sleep(pause).await;
        let (next, troubles) = parts.sweep().await.unwrap_or_else(|error| (FAILURE_PAUSE, [error.to_string()].into()));
        for trouble in troubles.difference(&reported) {
            tracing::warn!(trouble, "indexing fell short");
        }
        (pause, reported) = (next, troubles);
    }
}

impl Parts {
    /// One round over all sessions. Gives the pause before the next, and what went wrong.
    async fn sweep(&self) -> Result<(Duration, HashSet<String>)> {
        let (started, mut request) = (Instant::now(), Volumes::default());
        request.tenant = self.tenant.clone();
        // Volumes come first: one whose session a later listing lacks was purged for certain.
        let volumes = self.index.volumes(request).await?;
        let listed = sessions::list(&self.source, self.tenant.as_ref(), "").await?;
        // However many sessions there are, looking for work takes a twentieth of the time at most.
        let pause = SWEEP_PAUSE.max(started.elapsed() * 20);
        let volumes = self.remove_unlisted(volumes, &listed).await?;
        let (mut volumes, mut caveats) = self.read_all(&listed, volumes, None).await?;
        caveats.extend(self.embed(&mut volumes, Instant::now().checked_add(EMBEDDING_SLICE)).await?);
        let backlog = caveats.pop_if(|caveat| matches!(caveat, Caveat::Unembedded(_)));
        Ok((backlog.map_or(pause, |_| Duration::ZERO), caveats.iter().map(ToString::to_string).collect()))
    }

    async fn tidy(&self, sessions: &Sessions) -> Result<(Vec<Volume>, Vec<Caveat>)> {
        let mut request = Volumes::default();
        request.tenant = Some(sessions.tenant.clone());
        let mut volumes = self.index.volumes(request).await?;
        volumes.retain(|volume| sessions.may_include(&volume.session.key));
        let keys = volumes.iter().map(|volume| volume.session.key.clone());
        let listed = sessions.list(&self.source).await?;
        let known: HashSet<_> = listed.iter().map(|listed| &listed.session.key).collect();
        let mut alive =
            Sessions::named(&sessions.tenant, keys.filter(|key| !known.contains(key))).list(&self.source).await?;
        alive.extend_from_slice(&listed);
        let volumes = self.remove_unlisted(volumes, &alive).await?;
        self.read_all(&listed, volumes, None).await
    }

    async fn remove_unlisted(&self, volumes: Vec<Volume>, listed: &[Listed]) -> Result<Vec<Volume>> {
        let known: HashSet<_> = listed.iter().map(|listed| &listed.session).collect();
        let (kept, purged): (Vec<_>, _) = volumes.into_iter().partition(|volume| known.contains(&volume.session));
        for volume in purged {
            self.index.remove(volume.id).await?;
        }
        Ok(kept)
    }

    /// The volumes of some sessions of one tenant.
    pub(crate) async fn volumes_of(&self, listed: &[Listed]) -> Result<Vec<Volume>> {
        let Some(first) = listed.first() else { return Ok(Vec::new()) };
        let mut request = Volumes::default();
        request.tenant = Some(first.session.tenant.clone());
        request.keys = Some(listed.iter().map(|listed| listed.session.key.clone()).collect());
        self.index.volumes(request).await
    }

    /// Brings each session's passages up to date, in order, and gives the volumes that then are.
    /// The deadline does not hold for the first session.
    pub(crate) async fn read_all(
        &self,
        listed: &[Listed],
        volumes: Vec<Volume>,
        deadline: Option<Instant>,
    ) -> Result<(Vec<Volume>, Vec<Caveat>)> {
        let mut volumes: HashMap<_, _> = volumes.into_iter().map(|volume| (volume.session.clone(), volume)).collect();
        let (mut current, mut caveats, mut behind) = (Vec::new(), Vec::new(), Vec::new());
        for (place, listed) in listed.iter().enumerate() {
            let volume = volumes.remove(&listed.session);
            match (cursor::unread(listed, volume.as_ref()), volume) {
                (Err(error), _) => caveats.push(Caveat::Unreadable(error)),
                (Ok(0), volume) => current.extend(volume),
                (Ok(entries), _) => behind.push((listed, entries, deadline.filter(|_| place > 0))),
            }
        }
        let (mut done, total, mut unindexed) = (0, behind.iter().map(|(_, entries, _)| entries).sum(), 0);
        for (listed, entries, deadline) in behind {
            let report = |left: u64| {
                (self.listener)(Progress::Reading { done: done + entries.saturating_sub(left), total });
            };
            match self.read(&listed.session, deadline, &report).await? {
                passages::End::Current(volume) => current.push(volume),
                passages::End::Late => unindexed += 1,
                passages::End::Unreadable(error) => caveats.push(Caveat::Unreadable(error)),
                passages::End::Purged => {}
            }
            done += entries;
        }
        caveats.extend((unindexed > 0).then_some(Caveat::Unindexed(unindexed)));
        Ok((current, caveats))
    }
}

fn has_passed(deadline: Option<Instant>) -> bool {
    deadline.is_some_and(|deadline| Instant::now() >= deadline)
}
