//! The index on a real PostgreSQL, which `scripts/postgres/run.py` starts.

use buffaly_core::{
    ErrorKind,
    search::{SearchIndex, Volumes},
    store::Incarnation,
};
use buffaly_postgres::PostgresStore;
use buffaly_semdb::{PostgresIndex, SemDb};

use crate::support::{Themes, World, all, search};

/// The URL of a new schema, and a guard that drops it.
struct Schema(String);

fn url() -> String {
    std::env::var("BUFFALY_TEST_POSTGRES").expect("BUFFALY_TEST_POSTGRES must be a postgres:// URL")
}

async fn run(sql: &str) {
    let (client, connection) = tokio_postgres::connect(&url(), tokio_postgres::NoTls).await.unwrap();
    tokio::spawn(connection);
    client.batch_execute(sql).await.unwrap();
}

impl Schema {
    fn new() -> Self {
        Self(format!("search-{}", Incarnation::random()))
    }

    fn url(&self, settings: &str) -> String {
        let joiner = if url().contains('?') { '&' } else { '?' };
        format!("{}{joiner}schema={1}&application_name={1}&{settings}", url(), self.0)
    }

    /// Through the pooler, to one of its databases.
    fn pooled_url(&self, database: &str) -> String {
        let pooler = std::env::var("BUFFALY_TEST_PGBOUNCER").expect("BUFFALY_TEST_PGBOUNCER must be a postgres:// URL");
        format!("{pooler}?dbname={database}&schema={}", self.0)
    }

    fn index(&self) -> PostgresIndex {
        PostgresIndex::new(&self.url("sslmode=disable")).unwrap()
    }
}

impl Drop for Schema {
    fn drop(&mut self) {
        let sql = format!("SET lock_timeout = '5s'; DROP SCHEMA IF EXISTS \"{}\" CASCADE", self.0);
        let tokio = tokio::runtime::Builder::new_current_thread().enable_all().build().unwrap();
        let _ = std::thread::spawn(move || tokio.block_on(run(&sql))).join();
    }
}

buffaly_semdb::index_conformance!(
    #[ignore = "needs PostgreSQL with pgvector"]
    async {
        let schema = Schema::new();
        (schema.index(), schema)
    }
);

#[tokio::test]
#[ignore = "needs PostgreSQL with pgvector"]
async fn workers_share_it_beside_another_store_and_outlast_lost_connections() {
    let (world, schema) = (World::new().await, Schema::new());
    world
        .import("s", &(0..1000).map(|number| if number == 500 { "a puppy" } else { "filler" }).collect::<Vec<_>>())
        .await;
    let workers =
        [(); 3].map(|()| SemDb::builder(world.store.clone(), schema.index()).embedder(Themes::new("one")).build());
    let sessions = all();
    futures::future::try_join_all(workers.iter().map(|worker| worker.update(&sessions))).await.unwrap();
    let volume = schema.index().volumes(Volumes::default()).await.unwrap().remove(0);
    assert_eq!((volume.passages, volume.embedded), (1000, 1000));
    run(&format!(
        "SELECT pg_terminate_backend(pid, 5000) FROM pg_stat_activity WHERE application_name = '{}'",
        schema.0
    ))
    .await;
    assert_eq!(search(&workers[0], "dog").await.hits[0].text, "a puppy");
    world.runtime.purge("s").await.unwrap();
    workers[1].update(&sessions).await.unwrap();
    assert_eq!(schema.index().volumes(Volumes::default()).await.unwrap(), []);
}

#[tokio::test]
#[ignore = "needs PostgreSQL with pgvector, and its certificate"]
async fn tls_means_what_it_does_to_the_store() {
    let (schema, authority) = (Schema::new(), std::env::var("BUFFALY_TEST_POSTGRES_CA").unwrap());
    let [by_issuer, in_full] =
        ["verify-ca", "verify-full"].map(|mode| format!("sslmode={mode}&sslrootcert={authority}"));
    // The certificate names localhost.
    for (host, settings, refusal) in [
        ("127.0.0.1", "", None),
        ("127.0.0.1", "sslmode=require", None),
        ("127.0.0.1", &by_issuer, None),
        ("localhost", &in_full, None),
        ("127.0.0.1", &in_full, Some(ErrorKind::Unauthorized)),
        ("localhost", "sslrootcert=system", Some(ErrorKind::Unauthorized)),
    ] {
        let url = schema.url(settings).replace("127.0.0.1", host);
        let index = PostgresIndex::new(&url).unwrap().volumes(Volumes::default()).await.map(drop);
        let store = PostgresStore::connect(&url).await.map(drop);
        let kinds = [index, store].map(|outcome| outcome.err().map(|error| error.kind()));
        assert_eq!(kinds, [refusal; 2], "{host} {settings}");
    }
}

#[tokio::test]
#[ignore = "needs PostgreSQL with pgvector"]
async fn a_silent_first_host_is_passed_over() {
    let (schema, silent) = (Schema::new(), std::net::TcpListener::bind("127.0.0.1:0").unwrap());
    let url = schema.url("connect_timeout=2").replacen('@', &format!("@{},", silent.local_addr().unwrap()), 1);
    assert_eq!(PostgresIndex::new(&url).unwrap().volumes(Volumes::default()).await.unwrap(), []);
}

mod pooled {
    use super::*;

    buffaly_semdb::index_conformance!(
        #[ignore = "needs BUFFALY_TEST_PGBOUNCER"]
        async {
            let schema = Schema::new();
            (PostgresIndex::new(&schema.pooled_url("postgres")).unwrap(), schema)
        }
    );

    #[tokio::test]
    #[ignore = "needs BUFFALY_TEST_PGBOUNCER"]
    async fn another_application_on_the_same_server_connection_finds_it_as_it_was() {
        let (world, schema) = (World::new().await, Schema::new());
        let url = schema.pooled_url("single");
        let (other, connection) =
            tokio_postgres::connect(url.split("&schema").next().unwrap(), tokio_postgres::NoTls).await.unwrap();
        tokio::spawn(connection);
        let state = "SELECT pg_backend_pid() || concat(
                         ARRAY(SELECT name || '=' || setting FROM pg_settings WHERE source = 'session' ORDER BY 1),
                         ARRAY(SELECT name FROM pg_prepared_statements),
                         ARRAY(SELECT objid FROM pg_locks WHERE locktype = 'advisory' AND pid = pg_backend_pid()))";
        let state = async || other.query_typed_one(state, &[]).await.unwrap().get::<_, String>(0);
        let before = state().await;

        world.import("s", &["filler", "a puppy"]).await;
        let index = PostgresIndex::new(&url).unwrap();
        let history = SemDb::builder(world.store.clone(), index).embedder(Themes::new("one")).build();
        history.update(&all()).await.unwrap();
        assert_eq!(search(&history, "dog").await.hits[0].text, "a puppy");
        assert_eq!(state().await, before);
    }
}

#[test]
fn the_connection_string_may_be_pairs() {
    let index = PostgresIndex::new("host=localhost port=1 dbname=shop password=hunter2 schema=found").unwrap();
    let shown = format!("{index:?}");
    assert!(shown.contains("localhost:1/shop") && shown.contains("found") && !shown.contains("hunter2"), "{shown}");
}

#[test]
fn a_bad_url_is_refused_without_showing_its_password() {
    for rest in ["?schema=a\"b", "?sslmode=maybe", "?sslmode=require&sslrootcert=/absent", "?colour=red", ":port"] {
        let error = PostgresIndex::new(&format!("postgres://me:hunter2@localhost{rest}")).unwrap_err();
        assert!(error.kind() == ErrorKind::Invalid && !error.to_string().contains("hunter2"), "{error}");
    }
}
