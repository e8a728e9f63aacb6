//! What a team has spent, and whether its budgets allow more.
//!
//! A session's row has what it has spent and who else is below it, both as of one commit. So adding
//! up the rows counts everything once, with no mail and no transaction across sessions.

use std::collections::HashSet;

use futures::TryStreamExt;

use crate::base::{Error, ErrorKind, Result, SessionId, Timestamp};
use crate::model::ModelInfo;
use crate::plugin::Scope;
use crate::record::entry::BudgetSet;
use crate::record::{Budget, Recent, Request, Spent};
use crate::runtime::{RowSummary, Shared};
use crate::storage::{List, SessionRow, SumUsage};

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

    /// What a session's parent must keep of it when it leaves the team.
    pub(crate) async fn farewell(&self, session: &SessionId) -> Result<Request> {
        let team = self.tree(session).await?;
        let spent = team.iter().fold(Spent::default(), |total, (_, summary)| total + summary.spent);
        let recent = Recent::sum(team.iter().filter_map(|(_, summary)| summary.recent));
        Ok(Request::Gone { child: session.key.clone(), spent, recent })
    }

    /// The budgets of a session, of those above it and of its tenant, as they stand.
    pub(crate) async fn budgets(&self, scope: &Scope) -> Result<Vec<Standing>> {
        let (session, now, mut standings) = (scope.session(), self.clock.now(), Vec::new());
        let above = scope.lineage.ancestors.iter().map(|ancestor| session.beside(&ancestor.key));
        for owner in above.chain([session.clone()]) {
            let Some(set) = self.summary(&owner).await?.and_then(|summary| summary.budget) else { continue };
            let team = self.tree(&owner).await?;
            standings.push(Standing {
                owner: format!("session {owner}"),
                budget: set.budget,
                spent: counted(&set, team.iter().map(|(_, summary)| (summary.spent, summary.recent)), now),
                reserved: team.iter().fold(Spent::default(), |all, (row, its)| all + reserved(row, its, session)),
                is_shared: team.len() > 1,
            });
        }
        for budget in &scope.own.tenant_budgets {
            standings.push(self.tenants_standing(session, *budget, now).await?);
        }
        Ok(standings)
    }

    async fn tenants_standing(&self, session: &SessionId, budget: Budget, now: Timestamp) -> Result<Standing> {
        let (tenant, mut under_way) = (Some(session.tenant.clone()), Spent::default());
        // The ledger is read second, so that a request which ends meanwhile counts twice and not never.
        let mut active = self.rows(List { tenant: tenant.clone(), active: true, ..List::new(256) });
        while let Some(row) = active.try_next().await? {
            under_way = under_way + RowSummary::of(&row).map(|its| reserved(&row, &its, session)).unwrap_or_default();
        }
        let mut request = SumUsage::new(tenant);
        request.from = budget.period.map_or(request.from, |period| period.around(now).start);
        let counts = self.store.usage(request).await?.pop().map(|total| total.counts).unwrap_or_default();
        let spent = Spent { tokens: counts.tokens(), microdollars: counts.microdollars, turns: counts.turns };
        let owner = format!("the tenant \"{}\"", session.tenant);
        Ok(Standing { owner, budget, spent, reserved: under_way, is_shared: true })
    }
}

/// What another session's request that is under way may cost. A worker that has died makes no more of its own.
fn reserved(row: &SessionRow, summary: &RowSummary, asking: &SessionId) -> Spent {
    if row.leased && row.session != *asking { summary.reserved } else { Spent::default() }
}

/// What counts against a budget, of what each session of its team has spent in its life and lately.
pub(crate) fn counted(set: &BudgetSet, team: impl Iterator<Item = (Spent, Option<Recent>)>, now: Timestamp) -> Spent {
    match set.budget.period {
        Some(period) => {
            Recent::sum(team.filter_map(|(_, recent)| recent)).map(|all| all.within(period, now)).unwrap_or_default()
        }
        None => team.fold(Spent::default(), |total, (spent, _)| total + spent) - set.before,
    }
}

/// One budget, and what has gone against it.
pub(crate) struct Standing {
    /// Such as `session Client B`.
    pub(crate) owner: String,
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
                "{} has a budget in dollars, but the prices of {model} are unknown; add them to the catalogue",
                self.owner
            )));
        }
        Ok(())
    }
}
