use std::process::Command;

use buffaly_core::tool::{Tool, ToolCall};
use serde_json::json;
use tokio::io::AsyncReadExt;

use crate::fixture::{Fixture, fails};

pub(crate) async fn run(fixture: &Fixture, command: &str) -> Result<String, String> {
    fixture.call("run_command", json!({"command": command})).await
}

/// A pipe named `alive`. Its reader opens once a process holds it, and ends once all holders are gone.
pub(crate) struct Lifeline(tokio::fs::File);

impl Lifeline {
    pub(crate) fn fixture() -> Fixture {
        let fixture = Fixture::new();
        assert!(Command::new("mkfifo").arg(fixture.path("alive")).status().unwrap().success());
        fixture
    }

    /// Waits until the holder has written a byte.
    pub(crate) async fn held(fixture: &Fixture) -> Self {
        let mut pipe = tokio::fs::File::open(fixture.path("alive")).await.unwrap();
        pipe.read_u8().await.unwrap();
        Self(pipe)
    }

    /// Blocks the thread, so that only a kill that has already happened can end the wait.
    pub(crate) fn assert_cut(self) {
        assert_eq!(std::io::read_to_string(self.0.try_into_std().unwrap()).unwrap(), "");
    }
}

pub(crate) const HOLDER: &str = "sh -c 'echo; sleep 30; echo survived' > alive";

#[tokio::test]
async fn a_command_runs_in_the_workspace_with_no_input() {
    let fixture = Fixture::new().with("a", "content");
    assert_eq!(run(&fixture, "cat a -").await.unwrap(), "Exit status 0.\ncontent");
    assert_eq!(run(&fixture, "true").await.unwrap(), "Exit status 0.");
}

#[tokio::test]
async fn a_failure_carries_its_status_and_both_streams() {
    let fixture = Fixture::new();
    let failure = run(&fixture, "echo out; echo err >&2; exit 3").await.unwrap_err();
    assert_eq!(failure, "The command FAILED. Exit status 3.\nout\n[stderr]\nerr\n");
    fails(run(&fixture, "kill -9 $$").await, "SIGKILL");
}

#[tokio::test]
async fn a_timeout_keeps_the_output_and_ends_the_tree() {
    let fixture = Lifeline::fixture();
    let arguments = json!({"command": format!("echo early; {HOLDER} & wait"), "timeout_seconds": 2});
    let (outcome, lifeline) = tokio::join!(fixture.call("run_command", arguments), Lifeline::held(&fixture));
    let failure = outcome.unwrap_err();
    assert!(failure.starts_with("Timed out after 2 s") && failure.ends_with("\nearly\n"), "{failure}");
    lifeline.assert_cut();
}

#[tokio::test]
async fn a_timeout_is_uncertain_and_an_exit_status_is_not() {
    let fixture = Lifeline::fixture();
    let tool = fixture.workspace.tools().into_iter().find(|tool| tool.spec().name() == "run_command").unwrap();
    for (command, seconds, is_uncertain) in [("sleep 60", 1, true), ("exit 3", 60, false)] {
        let call = ToolCall::for_test(json!({"command": command, "timeout_seconds": seconds}));
        let error = Tool::call(&tool, call).await.unwrap_err();
        assert_eq!((error.is_uncertain(), error.to_string().contains("check before")), (is_uncertain, is_uncertain));
    }
}

async fn drop_while_running(command: &str) -> Lifeline {
    let fixture = Lifeline::fixture();
    tokio::select! {
        outcome = run(&fixture, command) => panic!("ended by itself: {outcome:?}"),
        lifeline = Lifeline::held(&fixture) => lifeline,
    }
}

#[tokio::test]
async fn dropping_the_call_ends_the_tree() {
    drop_while_running(&format!("({HOLDER}; true) & wait")).await.assert_cut();
}

#[cfg(target_os = "linux")]
#[tokio::test]
async fn a_child_in_a_process_group_of_its_own_is_ended_too() {
    drop_while_running(&format!("timeout 60 {HOLDER}; true")).await.assert_cut();
}

#[tokio::test]
async fn a_background_child_is_ended_when_the_shell_exits() {
    let fixture = Lifeline::fixture();
    let command = "exec 3> alive; echo >&3; (sleep 30; echo survived >&3) & echo started";
    let (outcome, lifeline) = tokio::join!(run(&fixture, command), Lifeline::held(&fixture));
    let output = outcome.unwrap();
    assert!(
        output.starts_with("Exit status 0. Its background processes were KILLED.") && output.ends_with("\nstarted\n")
    );
    lifeline.assert_cut();
}

#[cfg(target_os = "linux")]
#[tokio::test]
async fn a_detached_child_that_holds_the_pipes_does_not_hold_the_call() {
    let fixture = Lifeline::fixture();
    let output = run(&fixture, "mkfifo up; setsid sh -c 'echo > up; exec timeout 60 cat alive' & cat up").await;
    assert!(output.unwrap().contains("detached itself is still running"));
    std::fs::write(fixture.path("alive"), "").unwrap();
}

#[tokio::test]
async fn a_flood_keeps_its_head_and_tail_and_counts_the_rest() {
    let command = "echo first; head -c 20000000 /dev/zero | tr '\\0' x; echo last";
    let output = run(&Fixture::new(), command).await.unwrap();
    assert!(output.starts_with("Exit status 0.\nfirst\nxx") && output.ends_with("xxlast\n"));
    let dropped = 20_000_000 - output.matches('x').count() + "Exit".matches('x').count();
    assert!(output.contains(&format!("[{dropped} bytes of output were dropped here.]")));
    assert!(output.len() < (4 << 20) + 100);
}

#[tokio::test]
async fn output_that_is_not_utf8_does_not_grow() {
    assert_eq!(run(&Fixture::new(), r"printf 'a\377\376é'").await.unwrap(), "Exit status 0.\na??é");
}

#[tokio::test]
async fn bad_commands_say_what_to_correct() {
    let fixture = Fixture::new();
    fails(run(&fixture, " ").await, "empty");
    fails(run(&fixture, "echo \0").await, "Correct the command");
    fails(run(&fixture, &"#".repeat(4 << 20)).await, "to a file");
    fails(fixture.call("run_command", json!({"command": "true", "timeout_seconds": 30_000})).await, "3600");
}

/// Setting a variable is unsafe in a threaded process, so the test runs itself again with them set.
#[tokio::test]
async fn keys_and_settings_are_withheld() {
    const SECRETS: [&str; 6] =
        ["OPENAI_API_KEY", "acme_api_key", "ANTHROPIC_AUTH_TOKEN", "HF_TOKEN", "BUFFALY_STORE", "HOST_PASSWORD"];
    if std::env::var_os("ORDINARY_VARIABLE").is_none() {
        let mut again = Command::new(std::env::current_exe().unwrap());
        again.args(["--exact", "command::keys_and_settings_are_withheld"]).env_clear();
        again.env("ORDINARY_VARIABLE", "passed-on").envs(SECRETS.map(|name| (name, "withheld")));
        let report = String::from_utf8(again.output().unwrap().stdout).unwrap();
        return assert!(report.contains("1 passed"), "{report}");
    }
    let mut fixture = Fixture::new();
    fixture.workspace = fixture.workspace.clone().hide_variable("HOST_PASSWORD");
    let environment = run(&fixture, "set").await.unwrap();
    assert!(environment.contains("passed-on") && !environment.contains("withheld"), "{environment}");
}
