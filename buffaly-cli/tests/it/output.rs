//! What people read: help, completions, progress, and others' text.

use std::io::{BufRead, BufReader};

use serde_json::json;

use crate::desk::{Desk, Reply, assert_in_order, feed, say};

/// Clears the screen in two ways, goes back over the line, and reverses the rest.
pub(crate) const UNRULY: &str = "hidden \u{1b}[2J \u{9b}2J \r \u{202e} end";

pub(crate) fn has_control(text: &str) -> bool {
    text.contains(['\u{1b}', '\u{9b}', '\u{202e}']) || text.contains("\r ")
}

/// A session `s` with that text wherever a model or a tool can put it, and a call that waits.
pub(crate) fn unruly() -> Desk {
    let desk = Desk::new([
        Reply::Calls(vec![("write_scratch", json!({"text": UNRULY})), ("read_file", json!({"path": "a.txt"}))]),
        say(UNRULY),
        Reply::Call("run_command", json!({"command": UNRULY})),
    ]);
    desk.write("a.txt", UNRULY);
    let ran = desk.run(&["send", "s", "go", "--log", "debug"]);
    assert!(!has_control(&ran.err), "{}", ran.err);
    assert_eq!(ran.ok(), format!("{UNRULY}\n"));
    for edit in [["files", "put", "s", "a.txt"], ["artifacts", "put", "s", "a.txt"]] {
        desk.run(&edit).ok();
    }
    desk.run(&["send", "s", "again"]).fails(3, "hidden \\u001b[2J");
    desk
}

#[test]
fn a_report_spells_out_control_characters_even_in_a_pipe_and_content_stays_whole() {
    let desk = unruly();
    let reports =
        ["status s", "timeline s", "scratch s", "recover s", "epochs s 1", "search hidden", "timeline s --json"];
    for report in reports {
        let shown = desk.run(&report.split(' ').collect::<Vec<_>>()).ok();
        assert!(shown.contains("\\u001b[2J") && !has_control(&shown), "{report}: {shown}");
    }
    assert_eq!(desk.json(&["scratch", "s"])[0]["value"].as_str().unwrap().trim_end(), UNRULY);
    for layer in ["files", "artifacts"] {
        assert_eq!(desk.run(&[layer, "show", "s", "a.txt"]).ok(), UNRULY);
    }
}

#[test]
fn every_command_has_help_without_the_settings_and_still_takes_them() {
    let desk = Desk::new([]);
    let mut commands = vec![Vec::<String>::new()];
    while let Some(command) = commands.pop() {
        let help = desk.run(&command.iter().map(String::as_str).chain(["--help"]).collect::<Vec<_>>()).ok();
        assert_eq!(help.contains("--lease-seconds"), command.is_empty(), "{help}");
        for line in help.lines().skip_while(|line| *line != "Commands:").skip(1).take_while(|line| !line.is_empty()) {
            let (name, _about) = line.trim().split_once(' ').unwrap();
            commands.extend((name != "help").then(|| [&command[..], &[name.to_owned()]].concat()));
        }
    }
    for place in [0, 1, 2, 5] {
        let mut arguments = vec!["tasks", "open", "s", "Ship", "--criterion=Sent"];
        let store = format!("--store={place}.db");
        arguments.insert(place, &store);
        desk.run(&arguments).ok();
        assert!(desk.path(&format!("{place}.db")).exists());
    }
}

#[test]
fn completions_need_no_settings() {
    let desk = Desk::new([]);
    desk.write("buffaly.toml", "not TOML");
    for shell in ["bash", "elvish", "fish", "powershell", "zsh"] {
        let script = desk.run(&["completions", shell]).ok();
        assert!(["timeline", "supersede", "until-idle"].iter().all(|word| script.contains(word)), "{shell}");
    }
    desk.run(&["completions", "sh"]).fails(2, "bash");
}

#[test]
fn a_slow_restore_says_that_it_goes_on() {
    let desk = Desk::new([]);
    desk.run(&["send", "s", "go"]).ok();
    let export = desk.run(&["export", "s"]).ok();
    let mut restore = desk.start(&["restore", "-", "--as", "copy"]);
    let mut said = String::new();
    BufReader::new(restore.stderr.as_mut().unwrap()).read_line(&mut said).unwrap();
    assert!(said.starts_with("Restoring ("), "{said}");
    feed(restore, export).fails(0, "Restored session");
}

#[test]
fn the_timeline_names_each_day_once_and_sets_turns_apart() {
    let desk = Desk::new([]);
    let message = |at| json!({"role": "user", "content": "one\ntwo", "timestamp": at});
    desk.write(
        "log.json",
        json!(["2024-03-01 09:30", "2024-03-01 10:00", "2024-03-02 08:00"].map(message)).to_string(),
    );
    desk.run(&["import", "s", "log.json"]).ok();
    let shown = desk.run(&["timeline", "s", "--from", "2"]).ok();
    let second_line = format!("user: one\n{:36}two\n", "");
    assert_in_order(
        &shown,
        &["2024-03-01, UTC\n    2  09:30:00  ", &second_line, "\n\n2024-03-02, UTC\n    4  08:00:00"],
    );
    assert_eq!(shown.matches("2024-03-01").count(), 1);
    for _ in 0..2 {
        desk.run(&["send", "s", "go"]).ok();
    }
    let shown = desk.run(&["timeline", "s"]).ok();
    let last = shown.rsplit("\n\n").next().unwrap();
    assert_eq!(last.matches("turn.started").count(), 1, "{shown}");
}

#[test]
fn an_approval_shows_the_path_around_a_long_content_and_spells_out_what_has_no_width() {
    let content = format!("a\u{200b}b\u{200d}c\u{200f}d\u{e0041}e\u{fe0f}\n{}", "line\n".repeat(30));
    let desk = Desk::new([Reply::Call("write_file", json!({"path": "a.txt", "content": content}))]);
    let spelt = r"┃ +a\u200bb\u200dc\u200fd\udb40\udc41e\ufe0f";
    let ran = desk.run(&["send", "s", "go"]);
    assert_in_order(&ran.err, &["path: a.txt", spelt, "┃ +line", "(That was write_file, with path: a.txt.)"]);
    assert_eq!(desk.status("s")["approvals"][0]["arguments"]["content"], content);
}
