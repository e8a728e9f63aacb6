//! Server-sent events, split before they are decoded, since rmcp's parser ends a stream at a byte that is not UTF-8.

use futures::{StreamExt, TryStreamExt, stream};
use reqwest::Response;
use rmcp::{
    model::{JsonRpcMessage, RequestId},
    transport::common::client_side_sse::BoxedSseResponse,
};
use sse_stream::{Error, Sse};

use super::{frame::Frame, wire};

/// The events of a response, each with one message in strict JSON. `request` is the one that the stream answers.
pub(super) fn read(response: Response, request: Option<RequestId>) -> BoxedSseResponse {
    let parser = Parser { request, ..Parser::default() };
    let batches = stream::try_unfold((response, parser), |(mut response, mut parser)| async move {
        let chunk = response.chunk().await.map_err(|error| Error::Body(error.without_url().into()))?;
        Ok::<_, Error>(chunk.map(|chunk| (stream::iter(parser.push(&chunk)).map(Ok), (response, parser))))
    });
    batches.try_flatten().boxed()
}

#[derive(Default)]
struct Parser {
    request: Option<RequestId>,
    line: Frame,
    follows_return: bool,
    /// The event so far, without its data.
    event: Sse,
    data: Frame,
}

impl Parser {
    fn push(&mut self, chunk: &[u8]) -> Vec<Sse> {
        let mut events = Vec::new();
        for piece in chunk.split_inclusive(|byte| b"\r\n".contains(byte)) {
            let follows_return = std::mem::replace(&mut self.follows_return, piece.ends_with(b"\r"));
            match piece {
                b"\n" if follows_return => {}
                [line @ .., b'\r' | b'\n'] => {
                    self.line.push(line);
                    self.end_line(&mut events);
                }
                part => self.line.push(part),
            }
        }
        events
    }

    fn end_line(&mut self, events: &mut Vec<Sse>) {
        let Frame { bytes, is_cut } = std::mem::take(&mut self.line);
        let line = bytes.strip_prefix("\u{feff}".as_bytes()).unwrap_or(&bytes);
        let (field, value) = line.split_at(memchr::memchr(b':', line).unwrap_or(line.len()));
        let value = value.strip_prefix(b": ").or(value.strip_prefix(b":")).unwrap_or(value);
        let text = || String::from_utf8_lossy(value).into_owned();
        match field {
            b"" if line.is_empty() => self.end_event(events),
            b"data" => {
                self.data.is_cut |= is_cut;
                self.data.push(value);
                self.data.push(b"\n");
            }
            b"event" => self.event.event = Some(text()),
            b"id" => self.event.id = Some(text()),
            b"retry" => self.event.retry = text().parse().ok(),
            _ => {}
        }
    }

    fn end_event(&mut self, events: &mut Vec<Sse>) {
        let (event, data) = (std::mem::take(&mut self.event), std::mem::take(&mut self.data));
        let is_message = matches!(event.event.as_deref(), None | Some("" | "message"));
        let messages = if is_message { wire::read(&data) } else { Vec::new() };
        events.push(event);
        for mut message in messages {
            if let JsonRpcMessage::Error(fault) = &mut message {
                fault.id = fault.id.take().or_else(|| self.request.clone());
            }
            events.push(Sse { data: serde_json::to_string(&message).ok(), ..Sse::default() });
        }
    }
}
