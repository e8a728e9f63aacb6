//! Approvals as a front end meets them: in the stream, with a deadline, and with edited arguments.

use buffaly_core::{
    Builtin, Decision, ErrorKind, Message, Ruling, Seq,
    chat::{CallState, Content, End},
    entry::{CallStatus, Redaction},
    testing::Step,
    tool::{Effect, ToolCall},
};
use serde_json::json;

use super::{Screen, follow, shown, waiting};
use crate::support::*;

#[test]
fn the_stream_waits_only_once_the_calls_beside_an_approval_can_go_no_further() {
    simulate(async |world| {
        let (slow, after) = (("look", json!({"seconds": 5})), ("look", json!({})));
        world.script([Step::calls([slow, ("pay", json!({"cents": 5})), after]), Step::say("Paid.")]);
        let tools = [world.tool("look").effect(Effect::ReadOnly), world.tool("pay").needs_approval()];
        let Process { session, .. } = world.start(profile().tools(tools)).await;
        let receipt = submit(&session, "Pay.").await;

        let (screen, end) = follow(&session, &receipt).await;
        assert_eq!(screen.shown()[2..], ["look: Succeeded", "pay: asks", "look: open"]);
        let calls = waiting(end);
        assert_eq!((calls.len(), &calls[0].arguments), (1, &json!({"cents": 5})));

        let (mut screen, mut updates) = (Screen::default(), session.follow(&receipt).await.unwrap().past_waits());
        assert_eq!(waiting(screen.until_an_end(&mut updates).await), calls);
        session.approve(calls[0].id).await.unwrap();
        assert_eq!((screen.until_an_end(&mut updates).await, screen.shown()), (End::Answered, shown(&session).await));
    });
}

#[test]
fn a_childs_approval_comes_with_its_arguments_and_then_its_result() {
    simulate(async |world| {
        let delegate = Step::call("delegate", json!({"name": "clerk", "task": "Pay."}));
        world.script([delegate, Step::call("pay", json!({"cents": 5})), Step::say("Paid."), Step::say("All done.")]);
        let lead = profile().builtins(&[Builtin::Delegation]).tool(world.tool("pay").needs_approval());
        let Process { session, .. } = world.start(lead).await;
        let mut updates = session.follow(&submit(&session, "Have it paid.").await).await.unwrap().past_waits();

        let mut screen = Screen::default();
        let call = waiting(screen.until_an_end(&mut updates).await).remove(0);
        assert_eq!((call.child.is_some(), &call.arguments), (true, &json!({"cents": 5})));
        session.decide(call.id, Decision::approve().with_arguments(json!({"cents": 3}))).await.unwrap();

        assert_eq!(screen.until_an_end(&mut updates).await, End::Answered);
        assert_eq!(screen.shown()[2..5], ["delegate: Succeeded", "pay: Succeeded", "model: All done."]);
        assert_eq!((screen.shown(), world.runs("pay")[0].arguments()), (shown(&session).await, &json!({"cents": 3})));
    });
}

#[test]
fn a_childs_approval_is_closed_with_the_call_that_waits_for_the_child() {
    simulate(async |world| {
        let delegate = Step::call("delegate", json!({"name": "clerk", "task": "Pay."}));
        world.script([delegate, Step::call("pay", json!({})), Step::say("As you wish.").after(SECOND)]);
        let lead = profile().builtins(&[Builtin::Delegation]).tool(world.tool("pay").needs_approval());
        let Process { session, runtime, .. } = world.start(lead).await;
        let mut updates = session.follow(&submit(&session, "Have it paid.").await).await.unwrap().past_waits();
        let mut screen = Screen::default();
        waiting(screen.until_an_end(&mut updates).await);

        let (new, _) = follow(&session, &submit(&session, Message::new("Never mind.").steer()).await).await;
        screen.until(&mut updates, |screen| screen.shown().contains(&"User: Never mind.".into())).await;
        runtime.until_idle().await.unwrap();

        assert_eq!(new.shown(), ["User: Never mind.", "model: As you wish.", "Answered"]);
        assert_eq!(screen.shown()[2..4], ["delegate: Unknown", "pay: NotRun"]);
        assert_eq!(Some(&screen.items[3]), session.transcript(None, 1).await.unwrap().items.get(3));
    });
}

#[test]
fn an_approval_that_nobody_gives_in_time_is_closed_also_after_a_restart() {
    simulate(async |world| {
        world.script([Step::calls([("pay", json!({})), ("sign", json!({}))]), Step::say("Not paid.")]);
        let tools = [world.tool("pay").needs_approval().approval_timeout(MINUTE), world.tool("sign").needs_approval()];
        let profile = with_limits(|limits| limits.approval_timeout = Some(10 * MINUTE)).tools(tools);
        let first = world.start(profile.clone()).await;
        let receipt = submit(&first.session, "Pay.").await;
        let calls = waiting(follow(&first.session, &receipt).await.1);
        assert!(calls.iter().all(|call| matches!(call.state, CallState::NeedsApproval { deadline: Some(_), .. })));
        first.runtime.until_idle().await.unwrap();
        first.crash();

        tokio::time::sleep(2 * MINUTE).await;
        let late = world.client().await.session.approve(calls[0].id).await;
        assert_fails(late, ErrorKind::Conflict, "not waiting for approval");
        let Process { session, .. } = world.start(profile).await;
        until(&session, 1, "call.finished").await;
        assert_eq!(session.status().await.unwrap().approvals[0].id, calls[1].id);

        assert_eq!(session.wait(&receipt).await.unwrap().text, "Not paid.");
        assert_eq!((statuses(&session).await, world.runs("pay").len()), (vec![CallStatus::NotRun; 2], 0));
        assert_has(&dialogue(&world.last_request())[2], "nobody approved it in time");
    });
}

#[test]
fn edited_arguments_pass_policy_again_and_the_model_is_told_of_them() {
    simulate(async |world| {
        world.script([Step::calls(vec![("pay", json!({"cents": 50})); 2]), Step::say("Paid less.")]);
        let policy = |call: &ToolCall| match call.arguments()["cents"].as_u64() {
            Some(..100) => Ruling::Ask("it costs money".into()),
            _ => Ruling::Deny("too much".into()),
        };
        let Process { session, .. } = world.start(profile().tool(world.tool("pay")).policy(policy)).await;
        let receipt = submit(&session, "Pay.").await;
        let calls = waiting(follow(&session, &receipt).await.1);
        let edit = |arguments| Decision::approve().with_arguments(arguments);

        assert_fails(session.decide(calls[0].id, edit(json!([]))).await, ErrorKind::Invalid, "JSON object");
        let denial = Decision::deny().with_arguments(json!({}));
        assert_fails(session.decide(calls[0].id, denial).await, ErrorKind::Invalid, "a denial cannot");
        for (call, cents) in [(0, 7531), (1, 20), (1, 20)] {
            session.decide(calls[call].id, edit(json!({"cents": cents}))).await.unwrap();
        }
        assert_fails(session.approve(calls[1].id).await, ErrorKind::Conflict, "other arguments");
        session.wait(&receipt).await.unwrap();

        assert_eq!(statuses(&session).await, [CallStatus::Denied, CallStatus::Succeeded]);
        assert_eq!(world.runs("pay").iter().map(ToolCall::arguments).collect::<Vec<_>>(), [&json!({"cents": 20})]);
        assert_has(&dialogue(&world.last_request())[3], r#"changed its arguments to {"cents":20}"#);
        let items = session.transcript(None, 1).await.unwrap().items;
        assert!(matches!(&items[2].content, Content::Call(call) if call.arguments == json!({"cents": 20})));

        session.redact(Redaction::new(calls[0].id.reply(), "support", "Private.")).await.unwrap();
        assert!(!json!(session.timeline().range(Seq::FIRST..).await.unwrap()).to_string().contains(":7531"));
    });
}
