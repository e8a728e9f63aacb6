//! A shell and all that it starts, which end together.

use std::{
    ffi::OsString,
    io,
    path::Path,
    process::{ExitStatus, Stdio},
};

use process_wrap::tokio::ChildWrapper;
use tokio::process::{ChildStderr, ChildStdout, Command};

use crate::process::{Watchdog, kill_other_groups, spawn_tree};

pub(crate) const SHELL: &str = if cfg!(windows) { "cmd.exe" } else { "/bin/sh" };

/// Dropping it kills the processes.
pub(super) struct Tree {
    child: Box<dyn ChildWrapper>,
    /// The shell's process id, until the tree is killed and the id may come to mean another process.
    leader: Option<u32>,
    _watchdog: Watchdog,
}

impl Tree {
    pub(super) fn spawn(script: &str, folder: &Path, withheld: impl Iterator<Item = OsString>) -> io::Result<Self> {
        let mut shell = Command::new(SHELL);
        #[cfg(unix)]
        shell.args(["-c", script]);
        // cmd has quoting rules of its own: with /S it strips the outer quotes and nothing else.
        #[cfg(windows)]
        shell.raw_arg(format!("/D /S /C \"{script}\""));
        shell.current_dir(folder).stdin(Stdio::null()).stdout(Stdio::piped()).stderr(Stdio::piped());
        for name in withheld {
            shell.env_remove(name);
        }
        let (child, _watchdog) = spawn_tree(shell)?;
        Ok(Self { leader: child.id(), child, _watchdog })
    }

    pub(super) fn take_pipes(&mut self) -> (Option<ChildStdout>, Option<ChildStderr>) {
        (self.child.stdout().take(), self.child.stderr().take())
    }

    /// Waits for the shell alone. The wrapper's own `wait` would wait for background processes too.
    pub(super) async fn shell_exit(&mut self) -> io::Result<ExitStatus> {
        self.child.inner_mut().wait().await
    }

    /// Kills every process at once, and tells whether any is known to have been left.
    pub(super) fn kill(&mut self) -> bool {
        let Some(leader) = self.leader.take() else { return false };
        // Signalling an empty group fails, whereas ending an empty job succeeds.
        let in_group = self.child.start_kill().is_ok() && cfg!(unix);
        kill_other_groups(leader) || in_group
    }
}

impl Drop for Tree {
    fn drop(&mut self) {
        self.kill();
    }
}
