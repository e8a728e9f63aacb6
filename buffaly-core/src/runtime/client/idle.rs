//! Waiting until there is no work.

use futures::TryStreamExt;
use tokio::time::Instant;

use crate::base::{Error, Result};
use crate::runtime::Runtime;
use crate::storage::{List, READER_VERSION};

impl Runtime {
    /// Waits until no session that this runtime serves is due or held by any worker.
    ///
    /// Sessions that wait for a person, the host or a later time do not count. Those that the store
    /// cannot load or save are passed over, and the error of one is returned when the rest are done.
    ///
    /// An outage of the store is waited out while any session runs here, and otherwise for the length of a lease.
    pub async fn until_idle(&self) -> Result<()> {
        let (shared, mut was_busy, mut last_answer) = (&self.shared, true, Instant::now());
        loop {
            let mut change = shared.store.next_change(None);
            let (is_busy, trouble) = match self.look_for_work().await {
                Ok(found) => {
                    last_answer = Instant::now();
                    found
                }
                Err(error)
                    if error.kind().is_transient()
                        && (last_answer.elapsed() < shared.settings.lease || shared.leases.is_running_any()) =>
                {
                    change = None;
                    (true, None)
                }
                Err(error) => return Err(error),
            };
            // A listing need not be a snapshot, so work that passes between sessions can slip past one.
            match (std::mem::replace(&mut was_busy, is_busy), is_busy) {
                (_, true) => {
                    shared.pause().await?;
                    shared.while_unchanged(change, shared.settings.lease / 10).await;
                }
                (true, false) => {}
                (false, false) => return trouble.map_or(Ok(()), Err),
            }
        }
    }

    /// Whether a session that it serves is due or held, and the error of any that the store cannot load or save.
    async fn look_for_work(&self) -> Result<(bool, Option<Error>)> {
        let (shared, mut trouble) = (&self.shared, None);
        shared.wake_misdated().await?;
        shared.adopt_teams().await?;
        let mut active = shared.rows(List { tenant: shared.settings.tenant.clone(), active: true, ..List::new(256) });
        while let Some(row) = active.try_next().await? {
            if shared.serves(&row) && row.reader_version <= READER_VERSION {
                let Some(error) = shared.trouble_with(&row.session) else { return Ok((true, None)) };
                trouble = Some(error);
            }
        }
        Ok((false, trouble))
    }
}
