//! Approvals for the rest of a session.

use std::sync::Arc;

use buffaly_core::{
    Builtin, Decision, ErrorKind, Profile, Rules, Runtime, Session,
    SessionState::Waiting,
    WaitingCall,
    compaction::Digest,
    entry::{CallStatus, Redaction},
    replay::Replay,
    store::MemoryStore,
    testing::Step,
    tool::{Coverage, FnTool, NoArguments, ToolCall, ToolError},
};
use serde_json::{Value, json};

use crate::support::*;

fn paying(world: &World) -> Profile {
    profile().tool(world.tool("pay").needs_approval().place("/shop"))
}

/// Has the model call `pay`, and gives the call if it waits for approval. Otherwise its turn has ended.
async fn pay(world: &World, session: &Arc<dyn Session>, arguments: Value) -> Option<WaitingCall> {
    world.script([Step::call("pay", arguments), Step::say("Done.")]);
    let receipt = submit(session, "Pay.").await;
    tokio::select! {
        answer = session.wait(&receipt) => answer.map(|_| None).unwrap(),
        call = session.approval_for(&receipt) => Some(call.unwrap()),
    }
}

async fn decide(session: &Arc<dyn Session>, call: &WaitingCall, decision: Decision) {
    session.decide(call.id, decision).await.unwrap();
    until_state(session, buffaly_core::SessionState::Idle).await;
}

async fn pay_always(world: &World, session: &Arc<dyn Session>, arguments: Value) -> WaitingCall {
    let call = pay(world, session, arguments).await.unwrap();
    decide(session, &call, Decision::approve().always().by("ann")).await;
    call
}

/// Asserts that a person is asked, denies the call, and says whether "always" was on offer.
async fn asks(world: &World, session: &Arc<dyn Session>, arguments: Value) -> bool {
    let call = pay(world, session, arguments).await.expect("it ran unasked");
    decide(session, &call, Decision::deny()).await;
    call.always.is_some()
}

#[test]
fn it_covers_the_same_call_through_compaction_and_on_another_worker_until_it_is_revoked() {
    simulate(async |world| {
        let first = world.start(paying(world).compactor(Digest::new())).await;
        let call = pay_always(world, &first.session, json!({"cents": 5})).await;
        assert_eq!(call.always.as_deref(), Some(r#"pay in /shop with exactly {"cents":5}"#));
        // Enough entries for a checkpoint.
        for _ in 0..20 {
            assert_eq!(pay(world, &first.session, json!({"cents": 5})).await, None);
        }
        first.session.compact().await.unwrap().unwrap();
        first.crash();

        let Process { session, .. } = world.start(paying(world)).await;
        let standing = session.status().await.unwrap().standing.remove(0);
        assert_eq!((standing.id, Some(standing.covers), standing.by), (call.id, call.always, Some("ann".into())));
        assert_eq!(pay(world, &session, json!({"cents": 5})).await, None);
        assert_eq!(world.runs("pay").iter().filter(|run| !run.is_approved()).count(), 21);
        assert_eq!(texts(&session, "approval.covered").await.len(), 21);
        assert!(asks(world, &session, json!({"cents": 6})).await);

        world.client().await.session.revoke(call.id).await.unwrap();
        assert!(asks(world, &session, json!({"cents": 5})).await);
        assert_fails(session.revoke(call.id).await, ErrorKind::NotFound, "no standing approval");
    });
}

#[test]
fn a_tool_declares_which_arguments_may_differ_and_any_other_rules_it_out() {
    simulate(async |world| {
        let coverage = Coverage::Arguments { same: vec!["to".into()], free: vec!["note".into()] };
        let Process { session, .. } =
            world.start(profile().tool(world.tool("pay").needs_approval().coverage(coverage))).await;
        let call = pay_always(world, &session, json!({"to": "bo", "note": "a"})).await;
        assert_eq!(call.always.as_deref(), Some(r#"pay with exactly {"to":"bo"} and any note"#));

        assert_eq!(pay(world, &session, json!({"to": "bo", "note": "b", "rush": false, "keys": []})).await, None);
        assert!(asks(world, &session, json!({"to": "al"})).await);
        assert!(!asks(world, &session, json!({"to": "bo", "rush": true})).await);
        assert!(!asks(world, &session, json!({"to": "x".repeat(5000)})).await);
    });
}

#[test]
fn it_answers_no_policy_and_holds_in_no_other_place() {
    simulate(async |world| {
        let first = world.start(paying(world)).await;
        pay_always(world, &first.session, json!({})).await;
        first.crash();

        let elsewhere = profile().tool(world.tool("pay").needs_approval().place("/depot"));
        for (profile, is_offered) in [(elsewhere, true), (paying(world).policy(Rules::new().ask("pay")), false)] {
            let process = world.start(profile).await;
            assert_eq!(asks(world, &process.session, json!({})).await, is_offered);
            process.crash();
        }
        let Process { session, .. } = world.start(paying(world).policy(Rules::new().deny("pay"))).await;
        assert_eq!(pay(world, &session, json!({})).await, None);
        assert_eq!((statuses(&session).await.pop(), world.runs("pay").len()), (Some(CallStatus::Denied), 1));
    });
}

/// One approval covers all its calls, but it asks for those that are `guarded`, and loses track of those that are `lost`.
fn wary() -> Profile {
    let tool =
        FnTool::new("pay", "Pays.", async |_: NoArguments, call: ToolCall| match call.arguments()["kind"].as_str() {
            Some("guarded") if !call.is_approved() => Err(ToolError::needs_approval("it is guarded")),
            Some("lost") => Err(ToolError::uncertain("no answer came")),
            _ => Ok(()),
        });
    profile().tool(tool.needs_approval().coverage(Coverage::EveryCall { except: None }))
}

#[test]
fn a_person_is_still_asked_after_an_unknown_outcome_and_when_the_tool_asks() {
    simulate(async |world| {
        let Process { session, .. } = world.start(wary()).await;
        pay_always(world, &session, json!({})).await;
        assert_eq!(pay(world, &session, json!({"kind": "lost"})).await, None);

        assert!(!asks(world, &session, json!({"kind": "lost"})).await);
        let call = pay(world, &session, json!({"kind": "guarded"})).await.unwrap();
        assert_fails(
            session.decide(call.id, Decision::approve().always()).await,
            ErrorKind::Invalid,
            "approve it once",
        );
        assert_fails(session.decide(call.id, Decision::deny().always()).await, ErrorKind::Invalid, "a denial");
        let edited = Decision::approve().with_arguments(json!({})).always();
        assert_fails(session.decide(call.id, edited).await, ErrorKind::Invalid, "edited arguments");
        decide(&session, &call, Decision::approve()).await;
        assert_fails(session.decide(call.id, Decision::approve().always()).await, ErrorKind::Conflict, "only once");
    });
}

#[test]
fn it_ends_the_wait_of_the_calls_beside_it_without_approving_them_and_replays_exactly() {
    simulate(async |world| {
        world.script([
            Step::calls(["first", "second", "guarded"].map(|kind| ("pay", json!({"kind": kind})))),
            Step::say("Done."),
        ]);
        let Process { session, runtime, .. } = world.start(wary()).await;
        submit(&session, "Pay.").await;
        let calls = until_state(&session, Waiting).await.approvals;

        session.decide(calls[0].id, Decision::approve().always()).await.unwrap();
        let again = until_state(&session, Waiting).await.approvals;
        assert_eq!((again.len(), again[0].id, again[0].reason.as_deref()), (1, calls[2].id, Some("it is guarded")));
        decide(&session, &again[0], Decision::approve()).await;
        assert_eq!(statuses(&session).await, [CallStatus::Succeeded; 3]);

        assert_eq!(pay(world, &session, json!({})).await, None);
        session.revoke(calls[0].id).await.unwrap();
        assert!(asks(world, &session, json!({})).await);
        let mut export = Vec::new();
        runtime.export(KEY, &mut export).await.unwrap();
        let replay = Replay::export(&export[..]).await.unwrap().recorded_replies();
        let difference = Runtime::builder(MemoryStore::new()).profile(wary()).replay(replay).await.unwrap();
        assert!(difference.is_empty() && difference.turns.len() == 3, "{difference}");
    });
}

#[test]
fn it_does_not_pass_to_a_child_a_fork_or_another_profile() {
    simulate(async |world| {
        let other = Profile::new("other").model("scripted:any");
        let own = paying(world).builtins(&[Builtin::Delegation]);
        let Process { session, runtime, .. } = world.start_with(|builder| builder.profile(own).profile(other)).await;
        pay_always(world, &session, json!({})).await;

        let turn = session.status().await.unwrap().latest_turn.unwrap().key;
        assert!(asks(world, &runtime.fork(KEY, turn, "Copy").await.unwrap(), json!({})).await);

        let delegate = Step::call("delegate", json!({"name": "clerk", "task": "Pay."}));
        world.script([delegate, Step::call("pay", json!({})), Step::say("Denied."), Step::say("Done.")]);
        submit(&session, "Delegate.").await;
        let call = session.next_approval().await.unwrap();
        assert!(call.session != session.id().key && call.always.is_none());
        decide(&session, &call, Decision::deny()).await;

        session.move_to("other").await.unwrap();
        assert_eq!(session.status().await.unwrap().standing, []);
    });
}

#[test]
fn it_ends_when_its_call_is_redacted() {
    simulate(async |world| {
        let Process { session, .. } = world.start(paying(world)).await;
        let call = pay_always(world, &session, json!({"card": "4111"})).await;

        session.redact(Redaction::new(call.id.reply(), "Ann", "A card.")).await.unwrap();

        assert_eq!(session.status().await.unwrap().standing, []);
        assert!(asks(world, &session, json!({})).await);
    });
}
