//! Calls that tools make, and tools that no request lists.

use std::sync::{Arc, Mutex};

use buffaly_core::{
    ErrorKind, Profile, Rules, SessionState, async_trait,
    entry::CallStatus,
    testing::{Fault, Step},
    tool::{Effect, FnTool, Tool, ToolCall, ToolError, ToolOutput, ToolSpec},
};
use serde_json::{Value, json};

use crate::{agent::*, support::*};

#[derive(serde::Deserialize, schemars::JsonSchema)]
struct Script {
    calls: Vec<(String, Value)>,
}

/// Makes its calls one after another, and gives their results.
fn script(name: &str) -> FnTool {
    FnTool::new(name, "Makes calls.", async |Script { calls }, call: ToolCall| {
        if let Some((tool, arguments)) = calls.into_iter().nth(call.nested().len()) {
            return Ok(ToolOutput::call(tool, arguments));
        }
        let mut results = Vec::new();
        for id in call.nested() {
            results.push(call.scope().timeline().call(*id).await?.result.unwrap().text);
        }
        Ok::<_, ToolError>(ToolOutput::text(results.join(" | ")))
    })
}

fn scripting(world: &World) -> Profile {
    let hidden = [world.tool("charge"), world.tool("ship"), world.tool("pay").needs_approval(), world.tool("drop")];
    profile().tool(script("script").effect(Effect::ReadOnly)).discoverable(hidden).policy(Rules::new().deny("drop"))
}

#[test]
fn nested_calls_are_on_the_timeline_pass_policy_and_stay_out_of_the_models_context() {
    simulate(async |world| {
        let Process { session, .. } = world.start(scripting(world)).await;
        let inner = json!({"calls": [["ship", {"say": "shipped"}]]});
        call(world, &session, "script", json!({"calls": [["charge", {}], ["drop", {}], ["script", inner]]})).await;
        let result = results(&session).await.remove(0).text;
        assert_eq!(
            result,
            "done | Error: not run, and never started: policy denies this call: a rule forbids this tool. | shipped"
        );
        let charge = &world.runs("charge")[0];
        let record = session.timeline().call(charge.id()).await.unwrap();
        assert_eq!((record.request.name.as_str(), record.outer), ("charge", charge.outer()));
        assert_eq!((world.last_request().messages.len(), world.runs("drop").len()), (3, 0));
    });
}

#[test]
fn a_call_goes_on_when_the_one_that_held_it_is_closed_after_its_nested_call() {
    simulate(async |world| {
        let calls = [("script", json!({"calls": [["pay", {}]]})), ("ship", json!({}))];
        world.script([Step::calls(calls), Step::say("Planned.")]);
        let Process { session, .. } = world.start(scripting(world).builtins(&[buffaly_core::Builtin::Plan])).await;
        let receipt = submit(&session, "Pay and ship.").await;
        let call = until_state(&session, SessionState::Waiting).await.approvals.remove(0);
        session.intervene(buffaly_core::Intervention::PlanFirst).await.unwrap();
        session.deny(call.id, "No.").await.unwrap();

        assert_eq!(session.wait(&receipt).await.unwrap().text, "Planned.");
        assert!(world.runs("ship").is_empty());
    });
}

#[test]
fn a_thousand_discoverable_tools_cost_no_tokens_and_the_model_can_call_one_by_name() {
    simulate(async |world| {
        let mut sizes = Vec::new();
        for count in [10, 1000] {
            let many = (0..count).map(|number| world.tool(&format!("tool_{number}")));
            let Process { session, runtime, .. } = world.start(scripting(world).discoverable(many)).await;
            assert_eq!(call(world, &session, "tool_7", json!({})).await, "done");
            assert_eq!(session.tools().await.unwrap().len(), count + 8);
            sizes.push(json!(world.last_request().tools).to_string().len());
            runtime.shutdown().await;
        }
        assert_eq!(sizes[0], sizes[1]);
    });
}

#[test]
fn a_nested_call_waits_for_approval_at_no_cost_and_stop_closes_both() {
    for is_approved in [true, false] {
        simulate(async move |world| {
            let Process { session, runtime, .. } = world.start(scripting(world)).await;
            world.script([Step::call("script", json!({"calls": [["pay", {}], ["ship", {}]]})), Step::say("Done.")]);
            submit(&session, "Go.").await;
            let waiting = until_state(&session, SessionState::Waiting).await.approvals.remove(0);
            assert_eq!((waiting.tool.as_str(), world.row().await.leased), ("pay", false));
            if is_approved { session.approve(waiting.id).await } else { session.stop().await }.unwrap();
            runtime.until_idle().await.unwrap();
            let expected =
                if is_approved { &[CallStatus::Succeeded; 3][..] } else { &[CallStatus::Unknown, CallStatus::NotRun] };
            assert_eq!(statuses(&session).await, expected);
        });
    }
}

#[test]
fn a_call_that_cannot_be_made_fails_the_outer_one() {
    simulate(async |world| {
        let mut limits = buffaly_core::Limits::default();
        limits.nested_calls = 10;
        let Process { session, .. } = world.start(scripting(world).tool(script("once")).limits(limits)).await;
        let deep = (0..9).fold(json!({"calls": []}), |inner, _| json!({"calls": [["script", inner]]}));
        for (tool, arguments, words) in [
            ("script", json!({"calls": [["missing", {}]]}), "there is no such tool"),
            ("script", json!({"calls": [["ship", 7]]}), "must be a JSON object"),
            ("script", json!({"calls": vec![json!(["ship", {}]); 11]}), "at most 10 others"),
            ("script", deep, "at most 8 deep"),
            ("once", json!({"calls": [["ship", {}]]}), "safe to repeat"),
        ] {
            world.script([Step::call(tool, arguments), Step::say("Done.")]);
            session.send("Go.").await.unwrap();
            assert_refused(&texts(&session, "call.finished").await.pop().unwrap(), words);
        }
    });
}

#[test]
fn a_fault_at_any_write_repeats_no_nested_call() {
    for write in 1..=16 {
        for fault in [Fault::CrashBefore, Fault::CrashAfter, Fault::FailAfter(ErrorKind::Unavailable)] {
            simulate(async move |world| {
                let calls = json!({"calls": [["charge", {"seconds": 1}], ["ship", {"seconds": 1}]]});
                world.respond(move |request| {
                    if request.messages.len() == 1 { Step::call("script", calls.clone()) } else { Step::say("Done.") }
                });
                let client = world.client().await;
                let receipt = submit(&client.session, "Go.").await;
                let store = world.connect();
                store.inject(write, fault);
                let first = world.builder(store.clone()).profile(scripting(world)).start().await.unwrap();
                tokio::select! {
                    () = store.crashed() => drop(first),
                    answer = client.session.wait(&receipt) => drop(answer.unwrap()),
                }
                let _second = world.start(scripting(world)).await;
                assert_eq!(client.session.wait(&receipt).await.unwrap().text, "Done.");
                assert_eq!(texts(&client.session, "call.nested").await.len(), 2);
                assert!(world.runs("charge").len() <= 1 && world.runs("ship").len() <= 1);
            });
        }
    }
}

#[test]
fn after_an_unknown_outcome_the_finished_nested_calls_need_approval_however_deep_they_were() {
    simulate(async |world| {
        let Process { session, runtime, .. } = world.start(scripting(world)).await;
        let inner = json!({"calls": [["charge", {}]]});
        world.script([Step::call("script", json!({"calls": [["script", inner], ["pay", {}]]}))]);
        submit(&session, "Go.").await;
        until_state(&session, SessionState::Waiting).await;
        session.stop().await.unwrap();
        runtime.until_idle().await.unwrap();

        world.script([Step::call("script", json!({"calls": [["ship", {}], ["charge", {}]]})), Step::say("Done.")]);
        submit(&session, "Again.").await;
        session.resume().await.unwrap();
        let waiting = until_state(&session, SessionState::Waiting).await.approvals.remove(0);
        assert_eq!((waiting.tool.as_str(), world.runs("charge").len(), world.runs("ship").len()), ("charge", 1, 1));
    });
}

/// Not safe to repeat. It notes how many nested calls each of its runs came after.
struct Resumable(Arc<Mutex<Vec<usize>>>);

#[async_trait]
impl Tool for Resumable {
    fn spec(&self) -> ToolSpec {
        let mut spec = script("script").spec();
        spec.resumable = true;
        spec
    }

    async fn call(&self, call: ToolCall) -> Result<ToolOutput, ToolError> {
        self.0.lock().unwrap().push(call.nested().len());
        script("script").call(call).await
    }
}

#[test]
fn a_fault_at_any_write_repeats_no_run_of_a_resumable_call() {
    for write in 1..=20 {
        for fault in [Fault::CrashBefore, Fault::CrashAfter] {
            simulate(async move |world| {
                let (calls, runs) = (json!({"calls": [["charge", {}], ["ship", {}]]}), Arc::<Mutex<_>>::default());
                world.respond(move |request| {
                    if request.messages.len() == 1 { Step::call("script", calls.clone()) } else { Step::say("Done.") }
                });
                let hidden = [world.tool("charge"), world.tool("ship")];
                let profile = profile().tool(Resumable(Arc::clone(&runs))).discoverable(hidden);
                let (client, store) = (world.client().await, world.connect());
                let receipt = submit(&client.session, "Go.").await;
                store.inject(write, fault);
                let first = world.builder(store.clone()).profile(profile.clone()).start().await.unwrap();
                tokio::select! {
                    () = store.crashed() => drop(first),
                    answer = client.session.wait(&receipt) => drop(answer.unwrap()),
                }
                let _second = world.start(profile).await;
                client.session.wait(&receipt).await.unwrap();

                let (status, runs) = (results(&client.session).await[0].status, runs.lock().unwrap().clone());
                assert!([0, 1, 2].starts_with(&runs), "{runs:?}");
                assert!(
                    status == CallStatus::Unknown || (status, runs.len()) == (CallStatus::Succeeded, 3),
                    "{status:?}"
                );
            });
        }
    }
}
