//! The AI SDK's UI message stream, for `useChat`.
//!
//! One assistant message has all that follows a user's message, or the message that begins a turn, up to the next one.

mod chunks;
mod history;
mod request;
mod resumed;

use std::sync::Arc;

use axum::{
    Json,
    http::StatusCode,
    response::{IntoResponse, Response},
};
use buffaly_core::{
    CallId, ErrorKind, InputId, Message, Receipt, Seq, Session,
    chat::{Content, End, Item, Update, Updates},
    entry::Origin,
};
use chunks::Chunks;
use request::{ChatRequest, Role, Trigger, UiMessage};
use serde_json::{Value, json};

use crate::{
    access::Permission,
    caller::Caller,
    error::{ApiError, Result},
    extract::{Body, Path, Query},
    openapi::Routes,
    plain::Paging,
    sse::{self, Events, Source},
};

pub(crate) fn add_to(routes: &mut Routes) {
    routes
        .post("/ai-sdk", chat, "Sends, edits or regenerates a message, or answers approvals, for the AI SDK")
        .body::<ChatRequest>()
        .streams::<Value>();
    routes
        .get("/ai-sdk/{id}/stream", resume, "Streams the latest assistant message from its start, for the AI SDK")
        .streams::<Value>()
        .gives_nothing(204);
    routes
        .get("/ai-sdk/{id}/messages", messages, "Gives the AI SDK's messages for a chat, oldest first")
        .query::<Paging>()
        .gives::<history::History>();
}

async fn chat(caller: Caller, Body(request): Body<ChatRequest>) -> Result<Response> {
    let message = request.message()?;
    if message.role == Role::Assistant && request.trigger == Trigger::SubmitMessage {
        return answer(caller, &request.id, message).await;
    }
    if message.role != Role::User {
        return Err(ApiError::invalid(match request.trigger {
            Trigger::RegenerateMessage => "only the answer to a user's message can be regenerated",
            Trigger::SubmitMessage => "the last message must be the user's, or the assistant's with answered approvals",
        }));
    }
    let id = message.id.parse()?;
    // A person who types while the agent works, or waits for approval, means to be heard now.
    let new = caller.sign(message.written()?.into_message()).steer();
    new.check()?;
    let session = caller.open(&request.id).await?;
    // A page regenerates with the text that it shows, which may be an edit that never arrived.
    let receipt =
        match request.trigger == Trigger::RegenerateMessage || request.message_id.as_ref() == Some(&message.id) {
            true => replace(&caller, &*session, new, id).await?,
            false => session.submit(new.key(&message.id)).await?,
        };
    let stream = Stream::open(&caller, &*session, &receipt).await?;
    Ok(Stream { unfinished: request.unfinished().map(|message| (session, message)), ..stream }.respond())
}

/// A page offers to regenerate and edit also a message that never arrived.
async fn replace(caller: &Caller, session: &dyn Session, new: Message, id: InputId) -> Result<Receipt> {
    match session.submit(new.clone().replacing(id.clone())).await {
        Err(error) if error.kind() == ErrorKind::NotFound => {}
        receipt => return Ok(receipt?),
    }
    let head = caller.api.runtime.info(session.id()).await?.head;
    let waits = session.queued().await?.iter().any(|queued| queued.id == id);
    match session.submit(new.key(id.as_str())).await? {
        receipt if waits || receipt.after >= head => Ok(receipt),
        _ => {
            Err(ApiError::new(StatusCode::CONFLICT, "that message is no longer part of the chat; load the chat again"))
        }
    }
}

/// Decides the approvals that an assistant message answers, and streams the rest of that message.
async fn answer(caller: Caller, chat: &str, message: UiMessage) -> Result<Response> {
    let (session, decisions) = (caller.find(chat).await?, message.decisions()?);
    if !decisions.is_empty() {
        caller.access.require(Permission::Approve)?;
    }
    let before = chunks::opening_of(&message.id).map(Seq::next);
    let opening = latest_opening(&session.transcript(before, 1).await?.items);
    let mut stream = match opening.filter(|(seq, _)| before.is_none_or(|before| seq.next() == before)) {
        Some((_, receipt)) => Some(Stream::open(&caller, &*session, &receipt).await?),
        None => None,
    };
    for (call, decision) in decisions {
        match caller.decide(&*session, call, decision).await {
            // Someone else has decided, or the call was closed. The stream shows what came of it.
            Err(error) if error.status == StatusCode::CONFLICT => {}
            decided => decided?,
        }
        if let Some(stream) = &mut stream {
            stream.answered.push(call);
        }
    }
    Ok(match stream {
        Some(stream) => Stream { shown: Some(message), ..stream }.respond(),
        // A specialist's call, which belongs to no turn of this session.
        None => respond(caller, Acknowledgement),
    })
}

/// The message is sent also after its turn has ended, since a client that has lost its connection cannot know whether
/// it has the end. The client puts it in the place of its own copy.
async fn resume(caller: Caller, Path(chat): Path) -> Result<Response> {
    let Some(session) = caller.try_find(&chat).await? else { return Ok(StatusCode::NO_CONTENT.into_response()) };
    let page = session.transcript(None, 1).await?;
    let queued = page.queued.iter().rfind(|item| is_users(item)).and_then(Item::receipt);
    Ok(match queued.or_else(|| Some(latest_opening(&page.items)?.1)) {
        Some(receipt) => Stream::open(&caller, &*session, &receipt).await?.respond(),
        None => StatusCode::NO_CONTENT.into_response(),
    })
}

async fn messages(caller: Caller, Path(chat): Path, Query(paging): Query<Paging>) -> Result<Json<history::History>> {
    Ok(Json(match caller.try_find(&chat).await? {
        Some(session) => history::of(paging.read(&caller, &*session).await?, &caller),
        None => history::History::default(),
    }))
}

fn is_users(item: &Item) -> bool {
    matches!(item.content, Content::Message { origin: Origin::User, .. })
}

/// The message that the newest assistant message follows, among the items of one turn, newest first.
fn latest_opening(items: &[Item]) -> Option<(Seq, Receipt)> {
    let messages = || items.iter().filter(|item| matches!(item.content, Content::Message { .. }));
    let turn = messages().next()?.turn;
    let opening =
        messages().find(|item| is_users(item) && item.turn == turn).or(messages().rfind(|item| item.turn == turn))?;
    Some((opening.seq, opening.receipt()?))
}

fn respond(caller: Caller, source: impl Source) -> Response {
    ([("x-vercel-ai-ui-message-stream", "v1")], sse::respond(caller, source)).into_response()
}

fn write(chunks: Vec<Value>, is_last: bool, events: &mut Events) -> bool {
    chunks.iter().for_each(|chunk| events.json(chunk));
    if is_last {
        events.field("data", "[DONE]");
        events.end_event();
    }
    !is_last
}

/// One assistant message on its way to the client.
struct Stream {
    caller: Caller,
    updates: Updates,
    chunks: Chunks,
    /// The client's copy of the message, if the stream goes on from that.
    shown: Option<UiMessage>,
    /// The approvals that this request has decided. Until the stream gets to that, they still seem to wait.
    answered: Vec<CallId>,
    /// The id of an earlier message whose calls the client still has as waiting, and the session to read it from.
    unfinished: Option<(Arc<dyn Session>, String)>,
}

impl Stream {
    async fn open(caller: &Caller, session: &dyn Session, receipt: &Receipt) -> Result<Self> {
        let (updates, chunks) = (session.follow(receipt).await?.past_waits(), Chunks::new(caller));
        Ok(Self { caller: caller.clone(), updates, chunks, shown: None, answered: Vec::new(), unfinished: None })
    }

    /// A user's message closes the calls that wait. No chunk can change an earlier message, so the page is given it
    /// whole, in `onData`.
    async fn correct_earlier_message(&mut self, opening: Seq) -> Result<()> {
        let Some((session, id)) = self.unfinished.take() else { return Ok(()) };
        let mut page = session.transcript(Some(opening), 1).await?;
        page.items.iter_mut().for_each(|item| self.caller.censor(item));
        let stored = history::of(page, &self.caller).messages.into_iter().find(|message| message["id"] == id);
        self.chunks.ready.extend(stored.map(|data| json!({"type": "data-corrected", "data": data, "transient": true})));
        Ok(())
    }

    fn respond(self) -> Response {
        respond(self.caller.clone(), self)
    }
}

impl Source for Stream {
    async fn next(&mut self, events: &mut Events) -> Result<bool> {
        let Some(update) = self.caller.next(&mut self.updates).await? else { return Ok(false) };
        let first = match &update {
            Update::SoFar { items, .. } => items.first(),
            Update::Item(item) => Some(item),
            _ => None,
        };
        if let Some(opening) = first.filter(|_| self.unfinished.is_some()) {
            // Boxed, since a stream spends most of its life waiting, and should be small then.
            Box::pin(self.correct_earlier_message(opening.seq)).await?;
        }
        let chunks = &mut self.chunks;
        match update {
            Update::SoFar { items, .. } => {
                items.iter().for_each(|item| chunks.item(item));
                if let Some(shown) = self.shown.take() {
                    chunks.go_on_from(&shown);
                }
            }
            Update::Item(item) => chunks.item(&item),
            Update::Delta { delta, .. } => chunks.delta(&delta),
            Update::Discard => chunks.discard(),
            Update::Retry(retry) => chunks.ready.push(json!({"type": "data-retry", "data": retry, "transient": true})),
            Update::Queued(queued) => {
                chunks.ready.push(json!({"type": "data-queued", "data": queued, "transient": true}))
            }
            Update::End(End::Waiting { calls }) if calls.iter().any(|call| self.answered.contains(&call.id)) => {}
            // Someone else must decide, and the stream stays open for what follows.
            Update::End(End::Waiting { calls }) if !calls.iter().any(|call| self.caller.can_answer(call)) => {
                chunks.ready.push(json!({"type": "data-waiting", "data": {"calls": calls}, "transient": true}))
            }
            Update::End(end) => chunks.end(&end),
            _ => {}
        }
        Ok(write(std::mem::take(&mut chunks.ready), chunks.has_ended, events))
    }
}

/// The answer to decisions whose outcome is in another session.
struct Acknowledgement;

impl Source for Acknowledgement {
    async fn next(&mut self, events: &mut Events) -> Result<bool> {
        Ok(write(chunks::empty_step().into_iter().chain([json!({"type": "finish"})]).collect(), true, events))
    }
}
