//! Telling which application wrote a log, and reading it.

mod chatgpt;
mod claude_code;
mod codex;
mod content;
mod conversation;
mod date;
mod download;
mod encoding;
mod fault;
mod log;
mod message;
mod order;
mod plain;
mod records;
mod transcript;

pub use conversation::{Conversation, LeftOut, Omission};
use fault::Fault;
pub use log::Log;
use records::Record;

use crate::base::Result;
use crate::record::LoggedMessage;

/// Reads the messages of a log that holds one conversation. [`Log`] also tells what was left out, and reads an export
/// of many.
///
/// A plain log is JSON Lines or a JSON array of `{role, content, timestamp?}`, or such an array
/// wrapped as `{"messages": [...]}`, in UTF-8 or UTF-16. Each of its messages gives one, in the file's order and with
/// its text verbatim. What is not text becomes a mention such as `[image]`. Keys and roles may have any case and their
/// usual synonyms. A time without a zone is in UTC.
///
/// ```
/// use buffaly_core::chat_log::{self, Role};
///
/// let log = br#"
/// {"role": "Human", "content": "Where is order 1042?", "timestamp": "5 March 2024, 2:30 pm"}
/// {"role": "AI", "content": [{"type": "text", "text": "Here:"}, {"type": "image"}]}
/// "#;
/// let messages = chat_log::parse(log)?;
///
/// assert_eq!(messages[0].role, Role::User);
/// assert_eq!(messages[1].text, "Here:\n[image]");
/// # Ok::<(), buffaly_core::Error>(())
/// ```
///
/// # Errors
///
/// Those of [`Log::parse`] and [`Log::single`].
pub fn parse(bytes: &[u8]) -> Result<Vec<LoggedMessage>> {
    Ok(Log::parse(bytes)?.single()?.messages)
}

enum Format {
    Plain,
    ChatGpt,
    ClaudeCode,
    Codex,
}

impl Format {
    /// What an object proves about its file. A transcript may begin with lines that prove nothing.
    fn of(record: &Record) -> Option<Self> {
        // A plain message may have fields of any name beside its own.
        let is_no_message = || message::read(record).is_err();
        let is_rollout = record.has(&["recordtype"]) || record.has(&["type"]) && record.has_object("payload");
        if record.names_a_speaker() {
            Some(Self::Plain)
        } else if record.has_object("mapping") && is_no_message() {
            Some(Self::ChatGpt)
        } else if is_rollout && is_no_message() {
            Some(Self::Codex)
        } else if record.has(&["type"]) && record.has_object("message") && record.has(&["parentuuid", "sessionid"]) {
            Some(Self::ClaudeCode)
        } else {
            None
        }
    }
}

fn read(bytes: &[u8]) -> Result<Log> {
    let text = encoding::decode(bytes)?;
    if text.trim_start().starts_with('<') {
        let problem = "the file is a web page. Of ChatGPT's export, give conversations.json or the whole download";
        return Err(Fault::new(0, problem).into_error(""));
    }
    let log = match records::find(&text, Format::of).unwrap_or(Format::Plain) {
        Format::Plain => plain::read(&text),
        Format::ChatGpt => chatgpt::read(&text).map(Log::new),
        Format::ClaudeCode => transcript::read::<claude_code::Reader>(&text).map(Log::new),
        Format::Codex => transcript::read::<codex::Reader>(&text).map(Log::new),
    };
    log.map_err(|fault: Fault| fault.into_error(&text))
}
