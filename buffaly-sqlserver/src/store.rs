//! The store's public face.

use std::sync::Arc;

use buffaly_core::{
    Error, ErrorKind, Result, SessionId, Tenant, async_trait,
    store::{
        Bytes, Charge, Claim, Commit, Enqueue, Enqueued, Lease, List, Mail, Read, ReadCharges, ReadInbox, Record,
        Renew, Renewal, SessionRow, Store, SumUsage, Total,
    },
};

use crate::{
    SqlServerStoreBuilder,
    pool::{Pool, with_connection},
    schema::{self, Schema},
    sql::{commit, inbox, leases, ledger, sessions},
};

/// Keeps sessions in a schema of a SQL Server database. Clones share one pool of connections.
#[derive(Clone, derive_more::Debug)]
#[debug("SqlServerStore({:?})", self.0.place())]
pub struct SqlServerStore(Arc<Pool>);

impl SqlServerStore {
    /// Connects, and creates or upgrades the tables unless they are current. Many processes may do so at once.
    ///
    /// `connection` is an ADO.NET string, such as `Server=host,1433;Database=agents;User ID=app;Password=secret`, or
    /// a URL, such as `sqlserver://app:secret@host:1433/agents`. Either takes the keyword `Schema`. The connection
    /// is encrypted and the server's certificate is checked, unless the string says otherwise.
    ///
    /// Fails with [`Incompatible`](ErrorKind::Incompatible) if a newer release has upgraded the schema.
    pub async fn connect(connection: &str) -> Result<Self> {
        Self::builder(connection).connect().await
    }

    /// Starts from a connection string, to give further settings in code.
    pub fn builder(connection: &str) -> SqlServerStoreBuilder {
        SqlServerStoreBuilder::new(connection)
    }

    /// The T-SQL batch that creates or upgrades the tables of a schema, for an administrator to run.
    ///
    /// The store then needs only `SELECT`, `INSERT`, `UPDATE` and `DELETE` on that schema.
    pub fn ddl(schema: &str) -> Result<String> {
        Ok(Schema::new(schema)?.ddl())
    }

    pub(crate) async fn open(pool: Pool) -> Result<Self> {
        with_connection!(pool, "prepare the tables in", |db| schema::migrate(db))?;
        Ok(Self(Arc::new(pool)))
    }
}

#[async_trait]
impl Store for SqlServerStore {
    async fn enqueue(&self, request: Enqueue) -> Result<Enqueued> {
        with_connection!(self.0, "add mail to", |db| inbox::enqueue(db, &request))?
            .ok_or_else(|| Error::new(ErrorKind::NotFound, format!("session {} does not exist", request.session)))
    }

    async fn claim(&self, request: Claim) -> Result<Vec<Lease>> {
        with_connection!(self.0, "claim sessions in", |db| leases::claim(db, &request))
    }

    async fn renew(&self, request: Renew) -> Result<Vec<Renewal>> {
        with_connection!(self.0, "renew leases in", |db| leases::renew(db, &request))
    }

    async fn inbox(&self, request: ReadInbox) -> Result<Vec<Mail>> {
        with_connection!(self.0, "read mail from", |db| inbox::pending(db, &request))
    }

    async fn commit(&self, request: Commit) -> Result<()> {
        request.check()?;
        let lost = || format!("this worker no longer holds session {}", request.session);
        let made = with_connection!(self.0, "commit to", |db| commit::commit(db, &request))?;
        if made { Ok(()) } else { Err(Error::new(ErrorKind::LeaseLost, lost())) }
    }

    async fn read(&self, request: Read) -> Result<Vec<Record>> {
        with_connection!(self.0, "read entries from", |db| sessions::read(db, &request))
    }

    async fn get(&self, session: &SessionId, name: &str) -> Result<Option<Bytes>> {
        with_connection!(self.0, "read a value from", |db| sessions::value(db, session, name))
    }

    async fn list(&self, request: List) -> Result<Vec<SessionRow>> {
        with_connection!(self.0, "list sessions in", |db| sessions::list(db, &request))
    }

    async fn purge(&self, session: &SessionId) -> Result<()> {
        with_connection!(self.0, "purge a session from", |db| sessions::purge(db, session))
    }

    async fn add_charges(&self, charges: Vec<Charge>) -> Result<()> {
        if charges.is_empty() {
            return Ok(());
        }
        charges.iter().try_for_each(Charge::check)?;
        with_connection!(self.0, "add charges to", |db| ledger::add(db, &charges))
    }

    async fn usage(&self, request: SumUsage) -> Result<Vec<Total>> {
        with_connection!(self.0, "read usage from", |db| ledger::usage(db, &request))
    }

    async fn charges(&self, request: ReadCharges) -> Result<Vec<Charge>> {
        with_connection!(self.0, "read charges from", |db| ledger::page(db, &request))
    }

    async fn purge_charges(&self, tenant: &Tenant) -> Result<()> {
        while with_connection!(self.0, "purge charges from", |db| ledger::purge_some(db, tenant))? {}
        Ok(())
    }
}
