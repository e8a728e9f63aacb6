//! The head and tail of a stream, in bounded memory.

use std::collections::VecDeque;

use tokio::io::{AsyncRead, AsyncReadExt};

/// Bytes kept from each end of each of a command's two streams.
const KEPT: usize = 2 << 20;
const LONGEST_WORD: usize = 4096;

#[derive(Default)]
pub(super) struct Capture {
    head: Vec<u8>,
    dropped: u64,
    tail: VecDeque<u8>,
}

impl Capture {
    /// Reads until the pipe closes. Dropping the future keeps what was read.
    pub(super) async fn drain(&mut self, pipe: Option<impl AsyncRead + Unpin>) {
        let Some(mut pipe) = pipe else { return };
        let mut buffer = vec![0; 64 << 10];
        while let Ok(count @ 1..) = pipe.read(&mut buffer).await {
            let (head, tail) = buffer[..count].split_at(count.min(KEPT - self.head.len()));
            self.head.extend_from_slice(head);
            let excess = (self.tail.len() + tail.len()).saturating_sub(KEPT);
            self.tail.drain(..excess);
            self.tail.extend(tail);
            self.dropped += excess as u64;
        }
    }

    pub(super) fn into_text(mut self) -> String {
        let mut bytes = self.head;
        if self.dropped > 0 {
            // The word at each edge goes too, since the runtime would not know half a secret.
            let word = |bytes: &mut dyn Iterator<Item = &u8>| {
                bytes.take(LONGEST_WORD).take_while(|byte| !byte.is_ascii_whitespace()).count()
            };
            let (before, after) = (word(&mut bytes.iter().rev()), word(&mut self.tail.iter()));
            bytes.truncate(bytes.len() - before);
            self.tail.drain(..after);
            self.dropped += (before + after) as u64;
            bytes.extend(format!("\n[{} bytes of output were dropped here.]\n", self.dropped).bytes());
        }
        bytes.extend(self.tail);
        // U+FFFD takes three bytes, and could triple binary output past the bound.
        String::from_utf8(bytes).unwrap_or_else(|error| {
            let chunks = error.as_bytes().utf8_chunks();
            chunks.flat_map(|chunk| [chunk.valid(), if chunk.invalid().is_empty() { "" } else { "?" }]).collect()
        })
    }
}
