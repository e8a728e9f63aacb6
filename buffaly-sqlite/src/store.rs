//! The store: sends each request to the writer or to a reader.

use std::{
    path::{Path, PathBuf},
    sync::Arc,
};

use buffaly_core::{
    Result, SessionId, Tenant, async_trait,
    store::{
        Bytes, Charge, Claim, Commit, Enqueue, Enqueued, Lease, List, Mail, OwnFiles, Read, ReadCharges, ReadInbox,
        Record, Renew, Renewal, SessionRow, Store, SumUsage, Total,
    },
};
use tokio::sync::oneshot;

use crate::{
    error::Outcome,
    files,
    holder::Holder,
    identity,
    readers::Readers,
    sql::{charges, commit, entries, inbox, leases, list, sessions, usage},
    threads::{self, Threads},
    writer::{Log, Writer},
};

/// Keeps sessions in a SQLite file, which any number of processes on one machine may share.
///
/// Every write is synced before it is acknowledged, and concurrent writes share a sync. When a
/// process dies, its leases end with it. The file must not be on a network file system.
///
/// Clones share three threads, which do all of the blocking. Dropping the last clone waits for the
/// write in progress and closes the file, after which the store's leases can be claimed.
#[derive(Clone, derive_more::Debug)]
#[debug("SqliteStore({:?})", self.0.path)]
pub struct SqliteStore(Arc<Open>);

/// Fields drop in order: the queues close, the threads end, and then the holder's lock is freed.
struct Open {
    writer: Writer,
    readers: Readers,
    _threads: Threads,
    holder: Arc<Holder>,
    path: Arc<Path>,
    _own_files: OwnFiles,
}

impl SqliteStore {
    /// Opens a database, creating it and its folders if need be. On Unix, what it creates is
    /// private to the user.
    ///
    /// # Errors
    ///
    /// [`Corrupt`](buffaly_core::ErrorKind::Corrupt) if the file is damaged or is not Buffaly's, and
    /// [`Incompatible`](buffaly_core::ErrorKind::Incompatible) if a newer release has upgraded it.
    /// Such a file is left as it was.
    pub async fn open(path: impl AsRef<Path>) -> Result<Self> {
        let (path, (reply, answer)) = (path.as_ref(), oneshot::channel());
        let given = path.to_owned();
        let open = move || drop(reply.send(Self::start(&given).map_err(|fault| fault.explain("open", &given))));
        threads::spawn("buffaly-open", open).map_err(|fault| fault.explain("open", path))?;
        threads::answer(answer, path).await
    }

    fn start(path: &Path) -> Outcome<Self> {
        let path: Arc<Path> = files::create(path)?.into();
        identity::require_one_name(&path)?;
        let (mut threads, _own_files) =
            (Threads::default(), OwnFiles::declare([path.to_path_buf(), files::workers_folder(&path)]));
        let (writer, identity) = OwnFiles::write(|| Writer::start(path.clone(), &mut threads))?;
        let readers = Readers::start(path.clone(), identity, &mut threads)?;
        Ok(Self(Arc::new(Open {
            writer,
            readers,
            _threads: threads,
            holder: Arc::new(Holder::new(&path)),
            path,
            _own_files,
        })))
    }

    /// Every path that belongs to the store, whether or not it exists now: the database first, then
    /// SQLite's files beside it and the folder of workers' locks. They are absolute, with links resolved.
    ///
    /// Buffaly's file tools keep away from these by themselves. On Unix, even reading the database as a plain file from this
    /// process drops SQLite's locks on it.
    pub fn files(&self) -> Vec<PathBuf> {
        let path = &self.0.path;
        let sqlite = ["", "-wal", "-shm", "-journal"].map(|suffix| files::beside(path, suffix));
        sqlite.into_iter().chain([files::workers_folder(path)]).collect()
    }
}

#[async_trait]
impl Store for SqliteStore {
    async fn enqueue(&self, request: Enqueue) -> Result<Enqueued> {
        self.0.writer.run(move |db| inbox::enqueue(db, &request)).await
    }

    async fn claim(&self, request: Claim) -> Result<Vec<Lease>> {
        let holder = self.0.holder.clone();
        let look = self.0.readers.run(move |db| Ok((leases::any_due(db, &holder, &request)?, holder, request)));
        match look.await? {
            (false, ..) => Ok(Vec::new()),
            (true, holder, request) => self.0.writer.run(move |db| leases::claim(db, &holder, &request)).await,
        }
    }

    async fn renew(&self, request: Renew) -> Result<Vec<Renewal>> {
        if request.leases.is_empty() {
            return Ok(Vec::new());
        }
        let holder = self.0.holder.clone();
        let look = self.0.readers.run(move |db| Ok((leases::still_fresh(db, &holder, &request)?, holder, request)));
        match look.await? {
            (Some(renewals), ..) => Ok(renewals),
            (None, holder, request) => self.0.writer.run(move |db| leases::renew(db, &holder, &request)).await,
        }
    }

    async fn inbox(&self, request: ReadInbox) -> Result<Vec<Mail>> {
        self.0.readers.run(move |db| inbox::pending(db, &request)).await
    }

    async fn commit(&self, request: Commit) -> Result<()> {
        request.check()?;
        let log = if request.redact.is_empty() { Log::Keep } else { Log::Wipe };
        self.0.writer.run_then(log, move |db| commit::commit(db, &request)).await
    }

    async fn read(&self, request: Read) -> Result<Vec<Record>> {
        self.0.readers.run(move |db| entries::read(db, &request)).await
    }

    async fn get(&self, session: &SessionId, name: &str) -> Result<Option<Bytes>> {
        let (session, name) = (session.clone(), name.to_owned());
        self.0.readers.run(move |db| sessions::value(db, &session, &name)).await
    }

    async fn list(&self, request: List) -> Result<Vec<SessionRow>> {
        let holder = self.0.holder.clone();
        self.0.readers.run(move |db| list::list(db, &holder, &request)).await
    }

    async fn purge(&self, session: &SessionId) -> Result<()> {
        let session = session.clone();
        self.0.writer.run_then(Log::Wipe, move |db| sessions::purge(db, &session)).await
    }

    async fn wipe(&self) -> Result<()> {
        self.0.writer.run_then(Log::Rebuild, |_| Ok(())).await
    }

    async fn damaged_names(&self) -> Result<Vec<(String, String)>> {
        self.0.readers.run(list::damaged_names).await
    }

    async fn add_charges(&self, charges: Vec<Charge>) -> Result<()> {
        if charges.is_empty() {
            return Ok(());
        }
        charges.iter().try_for_each(Charge::check)?;
        self.0.writer.run(move |db| charges::add(db, &charges)).await
    }

    async fn usage(&self, request: SumUsage) -> Result<Vec<Total>> {
        self.0.readers.run(move |db| usage::usage(db, &request)).await
    }

    async fn charges(&self, request: ReadCharges) -> Result<Vec<Charge>> {
        self.0.readers.run(move |db| charges::page(db, &request)).await
    }

    async fn purge_charges(&self, tenant: &Tenant) -> Result<()> {
        loop {
            let tenant = tenant.clone();
            if !self.0.writer.run(move |db| charges::purge_some(db, &tenant)).await? {
                return Ok(());
            }
        }
    }
}
