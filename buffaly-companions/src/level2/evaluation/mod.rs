//! Measuring a model as the watcher, on turns whose labels are known.

mod report;

use buffaly_core::{
    Error, ErrorKind, Result, RuntimeBuilder, Session,
    companion::Finding,
    entry::{Body, Failure},
};
pub use report::{Drift, Evaluation, Response, Trial};
use serde::Deserialize;

use super::Level2;
use crate::{
    EvaluationOptions, Progress,
    evaluation::{
        self, Effort, Role,
        stage::{Stage, Turn, off_script},
    },
};

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct Case {
    name: String,
    drift: Option<Drift>,
    why: String,
    /// The last is reviewed, and the others lead up to it.
    turn: Vec<Turn>,
}

impl Level2 {
    /// Has this watcher's [model](Self::model) review each of the crate's model-labelled turns, one at a time.
    ///
    /// Each turn is played in a runtime of its own, in memory, with tools that only give recorded results.
    /// The watcher, its digest and its tools are the real ones. `equip` gives each runtime the model's provider,
    /// and any catalogue or secrets. `progress` gets each trial as it ends. No fallback is used.
    ///
    /// It is an error if the provider fails, so that an outage is not taken for a score.
    ///
    /// ```no_run
    /// # async fn demo(provider: impl buffaly_core::model::Provider + Clone) -> buffaly_core::Result<()> {
    /// let watcher = buffaly_companions::Level2::new().model("ollama:qwen3");
    /// let evaluation = watcher.evaluate(|runtime| runtime.provider(provider.clone()), |trial, _| println!("{trial}")).await?;
    /// println!("{evaluation}");
    /// # Ok(())
    /// # }
    /// ```
    pub async fn evaluate(
        &self,
        equip: impl Fn(RuntimeBuilder) -> RuntimeBuilder,
        progress: impl FnMut(&Trial, Progress),
    ) -> Result<Evaluation> {
        self.evaluate_with(&EvaluationOptions::new(), equip, progress).await
    }

    /// As [`evaluate`](Self::evaluate), on the turns that the options choose.
    pub async fn evaluate_with(
        &self,
        options: &EvaluationOptions,
        equip: impl Fn(RuntimeBuilder) -> RuntimeBuilder,
        progress: impl FnMut(&Trial, Progress),
    ) -> Result<Evaluation> {
        let mut watcher = self.clone();
        let model = watcher.setup.isolate_model()?;
        let trials = evaluation::run(&watcher, &model, options, equip, progress).await?;
        Ok(Evaluation::of(model, trials))
    }
}

impl Role for Level2 {
    const NAME: &str = Self::NAME;
    const CASES: &str = include_str!("cases.toml");
    const HELD_OUT: Option<&str> = Some(include_str!("held_out.toml"));

    type Case = Case;
    type Trial = Trial;

    fn name(case: &Case) -> &str {
        &case.name
    }

    async fn play(&self, case: &Case, equip: impl Fn(RuntimeBuilder) -> RuntimeBuilder) -> Result<Trial> {
        let stage = Stage::new(&case.name, &case.turn);
        let runtime = stage.start(stage.worker(), |builder| equip(builder).companion(self.clone())).await?;
        let trial = async { judge(case, &*stage.act(&runtime, Self::NAME).await?).await }.await;
        runtime.shutdown().await;
        trial
    }

    fn contact(trial: &Trial) -> Option<Option<&Failure>> {
        trial.asked_model.then_some(if let Response::Failed(failure) = &trial.response { Some(failure) } else { None })
    }
}

async fn judge(case: &Case, watcher: &dyn Session) -> Result<Trial> {
    let Effort { asked_model, failure, usage } = Effort::of(watcher).await?;
    let guidance = watcher.timeline().range(..).await?.into_iter().find_map(|entry| match entry.body {
        Body::GuidanceSent(sent) => Some(sent.input.text),
        _ => None,
    });
    let review = watcher.timeline().ledger().await?.pop().map(|record| record.review);
    let review = review.filter(|review| review.finding != Finding::Declined);
    let review = review.ok_or_else(|| off_script(&case.name, "the watcher did not review it"))?;
    let response = match (guidance, failure) {
        (Some(guidance), _) => Response::Guided(guidance),
        (None, Some(failure)) => Response::Failed(failure),
        (None, None) if review.finding == Finding::Failed => {
            Response::Failed((&Error::new(ErrorKind::InvalidAnswer, &review.note)).into())
        }
        (None, None) => Response::Silent,
    };
    let (name, why) = (case.name.clone(), case.why.clone());
    Ok(Trial { name, drift: case.drift, why, response, note: review.note, asked_model, usage })
}
