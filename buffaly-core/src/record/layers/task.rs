//! Durable scope, decisions, evidence and done criteria.

use std::{fmt, str::FromStr};

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::base::{CallId, Error, Result, json};

/// A task's number in its session. It displays as `task-01`, and parses from that, `task-01.md` or `1`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize, derive_more::Display)]
#[display("task-{:02}", self.0)]
pub struct TaskId(pub u32);

impl FromStr for TaskId {
    type Err = Error;
    fn from_str(text: &str) -> Result<Self> {
        let lower = text.trim().to_lowercase();
        let number = lower.trim_start_matches("task-").trim_end_matches(".md").parse();
        number.map(Self).map_err(|_| Error::invalid(format!("{text:?} is not a task; one looks like task-01")))
    }
}

/// What a `task-NN.md` holds. It displays as that Markdown.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct TaskDocument {
    /// Its number.
    pub id: TaskId,
    /// What it is called.
    pub title: String,
    /// What it covers, and what it does not.
    pub scope: String,
    /// Where it stands.
    pub status: TaskStatus,
    /// Why it is blocked or superseded.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub reason: Option<String>,
    /// What must hold for it to close. They are numbered from 1, and none is ever reworded or removed.
    pub criteria: Vec<Criterion>,
    /// What was decided along the way.
    pub decisions: Vec<String>,
    /// What was found along the way.
    pub findings: Vec<String>,
}

/// Where a task stands. A superseded or closed one never changes again.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
#[schemars(description = "")]
#[allow(missing_docs, reason = "the names say it, and the model would pay for each comment")]
#[non_exhaustive]
pub enum TaskStatus {
    Open,
    Blocked,
    Superseded,
    Closed,
}

impl TaskStatus {
    /// Whether there is still work in it: it is open or blocked.
    pub fn is_live(self) -> bool {
        matches!(self, Self::Open | Self::Blocked)
    }
}

/// One thing that must hold for a task to close.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Criterion {
    /// What must hold.
    pub text: String,
    /// A command that must have passed after the last edit. That run is then the evidence.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub check: Option<String>,
    /// What shows that it holds.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub evidence: Option<Evidence>,
    /// A person's word that it need not hold.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub waiver: Option<Waiver>,
}

impl Criterion {
    /// Whether code has seen its check pass. Other evidence was only cited: it exists, but may show nothing.
    pub fn is_verified(&self) -> bool {
        self.check.is_some() && self.evidence.is_some()
    }
}

/// Something that exists and shows that a criterion holds.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, derive_more::Display)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Evidence {
    /// A call that succeeded.
    #[display("call:{_0}")]
    Call(CallId),
    /// An artifact, by name.
    #[display("artifact:{_0}")]
    Artifact(String),
    /// A commit, by hash.
    #[display("commit:{_0}")]
    Commit(String),
}

impl From<Evidence> for String {
    fn from(evidence: Evidence) -> Self {
        evidence.to_string()
    }
}

/// A person's word that a criterion need not hold.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Waiver {
    /// Who, in the host's terms.
    pub by: String,
    /// Why.
    pub reason: String,
}

impl Waiver {
    /// A waiver by this person, for this reason.
    pub fn new(by: impl Into<String>, reason: impl Into<String>) -> Self {
        Self { by: by.into(), reason: reason.into() }
    }
}

/// A new task, or a change to one. What is not given stays as it is.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
#[schemars(description = "")]
#[non_exhaustive]
pub struct TaskChange {
    /// What it is called.
    #[schemars(description = "")]
    pub title: Option<String>,
    /// What it covers, and what not.
    pub scope: Option<String>,
    /// Done criteria to add. None can be changed later.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub criteria: Vec<NewCriterion>,
    /// A decision to record.
    #[schemars(description = "")]
    pub decision: Option<String>,
    /// A finding to record.
    #[schemars(description = "")]
    pub finding: Option<String>,
    /// Evidence for criteria.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub cite: Vec<Citation>,
    /// Closing needs evidence for every criterion.
    pub status: Option<TaskStatus>,
    /// Why it is blocked or superseded.
    pub reason: Option<String>,
}

/// A criterion to add to a task.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
#[schemars(description = "")]
#[non_exhaustive]
pub struct NewCriterion {
    /// What must hold.
    pub text: String,
    /// A command that must pass, run exactly so, after the last edit.
    pub check: Option<String>,
}

/// Evidence offered for a criterion.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
#[schemars(description = "")]
#[non_exhaustive]
pub struct Citation {
    /// Its number, from 1.
    pub criterion: usize,
    /// call:TOOL (its latest success), call:ID, artifact:NAME or commit:HASH
    pub evidence: String,
}

impl TaskChange {
    /// No change.
    pub fn new() -> Self {
        Self::default()
    }

    /// Sets what it is called.
    #[must_use]
    pub fn title(mut self, title: impl Into<String>) -> Self {
        self.title = Some(title.into());
        self
    }

    /// Sets what it covers.
    #[must_use]
    pub fn scope(mut self, scope: impl Into<String>) -> Self {
        self.scope = Some(scope.into());
        self
    }

    /// Adds a done criterion.
    #[must_use]
    pub fn criterion(mut self, text: impl Into<String>) -> Self {
        self.criteria.push(NewCriterion { text: text.into(), check: None });
        self
    }

    /// Adds a done criterion that a command checks.
    #[must_use]
    pub fn checked_criterion(mut self, text: impl Into<String>, command: impl Into<String>) -> Self {
        self.criteria.push(NewCriterion { text: text.into(), check: Some(command.into()) });
        self
    }

    /// Records a decision.
    #[must_use]
    pub fn decision(mut self, decision: impl Into<String>) -> Self {
        self.decision = Some(decision.into());
        self
    }

    /// Records a finding.
    #[must_use]
    pub fn finding(mut self, finding: impl Into<String>) -> Self {
        self.finding = Some(finding.into());
        self
    }

    /// Offers [evidence](Citation::evidence) for a criterion, counted from 1.
    #[must_use]
    pub fn cite(mut self, criterion: usize, evidence: impl Into<String>) -> Self {
        self.cite.push(Citation { criterion, evidence: evidence.into() });
        self
    }

    /// Sets where it stands.
    #[must_use]
    pub fn status(mut self, status: TaskStatus) -> Self {
        self.status = Some(status);
        self
    }

    /// Says why it is blocked or superseded.
    #[must_use]
    pub fn because(mut self, reason: impl Into<String>) -> Self {
        self.reason = Some(reason.into());
        self
    }
}

impl TaskDocument {
    /// The largest open task, in bytes of Markdown.
    pub const MAX_BYTES: usize = 8 << 10;
    /// The most tasks of a session that are open or blocked.
    pub const MAX_LIVE: usize = 16;
}

impl fmt::Display for TaskDocument {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let reason = self.reason.as_ref().map(|reason| format!(" ({reason})")).unwrap_or_default();
        writeln!(f, "# {}: {}\n\nStatus: {}{reason}", self.id, self.title, json::word(&self.status))?;
        if !self.scope.is_empty() {
            writeln!(f, "\n## Scope\n\n{}", self.scope)?;
        }
        writeln!(f, "\n## Done criteria\n")?;
        for (number, criterion @ Criterion { text, check, evidence, waiver }) in (1..).zip(&self.criteria) {
            let weight = if criterion.is_verified() { "verified by its check" } else { "cited, not verified" };
            writeln!(f, "{number}. [{}] {text}", if evidence.is_some() || waiver.is_some() { 'x' } else { ' ' })?;
            check.iter().try_for_each(|check| writeln!(f, "   - check: {check}"))?;
            evidence.iter().try_for_each(|evidence| writeln!(f, "   - evidence: {evidence} ({weight})"))?;
            waiver.iter().try_for_each(|waiver| writeln!(f, "   - waived by {}: {}", waiver.by, waiver.reason))?;
        }
        for (heading, items) in [("Decisions", &self.decisions), ("Findings", &self.findings)] {
            if !items.is_empty() {
                writeln!(f, "\n## {heading}\n\n- {}", items.join("\n- "))?;
            }
        }
        Ok(())
    }
}
