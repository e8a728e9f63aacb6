//! Stop: the turn ends before its next step.

use buffaly_core::{
    ErrorKind, Message,
    SessionState::{Stopped, Stopping, Waiting},
    entry::{Body, CallStatus},
    model::Finish,
    testing::Step,
};
use serde_json::json;
use tokio::time::timeout;

use crate::support::*;

#[test]
fn stop_keeps_the_text_that_had_streamed_and_marks_it_interrupted() {
    simulate(async |world| {
        world.script([Step::hang().streaming("Once upon a"), Step::say("Fine.")]);
        let first = world.start(profile()).await;
        let receipt = submit(&first.session, "A story.").await;
        tick().await;
        first.session.stop().await.unwrap();
        first.crash();

        let Process { session, .. } = world.start(profile()).await;
        assert_fails(session.wait(&receipt).await, ErrorKind::Stopped, "was stopped");
        let interrupted = |body: &Body| matches!(body, Body::Reply(reply) if reply.finish == Finish::Interrupted);
        assert!(entries(&session).await.iter().any(|entry| interrupted(&entry.body)));
        session.send("Shorter.").await.unwrap();
        assert_eq!(dialogue(&world.last_request()), ["user: A story.", "model: Once upon a", "user: Shorter."]);
    });
}

#[test]
fn stop_before_any_text_leaves_no_blank_message() {
    for streamed in ["", " \n"] {
        simulate(async move |world| {
            world.script([Step::hang().streaming(streamed), Step::say("Fine.")]);
            let Process { session, .. } = world.start(profile()).await;
            submit(&session, "One.").await;
            tick().await;
            session.stop().await.unwrap();

            session.send("Two.").await.unwrap();
            assert_eq!(dialogue(&world.last_request()), ["user: One.", "user: Two."]);
        });
    }
}

#[test]
fn stop_lets_running_tools_finish_and_gives_every_other_call_a_result() {
    simulate(async |world| {
        let calls = [("work", json!({"seconds": 20})), ("gated", json!({})), ("work", json!({"park": true}))];
        world.script([Step::calls(calls), Step::say("Fine.")]);
        let tools = [world.tool("work").independent(), world.tool("gated").needs_approval()];
        let Process { session, .. } = world.start(profile().tools(tools)).await;
        let receipt = submit(&session, "Work.").await;
        until(&session, 1, "call.parked").await;

        session.stop().await.unwrap();

        assert_eq!((session.status().await.unwrap().state, world.running()), (Stopping, 1));
        assert_fails(session.wait(&receipt).await, ErrorKind::Stopped, KEY);
        assert_eq!(statuses(&session).await, [CallStatus::Succeeded, CallStatus::NotRun, CallStatus::Unknown]);
        assert_has(&results(&session).await[1].text, "never started");
        assert_has(&results(&session).await[2].text, "may have taken effect");
        assert_eq!((session.status().await.unwrap().state, world.requests().len()), (Stopped, 1));
        assert_eq!(session.send("Again.").await.unwrap().text, "Fine.");
    });
}

#[test]
fn the_queue_waits_after_stop_until_it_is_resumed() {
    simulate(async |world| {
        world.script([Step::hang(), Step::say("Second.")]);
        let Process { session, .. } = world.start(profile()).await;
        let (first, second) = (submit(&session, "One.").await, submit(&session, "Two.").await);
        tick().await;
        session.stop().await.unwrap();
        assert_fails(session.wait(&second).await, ErrorKind::Stopped, "stays queued");
        assert!(!world.row().await.leased);

        session.resume().await.unwrap();

        assert_eq!(session.wait(&second).await.unwrap().text, "Second.");
        assert_fails(session.wait(&first).await, ErrorKind::Stopped, "was stopped");
    });
}

#[test]
fn a_corrective_message_goes_first_even_if_the_turn_is_still_stopping() {
    for (seconds, correction) in [(0, Message::new("Wrong!")), (20, Message::new("Wrong!").steer())] {
        simulate(async move |world| {
            world.script([Step::call("work", json!({"seconds": seconds})), Step::hang()]);
            let Process { session, runtime, .. } = world.start(profile().tool(world.tool("work"))).await;
            submit(&session, "Work.").await;
            submit(&session, "Queued.").await;
            until(&session, 1, "call.started").await;
            session.stop().await.unwrap();
            world.respond(|_| Step::say("OK."));

            session.send(correction).await.unwrap();

            runtime.until_idle().await.unwrap();
            assert_eq!(texts(&session, "input").await, ["Work.", "Wrong!", "Queued."]);
            assert_eq!(session.status().await.unwrap().turns, 3);
        });
    }
}

#[test]
fn a_correction_comes_after_the_steering_that_was_queued_before_stop() {
    simulate(async |world| {
        world.script([Step::hang()]);
        let Process { session, runtime, .. } = world.start(profile()).await;
        submit(&session, "Work.").await;
        tick().await;
        for message in [Message::new("Queued."), Message::new("Left.").steer(), Message::new("More.").steer()] {
            submit(&session, message).await;
        }
        session.stop().await.unwrap();
        world.respond(|_| Step::say("OK."));

        session.send("No, right!").await.unwrap();

        runtime.until_idle().await.unwrap();
        assert_eq!(dialogue(&world.requests()[1]), ["user: Work.", "user: Left.", "user: More.", "user: No, right!"]);
        assert_eq!(session.status().await.unwrap().turns, 3);
    });
}

#[test]
fn stop_acts_within_a_second_from_another_process_and_ahead_of_the_queue() {
    simulate(async |world| {
        world.respond(|_| Step::hang());
        let (_worker, Process { session, .. }) = (world.start(profile()).await, world.client().await);
        submit(&session, "Running.").await;
        until(&session, 1, "input").await;
        for _ in 0..200 {
            submit(&session, "Queued.").await;
        }

        timeout(SECOND, session.stop()).await.unwrap().unwrap();

        assert_eq!(entries(&session).await.last().unwrap().kind(), "turn.completed");
        let status = session.status().await.unwrap();
        assert_eq!((status.state, status.queued), (Stopped, 200));
    });
}

#[test]
fn stop_with_no_worker_holds_for_the_next_one() {
    simulate(async |world| {
        let Process { session, .. } = world.client().await;
        submit(&session, "Hello.").await;
        session.stop().await.unwrap();
        session.stop().await.unwrap();
        assert_eq!(session.status().await.unwrap().state, Stopped);

        world.start(profile()).await.runtime.until_idle().await.unwrap();

        assert_eq!(kinds(&entries(&session).await), ["session.created", "input.queued", "session.stopped"]);
    });
}

#[test]
fn a_stopped_turns_call_cannot_be_approved_even_before_a_worker_closes_it() {
    simulate(async |world| {
        world.script([Step::call("gated", json!({}))]);
        let Process { session, runtime, .. } = world.start(profile().tool(world.tool("gated").needs_approval())).await;
        submit(&session, "Work.").await;
        let call = until_state(&session, Waiting).await.approvals[0].id;
        runtime.shutdown().await;
        session.stop().await.unwrap();
        submit(&session, "Wrong!").await;

        assert_eq!(session.status().await.unwrap().approvals, []);
        assert_fails(session.approve(call).await, ErrorKind::Conflict, "not waiting for approval");
    });
}
