//! What is wrong with a log, and where.

use crate::base::{Error, text};

const LONGEST_QUOTE: usize = 80;

/// Holds a byte offset, so that lines are counted only for a log that is refused.
pub(super) struct Fault {
    at: usize,
    problem: String,
}

impl Fault {
    pub(super) fn new(at: usize, problem: impl Into<String>) -> Self {
        Self { at, problem: problem.into() }
    }

    pub(super) fn into_error(self, log: &str) -> Error {
        Error::invalid(format!("line {} of the chat log: {}", line_of(log, self.at), self.problem))
    }
}

/// The line that holds an offset, from 1. LF, CRLF and a lone CR each end one.
pub(super) fn line_of(log: &str, at: usize) -> usize {
    let bytes = log.as_bytes();
    let ends_line = |&at: &usize| bytes[at] == b'\n' || (bytes[at] == b'\r' && bytes.get(at + 1) != Some(&b'\n'));
    1 + (0..at.min(bytes.len())).filter(ends_line).count()
}

/// The start of a text, on one line and safe for a terminal.
pub(super) fn excerpt(text: &str) -> String {
    let head = text::head(text, LONGEST_QUOTE);
    let ellipsis = if head.len() < text.len() { "…" } else { "" };
    head.replace(char::is_control, " ") + ellipsis
}
