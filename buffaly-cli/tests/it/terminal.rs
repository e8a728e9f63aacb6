//! `chat` on a real pseudo-terminal.

use std::process::Command;

use rexpect::session::{PtySession, spawn_command};
use serde_json::json;

use crate::desk::{Desk, Reply, asked, say, wait_for};

fn chat(desk: &Desk) -> PtySession {
    attended(desk, &["chat", "s"])
}

pub(crate) fn attended(desk: &Desk, arguments: &[&str]) -> PtySession {
    spawn_command(on_terminal(desk, arguments), Some(60_000)).unwrap()
}

pub(crate) fn on_terminal(desk: &Desk, arguments: &[&str]) -> Command {
    // The desk's own command has pipes in place of a terminal.
    let piped = desk.command(arguments);
    let mut command = Command::new(piped.get_program());
    command.args(piped.get_args()).current_dir(desk.path("")).env_clear().env("TERM", "xterm");
    command.envs(piped.get_envs().filter_map(|(name, value)| Some((name, value?))));
    command
}

pub(crate) fn answer(chat: &mut PtySession, prompt: &str, line: &str) {
    chat.exp_string(prompt).unwrap();
    chat.send_line(line).unwrap();
}

#[test]
fn ctrl_c_stops_a_streaming_reply_and_the_chat_goes_on() {
    let desk = Desk::new([Reply::Stall("Half an ans"), say("Corrected.")]);
    let mut chat = chat(&desk);
    answer(&mut chat, "> ", "go");
    chat.exp_string("Half an ans").unwrap();
    chat.send_control('c').unwrap();
    chat.exp_string("Turn stopped.").unwrap();
    answer(&mut chat, "> ", "not that");
    chat.exp_string("Corrected.").unwrap();
    answer(&mut chat, "> ", "/exit");
    chat.exp_eof().unwrap();
}

#[test]
fn approvals_are_asked_for_on_the_terminal() {
    let write = |path| Reply::Call("write_file", json!({"path": path, "content": "x"}));
    let desk = Desk::new([write("yes.txt"), write("no.txt"), say("Finished.")]);
    let mut chat = chat(&desk);
    answer(&mut chat, "> ", "go");
    answer(&mut chat, "Allow?", "y");
    chat.exp_string("path: no.txt").unwrap();
    answer(&mut chat, "Allow?", "no, wrong name");
    chat.exp_string("Finished.").unwrap();
    assert!(desk.path("yes.txt").exists() && !desk.path("no.txt").exists());
    assert!(desk.last_request().to_string().contains("wrong name"));
}

#[test]
fn lines_typed_during_a_turn_become_messages_and_never_approve_a_call() {
    let wait =
        Reply::Call("run_command", json!({"command": "echo > started; until [ -e release ]; do sleep 0.05; done"}));
    let desk = Desk::new([
        wait,
        Reply::Call("write_file", json!({"path": "a.txt", "content": "x"})),
        say("One."),
        say("Two."),
        say("Three."),
    ]);
    let mut chat = chat(&desk);
    answer(&mut chat, "> ", "go");
    answer(&mut chat, "Allow?", "y");
    wait_for("the command", || desk.path("started").exists());
    chat.send_line("yes\nand another thing").unwrap();
    desk.write("release", "");
    answer(&mut chat, "Allow?", "n");
    chat.exp_string("Three.").unwrap();
    assert!(!desk.path("a.txt").exists());
    let timeline = desk.json(&["timeline", "s"]);
    let inputs: Vec<_> = timeline.iter().filter(|entry| entry["kind"] == "input").map(|entry| &entry["text"]).collect();
    assert_eq!(inputs, ["go", "yes", "and another thing"]);
}

#[test]
fn the_approvals_of_children_are_asked_for_at_the_root() {
    let desk = crate::children::writers();
    let mut chat = chat(&desk);
    answer(&mut chat, "> ", "go");
    for reply in ["y", "n"] {
        chat.exp_string("write_file of s/").unwrap();
        answer(&mut chat, "Allow?", reply);
    }
    chat.exp_string("All back.").unwrap();
    assert_ne!(desk.path("a.txt").exists(), desk.path("b.txt").exists());
}

#[test]
fn a_slow_watcher_keeps_nobody_from_the_next_message() {
    let desk = Desk::scripted(|request| match asked(request) {
        _ if request["model"] == "watcher" => Reply::Stall(""),
        Some(text) if text.contains("second") => say("Two."),
        Some(_) => Reply::Call("list_files", json!({})),
        None => say("One."),
    });
    desk.write("buffaly.toml", "with = 'level-2'\ncompanion-model = 'openai-chat:watcher'");
    let mut chat = chat(&desk);
    answer(&mut chat, "> ", "first");
    wait_for("the watcher", || desk.requests().iter().any(|request| request["model"] == "watcher"));
    chat.send_line("second").unwrap();
    chat.exp_string("Two.").unwrap();
}

#[test]
fn ctrl_c_in_send_stops_a_turn_that_guidance_began() {
    let desk = Desk::scripted(|request| match (request["model"] == "watcher", asked(request)) {
        (true, Some(_)) => Reply::Call("ToSendMessageToObservedSessionAndReturn", json!({"message": "Check it."})),
        (false, Some(text)) if text.contains("Check it.") => Reply::Stall("Check"),
        _ => say("All tests pass."),
    });
    let mut send =
        attended(&desk, &["send", "s", "Fix it.", "--with", "level-2", "--companion-model", "openai-chat:watcher"]);
    send.exp_string("[Level 2] Check it.").unwrap();
    send.send_control('c').unwrap();
    send.exp_string("Turn stopped.").unwrap();
    send.exp_string("interrupted; `buffaly work --until-idle`").unwrap();
    assert_eq!(desk.status("s")["state"], "stopped");
}

#[test]
fn a_question_gives_way_to_a_decision_from_another_process() {
    let desk = Desk::new([Reply::Call("write_file", json!({"path": "a.txt", "content": "x"})), say("Written.")]);
    let mut chat = chat(&desk);
    answer(&mut chat, "> ", "go");
    chat.exp_string("Allow?").unwrap();
    desk.run(&["approve", "s", desk.status("s")["approvals"][0]["id"].as_str().unwrap()]).ok();
    chat.exp_string("Written.").unwrap();
}

#[test]
fn a_terminal_gets_no_control_characters_from_content_or_an_export() {
    let desk = crate::output::unruly();
    for command in ["files show s a.txt", "artifacts show s a.txt", "export s"] {
        let shown = attended(&desk, &command.split(' ').collect::<Vec<_>>()).exp_eof().unwrap();
        // The terminal's reader takes each byte for a character, so only the spelling can be looked for.
        assert!(shown.contains("\\u009b2J") && shown.contains("\\u202e") && !shown.contains('\u{1b}'), "{command}");
    }
}

#[test]
fn a_slow_model_is_waited_for_visibly() {
    let desk = Desk::new([Reply::Stall("")]);
    let mut chat = chat(&desk);
    answer(&mut chat, "> ", "go");
    chat.exp_string("Waiting for a reply (").unwrap();
    chat.send_control('c').unwrap();
    chat.exp_string("Turn stopped.").unwrap();
}

#[test]
fn a_terminal_asks_for_trust_and_shows_what_it_is_for() {
    let desk = Desk::new([say("Trusted.")]);
    std::fs::write(desk.path("buffaly.toml"), "allow = ['run_command']").unwrap();
    for (reply, outcome) in [("n", "nothing was done"), ("y", "Trusted.")] {
        let mut send = attended(&desk, &["send", "s", "go"]);
        send.exp_string("runs these tools without asking you").unwrap();
        answer(&mut send, "Trust this folder?", reply);
        send.exp_string(outcome).unwrap();
        send.exp_eof().unwrap();
    }
    desk.run(&["sessions"]).ok();
}
