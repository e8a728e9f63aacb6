//! What `useChat` posts.

use buffaly_core::{CallId, Decision};
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::{Value, value::RawValue};

use crate::{
    error::{ApiError, Result},
    extract::{Written, attachment, decode},
};

#[derive(Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub(super) struct ChatRequest {
    /// The chat, which names the session.
    pub(super) id: String,
    /// The client's messages. Only the one that the request is about is read: the history is the store's.
    #[serde(default)]
    #[schemars(with = "Vec<Value>")]
    messages: Vec<Box<RawValue>>,
    /// That one message, in place of them all.
    #[schemars(with = "Option<Value>")]
    message: Option<Box<RawValue>>,
    #[serde(default)]
    pub(super) trigger: Trigger,
    /// The user's message that was edited, or the assistant's whose approvals were answered.
    pub(super) message_id: Option<String>,
}

#[derive(Clone, Copy, Default, PartialEq, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub(super) enum Trigger {
    #[default]
    SubmitMessage,
    RegenerateMessage,
}

#[derive(Deserialize)]
pub(super) struct UiMessage {
    pub(super) id: String,
    pub(super) role: Role,
    pub(super) parts: Vec<UiPart>,
}

#[derive(Clone, Copy, PartialEq, Deserialize)]
#[serde(rename_all = "lowercase")]
pub(super) enum Role {
    System,
    User,
    Assistant,
}

/// The fields that matter here, of any kind of part.
#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct UiPart {
    #[serde(rename = "type")]
    pub(super) kind: String,
    text: Option<String>,
    url: Option<String>,
    filename: Option<String>,
    tool_call_id: Option<String>,
    state: Option<String>,
    approval: Option<Approval>,
}

#[derive(Deserialize)]
struct Approval {
    id: String,
    approved: Option<bool>,
    reason: Option<String>,
}

impl ChatRequest {
    /// The message that the request is about: the one that it names, or else the last.
    pub(super) fn message(&self) -> Result<UiMessage> {
        #[derive(Deserialize)]
        struct Named {
            id: String,
        }
        let all = || self.messages.iter().chain(&self.message).rev();
        let wanted = self.message_id.as_ref().filter(|_| self.trigger == Trigger::SubmitMessage);
        let named = wanted.and_then(|id| all().find(|message| decode(message).is_ok_and(|one: Named| one.id == *id)));
        decode(named.or(all().next()).ok_or_else(|| ApiError::invalid("the request has no message"))?)
    }

    /// The id of the message before the last, if the client's copy has a call without a result.
    pub(super) fn unfinished(&self) -> Option<String> {
        let message: UiMessage = decode(self.messages.iter().nth_back(1)?).ok()?;
        let is_unfinished = message.calls().any(|(_, state)| !is_final(state));
        is_unfinished.then_some(message.id)
    }
}

/// Whether a call in this state has its result.
pub(super) fn is_final(state: &str) -> bool {
    state.starts_with("output-")
}

impl UiMessage {
    pub(super) fn written(&self) -> Result<Written> {
        let of_kind = |kind| self.parts.iter().filter(move |part| part.kind == kind);
        let texts: Vec<_> = of_kind("text").filter_map(|part| part.text.clone()).collect();
        let files =
            of_kind("file").map(|part| attachment(part.url.as_deref().unwrap_or_default(), part.filename.as_deref()));
        Ok(Written::new(&texts, files.collect::<Result<_>>()?))
    }

    /// The id and the state of each call.
    pub(super) fn calls(&self) -> impl Iterator<Item = (&str, &str)> {
        self.parts.iter().filter_map(|part| part.tool_call_id.as_deref().zip(part.state.as_deref()))
    }

    pub(super) fn decisions(&self) -> Result<Vec<(CallId, Decision)>> {
        let answered = self.parts.iter().filter(|part| part.state.as_deref() == Some("approval-responded"));
        let decision = |Approval { id, approved, reason }: &Approval| {
            let unsaid = || ApiError::invalid(format!("the answer to the approval {id} lacks `approved`"));
            let decision = if approved.ok_or_else(unsaid)? { Decision::approve() } else { Decision::deny() };
            Ok((id.parse()?, reason.iter().fold(decision, Decision::because)))
        };
        answered.filter_map(|part| part.approval.as_ref()).map(decision).collect()
    }
}
