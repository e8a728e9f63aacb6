//! What a tool declares about itself.

use std::time::Duration;

use crate::model::ToolDefinition;
use crate::record::{Coverage, Effect};

/// A tool's definition for the model, and the rules for running it.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct ToolSpec {
    /// What the model sees.
    pub definition: ToolDefinition,
    /// Whether a call may run twice.
    pub effect: Effect,
    /// How long a call may run. `None` leaves it to the profile's limits.
    pub timeout: Option<Duration>,
    /// Whether a call waits for approval unless a policy says otherwise.
    pub needs_approval: bool,
    /// How long a call waits for approval before it is closed as not run. `None` leaves it to the profile's limits.
    pub approval_timeout: Option<Duration>,
    /// Which later calls are covered when a person approves one [always](crate::Decision::always).
    pub coverage: Coverage,
    /// Whether the tool is meant to be called again and again, so that repeats are not a loop.
    pub polling: bool,
    /// Whether its calls neither affect nor depend on the other calls of a reply, and so run beside them.
    pub independent: bool,
    /// Whether a call that runs again after a [nested one](super::ToolOutput::call) goes on from there, so that it can make
    /// those although it is not safe to repeat. A crash in any of its runs still leaves its outcome unknown.
    pub resumable: bool,
    /// Where its calls act, such as a folder. An approval shows this, and holds for no other place.
    pub place: Option<String>,
    /// Words, or starts of words, in lower case. If the tool is [unlisted](crate::Profile::discoverable), a message that
    /// has one comes with an offer of it.
    pub cues: Vec<String>,
    /// What a small model is shown of its use.
    pub examples: Vec<super::Example>,
}

impl ToolSpec {
    /// A tool that is not safe to repeat and needs no approval.
    pub fn new(definition: ToolDefinition) -> Self {
        let (effect, timeout, needs_approval, approval_timeout, polling, independent, place, cues, examples) =
            Default::default();
        Self {
            definition,
            effect,
            timeout,
            needs_approval,
            approval_timeout,
            coverage: Coverage::SameArguments,
            polling,
            independent,
            resumable: false,
            place,
            cues,
            examples,
        }
    }

    /// The name that the model calls it by.
    pub fn name(&self) -> &str {
        &self.definition.name
    }
}
