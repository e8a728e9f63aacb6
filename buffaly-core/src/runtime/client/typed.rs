//! Answers as typed values.

use schemars::JsonSchema;
use serde::de::DeserializeOwned;

use super::session::Session;
use crate::base::{Error, ErrorKind, Result, json, text};
use crate::plugin::tool;
use crate::record::Message;
use crate::record::entry::Origin;

/// How often the model may correct an answer.
const REPAIRS: u32 = 2;

impl dyn Session + '_ {
    /// Sends a message and gives the answer as a value. The model may use tools first.
    ///
    /// An answer that does not deserialise is sent back with the error, in a turn of its own, up to
    /// twice; after that the error is [`InvalidAnswer`](ErrorKind::InvalidAnswer). With a
    /// [key](Message::key), asking again after a crash repeats none of these turns.
    ///
    /// ```
    /// #[derive(serde::Deserialize, schemars::JsonSchema)]
    /// struct Triage {
    ///     urgent: bool,
    /// }
    ///
    /// # async fn demo(session: &dyn buffaly_core::Session) -> buffaly_core::Result<()> {
    /// let triage: Triage = session.ask("The site is down for everyone.").await?;
    /// # Ok(())
    /// # }
    /// ```
    pub async fn ask<T: DeserializeOwned + JsonSchema>(&self, message: impl Into<Message>) -> Result<T> {
        let mut message = message.into();
        message.options.output_schema = Some(tool::schema_of::<T>());
        let (context, options) = (message.context.clone(), message.options.clone());
        let (mut receipt, mut repairs) = (self.submit(message).await?, 0);
        loop {
            let answer = self.wait_unless_parked(&receipt).await?.text;
            let fault = match json::from_answer(&answer) {
                Ok(value) => return Ok(value),
                Err(fault) => text::shorten(&fault, 500),
            };
            let answer = text::shorten(&answer, 2000);
            if repairs == REPAIRS {
                let message = format!(
                    "session {} gave no valid answer in {} tries ({fault}). The last was: {answer}",
                    self.id(),
                    REPAIRS + 1
                );
                return Err(Error::new(ErrorKind::InvalidAnswer, message));
            }
            repairs += 1;
            // Other turns may have come between, so the repair quotes what it is about.
            let text = format!(
                "This answer of yours does not match its schema ({fault}). Give it again, corrected.\n\n{answer}"
            );
            let key = format!("repair-{:016x}", json::digest(&[receipt.id.as_str()]));
            let mut repair = Message::new(text).key(key).context(context.clone()).options(options.clone());
            (repair.origin, repair.options.tool_choice) = (Origin::Runtime, None);
            receipt = self.submit(repair).await?;
        }
    }
}
