//! The calls of one reply take effect in its order.

use buffaly_core::{
    Rules,
    SessionState::Waiting,
    entry::CallStatus::*,
    testing::Step,
    tool::{Effect, FnTool, ToolCall, ToolError},
};
use serde_json::json;
use tokio::time::Instant;

use crate::support::*;

#[test]
fn a_change_waits_for_all_before_it_and_reads_run_side_by_side() {
    simulate(async |world| {
        let calls = [("read", 10), ("read", 5), ("write", 20), ("write", 1), ("read", 4), ("read", 2)];
        let calls = calls.map(|(tool, seconds)| (tool, json!({"seconds": seconds, "say": seconds.to_string()})));
        world.script([Step::calls(calls), Step::say("Done.")]);
        let tools = [world.tool("read").effect(Effect::ReadOnly), world.tool("write")];
        let (Process { session, .. }, start) = (world.start(profile().tools(tools)).await, Instant::now());
        session.send("Go.").await.unwrap();

        assert_eq!(texts(&session, "call.finished").await, ["5", "10", "20", "1", "2", "4"]);
        assert_eq!(start.elapsed().as_secs(), 10 + 20 + 1 + 4);
    });
}

#[test]
fn a_call_waits_behind_an_approval_at_no_cost_and_through_a_restart() {
    simulate(async |world| {
        let profile = || profile().tools([world.tool("back_up").needs_approval(), world.tool("remove")]);
        world.script([Step::calls([("back_up", json!({"seconds": 5})), ("remove", json!({}))]), Step::say("Done.")]);
        let first = world.start(profile()).await;
        let receipt = submit(&first.session, "Go.").await;
        let call = until_state(&first.session, Waiting).await.approvals[0].id;
        assert!(!world.row().await.leased && world.runs("remove").is_empty());
        first.crash();

        let Process { session, .. } = world.start(profile()).await;
        session.approve(call).await.unwrap();
        until(&session, 1, "call.started").await;
        assert!(world.runs("remove").is_empty());
        session.wait(&receipt).await.unwrap();
        assert_eq!(statuses(&session).await, [Succeeded; 2]);
    });
}

#[test]
fn a_tool_can_have_a_person_asked_although_policy_approves() {
    simulate(async |world| {
        let read = async |_: buffaly_core::tool::NoArguments, call: ToolCall| match call.is_approved() {
            true => Ok("The key."),
            false => Err(ToolError::needs_approval("it holds credentials")),
        };
        let profile = profile().tool(FnTool::new("read", "Reads.", read)).policy(Rules::new().approve("read"));
        world.script([Step::call("read", json!({})), Step::say("Done.")]);
        let Process { session, .. } = world.start(profile).await;
        let receipt = submit(&session, "Go.").await;

        let call = session.approval_for(&receipt).await.unwrap();
        assert_eq!(call.reason.as_deref(), Some("it holds credentials"));
        session.approve(call.id).await.unwrap();
        session.wait(&receipt).await.unwrap();
        assert_eq!(texts(&session, "call.finished").await, ["The key."]);
    });
}

#[test]
fn a_longer_timeout_does_not_make_a_call_of_unknown_outcome_a_new_one() {
    simulate(async |world| {
        let charge = |timeout| Step::call("charge", json!({"seconds": 5, "timeout_seconds": timeout}));
        world.script([charge(1), charge(60)]);
        let Process { session, .. } = world.start(profile().tool(world.tool("charge").timeout(SECOND))).await;
        submit(&session, "Go.").await;

        assert_has(&session.next_approval().await.unwrap().reason.unwrap(), "may already have taken effect");
        assert_eq!(world.runs("charge").len(), 1);
    });
}
