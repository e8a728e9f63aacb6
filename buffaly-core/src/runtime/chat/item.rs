//! What a transcript is made of.

use schemars::JsonSchema;
use serde::Serialize;
use serde_json::Value;

use crate::base::{Attachment, CallId, InputId, Seq, SessionKey, Timestamp, TurnKey};
use crate::model::Citation;
use crate::plugin::WaitingCall;
use crate::record::Receipt;
use crate::record::entry::{Awaited, CallStatus, Failure, Input, Origin, Outcome};

/// One thing that a person sees. It serialises as one flat object, whose `type` names its content.
#[derive(Clone, Debug, PartialEq, Serialize, JsonSchema)]
#[non_exhaustive]
pub struct Item {
    /// The position of the entry that made it. A reply shares that with its calls.
    pub seq: Seq,
    /// The turn that it belongs to.
    pub turn: Option<TurnKey>,
    /// When it was made.
    pub at: Timestamp,
    /// What it is.
    #[serde(flatten)]
    pub content: Content,
}

impl Item {
    /// For a message, what [`follow`](crate::Session::follow) takes.
    pub fn receipt(&self) -> Option<Receipt> {
        let Content::Message { id: Some(id), .. } = &self.content else { return None };
        Some(Receipt { id: id.clone(), after: Seq(self.seq.0.saturating_sub(1)) })
    }
}

/// What an item is.
#[derive(Clone, Debug, PartialEq, Serialize, JsonSchema)]
#[serde(tag = "type", rename_all = "snake_case")]
#[non_exhaustive]
pub enum Content {
    /// A message to the agent.
    #[non_exhaustive]
    Message {
        /// Its id, which stays the same when it is regenerated or edited. An imported message has none.
        id: Option<InputId>,
        /// Where it came from.
        origin: Origin,
        /// Who sent it, in the host's terms.
        user: Option<String>,
        /// Its text. That of the runtime's own instructions is left out.
        text: String,
        /// Its images and documents.
        attachments: Vec<Attachment>,
    },
    /// One reply of the model. Its calls follow as items of their own.
    #[non_exhaustive]
    Reply {
        /// What it said, which may be nothing.
        text: String,
        /// Its reasoning, as far as the model shows that.
        reasoning: String,
        /// The web pages that it cites.
        #[serde(default, skip_serializing_if = "Vec::is_empty")]
        citations: Vec<Citation>,
    },
    /// A call, with what has come of it.
    Call(Call),
    /// The end of a turn.
    End(End),
}

impl Content {
    pub(super) fn message(input: &Input) -> Self {
        let is_instruction = matches!(input.origin, Origin::Runtime | Origin::Intervention(_) | Origin::Source { .. });
        Self::Message {
            id: Some(input.first_id().clone()),
            origin: input.origin.clone(),
            user: input.context.user.clone(),
            text: if is_instruction { String::new() } else { input.text.clone() },
            attachments: input.attachments.clone(),
        }
    }
}

/// A call of the session, or one further down its team that has needed approval.
#[derive(Clone, Debug, PartialEq, Serialize, JsonSchema)]
#[non_exhaustive]
pub struct Call {
    /// The call, by which it is [decided](crate::Session::decide) or [completed](crate::Session::complete).
    pub id: CallId,
    /// The child that made it, unless the session itself did.
    pub child: Option<SessionKey>,
    /// The call that made it, if no model did.
    pub outer: Option<CallId>,
    /// The tool's name.
    pub tool: String,
    /// Its arguments, as its approver edited them.
    pub arguments: Value,
    /// How far it has come.
    #[serde(flatten)]
    pub state: CallState,
}

impl Call {
    /// Whether it has its result.
    pub fn is_finished(&self) -> bool {
        matches!(self.state, CallState::Finished { .. })
    }

    /// Whether it waits for approval, or for the result of a [sender's tool](crate::Message::tool).
    pub fn needs_a_person(&self) -> bool {
        matches!(self.state, CallState::NeedsApproval { .. } | CallState::Parked { awaited: Awaited::Sender })
    }

    /// One of the approvals in the status of the session `own`.
    pub(super) fn waiting(call: WaitingCall, own: &SessionKey) -> Self {
        let WaitingCall { id, session, tool, arguments, reason, deadline, preview, always, .. } = call;
        let state = CallState::NeedsApproval { reason: reason.unwrap_or_default(), deadline, preview, always };
        Self { id, child: Some(session).filter(|session| session != own), outer: None, tool, arguments, state }
    }
}

/// How far a call has come.
#[derive(Clone, Debug, PartialEq, Serialize, JsonSchema)]
#[serde(tag = "state", rename_all = "snake_case")]
#[non_exhaustive]
pub enum CallState {
    /// It has not started.
    Pending,
    /// It starts after an earlier call of its reply, which itself waits.
    #[non_exhaustive]
    Held {
        /// That call.
        behind: CallId,
    },
    /// It waits for a decision.
    #[non_exhaustive]
    NeedsApproval {
        /// Why.
        reason: String,
        /// When it is closed as not run.
        deadline: Option<Timestamp>,
        /// What it would do, as its tool [shows](crate::tool::Tool::preview) that.
        preview: Option<String>,
        /// What approving it [always](crate::Decision::always) would cover, if that is on offer.
        always: Option<String>,
    },
    /// Its tool runs.
    Running,
    /// It has started, and waits.
    #[non_exhaustive]
    Parked {
        /// For what.
        awaited: Awaited,
    },
    /// It has its result.
    #[non_exhaustive]
    Finished {
        /// How it went.
        status: CallStatus,
        /// What the model was shown.
        result: String,
    },
}

/// Why nothing more happens, for good or until a person acts.
#[derive(Clone, Debug, PartialEq, Serialize, JsonSchema)]
#[serde(tag = "outcome", rename_all = "snake_case")]
#[non_exhaustive]
pub enum End {
    /// The model gave its answer.
    Answered,
    /// The turn goes on once these calls have been decided or completed. A transcript has no such end.
    Waiting {
        /// At least one call, each of which [needs a person](Call::needs_a_person).
        calls: Vec<Call>,
    },
    /// Stop or Kill ended the turn, or Stop holds the message in the queue.
    Stopped,
    /// The turn failed, the message was withdrawn, or it waits in a session that is halted.
    Failed {
        /// Why. Its message is written for operators.
        failure: Failure,
    },
}

impl From<&Outcome> for End {
    fn from(outcome: &Outcome) -> Self {
        match outcome {
            Outcome::Answered => Self::Answered,
            Outcome::Stopped | Outcome::Killed => Self::Stopped,
            Outcome::Failed(failure) => Self::Failed { failure: failure.clone() },
        }
    }
}
