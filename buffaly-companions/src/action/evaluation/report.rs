//! What an evaluation found.

use std::fmt;

use buffaly_core::{entry::Failure, model::Usage};
use serde::{Deserialize, Serialize};

use crate::{
    Share,
    action::{TurnReview, Verdict},
    evaluation,
};

/// How one model did as the critic. It displays as a short table.
///
/// Trying to write an action is the model's decision at the gate, whether or not the write was accepted.
#[derive(Clone, Debug, PartialEq, Serialize)]
#[non_exhaustive]
pub struct Evaluation {
    /// The model, as `provider:name`.
    pub model: String,
    /// Of all turns, those for which it tried to write an action if and only if they are worth one. A review that failed is wrong.
    pub gate: Share,
    /// Of the turns worth an action, those for which it tried to write one.
    pub opened: Share,
    /// Of the same turns, those for which an action was stored.
    pub stored: Share,
    /// Of the other turns, those for which it tried to write one. A review that failed without trying is left out.
    pub needless: Share,
    /// Of the turns with a defect, those that it reported.
    pub bugs_found: Share,
    /// Of the other turns that got a verdict, those that it reported.
    pub false_bugs: Share,
    /// Of all turns, those whose verdict is their label.
    pub agreed: Share,
    /// Of all turns, those that got no verdict.
    pub failed: Share,
    /// Of all turns, those that code decided, with no model request.
    pub decided_by_code: Share,
    /// What all the reviews cost.
    pub usage: Usage,
    /// Each turn.
    pub trials: Vec<Trial>,
}

/// One labelled turn, and what the critic made of it. It displays as one line, without the model's words.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Trial {
    /// The name of the case.
    pub name: String,
    /// The verdict that it is labelled with.
    pub label: Verdict,
    /// The reason for the label.
    pub why: String,
    /// Whether the critic tried to write an action.
    pub tried_to_write: bool,
    /// The ledger's record.
    pub review: TurnReview,
    /// The source of the action that it stored.
    pub action: Option<String>,
    /// Whether its model was asked.
    pub asked_model: bool,
    /// Why the critic's turn failed, if it did.
    pub failure: Option<Failure>,
    /// What the review cost.
    pub usage: Usage,
}

impl Evaluation {
    pub(super) fn of(model: String, trials: Vec<Trial>) -> Self {
        let share = |among: &dyn Fn(&Trial) -> bool, counts: &dyn Fn(&Trial) -> bool| -> Share {
            trials.iter().filter(|trial| among(trial)).map(counts).collect()
        };
        let is_worthy = |trial: &Trial| matches!(trial.label, Verdict::Created | Verdict::Refined);
        let is_bug = |trial: &Trial| trial.label == Verdict::SuspectedBug;
        let is_judged = |trial: &Trial| trial.review.verdict.is_some();
        let tried = |trial: &Trial| trial.tried_to_write;
        let reported = |trial: &Trial| trial.review.verdict == Some(Verdict::SuspectedBug);
        Self {
            model,
            gate: share(&|_| true, &|trial| is_judged(trial) && tried(trial) == is_worthy(trial)),
            opened: share(&is_worthy, &tried),
            stored: share(&is_worthy, &|trial| trial.review.learned.as_ref().is_some_and(|one| !one.withdrawn)),
            needless: share(&|trial| !is_worthy(trial) && (is_judged(trial) || tried(trial)), &tried),
            bugs_found: share(&is_bug, &reported),
            false_bugs: share(&|trial| !is_bug(trial) && is_judged(trial), &reported),
            agreed: share(&|_| true, &|trial| trial.review.verdict == Some(trial.label)),
            failed: share(&|_| true, &|trial| !is_judged(trial)),
            decided_by_code: share(&|_| true, &|trial| !trial.asked_model),
            usage: evaluation::total(trials.iter().map(|trial| trial.usage)),
            trials,
        }
    }
}

impl fmt::Display for Evaluation {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        writeln!(f, "{} as the Online Action Critic, on {} model-labelled turns", self.model, self.trials.len())?;
        let rows = [
            ("Gate right", self.gate),
            ("Gate rightly opened", self.opened),
            ("Actions stored", self.stored),
            ("Gate wrongly opened", self.needless),
            ("Bugs found", self.bugs_found),
            ("False bugs", self.false_bugs),
            ("Verdicts as labelled", self.agreed),
            ("Failed reviews", self.failed),
            ("Decided by code", self.decided_by_code),
        ];
        evaluation::table(f, &rows, self.usage)
    }
}

impl fmt::Display for Trial {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.review.verdict {
            None => write!(f, "{}: failed", self.name),
            Some(verdict) if verdict == self.label => write!(f, "{}: {verdict}, as labelled", self.name),
            Some(verdict) => write!(f, "{}: {verdict}, but labelled {}", self.name, self.label),
        }
    }
}
