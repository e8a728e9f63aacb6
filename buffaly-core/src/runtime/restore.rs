//! Reading an export into a store. The session appears whole or not at all.

use std::{sync::Arc, time::Duration};

use base64::{Engine, prelude::BASE64_STANDARD};
use serde_json::error::Category;
use tokio::io::{AsyncBufRead, AsyncBufReadExt, AsyncReadExt};

use super::{
    Link, Shared, load,
    summary::Summary,
    transfer::{Checksum, FORMAT_VERSION, Line},
};
use crate::{
    Error, ErrorKind, Result, Seq, SessionId, SessionKey, SessionState,
    entry::{Body, ChildRemoved, CompanionDetached, Entry, SessionForked, codec},
    json,
    machine::{Request, State},
    store::{
        Claim, Commit, Enqueue, Incarnation, Lease, List, MAX_ITEM_BYTES, NewSession, READER_VERSION, Record, Then,
    },
};

/// The pool of a session that is being restored. No profile has this name, so no worker claims it.
pub(super) const RESTORING: &str = "";
const BATCH_BYTES: usize = 4 << 20;
const BATCH_RECORDS: usize = 500;
/// A body can double when it is quoted, and a value grows by a third.
const MAX_LINE_BYTES: u64 = 2 * MAX_ITEM_BYTES as u64 + 4096;

struct Lines<R> {
    input: R,
    number: usize,
    checksum: Checksum,
}

impl<R: AsyncBufRead + Unpin> Lines<R> {
    async fn next(&mut self) -> Result<Option<Line>> {
        loop {
            let mut bytes = Vec::new();
            self.number += 1;
            let read = (&mut self.input).take(MAX_LINE_BYTES).read_until(b'\n', &mut bytes).await;
            if read.map_err(|cause| self.fault(&format!("cannot be read ({cause})")))? == 0 {
                return Ok(None);
            }
            let text = bytes.strip_prefix("\u{feff}".as_bytes()).unwrap_or(&bytes).trim_ascii();
            if !text.is_empty() {
                let line = serde_json::from_slice(text).map_err(|cause| match cause.classify() {
                    Category::Eof if !bytes.ends_with(b"\n") => self.fault("is incomplete: the export is cut short"),
                    _ => self.fault(&format!("is not a line of a UTF-8 export ({cause})")),
                })?;
                if !matches!(line, Line::End { .. }) {
                    self.checksum.add(&line);
                }
                return Ok(Some(line));
            }
        }
    }

    fn fault(&self, fact: &str) -> Error {
        Error::invalid(format!("line {} of the export {fact}; nothing was restored", self.number))
    }
}

/// What an export is read for.
pub(super) enum Purpose {
    Restore,
    /// The copy ends with this entry.
    Fork(SessionForked),
    /// It is the same session in another store, so search indexes and its team still know it.
    Move(Incarnation),
}

/// Restores under the name that `rename` gives.
pub(super) async fn restore(
    shared: &Arc<Shared>,
    input: impl AsyncBufRead + Unpin,
    rename: impl FnOnce(SessionId) -> SessionId,
    purpose: Purpose,
) -> Result<SessionId> {
    let mut lines = Lines { input, number: 0, checksum: Checksum::default() };
    let Some(Line::BuffalySession { version, session, pool, reader_version, summary }) = lines.next().await? else {
        return Err(lines.fault("is not its header"));
    };
    if version > FORMAT_VERSION || reader_version > READER_VERSION {
        return Err(Error::new(ErrorKind::Incompatible, "the export comes from a newer release; upgrade Buffaly"));
    }
    let (profile, workers) = super::pool::parts(&pool);
    profile.splitn(2, '/').try_for_each(crate::profile::check_name).and(workers.map_or(Ok(()), super::pool::check))?;
    let link = Link::new(shared, &shared.admit(rename(session.clone()))?);
    let is_renamed = link.id().key != session.key;
    let mut row = NewSession::new(RESTORING, summary);
    match purpose {
        Purpose::Move(incarnation) => row.incarnation = incarnation,
        _ if !profile.contains('/') => shared.check_unreserved(link.id())?,
        _ => {}
    }
    let (lease, wake) = reserve(&link, row).await?;
    let filled = async {
        let last = Commit { pool: Some(pool), reader_version, ..fill(&link, &lease, wake, lines).await? };
        publish(&link, last, purpose, is_renamed).await
    };
    match filled.await {
        Ok(()) => Ok(lease.session),
        // A lost lease means that another restore has the name, and an outage that the outcome is unknown.
        Err(error) if error.kind() == ErrorKind::LeaseLost || error.kind().is_transient() => Err(error),
        Err(error) => shared.store.purge(link.id()).await.and(Err(error)),
    }
}

/// Creates the session out of workers' reach, in place of any restore that was interrupted.
/// With the lease comes the key of the mail that created it.
async fn reserve(link: &Link, row: NewSession) -> Result<(Lease, String)> {
    let (store, session) = (&link.shared.store, link.id());
    let taken = || {
        Error::new(
            ErrorKind::Conflict,
            format!("session {session} already exists; choose another key, or purge it first"),
        )
    };
    match store.list(List::one(session.clone())).await?.pop() {
        Some(row) if row.pool == RESTORING => store.purge(session).await?,
        Some(_) => return Err(taken()),
        None => {}
    }
    let (wake, body) = (Request::Wake.key(), json::to_text(&Request::Wake));
    store.enqueue(Enqueue { create: Some(row), ..Enqueue::new(session.clone(), &wake, body) }).await?;
    let claim =
        Claim { session: Some(session.clone()), ..Claim::new(vec![RESTORING.to_owned()], link.shared.lease, 1) };
    Ok((store.claim(claim).await?.pop().ok_or_else(taken)?, wake))
}

/// Writes every line, and gives the commit that is to follow.
async fn fill(link: &Link, lease: &Lease, wake: String, mut lines: Lines<impl AsyncBufRead + Unpin>) -> Result<Commit> {
    let store = &link.shared.store;
    let (mut batch, mut head, mut bytes) = (Commit::new(lease, lease.head), lease.head, 0);
    // Any other mail has come from its team meanwhile, and stays.
    batch.consume.push(wake);
    loop {
        match lines.next().await? {
            Some(Line::Value { name, base64 }) if codec::value_names(&name).next() == Some(&name) => {
                let data = BASE64_STANDARD.decode(base64).ok().filter(|data| data.len() <= MAX_ITEM_BYTES);
                let data = data.ok_or_else(|| lines.fault("has a damaged value"))?;
                bytes += data.len();
                batch.values.push((name, Some(data.into())));
            }
            Some(Line::Record { seq, turn, kind, at, body })
                if seq == head.next() && kind.is_ascii() && kind.len() <= 64 =>
            {
                // Idempotency keys go on being honoured.
                if kind == "input" || kind == "input.withdrawn" {
                    let id = serde_json::from_str::<serde_json::Value>(&body)
                        .ok()
                        .and_then(|fields| fields["id"].as_str()?.parse().ok());
                    batch.consume.extend(id.as_ref().map(Request::input_key));
                }
                (head, bytes) = (seq, bytes + body.len());
                batch.append.push(Record::new(seq, turn, kind, at, body));
            }
            Some(Line::Mail { key, body }) if key.len() <= 255 => {
                _ = store.enqueue(Enqueue::new(link.id().clone(), key, body)).await?
            }
            Some(Line::End { sha256 }) if sha256 != lines.checksum.finish() => {
                return Err(lines.fault("shows that the export was changed"));
            }
            Some(Line::End { .. }) if lines.next().await?.is_some() => return Err(lines.fault("comes after its end")),
            Some(Line::End { .. }) => break,
            Some(_) => return Err(lines.fault("is out of place")),
            None => return Err(lines.fault("is missing: the export is cut short")),
        }
        if bytes > BATCH_BYTES || batch.append.len() >= BATCH_RECORDS {
            store.commit(std::mem::replace(&mut batch, Commit::new(lease, head))).await?;
            bytes = 0;
        }
    }
    store.commit(batch).await?;
    Ok(Commit::new(lease, head))
}

/// A team's sessions know each other by key, so a copy under another has none of them.
fn leave_team(state: &State) -> Result<Vec<Body>> {
    let team = &state.team;
    let is_waiting = team.children.iter().any(|child| !child.unanswered.is_empty()) || !state.outbox.is_empty();
    if is_waiting || state.lineage().parent().is_some() {
        return Err(Error::invalid(
            "the session belongs to another, or waits for its team, so it can only be restored under its own key",
        ));
    }
    let removed = |child: SessionKey| Body::ChildRemoved(ChildRemoved { child, spent: Default::default() });
    let detached = |name: String| Body::CompanionDetached(CompanionDetached { name, by: None });
    let companions =
        team.companions.iter().filter(|one| !one.is_detached).map(|one| detached(one.attached.name.clone()));
    Ok(team.children.iter().map(|child| removed(child.key.clone())).chain(companions).collect())
}

/// What a store gives back damaged, just after a restore, was damaged in the export.
fn blame_the_export(error: Error) -> Error {
    match std::error::Error::source(&error) {
        Some(fault) if fault.is::<codec::Damage>() => {
            Error::invalid(format!("the export is damaged: {fault}; nothing was restored"))
        }
        _ => error,
    }
}

/// Checks that every entry reads, and hands the session to its workers.
async fn publish(link: &Link, mut commit: Commit, purpose: Purpose, is_renamed: bool) -> Result<()> {
    let (shared, now) = (&link.shared, link.shared.clock.now());
    let (mut state, _) = load::state(&*shared.store, &*link.timeline, commit.head).await.map_err(blame_the_export)?;
    if state.created.is_none() {
        // A session that no worker has seen has no entry yet, and only its summary says what it is.
        let row = shared.store.list(List::one(link.id().clone())).await?.pop();
        if state.head >= Seq::FIRST || row.is_some_and(|row| Summary::of(&row).is_err()) {
            return Err(Error::invalid("the export does not say how its session was created; nothing was restored"));
        }
    }
    let is_move = matches!(purpose, Purpose::Move(_));
    // Only the old store knows which of its letters have arrived.
    if is_move && !state.outbox.is_empty() {
        return Err(Error::new(
            ErrorKind::Conflict,
            format!(
                "session {} has messages on their way to its team, which would arrive twice; \
                 run a worker on the old store until it is idle, and copy to an empty one",
                link.id()
            ),
        ));
    }
    let additions = match purpose {
        Purpose::Fork(forked) => vec![Body::SessionForked(forked)],
        _ if is_renamed => leave_team(&state)?,
        _ => Vec::new(),
    };
    for body in additions {
        let entry = Entry { seq: state.head.next(), turn: None, at: now, body };
        state.apply(&entry);
        commit.append.push(codec::encode(&entry, &mut commit.values));
    }
    // A message that waited when a fork was made never arrived in it, so its key stays free.
    commit.consume.extend(state.queue.iter().map(|input| Request::input_key(&input.id)));
    commit.values.extend(load::snapshot(&state));
    commit.summary = Summary::from_state(&state, now).filter(|_| !is_move).map(|summary| summary.to_json());
    let is_at_rest = state.activity() == SessionState::Idle && state.outbox.is_empty() && state.schedules.is_empty();
    commit.then = if is_at_rest { Then::Release } else { Then::WakeAfter(Duration::ZERO) };
    shared.store.commit(commit).await?;
    shared.wake.notify_one();
    Ok(())
}
