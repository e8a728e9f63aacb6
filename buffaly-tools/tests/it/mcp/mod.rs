//! The MCP client, against servers that the tests start.

#[cfg(unix)]
mod answers;
mod config;
#[cfg(unix)]
mod everything;
mod fake;
mod http;
#[cfg(unix)]
mod lifetime;
#[cfg(all(unix, feature = "mcp-oauth"))]
mod oauth;
#[cfg(unix)]
mod program;
#[cfg(unix)]
mod questions;
#[cfg(unix)]
mod resources;
#[cfg(unix)]
mod sessions;
#[cfg(unix)]
mod sources;
#[cfg(unix)]
mod startup;
#[cfg(unix)]
mod tools;

use std::{fmt::Debug, fs, sync::Arc};

use buffaly_core::{
    Error, ErrorKind,
    tool::{Tool, ToolCall, ToolOutput},
};
use buffaly_tools::mcp::{Mcp, McpTool};
use serde_json::Value;

const KEY: &str = "sk-very-secret-1234";

fn tool(mcp: &Mcp, name: &str) -> McpTool {
    mcp.tools().into_iter().find(|tool| tool.remote_name() == name).unwrap()
}

async fn output(mcp: &Mcp, name: &str, arguments: Value) -> Result<ToolOutput, String> {
    tool(mcp, name).call(ToolCall::for_test(arguments)).await.map_err(|error| error.to_string())
}

async fn call(mcp: &Mcp, name: &str, arguments: Value) -> Result<String, String> {
    Ok(output(mcp, name, arguments).await?.as_text().unwrap().into())
}

/// Checks an error's kind and words, and that it does not show [`KEY`].
#[track_caller]
fn refused(outcome: Result<impl Debug, Error>, kind: ErrorKind, words: &[&str]) {
    let error = outcome.unwrap_err();
    assert_eq!(error.kind(), kind, "{error}");
    assert!(words.iter().all(|word| error.to_string().contains(word)), "expected {words:?} in: {error}");
    assert!(!format!("{error:?}").contains(KEY), "{error:?}");
}

/// Whether this process has the variables. If not, runs the test in one that has.
fn has_variables(test: &str, variables: &[(&str, &str)]) -> bool {
    if variables.iter().all(|(name, value)| std::env::var(name).as_deref() == Ok(value)) {
        return true;
    }
    let mut again = std::process::Command::new(std::env::current_exe().unwrap());
    let output = again.args(["--exact", test]).envs(variables.iter().copied()).output().unwrap();
    let report = String::from_utf8_lossy(&output.stdout);
    assert!(report.contains("1 passed"), "{report}");
    false
}

/// Logs everything, and gives a way to read the log. The subscriber is the whole process's, so unless
/// the test is alone in this one, it runs in another and this gives `None`.
fn log_alone(test: &str) -> Option<impl Fn() -> String> {
    has_variables(test, &[("ALONE", "1")]).then(|| {
        let log = tempfile::NamedTempFile::new().unwrap();
        let file = Arc::new(log.reopen().unwrap());
        tracing_subscriber::fmt().with_writer(file).with_max_level(tracing::Level::TRACE).init();
        move || fs::read_to_string(&log).unwrap()
    })
}
