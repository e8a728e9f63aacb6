//! A scripted HTTP server on loopback.

use std::collections::HashMap;
use std::io;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use buffaly_core::async_trait;
use buffaly_providers::transport::{self, Body, Bytes, Response, Transport};
use serde_json::Value;
use tokio::io::{AsyncBufReadExt, AsyncReadExt, AsyncWriteExt, BufReader};
use tokio::net::{TcpListener, TcpStream};
use tokio::sync::mpsc::UnboundedReceiver;
use tokio::task::{JoinHandle, JoinSet};

/// A response. Each piece is an HTTP chunk, and so reaches the client as a read of its own.
#[derive(Clone)]
pub(crate) struct Reply {
    status: u16,
    headers: String,
    pieces: Vec<Arc<[u8]>>,
    ending: Ending,
}

#[derive(Clone)]
pub(crate) enum Ending {
    Proper,
    /// The connection closes in the middle of the body.
    Disconnect,
    /// The body never ends.
    Silence,
    /// Not even the headers come.
    NoResponse,
    /// The connection closes in place of the headers.
    HangUp,
    /// This text is sent every few milliseconds for ever.
    Heartbeat(&'static str),
    /// The test supplies the rest.
    Live(Arc<tokio::sync::Mutex<UnboundedReceiver<String>>>),
}

impl Reply {
    pub(crate) fn ok(body: impl AsRef<[u8]>) -> Self {
        Self::pieces([body.as_ref()])
    }

    pub(crate) fn status(status: u16, body: impl ToString) -> Self {
        Self { status, ..Self::ok(body.to_string()) }
    }

    pub(crate) fn pieces(pieces: impl IntoIterator<Item = impl Into<Arc<[u8]>>>) -> Self {
        let pieces = pieces.into_iter().map(Into::into).collect();
        Self { status: 200, headers: String::new(), pieces, ending: Ending::Proper }
    }

    pub(crate) fn header(mut self, name: &str, value: &str) -> Self {
        self.headers += &format!("{name}: {value}\r\n");
        self
    }

    pub(crate) fn then(self, ending: Ending) -> Self {
        Self { ending, ..self }
    }
}

#[derive(Clone, Debug)]
pub(crate) struct Request {
    /// Which connection carried it, counting from zero.
    pub(crate) connection: usize,
    pub(crate) target: String,
    pub(crate) headers: HashMap<String, String>,
    pub(crate) text: String,
    pub(crate) body: Value,
}

type Script = dyn Fn(&Request) -> Reply + Send + Sync;

pub(crate) struct Mock {
    pub(crate) url: String,
    requests: Arc<Mutex<Vec<Request>>>,
    listening: JoinHandle<()>,
}

impl Mock {
    pub(crate) async fn always(reply: Reply) -> Self {
        Self::scripted(move |_| reply.clone()).await
    }

    pub(crate) async fn scripted(script: impl Fn(&Request) -> Reply + Send + Sync + 'static) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let url = format!("http://{}", listener.local_addr().unwrap());
        let requests = Arc::<Mutex<Vec<Request>>>::default();
        let (script, log): (Arc<Script>, _) = (Arc::new(script), requests.clone());
        let listening = tokio::spawn(async move {
            let mut connections = JoinSet::new();
            for connection in 0.. {
                let (socket, _) = listener.accept().await.unwrap();
                socket.set_nodelay(true).unwrap();
                connections.spawn(serve(BufReader::new(socket), connection, script.clone(), log.clone()));
            }
        });
        Self { url, requests, listening }
    }

    pub(crate) fn requests(&self) -> Vec<Request> {
        self.requests.lock().unwrap().clone()
    }

    pub(crate) fn last(&self) -> Request {
        self.requests().pop().expect("a request")
    }
}

impl Drop for Mock {
    fn drop(&mut self) {
        self.listening.abort();
    }
}

type Socket = BufReader<TcpStream>;

async fn serve(
    mut socket: Socket,
    connection: usize,
    script: Arc<Script>,
    log: Arc<Mutex<Vec<Request>>>,
) -> io::Result<()> {
    loop {
        let request = receive(&mut socket, connection).await?;
        let reply = script(&request);
        #[cfg(all(feature = "azure", feature = "bedrock", feature = "vertex"))]
        let reply = match &reply.pieces[..] {
            [lines] if request.target.ends_with("/converse-stream") && reply.status == 200 => {
                Reply { pieces: vec![crate::clouds::event_stream(lines).map_or(lines.clone(), Into::into)], ..reply }
            }
            _ => reply,
        };
        log.lock().unwrap().push(request);
        match reply.ending {
            Ending::NoResponse => std::future::pending().await,
            Ending::HangUp => return Ok(()),
            _ => {}
        }
        let head = format!("HTTP/1.1 {} Mock\r\ntransfer-encoding: chunked\r\n{}\r\n", reply.status, reply.headers);
        socket.write_all(head.as_bytes()).await?;
        for piece in reply.pieces.iter().filter(|piece| !piece.is_empty()) {
            send(&mut socket, piece).await?;
        }
        match reply.ending {
            Ending::Proper => {}
            Ending::Disconnect | Ending::HangUp => return Ok(()),
            Ending::Silence | Ending::NoResponse => std::future::pending().await,
            Ending::Heartbeat(text) => {
                let mut beat = tokio::time::interval(Duration::from_millis(5));
                loop {
                    beat.tick().await;
                    send(&mut socket, text.as_bytes()).await?;
                }
            }
            Ending::Live(pieces) => {
                while let Some(piece) = pieces.lock().await.recv().await {
                    send(&mut socket, piece.as_bytes()).await?;
                }
            }
        }
        send(&mut socket, b"").await?;
    }
}

async fn receive(socket: &mut Socket, connection: usize) -> io::Result<Request> {
    let mut head = String::new();
    while !head.ends_with("\r\n\r\n") {
        if socket.read_line(&mut head).await? == 0 {
            return Err(io::ErrorKind::UnexpectedEof.into());
        }
    }
    let fields = head.lines().filter_map(|line| line.split_once(": "));
    let headers: HashMap<_, _> = fields.map(|(name, value)| (name.to_lowercase(), value.to_owned())).collect();
    let mut bytes = vec![0; headers.get("content-length").map_or(0, |length| length.parse().unwrap())];
    socket.read_exact(&mut bytes).await?;
    let text = String::from_utf8(bytes).unwrap();
    let body = if text.is_empty() { Value::Null } else { serde_json::from_str(&text).unwrap() };
    Ok(Request { connection, target: head.split(' ').nth(1).unwrap().into(), headers, text, body })
}

async fn send(socket: &mut Socket, piece: &[u8]) -> io::Result<()> {
    socket.write_all(&[format!("{:x}\r\n", piece.len()).as_bytes(), piece, b"\r\n"].concat()).await
}

/// A transport that opens no connection, for tests of what depends on a vendor's address.
pub(crate) struct Offline {
    reply: Reply,
    pub(crate) requests: Mutex<Vec<transport::Request<Bytes>>>,
}

impl Offline {
    pub(crate) fn new(reply: Reply) -> Arc<Self> {
        Arc::new(Self { reply, requests: Mutex::default() })
    }
}

#[async_trait]
impl Transport for Offline {
    async fn send(&self, request: transport::Request<Bytes>) -> buffaly_core::Result<Response<Body>> {
        self.requests.lock().unwrap().push(request);
        let pieces = self.reply.pieces.clone().into_iter().map(|piece| Ok(Bytes::from_owner(piece)));
        Ok(Response::builder().status(self.reply.status).body(Box::pin(futures::stream::iter(pieces)) as Body).unwrap())
    }
}
