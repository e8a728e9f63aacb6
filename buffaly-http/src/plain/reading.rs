//! The routes that list sessions and read one.

use axum::Json;
use buffaly_core::{
    CallId, Retry, Seq, Session, SessionId, SessionState, Timestamp,
    chat::Page,
    layers::{PlanDocument, TaskInfo},
};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::{Name, Named};
use crate::{access::Permission, caller::Caller, error::Result, extract::Query, openapi::Routes};

/// How many of a session's tasks `/state` gives, newest first.
const TASKS: usize = 20;
const LISTED: usize = 1000;

pub(super) fn add_to(routes: &mut Routes) {
    routes.get("/sessions", list, "Lists sessions in order of key").query::<Listing>().gives::<Vec<Listed>>();
    routes
        .get("/transcript", transcript, "Gives a page of the conversation, newest first")
        .query::<Name>()
        .query::<Paging>()
        .gives::<Page>();
    routes.get("/status", status, "Says what a session is doing").query::<Name>().gives::<Standing>();
    routes
        .get("/state", state, "For operators: the whole status, the Plan, Scratch and the newest 20 tasks")
        .query::<Name>()
        .gives::<Value>();
}

#[derive(Deserialize, JsonSchema)]
struct Listing {
    /// The last key of the page before.
    after: Option<String>,
    /// The most to give. A user gets up to 1,000, and an operator by default all.
    limit: Option<usize>,
}

/// An operator also gets its tenant, profile, place in a team, pool, binding and head.
#[derive(Serialize, JsonSchema)]
struct Listed<'a> {
    key: &'a str,
    state: SessionState,
    updated: Timestamp,
}

async fn list(caller: Caller, Query(Listing { after, limit }): Query<Listing>) -> Result<Json<Vec<Value>>> {
    let (runtime, access) = (&caller.api.runtime, &caller.access);
    let mut sessions = match format!("{}{}", access.prefix, after.unwrap_or_default()).as_str() {
        "" => runtime.sessions(&access.tenant),
        last => runtime.sessions_after(&SessionId::new(&access.tenant, last)?),
    };
    let limit = limit.unwrap_or(usize::MAX).min(if caller.is_operator() { usize::MAX } else { LISTED });
    let mut listed = Vec::new();
    while listed.len() < limit
        && let Some(info) = sessions.next().await.transpose()?
        && info.session.key.as_str().starts_with(&access.prefix)
    {
        match caller.name_of(&info) {
            Some(key) if caller.is_operator() => {
                let mut whole = json!(info);
                whole["key"] = key.into();
                listed.push(whole);
            }
            Some(key) if !info.hidden => listed.push(json!(Listed { key, state: info.state, updated: info.updated })),
            _ => {}
        }
    }
    Ok(Json(listed))
}

#[derive(Deserialize, JsonSchema)]
pub(crate) struct Paging {
    /// The `older` of the page before.
    before: Option<Seq>,
    /// About how many items to give, from 1 to 1,000; 100 by default. A page has whole turns.
    limit: Option<usize>,
}

impl Paging {
    pub(crate) async fn read(&self, caller: &Caller, session: &dyn Session) -> Result<Page> {
        let mut page = session.transcript(self.before, self.limit.unwrap_or(100)).await?;
        page.items.iter_mut().chain(&mut page.queued).for_each(|item| caller.censor(item));
        Ok(page)
    }
}

async fn transcript(Named(caller, session): Named, Query(paging): Query<Paging>) -> Result<Json<Page>> {
    Ok(Json(paging.read(&caller, &*session).await?))
}

#[derive(Serialize, JsonSchema)]
struct Standing {
    state: SessionState,
    /// The wait for a model that holds up its turn.
    #[serde(skip_serializing_if = "Option::is_none")]
    retry: Option<Retry>,
    /// How many messages wait.
    queued: usize,
    /// The calls of the session and its team that wait for a decision.
    approvals: Vec<Approval>,
    /// For whoever may decide: the approvals that hold for the rest of the session.
    standing: Vec<Granted>,
    #[schemars(with = "Value")]
    plan: PlanDocument,
    #[schemars(with = "Vec<Value>")]
    tasks: Vec<TaskInfo>,
}

#[derive(Serialize, JsonSchema)]
struct Approval {
    id: CallId,
    tool: String,
    arguments: Value,
    reason: Option<String>,
    deadline: Option<Timestamp>,
    /// For whoever may decide: what the call would do, such as the diff of an edit. It is plain text.
    preview: Option<String>,
    /// For whoever may decide: what approving it with `always` would cover, if that is on offer.
    always: Option<String>,
}

#[derive(Serialize, JsonSchema)]
struct Granted {
    /// What `/revoke` takes.
    id: CallId,
    tool: String,
    covers: String,
    since: Timestamp,
}

async fn status(Named(caller, session): Named) -> Result<Json<Standing>> {
    let (mut status, layers) = (session.status().await?, session.layers());
    if let Some(retry) = &mut status.retry {
        caller.censor_retry(retry);
    }
    let approvals = status.approvals.into_iter().map(|call| Approval {
        id: call.id,
        tool: call.tool,
        arguments: call.arguments,
        reason: call.reason.filter(|_| caller.may_know_reasons()),
        deadline: call.deadline,
        preview: call.preview.filter(|_| caller.may_know_reasons()),
        always: call.always.filter(|_| caller.may_know_reasons()),
    });
    let standing = status.standing.into_iter().filter(|_| caller.may_know_reasons());
    let standing = standing.map(|one| Granted { id: one.id, tool: one.tool, covers: one.covers, since: one.since });
    let (approvals, standing) = (approvals.collect(), standing.collect());
    let (plan, tasks) = (layers.plan().read().await?.value, layers.tasks().await?);
    Ok(Json(Standing {
        state: status.state,
        retry: status.retry,
        queued: status.queued,
        approvals,
        standing,
        plan,
        tasks,
    }))
}

async fn state(Named(caller, session): Named) -> Result<Json<Value>> {
    caller.access.require(Permission::Operate)?;
    let (layers, mut tasks) = (session.layers(), Vec::new());
    for task in layers.tasks().await?.iter().rev().take(TASKS) {
        tasks.push(layers.task(task.id).read().await?.value);
    }
    Ok(Json(json!({
        "status": session.status().await?,
        "plan": layers.plan().read().await?.value,
        "scratch": layers.scratch().read().await?.value,
        "tasks": tasks,
    })))
}
