//! Starting a program: what it is given, and what a failure says and leaves.

use std::time::Duration;

use buffaly_core::ErrorKind::{Invalid, Protocol, Timeout, Unavailable};
use buffaly_tools::mcp::{McpConfig, McpServer};
use serde_json::json;

use super::{
    KEY, call, has_variables, log_alone,
    program::{ARGUMENTS, Program},
    refused,
};

#[tokio::test]
async fn a_server_that_dies_at_once_is_reported_with_its_last_lines_but_not_its_key() {
    let program = Program::new();
    let outcome = program.server().env("FAKE_MOOD", "dying").env("TOKEN", KEY).connect().await;

    assert!(outcome.as_ref().unwrap_err().to_string().lines().count() < 25);
    refused(outcome, Unavailable, &["\"fake\" did not start", "exit status: 3", "the key [secret] is wrong"]);
    program.next_run().await.ends().await;
}

#[tokio::test]
async fn stderr_goes_to_tracing_without_keys() {
    let Some(log) = log_alone("mcp::startup::stderr_goes_to_tracing_without_keys") else { return };
    let program = Program::new();
    program.server().env("FAKE_MOOD", "dying").env("TOKEN", KEY).connect().await.unwrap_err();

    let text = log();
    assert!(text.contains("the key [secret] is wrong server=\"fake\"") && !text.contains(KEY), "{text}");
}

#[tokio::test]
async fn a_handshake_that_never_ends_times_out_and_leaves_no_process() {
    let program = Program::new();
    let server = program.server().env("FAKE_MOOD", "mute").startup_timeout(Duration::from_secs(2));

    refused(server.connect().await, Timeout, &["not ready within 2s", "waiting for the database"]);
    program.next_run().await.ends().await;
}

#[tokio::test]
async fn a_refused_handshake_leaves_no_process() {
    let program = Program::new();
    refused(program.server().env("FAKE_MOOD", "rude").connect().await, Protocol, &["come back tomorrow"]);
    program.next_run().await.ends().await;
}

#[tokio::test]
async fn an_abandoned_start_leaves_no_process() {
    let program = Program::new();
    let run = tokio::select! {
        outcome = program.server().env("FAKE_MOOD", "mute").connect() => panic!("ended by itself: {outcome:?}"),
        run = program.next_run() => run,
    };
    assert!(run.ends().await.is_empty());
}

#[tokio::test]
async fn a_server_that_knows_only_the_revision_without_initialize_works() {
    for refusal in ["-32601", "-32602", "-32020", "-32022"] {
        let program = Program::new();
        let mcp = program.server().env("FAKE_MOOD", "new").env("FAKE_CODE", refusal).connect().await.unwrap();

        assert_eq!(call(&mcp, "echo", json!({})).await.unwrap(), "echo {}");
        assert_eq!(program.next_run().await.ends().await[0], "initialize");
        let request = program.next_run().await.receives("tools/call").await;
        assert_eq!(request["params"]["_meta"]["io.modelcontextprotocol/protocolVersion"], "2026-07-28");
    }
}

#[tokio::test]
async fn a_server_that_hands_over_only_a_state_is_called_again_with_it() {
    let program = Program::new();
    let mcp = program.server().env("FAKE_MOOD", "new").connect().await.unwrap();
    assert_eq!(call(&mcp, "slow", json!({"a": 1})).await.unwrap(), r#"slow {"a":1}"#);
}

#[tokio::test]
async fn a_command_that_cannot_run_says_what_to_correct() {
    let missing = McpServer::stdio("a", "/no/such/program");
    refused(missing.clone().connect().await, Invalid, &["\"a\"", "/no/such/program", "Install it"]);
    refused(missing.current_dir("/no/such/folder").connect().await, Invalid, &["no folder `/no/such/folder`"]);
    let whole_line = McpServer::stdio("a", format!("no-such-program --key {KEY}"));
    refused(whole_line.connect().await, Invalid, &["no-such-program", "put its arguments in `args`"]);
}

#[tokio::test]
async fn keys_in_arguments_are_hidden_when_the_server_repeats_them() {
    let url = format!("postgres://user:{KEY}@db/orders");
    for arguments in [["--api-key", KEY], ["-v", &format!("--token={KEY}")], ["-v", &url]] {
        let server = McpServer::stdio("a", "/bin/sh").args(["-c", "echo usage: \"$@\" >&2", "sh"]).args(arguments);
        assert!(!format!("{server:?}").contains(KEY));
        refused(server.connect().await, Unavailable, &["usage: -", "[secret]"]);
    }
}

#[tokio::test]
async fn a_server_gets_the_hosts_keys_only_as_configured() {
    let host = [("OPENAI_API_KEY", KEY), ("BUFFALY_DATABASE", "db"), ("DATABASE_URL", "url"), ("EMPTY", "")];
    if !has_variables("mcp::startup::a_server_gets_the_hosts_keys_only_as_configured", &host) {
        return;
    }
    let given = json!({
        "A": "${OPENAI_API_KEY}", "B": "<${env:DATABASE_URL}>", "C": "${EMPTY:-x}${UNSET:-y}", "D": "$${A} $A", "E": 80,
    });
    let file =
        json!({"servers": {"a": {"command": std::env::current_exe().unwrap(), "args": ARGUMENTS, "env": given}}});
    let server = McpConfig::parse_json(&file.to_string()).unwrap()["a"].server("a").unwrap().unwrap();
    let program = Program::new();
    let mcp = program.adopt(server).connect().await.unwrap();

    let path = std::env::var("PATH").unwrap();
    let configured = [("A", KEY), ("B", "<url>"), ("C", "xy"), ("D", "${A} $A"), ("E", "80"), ("PATH", &path)];
    for (name, value) in host.map(|(name, _)| (name, "unset")).into_iter().chain(configured) {
        assert_eq!(call(&mcp, "variable", json!({"name": name})).await.unwrap(), value, "{name}");
    }
    assert!(!format!("{mcp:?} {:?}", mcp.tools()).contains(KEY));
}
