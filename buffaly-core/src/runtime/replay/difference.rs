//! What a replay finds.

use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::base::{SessionKey, TurnKey};
use crate::model::{ToolDefinition, Usage};
use crate::record::entry::{CallStatus, Outcome};

/// How a replay differs from its recording. It displays as a report for people.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
#[must_use = "a replay that differs is no error, so check `is_empty`"]
pub struct Difference {
    /// Every replayed turn, changed or not: the session's own in order, and then those of each child.
    pub turns: Vec<TurnDifference>,
    /// How many turns were not replayed, because they were stopped, killed or unfinished.
    pub skipped: usize,
}

impl Difference {
    /// Whether nothing has changed. Tokens do not count as a change.
    pub fn is_empty(&self) -> bool {
        self.changes().next().is_none()
    }

    /// The changes of all turns.
    pub fn changes(&self) -> impl Iterator<Item = &Change> {
        self.turns.iter().flat_map(|turn| &turn.changes)
    }

    /// The same without one aspect's changes. A [changed outcome](Change::Outcome) always stays.
    pub fn ignoring(mut self, aspect: Aspect) -> Self {
        self.turns.iter_mut().for_each(|turn| turn.changes.retain(|change| change.aspect() != Some(aspect)));
        self
    }

    /// What the replayed turns took in the recording.
    pub fn recorded_usage(&self) -> Usage {
        total(self.turns.iter().map(|turn| &turn.recorded))
    }

    /// What they took in the replay. With recorded replies, that is the same.
    pub fn replayed_usage(&self) -> Usage {
        total(self.turns.iter().map(|turn| &turn.replayed))
    }
}

fn total<'a>(runs: impl Iterator<Item = &'a Run>) -> Usage {
    let mut total = Usage::default();
    runs.for_each(|run| total += run.usage);
    total
}

/// One turn, as it was recorded and as it was replayed.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct TurnDifference {
    /// The session, or the child, whose turn it is.
    pub session: SessionKey,
    /// The turn in the recording.
    pub turn: TurnKey,
    /// The message that began it.
    pub message: String,
    /// What it did then.
    pub recorded: Run,
    /// What it does now.
    pub replayed: Run,
    /// What differs. A change of the setup is given only with the first of the turns in a row that have it.
    pub changes: Vec<Change>,
}

/// What one run of a turn did.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Run {
    /// Its calls in order, nested ones included.
    pub calls: Vec<Call>,
    /// How it ended.
    pub outcome: Outcome,
    /// Its answer, if it gave one.
    pub answer: Option<String>,
    /// What its replies cost.
    pub usage: Usage,
}

/// One call of a [`Run`].
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Call {
    /// The tool's name.
    pub tool: String,
    /// The arguments that were asked for, before any approver's edit.
    pub arguments: Value,
    /// Whether a tool made it, and not the model.
    pub is_nested: bool,
    /// Whether it was put to a person.
    pub needs_approval: bool,
    /// How it went. A replayed call whose result the recording lacks is [`NotRun`](CallStatus::NotRun).
    pub status: CallStatus,
    /// What the model was told if it did not succeed, shortened.
    pub error: Option<String>,
}

/// A group of [`Change`]s.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Aspect {
    /// The model, the instructions and the listed tools.
    Setup,
    /// Which calls are made, in what order, with which arguments, and whether they may run.
    Calls,
    /// The words of answers.
    Answers,
}

/// One way in which a replayed turn differs. Its JSON has the variant's name under `kind`.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(tag = "kind", rename_all = "snake_case")]
#[non_exhaustive]
#[expect(missing_docs, reason = "`recorded` is how it was and `replayed` how it is, in every variant")]
pub enum Change {
    /// Another model is asked.
    Model { recorded: String, replayed: String },
    /// The system text differs.
    Instructions { recorded: String, replayed: String },
    /// Requests list a new tool.
    ToolAdded { replayed: ToolDefinition },
    /// Requests no longer list a tool.
    ToolRemoved { recorded: ToolDefinition },
    /// A tool has another description or other parameters.
    ToolChanged { recorded: ToolDefinition, replayed: ToolDefinition },
    /// The replay makes a call that the recording lacks.
    CallAdded { replayed: Call },
    /// The replay does not make a recorded call.
    CallRemoved { recorded: Call },
    /// A tool is called with other arguments.
    Arguments { recorded: Call, replayed: Call },
    /// The same call goes otherwise: a policy now denies it, say, or its tool is gone.
    Status { recorded: Call, replayed: Call },
    /// The same call now needs approval, or no longer does.
    Approval { recorded: Call, replayed: Call },
    /// The same calls come in another order. These are their tools.
    Order { recorded: Vec<String>, replayed: Vec<String> },
    /// The answer has other words.
    Answer { recorded: String, replayed: String },
    /// The turn now fails, no longer does, or fails for another kind of reason.
    Outcome { recorded: Outcome, replayed: Outcome },
}

impl Change {
    fn aspect(&self) -> Option<Aspect> {
        use Change::*;
        match self {
            Model { .. } | Instructions { .. } | ToolAdded { .. } | ToolRemoved { .. } | ToolChanged { .. } => {
                Some(Aspect::Setup)
            }
            CallAdded { .. }
            | CallRemoved { .. }
            | Arguments { .. }
            | Status { .. }
            | Approval { .. }
            | Order { .. } => Some(Aspect::Calls),
            Answer { .. } => Some(Aspect::Answers),
            Outcome { .. } => None,
        }
    }
}
