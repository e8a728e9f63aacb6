//! A child may do no more than its parent, and the root decides its approvals.

use buffaly_core::{ErrorKind, Message, MessageContext, Rules, Ruling, Serve, tool::ToolCall};

use super::*;

#[test]
fn a_policy_about_the_parents_key_binds_its_children() {
    simulate(async |world| {
        let policy = |call: &ToolCall| match (call.scope().session().key.as_str(), call.name()) {
            (KEY, "work") => Ruling::Deny("not for Client B".into()),
            _ => Ruling::Approve,
        };
        let Process { session, .. } =
            with_db(world, lead(world).policy(policy), db(world).policy(Rules::new().approve("work"))).await;
        let attempt = json!([[work(json!({}))]]);
        let calls = json!([[delegate("a", json!([[delegate("b", attempt.clone())]])), ask_db(&play(attempt), true)]]);
        assert_eq!(session.send(play(calls)).await.unwrap().text.matches("not for Client B").count(), 2);
        assert!(world.runs("work").is_empty());
    });
}

#[test]
fn a_child_acts_under_every_context_of_the_turn_that_sent_it() {
    simulate(async |world| {
        let Process { session, .. } = world.start(lead(world)).await;
        let from = |user: &str, text: String| Message::new(text).context(MessageContext::new().user(user));
        let receipt = submit(&session, from("ann", "Hello.".into())).await;
        submit(&session, from("bob", play(json!([[delegate("a", json!([[work(json!({}))]]))]]))).steer()).await;
        session.wait(&receipt).await.unwrap();
        let scope = world.runs("work")[0].scope().clone();
        assert_eq!(
            (scope.context(), scope.steering()),
            (&MessageContext::new().user("ann"), &[MessageContext::new().user("bob")][..])
        );
    });
}

#[test]
fn a_specialist_cannot_allow_itself_what_its_parent_must_ask_for() {
    simulate(async |world| {
        let lax = db(world).tool(world.tool("pay")).policy(Rules::new().approve("pay"));
        let Process { session, .. } = with_db(world, lead(world), lax).await;
        let receipt = submit(&session, play(json!([[ask_db(&play(json!([[["pay", {}]]])), true)]]))).await;
        until(&session, 1, "approval.raised").await;
        session.deny(session.status().await.unwrap().approvals[0].id, "Too dear.").await.unwrap();
        assert_has(&session.wait(&receipt).await.unwrap().text, "Too dear.");
        assert!(world.runs("pay").is_empty());
    });
}

#[test]
fn steering_the_root_ends_the_wait_for_a_grandchilds_approval() {
    simulate(async |world| {
        let Process { session, runtime, .. } = world.start(lead(world)).await;
        let paying = json!([[["pay", {}]]]);
        submit(&session, play(json!([[delegate("a", json!([[delegate("b", paying)]]))]]))).await;
        until(&session, 1, "approval.raised").await;

        session.send(buffaly_core::Message::new(play(json!([]))).steer()).await.unwrap();
        runtime.until_idle().await.unwrap();
        assert!(session.status().await.unwrap().approvals.is_empty() && world.runs("pay").is_empty());
    });
}

#[test]
fn a_grandchilds_approval_surfaces_at_the_root_and_outlives_every_process() {
    simulate(async |world| {
        let first = world.start(lead(world)).await;
        let paying = json!([[["pay", {"say": "paid"}]]]);
        let receipt = submit(&first.session, play(json!([[delegate("a", json!([[delegate("b", paying)]]))]]))).await;
        until(&first.session, 1, "approval.raised").await;
        first.crash();

        let Process { session, .. } = world.client().await;
        let [call] = &session.status().await.unwrap().approvals[..] else { panic!("not one approval") };
        assert_eq!((call.tool.as_str(), &call.arguments), ("pay", &json!({"say": "paid"})));
        assert_has(call.session.as_str(), "/b-");
        session.approve(call.id).await.unwrap();
        assert!(session.status().await.unwrap().approvals.is_empty());

        let _second = world.start(lead(world)).await;
        assert_eq!(session.wait(&receipt).await.unwrap().text, "paid");
        session.approve(call.id).await.unwrap();
        assert_fails(session.deny(call.id, "No.").await, ErrorKind::Conflict, "already been approved");
    });
}

#[test]
fn a_worker_that_lacks_the_parents_profile_runs_none_of_a_childs_tools() {
    simulate(async |world| {
        let first = with_db(world, lead(world), db(world)).await;
        first.session.send(play(json!([[ask_db("Hi.", true)]]))).await.unwrap();
        first.runtime.shutdown().await;
        let runtime = world.builder(world.connect()).profile(db(world)).serve(Serve::Opened).start().await.unwrap();
        let answer = runtime.find("Client B/db").await.unwrap().send(play(json!([[work(json!({}))]]))).await.unwrap();
        assert_has(&answer.text, "lacks the profile \"agent\"");
    });
}

#[test]
fn a_call_of_unknown_outcome_needs_approval_to_repeat_anywhere_in_the_team() {
    simulate(async |world| {
        let Process { session, runtime, .. } = world.start(lead(world)).await;
        let slow = || json!([[work(json!({"seconds": 30}))]]);
        submit(&session, play(json!([[delegate("a", slow())]]))).await;
        until_running(world, 1).await;
        session.kill().await.unwrap();
        runtime.until_idle().await.unwrap();
        session.resume().await.unwrap();

        let receipt = submit(&session, play(json!([[delegate("a", slow())]]))).await;
        for tool in ["delegate", "work"] {
            runtime.until_idle().await.unwrap();
            let waiting = session.status().await.unwrap().approvals.remove(0);
            assert_eq!((waiting.tool.as_str(), world.runs("work").len()), (tool, 1));
            session.approve(waiting.id).await.unwrap();
        }
        session.wait(&receipt).await.unwrap();
        assert_eq!(session.send(play(slow())).await.unwrap().text, "done");
    });
}

#[test]
fn diagnose_first_stops_the_children_at_work() {
    simulate(async |world| {
        let Process { session, runtime, .. } = world.start(lead(world)).await;
        submit(&session, play(json!([[delegate("a", json!([[work(json!({"seconds": 30}))], [work(json!({}))]]))]])))
            .await;
        until_running(world, 1).await;
        session.intervene(buffaly_core::Intervention::DiagnoseFirst).await.unwrap();
        runtime.until_idle().await.unwrap();
        assert_eq!((world.runs("work").len(), texts(&session, "input").await.len()), (1, 2));
    });
}

#[test]
fn a_specialist_cannot_delegate_if_its_parent_cannot() {
    simulate(async |world| {
        let Process { session, .. } = with_db(world, lead(world).without(Builtin::Delegation), db(world)).await;
        let answer =
            session.send(play(json!([[ask_db(&play(json!([[delegate("a", json!([]))]])), true)]]))).await.unwrap();
        assert_has(&answer.text, "there is no tool named delegate");
    });
}
