//! The [`Store`] trait, its requests and the store in memory. Users know it as `store`.

mod day_sums;
mod ledger;
mod memory;
mod memory_ledger;
mod own_files;
mod request;
mod row;

use std::pin::Pin;

use async_trait::async_trait;
pub use bytes::Bytes;
pub use day_sums::{DaySplit, SumLevel};
use futures::Stream;
pub use ledger::{Charge, Counts, Labels, ReadCharges, SumUsage, Total};
pub use memory::MemoryStore;
pub use own_files::OwnFiles;
pub use request::{Claim, Commit, Enqueue, List, NewSession, Read, ReadInbox, Renew, Then};
pub use row::{ChargeId, CommitId, Enqueued, Incarnation, Lease, LeaseToken, Mail, Record, Renewal, SessionRow};

use crate::base::{Error, ErrorKind, Result, SessionId, Tenant};

/// The newest session format that this release reads.
pub const READER_VERSION: u32 = 5;

/// The largest record body, mail body or value that the runtime writes. A store must take these.
pub const MAX_ITEM_BYTES: usize = 32 << 20;

/// Sessions that may have new mail or may have become due. See [`Store::changes`].
pub type Changes = Pin<Box<dyn Stream<Item = SessionId> + Send>>;

/// Ends when a store may answer otherwise than before. See [`Store::next_change`].
pub type NextChange = Pin<Box<dyn Future<Output = ()> + Send>>;

/// Durable storage for sessions, shared by any number of workers.
///
/// # Contract
///
/// - Each method is atomic. `enqueue`, `commit` and `purge` return only once their change would
///   survive a power cut. What `claim` and `renew` write need not.
/// - Dropping a method's future leaves the change either made or not made, and the store usable.
/// - Tenants, keys and names compare as bytes. Text and values come back exactly as written.
/// - Leases and wake times are measured on the store's own clock. A duration may be any, `Duration::MAX`
///   included: cut it to the longest that the store can hold.
/// - A lease is *live* until its time runs out, or until the store knows that its holder has died.
///   It stays *valid* for `renew` and `commit` until it is released, or the session is claimed
///   again or purged.
/// - A session is *due* when it has no live lease and has pending mail, a wake time that has
///   passed, or a lease that was never released.
///
/// # Errors
///
/// [`Unavailable`](crate::ErrorKind::Unavailable) means that a retry may succeed and that a
/// write's outcome is unknown. Use [`StorageFull`](crate::ErrorKind::StorageFull),
/// [`Corrupt`](crate::ErrorKind::Corrupt) and [`Incompatible`](crate::ErrorKind::Incompatible)
/// where they apply. Reading a session that does not exist gives nothing, not an error.
#[async_trait]
#[auto_impl::auto_impl(Arc, Box)]
pub trait Store: Send + Sync + 'static {
    /// Adds mail to a session's inbox, which needs no lease and makes the session due.
    ///
    /// A key is accepted once in a session's life: a repeat changes nothing, also after the mail
    /// was consumed. Fails with [`NotFound`](crate::ErrorKind::NotFound) if the session does not
    /// exist and [`Enqueue::create`] is not given.
    async fn enqueue(&self, request: Enqueue) -> Result<Enqueued>;

    /// Leases due sessions that match the request, those due the longest first.
    /// Of racing claims, one alone gets each session.
    async fn claim(&self, request: Claim) -> Result<Vec<Lease>>;

    /// Extends leases, and answers for each in the order given.
    ///
    /// Workers also learn of mail this way and call it several times a second, so a store may skip
    /// the write while nine tenths of the duration remain.
    async fn renew(&self, request: Renew) -> Result<Vec<Renewal>>;

    /// Pending mail in order of arrival.
    async fn inbox(&self, request: ReadInbox) -> Result<Vec<Mail>>;

    /// Makes every change of the request, or none.
    ///
    /// Fails as [`Commit::check`] does. If the session's latest commit has this id, succeeds and changes nothing, even when that
    /// commit released the lease. Otherwise fails with [`LeaseLost`](crate::ErrorKind::LeaseLost)
    /// unless the lease is valid and the head is as expected. Mail that races a release leaves the
    /// session due.
    async fn commit(&self, request: Commit) -> Result<()>;

    /// Records in order of sequence number. Gives at least one if any exists at or after the start.
    async fn read(&self, request: Read) -> Result<Vec<Record>>;

    /// One value of a session.
    async fn get(&self, session: &SessionId, name: &str) -> Result<Option<Bytes>>;

    /// A page of sessions, ordered by the bytes of the tenant, and then by those of the key.
    async fn list(&self, request: List) -> Result<Vec<SessionRow>>;

    /// Removes a session with its records, mail, used mail keys and values, if it exists.
    async fn purge(&self, session: &SessionId) -> Result<()>;

    /// Overwrites the old copies that the store itself still has of what was purged or redacted, or fails if it cannot
    /// do so now. The runtime calls it after each erasure.
    async fn wipe(&self) -> Result<()> {
        Ok(())
    }

    /// The tenant and key, as far as they can be read, of each session that no listing shows because its name is damaged.
    async fn damaged_names(&self) -> Result<Vec<(String, String)>> {
        Ok(Vec::new())
    }

    /// Adds lines to the ledger, durably. One whose tenant, time and id are there already changes nothing.
    /// Fails as [`Charge::check`] does, and then adds none.
    ///
    /// The ledger is this method, the next three and [`Commit::charges`]. A store has all of them, or none and then no
    /// usage reports and no budgets for tenants. Purging a session leaves its charges.
    async fn add_charges(&self, _charges: Vec<Charge>) -> Result<()> {
        Ok(())
    }

    /// The sums of the charges in a range of time, in any order. A group without charges has no total.
    ///
    /// A budget asks for a tenant's day or month before each request, so keep running sums for those.
    async fn usage(&self, _request: SumUsage) -> Result<Vec<Total>> {
        Err(Error::new(ErrorKind::Incompatible, "this store keeps no ledger of usage; implement `Store::usage`"))
    }

    /// A page of a tenant's charges, in order of time. Those of one millisecond are in any fixed order.
    async fn charges(&self, _request: ReadCharges) -> Result<Vec<Charge>> {
        Ok(Vec::new())
    }

    /// Removes all of a tenant's charges. It need not be atomic, as long as calling it again finishes the job.
    async fn purge_charges(&self, _tenant: &Tenant) -> Result<()> {
        Ok(())
    }

    /// Hints that let workers act on other processes' mail before their next poll.
    ///
    /// Hints may be lost, late or needless, since polling goes on beneath them. The stream outlasts
    /// lost connections, and holds only a bounded backlog.
    fn changes(&self) -> Option<Changes> {
        None
    }

    /// For a store that sees every process's writes as they happen: lets the runtime stop polling while nothing changes.
    ///
    /// The future ends at the first change to this session, or with `None` to any, since this call and not since its
    /// first poll. A change is mail, a claim that gives a lease, a commit, a purge, or the passing of a wake time or of
    /// a lease. It may end needlessly, but unlike a [hint](Self::changes) never late.
    fn next_change(&self, _session: Option<&SessionId>) -> Option<NextChange> {
        None
    }
}
