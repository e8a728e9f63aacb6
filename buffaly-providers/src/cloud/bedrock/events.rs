//! Turns AWS's binary event stream into lines of JSON, which are read like those of any other server.
//!
//! An event becomes `{"its type": its payload}`, and an exception `{"error": …}`.

use aws_smithy_eventstream::frame::{DecodedFrame, MessageFrameDecoder};
use aws_smithy_types::event_stream::Message;
use buffaly_core::{Error, ErrorKind, Result};
use bytes::{Bytes, BytesMut};
use futures::{StreamExt, stream};
use serde_json::{Value, json};

use crate::transport::Body;

/// A body that is text, such as a proxy's page, passes unchanged.
pub(super) fn lines(body: Body) -> Body {
    let (mut decoder, mut unread, mut is_binary) = (MessageFrameDecoder::new_with_size_limits(), BytesMut::new(), None);
    let mut read = move |piece: Bytes| -> Vec<Result<Bytes>> {
        // A message begins with its length, whose first byte is no printable character.
        is_binary = is_binary.or(piece.first().map(|first| *first < b'\t'));
        if is_binary != Some(true) {
            return vec![Ok(piece)];
        }
        unread.extend_from_slice(&piece);
        let mut lines = Vec::new();
        loop {
            match decoder.decode_frame(&mut unread) {
                Ok(DecodedFrame::Complete(message)) => lines.push(Ok(line(&message))),
                Ok(DecodedFrame::Incomplete) => return lines,
                Err(error) => {
                    lines.push(Err(Error::new(ErrorKind::Unavailable, format!("an event is damaged: {error}"))));
                    return lines;
                }
            }
        }
    };
    Box::pin(body.flat_map(move |piece| stream::iter(piece.map_or_else(|error| vec![Err(error)], &mut read))))
}

fn line(message: &Message) -> Bytes {
    let header = |name: &str| {
        let header = message.headers().iter().find(|header| header.name().as_str() == name)?;
        Some(header.value().as_string().ok()?.as_str())
    };
    if header(":message-type") != Some("event") {
        let said: Value = serde_json::from_slice(message.payload()).unwrap_or_default();
        let kind = header(":exception-type").or(header(":error-code")).unwrap_or_default();
        let words = ["message", "Message", "originalMessage"].iter().find_map(|field| said[field].as_str());
        let words = words.or(header(":error-message")).unwrap_or(kind);
        return format!("{}\n", json!({"error": {"message": words, "type": kind, "status": status(kind)}})).into();
    }
    let mut line = format!("{{{}:", Value::from(header(":event-type").unwrap_or_default())).into_bytes();
    let payload = Some(message.payload().trim_ascii()).filter(|payload| !payload.is_empty()).unwrap_or(b"{}");
    // In JSON a line break can only be spacing.
    line.extend(payload.iter().map(|byte| if matches!(byte, b'\n' | b'\r') { b' ' } else { *byte }));
    line.extend(b"}\n");
    line.into()
}

/// The status that the same exception has before a stream begins.
fn status(exception: &str) -> u16 {
    match exception.to_ascii_lowercase().trim_end_matches("exception") {
        "validation" => 400,
        "accessdenied" => 403,
        "modeltimeout" => 408,
        "throttling" => 429,
        "serviceunavailable" => 503,
        _ => 500,
    }
}
