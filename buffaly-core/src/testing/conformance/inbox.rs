//! Mail is accepted once, kept in order, and never left unnoticed.

use futures::{FutureExt, future::join_all};

use super::subject::*;
use crate::base::{ErrorKind, Seq};
use crate::storage::{Commit, Enqueue, Enqueued, MAX_ITEM_BYTES, NewSession, ReadInbox, Then};

pub(super) async fn mail_to_a_missing_session_is_not_found(store: Subject) {
    let error = store.enqueue(Enqueue::new(id("s"), FIRST, "{}")).await.unwrap_err();
    assert_eq!(error.kind(), ErrorKind::NotFound);
    assert_eq!(store.contents(&id("s")).await, Contents::default());
    assert_eq!(store.enqueue(creating(&id("s"), FIRST)).await.unwrap(), Enqueued::fresh(Seq(0)));
}

pub(super) async fn create_is_ignored_when_the_session_exists(store: Subject) {
    let session = store.create("s").await;
    let mut expected = store.row(&session).await;
    let create = Some(NewSession::new("other", "\"other\""));
    store.enqueue(Enqueue { create, ..creating(&session, "second") }).await.unwrap();
    expected.mail = 2;
    assert_eq!(store.row(&session).await, expected);
}

pub(super) async fn mail_comes_in_order_of_arrival_and_in_pages(store: Subject) {
    let session = store.create("s").await;
    for key in ["z", "a", "m", "b"] {
        store.send(&session, key).await;
    }
    assert_eq!(store.mail_keys(&session).await, [FIRST, "z", "a", "m", "b"]);
    let mail = store.mail(&session).await;
    assert!(mail[0].position > 0 && mail.is_sorted_by(|a, b| a.position < b.position), "{mail:?}");

    let page =
        async |after, limit| store.inbox(ReadInbox { after, ..ReadInbox::new(session.clone(), limit) }).await.unwrap();
    assert_eq!(page(0, 2).await, mail[..2]);
    assert_eq!(page(mail[1].position, 2).await, mail[2..4]);
    assert_eq!(page(mail[2].position, usize::MAX).await, mail[3..]);
    for (after, limit) in [(0, 0), (mail[4].position, ALL), (u64::MAX, ALL)] {
        assert_eq!(page(after, limit).await, []);
    }
}

pub(super) async fn positions_keep_rising_after_the_inbox_is_emptied(store: Subject) {
    let (lease, mut last) = (store.leased("s", LONG).await, 0);
    for key in ["a", "b", "c"] {
        store.send(&lease.session, key).await;
        let position = store.mail(&lease.session).await[0].position;
        assert!(position > last, "{position} follows {last}");
        last = position;
        store.commit(Commit { consume: vec![key.into()], ..Commit::new(&lease, Seq(0)) }).await.unwrap();
    }
}

pub(super) async fn a_commit_consumes_the_mail_that_it_names(store: Subject) {
    let (lease, other) = (store.leased("s", LONG).await, store.create("other").await);
    for key in ["a", "b", "c"] {
        store.send(&lease.session, key).await;
    }
    assert!(!store.send(&other, "b").await.duplicate, "keys belong to one session");
    let mut expected = store.mail(&lease.session).await;
    let consume = vec!["b".into(), "b".into(), FIRST.into()];
    store.commit(Commit { consume, ..Commit::new(&lease, Seq(0)) }).await.unwrap();
    expected.remove(1);
    assert_eq!(store.mail(&lease.session).await, expected);
    assert_eq!(store.row(&lease.session).await.mail, 2);
    assert_eq!(store.mail_keys(&other).await, [FIRST, "b"]);
}

pub(super) async fn a_repeated_key_changes_nothing(store: Subject) {
    let lease = store.leased("s", LONG).await;
    store.commit(appending(&lease, 0, 2)).await.unwrap();
    assert_eq!(store.send(&lease.session, "k").await, Enqueued::fresh(Seq(2)));
    store.commit(appending(&lease, 2, 1)).await.unwrap();
    let before = store.contents(&lease.session).await;

    let repeat = Enqueue { reader_version: 9, ..Enqueue::new(lease.session.clone(), "k", "\"other\"") };
    assert_eq!(store.enqueue(repeat).await.unwrap(), Enqueued::duplicate(Seq(2)));
    assert_eq!(store.contents(&lease.session).await, before);
}

pub(super) async fn a_key_stays_used_after_its_mail_is_consumed(store: Subject) {
    let lease = store.leased("s", LONG).await;
    store.commit(appending(&lease, 0, 1)).await.unwrap();
    store.send(&lease.session, "k").await;
    store.commit(appending(&lease, 1, 1)).await.unwrap();
    store.commit(Commit { consume: vec!["k".into()], then: Then::Release, ..appending(&lease, 2, 1) }).await.unwrap();

    assert_eq!(store.enqueue(creating(&lease.session, "k")).await.unwrap(), Enqueued::duplicate(Seq(1)));
    assert_eq!(store.mail(&lease.session).await, []);
    assert!(store.is_not_due(&lease.session).await);
}

pub(super) async fn a_consumed_key_that_was_never_sent_is_remembered(store: Subject) {
    let lease = store.leased("s", LONG).await;
    store.commit(appending(&lease, 0, 2)).await.unwrap();
    store.commit(Commit { consume: vec!["k".into(), "k".into()], ..appending(&lease, 2, 3) }).await.unwrap();
    store.commit(Commit { consume: vec!["k".into()], ..appending(&lease, 5, 1) }).await.unwrap();
    assert_eq!(store.send(&lease.session, "k").await, Enqueued::duplicate(Seq(2)));
    assert_eq!((store.mail(&lease.session).await, store.row(&lease.session).await.mail), (vec![], 0));
}

pub(super) async fn keys_compare_as_bytes(store: Subject) {
    let lease = store.leased("s", LONG).await;
    let longest = ["k".repeat(254) + "1", "k".repeat(254) + "2", "\u{4e2d}".repeat(85)];
    let keys: Vec<_> = LOOKALIKES.map(String::from).into_iter().chain(longest).collect();
    for key in &keys {
        assert!(!store.send(&lease.session, key).await.duplicate, "{key:?} was taken for another key");
    }
    for consumed in 0..keys.len() {
        assert_eq!(store.mail_keys(&lease.session).await, keys[consumed..]);
        store.commit(Commit { consume: vec![keys[consumed].clone()], ..Commit::new(&lease, Seq(0)) }).await.unwrap();
    }
}

pub(super) async fn bodies_come_back_exactly_up_to_the_largest_size(store: Subject) {
    let bodies: Vec<_> = AWKWARD_JSON.map(String::from).into_iter().chain([json_of_size(MAX_ITEM_BYTES)]).collect();
    for (key, body) in bodies.iter().enumerate() {
        store.enqueue(Enqueue { body: body.clone(), ..creating(&id("s"), &key.to_string()) }).await.unwrap();
    }
    let mut found: Vec<_> = store.mail(&id("s")).await.into_iter().map(|mail| mail.body).collect();
    assert!(found.pop().as_ref() == bodies.last(), "the largest body changed");
    assert_eq!(found, AWKWARD_JSON);
}

pub(super) async fn racing_senders_create_one_session_and_each_key_is_accepted_once(store: Subject) {
    for round in 0..5 {
        let session = id(&round.to_string());
        let senders = (0..8).map(|sender| {
            let request = creating(&session, &(sender % 4).to_string());
            store.race(async |store| store.enqueue(request).await.unwrap())
        });
        assert_eq!(join_all(senders).await.iter().filter(|answer| !answer.duplicate).count(), 4);
        let mut keys = store.mail_keys(&session).await;
        keys.sort();
        assert_eq!(keys, ["0", "1", "2", "3"]);
    }
}

pub(super) async fn reading_on_from_a_position_misses_no_racing_mail(store: Subject) {
    let session = store.leased("s", LONG).await.session;
    let senders = vec![session.clone(); 4].into_iter().enumerate().map(|(sender, session)| {
        store.race(async move |store| {
            for number in 0..15 {
                store.send(&session, &format!("{sender} {number}")).await;
            }
        })
    });
    let (mut senders, mut seen) = (join_all(senders), Vec::new());
    let mut request = ReadInbox::new(session.clone(), ALL);
    loop {
        let finished = (&mut senders).now_or_never().is_some();
        seen.extend(store.inbox(request.clone()).await.unwrap());
        request.after = seen.last().map_or(0, |mail| mail.position);
        if finished {
            break;
        }
        tokio::task::yield_now().await;
    }
    assert_eq!(seen.len(), 60);
    assert_eq!(seen, store.mail(&session).await);
}

pub(super) async fn mail_that_races_a_release_leaves_the_session_due(store: Subject) {
    let (mut lease, mut consume) = (store.leased("s", LONG).await, vec![]);
    for round in 0..40 {
        let then = if round % 2 == 0 { Then::Release } else { Then::WakeAfter(LONG) };
        let (release, session) = (Commit { consume, then, ..Commit::new(&lease, Seq(0)) }, lease.session.clone());
        let release = store.race(async |store| store.commit(release).await.unwrap());
        store.race(async move |store| store.send(&session, &round.to_string()).await).await;
        release.await;
        lease = store.claim(claim(LONG)).await.unwrap().pop().expect("the mail must leave the session due");
        consume = vec![round.to_string()];
    }
}

pub(super) async fn mail_that_races_the_consumption_of_its_key_is_not_left_pending(store: Subject) {
    let lease = store.leased("s", LONG).await;
    for head in 0..20 {
        let (key, session) = (head.to_string(), lease.session.clone());
        let commit = Commit { consume: vec![key.clone()], ..appending(&lease, head, 1) };
        let commit = store.race(async |store| store.commit(commit).await.unwrap());
        let sent = store.race(async move |store| store.send(&session, &key).await).await;
        commit.await;
        assert_eq!((sent.after, store.mail(&lease.session).await), (Seq(head), vec![]));
    }
}
