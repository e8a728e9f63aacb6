//! Lends connections, first come, first served.

use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use buffaly_core::{Error, Result};
use futures::future::BoxFuture;
use tokio::{
    runtime::Handle,
    sync::{OwnedSemaphorePermit, Semaphore},
    time::timeout,
};
use tokio_postgres::{
    Client, Row,
    types::{ToSql, Type},
};

use crate::{
    connection::{BEGIN, Connection, Connector, within},
    error::{Fault, Outcome},
};

pub(crate) type Parameters<'a> = [(&'a (dyn ToSql + Sync), Type)];

/// Connections of `tokio-postgres` for tables other than the store's, such as those of a search index.
pub struct Pool {
    pub(crate) connector: Connector,
    permits: Arc<Semaphore>,
    idle: Mutex<Vec<Connection>>,
}

impl Pool {
    /// A pool that opens up to `size` connections, at least one, as they are needed. The string means what it does to
    /// [the store](crate::PostgresStore::connect).
    pub fn new(connection: &str, size: usize) -> Result<Self> {
        Ok(Self::with_idle(Connector::parse(connection, None, None)?, size, Vec::new()))
    }

    pub(crate) fn with_idle(connector: Connector, size: usize, idle: Vec<Connection>) -> Self {
        let permits = Arc::new(Semaphore::new(size.clamp(1, Semaphore::MAX_PERMITS)));
        Self { connector, permits, idle: Mutex::new(idle) }
    }

    /// The schema that the string names. It is safe inside any SQL quotes.
    pub fn schema(&self) -> &str {
        self.connector.schema.name()
    }

    /// The server, the database and the schema, for messages. It has no password.
    pub fn place(&self) -> &str {
        &self.connector.place
    }

    /// Runs `work` as one transaction, with no time limit. A new connection first runs `prepare` as another. Each begins
    /// with the statements of `opening`, in the round trip of its `BEGIN`.
    ///
    /// A pooler may give the server's connection to another application afterwards, so nothing may outlast the
    /// transaction: use `SET LOCAL`, a transaction's advisory locks, and the unnamed statements of `query_typed`.
    ///
    /// If either fails or the future is dropped, the connection closes, which rolls its transaction back.
    pub async fn transact<T, E: From<tokio_postgres::Error> + From<Error>>(
        &self,
        opening: &str,
        prepare: impl FnOnce(&Client) -> BoxFuture<'_, Result<(), E>>,
        work: impl FnOnce(&Client) -> BoxFuture<'_, Result<T, E>>,
    ) -> Result<T, E> {
        let _permit = self.permits.acquire().await;
        let begin = format!("{BEGIN}; {opening}");
        let connection = loop {
            let Some(idle) = self.take_idle() else {
                let new = self.connector.connect().await.map_err(|fault| fault.explain("connect to", self.place()))?;
                new.client.batch_execute(&begin).await?;
                prepare(&new.client).await?;
                new.client.batch_execute(&format!("COMMIT; {begin}")).await?;
                break new;
            };
            if self.begins(&idle, &begin).await {
                break idle;
            }
        };
        let result = work(&connection.client).await?;
        connection.client.batch_execute("COMMIT").await?;
        self.idle().push(connection);
        Ok(result)
    }

    /// Whether an idle connection still leads to a server that answers, and has begun a transaction there.
    async fn begins(&self, idle: &Connection, begin: &str) -> bool {
        let begun = within(self.connector.request_timeout, idle.script(begin)).await;
        if matches!(begun, Err(Fault::Late(_))) {
            self.idle().clear();
        }
        begun.is_ok()
    }

    /// Runs a statement as a transaction of its own, in one round trip.
    pub(crate) async fn query(self: &Arc<Self>, sql: &str, parameters: &Parameters<'_>) -> Outcome<Vec<Row>> {
        let mut loan = Loan { pool: self.clone(), permit: None, busy: None };
        let outcome = within(self.connector.request_timeout, async {
            // The semaphore is never closed.
            loan.permit = self.permits.clone().acquire_owned().await.ok();
            let connection = match self.take_idle() {
                Some(connection) => connection,
                None => self.connector.open().await?,
            };
            loan.busy.insert(connection).query(sql, parameters).await
        })
        .await;
        match (&outcome, loan.busy.take()) {
            (Ok(_), Some(connection)) => self.idle().push(connection),
            // The others probably lead to the same silent server, and each would cost a whole timeout.
            (Err(Fault::Late(_)), Some(_)) => self.idle().clear(),
            // After a failover, only a new connection finds the new primary.
            _ => {}
        }
        outcome
    }

    fn take_idle(&self) -> Option<Connection> {
        let mut idle = self.idle();
        idle.retain(|connection| !connection.client.is_closed());
        idle.pop()
    }

    fn idle(&self) -> MutexGuard<'_, Vec<Connection>> {
        self.idle.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

/// A place in the pool, and the connection that has a statement in flight.
struct Loan {
    pool: Arc<Pool>,
    permit: Option<OwnedSemaphorePermit>,
    busy: Option<Connection>,
}

impl Drop for Loan {
    /// If the caller has gone, keeps the place until the server is done, so that nobody queues behind the statement.
    fn drop(&mut self) {
        let (Some(connection), Ok(runtime)) = (self.busy.take(), Handle::try_current()) else { return };
        let (pool, permit) = (self.pool.clone(), self.permit.take());
        runtime.spawn(async move {
            if let Ok(Ok(())) = timeout(pool.connector.request_timeout, connection.client.batch_execute("")).await {
                pool.idle().push(connection);
            }
            drop(permit);
        });
    }
}
