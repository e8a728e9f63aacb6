//! A server that never stops is cut off after a bounded number of bytes, read in bounded memory.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use buffaly_core::{ErrorKind, async_trait};
use buffaly_providers::transport::{Body, Bytes, Request, Response, Transport};
use futures::{StreamExt, stream};
use serde_json::{Value, json};

use crate::support::Protocol::{self, Chat, Gemini, Messages, Ollama, Responses};
use crate::support::{PROTOCOLS, ask, delta, provider};

const MIB: usize = 1 << 20;
/// A buffer of 16 MiB, beside the one twice as large that it moves to.
const REPLY_MEMORY: usize = 50 * MIB;

/// Sends an opening, and then its numbered pieces for ever.
struct Endless {
    status: u16,
    opening: String,
    piece: Arc<dyn Fn(usize) -> Bytes + Send + Sync>,
    sent: Arc<AtomicUsize>,
}

#[async_trait]
impl Transport for Endless {
    async fn send(&self, _: Request<Bytes>) -> buffaly_core::Result<Response<Body>> {
        let (piece, sent) = (self.piece.clone(), self.sent.clone());
        let pieces = stream::iter([self.opening.clone().into()]).chain(stream::iter(0..).map(move |at| piece(at)));
        let counted = pieces.inspect(move |piece| _ = sent.fetch_add(piece.len(), Ordering::Relaxed));
        Ok(Response::builder().status(self.status).body(Box::pin(counted.map(Ok)) as Body).unwrap())
    }
}

impl Endless {
    fn numbering(piece: impl Fn(usize) -> Bytes + Send + Sync + 'static) -> Self {
        Self { status: 200, opening: String::new(), piece: Arc::new(piece), sent: Arc::default() }
    }

    fn repeating(piece: String) -> Self {
        let piece = Bytes::from(piece);
        Self::numbering(move |_| piece.clone())
    }

    fn after(self, opening: String) -> Self {
        Self { opening, ..self }
    }

    /// Asserts the error's words, and the most bytes that are read and that are held at once.
    #[track_caller]
    fn assert_cut_off(self, protocol: Protocol, words: &str, most_read: usize, most_held: usize) {
        let kind = if self.status == 200 { ErrorKind::Protocol } else { ErrorKind::Unavailable };
        let (sent, mut outcome) = (self.sent.clone(), None);
        let provider = provider!(protocol, "http://127.0.0.1", .transport(self));
        let executor = tokio::runtime::Builder::new_current_thread().enable_time().start_paused(true).build().unwrap();
        let held = allocation_counter::measure(|| outcome = executor.block_on(ask(&*provider)).err()).bytes_max;

        let (error, read) = (outcome.unwrap(), sent.load(Ordering::Relaxed));
        assert!(error.kind() == kind && error.to_string().contains(words), "{protocol:?}: {error}");
        assert!(read <= most_read && held <= most_held as u64, "{protocol:?} read {read} bytes and held {held}");
    }
}

fn letters(count: usize) -> String {
    "x".repeat(count)
}

/// The frame that opens a call.
fn call(protocol: Protocol, index: usize) -> String {
    protocol.frame(match protocol {
        Chat => return delta(json!({"tool_calls": [{"index": index, "id": "c", "function": {"name": "f"}}]})),
        Ollama => json!({"message": {"tool_calls": [{"function": {"name": "f"}}]}}),
        Responses | Protocol::Azure => {
            let item = json!({"type": "function_call", "name": "f"});
            json!({"type": "response.output_item.added", "output_index": index, "item": item})
        }
        Protocol::Converse => {
            json!({"contentBlockStart": {"contentBlockIndex": index, "start": {"toolUse": {"name": "f"}}}})
        }
        Messages | Protocol::VertexClaude => {
            json!({"type": "content_block_start", "index": index, "content_block": {"type": "tool_use", "name": "f"}})
        }
        Gemini | Protocol::VertexGemini => {
            json!({"candidates": [{"content": {"parts": [{"functionCall": {"name": "f"}}]}}]})
        }
    })
}

#[test]
fn an_endless_line_or_event_is_cut_off() {
    for protocol in PROTOCOLS {
        Endless::repeating(letters(1 << 16)).assert_cut_off(protocol, "16 MiB in one event", 17 * MIB, REPLY_MEMORY);
    }
    let lines = Endless::repeating(format!("data: {}\n", letters(1 << 16)));
    lines.assert_cut_off(Chat, "16 MiB in one event", 17 * MIB, REPLY_MEMORY);
}

#[test]
fn endless_text_is_cut_off_once_it_passes_what_can_be_stored() {
    for protocol in PROTOCOLS {
        let words = Endless::repeating(protocol.text(&letters(1000)));
        words.assert_cut_off(protocol, "16 MiB in the text", 19 * MIB, REPLY_MEMORY);
    }
}

#[test]
fn endless_tiny_events_that_add_nothing_are_cut_off_and_not_kept() {
    let pings = Endless::repeating(format!(": {}\n\n", letters(60)).repeat(1000));
    pings.assert_cut_off(Chat, "128 MiB in its reply", 129 * MIB, MIB);
}

#[test]
fn endless_arguments_are_cut_off() {
    let text = letters(4000);
    let pieces = [
        (Chat, json!({"choices": [{"delta": {"tool_calls": [{"index": 0, "function": {"arguments": text}}]}}]})),
        (Responses, json!({"type": "response.function_call_arguments.delta", "output_index": 0, "delta": text})),
        (Messages, json!({"type": "content_block_delta", "index": 0, "delta": {"partial_json": text}})),
    ];
    for (protocol, piece) in pieces {
        let arguments = Endless::repeating(protocol.frame(piece)).after(call(protocol, 0));
        arguments.assert_cut_off(protocol, "16 MiB in the text", 17 * MIB, REPLY_MEMORY);
    }
}

#[test]
fn endless_calls_are_cut_off() {
    for protocol in PROTOCOLS {
        let calls = Endless::numbering(move |index| call(protocol, index).into());
        calls.assert_cut_off(protocol, "too many", MIB, 12 * MIB);
    }
}

#[test]
fn endless_calls_that_each_come_whole_are_cut_off() {
    let arguments = json!({"text": letters(1 << 16)});
    let item = json!({"type": "function_call", "name": "f", "arguments": arguments.to_string()});
    let frames = [
        (Ollama, json!({"message": {"tool_calls": [{"function": {"name": "f", "arguments": arguments}}]}})),
        (Responses, json!({"type": "response.output_item.done", "item": item})),
        (
            Messages,
            json!({"type": "content_block_start", "content_block": {"type": "tool_use", "name": "f", "input": arguments}}),
        ),
        (Gemini, json!({"candidates": [{"content": {"parts": [{"functionCall": {"name": "f", "args": arguments}}]}}]})),
    ];
    for (protocol, frame) in frames {
        Endless::repeating(protocol.frame(frame)).assert_cut_off(
            protocol,
            "16 MiB in the text",
            17 * MIB,
            REPLY_MEMORY,
        );
    }
}

#[test]
fn endless_pieces_of_reasoning_are_cut_off() {
    let details = Endless::repeating(delta(json!({"reasoning_details": vec![json!({"a": Value::Null}); 100]})));
    details.assert_cut_off(Chat, "too many", MIB, 12 * MIB);
}

#[test]
fn of_an_endless_error_only_the_start_is_read() {
    for protocol in PROTOCOLS {
        let error = Endless { status: 503, ..Endless::repeating("overloaded ".repeat(100)) };
        error.assert_cut_off(protocol, "overloaded", 65 << 10, MIB);
    }
}
