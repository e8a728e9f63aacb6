//! The store under test, with short ways to set it up and look at it.

use std::{ops::Deref, sync::Arc, time::Duration};

use tokio::time::{Instant, sleep};

use crate::base::{ErrorKind, Result, Seq, SessionId, Timestamp};
use crate::storage::{
    Bytes, Claim, Commit, Enqueue, Enqueued, Lease, List, Mail, NewSession, Read, ReadInbox, Record, Renew, Renewal,
    SessionRow, Store, Then,
};

pub(super) const POOL: &str = "default";

/// Outlasts any check.
pub(super) const LONG: Duration = Duration::from_secs(3600);

/// Soon over, and longer than a tick of any store's clock. No check relies on it not being over yet.
pub(super) const SHORT: Duration = Duration::from_millis(50);

/// How long to wait for something that should happen after [`SHORT`].
const PATIENCE: Duration = Duration::from_secs(20);

/// More than any check creates.
pub(super) const ALL: usize = 1000;

/// Mail that each session made by [`Subject::create`] begins with.
pub(super) const FIRST: &str = "first";

#[derive(Clone)]
pub(super) struct Subject(pub(super) Arc<dyn Store>);

impl Deref for Subject {
    type Target = dyn Store;
    fn deref(&self) -> &Self::Target {
        &*self.0
    }
}

/// All that can be seen of one session, with the value named `v`.
#[derive(Debug, Default, PartialEq)]
pub(super) struct Contents {
    pub(super) row: Option<SessionRow>,
    pub(super) records: Vec<Record>,
    pub(super) mail: Vec<Mail>,
    pub(super) value: Option<Bytes>,
}

impl Subject {
    /// A session that is due, with one piece of mail.
    pub(super) async fn create(&self, key: &str) -> SessionId {
        self.enqueue(creating(&id(key), FIRST)).await.unwrap();
        id(key)
    }

    /// A leased session with no mail and no records.
    pub(super) async fn leased(&self, key: &str, duration: Duration) -> Lease {
        let lease = self.take(&self.create(key).await, duration).await.expect("a new session must be due");
        self.commit(Commit { consume: vec![FIRST.into()], ..Commit::new(&lease, Seq(0)) }).await.unwrap();
        lease
    }

    /// A session with no mail, whose lease ended in this way.
    pub(super) async fn released(&self, key: &str, then: Then) -> SessionId {
        let lease = self.leased(key, LONG).await;
        self.commit(Commit { then, ..Commit::new(&lease, Seq(0)) }).await.unwrap();
        lease.session
    }

    /// A lease that has run out and has not been taken over.
    pub(super) async fn expired(&self, key: &str) -> Lease {
        let lease = self.leased(key, SHORT).await;
        eventually("the lease to run out", async || (!self.row(&lease.session).await.leased).then_some(())).await;
        lease
    }

    /// Returns once [`SHORT`] has passed on the store's clock, and leaves nothing behind.
    pub(super) async fn pass_time(&self) {
        self.purge(&self.expired("clock").await.session).await.unwrap();
    }

    pub(super) async fn take(&self, session: &SessionId, duration: Duration) -> Option<Lease> {
        self.claim(Claim { session: Some(session.clone()), ..claim(duration) }).await.unwrap().pop()
    }

    /// The keys of the sessions that a claim takes, sorted.
    pub(super) async fn claimed(&self, request: Claim) -> Vec<String> {
        let leases = self.claim(request).await.unwrap();
        let mut keys: Vec<_> = leases.iter().map(|lease| lease.session.key.to_string()).collect();
        keys.sort();
        keys
    }

    /// Whether a claim, by name or not, finds nothing.
    pub(super) async fn is_not_due(&self, session: &SessionId) -> bool {
        self.take(session, LONG).await.is_none()
            && self.claim(claim(LONG)).await.unwrap().iter().all(|lease| lease.session != *session)
    }

    pub(super) async fn extend(&self, lease: &Lease, duration: Duration) -> Renewal {
        let renewals = self.renew(Renew::new(vec![(lease.session.clone(), lease.token)], duration)).await.unwrap();
        assert_eq!(renewals.len(), 1, "one lease must get one answer");
        renewals[0]
    }

    pub(super) async fn send(&self, session: &SessionId, key: &str) -> Enqueued {
        self.enqueue(Enqueue::new(session.clone(), key, "{}")).await.unwrap()
    }

    pub(super) async fn mail(&self, session: &SessionId) -> Vec<Mail> {
        self.inbox(ReadInbox::new(session.clone(), ALL)).await.unwrap()
    }

    pub(super) async fn mail_keys(&self, session: &SessionId) -> Vec<String> {
        self.mail(session).await.into_iter().map(|mail| mail.key).collect()
    }

    /// Follows pages to the end, since a store may give fewer records than were asked for.
    pub(super) async fn records(&self, session: &SessionId) -> Vec<Record> {
        let (mut records, mut from) = (Vec::new(), Seq::FIRST);
        loop {
            let page = self.read(Read::new(session.clone(), from, ALL)).await.unwrap();
            let Some(last) = page.last() else { return records };
            assert_eq!(page[0].seq, from, "a page must start where it was asked to");
            from = last.seq.next();
            records.extend(page);
        }
    }

    pub(super) async fn row(&self, session: &SessionId) -> SessionRow {
        self.list(List::one(session.clone())).await.unwrap().pop().expect("the session must be listed")
    }

    pub(super) async fn listed(&self, request: List) -> Vec<SessionId> {
        self.list(request).await.unwrap().into_iter().map(|row| row.session).collect()
    }

    pub(super) async fn contents(&self, session: &SessionId) -> Contents {
        Contents {
            row: self.list(List::one(session.clone())).await.unwrap().pop(),
            records: self.records(session).await,
            mail: self.mail(session).await,
            value: self.get(session, "v").await.unwrap(),
        }
    }

    /// Starts work on a thread of its own, so that it races even on a store that never yields.
    pub(super) fn race<T, F>(&self, work: impl FnOnce(Self) -> F + Send + 'static) -> impl Future<Output = T> + 'static
    where
        T: Send + 'static,
        F: Future<Output = T>,
    {
        let (store, runtime) = (self.clone(), tokio::runtime::Handle::current());
        let task = tokio::task::spawn_blocking(move || runtime.block_on(work(store)));
        async { task.await.unwrap() }
    }
}

/// Polls until there is an answer.
pub(super) async fn eventually<T>(what: &str, mut look: impl AsyncFnMut() -> Option<T>) -> T {
    let deadline = Instant::now() + PATIENCE;
    loop {
        if let Some(found) = look().await {
            return found;
        }
        assert!(Instant::now() < deadline, "waited {PATIENCE:?} for {what}");
        sleep(Duration::from_millis(10)).await;
    }
}

pub(super) fn id(key: &str) -> SessionId {
    key.try_into().unwrap()
}

pub(super) fn creating(session: &SessionId, key: &str) -> Enqueue {
    Enqueue { create: Some(NewSession::new(POOL, "{}")), ..Enqueue::new(session.clone(), key, "{}") }
}

pub(super) fn claim(duration: Duration) -> Claim {
    Claim::new(vec![POOL.into()], duration, ALL)
}

pub(super) fn record(seq: u64, body: impl Into<String>) -> Record {
    Record::new(Seq(seq), None, "note", Timestamp::from_unix_millis(1_700_000_000_123), body)
}

/// A commit that appends records after `head`, each with its position as its body.
pub(super) fn appending(lease: &Lease, head: u64, count: u64) -> Commit {
    let append = (head + 1..=head + count).map(|seq| record(seq, seq.to_string())).collect();
    Commit { append, ..Commit::new(lease, Seq(head)) }
}

/// A commit that makes one change of every kind and keeps the lease.
pub(super) fn changing_everything(lease: &Lease, head: u64) -> Commit {
    let mark = format!("\"after {head}\"");
    Commit {
        consume: vec![FIRST.into(), format!("mail {head}")],
        values: vec![("v".into(), Some(mark.clone().into()))],
        redact: vec![(Seq(head), mark.clone())],
        summary: Some(mark),
        reader_version: 2,
        ..appending(lease, head, 2)
    }
}

/// A JSON string of exactly this size, whose parts differ so that a misplaced one shows.
pub(super) fn json_of_size(bytes: usize) -> String {
    let pattern: String = (0..1009).map(|number| format!("{number:x} ")).collect();
    let mut text = pattern.repeat(bytes / pattern.len() + 1);
    text.truncate(bytes - 2);
    format!("\"{text}\"")
}

/// Valid JSON that a store changes if it parses, re-encodes, trims or normalises it.
pub(super) const AWKWARD_JSON: [&str; 6] = [
    r#""NUL \u0000 and half a pair \ud800""#,
    "\"astral \u{1f9ac} \u{10ffff} \u{feff} \u{fffd} \u{ffff}\"",
    "\"\u{e9} e\u{301} \u{4e2d}\u{6587} \u{5e9}\u{5dc}\u{5d5}\u{5dd}\"",
    " {\"b\" : 1.0, \"a\": 1e400,\r\n\t\"a\": 18446744073709551616}  ",
    r#""it's 100% \"quoted\"; -- \\ $1 @p1 ?""#,
    "0.10",
];

/// Names that a careless collation or pattern takes for one another.
pub(super) const LOOKALIKES: [&str; 12] =
    ["a", "A", "a ", " a", "\u{e1}", "a\u{301}", "\u{ff41}", "a\u{200b}", "\u{1f9ac}", "\u{1f9ad}", "%", "_"];

#[track_caller]
pub(super) fn assert_lease_lost(result: Result<()>) {
    assert_eq!(result.map_err(|error| error.kind()), Err(ErrorKind::LeaseLost));
}
