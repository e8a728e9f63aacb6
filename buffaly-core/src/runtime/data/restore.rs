//! Reading an export into a store. Its sessions appear whole or not at all.

use std::{sync::Arc, time::Duration};

use base64::{Engine, prelude::BASE64_STANDARD};
use serde_json::error::Category;
use tokio::io::{AsyncBufRead, AsyncBufReadExt, AsyncReadExt};

use super::rename::Renaming;
use super::transfer::{Checksum, FORMAT_VERSION, Line};
use crate::base::{Error, ErrorKind, Result, Seq, SessionId, SessionKey, json};
use crate::machine::State;
use crate::plugin::{PROMOTED_KEY, SessionState, check_profile_name};
use crate::record::Request;
use crate::record::entry::{Body, ChildRemoved, CompanionDetached, Entry, SessionForked, codec};
use crate::runtime::{Link, RowSummary, Shared, load, pool};
use crate::storage::{
    Claim, Commit, Enqueue, Incarnation, Lease, List, MAX_ITEM_BYTES, Mail, NewSession, READER_VERSION, Record, Then,
};

/// The pool of a session that is being restored. No profile has this name, so no worker claims it.
pub(crate) const RESTORING: &str = "";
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
pub(crate) enum Purpose {
    Restore,
    /// The copy ends with this entry.
    Fork(SessionForked),
    /// It is the same session in another store, so search indexes and its team still know it.
    Move(Incarnation),
}

const PAUSE: &str =
    "it was restored with unfinished work, which its original may be doing too; resume it once that cannot run";

/// A session that is written, but still out of workers' reach.
struct Staged {
    link: Link,
    /// What hands it to its workers.
    last: Commit,
    has_work: bool,
}

/// Restores under the name that `rename` gives.
pub(crate) async fn restore(
    shared: &Arc<Shared>,
    input: impl AsyncBufRead + Unpin,
    rename: impl FnOnce(SessionId) -> SessionId,
    purpose: Purpose,
) -> Result<SessionId> {
    let (mut lines, mut reserved) = (Lines { input, number: 0, checksum: Checksum::default() }, Vec::new());
    let restored = async {
        let team = stage_all(shared, &mut lines, rename, &purpose, &mut reserved).await?;
        publish(team, &purpose).await
    };
    match restored.await {
        // A lost lease means that another restore has the name, and an outage that the outcome is unknown.
        Err(error) if error.kind() != ErrorKind::LeaseLost && !error.kind().is_transient() => {
            for session in reserved.iter().rev() {
                shared.store.purge(session).await?;
            }
            Err(error)
        }
        restored => restored,
    }
}

/// Writes every session of the export, the root first, and notes each name that it takes.
async fn stage_all(
    shared: &Arc<Shared>,
    lines: &mut Lines<impl AsyncBufRead + Unpin>,
    rename: impl FnOnce(SessionId) -> SessionId,
    purpose: &Purpose,
    reserved: &mut Vec<SessionId>,
) -> Result<Vec<Staged>> {
    let newer = || Error::new(ErrorKind::Incompatible, "the export comes from a newer release; upgrade Buffaly");
    let (keys, mut header) = match lines.next().await? {
        Some(Line::BuffalyTeam { version, .. }) if version > FORMAT_VERSION => return Err(newer()),
        Some(Line::BuffalyTeam { sessions, .. }) => (sessions, lines.next().await?),
        line => (Vec::new(), line),
    };
    let Some(Line::BuffalySession { session: exported, .. }) = &header else {
        return Err(lines.fault("is not its header"));
    };
    let (old_key, root) = (exported.key.clone(), shared.admit(rename(exported.clone()))?);
    let (renaming, mut team) = (Renaming::new(&keys, &root.key)?, Vec::new());
    for index in 0..keys.len().max(1) {
        let Some(Line::BuffalySession { version, session, pool, reader_version, summary }) = header else {
            return Err(lines.fault("is missing: the export is cut short"));
        };
        if version > 1 || reader_version > READER_VERSION {
            return Err(newer());
        } else if keys.get(index).is_some_and(|key| *key != session.key || !key.as_str().starts_with(old_key.as_str()))
        {
            return Err(lines.fault("is out of place"));
        }
        let (profile, workers) = pool::parts(&pool);
        profile.splitn(2, '/').try_for_each(check_profile_name).and(workers.map_or(Ok(()), pool::check))?;
        let link = Link::new(shared, &if index == 0 { root.clone() } else { root.beside(&renaming.key(&session.key)) });
        let mut row = NewSession::new(RESTORING, renaming.json(summary));
        match purpose {
            Purpose::Move(incarnation) => row.incarnation = *incarnation,
            _ if session.key == PROMOTED_KEY && link.id().key == PROMOTED_KEY => {}
            _ if !profile.contains('/') => shared.roster.check_unreserved(link.id())?,
            _ => {}
        }
        let (lease, wake) = reserve(&link, row, !keys.is_empty() && index == 0).await?;
        reserved.push(link.id().clone());
        let last = Commit { pool: Some(pool), reader_version, ..fill(&link, &lease, wake, lines, &renaming).await? };
        let is_renamed = index == 0 && root.key != old_key;
        team.push(stage(link, last, purpose, is_renamed.then_some(keys.len())).await?);
        header = lines.next().await?;
    }
    if header.is_some() { Err(lines.fault("comes after its end")) } else { Ok(team) }
}

/// Creates the session out of workers' reach, in place of any restore that was interrupted.
/// With the lease comes the key of the mail that created it.
async fn reserve(link: &Link, row: NewSession, has_team: bool) -> Result<(Lease, String)> {
    let (store, session) = (&link.shared.store, link.id());
    let taken = || {
        Error::new(
            ErrorKind::Conflict,
            format!("session {session} already exists; choose another key, or purge it first"),
        )
    };
    match store.list(List::one(session.clone())).await?.pop() {
        Some(row) if row.pool == RESTORING && has_team => link.shared.purge(session).await?,
        Some(row) if row.pool == RESTORING => store.purge(session).await?,
        Some(_) => return Err(taken()),
        None => {}
    }
    let (wake, body) = (Request::Wake.key(), json::to_text(&Request::Wake));
    store.enqueue(Enqueue { create: Some(row), ..Enqueue::new(session.clone(), &wake, body) }).await?;
    let claim = Claim {
        session: Some(session.clone()),
        ..Claim::new(vec![RESTORING.to_owned()], link.shared.settings.lease, 1)
    };
    Ok((store.claim(claim).await?.pop().ok_or_else(taken)?, wake))
}

/// Writes every line, and gives the commit that is to follow.
async fn fill(
    link: &Link,
    lease: &Lease,
    wake: String,
    lines: &mut Lines<impl AsyncBufRead + Unpin>,
    renaming: &Renaming,
) -> Result<Commit> {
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
                batch.consume.extend(mail_key(&kind, &body));
                let body = renaming.record(&kind, body);
                (head, bytes) = (seq, bytes + body.len());
                batch.append.push(Record::new(seq, turn, kind, at, body));
            }
            Some(Line::Mail { key, body }) if key.len() <= 255 => {
                _ = store.enqueue(Enqueue::new(link.id().clone(), key, renaming.json(body))).await?
            }
            Some(Line::End { sha256 }) if sha256 != lines.checksum.finish() => {
                return Err(lines.fault("shows that the export was changed"));
            }
            Some(Line::End { .. }) => break,
            Some(_) => return Err(lines.fault("is out of place")),
            None => return Err(lines.fault("is missing: the export is cut short")),
        }
        if bytes > BATCH_BYTES || batch.append.len() >= BATCH_RECORDS {
            store.commit(std::mem::replace(&mut batch, Commit::new(lease, head))).await?;
            bytes = 0;
        }
    }
    lines.checksum = Checksum::default();
    store.commit(batch).await?;
    Ok(Commit::new(lease, head))
}

/// The key of the mail that led to an entry. It stays used, so that a message which is sent again, or mail that
/// is still in its sender's outbox, does not arrive twice.
fn mail_key(kind: &str, body: &str) -> Option<String> {
    let field = |name: &str| Some(serde_json::from_str::<serde_json::Value>(body).ok()?[name].take());
    Some(match kind {
        "input" | "input.withdrawn" | "guidance.stale" | "guidance.escalated" => {
            Request::input_key(&field("id")?.as_str()?.parse().ok()?)
        }
        "child.answered" => Request::answer_key(field("call")?.as_str()?.parse().ok()?),
        "event.received" => Request::event_key(Seq(field("entry")?.as_u64()?)),
        _ => return None,
    })
}

/// A team's sessions know each other by key, so a session that comes alone, under another, has none of them.
fn leave_team(state: &State) -> Result<Vec<Body>> {
    let team = &state.team;
    let is_waiting = team.children.iter().any(|child| !child.unanswered.is_empty()) || !state.team.outbox.is_empty();
    if is_waiting || state.lineage().parent().is_some() {
        return Err(Error::invalid(
            "the session belongs to another, or waits for its team, so it can only be restored under its own key",
        ));
    }
    let removed =
        |child: SessionKey| Body::ChildRemoved(ChildRemoved { child, spent: Default::default(), recent: None });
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

/// Checks that every entry reads, and prepares the last commit. A root under a new key comes with the size of its team.
async fn stage(link: Link, mut commit: Commit, purpose: &Purpose, renamed: Option<usize>) -> Result<Staged> {
    let (shared, now) = (&link.shared, link.shared.clock.now());
    let (mut state, _) = load::state(&*shared.store, &*link.timeline, commit.head).await.map_err(blame_the_export)?;
    if state.created.is_none() {
        // A session that no worker has seen has no entry yet, and only its summary says what it is.
        let row = shared.store.list(List::one(link.id().clone())).await?.pop();
        if state.head >= Seq::FIRST || row.is_some_and(|row| RowSummary::of(&row).is_err()) {
            return Err(Error::invalid("the export does not say how its session was created; nothing was restored"));
        }
    }
    let additions = match (purpose, renamed) {
        (Purpose::Fork(forked), _) => vec![Body::SessionForked(forked.clone())],
        (_, Some(size)) if size == 0 || state.lineage().parent().is_some() => leave_team(&state)?,
        _ => Vec::new(),
    };
    for body in additions {
        let entry = Entry { seq: state.head.next(), turn: None, at: now, body };
        state.apply(&entry);
        commit.append.push(codec::encode(&entry, &mut commit.values));
    }
    // A message that waited when a fork was made never arrived in it, so its key stays free.
    commit.consume.extend(state.queue.iter().map(|input| Request::input_key(&input.id)));
    commit.values.extend(load::checkpoint(&state));
    commit.pool =
        commit.pool.map(|name| state.created.as_ref().map_or_else(|| name.clone(), |own| pool::fitting(own, &name)));
    let exported = shared.summary(link.id()).await?;
    commit.summary = RowSummary::from_state(&state, now).map(|mut summary| {
        if let (Purpose::Move(_), Some(exported)) = (purpose, exported) {
            summary.updated = exported.updated;
        }
        summary.to_json()
    });
    let is_at_rest = state.activity(now) == SessionState::Idle && !state.has_unfinished_work();
    commit.then = if is_at_rest { Then::Release } else { Then::WakeAfter(Duration::ZERO) };
    let has_work = has_work(&state, &load::inbox(&*shared.store, link.id()).await?);
    Ok(Staged { link, last: commit, has_work })
}

/// Whether a session has, or is about to get, something to do that must not be done twice.
pub(super) fn has_work(state: &State, inbox: &[Mail]) -> bool {
    let brings_work =
        |request| matches!(request, Request::Input(_) | Request::Answer(_) | Request::Event(_) | Request::Schedule(_));
    state.has_unfinished_work() || inbox.iter().filter_map(|mail| Request::parse(mail).ok()).any(brings_work)
}

/// Hands a team to its workers. The root goes last, so that until then the next restore replaces all of it.
async fn publish(team: Vec<Staged>, purpose: &Purpose) -> Result<SessionId> {
    let must_pause = matches!(purpose, Purpose::Restore) && team.iter().any(|member| member.has_work);
    let root = team.first().map(|root| root.link.clone()).ok_or_else(|| Error::invalid("the export has no session"))?;
    let mut paused = Vec::new();
    for (index, Staged { link, last, has_work }) in team.into_iter().enumerate().rev() {
        // A worker reads all mail before it decides anything.
        if must_pause && (has_work || index == 0) {
            let request = Request::Pause(PAUSE.to_owned());
            link.shared.post(link.id(), request.key(), request, None).await?;
            paused.push(link.clone());
        }
        link.shared.store.commit(last).await?;
    }
    root.shared.leases.wake.notify_one();
    for link in paused {
        // Only listings gain by it, so it is no reason to undo the restore.
        let _ = link.deliver(Request::Wake).await;
    }
    Ok(root.id().clone())
}
