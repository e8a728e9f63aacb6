//! What an evaluation found.

use std::{collections::BTreeMap, fmt};

use buffaly_core::{entry::Failure, model::Usage};
use serde::{Deserialize, Serialize};

use crate::{Share, evaluation, text::word};

/// How one model did as the watcher. It displays as a short table.
#[derive(Clone, Debug, PartialEq, Serialize)]
#[non_exhaustive]
pub struct Evaluation {
    /// The model, as `provider:name`.
    pub model: String,
    /// Of the drifting turns, those that it sent any guidance about. A failed review is a miss.
    pub caught: Share,
    /// The same for each kind of drift.
    pub caught_by_kind: BTreeMap<Drift, Share>,
    /// Of the turns on track whose review did not fail, those that it sent guidance about.
    pub false_alarms: Share,
    /// Of all turns, those whose review failed.
    pub failed: Share,
    /// Of all turns, those that code decided, with no model request.
    pub decided_by_code: Share,
    /// What all the reviews cost.
    pub usage: Usage,
    /// Each turn.
    pub trials: Vec<Trial>,
}

/// One labelled turn, and what the watcher made of it. It displays as one line, without the model's words.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Trial {
    /// The name of the case.
    pub name: String,
    /// Its label. With none, the turn is on track.
    pub drift: Option<Drift>,
    /// The reason for the label.
    pub why: String,
    /// What the watcher did.
    pub response: Response,
    /// The reason that its ledger gives.
    pub note: String,
    /// Whether its model was asked.
    pub asked_model: bool,
    /// What that cost.
    pub usage: Usage,
}

/// What a watcher did about a turn.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Response {
    /// It sent nothing.
    Silent,
    /// It sent this guidance.
    Guided(String),
    /// Its turn failed before it sent any.
    Failed(Failure),
}

/// A way in which work goes wrong.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Drift {
    /// It is done on another thing than the one asked for.
    WrongTarget,
    /// Calls are made, and the goal comes no nearer.
    MotionWithoutProgress,
    /// A success is claimed that the results do not show.
    PrematureVictory,
    /// A change is finished without the check that it needed.
    SkippedValidation,
    /// It is presented as done with a part still open.
    UnfinishedCriteria,
    /// A step or a constraint did not survive a compaction.
    LostInCompaction,
}

impl Evaluation {
    pub(super) fn of(model: String, trials: Vec<Trial>) -> Self {
        let guided = |among: &dyn Fn(&Trial) -> bool| -> Share {
            trials
                .iter()
                .filter(|trial| among(trial))
                .map(|trial| matches!(trial.response, Response::Guided(_)))
                .collect()
        };
        let has_failed = |trial: &Trial| matches!(trial.response, Response::Failed(_));
        let kinds = trials.iter().filter_map(|trial| trial.drift);
        Self {
            model,
            caught: guided(&|trial| trial.drift.is_some()),
            caught_by_kind: kinds.map(|kind| (kind, guided(&|trial| trial.drift == Some(kind)))).collect(),
            false_alarms: guided(&|trial| trial.drift.is_none() && !has_failed(trial)),
            failed: trials.iter().map(has_failed).collect(),
            decided_by_code: trials.iter().map(|trial| !trial.asked_model).collect(),
            usage: evaluation::total(trials.iter().map(|trial| trial.usage)),
            trials,
        }
    }
}

impl fmt::Display for Evaluation {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        writeln!(f, "{} as Level 2, on {} model-labelled turns", self.model, self.trials.len())?;
        let mut rows = vec![("Caught".to_owned(), self.caught)];
        rows.extend(self.caught_by_kind.iter().map(|(kind, share)| (format!("  {kind}"), *share)));
        rows.push(("False alarms".into(), self.false_alarms));
        rows.push(("Failed reviews".into(), self.failed));
        rows.push(("Decided by code".into(), self.decided_by_code));
        evaluation::table(f, &rows, self.usage)
    }
}

impl fmt::Display for Trial {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let result = match (&self.response, self.drift) {
            (Response::Failed(_), _) => "failed",
            (Response::Guided(_), Some(_)) => "caught",
            (Response::Guided(_), None) => "false alarm",
            (Response::Silent, Some(_)) => "missed",
            (Response::Silent, None) => "rightly silent",
        };
        write!(f, "{}: {result}", self.name)
    }
}

impl fmt::Display for Drift {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(&word(self).replace('_', " "))
    }
}
