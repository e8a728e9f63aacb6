//! What a host sends to a session, and what it gets back.

use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

use super::entry::{Input, Origin};
use crate::base::{Attachment, Error, InputId, Result, Seq, TurnKey, is_default, json};
use crate::model::{Finish, RequestOptions, ToolDefinition, Usage};

/// Input for a session. A string converts to one that waits for a turn of its own.
///
/// ```
/// use buffaly_core::{Message, MessageContext};
///
/// let message = Message::new("Refund order 1042.")
///     .key("email-58213")
///     .context(MessageContext::new().user("u-19").with("channel", "email"));
/// ```
#[derive(Clone, Debug)]
pub struct Message {
    text: String,
    key: Option<String>,
    delivery: Delivery,
    attachments: Vec<Attachment>,
    tools: Vec<ToolDefinition>,
    notes: Vec<String>,
    pub(crate) replaces: Option<InputId>,
    /// Whether its content is that of the message that it replaces.
    is_repeat: bool,
    pub(crate) origin: Origin,
    pub(crate) context: MessageContext,
    pub(crate) options: RequestOptions,
}

impl Message {
    /// The longest text, in bytes.
    pub const MAX_BYTES: usize = 1 << 20;
    /// The most that context and options may take as JSON, in bytes. Tools and notes together may take as much again.
    pub const MAX_CONTEXT_BYTES: usize = 64 << 10;

    /// A message with this text.
    pub fn new(text: impl Into<String>) -> Self {
        let (key, delivery, attachments, tools, notes, replaces, is_repeat, context, options) = Default::default();
        let (text, origin) = (text.into(), Origin::User);
        Self { text, key, delivery, attachments, tools, notes, replaces, is_repeat, origin, context, options }
    }

    /// Asks for another answer to a user's message, by [replacing](Self::replacing) that with its own text and
    /// attachments. Context, options, tools and notes are the earlier ones too, unless they are given.
    pub fn regenerate(earlier: InputId) -> Self {
        Self { is_repeat: true, ..Self::new("").replacing(earlier) }
    }

    /// Takes the place of a user's earlier message, as when a person edits one. That message and all that followed it
    /// leave the model's context and the transcript, and a running turn is stopped. The timeline keeps them, and the
    /// Plan and the other layers stay as they are.
    ///
    /// If a call with effects has started since that message, the model is told so, and in the new turn every call with
    /// effects waits for approval. Sending fails with [`NotFound`](crate::ErrorKind::NotFound) if the transcript does
    /// not have the message.
    #[must_use]
    pub fn replacing(mut self, earlier: InputId) -> Self {
        self.replaces = Some(earlier);
        self
    }

    /// Offers a tool that the sender runs, such as one of a web page, for the turn that this message begins.
    ///
    /// A call passes policy and then parks, until the host [completes](crate::Session::complete) it or the profile's
    /// `answer_timeout` ends. A tool of the profile that has the same name is used instead.
    #[must_use]
    pub fn tool(mut self, tool: ToolDefinition) -> Self {
        self.tools.push(tool);
        self
    }

    /// Adds text that the model reads after the message and the transcript leaves out, such as what the user's screen
    /// shows. It has no more authority than the message.
    #[must_use]
    pub fn note(mut self, note: impl Into<String>) -> Self {
        self.notes.push(note.into());
        self
    }

    /// Fills in what a regenerated message takes from its last version.
    pub(crate) fn inherit(&mut self, earlier: &Input) {
        fn unless_given<T: Clone + Default + PartialEq>(own: &mut T, earlier: &T) {
            if is_default(own) {
                own.clone_from(earlier);
            }
        }
        if std::mem::take(&mut self.is_repeat) {
            (self.text, self.attachments) = (earlier.text.clone(), earlier.attachments.clone());
            unless_given(&mut self.context, &earlier.context);
            unless_given(&mut self.options, &earlier.options);
            unless_given(&mut self.tools, &earlier.tools);
            unless_given(&mut self.notes, &earlier.notes);
        }
    }

    /// Adds an image or a document.
    #[must_use]
    pub fn attach(mut self, attachment: Attachment) -> Self {
        self.attachments.push(attachment);
        self
    }

    /// Gives an idempotency key. A session accepts each key once in its life. Sending the same message again gives
    /// the first one's receipt and reply, and other text under that key is a [`Conflict`](crate::ErrorKind::Conflict).
    #[must_use]
    pub fn key(mut self, key: impl Into<String>) -> Self {
        self.key = Some(key.into());
        self
    }

    /// Makes the message [steer](Delivery::Steer) the running turn.
    #[must_use]
    pub fn steer(mut self) -> Self {
        self.delivery = Delivery::Steer;
        self
    }

    /// Attaches facts for tools, policy and hooks.
    #[must_use]
    pub fn context(mut self, context: MessageContext) -> Self {
        self.context = context;
        self
    }

    /// Overrides the profile's request options for the rest of the message's turn.
    #[must_use]
    pub fn options(mut self, options: RequestOptions) -> Self {
        self.options = options;
        self
    }

    pub(crate) fn has_key(&self) -> bool {
        self.key.is_some()
    }

    /// Fails as sending would if the message is blank or past a limit.
    pub fn check(&self) -> Result<()> {
        let Self { text, key, attachments, context, options, tools, notes, .. } = self;
        key.as_ref().map(InputId::new).transpose()?;
        Attachment::check_all(attachments)?;
        if text.trim().is_empty() && !self.is_repeat {
            return Err(Error::invalid("the message is empty"));
        }
        if text.len() > Self::MAX_BYTES {
            let (size, limit) = (text.len(), Self::MAX_BYTES);
            let advice = "put long material in a file for the agent to read";
            return Err(Error::invalid(format!("the message has {size} bytes and the limit is {limit}; {advice}")));
        }
        options.check()?;
        if context.metadata.iter().any(json::is_unstorable_field) {
            return Err(Error::invalid(format!("the message's metadata {}", json::UNSTORABLE)));
        }
        let limit = Self::MAX_CONTEXT_BYTES;
        for (what, size) in
            [("context and options", json::size(&(context, options))), ("tools and notes", json::size(&(tools, notes)))]
        {
            if size > limit {
                return Err(Error::invalid(format!("the message's {what} have {size} bytes; the limit is {limit}")));
            }
        }
        ToolDefinition::check_all(tools)
    }

    pub(crate) fn into_input(self) -> Result<Input> {
        self.check()?;
        let Self { text, key, delivery, attachments, tools, notes, origin, context, options, .. } = self;
        let id = key.map_or_else(|| Ok(InputId::random()), InputId::new)?;
        Ok(Input { attachments, delivery, context, options, tools, notes, ..Input::internal(id, origin, text, &[], 0) })
    }
}

impl<T: Into<String>> From<T> for Message {
    fn from(text: T) -> Self {
        Self::new(text)
    }
}

/// When a message reaches the model.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Delivery {
    /// In a turn of its own, after the messages before it.
    #[default]
    Queue,
    /// In the running turn, before its next model request. With no turn to join, in its own.
    ///
    /// If the turn waits for approval, a user's message closes the calls that wait, as not run. It also
    /// ends the wait for a [sender's tool](Message::tool).
    Steer,
}

/// Facts about a message that tools, policy and hooks can read, also after a restart.
///
/// They are stored on the timeline, so keep secrets out. The model never sees them.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
#[non_exhaustive]
pub struct MessageContext {
    /// Who sent the message, in the host's terms.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub user: Option<String>,
    /// The sender's W3C `traceparent`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub trace_parent: Option<String>,
    /// Anything else.
    #[serde(skip_serializing_if = "Map::is_empty")]
    pub metadata: Map<String, Value>,
}

impl MessageContext {
    /// No facts.
    pub fn new() -> Self {
        Self::default()
    }

    /// Says who sent the message.
    #[must_use]
    pub fn user(mut self, user: impl Into<String>) -> Self {
        self.user = Some(user.into());
        self
    }

    /// Gives the sender's W3C `traceparent`.
    #[must_use]
    pub fn trace_parent(mut self, trace_parent: impl Into<String>) -> Self {
        self.trace_parent = Some(trace_parent.into());
        self
    }

    /// Adds one item of metadata.
    #[must_use]
    pub fn with(mut self, name: impl Into<String>, value: impl Into<Value>) -> Self {
        self.metadata.insert(name.into(), value.into());
        self
    }
}

/// Proof that a message is on disk. With it, any process can wait for the reply, at any later time.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, schemars::JsonSchema)]
#[non_exhaustive]
pub struct Receipt {
    /// The message's id.
    pub id: InputId,
    /// The session's head when the message was accepted. All that comes of it lies after this.
    pub after: Seq,
}

/// The answer that ended a turn.
#[derive(Clone, Debug, PartialEq, Serialize)]
#[non_exhaustive]
pub struct Answer {
    /// The text of the model's last reply. It is empty if the model said nothing.
    pub text: String,
    /// Why that reply ended. One that is cut short fails its turn with [`AnswerCutOff`](crate::ErrorKind::AnswerCutOff), except in a
    /// companion.
    pub finish: Finish,
    /// The turn.
    pub turn: TurnKey,
    /// What the whole turn cost.
    pub usage: Usage,
    /// The web pages that the text cites.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub citations: Vec<crate::model::Citation>,
}

impl std::fmt::Display for Answer {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str(&self.text)
    }
}
