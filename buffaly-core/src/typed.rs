//! Answers as typed values.

use schemars::JsonSchema;
use serde::de::DeserializeOwned;

use crate::{Error, ErrorKind, Message, Result, Session, entry::Origin, json, text, tool};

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
            let answer = self.wait(&receipt).await?.text;
            let fault = match parse(&answer) {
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

/// Reads the answer as JSON, or else the one part of it that a model has fenced or set in prose.
pub(crate) fn parse<T: DeserializeOwned>(answer: &str) -> Result<T, String> {
    let fenced = answer
        .split_once("```")
        .and_then(|(_, rest)| rest.rsplit_once("```"))
        .map(|(inner, _)| inner.trim_start_matches("json").trim_start_matches("JSON"));
    let bracketed =
        answer.find(['{', '[']).zip(answer.rfind(['}', ']'])).and_then(|(first, last)| answer.get(first..=last));
    let value = [Some(answer), fenced, bracketed]
        .into_iter()
        .flatten()
        .find_map(|text| serde_json::from_str::<serde_json::Value>(text).ok());
    serde_path_to_error::deserialize(value.ok_or("it is not JSON")?).map_err(|error| error.to_string())
}
