//! The pieces in which a reply arrives.

use std::sync::Arc;

use crate::base::text;

/// A piece of a reply that is still arriving.
#[derive(Clone, Debug, PartialEq, Eq, serde::Serialize, serde::Deserialize, schemars::JsonSchema)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Delta {
    /// More of the answer.
    Text(String),
    /// More of the model's reasoning.
    Reasoning(String),
    /// More of a call's arguments.
    #[non_exhaustive]
    Call {
        /// Its place among the reply's calls, from 0.
        index: u32,
        /// The tool's name, as the model gave it.
        tool: String,
        /// More of their JSON text.
        arguments: String,
    },
}

impl Delta {
    /// The text that it adds.
    pub fn content(&self) -> &str {
        let (Self::Text(content) | Self::Reasoning(content) | Self::Call { arguments: content, .. }) = self;
        content
    }

    /// A delta of the same part of the reply.
    pub(crate) fn with_content(&self, content: &str) -> Self {
        let content = content.to_owned();
        match self {
            Self::Text(_) => Self::Text(content),
            Self::Reasoning(_) => Self::Reasoning(content),
            Self::Call { index, tool, .. } => Self::Call { index: *index, tool: tool.clone(), arguments: content },
        }
    }

    /// Adds the next delta to this one if it is of the same part, and says whether it was.
    pub(crate) fn absorb(&mut self, next: &Self) -> bool {
        match (self, next) {
            (Self::Text(own), Self::Text(more)) | (Self::Reasoning(own), Self::Reasoning(more)) => own.push_str(more),
            (Self::Call { index, arguments, .. }, Self::Call { index: its, arguments: more, .. }) if index == its => {
                arguments.push_str(more)
            }
            _ => return false,
        }
        true
    }
}

/// Where a provider sends [`Delta`]s. Sending never blocks. The default discards them.
#[derive(Clone, Default, derive_more::Debug)]
#[debug("Deltas {{ .. }}")]
pub struct Deltas(Option<Arc<dyn Fn(Delta) + Send + Sync>>);

impl Deltas {
    /// Passes each delta to a function that must not block.
    pub fn new(receive: impl Fn(Delta) + Send + Sync + 'static) -> Self {
        Self(Some(Arc::new(receive)))
    }

    /// Sends more of the answer.
    pub fn text(&self, text: &str) {
        self.send(Delta::Text(text.to_owned()));
    }

    /// Sends more of the model's reasoning.
    pub fn reasoning(&self, text: &str) {
        self.send(Delta::Reasoning(text.to_owned()));
    }

    /// Sends more of the arguments of the call that has this place among the reply's calls.
    pub fn call(&self, index: usize, tool: &str, arguments: &str) {
        let (index, tool) = (u32::try_from(index).unwrap_or(u32::MAX), text::head(tool, 64).to_owned());
        self.send(Delta::Call { index, tool, arguments: arguments.to_owned() });
    }

    pub(crate) fn send(&self, delta: Delta) {
        if let Some(receive) = self.0.as_ref().filter(|_| !delta.content().is_empty()) {
            receive(delta);
        }
    }
}
