//! What an index is asked. Each request has public fields.

use super::{Kind, Passage, Volume, VolumeId};
use crate::base::{SessionKey, Tenant, Timestamp};

/// The request of [`SearchIndex::volumes`](super::SearchIndex::volumes). The default matches all.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct Volumes {
    /// Only those of this tenant.
    pub tenant: Option<Tenant>,
    /// Only those whose session has one of these keys.
    pub keys: Option<Vec<SessionKey>>,
}

/// The request of [`SearchIndex::append`](super::SearchIndex::append).
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Append {
    /// The volume.
    pub volume: VolumeId,
    /// The cursor that it must have now.
    pub expected: String,
    /// Its new cursor, which has no control character.
    pub cursor: String,
    /// The passages to number from the volume's count. There may be none.
    pub passages: Vec<Passage>,
}

impl Append {
    /// Adds to a volume as it was last seen.
    pub fn new(volume: &Volume, cursor: impl Into<String>, passages: Vec<Passage>) -> Self {
        Self { volume: volume.id, expected: volume.cursor.clone(), cursor: cursor.into(), passages }
    }
}

/// The request of [`SearchIndex::add_vectors`](super::SearchIndex::add_vectors).
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct AddVectors {
    /// The volume.
    pub volume: VolumeId,
    /// The id of the embedder.
    pub embedder: String,
    /// The number of the first vector's passage.
    pub from: u32,
    /// At least one. All have the same number of dimensions, and a length of 1 or 0.
    pub vectors: Vec<Vec<f32>>,
}

impl AddVectors {
    /// Vectors for the passages from `from` on.
    pub fn new(volume: VolumeId, embedder: impl Into<String>, from: u32, vectors: Vec<Vec<f32>>) -> Self {
        Self { volume, embedder: embedder.into(), from, vectors }
    }
}

/// The request of [`SearchIndex::by_terms`](super::SearchIndex::by_terms).
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Terms {
    /// Each in the form of a [passage's](Passage::terms).
    pub terms: Vec<String>,
    /// The most passages to give.
    pub limit: usize,
}

impl Terms {
    /// The best matches of any of these terms.
    pub fn new(terms: Vec<String>, limit: usize) -> Self {
        Self { terms, limit }
    }
}

/// The request of [`SearchIndex::by_vector`](super::SearchIndex::by_vector).
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Nearest {
    /// Only vectors of this embedder, and of as many dimensions as `vector`, are compared.
    pub embedder: String,
    /// Its length is 1.
    pub vector: Vec<f32>,
    /// The most passages to give.
    pub limit: usize,
}

impl Nearest {
    /// The nearest to a vector.
    pub fn new(embedder: impl Into<String>, vector: Vec<f32>, limit: usize) -> Self {
        Self { embedder: embedder.into(), vector, limit }
    }
}

/// Which passages a search may find. A passage must pass every field.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Filter {
    /// Those of these volumes, each named once.
    pub volumes: Vec<VolumeId>,
    /// Those of these kinds; of any if it is empty.
    pub kinds: Vec<Kind>,
    /// Those of this time or later.
    pub since: Option<Timestamp>,
    /// Those before this time.
    pub until: Option<Timestamp>,
}

impl Filter {
    /// All passages of these volumes.
    pub fn new(volumes: Vec<VolumeId>) -> Self {
        Self { volumes, kinds: Vec::new(), since: None, until: None }
    }

    /// Whether a passage of one of the volumes passes.
    pub fn admits(&self, kind: Kind, at: Timestamp) -> bool {
        (self.kinds.is_empty() || self.kinds.contains(&kind))
            && self.since.is_none_or(|since| at >= since)
            && self.until.is_none_or(|until| at < until)
    }
}
