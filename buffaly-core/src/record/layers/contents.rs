//! What the layers hold now, derived from their entries.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use super::{
    ARTIFACTS, ArtifactInfo, FileInfo, PLAN, PlanDocument, Proof, Revised, SCRATCH, StepStatus, TaskDocument, TaskId,
    TaskInfo, TaskStatus,
};
use crate::base::{Seq, json, text};
use crate::record::entry::{Author, Body, Entry, EpochReason, ScratchMode};
use crate::record::{ContextItem, unlabelled};

/// How many names of unpinned files and artifacts the model is reminded of.
const NAMES_SHOWN: usize = 30;

/// All that comes back word for word is here in full. The rest is an index into the timeline.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct Contents {
    pub(crate) plan: Revised<PlanDocument>,
    pub(crate) scratch: Revised<String>,
    /// In order of id, from 1.
    pub(crate) tasks: Vec<(TaskInfo, Option<TaskDocument>)>,
    /// With the text of the pinned ones.
    pub(crate) files: BTreeMap<String, (FileInfo, Option<String>)>,
    pub(crate) artifacts: BTreeMap<String, ArtifactInfo>,
    /// By collection and name: the latest revision, and whether that has a value.
    pub(crate) definitions: BTreeMap<String, BTreeMap<String, (Seq, bool)>>,
    /// Revisions by others that the agent has not been told of, by name.
    pub(crate) unannounced: BTreeMap<String, Vec<Seq>>,
    pub(super) proof: Proof,
}

impl Contents {
    pub(crate) fn apply(&mut self, entry: &Entry) {
        let revision = entry.seq;
        let (name, by) = match &entry.body {
            Body::PlanWritten(written) => {
                self.plan = Revised { revision, value: written.plan.clone() };
                (PLAN.to_owned(), written.by)
            }
            Body::ScratchWritten(written) => {
                let (kept, separator) = self.scratch_before(written.mode);
                self.scratch.value.truncate(kept);
                self.scratch.value.extend([separator, &written.text]);
                self.scratch.revision = revision;
                (SCRATCH.to_owned(), written.by)
            }
            Body::TaskWritten(written) => {
                let TaskDocument { id, status, .. } = written.task;
                self.note_checks(written);
                let info = TaskInfo { id, title: text::head(&written.task.title, 120).to_owned(), status, revision };
                let row = (info, status.is_live().then(|| written.task.clone()));
                match self.tasks.binary_search_by_key(&id, |(info, _)| info.id) {
                    Ok(index) => self.tasks[index] = row,
                    Err(index) => self.tasks.insert(index, row),
                }
                (format!("{id}.md"), written.by)
            }
            Body::FileWritten(written) => {
                let (name, pinned) = (written.name.clone(), written.pinned);
                self.files.remove(&name);
                if let Some(text) = &written.text {
                    let info = FileInfo { name: name.clone(), pinned, bytes: text.len() as u64, revision };
                    self.files.insert(name.clone(), (info, pinned.then(|| text.clone())));
                }
                (name, written.by)
            }
            Body::ArtifactSaved(saved) => {
                let name = saved.name.clone();
                self.artifacts.remove(&name);
                if let Some(content) = &saved.content {
                    self.artifacts
                        .insert(name.clone(), ArtifactInfo { name: name.clone(), bytes: content.bytes, revision });
                }
                (format!("{ARTIFACTS}{name}"), saved.by)
            }
            Body::DefinitionWritten(written) => {
                let collection = self.definitions.entry(written.collection.clone()).or_default();
                collection.insert(written.name.clone(), (revision, written.value.is_some()));
                return;
            }
            // A session's first epoch opens with the layers as they stand.
            Body::EpochStarted(epoch) if epoch.reason == EpochReason::First => return self.unannounced.clear(),
            Body::Announcement(_) => return self.unannounced.clear(),
            _ => return,
        };
        if by != Author::Agent {
            self.unannounced.entry(name).or_default().push(revision);
        }
    }

    /// How many bytes of Scratch a write keeps, and what stands between those and its text.
    pub(super) fn scratch_before(&self, mode: ScratchMode) -> (usize, &'static str) {
        match (mode, self.scratch.value.as_str()) {
            (ScratchMode::Replace, _) | (_, "") => (0, ""),
            (_, old) => (old.len(), if old.ends_with('\n') { "" } else { "\n" }),
        }
    }

    pub(crate) fn task(&self, id: TaskId) -> Option<&(TaskInfo, Option<TaskDocument>)> {
        self.tasks.get(self.tasks.binary_search_by_key(&id, |(info, _)| info.id).ok()?)
    }

    pub(crate) fn live_tasks(&self) -> impl Iterator<Item = &TaskDocument> {
        self.tasks.iter().filter_map(|(_, live)| live.as_ref())
    }

    /// The first open task that was written after this entry.
    pub(crate) fn task_open_since(&self, seq: Seq) -> Option<TaskId> {
        let mut tasks = self.tasks.iter().map(|(info, _)| info);
        tasks.find(|info| info.status == TaskStatus::Open && info.revision > seq).map(|info| info.id)
    }

    /// Each layer that stays in view, by name, with Scratch cut to its budget.
    fn in_view(&self, scratch_tokens: usize) -> Vec<(String, String)> {
        let plan = (!self.plan.value.is_empty()).then(|| (PLAN.to_owned(), self.plan.value.to_string()));
        let notes = &self.scratch.value;
        let bytes = if text::tokens(notes) <= scratch_tokens { notes.len() } else { scratch_tokens * 3 };
        let pointer = |gap: std::ops::Range<usize>| {
            format!("bytes {} to {} are left out; read_state gives all of {SCRATCH}", gap.start, gap.end)
        };
        let scratch = (!notes.is_empty()).then(|| (SCRATCH.to_owned(), text::abridge(notes, bytes, pointer)));
        let tasks = self.live_tasks().map(|task| (format!("{}.md", task.id), task.to_string()));
        let pinned = self.files.iter().filter_map(|(name, (_, text))| Some((name.clone(), text.clone()?)));
        plan.into_iter().chain(scratch).chain(tasks).chain(pinned).collect()
    }

    /// The size of what always comes back whole.
    pub(crate) fn permanent_tokens(&self) -> usize {
        self.in_view(0).iter().filter(|(name, _)| name != SCRATCH).map(|(_, text)| text::tokens(text)).sum()
    }

    /// The layers as an epoch opens with them, or nothing if they are all empty.
    pub(crate) fn brief(&self, scratch_tokens: usize) -> String {
        let mut brief: String = self.in_view(scratch_tokens).iter().map(|(name, text)| document(name, text)).collect();
        let files =
            self.files.values().filter(|(info, _)| !info.pinned).map(|(info, _)| (info.revision, info.name.clone()));
        let artifacts = self.artifacts.values().map(|info| (info.revision, format!("{ARTIFACTS}{}", info.name)));
        let ended = self
            .tasks
            .iter()
            .filter(|(_, live)| live.is_none())
            .map(|(info, _)| (info.revision, format!("{}.md", info.id)));
        let mut others: Vec<_> = files.chain(artifacts).chain(ended).collect();
        others.sort_by(|a, b| b.cmp(a));
        if !others.is_empty() {
            let names: Vec<_> = others.iter().take(NAMES_SHOWN).map(|(_, name)| name.as_str()).collect();
            let more = if others.len() > names.len() { ", and older ones" } else { "" };
            brief.push_str(&format!("Not shown, for read_state: {}{more}.\n\n", names.join(", ")));
        }
        brief
    }

    /// Points to the Plan's next step.
    pub(crate) fn reminder(&self) -> Option<ContextItem> {
        let step = self.plan.value.next_step()?;
        let mut earlier = self.plan.value.steps.iter().take_while(|other| other.id != step.id).peekable();
        let place = if earlier.peek().is_some() && earlier.all(|other| other.status == StepStatus::Done) {
            format!("The steps of your Plan before step {} are done.", step.id)
        } else {
            format!("Your Plan's next step is step {}.", step.id)
        };
        let text = format!("{place} If the user wants you to go on, do this now: {}", step.text);
        Some(ContextItem::Reminder { text, entry: Some(self.plan.revision) })
    }

    /// The names of the tools that the layers call for as they stand.
    pub(crate) fn tools_called_for(&self) -> String {
        let has_unseen = !self.artifacts.is_empty() || self.files.values().any(|(info, _)| !info.pinned);
        let needs = [
            ("write_task", self.live_tasks().next().is_some()),
            ("write_scratch", !self.scratch.value.is_empty()),
            ("read_state", has_unseen),
        ];
        needs.iter().filter(|(_, is_needed)| *is_needed).map(|(tool, _)| *tool).collect::<Vec<_>>().join(" ")
    }

    /// What tells the agent of others' edits.
    pub(crate) fn announcement(&self, scratch_tokens: usize) -> String {
        let in_view = self.in_view(scratch_tokens);
        let changes = self.unannounced.keys().take(NAMES_SHOWN).map(|name| {
            let status = name.parse().ok().filter(|_| name.starts_with("task-")).and_then(|id| self.task(id));
            let exists = self.files.contains_key(name)
                || name.strip_prefix(ARTIFACTS).is_some_and(|name| self.artifacts.contains_key(name));
            match (in_view.iter().find(|(shown, _)| shown == name), status) {
                (Some((_, text)), _) => document(name, text),
                (None, Some((info, _))) => format!("{name} is now {}.\n", json::word(&info.status)),
                (None, None) if exists => format!("{name} was written; read_state shows it.\n"),
                (None, None) => format!("{name} is now empty or removed.\n"),
            }
        });
        let more = if self.unannounced.len() > NAMES_SHOWN { "More changed; read_state lists everything." } else { "" };
        format!("Your saved state was changed from outside. It now stands so:\n\n{}{more}", changes.collect::<String>())
            .trim_end()
            .to_owned()
    }
}

fn document(name: &str, text: &str) -> String {
    format!("<saved name={name:?}>\n{}\n</saved>\n\n", unlabelled(text.strip_suffix('\n').unwrap_or(text)))
}
