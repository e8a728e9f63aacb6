//! Servers that fail or freeze, and callers that give up.

use std::time::Duration;

use buffaly_core::{
    ErrorKind, Seq,
    store::{Commit, List, Store, Then},
};
use tokio::{
    io::copy_bidirectional,
    net::{TcpListener, TcpStream},
    sync::watch,
};

use super::support::*;

/// A port that leads to the server, and a switch after which its present connections pass nothing on.
async fn relay() -> (u16, watch::Sender<()>) {
    let (listener, freeze) = (TcpListener::bind("127.0.0.1:0").await.unwrap(), watch::Sender::new(()));
    let (port, switch) = (listener.local_addr().unwrap().port(), freeze.clone());
    tokio::spawn(async move {
        while let Ok((mut client, _)) = listener.accept().await {
            let (mut frozen, mut server) = (switch.subscribe(), TcpStream::connect(address()).await.unwrap());
            tokio::spawn(async move {
                tokio::select! {
                    biased;
                    _ = frozen.changed() => std::future::pending().await,
                    _ = copy_bidirectional(&mut client, &mut server) => {}
                }
            });
        }
    });
    (port, freeze)
}

#[tokio::test]
#[ignore = "needs BUFFALY_TEST_POSTGRES"]
async fn writes_are_synced_whatever_the_default_and_a_stronger_one_is_kept() {
    for (default, level) in [("off", "on"), ("remote_apply", "remote_apply")] {
        let place = Place::new();
        let store = place.builder(&format!("options=-csynchronous_commit%3D{default}")).connect().await.unwrap();
        place.run("CREATE TABLE @.seen (level text)").await;
        on_write(&place, "INSERT INTO @.seen VALUES (current_setting('synchronous_commit'))").await;
        store.commit(Commit::new(&leased(&store, "s").await, Seq(0))).await.unwrap();
        store.purge(&id("s")).await.unwrap();
        assert!(place.count("@.seen").await >= 4);
        assert_eq!(place.count(&format!("@.seen WHERE level <> '{level}'")).await, 0);
    }
}

#[tokio::test]
#[ignore = "needs BUFFALY_TEST_POSTGRES"]
async fn the_servers_errors_have_the_kinds_of_the_contract() {
    let (store, place) = fresh().await;
    for (condition, kind) in [
        ("disk_full", ErrorKind::StorageFull),
        ("data_corrupted", ErrorKind::Corrupt),
        ("deadlock_detected", ErrorKind::Unavailable),
        ("read_only_sql_transaction", ErrorKind::Unavailable),
    ] {
        on_write(&place, &format!("RAISE {condition}")).await;
        assert_eq!(store.enqueue(mail("s", "k")).await.unwrap_err().kind(), kind, "{condition}");
        assert_eq!(store.list(List::new(1)).await.unwrap(), []);
    }
}

#[tokio::test]
#[ignore = "needs BUFFALY_TEST_POSTGRES"]
async fn a_frozen_server_is_unavailable_and_the_next_request_connects_anew() {
    let ((_, place), (port, freeze)) = (fresh().await, relay().await);
    let builder = place.builder(&format!("host=127.0.0.1&port={port}")).pool_size(1);
    let store = builder.request_timeout(Duration::from_secs(3)).connect().await.unwrap();
    freeze.send_replace(());
    assert_eq!(store.enqueue(mail("s", "k")).await.unwrap_err().kind(), ErrorKind::Unavailable);
    assert!(!store.enqueue(mail("s", "k")).await.unwrap().duplicate);
}

#[tokio::test]
#[ignore = "needs BUFFALY_TEST_POSTGRES"]
async fn a_commit_whose_connection_is_cut_is_unavailable_and_can_be_retried() {
    let (store, place) = fresh().await;
    let commit = Commit::new(&leased(&store, "s").await, Seq(0));
    let blocker = place.run("BEGIN; SELECT FROM @.sessions FOR UPDATE").await;
    let cut = async {
        place.until_connections(1, "wait_event_type = 'Lock'").await;
        place.disconnect().await;
    };
    assert_eq!(tokio::join!(store.commit(commit.clone()), cut).0.unwrap_err().kind(), ErrorKind::Unavailable);
    drop(blocker);
    store.commit(commit).await.unwrap();
}

#[tokio::test]
#[ignore = "needs BUFFALY_TEST_POSTGRES"]
async fn a_dropped_commit_leaves_no_transaction_open_and_costs_no_connection() {
    let place = Place::new();
    let store = place.builder("").pool_size(1).connect().await.unwrap();
    let mut commit = Commit::new(&leased(&store, "s").await, Seq(0));
    commit.then = Then::Release;
    place.run("CREATE TABLE @.before AS SELECT pid FROM pg_stat_activity WHERE application_name = '@'").await;
    let blocker = place.run("BEGIN; SELECT FROM @.sessions FOR UPDATE").await;
    tokio::select! {
        outcome = store.commit(commit) => panic!("the commit did not wait: {outcome:?}"),
        () = place.until_connections(1, "wait_event_type = 'Lock'") => drop(blocker),
    }
    assert_eq!(store.claim(claim(1)).await.unwrap().len(), 1);
    place.until_connections(1, "state = 'idle' AND pid IN (TABLE @.before)").await;
    drop(store);
    place.until_connections(0, "true").await;
}
