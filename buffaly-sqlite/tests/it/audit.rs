//! What must hold for a [shop's](crate::shop) files, whatever has happened to it.

use std::{
    collections::{HashMap, HashSet},
    fs,
    path::Path,
};

use buffaly_core::{
    CallId, Runtime, Serve,
    entry::{Body, CallStatus, Entry, Outcome},
    store::{List, Store},
};

use crate::support::Place;

#[derive(Default)]
pub(crate) struct Audit {
    pub(crate) entries: Vec<Entry>,
    /// The tool, order and call of each run.
    pub(crate) effects: Vec<(String, String, CallId)>,
    /// The orders whose turns have not ended, and those with their answers.
    pending: Vec<String>,
    answered: Vec<(String, String)>,
}

impl Audit {
    /// Reads a copy of the files, which must be whole and hold valid timelines.
    pub(crate) async fn of(place: &Place, effects: &Path) -> Self {
        let (copy, mut audit) = (place.copy(), Self::default());
        let store = copy.open().await;
        assert_eq!(copy.sql().query_row("PRAGMA integrity_check", [], |row| row.get::<_, String>(0)).unwrap(), "ok");
        let runtime = Runtime::builder(store.clone()).serve(Serve::Nothing).start().await.unwrap();
        for row in store.list(List::new(usize::MAX)).await.unwrap() {
            let session = runtime.find(row.session).await.unwrap();
            audit.pending.extend(session.queued().await.unwrap().iter().map(|input| order_in(&input.text)));
            audit.add_timeline(session.timeline().range(..).await.unwrap());
        }
        for line in fs::read_to_string(effects).unwrap_or_default().lines() {
            let words: Vec<_> = line.split(' ').collect();
            audit.effects.push((words[0].into(), words[1].into(), words[2].parse().unwrap()));
        }
        audit
    }

    fn add_timeline(&mut self, entries: Vec<Entry>) {
        buffaly_core::testing::check_timeline(&entries);
        let (mut order, mut answer) = (None, String::new());
        for entry in &entries {
            match &entry.body {
                Body::Input(input) => assert_eq!(order.replace(order_in(&input.text)), None),
                Body::Reply(reply) => answer = reply.text(),
                Body::TurnCompleted(completed) => {
                    assert_eq!(completed.outcome, Outcome::Answered);
                    self.answered.push((order.take().unwrap(), answer.clone()));
                }
                _ => {}
            }
        }
        self.pending.extend(order);
        self.entries.extend(entries);
    }

    /// Nothing acknowledged is lost, nothing is taken twice, and the effects agree with the timelines.
    pub(crate) fn assert_sound(&self, acknowledged: &[String]) {
        let mut orders = HashSet::new();
        for order in self.pending.iter().chain(self.answered.iter().map(|(order, _)| order)) {
            assert!(orders.insert(order), "{order} was accepted twice");
        }
        acknowledged.iter().for_each(|order| assert!(orders.contains(order), "{order} is lost"));
        self.answered.iter().for_each(|(order, answer)| assert_eq!(*answer, format!("Done with {order}")));
        self.assert_effects();
    }

    fn assert_effects(&self) {
        let (mut starts, mut approved, mut done) = (HashMap::<_, u32>::new(), HashSet::new(), HashSet::new());
        for entry in &self.entries {
            match &entry.body {
                Body::CallStarted(started) => *starts.entry(started.call).or_default() += 1,
                Body::ApprovalDecided(decided) => _ = approved.insert(decided.call),
                Body::CallFinished(result) if result.tool != "delegate" && result.status == CallStatus::Succeeded => {
                    assert!(self.effects.iter().any(|(.., call)| *call == result.call), "it never ran: {result:?}");
                }
                Body::CallFinished(result) if result.status != CallStatus::Succeeded => {
                    let is_unsafe = ["charge", "refund"].contains(&&*result.tool);
                    assert!(is_unsafe && result.status == CallStatus::Unknown, "{result:?}");
                }
                _ => {}
            }
        }
        for (tool, order, call) in &self.effects {
            let left = starts.entry(*call).or_default();
            *left = left.checked_sub(1).unwrap_or_else(|| panic!("{tool} ran for {order} with no start on disk"));
            assert!(tool == "look" || done.insert((tool, order)), "{tool} ran twice for {order}");
            assert!(tool != "refund" || approved.contains(call), "{order} was refunded without approval");
        }
    }

    /// It is sound, and every order has its answer.
    pub(crate) fn assert_complete(&self, acknowledged: &[String]) {
        self.assert_sound(acknowledged);
        assert!(self.pending.is_empty(), "{:?} have no answer", self.pending);
    }
}

fn order_in(text: &str) -> String {
    text.split_whitespace().last().unwrap().to_owned()
}
