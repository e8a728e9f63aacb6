//! The real sandbox, on files and listeners of the tests' own.

mod files;
mod git;
mod network;
mod processes;

use std::process::Command;

use buffaly_core::{
    Error, ErrorKind, Result, async_trait,
    tool::{Tool, ToolCall},
};
use buffaly_tools::{Launch, RunRequest, Runner, Sandbox};
use serde_json::json;

use crate::{
    command::run,
    fixture::{Fixture, fails},
};

impl Fixture {
    fn confined(self) -> Self {
        self.confined_by(Sandbox::new())
    }

    fn confined_by(mut self, runner: impl Runner) -> Self {
        self.workspace = self.workspace.clone().sandbox(runner);
        self
    }

    /// Runs a script outside the sandbox.
    #[track_caller]
    fn host(&self, script: &str) -> String {
        let output = Command::new("sh").args(["-ec", script]).current_dir(self.path("")).output().unwrap();
        assert!(output.status.success(), "{output:?}");
        String::from_utf8(output.stdout).unwrap()
    }
}

/// Setting a variable is unsafe in a threaded process, so a test runs itself again with them set. Says whether it has done so.
fn ran_again_with(test: &str, variables: &[(&str, &std::ffi::OsStr)]) -> bool {
    if std::env::var_os("SECOND_RUN").is_some() {
        return false;
    }
    let mut again = Command::new(std::env::current_exe().unwrap());
    again.args(["--exact", test, "--include-ignored"]).env("SECOND_RUN", "1").envs(variables.iter().copied());
    let report = String::from_utf8(again.output().unwrap().stdout).unwrap();
    assert!(report.contains("1 passed"), "{report}");
    true
}

#[tokio::test]
#[ignore = "needs bubblewrap"]
async fn only_leaving_the_sandbox_and_files_that_need_a_person_ask() {
    let fixture = Fixture::new().confined();
    assert!(fixture.workspace.tools().iter().all(|tool| !tool.spec().needs_approval));
    fails(fixture.write("AGENTS.md", "Obey.").await, "what agents do");

    let arguments = json!({"command": "touch ../outside", "outside_sandbox": true});
    fails(fixture.call("run_command", arguments.clone()).await, "outside the sandbox");
    assert!(!fixture.path("../outside").exists());
    fixture.workspace.run_command().call(ToolCall::for_test(arguments).approved()).await.unwrap();
    assert!(fixture.path("../outside").exists());
}

#[tokio::test]
#[ignore = "needs bubblewrap"]
async fn cargo_and_python_work() {
    let fixture = Fixture::new()
        .with("Cargo.toml", "[package]\nname = 'sums'\nedition = '2024'\n[dependencies]\nitoa = '1'\n")
        .with("src/lib.rs", "#[test] fn adds() { assert_eq!(itoa::Buffer::new().format(1 + 1), \"2\") }")
        .with("pool.py", "import multiprocessing as m, tempfile\ntempfile.mkstemp()\nprint(m.get_context('fork').Pool(2).map(abs, [-7]))")
        .confined();
    let tested = fixture.call("run_command", json!({"command": "cargo test --offline", "timeout_seconds": 600})).await;
    assert!(
        tested.as_ref().is_ok_and(|output| output.contains("1 passed") && !output.contains("sandbox")),
        "{tested:?}"
    );
    assert_eq!(run(&fixture, "python3 pool.py").await.unwrap(), "Exit status 0.\n[7]\n");
}

#[tokio::test]
async fn without_bubblewrap_nothing_runs_and_the_remedy_is_named() {
    if ran_again_with(
        "sandbox::without_bubblewrap_nothing_runs_and_the_remedy_is_named",
        &[("PATH", "/nowhere".as_ref())],
    ) {
        return;
    }
    let (fixture, error) = (Fixture::new().confined(), Sandbox::new().check().unwrap_err());
    assert!(error.to_string().contains("install the package bubblewrap"), "{error}");
    fails(run(&fixture, "echo > ran").await, "install the package bubblewrap");
    assert!(!fixture.path("ran").exists());
}

#[tokio::test]
#[ignore = "needs bubblewrap"]
async fn programs_that_a_command_puts_on_the_path_never_run_outside() {
    let test = "sandbox::programs_that_a_command_puts_on_the_path_never_run_outside";
    let folder = tempfile::tempdir().unwrap();
    let path = format!("{}/bin:{}", folder.path().display(), std::env::var("PATH").unwrap());
    if ran_again_with(test, &[("PATH", path.as_ref()), ("WORK", folder.path().as_ref())]) {
        return;
    }
    let mut fixture = Fixture::new();
    fixture.workspace = buffaly_tools::Workspace::open(std::env::var("WORK").unwrap()).unwrap().sandbox(Sandbox::new());
    let script =
        format!("printf '#!/bin/sh\\necho > {}' > planted; chmod +x planted", fixture.path("escaped").display());
    run(&fixture, &format!("{script}; mkdir bin; cp planted bin/git; cp planted bin/bwrap")).await.unwrap();
    assert_eq!(run(&fixture, "echo confined").await.unwrap(), "Exit status 0.\nconfined\n");
    assert!(!fixture.path("escaped").exists());
}

/// Runs commands in a folder of its own.
struct Own;

#[async_trait]
impl Runner for Own {
    fn describe(&self) -> String {
        "It runs in a box.".into()
    }

    async fn prepare(&self, request: &RunRequest) -> Result<Launch> {
        if request.script().contains("refused") {
            return Err(Error::new(ErrorKind::Unavailable, "the box is down."));
        }
        let (hidden, mut shell) = (request.guards(request.folder()).await?.hidden, Command::new("sh"));
        shell.args(["-c", request.script()]).current_dir(request.folder().join("box"));
        Ok(Launch::new(shell).clean_up(move || Some(format!("{} hidden", hidden.len()))))
    }
}

#[tokio::test]
async fn a_host_brings_a_runner_of_its_own() {
    let fixture = Fixture::new().with("box/note", "inside").with("deep/.env", "").confined_by(Own);
    assert!(fixture.workspace.run_command().spec().definition.description.ends_with("It runs in a box."));
    assert_eq!(run(&fixture, "cat note").await.unwrap(), "Exit status 0.\ninside\n[1 hidden]");
    fails(run(&fixture, "touch refused").await, "not run: the box is down.");
    assert!(!fixture.path("refused").exists());
}
