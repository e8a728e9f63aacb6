//! What a model is asked.

use std::{borrow::Cow, collections::HashSet, sync::Arc};

use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::{Block, Messages, RequestOptions};
use crate::base::{Attachment, Error, Result, Secret, json};

/// One request to a model. Cloning it does not copy the history.
///
/// Within an epoch the instructions and tools stay the same, and each request's messages extend
/// the last one's. Every call is followed by exactly one result, in call order, and no assistant
/// message lacks both text and calls.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct ModelRequest {
    /// The model's name without the provider's: `qwen3:4b` in `ollama:qwen3:4b`.
    pub model: String,
    /// The system text, which may be empty.
    pub instructions: Arc<str>,
    /// The tools on offer.
    pub tools: Arc<Vec<ToolDefinition>>,
    /// The [opaque summary](crate::compaction::Summary::opaque) of what came before the messages,
    /// which this provider's own compactor wrote.
    pub compacted: Option<Arc<Value>>,
    /// The conversation.
    pub messages: Messages,
    /// How to answer.
    pub options: RequestOptions,
    /// Set after a reply that spoke of a call instead of making one: a JSON Schema whose values spell each call, and the
    /// answer. A provider whose server can hold a reply to any schema passes it on, and others ignore it.
    pub reply_schema: Option<Value>,
    /// The model's window in tokens, if the host states it: in the profile, a selection or its catalogue.
    pub context_tokens: Option<u32>,
    /// The tenant's key for this provider. It takes the place of the provider's own.
    pub credential: Option<Secret>,
    /// The same in all of a session's requests and in no other's, for a server that routes by it to find the prompt in its
    /// cache. It reveals nothing about the session. Like the lifetime it is a hint, which a provider may ignore.
    pub cache_key: Option<String>,
    /// How long the server should keep the prompt in its cache.
    pub cache_lifetime: CacheLifetime,
    /// Whether the model may use its vendor's own search of the web. A provider that has none refuses the request.
    pub web_search: bool,
    /// The profile or companion that asks, by which a scripted provider chooses its script.
    pub(crate) asker: Option<Arc<str>>,
}

impl ModelRequest {
    /// A request with no instructions, tools or options.
    pub fn new(model: impl Into<String>, messages: Vec<ModelMessage>) -> Self {
        Self {
            model: model.into(),
            instructions: "".into(),
            tools: Arc::default(),
            compacted: None,
            messages: messages.into(),
            options: RequestOptions::default(),
            reply_schema: None,
            context_tokens: None,
            credential: None,
            cache_key: None,
            cache_lifetime: CacheLifetime::default(),
            web_search: false,
            asker: None,
        }
    }
}

/// How long a server keeps a prompt after its last use, where that can be chosen.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub enum CacheLifetime {
    /// Five minutes.
    #[default]
    #[serde(rename = "5m")]
    FiveMinutes,
    /// An hour, for which writing costs twice the price of input.
    #[serde(rename = "1h")]
    Hour,
}

/// A tool as the model sees it.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct ToolDefinition {
    /// Up to 64 ASCII letters, digits, `_` and `-`.
    pub name: String,
    /// What it does and when to use it.
    pub description: String,
    /// The JSON Schema of its arguments, which are an object.
    pub parameters: Value,
}

impl ToolDefinition {
    /// A definition with these parts.
    pub fn new(name: impl Into<String>, description: impl Into<String>, parameters: Value) -> Self {
        Self { name: name.into(), description: description.into(), parameters }
    }

    /// Refuses a list that a protocol could not express.
    pub(crate) fn check_all<'a>(tools: impl IntoIterator<Item = &'a Self>) -> Result<()> {
        let mut names = HashSet::new();
        for Self { name, parameters, .. } in tools {
            let is_plain = |byte: u8| byte.is_ascii_alphanumeric() || b"_-".contains(&byte);
            let fault = if name.is_empty() || name.len() > 64 || !name.bytes().all(is_plain) {
                "needs a name of 1 to 64 ASCII letters, digits, `_` and `-`"
            } else if !names.insert(name) {
                "is there twice; rename one"
            } else if parameters["type"] != "object" {
                "must take a struct with named fields, since models send arguments as a JSON object"
            } else if json::is_unstorable(parameters) {
                "has a schema that nests too deeply, or has a key that serde_json reserves"
            } else {
                continue;
            };
            return Err(Error::invalid(format!("the tool {name:?} {fault}")));
        }
        Ok(())
    }
}

/// One message of a conversation. These three roles are complete, so a provider can match on them.
#[derive(Clone, Debug, PartialEq)]
pub enum ModelMessage {
    /// Input to the model.
    User(UserMessage),
    /// An earlier reply.
    Assistant(AssistantMessage),
    /// The result of a call in the reply before it.
    Result(ResultMessage),
}

impl ModelMessage {
    /// Input that is only text.
    pub fn user(text: impl Into<String>) -> Self {
        Self::User(UserMessage::new(text))
    }

    /// An earlier reply with these parts.
    pub fn assistant(blocks: Vec<Block>) -> Self {
        Self::Assistant(AssistantMessage::new(blocks))
    }

    /// Its text, without reasoning or calls.
    pub fn text(&self) -> Cow<'_, str> {
        match self {
            Self::User(user) => Cow::Borrowed(&user.text),
            Self::Result(result) => Cow::Borrowed(&result.text),
            Self::Assistant(reply) => Cow::Owned(Block::text_of(&reply.blocks)),
        }
    }

    /// Its images and documents.
    pub fn attachments(&self) -> &[Attachment] {
        match self {
            Self::User(user) => &user.attachments,
            Self::Result(result) => &result.attachments,
            Self::Assistant(_) => &[],
        }
    }
}

/// Input to the model.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct UserMessage {
    /// The text.
    pub text: String,
    /// Images and documents.
    pub attachments: Vec<Attachment>,
}

impl UserMessage {
    /// Input that is only text.
    pub fn new(text: impl Into<String>) -> Self {
        Self { text: text.into(), attachments: Vec::new() }
    }
}

/// An earlier reply of the model.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct AssistantMessage {
    /// Its parts, in the model's order.
    pub blocks: Vec<Block>,
}

impl AssistantMessage {
    /// A reply with these parts.
    pub fn new(blocks: Vec<Block>) -> Self {
        Self { blocks }
    }
}

/// The result of a call, as the model sees it.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct ResultMessage {
    /// The [wire id](super::CallBlock::wire_id) of its call.
    pub wire_id: String,
    /// The tool's name.
    pub name: String,
    /// The text, never empty. That of a failure says so by itself.
    pub text: String,
    /// Whether the call failed, for protocols that have such a flag.
    pub failed: bool,
    /// Images and documents that the tool gave.
    pub attachments: Vec<Attachment>,
}

impl ResultMessage {
    /// The result of a call that succeeded.
    pub fn new(wire_id: impl Into<String>, name: impl Into<String>, text: impl Into<String>) -> Self {
        Self { wire_id: wire_id.into(), name: name.into(), text: text.into(), failed: false, attachments: Vec::new() }
    }
}
