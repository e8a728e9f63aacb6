//! Policies, and the decisions of people.

use buffaly_core::{
    Decision, ErrorKind, Message, Policy, Rules, Ruling,
    SessionState::Waiting,
    async_trait,
    entry::CallStatus::{Denied, Invalid, NotRun, Succeeded},
    testing::Step,
    tool::{FnTool, ToolCall},
};
use serde_json::json;

use crate::support::*;

#[test]
fn a_call_waits_for_approval_through_a_restart_and_holds_no_lease() {
    simulate(async |world| {
        world.script([Step::call("pay", json!({"amount": 5})), Step::say("Paid.")]);
        let profile = profile().tool(world.tool("pay")).policy(|_: &ToolCall| Ruling::Ask("it costs money".into()));
        let first = world.start(profile.clone()).await;
        let receipt = submit(&first.session, "Pay.").await;
        let call = until_state(&first.session, Waiting).await.approvals.remove(0);
        assert_eq!((call.arguments, call.reason.as_deref()), (json!({"amount": 5}), Some("it costs money")));
        assert_eq!((world.row().await.leased, world.runs("pay").len()), (false, 0));
        first.runtime.until_idle().await.unwrap();
        first.crash();

        let Process { session, .. } = world.start(profile).await;
        session.decide(call.id, Decision::approve().by("u-19")).await.unwrap();

        assert_eq!(session.wait(&receipt).await.unwrap().text, "Paid.");
        assert_eq!(world.runs("pay")[0].id(), call.id);
        assert_eq!(session.timeline().call(call.id).await.unwrap().decision, Some(Decision::approve().by("u-19")));
    });
}

#[test]
fn the_gated_calls_of_one_reply_are_decided_separately_and_in_any_order() {
    simulate(async |world| {
        world.script([Step::calls(vec![("pay", json!({})); 2]), Step::say("Paid one.")]);
        let Process { session, runtime, .. } = world.start(profile().tool(world.tool("pay").needs_approval())).await;
        submit(&session, "Pay.").await;
        let calls = until_state(&session, Waiting).await.approvals;

        session.approve(calls[1].id).await.unwrap();
        session.approve(calls[1].id).await.unwrap();
        runtime.until_idle().await.unwrap();
        assert_eq!((world.runs("pay").len(), &session.status().await.unwrap().approvals[..]), (0, &calls[..1]));
        session.deny(calls[0].id, "once is enough").await.unwrap();
        assert_fails(session.approve(calls[0].id).await, ErrorKind::Conflict, "already been denied");
        runtime.until_idle().await.unwrap();

        session.deny(calls[0].id, "again").await.unwrap();
        assert_fails(session.deny(calls[1].id, "no").await, ErrorKind::Conflict, "already been approved");
        assert_eq!((statuses(&session).await, world.runs("pay").len()), (vec![Denied, Succeeded], 1));
        assert_has(&dialogue(&world.last_request())[2], "once is enough");
    });
}

#[test]
fn a_steering_message_closes_the_calls_that_wait_and_a_queued_one_does_not() {
    simulate(async |world| {
        world.script([Step::calls([("pay", json!({})), ("ship", json!({}))]), Step::say("Dropped."), Step::say("Hi.")]);
        let tools = [world.tool("pay").needs_approval(), world.tool("ship")];
        let Process { session, runtime, .. } = world.start(profile().tools(tools)).await;
        let receipt = submit(&session, "Pay and ship.").await;
        let call = until_state(&session, Waiting).await.approvals.remove(0);
        submit(&session, "Hello.").await;
        runtime.until_idle().await.unwrap();
        assert_eq!(session.status().await.unwrap().approvals.len(), 1);

        assert_eq!(session.send(Message::new("Never mind.").steer()).await.unwrap().text, "Dropped.");
        assert_eq!(session.wait(&receipt).await.unwrap().text, "Dropped.");
        assert_eq!(session.timeline().call(call.id).await.unwrap().result.unwrap().status, NotRun);
        assert_fails(session.approve(call.id).await, ErrorKind::Conflict, "is not waiting for approval");
        assert!(world.runs("pay").is_empty() && world.runs("ship").is_empty());
    });
}

#[test]
fn steering_that_comes_while_the_model_writes_is_not_left_behind_an_approval() {
    simulate(async |world| {
        world.script([Step::call("pay", json!({})).after(MINUTE), Step::say("Dropped.")]);
        let Process { session, .. } = world.start(profile().tool(world.tool("pay").needs_approval())).await;
        submit(&session, "Pay.").await;
        tokio::time::sleep(SECOND).await;

        assert_eq!(session.send(Message::new("Never mind.").steer()).await.unwrap().text, "Dropped.");
        assert!(world.runs("pay").is_empty());
    });
}

#[test]
fn an_approval_covers_only_its_own_call() {
    simulate(async |world| {
        world.respond(|_| Step::call("pay", json!({"amount": 5})));
        let Process { session, runtime, .. } = world.start(profile().tool(world.tool("pay").needs_approval())).await;
        let twin = runtime.session("twin", "agent").await.unwrap();
        submit(&session, "Pay.").await;
        submit(&twin, "Pay.").await;
        let call = until_state(&session, Waiting).await.approvals[0].id;
        assert_eq!(until_state(&twin, Waiting).await.approvals[0].id.reply(), call.reply());

        assert_fails(twin.approve(call).await, ErrorKind::NotFound, "no call");
        session.approve(call).await.unwrap();

        runtime.until_idle().await.unwrap();
        assert_ne!(session.status().await.unwrap().approvals[0].id, call);
        assert_eq!(world.runs("pay").len(), 1);
    });
}

#[test]
fn of_two_racing_decisions_one_wins_and_the_other_is_told() {
    simulate(async |world| {
        world.script([Step::calls([("pay", json!({})), ("work", json!({"seconds": 60}))])]);
        let _worker =
            world.start(profile().tools([world.tool("pay").needs_approval(), world.tool("work").independent()])).await;
        let Process { session, .. } = world.client().await;
        submit(&session, "Pay.").await;
        until(&session, 1, "approval.requested").await;
        let call = session.status().await.unwrap().approvals[0].id;

        let (denial, approval) = tokio::join!(biased; session.deny(call, "no"), session.approve(call));

        denial.unwrap();
        assert_fails(approval, ErrorKind::Conflict, "already been denied");
        assert_eq!(statuses(&session).await, [Denied]);
    });
}

#[test]
fn the_strictest_ruling_holds() {
    simulate(async |world| {
        let names = ["free", "allowed", "gated", "asked", "denied"];
        world.script([Step::calls(names.map(|name| (name, json!({}))))]);
        let tools = names.map(|name| if name == "free" { world.tool(name) } else { world.tool(name).needs_approval() });
        let profile = profile().tools(tools).policy(Rules::new().approve("allowed").approve("asked").ask("denied"));
        let of_the_runtime = Rules::new().ask("asked").deny("denied");
        let Process { session, .. } = world.start_with(|builder| builder.profile(profile).policy(of_the_runtime)).await;
        submit(&session, "Go.").await;

        let waiting = until_state(&session, Waiting).await.approvals;
        assert_eq!(waiting.iter().map(|call| call.tool.as_str()).collect::<Vec<_>>(), ["gated", "asked"]);
        assert_eq!(statuses(&session).await, [Succeeded, Succeeded, Denied]);
        assert_has(&results(&session).await[2].text, "a rule forbids this tool");
    });
}

#[test]
fn an_approval_does_not_override_a_policy_that_now_denies() {
    simulate(async |world| {
        world.script([Step::call("pay", json!({})), Step::say("Refused.")]);
        let first = world.start(profile().tool(world.tool("pay").needs_approval())).await;
        let receipt = submit(&first.session, "Pay.").await;
        let call = until_state(&first.session, Waiting).await.approvals[0].id;
        first.runtime.shutdown().await;
        first.session.approve(call).await.unwrap();

        let second = world.start(profile().tool(world.tool("pay")).policy(Rules::new().deny("pay"))).await;

        second.session.wait(&receipt).await.unwrap();
        assert_eq!((statuses(&second.session).await, world.runs("pay").len()), (vec![Denied], 0));
    });
}

struct Broken;

#[async_trait]
impl Policy for Broken {
    async fn check(&self, call: &ToolCall) -> Ruling {
        assert!(call.name() == "slow", "no rule for it");
        std::future::pending().await
    }
}

#[test]
fn a_policy_that_panics_or_hangs_denies() {
    simulate(async |world| {
        world.script([Step::calls([("odd", json!({})), ("slow", json!({}))]), Step::say("Refused.")]);
        let profile = profile().tools([world.tool("odd"), world.tool("slow")]).policy(Broken);
        let Process { session, .. } = world.start(profile).await;
        session.send("Go.").await.unwrap();

        assert_eq!(statuses(&session).await, [Denied, Denied]);
        assert_has(&results(&session).await[0].text, "no rule for it");
        assert_has(&results(&session).await[1].text, "did not answer in time");
    });
}

#[test]
fn nobody_is_asked_to_approve_arguments_that_the_tool_cannot_read() {
    #[derive(serde::Deserialize, schemars::JsonSchema)]
    struct Refund {
        cents: u32,
    }
    for (gated, rules) in [(true, Rules::new()), (false, Rules::new().ask("refund"))] {
        simulate(async move |world| {
            world.script([Step::call("refund", json!({"cents": "all"})), Step::call("refund", json!({"cents": 5}))]);
            let tool = FnTool::new("refund", "", async |refund: Refund| Ok(refund.cents));
            let profile =
                if gated { profile().tool(tool.needs_approval()) } else { profile().tool(tool).policy(rules) };
            let Process { session, .. } = world.start(profile).await;
            submit(&session, "Refund it.").await;

            assert_eq!(session.next_approval().await.unwrap().arguments, json!({"cents": 5}));
            assert_eq!(statuses(&session).await, [Invalid]);
            assert_has(&results(&session).await[0].text, "never started: the arguments are invalid: cents");
        });
    }
}

#[test]
fn a_policy_with_no_objection_leaves_a_tools_need_of_approval_standing() {
    simulate(async |world| {
        world.script([Step::call("pay", json!({})).after(MINUTE), Step::say("Paid.")]);
        let lenient = |_: &ToolCall| Ruling::Allow;
        let _worker = world.start(profile().tool(world.tool("pay").needs_approval()).policy(lenient)).await;
        let Process { session, .. } = world.client().await;
        let receipt = submit(&session, "Pay.").await;

        let call = tokio::select! {
            call = session.next_approval() => call.unwrap(),
            answer = session.wait(&receipt) => panic!("{answer:?}"),
        };
        assert_eq!((session.next_approval().await.unwrap(), world.runs("pay").len()), (call.clone(), 0));
        session.approve(call.id).await.unwrap();
        assert_eq!(session.wait(&receipt).await.unwrap().text, "Paid.");
        assert!(tokio::time::timeout(MINUTE, session.next_approval()).await.is_err());
    });
}

#[test]
fn a_sender_hears_only_of_the_approvals_of_its_own_message() {
    simulate(async |world| {
        let pay = |whose| Step::call("pay", json!({"for": whose}));
        world.script([pay("Alice"), Step::say("Paid."), pay("Bob")]);
        let Process { session, .. } = world.start(profile().tool(world.tool("pay").needs_approval())).await;
        let (alice, bob) = (submit(&session, "Alice.").await, submit(&session, "Bob.").await);

        let first = session.approval_for(&alice).await.unwrap();
        assert!(tokio::time::timeout(MINUTE, session.approval_for(&bob)).await.is_err());
        session.approve(first.id).await.unwrap();
        assert_eq!(session.approval_for(&bob).await.unwrap().arguments["for"], "Bob");
    });
}
