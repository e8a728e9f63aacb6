//! `read_activity`.

use buffaly_core::{Scope, Seq, SessionKey, Timestamp, TurnKey, tool::ToolError};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::page::Page;
use crate::{Activity, ActivityKind, ActivityQuery, Place, Times, semdb::Parts};

pub(super) const DESCRIPTION: &str = "Lists everything that sessions did in a range of time: requests, final replies, \
    closed tasks and artifacts. Unlike a search it is complete, so read every page before you report.";

/// More than fit on a page.
const BATCH: usize = 256;
const LINE_BYTES: usize = 2000;

#[derive(Deserialize, JsonSchema)]
pub(super) struct Arguments {
    /// A day in UTC (2026-03-14, today) or an RFC 3339 time.
    since: Option<String>,
    until: Option<String>,
    /// One session's key. Default: all that you may read.
    session: Option<String>,
    key_prefix: Option<String>,
    /// Where the last page ended.
    after: Option<String>,
}

#[derive(Serialize)]
struct Citation<'a> {
    session: &'a SessionKey,
    seq: Seq,
    #[serde(skip_serializing_if = "Option::is_none")]
    turn: Option<TurnKey>,
    at: Timestamp,
    deed: ActivityKind,
}

pub(super) async fn run(parts: &Parts, arguments: Arguments, scope: &Scope) -> Result<String, ToolError> {
    let times = Times::parse(arguments.since.as_deref(), arguments.until.as_deref())?;
    let after: Option<Place> =
        arguments.after.filter(|place| !place.is_empty()).map(|place| place.parse()).transpose()?;
    let query = after.into_iter().fold(ActivityQuery::new().during(times).limit(BATCH), ActivityQuery::after);
    let sessions = parts.reach(scope, arguments.session.as_deref(), arguments.key_prefix.as_deref()).await?;
    let (account, mut page) = (parts.activity(&sessions, &query).await?, Page::new(scope));
    let fits = |Activity { session, seq, turn, at, kind, text }: &&Activity| {
        page.add(&Citation { session, seq: *seq, turn: *turn, at: *at, deed: *kind }, text, 0, LINE_BYTES)
    };
    let shown = account.iter().take_while(fits).count();
    Ok(match account[..shown].last().filter(|_| shown < account.len() || shown == BATCH) {
        Some(last) => {
            let place = serde_json::to_string(&last.place().to_string())?;
            page.end(&format!("There is more: call again with after {place}."))
        }
        None => {
            page.end(&format!("That is all. Imported messages are not listed. Sessions covered: {}.", sessions.len()))
        }
    })
}
