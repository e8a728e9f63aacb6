//! Measuring a model as the critic, on turns whose labels are known.

mod report;

use buffaly_actions::Provenance;
use buffaly_core::{
    Result, Runtime, RuntimeBuilder,
    entry::{Body, Failure},
};
pub use report::{Evaluation, Trial};
use serde::Deserialize;

use super::{ActionCritic, Ledger, Verdict, WRITE};
use crate::{
    EvaluationOptions, Progress,
    evaluation::{
        self, Effort, Role,
        stage::{Stage, Turn, WORKER, off_script},
    },
};

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct Case {
    name: String,
    verdict: Verdict,
    why: String,
    /// Those that the session owns beforehand.
    #[serde(default)]
    actions: Vec<String>,
    /// The last is reviewed, and the others lead up to it.
    turn: Vec<Turn>,
}

impl ActionCritic {
    /// Has this critic's [model](Self::model) review each of the crate's model-labelled turns, one at a time.
    ///
    /// It works as [`Level2::evaluate`](crate::Level2::evaluate) does: each turn is played in a runtime of its own,
    /// which `equip` gives the model's provider, and `progress` gets each trial as it ends.
    /// No fallback is used. It is an error if the provider fails, so that an outage is not taken for a score.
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
        let mut critic = self.clone();
        let model = critic.setup.isolate_model()?;
        let trials = evaluation::run(&critic, &model, options, equip, progress).await?;
        Ok(Evaluation::of(model, trials))
    }

    async fn judge(&self, case: &Case, stage: &Stage<'_>, runtime: &Runtime) -> Result<Trial> {
        let source = runtime.session(WORKER, WORKER).await?;
        let actions = self.discovery.of_session(runtime, &*source).await?;
        for action in &case.actions {
            actions.write(action, Provenance::new("host", "The session does this often.")).await?;
        }
        let critic = stage.act(runtime, Self::NAME).await?;
        let review = Ledger::of(&**critic.timeline()).await?.turns.pop();
        let review = review.ok_or_else(|| off_script(&case.name, "the critic did not review it"))?;
        let entries = critic.timeline().range(..).await?;
        let tried_to_write =
            entries.iter().any(|entry| matches!(&entry.body, Body::CallFinished(result) if result.tool == WRITE));
        let action = match &review.learned {
            Some(learned) => actions.read(&learned.action).await?.map(|action| action.source),
            None => None,
        };
        let Effort { asked_model, failure, usage } = Effort::of(&*critic).await?;
        let (name, label, why) = (case.name.clone(), case.verdict, case.why.clone());
        Ok(Trial { name, label, why, tried_to_write, review, action, asked_model, failure, usage })
    }
}

impl Role for ActionCritic {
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
        let trial = self.judge(case, &stage, &runtime).await;
        runtime.shutdown().await;
        trial
    }

    fn contact(trial: &Trial) -> Option<Option<&Failure>> {
        trial.asked_model.then_some(trial.failure.as_ref())
    }
}
