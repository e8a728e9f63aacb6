//! Reads a response through a protocol's decoder, within limits of time and size.

use std::time::Duration;

use buffaly_core::Limits;
use futures::StreamExt;
use serde::de::DeserializeOwned;
use serde_json::Value;
use tokio::time::{Instant, timeout};

use super::frames::{Frame, Framer};
use super::{Fault, Refusal};
use crate::transport::Body;

/// The most bytes in one response, framing included.
const MAX_REPLY_BYTES: usize = 128 << 20;
/// The most calls in one reply.
pub(crate) const MAX_CALLS: usize = 4096;
/// The most blocks of any kind in one reply.
pub(crate) const MAX_BLOCKS: usize = 2 * MAX_CALLS;
/// How long to wait for usage figures once the reply itself is whole.
const USAGE_WAIT: Duration = Duration::from_secs(10);
/// How long to wait for the end of a body that has no more to say. Only a connection whose
/// response was read to its end can be used again.
const DRAIN_WAIT: Duration = Duration::from_millis(100);
/// How much of a response is kept, to show if it is not the protocol at all.
const OPENING_BYTES: usize = 1024;
/// The part of a usual event that the model did not write.
const ENVELOPE_BYTES: usize = 300;

/// What a frame did for the reply.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Progress {
    /// Nothing: it was a keep-alive or metadata, and the idle timeout runs on.
    None,
    /// It added to the reply.
    Advanced,
    /// It ended the stream.
    Ended,
}

/// The bytes of text, reasoning and arguments that a decoder has joined. A reply that has more than
/// the runtime stores is refused at once, and not when it ends.
#[derive(Default)]
pub(crate) struct Joined(usize);

impl Joined {
    /// Counts a piece that is about to be kept.
    pub(crate) fn add(&mut self, piece: &str) -> Result<(), Fault> {
        self.grow(piece.len())
    }

    /// Counts a part that came whole, less the bytes of it that are counted as pieces.
    pub(crate) fn add_whole(&mut self, part: &Value, counted: usize) -> Result<(), Fault> {
        self.grow(part.to_string().len().saturating_sub(counted))
    }

    fn grow(&mut self, bytes: usize) -> Result<(), Fault> {
        self.0 += bytes;
        if self.0 > Limits::MAX_OUTPUT_BYTES {
            return Err(Fault::TooLarge {
                what: "the text and arguments of its reply",
                limit: Limits::MAX_OUTPUT_BYTES,
            });
        }
        Ok(())
    }
}

/// Turns the frames of one response into a value. Each protocol has its own.
pub(crate) trait Decoder {
    type Output;

    /// The body as events or lines, for a protocol that frames it otherwise.
    fn as_text(body: Body) -> Body {
        body
    }

    /// Reads the data of one frame.
    fn accept(&mut self, data: &[u8]) -> Result<Progress, Fault>;

    /// Whether any frame so far belonged to the protocol.
    fn has_begun(&self) -> bool;

    /// Whether the server has said that the reply is finished.
    fn is_whole(&self) -> bool;

    /// The value, once it is whole.
    fn finish(self) -> Result<Self::Output, Fault>;
}

/// Decodes a response that is one JSON object.
pub(crate) struct Document<T>(Option<T>);

impl<T> Document<T> {
    pub(crate) fn new() -> Self {
        Self(None)
    }
}

impl<T: DeserializeOwned> Decoder for Document<T> {
    type Output = T;

    fn accept(&mut self, data: &[u8]) -> Result<Progress, Fault> {
        self.0 = Some(serde_json::from_slice(data)?);
        Ok(Progress::Ended)
    }

    fn has_begun(&self) -> bool {
        self.is_whole()
    }

    fn is_whole(&self) -> bool {
        self.0.is_some()
    }

    fn finish(self) -> Result<T, Fault> {
        self.0.ok_or(Fault::BrokeOff(None))
    }
}

pub(super) async fn read<D: Decoder>(
    body: Body,
    decoder: D,
    idle: Duration,
    written: &mut u32,
) -> Result<D::Output, Fault> {
    let mut body = D::as_text(body);
    let mut reader = Reader { framer: Framer::default(), decoder, received: 0, written, opening: Vec::new() };
    let mut last_data = Instant::now();
    let interruption = loop {
        let limit = if reader.decoder.is_whole() { idle.min(USAGE_WAIT) } else { idle };
        let Some(left) = limit.checked_sub(last_data.elapsed()) else { break Fault::Idle(idle) };
        match timeout(left, body.next()).await {
            Ok(Some(Ok(bytes))) => match reader.read(Some(&bytes))? {
                Progress::None => {}
                Progress::Advanced => last_data = Instant::now(),
                Progress::Ended => {
                    let _ = timeout(DRAIN_WAIT, async { while let Some(Ok(_)) = body.next().await {} }).await;
                    break Fault::BrokeOff(None);
                }
            },
            Ok(None) => break reader.end()?,
            Ok(Some(Err(error))) => break Fault::BrokeOff(Some(error)),
            Err(_) => break Fault::Idle(idle),
        }
    };
    if reader.decoder.is_whole() { reader.decoder.finish() } else { Err(interruption) }
}

struct Reader<'a, D> {
    framer: Framer,
    decoder: D,
    received: usize,
    /// About how many tokens have come, calls' arguments included.
    written: &'a mut u32,
    opening: Vec<u8>,
}

impl<D: Decoder> Reader<'_, D> {
    /// Decodes more bytes, or with `None` what the framer still holds.
    fn read(&mut self, bytes: Option<&[u8]>) -> Result<Progress, Fault> {
        let mut progress = Progress::None;
        let mut emit = |frame: Frame<'_>| {
            if progress != Progress::Ended {
                if frame.is_error {
                    return Err(Refusal::in_stream(frame.data));
                }
                let step = self.decoder.accept(frame.data)?;
                if step != Progress::None {
                    let tokens = (frame.data.len().saturating_sub(ENVELOPE_BYTES) / 4).max(1);
                    *self.written = self.written.saturating_add(tokens.try_into().unwrap_or(u32::MAX));
                }
                progress = progress.max(step);
            }
            Ok(())
        };
        match bytes {
            Some(bytes) => {
                self.received += bytes.len();
                if self.received > MAX_REPLY_BYTES {
                    return Err(Fault::TooLarge { what: "its reply", limit: MAX_REPLY_BYTES });
                }
                self.opening.extend_from_slice(&bytes[..bytes.len().min(OPENING_BYTES - self.opening.len())]);
                self.framer.push(bytes, &mut emit)?;
            }
            None => self.framer.finish(&mut emit)?,
        }
        Ok(progress)
    }

    /// Reads the last frame, and gives what went wrong if the reply is still not whole.
    fn end(&mut self) -> Result<Fault, Fault> {
        match self.read(None) {
            Err(Fault::Json(error)) if error.is_eof() => Ok(Fault::BrokeOff(None)),
            Err(fault) => Err(fault),
            Ok(_) if self.decoder.has_begun() || self.opens_as_events() => Ok(Fault::BrokeOff(None)),
            Ok(_) => Ok(Fault::Foreign(String::from_utf8_lossy(&self.opening).into_owned())),
        }
    }

    /// Whether the body could be an event stream that ended before its first real event.
    fn opens_as_events(&self) -> bool {
        let opening = self.opening.trim_ascii_start();
        let fields = [":", "data", "event", "id:", "retry:"].map(str::as_bytes);
        fields.iter().any(|field| opening.starts_with(field) || field.starts_with(opening))
    }
}
