//! `run_command`.

mod capture;
mod environment;

use std::{
    ffi::OsString,
    io,
    path::Path,
    pin::pin,
    process::{ExitStatus, Stdio},
    time::Duration,
};

use buffaly_core::tool::ToolError;
use capture::Capture;
pub(crate) use environment::withheld;
use schemars::JsonSchema;
use serde::Deserialize;
use tokio::{process::Command, time::timeout};

use crate::process::Tree;

pub(crate) const SHELL: &str = if cfg!(windows) { "cmd.exe" } else { "/bin/sh" };
const DEFAULT_SECONDS: u64 = 120;
const MOST_SECONDS: u64 = 3600;
/// The runtime's timeout for the tool. It comes after the tool's own, which keeps the output.
pub(crate) const LONGEST_CALL: Duration = Duration::from_secs(MOST_SECONDS + 30);
/// How long to wait for the pipes to close: once after the shell exits, and once after the kill.
const GRACE: Duration = Duration::from_millis(500);
const MAY_HAVE_RUN: &str = "It may have taken effect, in whole or in part: check before you run it again.";

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
#[schemars(transform = crate::schema::compact)]
pub(crate) struct Arguments {
    command: String,
    timeout_seconds: Option<u64>,
}

struct Ending {
    /// `None` after a timeout.
    status: Option<ExitStatus>,
    killed_some: bool,
    pipes_closed: bool,
}

pub(crate) async fn run(folder: &Path, hidden: &[OsString], arguments: Arguments) -> Result<String, ToolError> {
    // Small models fill optional numbers with 0.
    let seconds = arguments.timeout_seconds.filter(|&seconds| seconds > 0).unwrap_or(DEFAULT_SECONDS);
    if seconds > MOST_SECONDS {
        return Err(format!("timeout_seconds is {seconds}, but the most is {MOST_SECONDS}. Lower it.").into());
    }
    if arguments.command.trim().is_empty() {
        return Err("command is empty. Give the command to run.".into());
    }
    let tree = Tree::spawn(shell(&arguments.command, folder, hidden)).map_err(|error| {
        let advice = match error.kind() {
            io::ErrorKind::ArgumentListTooLong => "Write the command to a file and run that",
            io::ErrorKind::InvalidInput => "Correct the command",
            _ => "Tell the user",
        };
        format!("cannot start {SHELL} in `{}`: {error}. {advice}.", folder.display())
    })?;
    let (mut stdout, mut stderr) = (Capture::default(), Capture::default());
    let ending = supervise(tree, Duration::from_secs(seconds), &mut stdout, &mut stderr)
        .await
        .map_err(|error| ToolError::uncertain(format!("lost track of the command: {error}. {MAY_HAVE_RUN}")))?;

    let mut report = ending.describe(seconds);
    for (heading, capture) in [("", stdout), ("[stderr]\n", stderr)] {
        let text = capture.into_text();
        if !text.is_empty() {
            report.extend([if report.ends_with('\n') { "" } else { "\n" }, heading, &text]);
        }
    }
    match ending.status {
        Some(status) if status.success() => Ok(report),
        Some(_) => Err(ToolError::new(report)),
        None => Err(ToolError::uncertain(report)),
    }
}

fn shell(script: &str, folder: &Path, hidden: &[OsString]) -> Command {
    let mut shell = Command::new(SHELL);
    #[cfg(unix)]
    shell.args(["-c", script]);
    // cmd has quoting rules of its own: with /S it strips the outer quotes and nothing else.
    #[cfg(windows)]
    shell.raw_arg(format!("/D /S /C \"{script}\""));
    shell.current_dir(folder).stdin(Stdio::null());
    for name in withheld(hidden) {
        shell.env_remove(name);
    }
    shell
}

/// Collects output until the shell exits or time is up, then ends the tree.
async fn supervise(tree: Tree, limit: Duration, stdout: &mut Capture, stderr: &mut Capture) -> io::Result<Ending> {
    let (_, output, errors) = tree.take_pipes();
    let mut reading = pin!(async { tokio::join!(stdout.drain(output), stderr.drain(errors)) });
    let mut pipes_closed = false;
    let exit = timeout(limit, async {
        loop {
            tokio::select! {
                status = tree.exit() => break status,
                _ = &mut reading, if !pipes_closed => pipes_closed = true,
            }
        }
    });
    let status = exit.await.ok().transpose()?;
    if status.is_some() && !pipes_closed {
        pipes_closed = timeout(GRACE, &mut reading).await.is_ok();
    }
    let killed_some = tree.kill();
    if !pipes_closed {
        pipes_closed = timeout(GRACE, &mut reading).await.is_ok();
    }
    Ok(Ending { status, killed_some, pipes_closed })
}

impl Ending {
    fn describe(&self, seconds: u64) -> String {
        let mut line = match self.status.map(|status| (status, status.code())) {
            Some((_, Some(0))) => "Exit status 0.".into(),
            // A small model reads past a bare number.
            Some((_, Some(code))) => format!("The command FAILED. Exit status {code}."),
            Some((status, None)) => format!("The command FAILED. Ended by {status}."),
            None => format!(
                "Timed out after {seconds} s and was killed. {MAY_HAVE_RUN} If it needs longer, raise timeout_seconds."
            ),
        };
        if self.status.is_some() && self.killed_some {
            line.push_str(" Its background processes were killed.");
        }
        if !self.pipes_closed {
            line.push_str(" A process that detached itself is still running; its further output is lost.");
        }
        line
    }
}
