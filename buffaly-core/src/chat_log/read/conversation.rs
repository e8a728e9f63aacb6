//! One conversation of a log, and an account of what its messages lack.

use std::{collections::BTreeMap, fmt};

use super::fault::excerpt;
use crate::base::{Timestamp, text};
use crate::record::{LoggedMessage, Message, Role};

/// One conversation of a [`Log`](super::Log). It displays as its line in a list.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Conversation {
    /// Its place in the log, from 1.
    pub number: usize,
    /// What its application knows it by. Unlike the number, this is the same in every export.
    pub id: Option<String>,
    /// Its title.
    pub title: Option<String>,
    /// What to import.
    pub messages: Vec<LoggedMessage>,
    /// What the log has beside those.
    pub left_out: LeftOut,
}

impl Conversation {
    /// Adds a message of an application's own log. Nobody writes those by hand, so one that is too long is shortened
    /// and not refused.
    pub(super) fn say(&mut self, role: Role, name: Option<&str>, mut text: String, at: Option<Timestamp>) {
        /// Leaves room for the note about the gap.
        const KEPT: usize = Message::MAX_BYTES - 100;
        if text.len() > Message::MAX_BYTES {
            text = text::shorten(&text, KEPT);
            self.left_out.add(Omission::TooLong, 1);
        }
        if !text.trim().is_empty() {
            self.messages.push(LoggedMessage { role, text, name: name.map(excerpt), at });
        }
    }

    /// A compaction's summary is the only trace of what it covers if no message comes before it.
    pub(super) fn summarise(&mut self, summary: String, at: Option<Timestamp>) {
        if self.messages.is_empty() && !summary.trim().is_empty() {
            self.say(Role::System, None, summary, at);
        } else {
            self.left_out.add(Omission::Summary, 1);
        }
    }
}

impl fmt::Display for Conversation {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let began = self.messages.iter().find_map(|message| message.at).map(|at| at.to_string()).unwrap_or_default();
        let opening = self.messages.iter().find(|message| message.role == Role::User).map(|message| &message.text);
        let title = self.title.as_ref().or(opening).map(|title| excerpt(title)).unwrap_or_default();
        let plural = if self.messages.len() == 1 { ' ' } else { 's' };
        write!(f, "{:>4}  {began:10.10}  {:>4} message{plural}  {title}", self.number, self.messages.len())
    }
}

/// A kind of thing in a log that is not imported.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, derive_more::Display)]
#[non_exhaustive]
pub enum Omission {
    /// Messages that were edited, regenerated or rewound away.
    #[display("messages that were replaced or rewound")]
    Abandoned,
    /// The messages of sub-agents. Their reports stay, as tool results.
    #[display("messages of sub-agents")]
    SideChain,
    /// The model's reasoning.
    #[display("pieces of reasoning")]
    Reasoning,
    /// What the application gave the model and hid from the user.
    #[display("pieces of hidden context")]
    Context,
    /// Summaries of messages that are imported in full.
    #[display("compaction summaries")]
    Summary,
    /// Lines that are no message, or that repeat one.
    #[display("lines that are no message or repeat one")]
    Bookkeeping,
    /// The middle of a message that exceeds [`Message::MAX_BYTES`].
    #[display("middles of messages that are too long")]
    TooLong,
    /// Half of a UTF-16 character, in whose place is U+FFFD.
    #[display("halves of characters")]
    HalfCharacter,
    /// A last line that was still being written.
    #[display("unfinished last lines")]
    Unfinished,
    /// The beginning of a fork, which its application keeps in the file that it was forked from.
    #[display("beginnings that are in another file")]
    OtherFile,
    /// A conversation in which nothing was said.
    #[display("empty conversations")]
    EmptyConversation,
}

/// How much of each [`Omission`] there was. It displays as a list.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct LeftOut(BTreeMap<Omission, usize>);

impl LeftOut {
    /// Whether everything is imported.
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// Each kind that occurred, with its count.
    pub fn counts(&self) -> impl Iterator<Item = (Omission, usize)> {
        self.0.iter().map(|(omission, count)| (*omission, *count))
    }

    /// Adds another's counts to these.
    pub fn merge(&mut self, other: &Self) {
        other.counts().for_each(|(omission, count)| self.add(omission, count));
    }

    pub(super) fn add(&mut self, omission: Omission, count: usize) {
        if count > 0 {
            *self.0.entry(omission).or_default() += count;
        }
    }
}

impl fmt::Display for LeftOut {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let kinds: Vec<_> = self.counts().map(|(omission, count)| format!("{omission} ({count})")).collect();
        f.write_str(&kinds.join(", "))
    }
}
