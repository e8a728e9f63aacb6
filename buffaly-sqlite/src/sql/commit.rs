//! The fenced write.

use buffaly_core::{
    Error, ErrorKind,
    store::{Commit, Then},
};
use rusqlite::Connection;

use super::{Sql, charges, entries, inbox, integer, lanes, later, now, sessions};
use crate::error::{Fault, Outcome};

pub(crate) fn commit(db: &Connection, request: &Commit) -> Outcome<()> {
    let (commit_id, session) = (Some(request.id.to_string()), &request.session);
    let lost = || Error::new(ErrorKind::LeaseLost, format!("this worker no longer holds session {session}"));
    let id = match sessions::find(db, session)? {
        Some(state) if state.last_commit == commit_id => return Ok(()),
        Some(state) if state.token == Some(request.token.to_string()) && state.head == request.head => state.id,
        _ => return Err(Fault::Refused(lost())),
    };
    let head = request.append.last().map_or(request.head, |last| last.seq);
    for record in &request.append {
        entries::append(db, id, record)?;
    }
    for key in &request.consume {
        inbox::consume(db, id, key, request.head)?;
    }
    for (name, value) in &request.values {
        sessions::set_value(db, id, name, value.as_deref())?;
    }
    for (seq, body) in &request.redact {
        entries::redact(db, id, *seq, body)?;
    }
    charges::add(db, &request.charges)?;
    // No indexed column is named here, so a commit that keeps its lease rewrites no page of those indexes.
    let update = "UPDATE sessions
                  SET head = ?, last_commit = ?, reader_version = max(reader_version, ?), summary = coalesce(?, summary)
                  WHERE id = ?";
    db.run(update, (integer(head.0), commit_id, request.reader_version, &request.summary, id))?;
    if let Some(pool) = &request.pool {
        db.run("UPDATE sessions SET pool = ? WHERE id = ?", (pool, id))?;
    }
    match request.then {
        Then::Keep => Ok(()),
        Then::Release => release(db, id, None),
        Then::WakeAfter(delay) => release(db, id, Some(later(now(), delay))),
    }
}

fn release(db: &Connection, id: i64, wake: Option<i64>) -> Outcome<()> {
    let mail = inbox::oldest(db, id)?.map(|arrived| (lanes::MAIL, arrived));
    sessions::park(db, id, mail.or(wake.map(|wake| (lanes::TIMER, wake))))
}
