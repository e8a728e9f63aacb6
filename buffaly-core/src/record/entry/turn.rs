//! Entries about turns: their input, the model's replies, and how they end.

use std::borrow::Cow;

use serde::{Deserialize, Serialize};

use super::Failure;
use crate::base::{Attachment, CallId, InputId, Seq, SessionKey, Timestamp, TurnKey, UtcOffset, is_default};
use crate::model::{Block, CallBlock, Citation, Finish, RequestOptions, ToolDefinition, Usage};
use crate::record::{ContextItem, Delivery, Intervention, MessageContext, UncertainCalls};

/// A message that a session accepted.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Input {
    /// Its id.
    pub id: InputId,
    /// Its text.
    pub text: String,
    /// Its images and documents.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub attachments: Vec<Attachment>,
    /// Where it came from.
    pub origin: Origin,
    /// When it reaches the model.
    #[serde(default, skip_serializing_if = "is_default")]
    pub delivery: Delivery,
    /// The sender's facts for tools, policy and hooks.
    #[serde(default, skip_serializing_if = "is_default")]
    pub context: MessageContext,
    /// The sender's request options.
    #[serde(default, skip_serializing_if = "is_default")]
    pub options: RequestOptions,
    /// The tools that the sender runs, for the turn that the message begins.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub tools: Vec<ToolDefinition>,
    /// What the model reads after the text, and a transcript leaves out.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub notes: Vec<String>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) replaces: Option<Replaced>,
    /// How many messages between sessions have led to it since one from the host or a schedule.
    #[serde(default, skip_serializing_if = "is_default")]
    pub hops: u32,
    /// The other contexts of the turn that sent it.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub(crate) steering: Vec<MessageContext>,
    /// The sender's call that is owed the answer.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) answers: Option<CallId>,
    #[serde(rename = "doubts", default, skip_serializing_if = "is_default")]
    pub(crate) uncertain: UncertainCalls,
    /// The zone in which the model is told the entry's time. With none, it is not told.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) utc_offset: Option<UtcOffset>,
}

/// The first version of a message that has been regenerated or edited.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct Replaced {
    pub(crate) id: InputId,
    pub(crate) entry: Seq,
}

impl Input {
    /// The id by which people know it, which all versions of a message share.
    pub(crate) fn first_id(&self) -> &InputId {
        self.replaces.as_ref().map_or(&self.id, |first| &first.id)
    }

    /// The oldest format in which it can be read.
    pub(crate) fn reader_version(&self) -> u32 {
        if self.tools.is_empty() && self.notes.is_empty() && self.replaces.is_none() { 1 } else { 4 }
    }

    /// As a person reads it: a companion's guidance begins with its label.
    pub(super) fn text(&self) -> Option<Cow<'_, str>> {
        Some(match &self.origin {
            Origin::Companion { label, .. } => format!("[{label}] {}", self.text).into(),
            _ => self.text.as_str().into(),
        })
    }

    /// Whether it is an intervention that forbids something.
    pub(crate) fn restricts(&self) -> bool {
        matches!(self.origin, Origin::Intervention(order) if order.restricts())
    }

    /// A message that the runtime writes, under the contexts of the turn that led to it.
    pub(crate) fn internal(id: InputId, origin: Origin, text: String, contexts: &[MessageContext], hops: u32) -> Self {
        let (context, steering) =
            contexts.split_first().map(|(first, rest)| (first.clone(), rest.to_vec())).unwrap_or_default();
        let (attachments, delivery, options, answers, uncertain, utc_offset) = Default::default();
        Self {
            id,
            text,
            attachments,
            origin,
            delivery,
            context,
            options,
            tools: Vec::new(),
            notes: Vec::new(),
            replaces: None,
            hops,
            steering,
            answers,
            uncertain,
            utc_offset,
        }
    }

    /// What it takes of a queue's bytes.
    pub(crate) fn size(&self) -> usize {
        self.text.len() + self.attachments.iter().map(Attachment::size).sum::<usize>()
    }

    pub(crate) fn contexts(&self) -> impl Iterator<Item = &MessageContext> {
        [&self.context].into_iter().chain(&self.steering)
    }
}

/// Where an input came from. The runtime stamps it, so no text can imitate it.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, schemars::JsonSchema)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Origin {
    /// From the host, on behalf of its user.
    User,
    /// From the runtime, such as a request to correct a typed answer.
    Runtime,
    /// From the host, as a diagnostic order.
    Intervention(Intervention),
    /// From the session that this one is a child of.
    Parent,
    /// A child's answer, for which no call waits.
    #[non_exhaustive]
    Child {
        /// The child.
        key: SessionKey,
    },
    /// A companion's guidance.
    #[non_exhaustive]
    Companion {
        /// The companion's session.
        key: SessionKey,
        /// What the model and the timeline label it with.
        label: String,
        /// The turn that it is about.
        turn: Option<TurnKey>,
    },
    /// What a companion's handler made of an entry of its source.
    #[non_exhaustive]
    Source {
        /// That entry's position.
        entry: Seq,
        /// The source's turn that it belongs to.
        turn: Option<TurnKey>,
    },
    /// From a schedule.
    #[non_exhaustive]
    Schedule {
        /// Its name.
        name: String,
        /// The time that it fired for.
        due: Timestamp,
    },
}

impl Origin {
    /// Whether the host sent it. Only such a message wakes a stopped session.
    pub(crate) fn is_host(&self) -> bool {
        matches!(self, Self::User | Self::Runtime | Self::Intervention(_))
    }

    /// Whether it comes from whoever the session works for: the host, or its parent. Such a message
    /// makes guidance about earlier turns stale.
    pub fn is_order(&self) -> bool {
        self.is_host() || *self == Self::Parent
    }
}

/// A waiting message was taken back.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct InputWithdrawn {
    /// The message.
    pub id: InputId,
}

/// Code added to a message before the model read it.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct ContextAdded {
    /// What it added.
    pub items: Vec<ContextItem>,
    /// The zone of their dates.
    #[serde(default, skip_serializing_if = "is_default")]
    pub(crate) utc_offset: UtcOffset,
}

/// A turn began. This entry's position is the turn's key.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct TurnStarted {}

/// A worker took the turn, or a companion's next event, over from one that died.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct TurnRecovered {
    /// How many workers have died since the turn last made progress.
    pub crashes: u32,
}

/// A session further up the team was stopped, killed or restricted, so the turn that works for it ends. The session
/// itself stays usable.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct TurnCancelled {
    /// Whether running tools are aborted, as by Kill. Otherwise they finish.
    pub aborts: bool,
}

/// A turn ended. By now each of its calls has a result.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct TurnCompleted {
    /// How it ended.
    pub outcome: Outcome,
    /// What all its replies cost.
    #[serde(default, skip_serializing_if = "is_default")]
    pub usage: Usage,
}

/// How a turn ended.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Outcome {
    /// The model gave its answer.
    Answered,
    /// Stop ended it.
    Stopped,
    /// Kill ended it.
    Killed,
    /// It could not go on.
    Failed(Failure),
}

/// One reply of the model.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Reply {
    /// Its text, reasoning and calls, in the model's order.
    pub blocks: Vec<Block>,
    /// The ids of the calls among the blocks, in order.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub call_ids: Vec<CallId>,
    /// Why it ended.
    pub finish: Finish,
    /// What it cost.
    #[serde(default, skip_serializing_if = "is_default")]
    pub usage: Usage,
    /// The runtime's own count of the request's tokens, which the server's count calibrates.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub estimate: Option<u64>,
    /// The window that the request was planned for.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub window: Option<u32>,
}

impl Reply {
    /// Its text, without reasoning.
    pub fn text(&self) -> String {
        Block::text_of(&self.blocks)
    }

    /// The pages that its text cites, each once.
    pub fn citations(&self) -> Vec<Citation> {
        let mut seen = std::collections::HashSet::new();
        let cited =
            self.blocks.iter().flat_map(|block| if let Block::Text(said) = block { &said.citations[..] } else { &[] });
        cited.filter(|citation| seen.insert(&citation.url)).cloned().collect()
    }

    /// Whether it is a call of a companion's handler, for which no request was made.
    pub(crate) fn is_from_handler(&self) -> bool {
        self.estimate.is_none() && !self.call_ids.is_empty()
    }

    /// Its calls, with their ids.
    pub fn calls(&self) -> impl Iterator<Item = (CallId, &CallBlock)> {
        let calls = self.blocks.iter().filter_map(|block| match block {
            Block::Call(call) => Some(call),
            _ => None,
        });
        self.call_ids.iter().copied().zip(calls)
    }
}

/// A model request failed, or its reply was no answer. Any text that it had streamed is void.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct ReplyFailed {
    /// Why.
    pub failure: Failure,
    /// When it is tried again. Without this the turn fails.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub retry_at: Option<Timestamp>,
    /// Whether the turn is parked until then: the ordinary retries did not help, and no worker holds the session.
    #[serde(default, skip_serializing_if = "is_default")]
    pub parked: bool,
    /// The earliest time at which this model may be asked again, if it is worth waiting for.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) available_at: Option<Timestamp>,
    /// What it cost all the same.
    #[serde(default, skip_serializing_if = "is_default")]
    pub usage: Usage,
    /// The reply, if one came and was no answer.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub rejected: Option<Rejected>,
}

impl ReplyFailed {
    pub(crate) fn new(failure: Failure, retry_at: Option<Timestamp>, usage: Usage) -> Self {
        Self { failure, retry_at, parked: false, available_at: None, usage, rejected: None }
    }
}

/// A reply that was no answer: it was empty, fell into a loop, or only promised or spelt out a call.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Rejected {
    /// Its text, shortened, and without a loop's repeats.
    pub text: String,
    /// What the model reads after that text when it is asked again. With none, it sees neither.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub advice: Option<String>,
    /// How the next reply's form is constrained, where the server can do that.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) constraint: Option<Constraint>,
    /// Whether it was only doubted. That happens once in a turn, and the next answer stands.
    #[serde(default, skip_serializing_if = "is_default")]
    pub(crate) is_doubt: bool,
}

/// What a reply is held to after one that only spoke of a call.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Constraint {
    /// JSON that is either a call or the answer.
    CallOrAnswer,
    /// The same, with a call of only this tool.
    ToolOrAnswer(String),
    Call,
}
