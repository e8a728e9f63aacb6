//! Rows tell the truth, in byte order and in pages.

use super::subject::*;
use crate::base::{Seq, SessionId, Tenant};
use crate::storage::{Commit, Enqueue, List, NewSession, SessionRow, Then};

pub(super) async fn a_row_follows_its_session(store: Subject) {
    assert_eq!(store.list(List::new(ALL)).await.unwrap(), []);
    let (session, new) = (id("s"), NewSession::new(POOL, "\"new\""));
    let mut row = SessionRow::new(session.clone(), new.incarnation);
    store.enqueue(Enqueue { create: Some(new), ..creating(&session, FIRST) }).await.unwrap();
    row = SessionRow { pool: POOL.into(), summary: "\"new\"".into(), reader_version: 1, mail: 1, ..row };
    assert_eq!(store.list(List::new(ALL)).await.unwrap(), [row.clone()]);

    let lease = store.take(&session, LONG).await.unwrap();
    store.send(&session, "second").await;
    store.commit(appending(&lease, 0, 2)).await.unwrap();
    row = SessionRow { leased: true, mail: 2, head: Seq(2), ..row };
    assert_eq!(store.row(&session).await, row);

    let consume = vec![FIRST.into()];
    store.commit(Commit { consume, then: Then::WakeAfter(LONG), ..Commit::new(&lease, Seq(2)) }).await.unwrap();
    assert_eq!(store.row(&session).await, SessionRow { leased: false, mail: 1, ..row });
}

pub(super) async fn summaries_come_back_exactly(store: Subject) {
    let lease = store.leased("s", LONG).await;
    for (number, summary) in AWKWARD_JSON.map(String::from).into_iter().chain([json_of_size(20_000)]).enumerate() {
        let (created, create) = (id(&number.to_string()), Some(NewSession::new(POOL, &summary)));
        store.enqueue(Enqueue { create, ..creating(&created, FIRST) }).await.unwrap();
        assert_eq!(store.row(&created).await.summary, summary);
        store.commit(Commit { summary: Some(summary.clone()), ..Commit::new(&lease, Seq(0)) }).await.unwrap();
        assert_eq!(store.row(&lease.session).await.summary, summary);
    }
}

pub(super) async fn the_reader_version_only_rises(store: Subject) {
    let lease = store.leased("s", LONG).await;
    for (step, (by_mail, by_commit, expected)) in [(3, 2, 3), (2, 5, 5), (1, 1, 5)].into_iter().enumerate() {
        let mail = Enqueue::new(lease.session.clone(), step.to_string(), "{}");
        store.enqueue(Enqueue { reader_version: by_mail, ..mail }).await.unwrap();
        store.commit(Commit { reader_version: by_commit, ..Commit::new(&lease, Seq(0)) }).await.unwrap();
        assert_eq!(store.row(&lease.session).await.reader_version, expected);
    }
}

pub(super) async fn pages_go_by_tenant_and_then_key_as_bytes(store: Subject) {
    let mut sessions = Vec::new();
    // In UTF-16, the astral key would sort before the full-width one.
    for key in ["\u{1f9ac}", "\u{ff41}", "a ", "a", "B", "10", "9"] {
        for tenant in ["a b", "a", "B"] {
            let session = SessionId::new(tenant, key).unwrap();
            store.enqueue(creating(&session, FIRST)).await.unwrap();
            sessions.push(session);
        }
    }
    sessions.sort();
    for active in [false, true] {
        assert_eq!(store.listed(List { active, ..List::new(usize::MAX) }).await, sessions);
        assert_eq!(store.listed(List { active, ..List::new(0) }).await, []);
        let mut after = None;
        for page in sessions.chunks(4).chain([&[][..]]) {
            assert_eq!(store.listed(List { active, after, ..List::new(4) }).await, page);
            after = page.last().cloned();
        }
    }
}

pub(super) async fn a_row_must_pass_every_filter(store: Subject) {
    let name = |tenant, key| SessionId::new(tenant, key).unwrap();
    let (idle, due) = (store.released("k", Then::Release).await, store.create("m").await);
    let sessions = [name("a", "z"), idle.clone(), due.clone(), name("z", "a")];
    for session in [&sessions[0], &sessions[3]] {
        store.enqueue(creating(session, FIRST)).await.unwrap();
    }
    let afters = [None, Some(name("b", "zz")), Some(idle.clone()), Some(id("l")), Some(name("e", "0"))];
    let names = [None, Some(idle.clone()), Some(due), Some(id("missing"))];
    for (after, session) in afters.iter().flat_map(|after| names.iter().map(move |session| (after, session))) {
        for tenant in [None, Some(Tenant::default()), Some(Tenant::new("z").unwrap())] {
            for (active, limit) in [(false, ALL), (true, ALL), (true, 1)] {
                let request =
                    List { limit, after: after.clone(), tenant: tenant.clone(), session: session.clone(), active };
                let passing = sessions.iter().filter(|candidate| {
                    after.as_ref().is_none_or(|after| *candidate > after)
                        && tenant.as_ref().is_none_or(|tenant| candidate.tenant == *tenant)
                        && session.as_ref().is_none_or(|session| *candidate == session)
                        && !(active && **candidate == idle)
                });
                let expected: Vec<_> = passing.take(limit).cloned().collect();
                assert_eq!(store.listed(request.clone()).await, expected, "{request:?}");
            }
        }
    }
}

pub(super) async fn active_means_due_or_leased(store: Subject) {
    store.released("asleep", Then::WakeAfter(LONG)).await;
    store.released("idle", Then::Release).await;
    store.released("woken", Then::WakeAfter(SHORT)).await;
    store.leased("leased", LONG).await;
    store.expired("expired").await;
    let create = Some(NewSession::new("another pool", "{}"));
    store.enqueue(Enqueue { create, reader_version: 9, ..creating(&id("mail"), FIRST) }).await.unwrap();
    store.pass_time().await;

    let rows = store.list(List { active: true, ..List::new(ALL) }).await.unwrap();
    let rows: Vec<_> = rows.iter().map(|row| (row.session.key.as_str(), row.leased)).collect();
    assert_eq!(rows, [("expired", false), ("leased", true), ("mail", false), ("woken", false)]);
    for (key, count) in [("asleep", 0), ("idle", 0), ("expired", 1), ("leased", 1), ("mail", 1), ("woken", 1)] {
        assert_eq!(store.listed(List { active: true, ..List::one(id(key)) }).await.len(), count, "{key}");
    }
}
