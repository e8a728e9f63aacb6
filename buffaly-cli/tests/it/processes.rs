//! Signals, and commands that reach a session in another process.

use std::{
    io::{Read, Write},
    process::{Child, Command},
};

use serde_json::json;

use crate::desk::{Desk, Reply, feed, finish, wait_for};

const ALLOW: &str = "--allow=run_command";

pub(crate) fn signal(child: &Child, name: &str) {
    assert!(Command::new("kill").args([name, &child.id().to_string()]).status().unwrap().success());
}

/// A command that leaves its process id in a file, and runs until the file `release` exists.
fn held_command() -> Reply {
    Reply::Call(
        "run_command",
        json!({"command": "echo $$ >> pid; until [ -e release ]; do sleep 0.05; done; echo finished"}),
    )
}

fn start_in_a_tool(desk: &Desk) -> Child {
    let sender = desk.start(&["send", "s", "go", ALLOW]);
    wait_for("the command", || desk.read("pid").ends_with('\n'));
    sender
}

fn wait_for_the_command_to_end(desk: &Desk) {
    let pid = desk.read("pid");
    wait_for("the command to end", || {
        let state = Command::new("ps").args(["-o", "stat=", "-p", pid.trim()]).output().unwrap().stdout;
        matches!(state.trim_ascii().first(), None | Some(b'Z'))
    });
}

#[test]
fn stop_from_another_process_keeps_the_streamed_text_for_the_next_turn() {
    let desk = Desk::new([Reply::Stall("Half an ans")]);
    let mut chat = desk.start(&["chat", "s"]);
    chat.stdin.as_mut().unwrap().write_all(b"go\n").unwrap();
    let mut streamed = [0; 11];
    chat.stdout.as_mut().unwrap().read_exact(&mut streamed).unwrap();
    assert_eq!(&streamed, b"Half an ans");
    desk.run(&["stop", "s"]).ok();
    let ran = feed(chat, "do it differently\n");
    assert_eq!((ran.status, ran.out.as_str()), (1, "\ndone\n"), "a piped chat with a stopped turn fails");
    assert!(desk.last_request().to_string().contains("Half an ans"));
}

#[test]
fn one_interrupt_lets_the_running_command_finish() {
    let desk = Desk::new([held_command()]);
    let sender = start_in_a_tool(&desk);
    signal(&sender, "-INT");
    wait_for("the stop", || desk.status("s")["state"] == "stopping");
    desk.write("release", "");
    finish(sender).fails(1, "was stopped");
    assert!(desk.run(&["timeline", "s"]).ok().contains("run_command succeeded"));
    assert_eq!(desk.requests().len(), 1);
}

#[test]
fn a_second_interrupt_kills_the_command_and_halts_the_session() {
    let desk = Desk::new([held_command()]);
    let sender = start_in_a_tool(&desk);
    signal(&sender, "-INT");
    wait_for("the stop", || desk.status("s")["state"] == "stopping");
    signal(&sender, "-INT");
    finish(sender).fails(1, "was killed");
    wait_for_the_command_to_end(&desk);
    assert_eq!(desk.status("s")["state"], "halted");
}

#[test]
fn an_interrupt_takes_back_a_message_that_still_waits() {
    let desk = Desk::new([held_command()]);
    let first = start_in_a_tool(&desk);
    let second = desk.start(&["send", "s", "later"]);
    wait_for("the queue", || desk.status("s")["queued"] == 1);
    signal(&second, "-INT");
    finish(second).fails(1, "withdrawn");
    desk.write("release", "");
    assert_eq!(finish(first).ok(), "done\n");
}

#[test]
fn termination_ends_the_command_and_a_worker_does_not_repeat_it() {
    let desk = Desk::new([held_command()]);
    let sender = start_in_a_tool(&desk);
    signal(&sender, "-TERM");
    finish(sender).fails(1, "Interrupted");
    wait_for_the_command_to_end(&desk);
    desk.run(&["work", "--until-idle", ALLOW]).ok();
    assert_eq!(desk.read("pid").lines().count(), 1);
    assert!(desk.last_request().to_string().contains("outcome is unknown"));
}

#[test]
fn a_worker_that_is_told_to_end_finishes_its_call_and_hands_the_turn_over() {
    let desk = Desk::new([held_command()]);
    desk.run(&["send", "s", "go", "--no-wait"]).ok();
    let mut worker = desk.start(&["work", ALLOW]);
    wait_for("the command", || !desk.read("pid").is_empty());
    signal(&worker, "-TERM");
    let mut lines = std::io::BufRead::lines(std::io::BufReader::new(worker.stderr.as_mut().unwrap()));
    assert!(lines.any(|line| line.unwrap().contains("Waiting for running work")));
    desk.write("release", "");
    finish(worker).ok();
    assert_eq!(desk.status("s")["state"], "pending");
    desk.run(&["work", "--until-idle"]).ok();
    assert!(desk.last_request().to_string().contains("Exit status 0"));
}

#[test]
fn an_interrupt_while_an_mcp_server_starts_ends_that_server() {
    let desk = Desk::new([]);
    desk.write("buffaly.toml", "[mcp.slow]\ncommand = 'sh'\nargs = ['-c', 'echo $$ > pid; exec sleep 600']");
    let sender = desk.start(&["send", "s", "go"]);
    wait_for("the server", || desk.read("pid").ends_with('\n'));
    signal(&sender, "-INT");
    finish(sender).fails(1, "interrupted");
    wait_for_the_command_to_end(&desk);
}

#[test]
fn a_command_ends_when_its_worker_is_killed() {
    let desk = Desk::new([held_command()]);
    let mut sender = start_in_a_tool(&desk);
    signal(&sender, "-KILL");
    sender.wait().unwrap();
    wait_for_the_command_to_end(&desk);
}

fn is_stopped(process: &str) -> bool {
    Command::new("ps").args(["-o", "stat=", "-p", process]).output().unwrap().stdout.trim_ascii().starts_with(b"T")
}

#[test]
fn a_command_is_suspended_and_continued_with_its_worker() {
    let command = "echo $$ > pid; mkfifo release; read -r line < release";
    let desk = Desk::new([Reply::Call("run_command", json!({"command": command}))]);
    let sender = start_in_a_tool(&desk);
    wait_for("the pipe", || desk.path("release").exists());
    signal(&sender, "-TSTP");
    wait_for("both to stop", || is_stopped(desk.read("pid").trim()) && is_stopped(&sender.id().to_string()));
    signal(&sender, "-CONT");
    std::fs::write(desk.path("release"), "\n").unwrap();
    finish(sender).ok();
}

#[test]
fn a_suspended_worker_holds_no_lock() {
    let desk =
        Desk::scripted(|request| Reply::Call("list_files", json!({"glob": request.to_string().len().to_string()})));
    let mut busy = desk.start(&["send", "s", "go"]);
    for round in 1..=5 {
        wait_for("more requests", || desk.requests().len() > 5 * round);
        signal(&busy, "-TSTP");
        wait_for("it to stop", || is_stopped(&busy.id().to_string()));
        desk.run(&["send", "other", "go", "--no-wait"]).ok();
        signal(&busy, "-CONT");
    }
    busy.kill().unwrap();
    busy.wait().unwrap();
}
