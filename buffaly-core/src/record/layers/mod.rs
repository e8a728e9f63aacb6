//! The Plan, Scratch, tasks, files, artifacts and definitions as they are stored, and the rules for editing them.

mod contents;
mod edit;
mod plan;
mod proof;
mod task;

pub(crate) use contents::Contents;
pub(crate) use edit::{ArtifactData, Edit, Editor, check_scratch};
pub use plan::{PlanChange, PlanDocument, PlanStep, StepChange, StepStatus};
pub(crate) use proof::{Cited, Proof};
use serde::{Deserialize, Serialize};
pub use task::{Citation, Criterion, Evidence, NewCriterion, TaskChange, TaskDocument, TaskId, TaskStatus, Waiver};

use crate::base::{Error, Result, Seq};

pub(crate) const PLAN: &str = "Plan.md";
pub(crate) const SCRATCH: &str = "Scratch.md";
pub(crate) const ARTIFACTS: &str = "artifacts/";

pub(crate) const MAX_SCRATCH_BYTES: usize = 64 << 10;
pub(crate) const MAX_FILE_BYTES: usize = 1 << 20;
pub(crate) const MAX_PINNED_BYTES: usize = 32 << 10;
pub(crate) const MAX_FILES: usize = 1000;
pub(crate) const MAX_ARTIFACT_BYTES: usize = 12 << 20;
pub(crate) const MAX_ARTIFACTS: usize = 10_000;
pub(crate) const MAX_DEFINITION_BYTES: usize = 256 << 10;
pub(crate) const MAX_DEFINITIONS: usize = 10_000;

/// A value with the revision that it was read at.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Revised<T> {
    /// The position of the entry that last wrote it, or 0.
    pub revision: Seq,
    /// The value.
    pub value: T,
}

/// A task in a listing.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct TaskInfo {
    /// Its number.
    pub id: TaskId,
    /// The start of its title.
    pub title: String,
    /// Where it stands.
    pub status: TaskStatus,
    /// Its latest revision.
    pub revision: Seq,
}

/// A file of the drawer in a listing.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct FileInfo {
    /// Its name.
    pub name: String,
    /// Whether every epoch opens with it.
    pub pinned: bool,
    /// Its size.
    pub bytes: u64,
    /// Its latest revision.
    pub revision: Seq,
}

/// An artifact in a listing.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct ArtifactInfo {
    /// Its name.
    pub name: String,
    /// Its size.
    pub bytes: u64,
    /// Its latest revision.
    pub revision: Seq,
}

pub(crate) fn check_size(what: &str, size: usize, limit: usize, advice: &str) -> Result<()> {
    if size > limit {
        return Err(Error::invalid(format!("{what} would take {size} bytes and the limit is {limit}; {advice}")));
    }
    Ok(())
}
