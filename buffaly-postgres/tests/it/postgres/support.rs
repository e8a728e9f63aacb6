//! A schema for each test, and short ways to fill it and look at it.

use std::{env, fmt::Debug, thread, time::Duration};

use buffaly_core::{
    SessionId,
    store::{Claim, Enqueue, Incarnation, Lease, NewSession, Store},
};
use buffaly_postgres::{PostgresStore, PostgresStoreBuilder};
use futures::{Stream, StreamExt};
use tokio::time::{sleep, timeout};
use tokio_postgres::{Client, Config, NoTls, config::Host};

pub(super) const LONG: Duration = Duration::from_secs(3600);

/// The URL of a superuser, on a server that takes TCP connections without TLS too.
pub(super) fn url() -> String {
    env::var("BUFFALY_TEST_POSTGRES").expect("BUFFALY_TEST_POSTGRES must be a postgres:// URL")
}

/// That URL with some settings added or replaced.
pub(super) fn url_with(settings: &str) -> String {
    let url = url();
    format!("{url}{}{settings}", if url.contains('?') { '&' } else { '?' })
}

pub(super) fn address() -> (String, u16) {
    let config: Config = url().parse().unwrap();
    let Host::Tcp(host) = &config.get_hosts()[0] else { panic!("the tests need a TCP address") };
    (host.clone(), config.get_ports().first().copied().unwrap_or(5432))
}

pub(super) async fn admin() -> Client {
    let (client, connection) = tokio_postgres::connect(&url(), NoTls).await.unwrap();
    tokio::spawn(connection);
    client
}

/// A name for a schema, a role, a database and an application. What bears it is dropped with it.
pub(super) struct Place(pub(super) String);

impl Place {
    pub(super) fn new() -> Self {
        Self(format!("test_{}", Incarnation::random().to_string().replace('-', "")))
    }

    pub(super) fn builder(&self, settings: &str) -> PostgresStoreBuilder {
        PostgresStore::builder(&url_with(&format!("schema={0}&application_name={0}&{settings}", self.0)))
    }

    pub(super) async fn open(&self) -> PostgresStore {
        self.builder("").connect().await.unwrap()
    }

    /// Runs statements in which `@` is the name, and gives their connection.
    pub(super) async fn run(&self, sql: &str) -> Client {
        let admin = admin().await;
        admin.batch_execute(&sql.replace('@', &self.0)).await.unwrap();
        admin
    }

    pub(super) async fn count(&self, from: &str) -> i64 {
        let sql = format!("SELECT count(*) FROM {from}").replace('@', &self.0);
        admin().await.query_one(&sql, &[]).await.unwrap().get(0)
    }

    pub(super) async fn disconnect(&self) {
        self.run("SELECT pg_terminate_backend(pid, 30000) FROM pg_stat_activity WHERE application_name = '@'").await;
    }

    /// Waits until exactly this many of the store's connections meet a condition.
    pub(super) async fn until_connections(&self, count: i64, condition: &str) {
        let from = format!("pg_stat_activity WHERE application_name = '@' AND {condition}");
        eventually(async || self.count(&from).await == count).await;
    }
}

impl Drop for Place {
    /// Runs on a thread of its own, since the test's runtime cannot be entered again.
    fn drop(&mut self) {
        let clean = async {
            let admin = admin().await;
            for sql in ["DROP SCHEMA IF EXISTS @ CASCADE", "DROP DATABASE IF EXISTS @ (FORCE)", "DROP ROLE IF EXISTS @"]
            {
                admin.batch_execute(&sql.replace('@', &self.0)).await.unwrap();
            }
        };
        let runtime = || tokio::runtime::Builder::new_current_thread().enable_all().build().unwrap();
        let work = async { timeout(Duration::from_secs(30), clean).await };
        let _ = thread::scope(|scope| scope.spawn(|| runtime().block_on(work)).join());
    }
}

pub(super) async fn fresh() -> (PostgresStore, Place) {
    let place = Place::new();
    (place.open().await, place)
}

/// Runs a statement of PL/pgSQL whenever a session's row is written.
pub(super) async fn on_write(place: &Place, statement: &str) {
    let sql = format!(
        "CREATE OR REPLACE FUNCTION @.probe() RETURNS trigger LANGUAGE plpgsql
         AS $$ BEGIN {statement}; RETURN NULL; END $$;
         DROP TRIGGER IF EXISTS probe ON @.sessions;
         CREATE CONSTRAINT TRIGGER probe AFTER INSERT OR UPDATE OR DELETE ON @.sessions INITIALLY DEFERRED
         FOR EACH ROW EXECUTE FUNCTION @.probe()"
    );
    place.run(&sql).await;
}

pub(super) async fn until_listening<T: Debug>(place: &Place, stream: &mut (impl Stream<Item = T> + Unpin)) {
    tokio::select! {
        item = stream.next() => panic!("nothing was sent, yet there came {item:?}"),
        () = place.until_connections(1, "query LIKE 'LISTEN%' AND state = 'idle'") => {}
    }
}

pub(super) async fn eventually(mut holds: impl AsyncFnMut() -> bool) {
    let wait = async {
        while !holds().await {
            sleep(Duration::from_millis(20)).await;
        }
    };
    timeout(Duration::from_secs(60), wait).await.expect("it never happened");
}

pub(super) fn id(key: &str) -> SessionId {
    SessionId::new("default", key).unwrap()
}

pub(super) fn mail(session: &str, key: &str) -> Enqueue {
    let mut request = Enqueue::new(id(session), key, "{}");
    request.create = Some(NewSession::new("", "{}"));
    request
}

pub(super) fn claim(limit: usize) -> Claim {
    Claim::new(vec![String::new()], LONG, limit)
}

pub(super) async fn leased(store: &PostgresStore, session: &str) -> Lease {
    store.enqueue(mail(session, "first")).await.unwrap();
    store.claim(claim(1)).await.unwrap().pop().unwrap()
}
