//! The threads that read. Under a write-ahead log they wait for no writer.

use std::{
    path::Path,
    sync::{Arc, Mutex, mpsc},
};

use buffaly_core::Result;
use rusqlite::Connection;
use tokio::sync::oneshot;

use crate::{
    connection,
    error::Outcome,
    identity::Identity,
    sql::{self, Sql},
    threads::{self, Threads},
};

/// Two, so that one long read does not hold up the polls for mail.
const READERS: usize = 2;

type Job = Box<dyn FnOnce(&Connection) + Send>;

pub(crate) struct Readers {
    path: Arc<Path>,
    identity: Arc<Identity>,
    queue: mpsc::Sender<Job>,
}

impl Readers {
    pub(crate) fn start(path: Arc<Path>, identity: Identity, threads: &mut Threads) -> Outcome<Self> {
        let (queue, jobs) = mpsc::channel::<Job>();
        let jobs = Arc::new(Mutex::new(jobs));
        for _ in 0..READERS {
            let (db, jobs) = (connection::reader(&path, &threads.closing)?, jobs.clone());
            threads.spawn("buffaly-read", move || {
                while let Some(job) = jobs.lock().ok().and_then(|jobs| jobs.recv().ok()) {
                    job(&db);
                }
                db
            })?;
        }
        Ok(Self { path, identity: Arc::new(identity), queue })
    }

    /// Runs the work on one snapshot of the database.
    pub(crate) async fn run<T: Send + 'static>(
        &self,
        work: impl FnOnce(&Connection) -> Outcome<T> + Send + 'static,
    ) -> Result<T> {
        let ((reply, answer), path, identity) = (oneshot::channel(), self.path.clone(), self.identity.clone());
        // A job that cannot be queued is dropped, which `answer` reports.
        let _ = self.queue.send(Box::new(move |db| {
            if !reply.is_closed() {
                let outcome = identity.check().and_then(|()| db.run("BEGIN", [])).and_then(|_| work(db));
                sql::roll_back(db);
                let _ = reply.send(outcome.map_err(|fault| fault.explain("read", &path)));
            }
        }));
        threads::answer(answer, &self.path).await
    }
}
