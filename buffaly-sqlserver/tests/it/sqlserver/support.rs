//! A schema for each test, and a connection that goes round the store.

use std::time::Duration;

use buffaly_core::{
    Seq, SessionId, Timestamp,
    store::{Claim, Commit, CommitId, Enqueue, Lease, NewSession, Record, Store},
};
use buffaly_sqlserver::{SqlServerStore, SqlServerStoreBuilder};
use tiberius::{Client, Config};
use tokio::{
    io::AsyncReadExt,
    net::{TcpListener, TcpStream},
};
use tokio_util::compat::{Compat, TokioAsyncReadCompatExt};

pub(super) fn server() -> String {
    std::env::var("BUFFALY_TEST_SQLSERVER").expect("set BUFFALY_TEST_SQLSERVER to an ADO.NET connection string")
}

/// A schema's name. The schema is dropped with it.
pub(super) struct Schema(pub(super) String);

impl Schema {
    pub(super) fn new() -> Self {
        Self(format!("test_{}", &CommitId::random().to_string()[24..]))
    }

    pub(super) fn builder(&self) -> SqlServerStoreBuilder {
        let patience = Duration::from_secs(120);
        SqlServerStore::builder(&server()).schema(&self.0).connect_timeout(patience).request_timeout(patience)
    }

    pub(super) async fn store(&self) -> SqlServerStore {
        self.builder().connect().await.unwrap()
    }
}

impl Drop for Schema {
    fn drop(&mut self) {
        let tables =
            ["charges", "charge_sums", "entries", "inbox", "mail_keys", "session_values", "sessions", "migrations"];
        let mut sql = format!("DROP VIEW IF EXISTS {}.timeline;", self.0);
        sql += &tables.map(|table| format!("DROP TABLE IF EXISTS {}.{table};", self.0)).concat();
        sql += &format!("DROP SCHEMA IF EXISTS {};", self.0);
        // A runtime cannot be entered from within another.
        let cleaner = std::thread::spawn(move || {
            let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build().unwrap();
            runtime.block_on(async { Admin::connect().await.run(&sql).await });
        });
        assert!(cleaner.join().is_ok() || std::thread::panicking(), "schema {} was not dropped", self.0);
    }
}

/// The bare driver, which has no TLS in this build.
pub(super) struct Admin(Client<Compat<TcpStream>>);

impl Admin {
    pub(super) async fn connect() -> Self {
        let config = Config::from_ado_string(&format!("{};Encrypt=DANGER_PLAINTEXT", server())).unwrap();
        let tcp = TcpStream::connect(config.get_addr()).await.unwrap();
        Self(Client::connect(config, tcp.compat()).await.unwrap())
    }

    /// Gives the number of rows selected.
    pub(super) async fn run(&mut self, sql: &str) -> usize {
        self.0.simple_query(sql).await.unwrap().into_results().await.unwrap().iter().map(Vec::len).sum()
    }

    /// The server's number for this connection.
    pub(super) async fn process(&mut self) -> i32 {
        let row = self.0.simple_query("SELECT CAST(@@SPID AS int)").await.unwrap().into_row().await.unwrap();
        row.unwrap().get(0).unwrap()
    }

    /// Drops the user and the login that have the name of a schema, and their rights on it.
    pub(super) async fn drop_user(&mut self, name: &str) {
        self.run(&format!("REVOKE SELECT, INSERT, UPDATE, DELETE ON SCHEMA::{name} FROM {name}")).await;
        self.run(&format!("DROP USER {name}")).await;
        // The server refuses this until it has seen the store's connection close.
        let dropped = async { while !self.try_run(&format!("DROP LOGIN {name}")).await {} };
        tokio::time::timeout(Duration::from_secs(60), dropped).await.expect("the login was not dropped");
    }

    pub(super) async fn try_run(&mut self, sql: &str) -> bool {
        async { self.0.simple_query(sql).await?.into_results().await }.await.is_ok()
    }
}

pub(super) async fn listen() -> (TcpListener, u16) {
    let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let port = listener.local_addr().unwrap().port();
    (listener, port)
}

pub(super) async fn packet(socket: &mut TcpStream) -> Option<Vec<u8>> {
    let mut header = [0; 8];
    socket.read_exact(&mut header).await.ok()?;
    let mut content = vec![0; usize::from(u16::from_be_bytes([header[2], header[3]])) - 8];
    socket.read_exact(&mut content).await.ok().map(|_| content)
}

pub(super) fn id(key: &str) -> SessionId {
    key.try_into().unwrap()
}

pub(super) fn creating(key: &str) -> Enqueue {
    let mut request = Enqueue::new(id(key), "first", "{}");
    request.create = Some(NewSession::new("", "{}"));
    request
}

pub(super) fn claim() -> Claim {
    Claim::new(vec![String::new()], Duration::from_secs(3600), 1000)
}

pub(super) async fn leased(store: &SqlServerStore, key: &str) -> Lease {
    store.enqueue(creating(key)).await.unwrap();
    store.claim(claim()).await.unwrap().pop().unwrap()
}

pub(super) fn appending(lease: &Lease, head: u64, count: u64) -> Commit {
    let record = |seq| Record::new(Seq(seq), None, "note", Timestamp::from_unix_millis(0), seq.to_string());
    let mut commit = Commit::new(lease, Seq(head));
    commit.append = (head + 1..=head + count).map(record).collect();
    commit
}
