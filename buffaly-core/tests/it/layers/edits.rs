//! Edits by several hands: revisions, races, order, and telling the agent.

use buffaly_core::{
    ErrorKind, Seq,
    entry::{Author, Body},
    layers::{Placement, PlanChange, StepChange, TaskChange, TaskStatus},
    testing::Step,
    tool::{FnTool, ToolCall, ToolError},
};
use futures::future::join_all;
use serde_json::{Map, Value, json};

use crate::{agent::*, support::*};

#[test]
fn an_edit_of_a_stale_revision_is_refused_in_every_layer() {
    simulate(async |world| {
        let Process { session, .. } = world.client().await;
        let layers = session.layers();
        let task = layers.open_task(TaskChange::new().title("Fix").criterion("It works")).await.unwrap();
        let opened = task.read().await.unwrap().revision;
        let edit_all = async || {
            [
                layers.plan().write(PlanChange::new().target("src/"), Seq(0)).await,
                layers.scratch().append("note", Seq(0)).await,
                task.write(TaskChange::new().decision("Use SQL."), opened).await,
                layers.write_file("a", "text", Placement::OnDemand, Seq(0)).await,
                layers.save_artifact("a", b"data", Seq(0)).await,
            ]
        };
        for (first, second) in edit_all().await.into_iter().zip(edit_all().await) {
            assert_fails(second, ErrorKind::Conflict, &format!("now at revision {}", first.unwrap()));
        }
        assert_eq!(entries(&session).await.len(), 7);
    });
}

#[test]
fn of_racing_edits_of_one_revision_exactly_one_is_made() {
    for has_worker in [true, false] {
        simulate(async move |world| {
            let _worker = if has_worker { Some(world.start(agent(world)).await) } else { None };
            let hosts = join_all((0..5).map(|_| world.client())).await;
            let edits = hosts.iter().enumerate().map(async |(number, host)| {
                host.session.layers().scratch().replace(&number.to_string(), Seq(0)).await.map(|_| number.to_string())
            });
            let (mut won, lost): (Vec<_>, Vec<_>) = join_all(edits).await.into_iter().partition(Result::is_ok);

            assert_eq!(lost.len(), 4);
            lost.into_iter().for_each(|edit| assert_fails(edit, ErrorKind::Conflict, "has changed"));
            assert_eq!(texts(&hosts[0].session, "scratch.written").await, [won.remove(0).unwrap()]);
        });
    }
}

#[test]
fn an_edit_while_a_tool_runs_is_announced_once_after_its_result() {
    simulate(async |world| {
        let Process { session, .. } = world.start(agent(world)).await;
        world.script([Step::call("look", json!({"seconds": 60})), Step::say("Seen."), Step::say("OK.")]);
        let receipt = submit(&session, "Look.").await;
        until(&session, 1, "call.started").await;
        let change = PlanChange::new().steps([StepChange::new("Call the client")]);
        world.client().await.session.layers().plan().write(change, Seq(0)).await.unwrap();
        assert_eq!(world.running(), 1);
        session.wait(&receipt).await.unwrap();
        session.send("Next.").await.unwrap();

        let dialogue = dialogue(&world.last_request());
        assert_eq!(dialogue[..3], ["user: Look.", "model: look()", "look: done"]);
        assert!(dialogue[3].starts_with("user: [label: Runtime]") && dialogue[3].contains("1. Call the client"));
        assert_eq!((&*dialogue[4], dialogue.len()), ("model: Seen.", 6));
        assert!(
            dialogue[5].starts_with("user: Next.") && !dialogue[5].contains("changed from outside"),
            "{dialogue:?}"
        );
        assert_eq!(session.status().await.unwrap().epoch, 1);
    });
}

#[test]
fn edits_between_turns_start_no_turn_and_are_announced_together_also_after_a_restart() {
    simulate(async |world| {
        let worker = world.start(agent(world)).await;
        call(world, &worker.session, "write_drawer", json!({"name": "old.md", "text": "x"})).await;
        let layers = world.client().await.session.layers();
        layers.remove_file("old.md", layers.file("old.md").await.unwrap().revision).await.unwrap();
        layers.save_artifact("log", b"data", Seq(0)).await.unwrap();
        let task = layers.open_task(TaskChange::new().title("Fix").criterion("It works")).await.unwrap();
        let ended = TaskChange::new().status(TaskStatus::Superseded).because("Not wanted.");
        task.write(ended, task.read().await.unwrap().revision).await.unwrap();
        worker.crash();
        let Process { session, runtime, .. } = world.start(agent(world)).await;
        runtime.until_idle().await.unwrap();
        assert_eq!(world.requests().len(), 2);

        session.send("Hello.").await.unwrap();
        assert_eq!(texts(&session, "announcement").await.len(), 1);
        for news in ["artifacts/log was written", "old.md is now empty or removed", "task-01.md is now superseded"] {
            assert_has(&last_read(world), news);
        }
    });
}

#[test]
fn the_agent_cannot_overwrite_an_edit_that_it_has_not_been_told_of() {
    simulate(async |world| {
        let Process { session, .. } = world.start(agent(world)).await;
        let plan = ("write_plan", json!({"steps": [{"text": "Mine"}]}));
        let blind = Step::calls([plan.clone(), ("write_scratch", json!({"text": "mine"}))]).after(MINUTE);
        world.script([blind, Step::calls([plan]), Step::say("Done.")]);
        let (receipt, layers) = (submit(&session, "Plan.").await, session.layers());
        until(&session, 1, "input").await;
        layers.plan().write(PlanChange::new().steps([StepChange::new("Theirs")]), Seq(0)).await.unwrap();
        layers.scratch().append("theirs", Seq(0)).await.unwrap();
        session.wait(&receipt).await.unwrap();

        let results = results(&session).await;
        assert_refused(&results[0].text, "Plan.md has changed");
        assert_has(&texts(&session, "announcement").await[0], "1. Theirs");
        assert_has(&results[2].text, "2. Mine");
        assert_eq!(layers.scratch().read().await.unwrap().value, "theirs\nmine");
    });
}

#[test]
fn the_writes_and_reads_of_one_reply_happen_in_its_order() {
    simulate(async |world| {
        let Process { session, .. } = world.start(agent(world)).await;
        let cite = json!([{"criterion": 1, "evidence": "artifact:report"}]);
        let reply = [
            ("write_drawer", json!({"name": "a", "text": "new"})),
            ("write_drawer", json!({"name": "a", "pinned": true})),
            ("save_artifact", json!({"name": "report", "content": "x"})),
            ("write_task", json!({"title": "T", "criteria": [{"text": "c"}], "cite": cite, "status": "closed"})),
            ("read_state", json!({})),
        ];
        let [.., listing] = calls(world, &session, reply).await;
        assert_has(&listing, "task-01.md (closed): T\na (pinned)\nartifacts/report (1 bytes)");
    });
}

#[test]
fn a_write_that_waits_for_approval_holds_up_the_later_ones() {
    simulate(async |world| {
        let Process { session, .. } =
            world.start(agent(world).policy(buffaly_core::Rules::new().ask("write_plan"))).await;
        world.script([Step::calls([("write_plan", json!({"stop": "x"})), ("write_scratch", json!({"text": "x"}))])]);
        submit(&session, "Go.").await;
        let call = until_state(&session, buffaly_core::SessionState::Waiting).await.approvals[0].id;
        assert_eq!(texts(&session, "scratch.written").await, [""; 0]);
        session.approve(call).await.unwrap();
        until(&session, 2, "call.finished").await;
        assert_eq!(texts(&session, "scratch.written").await, ["x"]);
    });
}

#[test]
fn a_hosts_tool_edits_through_its_call_but_not_through_its_scope_and_cannot_waive() {
    simulate(async |world| {
        let tool = FnTool::new("note", "Takes a note.", async |_: Map<String, Value>, call: ToolCall| {
            assert_fails(call.scope().layers().scratch().append("no", Seq(0)).await, ErrorKind::Invalid, "not edit");
            let task = call.layers().open_task(TaskChange::new().title("From a tool").criterion("c")).await?;
            let waived =
                task.waive(1, buffaly_core::layers::Waiver::new("Ann", "why"), task.read().await?.revision).await;
            assert_fails(waived, ErrorKind::Invalid, "comes from the host");
            Ok::<_, ToolError>("Noted.")
        });
        let Process { session, .. } = world.start(agent(world).tool(tool)).await;
        assert_eq!(call(world, &session, "note", json!({})).await, "Noted.");
        let written = latest(&session, "task.written").await.body;
        assert!(matches!(written, Body::TaskWritten(written) if written.by == Author::Tool));
        assert_has(&last_read(world), "task-01: From a tool");
    });
}

#[test]
fn layers_can_be_edited_after_their_runtime_has_shut_down_or_been_dropped() {
    simulate(async |world| {
        let worker = world.start(agent(world)).await;
        worker.runtime.shutdown().await;
        let first = worker.session.layers().scratch().append("one", Seq(0)).await.unwrap();
        let scratch = world.start(agent(world)).await.session.layers().scratch();
        scratch.append("two", first).await.unwrap();
        assert_eq!(scratch.read().await.unwrap().value, "one\ntwo");
    });
}
