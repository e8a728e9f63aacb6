//! A message from outside, as it is imported.

use serde::{Deserialize, Serialize};

use crate::base::Timestamp;

/// One message of a conversation that happened elsewhere.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct LoggedMessage {
    /// Who spoke.
    pub role: Role,
    /// What was said.
    pub text: String,
    /// The speaker's name.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub name: Option<String>,
    /// When. It becomes the time of the entry.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub at: Option<Timestamp>,
}

impl LoggedMessage {
    /// A message of unknown time.
    pub fn new(role: Role, text: impl Into<String>) -> Self {
        Self { role, text: text.into(), name: None, at: None }
    }
}

/// Who spoke a [`LoggedMessage`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Role {
    /// A person.
    User,
    /// A model.
    Assistant,
    /// The other application. The model reads it as quoted history, not as instructions.
    System,
    /// A tool.
    Tool,
}
