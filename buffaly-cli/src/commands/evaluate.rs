//! Measuring a model in a companion's role.

use buffaly_companions::{
    ActionCritic, Level2, Progress, action,
    level2::{Response, Trial},
};

use super::{inspect::Format, names};
use crate::{
    failure::Result,
    host::evaluation,
    settings::Settings,
    terminal::{brief, note},
};

pub(super) async fn level_2(settings: &Settings, format: Format) -> Result<()> {
    let (chosen, equip) = evaluation::prepare(settings, "Level 2").await?;
    let watcher = chosen
        .context_tokens
        .into_iter()
        .fold(Level2::new().model(chosen.model).options(settings.companion_options.clone()), Level2::context_tokens);
    let progress = |trial: &Trial, Progress { done, total, .. }| {
        let detail = match &trial.response {
            Response::Guided(guidance) => format!(": {}", brief(guidance)),
            Response::Failed(failure) => format!(": {}", brief(&failure.message)),
            _ => String::new(),
        };
        note(&format!("{done}/{total} {trial}{detail}"));
    };
    format.print(&watcher.evaluate(equip, progress).await?, ToString::to_string)
}

pub(super) async fn action_critic(settings: &Settings, format: Format) -> Result<()> {
    let (chosen, equip) = evaluation::prepare(settings, "the Online Action Critic").await?;
    let critic = ActionCritic::new().model(chosen.model).options(settings.companion_options.clone());
    let critic = chosen.context_tokens.into_iter().fold(critic, ActionCritic::context_tokens);
    let progress = |trial: &action::Trial, Progress { done, total, .. }| {
        note(&format!("{done}/{total} {trial}: {}", brief(&trial.review.note)));
    };
    let evaluation = critic.evaluate(equip, progress).await?;
    format.print(&names::action_evaluation(&evaluation), |_| evaluation.to_string())
}
