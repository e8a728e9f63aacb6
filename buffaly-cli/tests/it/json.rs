//! The keys that scripts rely on. Most come from the library's types, where a rename would otherwise pass unseen.

use serde_json::{Value, json};

use crate::desk::{Desk, Reply, asked, say};

const ACTION: &str = r#"[SemanticProgram.ScopedInfinitivePhrase("to greet")]
prototype ToGreet : OpsAction { Description = "Greets."; function Execute() : string { return "hello"; } }"#;
const DANA: &str = r#"[SemanticEntity("Dana Reyes")] prototype Dana : Entity { Role = "owns billing"; }"#;

/// Each command, with keys that its first object must have. An object may gain others.
const KEYS: &[(&str, &str)] = &[
    ("send t Hello.", "id text finish turn usage"),
    ("send t Later. --no-wait", "id"),
    ("status s", "tenant key profile pool state halted queued epoch model selection target next_step open_tasks"),
    ("status s", "restrictions head turns usage approvals parked children companions schedules"),
    (
        "status s",
        "context/tokens context/context_tokens context/threshold context/last_compaction context/compaction_due",
    ),
    ("status s", "latest_turn/turn latest_turn/started latest_turn/rounds latest_turn/usage latest_turn/outcome"),
    ("status s", "children/0/key children/0/profile children/0/relation children/0/state children/0/unanswered"),
    ("status s", "children/0/deliverable/preview children/0/taken_up"),
    ("status w", "approvals/0/id approvals/0/session approvals/0/tool approvals/0/arguments approvals/0/reason"),
    ("sessions", "tenant key profile pool hidden state head updated"),
    ("timeline s", "seq kind at"),
    ("queue w", "id text origin"),
    ("epochs s", "seq kind at number model reason"),
    ("plan s", "revision value/steps/0/id value/steps/0/text value/steps/0/status"),
    ("scratch s", "revision value"),
    ("tasks list s", "id title status revision"),
    ("tasks show s 1", "revision value/id value/title value/status value/criteria/0/text"),
    ("files list s", "name pinned bytes revision"),
    ("files show s a.pts", "revision value"),
    ("artifacts list s", "name bytes revision"),
    ("companions list s", "name key label subscriptions handler observes state handled_turn up_to_date review_failed"),
    ("companions list s", "escalated fault"),
    ("companions ledger s level-2", "entry turn review/finding"),
    ("companions ledger s online-action-critic", "turn verdict note learned failures notified"),
    ("companions figures s", "reviewed declined failed interventions/count interventions/of followed_by_tool_work"),
    ("companions figures s", "stale escalated usage"),
    ("actions list s", "name revision source author promoted uses failures replaced provenance/by"),
    ("actions list s", "provenance/rationale provenance/turn provenance/validation provenance/limits"),
    ("actions show s ToGreet", "action/name action/author history/0/revision history/0/action/author"),
    ("actions promote s ToGreet", "action/author tenant phrases gives_instructions duplicates tools actions warnings"),
    ("actions promote s ToGreet", "obstacles uses failures"),
    ("memory list s", "name base phrases source revision author evidence promoted_from"),
    ("schedules list s", "name cron next"),
    ("budget s", "budget/limit/turns budget/spent spent/tokens spent/microdollars spent/turns"),
    ("recover s", "state queued target next_step/id sections/0/name sections/0/title sections/0/text"),
    ("model s", "model selected"),
    ("models", "model context_tokens prices/input prices/output source date"),
    ("search Begin", "caveats hits/0/session hits/0/seq hits/0/turn hits/0/at hits/0/kind hits/0/offset hits/0/text"),
    ("files put s a.pts", "name revision"),
    ("artifacts put s a.pts", "name revision"),
    ("actions add s a.pts", "name revision"),
    ("compact s", "trigger from to summary tokens_before tokens_after"),
    ("copy --to new.db", "copied unchanged refused"),
];

#[test]
fn every_command_keeps_its_keys() {
    let desk = Desk::scripted(|request| match asked(request) {
        _ if request["model"] == "critic" => say("Nothing to add."),
        Some(text) if text.contains("Begin.") => Reply::Calls(vec![
            ("remember", json!({"prototype": DANA})),
            ("delegate", json!({"name": "helper", "task": "Count."})),
        ]),
        Some(text) if text.contains("Wait.") => Reply::Call("run_command", json!({"command": "true"})),
        _ => say("Done."),
    });
    desk.write("buffaly.toml", "with = ['level-2', 'online-action-critic']\ncompanion-model = 'openai-chat:critic'");
    desk.write("a.pts", ACTION);
    let run = |command: &str| desk.run(&command.split(' ').collect::<Vec<_>>());
    for step in [
        "send s Begin.",
        "plan s --step Ship",
        "tasks open s Ship --criterion Sent",
        "files put s a.pts",
        "artifacts put s a.pts",
        "actions add s a.pts",
        "schedules set s nightly @yearly Report.",
        "budget s --turns 100",
        "send w Wait. --no-wait",
        "work --until-idle",
        "send w Later. --no-wait",
    ] {
        run(step).ok();
    }
    let mut missing = Vec::new();
    for (command, keys) in KEYS {
        let ran = run(&format!("{command} --json"));
        let first: Value = serde_json::from_str(ran.out.lines().next().expect(command)).unwrap();
        let is_absent = |key: &&str| first.pointer(&format!("/{key}")).is_none();
        missing.extend(keys.split_whitespace().filter(is_absent).map(|key| format!("{command}: {key}")));
    }
    assert!(missing.is_empty(), "{missing:#?}");
}

#[test]
fn the_outcome_of_a_turn_is_always_a_word() {
    let desk = Desk::new([say("Hello."), Reply::Refuse(400, "no such thing")]);
    desk.run(&["send", "s", "one"]).ok();
    assert_eq!(desk.status("s")["latest_turn"]["outcome"], "answered");
    desk.run(&["send", "s", "two"]).fails(1, "no such thing");
    let turn = &desk.status("s")["latest_turn"];
    assert_eq!((&turn["outcome"], &turn["failure"]["kind"]), (&json!("failed"), &json!("invalid")));
    assert!(turn["failure"]["message"].as_str().unwrap().contains("no such thing"));
}
