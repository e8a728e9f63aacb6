//! Conversations from elsewhere, for [`Session::import`](crate::Session::import).
//!
//! ```
//! use buffaly_core::chat_log::{self, Role};
//!
//! let log = br#"
//! {"role": "Human", "content": "Where is order 1042?", "timestamp": "5 March 2024, 2:30 pm"}
//! {"role": "AI", "content": [{"type": "text", "text": "Here:"}, {"type": "image"}]}
//! "#;
//! let messages = chat_log::parse(log)?;
//!
//! assert_eq!(messages[0].role, Role::User);
//! assert_eq!(messages[1].text, "Here:\n[image]");
//! # Ok::<(), buffaly_core::Error>(())
//! ```

mod content;
mod date;
mod encoding;
mod fault;
mod message;
mod order;
mod records;

use fault::Fault;

use crate::base::Result;
pub use crate::record::{LoggedMessage, Role};

/// Reads a chat log: JSON Lines or a JSON array of `{role, content, timestamp?}`, or such an array
/// wrapped as `{"messages": [...]}`, in UTF-8 or UTF-16.
///
/// Each message of the file gives one, in the file's order and with its text verbatim. What is not
/// text becomes a mention such as `[image]`. Keys and roles may have any case and their usual
/// synonyms. A time without a zone is in UTC.
///
/// # Errors
///
/// [`Invalid`](crate::ErrorKind::Invalid), naming a line and its fix, if any part of the file cannot
/// be read, if it has no messages, or if one exceeds [`Message::MAX_BYTES`](crate::Message::MAX_BYTES).
/// A date such as `01/02/2024` is refused unless other dates of the file prove which number is the day.
pub fn parse(bytes: &[u8]) -> Result<Vec<LoggedMessage>> {
    let text = encoding::decode(bytes)?;
    read(&text).map_err(|fault| fault.into_error(&text))
}

fn read(text: &str) -> Result<Vec<LoggedMessage>, Fault> {
    let mut drafts = Vec::new();
    records::for_each(text, |record| message::read(record).map(|draft| drafts.push(draft)))?;
    if drafts.is_empty() {
        return Err(Fault::new(0, format!("there are no messages. {}", records::SHAPE)));
    }
    let order = order::Order::proven_by(drafts.iter().filter_map(|(_, written)| written.as_ref()));
    let settle = |(message, written): (_, Option<_>)| {
        Ok(LoggedMessage { at: written.map(|written| order.settle(&written)).transpose()?, ..message })
    };
    drafts.into_iter().map(settle).collect()
}
