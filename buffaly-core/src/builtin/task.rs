//! The model's tool for its tasks.

use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::Value;

use super::layers::edit;
use crate::plugin::Profile;
use crate::plugin::tool::{FnTool, ToolCall, ToolError};
use crate::record::Effect;
use crate::record::layers::{Citation, Contents, Edit, NewCriterion, TaskChange, TaskId, TaskStatus};

const DESCRIPTION: &str =
    "Opens a task. Each criterion is a sentence on when it is done. Given an id, it updates or closes that task.";

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
#[schemars(extend("examples" = [{"title": "Fix the export", "criteria": ["The file opens"]}]))]
struct Arguments {
    #[schemars(with = "Option<String>")]
    id: Option<Value>,
    title: Option<String>,
    #[serde(default)]
    #[schemars(with = "Vec<String>")]
    criteria: Vec<Criterion>,
    /// A command that must pass after the last edit.
    check: Option<String>,
    status: Option<TaskStatus>,
    /// For each criterion, or one for all: the tool that met it, artifact:NAME or commit:HASH.
    #[serde(default)]
    evidence: Vec<String>,
    reason: Option<String>,
    finding: Option<String>,
    decision: Option<String>,
    scope: Option<String>,
    #[serde(default)]
    #[schemars(skip)]
    cite: Vec<Citation>,
}

#[derive(Deserialize)]
#[serde(untagged, expecting = "a criterion is a string, or has `text` and `check` and no unknown field")]
enum Criterion {
    Text(String),
    Checked(NewCriterion),
}

pub(super) fn write_task() -> FnTool {
    let write = |arguments: Arguments, call: ToolCall| async move {
        let layers = call.scope().layers();
        let (id, change) = arguments.into_change(&layers.contents().await?)?;
        layers.look_up_evidence(&change).await?;
        edit(Edit::Task { id, change })
    };
    FnTool::new("write_task", DESCRIPTION, write)
        .effect(Effect::ReadOnly)
        .cues(["a task", "new task", "the task", "tasks", "task-", "criteri"])
}

/// What follows a live task in the tool's result.
pub(crate) fn how_to_close(task: TaskId, profile: &Profile) -> String {
    let arguments = format!(r#"{{"id": "{task}", "status": "closed", "evidence": [string]}}"#);
    format!(
        "Do the work first, with your other tools. Then close {task}, with the name of the tool that did it as evidence: {}",
        profile.how_to_call("write_task", &arguments)
    )
}

impl Arguments {
    fn into_change(self, contents: &Contents) -> Result<(Option<TaskId>, TaskChange), ToolError> {
        let id = self.task(contents)?;
        let Self { title, criteria, check, status, evidence, reason, finding, decision, scope, mut cite, .. } = self;
        let criterion = |given| match given {
            Criterion::Text(text) => NewCriterion { text, check: None },
            Criterion::Checked(criterion) => criterion,
        };
        let mut criteria: Vec<_> = criteria.into_iter().map(criterion).collect();
        let existing = contents.live_tasks().find(|task| Some(task.id) == id).map_or(&[][..], |task| &task.criteria);
        if let Some(check) = check.filter(|check| !check.trim().is_empty()) {
            match &mut criteria[..] {
                [only] if only.check.is_none() && existing.is_empty() => only.check = Some(check),
                _ => criteria.push(NewCriterion { text: format!("`{check}` passes"), check: Some(check) }),
            }
        }
        // Models give the criteria again when they update a task.
        criteria.retain(|new| {
            !existing.iter().any(|old| old.text == new.text && (new.check.is_none() || old.check == new.check))
        });
        let unproven = existing.iter().map(|old| old.check.is_none() && old.evidence.is_none() && old.waiver.is_none());
        let unproven = unproven.chain(criteria.iter().map(|new| new.check.is_none()));
        let numbers = (1..).zip(unproven).filter(|(_, is_unproven)| *is_unproven).map(|(number, _)| number);
        let evidence: Vec<_> = evidence.into_iter().filter(|evidence| !evidence.trim().is_empty()).collect();
        let count = if evidence.len() == 1 { usize::MAX } else { evidence.len() };
        let evidence = evidence.into_iter().cycle().take(count);
        cite.extend(numbers.zip(evidence).map(|(criterion, evidence)| Citation { criterion, evidence }));
        Ok((id, TaskChange { title, scope, criteria, decision, finding, cite, status, reason }))
    }

    /// The task that is named, or the only one that can be meant. With none, a new one is opened.
    fn task(&self, contents: &Contents) -> Result<Option<TaskId>, ToolError> {
        let opens_one = self.title.is_some() && !(self.criteria.is_empty() && self.check.is_none());
        if let Some(id) = self.id.as_ref().filter(|id| *id != "") {
            let id = id.as_str().map_or_else(|| id.to_string(), str::to_owned).parse();
            // Models make up an id for the task that they are opening.
            let is_known = id.as_ref().is_ok_and(|id| contents.task(*id).is_some());
            if is_known || !opens_one {
                return Ok(Some(id?));
            }
        }
        let is_meant = |title: &str| self.title.as_ref().map_or(self.criteria.is_empty(), |given| given == title);
        let mut meant = contents.live_tasks().filter(|task| is_meant(&task.title)).map(|task| task.id);
        Ok(meant.next().filter(|_| meant.next().is_none()))
    }
}
