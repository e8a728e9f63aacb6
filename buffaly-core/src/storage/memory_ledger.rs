//! The ledger of the store in memory.

use std::collections::{BTreeMap, btree_map::Entry};
use std::ops::{Bound, Range};

use super::{Charge, ChargeId, Counts, DaySplit, Labels, ReadCharges, SumLevel, SumUsage, Total};
use crate::base::Tenant;

#[derive(Debug, Default)]
pub(super) struct MemoryLedger(BTreeMap<Tenant, Account>);

#[derive(Debug, Default)]
struct Account {
    /// By time. `None` is before every id, and is only a bound for ranges.
    charges: BTreeMap<(i64, Option<ChargeId>), Charge>,
    /// By day and model, which is all that a budget needs.
    sums: BTreeMap<(i64, String), Counts>,
}

impl MemoryLedger {
    pub(super) fn add(&mut self, charges: Vec<Charge>) {
        for charge in charges {
            let (account, at) = (self.0.entry(charge.tenant.clone()).or_default(), charge.at.unix_millis());
            if let Entry::Vacant(place) = account.charges.entry((at, Some(charge.id))) {
                *account.sums.entry((DaySplit::day_of(at), charge.labels.model.clone())).or_default() += charge.counts;
                place.insert(charge);
            }
        }
    }

    pub(super) fn usage(&self, request: &SumUsage) -> Vec<Total> {
        let accounts = match &request.tenant {
            Some(tenant) => self.0.range(tenant..=tenant),
            None => self.0.range::<Tenant, _>(..),
        };
        let totals = accounts.flat_map(|(tenant, account)| {
            account.usage(request).into_iter().map(|(labels, counts)| Total::new(tenant.clone(), labels, counts))
        });
        totals.collect()
    }

    pub(super) fn page(&self, request: &ReadCharges) -> Vec<Charge> {
        let Some(account) = self.0.get(&request.tenant) else { return Vec::new() };
        let after = request.after.map_or(Bound::Unbounded, |(at, id)| Bound::Excluded((at.unix_millis(), Some(id))));
        account.charges.range((after, Bound::Unbounded)).take(request.limit).map(|(_, charge)| charge.clone()).collect()
    }

    pub(super) fn purge(&mut self, tenant: &Tenant) {
        self.0.remove(tenant);
    }
}

impl Account {
    fn usage(&self, request: &SumUsage) -> BTreeMap<Labels, Counts> {
        let mut totals = BTreeMap::<_, Counts>::new();
        let mut add = |labels: &Labels, counts| *totals.entry(request.group_of(labels)).or_default() += counts;
        let DaySplit { days, edges } = request.split();
        for charge in edges.into_iter().flat_map(|edge| self.within(edge)) {
            add(&charge.labels, charge.counts);
        }
        if request.level() == SumLevel::Model {
            for ((_, model), counts) in self.sums.range((days.start, String::new())..(days.end, String::new())) {
                add(&Labels { model: model.clone(), ..Labels::default() }, *counts);
            }
        } else {
            for charge in self.within(days.start * DaySplit::DAY..days.end * DaySplit::DAY) {
                add(&charge.labels, charge.counts);
            }
        }
        totals
    }

    fn within(&self, millis: Range<i64>) -> impl Iterator<Item = &Charge> {
        self.charges.range((millis.start, None)..(millis.end, None)).map(|(_, charge)| charge)
    }
}
