use serde_json::json;

use crate::desk::{Desk, Reply, feed, say};

#[test]
fn the_plan_is_edited_from_the_command_and_the_agent_is_told() {
    let desk = Desk::new([]);
    desk.run(&["plan", "s", "--step", "Find it", "--step", "Fix it", "--target", "src"]).ok();
    desk.run(&["send", "s", "go"]).ok();
    assert!(desk.last_request().to_string().contains("[todo] 1. Find it"));
    let seen = desk.json(&["plan", "s"])[0]["revision"].to_string();
    let plan = desk.run(&["plan", "s", "--done", "1", "--if-revision", &seen]).ok();
    assert!(plan.contains("[done] 1. Find it") && plan.contains("Next: step 2"), "{plan}");
    desk.run(&["plan", "s", "--remove", "2", "--if-revision", &seen]).fails(1, "has changed since it was read");
    desk.run(&["plan", "s", "--done", "9"]).fails(1, "no step 9");
    desk.run(&["send", "s", "go on"]).ok();
    assert!(desk.last_request().to_string().contains("[done] 1. Find it"));
    assert_eq!(desk.status("s")["next_step"]["text"], "Fix it");
}

#[test]
fn scratch_holds_the_notes_of_the_agent_and_of_the_user() {
    let desk = Desk::new([Reply::Call("write_scratch", json!({"text": "suspect the cache"}))]);
    desk.run(&["send", "s", "go"]).ok();
    feed(desk.start(&["scratch", "s", "--append", "-"]), "- and the clock\n").ok();
    assert_eq!(desk.run(&["scratch", "s"]).ok(), "suspect the cache\n- and the clock\n");
    desk.run(&["scratch", "s", "--replace", "neither"]).ok();
    assert_eq!(desk.run(&["scratch", "s"]).ok(), "neither\n");
}

#[test]
fn a_task_closes_only_with_a_passed_check_evidence_and_a_waiver() {
    let desk = Desk::new([Reply::Call("run_command", json!({"command": "echo ok"}))]);
    desk.run(&["tasks", "open", "s", "Ship", "--criterion", "Report", "--criterion", "Review", "--check", "echo ok"])
        .ok();
    desk.run(&["tasks", "close", "s", "1"]).fails(1, "`echo ok` has not run");
    desk.run(&["send", "s", "go", "--allow", "run_command"]).ok();
    desk.run(&["tasks", "cite", "s", "1", "1", "artifact:report.bin"]).fails(1, "no artifact");
    desk.write("report.bin", [0xff, 0, 1]);
    desk.run(&["artifacts", "put", "s", "report.bin"]).ok();
    assert_eq!(desk.command(&["artifacts", "show", "s", "report.bin"]).output().unwrap().stdout, [0xff, 0, 1]);
    desk.run(&["tasks", "cite", "s", "task-01", "1", "artifact:report.bin"]).ok();
    desk.run(&["tasks", "close", "s", "1"]).fails(1, "criterion 2 cites no evidence");
    desk.run(&["tasks", "waive", "s", "1", "2", "--reason", "nobody is in", "--by", "lead"]).ok();
    assert!(desk.run(&["tasks", "close", "s", "1"]).ok().contains("waived by lead"));
    assert_eq!(desk.json(&["tasks", "list", "s"])[0]["status"], "closed");
}

#[test]
fn a_pinned_file_comes_back_after_a_compaction_and_an_unpinned_one_is_only_named() {
    let desk = Desk::new([say("one"), say("We greeted each other.")]);
    desk.write("rules.md", "Never deploy on Friday.\r\n");
    desk.write("spec.md", "The port is 8417.");
    desk.run(&["files", "put", "s", "rules.md", "--pin"]).ok();
    desk.run(&["files", "put", "s", "spec.md"]).ok();
    assert_eq!(desk.run(&["files", "show", "s", "rules.md"]).ok(), "Never deploy on Friday.\r\n");
    desk.run(&["send", "s", "hello there"]).ok();
    assert!(desk.run(&["compact", "s", "--summary-model", "openai-chat:small"]).ok().contains("by handoff"));
    assert_eq!(desk.last_request()["model"], "small");
    desk.run(&["send", "s", "again"]).ok();
    let request = desk.last_request().to_string();
    assert!(["Never deploy on Friday.", "spec.md", "We greeted each other."].iter().all(|part| request.contains(part)));
    assert!(!request.contains("8417") && !request.contains("hello there"), "{request}");
    assert_eq!(desk.json(&["epochs", "s"]).len(), 2);
    assert!(desk.run(&["epochs", "s", "1"]).ok().contains("hello there"));
}

#[test]
fn recover_shows_the_target_its_files_and_the_logs() {
    let desk = Desk::new([Reply::Call("read_file", json!({"path": "missing.txt"}))]);
    std::fs::create_dir(desk.path("site")).unwrap();
    desk.write("site/index.html", "hi");
    desk.run(&["plan", "s", "--step", "Fix the title", "--target", "site"]).ok();
    desk.run(&["send", "s", "go"]).ok();
    let recovery = desk.json(&["recover", "s"]).remove(0);
    let sections = recovery["sections"].as_array().unwrap();
    let text = |title: &str| sections.iter().find(|section| section["title"] == title).unwrap()["text"].to_string();
    assert!(text("Target files").contains("index.html"), "{recovery}");
    assert!(text("Logs").contains("read_file"), "{recovery}");
    let names: Vec<_> = sections.iter().map(|section| section["name"].as_str().unwrap()).collect();
    let promised = "session plan scratch tasks target_files artifacts timeline logs git unfinished_calls next_step";
    assert_eq!(names.join(" "), promised);
    assert_eq!((&recovery["state"], &recovery["next_step"]["id"]), (&json!("idle"), &json!(1)));
    assert!(text("Next step").contains("Fix the title"));
}

#[test]
fn after_diagnose_first_an_allowed_command_waits_for_a_person() {
    let desk = Desk::new([say("hi"), Reply::Call("run_command", json!({"command": "echo x > effects"}))]);
    desk.run(&["send", "s", "go"]).ok();
    desk.run(&["intervene", "s", "diagnose-first"]).ok();
    desk.run(&["work", "--until-idle", "--allow", "run_command"]).ok();
    assert!(!desk.path("effects").exists());
    assert_eq!(desk.status("s")["approvals"][0]["tool"], "run_command");
}
