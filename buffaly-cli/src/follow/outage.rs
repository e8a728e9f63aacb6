//! A turn that is parked until its model may be asked again.

use buffaly_core::Status;

use super::{Follower, Until};
use crate::{
    activity,
    failure::{Failure, Result},
    hint, terminal,
};

impl Follower {
    /// A person is told, and can wait or stop. A script must not hang for hours, so for it the command ends.
    pub(super) fn notice_outage(&mut self, status: &Status, until: Until<'_>) -> Result<()> {
        let Some(retry) = status.retry.as_ref().filter(|retry| retry.parked) else { return Ok(()) };
        let key = status.session.key.as_str();
        if !terminal::is_attended() && until != Until::TeamIdle {
            let (work, stop) = (hint::worker(status.pool.as_deref()), hint::command("stop", &[key]));
            return Err(Failure::Failed(format!(
                "session {key} {}\nThe message is stored: `{work}` goes on with it, and `{stop}` ends the wait.",
                activity::retry(retry)
            )));
        }
        if self.shown_wait.replace(retry.at) != Some(retry.at) {
            self.say(&format!("The turn {}", activity::retry(retry)));
        }
        Ok(())
    }
}
