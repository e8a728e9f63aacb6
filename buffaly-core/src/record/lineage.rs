//! A session's place in a team.

use serde::{Deserialize, Serialize};

use crate::base::SessionKey;

/// The sessions above one, and what it is to the nearest. A session that the host created has none.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
#[non_exhaustive]
pub struct Lineage {
    /// From the root down to its parent or source.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub ancestors: Vec<Ancestor>,
    /// What it is to the last of them.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub relation: Option<Relation>,
}

impl Lineage {
    /// The session directly above: a child's parent, or a companion's source.
    pub fn parent(&self) -> Option<&SessionKey> {
        self.ancestors.last().map(|parent| &parent.key)
    }

    /// The top of its team.
    pub fn root(&self) -> Option<&SessionKey> {
        self.ancestors.first().map(|root| &root.key)
    }

    /// Whether a session of the same tenant is anywhere above it.
    pub fn is_below(&self, key: &SessionKey) -> bool {
        self.ancestors.iter().any(|ancestor| ancestor.key == *key)
    }

    pub(crate) fn is(&self, relation: Relation) -> bool {
        self.relation == Some(relation)
    }
}

/// A session above another, in the same tenant.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Ancestor {
    /// Its key.
    pub key: SessionKey,
    /// The name of its profile.
    pub profile: String,
}

/// What a session is to the one above it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Relation {
    /// A child that does one piece of work, with its parent's profile.
    Bounded,
    /// A permanent child with a profile of its own.
    Specialist,
    /// A hidden [companion](crate::companion).
    Companion,
    /// A relation that only a newer release knows. This one never runs such a session.
    #[serde(other)]
    Other,
}
