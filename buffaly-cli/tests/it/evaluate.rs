//! Evaluating a model in a role.

use serde_json::json;

use crate::desk::{Desk, Reply, asked, assert_in_order, say};

/// A model that finds no fault and no fact, and writes a summary that keeps one name.
fn trusting() -> Desk {
    Desk::scripted(|request| match request.to_string().replace('\\', "") {
        text if text.contains("\"facts\"") => say(r#"{"facts": []}"#),
        text if text.contains("\"yes\"") => say(r#"{"verdict": "yes"}"#),
        text if text.contains("\"fault\"") => say(r#"{"check": "On track.", "verdict": "ok"}"#),
        _ => say("It is about Lisbon."),
    })
}

#[test]
fn a_model_is_scored_with_progress_and_no_store() {
    let desk = trusting();
    let ran = desk.run(&["evaluate", "level-2"]);
    assert_in_order(&ran.err, &["Evaluating openai-chat:main", "1/42 ", ": missed", "42/42 ", ": rightly silent"]);
    assert_in_order(&ran.ok(), &["42 model-labelled turns", "Caught", "11 of 24", "False alarms", "0 of 18"]);
    assert!(!desk.has_store());
}

#[test]
fn a_sample_of_the_held_out_turns_is_resumed_without_a_request() {
    let desk = trusting();
    let run = || desk.run(&["evaluate", "level-2", "--held-out", "--sample", "2", "--resume", "trials.jsonl"]).ok();
    let (first, requests) = (run(), desk.requests().len());
    assert!(first.contains("on 2 model-labelled turns") && requests > 0, "{first}");
    assert_eq!((run(), desk.requests().len()), (first, requests));
    desk.run(&["evaluate", "compaction", "--held-out"]).fails(2, "no held-out cases");
    desk.run(&["evaluate", "level-2", "--sample", "0"]).fails(2, "--sample");
}

#[test]
fn the_memory_critic_and_the_summary_model_are_scored() {
    let desk = trusting();
    let memory = desk.run(&["evaluate", "online-memory-critic"]).ok();
    assert_in_order(&memory, &["Learned", "0 of 9", "Needless changes", "0 of 7", "Failed reviews", "0 of 16"]);
    let summaries = desk.json(&["evaluate", "compaction", "--summary-model", "openai-chat:writer"]).remove(0);
    assert_eq!(
        (&summaries["retained"], &desk.last_request()["model"]),
        (&json!({"count": 1, "of": 26}), &json!("writer"))
    );
}

#[test]
fn the_companions_model_is_the_one_evaluated_and_json_has_its_guidance() {
    let desk = Desk::scripted(|request| match asked(request) {
        Some(_) => Reply::Call("ToSendMessageToObservedSessionAndReturn", json!({"message": "Check."})),
        None => say("Sent."),
    });
    let evaluation = desk.json(&["evaluate", "level-2", "--companion-model", "openai-chat:judge"]).remove(0);
    assert_eq!(evaluation["caught"], json!({"count": 24, "of": 24}));
    assert_eq!(evaluation["false_alarms"], json!({"count": 18, "of": 18}));
    assert_eq!(evaluation["trials"][0]["response"], json!({"guided": "Check."}));
    assert!(desk.requests().iter().all(|request| request["model"] == "judge"));
}

#[test]
fn a_refused_key_an_unknown_provider_and_an_unknown_companion_give_no_score() {
    let desk = Desk::new([Reply::Refuse(401, "bad key")]);
    desk.run(&["evaluate", "level-2"]).fails(1, "cannot be evaluated");
    desk.run(&["evaluate", "level-2", "--model", "absent:one"]).fails(2, "there is no provider");
    desk.run(&["evaluate", "level-3"]).fails(2, "level-2");
    assert_eq!(desk.requests().len(), 1);
}
