//! Replies on standard output: rendered on a terminal that has colours, and otherwise as the model wrote them.

use std::io;

use crate::{markdown::Markdown, terminal};

pub(crate) struct ReplyWriter {
    /// The part of the current reply that has come.
    streamed: String,
    markdown: Option<Markdown>,
}

impl Default for ReplyWriter {
    fn default() -> Self {
        Self { streamed: String::new(), markdown: terminal::has_styles().then(Markdown::default) }
    }
}

impl ReplyWriter {
    pub(super) fn has_begun(&self) -> bool {
        !self.streamed.is_empty()
    }

    pub(super) fn push(&mut self, text: &str) -> io::Result<()> {
        self.streamed.push_str(text);
        match &mut self.markdown {
            Some(markdown) => terminal::write_styled(&markdown.push(text)),
            None => terminal::write(text),
        }
    }

    /// Ends the reply with what has not come of it. Deltas can be lost, and another process's never come.
    pub(crate) fn complete(&mut self, whole: &str) -> io::Result<()> {
        if !whole.starts_with(&self.streamed) {
            self.end()?;
        }
        self.push(&whole[self.streamed.len()..])?;
        self.end()
    }

    /// Ends the reply where it stands.
    pub(super) fn end(&mut self) -> io::Result<()> {
        if self.has_begun() && !self.streamed.ends_with('\n') {
            self.push("\n")?;
        }
        self.streamed.clear();
        self.markdown.as_mut().map_or(Ok(()), |markdown| terminal::write_styled(&markdown.finish()))
    }
}
