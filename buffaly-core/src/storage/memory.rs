//! A store that lives and dies with the process.

use std::collections::{BTreeMap, HashMap};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use async_trait::async_trait;
use bytes::Bytes;
use tokio::sync::watch;
use tokio::time::Instant;

use super::memory_ledger::MemoryLedger;
use super::{
    Charge, Claim, Commit, CommitId, Enqueue, Enqueued, Lease, LeaseToken, List, Mail, NewSession, NextChange, Read,
    ReadCharges, ReadInbox, Record, Renew, Renewal, SessionRow, Store, SumUsage, Then, Total,
};
use crate::base::{Error, ErrorKind, Result, Seq, SessionId, Tenant, lock};

/// Keeps sessions in memory, for tests and for agents that need not outlive their process.
///
/// Clones share their data, so several runtimes can use one. Its clock is tokio's, so leases and
/// wake times follow paused time.
#[derive(Clone, Debug, Default)]
pub struct MemoryStore(Arc<Mutex<BTreeMap<SessionId, Stored>>>, Arc<Mutex<MemoryLedger>>, watch::Sender<()>);

impl MemoryStore {
    /// An empty store.
    pub fn new() -> Self {
        Self::default()
    }

    /// Called while the sessions are locked, or after the change.
    fn changed(&self) {
        self.2.send_replace(());
    }
}

#[derive(Debug)]
struct Stored {
    row: NewSession,
    reader_version: u32,
    lease: Option<(LeaseToken, Instant)>,
    wake: Option<Instant>,
    last_commit: Option<CommitId>,
    records: Vec<Record>,
    pending: Vec<(Mail, Instant)>,
    accepted: HashMap<String, Seq>,
    values: HashMap<String, Bytes>,
}

impl Stored {
    fn new(row: NewSession) -> Self {
        let (records, pending, accepted, values) = Default::default();
        Self { row, reader_version: 0, lease: None, wake: None, last_commit: None, records, pending, accepted, values }
    }

    fn head(&self) -> Seq {
        Seq(self.records.len() as u64)
    }

    fn is_leased(&self, now: Instant) -> bool {
        self.lease.is_some_and(|(_, end)| end > now)
    }

    fn is_held_by(&self, token: LeaseToken) -> bool {
        self.lease.is_some_and(|(holder, _)| holder == token)
    }

    fn due_since(&self, now: Instant) -> Option<Instant> {
        let mail = self.pending.first().map(|(_, arrived)| *arrived);
        let reasons = [mail, self.wake, self.lease.map(|(_, end)| end)];
        reasons.into_iter().flatten().min().filter(|since| *since <= now && !self.is_leased(now))
    }
}

/// A century stands for any longer time, which would overflow an `Instant`.
fn from_now(duration: Duration) -> Instant {
    Instant::now() + duration.min(Duration::from_secs(100 * 365 * 86_400))
}

fn index_of(seq: Seq) -> usize {
    usize::try_from(seq.0.saturating_sub(1)).unwrap_or(usize::MAX)
}

#[async_trait]
impl Store for MemoryStore {
    async fn enqueue(&self, request: Enqueue) -> Result<Enqueued> {
        let mut sessions = lock(&self.0);
        if let Some(row) = request.create {
            sessions.entry(request.session.clone()).or_insert_with(|| Stored::new(row));
        }
        let Some(stored) = sessions.get_mut(&request.session) else {
            return Err(Error::new(ErrorKind::NotFound, format!("session {} does not exist", request.session)));
        };
        if let Some(after) = stored.accepted.get(&request.key) {
            return Ok(Enqueued::duplicate(*after));
        }
        stored.accepted.insert(request.key.clone(), stored.head());
        stored.pending.push((Mail::new(stored.accepted.len() as u64, request.key, request.body), Instant::now()));
        stored.reader_version = stored.reader_version.max(request.reader_version);
        self.changed();
        Ok(Enqueued::fresh(stored.head()))
    }

    async fn claim(&self, request: Claim) -> Result<Vec<Lease>> {
        let (mut sessions, now) = (lock(&self.0), Instant::now());
        let mut due: Vec<_> = sessions
            .iter_mut()
            .filter(|(id, _)| request.tenant.as_ref().is_none_or(|tenant| id.tenant == *tenant))
            .filter(|(id, _)| request.session.as_ref().is_none_or(|session| *id == session))
            .filter(|(_, stored)| request.pools.contains(&stored.row.pool))
            .filter(|(_, stored)| stored.reader_version <= request.reader_version)
            .filter_map(|(id, stored)| Some((stored.due_since(now)?, id, stored)))
            .collect();
        due.sort_by_key(|(since, ..)| *since);
        let leases = due.into_iter().take(request.limit).map(|(_, id, stored)| {
            self.changed();
            let abandoned = stored.lease.replace((request.token, from_now(request.duration))).is_some();
            Lease { abandoned, ..Lease::new(id.clone(), stored.row.incarnation, request.token, stored.head()) }
        });
        Ok(leases.collect())
    }

    async fn renew(&self, request: Renew) -> Result<Vec<Renewal>> {
        let mut sessions = lock(&self.0);
        let renewals = request.leases.iter().map(|(id, token)| match sessions.get_mut(id) {
            Some(stored) if stored.is_held_by(*token) => {
                stored.lease = Some((*token, from_now(request.duration)));
                if stored.pending.is_empty() { Renewal::Held } else { Renewal::HeldWithMail }
            }
            _ => Renewal::Lost,
        });
        Ok(renewals.collect())
    }

    async fn inbox(&self, request: ReadInbox) -> Result<Vec<Mail>> {
        let sessions = lock(&self.0);
        let pending = sessions.get(&request.session).into_iter().flat_map(|stored| &stored.pending);
        let later = pending.map(|(mail, _)| mail).filter(|mail| mail.position > request.after);
        Ok(later.take(request.limit).cloned().collect())
    }

    async fn commit(&self, request: Commit) -> Result<()> {
        request.check()?;
        let mut sessions = lock(&self.0);
        let stored = match sessions.get_mut(&request.session) {
            Some(stored) if stored.last_commit == Some(request.id) => return Ok(()),
            Some(stored) if stored.is_held_by(request.token) && stored.head() == request.head => stored,
            _ => {
                let message = format!("this worker no longer holds session {}", request.session);
                return Err(Error::new(ErrorKind::LeaseLost, message));
            }
        };
        self.changed();
        stored.last_commit = Some(request.id);
        stored.reader_version = stored.reader_version.max(request.reader_version);
        stored.records.extend(request.append);
        stored.pending.retain(|(mail, _)| !request.consume.contains(&mail.key));
        for key in request.consume {
            stored.accepted.entry(key).or_insert(request.head);
        }
        for (name, value) in request.values {
            match value {
                Some(value) => stored.values.insert(name, value),
                None => stored.values.remove(&name),
            };
        }
        for (seq, body) in request.redact {
            if let Some(record) = stored.records.get_mut(index_of(seq)).filter(|record| record.seq == seq) {
                record.body = body;
            }
        }
        if !request.charges.is_empty() {
            lock(&self.1).add(request.charges);
        }
        if let Some(pool) = request.pool {
            stored.row.pool = pool;
        }
        if let Some(summary) = request.summary {
            stored.row.summary = summary;
        }
        match request.then {
            Then::Keep => {}
            Then::Release => (stored.lease, stored.wake) = (None, None),
            Then::WakeAfter(delay) => (stored.lease, stored.wake) = (None, Some(from_now(delay))),
        }
        Ok(())
    }

    async fn read(&self, request: Read) -> Result<Vec<Record>> {
        let sessions = lock(&self.0);
        let tail = sessions.get(&request.session).and_then(|stored| stored.records.get(index_of(request.from)..));
        let (mut page, mut bytes) = (Vec::new(), 0);
        for record in tail.unwrap_or_default().iter().take(request.limit) {
            bytes += record.body.len();
            if bytes > request.max_bytes && !page.is_empty() {
                break;
            }
            page.push(record.clone());
        }
        Ok(page)
    }

    async fn get(&self, session: &SessionId, name: &str) -> Result<Option<Bytes>> {
        Ok(lock(&self.0).get(session).and_then(|stored| stored.values.get(name).cloned()))
    }

    async fn list(&self, request: List) -> Result<Vec<SessionRow>> {
        let (sessions, now) = (lock(&self.0), Instant::now());
        let candidates = match &request.session {
            Some(session) => sessions.range(session..=session),
            None => sessions.range::<SessionId, _>(..),
        };
        let rows = candidates
            .filter(|(id, _)| request.after.as_ref().is_none_or(|after| *id > after))
            .filter(|(id, _)| request.tenant.as_ref().is_none_or(|tenant| id.tenant == *tenant))
            .filter(|(_, stored)| !request.active || stored.is_leased(now) || stored.due_since(now).is_some())
            .map(|(id, stored)| SessionRow {
                pool: stored.row.pool.clone(),
                reader_version: stored.reader_version,
                head: stored.head(),
                summary: stored.row.summary.clone(),
                leased: stored.is_leased(now),
                mail: stored.pending.len() as u64,
                ..SessionRow::new(id.clone(), stored.row.incarnation)
            });
        Ok(rows.take(request.limit).collect())
    }

    async fn add_charges(&self, charges: Vec<Charge>) -> Result<()> {
        charges.iter().try_for_each(Charge::check)?;
        lock(&self.1).add(charges);
        Ok(())
    }

    async fn usage(&self, request: SumUsage) -> Result<Vec<Total>> {
        Ok(lock(&self.1).usage(&request))
    }

    async fn charges(&self, request: ReadCharges) -> Result<Vec<Charge>> {
        Ok(lock(&self.1).page(&request))
    }

    async fn purge_charges(&self, tenant: &Tenant) -> Result<()> {
        lock(&self.1).purge(tenant);
        Ok(())
    }

    async fn purge(&self, session: &SessionId) -> Result<()> {
        lock(&self.0).remove(session);
        self.changed();
        Ok(())
    }

    fn next_change(&self, session: Option<&SessionId>) -> Option<NextChange> {
        let (store, session, since, mut writes) = (self.clone(), session.cloned(), Instant::now(), self.2.subscribe());
        let next_time = move || {
            let sessions = lock(&store.0);
            let watched = session.as_ref().map_or(sessions.range::<SessionId, _>(..), |one| sessions.range(one..=one));
            let times = watched.flat_map(|(_, stored)| [stored.wake, stored.lease.map(|(_, end)| end)]);
            times.flatten().filter(|time| *time > since).min()
        };
        Some(Box::pin(async move {
            match writes.has_changed().is_ok_and(|has_changed| !has_changed).then(&next_time).flatten() {
                Some(time) => _ = tokio::time::timeout_at(time, writes.changed()).await,
                None => _ = writes.changed().await,
            }
        }))
    }
}
