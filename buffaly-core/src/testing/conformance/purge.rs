//! A purged session leaves nothing behind.

use super::subject::*;
use crate::base::{ErrorKind, Seq};
use crate::storage::{Commit, Enqueue, Enqueued, Lease, List, Renewal, SessionRow, Then};

/// A leased session that has some of everything, and its latest commit.
async fn filled(store: &Subject, key: &str) -> (Lease, Commit) {
    let lease = store.leased(key, LONG).await;
    let commit = changing_everything(&lease, 0);
    store.commit(commit.clone()).await.unwrap();
    store.send(&lease.session, "pending").await;
    (lease, commit)
}

pub(super) async fn a_purge_removes_one_session_whole(store: Subject) {
    let (kept, doomed) = (filled(&store, "kept").await.0.session, filled(&store, "doomed").await.0.session);
    let before = store.contents(&kept).await;
    for session in [&doomed, &doomed, &id("missing")] {
        store.purge(session).await.unwrap();
    }
    assert_eq!(store.contents(&doomed).await, Contents::default());
    assert_eq!(store.enqueue(Enqueue::new(doomed, "pending", "{}")).await.unwrap_err().kind(), ErrorKind::NotFound);
    assert_eq!(store.contents(&kept).await, before);
    assert_eq!(store.listed(List::new(ALL)).await, [kept]);
}

pub(super) async fn a_purged_session_is_never_due(store: Subject) {
    let asleep = store.released("asleep", Then::WakeAfter(SHORT)).await;
    for session in [asleep, store.create("mail").await, store.leased("leased", SHORT).await.session] {
        store.purge(&session).await.unwrap();
    }
    store.pass_time().await;
    assert_eq!(store.claim(claim(LONG)).await.unwrap(), []);
    assert_eq!(store.listed(List { active: true, ..List::new(ALL) }).await, []);
}

pub(super) async fn a_session_made_again_starts_afresh(store: Subject) {
    let (old, _) = filled(&store, "s").await;
    store.purge(&old.session).await.unwrap();
    let again = creating(&old.session, FIRST);
    let blank = SessionRow::new(old.session.clone(), again.create.as_ref().unwrap().incarnation);
    assert_eq!(store.enqueue(again).await.unwrap(), Enqueued::fresh(Seq(0)));
    assert_eq!(store.send(&old.session, "pending").await, Enqueued::fresh(Seq(0)));

    let Contents { row, records, value, .. } = store.contents(&old.session).await;
    let expected = SessionRow { pool: POOL.into(), summary: "{}".into(), reader_version: 1, mail: 2, ..blank };
    assert_eq!((row, records, value), (Some(expected.clone()), vec![], None));
    let new = store.take(&old.session, LONG).await.unwrap();
    assert_eq!(new, Lease::new(old.session, expected.incarnation, new.token, Seq(0)));
    store.commit(appending(&new, 0, 1)).await.unwrap();
}

pub(super) async fn a_purge_ends_the_lease_and_forgets_the_latest_commit(store: Subject) {
    let (lease, latest) = filled(&store, "s").await;
    store.purge(&lease.session).await.unwrap();
    for _made_again in [false, true] {
        assert_eq!(store.extend(&lease, LONG).await, Renewal::Lost);
        assert_lease_lost(store.commit(latest.clone()).await);
        assert_lease_lost(store.commit(appending(&lease, 0, 1)).await);
        assert_lease_lost(store.commit(appending(&lease, 2, 1)).await);
        store.create("s").await;
    }
}

pub(super) async fn writes_that_race_a_purge_leave_nothing(store: Subject) {
    for _ in 0..15 {
        let lease = store.leased("s", LONG).await;
        let (commit, mail) = (changing_everything(&lease, 0), Enqueue::new(lease.session.clone(), "racing", "{}"));
        let commit = store.race(async |store| store.commit(commit).await.err().map(|error| error.kind()));
        let mail = store.race(async |store| store.enqueue(mail).await.err().map(|error| error.kind()));
        store.race(async |store| store.purge(&id("s")).await.unwrap()).await;
        assert!(matches!(commit.await, None | Some(ErrorKind::LeaseLost)));
        assert!(matches!(mail.await, None | Some(ErrorKind::NotFound)));

        let Contents { records, mail, value, .. } = store.contents(&store.create("s").await).await;
        assert_eq!((records, mail.len(), value), (vec![], 1, None));
    }
}
