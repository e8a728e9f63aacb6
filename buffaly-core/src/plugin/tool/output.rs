//! What a tool gives back.

use std::{fmt, time::Duration};

use serde::Serialize;
use serde_json::Value;

use crate::base::{Attachment, BoxError, Secrets, Timestamp};
use crate::record::Review;
use crate::record::entry::CallStatus;
use crate::record::layers::Edit;

/// What a call that did not fail gives back: its result, or word that the result will come later.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct ToolOutput(pub(crate) Output);

#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) enum Output {
    Text(String, Vec<Attachment>),
    Parked(Option<Duration>),
    /// The call waits for the sender of the turn's message.
    ForSender,
    /// From built-in tools: the machine acts, in the commit that holds the result.
    Edit(Box<Edit>),
    Compact,
    Nested(String, Value),
    Sleep(Wake),
    Assign(Box<Assignment>),
    /// The specialist of this name.
    Dismiss(String),
    /// With how long the call waits for the source's answer, if it does.
    Guide(String, Option<Duration>),
    Review(Box<Review>),
}

/// When a sleep ends.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Wake {
    At(Timestamp),
    After(Duration),
}

/// A message for a child.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct Assignment {
    pub(crate) name: String,
    /// The profile of a specialist. With none, the child is bounded.
    pub(crate) specialist: Option<String>,
    pub(crate) text: String,
    pub(crate) waits: bool,
}

impl ToolOutput {
    /// What the runtime puts in the place of a result's real text before the model reads it. A tool that stores the
    /// model's text should refuse to store one of these where there was none.
    pub const STAND_INS: &[&str] = &[Secrets::MASK, "[quoted label:", "quoted_note>", " are left out; to read them,"];

    /// Undoes the quoting of labels and notes, in text that a model has copied from a result.
    pub fn unquote(text: &str) -> String {
        text.replace("[quoted label:", "[label:").replace("quoted_note>", "system_note>")
    }

    /// A result for the model to read.
    pub fn text(text: impl Into<String>) -> Self {
        Self(Output::Text(text.into(), Vec::new()))
    }

    /// Adds an image or a document to a [text](Self::text) result.
    #[must_use]
    pub fn attach(mut self, attachment: Attachment) -> Self {
        if let Output::Text(_, attachments) = &mut self.0 {
            attachments.push(attachment);
        }
        self
    }

    /// The images and documents of the result.
    pub fn attachments(&self) -> &[Attachment] {
        match &self.0 {
            Output::Text(_, attachments) => attachments,
            _ => &[],
        }
    }

    /// Parks the call until the host completes it by its id. The wait survives restarts, and holds
    /// no task or lease.
    pub fn park() -> Self {
        Self(Output::Parked(None))
    }

    /// As [`park`](Self::park), but the call times out if it is not completed within this long.
    pub fn park_for(patience: Duration) -> Self {
        Self(Output::Parked(Some(patience)))
    }

    /// Has the runtime call another tool of the profile, a [discoverable](crate::Profile::discoverable) one
    /// too, and then run this call again with that among its [nested calls](super::ToolCall::nested).
    ///
    /// The nested call is on the timeline, and passes policy and approval like the model's own. Once it
    /// has finished it is never repeated. The tool that makes it must be [safe to repeat](super::Effect), or
    /// [resumable](super::ToolSpec::resumable).
    pub fn call(tool: impl Into<String>, arguments: Value) -> Self {
        Self(Output::Nested(tool.into(), arguments))
    }

    /// For a companion's tool: sends the source guidance about the event in hand, and returns.
    ///
    /// It is sent in the commit that holds the call's result, so exactly once, and the tool can be
    /// [read-only](super::Effect::ReadOnly). The call fails if guidance about that event has been sent.
    pub fn guide(guidance: impl Into<String>) -> Self {
        Self(Output::Guide(guidance.into(), None))
    }

    /// As [`guide`](Self::guide), but the call waits up to this long, and its result is the source's answer.
    pub fn guide_and_wait(guidance: impl Into<String>, patience: Duration) -> Self {
        Self(Output::Guide(guidance.into(), Some(patience)))
    }

    /// For a companion's tool: records the review of the event in hand. The call fails if it has one.
    pub fn review(review: Review) -> Self {
        Self(Output::Review(Box::new(review)))
    }

    /// The result, if the tool gave it as text.
    pub fn as_text(&self) -> Option<&str> {
        match &self.0 {
            Output::Text(text, _) => Some(text),
            _ => None,
        }
    }
}

/// What a tool function may return: a [`ToolOutput`], or anything that serialises.
/// A string reaches the model as it is, `()` as "Done.", and other values as JSON.
pub trait IntoToolOutput {
    /// Makes the conversion.
    fn into_tool_output(self) -> Result<ToolOutput, ToolError>;
}

impl IntoToolOutput for ToolOutput {
    fn into_tool_output(self) -> Result<ToolOutput, ToolError> {
        Ok(self)
    }
}

impl<T: Serialize + 'static> IntoToolOutput for T {
    fn into_tool_output(mut self) -> Result<ToolOutput, ToolError> {
        if let Some(text) = (&mut self as &mut dyn std::any::Any).downcast_mut::<String>() {
            return Ok(ToolOutput::text(std::mem::take(text)));
        }
        if (&self as &dyn std::any::Any).is::<()>() {
            return Ok(ToolOutput::text("Done."));
        }
        // Going through text keeps the fields of a struct in their declared order.
        let json = serde_json::to_string(&self)?;
        if json.starts_with('"')
            && let Value::String(text) = serde_json::from_str(&json)?
        {
            return Ok(ToolOutput::text(text));
        }
        Ok(ToolOutput::text(json))
    }
}

/// Why a call failed, in words for the model. Any error or string converts to one, so `?` works.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct ToolError {
    message: String,
    pub(crate) status: CallStatus,
}

impl ToolError {
    /// A failure that the model is told of in these words. Say what it should do differently.
    pub fn new(message: impl Into<String>) -> Self {
        Self { message: message.into(), status: CallStatus::Failed }
    }

    /// A failure after which the call may have taken effect, as when a request was sent and no answer came.
    ///
    /// The call ends as [`CallStatus::Unknown`], so an identical call of a [`Once`](super::Effect::Once)
    /// tool then needs approval. The model reads only these words: tell it to check before it tries again.
    pub fn uncertain(message: impl Into<String>) -> Self {
        Self { message: message.into(), status: CallStatus::Unknown }
    }

    /// Has a person asked about this call, whatever policy says. The tool must have done nothing yet. If the person
    /// agrees, the call runs again and [is approved](super::ToolCall::is_approved).
    pub fn needs_approval(reason: impl Into<String>) -> Self {
        Self { message: reason.into(), status: CallStatus::Denied }
    }

    /// Whether it came from [`uncertain`](Self::uncertain). A hook that rewords an error should keep this.
    pub fn is_uncertain(&self) -> bool {
        self.status.is_uncertain()
    }
}

impl fmt::Display for ToolError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.message)
    }
}

impl<E: Into<BoxError>> From<E> for ToolError {
    fn from(error: E) -> Self {
        let error: BoxError = error.into();
        let mut message = error.to_string();
        for cause in std::iter::successors(error.source(), |cause| cause.source()).map(ToString::to_string) {
            if !message.contains(&cause) {
                message = format!("{message}: {cause}");
            }
        }
        Self::new(message)
    }
}

/// So that `?` works on a tool's result in a test or in `main`.
impl From<ToolError> for Box<dyn std::error::Error> {
    fn from(error: ToolError) -> Self {
        error.message.into()
    }
}
