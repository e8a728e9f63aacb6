//! The store of a replay: one session's history, and on top of it one turn that is then thrown away.

use std::collections::HashMap;
use std::sync::{Arc, Mutex};

use async_trait::async_trait;
use bytes::Bytes;

use crate::base::{Error, ErrorKind, Result, Seq, SessionId, Timestamp, lock};
use crate::machine::State;
use crate::record::Request;
use crate::record::entry::{Entry, Values, codec};
use crate::runtime::{RowSummary, load};
use crate::storage::{
    Claim, Commit, Enqueue, Enqueued, Lease, LeaseToken, List, Mail, Read, ReadInbox, Record, Renew, Renewal,
    SessionRow, Store, SumUsage, Total,
};

pub(super) struct Stage {
    /// Only its values are used, and only read.
    source: Arc<dyn Store>,
    scene: Mutex<Option<Scene>>,
}

struct Scene {
    row: SessionRow,
    records: Vec<Record>,
    /// How many of those are history.
    history: usize,
    history_values: HashMap<String, Option<Bytes>>,
    turn_values: HashMap<String, Option<Bytes>>,
    inbox: Vec<Mail>,
    posted: u64,
    /// When the recorded turn began. The new entries get this time, so that the model reads the same clock.
    time: Timestamp,
}

impl Scene {
    fn head(&self) -> Seq {
        Seq(self.records.len() as u64)
    }

    fn clear_turn(&mut self) {
        self.records.truncate(self.history);
        self.turn_values.clear();
        self.inbox.clear();
    }
}

impl Stage {
    pub(super) fn new(source: Arc<dyn Store>) -> Self {
        Self { source, scene: Mutex::default() }
    }

    /// Begins a session, with no history yet.
    pub(super) fn open(&self, row: &SessionRow) {
        let (records, history, history_values, turn_values, inbox, posted) = Default::default();
        let (row, time) = (row.clone(), Timestamp::now());
        *lock(&self.scene) = Some(Scene { row, records, history, history_values, turn_values, inbox, posted, time });
    }

    /// Adds to the history, in place of any replayed turn.
    pub(super) fn remember(&self, entry: &Entry) {
        let mut values = Values::new();
        let record = codec::encode(entry, &mut values);
        if let Some(scene) = &mut *lock(&self.scene) {
            scene.clear_turn();
            scene.records.push(record);
            scene.history += 1;
            scene.history_values.extend(values);
        }
    }

    /// Prepares for a turn. `state` is what the history adds up to, which spares the runner reading all of that.
    pub(super) fn set(&self, state: &State, time: Timestamp) {
        if let Some(scene) = &mut *lock(&self.scene) {
            scene.turn_values.extend([load::checkpoint(state).unwrap_or_else(load::no_checkpoint)]);
            scene.row.summary = RowSummary::from_state(state, time).map(|row| row.to_json()).unwrap_or_default();
            scene.time = time;
        }
    }

    pub(super) fn post(&self, request: Request) {
        if let Some(scene) = &mut *lock(&self.scene) {
            scene.posted += 1;
            scene.inbox.push(Mail::new(scene.posted, request.key(), request.into_body()));
        }
    }

    pub(super) fn has_mail(&self) -> bool {
        lock(&self.scene).as_ref().is_some_and(|scene| !scene.inbox.is_empty())
    }

    pub(super) fn lease(&self, row: &SessionRow) -> Lease {
        let head = self.with(&row.session, |scene| scene.head()).unwrap_or(Seq(0));
        Lease::new(row.session.clone(), row.incarnation, LeaseToken::random(), head)
    }

    fn with<T>(&self, session: &SessionId, act: impl FnOnce(&mut Scene) -> T) -> Option<T> {
        lock(&self.scene).as_mut().filter(|scene| scene.row.session == *session).map(act)
    }
}

fn refused(session: &SessionId) -> Error {
    Error::new(ErrorKind::NotFound, format!("a replay cannot change session {session}"))
}

#[async_trait]
impl Store for Stage {
    async fn enqueue(&self, request: Enqueue) -> Result<Enqueued> {
        Err(refused(&request.session))
    }

    async fn claim(&self, _: Claim) -> Result<Vec<Lease>> {
        Ok(Vec::new())
    }

    async fn renew(&self, request: Renew) -> Result<Vec<Renewal>> {
        Ok(vec![Renewal::Held; request.leases.len()])
    }

    async fn inbox(&self, request: ReadInbox) -> Result<Vec<Mail>> {
        let page = |scene: &mut Scene| {
            scene.inbox.iter().filter(|mail| mail.position > request.after).take(request.limit).cloned().collect()
        };
        Ok(self.with(&request.session, page).unwrap_or_default())
    }

    async fn commit(&self, request: Commit) -> Result<()> {
        let Commit { session, append, consume, values, summary, .. } = request;
        let write = |scene: &mut Scene| {
            let at = scene.time;
            scene.records.extend(append.into_iter().map(|record| Record { at, ..record }));
            scene.inbox.retain(|mail| !consume.contains(&mail.key));
            scene.turn_values.extend(values);
            if let Some(summary) = summary {
                scene.row.summary = summary;
            }
        };
        self.with(&session, write).ok_or_else(|| refused(&session))
    }

    async fn read(&self, request: Read) -> Result<Vec<Record>> {
        let first = usize::try_from(request.from.0.saturating_sub(1)).unwrap_or(usize::MAX);
        let page = |scene: &mut Scene| {
            scene.records.get(first..).unwrap_or_default().iter().take(request.limit).cloned().collect()
        };
        Ok(self.with(&request.session, page).unwrap_or_default())
    }

    async fn get(&self, session: &SessionId, name: &str) -> Result<Option<Bytes>> {
        match self.with(session, |scene| scene.turn_values.get(name).or(scene.history_values.get(name)).cloned()) {
            Some(None) => self.source.get(session, name).await,
            own => Ok(own.flatten().flatten()),
        }
    }

    async fn list(&self, request: List) -> Result<Vec<SessionRow>> {
        let row = |scene: &mut Scene| SessionRow { head: scene.head(), mail: 0, leased: true, ..scene.row.clone() };
        Ok(request.session.and_then(|session| self.with(&session, row)).into_iter().collect())
    }

    async fn purge(&self, session: &SessionId) -> Result<()> {
        Err(refused(session))
    }

    /// A replay is billed to no tenant, and no tenant's spending holds it up.
    async fn usage(&self, _: SumUsage) -> Result<Vec<Total>> {
        Ok(Vec::new())
    }
}
