//! The settings of a store, and its first connection.

use std::{fmt, time::Duration};

use buffaly_core::{Error, ErrorKind, Result};

use crate::connection::{Connector, REQUEST_TIMEOUT, within};
use crate::{Pool, PostgresStore};

/// Configures a [`PostgresStore`]. What is set here overrides the connection string.
#[derive(Clone)]
#[must_use]
pub struct PostgresStoreBuilder {
    connection: String,
    schema: Option<String>,
    pool_size: usize,
    connect_timeout: Option<Duration>,
    request_timeout: Duration,
}

impl PostgresStoreBuilder {
    pub(crate) fn new(connection: &str) -> Self {
        let request_timeout = REQUEST_TIMEOUT;
        Self { connection: connection.into(), schema: None, pool_size: 8, connect_timeout: None, request_timeout }
    }

    /// The schema that holds the tables: up to 63 ASCII letters, digits, `_` and `-`. The default is `buffaly`.
    pub fn schema(mut self, name: impl Into<String>) -> Self {
        self.schema = Some(name.into());
        self
    }

    /// The most connections that requests use; 8 by default. Each stream of changes has one more.
    pub fn pool_size(mut self, connections: usize) -> Self {
        self.pool_size = connections;
        self
    }

    /// How long connecting may take for each address of each host, TLS and login included; 10 seconds by default.
    ///
    /// While other addresses are left to try, one gets at most half of the request timeout.
    pub fn connect_timeout(mut self, limit: Duration) -> Self {
        self.connect_timeout = Some(limit);
        self
    }

    /// How long a request or a migration may take, waiting for a connection included; 30 seconds by default.
    pub fn request_timeout(mut self, limit: Duration) -> Self {
        self.request_timeout = limit;
        self
    }

    /// Connects, with the effects and errors of [`PostgresStore::connect`].
    pub async fn connect(self) -> Result<PostgresStore> {
        if self.pool_size == 0 || self.request_timeout.is_zero() || self.connect_timeout == Some(Duration::ZERO) {
            return Err(Error::new(
                ErrorKind::Invalid,
                "the PostgreSQL store's pool size and timeouts must be above 0",
            ));
        }
        let mut connector = Connector::parse(&self.connection, self.schema.as_deref(), self.connect_timeout)?;
        connector.request_timeout = self.request_timeout;

        let first = connector.open().await.map_err(|fault| fault.explain("connect to", &connector.place))?;
        let prepared = within(self.request_timeout, connector.schema.prepare(&first)).await;
        prepared.map_err(|fault| fault.explain("set up", &connector.place))?;
        Ok(PostgresStore::new(Pool::with_idle(connector, self.pool_size, vec![first])))
    }
}

impl fmt::Debug for PostgresStoreBuilder {
    /// Leaves out the connection string, which may hold a password.
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("PostgresStoreBuilder")
            .field("schema", &self.schema)
            .field("pool_size", &self.pool_size)
            .field("connect_timeout", &self.connect_timeout)
            .field("request_timeout", &self.request_timeout)
            .finish_non_exhaustive()
    }
}
