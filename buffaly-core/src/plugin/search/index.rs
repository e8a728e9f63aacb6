//! The [`SearchIndex`] trait, and what it keeps.

use std::fmt;

use async_trait::async_trait;
use serde::{Deserialize, Serialize};

use super::{AddVectors, Append, Filter, Nearest, Terms, Volumes};
use crate::base::{Error, Result, Seq, SessionId, Timestamp, TurnKey};

/// Finds passages by their terms or their vectors. Any number of processes may share one.
///
/// An index keeps a [`Volume`] for each session: a list of [`Passage`]s that only grows, and
/// vectors for the start of that list. It decides nothing, and all of it can be built again.
///
/// # Contract
///
/// - Each method is atomic, also when its future is dropped. A power cut may undo the latest writes.
/// - Tenants, keys and terms compare as bytes. Passages come back exactly as written.
/// - A [`Filter`] applies before the best are chosen. Volumes and passages that do not exist give nothing.
/// - Results are in order of score, best first. They may be approximate where very many passages match.
#[async_trait]
#[auto_impl::auto_impl(Arc)]
pub trait SearchIndex: Send + Sync + 'static {
    /// The volumes that match, in any order.
    async fn volumes(&self, request: Volumes) -> Result<Vec<Volume>>;

    /// Creates a session's volume, empty and under an id that was never used, or finds the one that it has.
    async fn begin(&self, session: &SessionId) -> Result<Volume>;

    /// Adds passages and moves the cursor. Fails with [`Conflict`](crate::ErrorKind::Conflict) if
    /// the volume is gone or its cursor is not the expected one.
    async fn append(&self, request: Append) -> Result<()>;

    /// Gives vectors to the passages that are next without one. Another embedder than the volume's
    /// starts from passage 0, and its vectors replace all others. Fails with
    /// [`Conflict`](crate::ErrorKind::Conflict) if the volume is gone or those are not the next passages.
    async fn add_vectors(&self, request: AddVectors) -> Result<()>;

    /// Erases a volume, if it exists.
    async fn remove(&self, volume: VolumeId) -> Result<()>;

    /// The passages that have any of the terms, scored by BM25 or its like, always above 0.
    async fn by_terms(&self, request: Terms, filter: &Filter) -> Result<Vec<Scored>>;

    /// The passages that are nearest to a vector, scored by cosine.
    async fn by_vector(&self, request: Nearest, filter: &Filter) -> Result<Vec<Scored>>;

    /// These passages, in the order given.
    async fn read(&self, passages: &[PassageId]) -> Result<Vec<(PassageId, Passage)>>;
}

/// Names a [`Volume`]. A later volume has a higher id.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct VolumeId(pub u32);

/// What an index holds of one session.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Volume {
    /// Its id.
    pub id: VolumeId,
    /// The session.
    pub session: SessionId,
    /// The indexer's note of how far it has read. Empty at first.
    pub cursor: String,
    /// How many passages it has.
    pub passages: u32,
    /// The [id](super::Embedder::id) of the embedder that made its vectors. Empty at first.
    pub embedder: String,
    /// How many passages, from the first, have a vector.
    pub embedded: u32,
}

impl Volume {
    /// An empty volume.
    pub fn new(id: VolumeId, session: SessionId) -> Self {
        Self { id, session, cursor: String::new(), passages: 0, embedder: String::new(), embedded: 0 }
    }
}

/// Names a [`Passage`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct PassageId {
    /// Its volume.
    pub volume: VolumeId,
    /// Its place there, from 0.
    pub number: u32,
}

/// The text of an entry, or a part of a long one.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Passage {
    /// The entry.
    pub seq: Seq,
    /// The entry's turn.
    pub turn: Option<TurnKey>,
    /// The entry's time.
    pub at: Timestamp,
    /// What sort of text it is.
    pub kind: Kind,
    /// Its speaker, tool or file, or nothing. It has no control character.
    pub label: String,
    /// Where it starts in the whole text, in bytes.
    pub offset: u32,
    /// Any text, U+0000 included.
    pub text: String,
    /// What it is found by, with a space between terms, and repeats kept. A term has at most 255
    /// bytes, and no ASCII but lower-case letters, digits, `_`, `+` and `#`.
    pub terms: String,
}

impl Passage {
    /// A passage whose other fields are empty.
    pub fn new(seq: Seq, at: Timestamp, kind: Kind, text: impl Into<String>) -> Self {
        Self { seq, turn: None, at, kind, label: String::new(), offset: 0, text: text.into(), terms: String::new() }
    }
}

/// What sort of text a [`Passage`] is.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize, schemars::JsonSchema)]
#[serde(rename_all = "snake_case")]
#[schemars(description = "")]
#[allow(missing_docs, reason = "the names say it, and the model would pay for each comment")]
#[non_exhaustive]
pub enum Kind {
    Message,
    Reply,
    Call,
    Result,
    Plan,
    Scratch,
    Task,
    File,
    Artifact,
}

impl Kind {
    /// Every kind. Later ones are added at the end, so an index may store a position in this list.
    pub const ALL: &[Self] = &[
        Self::Message,
        Self::Reply,
        Self::Call,
        Self::Result,
        Self::Plan,
        Self::Scratch,
        Self::Task,
        Self::File,
        Self::Artifact,
    ];

    /// Its name, as it is stored and serialised.
    pub fn as_str(self) -> &'static str {
        match self {
            Self::Message => "message",
            Self::Reply => "reply",
            Self::Call => "call",
            Self::Result => "result",
            Self::Plan => "plan",
            Self::Scratch => "scratch",
            Self::Task => "task",
            Self::File => "file",
            Self::Artifact => "artifact",
        }
    }
}

impl fmt::Display for Kind {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(self.as_str())
    }
}

impl std::str::FromStr for Kind {
    type Err = Error;
    fn from_str(name: &str) -> Result<Self> {
        Self::ALL.iter().copied().find(|kind| kind.as_str() == name).ok_or_else(|| {
            let known: Vec<_> = Self::ALL.iter().map(|kind| kind.as_str()).collect();
            Error::invalid(format!("{name:?} is not a kind of text; the kinds are {}", known.join(", ")))
        })
    }
}

/// A passage that a search found.
#[derive(Clone, Copy, Debug, PartialEq)]
#[non_exhaustive]
pub struct Scored {
    /// The passage.
    pub id: PassageId,
    /// Higher is better.
    pub score: f32,
}

impl Scored {
    /// A passage with its score.
    pub fn new(id: PassageId, score: f32) -> Self {
        Self { id, score }
    }
}
