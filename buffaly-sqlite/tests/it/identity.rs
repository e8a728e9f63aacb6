//! A write is never acknowledged into a file that nobody will open again.

use std::fs;

use buffaly_core::{
    ErrorKind,
    store::{List, Store},
};
use buffaly_sqlite::SqliteStore;

use crate::support::*;

#[tokio::test]
async fn a_store_that_is_deleted_or_replaced_while_open_fails() {
    let changes: [fn(&Place); 3] = [
        |place| fs::remove_file(&place.path).unwrap(),
        |place| fs::remove_file(place.beside("-wal")).unwrap(),
        |place| fs::rename(&place.copy().path, &place.path).unwrap(),
    ];
    for change in changes {
        let place = Place::new();
        let store = place.open().await;
        store.enqueue(mail("s", "first")).await.unwrap();
        change(&place);
        for error in
            [store.enqueue(mail("s", "second")).await.unwrap_err(), store.list(List::new(1)).await.unwrap_err()]
        {
            assert!(
                error.kind() == ErrorKind::Corrupt && error.to_string().contains("deleted, moved or replaced"),
                "{error}"
            );
        }
    }
}

#[tokio::test]
async fn a_second_hard_link_is_refused() {
    let place = Place::new();
    let _store = place.open().await;
    fs::hard_link(&place.path, place.beside("-link")).unwrap();
    assert!(SqliteStore::open(place.beside("-link")).await.unwrap_err().to_string().contains("second hard link"));
}
