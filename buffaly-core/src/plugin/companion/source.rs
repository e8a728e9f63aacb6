//! What a companion can see of its source.

use std::sync::Arc;

use super::{CompanionSpec, Interview};
use crate::base::{Result, SessionId};
use crate::plugin::layers::{Definitions, Layers};
use crate::plugin::tool::ToolSpec;
use crate::plugin::{Scope, SessionAccess, Status};
use crate::record::Timeline;
use crate::record::entry::{Author, Entry};

/// The session that a companion follows. It is read-only, but for the definitions that the companion declares.
#[derive(Clone, derive_more::Debug)]
#[debug("Source({:?})", self.id())]
pub struct Source {
    pub(crate) access: Arc<dyn SessionAccess>,
    pub(crate) companion: Arc<CompanionSpec>,
}

impl Source {
    /// Its tenant and key.
    pub fn id(&self) -> &SessionId {
        self.access.timeline().session()
    }

    /// Everything that it has done. It may have gone on since the event.
    pub fn timeline(&self) -> &Arc<dyn Timeline> {
        self.access.timeline()
    }

    /// Its Plan, Scratch, tasks, files and artifacts as they stand now. Edits are refused.
    pub fn layers(&self) -> Layers {
        Layers { access: Arc::clone(&self.access), author: None }
    }

    /// One collection of its definitions. Edits are refused unless the companion [declares](CompanionSpec::writes) it.
    pub fn definitions(&self, collection: &str) -> Definitions {
        let author = self.companion.writes.iter().any(|own| own == collection).then_some(Author::Companion);
        Layers { access: Arc::clone(&self.access), author }.definitions(collection)
    }

    /// Every tool of its profile, as [`Session::tools`](crate::Session::tools) gives them.
    pub async fn tools(&self) -> Result<Vec<Arc<ToolSpec>>> {
        self.access.tools().await
    }

    /// Where it stands now.
    pub async fn status(&self) -> Result<Status> {
        self.access.status().await
    }
}

/// An entry that a companion is told of.
#[derive(Clone, Debug)]
pub struct SourceEvent {
    pub(crate) entry: Entry,
    pub(crate) source: Source,
    pub(crate) scope: Scope,
    pub(crate) interview: Interview,
}

impl SourceEvent {
    /// The entry.
    pub fn entry(&self) -> &Entry {
        &self.entry
    }

    /// The session whose entry it is.
    pub fn source(&self) -> &Source {
        &self.source
    }

    /// The companion's own session, with the context of the source's turn.
    pub fn scope(&self) -> &Scope {
        &self.scope
    }

    /// Asks the companion's model about it, one typed question at a time.
    pub fn interview(&self) -> Interview {
        self.interview.clone()
    }
}
