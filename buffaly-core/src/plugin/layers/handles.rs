//! Reading and editing one session's layers, from any process.

use std::sync::Arc;

use async_trait::async_trait;

use super::{Definitions, Placement, Plan, Scratch, Task};
use crate::base::{Error, ErrorKind, Result, Sealed, Seq};
use crate::plugin::SessionAccess;
use crate::record::entry::{Author, Body, CallStatus, Entry, ScratchMode, codec};
use crate::record::layers::{
    ARTIFACTS, ArtifactData, ArtifactInfo, Cited, Contents, Edit, Evidence, FileInfo, MAX_ARTIFACT_BYTES,
    MAX_ARTIFACTS, MAX_FILE_BYTES, MAX_FILES, MAX_PINNED_BYTES, MAX_SCRATCH_BYTES, PLAN, PlanChange, PlanDocument,
    Revised, SCRATCH, TaskChange, TaskDocument, TaskId, TaskInfo, Waiver, check_scratch, check_size,
};
use crate::record::tool_names;

/// The layers of one session, from [`Session::layers`](crate::Session::layers),
/// [`ToolCall::layers`](crate::tool::ToolCall::layers) or, read-only, [`Scope::layers`](crate::Scope::layers).
#[derive(Clone, derive_more::Debug)]
#[debug("Layers({:?})", self.access.timeline().session())]
pub struct Layers {
    pub(crate) access: Arc<dyn SessionAccess>,
    /// With none, edits are refused.
    pub(crate) author: Option<Author>,
}

impl Layers {
    /// The most that Scratch holds, in bytes.
    pub const MAX_SCRATCH_BYTES: usize = MAX_SCRATCH_BYTES;
    /// The largest file of the drawer, in bytes.
    pub const MAX_FILE_BYTES: usize = MAX_FILE_BYTES;
    /// The most that the pinned files take together, in bytes.
    pub const MAX_PINNED_BYTES: usize = MAX_PINNED_BYTES;
    /// The most files in the drawer.
    pub const MAX_FILES: usize = MAX_FILES;
    /// The largest artifact, in bytes.
    pub const MAX_ARTIFACT_BYTES: usize = MAX_ARTIFACT_BYTES;
    /// The most artifacts of a session.
    pub const MAX_ARTIFACTS: usize = MAX_ARTIFACTS;

    /// `Plan.md`.
    pub fn plan(&self) -> Arc<dyn Plan> {
        Arc::new(Handle(self.clone(), ()))
    }

    /// `Scratch.md`.
    pub fn scratch(&self) -> Arc<dyn Scratch> {
        Arc::new(Handle(self.clone(), ()))
    }

    /// One task, which need not exist yet.
    pub fn task(&self, id: TaskId) -> Arc<dyn Task> {
        Arc::new(Handle(self.clone(), id))
    }

    /// Every task, in order.
    pub async fn tasks(&self) -> Result<Vec<TaskInfo>> {
        Ok(self.contents().await?.tasks.into_iter().map(|(info, _)| info).collect())
    }

    /// Opens the next task. It needs a title and a criterion.
    ///
    /// After an error from the store it may or may not have been opened, so look before trying again.
    pub async fn open_task(&self, task: TaskChange) -> Result<Arc<dyn Task>> {
        self.look_up_evidence(&task).await?;
        match self.edit(Edit::Task { id: None, change: task }, Seq(0)).await?.body {
            Body::TaskWritten(written) => Ok(self.task(written.task.id)),
            _ => Err(self.misplaced("the new task")),
        }
    }

    /// The files of the drawer, in order of name.
    pub async fn files(&self) -> Result<Vec<FileInfo>> {
        Ok(self.contents().await?.files.into_values().map(|(info, _)| info).collect())
    }

    /// One file of the drawer.
    pub async fn file(&self, name: &str) -> Result<Revised<String>> {
        let revision = self.contents().await?.files.get(name).ok_or_else(|| self.missing(name))?.0.revision;
        match self.access.timeline().entry(revision).await?.body {
            Body::FileWritten(written) => Ok(Revised { revision, value: written.text.unwrap_or_default() }),
            _ => Err(self.misplaced(name)),
        }
    }

    /// Writes a file of the drawer, and gives the new revision.
    pub async fn write_file(&self, name: &str, text: &str, placement: Placement, seen: Seq) -> Result<Seq> {
        check_size(name, text.len(), Self::MAX_FILE_BYTES, "split it")?;
        let edit =
            Edit::File { name: name.to_owned(), text: Some(text.to_owned()), pinned: placement == Placement::Pinned };
        Ok(self.edit(edit, seen).await?.seq)
    }

    /// Takes a file out of the drawer. Its revisions stay on the timeline.
    pub async fn remove_file(&self, name: &str, seen: Seq) -> Result<()> {
        self.edit(Edit::File { name: name.to_owned(), text: None, pinned: false }, seen).await.map(drop)
    }

    /// The artifacts, in order of name.
    pub async fn artifacts(&self) -> Result<Vec<ArtifactInfo>> {
        Ok(self.contents().await?.artifacts.into_values().collect())
    }

    /// The data of one artifact.
    pub async fn artifact(&self, name: &str) -> Result<Revised<Vec<u8>>> {
        let revision = self
            .contents()
            .await?
            .artifacts
            .get(name)
            .ok_or_else(|| self.missing(&format!("{ARTIFACTS}{name}")))?
            .revision;
        let Body::ArtifactSaved(saved) = self.access.timeline().entry(revision).await?.body else {
            return Err(self.misplaced(name));
        };
        let value = saved.content.ok_or_else(|| self.misplaced(name))?.value;
        let data = self.access.value(&value).await?.ok_or_else(|| self.misplaced(name))?;
        Ok(Revised { revision, value: data.into() })
    }

    /// Saves an artifact, text or binary, and gives the new revision.
    pub async fn save_artifact(&self, name: &str, data: &[u8], seen: Seq) -> Result<Seq> {
        check_size(name, data.len(), Self::MAX_ARTIFACT_BYTES, "split it")?;
        Ok(self.edit(Edit::Artifact { name: name.to_owned(), content: Some(ArtifactData::of(data)) }, seen).await?.seq)
    }

    /// Takes an artifact off the list. Its revisions stay on the timeline.
    pub async fn remove_artifact(&self, name: &str, seen: Seq) -> Result<()> {
        self.edit(Edit::Artifact { name: name.to_owned(), content: None }, seen).await.map(drop)
    }

    /// One collection of definitions, such as `actions`.
    pub fn definitions(&self, collection: &str) -> Definitions {
        Definitions { layers: self.clone(), collection: collection.to_owned() }
    }

    /// Any layer as text, by its familiar name: `Plan.md`, `Scratch.md`, `task-01.md`, a file's
    /// name, or `artifacts/` and an artifact's.
    pub async fn markdown(&self, name: &str) -> Result<String> {
        let task = name.parse().ok().filter(|_| name.to_lowercase().starts_with("task-"));
        if name.eq_ignore_ascii_case(PLAN) {
            Ok(self.plan().read().await?.value.to_string())
        } else if name.eq_ignore_ascii_case(SCRATCH) {
            Ok(self.scratch().read().await?.value)
        } else if let Some(id) = task {
            Ok(self.task(id).read().await?.value.to_string())
        } else if let Some(artifact) = name.strip_prefix(ARTIFACTS) {
            String::from_utf8(self.artifact(artifact).await?.value)
                .map_err(|_| Error::invalid(format!("{name} is not text")))
        } else {
            Ok(self.file(name).await?.value)
        }
    }

    pub(crate) async fn contents(&self) -> Result<Contents> {
        self.access.contents().await
    }

    /// Checks the citations that only the timeline or an inspector can settle.
    pub(crate) async fn look_up_evidence(&self, change: &TaskChange) -> Result<()> {
        for citation in &change.cite {
            let fault = match Cited::parse(&citation.evidence)? {
                Cited::Evidence(Evidence::Call(id)) => match self.access.timeline().call(id).await?.result {
                    Some(result) if tool_names::is_bookkeeping(&result.tool) => {
                        "only keeps notes, and so proves nothing"
                    }
                    Some(result) if result.status == CallStatus::Succeeded => continue,
                    _ => "has not succeeded",
                },
                Cited::Evidence(Evidence::Commit(hash)) if !self.access.has_commit(&hash).await? => {
                    "is in no repository that the session's profile inspects"
                }
                _ => continue,
            };
            return Err(Error::invalid(format!("{} {fault}", citation.evidence)));
        }
        Ok(())
    }

    pub(super) async fn edit(&self, edit: Edit, seen: Seq) -> Result<Entry> {
        let by = self.author.ok_or_else(|| Error::invalid("a scope can read a session's layers but not edit them"))?;
        self.access.edit(edit, by, seen).await
    }

    fn missing(&self, name: &str) -> Error {
        Error::new(ErrorKind::NotFound, format!("session {} has no {name}", self.access.timeline().session()))
    }

    fn misplaced(&self, name: &str) -> Error {
        codec::damaged(self.access.timeline().session(), format!("{name} is not where its revision says"))
    }
}

#[derive(Debug)]
struct Handle<Id>(Layers, Id);

impl<Id> Sealed for Handle<Id> {}

#[async_trait]
impl Plan for Handle<()> {
    async fn read(&self) -> Result<Revised<PlanDocument>> {
        Ok(self.0.contents().await?.plan)
    }

    async fn write(&self, change: PlanChange, seen: Seq) -> Result<Seq> {
        Ok(self.0.edit(Edit::Plan(change), seen).await?.seq)
    }
}

#[async_trait]
impl Scratch for Handle<()> {
    async fn read(&self) -> Result<Revised<String>> {
        Ok(self.0.contents().await?.scratch)
    }

    async fn append(&self, text: &str, seen: Seq) -> Result<Seq> {
        check_scratch(text.len())?;
        Ok(self.0.edit(Edit::Scratch { mode: ScratchMode::Append, text: text.to_owned() }, seen).await?.seq)
    }

    async fn replace(&self, text: &str, seen: Seq) -> Result<Seq> {
        check_scratch(text.len())?;
        Ok(self.0.edit(Edit::Scratch { mode: ScratchMode::Replace, text: text.to_owned() }, seen).await?.seq)
    }
}

#[async_trait]
impl Task for Handle<TaskId> {
    fn id(&self) -> TaskId {
        self.1
    }

    async fn read(&self) -> Result<Revised<TaskDocument>> {
        let Self(layers, id) = self;
        let revision = layers.contents().await?.task(*id).ok_or_else(|| layers.missing(&id.to_string()))?.0.revision;
        match layers.access.timeline().entry(revision).await?.body {
            Body::TaskWritten(written) => Ok(Revised { revision, value: written.task }),
            _ => Err(layers.misplaced(&id.to_string())),
        }
    }

    async fn write(&self, change: TaskChange, seen: Seq) -> Result<Seq> {
        self.0.look_up_evidence(&change).await?;
        Ok(self.0.edit(Edit::Task { id: Some(self.1), change }, seen).await?.seq)
    }

    async fn waive(&self, criterion: usize, waiver: Waiver, seen: Seq) -> Result<Seq> {
        Ok(self.0.edit(Edit::Waive { id: self.1, criterion, waiver }, seen).await?.seq)
    }
}
