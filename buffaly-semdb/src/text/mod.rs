//! From entries and queries to passages and terms.

mod chunks;
mod dates;
mod extract;
mod terms;

pub(crate) use dates::Period;
pub(crate) use extract::{passages, pieces, relays_history};
pub(crate) use terms::{of_passage, of_query, words};

/// The start of a text, of at most this many bytes.
pub(crate) fn head(text: &str, bytes: usize) -> &str {
    let end = (0..=bytes.min(text.len())).rev().find(|end| text.is_char_boundary(*end));
    &text[..end.unwrap_or(0)]
}
