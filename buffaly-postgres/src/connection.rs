//! Opens and configures connections.

use std::{future::poll_fn, time::Duration};

use buffaly_core::Result;
use tokio::{sync::mpsc, task::JoinHandle, time::timeout};
use tokio_postgres::{AsyncMessage, Client, Config, Notification};
use tokio_postgres_rustls::MakeRustlsConnect;

use crate::error::{Fault, Outcome};
use crate::{schema::Schema, settings::Settings, tls};

const CONNECT_TIMEOUT: Duration = Duration::from_secs(10);
pub(crate) const REQUEST_TIMEOUT: Duration = Duration::from_secs(30);

type Hints = mpsc::Sender<Notification>;

/// All that it takes to reach the server.
#[derive(Clone)]
pub(crate) struct Connector {
    config: Config,
    tls: MakeRustlsConnect,
    pub(crate) schema: Schema,
    /// The server, the database and the schema, without the password.
    pub(crate) place: String,
    connect_timeout: Duration,
    pub(crate) request_timeout: Duration,
}

pub(crate) struct Connection {
    pub(crate) client: Client,
    driver: JoinHandle<()>,
}

impl Connector {
    /// Reads a connection string, the `PG*` variables and the files that they name. The other arguments override those.
    pub(crate) fn parse(connection: &str, schema: Option<&str>, connect_timeout: Option<Duration>) -> Result<Self> {
        let mut settings = Settings::parse(connection)?;
        let named = settings.take("schema");
        let schema = Schema::new(schema.or(named.as_deref()).unwrap_or("buffaly"))?;
        let (mode, tls) = tls::configure(&mut settings)?;
        let (mut config, server) = settings.finish()?;
        let connect_timeout = connect_timeout.or(config.get_connect_timeout().copied()).unwrap_or(CONNECT_TIMEOUT);
        config.ssl_mode(mode).connect_timeout(connect_timeout);
        let place = format!("{server} (schema {schema})");
        Ok(Self { config, tls, schema, place, connect_timeout, request_timeout: REQUEST_TIMEOUT })
    }

    /// Notifications go to `hints` while it has room, and it closes with the connection.
    pub(crate) async fn connect(&self, hints: Option<Hints>) -> Result<Connection, tokio_postgres::Error> {
        let (client, mut socket) = self.config.connect(self.tls.clone()).await?;
        let driver = tokio::spawn(async move {
            while let Some(Ok(message)) = poll_fn(|context| socket.poll_message(context)).await {
                if let (AsyncMessage::Notification(hint), Some(hints)) = (message, &hints) {
                    let _ = hints.try_send(hint);
                }
            }
        });
        Ok(Connection { client, driver })
    }

    /// Connects within the time limit, and applies the store's session settings.
    pub(crate) async fn open(&self, hints: Option<Hints>) -> Outcome<Connection> {
        let hosts = u32::try_from(self.config.get_hosts().len()).unwrap_or(u32::MAX);
        within(self.connect_timeout.saturating_mul(hosts), async {
            let connection = self.connect(hints).await?;
            connection.client.batch_execute(&self.session_settings()).await?;
            Ok(connection)
        })
        .await
    }

    /// The server gives a statement up when we do. Plans are cached, so one made while a table was small
    /// must already use its index.
    fn session_settings(&self) -> String {
        let millis = self.request_timeout.as_millis().clamp(1, i32::MAX as u128);
        format!(
            "SET default_transaction_isolation = 'read committed';
             SET statement_timeout = {millis};
             SET idle_in_transaction_session_timeout = {millis};
             SET enable_seqscan = off;
             SET jit = off"
        )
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
