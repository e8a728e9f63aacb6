//! Entries about tool calls. A call's arguments are in the reply or the `call.nested` entry that made it.

use serde::{Deserialize, Serialize};

use crate::base::{Attachment, CallId, Timestamp, is_default};
use crate::record::{Coverage, Decision, Effect};

/// A call waits for a decision.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct ApprovalRequested {
    /// The call, whose id is also the approval's.
    pub call: CallId,
    /// The tool's name.
    pub tool: String,
    /// Why it must be approved.
    pub reason: String,
    /// Where the tool [acts](crate::tool::ToolSpec::place). The approval holds for no other place.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub place: Option<String>,
    /// When the call is closed as not run, if nobody has decided it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub deadline: Option<Timestamp>,
    /// What the call would do, as its tool [shows](crate::tool::Tool::preview) that.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub preview: Option<String>,
    /// What approving it [always](Decision::always) would cover, if that is on offer.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub coverage: Option<Coverage>,
    /// Whether the tool itself asked, after its start and before it did anything.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub(crate) by_tool: bool,
}

/// A call may start only after an earlier one of its reply, which itself waits.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct CallHeld {
    /// The call.
    pub call: CallId,
    /// The earlier call.
    pub behind: CallId,
}

/// A waiting call was approved or denied.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct ApprovalDecided {
    /// The call.
    pub call: CallId,
    /// What was decided, and by whom.
    pub decision: Decision,
}

/// A call needs no decision of its own, since a [standing approval](crate::StandingApproval) covers it.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct ApprovalCovered {
    /// The call.
    pub call: CallId,
    /// The standing approval.
    pub standing: CallId,
}

/// A [standing approval](crate::StandingApproval) was taken back.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct ApprovalRevoked {
    /// The standing approval.
    pub standing: CallId,
}

/// A tool made a call of its own. That goes on like any other, but its result is the tool's and not the model's.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct CallNested {
    /// The call that made it.
    pub outer: CallId,
    /// The new call.
    pub call: CallId,
    /// The tool's name.
    pub tool: String,
    /// Its arguments, a JSON object.
    pub arguments: serde_json::Value,
}

/// A tool is about to run. This is on disk before it does.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct CallStarted {
    /// The call.
    pub call: CallId,
    /// The tool's name.
    pub tool: String,
    /// What the tool declared at the time.
    pub effect: Effect,
}

/// A call waits, holding no task or lease.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct CallParked {
    /// The call.
    pub call: CallId,
    /// When the wait ends.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub deadline: Option<Timestamp>,
    /// What it waits for.
    #[serde(default, skip_serializing_if = "is_default")]
    pub awaited: Awaited,
}

/// What a parked call waits for.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, schemars::JsonSchema)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Awaited {
    /// The host, which completes it.
    #[default]
    Host,
    /// The answer of a child, or of a companion's source.
    Session,
    /// Its deadline: the agent sleeps.
    Time,
    /// Whoever sent the turn's message, and [offered the tool](crate::Message::tool). The host passes its result on.
    Sender,
}

/// A call got its one result.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct CallFinished {
    /// The call.
    pub call: CallId,
    /// The tool's name, as the model gave it.
    pub tool: String,
    /// How it went.
    pub status: CallStatus,
    /// What the model is shown.
    pub text: String,
    /// Present if `text` is only the head and tail. [`Timeline::output`](crate::Timeline::output) gives it all.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub whole: Option<ValueRef>,
    /// The images and documents that the tool gave.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub attachments: Vec<Attachment>,
    /// Whether it failed by a panic, which may have come after it took effect.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub panicked: bool,
    /// Of a call that may have taken effect. It outlasts a redaction of the arguments, so that a repeat is still caught.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) fingerprint: Option<u64>,
    /// The [versions](crate::tool::Versions) that the tool noted, each after a digest of its name.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub(crate) versions: Vec<(u64, u64)>,
}

/// Content that is stored apart from its entry.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct ValueRef {
    /// The name of its value in the store.
    pub value: String,
    /// Its size.
    pub bytes: u64,
}

/// How a call went.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, schemars::JsonSchema)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum CallStatus {
    /// The tool gave a result.
    Succeeded,
    /// The tool gave an error, refused its arguments or panicked.
    Failed,
    /// Not run: there is no such tool, or the arguments were malformed or cut off.
    Invalid,
    /// Not run: a policy or a person said no.
    Denied,
    /// Not run: it repeats earlier calls without progress.
    Repeated,
    /// Not run: the turn ended first, or the reply had too many calls.
    NotRun,
    /// It started and ran out of time, so it may have taken effect.
    TimedOut,
    /// It started, and its end was never seen or its tool could not tell, so it may have taken effect.
    Unknown,
}

impl CallStatus {
    pub(crate) fn is_uncertain(self) -> bool {
        matches!(self, Self::TimedOut | Self::Unknown)
    }
}
