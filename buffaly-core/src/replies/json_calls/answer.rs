//! Reading the text of `{"answer": "…"}` while it arrives.

use super::ANSWER;

/// The most bytes that may come before the answer's text, blank space included.
const LONGEST_OPENING: usize = 128;
/// The bytes of a surrogate pair, which is the longest escape.
const LONGEST_ESCAPE: usize = 12;

/// What follows `{"KEY": "` at the start of a text.
pub(super) fn after_key<'a>(text: &'a str, key: &str) -> Option<&'a str> {
    ["{", &format!("\"{key}\""), ":", "\""].iter().try_fold(text, |rest, part| rest.trim_start().strip_prefix(part))
}

#[derive(Default)]
pub(super) struct AnswerReader {
    phase: Phase,
    unread: String,
}

#[derive(Default, PartialEq)]
enum Phase {
    #[default]
    Opening,
    Text,
    /// The answer has ended, or the reply is something else.
    Over,
}

impl AnswerReader {
    /// Takes more of the reply, and gives the part of the answer that it completes.
    pub(super) fn push(&mut self, more: &str) -> String {
        if self.phase == Phase::Over {
            return String::new();
        }
        self.unread.push_str(more);
        if self.phase == Phase::Opening {
            match after_key(&self.unread, ANSWER) {
                Some(rest) => (self.unread, self.phase) = (rest.to_owned(), Phase::Text),
                None if self.unread.len() > LONGEST_OPENING => self.phase = Phase::Over,
                None => {}
            }
        }
        let (mut text, mut rest) = (String::new(), self.unread.as_str());
        while self.phase == Phase::Text {
            let (plain, special) = rest.split_at(rest.find(['"', '\\']).unwrap_or(rest.len()));
            text.push_str(plain);
            rest = special;
            if rest.starts_with('"') {
                self.phase = Phase::Over;
            } else if let Some((character, after)) = escape(rest) {
                text.push(character);
                rest = after;
            } else if rest.len() >= LONGEST_ESCAPE {
                // It is no escape, so the backslash stands for itself.
                text.push('\\');
                rest = &rest[1..];
            } else {
                break;
            }
        }
        self.unread = rest.to_owned();
        text
    }
}

/// The character of the escape that begins a text, once that is whole, and the text after it.
fn escape(text: &str) -> Option<(char, &str)> {
    [2, 6, LONGEST_ESCAPE].into_iter().find_map(|length| {
        let (escape, rest) = text.split_at_checked(length)?;
        Some((serde_json::from_str(&format!("\"{escape}\"")).ok()?, rest))
    })
}
