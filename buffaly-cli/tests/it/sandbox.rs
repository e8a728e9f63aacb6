//! The command with `sandbox` on, and nobody to approve.

use std::process::{Command, Stdio};

use serde_json::json;

use crate::desk::{Desk, Reply, run, wait_for};

fn command(text: &str) -> Reply {
    Reply::Call("run_command", json!({"command": text}))
}

fn shell(desk: &Desk, script: &str) -> String {
    run(Command::new("sh")
        .args(["-ec", script])
        .current_dir(desk.path(""))
        .stdout(Stdio::piped())
        .stderr(Stdio::piped()))
    .ok()
}

#[test]
#[ignore = "needs bubblewrap"]
fn an_agent_edits_a_project_runs_its_tests_and_commits() {
    let desk = Desk::new([
        command("python3 -B -m unittest"),
        Reply::Call("edit_file", json!({"path": "sums.py", "old_text": "a - b", "new_text": "a + b"})),
        command("python3 -B -m unittest && git add -A && git commit -m 'Add, as the name says'"),
    ]);
    desk.write("sums.py", "def add(a, b):\n    return a - b\n");
    desk.write(
        "test_sums.py",
        "import unittest, sums\nclass T(unittest.TestCase):\n    def test(self): assert sums.add(1, 2) == 3\n",
    );
    desk.write("buffaly.toml", "max-rounds = 20\n");
    shell(
        &desk,
        "git init -q; git config user.name Tester; git config user.email t@example.com; git add -A; git commit -qm Begin",
    );
    std::fs::write(desk.path("buffaly.toml"), "sandbox = 'workspace'\n").unwrap();
    desk.write(".env", "KEY=made-up");
    desk.run(&["send", "s", "Fix the test."]).fails(2, "buffaly trust");
    desk.run(&["trust"]).ok();

    assert_eq!(desk.run(&["send", "s", "Fix the test."]).ok(), "done\n");

    assert!(desk.last_request().to_string().contains("AssertionError"));
    assert_eq!(shell(&desk, "git show --format=%s --name-only"), "Add, as the name says\n\nsums.py\n");
}

#[test]
#[ignore = "needs bubblewrap"]
fn the_store_and_trust_records_are_hidden_and_leaving_the_sandbox_asks_whatever_is_allowed() {
    let outside = Reply::Call("run_command", json!({"command": "touch left", "outside_sandbox": true}));
    let desk = Desk::new([command("cd $HOME && find . -type f | xargs cat; echo looked"), outside]);
    desk.write("buffaly.toml", format!("sandbox-read = [{:?}]\n", desk.home.path()));

    desk.run(&["send", "s", "go", "--sandbox", "workspace", "--allow", "run_command"]).fails(3, "outside the sandbox");

    let seen = desk.last_request()["messages"].as_array().unwrap().last().unwrap()["content"].to_string();
    assert!(seen.contains("Permission denied") && !seen.contains("SQLite") && seen.len() < 600, "{seen}");
    assert!(!desk.path("left").exists());
}

#[test]
#[ignore = "needs bubblewrap"]
fn a_detached_process_ends_with_a_worker_that_is_killed() {
    let desk = Desk::new([command("setsid sh -c 'touch up; sleep 30; echo survived' > alive & wait")]);
    shell(&desk, "mkfifo alive");
    let mut worker = desk.start(&["send", "s", "go", "--sandbox", "workspace"]);
    let lifeline = std::fs::File::open(desk.path("alive")).unwrap();
    wait_for("the command", || desk.path("up").exists());
    worker.kill().unwrap();
    worker.wait().unwrap();
    assert_eq!(std::io::read_to_string(lifeline).unwrap(), "");
}

#[test]
fn a_sandbox_that_cannot_be_set_up_stops_the_command_before_the_model_is_asked() {
    let desk = Desk::new([]);
    run(desk.command(&["send", "s", "go", "--sandbox", "workspace"]).env("PATH", "/nowhere")).fails(2, "bubblewrap");
    assert!(desk.requests().is_empty());
}

#[test]
fn a_command_gets_a_variable_only_when_it_names_it() {
    let named = Reply::Call("run_command", json!({"command": "echo $DEPLOY | tee -a got", "secrets": ["DEPLOY"]}));
    let desk = Desk::new([command("echo $DEPLOY >> got"), named]);
    desk.write("buffaly.toml", "command-secrets = ['DEPLOY']\n");
    run(desk.command(&["send", "s", "go", "--allow", "run_command"]).env("DEPLOY", "made-up-4417")).ok();
    assert_eq!(desk.read("got"), "\nmade-up-4417\n");
    assert!(!desk.last_request().to_string().contains("4417"));
}
