//! What a store keeps and gives back.

use std::{fmt, str::FromStr};

use serde::{Deserialize, Deserializer, Serialize, Serializer};
use uuid::Uuid;

use super::READER_VERSION;
use crate::base::{Error, ErrorKind, Result, Seq, SessionId, Timestamp, TurnKey};

macro_rules! random_id {
    ($(#[$doc:meta])* $name:ident) => {
        $(#[$doc])*
        ///
        /// It is random, and displays and parses as a UUID.
        #[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
        pub struct $name(Uuid);

        impl $name {
            /// A new one, unlike any other.
            pub fn random() -> Self {
                Self(Uuid::new_v4())
            }
        }

        impl fmt::Display for $name {
            fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                self.0.fmt(f)
            }
        }

        impl FromStr for $name {
            type Err = Error;
            fn from_str(text: &str) -> Result<Self> {
                let damaged = |_| Error::new(ErrorKind::Corrupt, format!("the stored id {text:?} is not a UUID"));
                text.parse().map(Self).map_err(damaged)
            }
        }
    };
}

random_id!(
    /// Tells a session from an earlier, purged one of the same name.
    Incarnation
);
random_id!(
    /// Fences a session's writer: only the token of the latest claim can commit.
    LeaseToken
);
random_id!(
    /// Lets a commit whose outcome is unknown be tried again.
    CommitId
);
random_id!(
    /// Lets a charge be written again without counting twice.
    ChargeId
);

impl Serialize for ChargeId {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_str(self)
    }
}

impl<'de> Deserialize<'de> for ChargeId {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        String::deserialize(deserializer)?.parse().map_err(serde::de::Error::custom)
    }
}

/// An entry in its stored form: plain columns and a JSON body.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Record {
    /// Its position in the session.
    pub seq: Seq,
    /// The turn that it belongs to.
    pub turn: Option<TurnKey>,
    /// An ASCII tag of at most 64 bytes, such as `turn.started`.
    pub kind: String,
    /// When it was written.
    pub at: Timestamp,
    /// JSON text, to be kept byte for byte.
    pub body: String,
}

impl Record {
    /// A record with these columns.
    pub fn new(
        seq: Seq,
        turn: Option<TurnKey>,
        kind: impl Into<String>,
        at: Timestamp,
        body: impl Into<String>,
    ) -> Self {
        Self { seq, turn, kind: kind.into(), at, body: body.into() }
    }
}

/// A pending message in a session's inbox.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Mail {
    /// Above 0, and above that of all earlier mail of the session. There may be gaps.
    pub position: u64,
    /// Unique in the session's life.
    pub key: String,
    /// JSON text, to be kept byte for byte.
    pub body: String,
}

impl Mail {
    /// Mail with these columns.
    pub fn new(position: u64, key: impl Into<String>, body: impl Into<String>) -> Self {
        Self { position, key: key.into(), body: body.into() }
    }
}

/// The answer to [`Store::enqueue`](super::Store::enqueue).
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Enqueued {
    /// The session's head when the key was first accepted. What came of the mail lies after it.
    pub after: Seq,
    /// Whether the key had been accepted before.
    pub duplicate: bool,
}

impl Enqueued {
    /// The key is new.
    pub fn fresh(after: Seq) -> Self {
        Self { after, duplicate: false }
    }

    /// The key had been accepted before, when the head was `after`.
    pub fn duplicate(after: Seq) -> Self {
        Self { after, duplicate: true }
    }
}

/// The right to write one session.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Lease {
    /// The session.
    pub session: SessionId,
    /// As given when the session was created.
    pub incarnation: Incarnation,
    /// The token of the claim.
    pub token: LeaseToken,
    /// The session's head at the claim.
    pub head: Seq,
    /// Whether the lease before this one was never released. False from [`Lease::new`].
    pub abandoned: bool,
}

impl Lease {
    /// A lease on a session that was free.
    pub fn new(session: SessionId, incarnation: Incarnation, token: LeaseToken, head: Seq) -> Self {
        Self { session, incarnation, token, head, abandoned: false }
    }
}

/// The answer to [`Store::renew`](super::Store::renew) for one lease.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Renewal {
    /// The lease is extended, and the inbox is empty.
    Held,
    /// The lease is extended, and mail is pending.
    HeldWithMail,
    /// The lease is no longer valid.
    Lost,
}

/// A session as [`Store::list`](super::Store::list) shows it.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct SessionRow {
    /// The session.
    pub session: SessionId,
    /// As given when the session was created.
    pub incarnation: Incarnation,
    /// The pool of workers that may claim it.
    pub pool: String,
    /// The lowest reader version that may claim it.
    pub reader_version: u32,
    /// The position of its last record.
    pub head: Seq,
    /// The latest summary, as written.
    pub summary: String,
    /// Whether it has a live lease.
    pub leased: bool,
    /// How much mail is pending.
    pub mail: u64,
}

impl SessionRow {
    /// A row whose other fields are empty, for the store to fill in.
    pub fn new(session: SessionId, incarnation: Incarnation) -> Self {
        let (pool, summary) = Default::default();
        Self { session, incarnation, pool, reader_version: 0, head: Seq(0), summary, leased: false, mail: 0 }
    }

    /// Fails if the session needs a newer release.
    pub(crate) fn check_version(&self) -> Result<()> {
        let Self { session, reader_version, .. } = self;
        if *reader_version <= READER_VERSION {
            return Ok(());
        }
        let message = format!(
            "session {session} needs a newer release: it is in format {reader_version}, and this one reads up to \
             {READER_VERSION}; upgrade Buffaly"
        );
        Err(Error::new(ErrorKind::Incompatible, message))
    }
}
