//! One name for each thing in `--json`, where the library's types have several. Entries are shown as they are stored.

use buffaly_companions::action::{Evaluation, TurnReview};
use buffaly_core::{
    Recovery, Status,
    entry::{Outcome, ReviewRecorded},
};
use serde_json::{Value, json};

pub(super) fn status(status: &Status) -> Value {
    let mut shown = json!(status);
    rename(&mut shown["latest_turn"], "key", "turn");
    // A script can compare `outcome` with a word, whichever it is.
    if let Some(Outcome::Failed(failure)) = status.latest_turn.as_ref().and_then(|turn| turn.outcome.as_ref()) {
        (shown["latest_turn"]["outcome"], shown["latest_turn"]["failure"]) = (json!("failed"), json!(failure));
    }
    rename(&mut shown["context"], "window", "context_tokens");
    shown
}

/// A script gets a `name` for each section, and the facts that it would otherwise pick out of their text.
pub(super) fn recovery(recovery: &Recovery, status: &Status) -> Value {
    let sections: Vec<_> = (recovery.sections.iter())
        .map(|section| json!({"name": snake_case(&section.title), "title": section.title, "text": section.text}))
        .collect();
    let Status { state, queued, target, next_step, .. } = status;
    json!({"state": state, "queued": queued, "target": target, "next_step": next_step, "sections": sections})
}

pub(super) fn review(record: &ReviewRecorded) -> Value {
    let mut shown = json!(record);
    rename(&mut shown, "source_turn", "turn");
    shown
}

pub(super) fn action_review(review: &TurnReview) -> Value {
    let mut shown = json!(review);
    respell(&mut shown, "/verdict");
    respell(&mut shown, "/learned/change");
    shown
}

pub(super) fn action_evaluation(evaluation: &Evaluation) -> Value {
    let mut shown = json!(evaluation);
    for (shown, trial) in shown["trials"].as_array_mut().into_iter().flatten().zip(&evaluation.trials) {
        respell(shown, "/label");
        shown["review"] = action_review(&trial.review);
    }
    shown
}

fn rename(object: &mut Value, from: &str, to: &str) {
    if let Some(object) = object.as_object_mut()
        && let Some(value) = object.remove(from)
    {
        object.insert(to.to_owned(), value);
    }
}

fn respell(object: &mut Value, pointer: &str) {
    if let Some(Value::String(word)) = object.pointer_mut(pointer) {
        *word = snake_case(word);
    }
}

/// `NoChange` and `No change` both give `no_change`.
fn snake_case(words: &str) -> String {
    let mut name = String::new();
    for c in words.chars() {
        if (c == ' ' || c.is_uppercase()) && !name.is_empty() && !name.ends_with('_') {
            name.push('_');
        }
        name.extend(c.to_lowercase().filter(|c| *c != ' '));
    }
    name
}
