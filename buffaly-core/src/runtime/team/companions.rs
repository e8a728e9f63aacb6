//! What a host does with a session's companions.

use super::members;
use crate::base::{Error, ErrorKind, Result, SessionKey, TurnKey};
use crate::record::entry::{Author, Body, EventReceived, SessionCreated};
use crate::record::{Relation, Request};
use crate::runtime::Link;

/// The first event may still be on its way, so the companion's session is created if need be.
pub(crate) async fn companion(link: &Link, name: &str) -> Result<Link> {
    open_companion(link, name, &companion_key(link, name).await?).await
}

pub(crate) async fn attach_companion(link: &Link, name: &str) -> Result<()> {
    let own = created(link).await?;
    if own.lineage.is(Relation::Companion) || own.lineage.is(Relation::Bounded) {
        let id = link.id();
        return Err(Error::invalid(format!("session {id} is a companion or a bounded child, which has no companions")));
    }
    let attached =
        link.shared.roster.companion(name, &own.profile)?.spec.attachment(&link.id().key, Some(Author::Host))?;
    open_companion(link, name, &attached.key).await?;
    link.deliver(Request::Attach(attached)).await.map(drop)
}

pub(crate) async fn detach_companion(link: &Link, name: &str) -> Result<()> {
    companion_key(link, name).await?;
    link.deliver(Request::Detach(name.to_owned())).await.map(drop)
}

pub(crate) async fn replay_to_companion(link: &Link, name: &str, turn: TurnKey) -> Result<()> {
    let (key, entries) = (companion_key(link, name).await?, link.timeline.turn(turn).await?);
    let Some(end) = entries.last().filter(|last| matches!(last.body, Body::TurnCompleted(_))) else {
        return Err(Error::new(ErrorKind::Conflict, format!("turn {turn} of session {} has not ended", link.id())));
    };
    let mut contexts = Vec::new();
    for entry in &entries {
        let Body::Input(input) = &entry.body else { continue };
        for context in input.contexts() {
            if !contexts.contains(context) {
                contexts.push(context.clone());
            }
        }
    }
    let event = EventReceived { entry: end.seq, source_turn: Some(turn), contexts, hops: 1 };
    open_companion(link, name, &key).await?.deliver(Request::Event(event)).await.map(drop)
}

pub(crate) async fn reset_companion(link: &Link, name: &str) -> Result<()> {
    let key = companion_key(link, name).await?;
    let selection = open_companion(link, name, &key).await?.view().await?.state.context.selection;
    link.shared.purge(&link.id().beside(&key)).await?;
    let fresh = open_companion(link, name, &key).await?;
    fresh.deliver(selection.map_or(Request::Wake, |selection| Request::Select(Some(selection)))).await.map(drop)
}

async fn created(link: &Link) -> Result<SessionCreated> {
    let missing = || Error::new(ErrorKind::NotFound, format!("session {} does not exist", link.id()));
    link.view().await?.state.created.ok_or_else(missing)
}

/// The key of a companion that the session has, or has had.
async fn companion_key(link: &Link, name: &str) -> Result<SessionKey> {
    let missing = || Error::new(ErrorKind::NotFound, format!("session {} has no companion {name:?}", link.id()));
    let mut companions = link.view().await?.state.team.companions.into_iter();
    Ok(companions.find(|companion| companion.attached.name == name).ok_or_else(missing)?.attached.key)
}

/// A companion's session, which this creates if need be.
async fn open_companion(link: &Link, name: &str, key: &SessionKey) -> Result<Link> {
    let companion = link.beside(key);
    members::create_below(link, &created(link).await?, companion.id(), name.to_owned(), Relation::Companion).await?;
    Ok(companion)
}
