//! Writes, lists and removes the ledger's charges, and keeps their running sums.

use buffaly_core::{
    Tenant, Timestamp,
    store::{Charge, Counts, DaySplit, Labels, ReadCharges},
};
use rusqlite::{Connection, Row, ToSql, params_from_iter};

use super::{Sql, integer, parsed};
use crate::error::{Fault, Outcome};

/// The columns that both tables end with: those of [`Labels`], and then those of [`Counts`].
macro_rules! labels_and_counts {
    () => {
        "team, session, user, model, requests, turns, input_tokens, output_tokens, cached_tokens, cache_write_tokens,
         reasoning_tokens, microdollars, unpriced_requests, estimated_requests"
    };
}
pub(super) use labels_and_counts;

const INSERT: &str = "INSERT INTO charges VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?)
                      ON CONFLICT DO NOTHING";

/// Nothing here can fail a constraint, and `OR FAIL` spares the statement a journal of its own.
const ADD_TO_SUMS: &str = "
    INSERT OR FAIL INTO charge_sums VALUES
        (?1, 0, ?2, '', '', '', ?6, ?7, ?8, ?9, ?10, ?11, ?12, ?13, ?14, ?15, ?16),
        (?1, 1, ?2, '', '', ?5, ?6, ?7, ?8, ?9, ?10, ?11, ?12, ?13, ?14, ?15, ?16),
        (?1, 2, ?2, ?3, ?4, ?5, ?6, ?7, ?8, ?9, ?10, ?11, ?12, ?13, ?14, ?15, ?16)
    ON CONFLICT DO UPDATE SET
        requests = requests + ?7, turns = turns + ?8, input_tokens = input_tokens + ?9,
        output_tokens = output_tokens + ?10, cached_tokens = cached_tokens + ?11,
        cache_write_tokens = cache_write_tokens + ?12, reasoning_tokens = reasoning_tokens + ?13,
        microdollars = microdollars + ?14, unpriced_requests = unpriced_requests + ?15,
        estimated_requests = estimated_requests + ?16";

/// The rows that one step of a purge removes, so that other writes get a turn.
const PURGE_STEP: i64 = 2000;

pub(crate) fn add(db: &Connection, charges: &[Charge]) -> Outcome<()> {
    for charge in charges {
        let (tenant, at, id) = (charge.tenant.as_str(), charge.at.unix_millis(), charge.id.to_string());
        let (labels, counts) = (charge.labels.to_array(), charge.counts.to_array().map(integer));
        let run = |sql, key: &[&dyn ToSql]| {
            let labels = labels.iter().map(|label| label as &dyn ToSql);
            let counts = counts.iter().map(|count| count as &dyn ToSql);
            db.run(sql, params_from_iter(key.iter().copied().chain(labels).chain(counts)))
        };
        if run(INSERT, &[&tenant, &at, &id])? > 0 {
            run(ADD_TO_SUMS, &[&tenant, &DaySplit::day_of(at)])?;
        }
    }
    Ok(())
}

pub(crate) fn page(db: &Connection, request: &ReadCharges) -> Outcome<Vec<Charge>> {
    let sql = concat!(
        "SELECT ",
        labels_and_counts!(),
        ", at, id FROM charges WHERE tenant = ? AND (at, id) > (?, ?) ORDER BY at, id"
    );
    let (at, id) = request.after.map_or((i64::MIN, String::new()), |(at, id)| (at.unix_millis(), id.to_string()));
    db.take(request.limit, sql, (request.tenant.as_str(), at, id), |row| {
        let labels = Labels::from_array([row.get(0)?, row.get(1)?, row.get(2)?, row.get(3)?]);
        let at = Timestamp::from_unix_millis(row.get(14)?);
        let mut charge = Charge::new(request.tenant.clone(), at, labels, counts(row)?);
        charge.id = parsed(row, 15)?;
        Ok(charge)
    })
}

/// Removes some of a tenant's rows, and says whether it found any. Sums go last, since tenants are found by them.
pub(crate) fn purge_some(db: &Connection, tenant: &Tenant) -> Outcome<bool> {
    let charges = "DELETE FROM charges WHERE (tenant, at, id) IN (
                       SELECT tenant, at, id FROM charges WHERE tenant = ? LIMIT ?)";
    let sums = "DELETE FROM charge_sums WHERE (tenant, level, day, team, session, user, model) IN (
                    SELECT tenant, level, day, team, session, user, model FROM charge_sums WHERE tenant = ? LIMIT ?)";
    let step = (tenant.as_str(), PURGE_STEP);
    Ok(db.run(charges, step)? > 0 || db.run(sums, step)? > 0)
}

/// From a row that begins with [`labels_and_counts`].
pub(super) fn counts(row: &Row<'_>) -> Outcome<Counts> {
    let mut counts = [0; Counts::NAMES.len()];
    for (column, count) in (Labels::NAMES.len()..).zip(&mut counts) {
        let stored: i64 = row.get(column)?;
        *count = stored.try_into().map_err(|_| Fault::Damaged(format!("its ledger has a count of {stored}")))?;
    }
    Ok(Counts::from_array(counts))
}
