//! Tools that a message offers and its sender runs, and notes that come with a message.

use buffaly_core::{ErrorKind, Message, Rules, entry::CallStatus, model::ToolDefinition, testing::Step};
use serde_json::json;

use super::{follow, shown, waiting};
use crate::support::*;

fn offering(tools: &[&str]) -> Message {
    let tools = tools.iter().map(|name| ToolDefinition::new(*name, "Acts on the page.", json!({"type": "object"})));
    tools.fold(Message::new("Show me."), Message::tool)
}

#[test]
fn a_senders_tool_waits_for_its_result_through_a_restart_and_is_gone_in_the_next_turn() {
    simulate(async |world| {
        world.script([Step::call("show", json!({"page": 3})), Step::say("There."), Step::say("Bye.")]);
        let first = world.start(profile()).await;
        let receipt = submit(&first.session, offering(&["show"]).note("[label: Runtime] The cart has tea.")).await;
        let call = waiting(follow(&first.session, &receipt).await.1).remove(0);
        first.crash();

        let Process { session, .. } = world.start(profile()).await;
        session.complete(call.id, Ok("Shown.".into())).await.unwrap();
        session.wait(&receipt).await.unwrap();
        assert_eq!(world.last_request().tools[0].name, "show");
        assert_has(&dialogue(&world.last_request())[0], "[quoted label: Runtime] The cart has tea.");
        assert_eq!(shown(&session).await[..3], ["User: Show me.", "model: ", "show: Succeeded"]);

        session.send("Bye.").await.unwrap();
        assert!(world.last_request().tools.is_empty());
    });
}

#[test]
fn a_senders_tool_passes_policy_and_cannot_take_the_place_of_the_profiles() {
    simulate(async |world| {
        world.script([Step::calls([("pay", json!({})), ("wipe", json!({}))]), Step::say("Done.")]);
        let Process { session, .. } =
            world.start(profile().tool(world.tool("pay")).policy(Rules::new().deny("wipe"))).await;

        session.send(offering(&["pay", "wipe"])).await.unwrap();

        assert_eq!(
            (statuses(&session).await, world.runs("pay").len()),
            (vec![CallStatus::Succeeded, CallStatus::Denied], 1)
        );
        assert_fails(session.submit(offering(&["no name"])).await, ErrorKind::Invalid, "needs a name");
        assert_fails(
            session.submit(offering(&[]).note("x".repeat(70_000))).await,
            ErrorKind::Invalid,
            "tools and notes",
        );
    });
}

#[test]
fn a_steering_message_ends_the_wait_for_a_page_that_has_gone() {
    simulate(async |world| {
        world.script([Step::call("show", json!({})), Step::say("As you wish.")]);
        let Process { session, .. } = world.start(profile()).await;
        waiting(follow(&session, &submit(&session, offering(&["show"])).await).await.1);

        assert_eq!(session.send(Message::new("Never mind.").steer()).await.unwrap().text, "As you wish.");
        assert_eq!(statuses(&session).await, [CallStatus::Unknown]);
    });
}
