//! What a companion's ledger says about an event.

use std::fmt;

use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::base::{Error, Result, json, text};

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
        Self::of(Finding::Failed).note(text::shorten(reason, 8 << 10))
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
