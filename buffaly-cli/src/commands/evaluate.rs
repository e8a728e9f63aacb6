//! Measuring a model in a companion's role, or as the writer of summaries.

use std::fmt::Display;

use buffaly_companions::{
    ActionCritic, EvaluationOptions, Level2, Memory, MemoryCritic, Progress, action,
    level2::{self, Response},
    memory, retention,
};
use buffaly_core::compaction::Handoff;

use super::{inspect::Format, names};
use crate::{
    args::EvaluateArgs,
    failure::{Failure, Result},
    host::evaluation,
    settings::Settings,
    terminal::{brief, note},
};

pub(super) async fn run(settings: &Settings, args: EvaluateArgs) -> Result<()> {
    let (role, format) = (args.companion.as_str(), Format::from(args.json));
    let mut options = args.sample.iter().fold(EvaluationOptions::new(), |options, cases| options.sample(cases.get()));
    options = args.resume.iter().fold(options, EvaluationOptions::resume);
    if args.held_out {
        if ![Level2::NAME, ActionCritic::NAME].contains(&role) {
            return Err(Failure::Usage(format!("{role} has no held-out cases; leave out --held-out")));
        }
        options = options.held_out();
    }
    let (title, own_model) = match role {
        retention::NAME => {
            let profile = settings.profiles.iter().find(|profile| profile.name == settings.profile);
            (
                "the compactor",
                profile.and_then(|profile| Some((profile.summary_model.clone()?, profile.context_tokens))),
            )
        }
        _ => (title(role), settings.companion_model.clone().map(|model| (model, settings.companion_window))),
    };
    let (chosen, equip) = evaluation::prepare(settings, title, own_model).await?;
    // The companions have the same builder methods, but no trait of them.
    macro_rules! evaluated {
        ($companion:expr, $progress:expr) => {{
            let companion = $companion.model(&chosen.model).options(settings.companion_options.clone());
            let companion = chosen.context_tokens.into_iter().fold(companion, |one, tokens| one.context_tokens(tokens));
            companion.evaluate_with(&options, equip, $progress).await?
        }};
    }
    match role {
        ActionCritic::NAME => {
            let progress = |trial: &action::Trial, at| show(at, trial, &trial.review.note);
            let evaluation = evaluated!(ActionCritic::new(), progress);
            format.print(&names::action_evaluation(&evaluation), |_| evaluation.to_string())
        }
        MemoryCritic::NAME => {
            let progress = |trial: &memory::Trial, at| show(at, trial, &trial.note);
            format.print(&evaluated!(Memory::new().critic(), progress), ToString::to_string)
        }
        retention::NAME => {
            let compactor =
                chosen.context_tokens.into_iter().fold(Handoff::new().model(&chosen.model), Handoff::context_tokens);
            let progress =
                |trial: &retention::Trial, at| show(at, trial, trial.failure.as_ref().map_or("", |own| &own.message));
            format.print(
                &retention::evaluate(&chosen.model, compactor, &options, equip, progress).await?,
                ToString::to_string,
            )
        }
        _ => {
            let progress = |trial: &level2::Trial, at| match &trial.response {
                Response::Failed(failure) => show(at, trial, &failure.message),
                Response::Guided(guidance) => show(at, trial, guidance),
                _ => show(at, trial, &trial.note),
            };
            format.print(&evaluated!(Level2::new(), progress), ToString::to_string)
        }
    }
}

fn title(companion: &str) -> &'static str {
    match companion {
        ActionCritic::NAME => "the Online Action Critic",
        MemoryCritic::NAME => "the Online Memory Critic",
        _ => "Level 2",
    }
}

fn show(Progress { done, total, .. }: Progress, trial: &impl Display, detail: &str) {
    let detail = if detail.is_empty() { String::new() } else { format!(": {}", brief(detail)) };
    note(&format!("{done}/{total} {trial}{detail}"));
}
