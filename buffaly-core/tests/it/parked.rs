//! Calls that a tool parks and the host completes.

use buffaly_core::{
    Attachment, ErrorKind, Limits, Secrets,
    SessionState::Waiting,
    entry::CallStatus::{Failed, Succeeded, TimedOut},
    testing::Step,
};
use serde_json::json;
use tokio::time::{Instant, sleep};

use crate::support::*;

#[test]
fn a_parked_call_holds_nothing_and_is_completed_after_a_restart() {
    simulate(async |world| {
        world.script([Step::call("order", json!({"park": true})), Step::say("It came.")]);
        let first = world.start(profile().tool(world.tool("order"))).await;
        let receipt = submit(&first.session, "Order.").await;
        let call = until_state(&first.session, Waiting).await.parked.remove(0);
        assert_eq!((call.id, call.tool.as_str(), call.deadline), (world.runs("order")[0].id(), "order", None));
        let writes = first.store.writes();
        sleep(10 * MINUTE).await;
        assert_eq!((world.row().await.leased, world.running(), first.store.writes()), (false, 0, writes));
        first.crash();

        let Process { session, .. } = world.client().await;
        session.complete(call.id, Ok("Delivered.".into())).await.unwrap();
        assert_eq!(session.status().await.unwrap().parked, []);
        let _second = world.start(profile().tool(world.tool("order"))).await;

        assert_eq!(session.wait(&receipt).await.unwrap().text, "It came.");
        assert_eq!(dialogue(&world.last_request())[2], "order: Delivered.");
        assert_eq!((world.runs("order").len(), texts(&session, "turn.recovered").await.len()), (1, 0));
    });
}

#[test]
fn the_first_completion_holds() {
    for result in ["Delivered.".to_owned(), "long ".repeat(20_000)] {
        simulate(async move |world| {
            world.script([Step::call("order", json!({"park": true})), Step::say("It came.")]);
            let Process { session, runtime, .. } = world.start(profile().tool(world.tool("order"))).await;
            submit(&session, "Order.").await;
            let call = until_state(&session, Waiting).await.parked[0].id;

            // Both while the completion is mail, and once it is an entry.
            for _ in 0..2 {
                session.complete(call, Ok(result.clone())).await.unwrap();
                session.complete(call, Ok(result.clone())).await.unwrap();
                assert_fails(session.complete(call, Ok("Lost.".into())).await, ErrorKind::Conflict, "another result");
                runtime.until_idle().await.unwrap();
            }
            assert_eq!(session.timeline().output(&results(&session).await[0]).await.unwrap(), result);
        });
    }
}

#[test]
fn a_completion_may_come_before_its_tool_has_parked() {
    simulate(async |world| {
        world.script([Step::call("order", json!({"seconds": 5, "park": true})), Step::say("Sold out.")]);
        let Process { session, runtime, .. } = world.start(profile().tool(world.tool("order"))).await;
        submit(&session, "Order.").await;
        until(&session, 1, "call.started").await;

        session.complete(world.runs("order")[0].id(), Err("none is left".into())).await.unwrap();

        runtime.until_idle().await.unwrap();
        assert_eq!(statuses(&session).await, [Failed]);
        assert_eq!(dialogue(&world.last_request())[2], "order: Error: none is left");
        assert!(texts(&session, "call.parked").await.is_empty());
    });
}

#[test]
fn a_deadline_passes_through_a_restart_and_shuts_out_a_late_completion() {
    simulate(async |world| {
        let calls = [("order", json!({"park_for": 300})), ("order", json!({"park_for": 60}))];
        world.script([Step::calls(calls), Step::say("One came.")]);
        let (first, start) = (world.start(profile().tool(world.tool("order").independent())).await, Instant::now());
        let receipt = submit(&first.session, "Order.").await;
        let parked = until_state(&first.session, Waiting).await.parked;
        assert!(parked[1].deadline.is_some() && parked[0].deadline > parked[1].deadline);
        first.session.complete(parked[1].id, Ok("In time.".into())).await.unwrap();
        first.crash();

        let Process { session, .. } = world.start(profile().tool(world.tool("order").independent())).await;
        session.wait(&receipt).await.unwrap();

        assert_eq!((start.elapsed().as_secs(), statuses(&session).await), (300, vec![TimedOut, Succeeded]));
        assert_fails(session.complete(parked[0].id, Ok("Late.".into())).await, ErrorKind::Conflict, "deadline");
    });
}

#[test]
fn a_completion_is_refused_for_the_wrong_call_or_size() {
    simulate(async |world| {
        world.script([Step::calls([("order", json!({"park": true})), ("gated", json!({}))])]);
        let tools = [world.tool("order"), world.tool("gated").needs_approval()];
        let Process { session, .. } = world.start(profile().tools(tools)).await;
        submit(&session, "Order.").await;
        let status = until_state(&session, Waiting).await;

        let (made_up, huge) = ("5-0-0123456789abcdef".parse().unwrap(), "x".repeat(Limits::MAX_OUTPUT_BYTES));
        assert_fails(session.complete(made_up, Ok("x".into())).await, ErrorKind::NotFound, "no call");
        assert_fails(
            session.complete(status.approvals[0].id, Ok("x".into())).await,
            ErrorKind::Conflict,
            "not started",
        );
        assert_fails(session.complete(status.parked[0].id, Ok(huge)).await, ErrorKind::Invalid, "the limit is");
        assert_fails(session.approve(status.parked[0].id).await, ErrorKind::Conflict, "not waiting for approval");
        assert_eq!(session.status().await.unwrap(), status);
    });
}

#[test]
fn a_parked_call_is_completed_with_attachments() {
    simulate(async |world| {
        world.script([Step::call("scan", json!({"park": true})), Step::say("I see it.")]);
        let Process { session, .. } = world.start(profile().tool(world.tool("scan"))).await;
        let receipt = submit(&session, "Scan.").await;
        let (call, pdf) = (until_state(&session, Waiting).await.parked[0].id, Attachment::new("%PDF-").unwrap());
        let complete = |copies| session.complete_with(call, Ok("Scanned.".into()), vec![pdf.clone(); copies]);

        assert_fails(complete(Attachment::MAX_COUNT + 1).await, ErrorKind::Invalid, "attachments");
        complete(1).await.unwrap();
        complete(1).await.unwrap();
        assert_fails(complete(2).await, ErrorKind::Conflict, "another result");

        session.wait(&receipt).await.unwrap();
        assert_eq!(world.last_request().messages.last().unwrap().attachments(), [pdf]);
    });
}

#[test]
fn a_secret_in_an_attachments_name_does_not_make_a_completion_conflict_with_itself() {
    simulate(async |world| {
        world.script([Step::call("scan", json!({"park": true})), Step::say("I see it.")]);
        let (secrets, profile) = (Secrets::new(), profile().tool(world.tool("scan")));
        secrets.add("sk-0123456789abcdef").unwrap();
        let runtime = world.builder(world.store.clone()).secrets(secrets).profile(profile).start().await.unwrap();
        let session = runtime.session(KEY, "agent").await.unwrap();
        let receipt = submit(&session, "Scan.").await;
        let call = until_state(&session, Waiting).await.parked[0].id;
        let pdf = Attachment::new("%PDF-").unwrap().named("sk-0123456789abcdef");

        session.complete_with(call, Ok("Scanned.".into()), vec![pdf]).await.unwrap();

        session.wait(&receipt).await.unwrap();
        assert_eq!(world.last_request().messages.last().unwrap().attachments()[0].name(), Some("[secret]"));
    });
}
