//! The model's tool for its Plan.

use schemars::JsonSchema;
use serde::Deserialize;

use super::layers::edit;
use crate::plugin::tool::{FnTool, ToolCall, ToolError};
use crate::record::Effect;
use crate::record::layers::{Edit, PlanChange, PlanDocument, StepChange, StepStatus};

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
#[schemars(extend("required" = ["steps"]))]
struct Arguments {
    #[schemars(with = "Option<Vec<String>>")]
    steps: Option<Vec<Step>>,
    /// The numbers of finished steps.
    #[serde(default)]
    done: Vec<u32>,
    #[schemars(skip)]
    next: Option<u32>,
    /// The path that the work is about.
    target: Option<String>,
    #[schemars(skip)]
    validation: Option<String>,
    #[schemars(skip)]
    stop: Option<String>,
}

/// Models that have seen other agents' plans often give a step its status.
#[derive(Deserialize)]
#[serde(untagged, expecting = "a step is a string")]
enum Step {
    Text(String),
    Detailed(StepChange),
}

pub(super) fn write_plan() -> FnTool {
    let write = |Arguments { steps, mut done, next, target, validation, stop }, call: ToolCall| async move {
        let change = |step| match step {
            Step::Text(text) => StepChange::new(text),
            Step::Detailed(change) => change,
        };
        let steps = steps.filter(|steps| !steps.is_empty() || done.is_empty());
        // Beside new steps, a model writes 0 for "none yet".
        if steps.is_some() && done == [0] {
            done.clear();
        }
        let mut steps = steps.map(|steps| steps.into_iter().map(change).collect());
        if !done.is_empty() {
            steps = Some(marked(&call.scope().layers().plan().read().await?.value, steps, &done)?);
        }
        edit(Edit::Plan(PlanChange { steps, next, target, validation, stop }))
    };
    FnTool::new("write_plan", "Saves your Plan, a short list of steps.", write).effect(Effect::ReadOnly)
}

/// These steps, or else the Plan's own, with some of them done.
fn marked(plan: &PlanDocument, steps: Option<Vec<StepChange>>, done: &[u32]) -> Result<Vec<StepChange>, ToolError> {
    let mut steps = steps.unwrap_or_else(|| plan.steps.iter().map(|step| StepChange::keep(step.id)).collect());
    let numbered = plan.changed(PlanChange::new().steps(steps.clone()))?;
    for number in done {
        let missing = || ToolError::new(format!("the Plan has no step {number}, and is unchanged:\n{plan}"));
        let place = numbered.steps.iter().position(|step| step.id == *number).ok_or_else(missing)?;
        steps[place].status = Some(StepStatus::Done);
    }
    Ok(steps)
}
