//! A program and all that it starts, which end together on each platform.

use std::{
    future::poll_fn,
    io,
    process::{ExitStatus, Stdio},
    sync::{Mutex, MutexGuard, PoisonError},
};

use process_wrap::tokio::{ChildWrapper, CommandWrap, KillOnDrop};
use tokio::process::{ChildStderr, ChildStdin, ChildStdout, Command};

/// One task can wait for it while another kills it. Dropping it kills the processes.
pub(crate) struct Tree(Mutex<State>);

struct State {
    child: Box<dyn ChildWrapper>,
    /// The program's process id, until the tree is killed and the id may come to mean another process.
    leader: Option<u32>,
    watchdog: Option<Watchdog>,
}

impl Tree {
    /// The program's output and errors are piped. Its input is as the command has it.
    pub(crate) fn spawn(mut command: Command) -> io::Result<Self> {
        command.stdout(Stdio::piped()).stderr(Stdio::piped());
        let (watchdog, child) = (Watchdog::start()?, spawn_session(command)?);
        #[cfg(unix)]
        if let Some(session) = child.id() {
            // The program has started, so a watchdog that someone has killed is no reason to say that it has not.
            let _ = io::Write::write_all(&mut &watchdog.pipe, format!("{session}\n").as_bytes());
        }
        Ok(Self(Mutex::new(State { leader: child.id(), child, watchdog: Some(watchdog) })))
    }

    pub(crate) fn take_pipes(&self) -> (Option<ChildStdin>, Option<ChildStdout>, Option<ChildStderr>) {
        let child = &mut self.state().child;
        (child.stdin().take(), child.stdout().take(), child.stderr().take())
    }

    /// How the program itself ended, if it has.
    #[cfg(feature = "mcp")]
    pub(crate) fn status(&self) -> Option<ExitStatus> {
        self.state().child.inner_mut().try_wait().ok().flatten()
    }

    /// Waits for the program alone, whereas the wrapper's own `wait` would wait for background processes too.
    /// Only one task may do so, since the child keeps one waker.
    pub(crate) async fn exit(&self) -> io::Result<ExitStatus> {
        poll_fn(|context| self.state().child.inner_mut().wait().as_mut().poll(context)).await
    }

    /// Asks the processes to end, where the platform has a way.
    #[cfg(feature = "mcp")]
    pub(crate) fn terminate(&self) {
        #[cfg(unix)]
        if let State { child, leader: Some(_), .. } = &*self.state() {
            const SIGTERM: i32 = 15;
            let _ = child.signal(SIGTERM);
        }
    }

    /// Kills every process at once, and tells whether any is known to have been left.
    pub(crate) fn kill(&self) -> bool {
        let mut state = self.state();
        let Some(leader) = state.leader.take() else { return false };
        // Signalling an empty group fails, whereas ending an empty job succeeds.
        let in_group = state.child.start_kill().is_ok() && cfg!(unix);
        let in_other_groups = kill_other_groups(leader);
        state.watchdog = None;
        in_group || in_other_groups
    }

    fn state(&self) -> MutexGuard<'_, State> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl Drop for Tree {
    fn drop(&mut self) {
        self.kill();
    }
}

/// Reads a session's id, waits for its input to close, and kills that session's process groups.
#[cfg(unix)]
const WATCHDOG: &str = r#"read -r session || exit; read -r _; kill -KILL "-$session"
for stat in /proc/[0-9]*/stat; do
  read -r line <"$stat" && set -- ${line##*) } && [ "$4" = "$session" ] && kill -KILL "-$3"
done"#;

/// Ends a tree when this process dies, even by `kill -9`, which closes the pipe. On Windows the job object does that.
struct Watchdog {
    /// It is dropped, and so killed, before the pipe closes.
    #[cfg(unix)]
    _process: Box<dyn ChildWrapper>,
    #[cfg(unix)]
    pipe: io::PipeWriter,
}

impl Watchdog {
    #[cfg(unix)]
    fn start() -> io::Result<Self> {
        let (mut shell, (input, pipe)) = (Command::new("/bin/sh"), io::pipe()?);
        shell.args(["-c", WATCHDOG]).env_clear().current_dir("/").stdin(input);
        shell.stdout(Stdio::null()).stderr(Stdio::null());
        Ok(Self { _process: spawn_session(shell)?, pipe })
    }

    #[cfg(not(unix))]
    fn start() -> io::Result<Self> {
        Ok(Self {})
    }
}

fn spawn_session(command: Command) -> io::Result<Box<dyn ChildWrapper>> {
    let mut command = CommandWrap::from(command);
    // A session is a process group with no terminal, so a password prompt fails instead of waiting.
    #[cfg(unix)]
    command.wrap(process_wrap::tokio::ProcessSession);
    #[cfg(windows)]
    command.wrap(process_wrap::tokio::JobObject);
    command.wrap(KillOnDrop).spawn()
}

/// `timeout`, `ninja` and shells with job control start process groups of their own, but stay in the session.
#[cfg(target_os = "linux")]
fn kill_other_groups(leader: u32) -> bool {
    use nix::{
        sys::signal::{Signal, killpg},
        unistd::{Pid, getpgid, getsid},
    };

    let session = Pid::from_raw(leader.cast_signed());
    let entries = std::fs::read_dir("/proc").into_iter().flatten().flatten();
    let processes = entries.filter_map(|entry| entry.file_name().to_str()?.parse().ok()).map(Pid::from_raw);
    let groups = processes.filter(|&pid| getsid(Some(pid)) == Ok(session)).filter_map(|pid| getpgid(Some(pid)).ok());
    groups.filter(|&group| killpg(group, Signal::SIGKILL).is_ok()).count() > 0
}

#[cfg(not(target_os = "linux"))]
fn kill_other_groups(_leader: u32) -> bool {
    false
}
