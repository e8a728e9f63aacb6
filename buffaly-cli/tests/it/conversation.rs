use serde_json::json;

use crate::desk::{Desk, Reply, feed, say};

#[test]
fn send_prints_the_final_reply_alone_and_activity_on_standard_error() {
    let desk = Desk::new([Reply::Call("read_file", json!({"path": "a.txt"})), say("It is 8417.")]);
    desk.write("a.txt", "port 8417");
    let ran = desk.run(&["send", "Client B 客户", "Which port?"]);
    assert!(ran.err.contains("read_file"), "{}", ran.err);
    assert_eq!(ran.ok(), "It is 8417.\n");
    assert_eq!(desk.json(&["sessions"])[0]["key"], "Client B 客户");
    let timeline = desk.json(&["timeline", "Client B 客户"]);
    let texts: Vec<_> = timeline.iter().filter_map(|entry| entry["text"].as_str()).collect();
    assert_eq!(texts, ["Which port?", "port 8417", "It is 8417."]);
}

#[test]
fn chat_answers_each_piped_line_in_one_session() {
    let desk = Desk::new([say("first"), say("second")]);
    assert_eq!(feed(desk.start(&["chat"]), "one\r\n\ntwo\n/exit\nthree\n").ok(), "first\nsecond\n");
    assert_eq!(desk.status("default")["turns"], 2);
}

#[test]
fn a_repeated_key_gives_the_first_reply_without_another_turn() {
    let desk = Desk::new([say("first")]);
    for _ in 0..2 {
        assert_eq!(desk.run(&["send", "s", "go", "--key", "k"]).ok(), "first\n");
    }
    assert_eq!(desk.requests().len(), 1);
}

#[test]
fn queued_messages_are_listed_withdrawn_and_run_by_a_worker() {
    let desk = Desk::new([]);
    let unwanted = desk.run(&["send", "s", "unwanted", "--no-wait"]).ok();
    desk.run(&["send", "s", "wanted", "--no-wait"]).ok();
    assert_eq!(desk.json(&["queue", "s"]).len(), 2);
    desk.run(&["withdraw", "s", unwanted.trim()]).ok();
    assert_eq!((&desk.status("s")["state"], &desk.status("s")["queued"]), (&json!("pending"), &json!(1)));
    desk.run(&["work", "--until-idle"]).ok();
    assert_eq!(desk.requests().len(), 1);
    assert!(!desk.last_request().to_string().contains("unwanted"));
}

#[test]
fn a_steering_message_is_answered_in_place_of_an_approval() {
    let desk = Desk::new([Reply::Call("write_file", json!({"path": "a.txt", "content": "x"}))]);
    desk.run(&["send", "s", "go"]).fails(3, "buffaly approve s ");
    desk.run(&["send", "s", "Never mind.", "--steer"]).ok();
    assert!(!desk.path("a.txt").exists() && desk.last_request().to_string().contains("before approving it"));
}

#[test]
fn a_denied_write_is_not_made_and_the_model_hears_why() {
    let desk = Desk::new([Reply::Call("write_file", json!({"path": "a.txt", "content": "x"}))]);
    desk.run(&["send", "s", "go"]).fails(3, "buffaly approve s ");
    desk.run(&["send", "s", "meanwhile"]).fails(3, "stays queued");
    let id = desk.status("s")["approvals"][0]["id"].as_str().unwrap().to_owned();
    desk.run(&["deny", "s", &id, "--reason", "wrong file"]).ok();
    desk.run(&["approve", "s", &id]).fails(1, "already been denied");
    desk.run(&["work", "--until-idle"]).ok();
    assert!(!desk.path("a.txt").exists());
    let history = desk.last_request().to_string();
    assert!(history.contains("wrong file") && history.contains("meanwhile"), "{history}");
}

#[test]
fn an_approval_shows_control_characters_as_text() {
    let desk = Desk::new([Reply::Call("run_command", json!({"command": "rm x\u{1b}[2K\rls \u{202e}"}))]);
    let ran = desk.run(&["send", "s", "go"]);
    assert!(!ran.err.contains(['\u{1b}', '\r', '\u{202e}']));
    ran.fails(3, r"rm x\u001b[2K\u000dls \u202e");
}

#[test]
fn a_message_to_a_halted_session_waits_for_resume() {
    let desk = Desk::new([]);
    desk.run(&["send", "s", "one"]).ok();
    desk.run(&["kill", "s"]).ok();
    desk.run(&["send", "s", "two"]).fails(1, "stays queued");
    desk.run(&["resume", "s"]).ok();
    desk.run(&["work", "--until-idle"]).ok();
    assert_eq!(desk.status("s")["turns"], 2);
}

#[test]
fn file_tools_reach_neither_the_store_nor_the_settings() {
    let reads = ["data.db", "data.db-wal", "other.toml"].map(|path| Reply::Call("read_file", json!({"path": path})));
    let desk = Desk::new(reads);
    desk.write("other.toml", "store = 'data.db'");
    desk.run(&["send", "s", "go", "--config", "other.toml"]).ok();
    let timeline = desk.json(&["timeline", "s", "--store", "data.db"]);
    let results: Vec<_> = timeline.iter().filter(|entry| entry["kind"] == "call.finished").collect();
    assert_eq!(results.len(), 3);
    assert!(results.iter().all(|result| result["text"].as_str().unwrap().contains("protected")), "{results:?}");
}

#[test]
fn tenants_see_and_run_only_their_own_sessions() {
    let desk = Desk::new([]);
    desk.run(&["send", "s", "go", "--no-wait", "--tenant", "acme"]).ok();
    desk.run(&["work", "--until-idle"]).ok();
    assert!(desk.json(&["sessions"]).is_empty() && desk.requests().is_empty());
    desk.run(&["work", "--until-idle", "--tenant", "acme"]).ok();
    assert_eq!(desk.requests().len(), 1);
}

#[test]
fn only_a_worker_of_its_pool_runs_a_session() {
    let desk = Desk::new([]);
    desk.run(&["send", "s", "go", "--no-wait", "--pool", "lab"]).ok();
    desk.run(&["work", "--until-idle"]).ok();
    assert_eq!((desk.requests().len(), &desk.status("s")["pool"]), (0, &json!("lab")));
    desk.run(&["work", "--until-idle", "--pool", "lab"]).ok();
    assert_eq!(desk.requests().len(), 1);
}

#[test]
fn an_idle_worker_says_which_turns_failed_and_which_sessions_wait_for_approval() {
    let desk = Desk::scripted(|request| match request.to_string().contains("Refuse.") {
        true => Reply::Refuse(401, "bad key"),
        false => Reply::Call("run_command", json!({"command": "true"})),
    });
    desk.run(&["send", "earlier", "go"]).fails(3, "waits");
    desk.run(&["send", "bad", "Refuse.", "--no-wait"]).ok();
    let ran = desk.run(&["work", "--until-idle"]);
    assert!(ran.err.contains("A turn of session bad failed"), "{}", ran.err);
    ran.fails(1, "Session earlier still waits for approval; see `buffaly status earlier`");
}

#[test]
fn compact_starts_no_turn_and_leaves_a_session_with_work_to_its_worker() {
    let desk = Desk::new([]);
    desk.run(&["send", "s", "one"]).ok();
    desk.run(&["send", "s", "two", "--no-wait"]).ok();
    assert_eq!(desk.json(&["compact", "s"]), [json!({"compaction_due": true})]);
    assert_eq!((desk.requests().len(), &desk.status("s")["queued"]), (1, &json!(1)));
    let worked = desk.run(&["work", "--until-idle"]);
    crate::desk::assert_in_order(&worked.err, &["Compacted entries", "Turn answered."]);
}
