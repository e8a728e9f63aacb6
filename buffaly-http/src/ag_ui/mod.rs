//! AG-UI 1.0, for CopilotKit, assistant-ui and `@ag-ui/client`.
//!
//! A run sends a message, answers what the last run waited for, or with nothing new joins the latest turn.

mod events;
mod input;
mod messages;
mod run;

use axum::{http::StatusCode, response::Response};
use buffaly_core::{
    ErrorKind, Receipt, Session,
    chat::{Content, Item},
    entry::Body as EntryBody,
};
use input::{RunInput, Sent};
use run::Run;
use serde_json::Value;

use crate::{
    access::Permission,
    caller::Caller,
    error::{ApiError, Result},
    extract::{Body, Written},
    openapi::Routes,
    sse,
};

/// The item of a message's metadata that names the run which sent it.
const RUN_ID: &str = "ag_ui_run";
/// How many pages of a transcript are searched for a message that is sent again.
const SEARCHED_PAGES: usize = 20;

pub(crate) fn add_to(routes: &mut Routes) {
    routes.post("/ag-ui", run, "Runs the agent for an AG-UI client").body::<RunInput>().streams::<Value>();
}

async fn run(caller: Caller, Body(input): Body<RunInput>) -> Result<Response> {
    let (sent, decisions, results) = (input.users_message()?, input.decisions(), input.results()?);
    if input.has_answers() {
        caller.access.require(Permission::Approve)?;
    }
    let session = match &sent {
        Some(sent) => {
            input.message(sent).check()?;
            Some(caller.open(&input.thread_id).await?)
        }
        None => caller.try_find(&input.thread_id).await?,
    };
    let mut run = Run::new(&caller, &input, session.clone());
    match (session, decisions) {
        (_, Err(error)) => run.refuse(&error),
        (None, _) if input.has_answers() => run.refuse(&ApiError::invalid("the thread has no interrupt to resume")),
        (None, _) => {}
        (Some(session), Ok(decisions)) => {
            match &sent {
                Some(sent) if !input.has_answers() => run.follow(send(&caller, &*session, &input, sent).await?).await?,
                _ => run.follow_latest().await?,
            }
            match run.answer(decisions, results).await {
                Err(error) if matches!(error.status, StatusCode::NOT_FOUND | StatusCode::CONFLICT) => {
                    run.refuse(&error)
                }
                answered => answered?,
            }
            // A message may come with the answers, as when a person types instead of approving.
            if let Some(sent) = sent.filter(|_| input.has_answers() && !run.is_refused())
                && find(&*session, &sent, 1).await?.is_none()
            {
                run = Run::new(&caller, &input, Some(session.clone()));
                run.follow((send(&caller, &*session, &input, &sent).await?.0, false)).await?;
            }
        }
    }
    Ok(sse::respond(caller, run))
}

/// Gives the receipt, and whether the client has all that comes before it and nothing after.
///
/// The protocol has no word for editing or regenerating: a client sends a message again, under the same id.
async fn send(caller: &Caller, session: &dyn Session, input: &RunInput, sent: &Sent) -> Result<(Receipt, bool)> {
    let message = input.message(sent).context(caller.context().with(RUN_ID, &*input.run_id)).steer();
    let head = caller.api.runtime.info(session.id()).await?.head;
    let first = match session.submit(message.clone().key(sent.id.as_str())).await {
        Ok(receipt) if receipt.after >= head => return Ok((receipt, true)),
        Err(error) if error.kind() != ErrorKind::Conflict => return Err(error.into()),
        repeated => repeated,
    };
    let Some((stored, has_ended)) = find(session, sent, SEARCHED_PAGES).await? else { return Ok((first?, false)) };
    let is_unchanged = matches!(&stored.content, Content::Message { text, attachments, .. }
        if sent.written == Written { text: text.clone(), attachments: attachments.clone() });
    // The same message is a request for another answer only if a new run sends it after its turn.
    if is_unchanged
        && (!has_ended || was_sent_by(session, &stored, &input.run_id).await?)
        && let Some(receipt) = stored.receipt()
    {
        return Ok((receipt, false));
    }
    Ok((session.submit(message.replacing(sent.id.clone())).await?, true))
}

/// The transcript's version of a message, and whether its turn has ended.
async fn find(session: &dyn Session, sent: &Sent, pages: usize) -> Result<Option<(Item, bool)>> {
    let (mut before, mut has_ended) = (None, false);
    for _ in 0..pages {
        let page = session.transcript(before, 100).await?;
        for item in page.queued.into_iter().chain(page.items) {
            match &item.content {
                Content::Message { id: Some(id), .. } if *id == sent.id => return Ok(Some((item, has_ended))),
                Content::End(_) => has_ended = true,
                _ => {}
            }
        }
        let Some(older) = page.older else { break };
        before = Some(older);
    }
    Ok(None)
}

async fn was_sent_by(session: &dyn Session, message: &Item, run: &str) -> Result<bool> {
    let entry = session.timeline().page(message.seq, 1).await?.pop().map(|entry| entry.body);
    Ok(matches!(entry, Some(EntryBody::Input(input)) if input.context.metadata.get(RUN_ID).is_some_and(|id| id == run)))
}
