//! Copying sessions without a file between: an export that is restored as it is written.

use std::{io, sync::Arc};

use futures::TryStreamExt;

use super::restore::{Purpose, RESTORING};
use super::transfer::Extent;
use super::{restore, transfer};
use crate::base::{Error, ErrorKind, Result, Seq, SessionId, Tenant, text};
use crate::record::Request;
use crate::record::entry::Body;
use crate::runtime::{Link, Shared, load};
use crate::storage::{List, Read, SessionRow, Store, SumUsage, Total};

/// What [`copy`] did.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct Copied {
    /// How many sessions it copied.
    pub sessions: u64,
    /// How many an earlier run had copied.
    pub unchanged: u64,
    /// The sessions that it could not copy, each with the reason. Look at these before you give the old store up.
    pub refused: Vec<(SessionId, Error)>,
}

/// Copies every session of one store into another: all tenants', with children, companions and their
/// ledgers, pending messages, timers, promoted definitions and usage. `progress` hears of each before its turn.
///
/// Shut down the workers of both first. Unfinished work goes on in the new store. In the old one, each session that
/// has any is halted until it is resumed, and nothing else changes.
///
/// Each session is copied whole or not at all, so after an error or a crash it can be run again. A session
/// is [refused](Copied::refused) if it is damaged, a worker holds it, or
/// the new store has a different one of its name.
///
/// ```
/// # async fn demo(old: impl buffaly_core::store::Store, new: impl buffaly_core::store::Store) -> buffaly_core::Result<()> {
/// let copied = buffaly_core::store::copy(old, new, |session| eprintln!("{session}")).await?;
/// for (session, reason) in &copied.refused {
///     eprintln!("{session} is left behind: {reason}");
/// }
/// # Ok(())
/// # }
/// ```
pub async fn copy(from: impl Store, to: impl Store, mut progress: impl FnMut(&SessionId) + Send) -> Result<Copied> {
    let (from, to) = (Arc::new(Shared::new(Arc::new(from))), Arc::new(Shared::new(Arc::new(to))));
    let (mut rows, mut copied) = (from.rows(List::new(256)), Copied::default());
    while let Some(row) = rows.try_next().await? {
        if row.pool == RESTORING {
            continue;
        }
        progress(&row.session);
        match copy_session(&from, &to, &row).await {
            Ok(Outcome::Copied) => copied.sessions += 1,
            Ok(Outcome::Unchanged) => copied.unchanged += 1,
            Err(error) if concerns_one_session(&error) => copied.refused.push((row.session, error)),
            Err(error) => return Err(error),
        }
    }
    copy_ledger(&from, &to).await?;
    for (tenant, key) in from.store.damaged_names().await? {
        let legible = |name: &str| format!("{}?", text::head(&name.escape_debug().to_string(), 100));
        let damage = Error::new(
            ErrorKind::Corrupt,
            format!("its name is damaged: the tenant is {tenant:?} and the key {key:?}"),
        );
        let tenant = if Tenant::new(&tenant).is_ok() { tenant.clone() } else { legible(&tenant) };
        copied.refused.push((SessionId::new(tenant, legible(&key))?, damage));
    }
    Ok(copied)
}

async fn copy_ledger(from: &Shared, to: &Shared) -> Result<()> {
    let totals = match from.store.usage(SumUsage::new(None)).await {
        Err(error) if error.kind() == ErrorKind::Incompatible => return Ok(()),
        totals => totals?,
    };
    for Total { tenant, .. } in totals {
        // A store without a ledger says so here, and would drop the charges without a word.
        to.store.usage(SumUsage::new(Some(tenant.clone()))).await?;
        from.charges(&tenant).try_for_each(|page| to.store.add_charges(page)).await?;
    }
    Ok(())
}

enum Outcome {
    Copied,
    Unchanged,
}

fn concerns_one_session(error: &Error) -> bool {
    use ErrorKind::{Conflict, Corrupt, Incompatible, Invalid};
    matches!(error.kind(), Conflict | Corrupt | Incompatible | Invalid)
}

async fn copy_session(from: &Arc<Shared>, to: &Arc<Shared>, row: &SessionRow) -> Result<Outcome> {
    let id = &row.session;
    if row.leased {
        let message = format!("a worker holds session {id}; shut it down, or wait for its lease to end");
        return Err(Error::new(ErrorKind::Conflict, message));
    }
    let Some(there) = to.store.list(List::one(id.clone())).await?.pop().filter(|there| there.pool != RESTORING) else {
        return hand_over(&Link::new(from, id), row, to).await.map(|()| Outcome::Copied);
    };
    let fault = if there.incarnation != row.incarnation {
        "the new store has another session of that name; purge the one that you do not want"
    } else if latest(from, row).await? != latest(to, &there).await? {
        "it was copied before, and has changed since in one store or both; compare them before you purge either"
    } else {
        return Ok(Outcome::Unchanged);
    };
    Err(Error::new(ErrorKind::Conflict, format!("cannot copy session {id}: {fault}")))
}

/// The old session is paused before the new one exists, so that no crash leaves both able to run.
async fn hand_over(old: &Link, row: &SessionRow, to: &Arc<Shared>) -> Result<()> {
    const PAUSE: &str =
        "it was copied to another store, where its unfinished work goes on; resume it only if that cannot run";
    let (state, mut until) = (old.state().await?, None);
    if !state.is_paused() && restore::has_work(&state, &load::inbox(&*old.shared.store, old.id()).await?) {
        old.deliver(Request::Pause(PAUSE.to_owned())).await?;
        let last = old.timeline.entry(old.shared.row(old.id()).await?.head).await?;
        until = matches!(last.body, Body::SessionPaused(_)).then(|| Seq(last.seq.0 - 1));
    }
    match pipe(old, until, to, old.id().clone(), Purpose::Move(row.incarnation)).await {
        // After an outage the copy may exist.
        Err(error) if until.is_some() && !error.kind().is_transient() => {
            old.deliver(Request::Unpause).await.and(Err(error))
        }
        copied => copied.map(drop),
    }
}

/// What changes whenever a session does: its last record but for a pause, and the keys of its mail.
async fn latest(shared: &Shared, row: &SessionRow) -> Result<impl PartialEq + use<>> {
    let mut last = shared.store.read(Read::new(row.session.clone(), Seq(row.head.0.saturating_sub(1)), 2)).await?;
    last.pop_if(|record| record.kind == "session.paused");
    let last = last.pop();
    let mail = load::inbox(&*shared.store, &row.session).await?;
    Ok((last, mail.into_iter().map(|mail| mail.key).collect::<Vec<_>>()))
}

/// Makes a copy of a session, up to an entry or else whole.
pub(super) async fn pipe(
    source: &Link,
    until: Option<Seq>,
    to: &Arc<Shared>,
    copy: SessionId,
    purpose: Purpose,
) -> Result<SessionId> {
    let (writer, reader) = tokio::io::duplex(1 << 16);
    let extent = until.map_or(Extent::Whole, |until| Extent::Until(until, Vec::new()));
    let restoring = restore::restore(to, tokio::io::BufReader::new(reader), |_| copy, purpose);
    match tokio::join!(transfer::export(source, extent, None, writer), restoring) {
        // Each side fails when the other does.
        (Err(error), _) if !is_broken_pipe(&error) => Err(error),
        (_, copy) => copy,
    }
}

fn is_broken_pipe(error: &Error) -> bool {
    let cause = std::error::Error::source(error).and_then(|cause| cause.downcast_ref::<io::Error>());
    error.kind() == ErrorKind::Other && cause.is_some_and(|cause| cause.kind() == io::ErrorKind::BrokenPipe)
}
