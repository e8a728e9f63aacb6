//! Sessions are apart whenever their tenants or keys differ by a byte.

use super::subject::*;
use crate::base::{Seq, SessionId, SessionKey, Tenant};
use crate::storage::{Claim, Commit, Enqueue, Lease, List, Renewal};

/// Gives each session its own contents, and checks that it keeps them while those before it are purged.
async fn assert_apart(store: &Subject, sessions: Vec<SessionId>) {
    for (number, session) in sessions.iter().enumerate() {
        let (mark, first) = (number.to_string(), creating(session, FIRST));
        let sent = store.enqueue(Enqueue { body: mark.clone(), ..first }).await.unwrap();
        assert!(!sent.duplicate, "{session} was taken for another session");
    }
    for (number, session) in sessions.iter().enumerate() {
        let (mark, lease) = (number.to_string(), store.take(session, LONG).await.unwrap());
        assert_eq!(lease.session, *session);
        let (append, values) = (vec![record(1, &mark)], vec![("v".into(), Some(mark.into()))]);
        store.commit(Commit { append, values, ..Commit::new(&lease, Seq(0)) }).await.unwrap();
    }
    for (number, session) in sessions.iter().enumerate() {
        let (mark, Contents { row, records, mail, value }) = (number.to_string(), store.contents(session).await);
        assert_eq!(row.map(|row| row.session).as_ref(), Some(session));
        assert_eq!(mail.iter().map(|mail| &mail.body).collect::<Vec<_>>(), [&mark], "{session}");
        assert_eq!((records, value), (vec![record(1, &mark)], Some(mark.into())), "{session}");
        store.purge(session).await.unwrap();
    }
}

fn name(tenant: impl AsRef<str>, key: impl AsRef<str>) -> SessionId {
    SessionId::new(tenant, key).unwrap()
}

pub(super) async fn keys_that_look_alike_are_apart(store: Subject) {
    assert_apart(&store, LOOKALIKES.map(id).into()).await;
}

pub(super) async fn tenants_that_look_alike_are_apart(store: Subject) {
    assert_apart(&store, LOOKALIKES.map(|tenant| name(tenant, "s")).into()).await;
}

pub(super) async fn a_tenant_and_a_key_do_not_run_together(store: Subject) {
    let pair = |joint| [name(format!("a{joint}b"), "c"), name("a", format!("b{joint}c"))];
    assert_apart(&store, ["", "/", ":", "|", "'", "\""].into_iter().flat_map(pair).collect()).await;
}

pub(super) async fn the_longest_names_are_apart(store: Subject) {
    let longest =
        |bytes: usize| ["n".repeat(bytes - 1) + "1", "n".repeat(bytes - 1) + "2", "\u{1f9ac}".repeat(bytes / 4)];
    let with_keys = |tenant| longest(SessionKey::MAX_BYTES).map(|key| name(&tenant, key));
    assert_apart(&store, longest(Tenant::MAX_BYTES).into_iter().flat_map(with_keys).collect()).await;
}

pub(super) async fn claims_and_lists_keep_to_their_tenant(store: Subject) {
    let sessions = LOOKALIKES.map(|tenant| name(tenant, "s"));
    for session in &sessions {
        store.enqueue(creating(session, FIRST)).await.unwrap();
    }
    let contradictory = Claim { tenant: Some(Tenant::default()), session: Some(sessions[0].clone()), ..claim(LONG) };
    assert_eq!(store.claim(contradictory).await.unwrap(), []);
    for session in sessions.into_iter().rev() {
        let (tenant, only) = (Some(session.tenant.clone()), [session]);
        assert_eq!(store.listed(List { tenant: tenant.clone(), ..List::new(ALL) }).await, only);
        for expected in [&only[..], &[]] {
            let leases = store.claim(Claim { tenant: tenant.clone(), limit: 1, ..claim(LONG) }).await.unwrap();
            assert_eq!(leases.into_iter().map(|lease| lease.session).collect::<Vec<_>>(), expected);
        }
    }
}

pub(super) async fn a_lease_does_not_reach_another_tenant(store: Subject) {
    let theirs = name("other", "s");
    store.enqueue(creating(&theirs, FIRST)).await.unwrap();
    let before = store.contents(&theirs).await;
    let lease = store.leased("s", LONG).await;
    store.commit(changing_everything(&lease, 0)).await.unwrap();

    let misplaced = Lease { session: theirs.clone(), ..lease };
    assert_lease_lost(store.commit(appending(&misplaced, 0, 1)).await);
    assert_eq!(store.extend(&misplaced, LONG).await, Renewal::Lost);
    assert_eq!(store.contents(&theirs).await, before);
}
