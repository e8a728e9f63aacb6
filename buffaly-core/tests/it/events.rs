//! Event streams of a session and of a runtime.

use std::collections::HashMap;

use buffaly_core::{Event, Seq, Serve, model::Delta, testing::FaultyStore, testing::Step};
use futures::{StreamExt, future::join_all};
use serde_json::json;
use tokio::time::timeout;

use crate::{support::*, workers::Hinting};

fn short(event: Event) -> String {
    match event {
        Event::Entry { entry, .. } => entry.kind().to_owned(),
        Event::Delta { delta: Delta::Text(text), .. } => format!("+{text}"),
        other => panic!("unexpected: {other:?}"),
    }
}

#[test]
fn a_reply_streams_before_it_is_committed() {
    simulate(async |world| {
        world.script([Step::say("Good morning.").after(SECOND)]);
        let Process { session, .. } = world.start(profile()).await;
        let events = session.events(Seq(3));
        submit(&session, "Hello.").await;

        let seen: Vec<_> = events.take(6).map(|event| short(event.unwrap())).collect().await;

        assert_eq!(seen, ["turn.started", "input", "+Good ", "+morning.", "reply", "turn.completed"]);
    });
}

#[test]
fn a_stream_replays_from_any_position_and_goes_live() {
    simulate(async |world| {
        let Process { session, .. } = world.start(profile()).await;
        session.send("One.").await.unwrap();
        let mut streams = [0, 1, 4, 7, 9].map(|from| (from.max(1) - 1, session.events(Seq(from as u64))));
        for (index, events) in &mut streams[..3] {
            assert_eq!(next_entry(events).await.seq.0, *index as u64 + 1);
            *index += 1;
        }
        session.send("Two.").await.unwrap();

        let all = entries(&session).await;
        for (index, events) in &mut streams {
            for expected in &all[*index..] {
                assert_eq!(&*next_entry(events).await, expected);
            }
            timeout(MINUTE, next_entry(events)).await.unwrap_err();
        }
    });
}

#[test]
fn the_event_bus_follows_every_session_or_replays_one() {
    simulate(async |world| {
        world.script([Step::say("Hello.")]);
        let Process { runtime, session, .. } = world.start(profile()).await;
        let bus = runtime.event_bus();
        let mut live = bus.subscribe();
        session.send("Hi.").await.unwrap();
        while short(live.next().await.unwrap().unwrap()) != "turn.completed" {}
        let mut replayed = bus.subscribe_to(session.id(), Seq::FIRST).unwrap();
        assert_eq!(short(replayed.next().await.unwrap().unwrap()), "session.created");
    });
}

#[test]
fn deltas_never_follow_the_reply_that_holds_them() {
    simulate(async |world| {
        let Process { session, runtime, .. } = world.start(profile()).await;
        let events = session.events(Seq(5));
        session.send("Hello.").await.unwrap();
        runtime.shutdown().await;

        assert_eq!(events.map(|event| short(event.unwrap())).collect::<Vec<_>>().await, ["reply", "turn.completed"]);
    });
}

#[test]
fn a_slow_reader_of_a_session_misses_no_entry() {
    simulate(async |world| {
        world.respond(|_| Step::say("word ".repeat(300)));
        let Process { session, runtime, .. } = world.start(profile()).await;
        let mut events = session.events(Seq::FIRST);
        next_entry(&mut events).await;
        timeout(SECOND, events.next()).await.unwrap_err();
        for _ in 0..100 {
            session.send("Hello.").await.unwrap();
        }

        let all = entries(&session).await;
        for expected in &all[1..] {
            assert_eq!(&*next_entry(&mut events).await, expected);
        }
        runtime.shutdown().await;
        assert!(events.next().await.is_none());
    });
}

#[test]
fn a_slow_reader_of_a_runtime_misses_no_entry_of_any_session() {
    simulate(async |world| {
        world.respond(|_| Step::say("word ".repeat(300)));
        let Process { session, runtime, .. } = world.start(profile()).await;
        session.send("Before.").await.unwrap();
        let (before, mut events) = (entries(&session).await.len(), runtime.events());
        let other = runtime.session("other", "agent").await.unwrap();
        for _ in 0..80 {
            session.send("Hello.").await.unwrap();
            other.send("Hello.").await.unwrap();
        }
        runtime.shutdown().await;

        let (mut seen, mut deltas) = (HashMap::<_, Vec<_>>::new(), 0);
        while let Some(event) = events.next().await {
            match event.unwrap() {
                Event::Entry { session, entry, .. } => seen.entry(session).or_default().push((*entry).clone()),
                _ => deltas += 1,
            }
        }
        assert_eq!(seen[session.id()], entries(&session).await[before..]);
        assert_eq!(seen[other.id()], entries(&other).await);
        assert!((1..160 * 300).contains(&deltas), "only deltas are lost, but {deltas} came");
    });
}

#[test]
fn a_stream_follows_a_session_that_another_runtime_runs() {
    simulate(async |world| {
        let (worker, client) = (world.start(profile()).await, world.client().await);
        let (events, mut own) = (client.session.events(Seq(3)), client.runtime.events());
        submit(&worker.session, "Hello.").await;

        let seen: Vec<_> = events.take(4).map(|event| short(event.unwrap())).collect().await;

        assert_eq!(seen, ["turn.started", "input", "reply", "turn.completed"]);
        timeout(MINUTE, own.next()).await.unwrap_err();
    });
}

#[test]
fn a_stream_shows_the_last_workers_entries_as_soon_as_its_own_runtime_takes_over() {
    simulate(async |world| {
        world.script([Step::call("work", json!({"seconds": 5})), Step::hang()]);
        let first = world.start(profile().tool(world.tool("work"))).await;
        submit(&first.session, "Work.").await;
        until(&first.session, 1, "call.started").await;
        let second = world.start(profile().tool(world.tool("work"))).await;
        let mut events = second.session.events(world.row().await.head.next());
        timeout(SECOND, events.next()).await.unwrap_err();

        first.runtime.shutdown().await;
        tokio::time::sleep(SECOND).await;

        assert_eq!(timeout(SECOND, next_entry(&mut events)).await.unwrap().kind(), "call.finished");
    });
}

#[test]
fn a_crowd_of_waiters_polls_the_store_at_a_bounded_rate_and_is_still_answered() {
    simulate(async |world| {
        let polled = FaultyStore::new(Hinting(world.store.clone(), tokio::sync::broadcast::channel(1).0));
        let client = world.builder(polled.clone()).serve(Serve::Nothing).start().await.unwrap();
        let session = client.session(KEY, "agent").await.unwrap();
        let receipt = submit(&session, "Hello.").await;
        let mut crowd = Box::pin(join_all((0..2000).map(|_| session.wait(&receipt))));
        assert!(timeout(2 * SECOND, &mut crowd).await.is_err());

        let before = polled.calls();
        assert!(timeout(5 * SECOND, &mut crowd).await.is_err());
        let each_second = (polled.calls() - before) / 5;
        assert!((1000..2500).contains(&each_second), "{each_second} polls a second");

        let _worker = world.start(profile()).await;
        assert!(crowd.await.into_iter().all(|answer| answer.unwrap().text == "OK."));
    });
}
