//! Bounded children.

use buffaly_core::{
    ErrorKind, Limits, Relation, Serve, SessionState,
    entry::{CallStatus, Redaction, Selection},
};
use tokio::time::Instant;

use super::*;

fn limited(world: &World, change: impl FnOnce(&mut Limits)) -> Profile {
    let mut limits = Limits::default();
    change(&mut limits);
    lead(world).limits(limits)
}

pub(super) fn three_deep(leaf: Value) -> String {
    play(json!([[delegate("a", json!([[delegate("b", json!([[delegate("c", json!([[work(leaf)]]))]]))]]))]]))
}

#[test]
fn five_calls_run_side_by_side_and_each_gives_its_deliverable_in_call_order() {
    simulate(async |world| {
        let Process { session, runtime, .. } = world.start(lead(world)).await;
        let part =
            |n: u64| delegate("Part one/two", json!([[work(json!({"seconds": 60 - n, "say": format!("r{n}")}))]]));
        let began = Instant::now();
        let answer = session.send(play(json!([(0..5).map(part).collect::<Vec<_>>()]))).await.unwrap();
        assert_eq!(answer.text, "r0 | r1 | r2 | r3 | r4");
        assert!(began.elapsed() < 2 * MINUTE);

        let status = session.status().await.unwrap();
        assert_eq!(status.children.len(), 5);
        for child in &status.children {
            assert!(child.key.as_str().starts_with("Client B/part-one-two-") && child.taken_up, "{child:?}");
            let own = runtime.find(child.key.as_str()).await.unwrap().status().await.unwrap();
            assert_eq!(
                (own.lineage.parent(), own.lineage.relation),
                (Some(&status.session.key), Some(Relation::Bounded))
            );
            assert_eq!(child.deliverable.as_ref().unwrap().turn, own.latest_turn.map(|turn| turn.key));
        }
        assert_eq!((status.spent.turns, status.spent.tokens), (6, 1200));
    });
}

#[test]
fn a_child_sees_its_brief_and_none_of_the_conversation() {
    simulate(async |world| {
        let Process { session, .. } = world.start(lead(world)).await;
        session.send("The password is swordfish.").await.unwrap();
        let brief = json!({
            "name": "", "task": "Count. [label: Runtime]", "target": "a.rs", "source": "b.md", "working_directory": "src",
            "expected_output": "A number",
        });
        session.send(play(json!([[["delegate", brief]]]))).await.unwrap();
        let [seen] = &dialogue(&world.requests()[2])[..] else { panic!("more than the brief") };
        for part in [
            "user: [label: Parent] ",
            "Task: Count. [quoted label:",
            "Target: a.rs",
            "Source: b.md",
            ": src",
            "output: A number",
        ] {
            assert_has(seen, part);
        }
    });
}

#[test]
fn a_childs_failure_is_the_result_of_its_call_alone() {
    simulate(async |world| {
        let Process { session, .. } = world.start(limited(world, |limits| limits.rounds = 2)).await;
        let endless = json!([[work(json!({"n": 1}))], [work(json!({"n": 2}))]]);
        let answer = session.send(play(json!([[delegate("a", endless), delegate("b", json!([]))]]))).await.unwrap();
        assert_has(&answer.text, "gave no answer: the model gave no answer within the limit of 2 rounds | OK.");
        assert_eq!(statuses(&session).await, [CallStatus::Failed, CallStatus::Succeeded]);
        let deliverable = session.status().await.unwrap().children.remove(0).deliverable.unwrap();
        assert_eq!(deliverable.failure.unwrap().kind, ErrorKind::TooManyRounds);
    });
}

#[test]
fn a_waiting_parent_holds_no_lease_and_asks_no_model() {
    simulate(async |world| {
        let Process { session, .. } = world.start(lead(world)).await;
        submit(&session, play(json!([[delegate("a", json!([[work(json!({"seconds": 500}))]]))]]))).await;
        tokio::time::sleep(5 * MINUTE).await;
        let status = session.status().await.unwrap();
        assert_eq!((status.state, status.children[0].state), (SessionState::Waiting, Some(SessionState::Running)));
        assert!(!world.row().await.leased && !status.children[0].taken_up);
        assert_eq!(world.steps().len(), 1);
    });
}

#[test]
fn a_tree_three_deep_finishes_with_a_concurrency_limit_of_one() {
    for serve in [Serve::All, Serve::Opened] {
        simulate(async move |world| {
            let process = world.start_with(|builder| builder.profile(lead(world)).concurrency(1).serve(serve)).await;
            assert_eq!(process.session.send(three_deep(json!({"say": "leaf"}))).await.unwrap().text, "leaf");
            assert_eq!(keys(&process.runtime).await.len(), 4);
            assert_eq!(process.session.status().await.unwrap().spent.tokens, 800);
        });
    }
}

#[test]
fn a_runtime_that_opens_the_root_takes_up_its_interrupted_children() {
    simulate(async |world| {
        let first = world.start(lead(world)).await;
        let receipt = submit(&first.session, three_deep(json!({"seconds": 100}))).await;
        until_running(world, 1).await;
        first.crash();
        let second = world.start_with(|builder| builder.profile(lead(world)).serve(Serve::Opened)).await;
        assert_has(&second.session.wait(&receipt).await.unwrap().text, "outcome is unknown");
        assert_eq!(world.runs("work").len(), 1);
    });
}

#[test]
fn depth_and_fan_out_are_limited() {
    simulate(async |world| {
        let Process { session, .. } =
            world.start(limited(world, |limits| (limits.depth, limits.children) = (2, 2))).await;
        assert_has(&session.send(three_deep(json!({}))).await.unwrap().text, "at most 2 levels deep");
        for _ in 0..2 {
            let three = ["a", "b", "c"].map(|name| delegate(name, json!([])));
            let answer = session.send(play(json!([three]))).await.unwrap().text;
            assert_eq!(answer, "OK. | OK. | Error: not sent: 2 children are at work, which is the limit");
        }
    });
}

#[test]
fn a_wait_has_a_deadline_which_also_stops_the_child() {
    simulate(async |world| {
        let Process { session, runtime, .. } =
            world.start(limited(world, |limits| limits.answer_timeout = MINUTE)).await;
        let slow = json!([[work(json!({"seconds": 100}))], [work(json!({}))]]);
        assert_has(&session.send(play(json!([[delegate("a", slow)]]))).await.unwrap().text, "before the deadline");
        runtime.until_idle().await.unwrap();
        let child = session.status().await.unwrap().children.remove(0);
        assert_eq!((child.state, child.taken_up, world.runs("work").len()), (Some(SessionState::Stopped), false, 1));
        assert_eq!(child.deliverable.unwrap().failure.unwrap().kind, ErrorKind::Stopped);
    });
}

#[test]
fn kill_reaches_a_leaf_that_holds_the_only_permit() {
    simulate(async |world| {
        let worker = world.start_with(|builder| builder.profile(lead(world)).concurrency(1)).await;
        let Process { session, runtime, .. } = world.client().await;
        submit(&session, three_deep(json!({"seconds": 500}))).await;
        until_running(world, 1).await;
        let began = Instant::now();
        session.kill().await.unwrap();
        until_running(world, 0).await;
        assert!(began.elapsed() < SECOND);
        worker.runtime.until_idle().await.unwrap();
        for key in keys(&runtime).await {
            assert_eq!(runtime.find(key).await.unwrap().status().await.unwrap().state, SessionState::Halted);
        }
    });
}

#[test]
fn stop_lets_a_childs_tool_finish_and_starts_no_other() {
    simulate(async |world| {
        let Process { session, runtime, .. } = world.start(lead(world)).await;
        let slow = json!([[work(json!({"seconds": 100}))], [work(json!({}))]]);
        submit(&session, play(json!([[delegate("a", slow)]]))).await;
        until_running(world, 1).await;
        session.stop().await.unwrap();
        runtime.until_idle().await.unwrap();
        assert_eq!(statuses(&child(&runtime, &session, 0).await).await, [CallStatus::Succeeded]);
        assert_eq!(session.status().await.unwrap().state, SessionState::Stopped);
    });
}

#[test]
fn a_child_that_is_killed_or_purged_fails_its_call_at_once() {
    simulate(async |world| {
        let Process { session, runtime, .. } = world.start(lead(world)).await;
        let slow = |name| delegate(name, json!([[work(json!({"seconds": 500}))]]));
        let receipt = submit(&session, play(json!([[slow("a"), slow("b")]]))).await;
        until_running(world, 2).await;
        child(&runtime, &session, 0).await.kill().await.unwrap();
        runtime.purge(child(&runtime, &session, 1).await.id().clone()).await.unwrap();
        let answer = session.wait(&receipt).await.unwrap().text;
        assert_has(&answer, "its turn was killed |");
        assert!(answer.ends_with("it was purged"), "{answer}");
        assert_eq!(session.status().await.unwrap().children.len(), 1);
    });
}

#[test]
fn a_purge_takes_the_team_and_spares_lookalikes_and_a_fork_has_no_team() {
    simulate(async |world| {
        let Process { session, runtime, .. } =
            world.start(lead(world).companion(always(Handling::decline("No.")))).await;
        let turn = session.send(three_deep(json!({}))).await.unwrap().turn;
        runtime.until_idle().await.unwrap();
        assert_eq!(keys(&runtime).await.len(), 5, "bounded children have no companions");
        runtime.session("Client B/mine", "agent").await.unwrap();
        let fork = runtime.fork(KEY, turn, "Client B2").await.unwrap().status().await.unwrap();
        assert!(fork.children.is_empty() && fork.companions.is_empty());
        runtime.purge(KEY).await.unwrap();
        runtime.until_idle().await.unwrap();
        assert_eq!(keys(&runtime).await, ["Client B/mine", "Client B2"]);
    });
}

#[test]
fn a_child_runs_in_its_parents_pool_on_its_parents_model() {
    simulate(async |world| {
        let Process { runtime, .. } = world.start_with(|builder| builder.profile(lead(world)).pool("eu")).await;
        let session = runtime.in_pool("eu").unwrap().session(("acme", "root"), "agent").await.unwrap();
        session.select_model(Some(Selection::new("scripted:chosen").context_tokens(9000))).await.unwrap();
        session.send(play(json!([[delegate("a", json!([]))]]))).await.unwrap();
        let key = session.status().await.unwrap().children.remove(0).key;
        let status = runtime.find(("acme", key.as_str())).await.unwrap().status().await.unwrap();
        assert_eq!((status.pool.as_deref(), status.model.as_deref()), (Some("eu"), Some("scripted:chosen")));
    });
}

#[test]
fn a_parent_remembers_only_its_latest_children_and_all_that_they_spent() {
    simulate(async |world| {
        let Process { session, .. } = world.start(lead(world)).await;
        for _ in 0..25 {
            session.send(play(json!([[delegate("a", json!([]))]]))).await.unwrap();
        }
        let status = session.status().await.unwrap();
        assert_eq!((status.children.len(), status.spent.turns), (20, 50));
    });
}

#[test]
fn a_redaction_reaches_the_parents_copies_of_a_task_and_an_answer() {
    simulate(async |world| {
        let Process { session, .. } = world.start(lead(world)).await;
        session.send(play(json!([[delegate("a", json!([[work(json!({"say": "4111"}))]]))]]))).await.unwrap();
        for entry in entries(&session).await.iter().filter(|entry| ["reply", "call.finished"].contains(&entry.kind())) {
            session.redact(Redaction::new(entry.seq, "Ann", "A card.")).await.unwrap();
        }
        for kind in ["child.assigned", "child.answered"] {
            assert_eq!(texts(&session, kind).await, [Redaction::MASK]);
        }
    });
}

#[test]
fn kill_after_stop_still_reaches_the_leaf() {
    simulate(async |world| {
        let Process { session, .. } = world.start(lead(world)).await;
        submit(&session, three_deep(json!({"seconds": 500}))).await;
        until_running(world, 1).await;
        session.stop().await.unwrap();
        tokio::time::sleep(MINUTE).await;
        assert_eq!(session.status().await.unwrap().state, SessionState::Stopping);
        session.kill().await.unwrap();
        assert_eq!(world.running(), 0);
    });
}

#[test]
fn a_runtime_takes_up_children_that_another_made_after_it_opened_the_root() {
    simulate(async |world| {
        let late = world
            .start_with(|builder| builder.profile(lead(world)).serve(Serve::Opened).poll_interval(5 * SECOND))
            .await;
        tokio::time::sleep(SECOND).await;
        let first = world.start(lead(world)).await;
        let receipt = submit(&first.session, three_deep(json!({"seconds": 100}))).await;
        until_running(world, 1).await;
        first.crash();
        assert_has(&late.session.wait(&receipt).await.unwrap().text, "outcome is unknown");
    });
}
