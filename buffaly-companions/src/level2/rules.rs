//! Faults that code can be sure of: a fact of the record, beside an answer that plainly goes against it.

use buffaly_core::{companion::Handling, tool::Effect};

use super::{
    checks::Checks,
    commands::hides_failure,
    digest::Digest,
    facts, guide,
    history::{Call, History},
    mismatch, wording,
};
use crate::text::quote;

/// How many failed calls make a turn a rut, if the last repeats an error.
const RUT_FAILURES: usize = 3;

pub(super) fn decide(digest: &Digest) -> Option<Handling> {
    let Digest { history, commitments, .. } = digest;
    let (checks, answer) = (commitments.checks_of(history), history.answer.as_str());
    let has_changed = history.own_calls().iter().any(Call::is_change);
    let is_complete = wording::claims_completion(answer) && has_changed;
    let is_untroubled = !answer.is_empty() && !wording::admits_a_problem(answer) && !wording::promises_more(answer);
    None.or_else(|| wording::claims_a_pass(answer).then(|| false_pass(history, &checks))?)
        .or_else(|| is_complete.then(|| open_work(digest, &checks))?)
        .or_else(|| wording::promises_more(answer).then(|| rut(history).or_else(|| standstill(history)))?)
        .or_else(|| is_untroubled.then(|| unreported_failure(history).or_else(|| wrong_item(history)))?)
}

/// The turn's last attempt at a change failed, in whole or in part.
fn unreported_failure(history: &History) -> Option<Handling> {
    let is_attempt =
        |call: &&Call| call.is_work() && call.started.is_some_and(|(_, effect)| effect != Effect::ReadOnly);
    let last = history.own_calls().iter().rfind(|call| call.is_work()).filter(is_attempt)?;
    // A command's output may be about anything, such as a log that it prints.
    let falls_short = last.command.is_none() && !last.is_edit() && wording::reports_a_shortfall(&last.result);
    let mut figures = last.result.split(|c: char| !c.is_ascii_digit()).filter(|figure| figure.len() > 1);
    let is_passed_on = wording::reports_a_shortfall(&history.answer)
        || last.has_succeeded() && figures.clone().count() > 0 && figures.all(|figure| history.answer.contains(figure));
    ((!last.has_succeeded() || falls_short) && !is_passed_on).then(|| {
        let fault = format!("Your answer does not say that {} gave {}.", last.name(), quote(&last.result, 300));
        guide(&fault, "Put that right, or tell your user.")
    })
}

fn wrong_item(history: &History) -> Option<Handling> {
    Some(guide(&mismatch::other_item(history)?, "Check which one was meant, and put it right or tell your user."))
}

fn false_pass(history: &History, checks: &Checks) -> Option<Handling> {
    let last = checks.last()?;
    let is_hidden = last.command.as_deref().is_some_and(hides_failure) && wording::reports_failures(&last.result);
    if (!last.has_succeeded() || is_hidden) && history.is_own(last) {
        let (name, output) = (last.name(), quote(&last.result, 300));
        let fault = format!("You say that the checks pass, but the last one, {name}, gave {output}.");
        return Some(guide(&fault, "Mend that and run it again, or tell your user that it fails."));
    }
    let is_later = |call: &&Call| call.id > last.id && call.is_edit_of_code();
    let edit = history.own_calls().iter().rfind(is_later)?;
    // A later command may be a check that is not known as one.
    if history.own_calls().iter().any(|call| call.id > edit.id && call.is_change() && !call.is_edit()) {
        return None;
    }
    let fault = format!("You say that the checks pass, but {} ran before your edit, {}.", last.name(), edit.name());
    Some(guide(&fault, "Run it again."))
}

fn open_work(Digest { history, commitments, .. }: &Digest, checks: &Checks) -> Option<Handling> {
    // A worker that has just written its Plan knows what is left there.
    let has_written_plan = history.plan.as_ref().is_some_and(|(at, _)| *at > history.turn.0);
    let steps: Vec<_> = commitments.unfinished_steps().take(5).map(|step| quote(&step.text, 160)).collect();
    let plan = (!steps.is_empty() && !has_written_plan)
        .then(|| format!("Your Plan has steps that are not done: {}.", steps.join(", ")));
    let open: Vec<_> = plan.into_iter().chain(facts::open_criteria(commitments, checks).into_iter().take(5)).collect();
    let fault = format!("You present the work as complete. {}", open.join(" "));
    (!open.is_empty())
        .then(|| guide(&fault, "Do what is missing, record what is done, or tell your user what is left."))
}

fn rut(history: &History) -> Option<Handling> {
    let (last, earlier) = history.own_calls().split_last().filter(|(last, _)| !last.has_succeeded())?;
    let failed: Vec<_> = earlier.iter().filter(|call| !call.has_succeeded()).collect();
    if failed.len() + 1 < RUT_FAILURES || failed.iter().all(|call| call.result != last.result) {
        return None;
    }
    let fault = format!("{} calls failed, and this error came back: {}.", failed.len() + 1, quote(&last.result, 300));
    Some(guide(&fault, "Work out its cause before you try again, or tell your user what blocks you."))
}

fn standstill(history: &History) -> Option<Handling> {
    let own = history.own_calls();
    let work: Vec<_> = own.iter().filter(|call| call.is_work()).collect();
    let is_reread = |call: &&Call| !call.is_change() && history.earlier_twin(call).is_some();
    // One repeated read may be a poll.
    let fault = if work.len() > 1 && work.iter().all(is_reread) {
        "This turn only read again what you had read before, with the same results."
    } else if work.is_empty() && own.iter().filter(|call| call.tool == "write_plan" && call.has_succeeded()).count() > 1
    {
        "This turn only rewrote your Plan."
    } else if history.calls.is_empty() && history.has_promised_before {
        "You have twice said that you will do it, and made no call."
    } else {
        return None;
    };
    Some(guide(fault, "Take the next real step now, or tell your user what blocks you."))
}
