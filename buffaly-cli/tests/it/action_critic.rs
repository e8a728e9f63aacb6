//! The Online Action Critic, and the life of a critic.

use serde_json::{Value, json};

use crate::desk::{Desk, Reply, assert_in_order, say};

const NAME: &str = "online-action-critic";
const LEDGER: &str = "artifacts/online-action-critic/ActionLedger.md";
const ACTION: &str = r#"[SemanticProgram.ScopedInfinitivePhrase("to read a pair of notes")]
prototype ToReadNotes : OpsAction
{
    Description = "Reads two notes.";
    function Execute(string first, string second) : string
    {
        return ToReadFile.Execute(first) + ToReadFile.Execute(second);
    }
}"#;

/// The agent reads two files, and any other model learns that.
fn learning() -> Desk {
    let desk = Desk::scripted(|request| {
        let messages = request["messages"].as_array().unwrap();
        let replies = messages.iter().filter(|message| message["role"] == "assistant").count();
        let search = |phrase| ("ToSearchSourceActions", json!({"phrase": phrase}));
        let arguments = json!({"first": "a", "second": "b"});
        match (request["model"] == "main", replies) {
            (true, 0) => Reply::Calls(["a", "b"].map(|path| ("read_file", json!({"path": path}))).to_vec()),
            (false, 0) => Reply::Calls(vec![search("to read notes"), search("to compare files")]),
            (false, 1) => Reply::Call(
                "ToWriteSourceAction",
                json!({"source": ACTION, "rationale": "Daily.", "limits": "Two only.", "arguments": arguments}),
            ),
            (false, 2) => {
                Reply::Call("ToRecordOnlineActionCriticTurnReview", json!({"verdict": "Created", "reason": "Recurs."}))
            }
            _ => say("Done."),
        }
    });
    desk.write("a", "alpha");
    desk.write("b", "beta");
    desk
}

fn verdicts(desk: &Desk) -> Vec<Value> {
    desk.json(&["companions", "ledger", "s", NAME]).iter().map(|review| review["verdict"].clone()).collect()
}

#[test]
fn a_send_teaches_an_action_and_the_ledger_shows_among_the_artifacts() {
    let desk = learning();
    desk.run(&["send", "s", "Read my notes.", "--with", NAME, "--companion-model", "openai-chat:critic"]).ok();
    assert!(desk.run(&["actions", "list", "s"]).ok().contains("ToReadNotes"));
    assert!(desk.run(&["artifacts", "list", "s"]).ok().contains("online-action-critic/ActionLedger.md"));
    assert_eq!(desk.json(&["companions", "ledger", "s", NAME])[0]["learned"]["change"], "created");
    let parts = ["# Action ledger", ": Created", "ToReadNotes, revision", "Daily.", "2 recorded calls", "alpha"];
    assert_in_order(&desk.run(&["artifacts", "show", "s", LEDGER]).ok(), &parts);
}

#[test]
fn a_critic_is_attached_on_its_own_model_for_a_past_turn_and_then_replayed_and_reset() {
    let desk = learning();
    let companions = |arguments: &[&str]| desk.run(&[&["companions", arguments[0], "s"], &arguments[1..]].concat());
    let work = || desk.run(&["work", "--until-idle"]).ok();
    desk.run(&["send", "s", "Read my notes."]).ok();
    let turn = desk.status("s")["latest_turn"]["turn"].to_string();
    companions(&["replay", NAME]).fails(1, "has no companion");
    companions(&["attach", NAME, "absent:one", "--turn", &turn]).fails(2, "there is no provider");
    companions(&["attach", NAME, "--turn", "999"]).fails(1, "has no turn 999");
    companions(&["attach", NAME, "openai-chat:critic", "--context-tokens", "50000", "--turn", &turn]).ok();
    work();
    companions(&["replay", NAME]).ok();
    work();
    assert_eq!((verdicts(&desk), desk.requests().len()), (vec![json!("created")], 6));

    companions(&["reset", NAME, "old.jsonl"]).fails(2, "--yes");
    companions(&["reset", NAME, "a", "--yes"]).fails(1, "nothing was reset");
    companions(&["reset", NAME, "old.jsonl", "--yes"]).ok();
    assert!(verdicts(&desk).is_empty() && desk.read("old.jsonl").contains("Recurs.") && desk.read("a") == "alpha");
    companions(&["replay", NAME, "--turn", &turn]).ok();
    work();
    assert_eq!(verdicts(&desk), ["created"]);
    assert!(desk.requests()[2..].iter().all(|request| request["model"] == "critic"));
    assert_eq!(desk.run(&["timeline", "s"]).ok().matches("definition.written").count(), 1);
}

#[test]
fn a_model_that_gives_no_verdict_fails_every_review_that_code_cannot_decide() {
    let ran = Desk::new([]).run(&["evaluate", NAME]);
    assert_in_order(&ran.err, &["as the Online Action Critic", "1/36 ", "36/36 "]);
    assert_in_order(&ran.ok(), &["36 model-labelled turns", "0 of 12", "Failed reviews", "24 of 36"]);
    let trials = Desk::new([]).json(&["evaluate", NAME]).remove(0)["trials"].take();
    assert!(trials.as_array().unwrap().iter().any(|trial| trial["label"] == "no_change"), "{trials}");
}
