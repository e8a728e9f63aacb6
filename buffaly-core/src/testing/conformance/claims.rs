//! What is due, and who gets it.

use std::time::Duration;

use futures::future::join_all;
use tokio::time::Instant;

use super::subject::*;
use crate::base::Seq;
use crate::storage::{Claim, Commit, Enqueue, Lease, NewSession, Then};

pub(super) async fn a_lease_describes_its_session(store: Subject) {
    assert_eq!(store.claim(claim(LONG)).await.unwrap(), []);
    let (session, new) = (id("s"), NewSession::new(POOL, "{}"));
    store.enqueue(Enqueue { create: Some(new.clone()), ..creating(&session, FIRST) }).await.unwrap();
    for head in [0, 3] {
        let request = claim(LONG);
        let expected = [Lease::new(session.clone(), new.incarnation, request.token, Seq(head))];
        assert_eq!(store.claim(request).await.unwrap(), expected);
        store.commit(Commit { then: Then::Release, ..appending(&expected[0], head, 3) }).await.unwrap();
    }
}

pub(super) async fn a_live_lease_keeps_other_claims_out_even_with_mail(store: Subject) {
    let lease = store.leased("s", LONG).await;
    assert!(store.is_not_due(&lease.session).await);
    store.send(&lease.session, "more").await;
    assert!(store.is_not_due(&lease.session).await);
    assert_eq!(store.claim(Claim { token: lease.token, ..claim(LONG) }).await.unwrap(), []);
}

pub(super) async fn of_racing_claims_one_gets_each_session(store: Subject) {
    let mut sessions = Vec::new();
    for number in 0..40 {
        sessions.push(store.create(&format!("{number:02}")).await);
    }
    let workers = (0..6).map(|_| {
        store.race(async |store| {
            let mut taken = Vec::new();
            for _ in 0..4 {
                taken.extend(store.claim(Claim { limit: 3, ..claim(LONG) }).await.unwrap());
            }
            taken
        })
    });
    let mut leases = join_all(workers).await.concat();
    leases.extend(store.claim(claim(LONG)).await.unwrap());
    leases.sort_by(|a, b| a.session.cmp(&b.session));
    assert_eq!(leases.iter().map(|lease| lease.session.clone()).collect::<Vec<_>>(), sessions);
    for lease in &leases {
        store.commit(appending(lease, 0, 1)).await.unwrap();
    }
}

pub(super) async fn of_racing_claims_by_name_one_wins(store: Subject) {
    for round in 0..6 {
        let key = round.to_string();
        let session = if round % 2 == 0 { store.create(&key).await } else { store.expired(&key).await.session };
        let rivals = vec![session; 6].into_iter();
        let rivals = rivals.map(|session| store.race(async move |store| store.take(&session, LONG).await));
        assert_eq!(join_all(rivals).await.iter().flatten().count(), 1);
    }
}

pub(super) async fn those_due_the_longest_go_first(store: Subject) {
    // Neither their names nor their ages give the order in which they become due.
    let (late, middle) = (store.released("a", Then::Release).await, store.leased("d", LONG).await);
    let early = store.create("c").await;
    store.pass_time().await;
    store.commit(Commit { then: Then::WakeAfter(Duration::ZERO), ..Commit::new(&middle, Seq(0)) }).await.unwrap();
    store.pass_time().await;
    store.enqueue(Enqueue { create: Some(NewSession::new("other", "{}")), ..creating(&id("b"), FIRST) }).await.unwrap();
    store.pass_time().await;
    store.send(&late, "more").await;
    store.pass_time().await;
    // More mail must not send a session to the back.
    store.send(&early, "more").await;
    store.send(&middle.session, "more").await;

    for key in ["c", "d", "b", "a"] {
        assert_eq!(store.claimed(Claim::new(vec!["other".into(), POOL.into()], LONG, 1)).await, [key]);
    }
}

pub(super) async fn a_claim_takes_up_to_its_limit(store: Subject) {
    for key in ["a", "b", "c", "d", "e"] {
        store.create(key).await;
    }
    assert_eq!(store.claim(Claim { limit: 0, session: Some(id("a")), ..claim(LONG) }).await.unwrap(), []);
    for (limit, taken) in [(0, 0), (2, 2), (usize::MAX, 3)] {
        let request = Claim { limit, ..claim(LONG) };
        let leases = store.claim(request.clone()).await.unwrap();
        assert_eq!(leases.len(), taken);
        assert!(leases.iter().all(|lease| lease.token == request.token));
    }
}

pub(super) async fn a_claim_takes_only_its_pools(store: Subject) {
    let longest = "p".repeat(128);
    for (key, pool) in [("1", "gpu"), ("2", "GPU"), ("3", "gpu "), ("4", "a,b"), ("5", &longest), ("6", POOL)] {
        let create = Some(NewSession::new(pool, "{}"));
        store.enqueue(Enqueue { create, ..creating(&id(key), FIRST) }).await.unwrap();
    }
    let of = |pools: &[&str]| Claim::new(pools.iter().map(ToString::to_string).collect(), LONG, ALL);
    assert!(store.claimed(of(&[])).await.is_empty());
    assert!(store.claimed(of(&["a", "b", "%", &longest[1..]])).await.is_empty());
    assert!(store.claimed(Claim { session: Some(id("6")), ..of(&["gpu"]) }).await.is_empty());
    assert_eq!(store.claimed(of(&["gpu", "gpu"])).await, ["1"]);
    assert_eq!(store.claimed(of(&["gpu ", "a,b", &longest])).await, ["3", "4", "5"]);
}

pub(super) async fn a_commit_moves_a_session_to_another_pool(store: Subject) {
    let session = id("s");
    store.enqueue(Enqueue { create: Some(NewSession::new("", "{}")), ..creating(&session, FIRST) }).await.unwrap();
    assert!(store.is_not_due(&session).await, "the empty pool is a pool like any other");
    let unpooled = || Claim::new(vec![String::new()], LONG, ALL);
    let lease = store.claim(unpooled()).await.unwrap().pop().expect("the empty pool can be claimed");

    let moving = |head| Commit { pool: Some(POOL.into()), consume: vec![FIRST.into()], ..Commit::new(&lease, head) };
    assert_lease_lost(store.commit(moving(Seq(1))).await);
    assert_eq!(store.row(&session).await.pool, "", "a refused commit moved the session");
    store.commit(Commit { then: Then::WakeAfter(Duration::ZERO), ..moving(Seq(0)) }).await.unwrap();
    store.pass_time().await;
    assert_eq!(store.row(&session).await.pool, POOL);
    assert_eq!(store.claim(unpooled()).await.unwrap(), []);
    assert_eq!(store.claimed(claim(LONG)).await, ["s"]);
}

pub(super) async fn a_session_that_changes_pool_keeps_its_lease_and_its_mail(store: Subject) {
    let (lease, other) = (store.leased("s", LONG).await, || Claim::new(vec!["other".into()], LONG, ALL));
    store.send(&lease.session, "more").await;
    store.commit(Commit { pool: Some("other".into()), ..Commit::new(&lease, Seq(0)) }).await.unwrap();
    assert_eq!(store.claim(other()).await.unwrap(), []);

    store.commit(Commit { then: Then::Release, ..appending(&lease, 0, 1) }).await.unwrap();
    assert_eq!(store.row(&lease.session).await.pool, "other", "a commit that names no pool changed it");
    assert!(store.is_not_due(&lease.session).await);
    assert_eq!(store.claimed(other()).await, ["s"]);
}

pub(super) async fn a_claim_passes_over_sessions_that_need_a_newer_reader(store: Subject) {
    for (key, reader_version) in [("newest", u32::MAX), ("newer", 2), ("old", 1)] {
        store.enqueue(Enqueue { reader_version, ..creating(&id(key), FIRST) }).await.unwrap();
    }
    let reading = |reader_version| Claim { reader_version, limit: 1, ..claim(LONG) };
    assert!(store.claimed(Claim { session: Some(id("newer")), ..reading(1) }).await.is_empty());
    assert_eq!(store.claimed(reading(1)).await, ["old"]);
    assert!(store.claimed(reading(1)).await.is_empty());
    assert_eq!(store.claimed(reading(2)).await, ["newer"]);
    assert_eq!(store.claimed(reading(u32::MAX)).await, ["newest"]);
}

pub(super) async fn a_claim_by_name_takes_that_session_alone(store: Subject) {
    store.create("a").await;
    store.create("b").await;
    assert_eq!(store.take(&id("missing"), LONG).await, None);
    assert_eq!(store.claimed(Claim { session: Some(id("b")), ..claim(LONG) }).await, ["b"]);
    assert_eq!(store.claimed(claim(LONG)).await, ["a"]);
}

pub(super) async fn a_released_session_is_due_only_when_it_has_mail(store: Subject) {
    let session = store.released("s", Then::Release).await;
    assert!(store.is_not_due(&session).await);
    store.send(&session, "more").await;
    for then in [Then::Release, Then::WakeAfter(LONG), Then::Release] {
        let lease = store.claim(claim(LONG)).await.unwrap().pop().expect("pending mail must keep the session due");
        assert!(!lease.abandoned);
        store.commit(Commit { then, ..Commit::new(&lease, Seq(0)) }).await.unwrap();
    }
}

pub(super) async fn a_session_is_due_at_its_wake_time_and_not_before(store: Subject) {
    let distant = store.released("distant", Then::WakeAfter(LONG)).await;
    let (lease, began) = (store.leased("s", LONG).await, Instant::now());
    store.commit(Commit { then: Then::WakeAfter(SHORT * 6), ..Commit::new(&lease, Seq(0)) }).await.unwrap();
    let woken = eventually("the wake time", async || store.claim(claim(LONG)).await.unwrap().pop()).await;
    assert!(began.elapsed() >= SHORT * 5, "woken after {:?}", began.elapsed());
    assert_eq!((woken.session, woken.abandoned), (lease.session, false));
    assert!(store.is_not_due(&distant).await);
}

pub(super) async fn mail_wakes_a_session_before_its_wake_time(store: Subject) {
    let session = store.released("s", Then::WakeAfter(LONG)).await;
    store.send(&session, "more").await;
    assert_eq!(store.claimed(claim(LONG)).await, ["s"]);
}

pub(super) async fn a_release_replaces_the_wake_time(store: Subject) {
    for (key, then) in [("cleared", Then::Release), ("postponed", Then::WakeAfter(LONG))] {
        let session = store.released(key, Then::WakeAfter(Duration::ZERO)).await;
        let lease = eventually("the wake time", async || store.take(&session, LONG).await).await;
        store.commit(Commit { then, ..Commit::new(&lease, Seq(0)) }).await.unwrap();
        assert!(store.is_not_due(&session).await, "{key}");
    }
}

pub(super) async fn huge_durations_do_not_overflow(store: Subject) {
    let huge = [Duration::MAX, Duration::from_millis(u64::MAX), Duration::from_millis(1 << 63)];
    let awkward = [Duration::from_secs(1 << 32), Duration::from_millis(1 << 32), Duration::from_millis(1 << 31)];
    for (number, duration) in huge.into_iter().chain(awkward).enumerate() {
        let (claimed, renewed) = (format!("claimed {number}"), format!("renewed {number}"));
        store.leased(&claimed, duration).await;
        store.extend(&store.leased(&renewed, SHORT).await, duration).await;
        store.released(&format!("asleep {number}"), Then::WakeAfter(duration)).await;
    }
    store.pass_time().await;
    assert_eq!(store.claim(claim(LONG)).await.unwrap(), []);
}

/// A store that offers no [`next_change`](crate::store::Store::next_change) is polled, and passes.
pub(super) async fn a_wait_for_a_change_ends_at_every_kind_of_change(store: Subject) {
    if store.next_change(None).is_none() {
        return;
    }
    let session = store.released("s", Then::Release).await;
    let watch = || [Some(&session), None].into_iter().filter_map(|which| store.next_change(which)).collect::<Vec<_>>();
    let ends = async |waits: Vec<_>, what: &str| {
        let ended = tokio::time::timeout(Duration::from_secs(30), join_all(waits)).await;
        assert!(ended.is_ok(), "`next_change` missed {what}");
    };
    let waits = watch();
    store.send(&session, "news").await;
    ends(waits, "mail").await;

    let waits = watch();
    let lease = store.take(&session, LONG).await.unwrap();
    ends(waits, "a claim").await;

    let (waits, then) = (watch(), Then::WakeAfter(SHORT));
    store.commit(Commit { consume: vec!["news".into()], then, ..Commit::new(&lease, lease.head) }).await.unwrap();
    ends(waits, "a commit").await;

    for what in ["a wake time", "the end of a lease"] {
        loop {
            let waits = watch();
            if store.take(&session, SHORT).await.is_some() {
                break;
            }
            ends(waits, what).await;
        }
    }
    let waits = watch();
    store.purge(&session).await.unwrap();
    ends(waits, "a purge").await;
}
