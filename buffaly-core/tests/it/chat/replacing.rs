//! Regenerating and editing a message.

use buffaly_core::{
    ErrorKind, Message, MessageContext,
    chat::{Content, End},
    testing::Step,
    tool::Effect,
};
use serde_json::json;

use super::{Screen, follow, shown, waiting};
use crate::support::*;

fn regenerate(key: &str) -> Message {
    Message::regenerate(key.parse().unwrap())
}

#[test]
fn a_replaced_message_and_all_after_it_leave_the_context_and_the_transcript_but_not_the_timeline() {
    simulate(async |world| {
        world.script(["A.", "B.", "C.", "D.", "E.", "F."].map(Step::say));
        let Process { session, .. } = world.start(profile()).await;
        let mut updates = session.updates(None).await.unwrap();
        for key in ["one", "two", "three"] {
            session.send(Message::new(key).key(key).context(MessageContext::new().user("u-19"))).await.unwrap();
        }

        for _ in 0..2 {
            assert_eq!(session.send(regenerate("three").key("again")).await.unwrap().text, "D.");
        }
        assert_eq!(dialogue(&world.last_request())[3..], ["model: B.", "user: three"]);
        let latest = session.transcript(None, 1).await.unwrap().items.pop().unwrap().content;
        assert!(
            matches!(latest, Content::Message { id: Some(id), user: Some(user), .. } if id == "three" && user == "u-19")
        );
        session.send(Message::new("2").replacing("two".parse().unwrap())).await.unwrap();
        session.send(regenerate("two")).await.unwrap();

        assert_eq!(dialogue(&world.last_request()), ["user: one", "model: A.", "user: 2"]);
        assert_eq!(shown(&session).await, ["User: one", "model: A.", "Answered", "User: 2", "model: F.", "Answered"]);
        assert_eq!(texts(&session, "reply").await.len(), 6);
        assert_fails(session.submit(regenerate("three")).await, ErrorKind::NotFound, "no user's message three");
        let mut screen = Screen::default();
        screen.until(&mut updates, |screen| screen.end.is_some() && screen.shown().contains(&"model: F.".into())).await;
        assert_eq!(screen.shown(), shown(&session).await);
    });
}

#[test]
fn an_effect_of_the_replaced_answer_is_told_to_the_model_and_never_repeated_unasked() {
    simulate(async |world| {
        let calls = |cents| Step::calls([("look", json!({})), ("pay", json!({"cents": cents, "say": "receipt 77"}))]);
        world.script([calls(5), Step::say("Paid."), Step::say("It is paid."), calls(6), Step::say("Left it.")]);
        let profile = profile().tool(world.tool("look").effect(Effect::ReadOnly)).tool(world.tool("pay"));
        let first = world.start(profile.clone()).await;
        first.session.send(Message::new("Pay.").key("m")).await.unwrap();
        first.session.send(regenerate("m")).await.unwrap();
        first.runtime.shutdown().await;

        // The answer in between made no call, and the new call is not quite the same.
        let Process { session, .. } = world.start(profile).await;
        let receipt = submit(&session, regenerate("m")).await;
        let call = waiting(follow(&session, &receipt).await.1).remove(0);
        let [message] = &dialogue(&world.last_request())[..] else { panic!("the old answer is in view") };
        assert!(
            message.contains(r#"- pay {"cents":5,"say":"receipt 77"} gave: receipt 77"#) && !message.contains("look")
        );
        assert_eq!((call.tool.as_str(), world.runs("look").len(), world.runs("pay").len()), ("pay", 2, 1));
        session.deny(call.id, "It is paid.").await.unwrap();
        session.wait(&receipt).await.unwrap();

        world.script([calls(7), Step::say("Paid more."), calls(8), Step::say("And more.")]);
        session.send("Pay more.").await.unwrap();
        assert_eq!(world.runs("pay").len(), 2);
    });
}

#[test]
fn an_answer_without_effects_is_replaced_without_a_question() {
    simulate(async |world| {
        world.script([
            Step::call("pay", json!({})),
            Step::say("Paid."),
            Step::say("No."),
            Step::call("pay", json!({"cents": 1})),
            Step::say("Paid."),
        ]);
        let Process { session, .. } = world.start(profile().tool(world.tool("pay"))).await;
        session.send("Pay.").await.unwrap();
        session.send(Message::new("Again.").key("m")).await.unwrap();
        assert_eq!((session.send(regenerate("m")).await.unwrap().text.as_str(), world.runs("pay").len()), ("Paid.", 2));
    });
}

#[test]
fn replacing_a_message_ends_its_running_or_waiting_turn_and_takes_the_messages_after_it_along() {
    for first in [Step::hang().streaming("So far"), Step::call("pay", json!({}))] {
        simulate(async |world| {
            world.script([first, Step::say("Anew.")]);
            let Process { session, .. } = world.start(profile().tool(world.tool("pay").needs_approval())).await;
            let old = submit(&session, Message::new("Go.").key("m")).await;
            until(&session, 1, "input").await;
            let later = submit(&session, "And then?").await;

            assert_eq!(world.client().await.session.send(regenerate("m")).await.unwrap().text, "Anew.");
            assert_fails(session.wait(&later).await, ErrorKind::Withdrawn, "withdrawn");

            assert_eq!((follow(&session, &old).await.1, world.runs("pay").len()), (End::Stopped, 0));
            assert_eq!(dialogue(&world.last_request()), ["user: Go."]);
        });
    }
}

#[test]
fn a_message_that_a_summary_covers_can_be_replaced_and_the_model_is_told() {
    simulate(async |world| {
        let Process { session, .. } = world.start(profile()).await;
        session.send(Message::new("Ship north.").key("m")).await.unwrap();
        session.compact().await.unwrap().unwrap();
        session.send("Is it there?").await.unwrap();

        session.send(Message::new("Ship south.").replacing("m".parse().unwrap())).await.unwrap();

        let [_summary, message] = &dialogue(&world.last_request())[..] else { panic!("more is in view") };
        assert!(message.starts_with("user: Ship south.") && message.contains("that is withdrawn"), "{message}");
        assert_eq!(shown(&session).await, ["User: Ship south.", "model: OK.", "Answered"]);
    });
}

#[test]
fn what_the_user_said_last_stands_while_a_tool_of_the_replaced_turn_finishes() {
    let edit = |text: &str| Message::new(text).replacing("m".parse().unwrap());
    for (stops, last, seen) in [
        (false, edit("Refund 1043."), &["user: Refund 1043."][..]),
        (true, Message::new("Never mind."), &["user: Refund 1042.", "user: Never mind."]),
    ] {
        simulate(async move |world| {
            world.script([Step::call("look", json!({"seconds": 30})), Step::say("OK.")]);
            let Process { session, .. } =
                world.start(profile().tool(world.tool("look").effect(Effect::ReadOnly))).await;
            submit(&session, Message::new("Refund 1041.").key("m")).await;
            until(&session, 1, "call.started").await;

            submit(&session, edit("Refund 1042.")).await;
            if stops {
                session.stop().await.unwrap();
            }
            session.send(last).await.unwrap();

            assert_eq!(dialogue(&world.last_request()), seen);
            assert_eq!(session.status().await.map(|status| (status.turns, status.queued)).unwrap(), (2, 0));
        });
    }
}
