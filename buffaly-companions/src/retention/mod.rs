//! Measuring what a compaction's summary retains.
//!
//! Invented conversations are played through the real runtime and compacted, and code looks in each summary for the
//! facts that the agent would need to go on.
//!
//! ```no_run
//! use buffaly_companions::{EvaluationOptions, retention};
//! use buffaly_core::compaction::Handoff;
//!
//! # async fn demo(provider: impl buffaly_core::model::Provider + Clone) -> buffaly_core::Result<()> {
//! let (compactor, options) = (Handoff::new().model("ollama:qwen3"), EvaluationOptions::new());
//! let equip = |runtime: buffaly_core::RuntimeBuilder| runtime.provider(provider.clone());
//! println!("{}", retention::evaluate("ollama:qwen3", compactor, &options, equip, |_, _| {}).await?);
//! # Ok(())
//! # }
//! ```

use std::{fmt, sync::Arc};

use buffaly_core::{Profile, Result, Runtime, RuntimeBuilder, compaction::Compactor, entry::Failure, model::Usage};
use serde::{Deserialize, Serialize};

use crate::{
    EvaluationOptions, Progress, Share,
    evaluation::{
        self, Role,
        stage::{Stage, Turn, WORKER, off_script},
        wanted::Wanted,
    },
};

/// The name of this role, as the command and a file of trials have it.
pub const NAME: &str = "compaction";

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Case {
    name: String,
    keeps: Vec<Wanted>,
    /// The turns, counted from 1, after which it is also compacted.
    #[serde(default)]
    compacted_after: Vec<usize>,
    turn: Vec<Turn>,
}

/// How one compactor did. It displays as a short table.
#[derive(Clone, Debug, PartialEq, Serialize)]
#[non_exhaustive]
pub struct Evaluation {
    /// The model, or whatever else the compactor was named by.
    pub model: String,
    /// Of all the conversations' facts, those that their last summaries hold. A conversation that failed retains none.
    pub retained: Share,
    /// The bytes of those summaries, out of the bytes of the conversations.
    pub size: Share,
    /// Of the conversations, those for which the compactor failed, so that the runtime's fallback took over.
    pub failed: Share,
    /// What all the summaries cost.
    pub usage: Usage,
    /// Each conversation.
    pub trials: Vec<Trial>,
}

/// One conversation, and what its summary holds. It displays as one line, without the summary.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Trial {
    /// The name of the case.
    pub name: String,
    /// The last summary.
    pub summary: String,
    /// The facts that it holds.
    pub retained: Vec<String>,
    /// Those that it lacks.
    pub lost: Vec<String>,
    /// The bytes of the conversation's messages, arguments and results.
    pub conversation_bytes: u64,
    /// Why the compactor failed, if it did.
    pub failure: Option<Failure>,
    /// What its summaries cost.
    pub usage: Usage,
}

struct Summariser(Arc<dyn Compactor>);

/// Has a compactor summarise each of the crate's conversations. `model` names it in the result.
///
/// `equip` and `progress` are as for [`Level2::evaluate`](crate::Level2::evaluate). The sessions' own model is a script,
/// so a [`Handoff`](buffaly_core::compaction::Handoff) must name the model that writes.
pub async fn evaluate(
    model: &str,
    compactor: impl Compactor,
    options: &EvaluationOptions,
    equip: impl Fn(RuntimeBuilder) -> RuntimeBuilder,
    progress: impl FnMut(&Trial, Progress),
) -> Result<Evaluation> {
    let trials = evaluation::run(&Summariser(Arc::new(compactor)), model, options, equip, progress).await?;
    let facts = |trial: &Trial| {
        let held = std::iter::repeat_n(trial.failure.is_none(), trial.retained.len());
        held.chain(std::iter::repeat_n(false, trial.lost.len()))
    };
    Ok(Evaluation {
        model: model.to_owned(),
        retained: trials.iter().flat_map(facts).collect(),
        size: Share {
            count: trials.iter().map(|trial| trial.summary.len() as u64).sum(),
            of: trials.iter().map(|trial| trial.conversation_bytes).sum(),
        },
        failed: trials.iter().map(|trial| trial.failure.is_some()).collect(),
        usage: evaluation::total(trials.iter().map(|trial| trial.usage)),
        trials,
    })
}

impl Role for Summariser {
    const NAME: &str = NAME;
    const CASES: &str = include_str!("cases.toml");

    type Case = Case;
    type Trial = Trial;

    fn stage(case: &Case) -> Stage<'_> {
        Stage::new(&case.name, &case.turn)
    }

    fn install(&self, runtime: RuntimeBuilder, worker: Profile) -> RuntimeBuilder {
        runtime.profile(worker.compactor(Arc::clone(&self.0)))
    }

    async fn judge(&self, case: &Case, stage: &Stage<'_>, runtime: &Runtime) -> Result<Trial> {
        let session = runtime.session(WORKER, WORKER).await?;
        let (mut summary, mut failure, mut usage) = (String::new(), None, Usage::default());
        for (number, turn) in (1..).zip(&case.turn) {
            stage.play(&*session, turn).await?;
            if number == case.turn.len() || case.compacted_after.contains(&number) {
                let snapshot =
                    session.compact().await?.ok_or_else(|| off_script(&case.name, "it was not compacted"))?;
                summary = snapshot.summary.map(|summary| summary.text).unwrap_or_default();
                failure = failure.or(snapshot.fallback);
                usage += snapshot.usage;
            }
        }
        Ok(Trial {
            name: case.name.clone(),
            retained: Wanted::present(&case.keeps, &summary),
            lost: Wanted::absent(&case.keeps, &summary),
            conversation_bytes: case.turn.iter().map(|turn| turn.bytes() as u64).sum(),
            summary,
            failure,
            usage,
        })
    }

    fn contact(trial: &Trial) -> Option<Option<&Failure>> {
        // A summary that was empty, cut off or too long is the model's own failure.
        Some(trial.failure.as_ref().filter(|_| trial.usage.output_tokens.is_none()))
    }
}

impl fmt::Display for Evaluation {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        writeln!(f, "{} as the compactor, on {} model-labelled conversations", self.model, self.trials.len())?;
        let rows = [("Facts retained", self.retained), ("Size in bytes", self.size), ("Failed summaries", self.failed)];
        evaluation::table(f, &rows, self.usage)
    }
}

impl fmt::Display for Trial {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match (&self.failure, self.lost.as_slice()) {
            (Some(_), _) => write!(f, "{}: failed", self.name),
            (None, []) => write!(f, "{}: all retained", self.name),
            (None, lost) => write!(f, "{}: lost {}", self.name, lost.join(", ")),
        }
    }
}
