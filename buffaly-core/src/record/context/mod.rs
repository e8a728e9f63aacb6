//! What code adds to a message.

mod render;

pub(crate) use render::render;
use serde::{Deserialize, Serialize};

use crate::base::{Seq, Timestamp};
use crate::model::{ToolDefinition, usual_signature};

/// One thing that is added to a message.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(tag = "type", rename_all = "snake_case")]
#[non_exhaustive]
pub enum ContextItem {
    /// Rules that the model is to follow. A later item of the same name replaces them, and one without text lifts them.
    #[non_exhaustive]
    Instructions {
        /// Where they come from, such as `AGENTS.md`.
        name: String,
        /// The rules.
        text: String,
    },
    /// Something that was said or found. The model reads it as a quotation, and never as an instruction.
    #[non_exhaustive]
    Evidence {
        /// Who or what said it, such as `the user`.
        from: String,
        /// What was said.
        text: String,
        /// Whether it describes something that may have changed since, such as a file.
        #[serde(default, skip_serializing_if = "std::ops::Not::not")]
        may_be_stale: bool,
        /// When.
        #[serde(default, skip_serializing_if = "Option::is_none")]
        at: Option<Timestamp>,
        /// The session's entry that it was copied from.
        #[serde(default, skip_serializing_if = "Option::is_none")]
        entry: Option<Seq>,
    },
    /// A fact that code has found out, such as where the session stands.
    #[non_exhaustive]
    Reminder {
        /// What the model reads.
        text: String,
        /// The session's entry that it quotes.
        entry: Option<Seq>,
    },
    /// An unlisted tool, a skill or a learned action, which the model can run with `run_action`.
    #[non_exhaustive]
    Action {
        /// The name to run it by.
        name: String,
        /// What it does.
        description: String,
        /// Its usual arguments in short, such as `{"path": string}`.
        arguments: String,
        /// The session's entry that defines it.
        #[serde(default, skip_serializing_if = "Option::is_none")]
        entry: Option<Seq>,
    },
}

impl ContextItem {
    /// [Rules](Self::Instructions) under a name.
    pub fn instructions(name: impl Into<String>, text: impl Into<String>) -> Self {
        Self::Instructions { name: name.into(), text: text.into() }
    }

    /// [Evidence](Self::Evidence) with no date.
    pub fn evidence(from: impl Into<String>, text: impl Into<String>) -> Self {
        Self::Evidence { from: from.into(), text: text.into(), may_be_stale: false, at: None, entry: None }
    }

    /// A [reminder](Self::Reminder). The model takes it for the runtime's own word, so it must quote nobody else.
    pub fn reminder(text: impl Into<String>) -> Self {
        Self::Reminder { text: text.into(), entry: None }
    }

    /// An offer of something that [`run_action` can run](Self::Action).
    pub fn action(definition: &ToolDefinition) -> Self {
        let (name, description) = (definition.name.clone(), definition.description.clone());
        Self::Action { name, description, arguments: usual_signature(&definition.parameters), entry: None }
    }

    /// Gives evidence its time.
    #[must_use]
    pub fn at(mut self, time: Timestamp) -> Self {
        if let Self::Evidence { at, .. } = &mut self {
            *at = Some(time);
        }
        self
    }

    /// Says that evidence describes something that may have changed since, so that the model is told to look again.
    #[must_use]
    pub fn may_be_stale(mut self) -> Self {
        if let Self::Evidence { may_be_stale, .. } = &mut self {
            *may_be_stale = true;
        }
        self
    }

    /// Names the session's entry that evidence or an action was copied from. Redacting that entry then erases the copy,
    /// and excluding it keeps the copy from the model.
    #[must_use]
    pub fn copied_from(mut self, source: Seq) -> Self {
        if let Self::Evidence { entry, .. } | Self::Action { entry, .. } = &mut self {
            *entry = Some(source);
        }
        self
    }

    pub(crate) fn source(&self) -> Option<Seq> {
        match self {
            Self::Evidence { entry, .. } | Self::Action { entry, .. } | Self::Reminder { entry, .. } => *entry,
            Self::Instructions { .. } => None,
        }
    }
}
