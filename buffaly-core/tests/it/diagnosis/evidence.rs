//! `recover` and `status`.

use buffaly_core::{
    Error, ErrorKind, Inspection, Inspector, Recovery, Result, Seq, SessionState, Topic, async_trait,
    layers::{PlanChange, StepChange, StepStatus, TaskChange, TaskId},
    testing::Step,
};
use serde_json::{Value, json};

use crate::{agent::*, support::*};

fn section<'a>(recovery: &'a Recovery, title: &str) -> &'a str {
    &recovery.sections.iter().find(|section| section.title == title).unwrap().text
}

async fn begin_work(process: &Process) {
    let layers = process.session.layers();
    let steps = [StepChange::new("Read").status(StepStatus::Done), StepChange::new("Fix the quoting")];
    layers.plan().write(PlanChange::new().steps(steps).target("src/csv"), Seq(0)).await.unwrap();
    layers.scratch().append("Commas break it.", Seq(0)).await.unwrap();
    layers.open_task(TaskChange::new().title("Export").criterion("It works")).await.unwrap();
    layers.save_artifact("sample.csv", b"a,b", Seq(0)).await.unwrap();
}

#[test]
fn recovery_gives_the_evidence_in_order_to_the_host_and_to_the_model_and_changes_nothing() {
    simulate(async |world| {
        let worker = world.start(agent(world)).await;
        begin_work(&worker).await;
        call(world, &worker.session, "run", json!({"command": "make", "fail": true})).await;
        let (before, recovery) = (entries(&worker.session).await, worker.session.recover().await.unwrap());
        assert_eq!(entries(&worker.session).await, before);

        let expected = [
            ("Session", "Key: \"Client B\"\nState: idle, 0 queued\nTarget: src/csv"),
            ("Plan", "- [done] 1. Read"),
            ("Scratch", "Commas break it."),
            ("Tasks", "# task-01: Export"),
            ("Target files", "TargetFiles of src/csv"),
            ("Artifacts", "artifacts/sample.csv, 3 bytes"),
            ("Timeline", &format!("run failed (call:{}): Error: exit 1", results(&worker.session).await[0].call)),
            ("Logs", "Logs of src/csv"),
            ("Git", "Git of src/csv"),
            ("Unfinished calls", ""),
            ("Next step", "2. Fix the quoting"),
        ];
        let shown = call(world, &worker.session, "recover", json!({})).await;
        let headings: Vec<_> = shown.lines().filter_map(|line| line.strip_prefix("## ")).collect();
        assert_eq!(headings, expected.map(|(title, _)| title));
        assert_has(&shown, "## Unfinished calls\n\nNothing.");
        for (section, (title, text)) in recovery.sections.iter().zip(expected) {
            assert_eq!(section.title, title);
            assert_has(&section.text, text);
        }
    });
}

#[test]
fn recovery_names_calls_that_were_interrupted_or_still_wait_even_without_the_profile() {
    simulate(async |world| {
        let agent = || {
            agent(world).tools([world.tool("deploy").needs_approval().independent(), world.tool("order").independent()])
        };
        let worker = world.start(agent()).await;
        let calls = [("edit", json!({"seconds": 60})), ("deploy", json!({})), ("order", json!({"park": true}))];
        world.script([Step::calls(calls)]);
        submit(&worker.session, "Go.").await;
        until(&worker.session, 1, "call.parked").await;
        worker.crash();
        let Process { session, .. } = world.client().await;
        assert_has(section(&session.recover().await.unwrap(), "Unfinished calls"), "started, with no result yet");

        let _worker = world.start(agent()).await;
        until_state(&session, SessionState::Waiting).await;
        let recovery = session.recover().await.unwrap();
        for line in ["edit {\"seconds\":60}: its outcome is unknown", "deploy {}: waits for approval", "for the host"] {
            assert_has(section(&recovery, "Unfinished calls"), line);
        }
        assert_has(section(&recovery, "Timeline"), "taken over after a crash");
        assert_has(section(&recovery, "Git"), "Not looked at");
    });
}

struct Broken;

#[async_trait]
impl Inspector for Broken {
    async fn inspect(&self, request: &Inspection) -> Result<Option<String>> {
        match request.topic {
            Topic::Logs => Err(Error::new(ErrorKind::Unavailable, "the disk is gone")),
            Topic::Git => std::future::pending().await,
            _ => panic!("a bug"),
        }
    }
}

#[test]
fn an_inspector_that_fails_hangs_or_panics_hides_no_other_evidence() {
    simulate(async |world| {
        let recovery = world.start(agent(world).inspector(Broken)).await.session.recover().await.unwrap();
        assert_eq!(section(&recovery, "Logs"), "Logs of everything\nCould not look: the disk is gone");
        assert_has(section(&recovery, "Git"), "did not answer in time");
        assert_has(section(&recovery, "Target files"), "crashed (a bug)");
    });
}

#[test]
fn status_answers_the_first_checks_for_the_host_and_for_the_model() {
    simulate(async |world| {
        let worker = world.start(agent(world).context_tokens(100_000)).await;
        begin_work(&worker).await;
        let calls = [Step::call("look", json!({"seconds": 60})), Step::call("read_status", json!({}))];
        world.script(calls.into_iter().chain([Step::say("Done."), Step::say("Done.")]));
        submit(&worker.session, "First.").await;
        until(&worker.session, 1, "call.started").await;
        let second = submit(&worker.session, "Second.").await;

        let status = worker.session.status().await.unwrap();
        assert_eq!((status.state, status.queued, status.epoch), (SessionState::Running, 1, 1));
        assert_eq!((status.target.as_deref(), status.next_step.unwrap().id), (Some("src/csv"), 2));
        assert_eq!((status.open_tasks, status.latest_turn.unwrap().rounds), (vec![TaskId(1)], 1));
        let context = status.context;
        assert_eq!((context.window, context.last_compaction), (Some(100_000), None));
        assert!(0 < context.tokens && context.tokens < context.threshold.unwrap(), "{context:?}");

        worker.session.wait(&second).await.unwrap();
        let shown: Value = serde_json::from_str(&results(&worker.session).await[1].text).unwrap();
        assert_eq!((&shown["key"], &shown["state"], &shown["queued"]), (&json!(KEY), &json!("running"), &json!(1)));
        assert_eq!(shown["context"]["window"], 100_000);
    });
}
