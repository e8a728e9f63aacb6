//! Streams of server-sent events that a slow or absent client cannot hold on to.

use std::{fmt::Display, io, task::Poll};

use axum::{
    body::{Body, Bytes},
    http::header::CONTENT_TYPE,
    response::{IntoResponse, Response},
};
use futures::stream;
use serde::Serialize;
use tokio::{sync::mpsc, time::timeout};

use crate::{caller::Caller, error::Result};

/// Where a stream's events come from.
pub(crate) trait Source: Send + 'static {
    /// Waits for news and writes it, which may take no events. Says whether more may follow.
    fn next(&mut self, events: &mut Events) -> impl Future<Output = Result<bool>> + Send;
}

/// Events to send.
#[derive(Default)]
pub(crate) struct Events(Vec<u8>);

impl Events {
    /// JSON has no line break, so text cannot end an event or begin another.
    pub(crate) fn json(&mut self, event: &impl Serialize) {
        self.0.extend(b"data: ");
        let _ = serde_json::to_writer(&mut self.0, event);
        self.0.extend(b"\n\n");
    }

    /// A line such as `id: 7` or `data: [DONE]`.
    pub(crate) fn field(&mut self, name: &str, value: impl Display) {
        self.0.extend(format!("{name}: {value}\n").as_bytes());
    }

    pub(crate) fn end_event(&mut self) {
        self.0.push(b'\n');
    }
}

/// A stream that is cut short breaks its connection, so that no client takes it for a whole one.
pub(crate) fn respond(caller: Caller, source: impl Source) -> Response {
    let (sender, mut receiver) = mpsc::channel(2);
    // The server does not poll the body of a client that has stopped reading, so a task must keep the time.
    tokio::spawn(async move { pump(&caller, source, &sender).await });
    let body = stream::poll_fn(move |context| {
        Poll::Ready(match std::task::ready!(receiver.poll_recv(context)) {
            Some(chunk) => chunk.map(Ok),
            None => Some(Err(io::Error::other("the stream was cut short"))),
        })
    });
    ([(CONTENT_TYPE.as_str(), "text/event-stream"), ("x-accel-buffering", "no")], Body::from_stream(body))
        .into_response()
}

/// Sends `None` after the last chunk of a whole stream.
async fn pump(caller: &Caller, mut source: impl Source, sender: &mpsc::Sender<Option<Bytes>>) -> Option<()> {
    let limits = &caller.api.limits;
    let send = |chunk| async move { sender.send_timeout(chunk, limits.client_timeout).await.ok() };
    let comment = || Some(Bytes::from_static(b":\n\n"));
    // Some proxies keep the headers back until the body begins.
    send(comment()).await?;
    loop {
        let mut events = Events::default();
        let has_more = {
            let mut next = std::pin::pin!(source.next(&mut events));
            loop {
                tokio::select! {
                    biased;
                    () = sender.closed() => return None,
                    next = timeout(limits.keep_alive, &mut next) => match next {
                        Ok(has_more) => break has_more.inspect_err(|error| tracing::debug!(%error, "a stream ended")).ok()?,
                        Err(_) => send(comment()).await?,
                    },
                }
            }
        };
        if !events.0.is_empty() {
            send(Some(events.0.into())).await?;
        }
        if !has_more {
            return send(None).await;
        }
    }
}
