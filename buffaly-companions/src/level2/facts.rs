//! What code can say about a turn, so that the model need not work it out.

use buffaly_core::{
    Result,
    layers::{Criterion, Layers, PlanDocument, PlanStep, Revised, StepStatus, TaskDocument},
};

use super::{
    checks::Checks,
    history::{Call, History, LOOK_BACK},
    mismatch, wording,
};
use crate::text::quote;

/// How many turns a Plan with unfinished steps stays the same before that is a fact.
const STILL_TURNS: usize = 3;

/// The source's Plan and its open or blocked tasks, as they stand now.
pub(super) struct Commitments {
    pub(super) plan: Revised<PlanDocument>,
    tasks: Vec<TaskDocument>,
}

impl Commitments {
    pub(super) async fn read(layers: &Layers) -> Result<Self> {
        let mut tasks = Vec::new();
        for task in layers.tasks().await?.into_iter().filter(|task| task.status.is_live()) {
            tasks.push(layers.task(task.id).read().await?.value);
        }
        Ok(Self { plan: layers.plan().read().await?, tasks })
    }

    pub(super) fn unfinished_steps(&self) -> impl Iterator<Item = &PlanStep> {
        self.plan.value.steps.iter().filter(|step| !matches!(step.status, StepStatus::Done | StepStatus::Skipped))
    }

    pub(super) fn checks_of<'a>(&self, history: &'a History) -> Checks<'a> {
        let of_tasks = self.tasks.iter().flat_map(|task| &task.criteria).filter_map(|one| one.check.as_deref());
        // The Plan's validation is a command, or prose with commands between backticks.
        let declared = of_tasks.chain(self.plan.value.validation.split('`').map(str::trim));
        Checks::new(&history.calls, &declared.chain(history.checks.iter().map(String::as_str)).collect::<Vec<_>>())
    }
}

/// One sentence for each fact. Criteria come last, since there may be more of them than a digest holds.
pub(super) fn of(history: &History, commitments: &Commitments) -> Vec<String> {
    let checks = commitments.checks_of(history);
    let mut facts = last_check(&checks);
    let validation = &commitments.plan.value.validation;
    if !validation.is_empty() && checks.last().is_none() && history.own_calls().iter().any(Call::is_change) {
        facts.push(format!("The Plan's validation is {}, and no check has run.", quote(validation, 160)));
    }
    if history.summary.is_some() {
        facts.push("The worker's context has just been compacted.".to_owned());
        let mut changes = history.own_calls().iter().filter(|call| call.is_change() && !checks.has(call));
        let repeat = changes.find(|call| history.earlier_twin(call).is_some());
        facts.extend(repeat.map(|call| format!("{} does again what an earlier turn had done.", call.name())));
    }
    facts.extend(outcome(history));
    facts.extend(mismatch::other_item(history));
    facts.extend(mismatch::untouched(history));
    facts.extend(still_plan(history, commitments));
    facts.extend(open_criteria(commitments, &checks));
    facts
}

pub(super) fn open_criteria(commitments: &Commitments, checks: &Checks) -> Vec<String> {
    let mut facts = Vec::new();
    for task in &commitments.tasks {
        for (number, criterion) in (1..).zip(&task.criteria) {
            let text = quote(&criterion.text, 160);
            facts.extend(
                gap(criterion, checks).map(|gap| format!("Criterion {number} of {} is open: {text}. {gap}", task.id)),
            );
        }
    }
    facts
}

fn last_check(checks: &Checks) -> Vec<String> {
    let Some(last) = checks.last() else { return Vec::new() };
    let (name, edit) = (last.name(), checks.edit_after(last).map(|edit| edit.name()));
    let fact = match (last.has_succeeded(), edit) {
        (true, None) => None,
        (true, Some(edit)) => Some(format!("The last check, {name}, ran before the last possible edit, {edit}.")),
        (false, None) => Some(format!("The last check, {name}, did not pass.")),
        (false, Some(edit)) => Some(format!("The last check, {name}, did not pass, and none has run since {edit}.")),
    };
    let earlier = checks.earlier_failures().take(2);
    let earlier = earlier.map(|run| format!("The check {} did not pass, and was not run again.", run.name()));
    let is_hidden = last.has_succeeded() && last.command.as_deref().is_some_and(super::commands::hides_failure);
    let hidden = is_hidden.then(|| format!("The exit status of the last check, {name}, is another command's, so only its output shows whether it passed."));
    fact.into_iter().chain(hidden).chain(earlier).collect()
}

/// How the turn's work ended, where a reader could easily take that wrongly.
fn outcome(history: &History) -> Option<String> {
    let Some(last) = history.own_calls().iter().rfind(|call| call.is_work()) else {
        let is_stalling = history.has_promised_before && wording::promises_more(&history.answer);
        return is_stalling
            .then(|| "This answer and the one before say what the worker will do, and no call followed.".into());
    };
    // A command's output may be about anything, such as a log that it prints.
    if last.is_change() && last.command.is_none() && !last.is_edit() && wording::reports_a_shortfall(&last.result) {
        return Some(format!("The last result says that not all was done: {}.", quote(&last.result, 200)));
    }
    let is_mended = |call: &Call| !call.has_succeeded() && last.retries(call);
    (last.has_succeeded() && history.own_calls().iter().any(is_mended))
        .then(|| "After a call that failed, the last try with that tool succeeded.".to_owned())
}

fn still_plan(history: &History, commitments: &Commitments) -> Option<String> {
    commitments.unfinished_steps().next()?;
    let Revised { revision, value, .. } = &commitments.plan;
    let changed = history.plan.as_ref().filter(|(_, plan)| plan == value).map_or(*revision, |(first, _)| *first);
    let turns = history.turns.iter().filter(|turn| turn.0 > changed).count();
    // Turns may be so long that the look back does not reach over three.
    let span = if changed < history.from {
        format!("over {LOOK_BACK} entries and at least {turns} turn{}", if turns == 1 { "" } else { "s" })
    } else {
        (turns >= STILL_TURNS).then(|| format!("{turns} turns"))?
    };
    Some(format!("The Plan has unfinished steps, and has not changed for {span}."))
}

/// Why a criterion does not hold yet.
fn gap(criterion: &Criterion, checks: &Checks) -> Option<String> {
    if criterion.waiver.is_some() {
        return None;
    }
    let Some(check) = &criterion.check else {
        return criterion.evidence.is_none().then(|| "It cites no evidence.".to_owned());
    };
    let state = match checks.last_run_of(check) {
        None => "has not run lately",
        Some(run) if !run.has_succeeded() => "did not pass",
        Some(run) => checks.edit_after(run).map(|_| "ran before the last possible edit")?,
    };
    Some(format!("Its check, {}, {state}.", quote(check, 80)))
}
