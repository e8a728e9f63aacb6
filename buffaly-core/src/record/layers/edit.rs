//! Edits, and the rules that every edit passes whoever makes it.

use base64::{Engine, prelude::BASE64_STANDARD};
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::{
    ARTIFACTS, Contents, MAX_ARTIFACT_BYTES, MAX_ARTIFACTS, MAX_DEFINITION_BYTES, MAX_DEFINITIONS, MAX_FILE_BYTES,
    MAX_FILES, MAX_PINNED_BYTES, MAX_SCRATCH_BYTES, PLAN, PlanChange, SCRATCH, TaskChange, TaskDocument, TaskId,
    TaskStatus, Waiver, check_size, proof,
};
use crate::base::{Error, ErrorKind, InputId, Result, Seq, check_name, json};
use crate::record::entry::{
    ArtifactSaved, Author, Body, DefinitionWritten, FileWritten, PlanWritten, ScratchMode, ScratchWritten, TaskWritten,
    ValueRef, Values,
};

/// A change to one layer. It travels as mail, so its JSON form never changes.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Edit {
    Plan(PlanChange),
    Scratch {
        mode: ScratchMode,
        text: String,
    },
    /// With no id, a new task.
    Task {
        id: Option<TaskId>,
        change: TaskChange,
    },
    Waive {
        id: TaskId,
        criterion: usize,
        waiver: Waiver,
    },
    /// With no text, a removal.
    File {
        name: String,
        text: Option<String>,
        pinned: bool,
    },
    Artifact {
        name: String,
        content: Option<ArtifactData>,
    },
    /// With no value, a removal.
    Definition {
        collection: String,
        name: String,
        value: Option<serde_json::Value>,
    },
}

impl Edit {
    /// Whether it can wipe out what another has written.
    fn overwrites(&self) -> bool {
        match self {
            Self::Task { change, .. } => {
                change.title.is_some() || change.scope.is_some() || change.status.is_some() || change.reason.is_some()
            }
            Self::Scratch { mode, .. } => *mode == ScratchMode::Replace,
            _ => true,
        }
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum ArtifactData {
    Text(String),
    Base64(String),
}

impl ArtifactData {
    /// Text stays text, so that secrets are found in it.
    pub(crate) fn of(data: &[u8]) -> Self {
        match std::str::from_utf8(data) {
            // JSON would spell each control character in six bytes.
            Ok(text) if json::size(&text) <= 2 * text.len() + 16 => Self::Text(text.to_owned()),
            _ => Self::Base64(BASE64_STANDARD.encode(data)),
        }
    }

    fn into_bytes(self) -> Result<Vec<u8>> {
        match self {
            Self::Text(text) => Ok(text.into()),
            Self::Base64(text) => BASE64_STANDARD
                .decode(text.trim())
                .map_err(|cause| Error::invalid(format!("the data is not Base64: {cause}"))),
        }
    }
}

/// Who makes an edit, and on what footing.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Editor {
    pub(crate) by: Author,
    /// The revision that the editor saw. The agent has seen all but what is still to be announced.
    pub(crate) seen: Option<Seq>,
    /// Lets the editor find the entry.
    pub(crate) request: Option<InputId>,
}

impl Contents {
    /// The entry that makes an edit, or why it cannot be made.
    pub(crate) fn prepare(&self, edit: Edit, editor: Editor, values: &mut Values) -> Result<Body> {
        let Editor { by, seen, request } = editor;
        if let Some((name, current)) = self.subject(&edit) {
            let is_stale =
                seen.map_or(edit.overwrites() && self.unannounced.contains_key(&name), |seen| seen != current);
            if is_stale {
                let message =
                    format!("{name} has changed since it was read, and is now at revision {current}; read it again");
                return Err(Error::new(ErrorKind::Conflict, message));
            }
        }
        Ok(match edit {
            Edit::Plan(change) if change == PlanChange::default() => {
                return Err(Error::invalid("the change to the Plan is empty; give its steps or another field"));
            }
            Edit::Scratch { mode: ScratchMode::Append, text } if text.trim().is_empty() => {
                return Err(Error::invalid("there is no text to add to Scratch"));
            }
            Edit::Plan(change) => {
                Body::PlanWritten(PlanWritten { plan: self.plan.value.changed(change)?, by, request })
            }
            Edit::Scratch { mode, text } => {
                let (kept, separator) = self.scratch_before(mode);
                check_scratch(kept + separator.len() + text.len())?;
                Body::ScratchWritten(ScratchWritten { mode, text, by, request })
            }
            Edit::Task { id, change } => {
                let before = id.map_or_else(|| self.new_task(), |id| self.live_task(id))?;
                let (size, task) = (before.to_string().len(), self.change_task(before, change)?);
                // A task that is full must still be able to end.
                let limit =
                    if task.status.is_live() { TaskDocument::MAX_BYTES.max(size) } else { 2 * TaskDocument::MAX_BYTES };
                check_size(
                    &format!("{}.md", task.id),
                    task.to_string().len(),
                    limit,
                    "keep long evidence in an artifact",
                )?;
                Body::TaskWritten(TaskWritten { task, by, request })
            }
            Edit::Waive { id, criterion, waiver } => {
                if by != Author::Host || waiver.by.trim().is_empty() || waiver.reason.trim().is_empty() {
                    return Err(Error::invalid("a waiver comes from the host, and says who gave it and why"));
                }
                check_size("the waiver", waiver.by.len() + waiver.reason.len(), 512, "shorten it")?;
                let mut task = self.live_task(id)?;
                proof::criterion(&mut task, criterion)?.waiver = Some(waiver);
                Body::TaskWritten(TaskWritten { task, by, request })
            }
            Edit::File { name, text, pinned } => {
                self.check_file(&name, text.as_deref(), pinned)?;
                Body::FileWritten(FileWritten { name, text, pinned, by, request })
            }
            Edit::Artifact { name, content } => {
                if name.starts_with(ARTIFACTS) {
                    return Err(Error::invalid(format!(
                        "the artifact's name {name:?} begins with {ARTIFACTS}; leave that out"
                    )));
                }
                let data = content.map(ArtifactData::into_bytes).transpose()?;
                check_slot("artifact", &name, &self.artifacts, data.as_ref(), MAX_ARTIFACTS)?;
                check_size(&name, data.as_ref().map_or(0, Vec::len), MAX_ARTIFACT_BYTES, "split it")?;
                // It must not pass for evidence, and only its size is at hand then.
                let data = data
                    .map(|data| if by == Author::Agent && data.trim_ascii().is_empty() { Vec::new() } else { data });
                let content = data.map(|data| {
                    let whole = ValueRef { value: json::value_name(&data), bytes: data.len() as u64 };
                    values.push((whole.value.clone(), Some(data.into())));
                    whole
                });
                Body::ArtifactSaved(ArtifactSaved { name, content, by, request })
            }
            Edit::Definition { collection, name, value } => {
                self.check_definition(&collection, &name, value.as_ref())?;
                let previous = self.definition(&collection, &name);
                Body::DefinitionWritten(DefinitionWritten { collection, name, value, previous, by, request })
            }
        })
    }

    /// The name and revision of what an edit changes, unless it is a new task.
    fn subject(&self, edit: &Edit) -> Option<(String, Seq)> {
        Some(match edit {
            Edit::Plan(_) => (PLAN.to_owned(), self.plan.revision),
            Edit::Scratch { .. } => (SCRATCH.to_owned(), self.scratch.revision),
            Edit::Task { id: None, .. } => return None,
            Edit::Definition { collection, name, .. } => (name.clone(), self.definition(collection, name)),
            Edit::Task { id: Some(id), .. } | Edit::Waive { id, .. } => {
                (format!("{id}.md"), self.task(*id)?.0.revision)
            }
            Edit::File { name, .. } => (name.clone(), self.files.get(name).map_or(Seq(0), |(info, _)| info.revision)),
            Edit::Artifact { name, .. } => {
                (format!("{ARTIFACTS}{name}"), self.artifacts.get(name).map_or(Seq(0), |info| info.revision))
            }
        })
    }

    fn new_task(&self) -> Result<TaskDocument> {
        if self.live_tasks().count() >= TaskDocument::MAX_LIVE {
            return Err(Error::invalid(format!(
                "{} tasks are open or blocked; close or supersede one first",
                TaskDocument::MAX_LIVE
            )));
        }
        let next = self.tasks.last().map_or(Some(1), |(info, _)| info.id.0.checked_add(1));
        let id = TaskId(next.ok_or_else(|| Error::invalid("the session has used its last task number"))?);
        let (title, scope, reason, criteria, decisions, findings) = Default::default();
        Ok(TaskDocument { id, title, scope, status: TaskStatus::Open, reason, criteria, decisions, findings })
    }

    fn live_task(&self, id: TaskId) -> Result<TaskDocument> {
        let (info, live) = self.task(id).ok_or_else(|| Error::new(ErrorKind::NotFound, format!("there is no {id}")))?;
        let ended = || {
            Error::new(
                ErrorKind::Conflict,
                format!("{id} is {} and cannot change; open a new task", json::word(&info.status)),
            )
        };
        live.clone().ok_or_else(ended)
    }

    fn check_file(&self, name: &str, text: Option<&str>, pinned: bool) -> Result<()> {
        let lower = name.to_lowercase();
        let is_task = lower.starts_with("task-") && lower.parse::<TaskId>().is_ok();
        if is_task
            || lower.starts_with(ARTIFACTS)
            || [PLAN, SCRATCH].iter().any(|taken| taken.eq_ignore_ascii_case(name))
        {
            return Err(Error::invalid(format!("the name {name:?} belongs to another layer; choose another")));
        }
        check_slot("file", name, &self.files, text, MAX_FILES)?;
        let size = text.map_or(0, str::len);
        check_size(name, size, MAX_FILE_BYTES, "split it")?;
        let others: usize = self
            .files
            .iter()
            .filter(|(other, _)| *other != name)
            .filter_map(|(_, (_, text))| text.as_ref())
            .map(String::len)
            .sum();
        let advice = "unpin a file, and read it when it is needed";
        check_size("the pinned files", others + if pinned { size } else { 0 }, MAX_PINNED_BYTES, advice)
    }
}

pub(crate) fn check_scratch(bytes: usize) -> Result<()> {
    let advice = "replace it with the notes that still matter, and move the rest to a file";
    check_size(SCRATCH, bytes, MAX_SCRATCH_BYTES, advice)
}

/// Checks that a name can be written, or with no content removed.
fn check_slot<T>(
    what: &str,
    name: &str,
    all: &std::collections::BTreeMap<String, T>,
    content: Option<impl Sized>,
    most: usize,
) -> Result<()> {
    check_name(&format!("{what}'s name"), name, 200)?;
    match (all.contains_key(name), content.is_some()) {
        (false, false) => Err(Error::new(ErrorKind::NotFound, format!("there is no {what} {name:?}"))),
        (false, true) if all.len() >= most => {
            Err(Error::invalid(format!("the session has {most} {what}s; remove one first")))
        }
        _ => Ok(()),
    }
}

impl Contents {
    /// A definition's latest revision.
    pub(crate) fn definition(&self, collection: &str, name: &str) -> Seq {
        self.definitions.get(collection).and_then(|all| all.get(name)).map_or(Seq(0), |(revision, _)| *revision)
    }

    fn check_definition(&self, collection: &str, name: &str, value: Option<&Value>) -> Result<()> {
        check_name("collection's name", collection, 64).and(check_name("definition's name", name, 200))?;
        let existing = self.definitions.get(collection).into_iter().flatten().filter(|(_, (_, exists))| *exists);
        let exists = existing.clone().any(|(other, _)| other == name);
        match value {
            None if exists => Ok(()),
            None => Err(Error::new(ErrorKind::NotFound, format!("there is no {name:?} in {collection:?}"))),
            Some(value) if value.is_null() || json::is_unstorable(value) => {
                Err(Error::invalid(format!("{name} is null, or {}", json::UNSTORABLE)))
            }
            Some(_) if !exists && existing.count() >= MAX_DEFINITIONS => {
                Err(Error::invalid(format!("{collection:?} has {} definitions; remove one first", MAX_DEFINITIONS)))
            }
            Some(value) => check_size(name, json::to_text(value).len(), MAX_DEFINITION_BYTES, "split it"),
        }
    }
}
