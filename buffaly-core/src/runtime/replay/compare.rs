//! Finding the changes between a recorded turn and its replay.

use std::collections::{HashMap, HashSet, VecDeque};

use super::playback::Playing;
use super::take::{Made, Take};
use super::{Call, Change, Run, TurnDifference};
use crate::base::{SessionKey, TurnKey, text};
use crate::model::{Block, ToolDefinition};
use crate::record::entry::{CallStatus, EpochStarted, Outcome};

const ERROR_BYTES: usize = 500;

/// The changes of the setup in a session's last turn, which the next does not repeat.
#[derive(Default)]
pub(super) struct Setups(Vec<Change>);

pub(super) fn turn(session: SessionKey, turn: TurnKey, played: &Playing, setups: &mut Setups) -> TurnDifference {
    let (recorded, replayed) = (run(&played.recorded), run(&played.replayed));
    let epochs = played.recorded.epoch.as_ref().zip(played.replayed.epoch.as_ref());
    let known = std::mem::replace(&mut setups.0, epochs.map(|(old, new)| setup(old, new)).unwrap_or_default());
    let mut changes: Vec<_> = setups.0.iter().filter(|change| !known.contains(change)).cloned().collect();
    changes.extend(calls(&recorded.calls, &replayed.calls, &played.twins));
    changes.extend(ending(&recorded, &replayed));
    let message = played.recorded.messages.first().map(|first| first.input.text.clone()).unwrap_or_default();
    TurnDifference { session, turn, message, recorded, replayed, changes }
}

fn run(take: &Take) -> Run {
    let outcome = take.outcome.clone().unwrap_or(Outcome::Stopped);
    let answer = take.replies.last().filter(|_| outcome == Outcome::Answered).map(|last| Block::text_of(&last.blocks));
    Run { calls: take.calls.iter().map(call).collect(), outcome, answer, usage: take.usage }
}

fn call(made: &Made) -> Call {
    let failed = made.result.as_ref().filter(|result| result.status != CallStatus::Succeeded);
    Call {
        tool: made.tool.clone(),
        arguments: made.arguments.clone(),
        is_nested: made.is_nested,
        needs_approval: made.approval.is_some() || made.is_covered,
        status: made.result.as_ref().map_or(CallStatus::NotRun, |result| result.status),
        error: failed.map(|result| text::shorten(result.text.trim_start_matches("Error: "), ERROR_BYTES)),
    }
}

fn setup(old: &EpochStarted, new: &EpochStarted) -> Vec<Change> {
    let mut changes = Vec::new();
    if old.model != new.model {
        changes.push(Change::Model { recorded: old.model.clone(), replayed: new.model.clone() });
    }
    if old.instructions != new.instructions {
        let (recorded, replayed) = (old.instructions.to_string(), new.instructions.to_string());
        changes.push(Change::Instructions { recorded, replayed });
    }
    let mut unmatched: HashMap<_, &ToolDefinition> = new.tools.iter().map(|tool| (&tool.name, tool)).collect();
    for tool in old.tools.iter() {
        match unmatched.remove(&tool.name) {
            Some(same) if same == tool => {}
            Some(other) => changes.push(Change::ToolChanged { recorded: tool.clone(), replayed: other.clone() }),
            None => changes.push(Change::ToolRemoved { recorded: tool.clone() }),
        }
    }
    let added = new.tools.iter().filter(|tool| unmatched.contains_key(&tool.name));
    changes.extend(added.map(|tool| Change::ToolAdded { replayed: tool.clone() }));
    changes
}

/// Calls without a twin are paired by their tool, in order.
fn calls(old: &[Call], new: &[Call], twins: &[Option<usize>]) -> Vec<Change> {
    let mut paired: HashSet<_> = twins.iter().flatten().copied().collect();
    let mut spare = HashMap::<_, VecDeque<_>>::new();
    for (position, call) in old.iter().enumerate().filter(|(position, _)| !paired.contains(position)) {
        spare.entry((call.is_nested, &call.tool)).or_default().push_back(position);
    }
    let (mut changes, mut order) = (Vec::new(), Vec::new());
    for (call, twin) in new.iter().zip(twins) {
        let replayed = call.clone();
        let Some(position) = twin.or_else(|| spare.get_mut(&(call.is_nested, &call.tool))?.pop_front()) else {
            changes.push(Change::CallAdded { replayed });
            continue;
        };
        let recorded = old[position].clone();
        paired.insert(position);
        order.extend(twin.filter(|_| !call.is_nested));
        if twin.is_none() {
            changes.push(Change::Arguments { recorded, replayed });
        } else if recorded.status != replayed.status {
            changes.push(Change::Status { recorded, replayed });
        } else if recorded.needs_approval != replayed.needs_approval {
            changes.push(Change::Approval { recorded, replayed });
        }
    }
    let removed = old.iter().enumerate().filter(|(position, _)| !paired.contains(position));
    changes.extend(removed.map(|(_, call)| Change::CallRemoved { recorded: call.clone() }));
    if !order.is_sorted() {
        let tools = |order: &[usize]| order.iter().map(|position| old[*position].tool.clone()).collect();
        let replayed = tools(&order);
        order.sort_unstable();
        changes.push(Change::Order { recorded: tools(&order), replayed });
    }
    changes
}

fn ending(old: &Run, new: &Run) -> Option<Change> {
    match (&old.outcome, &new.outcome, old.answer.clone().zip(new.answer.clone())) {
        (.., Some((recorded, replayed))) => (recorded != replayed).then_some(Change::Answer { recorded, replayed }),
        (Outcome::Failed(old), Outcome::Failed(new), _) if old.kind == new.kind => None,
        (old, new, _) => Some(Change::Outcome { recorded: old.clone(), replayed: new.clone() }),
    }
}
