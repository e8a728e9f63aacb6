//! `run_command`.

pub(crate) mod background;
mod capture;
mod environment;
mod runner;
mod running;
mod secrets;

use std::{process::Command, sync::Arc, time::Duration};

use buffaly_core::tool::{ToolCall, ToolError};
pub(crate) use environment::withheld;
pub use runner::{Launch, RunRequest, Runner};
use running::{Output, Running};
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::{Value, json};
use tokio::sync::watch;

use crate::Workspace;

const SHELL: &str = if cfg!(windows) { "cmd.exe" } else { "/bin/sh" };
/// What a model is told after `server &`.
pub(crate) const LEFT_BEHIND: &str =
    "Its background processes were KILLED. To keep a command running, run it again with background set to true.";
const DEFAULT_SECONDS: u64 = 120;
const MOST_SECONDS: u64 = 3600;
const MOST_BACKGROUND_SECONDS: u64 = 24 * 3600;
/// The runtime's timeout for the tools. It comes after their own, which keeps the output.
pub(crate) const LONGEST_CALL: Duration = Duration::from_secs(MOST_SECONDS + 30);

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
#[schemars(transform = crate::schema::compact)]
pub(crate) struct Arguments {
    command: String,
    timeout_seconds: Option<u64>,
    background: Option<bool>,
    secrets: Option<Vec<String>>,
    outside_sandbox: Option<bool>,
}

pub(crate) fn describe(workspace: &Workspace) -> String {
    let confined = workspace.runner.as_ref().map(|runner| format!(" {}", runner.describe())).unwrap_or_default();
    format!("Runs a {SHELL} command. For a server, set background.{confined}")
}

/// Leaves out of the schema what this workspace has no use for.
pub(crate) fn fit_schema(workspace: &Workspace, schema: &mut Value) {
    let Some(properties) = schema["properties"].as_object_mut() else { return };
    if workspace.runner.is_none() {
        properties.remove("outside_sandbox");
    }
    properties.remove("secrets");
    if !workspace.granted.is_empty() {
        let items = json!({"type": "string", "enum": workspace.granted});
        let description = "Secrets that the command needs. Each becomes the environment variable of that name.";
        properties.insert("secrets".into(), json!({"type": "array", "items": items, "description": description}));
    }
}

pub(crate) async fn run(workspace: Arc<Workspace>, arguments: Arguments, call: ToolCall) -> Result<String, ToolError> {
    let Arguments { command, timeout_seconds, background, secrets, outside_sandbox } = arguments;
    let (is_background, secrets) = (background == Some(true), secrets.unwrap_or_default());
    let (default, most) = if is_background {
        (MOST_BACKGROUND_SECONDS, MOST_BACKGROUND_SECONDS)
    } else {
        (DEFAULT_SECONDS, MOST_SECONDS)
    };
    // Small models fill optional numbers with 0.
    let seconds = timeout_seconds.filter(|&seconds| seconds > 0).unwrap_or(default);
    if seconds > most {
        return Err(format!("timeout_seconds is {seconds}, but the most is {most}. Lower it.").into());
    }
    if command.trim().is_empty() {
        return Err("command is empty. Give the command to run.".into());
    }
    secrets::check(&workspace.granted, &secrets)?;
    if is_background {
        background::make_room(&call, &workspace.root)?;
    }
    let runner = workspace.runner.as_ref().filter(|_| outside_sandbox != Some(true));
    if workspace.runner.is_some() && runner.is_none() && !call.is_approved() {
        return Err(ToolError::needs_approval("it would run outside the sandbox, with all of your access"));
    }

    crate::inspect::confined(&workspace, crate::files::patch::recover).await?;
    let request = RunRequest {
        workspace: Workspace::clone(&workspace),
        session: call.scope().session().clone(),
        secrets: secrets::resolve(&call, &secrets).await?,
        // Models add `&` out of habit, and the shell would then exit at once.
        script: if is_background && cfg!(unix) { format!("trap wait EXIT; {command}") } else { command.clone() },
        is_background,
    };
    let launch = match runner {
        Some(runner) => runner.prepare(&request).await.map_err(|error| format!("not run: {error} Tell the user."))?,
        None => Launch::new(shell(&request)),
    };
    let (running, limit) = (Running::start(launch)?, Duration::from_secs(seconds));
    if is_background {
        return background::start(running, call, &workspace.root, command, limit).await;
    }
    let output = watch::Sender::default();
    let ending = running.supervise(&call, limit, &output, std::future::pending()).await;
    ending.report(output.send_replace(Output::default())).map_err(|error| secrets::remind(&request, error))
}

fn shell(request: &RunRequest) -> Command {
    let mut shell = Command::new(SHELL);
    #[cfg(unix)]
    shell.args(["-c", &request.script]);
    // cmd has quoting rules of its own: with /S it strips the outer quotes and nothing else.
    #[cfg(windows)]
    std::os::windows::process::CommandExt::raw_arg(&mut shell, format!("/D /S /C \"{}\"", request.script));
    for name in withheld(&request.workspace.hidden_variables) {
        shell.env_remove(name);
    }
    shell.current_dir(request.folder()).envs(&request.secrets);
    shell
}
