//! Markdown for a terminal, as it streams in. Nothing is redrawn: text is held back until its look is known.

mod looks;
mod table;

use anstyle::Style;
use looks::Looks;

/// Text that has one style.
pub(crate) type Run = (Style, String);

#[derive(Default)]
pub(crate) struct Markdown {
    /// The text from the start of a block that is not all shown, and how many of its bytes are.
    source: String,
    shown: usize,
}

impl Markdown {
    /// Takes more text, and gives what can now be shown.
    pub(crate) fn push(&mut self, text: &str) -> Vec<Run> {
        self.source.push_str(text);
        let looks = Looks::of(without_open_markers(&self.source));
        let end = looks.settled().max(self.shown);
        let (runs, finished) = (looks.runs(self.shown..end), looks.last_block());
        let dropped = if finished <= end { finished } else { 0 };
        self.source.drain(..dropped);
        self.shown = end - dropped;
        runs
    }

    /// Gives the rest, and is ready for another text.
    pub(crate) fn finish(&mut self) -> Vec<Run> {
        let Self { source, shown } = std::mem::take(self);
        Looks::of(&source).runs(shown..source.len())
    }
}

/// Leaves off markers at the end, whose meaning the next character can change.
fn without_open_markers(source: &str) -> &str {
    let (lines, last) = source.split_at(source.rfind('\n').map_or(0, |end| end + 1));
    let words = last.trim_start_matches(|c: char| c.is_whitespace() || c.is_ascii_digit() || "#>-+*_=.)".contains(c));
    if words.chars().all(|c| c == '`' || c == '~') || ["```", "~~~", "|"].iter().any(|start| words.starts_with(start)) {
        lines
    } else {
        source.trim_end_matches(['*', '_', '`', '!', '\r'])
    }
}

#[cfg(test)]
mod tests;
