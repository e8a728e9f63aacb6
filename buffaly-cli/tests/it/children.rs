//! Bounded children and specialists.

use std::io::{BufRead, BufReader};

use serde_json::{Value, json};

use crate::desk::{Desk, Reply, asked, assert_in_order, feed, finish, say};

fn delegate(name: &str) -> (&'static str, Value) {
    ("delegate", json!({"name": name, "task": format!("part-{name}")}))
}

/// The root delegates to `a` and `b`, and each of those writes a file.
pub(crate) fn writers() -> Desk {
    Desk::scripted(|request| {
        let is_child = request["messages"].to_string().contains("Task: part-");
        match (is_child, asked(request)) {
            (false, Some(_)) => Reply::Calls(vec![delegate("a"), delegate("b")]),
            (false, None) => say("All back."),
            (true, Some(task)) => {
                let path = if task.contains("part-a") { "a.txt" } else { "b.txt" };
                Reply::Call("write_file", json!({"path": path, "content": "x"}))
            }
            (true, None) => say("Written.\nidle      2030  default  \u{1b}[2Jforged"),
        }
    })
}

#[test]
fn children_show_in_activity_in_the_tree_in_status_and_in_the_timeline() {
    let desk = writers();
    desk.run(&["send", "s-2", "sorts between a parent and its children", "--no-wait"]).ok();
    let ran = desk.run(&["send", "s", "go", "--allow", "write_file"]);
    assert_in_order(&ran.err, &["→ delegate", "Handed to s/a-", "[s/a-", "→ write_file", "✓ delegate: Written."]);
    assert!(!ran.err.contains('\u{1b}'), "{}", ran.err);
    assert_eq!(ran.ok(), "All back.\n");

    let tree = desk.run(&["sessions"]).ok();
    assert_in_order(&tree, &["  s\n", "└ s/a-", "bounded, taken up, answered: Written.", "└ s/b-", "  s-2\n"]);
    assert_eq!(tree.lines().count(), 4, "{tree}");
    let child = &desk.json(&["sessions"])[1];
    assert_eq!((&child["relation"], &child["taken_up"]), (&json!("bounded"), &json!(true)));
    assert!(child["deliverable"]["preview"].as_str().unwrap().starts_with("Written."));

    assert_in_order(
        &desk.run(&["status", "s"]).ok(),
        &["turns 3, with all its team", "child ", "bounded, idle, taken up"],
    );
    assert!(desk.run(&["status", child["key"].as_str().unwrap()]).ok().contains("parent    s (bounded)"));
    assert_in_order(
        &desk.run(&["timeline", "s"]).ok(),
        &["child.assigned", "Task: part-", "child.answered", "answered: Written."],
    );

    let logs = || std::fs::read_dir(desk.data("buffaly.db-logs")).unwrap().count();
    assert!(logs() >= 3);
    ["s", "s-2"].iter().for_each(|key| drop(desk.run(&["purge", key, "--yes"]).ok()));
    assert_eq!((desk.json(&["sessions"]).len(), logs()), (0, 0));
}

#[test]
fn the_approvals_of_children_end_send_with_status_3_and_are_decided_at_the_root() {
    let desk = writers();
    let ran = desk.run(&["send", "s", "go"]);
    assert_eq!(ran.err.matches("buffaly approve s ").count(), 2, "{}", ran.err);
    ran.fails(3, "write_file of s/a-");
    feed(desk.start(&["chat", "s"]), "").fails(3, "write_file of s/b-");

    let waiting = desk.status("s")["approvals"].clone();
    let approved = desk.run(&["approve", "s", waiting[0]["id"].as_str().unwrap()]);
    assert_in_order(&approved.err, &["s/a-", "buffaly work --until-idle", "still wait: 1"]);
    desk.run(&["deny", "s", waiting[1]["id"].as_str().unwrap()]).ok();
    desk.run(&["work", "--until-idle"]).fails(0, "[s] All back.");
    assert!(desk.path("a.txt").exists() && !desk.path("b.txt").exists());
}

#[test]
fn the_same_call_by_two_children_is_decided_for_each() {
    let desk = Desk::scripted(|request| match asked(request) {
        Some(text) if text.contains("Task:") => Reply::Call("run_command", json!({"command": "echo x >> ran"})),
        Some(_) => Reply::Calls(vec![delegate("a"), delegate("a")]),
        None => say("Finished."),
    });
    desk.run(&["send", "s", "go"]).fails(3, "run_command of s/a-");
    let waiting = desk.status("s")["approvals"].clone();
    desk.run(&["approve", "s", waiting[0]["id"].as_str().unwrap()]).ok();
    desk.run(&["deny", "s", waiting[1]["id"].as_str().unwrap()]).ok();
    desk.run(&["work", "--until-idle"]).fails(0, "[s] Finished.");
    assert_eq!(desk.read("ran").lines().count(), 1);
}

#[test]
fn a_tree_three_deep_finishes_with_room_for_one_and_goes_no_deeper_than_the_file_allows() {
    for (file, sessions) in [("", 4), ("max-depth = 1", 2), ("builtins = ['sleep']", 1)] {
        let desk = Desk::scripted(|request| asked(request).map_or(say("Up."), |_| Reply::Calls(vec![delegate("d")])));
        desk.write("buffaly.toml", file);
        assert_eq!(desk.run(&["send", "s", "go", "--concurrency", "1"]).ok(), "Up.\n");
        let tree = desk.run(&["sessions"]).ok();
        assert_eq!(
            (tree.lines().count(), tree.contains("default           └ s/d-")),
            (sessions, sessions == 4),
            "{tree}"
        );
    }
}

#[test]
fn a_silent_wait_says_whom_it_is_for() {
    let desk = Desk::new([Reply::Calls(vec![delegate("slow")]), Reply::Stall("")]);
    let mut sending = desk.start(&["send", "s", "go"]);
    let mut lines = BufReader::new(sending.stderr.take().unwrap()).lines().map(Result::unwrap);
    assert!(lines.any(|line| line.starts_with("Waiting for s/slow-") && line.ends_with("(running).")));
    desk.run(&["kill", "s"]).ok();
    assert_eq!((finish(sending).status, desk.requests().len()), (1, 2));
}

const SPECIALISTS: &str = "specialists = { dba = 'Tunes queries.' }
[profiles.dba]
instructions = 'You are the DBA.'
tools = 'write_file'
allow = 'write_file'";

/// The root asks its specialist without waiting, and that does as `dba` says.
fn with_specialist(dba: fn(Option<String>) -> Reply) -> Desk {
    let desk = Desk::scripted(move |request| match asked(request) {
        last if request["messages"][0].to_string().contains("You are the DBA.") => dba(last),
        Some(text) if text.contains("Add an index.") => say("The DBA has answered."),
        Some(_) => Reply::Call("ask_specialist", json!({"specialist": "dba", "message": "Why slow?", "wait": false})),
        None => say("Asked."),
    });
    desk.write("buffaly.toml", SPECIALISTS);
    desk
}

#[test]
fn send_loads_the_profiles_of_specialists_and_finishes_their_work() {
    let desk = with_specialist(|_| say("Add an index."));
    let ran = desk.run(&["send", "s", "go"]);
    assert_in_order(&ran.err, &["Handed to s/dba.", "[from s/dba] ", "Add an index."]);
    assert_eq!(ran.status, 0, "{}", ran.err);
    assert!(desk.requests()[0]["tools"].to_string().contains("dba: Tunes queries."));
    assert_in_order(&desk.run(&["sessions"]).ok(), &["└ s/dba", "specialist, taken up, answered: Add an index."]);
}

#[test]
fn a_specialist_is_bound_by_its_parents_profile_also_when_it_is_sent_to() {
    let desk = with_specialist(|last| {
        last.map_or(say("Add an index."), |_| Reply::Call("write_file", json!({"path": "a.sql", "content": "x"})))
    });
    let ran = desk.run(&["send", "s", "go"]);
    assert_eq!(ran.out, "Asked.\n");
    ran.fails(3, "write_file of s/dba waits");
    desk.run(&["deny", "s", desk.status("s")["approvals"][0]["id"].as_str().unwrap()]).ok();
    desk.run(&["work", "--until-idle"]).fails(0, "[s] The DBA has answered.");
    assert!(!desk.path("a.sql").exists());

    assert_eq!(desk.run(&["send", "s/dba", "again", "--allow", "write_file"]).ok(), "Add an index.\n");
    assert_eq!(desk.read("a.sql"), "x");
}
