//! Reading a conversation backwards, a page at a time.

use schemars::JsonSchema;
use serde::Serialize;

use super::projection::Projection;
use super::{Content, Item};
use crate::base::{Error, ErrorKind, InputId, Result, Seq};
use crate::record::entry::{Body, Entry, Input, Origin, Unknown, codec};
use crate::runtime::{Link, View};
use crate::storage::{Read, Record};

pub(super) const MAX_ITEMS: usize = 1000;
/// A page also ends, between turns, after this many entries or bytes.
const PAGE_ENTRIES: u64 = 20_000;
const PAGE_BYTES: usize = 8 << 20;
/// How far back a message can be replaced.
const REPLACEABLE_ENTRIES: u64 = 20_000;
const CHUNK: u64 = 64;

/// Kinds that are often large and never shown, and so are not decoded.
const UNREAD: [&str; 7] = [
    "epoch.started",
    "context.added",
    "reply.failed",
    "announcement",
    "scratch.written",
    "file.written",
    "definition.written",
];

/// A part of a transcript, from [`Session::transcript`](crate::Session::transcript).
#[derive(Clone, Debug, PartialEq, Serialize, JsonSchema)]
#[non_exhaustive]
pub struct Page {
    /// Newest first.
    pub items: Vec<Item>,
    /// On the first page, the messages that wait for their turn, in order.
    pub queued: Vec<Item>,
    /// What to give as `before` for the next page, unless this one reaches the session's start.
    pub older: Option<Seq>,
}

pub(crate) async fn page(link: &Link, before: Option<Seq>, limit: usize) -> Result<Page> {
    if !(1..=MAX_ITEMS).contains(&limit) {
        return Err(Error::invalid(format!("a page has 1 to {MAX_ITEMS} items, not {limit}")));
    }
    let (end, queued) = match before {
        Some(before) => (before.min(link.shared.row(link.id()).await?.head.next()), Vec::new()),
        None => {
            let (View { state, head, .. }, at) = (link.view().await?, link.shared.clock.now());
            let item = |input| Item { seq: head.next(), turn: None, at, content: Content::message(input) };
            (head.next(), state.queue.iter().map(item).collect())
        }
    };
    let (entries, from) = read_back(link, end, limit, Seq(0)).await?;
    let mut items = Projection::default().apply_all(link, &entries).await?;
    items.reverse();
    Ok(Page { items, queued, older: Some(from).filter(|from| *from > Seq::FIRST) })
}

/// Whole turns before `end`, oldest first, that make `limit` items or reach back to `target`, and where they begin.
pub(super) async fn read_back(link: &Link, end: Seq, limit: usize, target: Seq) -> Result<(Vec<Entry>, Seq)> {
    let (mut backwards, mut entries, mut items) = (Backwards::new(link, end), Vec::new(), 0);
    let (mut is_in_turn, mut from) = (false, Seq::FIRST);
    while let Some(entry) = backwards.next().await? {
        // An entry outside any turn may still lie in the middle of one, so a page ends only where an earlier turn does.
        let is_earlier = items > 0 && (entry.turn.is_some() || matches!(entry.body, Body::Imported(_)));
        let is_full = items >= limit || backwards.bytes >= PAGE_BYTES || entry.seq < target;
        if !is_in_turn && (is_earlier && is_full || backwards.read > PAGE_ENTRIES) {
            from = entry.seq.next();
            break;
        }
        is_in_turn = (is_in_turn || entry.turn.is_some()) && !matches!(entry.body, Body::TurnStarted(_));
        items += match &entry.body {
            Body::Reply(reply) => 1 + reply.call_ids.len(),
            Body::Input(_) | Body::Imported(_) | Body::CallNested(_) | Body::TurnCompleted(_) => 1,
            _ => 0,
        };
        entries.push(entry);
    }
    entries.reverse();
    Ok((entries, from))
}

/// The version of a user's message that the transcript has, with its position.
pub(crate) async fn users_message(link: &Link, id: &InputId) -> Result<(Seq, Input)> {
    let mut backwards = Backwards::new(link, link.shared.row(link.id()).await?.head.next());
    while backwards.read < REPLACEABLE_ENTRIES
        && let Some(entry) = backwards.next().await?
    {
        if let Body::Input(input) = entry.body
            && input.origin == Origin::User
            && (input.id == *id || input.first_id() == id)
        {
            return Ok((entry.seq, input));
        }
    }
    let fact = format!("has no user's message {id} among the last {REPLACEABLE_ENTRIES} entries of its transcript");
    Err(Error::new(ErrorKind::NotFound, format!("session {} {fact}", link.id())))
}

/// A session's entries from the newest back, without those that were rewound.
struct Backwards<'a> {
    link: &'a Link,
    /// The entries from here on have been passed.
    end: Seq,
    records: Vec<Record>,
    /// How many records have been passed, and the size of those that were decoded.
    read: u64,
    bytes: usize,
}

impl<'a> Backwards<'a> {
    fn new(link: &'a Link, end: Seq) -> Self {
        Self { link, end: end.max(Seq::FIRST), records: Vec::new(), read: 0, bytes: 0 }
    }

    async fn next(&mut self) -> Result<Option<Entry>> {
        while self.end > Seq::FIRST {
            let Some(record) = self.records.pop() else {
                self.read_chunk().await?;
                continue;
            };
            (self.end, self.read) = (record.seq, self.read + 1);
            let entry = if UNREAD.contains(&record.kind.as_str()) {
                let Record { seq, turn, kind, at, .. } = record;
                Entry { seq, turn, at, body: Body::Unknown(Unknown { kind, fields: Default::default() }) }
            } else {
                let (entry, size) = codec::decode_sized(&*self.link.shared.store, self.link.id(), record).await?;
                self.bytes += size;
                entry
            };
            if let Body::Rewound(rewound) = &entry.body {
                self.end = rewound.from.clamp(Seq::FIRST, entry.seq);
                self.records.retain(|record| record.seq < self.end);
            }
            return Ok(Some(entry));
        }
        Ok(None)
    }

    async fn read_chunk(&mut self) -> Result<()> {
        let mut from = Seq(self.end.0.saturating_sub(CHUNK)).max(Seq::FIRST);
        while from < self.end {
            let request = Read::new(self.link.id().clone(), from, (self.end.0 - from.0) as usize);
            let records = self.link.shared.store.read(request).await?;
            if records.is_empty() || records.iter().zip(from.0..).any(|(record, due)| record.seq.0 != due) {
                self.link.shared.row(self.link.id()).await?;
                return Err(codec::damaged(self.link.id(), format!("an entry from {from} on is missing")));
            }
            from = Seq(from.0 + records.len() as u64);
            self.records.extend(records);
        }
        Ok(())
    }
}
