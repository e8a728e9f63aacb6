//! Measuring a model as the critic, on turns whose labels are known.

mod report;

use buffaly_actions::Provenance;
use buffaly_core::{
    Profile, Result, Runtime, RuntimeBuilder,
    entry::{Body, Failure},
};
pub use report::{Evaluation, Trial};
use serde::Deserialize;

use super::{ActionCritic, Ledger, Verdict, WRITE};
use crate::evaluation::{
    Effort, Role, evaluate_methods,
    stage::{Stage, Turn, WORKER, off_script},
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

evaluate_methods!(ActionCritic, Trial, Evaluation);

impl Role for ActionCritic {
    const NAME: &str = Self::NAME;
    const CASES: &str = include_str!("cases.toml");
    const HELD_OUT: Option<&str> = Some(include_str!("held_out.toml"));

    type Case = Case;
    type Trial = Trial;

    fn stage(case: &Case) -> Stage<'_> {
        Stage::new(&case.name, &case.turn)
    }

    fn install(&self, runtime: RuntimeBuilder, worker: Profile) -> RuntimeBuilder {
        runtime.profile(worker).companion(self.clone())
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

    fn contact(trial: &Trial) -> Option<Option<&Failure>> {
        trial.asked_model.then_some(trial.failure.as_ref())
    }
}
