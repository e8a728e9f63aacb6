//! A subscriber that lags neither delays a turn nor keeps what it has not read.

use std::time::Duration;

use buffaly_core::{Events, Seq};
use tokio::time::{Instant, timeout};

use super::*;
use crate::support::*;

/// The backlog's limit, and room for the one event that passes it.
const MOST_HELD: usize = 5 * MIB;

/// Its model streams this many deltas of this size, and then gives a reply of the same size.
fn streaming(deltas: usize, bytes: usize) -> Rig {
    let text = "x".repeat(bytes);
    Rig::new(with_limits(|limits| limits.repeated_bytes = usize::MAX), move |_, sink| {
        (0..deltas).for_each(|_| sink.text(&text));
        ModelReply::text(&text)
    })
}

/// A stream of the session that has caught up and gone live, and one of the whole runtime.
fn subscribe(rig: &Rig) -> [Events; 2] {
    let mut events = rig.session.events(Seq::FIRST);
    rig.run(async { while timeout(SECOND, events.next()).await.is_ok() {} });
    [events, rig.runtime.events()]
}

/// Gives the simulated time that the turns took.
fn converse(rig: &Rig, turns: usize, bytes: usize) -> Duration {
    rig.run(async {
        let began = Instant::now();
        for _ in 0..turns {
            rig.session.send("x".repeat(bytes)).await.unwrap();
        }
        began.elapsed()
    })
}

/// What dropping them frees, once nothing else shares it.
fn held_by(rig: &Rig, subscribers: impl Sized) -> usize {
    rig.run(rig.runtime.shutdown());
    rig.count(async { drop(subscribers) }).1.bytes_current.unsigned_abs() as usize
}

#[test]
fn turns_take_no_longer_for_subscribers_that_never_read() {
    let [alone, watched] = [0, 10].map(|count| {
        let rig = streaming(20, 10);
        let _subscribers: Vec<_> = (0..count).map(|_| subscribe(&rig)).collect();
        converse(&rig, 1, 10);
        converse(&rig, 300, 10)
    });
    assert_eq!(watched, alone);
}

#[test]
fn a_subscriber_that_never_reads_holds_no_more_after_ten_times_the_turns() {
    for stream in 0..2 {
        let [few, many] = [100, 1000].map(|turns| {
            let rig = streaming(10, 10);
            let events = subscribe(&rig).into_iter().nth(stream);
            converse(&rig, turns, 10);
            held_by(&rig, events)
        });
        assert!((KIB..MIB).contains(&few) && many <= few + KIB, "{few} bytes, and then {many}");
    }
}

#[test]
fn a_subscriber_that_never_reads_holds_few_large_entries_or_deltas() {
    for (stream, (turns, deltas)) in [(100, 0), (1, 2000)].into_iter().flat_map(|load| [(0, load), (1, load)]) {
        let rig = streaming(deltas, 50 * KIB);
        let events = subscribe(&rig).into_iter().nth(stream);
        converse(&rig, turns, 50 * KIB);

        let held = held_by(&rig, events);
        assert!((MIB..MOST_HELD).contains(&held), "{held} bytes after {turns} turns");
    }
}

#[test]
fn a_slow_subscriber_refills_a_few_large_entries_at_a_time_and_misses_none() {
    let rig = streaming(1, 10);
    let subscribers = subscribe(&rig);
    converse(&rig, 48, 300 * KIB);
    // A page, and the copies of the entry that is being decoded.
    let most = (MOST_HELD + MIB) as u64;

    for mut events in subscribers {
        let ((), allocations) = rig.count(async {
            for _ in 0..48 {
                while next_entry(&mut events).await.text().is_none_or(|text| text.len() != 300 * KIB) {}
            }
        });
        assert!(allocations.bytes_max < most, "{allocations:?}");
    }
    let mut late = rig.session.events(Seq::FIRST);
    let (_, allocations) = rig.count(next_entry(&mut late));
    assert!(allocations.bytes_max < most, "{allocations:?}");
}
