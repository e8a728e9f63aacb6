//! Named values, and the redaction of records.

use super::subject::*;
use crate::base::{Seq, TurnKey};
use crate::storage::{Bytes, Commit, Lease, MAX_ITEM_BYTES, Record};

async fn write(store: &Subject, lease: &Lease, values: &[(&str, Option<&'static str>)]) {
    let values = values.iter().map(|(name, value)| (name.to_string(), value.map(Bytes::from))).collect();
    store.commit(Commit { values, ..Commit::new(lease, Seq(0)) }).await.unwrap();
}

pub(super) async fn a_value_is_written_replaced_and_deleted(store: Subject) {
    let (lease, other) = (store.leased("s", LONG).await, store.leased("other", LONG).await);
    write(&store, &other, &[("v", Some("theirs"))]).await;
    write(&store, &lease, &[("kept", Some("kept"))]).await;
    for value in [None, Some("a long value"), Some("short"), Some(""), None] {
        write(&store, &lease, &[("v", value)]).await;
        assert_eq!(store.get(&lease.session, "v").await.unwrap(), value.map(Bytes::from));
    }
    assert_eq!(store.get(&lease.session, "kept").await.unwrap(), Some("kept".into()));
    assert_eq!(store.get(&other.session, "v").await.unwrap(), Some("theirs".into()));
}

pub(super) async fn the_values_of_a_commit_apply_in_order(store: Subject) {
    let lease = store.leased("s", LONG).await;
    let values = [("a", Some("1")), ("b", Some("1")), ("c", None), ("a", Some("2")), ("b", None), ("c", Some("2"))];
    write(&store, &lease, &values).await;
    for (name, value) in &values[3..] {
        assert_eq!(store.get(&lease.session, name).await.unwrap(), value.map(Bytes::from), "{name}");
    }
}

pub(super) async fn names_compare_as_bytes(store: Subject) {
    let lease = store.leased("s", LONG).await;
    let longest = ["n".repeat(127) + "1", "n".repeat(127) + "2"];
    let names = LOOKALIKES.into_iter().filter(|name| name.is_ascii()).map(String::from).chain(longest);
    let values: Vec<_> = names.map(|name| (name.clone(), Some(name.into()))).collect();
    store.commit(Commit { values: values.clone(), ..Commit::new(&lease, Seq(0)) }).await.unwrap();
    for (name, value) in values {
        assert_eq!(store.get(&lease.session, &name).await.unwrap(), value);
    }
}

pub(super) async fn any_bytes_come_back_up_to_the_largest_size(store: Subject) {
    let lease = store.leased("s", LONG).await;
    let every_byte: Vec<u8> = (0..=255).chain([0]).collect();
    let mut largest = every_byte.repeat(MAX_ITEM_BYTES / 256);
    largest.truncate(MAX_ITEM_BYTES);
    for value in [every_byte, largest].map(Bytes::from) {
        let values = vec![("v".into(), Some(value.clone()))];
        store.commit(Commit { values, ..Commit::new(&lease, Seq(0)) }).await.unwrap();
        assert!(store.get(&lease.session, "v").await.unwrap() == Some(value.clone()), "{} bytes changed", value.len());
    }
}

pub(super) async fn redaction_replaces_bodies_and_nothing_else(store: Subject) {
    let (lease, other) = (store.leased("s", LONG).await, store.leased("other", LONG).await);
    store.commit(appending(&other, 0, 8)).await.unwrap();
    let in_turn = |record| Record { turn: Some(TurnKey(Seq::FIRST)), ..record };
    let mut records: Vec<_> = appending(&lease, 0, 8).append.into_iter().map(in_turn).collect();
    store.commit(Commit { append: records.clone(), ..Commit::new(&lease, Seq(0)) }).await.unwrap();

    let mut redaction = Commit::new(&lease, Seq(8));
    for (record, body) in records[1..].iter_mut().zip(AWKWARD_JSON) {
        record.body = body.into();
        redaction.redact.push((record.seq, body.into()));
    }
    store.commit(redaction).await.unwrap();
    assert_eq!(store.records(&lease.session).await, records);
    assert_eq!(store.records(&other.session).await, appending(&other, 0, 8).append);
}

pub(super) async fn redaction_ignores_positions_without_a_record(store: Subject) {
    let lease = store.leased("s", LONG).await;
    store.commit(appending(&lease, 0, 2)).await.unwrap();
    let redact = [0, 3, (1 << 32) + 1, (1 << 63) + 1, u64::MAX].map(|seq| (Seq(seq), "null".into())).into();
    store.commit(Commit { redact, ..Commit::new(&lease, Seq(2)) }).await.unwrap();
    store.commit(appending(&lease, 2, 1)).await.unwrap();
    assert_eq!(store.records(&lease.session).await, appending(&lease, 0, 3).append);
}
