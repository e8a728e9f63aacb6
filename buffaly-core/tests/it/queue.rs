//! Input: queued, steering, withdrawn and keyed.

use std::sync::Arc;

use buffaly_core::{ErrorKind, Message, Session, testing::Step};
use futures::future::join_all;
use serde_json::json;

use crate::support::*;

async fn queued(session: &Arc<dyn Session>) -> Vec<String> {
    session.queued().await.unwrap().into_iter().map(|input| input.text).collect()
}

#[test]
fn queued_messages_get_a_turn_each_in_order() {
    simulate(async |world| {
        world.script(["1", "2", "3"].map(|text| Step::say(text).after(SECOND)));
        let Process { session, .. } = world.start(profile()).await;
        let receipts = [submit(&session, "a").await, submit(&session, "b").await, submit(&session, "c").await];
        tick().await;
        assert_eq!(queued(&session).await, ["b", "c"]);

        for (receipt, text) in receipts.iter().zip(["1", "2", "3"]).rev() {
            assert_eq!(session.wait(receipt).await.unwrap().text, text);
        }
        assert_eq!(texts(&session, "input").await, ["a", "b", "c"]);
    });
}

#[test]
fn a_backlog_of_several_inbox_pages_runs_in_order() {
    simulate(async |world| {
        let Process { session, .. } = world.client().await;
        let mut sent: Vec<_> = (0..150).map(|number| number.to_string()).collect();
        let receipts = join_all(sent.iter().map(|text| submit(&session, text))).await;
        session.withdraw(&receipts[0].id).await.unwrap();
        sent.remove(0);
        assert_eq!(queued(&session).await, sent);

        world.start(profile()).await.runtime.until_idle().await.unwrap();

        assert_eq!(texts(&session, "input").await, sent);
    });
}

#[test]
fn simultaneous_senders_on_two_workers_lose_no_turn() {
    on_threads(async |world| {
        world.respond(|request| Step::say(dialogue(request).pop().unwrap()));
        let workers = [world.start(profile()).await, world.start(profile()).await];
        let senders = (0..8).map(|sender| {
            let session = Arc::clone(&workers[sender % 2].session);
            tokio::spawn(async move {
                for number in 0..5 {
                    let text = format!("{sender}.{number}");
                    assert_eq!(session.send(&text).await.unwrap().text, format!("user: {text}"));
                }
            })
        });
        join_all(senders).await.into_iter().for_each(Result::unwrap);

        assert_eq!(texts(&workers[0].session, "input").await.len(), 40);
    });
}

#[test]
fn steering_joins_the_running_turn_after_its_results() {
    simulate(async |world| {
        world.script([Step::call("work", json!({"seconds": 5})), Step::say("In blue."), Step::say("Later.")]);
        let Process { session, .. } = world.start(profile().tool(world.tool("work"))).await;
        let first = submit(&session, "Paint.").await;
        until(&session, 1, "call.started").await;
        submit(&session, "Then sweep.").await;

        let steered = session.send(Message::new("Use blue.").steer()).await.unwrap();

        assert_eq!(session.wait(&first).await.unwrap(), steered);
        assert_eq!(dialogue(&world.requests()[1]), ["user: Paint.", "model: work()", "work: done", "user: Use blue."]);
    });
}

#[test]
fn steering_during_the_last_reply_keeps_the_turn_going() {
    simulate(async |world| {
        world.script([Step::say("Red.").after(SECOND), Step::say("Blue.")]);
        let Process { session, .. } = world.start(profile()).await;
        let first = submit(&session, "Paint.").await;
        tick().await;
        submit(&session, Message::new("Use blue.").steer()).await;

        assert_eq!(session.wait(&first).await.unwrap().text, "Blue.");
        assert_eq!(session.status().await.unwrap().turns, 1);
    });
}

#[test]
fn steering_with_no_turn_to_join_gets_its_own() {
    simulate(async |world| {
        world.respond(|_| Step::say("OK.").after(SECOND));
        let Process { session, .. } = world.start(with_limits(|limits| limits.rounds = 1)).await;
        let first = submit(&session, Message::new("While idle.").steer()).await;
        tick().await;
        let second = session.send(Message::new("In the last round.").steer()).await.unwrap();

        assert!(session.wait(&first).await.unwrap().turn < second.turn);
    });
}

#[test]
fn a_withdrawn_message_never_reaches_the_model() {
    simulate(async |world| {
        world.respond(|_| Step::say("OK.").after(5 * SECOND));
        let (worker, Process { session, .. }) = (world.start(profile()).await, world.client().await);
        let running = submit(&worker.session, "Running.").await;
        let regretted = submit(&session, "Regretted.").await;
        tick().await;

        session.withdraw(&regretted.id).await.unwrap();

        assert_fails(session.wait(&regretted).await, ErrorKind::Withdrawn, "withdrawn");
        assert_fails(session.withdraw(&regretted.id).await, ErrorKind::NotFound, "no message");
        assert_fails(session.withdraw(&running.id).await, ErrorKind::NotFound, "begun");
        worker.runtime.until_idle().await.unwrap();
        assert_eq!(texts(&session, "input").await, ["Running."]);
    });
}

#[test]
fn a_withdrawal_that_comes_too_late_says_so() {
    simulate(async |world| {
        world.respond(|_| Step::say("OK.").after(SECOND / 20));
        let (worker, client) = (world.start(profile()).await, world.client().await);
        submit(&worker.session, "One.").await;
        tick().await;
        let second = submit(&worker.session, "Two.").await;

        assert_fails(client.session.withdraw(&second.id).await, ErrorKind::NotFound, "its turn may have begun");
        client.session.wait(&second).await.unwrap();
    });
}

#[test]
fn a_key_is_accepted_once_in_a_sessions_life() {
    simulate(async |world| {
        world.script([Step::say("Paid.").after(SECOND), Step::say("Other.")]);
        let message = || Message::new("Pay.").key("invoice 7");
        let first = world.start(profile()).await;
        let receipt = submit(&first.session, message()).await;
        assert_eq!(submit(&first.session, message()).await, receipt);
        first.session.send("Other.").await.unwrap();
        first.crash();

        let Process { session, .. } = world.start(profile()).await;
        assert_eq!(submit(&session, message()).await, receipt);
        let changed = session.submit(Message::new("Changed.").key("invoice 7")).await;
        assert_fails(changed, ErrorKind::Conflict, "belongs to another message");
        assert_eq!(session.send(message()).await.unwrap().text, "Paid.");
        assert_eq!(texts(&session, "input").await, ["Pay.", "Other."]);
    });
}

#[test]
fn a_full_queue_refuses_a_message_until_it_has_room() {
    simulate(async |world| {
        world.respond(|_| Step::say("OK.").after(MINUTE));
        let Process { session, .. } = world.start(with_limits(|limits| limits.queued = 2)).await;
        let running = submit(&session, "Running.").await;
        tick().await;
        submit(&session, "One.").await;
        submit(&session, "Two.").await;

        assert_fails(session.submit("Three.").await, ErrorKind::QueueFull, "2 messages");
        assert_fails(session.submit(Message::new("Three.").key("3")).await, ErrorKind::QueueFull, KEY);

        session.wait(&running).await.unwrap();
        submit(&session, "Three.").await;
        assert_eq!(queued(&session).await, ["Two.", "Three."]);
    });
}

#[test]
fn a_full_queue_does_not_refuse_a_repeat_of_a_message_in_it() {
    simulate(async |world| {
        let Process { session, .. } = world.start(with_limits(|limits| limits.queued = 1)).await;
        session.kill().await.unwrap();
        tick().await;
        let receipt = submit(&session, Message::new("Pay.").key("invoice 7")).await;

        assert_eq!(submit(&session, Message::new("Pay.").key("invoice 7")).await, receipt);
    });
}

#[test]
fn a_queue_is_limited_in_bytes_too() {
    simulate(async |world| {
        world.respond(|_| Step::hang());
        let Process { session, .. } = world.start(with_limits(|limits| limits.queued_bytes = 1000)).await;
        submit(&session, "Running.").await;
        tick().await;
        submit(&session, "x".repeat(1000)).await;

        assert_fails(session.submit("More.").await, ErrorKind::QueueFull, "1000 bytes");
    });
}

#[test]
fn a_queue_is_limited_while_no_worker_runs() {
    simulate(async |world| {
        let profile = with_limits(|limits| limits.queued = 2);
        let Process { session, .. } =
            world.start_with(|builder| builder.profile(profile).serve(buffaly_core::Serve::Nothing)).await;
        submit(&session, "One.").await;
        submit(&session, "Two.").await;

        assert_fails(session.submit("Three.").await, ErrorKind::QueueFull, "full");
    });
}

#[test]
fn a_sender_who_stops_waiting_undoes_nothing() {
    simulate(async |world| {
        world.respond(|_| Step::say("OK.").after(MINUTE));
        let Process { session, runtime, .. } = world.start(profile()).await;

        tokio::time::timeout(SECOND, session.send("Hello.")).await.unwrap_err();

        runtime.until_idle().await.unwrap();
        assert_eq!(texts(&session, "reply").await, ["OK."]);
    });
}

#[test]
fn each_waiting_sender_hears_what_became_of_its_own_message() {
    simulate(async |world| {
        world.respond(|request| Step::say(dialogue(request).pop().unwrap()).after(SECOND));
        let (_worker, Process { session, .. }) = (world.start(profile()).await, world.client().await);
        let mut receipts = Vec::new();
        for text in ["a", "b", "c", "d"] {
            receipts.push(submit(&session, text).await);
        }
        let wait = async |index: usize| session.wait(&receipts[index]).await.map_err(|error| error.kind());
        let gives_up = tokio::time::timeout(SECOND / 2, wait(1));
        let withdraws = async {
            tokio::time::sleep(SECOND / 2).await;
            session.withdraw(&receipts[2].id).await.unwrap();
        };
        let comes_late = async {
            tokio::time::sleep(SECOND * 3 / 2).await;
            wait(3).await
        };

        let (gave_up, (), withdrawn, last, again) = tokio::join!(gives_up, withdraws, wait(2), wait(3), comes_late);

        assert!(gave_up.is_err());
        assert_eq!(withdrawn.unwrap_err(), ErrorKind::Withdrawn);
        assert!(last.as_ref().unwrap().text.ends_with('d'));
        assert_eq!(again.unwrap().turn, last.unwrap().turn);
    });
}
