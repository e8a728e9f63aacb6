//! A program and all that it starts.

use std::{
    future::poll_fn,
    io,
    process::ExitStatus,
    sync::{Mutex, MutexGuard, PoisonError},
};

use process_wrap::tokio::ChildWrapper;
use tokio::process::{ChildStderr, ChildStdin, ChildStdout, Command};

use crate::process::{Watchdog, kill_other_groups, spawn_tree};

/// One task can wait for it while another kills it.
pub(super) struct Tree(Mutex<State>);

struct State {
    child: Box<dyn ChildWrapper>,
    /// The program's process id, until the tree is killed and the id may come to mean another process.
    leader: Option<u32>,
    watchdog: Option<Watchdog>,
}

impl Tree {
    pub(super) fn spawn(command: Command) -> io::Result<Self> {
        let (child, watchdog) = spawn_tree(command)?;
        Ok(Self(Mutex::new(State { leader: child.id(), child, watchdog: Some(watchdog) })))
    }

    pub(super) fn take_pipes(&self) -> Option<(ChildStdin, ChildStdout, ChildStderr)> {
        let child = &mut self.state().child;
        Some((child.stdin().take()?, child.stdout().take()?, child.stderr().take()?))
    }

    /// How the program itself ended, if it has.
    pub(super) fn status(&self) -> Option<ExitStatus> {
        self.state().child.inner_mut().try_wait().ok().flatten()
    }

    /// Waits for the program alone. Only one task may do so, since the child keeps one waker.
    pub(super) async fn exit(&self) {
        let _ = poll_fn(|context| self.state().child.inner_mut().wait().as_mut().poll(context)).await;
    }

    /// Asks the processes to end, where the platform has a way.
    pub(super) fn terminate(&self) {
        #[cfg(unix)]
        if let State { child, leader: Some(_), .. } = &*self.state() {
            const SIGTERM: i32 = 15;
            let _ = child.signal(SIGTERM);
        }
    }

    pub(super) fn kill(&self) {
        let mut state = self.state();
        if let Some(leader) = state.leader.take() {
            let _ = state.child.start_kill();
            kill_other_groups(leader);
            state.watchdog = None;
        }
    }

    fn state(&self) -> MutexGuard<'_, State> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}
