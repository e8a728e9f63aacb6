//! A change is made whole, once, or not at all.

use std::time::Duration;

use futures::{FutureExt, future::join_all};

use super::subject::*;
use crate::base::{ErrorKind, Seq};
use crate::storage::{Commit, Lease, LeaseToken, List, Then};

pub(super) async fn a_commit_makes_every_change(store: Subject) {
    let lease = store.leased("s", LONG).await;
    store.commit(appending(&lease, 0, 1)).await.unwrap();
    store.send(&lease.session, "mail 1").await;
    store.commit(Commit { then: Then::Release, ..changing_everything(&lease, 1) }).await.unwrap();

    let Contents { row, records, mail, value } = store.contents(&lease.session).await;
    assert_eq!(records, [record(1, "\"after 1\""), record(2, "2"), record(3, "3")]);
    assert_eq!((mail, value), (vec![], Some("\"after 1\"".into())));
    let row = row.unwrap();
    assert_eq!((row.head, &*row.summary, row.reader_version, row.leased), (Seq(3), "\"after 1\"", 2, false));
}

pub(super) async fn an_empty_commit_changes_nothing(store: Subject) {
    let lease = store.leased("s", LONG).await;
    store.commit(changing_everything(&lease, 0)).await.unwrap();
    store.send(&lease.session, "pending").await;
    let before = store.contents(&lease.session).await;
    store.commit(Commit::new(&lease, Seq(2))).await.unwrap();
    assert_eq!(store.contents(&lease.session).await, before);
}

pub(super) async fn misnumbered_records_are_refused(store: Subject) {
    let lease = store.leased("s", LONG).await;
    for numbers in [[2, 3], [1, 3], [1, 1]] {
        let commit = Commit { append: numbers.map(|seq| record(seq, "0")).into(), ..Commit::new(&lease, Seq(0)) };
        assert_eq!(store.commit(commit).await.unwrap_err().kind(), ErrorKind::Invalid);
    }
    assert_eq!(store.records(&lease.session).await, []);
}

pub(super) async fn a_refused_commit_changes_nothing(store: Subject) {
    let lease = store.leased("s", LONG).await;
    store.commit(appending(&lease, 0, 2)).await.unwrap();
    store.send(&lease.session, "mail 2").await;
    let before = store.contents(&lease.session).await;

    let stranger = Lease { token: LeaseToken::random(), ..lease.clone() };
    for (lease, head) in [(&stranger, 2), (&lease, 1), (&lease, 3)] {
        let refused = Commit { then: Then::Release, ..changing_everything(lease, head) };
        assert_lease_lost(store.commit(refused.clone()).await);
        // Its id must not be remembered as that of the latest commit.
        assert_lease_lost(store.commit(refused).await);
        assert_eq!(store.contents(&lease.session).await, before);
    }
    assert!(!store.send(&lease.session, "mail 3").await.duplicate, "a refused commit consumed a key");
    store.commit(appending(&lease, 2, 1)).await.unwrap();
}

pub(super) async fn a_retried_commit_succeeds_and_changes_nothing(store: Subject) {
    let lease = store.leased("s", LONG).await;
    let commit = changing_everything(&lease, 0);
    store.commit(commit.clone()).await.unwrap();
    store.send(&lease.session, "between").await;
    store.extend(&lease, LONG).await;
    let before = store.contents(&lease.session).await;

    store.commit(commit.clone()).await.unwrap();
    store.commit(Commit { id: commit.id, then: Then::Release, ..changing_everything(&lease, 2) }).await.unwrap();
    assert_eq!(store.contents(&lease.session).await, before);
}

pub(super) async fn a_retried_release_succeeds_and_leaves_the_next_lease_alone(store: Subject) {
    let lease = store.leased("s", LONG).await;
    let release = Commit { then: Then::Release, ..appending(&lease, 0, 1) };
    store.commit(release.clone()).await.unwrap();
    store.commit(release.clone()).await.unwrap();

    store.send(&lease.session, "more").await;
    let next = store.take(&lease.session, LONG).await.unwrap();
    store.commit(release).await.unwrap();
    store.commit(appending(&next, 1, 1)).await.unwrap();
    assert_eq!(store.records(&lease.session).await.len(), 2);
}

pub(super) async fn only_the_latest_commit_of_the_same_session_counts_as_a_retry(store: Subject) {
    let (lease, other) = (store.leased("s", LONG).await, store.leased("other", LONG).await);
    let first = appending(&lease, 0, 1);
    store.commit(first.clone()).await.unwrap();
    store.commit(Commit { id: first.id, ..appending(&other, 0, 1) }).await.unwrap();
    assert_eq!(store.row(&other.session).await.head, Seq(1));

    store.commit(appending(&lease, 1, 1)).await.unwrap();
    assert_lease_lost(store.commit(first).await);
}

pub(super) async fn of_racing_commits_at_one_head_one_wins(store: Subject) {
    let lease = store.leased("s", LONG).await;
    for head in 0..10 {
        let rivals = (0..4).map(|rival| {
            let commit = Commit { append: vec![record(head + 1, rival.to_string())], ..Commit::new(&lease, Seq(head)) };
            store.race(async move |store| (rival, store.commit(commit).await))
        });
        let (won, lost): (Vec<_>, Vec<_>) = join_all(rivals).await.into_iter().partition(|(_, result)| result.is_ok());
        assert_eq!(won.len(), 1, "winners at head {head}");
        lost.into_iter().for_each(|(_, result)| assert_lease_lost(result));
        assert_eq!(store.records(&lease.session).await.pop(), Some(record(head + 1, won[0].0.to_string())));
    }
}

pub(super) async fn a_commit_that_races_its_own_retries_is_made_once(store: Subject) {
    let lease = store.leased("s", LONG).await;
    for head in 0..10 {
        let tries = vec![appending(&lease, head, 1); 4];
        let tries = tries.into_iter().map(|commit| store.race(async |store| store.commit(commit).await));
        join_all(tries).await.into_iter().for_each(Result::unwrap);
    }
    assert_eq!(store.records(&lease.session).await, appending(&lease, 0, 10).append);
}

pub(super) async fn a_reader_never_sees_part_of_a_commit(store: Subject) {
    let lease = store.leased("s", LONG).await;
    let session = lease.session.clone();
    let writer = store.race(async move |store| {
        for head in (0..100).step_by(5) {
            let summary = Some((head + 5).to_string());
            store.commit(Commit { summary, ..appending(&lease, head, 5) }).await.unwrap();
        }
    });
    let mut writer = Box::pin(writer);
    while (&mut writer).now_or_never().is_none() {
        let (row, count) = (store.row(&session).await, store.records(&session).await.len() as u64);
        assert!(count.is_multiple_of(5) && count >= row.head.0, "{count} records after a head of {}", row.head);
        assert!(row.head == Seq(0) || row.summary == row.head.to_string(), "{row:?}");
        tokio::task::yield_now().await;
    }
    assert_eq!(store.records(&session).await.len(), 100);
}

/// Drops a future after a number of polls, with pauses in which its work can get on.
async fn abandon(work: impl Future, polls: u64) {
    let mut work = Box::pin(work);
    for poll in 0..polls {
        if poll > 0 {
            tokio::time::sleep(Duration::from_millis(1)).await;
        }
        if (&mut work).now_or_never().is_some() {
            return;
        }
    }
}

pub(super) async fn a_dropped_commit_is_made_whole_or_not_at_all_and_can_be_retried(store: Subject) {
    let lease = store.leased("s", LONG).await;
    for polls in 0..12 {
        let (head, session) = (polls * 2, &lease.session);
        store.send(session, &format!("mail {head}")).await;
        let commit = changing_everything(&lease, head);
        abandon(store.commit(commit.clone()), polls).await;

        // It may still land while we look, so only what was seen earlier binds what is seen later.
        let marked = async || store.get(session, "v").await.unwrap() == commit.values[0].1;
        let appended = async || store.records(session).await.len() as u64 - head;
        let seen = [marked().await, appended().await > 0, store.mail(session).await.is_empty(), marked().await];
        assert!(seen.is_sorted(), "after {polls} polls, value, records, mail and value show {seen:?}");
        assert_ne!(appended().await, 1);

        store.commit(commit.clone()).await.unwrap();
        assert_eq!((appended().await, marked().await), (2, true));
    }
}

pub(super) async fn the_store_is_usable_after_any_call_is_dropped(store: Subject) {
    let lease = store.leased("s", LONG).await;
    store.commit(appending(&lease, 0, 3)).await.unwrap();
    for polls in 0..6 {
        let (session, doomed) = (id(&format!("new {polls}")), store.create(&format!("doomed {polls}")).await);
        abandon(store.enqueue(creating(&session, FIRST)), polls).await;
        abandon(store.claim(claim(LONG)), polls).await;
        abandon(store.extend(&lease, LONG), polls).await;
        abandon(store.purge(&doomed), polls).await;
        abandon(store.list(List::new(ALL)), polls).await;
        abandon(store.records(&lease.session), polls).await;
        abandon(store.mail(&lease.session), polls).await;
        abandon(store.get(&lease.session, "v"), polls).await;

        store.enqueue(creating(&session, FIRST)).await.unwrap();
        assert_eq!(store.mail_keys(&session).await, [FIRST]);
        store.purge(&doomed).await.unwrap();
        assert_eq!(store.contents(&doomed).await, Contents::default());
        assert_eq!(store.records(&lease.session).await.len(), 3);
    }
    store.commit(appending(&lease, 3, 1)).await.unwrap();
}
