//! Real processes on one file. Each test runs itself again to be its own children.

use std::process;

use buffaly_core::{
    Seq,
    store::{Commit, Read, ReadInbox, Store, Then},
};
use buffaly_sqlite::SqliteStore;
use futures::future::join_all;

use crate::{child::*, support::*};

/// A child works in the database's folder, so it knows the file by a relative path.
async fn open_in_child() -> SqliteStore {
    SqliteStore::open("agents.db").await.unwrap()
}

#[tokio::test]
async fn processes_that_create_one_database_at_once_all_succeed() {
    if is_child() {
        while let Some(path) = hear() {
            let store = SqliteStore::open(path).await.unwrap();
            say(store.enqueue(mail("s", &process::id().to_string())).await.unwrap().duplicate);
        }
        return;
    }
    let place = Place::new();
    let mut children: Vec<_> = (0..8).map(|_| Child::start(&place)).collect();
    for round in 0..20 {
        let path = format!("{round}/new/agents.db");
        children.iter_mut().for_each(|child| child.tell(&path));
        children.iter_mut().for_each(|child| assert_eq!(child.report(), "false"));
        assert_eq!(row(&SqliteStore::open(place.folder.path().join(path)).await.unwrap(), "s").await.mail, 8);
    }
}

/// Each step reads and then writes, which under deferred transactions fails at once, whatever the busy timeout.
#[tokio::test]
async fn two_processes_that_read_and_then_write_never_find_the_database_locked() {
    const ROUNDS: u64 = 150;
    if is_child() {
        let store = open_in_child().await;
        say("ready");
        hear();
        for round in 0..ROUNDS {
            store.enqueue(mail("shared", &format!("{} {round}", process::id()))).await.unwrap();
            for lease in store.claim(claim()).await.unwrap() {
                while let Some(mail) = store.inbox(ReadInbox::new(id("shared"), 1)).await.unwrap().pop() {
                    let mut commit = appending(&lease, row(&store, "shared").await.head.0, &mail.key);
                    commit.consume.push(mail.key);
                    store.commit(commit).await.unwrap();
                }
                let mut release = Commit::new(&lease, row(&store, "shared").await.head);
                release.then = Then::Release;
                store.commit(release).await.unwrap();
            }
        }
        return say("done");
    }
    let place = Place::new();
    let mut children = [Child::start(&place), Child::start(&place)];
    children.iter_mut().for_each(|child| assert_eq!(child.report(), "ready"));
    children.iter_mut().for_each(|child| child.tell("go"));
    children.iter_mut().for_each(|child| assert_eq!(child.report(), "done"));
    let shared = row(&place.open().await, "shared").await;
    assert_eq!(shared.head.0 + shared.mail, 2 * ROUNDS);
}

#[tokio::test]
async fn the_first_claim_after_a_kill_takes_over_and_of_racing_ones_only_one() {
    if is_child() {
        let store = open_in_child().await;
        leased(&store, "s").await;
        say("holding");
        hear();
        return;
    }
    let place = Place::new();
    let mut child = Child::start(&place);
    assert_eq!(child.report(), "holding");
    let stores = join_all((0..4).map(|_| place.open())).await;
    let claim_on_all = async || {
        let claims = join_all(stores.iter().map(|store| store.claim(claim()))).await;
        claims.into_iter().flat_map(Result::unwrap).collect::<Vec<_>>()
    };
    assert!(row(&stores[0], "s").await.leased);
    assert_eq!(claim_on_all().await, []);

    let stale = place.lock_files().remove(0);
    child.kill();
    assert!(stale.exists());
    assert_eq!(claim_on_all().await.iter().map(|lease| lease.abandoned).collect::<Vec<_>>(), [true]);
    assert!(!stale.exists());
}

#[tokio::test]
async fn a_kill_while_writing_loses_nothing_that_was_acknowledged() {
    if is_child() {
        let store = open_in_child().await;
        let lease = store.claim(claim()).await.unwrap().remove(0);
        for head in lease.head.0.. {
            store.commit(appending(&lease, head, "1".repeat(3000))).await.unwrap();
            say(head + 1);
        }
    }
    let place = Place::new();
    leased(&place.open().await, "s").await;
    for round in 0..10 {
        let mut child = Child::start(&place);
        let first = child.reports().nth(round * 7).expect("the child must take over from the one before");
        child.kill();
        let acknowledged = Seq(child.reports().last().unwrap_or(first).parse().unwrap());

        let store = place.open().await;
        let row = active(&store).await.remove(0);
        assert!(!row.leased && (acknowledged..=acknowledged.next()).contains(&row.head), "{acknowledged}, {row:?}");
        let last = store.read(Read::new(id("s"), row.head, 10)).await.unwrap();
        assert_eq!(last.iter().map(|record| record.body.len()).collect::<Vec<_>>(), [3000]);
    }
    assert_eq!(place.sql().query_row("PRAGMA integrity_check", [], |row| row.get::<_, String>(0)).unwrap(), "ok");
}

/// In a process of its own, where no other test has threads or files.
#[cfg(target_os = "linux")]
#[tokio::test]
async fn a_dropped_store_leaves_no_thread_and_no_open_file() {
    if is_child() {
        let count = || ["task", "fd"].map(|kind| std::fs::read_dir(format!("/proc/self/{kind}")).unwrap().count());
        let before = count();
        let store = open_in_child().await;
        leased(&store, "s").await;
        assert!(count() > before);
        drop(store);
        // The system lists a thread for a moment after it has been joined.
        let deadline = std::time::Instant::now() + std::time::Duration::from_secs(20);
        while count() != before && std::time::Instant::now() < deadline {
            std::thread::yield_now();
        }
        return say(count() == before);
    }
    let place = Place::new();
    assert_eq!(Child::start(&place).report(), "true");
}
