//! Starting a program so that all that it starts can be ended with it, on each platform.

use std::io;

use process_wrap::tokio::{ChildWrapper, CommandWrap, KillOnDrop};
use tokio::process::Command;

/// Reads a session's id, waits for its input to close, and kills that session's process groups.
#[cfg(unix)]
const WATCHDOG: &str = r#"read -r session || exit; read -r _; kill -KILL "-$session"
for stat in /proc/[0-9]*/stat; do
  read -r line <"$stat" && set -- ${line##*) } && [ "$4" = "$session" ] && kill -KILL "-$3"
done"#;

/// Ends a tree when this process dies, even by `kill -9`, which closes the pipe. On Windows the job object does that.
pub(crate) struct Watchdog {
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
        shell.stdout(std::process::Stdio::null()).stderr(std::process::Stdio::null());
        Ok(Self { _process: spawn_session(shell)?, pipe })
    }

    #[cfg(not(unix))]
    fn start() -> io::Result<Self> {
        Ok(Self {})
    }
}

pub(crate) fn spawn_tree(command: Command) -> io::Result<(Box<dyn ChildWrapper>, Watchdog)> {
    let (watchdog, child) = (Watchdog::start()?, spawn_session(command)?);
    #[cfg(unix)]
    if let Some(session) = child.id() {
        // The program has started, so a watchdog that someone has killed is no reason to say that it has not.
        let _ = io::Write::write_all(&mut &watchdog.pipe, format!("{session}\n").as_bytes());
    }
    Ok((child, watchdog))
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
pub(crate) fn kill_other_groups(leader: u32) -> bool {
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
pub(crate) fn kill_other_groups(_leader: u32) -> bool {
    false
}
