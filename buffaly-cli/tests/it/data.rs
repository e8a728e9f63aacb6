use serde_json::json;

use crate::desk::{Desk, Reply, run, say};

#[test]
fn an_export_continues_in_another_store() {
    let desk = Desk::new([]);
    desk.run(&["send", "s", "remember 8417"]).ok();
    desk.run(&["export", "s", "s.jsonl"]).ok();
    desk.run(&["export", "s", "s.jsonl"]).fails(1, "cannot write s.jsonl");
    assert_eq!(desk.run(&["export", "s"]).ok(), desk.read("s.jsonl"));
    desk.run(&["restore", "s.jsonl"]).fails(1, "already exists");
    desk.run(&["restore", "s.jsonl", "--store", "other.db", "--as", "t"]).ok();
    assert_eq!(desk.json(&["timeline", "t", "--store", "other.db"]), desk.json(&["timeline", "s"]));
    desk.run(&["send", "t", "again", "--store", "other.db"]).ok();
    assert!(desk.last_request().to_string().contains("remember 8417"));
}

#[test]
fn an_import_is_on_the_timeline_at_once_and_a_broken_one_creates_nothing() {
    let desk = Desk::new([]);
    desk.write("bad.jsonl", "{\"role\": \"user\", \"content\": \"hi\"}\n{\"role\": \"user\"\n");
    desk.run(&["import", "s", "bad.jsonl"]).fails(1, "line 2");
    assert!(!desk.has_store());
    desk.write(
        "log.json",
        "\u{feff}[{\"role\": \"USER\", \"content\": \"port 8417\", \"timestamp\": \"2024-03-01 09:30\"}]",
    );
    desk.run(&["import", "s", "log.json"]).ok();
    let last = desk.json(&["timeline", "s"]).pop().unwrap();
    assert_eq!((&last["text"], &last["at"]), (&json!("port 8417"), &json!("2024-03-01T09:30:00.000Z")));
    desk.run(&["send", "s", "which port?"]).ok();
    assert!(desk.last_request().to_string().contains("port 8417"));
}

#[test]
fn a_fork_outlives_the_purge_of_its_source() {
    let desk = Desk::new([]);
    desk.run(&["send", "s", "first ask"]).ok();
    let turn = desk.status("s")["latest_turn"]["turn"].to_string();
    desk.run(&["send", "s", "second ask"]).ok();
    desk.run(&["fork", "s", "copy", "--turn", &turn]).ok();
    desk.run(&["purge", "s"]).fails(2, "--yes");
    desk.run(&["purge", "s", "--yes"]).ok();
    desk.run(&["purge", "s", "--yes"]).fails(1, "does not exist");
    desk.run(&["send", "copy", "third ask"]).ok();
    let history = desk.last_request().to_string();
    assert!(history.contains("first ask") && !history.contains("second ask"), "{history}");
}

#[test]
fn an_archived_session_is_hidden_until_it_is_resumed() {
    let desk = Desk::new([]);
    desk.run(&["send", "s", "go"]).ok();
    desk.run(&["archive", "s"]).ok();
    assert_eq!((desk.json(&["sessions"]).len(), desk.json(&["sessions", "--all"]).len()), (0, 1));
    desk.run(&["send", "s", "go"]).fails(1, "is archived");
    desk.run(&["resume", "s"]).ok();
    desk.run(&["send", "s", "go"]).ok();
}

#[test]
fn excluded_and_redacted_entries_leave_the_context() {
    let desk = Desk::new([say("poison"), say("fine")]);
    desk.run(&["send", "s", "my pin is 4711"]).ok();
    let timeline = desk.json(&["timeline", "s"]);
    let seq = |kind: &str| timeline.iter().find(|entry| entry["kind"] == kind).unwrap()["seq"].to_string();
    desk.run(&["exclude", "s", &seq("reply")]).ok();
    desk.run(&["redact", "s", &seq("input"), "--reason", "a pin"]).ok();
    desk.run(&["send", "s", "again"]).ok();
    let (request, kept) = (desk.last_request().to_string(), desk.run(&["timeline", "s"]).ok());
    assert!(!request.contains("pin is") && !request.contains("poison"), "{request}");
    assert!(!kept.contains("pin is") && kept.contains("poison") && kept.contains("a pin"), "{kept}");
}

#[test]
fn keys_and_named_secrets_reach_neither_the_store_nor_the_model() {
    let desk = Desk::new([Reply::Call("read_file", json!({"path": "app.conf"}))]);
    desk.write("buffaly.toml", "secrets = ['DB_PASSWORD']");
    desk.write("app.conf", "A=sk-0123456789abcdefghij\nB=hunter2hunter2\n");
    let variables = [("OPENAI_API_KEY", "sk-0123456789abcdefghij"), ("DB_PASSWORD", "hunter2hunter2")];
    run(desk.command(&["send", "s", "go"]).envs(variables)).ok();
    for text in [desk.last_request().to_string(), desk.run(&["export", "s"]).ok()] {
        assert!(text.contains("B=[secret]") && variables.iter().all(|(_, value)| !text.contains(value)), "{text}");
    }
}

#[test]
fn an_export_holds_the_team() {
    let desk = crate::children::writers();
    desk.run(&["send", "s", "go", "--allow", "write_file"]).ok();
    desk.run(&["export", "s", "team.jsonl"]).ok();
    desk.run(&["restore", "team.jsonl", "--as", "t", "--store", "new.db"]).ok();
    let listing = desk.run(&["sessions", "--json", "--store", "new.db"]).ok();
    crate::desk::assert_in_order(&listing, &["\"t\"", "t/a-", "t/b-"]);
}

#[test]
fn restored_work_waits_for_resume() {
    let desk = Desk::new([Reply::Call("run_command", json!({"command": "echo x >> effects"}))]);
    desk.run(&["send", "s", "go"]).fails(3, "waits");
    desk.approve("s");
    desk.run(&["export", "s", "s.jsonl"]).ok();
    desk.run(&["restore", "s.jsonl", "--as", "t"]).fails(0, "To go on, run `buffaly resume t`");
    desk.run(&["work", "--until-idle"]).ok();
    assert_eq!(desk.read("effects"), "x\n");
    desk.run(&["resume", "t"]).ok();
    desk.run(&["work", "--until-idle"]).ok();
    assert_eq!(desk.read("effects"), "x\nx\n");
}

#[test]
fn restore_reads_utf_16_and_says_what_else_it_was_given() {
    let desk = Desk::new([]);
    for (content, cause) in [
        (&b"{\"role\": \"user\", \"content\": \"hi\"}"[..], "`buffaly import SESSION FILE`"),
        (b"\n", "it is empty"),
        (b"SQLite format 3\0", "does not begin as a file from `buffaly export`"),
        (b"\xff\xfe{\0\"", "cut short"),
    ] {
        desk.write("file", content);
        desk.run(&["restore", "file"]).fails(1, cause);
    }
    assert!(!desk.has_store());
    desk.run(&["send", "s", "café"]).ok();
    let export = format!("\u{feff}{}", desk.run(&["export", "s"]).ok().replace('\n', "\r\n"));
    desk.write("wide", export.encode_utf16().flat_map(u16::to_le_bytes).collect::<Vec<_>>());
    desk.run(&["restore", "wide", "--as", "t"]).ok();
    assert_eq!(desk.json(&["timeline", "t"]), desk.json(&["timeline", "s"]));
}

#[test]
fn copy_takes_every_tenant_and_names_a_session_that_it_leaves_behind() {
    let desk = Desk::new([]);
    desk.run(&["copy", "--to", "new.db"]).fails(1, "there is no store");
    assert!(!desk.path("new.db").exists());
    desk.run(&["send", "s", "remember 8417"]).ok();
    desk.run(&["send", "s", "go", "--tenant", "acme"]).ok();
    desk.run(&["copy", "--to", desk.data("./buffaly.db").to_str().unwrap()]).fails(2, "the store in use");
    desk.run(&["copy", "--to", "new.db", "--tenant", "acme"]).fails(2, "every tenant");
    assert!(!desk.path("new.db").exists());
    let first = desk.run(&["copy", "--to", "other.db"]);
    assert!(first.err.contains("all 2 tenants are now also in the SQLite file other.db. Set `store`"), "{}", first.err);
    assert_eq!(desk.json(&["copy", "--to", "new.db"]), [json!({"copied": 2, "unchanged": 0, "refused": []})]);
    desk.run(&["send", "s", "again", "--store", "new.db"]).ok();
    assert!(desk.last_request().to_string().contains("remember 8417"));

    let again = desk.run(&["copy", "--to", "new.db", "--json"]);
    let counts: serde_json::Value = serde_json::from_str(&again.out).unwrap();
    assert_eq!((&counts["unchanged"], &counts["refused"][0]["key"]), (&json!(1), &json!("s")));
    assert_eq!(counts["refused"][0]["kind"], "conflict");
    again.fails(1, "is left behind");
}

#[test]
fn a_copy_of_nothing_is_no_success() {
    let desk = Desk::new([]);
    desk.run(&["send", "s", "go"]).ok();
    desk.run(&["purge", "s", "--yes"]).ok();
    desk.run(&["copy", "--to", "new.db"]).fails(1, "has no sessions");
    assert!(!desk.path("new.db").exists());
}

#[test]
fn a_mistyped_address_never_becomes_a_file() {
    let desk = Desk::new([]);
    desk.run(&["send", "s", "go"]).ok();
    let files = || std::fs::read_dir(desk.path("")).unwrap().count();
    let before = files();
    for to in [
        "postgres//me:hunter2@db.invalid/b",
        "me:hunter2@db.invalid/b",
        "db.invalid:5432/b",
        "file:a.db",
        ":memory:",
        "-",
    ] {
        let ran = desk.run(&["copy", "--to", to]);
        assert!(!ran.err.contains("hunter2"), "{}", ran.err);
        ran.fails(2, "give the path of a SQLite file");
    }
    assert_eq!(files(), before);
    if cfg!(unix) {
        desk.run(&["copy", "--to", "./10:30.db"]).ok();
        assert!(desk.path("10:30.db").exists());
    }
}
