//! Pages of sessions.

use std::collections::HashMap;

use buffaly_core::{
    SessionId, Tenant,
    store::{Incarnation, List, SessionRow},
};
use rusqlite::{Connection, Params, Row};

use super::{Sql, head, integer, lanes, name, now, parsed, session_id};
use crate::{error::Outcome, holder::Holder};

pub(crate) fn list(db: &Connection, holder: &Holder, request: &List) -> Outcome<Vec<SessionRow>> {
    let sql = "SELECT lane, due, incarnation, pool, reader_version, head, summary,
                      (SELECT count(*) FROM inbox INDEXED BY inbox_pending
                       WHERE session = sessions.id AND body IS NOT NULL)
               FROM sessions WHERE tenant = ? AND key = ?";
    let (now, mut dead, mut page) = (now(), HashMap::new(), Vec::new());
    for session in candidates(db, request, now)?.into_iter().take(request.limit) {
        let found = db.first(sql, name(&session), |row| {
            let waiting: Option<(String, i64)> = row.get::<_, Option<_>>(0)?.zip(row.get(1)?);
            if request.active && waiting.as_ref().is_none_or(|(lane, due)| *due > lanes::active_until(lane, now)) {
                return Ok(None);
            }
            let mut listed = match columns(&session, row) {
                Ok(listed) => listed,
                Err(fault) if request.session.is_some() => return Err(fault.in_row_of(&session)),
                Err(_) => return Ok(Some(stand_in(&session, row))),
            };
            listed.leased = waiting.is_some_and(|(lane, end)| {
                lanes::is_lease(&lane) && end > now && !*dead.entry(lane).or_insert_with_key(|it| holder.knows_dead(it))
            });
            Ok(Some(listed))
        })?;
        page.extend(found.flatten());
    }
    Ok(page)
}

fn columns(session: &SessionId, row: &Row<'_>) -> Outcome<SessionRow> {
    let mut listed = SessionRow::new(session.clone(), parsed(row, 2)?);
    listed.pool = row.get(3)?;
    listed.reader_version = row.get(4)?;
    listed.head = head(row, 5)?;
    listed.summary = row.get(6)?;
    listed.mail = row.get::<_, i64>(7)?.cast_unsigned();
    Ok(listed)
}

/// Takes a damaged row's place, so that the page goes on. No reader is new enough to run it, and
/// with no summary it reads as damaged.
fn stand_in(session: &SessionId, row: &Row<'_>) -> SessionRow {
    let mut listed = SessionRow::new(session.clone(), Incarnation::random());
    listed.pool = row.get(3).unwrap_or_else(|_| "damaged".to_owned());
    listed.reader_version = u32::MAX;
    listed
}

/// The first names that a query gives. One that is damaged names no session, and is passed over.
fn names(db: &Connection, limit: usize, sql: &str, params: impl Params) -> Outcome<Vec<SessionId>> {
    let mut statement = db.prepare_cached(sql)?;
    let rows = statement.query_and_then(params, |row| Ok(session_id(row).ok()))?;
    rows.filter_map(Result::transpose).take(limit).collect()
}

/// The names for the page in order, from whichever index suits the request.
fn candidates(db: &Connection, request: &List, now: i64) -> Outcome<Vec<SessionId>> {
    // No tenant or key is empty, so every name sorts after an empty one.
    let (after_tenant, after_key) = request.after.as_ref().map_or(("", ""), name);
    match (&request.session, request.tenant.as_ref().map(Tenant::as_str)) {
        (Some(session), tenant) => {
            let wanted = tenant.is_none_or(|tenant| tenant == session.tenant.as_str())
                && name(session) > (after_tenant, after_key);
            Ok(wanted.then(|| session.clone()).into_iter().collect())
        }
        (None, tenant) if request.active => {
            let sql = "SELECT tenant, key FROM sessions INDEXED BY sessions_by_lane
                       WHERE pool = ?1 AND lane = ?2 AND due <= ?3
                         AND (tenant, key) > (?4, ?5) AND (?6 IS NULL OR tenant = ?6)
                       ORDER BY tenant, key LIMIT ?7";
            let mut found = Vec::new();
            for pool in lanes::pools(db)? {
                for lane in lanes::of(db, &pool)? {
                    let until = lanes::active_until(&lane, now);
                    let params = (&pool, &lane, until, after_tenant, after_key, tenant, integer(request.limit));
                    found.extend(names(db, request.limit, sql, params)?);
                }
            }
            found.sort_unstable();
            Ok(found)
        }
        (None, Some(tenant)) if tenant < after_tenant => Ok(Vec::new()),
        (None, Some(tenant)) => {
            let sql = "SELECT tenant, key FROM sessions WHERE tenant = ? AND key > ? ORDER BY key";
            names(db, request.limit, sql, (tenant, if tenant == after_tenant { after_key } else { "" }))
        }
        (None, None) => {
            let sql = "SELECT tenant, key FROM sessions WHERE (tenant, key) > (?, ?) ORDER BY tenant, key";
            names(db, request.limit, sql, (after_tenant, after_key))
        }
    }
}

pub(crate) fn damaged_names(db: &Connection) -> Outcome<Vec<(String, String)>> {
    let text = |row: &Row<'_>, column| {
        String::from_utf8_lossy(&row.get::<_, Vec<u8>>(column).unwrap_or_default()).into_owned()
    };
    let mut statement = db.prepare("SELECT tenant, key, CAST(tenant AS BLOB), CAST(key AS BLOB) FROM sessions")?;
    let rows =
        statement.query_and_then([], |row| Ok(session_id(row).is_err().then(|| (text(row, 2), text(row, 3)))))?;
    rows.filter_map(Result::transpose).collect()
}
