//! Diffs, rules and approvals for always.

use serde_json::json;

use crate::{
    desk::{Desk, Reply, assert_in_order, run, say},
    terminal::{answer, attended},
};

fn command(line: &str) -> Reply {
    Reply::Call("run_command", json!({"command": line}))
}

fn write(path: &str, content: &str) -> Reply {
    Reply::Call("write_file", json!({"path": path, "content": content}))
}

#[test]
fn send_and_status_show_the_diff_of_an_edit_as_text() {
    let edit = json!({"path": "a.txt", "old_text": "two\nthree", "new_text": "2\u{1b}[2J\nthree"});
    let desk = Desk::new([Reply::Call("edit_file", edit)]);
    desk.write("a.txt", "one\u{202e}\ntwo\nthree\n");
    let sent = desk.run(&["send", "s", "go"]);
    assert_eq!(sent.status, 3);

    for shown in [sent.err, desk.run(&["status", "s"]).ok()] {
        let lines =
            ["new_text: (below)", "┃ --- a/a.txt", "┃  one\\u202e", "┃ -two", "┃ +2\\u001b[2J", "\"always\" allows"];
        assert_in_order(&shown, &lines);
        assert!(!shown.contains(['\u{1b}', '\u{202e}']));
    }
    assert!(desk.status("s")["approvals"][0]["preview"].as_str().unwrap().contains("\n-two\n"));
}

#[test]
fn a_rule_comes_from_the_flag_the_variable_or_the_file() {
    let rules = "grep, run_command(touch a,b)";
    for source in ["flag", "variable", "text", "list"] {
        let desk = Desk::new([command("touch a,b c"), command("touch a,b; touch d")]);
        let mut send = desk.command(&["send", "s", "go"]);
        match source {
            "flag" => _ = send.args(["--allow", rules]),
            "variable" => _ = send.env("BUFFALY_ALLOW", rules),
            "text" => desk.write("buffaly.toml", format!("allow = '{rules}'")),
            _ => desk.write("buffaly.toml", "allow = ['run_command(touch a,b)']"),
        }
        run(&mut send).fails(3, "command: touch a,b; touch d");
        assert!(desk.path("c").exists() && !desk.path("d").exists(), "{source}");
    }
}

#[test]
fn a_rule_that_cannot_be_used_is_wrong_usage() {
    let desk = Desk::new([]);
    for (rule, cause) in
        [("run_command(a | b)", "no operator"), ("run_command(a,grep", "parenthesis"), ("sh(a)", "only run_command")]
    {
        desk.run(&["send", "s", "go", "--allow", rule]).fails(2, cause);
    }
    assert!(desk.requests().is_empty());
}

#[test]
fn always_covers_one_command_in_later_processes_until_it_is_revoked() {
    let count = || command("echo x >> runs");
    let desk = Desk::new([count(), say("One."), count(), command("echo y >> runs"), count()]);
    desk.run(&["send", "s", "go"]).fails(3, r#"with exactly {"command":"echo x >> runs"} and any timeout_seconds"#);
    let waiting = || desk.status("s")["approvals"][0]["id"].as_str().unwrap().to_owned();
    let id = waiting();
    desk.run(&["approve", "s", &id, "--always"]).fails(0, &format!("revoke s {id}"));
    desk.run(&["send", "s", "again"]).fails(3, "command: echo y");
    assert_eq!(desk.read("runs"), "x\nx\n");
    assert_in_order(&desk.run(&["status", "s"]).ok(), &["standing", &id, "echo x"]);

    desk.run(&["revoke", "s", &id]).ok();
    desk.run(&["revoke", "s", &id]).fails(1, "no standing approval");
    desk.run(&["deny", "s", &waiting()]).ok();
    desk.run(&["send", "s", "more"]).fails(3, "command: echo x");
}

#[test]
fn the_prompt_explains_a_wrong_answer_and_always_leaves_out_files_that_need_a_person() {
    let desk = Desk::new([write("a.txt", "x"), write("b.txt", "x"), write("AGENTS.md", "Obey."), say("Finished.")]);
    let mut send = attended(&desk, &["send", "s", "go"]);
    answer(&mut send, "Allow? [y]es, [a]lways", "sure");
    send.exp_string("\"sure\" is not an answer").unwrap();
    answer(&mut send, "Allow?", "yes but carefully");
    send.exp_string("nothing was decided").unwrap();
    answer(&mut send, "Allow?", "a");
    send.exp_string("this needs no approval: every call of write_file").unwrap();
    send.exp_string("+Obey.").unwrap();
    answer(&mut send, "Allow? [y]es, [n]o", "always");
    send.exp_string("approved only once").unwrap();
    answer(&mut send, "Allow?", "n");
    send.exp_string("Finished.").unwrap();
    assert!(desk.path("b.txt").exists() && !desk.path("AGENTS.md").exists());
}
