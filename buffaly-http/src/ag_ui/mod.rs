//! AG-UI 1.0, for CopilotKit, assistant-ui and `@ag-ui/client`.
//!
//! A run sends a message, answers what the last run waited for, or with nothing new joins the latest turn.

mod copy;
mod events;
mod input;
mod messages;
mod run;

use axum::{http::StatusCode, response::Response};
use buffaly_core::{
    CallId, ErrorKind, Receipt, Session,
    chat::{Content, Item},
    entry::Body as EntryBody,
};
use input::{Answers, RunInput, Sent, ToolResult};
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
    let (sent, results) = (input.users_message()?, input.results()?);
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
    match (session, input.answers()) {
        (_, Err(error)) => run.refuse(&error),
        (None, _) if input.has_answers() => run.refuse(&ApiError::invalid("the thread has no interrupt to resume")),
        (None, _) => {}
        (Some(session), Ok(answers)) => {
            let request = Request { caller: &caller, session: &*session, input: &input };
            match request.start(&mut run, sent, answers, results).await {
                Err(error)
                    if input.has_answers() && matches!(error.status, StatusCode::NOT_FOUND | StatusCode::CONFLICT) =>
                {
                    run.refuse(&error)
                }
                started => started?,
            }
        }
    }
    Ok(sse::respond(caller, run))
}

struct Request<'a> {
    caller: &'a Caller,
    session: &'a dyn Session,
    input: &'a RunInput,
}

/// What the last message of a request turns out to be.
enum Submitted {
    New(Receipt),
    /// The session had it already.
    Known(Receipt),
}

impl Request<'_> {
    /// Passes on all that the client says, and has the run follow what comes of it.
    async fn start(&self, run: &mut Run, sent: Option<Sent>, answers: Answers, results: Vec<ToolResult>) -> Result<()> {
        let goes_on = sent.is_none() || self.input.has_answers() || !results.is_empty();
        if goes_on {
            run.join_latest().await?;
        }
        for (call, decision) in answers.resolved {
            run.decide(call, decision).await?;
        }
        run.complete(results).await?;
        if let Some(mut sent) = sent {
            if sent.lacks_files
                && let Some((Item { content: Content::Message { attachments, .. }, .. }, _)) =
                    find(self.session, &sent).await?
            {
                sent.written.attachments = attachments;
            }
            match self.send(&sent, &answers.cancelled).await? {
                // It closes the cancelled calls. After a denial the turn would go on before the model had read it.
                Submitted::New(receipt) => return run.follow(&receipt).await,
                Submitted::Known(receipt) if !goes_on => run.join(&receipt).await?,
                Submitted::Known(_) => {}
            }
        }
        for call in answers.cancelled {
            run.cancel(call).await?;
        }
        Ok(())
    }

    /// The protocol has no word for editing or regenerating: a client sends a message again, under the same id.
    async fn send(&self, sent: &Sent, cancelled: &[CallId]) -> Result<Submitted> {
        let Self { caller, session, input } = *self;
        let message = input.message(sent).context(caller.context().with(RUN_ID, &*input.run_id)).steer();
        let head = caller.api.runtime.info(session.id()).await?.head;
        let first = match session.submit(message.clone().key(sent.id.as_str())).await {
            Ok(receipt) if receipt.after >= head => return Ok(Submitted::New(receipt)),
            Err(error) if error.kind() != ErrorKind::Conflict => return Err(error.into()),
            repeated => repeated,
        };
        let Some((stored, has_ended)) = find(session, sent).await? else { return Ok(Submitted::Known(first?)) };
        let is_edited = !matches!(&stored.content, Content::Message { text, attachments, .. }
            if sent.written == Written { text: text.clone(), attachments: attachments.clone() });
        // The same message asks for another answer if a new run sends it after its turn, or cancels what that waits for.
        let is_over = has_ended || stored.turn.is_some() && !cancelled.is_empty();
        let is_regenerated = is_over && !was_sent_by(session, &stored, &input.run_id).await?;
        Ok(match stored.receipt().filter(|_| !is_edited && !is_regenerated) {
            Some(receipt) => Submitted::Known(receipt),
            None => Submitted::New(session.submit(message.replacing(sent.id.clone())).await?),
        })
    }
}

/// The transcript's version of a message, and whether its turn has ended.
async fn find(session: &dyn Session, sent: &Sent) -> Result<Option<(Item, bool)>> {
    let (mut before, mut has_ended) = (None, false);
    for _ in 0..SEARCHED_PAGES {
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
