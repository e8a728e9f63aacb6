//! The routes that stream: one message's updates, a session's, and for operators its entries.

use axum::{http::HeaderMap, response::Response};
use buffaly_core::{
    Event, Receipt, Seq,
    chat::{Update, Updates},
};
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::{Value, json};
use tokio::time::{Instant, timeout_at};

use super::{Name, Named};
use crate::{
    access::Permission,
    caller::Caller,
    error::Result,
    extract::Query,
    openapi::Routes,
    sse::{self, Events, Source},
};

pub(super) fn add_to(routes: &mut Routes) {
    routes
        .get("/follow", follow, "Streams what comes of one message, given its receipt, up to an end")
        .query::<Name>()
        .query::<Receipt>()
        .streams::<Update>();
    routes
        .get("/updates", updates, "Streams all that happens in a session, also in turns that no user began")
        .query::<Name>()
        .query::<Since>()
        .streams::<Update>();
    routes
        .get("/events", events, "For operators: streams whole entries from a position on, and deltas between them")
        .query::<Name>()
        .query::<Since>()
        .streams::<Value>();
}

#[derive(Deserialize, JsonSchema)]
struct Since {
    /// The position to begin at.
    from: Option<Seq>,
}

async fn follow(Named(caller, session): Named, Query(receipt): Query<Receipt>) -> Result<Response> {
    let updates = session.follow(&receipt).await?;
    Ok(sse::respond(caller.clone(), UpdateStream { caller, updates, until: None, seen: None }))
}

/// A browser's `EventSource` connects again by itself, and gives the id of the last event that it has had.
async fn updates(
    Named(caller, session): Named,
    Query(Since { from }): Query<Since>,
    headers: HeaderMap,
) -> Result<Response> {
    let seen = headers.get("last-event-id").and_then(|id| id.to_str().ok()?.parse().ok()).map(Seq);
    let updates = session.updates(seen.or(from)).await?;
    let until = Instant::now().checked_add(caller.api.limits.subscription);
    Ok(sse::respond(caller.clone(), UpdateStream { caller, updates, until, seen: None }))
}

struct UpdateStream {
    caller: Caller,
    updates: Updates,
    until: Option<Instant>,
    /// The latest item's position.
    seen: Option<Seq>,
}

impl Source for UpdateStream {
    async fn next(&mut self, events: &mut Events) -> Result<bool> {
        let next = self.caller.next(&mut self.updates);
        let update = match self.until {
            Some(until) => timeout_at(until, next).await.unwrap_or(Ok(None)),
            None => next.await,
        };
        let Some(update) = update? else { return Ok(false) };
        let position = match &update {
            Update::SoFar { from, items, .. } => Some(items.last().map_or(*from, |item| item.seq)),
            Update::Item(item) => Some(item.seq),
            _ => None,
        };
        if let Some(position) = position.filter(|position| Some(*position) > self.seen) {
            events.field("id", self.seen.insert(position));
        }
        events.json(&update);
        Ok(true)
    }
}

async fn events(Named(caller, session): Named, Query(Since { from }): Query<Since>) -> Result<Response> {
    caller.access.require(Permission::Operate)?;
    Ok(sse::respond(caller, session.events(from.unwrap_or(Seq::FIRST))))
}

impl Source for buffaly_core::Events {
    async fn next(&mut self, events: &mut Events) -> Result<bool> {
        match self.next().await.transpose()? {
            Some(Event::Entry { entry, .. }) => {
                #[cfg(feature = "console")]
                if let Some(markdown) = crate::console::markdown_of(&entry) {
                    events.json(&json!({"entry": entry, "markdown": markdown}));
                    return Ok(true);
                }
                events.json(&json!({"entry": entry}));
            }
            Some(Event::Delta { attempt, position, delta, .. }) => {
                events.json(&json!({"delta": delta, "attempt": attempt, "position": position}))
            }
            Some(Event::Output { call, output, .. }) => events.json(&json!({"call": call, "output": output})),
            Some(_) => {}
            None => return Ok(false),
        }
        Ok(true)
    }
}
