//! What is recorded about a call beside its arguments and its result.

use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::Message;
use crate::base::{CallId, Error, Result, json};

/// What a call does to the world, which decides whether it runs again after a crash.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Effect {
    /// It changes nothing, so it runs again.
    ReadOnly,
    /// A second run with the same [call id](crate::tool::ToolCall::id) changes nothing more, so it runs again.
    Idempotent,
    /// It never runs again: the model is told that the outcome is unknown.
    #[default]
    Once,
}

impl Effect {
    pub(crate) fn is_repeatable(self) -> bool {
        self != Self::Once
    }
}

/// A person's answer to a call that waits for approval.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Decision {
    /// Whether the call may run.
    pub approved: bool,
    /// Why. The model reads it after a denial.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub reason: Option<String>,
    /// Who decided, in the host's terms.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub by: Option<String>,
    /// What the call runs with, in place of the model's arguments.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub arguments: Option<Value>,
    /// Whether the approval holds for the rest of the session.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub always: bool,
}

impl Decision {
    /// The call may run.
    pub fn approve() -> Self {
        Self { approved: true, reason: None, by: None, arguments: None, always: false }
    }

    /// The call may not run.
    pub fn deny() -> Self {
        Self { approved: false, ..Self::approve() }
    }

    /// Says why.
    #[must_use]
    pub fn because(mut self, reason: impl Into<String>) -> Self {
        self.reason = Some(reason.into());
        self
    }

    /// Says who decided.
    #[must_use]
    pub fn by(mut self, user: impl Into<String>) -> Self {
        self.by = Some(user.into());
        self
    }

    /// Approves the call with this JSON object in place of its arguments. Policy judges the new ones, and the model
    /// reads of the change with the result.
    #[must_use]
    pub fn with_arguments(mut self, arguments: Value) -> Self {
        self.arguments = Some(arguments);
        self
    }

    /// Makes the approval hold for the rest of the session, for the calls that the waiting call's
    /// [`always`](crate::WaitingCall::always) names. It is refused for a call that has none.
    #[must_use]
    pub fn always(mut self) -> Self {
        self.always = true;
        self
    }

    pub(crate) fn check(&self) -> Result<()> {
        for (what, size, limit) in [
            ("the decision has", json::size(&(&self.reason, &self.by)), Message::MAX_CONTEXT_BYTES),
            ("the edited arguments have", json::size(&self.arguments), Message::MAX_BYTES),
        ] {
            if size > limit {
                return Err(Error::invalid(format!("{what} {size} bytes; the limit is {limit}")));
            }
        }
        match &self.arguments {
            _ if self.always && !self.approved => Err(Error::invalid("a denial cannot be for always")),
            Some(_) if self.always => Err(Error::invalid("an approval with edited arguments cannot be for always")),
            Some(_) if !self.approved => Err(Error::invalid("a denial cannot have edited arguments")),
            Some(edited) if !edited.is_object() => Err(Error::invalid("the edited arguments must be a JSON object")),
            Some(edited) if json::is_unstorable(edited) => {
                Err(Error::invalid(format!("the object of edited arguments {}", json::UNSTORABLE)))
            }
            _ => Ok(()),
        }
    }
}

/// A call that may or may not have taken effect.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct Uncertain {
    pub(crate) call: CallId,
    pub(crate) tool: String,
    pub(crate) fingerprint: u64,
}

/// What a parent and a child tell each other of such calls. It is stored, so its JSON form never changes.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub(crate) struct UncertainCalls {
    pub(crate) raised: Vec<Uncertain>,
    /// The fingerprints of those that have been approved and run again.
    pub(crate) settled: Vec<u64>,
}
