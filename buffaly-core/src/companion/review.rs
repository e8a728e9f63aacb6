//! What a companion makes of an event.

use std::fmt;

use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::{Error, Message, Result, json, model::RequestOptions};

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

/// What a ledger says about one event.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Review {
    /// The conclusion.
    pub finding: Finding,
    /// The reason, for a person.
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub note: String,
    /// Anything else that the companion keeps.
    #[serde(default, skip_serializing_if = "Value::is_null")]
    pub details: Value,
}

impl Eq for Review {}

/// The conclusion of a [`Review`].
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Finding {
    /// The companion's own word for it.
    Verdict(String),
    /// The companion's model looked, and recorded no verdict. The note is the start of its last reply.
    Seen,
    /// The handler passed the event over.
    Declined,
    /// The handler or the companion's turn failed, its model was cut off, or a critic's gave no verdict.
    Failed,
}

impl Review {
    /// The most that a review takes as JSON, in bytes.
    pub const MAX_BYTES: usize = 64 << 10;

    /// A review with this verdict, such as `approved`.
    pub fn new(verdict: impl Into<String>) -> Self {
        Self::of(Finding::Verdict(verdict.into()))
    }

    /// The companion's own word for its finding, if it gave one.
    pub fn verdict(&self) -> Option<&str> {
        if let Finding::Verdict(verdict) = &self.finding { Some(verdict) } else { None }
    }

    /// Gives the reason.
    #[must_use]
    pub fn note(mut self, note: impl Into<String>) -> Self {
        self.note = note.into();
        self
    }

    /// Adds data of the companion's own.
    #[must_use]
    pub fn details(mut self, details: Value) -> Self {
        self.details = details;
        self
    }

    pub(crate) fn of(finding: Finding) -> Self {
        Self { finding, note: String::new(), details: Value::Null }
    }

    pub(crate) fn failed(reason: &str) -> Self {
        Self::of(Finding::Failed).note(crate::text::shorten(reason, 8 << 10))
    }

    pub(crate) fn check(&self) -> Result<()> {
        if json::is_unstorable(&self.details) || json::to_text(self).len() > Self::MAX_BYTES {
            let (bytes, fault) = (Self::MAX_BYTES, json::UNSTORABLE);
            return Err(Error::invalid(format!("the review is over the limit of {bytes} bytes, or {fault}")));
        }
        Ok(())
    }
}

impl fmt::Display for Finding {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Verdict(verdict) => f.pad(verdict),
            other => f.pad(&json::word(other)),
        }
    }
}
