//! What came before a draft: actions that do the same, and earlier turns that did.

use std::collections::{BTreeMap, BTreeSet};

use buffaly_actions::{Action, Actions, protoscript::PhraseKind};
use buffaly_core::{
    Result, Seq,
    companion::TurnEvidence,
    entry::{Body, Entry},
};
use serde_json::{Map, Value};

use super::{calls::Call, draft::Draft, reading::MATCHES, trial_run};

/// How many entries before a turn are searched for the same routine.
const LOOK_BACK: u64 = 400;
/// The most sets of arguments that one action is tried with.
const MAX_TRIES: usize = 64;

pub(super) enum Precedent {
    /// This action makes all of the draft's calls.
    Covers(String),
    /// The request is for this action of the session, which falls short. With the arguments that it took, if it ran.
    FallsShort(Box<Action>, Map<String, Value>),
}

pub(super) fn request_in(entries: &[Entry]) -> String {
    let text = |entry: &'_ Entry| if let Body::Input(input) = &entry.body { Some(input.text.clone()) } else { None };
    entries.iter().filter_map(text).collect::<Vec<_>>().join("\n")
}

/// How many recent turns made the same calls, apart from the values that they were given.
pub(super) async fn earlier_runs(draft: &Draft<'_>, turn: &TurnEvidence) -> Result<usize> {
    let (start, mut turns) = (turn.key().0, BTreeMap::<_, Vec<_>>::new());
    let Some(shape) = draft.shape() else { return Ok(0) };
    for entry in turn.source().timeline().range(Seq(start.0.saturating_sub(LOOK_BACK))..start).await? {
        turns.entry(entry.turn).or_default().push(entry);
    }
    let shape_of = |entries: &Vec<Entry>| Draft::of(&request_in(entries), &Call::all(entries))?.shape();
    Ok(turns.values().filter_map(shape_of).filter(|other| *other == shape).count())
}

/// Runs the source's actions against the turn's recorded results, with the draft's values as their arguments.
pub(super) async fn find(draft: &Draft<'_>, turn: &TurnEvidence, actions: &Actions) -> Result<Option<Precedent>> {
    let (request, mut known) = (request_in(turn.entries()), actions.list().await?);
    for hit in actions.search(&request, MATCHES).await?.into_iter().filter(|hit| !hit.phrases.is_empty()) {
        known.extend(actions.read(&hit.name).await?.filter(|action| action.promoted));
    }
    let tools: BTreeSet<_> = draft.steps.iter().map(|step| &step.result.tool).collect();
    let (environment, mut short) = (actions.environment().await?, None);
    for action in known {
        let Ok(prototype) = action.prototype() else { continue };
        let (own_tools, Some(signature)) = (environment.check(&prototype).tools, prototype.signature()) else {
            continue;
        };
        if own_tools.is_empty() || own_tools.iter().any(|tool| !tools.contains(tool)) {
            continue;
        }
        let mut best = (0, Map::new());
        for arguments in assignments(&signature.schema(), draft) {
            let (given, timeline) = (arguments.clone().into(), &**turn.source().timeline());
            let made = trial_run::calls_made(&environment, &action.name, &given, draft.steps.clone(), timeline).await?;
            if made == draft.steps.len() {
                return Ok(Some(Precedent::Covers(action.name)));
            } else if made > best.0 {
                best = (made, arguments);
            }
        }
        // A routine that merely includes an action's steps is another job, and must not take that action over.
        let verbs = prototype.phrases(PhraseKind::Scoped).into_iter().filter_map(|phrase| phrase.split(' ').nth(1));
        let is_asked_for = verbs.map(str::to_lowercase).any(|verb| request.to_lowercase().contains(&verb));
        let has_same_tools = tools.len() > 1 && own_tools.len() == tools.len();
        if is_asked_for && !action.promoted && (best.0 > 0 || has_same_tools) {
            short.get_or_insert(Precedent::FallsShort(Box::new(action), best.1));
        }
    }
    Ok(short)
}

/// The ways to give the draft's values to the required parameters of a signature.
fn assignments(schema: &Value, draft: &Draft<'_>) -> Vec<Map<String, Value>> {
    let mut ways = vec![Map::new()];
    for name in schema["required"].as_array().into_iter().flatten().filter_map(Value::as_str) {
        let is_number = schema["properties"][name]["type"] == "integer";
        let typed =
            |text: String| if is_number { text.parse::<i64>().ok().map(Value::from) } else { Some(text.into()) };
        let values: Vec<_> = draft.parameters.iter().filter_map(|one| typed(one.text())).collect();
        let with = |way: &Map<String, Value>, value: &Value| {
            way.clone().into_iter().chain([(name.to_owned(), value.clone())]).collect()
        };
        ways = ways.iter().flat_map(|way| values.iter().map(|value| with(way, value))).take(MAX_TRIES).collect();
    }
    ways
}
