//! Ending a runtime, and handing its sessions over.

use buffaly_core::{ErrorKind, Seq, SessionState, entry::CallStatus, testing::Step, tool::Effect};
use futures::StreamExt;
use serde_json::json;
use tokio::time::{Instant, timeout};

use crate::support::*;

#[test]
fn shutdown_lets_a_running_call_finish_and_hands_over_at_once() {
    simulate(async |world| {
        world.script([Step::call("charge", json!({"seconds": 10})), Step::say("One."), Step::say("Two.")]);
        let first = world.start(profile().tool(world.tool("charge"))).await;
        submit(&first.session, "One.").await;
        let queued = submit(&first.session, "Two.").await;
        until(&first.session, 1, "call.started").await;

        first.runtime.shutdown().await;

        assert_eq!((statuses(&first.session).await, world.requests().len()), (vec![CallStatus::Succeeded], 1));
        assert_eq!(first.session.status().await.unwrap().state, SessionState::Pending);
        let Process { session, .. } = world.start(profile().tool(world.tool("charge"))).await;
        assert_eq!(timeout(SECOND, session.wait(&queued)).await.unwrap().unwrap().text, "Two.");
        assert!(texts(&session, "turn.recovered").await.is_empty());
    });
}

#[test]
fn shutdown_stores_a_running_reply_and_leaves_its_calls_to_the_next_worker() {
    simulate(async |world| {
        world.script([Step::call("charge", json!({})).after(5 * SECOND), Step::say("Charged.")]);
        let first = world.start(profile().tool(world.tool("charge"))).await;
        let receipt = submit(&first.session, "Charge.").await;
        tick().await;

        first.runtime.shutdown().await;

        assert!(world.runs("charge").is_empty());
        world.start(profile().tool(world.tool("charge"))).await.session.wait(&receipt).await.unwrap();
        assert_eq!((world.runs("charge").len(), world.requests().len()), (1, 2));
    });
}

#[test]
fn what_outlasts_the_grace_is_aborted_as_by_a_crash() {
    simulate(async |world| {
        let calls = ["charge", "read"].map(|name| (name, json!({"seconds": 100})));
        world.script([Step::calls(calls), Step::hang().streaming("Half"), Step::say("Whole.")]);
        let profile =
            profile().tools([world.tool("charge").independent(), world.tool("read").effect(Effect::ReadOnly)]);
        let receipt = submit(&world.client().await.session, "Go.").await;
        for kind in ["call.started", "call.finished"] {
            let Process { session, runtime, .. } = world.start(profile.clone()).await;
            until(&session, 2, kind).await;
            let start = Instant::now();
            runtime.shutdown_within(5 * SECOND).await;
            assert_eq!((start.elapsed().as_secs(), world.running(), world.row().await.leased), (5, 0, false));
        }

        let Process { session, .. } = world.start(profile).await;
        session.wait(&receipt).await.unwrap();
        assert_eq!(statuses(&session).await, [CallStatus::Unknown, CallStatus::Succeeded]);
        assert_eq!(texts(&session, "reply").await, ["", "Whole."]);
    });
}

#[test]
fn shutdown_ends_streams_and_waits_but_not_reading_or_sending() {
    simulate(async |world| {
        let Process { session, runtime, .. } = world.start(profile()).await;
        let answered = submit(&session, "One.").await;
        session.wait(&answered).await.unwrap();
        let (of_session, of_runtime) = (session.events(Seq::FIRST), runtime.events());

        runtime.shutdown().await;

        assert_eq!((of_session.count().await, of_runtime.count().await), (6, 0));
        assert_eq!(session.wait(&answered).await.unwrap().text, "OK.");
        assert_fails(session.send("Two.").await, ErrorKind::Unavailable, "the message is stored");
        assert_fails(runtime.until_idle().await, ErrorKind::Unavailable, "shut down");
        assert_eq!(session.queued().await.unwrap().len(), 1);
    });
}

#[test]
fn shutdown_does_not_wait_for_ever_on_a_store_that_is_down() {
    simulate(async |world| {
        let Process { session, runtime, store } = world.start(profile()).await;
        session.send("Hello.").await.unwrap();
        store.break_down(ErrorKind::Unavailable);

        timeout(10 * SECOND, runtime.shutdown_within(5 * SECOND)).await.unwrap();

        let writes = store.writes();
        tokio::time::sleep(MINUTE).await;
        assert_eq!(store.writes(), writes);
    });
}

#[test]
fn a_runtime_lives_until_its_last_session_is_dropped() {
    simulate(async |world| {
        world.script([Step::call("work", json!({"seconds": 100})), Step::say("Unsure.")]);
        let Process { session, runtime, .. } = world.start(profile().tool(world.tool("work"))).await;
        drop(runtime);
        let receipt = submit(&session, "Work.").await;
        until(&session, 1, "call.started").await;
        assert_eq!(world.running(), 1);

        drop(session);
        tick().await;

        assert_eq!(world.running(), 0);
        let Process { session, .. } = world.start(profile().tool(world.tool("work"))).await;
        assert_eq!(session.wait(&receipt).await.unwrap().text, "Unsure.");
    });
}
