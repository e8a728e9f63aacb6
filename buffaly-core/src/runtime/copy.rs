//! Copying sessions without a file between: an export that is restored as it is written.

use std::{io, sync::Arc};

use futures::TryStreamExt;

use super::{
    Link, Shared, load,
    restore::{self, Purpose, RESTORING},
    transfer,
};
use crate::{
    Error, ErrorKind, Result, Seq, SessionId,
    store::{List, Read, SessionRow, Store},
};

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
/// ledgers, pending messages, timers and promoted definitions. `progress` hears of each before its turn.
///
/// Let the old store's workers [come to rest](crate::Runtime::until_idle), shut down those of both, and use only the new one afterwards, or both will do
/// the unfinished work. The old store is not changed.
///
/// Each session is copied whole or not at all, so after an error or a crash it can be run again. A session
/// is [refused](Copied::refused) if it is damaged, a worker holds it, it has messages on their way to its team, or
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
    Ok(copied)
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
        pipe(&Link::new(from, id), None, to, id.clone(), Purpose::Move(row.incarnation)).await?;
        return Ok(Outcome::Copied);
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

/// What changes whenever a session does: its last record, and the keys of its mail.
async fn latest(shared: &Shared, row: &SessionRow) -> Result<impl PartialEq + use<>> {
    let last = shared.store.read(Read::new(row.session.clone(), row.head, 1)).await?;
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
    let restoring = restore::restore(to, tokio::io::BufReader::new(reader), |_| copy, purpose);
    match tokio::join!(transfer::export(source, until, writer), restoring) {
        // Each side fails when the other does.
        (Err(error), _) if !is_broken_pipe(&error) => Err(error),
        (_, copy) => copy,
    }
}

fn is_broken_pipe(error: &Error) -> bool {
    let cause = std::error::Error::source(error).and_then(|cause| cause.downcast_ref::<io::Error>());
    error.kind() == ErrorKind::Other && cause.is_some_and(|cause| cause.kind() == io::ErrorKind::BrokenPipe)
}
