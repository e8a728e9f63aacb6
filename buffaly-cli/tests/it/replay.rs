//! Replaying sessions and exports.

use serde_json::{Value, json};

use crate::desk::{Desk, Reply, assert_in_order, run, say};

fn write(content: &str) -> Reply {
    Reply::Call("write_file", json!({"path": "out.txt", "content": content}))
}

/// A session that wrote a file, which has since been deleted. The model then gives these replies.
fn recorded(later: impl IntoIterator<Item = Reply>) -> Desk {
    let desk = Desk::new([write("one"), say("Written.")].into_iter().chain(later));
    desk.run(&["send", "s", "Write it.", "--allow", "write_file"]).ok();
    std::fs::remove_file(desk.path("out.txt")).unwrap();
    desk
}

#[test]
fn an_export_replays_with_no_model_or_store_and_a_change_has_a_status_of_its_own() {
    let source = recorded([]);
    let desk = Desk::new([]);
    desk.write("s.jsonl", source.run(&["export", "s"]).ok());
    let replay = |more: &[&str]| {
        run(&mut desk
            .bare(&[&["replay", "--export", "s.jsonl", "--recorded-replies", "--tenant", "other"], more].concat()))
    };

    assert_in_order(&replay(&["--allow", "write_file"]).ok(), &["1 replayed, 0 changed"]);
    let changed = replay(&["--model", "local:not-downloaded"]);
    assert_in_order(
        &changed.out,
        &["Write it.", "the model is local:not-downloaded", "write_file", "now needs approval"],
    );
    changed.fails(4, "differs");
    replay(&["--model", "anthropic:other", "--ignore", "setup,calls"]).ok();
    assert!(!desk.has_store() && !desk.path("out.txt").exists() && desk.heads().is_empty());
}

#[test]
fn a_stored_session_is_replayed_on_another_model_and_left_as_it_was() {
    let desk = recorded([write("two"), say("It failed.")]);
    let before = desk.run(&["export", "s"]).ok();

    let ran = desk.run(&["replay", "s", "--model", "openai-chat:next", "--allow", "write_file", "--json"]);

    let turn = &serde_json::from_str::<Value>(&ran.out).unwrap()["turns"][0];
    let kinds: Vec<_> = turn["changes"].as_array().unwrap().iter().map(|change| change["kind"].clone()).collect();
    assert_eq!((ran.status, kinds), (4, ["model", "arguments", "answer"].map(Value::from).to_vec()));
    assert_eq!(turn["replayed"]["calls"][0]["arguments"]["content"], "two");
    assert_eq!(desk.last_request()["model"], "next");
    assert!(!desk.path("out.txt").exists());
    assert_eq!(desk.run(&["export", "s"]).ok(), before);
}

#[test]
fn what_cannot_be_replayed_is_refused_with_its_cause() {
    let desk = recorded([]);
    let export = desk.run(&["export", "s"]).ok();
    desk.write("cut.jsonl", &export[..export.len() / 2]);
    desk.run(&["replay", "--export", "cut.jsonl"]).fails(1, "cut short");
    desk.run(&["replay", "--export", "none.jsonl"]).fails(1, "cannot replay none.jsonl");
    desk.run(&["replay", "other"]).fails(1, "does not exist");
    desk.run(&["replay"]).fails(2, "SESSION");
    desk.run(&["replay", "s", "--ignore", "all"]).fails(2, "setup, calls, answers");
    run(&mut desk.bare(&["replay", "s"])).fails(2, "--recorded-replies");
}
