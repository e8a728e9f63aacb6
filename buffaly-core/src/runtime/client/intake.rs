//! Taking a host's message: straight into a commit if this process holds the session, and else by its inbox.

use std::time::Duration;

use futures::TryStreamExt;
use tokio::sync::oneshot;

use crate::base::{Error, ErrorKind, InputId, Limits, Result, Seq};
use crate::machine::State;
use crate::plugin::SessionState;
use crate::record::entry::{Body, Input, Redaction, Replaced};
use crate::record::{Delivery, Message, Receipt, Request};
use crate::runtime::worker::Signal;
use crate::runtime::{Link, RowSummary, chat, traces};

/// How long a sender waits for a runner to commit its message. A runner that is stuck on the store
/// never answers, and only the inbox tells the sender why.
const DIRECT_PATIENCE: Duration = Duration::from_secs(1);

/// How a message reached its session.
pub(super) enum Route {
    /// In a commit of this process's runner.
    Direct,
    Inbox,
}

pub(crate) async fn accept(link: &Link, message: Message) -> Result<(Receipt, Route)> {
    let (shared, has_key) = (&link.shared, message.has_key());
    let trace_parent = message.context.trace_parent.clone().or_else(traces::current);
    let mut input = match message.replaces.clone() {
        Some(earlier) => Box::pin(replacement(link, message, earlier)).await?,
        None => message.into_input()?,
    };
    input.context.trace_parent = trace_parent;
    shared.secrets.scrub_all(&mut input);
    let id = input.id.clone();
    // Only the inbox can tell whether a sender's own key has been used before.
    let (sender, committed) = oneshot::channel();
    if !has_key
        && shared.leases.signal(link.id(), Signal::Direct(Box::new(input.clone()), sender))
        && let Ok(Ok(after)) = tokio::time::timeout(DIRECT_PATIENCE, committed).await
    {
        return Ok((Receipt { id, after }, Route::Direct));
    }
    // A runner that did not answer in time may still commit the message, and so may a write that failed.
    let unsure = |error: Error| match error.kind().is_transient() {
        true => {
            let advice = format!("The message may be stored all the same, so send it again only with the key {id}");
            Error::new(error.kind(), format!("{error}. {advice}")).with_source(error)
        }
        false => error,
    };
    if let Err(refusal) = check_room(link, &input).await.map_err(unsure) {
        // A repeat of a message that is in the queue takes no more room.
        if !(has_key && pending(link).await?.queue.iter().any(|queued| queued.id == id)) {
            return Err(refusal);
        }
    }
    let (request, sent) = (Request::Input(input.clone()), input);
    let posted = shared.post(link.id(), request.key(), request, None).await.map_err(unsure)?;
    if has_key && posted.duplicate {
        Box::pin(check_repeat(link, &sent, posted.after)).await?;
    }
    Ok((Receipt { id, after: posted.after }, Route::Inbox))
}

async fn replacement(link: &Link, mut message: Message, earlier: InputId) -> Result<Input> {
    message.check()?;
    let (entry, earlier) = chat::users_message(link, &earlier).await?;
    message.inherit(&earlier);
    let first = earlier.replaces.unwrap_or(Replaced { id: earlier.id, entry });
    Ok(Input { replaces: Some(first), delivery: Delivery::Queue, ..message.into_input()? })
}

/// Fails if the message that first had this key said something else.
async fn check_repeat(link: &Link, repeat: &Input, after: Seq) -> Result<()> {
    let mut first = pending(link).await?.queue.into_iter().find(|queued| queued.id == repeat.id);
    // A restored session remembers its keys, but not exactly where.
    for range in [after.next()..=Seq(u64::MAX), Seq::FIRST..=after] {
        let mut entries = link.timeline.stream(range);
        while first.is_none()
            && let Some(entry) = entries.try_next().await?
        {
            if let Body::Input(input) | Body::InputQueued(input) = entry.body {
                first = Some(input).filter(|input| input.id == repeat.id);
            }
        }
    }
    match first.filter(|first| first.text != Redaction::MASK) {
        Some(first)
            if (link.shared.secrets.scrub(&first.text), &first.attachments)
                != (repeat.text.as_str().into(), &repeat.attachments) =>
        {
            let message = format!(
                "the key {} belongs to another message of session {}; give this one a new key",
                repeat.id,
                link.id()
            );
            Err(Error::new(ErrorKind::Conflict, message))
        }
        _ => Ok(()),
    }
}

async fn check_room(link: &Link, input: &Input) -> Result<()> {
    let row = link.shared.row(link.id()).await?;
    let summary = RowSummary::of(&row)?;
    if summary.state == SessionState::Archived {
        return Err(Error::new(ErrorKind::Conflict, format!("session {} is archived; resume it first", link.id())));
    }
    if summary.backlog(&row) == 0 {
        return Ok(());
    }
    let profile = Box::pin(link.shared.likely_profile(link.id(), &summary.profile, &summary.lineage)).await;
    let limits = profile.map(|profile| profile.limits.clone()).unwrap_or_default();
    // A row counts its mail but not the bytes, so the mail is read if that much of this size would fill the queue.
    let has_room = summary.has_room(&limits, &row, input.size())
        || summary.has_room(&limits, &row, 0) && {
            let state = pending(link).await?;
            limits.has_room(state.queue.len(), state.queued_bytes())
        };
    if has_room {
        return Ok(());
    }
    let (id, Limits { queued, queued_bytes, .. }) = (link.id(), limits);
    let message =
        format!("the queue of session {id} is full, at {queued} messages or {queued_bytes} bytes; send again later");
    Err(Error::new(ErrorKind::QueueFull, message))
}

/// The state with its mail read. Few messages need it, so it is boxed to keep the others' futures small.
async fn pending(link: &Link) -> Result<State> {
    Ok(Box::pin(link.view()).await?.state)
}
