//! The loop that every evaluation shares: choosing cases, playing each, and keeping what has been played.

mod journal;
pub(crate) mod stage;
pub(crate) mod wanted;

use std::{fmt, path::PathBuf};

use buffaly_core::{
    Error, ErrorKind, Profile, Result, Runtime, RuntimeBuilder, Session,
    entry::{Failure, Outcome},
    model::Usage,
};
use journal::Journal;
use serde::{Deserialize, Serialize, de::DeserializeOwned};
use stage::Stage;

use crate::{Share, text::spending};

/// Which cases an evaluation plays. By default that is all of its first set, from the start.
#[derive(Clone, Debug, Default)]
pub struct EvaluationOptions {
    sample: Option<usize>,
    is_held_out: bool,
    journal: Option<PathBuf>,
}

impl EvaluationOptions {
    /// The default.
    pub fn new() -> Self {
        Self::default()
    }

    /// Plays only this many cases, spread evenly over the set. They are the same each time.
    #[must_use]
    pub fn sample(mut self, cases: usize) -> Self {
        self.sample = Some(cases);
        self
    }

    /// Plays the second set, on which no rule or prompt was tuned. The watcher and the action critic have one.
    #[must_use]
    pub fn held_out(mut self) -> Self {
        self.is_held_out = true;
        self
    }

    /// Adds each trial to this file as it ends, and takes from it those that it already has for the same role and model.
    #[must_use]
    pub fn resume(mut self, file: impl Into<PathBuf>) -> Self {
        self.journal = Some(file.into());
        self
    }
}

/// How far an evaluation is.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Progress {
    /// The trials that have ended, this one included.
    pub done: usize,
    /// How many there are in all.
    pub total: usize,
}

/// A job that a model can be measured in.
pub(crate) trait Role {
    const NAME: &str;
    /// The sets of cases, as `[[case]]` tables.
    const CASES: &str;
    const HELD_OUT: Option<&str> = None;

    type Case: DeserializeOwned;
    type Trial: Serialize + DeserializeOwned;

    fn stage(case: &Self::Case) -> Stage<'_>;

    /// Gives a runtime the worker, and whatever is measured.
    fn install(&self, runtime: RuntimeBuilder, worker: Profile) -> RuntimeBuilder;

    /// Plays the case, and says what came of it.
    async fn judge(&self, case: &Self::Case, stage: &Stage<'_>, runtime: &Runtime) -> Result<Self::Trial>;

    /// Whether the model was asked, and if so why that failed.
    fn contact(trial: &Self::Trial) -> Option<Option<&Failure>>;
}

/// Gives a companion that is a [`Role`] its public methods. The evaluation is made by `of(model, trials)`.
macro_rules! evaluate_methods {
    ($companion:ty, $trial:ty, $evaluation:ty) => {
        impl $companion {
            /// Has its [model](Self::model) review each of the crate's model-labelled turns, one at a time.
            ///
            /// Each turn is played in a runtime of its own, in memory, with tools that only give recorded results.
            /// The companion and its tools are the real ones. `equip` gives each runtime the model's provider,
            /// and any catalogue or secrets. `progress` gets each trial as it ends. No fallback is used.
            ///
            /// It is an error if the provider fails, so that an outage is not taken for a score.
            pub async fn evaluate(
                &self,
                equip: impl Fn(RuntimeBuilder) -> RuntimeBuilder,
                progress: impl FnMut(&$trial, $crate::Progress),
            ) -> Result<$evaluation> {
                self.evaluate_with(&$crate::EvaluationOptions::new(), equip, progress).await
            }

            /// As [`evaluate`](Self::evaluate), on the turns that the options choose.
            pub async fn evaluate_with(
                &self,
                options: &$crate::EvaluationOptions,
                equip: impl Fn(RuntimeBuilder) -> RuntimeBuilder,
                progress: impl FnMut(&$trial, $crate::Progress),
            ) -> Result<$evaluation> {
                let mut companion = self.clone();
                let model = companion.setup.isolate_model()?;
                let trials = $crate::evaluation::run(&companion, &model, options, equip, progress).await?;
                Ok(<$evaluation>::of(model, trials))
            }
        }
    };
}
pub(crate) use evaluate_methods;

/// Plays the chosen cases one at a time, each in a runtime of its own.
pub(crate) async fn run<R: Role>(
    role: &R,
    model: &str,
    options: &EvaluationOptions,
    equip: impl Fn(RuntimeBuilder) -> RuntimeBuilder,
    mut progress: impl FnMut(&R::Trial, Progress),
) -> Result<Vec<R::Trial>> {
    let cases = choose::<R>(options)?;
    let mut journal = Journal::open(options.journal.as_deref(), R::NAME, model).await?;
    let (mut trials, mut has_answered) = (Vec::new(), false);
    for case in &cases {
        let stage = R::stage(case);
        let trial = match journal.trial(stage.name) {
            Some(trial) => trial,
            None => {
                let runtime = role.install(equip(stage.runtime()), stage.worker()).start().await?;
                let trial = role.judge(case, &stage, &runtime).await;
                runtime.shutdown().await;
                let trial = trial?;
                if let Some(failure) = R::contact(&trial).flatten().filter(|failure| is_outage(failure, has_answered)) {
                    return Err(Error::new(failure.kind, format!("{model} cannot be evaluated: {}", failure.message)));
                }
                journal.add(stage.name, &trial).await?;
                trial
            }
        };
        has_answered |= R::contact(&trial).is_some();
        progress(&trial, Progress { done: trials.len() + 1, total: cases.len() });
        trials.push(trial);
    }
    Ok(trials)
}

fn choose<R: Role>(options: &EvaluationOptions) -> Result<Vec<R::Case>> {
    #[derive(Deserialize)]
    #[serde(deny_unknown_fields)]
    struct Cases<C> {
        case: Vec<C>,
    }
    let lacking = || Error::new(ErrorKind::Invalid, format!("{} has no held-out cases", R::NAME));
    let text = if options.is_held_out { R::HELD_OUT.ok_or_else(lacking)? } else { R::CASES };
    let damaged = |fault| Error::new(ErrorKind::Corrupt, format!("the evaluation's cases cannot be read: {fault}"));
    let Cases::<R::Case> { case: all } = toml::from_str(text).map_err(damaged)?;
    let (size, wanted) = (all.len(), options.sample.unwrap_or(usize::MAX).min(all.len()));
    if wanted == 0 {
        return Err(Error::new(ErrorKind::Invalid, "a sample needs at least one case"));
    }
    // A set is ordered by label, so an even spread has each label in proportion.
    let chosen: Vec<_> = (0..wanted).map(|step| step * size / wanted).collect();
    Ok(all.into_iter().enumerate().filter(|(at, _)| chosen.contains(at)).map(|(_, case)| case).collect())
}

/// Whether the fault is the provider's, which must not be taken for a score, and not that of a model that got lost.
fn is_outage(failure: &Failure, has_answered: bool) -> bool {
    match failure.kind {
        ErrorKind::TooManyRounds | ErrorKind::RepeatedCalls | ErrorKind::InvalidAnswer => false,
        ErrorKind::EmptyReply | ErrorKind::RepeatedText | ErrorKind::CallNotMade => false,
        // From a server that has answered before, a garbled reply is the model's.
        ErrorKind::Protocol => !has_answered,
        _ => true,
    }
}

/// What a companion's one review cost, and how it went.
pub(crate) struct Effort {
    pub(crate) asked_model: bool,
    pub(crate) failure: Option<Failure>,
    pub(crate) usage: Usage,
}

impl Effort {
    pub(crate) async fn of(companion: &dyn Session) -> Result<Self> {
        let status = companion.status().await?;
        let asked_model = status.latest_turn.is_some();
        let failure = match status.latest_turn.and_then(|turn| turn.outcome) {
            Some(Outcome::Failed(failure)) => Some(failure),
            _ => None,
        };
        Ok(Self { asked_model, failure, usage: status.usage })
    }
}

pub(crate) fn total(usages: impl Iterator<Item = Usage>) -> Usage {
    let mut total = Usage::default();
    for usage in usages {
        total += usage;
    }
    total
}

/// Writes an evaluation's scores, and under them what they cost.
pub(crate) fn table(f: &mut fmt::Formatter<'_>, rows: &[(impl fmt::Display, Share)], usage: Usage) -> fmt::Result {
    for (name, share) in rows {
        writeln!(f, "{name:27}{share}")?;
    }
    write!(f, "{:27}{}", "Tokens", spending(usage))
}
