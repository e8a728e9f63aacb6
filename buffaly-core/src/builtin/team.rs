//! The model's tools for children. Each only returns its message, and the machine sends it in the
//! commit that parks the call, so it goes exactly once.

use std::fmt::Write;

use schemars::JsonSchema;
use serde::Deserialize;

use crate::plugin::tool::{Assignment, FnTool, Output, ToolError, ToolOutput};
use crate::record::Effect;

const BOUNDED: &str = include_str!("bounded.md");

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct Delegation {
    /// What it must do, in full sentences.
    task: String,
    #[serde(default)]
    name: String,
    target: Option<String>,
    source: Option<String>,
    working_directory: Option<String>,
    expected_output: Option<String>,
}

fn assign(assignment: Assignment) -> Result<ToolOutput, ToolError> {
    Ok(ToolOutput(Output::Assign(Box::new(assignment))))
}

pub(super) fn delegate() -> FnTool {
    let delegate = |Delegation { name, task, target, source, working_directory, expected_output }| async move {
        if task.trim().is_empty() {
            return Err(ToolError::new("the task is empty"));
        }
        let mut text = format!("{BOUNDED}\nTask: {task}");
        let details = [
            ("Target", target),
            ("Source", source),
            ("Working directory (give it in your paths and commands)", working_directory),
            ("Expected output", expected_output),
        ];
        for (heading, detail) in details {
            if let Some(detail) = detail.filter(|detail| !detail.trim().is_empty()) {
                write!(text, "\n{heading}: {detail}")?;
            }
        }
        assign(Assignment { name, specialist: None, text, waits: true })
    };
    let description = "Has a child agent do a task, and gives its result. Calls in one reply run side by side.";
    let cues = [
        "delegat",
        "child",
        "subagent",
        "sub-agent",
        "sub agent",
        "another agent",
        "second agent",
        "helper agent",
        "a helper to",
        "hand off",
        "in parallel",
        "side by side",
    ];
    FnTool::new("delegate", description, delegate).effect(Effect::Idempotent).cues(cues)
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct Question {
    /// Its kind.
    specialist: String,
    message: String,
    /// A name, to keep several of one kind apart.
    key: Option<String>,
    /// If false, you go on and its answer comes later as a message.
    wait: Option<bool>,
    /// If true, it is ended for good, and gets no message.
    dismiss: Option<bool>,
}

/// `kinds` has the name of each profile, and what it is for.
pub(super) fn ask_specialist(kinds: &[(String, String)]) -> FnTool {
    let names: Vec<_> = kinds.iter().map(|(name, _)| name.clone()).collect();
    let ask = move |Question { specialist, message, key, wait, dismiss }| {
        let known = names.contains(&specialist).then_some(()).ok_or_else(|| {
            ToolError::new(format!("there is no specialist {specialist:?}. The kinds are: {}", names.join(", ")))
        });
        let name = key.filter(|key| !key.trim().is_empty()).unwrap_or_else(|| specialist.clone());
        std::future::ready(known.and_then(|()| match dismiss {
            Some(true) => Ok(ToolOutput(Output::Dismiss(name))),
            _ => assign(Assignment { name, specialist: Some(specialist), text: message, waits: wait != Some(false) }),
        }))
    };
    let list: String = kinds.iter().map(|(name, purpose)| format!("\n- {name}: {purpose}")).collect();
    let description =
        format!("Sends a message to a permanent child agent, which remembers your earlier ones. The kinds:{list}");
    FnTool::new(super::ASK_SPECIALIST, description, ask).effect(Effect::Idempotent)
}
