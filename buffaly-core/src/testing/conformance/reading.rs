//! Records come back in order, as written, within the reader's bounds.

use super::subject::*;
use crate::base::{Seq, Timestamp, TurnKey};
use crate::storage::{Commit, MAX_ITEM_BYTES, Read, Record};

/// The positions in one page, which must be the first few of `allowed` and at least one of them.
async fn assert_page(store: &Subject, request: Read, allowed: &[u64]) {
    let page: Vec<_> = store.read(request.clone()).await.unwrap().iter().map(|record| record.seq.0).collect();
    assert!(allowed.starts_with(&page) && page.is_empty() == allowed.is_empty(), "{request:?} gave {page:?}");
}

pub(super) async fn a_missing_session_reads_as_nothing(store: Subject) {
    store.commit(changing_everything(&store.leased("other", LONG).await, 0)).await.unwrap();
    assert_eq!(store.contents(&id("missing")).await, Contents::default());
}

pub(super) async fn every_column_comes_back_and_time_orders_nothing(store: Subject) {
    let lease = store.leased("s", LONG).await;
    let at = Timestamp::from_unix_millis;
    let append = vec![
        Record::new(Seq(1), Some(TurnKey(Seq(1))), "turn.started", at(i64::MAX), "{}"),
        Record::new(Seq(2), None, "K".repeat(64), at(1_700_000_000_001), "[]"),
        Record::new(Seq(3), Some(TurnKey(Seq(1))), "a_b-c.9", at(0), "null"),
        Record::new(Seq(4), Some(TurnKey(Seq(4))), "turn.started", at(-1), "1"),
    ];
    store.commit(Commit { append: append.clone(), ..Commit::new(&lease, Seq(0)) }).await.unwrap();
    assert_eq!(store.records(&lease.session).await, append);
}

pub(super) async fn bodies_come_back_exactly(store: Subject) {
    let lease = store.leased("s", LONG).await;
    let append: Vec<_> = (1..).zip(AWKWARD_JSON).map(|(seq, body)| record(seq, body)).collect();
    store.commit(Commit { append: append.clone(), ..Commit::new(&lease, Seq(0)) }).await.unwrap();
    assert_eq!(store.records(&lease.session).await, append);
}

pub(super) async fn the_largest_body_comes_back(store: Subject) {
    let lease = store.leased("s", LONG).await;
    let append = vec![record(1, "1"), record(2, json_of_size(MAX_ITEM_BYTES)), record(3, "3")];
    store.commit(Commit { append: append.clone(), ..Commit::new(&lease, Seq(0)) }).await.unwrap();
    assert!(store.records(&lease.session).await == append, "the records changed");
}

pub(super) async fn one_commit_takes_thousands_of_changes(store: Subject) {
    let lease = store.leased("s", LONG).await;
    // More than some servers take as the parameters of one statement.
    let names = || (0..2200).map(|number| number.to_string());
    let values = names().map(|name| (name.clone(), Some(name.into()))).collect();
    let commit = Commit { values, consume: names().collect(), ..appending(&lease, 0, 2200) };
    store.commit(commit.clone()).await.unwrap();
    assert!(store.records(&lease.session).await == commit.append, "the records changed");
    assert_eq!(store.get(&lease.session, "2199").await.unwrap(), Some("2199".into()));
    assert!(store.send(&lease.session, "2199").await.duplicate);
}

pub(super) async fn a_read_starts_at_any_number(store: Subject) {
    let lease = store.leased("s", LONG).await;
    let from = |seq| Read::new(lease.session.clone(), Seq(seq), ALL);
    assert_page(&store, from(0), &[]).await;
    store.commit(appending(&lease, 0, 3)).await.unwrap();
    assert_page(&store, from(0), &[1, 2, 3]).await;
    assert_page(&store, from(2), &[2, 3]).await;
    assert_page(&store, from(3), &[3]).await;
    for seq in [4, (1 << 32) + 1, (1 << 63) - 1, 1 << 63, u64::MAX] {
        assert_page(&store, from(seq), &[]).await;
    }
}

pub(super) async fn a_read_keeps_to_its_limit(store: Subject) {
    let lease = store.leased("s", LONG).await;
    store.commit(appending(&lease, 0, 4)).await.unwrap();
    let at_most = |limit| Read::new(lease.session.clone(), Seq(2), limit);
    assert_page(&store, at_most(1), &[2]).await;
    assert_page(&store, at_most(2), &[2, 3]).await;
    assert_page(&store, Read { max_bytes: usize::MAX, ..at_most(usize::MAX) }, &[2, 3, 4]).await;
}

pub(super) async fn a_read_keeps_to_its_bytes_but_gives_the_first_record(store: Subject) {
    let lease = store.leased("s", LONG).await;
    // 32 bytes each, though 12 characters. The last would fit where an earlier one did not.
    let wide = format!("\"{}\"", "\u{4e2d}".repeat(10));
    let append = vec![record(1, &wide), record(2, &wide), record(3, &wide), record(4, "4")];
    store.commit(Commit { append, ..Commit::new(&lease, Seq(0)) }).await.unwrap();
    let within = |max_bytes| Read { max_bytes, ..Read::new(lease.session.clone(), Seq::FIRST, ALL) };
    for max_bytes in [0, 31, 32, 63] {
        assert_page(&store, within(max_bytes), &[1]).await;
    }
    for max_bytes in [64, 95] {
        assert_page(&store, within(max_bytes), &[1, 2]).await;
    }
}
