//! `search_history`.

use buffaly_core::{Scope, Seq, SessionKey, Timestamp, TurnKey, search::Kind, tool::ToolError};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::page::Page;
use crate::{Hit, Query, Times, semdb::Parts};

pub(super) const DESCRIPTION: &str =
    "Searches all past messages, calls, results and notes, also those no longer in your context.";

#[derive(Deserialize, JsonSchema)]
pub(super) struct Arguments {
    query: String,
    /// One session's key. Default: all that you may read.
    session: Option<String>,
    key_prefix: Option<String>,
    kind: Option<Kind>,
    /// A day (2026-03-14, today) or an RFC 3339 time.
    since: Option<String>,
    until: Option<String>,
    limit: Option<usize>,
}

#[derive(Serialize)]
pub(super) struct Citation<'a> {
    pub(super) session: &'a SessionKey,
    pub(super) seq: Seq,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(super) turn: Option<TurnKey>,
    pub(super) at: Timestamp,
    pub(super) kind: Kind,
    #[serde(skip_serializing_if = "str::is_empty")]
    pub(super) label: &'a str,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(super) offset: Option<usize>,
}

pub(super) async fn run(parts: &Parts, arguments: Arguments, scope: &Scope) -> Result<String, ToolError> {
    let Arguments { query, session, key_prefix, kind, since, until, limit } = arguments;
    let times = Times::parse(since.as_deref(), until.as_deref())?;
    let limit = limit.unwrap_or(10).clamp(1, 50);
    let query = Query::new(query).kinds(kind).during(times).limit(limit + 1);
    let mut sessions = parts.reach(scope, session.as_deref(), key_prefix.as_deref()).await?;
    sessions.sort_by_key(|listed| listed.session != *scope.session());
    let (mut found, mut page) = (parts.search(&sessions, &query).await?, Page::new(scope));
    // The message that prompts a search matches it best, and is always in the model's context.
    let is_prompt =
        |hit: &Hit| hit.session == scope.session().key && hit.turn == Some(scope.turn()) && hit.kind == Kind::Message;
    found.hits.retain(|hit| !is_prompt(hit));
    found.hits.truncate(limit);
    let mut left = found.hits.len();
    for Hit { session, seq, turn, at, kind, label, offset, text } in &found.hits {
        let (offset, shown) = (*offset as usize, Some(*offset as usize).filter(|offset| *offset > 0));
        let citation = Citation { session, seq: *seq, turn: *turn, at: *at, kind: *kind, label, offset: shown };
        if !page.add(&citation, text, offset, usize::MAX) {
            break;
        }
        left -= 1;
    }
    let lead =
        if page.is_empty() { "Nothing matches." } else { "Best first. read_history shows what is around a seq." };
    let cut = (left > 0).then(|| format!("Hits that did not fit: {left}. Narrow the search."));
    let caveats = found.caveats.iter().take(3).map(ToString::to_string);
    let sentences: Vec<_> = [lead.to_owned()].into_iter().chain(cut).chain(caveats).collect();
    Ok(page.end(&sentences.join(" ")))
}
