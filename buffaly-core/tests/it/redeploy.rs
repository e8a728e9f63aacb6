//! A profile that changes between deployments.

use buffaly_core::{
    Rules,
    SessionState::Waiting,
    entry::{Body, CallStatus, EpochReason},
    model::{Block, ModelMessage, ModelReply, RequestOptions, TextBlock},
    testing::Step,
};
use serde_json::json;

use crate::support::*;

#[test]
fn only_a_new_model_instructions_or_tool_list_begins_an_epoch() {
    simulate(async |world| {
        let tools = |names: &[&str]| names.iter().map(|name| world.tool(name)).collect::<Vec<_>>();
        let deployments = [
            (profile().tools(tools(&["a", "b"])), 1),
            (profile().tools(tools(&["b", "a"])), 1),
            (profile().tools(tools(&["a", "b"])).options(RequestOptions::new().temperature(0.5)), 1),
            (with_limits(|limits| limits.rounds = 9).tools(tools(&["a", "b"])).policy(Rules::new().deny("a")), 1),
            (profile().tools(tools(&["a"])), 2),
            (profile().tools(tools(&["a"])).instructions("Be brief."), 3),
            (profile().tools(tools(&["a"])).instructions("Be brief.").model("scripted:big:8b"), 4),
        ];
        for (profile, epoch) in deployments {
            let Process { session, runtime, .. } = world.start(profile).await;
            session.send("Hello.").await.unwrap();
            assert_eq!(session.status().await.unwrap().epoch, epoch);
            runtime.shutdown().await;
        }
        let request = world.last_request();
        assert_eq!((request.model.as_str(), request.messages.len()), ("big:8b", 13));
    });
}

#[test]
fn a_running_turn_keeps_its_epoch_and_the_next_turn_gets_the_new_profile() {
    simulate(async |world| {
        let new_tool = || Step::call("new", json!({}));
        world.script([
            Step::call("old", json!({"park": true})),
            new_tool(),
            Step::say("1"),
            new_tool(),
            Step::say("2"),
        ]);
        let first = world.start(profile().instructions("Old.").tool(world.tool("old"))).await;
        submit(&first.session, "One.").await;
        let call = until_state(&first.session, Waiting).await.parked[0].id;
        first.runtime.shutdown().await;

        let redeployed = profile().instructions("New.").tools([world.tool("old"), world.tool("new")]);
        let Process { session, .. } = world.start(redeployed).await;
        session.complete(call, Ok("Came.".into())).await.unwrap();
        session.send("Two.").await.unwrap();

        let instructions: Vec<_> = world.requests().iter().map(|request| request.instructions.to_string()).collect();
        assert_eq!(instructions, ["Old.", "Old.", "Old.", "New.", "New."]);
        assert_eq!(statuses(&session).await[1..], [CallStatus::Succeeded; 2], "a tool works by name, listed or not");
        let changed =
            |body: &Body| matches!(body, Body::EpochStarted(epoch) if epoch.reason == EpochReason::ProfileChanged);
        assert_eq!(entries(&session).await.iter().filter(|entry| changed(&entry.body)).count(), 1);
    });
}

#[test]
fn reasoning_and_provider_data_are_sent_back_only_within_their_epoch() {
    simulate(async |world| {
        let mut signed = TextBlock::new("Yes.");
        signed.opaque = Some(json!({"signature": "abc"}));
        let blocks = vec![Block::reasoning("Hmm."), Block::Text(signed)];
        world.script([Step::reply(ModelReply::new(blocks.clone())), Step::say("2"), Step::say("3")]);
        for instructions in ["Old.", "Old.", "New."] {
            let Process { session, runtime, .. } = world.start(profile().instructions(instructions)).await;
            session.send("Well?").await.unwrap();
            runtime.shutdown().await;
        }

        let requests = world.requests();
        assert_eq!(requests[1].messages[1], ModelMessage::assistant(blocks));
        assert_eq!(requests[2].messages[1], ModelMessage::assistant(vec![Block::text("Yes.")]));
    });
}

#[test]
fn waiting_calls_of_a_removed_tool_fail_clearly() {
    simulate(async |world| {
        world.script([Step::calls([("order", json!({"park": true})), ("gated", json!({}))]), Step::say("Gone.")]);
        let first = world.start(profile().tools([world.tool("order"), world.tool("gated").needs_approval()])).await;
        let receipt = submit(&first.session, "Order.").await;
        until_state(&first.session, Waiting).await;
        first.runtime.shutdown().await;

        let Process { session, .. } = world.start(profile()).await;

        assert_eq!(session.wait(&receipt).await.unwrap().text, "Gone.");
        assert_eq!(statuses(&session).await, [CallStatus::Unknown, CallStatus::Invalid]);
        results(&session).await.iter().for_each(|result| assert_has(&result.text, "has been removed"));
    });
}
