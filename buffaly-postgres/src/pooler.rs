//! Tells a server from a pooler, which may run each transaction on another of the server's connections.
//!
//! At login a server names its process, for cancelling. A pooler has no one process to name, so it makes a number up.
//! The driver shows that number only in a request to cancel, which is therefore written to memory and read back.

use std::{
    convert::Infallible,
    future::{Ready, ready},
    io,
    pin::Pin,
    task::{Context, Poll},
};

use tokio::io::{AsyncRead, AsyncWrite, ReadBuf};
use tokio_postgres::{
    Client,
    tls::{ChannelBinding, TlsConnect, TlsStream},
};

use crate::error::Outcome;

/// In a `CancelRequest`, the process follows this.
const CANCEL_CODE: [u8; 4] = 80_877_102_u32.to_be_bytes();

/// What a connection leads to.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Peer {
    /// A session of the server that is ours alone.
    Server,
    /// Whatever outlasts a transaction here may reach other applications.
    Pooler,
}

impl Peer {
    pub(crate) async fn of(client: &Client) -> Outcome<Self> {
        let process: i32 = client.query_typed_one("SELECT pg_backend_pid()", &[]).await?.try_get(0)?;
        let mut written = Tape(Vec::new());
        client.cancel_token().cancel_query_raw(&mut written, Unencrypted).await?;
        let expected = [CANCEL_CODE, process.to_be_bytes()].concat();
        Ok(if written.0.windows(expected.len()).any(|bytes| bytes == expected) { Self::Server } else { Self::Pooler })
    }
}

/// Keeps what is written, and agrees when it is asked for TLS.
struct Tape(Vec<u8>);

impl AsyncRead for Tape {
    fn poll_read(self: Pin<&mut Self>, _: &mut Context<'_>, buffer: &mut ReadBuf<'_>) -> Poll<io::Result<()>> {
        buffer.put_slice(&b"S"[..buffer.remaining().min(1)]);
        Poll::Ready(Ok(()))
    }
}

impl AsyncWrite for Tape {
    fn poll_write(mut self: Pin<&mut Self>, context: &mut Context<'_>, bytes: &[u8]) -> Poll<io::Result<usize>> {
        Pin::new(&mut self.0).poll_write(context, bytes)
    }

    fn poll_flush(self: Pin<&mut Self>, _: &mut Context<'_>) -> Poll<io::Result<()>> {
        Poll::Ready(Ok(()))
    }

    fn poll_shutdown(self: Pin<&mut Self>, _: &mut Context<'_>) -> Poll<io::Result<()>> {
        Poll::Ready(Ok(()))
    }
}

impl TlsStream for &mut Tape {
    fn channel_binding(&self) -> ChannelBinding {
        ChannelBinding::none()
    }
}

struct Unencrypted;

impl<'a> TlsConnect<&'a mut Tape> for Unencrypted {
    type Stream = &'a mut Tape;
    type Error = Infallible;
    type Future = Ready<Result<Self::Stream, Infallible>>;

    fn connect(self, tape: Self::Stream) -> Self::Future {
        ready(Ok(tape))
    }
}
