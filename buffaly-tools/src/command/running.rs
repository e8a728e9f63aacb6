//! A command from its start to its end.

use std::{
    io,
    pin::pin,
    process::{ExitStatus, Stdio},
    time::Duration,
};

use buffaly_core::tool::{Progress, ToolCall, ToolError};
use tokio::{
    io::{AsyncRead, AsyncReadExt},
    sync::watch,
    time::{Instant, sleep, timeout},
};

use super::{
    capture::Capture,
    runner::{Aftermath, Breach, Launch},
};
use crate::process::Tree;

/// How long to wait for the pipes to close: once after the shell exits, and once after the kill.
const GRACE: Duration = Duration::from_millis(500);
/// Subscribers get each stream at most this often, and about this much of it in a second.
const SHOWN_EVERY: Duration = Duration::from_millis(50);
const SHOWN_A_SECOND: usize = 128 << 10;
const MAY_HAVE_RUN: &str = "It may have taken effect, in whole or in part: check before you run it again.";

/// Standard output and standard error, as far as nobody has taken them.
#[derive(Default)]
pub(super) struct Output([Capture; 2]);

impl Output {
    pub(super) fn take_lines(&mut self) -> Self {
        Self(self.0.each_mut().map(Capture::take_lines))
    }

    pub(super) fn has_a_line(&self) -> bool {
        self.0.iter().any(Capture::has_a_line)
    }

    pub(super) fn into_text(self) -> String {
        let [stdout, stderr] = self.0.map(Capture::into_text);
        lines([stdout, if stderr.is_empty() { stderr } else { format!("[stderr]\n{stderr}") }])
    }
}

/// Joins the parts that are not empty, so that each begins a line.
pub(super) fn lines(parts: impl IntoIterator<Item = String>) -> String {
    parts.into_iter().filter(|part| !part.is_empty()).fold(String::new(), |text, part| match text.chars().last() {
        None => part,
        Some('\n') => text + &part,
        Some(_) => text + "\n" + &part,
    })
}

/// The processes come first, so that they are killed before the runner cleans up.
pub(super) struct Running {
    tree: Tree,
    breach: Breach,
    aftermath: Aftermath,
}

pub(super) enum End {
    Exited(ExitStatus),
    TimedOut(Duration),
    /// It was told to end, for this reason.
    Ended(&'static str),
    /// Its runner has ended it, for this reason.
    Breached(String),
    Lost(io::Error),
}

pub(super) struct Ending {
    end: End,
    killed_some: bool,
    pipes_closed: bool,
    aftermath: Aftermath,
    /// What the runner said as it cleaned up.
    remark: Option<String>,
}

impl Running {
    pub(super) fn start(Launch { mut program, breach, aftermath }: Launch) -> Result<Self, ToolError> {
        program.stdin(Stdio::null());
        let name = program.get_program().display().to_string();
        let place = program.get_current_dir().map(|folder| format!(" in `{}`", folder.display())).unwrap_or_default();
        let tree = Tree::spawn(program.into()).map_err(|error| {
            let advice = match error.kind() {
                io::ErrorKind::ArgumentListTooLong => "Write the command to a file and run that",
                io::ErrorKind::InvalidInput => "Correct the command",
                _ => "Tell the user",
            };
            format!("cannot start {name}{place}: {error}. {advice}.")
        })?;
        Ok(Self { tree, breach, aftermath })
    }

    /// Collects output until the shell exits, time is up or `order` gives a reason, and then ends the processes.
    pub(super) async fn supervise(
        mut self,
        call: &ToolCall,
        limit: Duration,
        output: &watch::Sender<Output>,
        order: impl Future<Output = &'static str>,
    ) -> Ending {
        let (_, stdout, stderr) = self.tree.take_pipes();
        let streams = (drain(stdout, 0, output, call.progress()), drain(stderr, 1, output, call.progress()));
        let mut reading = pin!(async { tokio::join!(streams.0, streams.1) });
        let (mut pipes_closed, mut order, mut deadline) = (false, pin!(order), pin!(sleep(limit)));
        let end = loop {
            tokio::select! {
                status = self.tree.exit() => break status.map_or_else(End::Lost, End::Exited),
                () = &mut deadline => break End::TimedOut(limit),
                reason = &mut order => break End::Ended(reason),
                reason = &mut self.breach => break End::Breached(reason),
                _ = &mut reading, if !pipes_closed => pipes_closed = true,
            }
        };
        if matches!(end, End::Exited(_)) && !pipes_closed {
            pipes_closed = timeout(GRACE, &mut reading).await.is_ok();
        }
        let killed_some = self.tree.kill();
        if !pipes_closed {
            pipes_closed = timeout(GRACE, &mut reading).await.is_ok();
        }
        let remark = self.aftermath.clean_up().await;
        Ending { end, killed_some, pipes_closed, aftermath: self.aftermath, remark }
    }
}

/// Reads one stream until it closes. Dropping the future keeps what was read.
async fn drain(pipe: Option<impl AsyncRead + Unpin>, stream: usize, output: &watch::Sender<Output>, to: Progress) {
    let Some(mut pipe) = pipe else { return };
    let (mut buffer, mut shown) = (vec![0; 64 << 10], Shown::new(to));
    loop {
        tokio::select! {
            read = pipe.read(&mut buffer) => {
                let Ok(count @ 1..) = read else { return };
                output.send_modify(|output| output.0[stream].push(&buffer[..count]));
                shown.push(&buffer[..count]);
            }
            () = tokio::time::sleep_until(shown.due), if !shown.waiting.is_empty() => shown.send(),
        }
    }
}

/// Passes a stream on to subscribers, at a pace that a flood cannot raise.
struct Shown {
    progress: Progress,
    waiting: Vec<u8>,
    due: Instant,
    /// Whether whole lines are being left out.
    is_skipping: bool,
    /// Whether the stream is at the start of a line.
    is_between_lines: bool,
}

impl Shown {
    fn new(progress: Progress) -> Self {
        Self { progress, waiting: Vec::new(), due: Instant::now(), is_skipping: false, is_between_lines: true }
    }

    /// Lines are kept or left out whole, since half a secret would not be scrubbed.
    fn push(&mut self, mut bytes: &[u8]) {
        while !bytes.is_empty() {
            let end = memchr::memchr2(b'\n', b'\r', bytes).map(|at| at + 1);
            let is_full = self.waiting.len() >= SHOWN_A_SECOND / 4;
            if self.is_between_lines && is_full != self.is_skipping {
                self.is_skipping = is_full;
                self.waiting.extend(if is_full { b"[lines are left out here]\n".as_slice() } else { b"" });
            }
            let (line, rest) = bytes.split_at(end.unwrap_or(bytes.len()));
            if !self.is_skipping {
                self.waiting.extend_from_slice(line);
            } else if is_full {
                self.is_between_lines = bytes.last().is_some_and(|last| b"\r\n".contains(last));
                return;
            }
            (bytes, self.is_between_lines) = (rest, end.is_some());
        }
        // Only a line with no end grows so long, and subscribers get none of that.
        if self.waiting.len() > 2 * SHOWN_A_SECOND {
            self.send();
        }
    }

    fn send(&mut self) {
        let pause = Duration::from_secs_f64(self.waiting.len() as f64 / SHOWN_A_SECOND as f64);
        self.due = Instant::now() + pause.clamp(SHOWN_EVERY, Duration::from_millis(250));
        self.progress.write(std::mem::take(&mut self.waiting));
    }
}

impl Drop for Shown {
    fn drop(&mut self) {
        self.send();
    }
}

impl Ending {
    /// The result of the call that waited for the command.
    pub(super) fn report(&self, output: Output) -> Result<String, ToolError> {
        let output = output.into_text();
        let cause = if let End::Exited(status) = self.end { self.aftermath.explain(&output, status) } else { None };
        let notes = cause.into_iter().chain(self.remark.clone()).map(|note| format!("[{note}]"));
        let report = lines([self.describe(), output].into_iter().chain(notes));
        match self.end {
            End::Exited(status) if !status.success() => Err(ToolError::new(report)),
            End::Exited(_) | End::Ended(_) => Ok(report),
            End::TimedOut(_) | End::Breached(_) | End::Lost(_) => Err(ToolError::uncertain(report)),
        }
    }

    fn describe(&self) -> String {
        let mut line = match &self.end {
            End::Exited(status) => match status.code() {
                Some(0) => "Exit status 0.".into(),
                // A small model reads past a bare number.
                Some(code) => format!("The command FAILED. Exit status {code}."),
                None => format!("The command FAILED. Ended by {status}."),
            },
            End::TimedOut(limit) => format!(
                "Timed out after {} s and was killed. {MAY_HAVE_RUN} If it needs longer, raise timeout_seconds.",
                limit.as_secs()
            ),
            End::Ended(reason) => format!("The command was killed {reason}."),
            End::Breached(reason) => format!("The command was KILLED: {reason}. {MAY_HAVE_RUN}"),
            End::Lost(error) => format!("Lost track of the command: {error}. {MAY_HAVE_RUN}"),
        };
        if matches!(self.end, End::Exited(_)) && self.killed_some {
            line.extend([" ", super::LEFT_BEHIND]);
        }
        if !self.pipes_closed {
            line.push_str(" A process that detached itself is still running; its further output is lost.");
        }
        line
    }
}
