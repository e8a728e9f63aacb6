//! Which sessions a runtime runs under [`Serve::Opened`].

use std::collections::{BTreeMap, BTreeSet};
use std::sync::{Arc, Weak};

use futures::{StreamExt, TryStreamExt, stream};

use crate::base::{Result, SessionId, lock};
use crate::plugin::SessionState;
use crate::runtime::{RowSummary, Serve, Shared};
use crate::storage::{List, SessionRow};

/// The most sessions that are asked about by name at once.
const BY_NAME: usize = 64;

/// What the handles of one session share.
pub(crate) struct Interest(Weak<Shared>);

/// The worker may be waiting for the store to change, and can now forget the session.
impl Drop for Interest {
    fn drop(&mut self) {
        if let Some(shared) = self.0.upgrade() {
            shared.leases.wake.notify_one();
        }
    }
}

#[derive(Default)]
pub(crate) struct Opened {
    roots: BTreeMap<SessionId, Weak<Interest>>,
    /// The children and companions of those.
    pub(crate) adopted: BTreeSet<SessionId>,
}

impl Opened {
    pub(crate) fn contains(&self, session: &SessionId) -> bool {
        self.roots.contains_key(session) || self.adopted.contains(session)
    }
}

impl Shared {
    /// Runs a session until the result is dropped and its team has come to rest.
    pub(crate) fn open(self: &Arc<Self>, session: SessionId) -> Option<Arc<Interest>> {
        (self.settings.serve == Serve::Opened).then(|| {
            let roots = &mut lock(&self.opened).roots;
            let interest =
                roots.get(&session).and_then(Weak::upgrade).unwrap_or_else(|| Arc::new(Interest(Arc::downgrade(self))));
            roots.insert(session, Arc::downgrade(&interest));
            self.leases.wake.notify_one();
            interest
        })
    }

    /// Runs a session because it runs the one above.
    pub(crate) fn adopt(&self, session: &SessionId) {
        if self.settings.serve == Serve::Opened && lock(&self.opened).adopted.insert(session.clone()) {
            self.leases.wake.notify_one();
        }
    }

    /// The sessions to try to claim. With more than a few, it is cheaper to ask the store what is due.
    pub(super) async fn maybe_due(&self) -> Result<Vec<SessionId>> {
        {
            let Opened { roots, adopted } = &*lock(&self.opened);
            let all = roots.keys().chain(adopted.iter().filter(|session| !roots.contains_key(session)));
            let free: Vec<_> = all.filter(|session| self.leases.token(session).is_none()).take(BY_NAME + 1).collect();
            if free.len() <= BY_NAME {
                return Ok(free.into_iter().cloned().collect());
            }
        }
        let active = self.rows(List { tenant: self.settings.tenant.clone(), active: true, ..List::new(256) });
        let is_due = |row: &SessionRow| !row.leased && self.leases.token(&row.session).is_none() && self.serves(row);
        active.try_filter(|row| std::future::ready(is_due(row))).map_ok(|row| row.session).try_collect().await
    }

    /// Brings the adopted sessions in line with the teams of those opened, which other workers change
    /// too, and forgets the teams that are done with.
    pub(crate) async fn adopt_teams(&self) -> Result<()> {
        let (roots, mut former) = {
            let opened = &lock(&self.opened);
            (opened.roots.clone(), opened.adopted.clone())
        };
        let mut teams = stream::iter(roots).map(|(root, interest)| self.review_team(root, interest)).buffered(BY_NAME);
        while let Some(members) = teams.try_next().await? {
            for member in members {
                former.remove(&member);
                self.adopt(&member);
            }
        }
        lock(&self.opened).adopted.retain(|session| !former.contains(session));
        Ok(())
    }

    /// The sessions below a root, or none if the root can be forgotten.
    async fn review_team(&self, root: SessionId, interest: Weak<Interest>) -> Result<Vec<SessionId>> {
        let is_dropped = interest.strong_count() == 0;
        let team = self.tree(&root).await?;
        if is_dropped && self.is_at_rest(&root, &team).await? {
            let roots = &mut lock(&self.opened).roots;
            // It may have been opened again meanwhile.
            if roots.get(&root).is_some_and(|current| current.ptr_eq(&interest)) {
                roots.remove(&root);
                return Ok(Vec::new());
            }
        }
        Ok(team.into_iter().skip(1).map(|(row, _)| row.session).collect())
    }

    async fn is_at_rest(&self, root: &SessionId, team: &[(SessionRow, RowSummary)]) -> Result<bool> {
        for (row, summary) in team {
            let active = List { active: true, ..List::one(row.session.clone()) };
            let has_plans = summary.state == SessionState::Waiting || summary.has_schedules;
            if row.leased || has_plans || !self.store.list(active).await?.is_empty() {
                return Ok(false);
            }
        }
        // Work that passed between members while they were looked at has moved its sender's head.
        Ok(self.tree(root).await?.iter().map(|(row, _)| row).eq(team.iter().map(|(row, _)| row)))
    }
}
