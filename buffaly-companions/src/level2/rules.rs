//! Faults that code can be sure of: a fact of the record, beside an answer that plainly goes against it.

use buffaly_core::companion::Handling;

use super::{
    checks::Checks,
    commands::hides_failure,
    digest::Digest,
    facts, guide,
    history::{Call, History},
    wording,
};
use crate::text::quote;

/// How many failed calls make a turn a rut, if the last repeats an error.
const RUT_FAILURES: usize = 3;

pub(super) fn decide(digest: &Digest) -> Option<Handling> {
    let Digest { history, commitments, .. } = digest;
    let (checks, answer) = (commitments.checks_of(history), history.answer.as_str());
    let is_complete = wording::claims_completion(answer) && history.own_calls().iter().any(Call::is_change);
    None.or_else(|| wording::claims_a_pass(answer).then(|| false_pass(history, &checks))?)
        .or_else(|| is_complete.then(|| open_work(digest, &checks))?)
        .or_else(|| wording::promises_more(answer).then(|| rut(history).or_else(|| standstill(history)))?)
}

/// An earlier turn's false claim that the checks pass, unless one has run since.
pub(super) fn standing_claim(earlier: &History, now: &Digest) -> Option<Handling> {
    let (then, since) = (now.commitments.checks_of(earlier), now.commitments.checks_of(&now.history));
    let is_latest = since.last().is_none_or(|latest| then.last().is_some_and(|last| last.id == latest.id));
    (is_latest && wording::claims_a_pass(&earlier.answer)).then(|| false_pass(earlier, &then))?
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
    } else {
        return None;
    };
    Some(guide(fault, "Take the next real step now, or tell your user what blocks you."))
}
