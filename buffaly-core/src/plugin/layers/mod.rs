//! State that outlives the model's context: Plan, Scratch, tasks, the files drawer, artifacts and definitions.
//!
//! Each write is an entry, and a **revision** is that entry's position; what was never written is
//! at revision 0. An edit names the revision that its author saw, and fails with
//! [`Conflict`](crate::ErrorKind::Conflict) if there is a newer one. The agent is told of others'
//! edits before its next step.
//!
//! ```
//! use buffaly_core::layers::{PlanChange, StepChange, TaskChange};
//!
//! # async fn demo(session: &dyn buffaly_core::Session) -> buffaly_core::Result<()> {
//! let layers = session.layers();
//! let seen = layers.plan().read().await?.revision;
//! layers.plan().write(PlanChange::new().steps([StepChange::new("Find the slow query")]), seen).await?;
//! layers.open_task(TaskChange::new().title("Fix the export").checked_criterion("Tests pass", "cargo test")).await?;
//! println!("{}", layers.markdown("task-01.md").await?);
//! # Ok(())
//! # }
//! ```

mod definitions;
mod handles;

use std::fmt;

use async_trait::async_trait;
pub use definitions::{DefinitionInfo, Definitions};
pub use handles::Layers;

use crate::base::{Result, Sealed, Seq};
pub use crate::record::layers::{
    ArtifactInfo, Citation, Criterion, Evidence, FileInfo, NewCriterion, PlanChange, PlanDocument, PlanStep, Revised,
    StepChange, StepStatus, TaskChange, TaskDocument, TaskId, TaskInfo, TaskStatus, Waiver,
};

/// `Plan.md`: the immediate route. Changing it never changes a task.
#[async_trait]
pub trait Plan: Sealed + fmt::Debug + Send + Sync {
    /// The Plan as it stands.
    async fn read(&self) -> Result<Revised<PlanDocument>>;

    /// Changes it, and gives the new revision.
    async fn write(&self, change: PlanChange, seen: Seq) -> Result<Seq>;
}

/// `Scratch.md`: working notes.
#[async_trait]
pub trait Scratch: Sealed + fmt::Debug + Send + Sync {
    /// The notes as they stand.
    async fn read(&self) -> Result<Revised<String>>;

    /// Adds text on a new line, and gives the new revision.
    async fn append(&self, text: &str, seen: Seq) -> Result<Seq>;

    /// Replaces all the notes, and gives the new revision.
    async fn replace(&self, text: &str, seen: Seq) -> Result<Seq>;
}

/// One `task-NN.md`: what success looks like.
///
/// It closes only when each criterion cites evidence that exists, has a check that passed after the
/// last edit, or was waived. That holds for the host too.
#[async_trait]
pub trait Task: Sealed + fmt::Debug + Send + Sync {
    /// Its number.
    fn id(&self) -> TaskId;

    /// The task as it stands.
    async fn read(&self) -> Result<Revised<TaskDocument>>;

    /// Changes it, and gives the new revision.
    async fn write(&self, change: TaskChange, seen: Seq) -> Result<Seq>;

    /// Records a person's word that a criterion, counted from 1, need not hold. Tools cannot.
    async fn waive(&self, criterion: usize, waiver: Waiver, seen: Seq) -> Result<Seq>;
}

/// How a file of the drawer reaches the model.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Placement {
    /// Every epoch opens with it, word for word.
    Pinned,
    /// The model reads it when it wants to.
    OnDemand,
}
