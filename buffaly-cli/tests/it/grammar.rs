//! The rules that hold across commands.

use serde_json::json;

use crate::desk::{Desk, Reply, feed};

const NOUNS: [&str; 7] = ["tasks", "files", "artifacts", "companions", "schedules", "memory", "actions"];

#[test]
fn the_verb_comes_before_the_session_so_a_session_may_be_named_like_one() {
    let desk = Desk::new([]);
    desk.write("a.txt", "text");
    for session in ["list", "show", "help"] {
        desk.run(&["files", "put", session, "a.txt"]).ok();
        assert_eq!(desk.run(&["files", "show", session, "a.txt"]).ok(), "text");
        NOUNS.iter().for_each(|noun| drop(desk.json(&[noun, "list", session])));
    }
    NOUNS.iter().for_each(|noun| desk.run(&[noun, "s"]).fails(2, "unrecognized subcommand"));
}

#[test]
fn an_edit_that_takes_json_prints_the_revision_that_guards_the_next() {
    let desk = Desk::new([]);
    desk.write("a", "text");
    for edit in ["plan s --step Ship", "scratch s --append note", "files put s a", "artifacts put s a"] {
        let edit: Vec<_> = edit.split(' ').collect();
        let first = desk.json(&edit)[0]["revision"].to_string();
        desk.write("a", format!("after {first}"));
        let guarded = [&edit[..], &["--if-revision", &first]].concat();
        assert!(desk.json(&guarded)[0]["revision"].is_u64());
        desk.run(&guarded).fails(1, "has changed since it was read");
    }
    assert_eq!(
        desk.json(&["files", "pin", "s", "a"])[0]["revision"],
        desk.json(&["files", "list", "s"])[0]["revision"]
    );
}

#[test]
fn a_flag_that_would_do_nothing_is_refused() {
    let desk = Desk::new([]);
    for line in [
        "files remove s a --json",
        "artifacts show s a --json",
        "companions detach s level-2 --json",
        "schedules remove s a --json",
        "memory forget s Dana --json",
        "memory promote s Dana --promoted",
        "files show s a --if-revision 3",
        "files show s a --revision 3",
        "plan s --if-revision 3",
    ] {
        let words: Vec<_> = line.split(' ').collect();
        desk.run(&words).fails(2, words.iter().find(|word| word.starts_with("--")).unwrap());
    }
    feed(desk.start(&["files", "put", "s", "-"]), "text").fails(2, "--name");
}

#[test]
fn text_may_begin_with_a_dash_but_a_mistyped_flag_is_not_sent() {
    let desk = Desk::new([]);
    desk.run(&["send", "s", "--jsno"]).fails(2, "looks like a flag");
    desk.run(&["plan", "s", "--step", "--json"]).fails(2, "looks like a flag");
    assert!(desk.requests().is_empty());
    for (words, text) in [
        (&["- item", "--json"][..], "- item"),
        (&["--json", "-5"], "-5"),
        (&["--force is refused"], "--force is refused"),
        (&["--", "--force"], "--force"),
    ] {
        desk.run(&[&["send", "s"], words].concat()).ok();
        assert_eq!(crate::desk::as_written(desk.last_request()["messages"].as_array().unwrap().last().unwrap()), text);
    }
    let steps = desk.json(&["plan", "s", "--step", "- one", "--step=--two"]).remove(0);
    assert_eq!(
        json!([steps["value"]["steps"][0]["text"], steps["value"]["steps"][1]["text"]]),
        json!(["- one", "--two"])
    );
    assert_eq!(desk.json(&["search", "- item"])[0]["hits"][0]["text"], "- item");
}

#[test]
fn a_suggested_command_reaches_the_same_store_and_tenant() {
    let desk = Desk::new([Reply::Call("write_file", json!({"path": "a.txt", "content": "x"}))]);
    let ran = desk.run(&["send", "s", "go", "--store", "other.db", "--tenant", "acme"]);
    let approve = ran.err.lines().find_map(|line| line.strip_prefix("  buffaly ")).unwrap();
    let approved = desk.run(&approve.split(' ').collect::<Vec<_>>());
    let work = approved.err.split('`').find_map(|part| part.strip_prefix("buffaly ")).expect(&approved.err);
    assert!(ran.err.contains(work), "{}", ran.err);
    desk.run(&work.split(' ').collect::<Vec<_>>()).ok();
    assert_eq!(desk.read("a.txt"), "x");
}

#[test]
fn suggested_commands_work_as_typed_for_a_pooled_session_whose_key_looks_like_a_flag() {
    let desk = Desk::new([Reply::Call("write_file", json!({"path": "a.txt", "content": "done"}))]);
    let follow = |said: &str, start: &str| {
        let line = said
            .split(['\n', '`'])
            .find_map(|part| part.trim().strip_prefix("buffaly ").filter(|rest| rest.starts_with(start)));
        desk.run(&line.expect(said).split(' ').collect::<Vec<_>>())
    };
    let sent = desk.run(&["send", "--pool", "lab", "--store", "own.db", "--", "-x", "go"]);
    let approved = follow(&sent.err, "approve");
    follow(&approved.err, "work").ok();
    assert_eq!(desk.read("a.txt"), "done");
}
