//! Messages on a program's standard input and output, one a line.

use std::{collections::VecDeque, io};

use rmcp::{
    RoleClient,
    model::{ClientJsonRpcMessage, ClientNotification, ErrorCode, JsonRpcMessage, RequestId, ServerJsonRpcMessage},
    transport::{Transport, async_rw::AsyncRwTransport},
};
use tokio::{
    io::{AsyncBufReadExt, BufReader, Empty},
    process::{ChildStdin, ChildStdout},
};

use super::{frame::Frame, wire};

pub(in crate::mcp) struct Pipes {
    writer: AsyncRwTransport<RoleClient, Empty, ChildStdin>,
    output: BufReader<ChildStdout>,
    /// These two are fields, since `receive` is dropped whenever there is something to send.
    line: Frame,
    read: VecDeque<ServerJsonRpcMessage>,
    unanswered: Vec<RequestId>,
}

impl Pipes {
    pub(in crate::mcp) fn new(output: ChildStdout, input: ChildStdin) -> Self {
        let (line, read, unanswered) = Default::default();
        let writer = AsyncRwTransport::new(tokio::io::empty(), input);
        Self { writer, output: BufReader::new(output), line, read, unanswered }
    }

    fn take(&mut self, message: ServerJsonRpcMessage) {
        let answered = match &message {
            // Any request may be the one that will get no other answer.
            JsonRpcMessage::Error(fault)
                if fault.id.is_none() && [wire::UNREADABLE, ErrorCode::PARSE_ERROR].contains(&fault.error.code) =>
            {
                let failed = self.unanswered.drain(..);
                return self.read.extend(failed.map(|id| ServerJsonRpcMessage::error(fault.error.clone(), Some(id))));
            }
            JsonRpcMessage::Error(fault) => fault.id.as_ref(),
            JsonRpcMessage::Response(response) => Some(&response.id),
            _ => None,
        };
        self.unanswered.retain(|id| Some(id) != answered);
        self.read.push_back(message);
    }
}

impl Transport<RoleClient> for Pipes {
    type Error = io::Error;

    fn send(&mut self, message: ClientJsonRpcMessage) -> impl Future<Output = io::Result<()>> + Send + 'static {
        match &message {
            JsonRpcMessage::Request(request) => self.unanswered.push(request.id.clone()),
            JsonRpcMessage::Notification(sent) => {
                if let ClientNotification::CancelledNotification(cancelled) = &sent.notification {
                    self.unanswered.retain(|id| Some(id) != cancelled.params.request_id.as_ref());
                }
            }
            _ => {}
        }
        self.writer.send(message)
    }

    async fn receive(&mut self) -> Option<ServerJsonRpcMessage> {
        while self.read.is_empty() {
            let bytes = self.output.fill_buf().await.ok()?;
            if bytes.is_empty() && self.line.bytes.is_empty() {
                return None;
            }
            let end = memchr::memchr(b'\n', bytes).or(bytes.is_empty().then_some(0));
            self.line.push(&bytes[..end.unwrap_or(bytes.len())]);
            let used = end.map_or(bytes.len(), |end| bytes.len().min(end + 1));
            self.output.consume(used);
            if end.is_some() {
                wire::read(&std::mem::take(&mut self.line)).into_iter().for_each(|message| self.take(message));
            }
        }
        self.read.pop_front()
    }

    async fn close(&mut self) -> io::Result<()> {
        self.writer.close().await
    }
}
