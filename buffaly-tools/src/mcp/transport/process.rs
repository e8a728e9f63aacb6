//! A stdio server's life, from its start to the end of its last process.

use std::{collections::VecDeque, ffi::OsStr, io, process::Stdio, sync::Arc, time::Duration};

use buffaly_core::ErrorKind;
use tokio::{
    process::{ChildStdin, ChildStdout, Command},
    sync::watch,
    time::timeout,
};
use tokio_util::{sync::CancellationToken, task::AbortOnDropHandle};

use super::{environment, stderr};
use crate::{
    mcp::{McpServer, failure::Failure},
    process::Tree,
};

/// How long each step of ending a server may take before the next, harsher one.
const GRACE: Duration = Duration::from_secs(1);

/// Dropping it kills the processes.
pub(in crate::mcp) struct Process {
    tree: Arc<Tree>,
    /// Set once the program has exited and the rest of its tree is killed.
    ended: CancellationToken,
    /// The last lines of standard error. The channel closes with the pipe.
    tail: watch::Receiver<VecDeque<String>>,
    _reader: AbortOnDropHandle<()>,
}

impl Process {
    pub(in crate::mcp) fn spawn(
        server: &McpServer,
        program: &OsStr,
    ) -> Result<(Self, (ChildStdout, ChildStdin)), Failure> {
        // `npx` is a batch file, which Windows finds only by its full name.
        #[cfg(windows)]
        let mut command = Command::new(which::which(program).unwrap_or_else(|_| program.into()));
        #[cfg(not(windows))]
        let mut command = Command::new(program);
        command.args(&server.args).env_clear().envs(environment::inherited()).envs(server.env.iter().cloned());
        command.stdin(Stdio::piped());
        if let Some(folder) = &server.folder {
            command.current_dir(folder);
        }
        let tree = Arc::new(Tree::spawn(command).map_err(|error| cannot_run(server, program, &error))?);
        let (Some(stdin), Some(stdout), Some(errors)) = tree.take_pipes() else {
            return Err(Failure::new(ErrorKind::Other, "it has no pipes"));
        };

        let ended = CancellationToken::new();
        tokio::spawn(reap(Arc::clone(&tree), ended.clone()));
        let (lines, tail) = watch::channel(VecDeque::new());
        let reader = tokio::spawn(stderr::drain(errors, server.name.clone(), server.secrets.clone(), lines));
        Ok((Self { tree, ended, tail, _reader: AbortOnDropHandle::new(reader) }, (stdout, stdin)))
    }

    pub(in crate::mcp) fn has_ended(&self) -> bool {
        self.tree.status().is_some()
    }

    /// Ends a server whose input has been closed, as gently as it allows.
    pub(in crate::mcp) async fn stop(&self) {
        if !self.ends_soon().await {
            self.tree.terminate();
            self.ends_soon().await;
        }
        self.kill().await;
    }

    pub(in crate::mcp) async fn kill(&self) {
        self.tree.kill();
        self.ends_soon().await;
        // The pipe closes when the last process that holds it is gone.
        let _ = timeout(GRACE, self.tail.clone().wait_for(|_| false)).await;
    }

    /// Ends a server that failed to start, and gives what it left to append to the error.
    pub(in crate::mcp) async fn last_words(self) -> String {
        self.ends_soon().await;
        let status = self.tree.status().filter(|status| !status.success());
        self.kill().await;
        let mut words = status.map(|status| format!(" It ended with {status}.")).unwrap_or_default();
        let tail = self.tail.borrow();
        if !tail.is_empty() {
            words.push_str(" The end of its stderr:");
            words.extend(tail.iter().flat_map(|line| ["\n  ", line]));
        }
        words
    }

    async fn ends_soon(&self) -> bool {
        timeout(GRACE, self.ended.cancelled()).await.is_ok()
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        self.tree.kill();
    }
}

/// What a dead server started would otherwise live on, and hold its pipes open so that calls hang.
async fn reap(tree: Arc<Tree>, ended: CancellationToken) {
    let _ = tree.exit().await;
    tree.kill();
    ended.cancel();
}

/// A command up to any arguments that were mistakenly written into it, since they may hold a key.
pub(in crate::mcp) fn shown(program: &OsStr) -> String {
    let text = program.to_string_lossy();
    match text.split_once(' ') {
        Some((first, _)) if !std::path::Path::new(program).exists() => format!("{first} …"),
        _ => text.into_owned(),
    }
}

fn cannot_run(server: &McpServer, program: &OsStr, error: &io::Error) -> Failure {
    if let Some(folder) = server.folder.as_ref().filter(|folder| !folder.is_dir()) {
        let reason = format!("there is no folder `{}` to run it in", folder.display());
        return Failure::new(ErrorKind::Invalid, reason).advise("Correct the folder.");
    }
    let failure = Failure::new(ErrorKind::Invalid, format!("`{}` cannot be run: {error}", shown(program)));
    match error.kind() {
        io::ErrorKind::NotFound if program.to_string_lossy().contains(' ') => {
            failure.advise("The command is the program alone; put its arguments in `args`.")
        }
        io::ErrorKind::NotFound => failure.advise("Install it, or give its full path."),
        _ => failure,
    }
}
