//! What a team has spent, and whether its budgets allow more.
//!
//! A session's row has what it has spent and who else is below it, both as of one commit. So adding
//! up the rows counts everything once, with no mail and no transaction across sessions.

use std::collections::HashSet;

use crate::base::{Error, ErrorKind, Result, SessionId};
use crate::model::ModelInfo;
use crate::record::{Budget, Lineage, Spent};
use crate::runtime::{RowSummary, Shared};
use crate::storage::{List, SessionRow};

impl Shared {
    /// A session and the members of its team below it, as far as they exist, each after its parent.
    pub(crate) async fn tree(&self, top: &SessionId) -> Result<Vec<(SessionRow, RowSummary)>> {
        let mut found = Vec::from_iter(self.member(top).await?);
        let (mut seen, mut next) = (HashSet::from([top.key.clone()]), 0);
        while let Some((parent, members)) =
            found.get(next).map(|(row, summary)| (row.session.key.clone(), summary.members.clone()))
        {
            for key in members.into_iter().filter(|key| seen.insert(key.clone())).collect::<Vec<_>>() {
                let member = self.member(&top.beside(&key)).await?;
                found.extend(member.filter(|(_, summary)| summary.lineage.parent() == Some(&parent)));
            }
            next += 1;
        }
        Ok(found)
    }

    /// Another session of a team, unless that is gone or damaged, which must not harm the rest.
    pub(crate) async fn member(&self, id: &SessionId) -> Result<Option<(SessionRow, RowSummary)>> {
        match self.store.list(List::one(id.clone())).await {
            Err(error) if error.kind() == ErrorKind::Corrupt => Ok(None),
            rows => Ok(rows?.pop().and_then(|row| RowSummary::of(&row).ok().map(|summary| (row, summary)))),
        }
    }

    pub(crate) async fn summary(&self, id: &SessionId) -> Result<Option<RowSummary>> {
        Ok(self.member(id).await?.map(|(_, summary)| summary))
    }

    pub(crate) async fn spent_by(&self, session: &SessionId) -> Result<Spent> {
        Ok(self.tree(session).await?.iter().fold(Spent::default(), |total, (_, summary)| total + summary.spent))
    }

    /// The budgets of a session and of those above it, as they stand.
    pub(crate) async fn budgets(&self, session: &SessionId, lineage: &Lineage) -> Result<Vec<Standing>> {
        let mut standings = Vec::new();
        for owner in lineage.ancestors.iter().map(|ancestor| session.beside(&ancestor.key)).chain([session.clone()]) {
            let Some(set) = self.summary(&owner).await?.and_then(|summary| summary.budget) else { continue };
            let (team, mut spent, mut reserved) = (self.tree(&owner).await?, Spent::default(), Spent::default());
            for (row, summary) in &team {
                spent = spent + summary.spent;
                // A worker that has died makes no more of its request.
                if row.leased && row.session != *session {
                    reserved = reserved + summary.reserved;
                }
            }
            let is_shared = team.len() > 1;
            standings.push(Standing { owner, budget: set.budget, spent: spent - set.before, reserved, is_shared });
        }
        Ok(standings)
    }
}

/// One budget, and what has gone against it.
pub(crate) struct Standing {
    pub(crate) owner: SessionId,
    pub(crate) budget: Budget,
    pub(crate) spent: Spent,
    /// By the requests of other sessions that are under way.
    pub(crate) reserved: Spent,
    pub(crate) is_shared: bool,
}

impl Standing {
    pub(crate) fn check_prices(&self, model: &str, info: &ModelInfo) -> Result<()> {
        if self.budget.microdollars.is_some() && info.prices.is_none() {
            return Err(Error::invalid(format!(
                "session {} has a budget in dollars, but the prices of {model} are unknown; add them to the catalogue",
                self.owner
            )));
        }
        Ok(())
    }
}
