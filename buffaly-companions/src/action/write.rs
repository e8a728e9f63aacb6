//! The tool that writes an action, and the rules that it enforces.

use std::collections::BTreeSet;

use buffaly_actions::{Action, Actions, Change, Checked, Discovery, Provenance, protoscript::PhraseKind};
use buffaly_core::{
    ErrorKind,
    entry::Author,
    tool::{ToolCall, ToolError},
};
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::{Map, Value};

use super::{
    ActionCritic, Learned, Ledger, READ_ACTION, SEARCH, Verdict,
    calls::Call,
    explanation,
    failures::{self, Claim},
    lesson::{Lesson, persist},
    open_review,
    reading::{MATCHES, heading},
    trial_run::{self, TrialRun},
};
use crate::assignment::Assignment;

/// Words that do not make one phrase differ from another.
pub(super) const FILLERS: [&str; 9] = ["to", "a", "an", "the", "of", "for", "my", "please", "how"];

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(super) struct Write {
    /// One complete prototype.
    source: String,
    /// Why this will recur, and what the action improves.
    rationale: String,
    /// What it does not handle.
    limits: String,
    /// The arguments of Execute that would have done this turn's work, by name.
    #[serde(default)]
    arguments: Map<String, Value>,
    /// The class of each failed call of the turn.
    #[serde(default)]
    failures: Vec<Claim>,
    /// Stores it although it rightly makes a call that the turn did not, and so cannot be tried.
    #[serde(default)]
    allow_untried: bool,
}

pub(super) async fn write(discovery: Discovery, wanted: Write, call: ToolCall) -> Result<Learned, ToolError> {
    let review = open_review(&call).await?;
    let actions = discovery.of_source(call.scope()).await?;
    let refused = |fault: ToolError| ToolError::new(format!("not written: {fault}"));
    let checked = actions.check(&wanted.source).await.map_err(|fault| refused(fault.into()))?;
    let lesson = match Lesson::of(&review, &actions).await? {
        Some(lesson) => lesson,
        None => {
            let provenance = admit(&wanted, &checked, &review, &actions, &call).await.map_err(refused)?;
            let write = || actions.write(&wanted.source, provenance.clone());
            let fault = persist(write, ErrorKind::is_transient).await.err();
            // A write can land although it seems to fail, as when a worker that died had sent it already.
            Lesson::of(&review, &actions).await?.ok_or_else(|| match fault {
                Some(fault) if fault.kind().is_transient() => {
                    ToolError::uncertain(format!("it may yet be stored, so make the same write again: {fault}"))
                }
                Some(fault) => refused(fault.into()),
                None => refused("the action has this source already".into()),
            })?
        }
    };
    if lesson.action.source != checked.prototype.source() {
        let (name, revision) = (&lesson.action.name, lesson.action.revision);
        return Err(refused(format!("this turn has taught its one action: {name}, revision {revision}").into()));
    }
    if matches!(actions.read(&lesson.action.name).await, Ok(None)) {
        return Err(refused(format!("this turn taught {}, which has since been removed", lesson.action.name).into()));
    }
    Ok(lesson.confirm(&actions).await)
}

/// Applies the critic's own rules, beyond those of any write.
async fn admit(
    wanted: &Write,
    checked: &Checked,
    review: &Assignment,
    actions: &Actions,
    call: &ToolCall,
) -> Result<Provenance, ToolError> {
    let (rationale, limits) = (explanation("rationale", &wanted.rationale)?, explanation("limits", &wanted.limits)?);
    let timeline = &**review.source.timeline();
    let calls = Call::all(&timeline.turn(review.turn).await?);
    if wanted.failures.iter().any(Claim::is_defect) || had_defect(review, &calls, call).await? {
        return Err("the turn shows a suspected bug, which an action would hide; record SuspectedBug".into());
    }
    failures::check(&wanted.failures, &calls, review).await?;
    require_no_later_change(checked.prototype.name(), review, actions).await?;
    match checked.change {
        Change::Created => require_searches(review)?,
        Change::Updated => require_reading(checked.prototype.name(), review, actions).await?,
        _ => return Err("the action has this source already, so the verdict is NoChange".into()),
    }
    require_new_phrases(checked, actions).await?;
    if checked.report.pass_through {
        return Err("it only passes its arguments back or to one call, so the worker gains nothing".into());
    } else if checked.report.unquoted {
        let found = &checked.report.diagnostics;
        return Err(format!("a value reaches a command without Shell.Quote\n{found}").into());
    }
    let validation = match trial_run::run(actions, checked, &wanted.arguments.clone().into(), &calls, timeline).await? {
        TrialRun::Passed(account) => account,
        TrialRun::Untried(why) if wanted.allow_untried => format!("Checked, but untried: {why}."),
        TrialRun::Untried(why) => {
            return Err(format!("it is untried: {why}. Mend it or its `arguments`, or set `allow_untried`").into());
        }
    };
    Ok(Provenance::new(ActionCritic::NAME, rationale).turn(review.turn).validation(validation).limits(limits))
}

/// Whether an earlier review of this turn found a defect.
async fn had_defect(review: &Assignment, calls: &[Call], call: &ToolCall) -> Result<bool, ToolError> {
    if calls.iter().all(Call::has_succeeded) {
        return Ok(false);
    }
    let ledger = Ledger::of(&**call.scope().timeline()).await?;
    Ok(ledger.turn(review.turn).is_some_and(|old| old.notified || old.verdict == Some(Verdict::SuspectedBug)))
}

/// A review lags, so what was learned from an earlier turn is no later change, whenever it was written.
async fn require_no_later_change(name: &str, review: &Assignment, actions: &Actions) -> Result<(), ToolError> {
    let is_older = |action: &Action| {
        action.author == Author::Companion && action.provenance.turn.is_some_and(|turn| turn <= review.turn)
    };
    let history = actions.history(name).await?;
    if history.iter().any(|step| step.revision > review.turn.0 && !step.action.as_ref().is_some_and(is_older)) {
        return Err(format!("{name} was changed or removed after this turn began, and that stands").into());
    }
    Ok(())
}

fn require_searches(review: &Assignment) -> Result<(), ToolError> {
    let searches = review.seen(SEARCH);
    let phrases = searches.iter().filter_map(|(arguments, _)| arguments["phrase"].as_str());
    match phrases.map(words).filter(|words| !words.is_empty()).collect::<BTreeSet<_>>().len() {
        2.. => Ok(()),
        count => Err(format!("a new action needs two differently worded calls of {SEARCH}; you made {count}").into()),
    }
}

async fn require_reading(name: &str, review: &Assignment, actions: &Actions) -> Result<(), ToolError> {
    let start = actions.read(name).await?.map(|current| heading(current.revision));
    let is_current = |text: &str| start.as_ref().is_some_and(|start| text.starts_with(start));
    if review.seen(READ_ACTION).iter().any(|(arguments, result)| arguments["name"] == name && is_current(&result.text))
    {
        return Ok(());
    }
    Err(format!("{name} exists; read its latest revision with {READ_ACTION} before you change it").into())
}

async fn require_new_phrases(checked: &Checked, actions: &Actions) -> Result<(), ToolError> {
    for phrase in checked.prototype.phrases(PhraseKind::Scoped) {
        let mut others = actions.search(phrase, MATCHES).await?;
        others.retain(|other| other.name != checked.prototype.name());
        if let Some(twin) = others.iter().find(|other| other.phrases.iter().any(|own| words(own) == words(phrase))) {
            return Err(format!("the {} {} has the phrase {phrase:?} already", twin.kind, twin.name).into());
        }
    }
    Ok(())
}

/// A phrase without its case, punctuation, order and fillers.
fn words(phrase: &str) -> BTreeSet<String> {
    let all = phrase.split(|next: char| !next.is_alphanumeric()).map(str::to_lowercase);
    all.filter(|word| !word.is_empty() && !FILLERS.contains(&word.as_str())).collect()
}
