//! Through PgBouncer in transaction mode. `BUFFALY_TEST_PGBOUNCER` leads to the server of the other tests, and its
//! database `single` does so over one connection, which all of its clients share.

use std::env;

use buffaly_core::{
    ErrorKind, Relay, Seq,
    store::{Commit, List, Store, Then},
};
use buffaly_postgres::{PostgresStore, PostgresStoreBuilder};
use futures::{StreamExt, future::try_join_all};
use tokio::{
    io::{AsyncReadExt, AsyncWriteExt, copy},
    net::{TcpListener, TcpStream},
};
use tokio_postgres::{Config, NoTls};

use super::support::*;

fn pooler() -> String {
    env::var("BUFFALY_TEST_PGBOUNCER").expect("BUFFALY_TEST_PGBOUNCER must be a postgres:// URL without settings")
}

fn builder(place: &Place, settings: &str) -> PostgresStoreBuilder {
    PostgresStore::builder(&format!("{}?schema={1}&application_name={1}&{settings}", pooler(), place.0))
}

async fn pooled(settings: &str) -> (PostgresStore, Place) {
    let place = Place::new();
    (builder(&place, settings).connect().await.unwrap(), place)
}

buffaly_core::store_conformance!(
    #[ignore = "needs BUFFALY_TEST_PGBOUNCER"]
    crate::postgres::pooled::pooled("")
);

#[tokio::test]
#[ignore = "needs BUFFALY_TEST_PGBOUNCER"]
async fn another_application_on_the_same_server_connection_finds_it_as_it_was() {
    let (other, connection) = tokio_postgres::connect(&format!("{}?dbname=single", pooler()), NoTls).await.unwrap();
    tokio::spawn(connection);
    let state = "SELECT pg_backend_pid() || concat(
                     ARRAY(SELECT name || '=' || setting FROM pg_settings WHERE source = 'session' ORDER BY 1),
                     ARRAY(SELECT pg_listening_channels()),
                     ARRAY(SELECT name FROM pg_prepared_statements),
                     ARRAY(SELECT objid FROM pg_locks WHERE locktype = 'advisory' AND pid = pg_backend_pid()))";
    let state = async || other.query_typed_one(state, &[]).await.unwrap().get::<_, String>(0);
    let before = state().await;

    let place = Place::new();
    let store = PostgresStore::connect(&format!("{}?dbname=single&schema={}", pooler(), place.0)).await.unwrap();
    store.commit(Commit::new(&leased(&store, "s").await, Seq(0))).await.unwrap();
    assert_eq!(store.changes().unwrap().next().await, None);
    assert_eq!(store.relay().await.unwrap().subscribe().next().await, None);
    assert_eq!(state().await, before);
}

#[tokio::test]
#[ignore = "needs BUFFALY_TEST_PGBOUNCER"]
async fn a_write_that_fails_in_its_statement_or_only_as_it_commits_is_an_error_and_is_not_made() {
    let (store, place) = pooled("").await;
    on_write(&place, "RAISE disk_full").await;
    assert_eq!(store.enqueue(mail("s", "k")).await.unwrap_err().kind(), ErrorKind::StorageFull);
    place.run("UPDATE @.buffaly_version SET version = 1000").await;
    assert_eq!(store.enqueue(mail("s", "k")).await.unwrap_err().kind(), ErrorKind::Incompatible);
    assert_eq!(store.list(List::new(1)).await.unwrap(), []);
}

#[tokio::test]
#[ignore = "needs BUFFALY_TEST_PGBOUNCER"]
async fn each_write_has_the_settings_that_it_has_without_a_pooler() {
    let (store, place) = pooled("").await;
    place.run("CREATE TABLE @.seen (settings text)").await;
    let probe = "INSERT INTO @.seen SELECT string_agg(setting, ' ' ORDER BY name) FROM pg_settings WHERE name IN (
                     'enable_seqscan', 'idle_in_transaction_session_timeout', 'jit', 'statement_timeout',
                     'synchronous_commit', 'transaction_isolation')";
    on_write(&place, probe).await;
    for store in [store, place.open().await] {
        store.commit(Commit::new(&leased(&store, "s").await, Seq(0))).await.unwrap();
        store.purge(&id("s")).await.unwrap();
    }
    assert!(place.count("@.seen").await >= 8);
    assert_eq!(place.count("@.seen WHERE settings <> 'off 30000 off 30000 on read committed'").await, 0);
}

#[tokio::test]
#[ignore = "needs BUFFALY_TEST_PGBOUNCER"]
async fn a_request_is_sent_whole_before_any_answer() {
    let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let settings = format!("host=127.0.0.1&port={}&sslmode=disable", listener.local_addr().unwrap().port());
    let port = pooler().parse::<Config>().unwrap().get_ports()[0];
    // Holds each transaction back until its end has come, so a second round trip would never finish.
    let gate = tokio::spawn(async move {
        let (mut client, mut server) =
            (listener.accept().await.unwrap().0, TcpStream::connect(("127.0.0.1", port)).await.unwrap());
        let ((mut requests, mut to_client), (mut answers, mut to_server)) = (client.split(), server.split());
        let (mut held, mut transactions) = (Vec::with_capacity(1 << 16), 0);
        let forward = async {
            while requests.read_buf(&mut held).await.unwrap() > 0 {
                let is_transaction = String::from_utf8_lossy(&held).contains("BEGIN ISOLATION");
                if !is_transaction || held.ends_with(b"COMMIT\0") {
                    transactions += usize::from(is_transaction);
                    to_server.write_all(&held).await.unwrap();
                    held.clear();
                }
            }
        };
        tokio::select! {
            () = forward => {}
            _ = copy(&mut answers, &mut to_client) => {}
        }
        transactions
    });
    let (_, place) = fresh().await;
    let store = builder(&place, &settings).pool_size(1).connect().await.unwrap();
    store.commit(Commit::new(&leased(&store, "s").await, Seq(0))).await.unwrap();
    drop(store);
    assert_eq!(gate.await.unwrap(), 6, "three to check the schema, and one for each request");
}

#[tokio::test]
#[ignore = "needs BUFFALY_TEST_PGBOUNCER"]
async fn hints_and_streamed_text_come_from_where_the_string_says_to_listen() {
    let (host, port) = address();
    let settings = format!("listen_host={host}&listen_port={port}");
    let (store, place) = pooled(&settings).await;
    let mut changes = store.changes().unwrap();
    until_listening(&place, &mut changes).await;
    store.enqueue(mail("s", "k")).await.unwrap();
    assert_eq!(changes.next().await, Some(id("s")));

    let (store, place) = pooled(&settings).await;
    let relay = store.relay().await.unwrap();
    let mut packets = relay.subscribe();
    until_listening(&place, &mut packets).await;
    relay.publish("text".into());
    assert_eq!(packets.next().await.as_deref(), Some("text"));
}

#[tokio::test]
#[ignore = "needs BUFFALY_TEST_PGBOUNCER"]
async fn ten_stores_that_start_at_once_share_one_schema() {
    let place = Place::new();
    try_join_all((0..10).map(|_| builder(&place, "").connect())).await.unwrap();
    assert_eq!(place.count("@.buffaly_version").await, 1);
}

#[tokio::test]
#[ignore = "needs BUFFALY_TEST_PGBOUNCER"]
async fn a_dropped_commit_is_made_and_its_connection_serves_the_next_request() {
    let place = Place::new();
    let store = builder(&place, "").pool_size(1).connect().await.unwrap();
    let mut commit = Commit::new(&leased(&store, "s").await, Seq(0));
    commit.then = Then::Release;
    let blocker = place.run("BEGIN; SELECT FROM @.sessions FOR UPDATE").await;
    tokio::select! {
        outcome = store.commit(commit) => panic!("the commit did not wait: {outcome:?}"),
        () = place.until_connections(1, "wait_event_type = 'Lock'") => drop(blocker),
    }
    assert_eq!(store.claim(claim(1)).await.unwrap().len(), 1);
}

#[tokio::test]
#[ignore = "needs BUFFALY_TEST_PGBOUNCER"]
async fn the_poolers_own_refusals_are_not_taken_for_an_outage() {
    let place = Place::new();
    for (settings, kind) in [
        ("password=wrong", ErrorKind::Unauthorized),
        ("user=stranger", ErrorKind::Unauthorized),
        ("dbname=missing", ErrorKind::Invalid),
        ("options=-cwork_mem%3D8MB", ErrorKind::Invalid),
    ] {
        let error = builder(&place, settings).connect().await.unwrap_err();
        assert_eq!(error.kind(), kind, "{settings}: {error}");
    }
}

/// The pooler's certificate is of X.509 version 1.
#[tokio::test]
#[ignore = "needs BUFFALY_TEST_PGBOUNCER"]
async fn tls_can_be_required() {
    let (store, _place) = pooled("sslmode=require").await;
    assert_eq!(store.list(List::new(1)).await.unwrap(), []);
}
