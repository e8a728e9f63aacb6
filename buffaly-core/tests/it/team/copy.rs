//! Copying a whole store, teams and all.

use buffaly_core::{
    ErrorKind, Serve, SessionId,
    store::{self, Copied, List, MemoryStore, Read, Record, Store},
    testing::{Fault, FaultyStore},
};

use super::*;

fn watched(world: &World) -> Profile {
    lead(world).companion(always(Handling::record(Review::new("fine"))))
}

/// A root with a child, a watcher and a call that waits, and a session of another tenant with mail unread.
async fn fill(world: &World) {
    let Process { session, runtime, .. } = world.start(watched(world)).await;
    session.send(play(json!([[delegate("a", json!([]))]]))).await.unwrap();
    submit(&session, &play(json!([[["pay", {"say": "Paid."}]]]))).await;
    session.next_approval().await.unwrap();
    runtime.until_idle().await.unwrap();
    runtime.shutdown().await;
    submit(&runtime.session(("north", "desk"), &session.status().await.unwrap().profile).await.unwrap(), "Hello.")
        .await;
}

async fn contents(store: &impl Store) -> Vec<(SessionId, String, Vec<Record>)> {
    let mut all = Vec::new();
    for row in store.list(List::new(100)).await.unwrap() {
        let records = store.read(Read::new(row.session.clone(), Default::default(), 1000)).await.unwrap();
        all.push((row.session, format!("{} {}", row.pool, row.incarnation), records));
    }
    all
}

async fn copy(world: &World, to: impl Store) -> Result<Copied> {
    store::copy(world.store.clone(), to, |_| {}).await
}

#[test]
fn a_copied_store_has_every_tenant_and_team_and_the_work_goes_on_only_there() {
    simulate(async |world| {
        fill(world).await;
        tokio::time::sleep(MINUTE).await;
        let (before, new, mut named) = (contents(&world.store).await, MemoryStore::new(), Vec::new());

        let copied = store::copy(world.store.clone(), new.clone(), |id| named.push(id.clone())).await.unwrap();

        assert_eq!((copied.sessions, copied.refused.len()), (4, 0));
        for ((id, identity, records), old) in contents(&new).await.into_iter().zip(&before) {
            assert!((&id, &identity) == (&old.0, &old.1) && records.starts_with(&old.2), "{id}");
        }
        let old = world.start(watched(world)).await;
        old.session.approve(old.session.next_approval().await.unwrap().id).await.unwrap();
        old.runtime.until_idle().await.unwrap();
        assert_has(&old.session.status().await.unwrap().halted.unwrap().message, "copied to another store");
        assert_eq!(world.runs("pay").len(), 0);

        let runtime = world.builder(new).profile(watched(world)).start().await.unwrap();
        let listed: Vec<_> = runtime.all_sessions().map_ok(|info| info.session).try_collect().await.unwrap();
        assert_eq!(listed, named);
        let session = runtime.find(KEY).await.unwrap();
        session.approve(session.next_approval().await.unwrap().id).await.unwrap();
        runtime.until_idle().await.unwrap();
        assert_eq!((world.runs("pay").len(), findings(&runtime).await.len()), (1, 2));
        assert_eq!(texts(&runtime.find(("north", "desk")).await.unwrap(), "reply").await, ["OK."]);
    });
}

#[test]
fn a_copy_that_fails_at_any_write_is_finished_by_running_it_again() {
    simulate(async |world| {
        fill(world).await;
        let counter = FaultyStore::new(MemoryStore::new());
        copy(world, counter.clone()).await.unwrap();
        let faults = [Fault::FailAfter(ErrorKind::Unavailable), Fault::FailBefore(ErrorKind::StorageFull)];
        for (write, fault) in (1..=counter.writes()).flat_map(|write| faults.map(|fault| (write, fault))) {
            let new = MemoryStore::new();
            let faulty = FaultyStore::new(new.clone());
            faulty.inject(write, fault);
            assert!(copy(world, faulty).await.is_err(), "{fault:?} at write {write}");

            let again = copy(world, new.clone()).await.unwrap();
            assert_eq!((again.sessions + again.unchanged, again.refused.len()), (4, 0), "{fault:?} at write {write}");
            assert_eq!(contents(&new).await, contents(&world.store).await);
        }
    });
}

#[test]
fn a_copy_names_the_sessions_that_are_held_taken_or_changed_and_copies_the_rest() {
    simulate(async |world| {
        fill(world).await;
        let new = MemoryStore::new();
        let there = world.builder(new.clone()).serve(Serve::Nothing).start().await.unwrap();
        there.session(("north", "desk"), "other").await.unwrap();
        let first = copy(world, new.clone()).await.unwrap();
        assert_eq!((first.sessions, first.refused.len()), (3, 1));
        assert_fails(Err::<(), _>(first.refused[0].1.clone()), ErrorKind::Conflict, "another session of that name");
        there.purge(("north", "desk")).await.unwrap();

        let Process { session, .. } = world.client().await;
        submit(&session, "Late.").await;
        let second = copy(world, new.clone()).await.unwrap();
        assert_eq!((second.sessions, second.unchanged, &second.refused[0].0), (1, 2, session.id()));
        assert_has(&second.refused[0].1.to_string(), "has changed since");

        let Process { session, .. } = world.start(watched(world)).await;
        session.resume().await.unwrap();
        session.deny(session.next_approval().await.unwrap().id, "no").await.unwrap();
        tick().await;
        let third = copy(world, MemoryStore::new()).await.unwrap();
        assert_fails(Err::<(), _>(third.refused[0].1.clone()), ErrorKind::Conflict, "a worker holds");
    });
}

#[test]
fn a_copy_after_a_crash_at_any_write_repeats_no_event() {
    for write in 1..=14 {
        simulate(async move |world| {
            let doomed = FaultyStore::new(world.store.clone());
            doomed.inject(write, Fault::CrashAfter);
            let first = world.builder(doomed.clone()).profile(watched(world)).start().await.unwrap();
            tokio::select! {
                () = doomed.crashed() => {}
                _ = async {
                    first.session(KEY, "agent").await.unwrap().send("One.").await.unwrap();
                    tokio::time::sleep(MINUTE).await;
                } => {}
            }
            tokio::time::sleep(MINUTE).await;

            let new = MemoryStore::new();
            assert_eq!(copy(world, new.clone()).await.unwrap().refused.len(), 0);
            let runtime = world.builder(new).profile(watched(world)).start().await.unwrap();
            runtime.until_idle().await.unwrap();
            if runtime.find(KEY).await.unwrap().status().await.unwrap().turns > 0 {
                assert_eq!(findings(&runtime).await.len(), 1, "after write {write}");
            }
        });
    }
}
