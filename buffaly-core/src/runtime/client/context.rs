//! What a host does to a session's context: compact it, change its model, and look into it.

use std::sync::Arc;

use futures::TryStreamExt;

use crate::base::{Error, ErrorKind, Result, Seq};
use crate::machine::State;
use crate::model::{ModelMessage, ModelRequest};
use crate::plugin::SessionState;
use crate::record::Request;
use crate::record::entry::{Body, Entry, Selection, Snapshot};
use crate::runtime::event::{Event, session_events};
use crate::runtime::{Link, RowSummary};

pub(crate) async fn compact(link: &Link) -> Result<Option<Snapshot>> {
    let mut events = session_events(&link.shared, link.id(), link.deliver(Request::Compact).await?.next());
    let mut is_due = false;
    loop {
        let Ok(event) = tokio::time::timeout(link.shared.settings.poll_interval.saturating_mul(2), events.next()).await
        else {
            let row = link.shared.row(link.id()).await?;
            match RowSummary::of(&row)?.state {
                SessionState::Waiting | SessionState::Halted | SessionState::Archived => return Ok(None),
                _ if !row.leased && !link.shared.serves(&row) => return Ok(None),
                _ => continue,
            }
        };
        match event
            .ok_or_else(|| Error::new(ErrorKind::Unavailable, "the runtime shut down; the compaction is still due"))?
        {
            Ok(Event::Entry { entry, .. }) => match &entry.body {
                Body::CompactionDue(_) => is_due = true,
                Body::EpochStarted(epoch) if is_due && epoch.snapshot.is_some() => {
                    return Ok(epoch.snapshot.as_deref().cloned());
                }
                _ => {}
            },
            Err(error) if !error.kind().is_transient() => return Err(error),
            _ => {}
        }
    }
}

pub(super) async fn check_selection(link: &Link, Selection { model, context_tokens }: &Selection) -> Result<()> {
    let info = link.shared.providers.describe(&link.id().tenant, model).await?;
    let summary = RowSummary::of(&link.shared.row(link.id()).await?)?;
    let profile = link.shared.likely_profile(link.id(), &summary.profile, &summary.lineage).await;
    let profile = profile.as_deref();
    let stated = profile.filter(|profile| profile.model == *model).and_then(|profile| profile.context_tokens);
    let fault = match context_tokens.or(stated).or(info.context_tokens) {
        None => "is in no catalogue and its server does not tell its window; state the window in tokens",
        Some(0) => "cannot have a window of 0 tokens",
        _ => {
            let mut request = ModelRequest::new(model, Vec::new());
            if let Some(profile) = profile {
                link.shared.providers.check_tools(model, profile)?;
                request.tools = Arc::new(profile.definitions().cloned().collect());
                request.options = profile.options.clone();
            }
            return info.check(model, &request);
        }
    };
    Err(Error::invalid(format!("the model {model} {fault}")))
}

pub(super) async fn epochs(link: &Link) -> Result<Vec<Entry>> {
    let (mut next, mut epochs) = (link.state().await?.context.epoch.map(|epoch| epoch.seq), Vec::new());
    while let Some(seq) = next {
        let entry = link.timeline.entry(seq).await?;
        next = if let Body::EpochStarted(epoch) = &entry.body {
            epoch.previous.filter(|previous| *previous < seq)
        } else {
            None
        };
        epochs.push(entry);
    }
    epochs.reverse();
    Ok(epochs)
}

/// Replays the session up to an epoch's start, since its opening is derived and not stored.
pub(crate) async fn messages(link: &Link, number: u32) -> Result<Vec<ModelMessage>> {
    let (mut state, mut entries) = (State::default(), link.timeline.stream(..));
    let (mut at_start, mut end) = (None, Seq(0));
    while let Some(entry) = entries.try_next().await? {
        let begins = if let Body::EpochStarted(epoch) = &entry.body { Some(epoch.number) } else { None };
        if at_start.is_some() && begins.is_some() {
            break;
        }
        end = entry.seq;
        if at_start.is_none() {
            state.apply(&entry);
            at_start = (begins == Some(number)).then(|| std::mem::take(&mut state));
        }
    }
    let state = at_start
        .ok_or_else(|| Error::new(ErrorKind::NotFound, format!("session {} has no epoch {number}", link.id())))?;
    Ok(link.transcript(&state, end).await?.messages.to_vec())
}

pub(super) async fn exclude(link: &Link, seq: Seq) -> Result<()> {
    let entry = link.timeline.entry(seq).await?;
    let fault = match entry.body {
        Body::Input(_) | Body::Reply(_) | Body::CallFinished(_) | Body::Announcement(_) | Body::Imported(_) => {
            if let Body::Reply(_) = entry.body {
                exclude_rejected_before(link, seq).await?;
            }
            // The session's writer judges, since a compaction may end before it reads the request.
            let is_it = |body: &Body| matches!(body, Body::EntryExcluded(excluded) if excluded.entry == seq);
            if link.deliver_and_find(Request::Exclude(seq), is_it).await?.is_some() {
                return Ok(());
            }
            "has already given way to a summary; redact it to have that written again without it".to_owned()
        }
        _ => format!("is a {} entry, which the model does not see as a message", entry.kind()),
    };
    Err(Error::invalid(format!("entry {seq} of session {} {fault}", link.id())))
}

/// A model that is asked again often says the same, so a reply goes with the attempts before it.
async fn exclude_rejected_before(link: &Link, reply: Seq) -> Result<()> {
    for seq in (1..reply.0).rev().map(Seq) {
        match link.timeline.entry(seq).await?.body {
            Body::ReplyFailed(failed) if failed.rejected.is_some() => _ = link.deliver(Request::Exclude(seq)).await?,
            Body::Reply(_) | Body::Input(_) => break,
            _ => {}
        }
    }
    Ok(())
}
