//! A program and all that it starts, which end together on each platform.

use std::{
    collections::BTreeSet,
    future::poll_fn,
    io,
    process::{ExitStatus, Stdio},
    sync::{Mutex, MutexGuard, PoisonError},
};

#[cfg(unix)]
use nix::sys::signal::{Signal, killpg};
use process_wrap::tokio::{ChildWrapper, CommandWrap, KillOnDrop};
use tokio::process::{ChildStderr, ChildStdin, ChildStdout, Command};

/// The leaders of this process's trees.
static LEADERS: Mutex<BTreeSet<u32>> = Mutex::new(BTreeSet::new());

fn leaders() -> MutexGuard<'static, BTreeSet<u32>> {
    LEADERS.lock().unwrap_or_else(PoisonError::into_inner)
}

/// Suspends every command and MCP server of this process while a function runs, and lets none start.
///
/// They have no terminal, so Ctrl-Z does not reach them. A host that stops itself should do so in here, or they would run on
/// with nobody to time them out or to kill them.
#[cfg(unix)]
pub fn suspend_commands<T>(meanwhile: impl FnOnce() -> T) -> T {
    let leaders = leaders();
    let signal_all = |signal| leaders.iter().for_each(|leader| _ = signal_session(*leader, signal));
    signal_all(Signal::SIGSTOP);
    let outcome = meanwhile();
    signal_all(Signal::SIGCONT);
    outcome
}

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
        let mut leaders = leaders();
        let (watchdog, child) = (Watchdog::start()?, spawn_session(command)?);
        leaders.extend(child.id());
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
            let _ = child.signal(Signal::SIGTERM as i32);
        }
    }

    /// Kills every process at once, and tells whether any is known to have been left.
    pub(crate) fn kill(&self) -> bool {
        let mut state = self.state();
        let Some(leader) = state.leader.take() else { return false };
        leaders().remove(&leader);
        #[cfg(unix)]
        let had_processes = signal_session(leader, Signal::SIGKILL);
        #[cfg(not(unix))]
        let had_processes = {
            // Ending an empty job succeeds too, so it tells nothing.
            let _ = state.child.start_kill();
            false
        };
        state.watchdog = None;
        had_processes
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

/// Signals each process group of a session, and says whether there was any. `timeout`, `ninja` and shells with job control
/// start groups of their own, which are found only where there is a `/proc`.
#[cfg(unix)]
fn signal_session(leader: u32, signal: Signal) -> bool {
    use nix::unistd::{Pid, getpgid, getsid};

    let session = Pid::from_raw(leader.cast_signed());
    let had_own_group = killpg(session, signal).is_ok();
    let entries = std::fs::read_dir("/proc").into_iter().flatten().flatten();
    let processes = entries.filter_map(|entry| entry.file_name().to_str()?.parse().ok()).map(Pid::from_raw);
    let groups = processes.filter(|&pid| getsid(Some(pid)) == Ok(session)).filter_map(|pid| getpgid(Some(pid)).ok());
    groups.filter(|&group| killpg(group, signal).is_ok()).count() > 0 || had_own_group
}
