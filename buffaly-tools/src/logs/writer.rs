//! The thread that touches the disk. Reads and purges take their turn in its queue, so each comes after
//! every line that was logged before it.

use std::{
    collections::HashMap,
    io,
    path::PathBuf,
    sync::{Arc, Mutex, MutexGuard, PoisonError},
};

use buffaly_core::Timestamp;
use tokio::sync::{mpsc, oneshot};

use super::disk::Log;

const QUEUE: usize = 4096;
const BATCH: usize = 512;
/// Bounds the memory that a long outage takes. Beyond it, further sessions' losses go uncounted.
const MOST_SESSIONS_WITH_LOSSES: usize = 10_000;

enum Job {
    Line(Log, String),
    Run(Box<dyn FnOnce(&Losses) + Send>),
}

/// The thread ends when the last clone is dropped and the queue is empty.
#[derive(Clone, Debug)]
pub(super) struct Writer {
    queue: mpsc::Sender<Job>,
    losses: Arc<Losses>,
}

impl Writer {
    pub(super) fn start() -> io::Result<Self> {
        let (queue, jobs) = mpsc::channel(QUEUE);
        let losses = Arc::<Losses>::default();
        let writer = Self { queue, losses: Arc::clone(&losses) };
        std::thread::Builder::new().name("buffaly-logs".into()).spawn(move || work(jobs, &losses))?;
        Ok(writer)
    }

    /// Never waits.
    pub(super) fn write(&self, log: Log, line: String) {
        match self.queue.try_reserve() {
            Ok(place) => place.send(Job::Line(log, line)),
            Err(_) => self.losses.add(&log, 1),
        }
    }

    /// Deletes a log at once, and again after the lines that still wait for it.
    pub(super) fn delete(&self, log: Log) {
        let _ = log.delete();
        let _ = self.queue.try_send(Job::Run(Box::new(move |_| drop(log.delete()))));
    }

    pub(super) async fn run<T: Send + 'static>(
        &self,
        job: impl FnOnce(&Losses) -> io::Result<T> + Send + 'static,
    ) -> io::Result<T> {
        const ENDED: &str = "the thread that writes logs has ended";
        let (answer, answered) = oneshot::channel();
        let job = Job::Run(Box::new(move |losses| drop(answer.send(job(losses)))));
        self.queue.send(job).await.map_err(|_| io::Error::other(ENDED))?;
        answered.await.map_err(|_| io::Error::other(ENDED))?
    }
}

fn work(mut jobs: mpsc::Receiver<Job>, losses: &Losses) {
    let mut pending = HashMap::<Log, Vec<String>>::new();
    while let Some(first) = jobs.blocking_recv() {
        let waiting = std::iter::from_fn(|| jobs.try_recv().ok()).take(BATCH);
        for job in std::iter::once(first).chain(waiting) {
            match job {
                Job::Line(log, line) => pending.entry(log).or_default().push(line),
                Job::Run(run) => {
                    pending.drain().for_each(|(log, lines)| append(&log, &lines, losses));
                    run(losses);
                }
            }
        }
        pending.drain().for_each(|(log, lines)| append(&log, &lines, losses));
    }
}

fn append(log: &Log, mut lines: &[String], losses: &Losses) {
    let lost = losses.take(log);
    if lost > 0 && log.append(&mut &[format!("{} WARN {}\n", Timestamp::now(), describe_loss(lost))][..]).is_err() {
        losses.add(log, lost);
    }
    if log.append(&mut lines).is_err() {
        losses.add(log, lines.len());
    }
}

pub(super) fn describe_loss(lines: usize) -> String {
    format!("Lines lost because the disk was full, failing or slow: {lines}.")
}

/// How many lines each log has lost and does not yet say so.
#[derive(Debug, Default)]
pub(super) struct Losses(Mutex<HashMap<PathBuf, usize>>);

impl Losses {
    pub(super) fn count(&self, log: &Log) -> usize {
        self.lock().get(&log.folder).copied().unwrap_or(0)
    }

    pub(super) fn take(&self, log: &Log) -> usize {
        self.lock().remove(&log.folder).unwrap_or(0)
    }

    fn add(&self, log: &Log, lines: usize) {
        let mut counts = self.lock();
        if let Some(count) = counts.get_mut(&log.folder) {
            *count = count.saturating_add(lines);
        } else if counts.len() < MOST_SESSIONS_WITH_LOSSES {
            counts.insert(log.folder.clone(), lines);
        }
    }

    fn lock(&self) -> MutexGuard<'_, HashMap<PathBuf, usize>> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}
