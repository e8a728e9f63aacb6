//! A sign of life on a terminal while a reply is slow to come.

use std::{
    io::{self, IsTerminal},
    time::Duration,
};

use buffaly_core::{SessionState, Status};
use tokio::time::{Instant, sleep_until};

use super::Follower;
use crate::{progress, terminal};

const REDRAW_INTERVAL: Duration = Duration::from_secs(1);

/// When the wait began, and when it is next shown.
#[derive(Default)]
pub(super) struct Silence(Option<(Instant, Instant)>);

impl Silence {
    /// Ends when it is time to show the wait, and never if there is none.
    pub(super) async fn due(&self) {
        match self.0 {
            Some((_, due)) => sleep_until(due).await,
            None => std::future::pending().await,
        }
    }

    pub(super) fn show(&mut self) {
        if let Some((began, due)) = &mut self.0 {
            terminal::passing(&format!("Waiting for a reply ({} s)", began.elapsed().as_secs()));
            *due = Instant::now() + REDRAW_INTERVAL;
        }
    }

    pub(super) fn end(&mut self) {
        if self.0.take().is_some() {
            terminal::clear_passing();
        }
    }
}

impl Follower {
    /// A turn that runs with no call open can only be waiting for its model.
    pub(super) fn notice_silence(&mut self, status: &Status) {
        let has_calls = self.activity.has_running_calls() || !status.parked.is_empty() || !status.approvals.is_empty();
        if status.state == SessionState::Running && !has_calls && io::stderr().is_terminal() {
            self.silence.0.get_or_insert((Instant::now(), Instant::now() + progress::PATIENCE));
        }
    }
}
