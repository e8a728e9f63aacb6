//! A review with a fault at each of its writes to the store in turn.

use buffaly_core::{
    Message,
    testing::{Fault, FaultyStore},
};

use super::*;

/// Plays a turn and its review with a fault in the first process. It gives none if the work has fewer writes.
async fn play(worker: Vec<Calls>, critic: Vec<Calls>, write: u64, fault: Fault) -> Option<Shop> {
    println!("with {fault:?} at write {write}");
    let world = World::new();
    if critic.is_empty() {
        world.words.lock().unwrap().push("recurring");
    }
    world.script(worker, critic);
    let work = async |runtime: &Runtime| {
        runtime.session("s", "ops").await?.submit(Message::new("Release the api.").key("go")).await?;
        runtime.until_idle().await
    };
    let store = FaultyStore::new(world.store.clone());
    store.inject(write, fault);
    let first = world.start(store.clone()).await;
    tokio::select! {
        biased;
        () = store.crashed() => {}
        () = async { while work(&first).await.is_err() {} } => {}
    }
    let is_reached = store.writes() >= write;
    store.crash();
    drop(first);
    let shop = Shop::of(world).await;
    work(&shop.runtime).await.unwrap();
    is_reached.then_some(shop)
}

async fn with_each_fault(worker: Vec<Calls>, critic: Vec<Calls>, check: impl AsyncFn(Shop)) {
    for fault in [Fault::CrashBefore, Fault::CrashAfter, Fault::FailAfter(ErrorKind::Unavailable)] {
        let mut write = 1;
        while let Some(shop) = play(worker.clone(), critic.clone(), write, fault).await {
            let runtime = shop.runtime.clone();
            check(shop).await;
            runtime.shutdown().await;
            write += 1;
        }
        assert!(write > 20, "only {write} writes");
    }
}

#[tokio::test(start_paused = true)]
async fn a_fault_at_any_write_leaves_one_revision_and_one_review() {
    // The action is the model's, or with no script a draft.
    for critic in [learn(), Vec::new()] {
        with_each_fault(release(), critic, async |shop| {
            assert_eq!((shop.verdicts().await, shop.revisions().await), (vec![Some(Verdict::Created)], 1));
            assert_eq!(shop.critic().await.timeline().ledger().await.unwrap().len(), 1);
            assert_results(&shop.results().await, &["", "", "\"read_back\":true", "Recorded"]);
        })
        .await;
    }
}

#[tokio::test(start_paused = true)]
async fn a_fault_at_any_write_leaves_one_notice_and_no_workaround() {
    let critic = [vec![searches(), classed(write(RELEASE), "misuse", "")], report()].concat();
    with_each_fault([release(), vec![command("crash")]].concat(), critic, async |shop| {
        let review = shop.ledger().await.turns.remove(0);
        assert!(review.verdict == Some(Verdict::SuspectedBug) && review.notified, "{review:?}");
        assert_eq!((shop.notices().await.len(), shop.revisions().await), (1, 2));
        assert_eq!(shop.actions.list().await.unwrap(), []);
    })
    .await;
}
