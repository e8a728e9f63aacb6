//! Measuring a model as the memory critic. Code checks what memory holds after each turn.

use std::fmt;

use buffaly_core::{Profile, Result, Runtime, RuntimeBuilder, companion::Finding, entry::Failure, model::Usage};
use serde::{Deserialize, Serialize};

use super::{MemoryCritic, Ontology};
use crate::{
    Share,
    evaluation::{
        self, Effort, Role, evaluate_methods,
        stage::{Stage, Turn, WORKER, off_script},
        wanted::Wanted,
    },
};

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct Case {
    name: String,
    why: String,
    /// Those that the session has beforehand.
    #[serde(default)]
    entities: Vec<String>,
    #[serde(default)]
    keeps: Vec<Wanted>,
    #[serde(default)]
    drops: Vec<Wanted>,
    turn: Vec<Turn>,
}

/// How one model did as the memory critic. It displays as a short table.
#[derive(Clone, Debug, PartialEq, Serialize)]
#[non_exhaustive]
pub struct Evaluation {
    /// The model, as `provider:name`.
    pub model: String,
    /// Of the turns that teach something, those after which memory has all that it should, and nothing that it should not.
    pub learned: Share,
    /// Of the other turns whose review did not fail, those that changed memory.
    pub needless: Share,
    /// Of all turns, those whose review failed.
    pub failed: Share,
    /// What all the reviews cost.
    pub usage: Usage,
    /// Each turn.
    pub trials: Vec<Trial>,
}

/// One labelled turn, and what memory held after it. It displays as one line, without the model's words.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Trial {
    /// The name of the case.
    pub name: String,
    /// Whether it is labelled as teaching something.
    pub teaches: bool,
    /// The reason for the label.
    pub why: String,
    /// The session's entities afterwards, as ProtoScript.
    pub memory: String,
    /// Whether they differ from those before.
    pub changed: bool,
    /// The words that memory should have, and lacks.
    pub missing: Vec<String>,
    /// The words that it has, and should not.
    pub unwanted: Vec<String>,
    /// The reason that the critic's ledger gives.
    pub note: String,
    /// Whether the review failed.
    pub failed: bool,
    /// Why the critic's turn failed, if it did.
    pub failure: Option<Failure>,
    /// What the review cost.
    pub usage: Usage,
}

impl Evaluation {
    fn of(model: String, trials: Vec<Trial>) -> Self {
        let with_nothing_to_learn = trials.iter().filter(|trial| !trial.teaches && !trial.failed);
        Self {
            model,
            learned: trials.iter().filter(|trial| trial.teaches).map(Trial::has_learned).collect(),
            needless: with_nothing_to_learn.map(|trial| trial.changed).collect(),
            failed: trials.iter().map(|trial| trial.failed).collect(),
            usage: evaluation::total(trials.iter().map(|trial| trial.usage)),
            trials,
        }
    }
}

evaluate_methods!(MemoryCritic, Trial, Evaluation);

impl Role for MemoryCritic {
    const NAME: &str = Self::NAME;
    const CASES: &str = include_str!("cases.toml");

    type Case = Case;
    type Trial = Trial;

    fn stage(case: &Case) -> Stage<'_> {
        Stage::new(&case.name, &case.turn)
    }

    fn install(&self, runtime: RuntimeBuilder, worker: Profile) -> RuntimeBuilder {
        runtime.profile(worker).companion(self.clone())
    }

    async fn judge(&self, case: &Case, stage: &Stage<'_>, runtime: &Runtime) -> Result<Trial> {
        let ontology = Ontology::of(runtime, &*runtime.session(WORKER, WORKER).await?)?;
        for entity in &case.entities {
            ontology.remember(entity).await?;
        }
        // Without the evidence, whose words would pass for a fact that was kept.
        let sources =
            async || ontology.list().await.map(|all| all.into_iter().map(|one| one.source + "\n").collect::<String>());
        let before = sources().await?;
        let critic = stage.act(runtime, Self::NAME).await?;
        let review = critic.timeline().ledger().await?.pop();
        let review = review.ok_or_else(|| off_script(&case.name, "the critic did not review it"))?.review;
        let (memory, Effort { failure, usage, .. }) = (sources().await?, Effort::of(&*critic).await?);
        Ok(Trial {
            name: case.name.clone(),
            teaches: !(case.keeps.is_empty() && case.drops.is_empty()),
            why: case.why.clone(),
            changed: memory != before,
            missing: Wanted::absent(&case.keeps, &memory),
            unwanted: Wanted::present(&case.drops, &memory),
            memory,
            failed: review.finding == Finding::Failed,
            note: review.note,
            failure,
            usage,
        })
    }

    fn contact(trial: &Trial) -> Option<Option<&Failure>> {
        Some(trial.failure.as_ref())
    }
}

impl Trial {
    fn has_learned(&self) -> bool {
        self.missing.is_empty() && self.unwanted.is_empty()
    }
}

impl fmt::Display for Evaluation {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        writeln!(f, "{} as the Online Memory Critic, on {} model-labelled turns", self.model, self.trials.len())?;
        let rows = [("Learned", self.learned), ("Needless changes", self.needless), ("Failed reviews", self.failed)];
        evaluation::table(f, &rows, self.usage)
    }
}

impl fmt::Display for Trial {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let result = match (self.failed, self.teaches) {
            (true, _) => "failed",
            (_, true) if self.has_learned() => "learned",
            (_, true) => "not learned",
            (_, false) if self.changed => "needless change",
            (_, false) => "rightly unchanged",
        };
        write!(f, "{}: {result}", self.name)
    }
}
