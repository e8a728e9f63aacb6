//! All that outlives a process: the store, the dice, and the notes that the checks go by.

use std::{
    collections::{BTreeMap, BTreeSet, HashMap},
    sync::{Arc, Mutex, MutexGuard, PoisonError},
    time::Duration,
};

use buffaly_core::{
    CallId, InputId, Seq, SessionId, Timestamp,
    entry::Entry,
    model::ModelRequest,
    store::{LeaseToken, List, MemoryStore, Read, Record, SessionRow, Store, StoreReader},
    testing::Clock,
};
use futures::FutureExt;
use tokio::{sync::mpsc::UnboundedSender, time::Instant};

use super::{
    dice::Dice,
    flaws::{Flaw, Flawed},
};

pub(super) const POLL: Duration = Duration::from_millis(500);
pub(super) const LEASE: Duration = Duration::from_secs(2);

/// How often each fault and feature has occurred.
pub(super) type Tally = BTreeMap<String, u64>;

/// What a seed settles at the start. Faults have odds, and each is absent from some runs, since a
/// fault that is always there can hide what another would show.
#[derive(Debug)]
pub(super) struct Weather {
    /// The longest way to the store, or back.
    pub(super) latency: Duration,
    pub(super) has_hints: bool,
    pub(super) store_errors: u64,
    pub(super) duplicates: u64,
    pub(super) stalls: u64,
    pub(super) crashes: u64,
    pub(super) outages: u64,
    pub(super) model_errors: u64,
    pub(super) tool_errors: u64,
    /// Whether workers ask a function for their profiles, which is slow and fails now and then.
    pub(super) is_customized: bool,
}

pub(super) struct World {
    pub(super) dice: Dice,
    pub(super) weather: Weather,
    pub(super) memory: MemoryStore,
    /// What the processes connect to: the same, with any flaw that has been planted.
    pub(super) store: Flawed,
    began: (Timestamp, Instant),
    notes: Mutex<Notes>,
}

#[derive(Default)]
pub(super) struct Notes {
    pub(super) tally: Tally,
    /// Whether new faults have stopped, and when the last of the old ones is over.
    is_calm: bool,
    troubled_until: Option<Instant>,
    timelines: BTreeMap<SessionId, Vec<Entry>>,
    pub(super) holders: BTreeMap<SessionId, Holder>,
    /// The processes that have had a session taken from them, and so may still act on an old state of it.
    pub(super) ousted: BTreeSet<(usize, SessionId)>,
    pub(super) listeners: Vec<UnboundedSender<SessionId>>,
    /// How often each call's tool has run.
    pub(super) runs: HashMap<CallId, usize>,
    /// Each session's latest request, and where its epoch began.
    pub(super) requests: BTreeMap<SessionId, (Seq, ModelRequest)>,
    /// What the host has been told is done.
    pub(super) accepted: Vec<Accepted>,
    pub(super) withdrawn: Vec<(SessionId, InputId)>,
    pub(super) noted: Vec<(SessionId, String)>,
}

/// A lease that has not been released.
pub(super) struct Holder {
    pub(super) process: usize,
    pub(super) token: LeaseToken,
    /// Whether it was taken after every fault was over.
    pub(super) is_untroubled: bool,
}

#[derive(Clone)]
pub(super) struct Accepted {
    pub(super) session: SessionId,
    pub(super) id: InputId,
    pub(super) text: String,
    pub(super) key: Option<String>,
}

impl World {
    pub(super) fn new(seed: u64, flaw: Option<Flaw>) -> Arc<Self> {
        let (dice, memory) = (Dice::new(seed), MemoryStore::new());
        let odds = |often: u64| dice.pick(&[0, often, often * 4]);
        let weather = Weather {
            latency: Duration::from_millis(dice.pick(&[0, 2, 10, 40])),
            has_hints: dice.one_in(2),
            store_errors: odds(12),
            duplicates: odds(3),
            stalls: odds(40),
            crashes: odds(40),
            outages: odds(12),
            model_errors: odds(4),
            tool_errors: odds(5),
            is_customized: seed % 4 == 3,
        };
        // Schedules fire on the minute, which may come at any point of the run.
        let began = (Timestamp::from_unix_millis(1_900_000_020_000 - dice.below(20_000) as i64), Instant::now());
        let store = Flawed::new(memory.clone(), flaw);
        Arc::new(Self { dice, weather, memory, store, began, notes: Mutex::default() })
    }

    /// A failed check panics, perhaps with these in hand.
    pub(super) fn notes(&self) -> MutexGuard<'_, Notes> {
        self.notes.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub(super) fn count(&self, what: &str) {
        *self.notes().tally.entry(what.to_owned()).or_default() += 1;
    }

    /// A number that no earlier call with this name has given.
    pub(super) fn number(&self, what: &str) -> u64 {
        self.count(what);
        self.notes().tally[what]
    }

    /// Whether a fault with these odds happens now.
    pub(super) fn strikes(&self, odds: u64) -> bool {
        !self.notes().is_calm && self.dice.one_in(odds)
    }

    /// Notes that a fault lasts this long, and gives its end.
    pub(super) fn trouble_for(&self, duration: Duration) -> Instant {
        let (end, mut notes) = (Instant::now() + duration, self.notes());
        notes.troubled_until = notes.troubled_until.max(Some(end));
        end
    }

    pub(super) fn calm_down(&self) {
        self.notes().is_calm = true;
        // A process that has just died may have a call on its way.
        self.trouble_for(POLL);
    }

    pub(super) fn is_untroubled(&self) -> bool {
        let notes = self.notes();
        notes.is_calm && notes.troubled_until < Some(Instant::now())
    }

    /// A clock that is this far ahead of the true time.
    pub(super) fn clock(&self, skew: Duration) -> Clock {
        let (start, instant) = self.began;
        let passed = (instant.elapsed() + skew).as_millis() as i64;
        Clock::simulated_from(Timestamp::from_unix_millis(start.unix_millis() + passed))
    }

    pub(super) fn rows(&self) -> Vec<SessionRow> {
        at_once(self.memory.list(List::new(usize::MAX))).unwrap()
    }

    pub(super) fn head(&self, session: &SessionId) -> Seq {
        at_once(self.memory.list(List::one(session.clone()))).unwrap().pop().map_or(Seq(0), |row| row.head)
    }

    pub(super) fn records(&self, session: &SessionId) -> Vec<Record> {
        let mut all = Read::new(session.clone(), Seq::FIRST, usize::MAX);
        all.max_bytes = usize::MAX;
        at_once(self.memory.read(all)).unwrap()
    }

    /// Looks at what the store holds of a session at this moment.
    pub(super) fn stored<T>(&self, session: &SessionId, look: impl FnOnce(&[Entry]) -> T) -> T {
        let mut notes = self.notes();
        let known = notes.timelines.entry(session.clone()).or_default();
        let timeline = StoreReader::new(self.memory.clone()).timeline(session);
        match at_once(timeline.range(Seq(known.len() as u64 + 1)..)) {
            Ok(new) => known.extend(new),
            Err(error) => panic!("[no gaps] {error}"),
        }
        look(known)
    }

    pub(super) fn timelines(&self) -> BTreeMap<SessionId, Vec<Entry>> {
        self.rows().into_iter().map(|row| (row.session.clone(), self.stored(&row.session, <[_]>::to_vec))).collect()
    }
}

/// For reads of the memory store, which never wait. So a check sees one moment, and disturbs nothing.
pub(super) fn at_once<T>(read: impl Future<Output = T>) -> T {
    read.now_or_never().expect("a read of memory has waited")
}
