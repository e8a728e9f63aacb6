//! The routes that the page calls. The server keeps no state of its own: all of it is in the store.

use std::sync::Arc;

use axum::{
    Json, Router,
    extract::{FromRequestParts, Query, State},
    http::{StatusCode, request::Parts},
    response::{
        IntoResponse, Response,
        sse::{self, KeepAlive, Sse},
    },
    routing::{get, post},
};
use buffaly_core::{
    CallId, Decision, Error, ErrorKind, Event, Message, MessageContext, Receipt, Runtime, Seq, Session, SessionInfo,
    Tenant,
};
use buffaly_semdb::{SemDb, Sessions};
use futures::{StreamExt, TryStreamExt};
use serde::Deserialize;
use serde_json::{Value, json};

use crate::agent::PROFILE;

/// Whom the timeline names as the sender and the approver. Your application would take it from its sign-in.
const USER: &str = "console";
/// How many of a session's tasks the page gets, newest first.
const TASKS: usize = 20;

#[derive(Clone)]
pub(crate) struct App {
    pub(crate) runtime: Runtime,
    pub(crate) semdb: SemDb,
}

pub(crate) fn routes(app: App) -> Router {
    Router::new()
        .route("/sessions", get(list).post(create))
        .route("/search", get(search))
        .route("/state", get(state))
        .route("/events", get(events))
        .route("/send", post(send))
        .route("/decide", post(decide))
        .route("/stop", post(async |Named(session)| session.stop().await.map_err(Refusal::from)))
        .route("/kill", post(async |Named(session)| session.kill().await.map_err(Refusal::from)))
        .route("/resume", post(async |Named(session)| session.resume().await.map_err(Refusal::from)))
        .with_state(app)
}

async fn list(State(app): State<App>) -> Result<Json<Vec<SessionInfo>>> {
    Ok(Json(app.runtime.sessions(Tenant::default()).try_collect().await?))
}

#[derive(Deserialize)]
struct Name {
    session: String,
}

async fn create(State(app): State<App>, Json(Name { session }): Json<Name>) -> Result<()> {
    app.runtime.session(session, PROFILE).await?;
    Ok(())
}

#[derive(Deserialize)]
struct Search {
    text: String,
}

async fn search(State(app): State<App>, Query(Search { text }): Query<Search>) -> Result<Json<Value>> {
    let query = buffaly_semdb::Query::new(text).limit(20);
    let found = app.semdb.search(&Sessions::all(&Tenant::default()), &query).await?;
    let caveats: Vec<_> = found.caveats.iter().map(ToString::to_string).collect();
    Ok(Json(json!({"hits": found.hits, "caveats": caveats})))
}

async fn state(Named(session): Named) -> Result<Json<Value>> {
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

#[derive(Deserialize)]
struct Position {
    from: Seq,
}

/// Each entry from a position on, once and in order, with streamed text between. An error ends the response,
/// and the page then asks again for what it lacks.
async fn events(Named(session): Named, Query(Position { from }): Query<Position>) -> impl IntoResponse {
    let events = session.events(from).map(|event| {
        let data = match event? {
            Event::Entry { entry, .. } => json!({"entry": entry}),
            Event::Delta { delta, .. } => json!({"delta": delta}),
            _ => json!({}),
        };
        Ok::<_, Error>(sse::Event::default().data(data.to_string()))
    });
    Sse::new(events).keep_alive(KeepAlive::default())
}

#[derive(Deserialize)]
struct Draft {
    text: String,
    /// The page chooses it, so that sending again after a lost response does no harm.
    key: String,
}

/// It does not wait for the answer, which may be days away behind an approval.
async fn send(Named(session): Named, Json(Draft { text, key }): Json<Draft>) -> Result<Json<Receipt>> {
    Ok(Json(session.submit(Message::new(text).key(key).context(MessageContext::new().user(USER))).await?))
}

#[derive(Deserialize)]
struct Choice {
    call: CallId,
    approved: bool,
}

async fn decide(Named(session): Named, Json(Choice { call, approved }): Json<Choice>) -> Result<()> {
    let decision = if approved { Decision::approve() } else { Decision::deny() };
    Ok(session.decide(call, decision.by(USER)).await?)
}

/// The session that `?session=` names. A key is any text, even `..`, so it has no place in a path.
struct Named(Arc<dyn Session>);

impl FromRequestParts<App> for Named {
    type Rejection = Refusal;

    async fn from_request_parts(parts: &mut Parts, app: &App) -> Result<Self> {
        let Query(Name { session }) =
            Query::try_from_uri(&parts.uri).map_err(|fault| Error::new(ErrorKind::Invalid, fault.body_text()))?;
        Ok(Self(app.runtime.find(session).await?))
    }
}

type Result<T> = std::result::Result<T, Refusal>;

/// The runtime's error as a response: its kind gives the status, and its message is the body.
struct Refusal(Error);

impl From<Error> for Refusal {
    fn from(error: Error) -> Self {
        Self(error)
    }
}

impl IntoResponse for Refusal {
    fn into_response(self) -> Response {
        let status = match self.0.kind() {
            ErrorKind::Invalid => StatusCode::BAD_REQUEST,
            ErrorKind::NotFound => StatusCode::NOT_FOUND,
            ErrorKind::Conflict => StatusCode::CONFLICT,
            ErrorKind::QueueFull => StatusCode::TOO_MANY_REQUESTS,
            kind if kind.is_transient() => StatusCode::SERVICE_UNAVAILABLE,
            _ => StatusCode::INTERNAL_SERVER_ERROR,
        };
        (status, self.0.to_string()).into_response()
    }
}
