//! Group commit, tested from inside because only here can a test decide what shares a transaction.

use futures::{FutureExt, future::join_all};

use super::*;
use crate::files;

struct Bench {
    writer: Writer,
    _threads: Threads,
    _folder: tempfile::TempDir,
}

impl Bench {
    fn new() -> Self {
        let (folder, mut threads) = (tempfile::tempdir().unwrap(), Threads::default());
        let path = files::create(&folder.path().join("agents.db")).unwrap();
        Self { writer: Writer::start(path.into(), &mut threads).unwrap().0, _threads: threads, _folder: folder }
    }

    /// Stores a value of each size, all queued before the first runs. A size of 0 fails after it has written.
    async fn write_together(&self, sizes: &[i64]) -> Vec<Result<()>> {
        let (open, gate) = mpsc::channel::<()>();
        let mut blocker = Box::pin(self.writer.run(move |_| Ok(gate.recv().is_err())));
        assert!((&mut blocker).now_or_never().is_none());
        let writes = sizes.iter().zip(0_i64..).map(|(&size, name)| {
            let mut write = Box::pin(self.writer.run(move |db| {
                db.run("INSERT INTO session_values VALUES (1, ?, zeroblob(?))", (name, size))?;
                if size == 0 { Err(Fault::Foreign) } else { Ok(()) }
            }));
            assert!((&mut write).now_or_never().is_none());
            write
        });
        let writes: Vec<_> = writes.collect();
        drop(open);
        blocker.await.unwrap();
        join_all(writes).await
    }

    async fn numbers(&self, sql: &'static str) -> Vec<i64> {
        self.writer.run(move |db| db.take(usize::MAX, sql, [], |row| Ok(row.get(0)?))).await.unwrap()
    }
}

const SIZES: &str = "SELECT length(value) FROM session_values ORDER BY rowid";

#[tokio::test]
async fn every_commit_is_synced_in_full() {
    let bench = Bench::new();
    assert_eq!(bench.numbers("PRAGMA synchronous").await, [2]);
    assert_eq!(bench.numbers("PRAGMA fullfsync").await, [1]);
}

#[tokio::test]
async fn writes_that_wait_together_share_a_commit() {
    let bench = Bench::new();
    let log = files::beside(&bench.writer.path, "-wal");
    let before = files::size(&log);
    assert!(bench.write_together(&[1; 100]).await.iter().all(Result::is_ok));
    // Alone, each write would add two pages to the log.
    let pages = (files::size(&log) - before) / 4096;
    assert!(pages < 100, "100 writes logged {pages} pages");
}

#[tokio::test]
async fn a_failed_write_is_undone_and_the_rest_of_its_group_is_kept() {
    let bench = Bench::new();
    let results = bench.write_together(&[1, 0, 2, 0, 3]).await;
    assert_eq!(results.iter().map(Result::is_ok).collect::<Vec<_>>(), [true, false, true, false, true]);
    assert_eq!(bench.numbers(SIZES).await, [1, 2, 3]);
}

#[tokio::test]
async fn a_write_that_does_not_fit_fails_alone_and_names_the_file() {
    let bench = Bench::new();
    bench.numbers("PRAGMA max_page_count = 64").await;
    let results = bench.write_together(&[1, 1 << 20, 2]).await;
    let error = results[1].as_ref().unwrap_err();
    assert_eq!(error.kind(), ErrorKind::StorageFull);
    assert!(error.to_string().contains("agents.db"), "{error}");
    assert!(results[0].is_ok() && results[2].is_ok(), "{results:?}");
    assert_eq!(bench.numbers(SIZES).await, [1, 2]);
}
