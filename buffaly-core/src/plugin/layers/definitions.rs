//! Named, revisioned values that plugins keep with a session, such as learned actions.

use serde_json::Value;

use super::Layers;
use crate::base::{Error, ErrorKind, Result, Seq};
use crate::record::entry::{Body, DefinitionWritten};
use crate::record::layers::{Edit, MAX_DEFINITION_BYTES, MAX_DEFINITIONS, Revised};

/// One collection of a session's definitions, or of those that its tenant [shares](crate::Runtime::promoted).
///
/// The model is not shown them or told of changes. Every revision stays on the timeline.
#[derive(Clone, Debug)]
pub struct Definitions {
    pub(super) layers: Layers,
    pub(super) collection: String,
}

/// A definition in a listing.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct DefinitionInfo {
    /// Its name.
    pub name: String,
    /// Its latest revision.
    pub revision: Seq,
}

impl Definitions {
    /// The largest definition, in bytes of JSON.
    pub const MAX_BYTES: usize = MAX_DEFINITION_BYTES;
    /// The most definitions of one collection.
    pub const MAX_COUNT: usize = MAX_DEFINITIONS;

    /// Those that exist, in order of name.
    pub async fn list(&self) -> Result<Vec<DefinitionInfo>> {
        let all = self.layers.contents().await?.definitions.remove(&self.collection).unwrap_or_default();
        let existing = all.into_iter().filter(|(_, (_, exists))| *exists);
        Ok(existing.map(|(name, (revision, _))| DefinitionInfo { name, revision }).collect())
    }

    /// One definition as it stands. It has no value if it was removed, or at revision 0 never written.
    pub async fn read(&self, name: &str) -> Result<Revised<Option<Value>>> {
        let revision = self.layers.contents().await?.definition(&self.collection, name);
        let value = if revision == Seq(0) { None } else { self.revision(revision).await?.value };
        Ok(Revised { revision, value })
    }

    /// One revision of any of them, which leads to the one before.
    pub async fn revision(&self, revision: Seq) -> Result<DefinitionWritten> {
        match self.layers.access.timeline().entry(revision).await?.body {
            Body::DefinitionWritten(written) if written.collection == self.collection => Ok(written),
            _ => Err(Error::new(ErrorKind::NotFound, format!("{revision} is not a revision in {:?}", self.collection))),
        }
    }

    /// Writes a definition, and gives the new revision.
    pub async fn write(&self, name: &str, value: Value, seen: Seq) -> Result<Seq> {
        self.edit(name, Some(value), seen).await
    }

    /// Removes a definition, and gives the new revision.
    pub async fn remove(&self, name: &str, seen: Seq) -> Result<Seq> {
        self.edit(name, None, seen).await
    }

    async fn edit(&self, name: &str, value: Option<Value>, seen: Seq) -> Result<Seq> {
        let edit = Edit::Definition { collection: self.collection.clone(), name: name.to_owned(), value };
        Ok(self.layers.edit(edit, seen).await?.seq)
    }
}
