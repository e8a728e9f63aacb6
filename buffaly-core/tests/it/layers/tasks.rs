//! Opening and changing tasks.

use buffaly_core::{
    ErrorKind, Seq,
    layers::{TaskChange, TaskDocument, TaskId, TaskStatus},
};
use serde_json::json;

use crate::{agent::*, support::*};

#[test]
fn a_task_holds_scope_criteria_decisions_and_findings_as_markdown() {
    simulate(async |world| {
        let Process { session, .. } = world.start(agent(world)).await;
        let write = async |change| call(world, &session, "write_task", change).await;
        let criteria = json!([{"text": "Tests pass", "check": " make test "}, {"text": "Documented", "check": ""}]);
        write(json!({"id": "", "title": "Fix", "scope": "CSV only", "criteria": criteria, "cite": null})).await;
        write(json!({"id": 1, "decision": "Quote all fields.", "criteria": criteria})).await;
        let shown = write(json!({"id": "task-01.md", "finding": "Commas break it."})).await;

        let markdown = "# task-01: Fix\n\nStatus: open\n\n## Scope\n\nCSV only\n\n## Done criteria\n\n\
                        1. [ ] Tests pass\n   - check: make test\n2. [ ] Documented\n\n\
                        ## Decisions\n\n- Quote all fields.\n\n## Findings\n\n- Commas break it.\n";
        assert_eq!(shown.split_once("\nDo the work first,").unwrap().0, markdown);
        assert_eq!(session.layers().markdown("task-01.md").await.unwrap(), markdown);
        assert_refused(&write(json!({"id": "task-02", "finding": "x"})).await, "there is no task-02");
        assert_refused(&write(json!({"title": "No criteria"})).await, "at least one done criterion");
    });
}

#[test]
fn blocking_and_superseding_need_a_reason_and_an_ended_task_never_changes() {
    simulate(async |world| {
        let layers = world.client().await.session.layers();
        let task = layers.open_task(TaskChange::new().title("Fix").criterion("It works")).await.unwrap();
        let write = async |change| task.write(change, task.read().await.unwrap().revision).await;
        let to = |status| TaskChange::new().status(status);

        assert_fails(write(to(TaskStatus::Blocked)).await, ErrorKind::Invalid, "give the reason");
        write(to(TaskStatus::Blocked).because("No access.")).await.unwrap();
        assert_has(&layers.markdown("task-01.md").await.unwrap(), "Status: blocked (No access.)");
        assert_fails(write(to(TaskStatus::Superseded)).await, ErrorKind::Invalid, "give the reason");
        write(to(TaskStatus::Open)).await.unwrap();
        assert_eq!(task.read().await.unwrap().value.reason, None);
        write(to(TaskStatus::Superseded).because("See task-02.")).await.unwrap();
        assert_fails(write(to(TaskStatus::Open)).await, ErrorKind::Conflict, "is superseded and cannot change");
        assert_eq!(layers.tasks().await.unwrap()[0].status, TaskStatus::Superseded);
        assert_fails(layers.task(TaskId(2)).read().await, ErrorKind::NotFound, "has no task-02");
        assert_fails(layers.task(TaskId(2)).write(to(TaskStatus::Open), Seq(0)).await, ErrorKind::NotFound, "task-02");
    });
}

#[test]
fn tasks_are_limited_in_size_and_number_and_a_full_one_can_still_end() {
    simulate(async |world| {
        let layers = world.client().await.session.layers();
        let new = || TaskChange::new().title("Fix").criterion("It works");
        let task = layers.open_task(new().scope("x".repeat(TaskDocument::MAX_BYTES - 100))).await.unwrap();
        for _ in 1..TaskDocument::MAX_LIVE {
            layers.open_task(new()).await.unwrap();
        }
        assert_fails(layers.open_task(new()).await.map(drop), ErrorKind::Invalid, "close or supersede one first");

        let (seen, long) = (task.read().await.unwrap().revision, "y".repeat(200));
        assert_fails(task.write(TaskChange::new().finding(&long), seen).await, ErrorKind::Invalid, "the limit is 8192");
        task.write(TaskChange::new().status(TaskStatus::Superseded).because(long), seen).await.unwrap();
        assert_eq!(layers.open_task(new()).await.unwrap().id(), TaskId(17));
    });
}
