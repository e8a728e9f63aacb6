//! The store: sends each request to its statement, and explains what fails.

use std::{future::ready, sync::Arc};

use buffaly_core::{
    Error, ErrorKind, Result, SessionId, Tenant, async_trait,
    store::{
        Bytes, Changes, Charge, Claim, Commit, Enqueue, Enqueued, Lease, List, Mail, Read, ReadCharges, ReadInbox,
        Record, Renew, Renewal, SessionRow, Store, SumUsage, Total,
    },
};
use futures::StreamExt;

use crate::{
    PostgresRelay, PostgresStoreBuilder, error::Fault, listen::listen, pool::Pool, schema::Schema, sql::Database,
};

/// Keeps sessions in a schema of a PostgreSQL database, which any number of processes may share.
///
/// Each request is one statement and one round trip, so a worker that freezes holds no lock. Clones
/// share a pool of connections, which close with the last clone.
#[derive(Clone, derive_more::Debug)]
#[debug("PostgresStore({:?})", self.database.pool.place())]
pub struct PostgresStore {
    database: Database,
}

impl PostgresStore {
    /// Connects, and creates or upgrades the schema if need be.
    ///
    /// The connection string is a `postgres://` URL or `key=value` pairs, as in libpq, and the `PG*`
    /// variables fill its gaps. It may also name a `schema`, and may lead to a pooler in transaction mode.
    /// Beyond loopback and sockets, `sslmode` is `verify-full` unless it says otherwise.
    ///
    /// # Errors
    ///
    /// [`Invalid`](ErrorKind::Invalid) for a wrong setting, [`Unauthorized`](ErrorKind::Unauthorized) if
    /// either side refuses the other, [`Unavailable`](ErrorKind::Unavailable) if the server does not
    /// answer, and [`Incompatible`](ErrorKind::Incompatible) if a newer release has upgraded the schema.
    pub async fn connect(connection: &str) -> Result<Self> {
        Self::builder(connection).connect().await
    }

    /// Starts from a connection string, to set the schema, the pool's size or the timeouts.
    pub fn builder(connection: &str) -> PostgresStoreBuilder {
        PostgresStoreBuilder::new(connection)
    }

    /// The SQL that creates or upgrades the schema of this name, for an administrator to apply.
    ///
    /// It is one atomic statement, and changes nothing in a schema that is current.
    pub fn ddl(schema: &str) -> Result<String> {
        Ok(Schema::new(schema)?.ddl())
    }

    /// A relay through this database, for [`RuntimeBuilder::relay`](buffaly_core::RuntimeBuilder::relay). With it a
    /// reply streams to subscribers on every machine. Each runtime that has it holds one more connection.
    pub async fn relay(&self) -> Result<PostgresRelay> {
        PostgresRelay::open(&self.database).await.map_err(self.cannot("set up a relay in"))
    }

    pub(crate) fn new(pool: Pool) -> Self {
        Self { database: Database { schema: pool.connector.schema.clone(), pool: Arc::new(pool) } }
    }

    fn cannot(&self, action: &'static str) -> impl FnOnce(Fault) -> Error {
        move |fault| fault.explain(action, self.database.pool.place())
    }
}

#[async_trait]
impl Store for PostgresStore {
    async fn enqueue(&self, request: Enqueue) -> Result<Enqueued> {
        let answer = self.database.enqueue(&request).await.map_err(self.cannot("write to"))?;
        answer.ok_or_else(|| Error::new(ErrorKind::NotFound, format!("session {} does not exist", request.session)))
    }

    async fn claim(&self, request: Claim) -> Result<Vec<Lease>> {
        self.database.claim(&request).await.map_err(self.cannot("claim sessions in"))
    }

    async fn renew(&self, request: Renew) -> Result<Vec<Renewal>> {
        self.database.renew(&request).await.map_err(self.cannot("renew leases in"))
    }

    async fn inbox(&self, request: ReadInbox) -> Result<Vec<Mail>> {
        self.database.inbox(&request).await.map_err(self.cannot("read"))
    }

    async fn commit(&self, request: Commit) -> Result<()> {
        request.check()?;
        if self.database.commit(&request).await.map_err(self.cannot("write to"))? {
            return Ok(());
        }
        Err(Error::new(ErrorKind::LeaseLost, format!("this worker no longer holds session {}", request.session)))
    }

    async fn read(&self, request: Read) -> Result<Vec<Record>> {
        self.database.read(&request).await.map_err(self.cannot("read"))
    }

    async fn get(&self, session: &SessionId, name: &str) -> Result<Option<Bytes>> {
        self.database.value(session, name).await.map_err(self.cannot("read"))
    }

    async fn list(&self, request: List) -> Result<Vec<SessionRow>> {
        self.database.list(&request).await.map_err(self.cannot("read"))
    }

    async fn purge(&self, session: &SessionId) -> Result<()> {
        self.database.purge(session).await.map_err(self.cannot("write to"))
    }

    async fn add_charges(&self, charges: Vec<Charge>) -> Result<()> {
        charges.iter().try_for_each(Charge::check)?;
        self.database.add_charges(&charges).await.map_err(self.cannot("write to"))
    }

    async fn usage(&self, request: SumUsage) -> Result<Vec<Total>> {
        self.database.usage(&request).await.map_err(self.cannot("read"))
    }

    async fn charges(&self, request: ReadCharges) -> Result<Vec<Charge>> {
        self.database.charges(&request).await.map_err(self.cannot("read"))
    }

    async fn purge_charges(&self, tenant: &Tenant) -> Result<()> {
        self.database.purge_charges(tenant).await.map_err(self.cannot("write to"))
    }

    fn changes(&self) -> Option<Changes> {
        let hints = listen(self.database.pool.connector.clone(), self.database.schema.name());
        // Anyone in the database may notify the channel.
        Some(Box::pin(hints.filter_map(|hint| {
            ready(hint.payload().split_once('\n').and_then(|(tenant, key)| SessionId::new(tenant, key).ok()))
        })))
    }
}
