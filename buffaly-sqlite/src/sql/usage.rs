//! Sums the ledger: whole days from their running sums, and the rest from single charges.

use std::{collections::HashMap, ops::Range};

use buffaly_core::{
    Tenant,
    store::{Counts, DaySplit, Labels, SumUsage, Total},
};
use rusqlite::{Connection, Params};

use super::{
    Sql,
    charges::{counts, labels_and_counts},
    parsed,
};
use crate::error::Outcome;

const DAYS: &str = concat!(
    "SELECT ",
    labels_and_counts!(),
    " FROM charge_sums WHERE tenant = ? AND level = ? AND day >= ? AND day < ?"
);
const EDGE: &str = concat!("SELECT ", labels_and_counts!(), " FROM charges WHERE tenant = ? AND at >= ? AND at < ?");

pub(crate) fn usage(db: &Connection, request: &SumUsage) -> Outcome<Vec<Total>> {
    if let Some(tenant) = &request.tenant {
        return of_tenant(db, tenant, request);
    }
    // One seek finds each tenant, however long its history.
    let next = "SELECT tenant FROM charge_sums WHERE tenant > ? ORDER BY tenant LIMIT 1";
    let (mut totals, mut last) = (Vec::new(), None::<Tenant>);
    while let Some(tenant) = db.first(next, [last.as_ref().map_or("", Tenant::as_str)], |row| parsed(row, 0))? {
        totals.extend(of_tenant(db, &tenant, request)?);
        last = Some(tenant);
    }
    Ok(totals)
}

fn of_tenant(db: &Connection, tenant: &Tenant, request: &SumUsage) -> Outcome<Vec<Total>> {
    let DaySplit { days, edges, .. } = DaySplit::new(widened(db, tenant, request)?);
    let mut groups = Groups { asked: request.grouping(), sums: HashMap::new() };
    if !days.is_empty() {
        groups.add(db, DAYS, (tenant.as_str(), request.level() as i64, days.start, days.end))?;
    }
    for edge in edges.into_iter().filter(|edge| !edge.is_empty()) {
        groups.add(db, EDGE, (tenant.as_str(), edge.start, edge.end))?;
    }
    let total = |(labels, counts)| Total::new(tenant.clone(), Labels::from_array(labels), counts);
    Ok(groups.sums.into_iter().map(total).collect())
}

/// The range, with each end moved out to midnight if that takes in no charge. So "until now" reads today's sums.
fn widened(db: &Connection, tenant: &Tenant, request: &SumUsage) -> Outcome<Range<i64>> {
    let is_unused = |from: i64, until: i64| -> Outcome<bool> {
        let any = "SELECT 1 FROM charges WHERE tenant = ? AND at >= ? AND at < ? LIMIT 1";
        Ok(from == until || db.first(any, (tenant.as_str(), from, until), |_| Ok(()))?.is_none())
    };
    let (from, until) = (request.from.unix_millis(), request.until.unix_millis());
    let (earlier, later) = (from - from.rem_euclid(DaySplit::DAY), until + (-until).rem_euclid(DaySplit::DAY));
    let from = if is_unused(earlier, from)? { earlier } else { from };
    let until = if is_unused(until, later)? { later } else { until };
    Ok(from..until)
}

/// Groups by hashing, where SQLite's `GROUP BY` would sort every row.
struct Groups {
    asked: [bool; 4],
    sums: HashMap<[String; 4], Counts>,
}

impl Groups {
    fn add(&mut self, db: &Connection, sql: &str, params: impl Params) -> Outcome<()> {
        let mut statement = db.prepare_cached(sql)?;
        let (mut rows, mut labels) = (statement.query(params)?, <[String; 4]>::default());
        while let Some(row) = rows.next()? {
            for (column, label) in labels.iter_mut().enumerate().filter(|(column, _)| self.asked[*column]) {
                row.get_ref(column)?.as_str().map_err(rusqlite::Error::from)?.clone_into(label);
            }
            match self.sums.get_mut(&labels) {
                Some(sum) => *sum += counts(row)?,
                None => drop(self.sums.insert(labels.clone(), counts(row)?)),
            }
        }
        Ok(())
    }
}
