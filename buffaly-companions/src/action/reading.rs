//! The tools that only read. None takes a session's key: each reaches the source alone.

use buffaly_actions::{Action, Discovery, Hit};
use buffaly_core::{
    Seq,
    entry::Body,
    tool::{ToolCall, ToolError},
};
use schemars::JsonSchema;
use serde::Deserialize;

use crate::{
    level2::tools::{CallPage, evidence, page, source},
    text::quote,
};

/// How many matches a search shows.
pub(super) const MATCHES: usize = 8;

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(super) struct Reference {
    /// The call, as your instruction gives it.
    #[serde(rename = "ToolCallId")]
    call: Option<String>,
    /// Its result, if your instruction gives one.
    #[serde(rename = "ResultMessageKey")]
    result: Option<u64>,
    /// Without a call: the turn whose calls to list.
    turn: Option<u64>,
    /// The first byte to read.
    offset: Option<usize>,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(super) struct Search {
    /// Such as "to restart a service".
    phrase: String,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(super) struct Named {
    /// The action's name.
    name: String,
    /// The first byte to read.
    offset: Option<usize>,
}

pub(super) async fn call(wanted: Reference, call: ToolCall) -> Result<String, ToolError> {
    if let (Some(id), Some(key)) = (&wanted.call, wanted.result) {
        let (id, entry) = (id.parse()?, source(&call)?.timeline().range(Seq(key)..=Seq(key)).await?.pop());
        if !entry.is_some_and(|entry| matches!(entry.body, Body::CallFinished(result) if result.call == id)) {
            return Err(format!("{key} is not the ResultMessageKey of call {id}").into());
        }
    }
    evidence(CallPage { call: wanted.call, turn: wanted.turn, offset: wanted.offset }, call).await
}

pub(super) async fn search(discovery: Discovery, wanted: Search, call: ToolCall) -> Result<String, ToolError> {
    if !wanted.phrase.contains(char::is_alphanumeric) {
        return Err("give a phrase, such as \"to restart a service\"".into());
    }
    let found = discovery.of_source(call.scope()).await?.search(&wanted.phrase, MATCHES).await?;
    let line = |found: &Hit| {
        let (name, about) = (found.call.as_ref().unwrap_or(&found.name), quote(&found.description, 300));
        format!("- {}: {name} {about}\n", found.kind)
    };
    Ok(if found.is_empty() { "Nothing matches.".to_owned() } else { found.iter().map(line).collect() })
}

pub(super) async fn action(discovery: Discovery, wanted: Named, call: ToolCall) -> Result<String, ToolError> {
    let found = discovery.of_source(call.scope()).await?.read(&wanted.name).await?;
    let missing = || format!("the worker has no action {}", quote(&wanted.name, 200));
    let Action { revision, source, provenance, promoted, .. } = found.ok_or_else(missing)?;
    let owner = if promoted { "promoted, so you cannot change it" } else { "in SessionActions.pts" };
    let (why, limits) = (quote(&provenance.rationale, 300), quote(&provenance.limits, 300));
    page(&format!("{}{owner}\nRationale: {why}\nLimits: {limits}\n{source}", heading(revision)), wanted.offset, &call)
}

/// How the result of reading this revision begins.
pub(super) fn heading(revision: Seq) -> String {
    format!("Revision {revision}, ")
}
