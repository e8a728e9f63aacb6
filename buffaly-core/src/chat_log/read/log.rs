//! The conversations of a log, and choosing among them.

use std::path::Path;

use super::conversation::{Conversation, LeftOut, Omission};
use super::fault::{Fault, excerpt};
use super::{download, records};
use crate::base::{Error, Result};

/// How many conversations an error lists.
const LISTED: usize = 20;

/// A plain chat log, ChatGPT's export, or a transcript of Claude Code or Codex. Its content tells which.
///
/// Reading blocks, and holds the whole log in memory.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct Log {
    /// Those that have a message, in the log's order. There is at least one.
    pub conversations: Vec<Conversation>,
    /// What belongs to none of them.
    pub left_out: LeftOut,
    /// Whether they are the wrappers of a plain log, one after another, which may be the pages of one conversation.
    pub(super) is_paged: bool,
}

impl Log {
    /// The most text that [`open`](Self::open) reads, in bytes.
    pub const MAX_BYTES: usize = 1 << 30;

    /// Reads a file's content.
    ///
    /// # Errors
    ///
    /// [`Invalid`](crate::ErrorKind::Invalid), naming a line and its fix, if any part of the file cannot be read, if it
    /// has no messages, or if one of a plain log exceeds [`Message::MAX_BYTES`](crate::Message::MAX_BYTES).
    /// A date such as `01/02/2024` is refused unless other dates of the file prove which number is the day.
    pub fn parse(bytes: &[u8]) -> Result<Self> {
        super::read(bytes)?.finish()
    }

    /// Reads a file, or the folder that an export was unpacked into. With the `import-zip` feature it also reads the
    /// export's archive.
    ///
    /// # Errors
    ///
    /// As [`parse`](Self::parse), and [`Invalid`](crate::ErrorKind::Invalid) if the path cannot be read.
    pub fn open(path: impl AsRef<Path>) -> Result<Self> {
        download::open(path.as_ref())?.finish()
    }

    /// The only conversation. Wrappers of a plain log that follow each other count as one.
    ///
    /// # Errors
    ///
    /// [`Invalid`](crate::ErrorKind::Invalid), with a list, if there are several.
    pub fn single(self) -> Result<Conversation> {
        if self.conversations.len() > 1 && !self.is_paged {
            return Err(several("the chat log has", &self.conversations));
        }
        let mut parts = self.conversations.into_iter();
        let mut whole = parts.next().unwrap_or_default();
        whole.messages.extend(parts.flat_map(|part| part.messages));
        whole.left_out.merge(&self.left_out);
        Ok(whole)
    }

    /// The conversation with this number, or else this id, or else this title in any case.
    ///
    /// # Errors
    ///
    /// [`Invalid`](crate::ErrorKind::Invalid) if there is none, or with a list if there are several.
    pub fn choose(mut self, name: &str) -> Result<Conversation> {
        let (count, title) = (self.conversations.len(), name.trim().to_lowercase());
        let tests: [&dyn Fn(&Conversation) -> bool; 3] =
            [&|one| name.parse() == Ok(one.number), &|one| one.id.as_deref() == Some(name), &|one| {
                one.title.as_ref().is_some_and(|own| own.trim().to_lowercase() == title)
            }];
        let Some(test) = tests.iter().find(|test| self.conversations.iter().any(test)) else {
            let name = excerpt(name);
            return Err(Error::invalid(format!(
                "the chat log has no conversation \"{name}\". Give a number from 1 to {count}, an id or a whole title"
            )));
        };
        self.conversations.retain(test);
        match self.conversations.len() {
            1 => Ok(self.conversations.remove(0)),
            _ => Err(several(&format!("\"{}\" names", excerpt(name)), &self.conversations)),
        }
    }

    pub(super) fn new(conversations: Vec<Conversation>) -> Self {
        Self { conversations, ..Self::default() }
    }

    fn finish(mut self) -> Result<Self> {
        for empty in self.conversations.extract_if(.., |one| one.messages.is_empty()) {
            self.left_out.add(Omission::EmptyConversation, 1);
            self.left_out.merge(&empty.left_out);
        }
        if self.conversations.is_empty() {
            return Err(Fault::new(0, format!("there are no messages. {}", records::SHAPE)).into_error(""));
        }
        (1..).zip(&mut self.conversations).for_each(|(number, one)| one.number = number);
        Ok(self)
    }
}

fn several(subject: &str, conversations: &[Conversation]) -> Error {
    let count = conversations.len();
    let mut list: String = conversations.iter().take(LISTED).map(|one| format!("\n{one}")).collect();
    list.extend((count > LISTED).then(|| format!("\n      and {} more", count - LISTED)));
    Error::invalid(format!("{subject} {count} conversations, and a session takes one:{list}"))
}
