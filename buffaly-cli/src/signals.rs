//! Ctrl-C, and the system's requests to end.

use std::io;

use futures::{
    StreamExt,
    stream::{self, BoxStream, SelectAll},
};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Signal {
    Interrupt,
    Terminate,
}

/// Listens from its creation, so that no signal falls between two waits.
pub(crate) struct Signals(SelectAll<BoxStream<'static, Signal>>);

macro_rules! heard {
    ($listener:expr, $signal:expr) => {{
        let mut listener = $listener?;
        stream::poll_fn(move |context| listener.poll_recv(context)).map(|()| $signal).boxed()
    }};
}

impl Signals {
    #[cfg(unix)]
    pub(crate) fn listen() -> io::Result<Self> {
        use std::io::IsTerminal;

        use tokio::signal::unix::{SignalKind, signal};

        let mut signals = SelectAll::new();
        signals.push(heard!(signal(SignalKind::interrupt()), Signal::Interrupt));
        // `nohup` takes the terminal away, and listening for its closing would undo `nohup`.
        let hangup = (io::stdin().is_terminal() || io::stderr().is_terminal()).then(SignalKind::hangup);
        for kind in [SignalKind::terminate(), SignalKind::quit()].into_iter().chain(hangup) {
            signals.push(heard!(signal(kind), Signal::Terminate));
        }
        Ok(Self(signals))
    }

    #[cfg(windows)]
    pub(crate) fn listen() -> io::Result<Self> {
        use tokio::signal::windows::{ctrl_break, ctrl_c, ctrl_close};

        let interrupt = heard!(ctrl_c(), Signal::Interrupt);
        let (other, close) = (heard!(ctrl_break(), Signal::Terminate), heard!(ctrl_close(), Signal::Terminate));
        Ok(Self(stream::select_all([interrupt, other, close])))
    }

    pub(crate) async fn next(&mut self) -> Signal {
        self.0.next().await.unwrap_or(Signal::Terminate)
    }
}

/// Ctrl-Z in the middle of a write would leave SQLite's lock held, and every other process of the store waiting.
/// The agents' commands are suspended too.
#[cfg(unix)]
pub(crate) async fn suspend_between_writes() -> io::Result<()> {
    use rustix::process::{self, getpid, kill_process};
    use tokio::signal::unix::{SignalKind, signal};

    let mut requests = signal(SignalKind::from_raw(process::Signal::TSTP.as_raw()))?;
    while requests.recv().await.is_some() {
        let suspend = || {
            let stopped = kill_process(getpid(), process::Signal::STOP);
            // The signal may take a moment to reach this thread.
            std::thread::sleep(std::time::Duration::from_millis(50));
            stopped
        };
        let with_commands = move || buffaly_tools::suspend_commands(suspend);
        tokio::task::spawn_blocking(move || buffaly_core::store::OwnFiles::between_writes(with_commands)).await??;
    }
    Ok(())
}
