//! The writes, each a call of one of the schema's functions.

use std::collections::{BTreeMap, BTreeSet};

use buffaly_core::{
    Seq, SessionId,
    store::{Claim, Commit, Enqueue, Enqueued, Lease, Renew, Renewal, Then},
};
use tokio_postgres::{Row, types::Type};

use super::{Database, bigint, escape, identity, ledger::ChargeColumns, number, seconds};
use crate::{error::Outcome, pool::Parameters, schema::VERSION};

impl Database {
    /// Gives nothing if the session does not exist.
    pub(crate) async fn enqueue(&self, request: &Enqueue) -> Outcome<Option<Enqueued>> {
        let create = request.create.as_ref();
        let parameters: &Parameters<'_> = &[
            (&request.session.tenant.as_str(), Type::TEXT),
            (&request.session.key.as_str(), Type::TEXT),
            (&escape(&request.key), Type::TEXT),
            (&escape(&request.body), Type::TEXT),
            (&bigint(request.reader_version), Type::INT8),
            (&create.map(|new| new.incarnation.to_string()), Type::TEXT),
            (&create.map(|new| escape(&new.pool)), Type::TEXT),
            (&create.map(|new| escape(&new.summary)), Type::TEXT),
        ];
        let rows = self.call("enqueue", "$1, $2, $3, $4, $5, $6::uuid, $7, $8", parameters).await?;
        let Some(row) = rows.first() else { return Ok(None) };
        let after = Seq(number(row, 0)?);
        Ok(Some(if row.try_get(1)? { Enqueued::duplicate(after) } else { Enqueued::fresh(after) }))
    }

    pub(crate) async fn claim(&self, request: &Claim) -> Outcome<Vec<Lease>> {
        let named = request.session.as_ref();
        let tenant = request.tenant.as_ref().or(named.map(|session| &session.tenant));
        if named.is_some_and(|session| Some(&session.tenant) != tenant) {
            return Ok(Vec::new());
        }
        let pools: BTreeSet<_> = request.pools.iter().map(|pool| escape(pool)).collect();
        let parameters: &Parameters<'_> = &[
            (&request.token.to_string(), Type::TEXT),
            (&seconds(request.duration), Type::FLOAT8),
            (&bigint(request.limit), Type::INT8),
            (&Vec::from_iter(pools), Type::TEXT_ARRAY),
            (&bigint(request.reader_version), Type::INT8),
            (&tenant.map(|tenant| tenant.as_str()), Type::TEXT),
            (&named.map(|session| session.key.as_str()), Type::TEXT),
        ];
        let lease = |row: &Row| {
            let (session, incarnation) = identity(row)?;
            let mut lease = Lease::new(session, incarnation, request.token, Seq(number(row, 3)?));
            lease.abandoned = row.try_get(4)?;
            Ok(lease)
        };
        self.call("claim_due", "$1::uuid, $2, $3, $4, $5, $6, $7", parameters).await?.iter().map(lease).collect()
    }

    pub(crate) async fn renew(&self, request: &Renew) -> Outcome<Vec<Renewal>> {
        if request.leases.is_empty() {
            return Ok(Vec::new());
        }
        let parameters: &Parameters<'_> = &[
            (&column(&request.leases, |(session, _)| session.tenant.as_str()), Type::TEXT_ARRAY),
            (&column(&request.leases, |(session, _)| session.key.as_str()), Type::TEXT_ARRAY),
            (&column(&request.leases, |(_, token)| token.to_string()), Type::TEXT_ARRAY),
            (&seconds(request.duration), Type::FLOAT8),
        ];
        let renewal = |row: &Row| match row.try_get(0)? {
            Some(true) => Ok(Renewal::HeldWithMail),
            Some(false) => Ok(Renewal::Held),
            None => Ok(Renewal::Lost),
        };
        self.call("renew", "$1, $2, $3::uuid[], $4", parameters).await?.iter().map(renewal).collect()
    }

    /// Gives false if the lease is lost.
    pub(crate) async fn commit(&self, request: &Commit) -> Outcome<bool> {
        // Of several changes to one value or record, the last counts.
        let values: BTreeMap<_, _> = request.values.iter().map(|(name, value)| (name, value.as_deref())).collect();
        let redact: BTreeMap<_, _> = request.redact.iter().map(|(seq, body)| (bigint(seq.0), body)).collect();
        let wake = match request.then {
            Then::WakeAfter(delay) => Some(seconds(delay)),
            Then::Keep | Then::Release => None,
        };
        let parameters: &Parameters<'_> = &[
            (&request.session.tenant.as_str(), Type::TEXT),
            (&request.session.key.as_str(), Type::TEXT),
            (&request.id.to_string(), Type::TEXT),
            (&request.token.to_string(), Type::TEXT),
            (&bigint(request.head.0), Type::INT8),
            (&column(&request.append, |record| bigint(record.seq.0)), Type::INT8_ARRAY),
            (&column(&request.append, |record| record.turn.map(|turn| turn.0.0.cast_signed())), Type::INT8_ARRAY),
            (&column(&request.append, |record| record.at.unix_millis()), Type::INT8_ARRAY),
            (&column(&request.append, |record| escape(&record.kind)), Type::TEXT_ARRAY),
            (&column(&request.append, |record| escape(&record.body)), Type::TEXT_ARRAY),
            (&column(&request.consume, |key| escape(key)), Type::TEXT_ARRAY),
            (&column(values.keys(), |name| escape(name)), Type::TEXT_ARRAY),
            (&Vec::from_iter(values.values()), Type::BYTEA_ARRAY),
            (&Vec::from_iter(redact.keys()), Type::INT8_ARRAY),
            (&column(redact.values(), |body| escape(body)), Type::TEXT_ARRAY),
            (&request.pool.as_deref().map(escape), Type::TEXT),
            (&request.summary.as_deref().map(escape), Type::TEXT),
            (&bigint(request.reader_version), Type::INT8),
            (&(request.then != Then::Keep), Type::BOOL),
            (&wake, Type::FLOAT8),
        ];
        let arguments =
            "$1, $2, $3::uuid, $4::uuid, $5, $6, $7, $8, $9, $10, $11, $12, $13, $14, $15, $16, $17, $18, $19, $20";
        let rows = if request.charges.is_empty() {
            self.call("commit_session", arguments, parameters).await?
        } else {
            // The outer query sees the session as it was before the call, and so can tell a retry.
            let (schema, charges) = (&self.schema, ChargeColumns::of(&request.charges));
            let sql = format!(
                "SELECT made, CASE WHEN made AND NOT EXISTS (
                     SELECT FROM {schema}.sessions WHERE tenant = $1 AND key = $2 AND last_commit = $3::uuid)
                 THEN {schema}.add_charges({VERSION}, {}) END
                 FROM {schema}.commit_session({VERSION}, {arguments}) made",
                ChargeColumns::arguments(parameters.len())
            );
            self.pool.query(&sql, &[parameters, &charges.parameters()].concat()).await?
        };
        Ok(rows.first().map(|row| row.try_get(0)).transpose()? == Some(true))
    }

    pub(crate) async fn purge(&self, session: &SessionId) -> Outcome<()> {
        let name: &Parameters<'_> = &[(&session.tenant.as_str(), Type::TEXT), (&session.key.as_str(), Type::TEXT)];
        self.call("purge", "$1, $2", name).await.map(drop)
    }

    pub(super) async fn call(&self, function: &str, arguments: &str, parameters: &Parameters<'_>) -> Outcome<Vec<Row>> {
        self.pool.query(&format!("SELECT * FROM {}.{function}({VERSION}, {arguments})", self.schema), parameters).await
    }
}

pub(super) fn column<R, T>(rows: impl IntoIterator<Item = R>, field: impl FnMut(R) -> T) -> Vec<T> {
    rows.into_iter().map(field).collect()
}
