//! An application with the router under `/api`, and people who use it.

use std::sync::{Arc, Mutex};
use std::time::Duration;

use axum::{
    Router,
    body::{Body, BodyDataStream, to_bytes},
    http::{Method, Request, StatusCode, request},
    response::Response,
};
use buffaly_core::{
    Builtin, Error, ErrorKind, Profile, Runtime,
    model::{ModelMessage, ModelRequest},
    store::MemoryStore,
    testing::{Clock, FaultyStore, ScriptedProvider, Step},
    tool::{FnTool, ToolCall, ToolError, ToolOutput},
};
use buffaly_http::{Access, Api, ApiError, Limits, Permission};
use buffaly_semdb::{SemDb, SqliteIndex};
use futures::StreamExt;
use serde_json::{Value, json};
use tower::ServiceExt;

pub(crate) struct Site {
    pub(crate) runtime: Runtime,
    pub(crate) store: FaultyStore<MemoryStore>,
    /// Who has had a refund, and its arguments.
    pub(crate) refunds: Arc<Mutex<Vec<(String, Value)>>>,
    router: Router,
    _index: tempfile::TempDir,
}

/// A message `TOOL {…}` has the model make that call, and the answer repeats the message.
fn script(request: &ModelRequest) -> Step {
    let last = request.messages.last().unwrap();
    let text = last.text();
    let text = text.rsplit("Task: ").next().unwrap();
    match text.split_once(' ').and_then(|(tool, arguments)| Some((tool, serde_json::from_str(arguments).ok()?))) {
        Some((tool, arguments)) if matches!(last, ModelMessage::User(_)) => Step::call(tool, arguments),
        _ if text == "Fail." => {
            Step::fail(Error::new(ErrorKind::Unauthorized, "the key of models.internal was refused"))
        }
        _ if text == "Wait." => Step::fail(
            Error::new(ErrorKind::RateLimited, "models.internal is used up")
                .with_retry_after(Duration::from_secs(7200)),
        ),
        _ if text == "Take notes." => {
            Step::call("write_scratch", json!({"text": "OPERATOR-ONLY"})).paced(Duration::from_millis(1))
        }
        _ if text.starts_with("Error:") || text.len() > 200 => Step::say("I see."),
        _ if text == "Hang." => Step::hang().streaming("So far"),
        _ if text == "Ramble." => {
            Step::hang().streaming((0..500).map(|number| format!("{number} ")).collect::<String>())
        }
        _ => Step::say(format!("You said: {text}")),
    }
}

/// The header `who` has a role, a tenant and a name.
async fn authorize(request: request::Parts) -> Result<Access, ApiError> {
    let who = request.headers.get("who").ok_or_else(|| ApiError::unauthorized("sign in"))?.to_str().unwrap();
    match who.splitn(3, ' ').collect::<Vec<_>>()[..] {
        ["user", tenant, name] => Access::user(tenant, name),
        ["owner", tenant, name] => Ok(Access::user(tenant, name)?.allow(Permission::Approve).allow(Permission::Kill)),
        ["reader", tenant, name] => Ok(Access::user(tenant, name)?.deny(Permission::Send)),
        ["member", tenant, name] => Ok(Access::user(tenant, name)?.within("team/")),
        [_, tenant, name] => Access::operator(tenant, name),
        _ => Access::user("acme", ""),
    }
}

impl Site {
    pub(crate) async fn start() -> Self {
        Self::with(|_| {}).await
    }

    pub(crate) async fn with(change: impl FnOnce(&mut Limits)) -> Self {
        let (store, index, refunds) =
            (FaultyStore::new(MemoryStore::new()), tempfile::tempdir().unwrap(), Arc::default());
        let ledger: Arc<Mutex<Vec<_>>> = Arc::clone(&refunds);
        let refund = move |_: serde_json::Map<String, Value>, call: ToolCall| {
            ledger.lock().unwrap().push((call.scope().context().user.clone().unwrap(), call.arguments().clone()));
            std::future::ready(Ok::<_, ToolError>("Refunded."))
        };
        let edit = FnTool::new("edit", "Edits.", async || Ok::<_, ToolError>("Edited."));
        let profile = Profile::new("desk")
            .model("scripted:any")
            .instructions("OPERATOR-ONLY instructions")
            .builtins(&[Builtin::Delegation, Builtin::Plan, Builtin::Scratch])
            .tool(FnTool::new("refund", "Refunds.", refund).needs_approval())
            .tool(edit.needs_approval().with_preview(|_| Some("-FOR-APPROVERS".into())))
            .tool(FnTool::new("webhook", "Waits.", async || Ok::<_, ToolError>(ToolOutput::park())));
        let builder =
            Runtime::builder(store.clone()).clock(Clock::simulated()).provider(ScriptedProvider::from_fn(script));
        let runtime = builder.profile(profile).start().await.unwrap();
        let semdb = SemDb::builder(store.clone(), SqliteIndex::new(index.path().join("search.db"))).build();
        let mut limits = Limits::default();
        change(&mut limits);
        let api = Api::new(runtime.clone(), "desk", authorize).search(semdb).limits(limits);
        Self { runtime, store, refunds, router: Router::new().nest("/api", api.into_router()), _index: index }
    }

    pub(crate) fn person<'a>(&'a self, who: &'a str) -> Person<'a> {
        Person { site: self, who }
    }

    pub(crate) async fn respond(&self, request: Request<Body>) -> Response {
        self.router.clone().oneshot(request).await.unwrap()
    }
}

pub(crate) struct Person<'a> {
    site: &'a Site,
    who: &'a str,
}

impl Person<'_> {
    pub(crate) fn request(&self, method: Method, route: &str) -> request::Builder {
        Request::builder().method(method).uri(format!("/api/{route}")).header("who", self.who)
    }

    /// A POST if there is a body.
    pub(crate) async fn open(&self, route: &str, body: Option<Value>) -> Response {
        let request = match body {
            Some(body) => self
                .request(Method::POST, route)
                .header("content-type", "application/json")
                .body(body.to_string().into()),
            None => self.request(Method::GET, route).body(Body::empty()),
        };
        self.site.respond(request.unwrap()).await
    }

    pub(crate) async fn try_get(&self, route: &str) -> (u16, Value) {
        outcome(self.open(route, None).await).await
    }

    pub(crate) async fn try_post(&self, route: &str, body: Value) -> (u16, Value) {
        outcome(self.open(route, Some(body)).await).await
    }

    pub(crate) async fn get(&self, route: &str) -> Value {
        let (status, body) = self.try_get(route).await;
        assert_eq!(status, 200, "{route}: {body}");
        body
    }

    pub(crate) async fn post(&self, route: &str, body: Value) -> Value {
        let (status, body) = self.try_post(route, body).await;
        assert!(status < 300, "{route}: {body}");
        body
    }

    pub(crate) async fn stream(&self, route: &str, body: Option<Value>) -> Stream {
        let response = self.open(route, body).await;
        assert_eq!(response.status(), StatusCode::OK, "{route}");
        Stream::of(response)
    }

    /// Sends a message, whose key is its text, and follows it.
    pub(crate) async fn send(&self, chat: &str, text: &str) -> Stream {
        self.post("sessions", json!({"session": chat})).await;
        let key = text.replace(|c: char| !c.is_ascii_alphanumeric(), "");
        let receipt = self.post(&format!("send?session={chat}"), json!({"text": text, "key": key})).await;
        self.follow(chat, &receipt).await
    }

    pub(crate) async fn follow(&self, chat: &str, receipt: &Value) -> Stream {
        let (id, after) = (receipt["id"].as_str().unwrap(), &receipt["after"]);
        self.stream(&format!("follow?session={chat}&id={id}&after={after}"), None).await
    }

    /// Gives the end that comes of a message.
    pub(crate) async fn say(&self, chat: &str, text: &str) -> Value {
        self.send(chat, text).await.rest().await.pop().unwrap()
    }
}

pub(crate) async fn outcome(response: Response) -> (u16, Value) {
    let (status, body) = (response.status().as_u16(), to_bytes(response.into_body(), usize::MAX).await.unwrap());
    (status, if body.is_empty() { Value::Null } else { serde_json::from_slice(&body).unwrap() })
}

pub(crate) struct Stream {
    pub(crate) body: BodyDataStream,
    unread: String,
    /// That of the last event that had one.
    pub(crate) id: String,
}

impl Stream {
    pub(crate) fn of(response: Response) -> Self {
        Self { body: response.into_body().into_data_stream(), unread: String::new(), id: String::new() }
    }

    pub(crate) async fn next(&mut self) -> Option<Value> {
        loop {
            while let Some(end) = self.unread.find('\n') {
                match self.unread.drain(..=end).collect::<String>().trim_end().split_once(": ") {
                    Some(("data", data)) if data != "[DONE]" => return Some(serde_json::from_str(data).unwrap()),
                    Some(("id", id)) => id.clone_into(&mut self.id),
                    _ => {}
                }
            }
            self.unread += std::str::from_utf8(&self.body.next().await?.unwrap()).unwrap();
        }
    }

    pub(crate) async fn until(&mut self, field: &str, value: &str) -> Value {
        loop {
            let event = self.next().await.unwrap_or_else(|| panic!("no {field} was {value}"));
            if event[field] == value {
                return event;
            }
        }
    }

    pub(crate) async fn rest(mut self) -> Vec<Value> {
        let mut events = Vec::new();
        while let Some(event) = self.next().await {
            events.push(event);
        }
        events
    }
}

/// What `useChat` posts for a new message.
pub(crate) fn ai_sdk(chat: &str, id: &str, text: &str) -> Value {
    json!({"id": chat, "trigger": "submit-message", "messages": [{"id": id, "role": "user", "parts": [{"type": "text", "text": text}]}]})
}

pub(crate) fn ag_ui(chat: &str, id: &str, text: &str) -> Value {
    json!({"threadId": chat, "runId": id, "messages": [{"id": id, "role": "user", "content": text}]})
}

/// The ways of approving a call: each a route and a body.
pub(crate) fn approvals(chat: &str, call: &Value) -> [(String, Value); 3] {
    let part = json!({"type": "tool-refund", "toolCallId": "c", "state": "approval-responded", "approval": {"id": call, "approved": true}});
    let resume = json!([{"interruptId": call, "status": "resolved", "payload": {"approved": true}}]);
    [
        (format!("decide?session={}", encoded(chat)), json!({"call": call, "approved": true})),
        ("ai-sdk".into(), json!({"id": chat, "messages": [{"id": "reply-4", "role": "assistant", "parts": [part]}]})),
        ("ag-ui".into(), json!({"threadId": chat, "runId": "r", "messages": [], "resume": resume})),
    ]
}

pub(crate) fn encoded(text: &str) -> String {
    text.bytes().map(|byte| format!("%{byte:02X}")).collect()
}
