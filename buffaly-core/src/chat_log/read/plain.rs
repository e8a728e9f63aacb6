//! A log that is a list of messages, or several such lists in wrappers.

use super::fault::Fault;
use super::order::{Order, Written};
use super::records::{self, Place, Record};
use super::{Conversation, Log, message};

pub(super) fn read(text: &str) -> Result<Log, Fault> {
    let mut reader = Reader::default();
    records::for_each(text, |record, place| reader.take(record, place))?;
    let Reader { mut conversations, times, is_export, .. } = reader;
    let order = Order::proven_by(times.iter().flatten());
    for (message, written) in conversations.iter_mut().flat_map(|one| &mut one.messages).zip(&times) {
        message.at = written.as_ref().map(|written| order.settle(written)).transpose()?;
    }
    Ok(Log { is_paged: !is_export, ..Log::new(conversations) })
}

#[derive(Default)]
struct Reader {
    conversations: Vec<Conversation>,
    /// One for each message so far.
    times: Vec<Option<Written>>,
    /// Whether a list has wrappers in it, as an application's export of its conversations does.
    is_export: bool,
}

impl Reader {
    fn take(&mut self, record: &Record, place: Place) -> Result<(), Fault> {
        // A message whose role is its `author` or `type` may have a field such as `history`.
        let is_message = |_: &_| place == Place::Listed && message::read(record).is_ok();
        let Some(list) = record.wrapped_list()?.filter(|list| !is_message(list)) else { return self.add(record) };
        self.is_export |= place == Place::Listed;
        let (id, title) = (record.string(&["id", "uuid"]), record.string(&["title", "name"]));
        self.conversations.push(Conversation { id, title, ..Conversation::default() });
        record.system_prompt()?.iter().try_for_each(|prompt| self.add(prompt))?;
        list.for_each(|record| self.add(record))
    }

    fn add(&mut self, record: &Record) -> Result<(), Fault> {
        let (message, written) = message::read(record)?;
        self.times.push(written);
        match self.conversations.last_mut() {
            Some(last) => last.messages.push(message),
            None => self.conversations.push(Conversation { messages: vec![message], ..Conversation::default() }),
        }
        Ok(())
    }
}
