//! The connection that all tenants share, or one tenant's own: its replacement when it fails, and what it last offered.

use std::{
    sync::{Arc, Mutex},
    time::Duration,
};

use buffaly_core::{Error, ErrorKind, Result, Secrets, Tenant};
use tokio::time::{Instant, timeout};
use tokio_util::sync::CancellationToken;

use super::{McpNotice, McpServer, connection::Connection, grant::Keys, listing::Listing, lock, tool::Offer};

/// How long a server that is in doubt, and has nothing else to do, has to answer a ping.
const IDLE_PATIENCE: Duration = Duration::from_secs(5);
/// How long work waits for any attempt but the first.
const LATER_PATIENCE: Duration = Duration::from_secs(2);
/// After this many failures in a row, attempts are spaced so that they take little of the turns' time.
const PROMPT_ATTEMPTS: u32 = 3;
const LONGEST_REST: Duration = Duration::from_secs(30);

pub(super) struct Channel {
    server: Arc<McpServer>,
    tenant: Option<Tenant>,
    closed: CancellationToken,
    /// Every secret that its connections have been given.
    pub(super) granted: Secrets,
    /// Locked while the connection is checked or replaced, so that only one is started at a time.
    current: tokio::sync::Mutex<Option<(Keys, Arc<Connection>)>>,
    known: Mutex<Known>,
}

#[derive(Default)]
struct Known {
    /// It outlasts the connection, so that an outage does not change the sessions' tools.
    offer: Option<Arc<Offer>>,
    fault: Option<Error>,
    /// The latest attempt in the background.
    attempt: Option<Attempt>,
    failures: u32,
    /// The keys that have failed, and when they may be tried again.
    rest: Option<(Keys, Instant)>,
}

#[derive(Clone)]
struct Attempt {
    ended: CancellationToken,
    awaited_until: Instant,
}

impl Channel {
    pub(super) fn new(server: &Arc<McpServer>, tenant: Option<Tenant>, closed: &CancellationToken) -> Arc<Self> {
        let (granted, current, known) = Default::default();
        Arc::new(Self { server: Arc::clone(server), tenant, closed: closed.clone(), granted, current, known })
    }

    /// What the server last offered, or else why nothing is known.
    pub(super) fn offer(&self) -> Result<Arc<Offer>> {
        let known = lock(&self.known);
        known.offer.clone().ok_or_else(|| known.fault.clone().unwrap_or_else(|| self.still_starting()))
    }

    fn still_starting(&self) -> Error {
        let predicate = "is still starting. To wait for it longer, set its start-up timeout.";
        self.server.error(ErrorKind::Timeout, predicate)
    }

    pub(super) fn is_untried(&self) -> bool {
        let known = lock(&self.known);
        known.attempt.is_none() && known.offer.is_none()
    }

    /// Brings the offer up to date in the background, if it needs that.
    pub(super) fn refresh(self: &Arc<Self>, keys: Keys) {
        let is_current = self.current.try_lock().is_ok_and(|current| {
            current.as_ref().is_some_and(|(used, to)| *used == keys && !to.has_ended() && !to.has_stale_list())
        });
        let (mut known, began) = (lock(&self.known), Instant::now());
        if is_current && known.fault.is_none()
            || known.attempt.as_ref().is_some_and(|attempt| !attempt.ended.is_cancelled())
            || known.rest.as_ref().is_some_and(|(failed, until)| *failed == keys && began < *until)
        {
            return;
        }
        let patience = if known.failures == 0 && known.offer.is_none() { self.server.patience } else { LATER_PATIENCE };
        let ended = CancellationToken::new();
        known.attempt = Some(Attempt { ended: ended.clone(), awaited_until: began + patience });
        drop(known);
        let (channel, ending) = (Arc::clone(self), ended.drop_guard());
        tokio::spawn(async move {
            let outcome = channel.closed.run_until_cancelled(channel.relist(&keys)).await;
            let mut known = lock(&channel.known);
            known.failures = if let Some(Ok(())) = outcome { 0 } else { known.failures.saturating_add(1) };
            let until = Instant::now() + LONGEST_REST.min(began.elapsed() * 10);
            known.rest = (known.failures >= PROMPT_ATTEMPTS).then_some((keys, until));
            drop((known, ending));
        });
    }

    /// Waits for the attempt that is under way, for as long as it deserves and at most this long.
    pub(super) async fn settle(&self, most: Duration) {
        let Some(attempt) = lock(&self.known).attempt.clone() else { return };
        let left = attempt.awaited_until.saturating_duration_since(Instant::now());
        let is_late = timeout(left.min(most), attempt.ended.cancelled()).await.is_err();
        if is_late && self.offer().is_err() && lock(&self.known).fault.is_none() {
            self.note(Some(self.still_starting()));
        }
    }

    async fn relist(&self, keys: &Keys) -> Result<()> {
        let before = self.current.lock().await.as_ref().map(|(_, connection)| Arc::downgrade(connection));
        let connection = self.ready(keys).await?;
        let mut outcome = Ok(());
        // A new connection has just read its list.
        let is_new = before.is_none_or(|before| before.as_ptr() != Arc::as_ptr(&connection));
        if !is_new && connection.has_stale_list() || self.offer().is_err() {
            outcome = connection.list().await.and_then(|listing| self.learn(listing));
        }
        self.note(outcome.clone().err());
        outcome
    }

    /// A connection that works, and that has these keys.
    pub(super) async fn ready(&self, keys: &Keys) -> Result<Arc<Connection>> {
        let mut current = self.current.lock().await;
        // One with other keys is only let go, so that it ends when its calls have.
        if let Some((_, connection)) = current.as_ref().filter(|(used, _)| used == keys) {
            // A server that does one thing at a time may be busy with another session's call.
            let is_busy = Arc::strong_count(connection) > 1;
            let patience = if is_busy { self.server.timeout } else { self.server.timeout.min(IDLE_PATIENCE) };
            if connection.is_usable(patience).await {
                return Ok(Arc::clone(connection));
            }
            tracing::warn!(server = self.server.name(), "reconnecting to an MCP server that ended or does not answer");
            connection.kill().await;
        }
        *current = None;
        let opened = self.open(keys).await;
        self.note(opened.as_ref().err().cloned());
        Ok(Arc::clone(&current.insert((keys.clone(), Arc::new(opened?))).1))
    }

    async fn open(&self, keys: &Keys) -> Result<Connection> {
        self.server.check()?;
        let server = keys.fill(&self.server, &self.granted)?;
        #[cfg(feature = "mcp-oauth")]
        let server = server.signed_in_as(self.tenant.as_ref());
        let (connection, listing) = Connection::open(server).await?;
        if let Err(error) = self.learn(listing) {
            connection.close().await;
            return Err(error);
        }
        Ok(connection)
    }

    fn learn(&self, listing: Listing) -> Result<()> {
        // A chosen tool that the server drops later is no misspelling, and must not cost the others.
        if lock(&self.known).offer.is_none() {
            Offer::check_choice(&self.server, &listing)
                .map_err(|error| Error::new(error.kind(), self.granted.scrub(&error.to_string())))?;
        }
        let offer = Offer::new(&self.server, listing, &self.granted);
        lock(&self.known).offer = Some(Arc::new(offer));
        Ok(())
    }

    /// The tenant's secrets could not be had. If that is because it has none, what the old ones opened is given up.
    pub(super) fn lack_keys(&self, error: &Error) {
        if error.kind() == ErrorKind::Unauthorized {
            lock(&self.known).offer = None;
            let _ = self.current.try_lock().map(|mut current| current.take());
        }
        self.note(Some(error.clone()));
    }

    /// Tells the host, unless it knows.
    fn note(&self, fault: Option<Error>) {
        let before = std::mem::replace(&mut lock(&self.known).fault, fault.clone());
        if before.as_ref().map(Error::kind) == fault.as_ref().map(Error::kind) {
            return;
        }
        let notice = McpNotice { server: self.server.name.clone(), tenant: self.tenant.clone(), fault };
        let tenant = self.tenant.as_ref().map(Tenant::as_str);
        if notice.fault.is_some() {
            tracing::warn!(tenant, "{notice}")
        } else {
            tracing::info!(tenant, "{notice}")
        }
        if let Some(listener) = &self.server.listener {
            listener(&notice);
        }
    }

    pub(super) async fn close(&self) {
        // Held to the end, so that a second `close` also returns only when the processes are gone.
        let mut current = self.current.lock().await;
        if let Some((_, connection)) = current.take() {
            connection.close().await;
        }
    }
}
