//! What the command's agent is sent at the default settings.

use serde_json::json;

use crate::desk::{Desk, Reply, say};

fn last_message(desk: &Desk) -> String {
    desk.last_request()["messages"].as_array().unwrap().last().unwrap()["content"].as_str().unwrap().to_owned()
}

#[test]
fn the_first_request_has_at_most_6000_bytes_and_the_time_in_the_hosts_zone() {
    let desk = Desk::new([]);
    crate::desk::run(desk.command(&["send", "s", "Hello."]).env("TZ", "Asia/Kathmandu")).ok();
    assert!(desk.last_request().to_string().len() <= 6000, "{}", desk.last_request());
    assert!(last_message(&desk).contains("+05:45"), "{}", last_message(&desk));
}

#[test]
fn agents_md_reaches_the_model_however_it_was_saved_and_so_do_its_changes() {
    let desk = Desk::new([]);
    let utf16: Vec<_> = "\u{feff}Use tabs.\r\nNo café.\r\n".encode_utf16().flat_map(u16::to_le_bytes).collect();
    for (content, told) in [
        (&utf16[..], Some("Use tabs.\nNo café.")),
        ("Use tabs.\nNo café.".as_bytes(), None),
        (b"Use spaces.", Some("Use spaces.")),
        (b"\0\0\0", Some("cannot be read")),
        (b"", Some("no longer apply")),
    ] {
        desk.write("AGENTS.md", content);
        desk.run(&["send", "s", "Go."]).ok();
        let message = last_message(&desk);
        assert!(told.map_or(message.starts_with("Go."), |told| message.contains(told)), "{message}");
    }
}

#[cfg(unix)]
#[test]
fn an_agents_md_that_links_out_of_the_workspace_is_not_read() {
    let (desk, outside) = (Desk::new([]), tempfile::NamedTempFile::new().unwrap());
    std::fs::write(&outside, "not-for-the-model").unwrap();
    std::os::unix::fs::symlink(outside.path(), desk.path("AGENTS.md")).unwrap();
    desk.run(&["send", "s", "Go."]).ok();
    assert!(last_message(&desk).contains("cannot be read") && !last_message(&desk).contains("not-for-the-model"));
}

#[test]
fn a_plain_fact_is_remembered_and_comes_with_a_message_that_speaks_of_it() {
    let remember = |fact| Reply::Call("run_action", json!({"name": "remember", "arguments": {"fact": fact}}));
    let desk = Desk::new([
        remember("The \"billing\" server is heron."),
        remember("The billing server is now tern."),
        say("Kept."),
    ]);
    desk.run(&["send", "s", "Remember both."]).ok();
    assert!(desk.requests()[0].to_string().contains("Keeps a fact"));
    desk.run(&["send", "s", "Good morning."]).ok();
    assert!(!last_message(&desk).contains("billing"));
    desk.run(&["send", "s", "What is our billing server called?"]).ok();
    crate::desk::assert_in_order(&last_message(&desk), &["What is our", "heron", "now tern"]);
}

#[test]
fn a_skill_is_offered_with_a_message_that_calls_for_it() {
    let desk = Desk::new([]);
    std::fs::create_dir_all(desk.path(".agents/skills/release-notes")).unwrap();
    desk.write(
        ".agents/skills/release-notes/SKILL.md",
        "---\nname: release-notes\ndescription: Sums up a version.\n---\nList the commits.\n",
    );
    for (message, is_offered) in [("Take notes.", false), ("Draft the release notes.", true)] {
        desk.run(&["send", "s", message]).ok();
        assert_eq!(last_message(&desk).contains("Sums up a version."), is_offered, "{message}");
    }
}

#[test]
fn a_turn_without_an_answer_fails_and_says_why() {
    let desk = Desk::scripted(|_| say(""));
    desk.run(&["send", "s", "Go."]).fails(1, "reply is empty");
}

#[test]
fn the_patch_tool_is_offered_when_called_for_and_its_failure_is_not_taken_for_success() {
    let patch = |old: &str| {
        let patch = format!("*** Update File: a.py\n-{old}\n+new\n*** Add File: b.py\n+b");
        Reply::Call("run_action", json!({"name": "apply_patch", "arguments": {"patch": patch}}))
    };
    let desk = Desk::new([say("Hello."), patch("wrong"), say("It is changed."), patch("old"), say("Now it is.")]);
    desk.write("a.py", "old\n");
    desk.run(&["send", "s", "Hello."]).ok();
    assert!(!desk.last_request().to_string().contains("apply_patch"));

    let ran = desk.run(&["send", "s", "Refactor it.", "--allow", "write_file,edit_file"]);
    assert!(ran.err.contains("→ apply_patch a.py, b.py"), "{}", ran.err);
    assert_eq!((ran.ok().trim(), desk.read("a.py"), desk.read("b.py")), ("Now it is.", "new\n".into(), "b\n".into()));
    assert!(desk.requests()[1].to_string().contains("*** End Patch"), "{}", desk.requests()[1]);
    assert!(desk.last_request().to_string().contains("Your change to a.py, b.py failed"));
}
