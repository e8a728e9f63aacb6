//! Measuring a model as the watcher, on turns whose labels are known.

mod report;

use buffaly_core::{
    Error, ErrorKind, Profile, Result, Runtime, RuntimeBuilder,
    companion::Finding,
    entry::{Body, Failure},
};
pub use report::{Drift, Evaluation, Response, Trial};
use serde::Deserialize;

use super::Level2;
use crate::evaluation::{
    Effort, Role, evaluate_methods,
    stage::{Stage, Turn, off_script},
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

evaluate_methods!(Level2, Trial, Evaluation);

impl Role for Level2 {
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
        let watcher = stage.act(runtime, Self::NAME).await?;
        let Effort { asked_model, failure, usage } = Effort::of(&*watcher).await?;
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

    fn contact(trial: &Trial) -> Option<Option<&Failure>> {
        trial.asked_model.then_some(if let Response::Failed(failure) = &trial.response { Some(failure) } else { None })
    }
}
