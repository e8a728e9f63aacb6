//! Entries that write a [layer](crate::layers). The position of each is the revision that it makes.

use serde::{Deserialize, Serialize};

use super::ValueRef;
use crate::base::{InputId, Seq};
use crate::record::layers::{PlanDocument, TaskDocument};

/// Who wrote a layer.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Author {
    /// The model, through a built-in tool.
    Agent,
    /// A host's tool, in the course of a call.
    Tool,
    /// The host.
    Host,
    /// A companion, in a collection of definitions that it declares.
    Companion,
    /// An author that only a newer release knows.
    #[serde(other)]
    Other,
}

macro_rules! written {
    ($(#[$doc:meta])* $name:ident { $($(#[$field_doc:meta])* $field:ident: $type:ty,)* }) => {
        $(#[$doc])*
        #[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
        #[non_exhaustive]
        pub struct $name {
            $($(#[$field_doc])* pub $field: $type,)*
            /// Who wrote it.
            pub by: Author,
            #[serde(default, skip_serializing_if = "Option::is_none")]
            pub(crate) request: Option<InputId>,
        }
    };
}

written!(
    /// The Plan was revised.
    PlanWritten {
        /// The whole Plan.
        plan: PlanDocument,
    }
);
written!(
    /// A definition was written or removed.
    DefinitionWritten {
        /// The collection that it belongs to.
        collection: String,
        /// Its name there.
        name: String,
        /// The whole definition. With none, it was removed or redacted.
        value: Option<serde_json::Value>,
        /// The revision before this one, or 0.
        previous: Seq,
    }
);
written!(
    /// Scratch was revised.
    ScratchWritten {
        /// What became of the earlier notes.
        mode: ScratchMode,
        /// What was written.
        text: String,
    }
);
written!(
    /// A task was opened or revised.
    TaskWritten {
        /// The whole task.
        task: TaskDocument,
    }
);
written!(
    /// A file of the drawer was written or removed.
    FileWritten {
        /// Its name.
        name: String,
        /// Its whole text, unless it was removed.
        text: Option<String>,
        /// Whether every epoch opens with it.
        pinned: bool,
    }
);
written!(
    /// An artifact was saved or removed.
    ArtifactSaved {
        /// Its name.
        name: String,
        /// Where its data is, unless it was removed.
        content: Option<ValueRef>,
    }
);

/// What a write to Scratch does with the earlier notes.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum ScratchMode {
    /// They stay, and the text follows on a new line.
    Append,
    /// The text takes their place.
    Replace,
}

/// The agent was told of others' edits.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Announcement {
    /// What it read.
    pub text: String,
    /// The revisions that it was told of.
    pub revisions: Vec<Seq>,
}
