//! A task closes only on evidence.

use std::sync::Arc;

use buffaly_core::{
    ErrorKind, Seq, Session,
    layers::{Evidence, TaskChange, TaskId, TaskStatus, Waiver},
    testing::Step,
    tool::Effect,
};
use serde_json::{Value, json};

use crate::{agent::*, support::*};

const CHECK: &str = "make test";
const NOT_RUN: &str = "`make test` has not run since the last call that may edit";

async fn open(world: &World, criteria: TaskChange) -> Arc<dyn Session> {
    let profile = agent(world).tool(command_tool("query").effect(Effect::ReadOnly));
    let Process { session, .. } = world.start(profile).await;
    session.layers().open_task(criteria.title("Fix")).await.unwrap();
    session
}

async fn open_checked(world: &World) -> Arc<dyn Session> {
    open(world, TaskChange::new().checked_criterion("Tests pass", CHECK)).await
}

fn closing(evidence: &[&str]) -> Value {
    let cite: Vec<_> =
        (1..).zip(evidence).map(|(number, cited)| json!({"criterion": number, "evidence": cited})).collect();
    json!({"id": "task-01", "status": "closed", "cite": cite})
}

async fn close(world: &World, session: &Arc<dyn Session>, evidence: &[&str]) -> String {
    call(world, session, "write_task", closing(evidence)).await
}

#[test]
fn a_successful_call_an_artifact_and_a_commit_are_evidence() {
    simulate(async |world| {
        let session =
            open(world, ["a", "b", "c", "d"].into_iter().fold(TaskChange::new(), TaskChange::criterion)).await;
        let report = json!({"name": "report", "content": "x"});
        calls(world, &session, [("look", json!({})), ("edit", json!({})), ("save_artifact", report)]).await;
        let ids: Vec<_> = results(&session).await.iter().map(|result| result.call).collect();
        let cited =
            ["call:look", &format!("call:{}", ids[1]), "artifact:artifacts/report", &format!("commit:{COMMIT}")];

        assert_refused(&close(world, &session, &cited[..3]).await, "criterion 4 cites no evidence");
        assert_has(&close(world, &session, &cited).await, "Status: closed");
        let task = session.layers().task(TaskId(1)).read().await.unwrap().value;
        let evidence: Vec<_> = task.criteria.into_iter().flat_map(|criterion| criterion.evidence).collect();
        let others = [Evidence::Artifact("report".into()), Evidence::Commit(COMMIT.into())];
        assert_eq!(evidence, [[Evidence::Call(ids[0]), Evidence::Call(ids[1])], others].concat());
    });
}

#[test]
fn what_failed_only_kept_notes_or_does_not_exist_is_no_evidence_for_the_model_or_the_host() {
    simulate(async |world| {
        let session = open(world, TaskChange::new().criterion("It works")).await;
        let failing = json!({"command": "x", "fail": true});
        calls(
            world,
            &session,
            [("run", failing), ("write_scratch", json!({"text": "It works."})), ("nope", json!({}))],
        )
        .await;
        let ids: Vec<_> = results(&session).await.iter().map(|result| format!("call:{}", result.call)).collect();
        let task = session.layers().task(TaskId(1));
        let before = task.read().await.unwrap();

        for (evidence, fault) in [
            (&*ids[0], "has not succeeded"),
            (&ids[1], "proves nothing"),
            (&ids[2], "has not succeeded"),
            ("call:5-0-0000000000000000", "has no call"),
            ("call:run", "no call of \"run\" has succeeded"),
            ("call:write_scratch", "proves nothing"),
            ("call:", "no call of"),
            ("artifact:report", "there is no artifact"),
            ("commit:fedcba9", "is in no repository"),
            ("commit:HEAD", "is not evidence"),
            ("I checked it.", "is not evidence"),
        ] {
            assert_refused(&close(world, &session, &[evidence]).await, fault);
            let change = TaskChange::new().cite(1, evidence).status(TaskStatus::Closed);
            assert_has(&task.write(change, before.revision).await.unwrap_err().to_string(), fault);
        }
        assert_eq!(task.read().await.unwrap(), before);
    });
}

#[test]
fn an_artifact_that_was_removed_after_it_was_cited_is_no_evidence() {
    simulate(async |world| {
        let session = open(world, TaskChange::new().criterion("It works")).await;
        let saved = session.layers().save_artifact("report", b"x", Seq(0)).await.unwrap();
        let cite = json!({"id": 1, "cite": [{"criterion": 1, "evidence": "artifact:report"}]});
        assert_has(&call(world, &session, "write_task", cite).await, "1. [x] It works");
        session.layers().remove_artifact("report", saved).await.unwrap();
        assert_refused(&close(world, &session, &[]).await, "is gone");
    });
}

#[test]
fn a_check_must_have_passed_in_its_latest_run_and_after_the_last_edit() {
    simulate(async |world| {
        let session = open_checked(world).await;
        let (check, close) = (json!({"command": CHECK}), async || close(world, &session, &[]).await);
        assert_refused(&close().await, NOT_RUN);
        for (tool, edit) in [("edit", json!({})), ("run", json!({"command": "sed -i s/a/b/ x", "fail": true}))] {
            call(world, &session, "run", check.clone()).await;
            call(world, &session, tool, edit).await;
            assert_refused(&close().await, NOT_RUN);
        }
        call(world, &session, "run", check.clone()).await;
        call(world, &session, "run", json!({"command": CHECK, "fail": true})).await;
        assert_refused(&close().await, "has not passed");

        call(world, &session, "run", check).await;
        let run = results(&session).await.pop().unwrap().call;
        calls(world, &session, [("look", json!({})), ("write_scratch", json!({"text": "Passed."}))]).await;
        assert_has(&close().await, &format!("evidence: call:{run}"));
    });
}

#[test]
fn a_check_counts_only_after_the_edits_of_its_reply() {
    simulate(async |world| {
        let session = open_checked(world).await;
        let (check, edit) = (("run", json!({"command": CHECK, "seconds": 2})), ("edit", json!({"seconds": 1})));
        calls(world, &session, [check.clone(), edit.clone()]).await;
        assert_refused(&close(world, &session, &[]).await, NOT_RUN);
        let [.., closed] = calls(world, &session, [edit, check, ("write_task", closing(&[]))]).await;
        assert_has(&closed, "(verified by its check)");
    });
}

#[test]
fn nothing_but_the_command_itself_stands_for_a_check() {
    simulate(async |world| {
        let session = open_checked(world).await;
        call(world, &session, "run", json!({"command": "make test || true"})).await;
        assert_refused(&close(world, &session, &["call:run"]).await, NOT_RUN);
        // This tool takes no command, and ignores one.
        call(world, &session, "edit", json!({"command": CHECK})).await;
        assert_refused(&close(world, &session, &[]).await, NOT_RUN);

        call(world, &session, "query", json!({"command": CHECK})).await;
        assert_has(&close(world, &session, &[]).await, "Status: closed");
    });
}

#[test]
fn checks_do_not_undo_each_other_and_outlast_a_restart_but_an_interrupted_one_has_not_passed() {
    simulate(async |world| {
        let worker = world.start(agent(world)).await;
        let task = TaskChange::new().title("Fix").checked_criterion("a", CHECK).checked_criterion("b", "make lint");
        worker.session.layers().open_task(task).await.unwrap();
        let lint = Step::call("run", json!({"command": "make lint", "seconds": 60}));
        world.script([Step::call("run", json!({"command": CHECK})), lint, Step::say("Lost.")]);
        submit(&worker.session, "Check.").await;
        until(&worker.session, 2, "call.started").await;
        worker.crash();

        let Process { session, runtime, .. } = world.start(agent(world)).await;
        runtime.until_idle().await.unwrap();
        assert_refused(&close(world, &session, &[]).await, "unchanged: criterion 2: the last run");
        call(world, &session, "run", json!({"command": "make lint"})).await;
        assert_has(&close(world, &session, &[]).await, "Status: closed");
    });
}

#[test]
fn the_model_can_neither_reword_nor_drop_nor_waive_a_criterion_but_a_person_can_waive_it() {
    simulate(async |world| {
        let session = open_checked(world).await;
        call(world, &session, "look", json!({})).await;
        for (field, value, fault) in [
            ("criteria", json!([]), NOT_RUN),
            ("criteria", json!([{"text": "Tests pass"}]), NOT_RUN),
            ("criteria", json!([{"text": "Tests pass", "waiver": {"by": "Ann", "reason": "x"}}]), "unknown field"),
            ("waive", json!(1), "unknown field"),
            ("cite", json!([{"criterion": 0, "evidence": "call:look"}]), "has no criterion 0"),
        ] {
            let change = json!({"id": 1, "status": "closed", field: value});
            assert_refused(&call(world, &session, "write_task", change).await, fault);
        }

        let task = session.layers().task(TaskId(1));
        let seen = task.read().await.unwrap().revision;
        assert_fails(task.waive(1, Waiver::new("Ann", " "), seen).await, ErrorKind::Invalid, "who gave it and why");
        task.waive(1, Waiver::new("Ann", "CI is down."), seen).await.unwrap();
        assert_has(&close(world, &session, &[]).await, "waived by Ann: CI is down.");
    });
}

#[test]
fn the_agents_own_check_counts_as_an_edit_for_the_hosts() {
    simulate(async |world| {
        let Process { session, .. } = world.start(agent(world)).await;
        let task = buffaly_core::layers::TaskChange::new().title("Fix").checked_criterion("Tests pass", CHECK);
        session.layers().open_task(task).await.unwrap();
        call(world, &session, "write_task", json!({"title": "Tidy", "criteria": ["Tidy"], "check": "rm -r src"})).await;
        calls(world, &session, [CHECK, "rm -r src"].map(|command| ("run", json!({"command": command})))).await;
        assert_refused(&close(world, &session, &[]).await, NOT_RUN);
    });
}

#[test]
fn an_agents_check_must_pass_again_after_its_other_check_first_runs() {
    simulate(async |world| {
        let Process { session, .. } = world.start(agent(world)).await;
        for check in [CHECK, "make tidy"] {
            call(world, &session, "write_task", json!({"title": check, "criteria": ["Done"], "check": check})).await;
        }
        let run = |command| ("run", json!({"command": command}));
        calls(world, &session, [CHECK, "make tidy"].map(run)).await;
        assert_refused(&close(world, &session, &[]).await, NOT_RUN);
        calls(world, &session, [CHECK].map(run)).await;
        let closing = |id| ("write_task", json!({"id": id, "status": "closed"}));
        for closed in calls(world, &session, ["task-01", "task-02"].map(closing)).await {
            assert_has(&closed, "verified by its check");
        }
    });
}

#[test]
fn a_blank_artifact_is_no_evidence_and_any_other_is_only_cited() {
    simulate(async |world| {
        let Process { session, .. } = world.start(agent(world)).await;
        session
            .layers()
            .open_task(buffaly_core::layers::TaskChange::new().title("Fix").criterion("Done"))
            .await
            .unwrap();
        let close = || ("write_task", json!({"id": "task-01", "status": "closed", "evidence": ["artifact:proof"]}));
        let save = |content| ("save_artifact", json!({"name": "proof", "content": content}));
        assert_refused(&calls(world, &session, [save(" \n"), close()]).await[1], "is empty");
        assert_has(&calls(world, &session, [save("It works."), close()]).await[1], "(cited, not verified)");
    });
}

#[test]
fn a_check_that_was_only_started_in_the_background_has_not_run() {
    simulate(async |world| {
        let session = open_checked(world).await;
        call(world, &session, "run", json!({"command": CHECK, "background": true})).await;
        assert_refused(&close(world, &session, &[]).await, NOT_RUN);
    });
}
