//! Work stays where it was asked for.

use buffaly_core::{Binding, Builtin, ErrorKind, SessionState, entry::CallStatus, testing::Step};
use serde_json::json;

use crate::support::*;

fn folder(name: &str) -> Binding {
    Binding::new().with("folder", name)
}

async fn worker_in(world: &World, name: &str) -> Process {
    let profile = profile().builtins(&[Builtin::Delegation]).tool(world.tool("remove").needs_approval().place(name));
    world.start_with(|builder| builder.profile(profile).binding(folder(name))).await
}

#[test]
fn only_a_worker_with_its_binding_runs_a_session_and_its_children() {
    simulate(async |world| {
        let brief = json!({"name": "clerk", "task": "Clean up."});
        world.script([
            Step::call("delegate", brief),
            Step::call("remove", json!({})),
            Step::say("Gone."),
            Step::say("Done."),
        ]);
        let first = worker_in(world, "/a").await;
        let receipt = submit(&first.session, "Go.").await;
        let call = first.session.next_approval().await.unwrap();
        assert_eq!(call.place.as_deref(), Some("/a"));
        first.runtime.shutdown().await;

        let other = worker_in(world, "/b").await;
        other.session.approve(call.id).await.unwrap();
        other.runtime.until_idle().await.unwrap();
        let due = other.runtime.active_sessions().next().await.unwrap().unwrap();
        assert_eq!((due.binding, due.state, world.runs("remove").len()), (folder("/a"), SessionState::Pending, 0));

        worker_in(world, "/a").await.session.wait(&receipt).await.unwrap();
        assert_eq!(world.runs("remove").len(), 1);
    });
}

#[test]
fn a_session_can_be_moved_but_its_approval_holds_for_the_old_place() {
    simulate(async |world| {
        world.script([Step::call("remove", json!({})), Step::say("Done.")]);
        let first = worker_in(world, "/a").await;
        let receipt = submit(&first.session, "Go.").await;
        let call = first.session.next_approval().await.unwrap();
        first.runtime.shutdown().await;
        let Process { session, .. } = worker_in(world, "/b").await;
        session.approve(call.id).await.unwrap();

        assert_fails(session.rebind(folder("/c"), folder("/b")).await, ErrorKind::Conflict, "has changed");
        session.rebind(folder("/a"), folder("/b")).await.unwrap();
        session.wait(&receipt).await.unwrap();

        assert_eq!((statuses(&session).await, world.runs("remove").len()), (vec![CallStatus::NotRun], 0));
        assert_has(&results(&session).await[0].text, "it was approved for /a");
    });
}
