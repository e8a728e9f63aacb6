//! The stream of one message, and of a whole session.

use std::sync::{
    Arc,
    atomic::{AtomicUsize, Ordering},
};

use buffaly_core::{
    Cron, Error, ErrorKind, LocalRelay, Packets, Relay, Serve, SessionState,
    chat::{End, Update},
    model::{Delta, ModelReply},
    testing::Step,
};
use serde_json::json;

use super::{Screen, follow, shown, waiting};
use crate::support::*;

#[test]
fn text_and_arguments_stream_with_positions_and_end_in_the_stored_items() {
    simulate(async |world| {
        world.script(
            [Step::call("look", json!({"say": "it is here"})).saying("On it. "), Step::say("Found it.")]
                .map(|step| step.paced(SECOND)),
        );
        let Process { session, .. } = world.start(profile().tool(world.tool("look"))).await;
        let mut updates = session.follow(&submit(&session, "Where?").await).await.unwrap();

        let (mut screen, mut arguments, mut next) = (Screen::default(), String::new(), (None, 0));
        while let Some(update) = updates.next().await.transpose().unwrap() {
            if let Update::Delta { attempt, position, delta, .. } = &update {
                assert_eq!(*position, if next.0 == Some(*attempt) { next.1 } else { 0 });
                next = (Some(*attempt), position + delta.content().len() as u64);
                arguments.extend(matches!(delta, Delta::Call { index: 0, .. }).then(|| delta.content()));
            }
            screen.apply(update);
        }

        assert_eq!(arguments, r#"{"say":"it is here"}"#);
        assert_eq!(
            screen.shown(),
            ["User: Where?", "model: On it. ", "look: Succeeded", "model: Found it.", "Answered"]
        );
        assert_eq!(
            (screen.end.clone(), screen.discards, screen.shown()),
            (Some(End::Answered), 0, shown(&session).await)
        );
    });
}

#[test]
fn a_failed_a_rejected_and_a_rewritten_attempt_are_each_discarded() {
    simulate(async |world| {
        let failed = Step::fail(Error::new(ErrorKind::Unavailable, "down")).streaming("Half an ans");
        let rewritten = Step::reply(ModelReply::text("Quite another.")).streaming("One answer.");
        let promise = Step::say("Let me check the depot.");
        world.script([failed, rewritten, promise, Step::say("Yes.")].map(|step| step.after(SECOND)));
        let Process { session, .. } = world.start(profile().tool(world.tool("look"))).await;

        for (discards, reply) in [(2, "model: Quite another."), (1, "model: Yes.")] {
            let (screen, _) = follow(&session, &submit(&session, "Well?").await).await;
            assert_eq!(screen.shown(), ["User: Well?", reply, "Answered"]);
            assert_eq!(screen.discards, discards);
        }
    });
}

#[test]
fn a_late_and_a_slow_subscriber_get_the_reply_from_its_start() {
    simulate(async |world| {
        let long = (0..3000).map(|number| format!("wörd{number} ")).collect::<String>();
        world.script([Step::hang().streaming(&long).after(SECOND)]);
        let Process { session, .. } = world.start(profile()).await;
        let receipt = submit(&session, "Count.").await;
        let slow = session.follow(&receipt).await.unwrap();
        tokio::time::sleep(2 * SECOND).await;

        for mut updates in [session.follow(&receipt).await.unwrap(), session.updates(None).await.unwrap(), slow] {
            let mut screen = Screen::default();
            screen.until(&mut updates, |screen| screen.text.len() >= long.len()).await;
            assert_eq!(screen.text, long);
        }
        session.stop().await.unwrap();
    });
}

/// Loses three packets in eleven.
#[derive(Default)]
struct Lossy(LocalRelay, AtomicUsize);

impl Relay for Lossy {
    fn publish(&self, packet: String) {
        assert!(packet.len() < 8000);
        if ![2, 3, 7].contains(&(self.1.fetch_add(1, Ordering::Relaxed) % 11)) {
            self.0.publish(packet);
        }
    }

    fn subscribe(&self) -> Packets {
        self.0.subscribe()
    }
}

#[test]
fn a_subscriber_elsewhere_gets_the_reply_so_far_over_a_lossy_relay_and_drops_a_dead_workers_attempt() {
    simulate(async |world| {
        let dying =
            format!("{} {}", "\u{1}é".repeat(500), (0..60).map(|number| format!("{number} ")).collect::<String>());
        world.script([Step::hang().streaming(&dying).paced(SECOND), Step::say("The whole reply.").paced(SECOND)]);
        let relay = Arc::new(Lossy::default());
        let first = world.start_with(|builder| builder.profile(profile()).relay(relay.clone())).await;
        let client = world.start_with(|builder| builder.serve(Serve::Nothing).relay(relay.clone())).await;
        let receipt = submit(&client.session, "Count.").await;
        tokio::time::sleep(5 * SECOND).await;

        let (mut screen, mut updates) = (Screen::default(), client.session.follow(&receipt).await.unwrap());
        screen.until(&mut updates, |screen| screen.text.contains(" 30 ")).await;
        assert!(dying.starts_with(&screen.text));
        first.crash();
        let _second = world.start_with(|builder| builder.profile(profile()).relay(relay)).await;

        assert_eq!(screen.until_an_end(&mut updates).await, End::Answered);
        assert_eq!((screen.discards, &screen.shown()[1]), (1, &"model: The whole reply.".to_owned()));
    });
}

#[test]
fn each_way_that_a_message_ends_ends_its_stream_also_long_after() {
    simulate(async |world| {
        world.script([Step::fail(Error::new(ErrorKind::Unauthorized, "no key")), Step::hang().streaming("So far")]);
        let Process { session, runtime, .. } = world.start(profile()).await;
        let failed = submit(&session, "One.").await;
        let (stopped, withdrawn, held) =
            (submit(&session, "Two.").await, submit(&session, "Three.").await, submit(&session, "Four.").await);
        until(&session, 2, "input").await;
        session.withdraw(&withdrawn.id).await.unwrap();
        let mut live = session.follow(&held).await.unwrap();
        session.stop().await.unwrap();
        assert_eq!(Screen::default().until_an_end(&mut live).await, End::Stopped);
        runtime.until_idle().await.unwrap();

        for (receipt, kind) in [(failed, ErrorKind::Unauthorized), (withdrawn, ErrorKind::Withdrawn)] {
            assert!(matches!(follow(&session, &receipt).await.1, End::Failed { failure } if failure.kind == kind));
        }
        assert_eq!(follow(&session, &stopped).await.0.shown(), ["User: Two.", "model: So far", "Stopped"]);
        assert_eq!(follow(&session, &held).await.1, End::Stopped);
        session.kill().await.unwrap();
        assert!(
            matches!(follow(&session, &held).await.1, End::Failed { failure } if failure.kind == ErrorKind::Halted)
        );
        let unknown = serde_json::from_value(json!({"id": "unknown", "after": 0})).unwrap();
        assert_fails(session.follow(&unknown).await, ErrorKind::NotFound, "has no message unknown");
    });
}

#[test]
fn a_queued_sender_is_told_what_it_waits_behind() {
    simulate(async |world| {
        world.script([Step::call("pay", json!({})), Step::say("Paid."), Step::say("Two."), Step::say("Three.")]);
        let Process { session, .. } = world.start(profile().tool(world.tool("pay").needs_approval())).await;
        let call = waiting(follow(&session, &submit(&session, "Pay.").await).await.1).remove(0);
        submit(&session, "Two.").await;
        let mut updates = session.follow(&submit(&session, "Three.").await).await.unwrap();

        updates.next().await.unwrap().unwrap();
        let Some(Ok(Update::Queued(queued))) = updates.next().await else { panic!("it was not told") };
        assert_eq!(
            (queued.state, queued.ahead, &queued.approvals[..]),
            (SessionState::Waiting, 1, &[call.clone()][..])
        );

        session.approve(call.id).await.unwrap();
        let mut screen = Screen::default();
        screen.until_an_end(&mut updates).await;
        assert_eq!(screen.shown(), ["User: Three.", "model: Three.", "Answered"]);
    });
}

#[test]
fn a_sessions_subscription_brings_turns_that_no_user_began_and_makes_up_for_a_gap() {
    simulate(async |world| {
        let Process { session, .. } = world.start(profile()).await;
        session.send("Hello.").await.unwrap();
        session.schedule("tick", Cron::new("* * * * *", "UTC").unwrap(), "Tick.".into()).await.unwrap();
        let (mut screen, mut updates) = (Screen::default(), session.updates(None).await.unwrap());
        screen.until_an_end(&mut updates).await;
        assert!(screen.shown()[3].starts_with("Schedule"), "{screen:?}");

        drop(updates);
        until(&session, 4, "turn.completed").await;
        session.unschedule("tick").await.unwrap();
        let mut updates = session.updates(Some(screen.items.last().unwrap().seq)).await.unwrap();
        screen.apply(updates.next().await.unwrap().unwrap());
        assert_eq!((screen.items.len(), screen.shown()), (12, shown(&session).await));
    });
}
