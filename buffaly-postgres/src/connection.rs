//! Opens connections, and runs the store's statements under its settings.

use std::{future::poll_fn, time::Duration};

use buffaly_core::Result;
use futures::future::join3;
use tokio::{sync::mpsc, task::JoinHandle, time::timeout};
use tokio_postgres::{AsyncMessage, Client, Config, Notification, Row};
use tokio_postgres_rustls::MakeRustlsConnect;

use crate::{
    error::{Fault, Outcome},
    hosts::{Host, Hosts, Patience},
    pool::Parameters,
    pooler::Peer,
    schema::Schema,
    settings::{Destination, Settings},
    tls,
};

const CONNECT_TIMEOUT: Duration = Duration::from_secs(10);
pub(crate) const REQUEST_TIMEOUT: Duration = Duration::from_secs(30);
pub(crate) const BEGIN: &str = "BEGIN ISOLATION LEVEL READ COMMITTED";

type Hints = mpsc::Sender<Notification>;

/// All that it takes to reach the server.
#[derive(Clone)]
pub(crate) struct Connector {
    /// Everything but the host.
    config: Config,
    hosts: Hosts,
    /// Where the user says that a session is ours alone.
    listen_hosts: Option<Hosts>,
    tls: MakeRustlsConnect,
    pub(crate) schema: Schema,
    /// The server, the database and the schema, without the password.
    pub(crate) place: String,
    connect_timeout: Duration,
    pub(crate) request_timeout: Duration,
}

pub(crate) struct Connection {
    pub(crate) client: Client,
    peer: Peer,
    /// Through a pooler, what begins each statement's transaction.
    opening: Option<String>,
    driver: JoinHandle<()>,
}

impl Connector {
    /// Reads a connection string, the `PG*` variables and the files that they name. The other arguments override those.
    pub(crate) fn parse(connection: &str, schema: Option<&str>, connect_timeout: Option<Duration>) -> Result<Self> {
        let mut settings = Settings::parse(connection)?;
        let named = settings.take("schema");
        let schema = Schema::new(schema.or(named.as_deref()).unwrap_or("buffaly"))?;
        let (mode, tls) = tls::configure(&mut settings)?;
        let Destination { mut config, hosts, listen_hosts, place } = settings.finish()?;
        let connect_timeout = connect_timeout.or(config.get_connect_timeout().copied()).unwrap_or(CONNECT_TIMEOUT);
        // The time limit is kept here, which has to know when it has passed.
        config.ssl_mode(mode).connect_timeout(Duration::MAX);
        let place = format!("{place} (schema {schema})");
        Ok(Self { config, hosts, listen_hosts, tls, schema, place, connect_timeout, request_timeout: REQUEST_TIMEOUT })
    }

    /// A connection on which nothing is set.
    pub(crate) async fn connect(&self) -> Outcome<Connection> {
        self.connect_to_one_of(&self.hosts, None).await
    }

    /// A connection for the store's statements. A pooler's sessions are shared, so there the settings last for one
    /// transaction at a time.
    pub(crate) async fn open(&self) -> Outcome<Connection> {
        let mut connection = self.connect().await?;
        match connection.peer {
            Peer::Server => {
                let sql = format!("SET default_transaction_isolation = 'read committed'; {}", self.settings("SET"));
                within(self.connect_timeout, connection.script(&sql)).await?;
            }
            Peer::Pooler => connection.opening = Some(format!("{BEGIN}; {}", self.settings("SET LOCAL"))),
        }
        Ok(connection)
    }

    /// A connection that may `LISTEN`, or none if its notifications could go to a pooler's other clients.
    ///
    /// They go to `hints` while it has room, and it closes with the connection.
    pub(crate) async fn open_to_listen(&self, hints: &Hints) -> Outcome<Option<Connection>> {
        let connection = self.connect_to_one_of(self.listen_hosts.as_ref().unwrap_or(&self.hosts), Some(hints)).await?;
        Ok((connection.peer == Peer::Server || self.listen_hosts.is_some()).then_some(connection))
    }

    async fn connect_to_one_of(&self, hosts: &Hosts, hints: Option<&Hints>) -> Outcome<Connection> {
        // A request that ran out of time on its first host would never reach the second.
        let with_others_left = self.connect_timeout.min(self.request_timeout / 2);
        let patience = Patience { with_others_left, for_the_last: self.connect_timeout };
        hosts.first_to_answer(patience, |host| self.connect_to(host, hints.cloned())).await
    }

    async fn connect_to(&self, host: Host, hints: Option<Hints>) -> Outcome<Connection> {
        let mut config = self.config.clone();
        config.host(host.name).port(host.port);
        if let Some(address) = host.address {
            config.hostaddr(address);
        }
        let (client, mut socket) = config.connect(self.tls.clone()).await?;
        let driver = tokio::spawn(async move {
            while let Some(Ok(message)) = poll_fn(|context| socket.poll_message(context)).await {
                if let (AsyncMessage::Notification(hint), Some(hints)) = (message, &hints) {
                    let _ = hints.try_send(hint);
                }
            }
        });
        let mut connection = Connection { client, peer: Peer::Pooler, opening: None, driver };
        connection.peer = Peer::of(&connection.client).await?;
        // A name that is given at login would stay on a pooler's connection, for the next client that has none.
        if connection.peer == Peer::Server && config.get_application_name().is_none() {
            connection.script("SET application_name = 'buffaly'").await?;
        }
        Ok(connection)
    }

    /// The server gives a statement up when we do. Plans are cached, so one made while a table was small
    /// must already use its index.
    fn settings(&self, set: &str) -> String {
        let millis = self.request_timeout.as_millis().clamp(1, i32::MAX as u128);
        format!(
            "{set} statement_timeout = {millis}; {set} idle_in_transaction_session_timeout = {millis}; \
             {set} enable_seqscan = off; {set} jit = off"
        )
    }
}

impl Connection {
    /// Runs a statement as a transaction of its own, in one round trip. It has no name, so nothing stays prepared.
    pub(crate) async fn query(&self, sql: &str, parameters: &Parameters<'_>) -> Outcome<Vec<Row>> {
        self.run(self.client.query_typed(sql, parameters)).await
    }

    /// The same for statements without parameters or rows.
    pub(crate) async fn script(&self, sql: &str) -> Outcome<()> {
        self.run(self.client.batch_execute(sql)).await
    }

    async fn run<T>(&self, statement: impl Future<Output = Result<T, tokio_postgres::Error>>) -> Outcome<T> {
        let Some(opening) = &self.opening else { return Ok(statement.await?) };
        // The driver sends each when it is first polled, so all three leave in order and before any answer.
        let (begun, answer, committed) =
            join3(self.client.batch_execute(opening), statement, self.client.batch_execute("COMMIT")).await;
        Ok(begun.and(answer).and_then(|answer| committed.map(|()| answer))?)
    }
}

impl Drop for Connection {
    /// Left alone, the driver would wait for ever for a frozen server's answers.
    fn drop(&mut self) {
        self.driver.abort();
    }
}

pub(crate) async fn within<T>(limit: Duration, work: impl Future<Output = Outcome<T>>) -> Outcome<T> {
    timeout(limit, work).await.unwrap_or(Err(Fault::Late(limit)))
}
