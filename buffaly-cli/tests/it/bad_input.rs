use crate::desk::{Desk, Reply, feed};

#[test]
fn a_bad_message_or_key_is_refused_before_anything_is_created() {
    let desk = Desk::new([]);
    desk.run(&["send", "s", "  "]).fails(2, "the message is empty");
    feed(desk.start(&["send", "s", "-"]), "x".repeat((1 << 20) + 1)).fails(2, "1048576");
    feed(desk.start(&["send", "s", "-"]), "x".repeat(5 << 20)).fails(2, "1048576");
    feed(desk.start(&["send", "s", "-"]), b"caf\xe9").fails(2, "not UTF-8");
    desk.run(&["send", "", "go"]).fails(2, "the session key is empty");
    desk.run(&["send", "a\nb", "go"]).fails(2, "control character");
    desk.run(&["send", &"k".repeat(513), "go"]).fails(2, "the limit is 512");
    desk.run(&["status", "s"]).fails(1, "does not exist");
    assert!(!desk.has_store());
}

#[test]
fn the_largest_message_reaches_the_model_whole() {
    let (desk, text) = (Desk::new([]), "é".repeat(1 << 19));
    feed(desk.start(&["send", "s", "-", "--context-tokens", "1000000"]), &text).ok();
    assert!(crate::desk::as_written(&desk.last_request()["messages"][1]) == text);
}

#[test]
fn a_file_that_is_no_store_is_named_and_left_alone() {
    let desk = Desk::new([]);
    desk.write("notes.db", "These are my notes. ".repeat(100));
    desk.run(&["send", "s", "go", "--store", "notes.db"]).fails(1, "notes.db");
    assert_eq!(desk.read("notes.db"), "These are my notes. ".repeat(100));
}

#[test]
fn a_message_outlives_a_model_that_refuses_it() {
    let desk = Desk::new([Reply::Refuse(401, "bad key")]);
    desk.run(&["send", "s", "remember 8417"]).fails(1, "bad key");
    desk.run(&["send", "s", "again"]).ok();
    assert!(desk.last_request().to_string().contains("remember 8417"));
}

#[test]
fn a_passing_failure_is_retried() {
    let desk = Desk::new([Reply::Refuse(503, "overloaded")]);
    let ran = desk.run(&["send", "s", "go"]);
    assert!(ran.err.contains("Trying again"), "{}", ran.err);
    assert_eq!(ran.ok(), "done\n");
}

#[test]
fn an_unknown_call_cannot_be_approved() {
    let desk = Desk::new([]);
    desk.run(&["send", "s", "go"]).ok();
    desk.run(&["approve", "s", "7"]).fails(2, "not a call id");
    desk.run(&["approve", "s", "5-0-0123456789abcdef"]).fails(1, "has no call");
}

#[test]
fn a_store_that_cannot_be_used_never_shows_its_password() {
    let desk = Desk::new([]);
    let port = std::net::TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap().port();
    let [postgres, sqlserver, other] =
        ["postgres", "sqlserver", "mysql"].map(|scheme| format!("{scheme}://me:hunter2@127.0.0.1:{port}/db"));
    for (store, status) in [(postgres.as_str(), 1), (&sqlserver, 1), (&other, 2), ("Server=db;Password=hunter2", 2)] {
        let ran = desk.run(&["sessions", "--store", store]);
        assert!(ran.status == status && !ran.err.contains("hunter2"), "{}", ran.err);
    }
}
