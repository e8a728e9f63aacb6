//! Showing subscribers what a call prints while it runs.

use std::sync::Arc;

use super::ToolCall;
use crate::base::{CallId, text};
use crate::plugin::SessionAccess;

/// The longest line that is passed on.
const LINE_BYTES: usize = 16 << 10;
const LONG_LINE: &str = "[a long line is left out]\n";

/// Sends one stream of a call's output to subscribers, as [`Event::Output`](crate::Event::Output). Nothing of it is stored.
///
/// Text goes out in whole lines, so that secrets can be scrubbed wherever the pieces were cut. The last line goes out
/// when this is dropped.
#[derive(derive_more::Debug)]
#[debug("Progress {{ call: {:?}, .. }}", self.call)]
pub struct Progress {
    access: Arc<dyn SessionAccess>,
    call: CallId,
    /// The line that has not ended yet. `None` while the rest of a long line is passed over.
    line: Option<Vec<u8>>,
}

impl Progress {
    pub(super) fn new(call: &ToolCall) -> Self {
        Self { access: Arc::clone(&call.scope.access), call: call.id, line: Some(Vec::new()) }
    }

    /// Adds output. It never waits, and subscribers that fall behind lose some.
    pub fn write(&mut self, output: impl AsRef<[u8]>) {
        let is_end = |byte: &u8| matches!(byte, b'\n' | b'\r');
        let mut whole = Vec::new();
        for piece in output.as_ref().split_inclusive(is_end) {
            if self.line.take_if(|line| line.len() + piece.len() > LINE_BYTES).is_some() {
                whole.extend_from_slice(LONG_LINE.as_bytes());
            }
            if let Some(line) = &mut self.line {
                line.extend_from_slice(piece);
            }
            if piece.last().is_some_and(is_end) {
                whole.append(self.line.get_or_insert_default());
            }
        }
        self.send(&whole);
    }

    fn send(&self, lines: &[u8]) {
        if !lines.is_empty() {
            let lines = String::from_utf8_lossy(lines);
            let scrubbed = self.access.secrets().scrub_result(&lines);
            self.access.show_output(self.call, &text::abridge(&scrubbed, 4 * LINE_BYTES, |_| "\n[…]\n".into()));
        }
    }
}

impl Drop for Progress {
    fn drop(&mut self) {
        self.send(self.line.as_deref().unwrap_or_default());
    }
}
