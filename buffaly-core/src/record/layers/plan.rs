//! The immediate route.

use std::fmt;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::check_size;
use crate::base::{Error, Result, json};

/// What `Plan.md` holds. It displays as that Markdown.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
#[non_exhaustive]
pub struct PlanDocument {
    /// The steps, in order.
    pub steps: Vec<PlanStep>,
    /// The path that the work is about.
    pub target: String,
    /// How the work is checked.
    pub validation: String,
    /// When to stop.
    pub stop: String,
    /// The step named as next.
    next: Option<u32>,
    /// The highest id ever given, so that none is used twice.
    last_id: u32,
}

/// One step of a Plan.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct PlanStep {
    /// Stays with the step through every revision, and is never reused.
    pub id: u32,
    /// What to do.
    pub text: String,
    /// How far it is.
    pub status: StepStatus,
}

/// How far a step is.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
#[schemars(description = "")]
#[allow(missing_docs, reason = "the names say it, and the model would pay for each comment")]
#[non_exhaustive]
pub enum StepStatus {
    #[default]
    #[serde(alias = "pending")]
    Todo,
    #[serde(alias = "in_progress")]
    Doing,
    #[serde(alias = "completed")]
    Done,
    Blocked,
    Skipped,
}

/// A change to the Plan. What is `None` stays as it is.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
#[schemars(description = "")]
#[non_exhaustive]
pub struct PlanChange {
    /// The whole list, in order.
    pub steps: Option<Vec<StepChange>>,
    /// The next step's id, if not the first unfinished one.
    pub next: Option<u32>,
    /// The path that the work is about.
    pub target: Option<String>,
    /// How the work is checked.
    pub validation: Option<String>,
    /// When to stop.
    pub stop: Option<String>,
}

/// One step in a [`PlanChange`].
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
#[schemars(description = "")]
#[non_exhaustive]
pub struct StepChange {
    /// An existing step, whose text and status stay unless given.
    pub id: Option<u32>,
    /// What to do.
    pub text: Option<String>,
    /// How far it is.
    pub status: Option<StepStatus>,
}

impl StepChange {
    /// A step with this text: the existing one if there is such a step, and otherwise a new one.
    pub fn new(text: impl Into<String>) -> Self {
        Self { text: Some(text.into()), ..Self::default() }
    }

    /// An existing step, as it is.
    pub fn keep(id: u32) -> Self {
        Self { id: Some(id), ..Self::default() }
    }

    /// Sets its status.
    #[must_use]
    pub fn status(mut self, status: StepStatus) -> Self {
        self.status = Some(status);
        self
    }
}

impl PlanChange {
    /// No change.
    pub fn new() -> Self {
        Self::default()
    }

    /// Replaces the list of steps.
    #[must_use]
    pub fn steps(mut self, steps: impl IntoIterator<Item = StepChange>) -> Self {
        self.steps = Some(steps.into_iter().collect());
        self
    }

    /// Names the step to take next.
    #[must_use]
    pub fn next(mut self, id: u32) -> Self {
        self.next = Some(id);
        self
    }

    /// Sets the path that the work is about.
    #[must_use]
    pub fn target(mut self, target: impl Into<String>) -> Self {
        self.target = Some(target.into());
        self
    }

    /// Sets how the work is checked.
    #[must_use]
    pub fn validation(mut self, validation: impl Into<String>) -> Self {
        self.validation = Some(validation.into());
        self
    }

    /// Sets when to stop.
    #[must_use]
    pub fn stop(mut self, stop: impl Into<String>) -> Self {
        self.stop = Some(stop.into());
        self
    }
}

impl PlanDocument {
    /// The largest Plan, in bytes of Markdown.
    pub const MAX_BYTES: usize = 4 << 10;

    /// The step to take next: the one named so, else the one under way, else the first to do.
    pub fn next_step(&self) -> Option<&PlanStep> {
        let with = |status| self.steps.iter().find(|step| step.status == status);
        let is_unfinished = |step: &&PlanStep| !matches!(step.status, StepStatus::Done | StepStatus::Skipped);
        let named = self.steps.iter().find(|step| Some(step.id) == self.next).filter(is_unfinished);
        named.or_else(|| with(StepStatus::Doing)).or_else(|| with(StepStatus::Todo))
    }

    /// Whether it says nothing.
    pub fn is_empty(&self) -> bool {
        self.steps.is_empty() && self.target.is_empty() && self.validation.is_empty() && self.stop.is_empty()
    }

    pub(crate) fn changed(&self, change: PlanChange) -> Result<Self> {
        let (mut plan, mut next) = (self.clone(), change.next);
        if let Some(steps) = change.steps {
            let named: Vec<_> = steps.iter().filter_map(|step| step.id).collect();
            plan.steps.clear();
            for step in steps {
                let is_next = step.id.is_some() && step.id == change.next;
                plan.add(step, self, &named)?;
                // A new step may not have got the number that it came with.
                next = plan.steps.last().filter(|_| is_next).map(|step| step.id).or(next);
            }
        }
        if let Some(next) = next.filter(|next| !plan.steps.iter().any(|step| step.id == *next)) {
            return Err(Error::invalid(format!("the Plan has no step {next} to take next")));
        }
        plan.next = next.or(plan.next.filter(|next| plan.steps.iter().any(|step| step.id == *next)));
        plan.target = change.target.unwrap_or(plan.target);
        plan.validation = change.validation.unwrap_or(plan.validation);
        plan.stop = change.stop.unwrap_or(plan.stop);
        let advice = "drop finished steps, and keep details in Scratch or a task";
        check_size("Plan.md", plan.to_string().len(), Self::MAX_BYTES, advice)?;
        Ok(plan)
    }

    fn add(&mut self, change: StepChange, before: &Self, named: &[u32]) -> Result<()> {
        let is_free = |id: u32| !self.steps.iter().any(|step| step.id == id);
        let existing = before.steps.iter().find(|step| match change.id {
            Some(id) => step.id == id,
            None => Some(&step.text) == change.text.as_ref() && is_free(step.id) && !named.contains(&step.id),
        });
        let id = match (existing, change.id) {
            (Some(step), _) if !is_free(step.id) => {
                return Err(Error::invalid(format!("step {} is listed twice", step.id)));
            }
            (Some(step), _) => step.id,
            // Models number new steps themselves, and a number that has been used is not theirs to take.
            (None, _) => {
                self.last_id = self.last_id.saturating_add(1);
                self.last_id
            }
        };
        let text =
            change.text.or_else(|| existing.map(|step| step.text.clone())).filter(|text| !text.trim().is_empty());
        let text =
            text.ok_or_else(|| Error::invalid("each step needs its text, or the id of a step that the Plan has"))?;
        let status = change.status.or(existing.map(|step| step.status)).unwrap_or_default();
        self.steps.push(PlanStep { id, text, status });
        Ok(())
    }
}

impl fmt::Display for PlanDocument {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        writeln!(f, "# Plan")?;
        let next = self.next_step().map(|step| format!("step {}", step.id)).unwrap_or_default();
        for (label, text) in
            [("Target", &self.target), ("Validation", &self.validation), ("Stop", &self.stop), ("Next", &next)]
        {
            if !text.is_empty() {
                write!(f, "\n{label}: {text}\n")?;
            }
        }
        if !self.steps.is_empty() {
            writeln!(f)?;
        }
        for PlanStep { id, text, status } in &self.steps {
            writeln!(f, "- [{}] {id}. {text}", json::word(status))?;
        }
        Ok(())
    }
}
