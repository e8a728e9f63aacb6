//! Reading what a session has done.

use std::fmt;
use std::ops::{Bound, RangeBounds};
use std::sync::Arc;

use async_trait::async_trait;
use futures::{Stream, TryStreamExt, stream};
use serde::Serialize;

use super::Decision;
use super::entry::{Body, CallFinished, Entry, ReviewRecorded, codec};
use crate::base::{CallId, Error, ErrorKind, Result, Sealed, Seq, SessionId, TurnKey};
use crate::model::CallBlock;
use crate::storage::{List, Read, SessionRow, Store};

/// A read-only view of one session's entries.
///
/// The runtime alone implements this trait. `dyn Timeline` adds reading by range, by turn and by
/// call id; none of those scans the session from its start.
#[async_trait]
pub trait Timeline: Sealed + fmt::Debug + Send + Sync + 'static {
    /// The session.
    fn session(&self) -> &SessionId;

    /// Up to `limit` entries, starting at `from`. Large entries make a page shorter, so only an
    /// empty one means the end.
    async fn page(&self, from: Seq, limit: usize) -> Result<Vec<Entry>>;

    /// The whole text of a result, also where the model was shown only its head and tail.
    async fn output(&self, result: &CallFinished) -> Result<String>;
}

impl dyn Timeline {
    /// The entries whose positions lie in a range, such as `..` or `entry.seq..`, a page at a time.
    pub fn stream(&self, range: impl RangeBounds<Seq>) -> impl Stream<Item = Result<Entry>> + Send + Unpin + '_ {
        let from = match range.start_bound() {
            Bound::Included(first) => first.0,
            Bound::Excluded(before) => before.next().0,
            Bound::Unbounded => 0,
        };
        let end = match range.end_bound() {
            Bound::Included(last) => last.next().0,
            Bound::Excluded(end) => end.0,
            Bound::Unbounded => u64::MAX,
        };
        // Pages start small, since most readers want a few entries, and grow for those who go on.
        let pages = stream::try_unfold((from.max(1), 32), move |(from, size)| async move {
            let limit = end.saturating_sub(from).min(size);
            let page = self.page(Seq(from), usize::try_from(limit).unwrap_or(usize::MAX)).await?;
            let next = page.last().map(|last| (last.seq.next().0, (size * 2).min(1024)));
            Ok::<_, Error>(next.map(|next| (stream::iter(page.into_iter().map(Ok)), next)))
        });
        Box::pin(pages.try_flatten())
    }

    /// The entries whose positions lie in a range, such as `..` or `Seq(10)..=Seq(20)`.
    pub async fn range(&self, range: impl RangeBounds<Seq>) -> Result<Vec<Entry>> {
        self.stream(range).try_collect().await
    }

    pub(crate) async fn entry(&self, seq: Seq) -> Result<Entry> {
        let missing = || Error::new(ErrorKind::NotFound, format!("session {} has no entry {seq}", self.session()));
        self.page(seq, 1).await?.pop().filter(|entry| entry.seq == seq).ok_or_else(missing)
    }

    /// The entries of one turn, so far.
    pub async fn turn(&self, key: TurnKey) -> Result<Vec<Entry>> {
        let (mut later, mut entries) = (self.stream(key.0..), Vec::new());
        while let Some(entry) = later.try_next().await? {
            let is_last = matches!(entry.body, Body::TurnCompleted(_));
            if entry.turn == Some(key) {
                entries.push(entry);
            }
            if is_last || entries.is_empty() {
                break;
            }
        }
        if entries.is_empty() {
            return Err(Error::new(ErrorKind::NotFound, format!("session {} has no turn {key}", self.session())));
        }
        Ok(entries)
    }

    /// A companion's ledger, oldest first. This reads the whole timeline.
    pub async fn ledger(&self) -> Result<Vec<ReviewRecorded>> {
        self.reviews(..).map_ok(|(_, record)| record).try_collect().await
    }

    /// The records of a companion's ledger that lie in a range of its timeline, each with its position there.
    pub fn reviews(
        &self,
        range: impl RangeBounds<Seq>,
    ) -> impl Stream<Item = Result<(Seq, ReviewRecorded)>> + Send + Unpin {
        self.stream(range).try_filter_map(|entry| {
            let found = if let Body::ReviewRecorded(record) = entry.body { Some((entry.seq, record)) } else { None };
            std::future::ready(Ok(found))
        })
    }

    /// One call, with its arguments and what has come of it.
    pub async fn call(&self, id: CallId) -> Result<CallRecord> {
        let mut later = self.stream(id.reply()..);
        let found = later
            .try_next()
            .await?
            .and_then(|entry| CallRecord::made_in(&entry).into_iter().find(|call| call.id == id));
        let missing = || Error::new(ErrorKind::NotFound, format!("session {} has no call {id}", self.session()));
        let mut record = found.ok_or_else(missing)?;
        while record.result.is_none()
            && let Some(entry) = later.try_next().await?
        {
            record.apply(&entry);
        }
        Ok(record)
    }
}

/// What the timeline holds about one call.
#[derive(Clone, Debug, PartialEq, Serialize)]
#[non_exhaustive]
pub struct CallRecord {
    /// The call.
    pub id: CallId,
    /// Its turn.
    pub turn: TurnKey,
    /// The call that made it, if the model did not.
    pub outer: Option<CallId>,
    /// What was asked for, with the arguments as its approver edited them.
    pub request: CallBlock,
    /// The decision on it, if it needed one and got one.
    pub decision: Option<Decision>,
    /// Its result, once it has one.
    pub result: Option<CallFinished>,
}

impl CallRecord {
    /// The calls that an entry makes, with nothing yet come of them.
    pub(crate) fn made_in(entry: &Entry) -> Vec<Self> {
        let Some(turn) = entry.turn else { return Vec::new() };
        let new = |id, outer, request| Self { id, turn, outer, request, decision: None, result: None };
        match &entry.body {
            Body::Reply(reply) => reply.calls().map(|(id, request)| new(id, None, request.clone())).collect(),
            Body::CallNested(nested) => {
                vec![new(nested.call, Some(nested.outer), CallBlock::new("", &nested.tool, nested.arguments.clone()))]
            }
            _ => Vec::new(),
        }
    }

    pub(crate) fn apply(&mut self, entry: &Entry) {
        match &entry.body {
            Body::ApprovalDecided(decided) if decided.call == self.id => {
                if let Some(edited) = &decided.decision.arguments {
                    self.request.arguments = edited.clone();
                }
                self.decision = Some(decided.decision.clone());
            }
            Body::CallFinished(result) if result.call == self.id => self.result = Some(result.clone()),
            _ => {}
        }
    }
}

/// The timeline of a session in a store.
pub(crate) fn open(store: &Arc<dyn Store>, session: &SessionId) -> Arc<dyn Timeline> {
    Arc::new(Stored { store: Arc::clone(store), session: session.clone() })
}

#[derive(derive_more::Debug)]
#[debug("Timeline({:?})", self.session)]
struct Stored {
    store: Arc<dyn Store>,
    session: SessionId,
}

impl Sealed for Stored {}

#[async_trait]
impl Timeline for Stored {
    fn session(&self) -> &SessionId {
        &self.session
    }

    async fn page(&self, from: Seq, limit: usize) -> Result<Vec<Entry>> {
        self.unless_newer(self.read(from, limit).await).await
    }

    async fn output(&self, result: &CallFinished) -> Result<String> {
        match &result.whole {
            Some(whole) => self.unless_newer(codec::read_text(&*self.store, &self.session, &whole.value).await).await,
            None => Ok(result.text.clone()),
        }
    }
}

impl Stored {
    /// What a newer release wrote can look like damage, and only the session's row tells them apart.
    async fn unless_newer<T>(&self, read: Result<T>) -> Result<T> {
        if read.as_ref().is_err_and(|error| error.kind() == ErrorKind::Corrupt) {
            self.store.list(List::one(self.session.clone())).await?.iter().try_for_each(SessionRow::check_version)?;
        }
        read
    }

    async fn read(&self, from: Seq, limit: usize) -> Result<Vec<Entry>> {
        let (mut entries, mut expected) = (Vec::new(), from.max(Seq::FIRST));
        if limit == 0 {
            return Ok(entries);
        }
        let request = Read::new(self.session.clone(), expected, limit);
        let mut room = request.max_bytes;
        for record in self.store.read(request).await? {
            if record.seq != expected {
                return Err(codec::damaged(&self.session, format!("entry {expected} is missing")));
            }
            expected = expected.next();
            let (entry, size) = codec::decode_sized(&*self.store, &self.session, record).await?;
            entries.push(entry);
            // The store has counted only the previews of long texts.
            let Some(left) = room.checked_sub(size) else { break };
            room = left;
        }
        Ok(entries)
    }
}
