//! The ledger's statements.

use std::{array, borrow::Cow};

use buffaly_core::{
    Error, Tenant, Timestamp,
    store::{Charge, Counts, DaySplit, Labels, ReadCharges, SumUsage, Total},
};
use tokio_postgres::{
    Row,
    types::{ToSql, Type},
};

use super::{Database, bigint, escape, number, text, write::column};
use crate::{
    error::{Fault, Outcome},
    pool::Parameters,
};

const LABELS: &str = "team, session, user_name, model";

/// Charges as the arrays that the function `add_charges` takes.
pub(super) struct ChargeColumns<'a> {
    tenants: Vec<&'a str>,
    times: Vec<i64>,
    ids: Vec<String>,
    labels: [Vec<Cow<'a, str>>; 4],
    counts: [Vec<i64>; 10],
}

impl<'a> ChargeColumns<'a> {
    /// In order of key, so that writers of the same charges cannot deadlock.
    pub(super) fn of(charges: &'a [Charge]) -> Self {
        let mut charges = Vec::from_iter(charges);
        charges.sort_by_key(|charge| (&charge.tenant, charge.at, charge.id));
        Self {
            tenants: column(&charges, |charge| charge.tenant.as_str()),
            times: column(&charges, |charge| charge.at.unix_millis()),
            ids: column(&charges, |charge| charge.id.to_string()),
            labels: array::from_fn(|index| column(&charges, |charge| escape(charge.labels.to_array()[index]))),
            counts: array::from_fn(|index| column(&charges, |charge| bigint(charge.counts.to_array()[index]))),
        }
    }

    pub(super) fn parameters(&self) -> Vec<(&(dyn ToSql + Sync), Type)> {
        let mut parameters: Vec<(&(dyn ToSql + Sync), _)> =
            vec![(&self.tenants, Type::TEXT_ARRAY), (&self.times, Type::INT8_ARRAY), (&self.ids, Type::TEXT_ARRAY)];
        parameters.extend(self.labels.iter().map(|labels| (labels as _, Type::TEXT_ARRAY)));
        parameters.extend(self.counts.iter().map(|counts| (counts as _, Type::INT8_ARRAY)));
        parameters
    }

    /// The placeholders of its parameters, in a statement that has so many others before them.
    pub(super) fn arguments(before: usize) -> String {
        let casts = ["", "", "::uuid[]"].into_iter().chain([""; Labels::NAMES.len() + Counts::NAMES.len()]);
        column((before + 1..).zip(casts), |(number, cast)| format!("${number}{cast}")).join(", ")
    }
}

impl Database {
    pub(crate) async fn add_charges(&self, charges: &[Charge]) -> Outcome<()> {
        if charges.is_empty() {
            return Ok(());
        }
        let columns = ChargeColumns::of(charges);
        self.call("add_charges", &ChargeColumns::arguments(0), &columns.parameters()).await.map(drop)
    }

    /// Whole days come from their sums, and the two edges from single charges. The statement is planned with its
    /// parameters, so what is not asked for drops out.
    pub(crate) async fn usage(&self, request: &SumUsage) -> Outcome<Vec<Total>> {
        let (schema, counts) = (&self.schema, Counts::NAMES.join(", "));
        let sums = Counts::NAMES.map(|name| format!("sum({name})::bigint")).join(", ");
        let sql = format!(
            "SELECT g.*, t.tenant FROM (
                 SELECT $1 COLLATE \"C\" WHERE $1 IS NOT NULL
                 UNION ALL
                 SELECT DISTINCT tenant FROM {schema}.charge_sums
                 WHERE $1 IS NULL AND level = 0 AND day BETWEEN $13 AND $14
             ) t (tenant), LATERAL (
                 SELECT CASE WHEN $9 THEN team ELSE '' END, CASE WHEN $10 THEN session ELSE '' END,
                     CASE WHEN $11 THEN user_name ELSE '' END, CASE WHEN $12 THEN model ELSE '' END, {sums}
                 FROM (
                     SELECT {LABELS}, {counts} FROM {schema}.charge_sums
                     WHERE tenant = t.tenant AND level = $2 AND day >= $3 AND day < $4 AND $3 < $4
                     UNION ALL
                     SELECT {LABELS}, {counts} FROM {schema}.charges
                     WHERE tenant = t.tenant AND at >= $5 AND at < $6 AND $5 < $6
                     UNION ALL
                     SELECT {LABELS}, {counts} FROM {schema}.charges
                     WHERE tenant = t.tenant AND at >= $7 AND at < $8 AND $7 < $8
                 ) r GROUP BY 1, 2, 3, 4
             ) g"
        );
        let DaySplit { days, edges: [early, late], .. } = request.split();
        let bounds = [request.level() as i64, days.start, days.end, early.start, early.end, late.start, late.end];
        let touched = [request.from, request.until].map(|time| DaySplit::day_of(time.unix_millis()));
        let (tenant, grouping) = (request.tenant.as_ref().map(Tenant::as_str), request.grouping());
        let mut parameters: Vec<(&(dyn ToSql + Sync), _)> = vec![(&tenant, Type::TEXT)];
        parameters.extend(bounds.iter().map(|bound| (bound as _, Type::INT8)));
        parameters.extend(grouping.iter().map(|asked| (asked as _, Type::BOOL)));
        parameters.extend(touched.iter().map(|day| (day as _, Type::INT8)));
        let total = |row: &Row| {
            let (labels, counts) = labels_and_counts(row)?;
            Ok(Total::new(text(row, 14)?.parse().map_err(damaged)?, labels, counts))
        };
        self.pool.query(&sql, &parameters).await?.iter().map(total).collect()
    }

    pub(crate) async fn charges(&self, request: &ReadCharges) -> Outcome<Vec<Charge>> {
        let sql = format!(
            "SELECT {LABELS}, {}, at, id::text AS id_text FROM {}.charges
             WHERE tenant = $1 AND ($2 IS NULL OR (at, id) > ($2, $3::uuid)) ORDER BY at, id LIMIT $4",
            Counts::NAMES.join(", "),
            self.schema
        );
        let (at, id) = request.after.map(|(at, id)| (at.unix_millis(), id.to_string())).unzip();
        let parameters: &Parameters<'_> = &[
            (&request.tenant.as_str(), Type::TEXT),
            (&at, Type::INT8),
            (&id, Type::TEXT),
            (&bigint(request.limit), Type::INT8),
        ];
        let charge = |row: &Row| {
            let ((labels, counts), at) = (labels_and_counts(row)?, Timestamp::from_unix_millis(row.try_get(14)?));
            let mut charge = Charge::new(request.tenant.clone(), at, labels, counts);
            charge.id = text(row, 15)?.parse().map_err(damaged)?;
            Ok(charge)
        };
        self.pool.query(&sql, parameters).await?.iter().map(charge).collect()
    }

    /// Goes in steps, so that no statement runs out of time.
    pub(crate) async fn purge_charges(&self, tenant: &Tenant) -> Outcome<()> {
        loop {
            let rows = self.call("purge_charges", "$1", &[(&tenant.as_str(), Type::TEXT)]).await?;
            if rows.first().map(|row| row.try_get(0)).transpose()? != Some(true) {
                return Ok(());
            }
        }
    }
}

/// From a row that begins with them.
fn labels_and_counts(row: &Row) -> Outcome<(Labels, Counts)> {
    let labels = Labels::from_array([text(row, 0)?, text(row, 1)?, text(row, 2)?, text(row, 3)?]);
    let mut counts = [0; Counts::NAMES.len()];
    for (column, count) in (Labels::NAMES.len()..).zip(&mut counts) {
        *count = number(row, column)?;
    }
    Ok((labels, Counts::from_array(counts)))
}

fn damaged(cause: Error) -> Fault {
    Fault::Damaged(cause.to_string())
}
