//! Teams: creating their members, passing orders down, and adding up what they spend.

pub(crate) mod companions;
pub(crate) mod members;
pub(crate) mod orders;
mod spending;

pub(crate) use spending::{Standing, counted};

use super::{Link, RowSummary, pool};
use crate::base::{CallId, Error, ErrorKind, Result, SessionKey};
use crate::machine::State;
use crate::plugin::SessionState;
use crate::record::entry::{Author, Body, BudgetSet};
use crate::record::{Binding, Budget, Request};

/// Gives the session and its team another binding.
pub(super) async fn rebind(link: &Link, from: Binding, to: Binding) -> Result<()> {
    link.deliver(Request::Bind { from: Some(from), to: to.clone() }).await?;
    let team = link.shared.tree(link.id()).await?;
    if team.first().is_none_or(|(_, own)| own.binding != to) {
        return Err(Error::new(
            ErrorKind::Conflict,
            format!("the binding of session {} has changed; read it again", link.id()),
        ));
    }
    for (row, _) in team.iter().filter(|(_, member)| member.binding != to) {
        unless_gone(link.beside(&row.session.key).deliver(Request::Bind { from: None, to: to.clone() }).await)?;
    }
    Ok(())
}

/// Moves a root to another profile. Its outbox tells the rest of the team.
pub(super) async fn move_to(link: &Link, profile: &str) -> Result<()> {
    let (id, row) = (link.id(), link.shared.row(link.id()).await?);
    if let Some(parent) = RowSummary::of(&row)?.lineage.parent() {
        return Err(Error::invalid(format!("session {id} works for {parent}, whose profile decides its own")));
    }
    link.shared.check_profile(profile, pool::parts(&row.pool).1)?;
    link.deliver(Request::Move(profile.to_owned())).await?;
    if RowSummary::of(&link.shared.row(id).await?)?.profile != profile {
        let message = format!("session {id} is in the middle of a turn; wait for its end, or stop it");
        return Err(Error::new(ErrorKind::Conflict, message));
    }
    Ok(())
}

pub(super) async fn dismiss(link: &Link, specialist: &SessionKey) -> Result<()> {
    let is_it = |body: &Body| matches!(body, Body::ChildDismissed(dismissed) if dismissed.child == *specialist);
    let missing = || Error::new(ErrorKind::NotFound, format!("session {} has no specialist {specialist}", link.id()));
    link.deliver_and_find(Request::Dismiss(specialist.clone()), is_it).await?.ok_or_else(missing)?;
    // The outbox would tell it too, but only later.
    unless_gone(link.beside(specialist).deliver(Request::Dismissed).await).map(drop)
}

/// Lifts a stop or a halt of the session, and the pause of a restored team. The root goes last, so that resuming
/// again finishes the job.
pub(super) async fn resume(link: &Link) -> Result<()> {
    if link.view().await?.state.is_paused() {
        for (row, summary) in link.shared.tree(link.id()).await?.iter().rev() {
            if summary.state == SessionState::Halted || row.mail > 0 {
                unless_gone(link.beside(&row.session.key).deliver(Request::Unpause).await)?;
            }
        }
    }
    link.deliver(Request::Resume).await.map(drop)
}

pub(super) async fn set_budget(link: &Link, budget: Budget) -> Result<()> {
    let before = link.shared.spent_by(link.id()).await?;
    link.deliver(Request::Budget(BudgetSet { budget, before, by: Some(Author::Host) })).await.map(drop)
}

pub(super) fn unless_gone<T>(result: Result<T>) -> Result<Option<T>> {
    match result {
        Err(error) if matches!(error.kind(), ErrorKind::NotFound | ErrorKind::Corrupt) => Ok(None),
        result => result.map(Some),
    }
}

/// The session whose call this is, which may be further down the team, with its state.
pub(super) async fn maker_of(link: &Link, call: CallId) -> Result<(Link, State)> {
    let own = link.state().await?;
    if own.slot(call).is_none()
        && let Some((raised, _)) = link.view().await?.state.team.raised.iter().find(|(one, _)| one.call == call)
    {
        let below = link.beside(&raised.session);
        let state = below.state().await?;
        // A copy under another key remembers the original's team.
        if state.lineage().is_below(&link.id().key) {
            return Ok((below, state));
        }
    }
    Ok((link.clone(), own))
}
