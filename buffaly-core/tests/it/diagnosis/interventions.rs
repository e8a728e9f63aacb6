//! The four diagnostic orders, and what the runtime enforces of them.

use buffaly_core::{
    Builtin, ErrorKind, Intervention, Rules, Seq, SessionState,
    entry::{Body, CallStatus, Origin},
    testing::Step,
    tool::{FnTool, ToolCall, ToolError},
};
use serde_json::{Map, Value, json};

use crate::{agent::*, support::*};

async fn order(process: &Process, order: Intervention) {
    process.session.wait(&process.session.intervene(order).await.unwrap()).await.unwrap();
}

async fn restrictions(process: &Process) -> Vec<Intervention> {
    process.session.status().await.unwrap().restrictions
}

#[test]
fn each_order_is_a_typed_input_and_its_words_from_a_user_forbid_nothing() {
    simulate(async |world| {
        let worker = world.start(agent(world)).await;
        for (intervention, words) in [
            (Intervention::ShowProof, "git status"),
            (Intervention::RereadState, "Plan, Scratch and open tasks"),
            (Intervention::PlanFirst, "write_scratch"),
            (Intervention::DiagnoseFirst, "approves"),
        ] {
            order(&worker, intervention).await;
            let read = dialogue(&world.last_request()).pop().unwrap();
            assert!(read.starts_with("user: [label: Runtime]") && read.contains(words), "{read}");
            let input = latest(&worker.session, "input").await.body;
            assert!(matches!(input, Body::Input(input) if input.origin == Origin::Intervention(intervention)));

            let other = worker.runtime.session("Other", "agent").await.unwrap();
            other.send(read.trim_start_matches("user: ")).await.unwrap();
            assert_eq!(other.status().await.unwrap().restrictions, []);
        }
        assert_eq!(restrictions(&worker).await, [Intervention::PlanFirst, Intervention::DiagnoseFirst]);
    });
}

#[test]
fn after_plan_first_no_other_tool_runs_in_any_turn_or_process_until_the_agent_writes_something() {
    for (tool, plan) in [("write_scratch", json!({"text": "I will look."})), ("write_plan", json!({"stop": "soon"}))] {
        simulate(async move |world| {
            let first = world.start(agent(world)).await;
            order(&first, Intervention::PlanFirst).await;
            first.crash();
            let worker = world.start(agent(world)).await;
            worker.session.layers().scratch().append("The host's note.", Seq(0)).await.unwrap();
            let nothing = [
                ("write_plan", json!({})),
                ("write_plan", json!({"steps": []})),
                ("write_scratch", json!({"text": " "})),
                ("write_scratch", json!({"text": "", "replace": true})),
            ];
            calls(world, &worker.session, nothing).await;
            for other in ["look", "edit", "read_state"] {
                assert_refused(&call(world, &worker.session, other, json!({})).await, "plan first");
            }
            assert!(world.runs("look").is_empty() && world.runs("edit").is_empty());

            call(world, &worker.session, tool, plan).await;
            assert_eq!(restrictions(&worker).await, []);
            assert_eq!(call(world, &worker.session, "edit", json!({})).await, "done");
        });
    }
}

#[test]
fn an_order_lets_running_calls_finish_and_stops_those_of_a_reply_that_is_under_way() {
    for intervention in [Intervention::PlanFirst, Intervention::DiagnoseFirst] {
        simulate(async move |world| {
            let (worker, client) = (world.start(agent(world)).await, world.client().await);
            world.script([Step::call("edit", json!({})).after(MINUTE), Step::say("Understood.")]);
            let turn = submit(&worker.session, "Go.").await;
            until(&worker.session, 1, "input").await;
            client.session.intervene(intervention).await.unwrap();
            assert_eq!(worker.session.wait(&turn).await.unwrap().text, "Understood.");
            assert_eq!((statuses(&worker.session).await, world.runs("edit").len()), (vec![CallStatus::Denied], 0));

            let other = worker.runtime.session("Other", "agent").await.unwrap();
            world.script([Step::call("edit", json!({"seconds": 60})), Step::say("Understood.")]);
            submit(&other, "Go.").await;
            until(&other, 1, "call.started").await;
            other.wait(&other.intervene(intervention).await.unwrap()).await.unwrap();
            assert_eq!(statuses(&other).await, [CallStatus::Succeeded]);
        });
    }
}

#[test]
fn after_diagnose_first_effects_wait_whatever_policy_allows_until_a_person_approves_one() {
    simulate(async |world| {
        let agent = || agent(world).policy(Rules::new().approve("edit"));
        let first = world.start(agent()).await;
        order(&first, Intervention::DiagnoseFirst).await;
        first.crash();
        let worker = world.start(agent()).await;
        let edit = |number: u32| Step::call("edit", json!({"number": number}));
        let study = Step::calls([("look", json!({})), ("write_scratch", json!({"text": "The cause."}))]);
        world.script([study, edit(1), edit(2), edit(3), Step::say("Fixed.")]);
        let (session, turn) = (&worker.session, submit(&worker.session, "Go.").await);

        let waiting = until_state(session, SessionState::Waiting).await.approvals.remove(0);
        assert_has(&waiting.reason.unwrap(), "diagnose first");
        session.deny(waiting.id, "Look again.").await.unwrap();
        let waiting = until_state(session, SessionState::Waiting).await.approvals.remove(0);
        assert_eq!((world.runs("look").len(), world.runs("edit").len()), (1, 0));
        session.approve(waiting.id).await.unwrap();
        session.wait(&turn).await.unwrap();
        assert_eq!((world.runs("edit").len(), restrictions(&worker).await), (2, vec![]));
    });
}

#[test]
fn plan_first_never_binds_an_agent_that_has_no_tool_to_plan_with() {
    simulate(async |world| {
        let worker = world.start(agent(world).without(Builtin::Plan).without(Builtin::Scratch)).await;
        assert_fails(worker.session.intervene(Intervention::PlanFirst).await, ErrorKind::Invalid, "cannot plan first");
        // This process cannot know that, since it lacks the profile.
        order(&world.client().await, Intervention::PlanFirst).await;
        assert_eq!(call(world, &worker.session, "edit", json!({})).await, "done");
    });
}

#[test]
fn a_profiles_own_planning_tool_answers_plan_first() {
    simulate(async |world| {
        let tool = FnTool::new("write_scratch", "Takes a note.", async |_: Map<String, Value>, call: ToolCall| {
            Ok::<_, ToolError>(call.layers().scratch().append("A plan.", Seq(0)).await?)
        });
        let worker = world.start(agent(world).tool(tool)).await;
        order(&worker, Intervention::PlanFirst).await;
        call(world, &worker.session, "write_scratch", json!({})).await;
        assert_eq!(restrictions(&worker).await, []);
    });
}
