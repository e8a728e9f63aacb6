//! Showing that long work goes on. Short work says nothing.

use std::{
    io::{self, IsTerminal},
    sync::{Mutex, PoisonError},
    time::{Duration, Instant},
};

use crate::terminal;

/// The silence before the first report.
pub(crate) const PATIENCE: Duration = Duration::from_secs(2);
const LINE_INTERVAL: Duration = Duration::from_secs(5);
const REDRAW_INTERVAL: Duration = Duration::from_millis(100);

/// Reports on standard error, at a pace that a person can read.
pub(crate) struct Meter {
    due: Mutex<Instant>,
    redraws: bool,
}

impl Meter {
    /// On a terminal it keeps to one line.
    pub(crate) fn new() -> Self {
        Self { redraws: io::stderr().is_terminal(), ..Self::in_lines() }
    }

    /// For work in the background, which must not draw over a prompt.
    pub(crate) fn in_lines() -> Self {
        Self { due: Mutex::new(Instant::now() + PATIENCE), redraws: false }
    }

    pub(crate) fn report(&self, words: impl FnOnce() -> String) {
        let (mut due, now) = (self.due.lock().unwrap_or_else(PoisonError::into_inner), Instant::now());
        if now >= *due {
            *due = now + if self.redraws { REDRAW_INTERVAL } else { LINE_INTERVAL };
            if self.redraws { terminal::passing(&words()) } else { terminal::note(&words()) }
        }
    }
}

/// Does work that tells nothing of its progress, and meanwhile says what it is `doing`, and for how long.
pub(crate) async fn during<T>(work: impl Future<Output = T>, doing: impl Fn() -> String) -> T {
    let (meter, began, mut work) = (Meter::new(), Instant::now(), std::pin::pin!(work));
    loop {
        match tokio::time::timeout(REDRAW_INTERVAL, &mut work).await {
            Ok(done) => return done,
            Err(_) => meter.report(|| format!("{} ({} s)", doing(), began.elapsed().as_secs())),
        }
    }
}
