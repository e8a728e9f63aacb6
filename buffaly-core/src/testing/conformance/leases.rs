//! A session has one writer, fenced by its token and the head.

use super::subject::*;
use crate::base::Seq;
use crate::storage::{Commit, Lease, LeaseToken, Renew, Renewal, Then};

pub(super) async fn a_lease_that_ran_out_is_taken_over_as_abandoned(store: Subject) {
    let old = store.leased("s", SHORT).await;
    store.commit(appending(&old, 0, 2)).await.unwrap();
    let new = eventually("the lease to run out", async || store.claim(claim(LONG)).await.unwrap().pop()).await;
    assert_eq!(new, Lease { token: new.token, head: Seq(2), abandoned: true, ..old });

    store.send(&new.session, "more").await;
    store.commit(Commit { then: Then::Release, ..Commit::new(&new, Seq(2)) }).await.unwrap();
    assert!(!store.take(&new.session, LONG).await.unwrap().abandoned);
}

pub(super) async fn a_token_is_stale_once_the_session_is_claimed_again(store: Subject) {
    let old = store.expired("s").await;
    let new = store.take(&old.session, LONG).await.unwrap();
    assert_lease_lost(store.commit(appending(&old, 0, 1)).await);
    assert_lease_lost(store.commit(Commit { then: Then::Release, ..Commit::new(&old, Seq(0)) }).await);
    assert_eq!(store.extend(&old, LONG).await, Renewal::Lost);

    store.commit(Commit { then: Then::Release, ..Commit::new(&new, Seq(0)) }).await.unwrap();
    assert_lease_lost(store.commit(appending(&old, 0, 1)).await);
    assert_eq!(store.records(&old.session).await, []);
}

pub(super) async fn a_token_is_stale_once_released(store: Subject) {
    for (key, then) in [("idle", Then::Release), ("asleep", Then::WakeAfter(LONG))] {
        let lease = store.leased(key, LONG).await;
        store.commit(Commit { then, ..Commit::new(&lease, Seq(0)) }).await.unwrap();
        assert_lease_lost(store.commit(appending(&lease, 0, 1)).await);
        assert_eq!(store.extend(&lease, LONG).await, Renewal::Lost);
        assert!(!store.row(&lease.session).await.leased);
    }
}

pub(super) async fn a_token_is_good_only_for_the_sessions_of_its_claim(store: Subject) {
    let lease = store.leased("s", LONG).await;
    for session in [store.leased("held", LONG).await.session, store.create("free").await, id("missing")] {
        let misplaced = Lease { session, ..lease.clone() };
        assert_lease_lost(store.commit(appending(&misplaced, 0, 1)).await);
        assert_eq!(store.extend(&misplaced, LONG).await, Renewal::Lost);
    }
}

pub(super) async fn releasing_one_session_keeps_the_others_of_its_claim(store: Subject) {
    store.create("a").await;
    store.create("b").await;
    let leases = store.claim(claim(LONG)).await.unwrap();
    store.commit(Commit { then: Then::Release, ..Commit::new(&leases[0], Seq(0)) }).await.unwrap();
    store.commit(appending(&leases[1], 0, 1)).await.unwrap();
    assert_eq!(store.claimed(claim(LONG)).await, [leases[0].session.key.as_str()]);
}

pub(super) async fn a_commit_needs_the_exact_head(store: Subject) {
    let lease = store.leased("s", LONG).await;
    store.commit(appending(&lease, 0, 2)).await.unwrap();
    for head in [0, 1, 3, (1 << 32) + 2, (1 << 63) + 2, u64::MAX] {
        assert_lease_lost(store.commit(Commit::new(&lease, Seq(head))).await);
    }
    store.commit(Commit::new(&lease, Seq(2))).await.unwrap();
}

pub(super) async fn a_lease_that_ran_out_is_valid_until_it_is_taken_over(store: Subject) {
    let lease = store.expired("s").await;
    store.commit(appending(&lease, 0, 1)).await.unwrap();
    assert_eq!(store.extend(&lease, LONG).await, Renewal::Held);
    assert!(store.row(&lease.session).await.leased);
    assert!(store.is_not_due(&lease.session).await);
}

pub(super) async fn a_renewal_extends_a_lease_by_its_duration(store: Subject) {
    let lease = store.leased("long", SHORT).await;
    assert_eq!(store.extend(&lease, LONG).await, Renewal::Held);
    let brief = store.expired("brief").await;
    assert_eq!(store.extend(&brief, SHORT).await, Renewal::Held);
    store.pass_time().await;
    assert_eq!(store.claimed(claim(LONG)).await, ["brief"]);
}

pub(super) async fn a_renewal_with_a_stale_token_extends_nothing(store: Subject) {
    let lease = store.expired("s").await;
    assert_eq!(store.extend(&Lease { token: LeaseToken::random(), ..lease }, LONG).await, Renewal::Lost);
    assert_eq!(store.claimed(claim(LONG)).await, ["s"]);
}

pub(super) async fn a_commit_does_not_extend_its_lease(store: Subject) {
    let lease = store.leased("s", SHORT * 4).await;
    eventually("the lease to run out between commits", async || {
        store.commit(Commit::new(&lease, Seq(0))).await.unwrap();
        store.take(&lease.session, LONG).await
    })
    .await;
}

pub(super) async fn a_renewal_answers_for_each_lease_in_order(store: Subject) {
    assert_eq!(store.renew(Renew::new(vec![], LONG)).await.unwrap(), []);
    let (quiet, busy) = (store.leased("z", LONG).await, store.leased("a", LONG).await);
    store.send(&busy.session, "more").await;
    let (quiet, busy) = ((quiet.session, quiet.token), (busy.session, busy.token));
    let (stale, missing) = ((busy.0.clone(), quiet.1), (id("missing"), quiet.1));
    // More than some servers take as the parameters of one statement.
    let leases: Vec<_> = [quiet, stale, busy, missing].into_iter().cycle().take(1200).collect();
    let expected = [Renewal::Held, Renewal::Lost, Renewal::HeldWithMail, Renewal::Lost].repeat(300);
    // The first may skip its write, and the second may not.
    for duration in [LONG, LONG * 2] {
        assert_eq!(store.renew(Renew::new(leases.clone(), duration)).await.unwrap(), expected);
    }
}

pub(super) async fn a_renewal_reports_mail_until_it_is_consumed(store: Subject) {
    let lease = store.leased("s", LONG).await;
    assert_eq!(store.extend(&lease, LONG).await, Renewal::Held);
    store.send(&lease.session, "a").await;
    store.send(&lease.session, "b").await;
    for key in ["b", "a"] {
        assert_eq!(store.extend(&lease, LONG).await, Renewal::HeldWithMail);
        store.commit(Commit { consume: vec![key.into()], ..Commit::new(&lease, Seq(0)) }).await.unwrap();
    }
    assert_eq!(store.extend(&lease, LONG).await, Renewal::Held);
}

pub(super) async fn a_commit_that_races_a_takeover_is_seen_by_it_or_refused(store: Subject) {
    for round in 0..8 {
        let old = store.expired(&round.to_string()).await;
        let (commit, session) = (appending(&old, 0, 1), old.session.clone());
        let commit = store.race(async |store| store.commit(commit).await);
        let takeover = store.race(async move |store| store.take(&session, LONG).await);
        let (committed, taken) = (commit.await, takeover.await);
        // A claim may pass over a row that a commit has locked.
        let new = taken.or(store.take(&old.session, LONG).await).unwrap();
        assert_eq!(new.head, Seq(committed.is_ok().into()), "the commit gave {committed:?}");
        store.commit(appending(&new, new.head.0, 1)).await.unwrap();
    }
}

pub(super) async fn a_renewal_and_a_takeover_that_race_do_not_both_win(store: Subject) {
    for round in 0..8 {
        let old = store.expired(&round.to_string()).await;
        let session = old.session.clone();
        let renewal = store.race(async move |store| store.extend(&old, LONG).await);
        let takeover = store.race(async move |store| store.take(&session, LONG).await);
        assert_eq!(renewal.await == Renewal::Lost, takeover.await.is_some());
    }
}
