//! Which version of each thing a session has seen.

use std::collections::VecDeque;
use std::sync::{Arc, Mutex};

use serde::{Deserialize, Serialize};

use crate::base::{Secrets, Timestamp, json, lock};

/// How many things a session remembers a version of.
const REMEMBERED: usize = 1000;

/// What a session's calls have noted, oldest first.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct Seen {
    versions: Arc<VecDeque<(u64, u64)>>,
    /// Noted by reads whose results the model has not answered yet. Its other calls of that reply knew nothing of them.
    unanswered: Vec<(u64, u64)>,
    /// When the session began.
    pub(crate) since: Option<Timestamp>,
    has_mask: bool,
}

impl Seen {
    /// Adds what a call has noted, for the very next call.
    pub(crate) fn add(&mut self, noted: &[(u64, u64)]) {
        for &(name, version) in noted {
            self.unanswered.retain(|(other, _)| *other != name);
            let versions = Arc::make_mut(&mut self.versions);
            versions.retain(|(other, _)| *other != name);
            versions.drain(..versions.len().saturating_sub(REMEMBERED - 1));
            versions.push_back((name, version));
        }
    }

    /// Adds what a read has noted, for the calls of the model's next reply.
    pub(crate) fn add_from_next_reply(&mut self, noted: &[(u64, u64)]) {
        self.unanswered.extend(noted);
    }

    pub(crate) fn replied(&mut self) {
        let answered = std::mem::take(&mut self.unanswered);
        self.add(&answered);
    }

    /// The model is shown this text.
    pub(crate) fn shown(&mut self, text: &str) {
        self.has_mask = self.has_mask || text.contains(Secrets::MASK);
    }
}

/// The versions of outside things, such as files, that a session's tools have shown its model. With them a tool can
/// refuse to overwrite what has changed since. A session remembers the latest 1,000, across processes.
#[derive(Clone, Debug)]
pub struct Versions {
    seen: Seen,
    noted: Arc<Mutex<Vec<(u64, u64)>>>,
}

impl Versions {
    pub(crate) fn new(seen: Seen) -> Self {
        Self { seen, noted: Arc::default() }
    }

    /// The version that an earlier call noted under this name.
    pub fn get(&self, name: &str) -> Option<u64> {
        let name = json::digest(&[name]);
        self.seen.versions.iter().find(|(other, _)| *other == name).map(|(_, version)| *version)
    }

    /// Whether a message or a result has shown the model `[secret]`.
    pub fn has_shown_a_mask(&self) -> bool {
        self.seen.has_mask
    }

    /// Notes a version. It is stored with the call's result. What a read-only call of the model notes counts from the
    /// model's next reply, since the other calls of this one were written without it.
    pub fn note(&self, name: &str, version: u64) {
        lock(&self.noted).push((json::digest(&[name]), version));
    }

    /// When the session began. Its model cannot have seen an earlier version of what has not changed since.
    pub fn since(&self) -> Timestamp {
        self.seen.since.unwrap_or_else(Timestamp::now)
    }

    pub(crate) fn take_noted(&self) -> Vec<(u64, u64)> {
        std::mem::take(&mut lock(&self.noted))
    }
}
