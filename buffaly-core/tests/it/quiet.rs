//! A runtime does not poll a store that can say that nothing has changed.

use std::time::Duration;

use buffaly_core::{
    Builtin, Cron, Event, Profile, Runtime, Seq, Serve, SessionId,
    entry::Body,
    store::{MemoryStore, Store},
    testing::{Clock, FaultyStore, ScriptedProvider, Step},
};
use futures::FutureExt;
use serde_json::json;
use tokio::time::{Instant, sleep};

use crate::support::*;

const DAY: Duration = Duration::from_secs(86_400);

async fn start(store: &FaultyStore<MemoryStore>, serve: Serve, model: ScriptedProvider) -> Runtime {
    let profile = Profile::new("agent").model("scripted:any").builtins(&[Builtin::Sleep]);
    let clock = Clock::simulated_from("2030-01-01T00:30:00Z".parse().unwrap());
    Runtime::builder(store.clone()).clock(clock).serve(serve).provider(model).profile(profile).start().await.unwrap()
}

#[tokio::test(start_paused = true)]
async fn a_day_of_sleep_with_a_waiter_and_a_subscriber_takes_few_store_calls() {
    for serve in [Serve::All, Serve::Opened] {
        let (store, began) = (FaultyStore::new(MemoryStore::new()), Instant::now());
        let model = ScriptedProvider::new([Step::call("sleep", json!({"seconds": 86_400})), Step::say("Awake.")]);
        let session = start(&store, serve, model).await.session("s", "agent").await.unwrap();
        let mut events = session.events(Seq::FIRST);
        let subscriber = async {
            while !matches!(events.next().await, Some(Ok(Event::Entry { entry, .. })) if matches!(entry.body, Body::TurnCompleted(_)))
            {
            }
        };

        let (answer, ()) = tokio::join!(session.send("Sleep."), subscriber);

        assert_eq!(answer.unwrap().text, "Awake.");
        assert!((DAY..DAY + SECOND).contains(&began.elapsed()), "{:?}", began.elapsed());
        // Polling would take over 1,700,000.
        assert!(store.calls() < 8_000, "{}", store.calls());
    }
}

#[tokio::test(start_paused = true)]
async fn an_hourly_schedule_fires_all_day_on_a_quiet_store() {
    let (store, model) = (FaultyStore::new(MemoryStore::new()), ScriptedProvider::from_fn(|_| Step::say("OK.")));
    let session = start(&store, Serve::All, model.clone()).await.session("s", "agent").await.unwrap();
    session.schedule("hourly", Cron::new("0 * * * *", "UTC").unwrap(), "Check.".into()).await.unwrap();

    sleep(DAY).await;

    assert_eq!(model.requests().len(), 24);
    assert!(store.calls() < 3_000, "{}", store.calls());
}

#[test]
fn another_process_is_heard_as_promptly_after_a_quiet_time() {
    simulate(async |world| {
        world.script([Step::say("Here."), Step::hang()]);
        let (_worker, client) = (world.start(profile()).await, world.client().await);
        sleep(10 * MINUTE + SECOND).await;
        let sent = Instant::now();
        assert_eq!(client.session.send("There?").await.unwrap().text, "Here.");
        assert!(sent.elapsed() <= SECOND / 4, "{:?}", sent.elapsed());

        client.session.submit("Think.").await.unwrap();
        sleep(10 * MINUTE + SECOND).await;
        let stopped = Instant::now();
        client.session.stop().await.unwrap();
        assert!(stopped.elapsed() <= SECOND / 4, "{:?}", stopped.elapsed());
    });
}

#[tokio::test(start_paused = true)]
async fn a_change_before_the_first_poll_is_not_missed() {
    let (store, id): (_, SessionId) = (MemoryStore::new(), "s".try_into().unwrap());
    let early = store.next_change(Some(&id)).unwrap();
    store.purge(&id).await.unwrap();
    assert_eq!((early.now_or_never(), store.next_change(None).unwrap().now_or_never()), (Some(()), None));
}
