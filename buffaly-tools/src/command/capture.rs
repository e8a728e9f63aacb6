//! The head and tail of a stream, in bounded memory.

use std::collections::VecDeque;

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
    pub(super) fn push(&mut self, bytes: &[u8]) {
        let (head, tail) = bytes.split_at(bytes.len().min(KEPT - self.head.len()));
        self.head.extend_from_slice(head);
        self.tail.extend(tail);
        let excess = self.tail.len().saturating_sub(KEPT);
        self.tail.drain(..excess);
        self.dropped += excess as u64;
    }

    /// Takes all but a last line that has not ended, since that could stop in the middle of a secret.
    pub(super) fn take_lines(&mut self) -> Self {
        let mut lines = std::mem::take(self);
        let all = lines.head.iter().chain(&lines.tail);
        let open = all.rev().take_while(|byte| !b"\r\n".contains(byte)).count();
        if open <= lines.tail.len() {
            self.push(lines.tail.split_off(lines.tail.len() - open).make_contiguous());
        } else if lines.dropped == 0 {
            lines.head.extend(lines.tail.drain(..));
            self.push(&lines.head.split_off(lines.head.len() - open));
        } else {
            std::mem::swap(self, &mut lines);
        }
        lines
    }

    pub(super) fn has_a_line(&self) -> bool {
        [&self.head, self.tail.as_slices().0, self.tail.as_slices().1]
            .iter()
            .any(|bytes| memchr::memchr2(b'\n', b'\r', bytes).is_some())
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
