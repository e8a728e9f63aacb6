//! The fenced write.

use buffaly_core::{
    TurnKey,
    store::{Commit, Then},
};
use tiberius::Row;

use super::{decode, integer, ledger, millis, name, new_label};
use crate::{
    batch::{self, Statement, statement},
    connection::Connection,
    error::Outcome,
};

/// Whether the commit has been made, now or earlier. All but the largest take one round trip.
pub(crate) async fn commit(db: &mut Connection, request: &Commit) -> Outcome<bool> {
    let (id, head) = (request.id.to_string(), integer(request.head.0));
    let new_head = head.saturating_add(integer(request.append.len()));
    let (session, token, version) = (name(&request.session), request.token.to_string(), request.reader_version);
    let fence = statement!("fence", session, token, head, id.clone(), new_head, i64::from(version));
    let changes = changes(request)?;
    let answer = |rows: Vec<Row>| decode(rows, |row| Ok((row.optional::<i64>()?, row.next::<String>()?)));

    let mut all = vec![fence, statement!("stop_unless_fenced")];
    all.extend(changes);
    if batch::fits(&all) {
        return Ok(answer(db.transaction(all).await?)?.pop().is_some_and(|(_, latest)| latest == id));
    }

    let changes = all.split_off(2);
    all.truncate(1);
    db.script(statement!("begin")).await?;
    let fenced = answer(db.request(all).await?)?.pop();
    if let Some((Some(row), _)) = fenced {
        for mut group in batch::split(changes) {
            group.insert(0, statement!("resume", row));
            db.request(group).await?;
        }
    }
    db.commit().await?;
    Ok(fenced.is_some_and(|(_, latest)| latest == id))
}

fn changes(request: &Commit) -> Outcome<Vec<Statement<'_>>> {
    let (session, mut changes) = (|| name(&request.session), Vec::new());
    for record in &request.append {
        let (seq, turn) = (integer(record.seq.0), record.turn.map(|TurnKey(seq)| seq.0.cast_signed()));
        let (at, bytes) = (record.at.unix_millis(), integer(record.body.len()));
        changes.push(statement!("append", seq, turn, record.kind.as_str(), at, bytes, record.body.as_str()));
    }
    for key in &request.consume {
        changes.push(statement!("consume", new_label("mail key", key)?, integer(request.head.0)));
    }
    for (value_name, value) in &request.values {
        let label = new_label("value's name", value_name)?;
        changes.push(statement!("delete_value", label.clone()));
        changes.extend(value.as_deref().map(|value| statement!("insert_value", label, value)));
    }
    for (seq, body) in &request.redact {
        changes.push(statement!("redact", integer(seq.0), integer(body.len()), body.as_str()));
    }
    changes.extend(ledger::additions(&request.charges));
    if let Some(pool) = &request.pool {
        changes.push(statement!("set_pool", session(), new_label("pool", pool)?));
    }
    if let Some(summary) = &request.summary {
        changes.push(statement!("set_summary", session(), summary.as_str()));
    }
    match request.then {
        Then::Keep => {}
        Then::Release => changes.push(statement!("release", session(), None::<i64>)),
        Then::WakeAfter(delay) => changes.push(statement!("release", session(), millis(delay))),
    }
    Ok(changes)
}
