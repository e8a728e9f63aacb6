//! Streamable HTTP, against the fake server on loopback.

use std::{
    collections::HashMap,
    sync::{Arc, Mutex},
    time::Duration,
};

use buffaly_core::ErrorKind::{Invalid, Protocol, RateLimited, Timeout, Unauthorized, Unavailable};
use buffaly_tools::mcp::McpServer;
use serde_json::{Value, json};
use tokio::{
    io::{AsyncBufReadExt, AsyncReadExt, AsyncWriteExt, BufReader},
    net::{TcpListener, TcpSocket, TcpStream},
    sync::watch,
};

use super::{KEY, call, fake, log_alone, refused};
use crate::fixture::fails;

#[derive(Clone, Debug)]
pub(super) struct Request {
    pub(super) line: String,
    pub(super) headers: HashMap<String, String>,
    pub(super) body: Value,
    #[allow(dead_code, reason = "only the tests of OAuth read it")]
    pub(super) text: String,
}

/// The whole of a response, or `None` for silence.
type Response = Option<String>;

pub(super) struct Web {
    pub(super) origin: String,
    pub(super) requests: watch::Receiver<Vec<Request>>,
}

impl Web {
    pub(super) async fn start(respond: impl Fn(&Request) -> Response + Send + 'static) -> Self {
        Self::of_bytes(move |request| respond(request).map(String::into_bytes)).await
    }

    pub(super) async fn of_bytes(respond: impl Fn(&Request) -> Option<Vec<u8>> + Send + 'static) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let origin = format!("http://{}", listener.local_addr().unwrap());
        let (log, requests) = watch::channel(Vec::new());
        tokio::spawn(async move {
            let mut unanswered = Vec::new();
            loop {
                let mut socket = BufReader::new(listener.accept().await.unwrap().0);
                let Some(request) = read(&mut socket).await else { continue };
                log.send_modify(|log| log.push(request.clone()));
                match respond(&request) {
                    Some(response) => drop(socket.write_all(&response).await),
                    None => unanswered.push(socket),
                }
            }
        });
        Self { origin, requests }
    }

    pub(super) fn server(&self) -> McpServer {
        McpServer::http("web", format!("{}/mcp?key={KEY}", self.origin))
    }

    fn count(&self, method: &str) -> usize {
        self.requests.borrow().iter().filter(|request| request.body["method"] == method).count()
    }
}

async fn read(socket: &mut BufReader<TcpStream>) -> Option<Request> {
    let mut lines = socket.lines();
    let (line, mut headers) = (lines.next_line().await.ok()??, HashMap::<String, String>::new());
    while let Some((name, value)) = lines.next_line().await.ok()??.split_once(": ") {
        headers.insert(name.to_lowercase(), value.into());
    }
    let mut body = vec![0; headers.get("content-length").map_or(0, |length| length.parse().unwrap())];
    socket.read_exact(&mut body).await.ok()?;
    Some(Request {
        line,
        headers,
        text: String::from_utf8_lossy(&body).into(),
        body: serde_json::from_slice(&body).unwrap_or_default(),
    })
}

pub(super) fn response(status: u16, headers: &str, body: &str) -> Response {
    Some(format!("HTTP/1.1 {status} -\r\nconnection: close\r\n{headers}content-length: {}\r\n\r\n{body}", body.len()))
}

pub(super) fn usual(request: &Request, session: u32) -> Response {
    if request.body.get("id").is_none() {
        return response(if request.line.starts_with("GET") { 405 } else { 202 }, "", "");
    }
    let answer = fake::answer(&request.body, &fake::usual_pages())?;
    response(200, &format!("content-type: application/json\r\nmcp-session-id: {session}\r\n"), &answer.to_string())
}

#[tokio::test]
async fn every_request_has_the_headers_and_close_ends_the_session() {
    let web = Web::start(|request| usual(request, 1)).await;
    let server = web.server().header("Authorization", format!("Bearer {KEY}\n"));
    assert!(!format!("{server:?}").contains(KEY));
    let mcp = server.connect().await.unwrap();

    assert_eq!(call(&mcp, "echo", json!({"a": 1})).await.unwrap(), r#"echo {"a":1}"#);
    mcp.close().await;

    let requests = web.requests.borrow();
    assert!(requests.iter().all(|request| request.headers["authorization"] == format!("Bearer {KEY}")));
    assert!(requests.iter().any(|request| request.line.starts_with("DELETE")), "{requests:?}");
}

#[tokio::test]
async fn a_failed_start_has_a_kind_and_advice_and_shows_no_key() {
    let cases = [
        (response(401, "www-authenticate: Bearer\r\n", ""), Unauthorized, "Authorization"),
        (response(403, "", KEY), Unauthorized, "Authorization"),
        (response(429, "", ""), RateLimited, "later"),
        (response(503, "", ""), Unavailable, "HTTP 503"),
        (response(404, "", &format!("Cannot POST /mcp?key={KEY}")), Protocol, "Cannot POST /mcp?[secret]"),
        (response(200, "content-type: text/html\r\n", "<p>"), Protocol, "text/html"),
        (Some(String::new()), Unavailable, "the connection failed"),
        (None, Timeout, "not ready within 2s"),
    ];
    for (response, kind, words) in cases {
        let web = Web::start(move |_| response.clone()).await;
        let outcome = web.server().startup_timeout(Duration::from_secs(2)).connect().await;
        refused(outcome, kind, &["\"web\"", &web.origin, words]);
    }
}

#[tokio::test]
async fn a_server_that_is_down_or_speaks_legacy_sse_is_told_apart() {
    let unopened = TcpSocket::new_v4().unwrap();
    unopened.bind("127.0.0.1:0".parse().unwrap()).unwrap();
    let down = McpServer::http("web", format!("http://me:{KEY}@{}/{KEY}/mcp", unopened.local_addr().unwrap()));
    refused(down.connect().await, Unavailable, &["that it is running"]);

    let web = Web::start(|_| response(405, "", "")).await;
    refused(
        McpServer::http("old", format!("{}/sse", web.origin)).connect().await,
        Protocol,
        &["\"old\"", "legacy SSE"],
    );
}

#[tokio::test]
async fn an_invalid_header_is_refused_before_anything_is_sent() {
    let web = Web::start(|request| usual(request, 1)).await;
    refused(web.server().header("X-Key", format!("{KEY}\nx")).connect().await, Invalid, &["x-key", "line break"]);
    refused(web.server().header(format!("X-Key: {KEY}"), "").connect().await, Invalid, &["name is invalid"]);
    assert!(web.requests.borrow().is_empty());
}

#[tokio::test]
async fn a_redirect_is_followed_only_within_the_origin() {
    let home = Web::start(|request| {
        if request.line.contains("/mcp/") { usual(request, 1) } else { response(307, "location: /mcp/\r\n", "") }
    })
    .await;
    let location = format!("location: {}/mcp/\r\n", home.origin);
    let other = Web::start(move |_| response(307, &location, "")).await;

    refused(other.server().connect().await, Protocol, &["307"]);
    assert!(home.requests.borrow().is_empty());
    assert!(call(&home.server().connect().await.unwrap(), "echo", json!({})).await.is_ok());
}

#[tokio::test]
async fn a_call_whose_connection_or_stream_breaks_is_not_repeated() {
    for broken in [Some(String::new()), response(200, "content-type: text/event-stream\r\n", "id: 1\ndata:\n\n")] {
        let is_crash = |request: &Request| request.body["params"]["name"] == "crash";
        let web = Web::start(move |request| if is_crash(request) { broken.clone() } else { usual(request, 1) }).await;
        let mcp = web.server().connect().await.unwrap();

        let error = call(&mcp, "crash", json!({})).await.unwrap_err();
        assert!(error.contains("outcome is unknown") && !error.contains("timed out"), "{error}");
        assert!(call(&mcp, "echo", json!({})).await.is_ok());
        assert_eq!(web.count("tools/call"), 2);
    }
}

#[tokio::test]
async fn an_unanswered_call_times_out_and_is_cancelled() {
    let mut web = Web::start(|request| usual(request, 1)).await;
    let mcp = web.server().timeout(Duration::from_secs(1)).connect().await.unwrap();

    fails(call(&mcp, "hang", json!({})).await, "timed out");

    let cancelled =
        web.requests.wait_for(|log| log.iter().any(|sent| sent.body["method"] == "notifications/cancelled"));
    assert!(tokio::time::timeout(Duration::from_secs(60), cancelled).await.is_ok());
    assert!(call(&mcp, "echo", json!({})).await.is_ok());
}

#[tokio::test]
async fn a_session_that_the_server_forgot_is_begun_again() {
    let session = Arc::new(Mutex::new(1));
    let current = Arc::clone(&session);
    let web = Web::start(move |request| {
        let session = *current.lock().unwrap();
        let is_stale = request.headers.get("mcp-session-id").is_some_and(|sent| *sent != session.to_string());
        if is_stale { response(404, "", "") } else { usual(request, session) }
    })
    .await;
    let mcp = web.server().connect().await.unwrap();

    *session.lock().unwrap() = 2;

    assert_eq!(call(&mcp, "echo", json!({})).await.unwrap(), "echo {}");
    assert_eq!(web.count("initialize"), 2);
}

#[tokio::test]
async fn an_error_without_the_requests_id_fails_the_call_and_the_next_begins_a_new_session() {
    for id in [Value::Null, json!("server-error")] {
        let refusal = fake::error(&json!({"id": id}), -32000, "no such session").to_string();
        let web = Web::start(move |request| {
            if request.body["params"]["name"] == "refuse" || request.body["method"] == "ping" {
                response(400, "content-type: application/json\r\n", &refusal)
            } else {
                usual(request, 1)
            }
        })
        .await;
        let mcp = web.server().connect().await.unwrap();

        fails(call(&mcp, "refuse", json!({})).await, "no such session");
        assert!(call(&mcp, "echo", json!({})).await.is_ok());
        assert_eq!(web.count("initialize"), 2);
    }
}

#[tokio::test]
async fn failed_requests_leave_no_key_in_the_log() {
    let Some(log) = log_alone("mcp::http::failed_requests_leave_no_key_in_the_log") else { return };
    let web = Web::start(|request| {
        let breaks = !request.line.starts_with("POST") || request.body["method"] == "tools/call";
        if breaks { Some(String::new()) } else { usual(request, 1) }
    })
    .await;
    let mcp = web.server().header("X-Key", KEY).connect().await.unwrap();
    fails(call(&mcp, "echo", json!({})).await, "the connection failed");
    mcp.close().await;

    let text = log();
    assert!(text.contains("error sending request") && !text.contains(KEY), "{text}");
}
