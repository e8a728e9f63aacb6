//! What the next worker makes of a turn whose worker died.

use buffaly_core::{
    ErrorKind, Profile,
    SessionState::{Halted, Waiting},
    entry::CallStatus::{Denied, Failed, Succeeded, TimedOut, Unknown},
    testing::Step,
    tool::{Effect, FnTool, ToolError},
};
use serde_json::{Map, Value, json};
use tokio::time::sleep;

use crate::support::*;

/// Starts a worker, and crashes it once the timeline has this many entries of a kind.
async fn crash_at(world: &World, profile: &Profile, count: usize, kind: &str) {
    let process = world.start(profile.clone()).await;
    until(&process.session, count, kind).await;
    process.crash();
    tick().await;
}

fn charge() -> Step {
    Step::call("charge", json!({"seconds": 5}))
}

#[test]
fn a_slow_tool_keeps_its_lease_and_is_not_started_again() {
    simulate(async |world| {
        world.script([Step::call("work", json!({"seconds": 500})), Step::say("Done.")]);
        let profile = profile().tool(world.tool("work").effect(Effect::Idempotent));
        let (first, _second) = (world.start(profile.clone()).await, world.start(profile).await);

        first.session.send("Work.").await.unwrap();

        assert_eq!((world.runs("work").len(), texts(&first.session, "turn.recovered").await.len()), (1, 0));
    });
}

#[test]
fn a_worker_that_was_cut_off_is_fenced_when_it_returns() {
    simulate(async |world| {
        let calls = [("work", json!({"seconds": 20})), ("work", json!({"seconds": 500}))];
        world.script([Step::calls(calls), Step::say("Unsure.")]);
        let stale = world.start(profile().tool(world.tool("work").independent())).await;
        let receipt = submit(&stale.session, "Work.").await;
        until(&stale.session, 2, "call.started").await;
        stale.store.break_down(ErrorKind::Unavailable);
        let Process { session, .. } = world.start(profile().tool(world.tool("work").independent())).await;
        session.wait(&receipt).await.unwrap();
        let settled = entries(&session).await;

        stale.store.mend();
        sleep(10 * SECOND).await;

        assert_eq!((entries(&session).await, world.running()), (settled, 0));
        assert_eq!(statuses(&session).await, [Unknown, Unknown]);
    });
}

#[test]
fn only_tools_declared_safe_run_again_and_with_the_same_id() {
    simulate(async |world| {
        let effects = [("read", Effect::ReadOnly), ("put", Effect::Idempotent), ("charge", Effect::Once)];
        world.script([Step::calls(effects.map(|(name, _)| (name, json!({"seconds": 5})))), Step::say("Done.")]);
        let profile = profile().tools(effects.map(|(name, effect)| world.tool(name).effect(effect).independent()));
        let receipt = submit(&world.client().await.session, "Go.").await;
        crash_at(world, &profile, 3, "call.started").await;
        assert_eq!(world.running(), 0);

        let Process { session, .. } = world.start(profile).await;
        session.wait(&receipt).await.unwrap();

        let results = results(&session).await;
        for (result, runs) in results.iter().zip([2, 2, 1]) {
            assert_eq!(
                world.runs(&result.tool).iter().map(|call| call.id()).collect::<Vec<_>>(),
                vec![result.call; runs]
            );
        }
        assert_eq!(statuses(&session).await, [Succeeded, Succeeded, Unknown]);
        assert_has(&results[2].text, "outcome is unknown");
        assert_has(&results[2].text, "may even still be running");
    });
}

#[test]
fn a_call_runs_again_only_if_it_was_safe_both_then_and_now() {
    for (then, now) in [(Effect::Once, Effect::Idempotent), (Effect::Idempotent, Effect::Once)] {
        simulate(async move |world| {
            world.script([charge(), Step::say("Unsure.")]);
            let receipt = submit(&world.client().await.session, "Charge.").await;
            crash_at(world, &profile().tool(world.tool("charge").effect(then)), 1, "call.started").await;

            let Process { session, .. } = world.start(profile().tool(world.tool("charge").effect(now))).await;
            session.wait(&receipt).await.unwrap();

            assert_eq!((statuses(&session).await, world.runs("charge").len()), (vec![Unknown], 1));
        });
    }
}

#[test]
fn an_identical_repeat_of_an_unknown_outcome_needs_approval_also_in_a_later_turn() {
    simulate(async |world| {
        let different = Step::call("charge", json!({"amount": 1}));
        world.script([charge(), charge(), different, Step::say("1"), charge(), charge(), Step::say("2")]);
        let profile = profile().tool(world.tool("charge")).policy(buffaly_core::Rules::new().approve("charge"));
        submit(&world.client().await.session, "Charge.").await;
        crash_at(world, &profile, 1, "call.started").await;
        let Process { session, .. } = world.start(profile).await;

        let repeat = until_state(&session, Waiting).await.approvals.remove(0);
        assert_has(&repeat.reason.unwrap(), "may already have taken effect");
        session.deny(repeat.id, "it went through").await.unwrap();
        let later = submit(&session, "Charge again.").await;
        until(&session, 2, "approval.requested").await;
        session.approve(session.status().await.unwrap().approvals[0].id).await.unwrap();

        session.wait(&later).await.unwrap();
        assert_eq!(statuses(&session).await, [Unknown, Denied, Succeeded, Succeeded, Succeeded]);
    });
}

#[test]
fn a_repeat_after_a_timeout_needs_approval_unless_the_tool_is_safe() {
    simulate(async |world| {
        let both = || Step::calls(["charge", "read"].map(|name| (name, json!({"seconds": 5}))));
        world.script([both(), both()]);
        let tools = [world.tool("charge").independent(), world.tool("read").effect(Effect::ReadOnly)];
        let Process { session, .. } =
            world.start(with_limits(|limits| limits.tool_timeout = SECOND).tools(tools)).await;
        submit(&session, "Go.").await;

        assert_eq!(until_state(&session, Waiting).await.approvals[0].tool, "charge");
        assert_eq!(statuses(&session).await, [TimedOut; 3]);
    });
}

/// A `Once` tool that cannot tell what came of its call, or panics if it is told to.
fn unsure() -> FnTool {
    FnTool::new("unsure", "Sends a request.", async |arguments: Map<String, Value>| {
        assert!(!arguments.contains_key("panic"), "oops");
        Err::<(), _>(ToolError::uncertain("no answer came"))
    })
}

#[test]
fn a_repeat_after_an_uncertain_error_or_a_panic_needs_approval_even_with_null_fields_added() {
    for (field, status) in [("send", Unknown), ("panic", Failed)] {
        simulate(async move |world| {
            let calls = [json!({field: {"to": 1}}), json!({field: {"to": 1, "cc": null}, "x": null})];
            world.script(calls.map(|arguments| Step::call("unsure", arguments)));
            let Process { session, .. } = world.start(profile().tool(unsure())).await;
            submit(&session, "Go.").await;

            let repeat = until_state(&session, Waiting).await.approvals.remove(0);
            assert_has(&repeat.reason.unwrap(), "may already have taken effect");
            assert_eq!(statuses(&session).await, [status]);
        });
    }
}

#[test]
fn an_uncertain_error_is_no_call_lost_to_a_crash() {
    simulate(async |world| {
        let read = |number| Step::call("read", json!({"seconds": 5, "n": number}));
        let both =
            |number| Step::calls([("read", json!({"seconds": 5, "n": number})), ("unsure", json!({"n": number}))]);
        world.script([both(0), both(1), read(2), Step::say("Done.")]);
        let tools = [world.tool("read").effect(Effect::ReadOnly), unsure()];
        let profile = with_limits(|limits| limits.crashes = 2).tools(tools);
        let receipt = submit(&world.client().await.session, "Read.").await;
        for results in [1, 3] {
            crash_at(world, &profile, results, "call.finished").await;
        }

        assert_eq!(world.start(profile).await.session.wait(&receipt).await.unwrap().text, "Done.");
    });
}

#[test]
fn a_turn_that_keeps_crashing_its_worker_is_halted_with_a_reason() {
    // The same call starts again, or the model answers each lost call with a new one.
    for effect in [Effect::ReadOnly, Effect::Once] {
        simulate(async move |world| {
            world.respond(|request| Step::call("work", json!({"seconds": 5, "n": request.messages.len()})));
            let (profile, Process { session, .. }) =
                (profile().tool(world.tool("work").effect(effect)), world.client().await);
            let (poison, next) = (submit(&session, "Poison.").await, submit(&session, "Next.").await);
            for crashes in 1..=5 {
                crash_at(world, &profile, crashes, "call.started").await;
            }
            let _worker = world.start(profile).await;

            assert_fails(session.wait(&poison).await, ErrorKind::RepeatedCrashes, "5 workers in a row");
            let status = session.status().await.unwrap();
            assert_eq!((status.state, status.halted.unwrap().kind), (Halted, ErrorKind::RepeatedCrashes));
            assert_eq!(world.runs("work").len(), 5);
            world.script([Step::say("Fine.")]);
            session.resume().await.unwrap();
            assert_eq!(session.wait(&next).await.unwrap().text, "Fine.");
        });
    }
}

#[test]
fn crashes_with_progress_between_them_do_not_halt() {
    simulate(async |world| {
        let rounds = (0..4).map(|number| Step::call("read", json!({"seconds": 5, "n": number})));
        world.script(rounds.chain([Step::say("Done.")]));
        let profile = with_limits(|limits| limits.crashes = 2).tool(world.tool("read").effect(Effect::ReadOnly));
        let receipt = submit(&world.client().await.session, "Read.").await;
        for replies in 1..=4 {
            crash_at(world, &profile, replies, "reply").await;
        }

        assert_eq!(world.start(profile).await.session.wait(&receipt).await.unwrap().text, "Done.");
    });
}

#[test]
fn turns_suspected_of_crashing_their_worker_run_one_at_a_time() {
    simulate(async |world| {
        world.respond(|_| Step::hang());
        let client = world.client().await;
        submit(&client.session, "One.").await;
        submit(&client.runtime.session("neighbour", "agent").await.unwrap(), "Two.").await;
        crash_at(world, &profile(), 1, "input").await;
        crash_at(world, &profile(), 1, "turn.recovered").await;
        crash_at(world, &profile(), 2, "turn.recovered").await;
        world.respond(|_| Step::say("OK.").after(MINUTE));
        let (before, worker) = (world.requests().len(), world.start(profile()).await);

        sleep(MINUTE).await;
        assert_eq!(world.requests().len() - before, 1);
        worker.runtime.until_idle().await.unwrap();
        assert_eq!(world.requests().len() - before, 2);
    });
}
