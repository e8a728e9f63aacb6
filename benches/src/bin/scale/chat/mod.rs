//! What the HTTP router costs: a delta's delay, an open stream's memory, and a transcript's page.

mod delay;
mod pages;
mod streams;

use std::net::SocketAddr;

use axum::serve::ListenerExt;
use benches::{Outcome, workload::PROFILE};
use buffaly_core::Runtime;
use buffaly_http::{Access, Api};
use serde_json::{Value, json};
pub(crate) use streams::{HOST, host};
use tokio::{
    io::{AsyncBufReadExt, AsyncWriteExt, BufReader, Lines},
    net::{TcpListener, TcpStream},
};

#[derive(Clone, Copy, Debug)]
enum Protocol {
    AiSdk,
    AgUi,
}

pub(crate) async fn run() -> Outcome {
    delay::run().await?;
    streams::run().await?;
    pages::run().await
}

/// Serves the router on loopback. The header `user` says who asks.
async fn serve(runtime: Runtime) -> Outcome<SocketAddr> {
    let api = Api::new(runtime, PROFILE, |request| async move {
        Access::user("default", request.headers.get("user").and_then(|user| user.to_str().ok()).unwrap_or_default())
    });
    let listener = TcpListener::bind("127.0.0.1:0").await?;
    let address = listener.local_addr()?;
    let listener = listener.tap_io(|connection| _ = connection.set_nodelay(true));
    tokio::spawn(axum::serve(listener, api.into_router()).into_future());
    Ok(address)
}

type Response = Lines<BufReader<TcpStream>>;

/// The lines of the response after its status, which must be 200. A POST if there is a body.
async fn request(address: SocketAddr, user: &str, path: &str, body: Option<Value>) -> Outcome<Response> {
    let (method, body) = body.map_or(("GET", String::new()), |body| ("POST", body.to_string()));
    let head = format!("host: bench\r\nuser: {user}\r\nconnection: close\r\ncontent-type: application/json");
    let request = format!("{method} {path} HTTP/1.1\r\n{head}\r\ncontent-length: {}\r\n\r\n{body}", body.len());
    let mut connection = TcpStream::connect(address).await?;
    connection.write_all(request.as_bytes()).await?;
    let mut lines = BufReader::new(connection).lines();
    match lines.next_line().await? {
        Some(status) if status.contains(" 200 ") => Ok(lines),
        status => Err(format!("{path} gave {status:?}").into()),
    }
}

/// Sends a user's message to their one chat.
async fn send(address: SocketAddr, protocol: Protocol, user: &str, id: &str) -> Outcome<Response> {
    let (path, body) = match protocol {
        Protocol::AiSdk => {
            let parts = json!([{"type": "text", "text": "Hello."}]);
            ("/ai-sdk", json!({"id": "chat", "messages": [{"id": id, "role": "user", "parts": parts}]}))
        }
        Protocol::AgUi => {
            let messages = json!([{"id": id, "role": "user", "content": "Hello."}]);
            ("/ag-ui", json!({"threadId": "chat", "runId": id, "messages": messages}))
        }
    };
    request(address, user, path, Some(body)).await
}

async fn read_until(response: &mut Response, text: &str) -> Outcome {
    while !response.next_line().await?.ok_or_else(|| format!("a response ended without {text:?}"))?.contains(text) {}
    Ok(())
}
