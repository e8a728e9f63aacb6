//! Lasting errors of the store, which those who wait for a session must hear of.

use std::{collections::HashMap, sync::Mutex};

use tokio::time::Instant;

use super::Shared;
use super::worker::MAX_STORE_DELAY;
use crate::base::{Error, SessionId, lock};

/// The latest lasting error of each session, and its time. The key `None` stands for the whole store.
#[derive(Default)]
pub(super) struct Troubles(Mutex<HashMap<Option<SessionId>, (Error, Instant)>>);

impl Shared {
    /// Makes an error of the store known to subscribers, and to those who would wait in vain.
    pub(super) fn report(&self, session: Option<&SessionId>, error: &Error) {
        tracing::warn!(session = session.map(ToString::to_string), %error, "the store failed");
        if !error.kind().is_transient() {
            lock(&self.troubles.0).insert(session.cloned(), (error.clone(), Instant::now()));
        }
        self.subscribers.trouble(session, error);
    }

    pub(super) fn clear_trouble(&self, session: Option<&SessionId>) {
        let troubles = &mut lock(&self.troubles.0);
        if !troubles.is_empty() {
            troubles.remove(&session.cloned());
        }
    }

    pub(super) fn trouble_with(&self, session: &SessionId) -> Option<Error> {
        let troubles = &mut lock(&self.troubles.0);
        // Each new attempt reports a session's trouble again. Without one, another worker has the session.
        let memory = self.settings.lease.max(MAX_STORE_DELAY).saturating_mul(2);
        troubles.retain(|session, (_, seen)| session.is_none() || seen.elapsed() < memory);
        troubles.get(&Some(session.clone())).or_else(|| troubles.get(&None)).map(|(error, _)| error.clone())
    }
}
