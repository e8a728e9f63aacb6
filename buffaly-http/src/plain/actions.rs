//! The routes that change a session. None waits for an answer, which may be days away behind an approval.

use axum::Json;
use buffaly_core::{CallId, Decision, InputId, Message, Receipt, entry::Awaited, model::ToolDefinition};
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::Value;

use super::{Name, Named};
use crate::{
    access::Permission,
    caller::Caller,
    error::{ApiError, Result},
    extract::{Body, Written, attachment},
    openapi::Routes,
};

pub(super) fn add_to(routes: &mut Routes) {
    routes.post("/sessions", create, "Creates a session, unless it exists").body::<Name>().gives_nothing(200);
    routes.post("/send", send, "Accepts a message").query::<Name>().body::<Draft>().gives::<Receipt>();
    routes
        .post("/regenerate", regenerate, "Asks for another answer to a user's message")
        .query::<Name>()
        .body::<Repeat>()
        .gives::<Receipt>();
    routes.post("/decide", decide, "Approves or denies a call").query::<Name>().body::<Choice>().gives_nothing(200);
    routes
        .post("/revoke", revoke, "Takes back an approval that was given for the rest of the session")
        .query::<Name>()
        .body::<Revocation>()
        .gives_nothing(200);
    routes
        .post(
            "/complete",
            complete,
            "Gives the result of a call of the sender's tool, or for operators of any parked call",
        )
        .query::<Name>()
        .body::<Completion>()
        .gives_nothing(200);
    routes.post("/stop", stop, "Ends the turn once its running tools have finished").query::<Name>().gives_nothing(200);
    routes.post("/kill", kill, "Aborts the turn, and halts the session").query::<Name>().gives_nothing(200);
    routes.post("/resume", resume, "Lifts a stop or a halt").query::<Name>().gives_nothing(200);
}

async fn create(caller: Caller, Body(Name { session }): Body<Name>) -> Result<()> {
    caller.open(&session).await.map(drop)
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct Draft {
    text: String,
    /// The client chooses it, and a session accepts each once. So sending again after a lost response does no harm.
    key: String,
    /// Whether it joins the running turn, and closes the calls that wait for approval, instead of waiting for its own.
    #[serde(default)]
    steer: bool,
    /// The id of the user's message that this is an edit of.
    replaces: Option<InputId>,
    /// Images and PDF files, as `data:` URLs.
    #[serde(default)]
    attachments: Vec<String>,
    /// The tools that the client runs.
    #[serde(default)]
    #[schemars(with = "Vec<Value>")]
    tools: Vec<ToolDefinition>,
}

async fn send(Named(caller, session): Named, Body(draft): Body<Draft>) -> Result<Json<Receipt>> {
    caller.access.require(Permission::Send)?;
    let attachments = draft.attachments.iter().map(|url| attachment(url, None)).collect::<Result<_>>()?;
    let message = Written::new(&[draft.text], attachments).into_message().key(draft.key);
    let message = draft.tools.into_iter().fold(if draft.steer { message.steer() } else { message }, Message::tool);
    Ok(Json(session.submit(caller.sign(draft.replaces.into_iter().fold(message, Message::replacing))).await?))
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct Repeat {
    /// The id of the user's message.
    message: InputId,
    /// As for `/send`.
    key: String,
}

async fn regenerate(
    Named(caller, session): Named,
    Body(Repeat { message, key }): Body<Repeat>,
) -> Result<Json<Receipt>> {
    caller.access.require(Permission::Send)?;
    Ok(Json(session.submit(caller.sign(Message::regenerate(message).key(key))).await?))
}

/// A misspelt `arguments` must not approve the call as the model made it.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct Choice {
    call: CallId,
    approved: bool,
    /// The model reads it after a denial.
    reason: Option<String>,
    /// All the arguments, in place of the model's. Policy judges them again.
    arguments: Option<Value>,
    /// Whether the approval holds for the rest of the session, for the calls that the status names in `always`.
    #[serde(default)]
    always: bool,
}

async fn decide(Named(caller, session): Named, Body(choice): Body<Choice>) -> Result<()> {
    let mut decision = if choice.approved { Decision::approve() } else { Decision::deny() };
    (decision.reason, decision.arguments, decision.always) = (choice.reason, choice.arguments, choice.always);
    caller.decide(&*session, choice.call, decision).await
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct Revocation {
    /// The id of one of the status's `standing` approvals.
    id: CallId,
}

async fn revoke(Named(caller, session): Named, Body(Revocation { id }): Body<Revocation>) -> Result<()> {
    caller.access.require(Permission::Approve)?;
    Ok(session.revoke(id).await?)
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct Completion {
    call: CallId,
    result: String,
    /// Whether the result is an error.
    #[serde(default)]
    failed: bool,
}

async fn complete(Named(caller, session): Named, Body(completion): Body<Completion>) -> Result<()> {
    caller.access.require(Permission::Send)?;
    let Completion { call, result, failed } = completion;
    // A user must not stand in for a webhook or a child. A call that has its result can only be confirmed or refused.
    if !caller.is_operator()
        && !session
            .status()
            .await?
            .parked
            .iter()
            .any(|parked| parked.id == call && parked.awaited == Some(Awaited::Sender))
        && session.timeline().call(call).await?.result.is_none()
    {
        return Err(ApiError::forbidden(format!("call {call} does not wait for a tool of yours")));
    }
    session.complete(call, if failed { Err(result.into()) } else { Ok(result) }).await?;
    Ok(())
}

async fn stop(Named(caller, session): Named) -> Result<()> {
    caller.access.require(Permission::Send)?;
    Ok(session.stop().await?)
}

async fn kill(Named(caller, session): Named) -> Result<()> {
    caller.access.require(Permission::Kill)?;
    Ok(session.kill().await?)
}

async fn resume(Named(caller, session): Named) -> Result<()> {
    caller.access.require(Permission::Kill)?;
    Ok(session.resume().await?)
}
