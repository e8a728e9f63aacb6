//! The thread that writes. Writes that are waiting together share one transaction and one sync.

use std::{
    iter,
    path::Path,
    sync::{Arc, mpsc},
    time::{Duration, Instant},
};

use buffaly_core::{Error, ErrorKind, Result, store::OwnFiles};
use rusqlite::Connection;
use tokio::sync::oneshot;

use crate::{
    connection,
    error::{Fault, Outcome},
    files,
    identity::Identity,
    schema,
    sql::{self, Sql},
    threads::{self, Threads},
};

/// A group takes in no more writes after this long, so that its first is answered and other processes get a turn.
const GROUP_TIME: Duration = Duration::from_millis(20);
/// Rebuilding a larger database would hold up every writer for too long.
const LARGEST_REBUILD: u64 = 256 << 20;

/// What becomes of the write-ahead log, which holds earlier versions of pages, after a write.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Log {
    Keep,
    /// It is folded into the database and emptied, so that what the write erased is in no file.
    Wipe,
    /// The same, but it fails if the log cannot be emptied. The database is first written anew, since SQLite can leave
    /// old copies of rows in the unused part of a page.
    Rebuild,
}

pub(crate) struct Writer {
    path: Arc<Path>,
    queue: mpsc::Sender<Box<dyn Job>>,
}

impl Writer {
    pub(crate) fn start(path: Arc<Path>, threads: &mut Threads) -> Outcome<(Self, Identity)> {
        let ((queue, jobs), db) = (mpsc::channel(), connection::writer(&path, &threads.closing)?);
        let identity = Identity::of(&path);
        let thread = WriterThread { db, path: path.clone(), identity: identity.clone() };
        threads.spawn("buffaly-write", move || {
            thread.serve(&jobs);
            thread.db
        })?;
        Ok((Self { path, queue }, identity))
    }

    /// Makes all of the work's changes or none, and returns once they are synced.
    /// The work is run again if the group that it was in had to be undone.
    pub(crate) async fn run<T: Send + 'static>(
        &self,
        work: impl Fn(&Connection) -> Outcome<T> + Send + 'static,
    ) -> Result<T> {
        self.run_then(Log::Keep, work).await
    }

    pub(crate) async fn run_then<T: Send + 'static>(
        &self,
        log: Log,
        work: impl Fn(&Connection) -> Outcome<T> + Send + 'static,
    ) -> Result<T> {
        let (reply, answer) = oneshot::channel();
        // A job that cannot be queued is dropped, which `answer` reports.
        let _ = self.queue.send(Box::new(Write { work, log, value: None, reply }));
        threads::answer(answer, &self.path).await
    }
}

/// A write of any result type.
trait Job: Send {
    fn is_wanted(&self) -> bool;
    fn log(&self) -> Log;
    fn apply(&mut self, db: &Connection) -> Outcome<()>;
    fn finish(self: Box<Self>, failure: Option<Error>);
}

struct Write<F, T> {
    work: F,
    log: Log,
    value: Option<T>,
    reply: oneshot::Sender<Result<T>>,
}

impl<F: Fn(&Connection) -> Outcome<T> + Send, T: Send> Job for Write<F, T> {
    fn is_wanted(&self) -> bool {
        !self.reply.is_closed()
    }

    fn log(&self) -> Log {
        self.log
    }

    fn apply(&mut self, db: &Connection) -> Outcome<()> {
        self.value = Some((self.work)(db)?);
        Ok(())
    }

    fn finish(self: Box<Self>, failure: Option<Error>) {
        if let Some(result) = failure.map(Err).or(self.value.map(Ok)) {
            let _ = self.reply.send(result);
        }
    }
}

/// The writes of one transaction, each with the reason why it alone failed.
type Group = Vec<(Box<dyn Job>, Option<Error>)>;

struct WriterThread {
    db: Connection,
    path: Arc<Path>,
    identity: Identity,
}

impl WriterThread {
    fn serve(&self, jobs: &mpsc::Receiver<Box<dyn Job>>) {
        while let Ok(first) = jobs.recv() {
            OwnFiles::write(|| self.write(&mut iter::once(first).chain(jobs.try_iter()).filter(|job| job.is_wanted())));
        }
    }

    /// Writes a group from the front of `waiting`. Nobody is answered before the commit, since
    /// even a refusal may rest on an earlier write of the group.
    fn write(&self, waiting: &mut dyn Iterator<Item = Box<dyn Job>>) {
        let Some(first) = waiting.next() else { return };
        let waiting = iter::once(first).chain(waiting);
        if let Err(fault) = self.db.run("BEGIN IMMEDIATE", []).and_then(|_| schema::check_version(&self.db)) {
            sql::roll_back(&self.db);
            // Collected first, so that a caller's retry gets a wait of its own.
            let (error, failed) = (self.explain(fault), waiting.collect::<Vec<_>>());
            return failed.into_iter().for_each(|job| job.finish(Some(error.clone())));
        }
        let mut group = Group::new();
        let Err(fault) = self.fill_and_commit(&mut group, waiting) else {
            let wants = |log| group.iter().any(|(job, _)| job.log() == log);
            let wiped = if wants(Log::Rebuild) {
                self.rebuild()
            } else if wants(Log::Wipe) {
                self.wipe_log()
            } else {
                Ok(())
            };
            let unwiped = wiped.err().map(|fault| self.explain(fault));
            return group.into_iter().for_each(|(job, failure)| {
                let failure = failure.or_else(|| unwiped.clone().filter(|_| job.log() == Log::Rebuild));
                job.finish(failure);
            });
        };
        sql::roll_back(&self.db);
        let error = self.explain(fault);
        // One write that is too large for the disk must not fail those that fit.
        let try_alone = error.kind() == ErrorKind::StorageFull && group.len() > 1;
        for (job, _) in group {
            if try_alone { self.write(&mut iter::once(job)) } else { job.finish(Some(error.clone())) }
        }
    }

    fn fill_and_commit(&self, group: &mut Group, waiting: impl Iterator<Item = Box<dyn Job>>) -> Outcome<()> {
        let began = Instant::now();
        for mut job in waiting {
            // A savepoint copies each page that changes. The first write needs none, as nothing fails with it.
            let applied = if group.is_empty() { job.apply(&self.db).map(|()| None) } else { self.isolate(&mut *job) };
            group.push((job, applied.as_ref().ok().cloned().flatten()));
            applied?;
            if began.elapsed() > GROUP_TIME {
                break;
            }
        }
        self.db.run("COMMIT", [])?;
        self.identity.check()
    }

    /// Applies a write, or undoes it and gives the reason. Fails if the whole transaction is lost.
    fn isolate(&self, job: &mut dyn Job) -> Outcome<Option<Error>> {
        self.db.run("SAVEPOINT write", [])?;
        let failure = match job.apply(&self.db) {
            Ok(()) => None,
            Err(fault) if self.db.is_autocommit() => return Err(fault),
            Err(fault) => {
                self.db.run("ROLLBACK TO write", [])?;
                Some(self.explain(fault))
            }
        };
        self.db.run("RELEASE write", [])?;
        Ok(failure)
    }

    fn rebuild(&self) -> Outcome<()> {
        if files::size(&self.path) <= LARGEST_REBUILD {
            self.db.execute_batch("VACUUM")?;
        }
        self.wipe_log()
    }

    fn wipe_log(&self) -> Outcome<()> {
        let began = Instant::now();
        // SQLite waits for readers and writers, but not for another process's checkpoint.
        let is_busy = || self.db.query_row("PRAGMA wal_checkpoint(TRUNCATE)", [], |row| row.get::<_, bool>(0));
        while is_busy()? {
            if began.elapsed() >= connection::BUSY_TIMEOUT {
                return Err(Fault::LogInUse);
            }
            std::thread::sleep(connection::BUSY_PAUSE);
        }
        Ok(())
    }

    fn explain(&self, fault: Fault) -> Error {
        fault.explain("write to", &self.path)
    }
}

#[cfg(test)]
mod tests;
