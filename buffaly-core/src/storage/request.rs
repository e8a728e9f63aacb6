//! What a store is asked. Each request starts from `new` and has public fields.

use std::time::Duration;

use bytes::Bytes;

use super::{Charge, CommitId, Incarnation, Lease, LeaseToken, READER_VERSION, Record};
use crate::base::{Error, Result, Seq, SessionId, Tenant};

/// The request of [`Store::enqueue`](super::Store::enqueue).
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Enqueue {
    /// The receiver.
    pub session: SessionId,
    /// At most 255 bytes.
    pub key: String,
    /// JSON text.
    pub body: String,
    /// Raises the session's reader version to at least this, unless the key is a repeat. A new session has this one.
    pub reader_version: u32,
    /// Creates the session if it does not exist, and is ignored if it does.
    pub create: Option<NewSession>,
}

impl Enqueue {
    /// Mail for a session that exists.
    pub fn new(session: SessionId, key: impl Into<String>, body: impl Into<String>) -> Self {
        Self { session, key: key.into(), body: body.into(), reader_version: 1, create: None }
    }
}

/// How a session's row begins.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct NewSession {
    /// Kept for the session's life.
    pub incarnation: Incarnation,
    /// The pool of workers that may claim it; any text of at most 255 bytes. The empty one is a pool like any other.
    pub pool: String,
    /// JSON text for listings.
    pub summary: String,
}

impl NewSession {
    /// A session with a random incarnation.
    pub fn new(pool: impl Into<String>, summary: impl Into<String>) -> Self {
        Self { incarnation: Incarnation::random(), pool: pool.into(), summary: summary.into() }
    }
}

/// The request of [`Store::claim`](super::Store::claim). A session must pass every filter.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Claim {
    /// The token of every lease that this claim takes.
    pub token: LeaseToken,
    /// How long those leases are live.
    pub duration: Duration,
    /// The most sessions to take.
    pub limit: usize,
    /// Only sessions of these pools.
    pub pools: Vec<String>,
    /// Only sessions whose reader version is at most this.
    pub reader_version: u32,
    /// Only sessions of this tenant.
    pub tenant: Option<Tenant>,
    /// Only this session.
    pub session: Option<SessionId>,
}

impl Claim {
    /// A claim under a random token, across all tenants.
    pub fn new(pools: Vec<String>, duration: Duration, limit: usize) -> Self {
        let token = LeaseToken::random();
        Self { token, duration, limit, pools, reader_version: READER_VERSION, tenant: None, session: None }
    }
}

/// The request of [`Store::renew`](super::Store::renew).
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Renew {
    /// The leases to extend.
    pub leases: Vec<(SessionId, LeaseToken)>,
    /// How long they are live from now.
    pub duration: Duration,
}

impl Renew {
    /// Extends these leases.
    pub fn new(leases: Vec<(SessionId, LeaseToken)>, duration: Duration) -> Self {
        Self { leases, duration }
    }
}

/// The request of [`Store::inbox`](super::Store::inbox).
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct ReadInbox {
    /// Whose inbox.
    pub session: SessionId,
    /// Only mail whose position is above this.
    pub after: u64,
    /// The most to give. Fewer means that there is no more.
    pub limit: usize,
}

impl ReadInbox {
    /// Reads from the oldest pending mail.
    pub fn new(session: SessionId, limit: usize) -> Self {
        Self { session, after: 0, limit }
    }
}

/// The request of [`Store::commit`](super::Store::commit).
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Commit {
    /// The same on every retry.
    pub id: CommitId,
    /// The session.
    pub session: SessionId,
    /// The writer's lease.
    pub token: LeaseToken,
    /// The head that the writer expects.
    pub head: Seq,
    /// Records to append, numbered from the one after `head`.
    pub append: Vec<Record>,
    /// Keys of mail that is no longer pending; its body is deleted. A key that the inbox has never
    /// seen is remembered too, as first accepted at `head`. A key may be listed twice.
    pub consume: Vec<String>,
    /// Values to write, or with `None` to delete, in order. A name is ASCII, of at most 128 bytes.
    pub values: Vec<(String, Option<Bytes>)>,
    /// New bodies for existing records. Other positions are ignored.
    pub redact: Vec<(Seq, String)>,
    /// Lines for the ledger, as for [`Store::add_charges`](super::Store::add_charges). A store without one ignores them.
    pub charges: Vec<Charge>,
    /// Moves the session to another pool.
    pub pool: Option<String>,
    /// Replaces the summary.
    pub summary: Option<String>,
    /// Raises the session's reader version to at least this.
    pub reader_version: u32,
    /// What becomes of the lease.
    pub then: Then,
}

impl Commit {
    /// A commit under a random id that changes nothing and keeps the lease.
    pub fn new(lease: &Lease, head: Seq) -> Self {
        Self {
            id: CommitId::random(),
            session: lease.session.clone(),
            token: lease.token,
            head,
            append: Vec::new(),
            consume: Vec::new(),
            values: Vec::new(),
            redact: Vec::new(),
            charges: Vec::new(),
            pool: None,
            summary: None,
            reader_version: 1,
            then: Then::Keep,
        }
    }

    /// Fails with [`Invalid`](crate::ErrorKind::Invalid) unless the records follow the head without a gap, which
    /// reading relies on, and each charge passes [its check](Charge::check). A store calls it before it writes.
    pub fn check(&self) -> Result<()> {
        self.charges.iter().try_for_each(Charge::check)?;
        let mut numbered =
            self.append.iter().zip(std::iter::successors(Some(self.head.next()), |seq| Some(seq.next())));
        let Some((record, due)) = numbered.find(|(record, due)| record.seq != *due) else { return Ok(()) };
        Err(Error::invalid(format!(
            "the next entry of session {} must be number {due}, not {}",
            self.session, record.seq
        )))
    }
}

/// What a commit does with its lease. These cases are complete, so a store can match on them.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Then {
    /// Keeps it, without extending it.
    Keep,
    /// Releases it and clears any wake time. The session is next due when it has mail.
    Release,
    /// Releases it. The session is next due after this long, or when it has mail.
    WakeAfter(Duration),
}

/// The request of [`Store::read`](super::Store::read).
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Read {
    /// The session.
    pub session: SessionId,
    /// The first position wanted. It may be any number, 0 and `u64::MAX` included.
    pub from: Seq,
    /// The most records to give; at least 1.
    pub limit: usize,
    /// The most body bytes to give in all, except that the first record is always given.
    pub max_bytes: usize,
}

impl Read {
    /// Reads up to 4 MiB.
    pub fn new(session: SessionId, from: Seq, limit: usize) -> Self {
        Self { session, from, limit, max_bytes: 4 << 20 }
    }
}

/// The request of [`Store::list`](super::Store::list). A session must pass every filter.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct List {
    /// The most rows to give. Fewer means that there are no more.
    pub limit: usize,
    /// Only sessions that sort after this one.
    pub after: Option<SessionId>,
    /// Only sessions of this tenant.
    pub tenant: Option<Tenant>,
    /// Only this session.
    pub session: Option<SessionId>,
    /// Only sessions that are due or have a live lease.
    pub active: bool,
}

impl List {
    /// The first page of all tenants' sessions.
    pub fn new(limit: usize) -> Self {
        Self { limit, after: None, tenant: None, session: None, active: false }
    }

    /// The row of one session.
    pub fn one(session: SessionId) -> Self {
        Self { session: Some(session), ..Self::new(1) }
    }
}
