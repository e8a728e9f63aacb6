//! Forking at a turn.

use buffaly_core::{ErrorKind, Message, Seq, SessionState, TurnKey, entry::Body, testing::Step};
use serde_json::json;

use crate::{agent::*, support::*};

#[test]
fn a_fork_has_all_up_to_its_turn_and_outlives_a_purge_of_its_source() {
    simulate(async |world| {
        let Process { session, runtime, .. } = world.start(agent(world)).await;
        let (long, report) = (json!({"say": "x".repeat(100_000)}), json!({"name": "report", "content": "Kept."}));
        calls(world, &session, [("look", long), ("save_artifact", report), ("write_scratch", json!({"text": "a"}))])
            .await;
        let (turn, copied) = (session.status().await.unwrap().latest_turn.unwrap().key, entries(&session).await);
        call(world, &session, "write_scratch", json!({"text": "later"})).await;
        let fork = runtime.fork(KEY, turn, "Fork").await.unwrap();
        runtime.purge(KEY).await.unwrap();

        let mut entries = entries(&fork).await;
        let last = entries.pop().unwrap().body;
        assert!(matches!(last, Body::SessionForked(forked) if forked.source == *session.id() && forked.after == turn));
        assert_eq!(entries, copied);
        assert_eq!(fork.layers().scratch().read().await.unwrap().value, "a");
        assert_eq!(fork.layers().markdown("artifacts/report").await.unwrap(), "Kept.");
        assert_eq!(fork.timeline().output(&results(&fork).await[0]).await.unwrap().len(), 100_000);
        fork.send("Another way.").await.unwrap();
        let [answer, next] = &dialogue(&world.last_request())[5..] else { panic!("{:?}", world.last_request()) };
        assert!(answer == "model: Done." && next.ends_with("\n\nAnother way."), "{answer} {next}");
    });
}

#[test]
fn a_stop_and_the_messages_that_waited_in_the_source_stay_behind_and_their_keys_are_free() {
    simulate(async |world| {
        let Process { session, runtime, .. } = world.start(agent(world)).await;
        world.script([Step::hang(), Step::say("In the fork.")]);
        submit(&session, "First.").await;
        submit(&session, Message::new("Second.").key("second")).await;
        until(&session, 1, "turn.started").await;
        session.stop().await.unwrap();
        let turn = until_state(&session, SessionState::Stopped).await.latest_turn.unwrap().key;

        let fork = runtime.fork(KEY, turn, "Fork").await.unwrap();
        let status = fork.status().await.unwrap();
        assert_eq!((status.state, status.queued), (SessionState::Idle, 0));
        assert_eq!(fork.send(Message::new("Second.").key("second")).await.unwrap().text, "In the fork.");
        assert_eq!(session.queued().await.unwrap().len(), 1);
    });
}

#[test]
fn a_fork_needs_a_turn_that_has_ended_and_a_free_name() {
    simulate(async |world| {
        let Process { session, runtime, .. } = world.start(agent(world)).await;
        world.script([Step::say(numbers(200_000)), Step::hang()]);
        let ended = session.send("First.").await.unwrap().turn;
        submit(&session, "Second.").await;
        until(&session, 2, "turn.started").await;
        let running = TurnKey(latest(&session, "turn.started").await.seq);

        assert_fails(runtime.fork(KEY, running, "Fork").await, ErrorKind::Conflict, "has not ended");
        assert_fails(runtime.fork(KEY, TurnKey(Seq(1)), "Fork").await, ErrorKind::NotFound, "has no turn 1");
        assert_fails(runtime.fork("Nobody", ended, "Fork").await, ErrorKind::NotFound, "does not exist");
        assert_fails(runtime.fork(KEY, ended, KEY).await, ErrorKind::Conflict, "already exists");
        runtime.fork(KEY, ended, "Fork").await.unwrap();
    });
}

#[test]
fn a_fork_has_what_the_host_wrote_before_the_next_turn() {
    simulate(async |world| {
        let Process { session, runtime, .. } = world.start(agent(world)).await;
        let turn = session.send("One.").await.unwrap().turn;
        let revision = session.layers().scratch().append("Before.", Seq(0)).await.unwrap();
        session.send("Two.").await.unwrap();
        session.layers().scratch().append("After.", revision).await.unwrap();
        let fork = runtime.fork(KEY, turn, "Fork").await.unwrap();
        assert_eq!(fork.layers().markdown("Scratch.md").await.unwrap(), "Before.");
        assert_eq!(texts(&fork, "input").await, ["One."]);
    });
}
