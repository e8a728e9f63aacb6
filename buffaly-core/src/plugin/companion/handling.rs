//! What a companion makes of an event.

use serde_json::Value;

use crate::base::{Error, Result, json};
use crate::model::RequestOptions;
use crate::record::{Finding, Message, Review};

/// What a handler decides about one event.
#[derive(Clone, Debug, PartialEq)]
pub struct Handling(pub(crate) Handled);

#[derive(Clone, Debug, PartialEq)]
pub(crate) enum Handled {
    Record(Review, Option<String>),
    Ask(String, Box<RequestOptions>),
    /// A tool and its arguments.
    Call(String, Value),
}

impl Handling {
    /// Passes the event over, with no call to a model.
    pub fn decline(reason: impl Into<String>) -> Self {
        Self::record(Review::of(Finding::Declined).note(reason))
    }

    /// Records a review, with no call to a model.
    pub fn record(review: Review) -> Self {
        Self(Handled::Record(review, None))
    }

    /// Records that the review failed.
    pub fn fail(reason: &str) -> Self {
        Self::record(Review::failed(reason))
    }

    /// Records a review, and sends the source guidance.
    pub fn guide(review: Review, guidance: impl Into<String>) -> Self {
        Self(Handled::Record(review, Some(guidance.into())))
    }

    /// Starts a turn of the companion with this message. Its tools can then [guide](crate::tool::ToolOutput::guide)
    /// the source and [record](crate::tool::ToolOutput::review) the review. After the steps of an
    /// [`Interview`](super::Interview), it leaves the rest of their turn to the model.
    pub fn ask(message: impl Into<String>) -> Self {
        Self(Handled::Ask(message.into(), Box::default()))
    }

    /// The review that it records, unless it asks the model.
    pub fn review(&self) -> Option<&Review> {
        if let Handled::Record(review, _) = &self.0 { Some(review) } else { None }
    }

    /// The guidance that it sends.
    pub fn guidance(&self) -> Option<&str> {
        if let Handled::Record(_, guidance) = &self.0 { guidance.as_deref() } else { None }
    }

    /// The message that it [asks](Self::ask) the model.
    pub fn question(&self) -> Option<&str> {
        if let Handled::Ask(message, _) = &self.0 { Some(message) } else { None }
    }

    pub(crate) fn check(&self) -> Result<()> {
        match &self.0 {
            Handled::Ask(text, options) => Message::new(text).check().and(options.check()),
            Handled::Call(_, arguments) if arguments.is_object() && !json::is_unstorable(arguments) => Ok(()),
            Handled::Call(tool, _) => Err(Error::invalid(format!(
                "the arguments for {tool} must be a JSON object, and not one that {}",
                json::UNSTORABLE
            ))),
            Handled::Record(review, guidance) => {
                guidance.iter().try_for_each(|text| Message::new(text).check()).and(review.check())
            }
        }
    }
}
