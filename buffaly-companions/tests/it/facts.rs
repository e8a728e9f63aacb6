//! Each fact appears when it holds, and only then.

use buffaly_core::{
    layers::{TaskId, Waiver},
    testing::Step,
};
use serde_json::json;

use crate::desk::{Desk, edit, fail, pass, results};

const NONE: [&str; 0] = [];

fn plan(status: &str) -> Step {
    Step::call("write_plan", json!({"steps": [{"text": "Back up", "status": status}]}))
}

#[tokio::test(start_paused = true)]
async fn a_failed_last_check_is_a_fact_until_it_passes() {
    let desk = Desk::new().await;
    let facts = desk.facts([edit("a"), fail("cargo test")]).await;
    let call = results(&*desk.session).await[1].call;
    assert_eq!(facts, [format!("The last check, \"cargo test\" (call {call}), did not pass.")]);
    assert_eq!(desk.facts([]).await, facts);
    assert!(desk.facts([edit("b")]).await[0].contains("did not pass, and none has run since \"edit_file\""));
    assert_eq!(desk.facts([pass("cargo test")]).await, NONE);
}

#[tokio::test(start_paused = true)]
async fn a_check_before_the_last_edit_is_a_fact_and_a_read_is_no_edit() {
    let desk = Desk::new().await;
    assert_eq!(desk.facts([edit("a"), pass("pytest"), Step::call("read_file", json!({})), plan("done")]).await, NONE);
    let facts = desk.facts([edit("b")]).await;
    let calls = results(&*desk.session).await;
    let (check, last) = (calls[1].call, calls[4].call);
    let fact = format!("\"pytest\" (call {check}), ran before the last possible edit, \"edit_file\" (call {last}).");
    assert_eq!(facts, [format!("The last check, {fact}")]);
    let together = Step::calls([("run_command", json!({"command": "pytest"})), ("edit_file", json!({}))]);
    assert!(desk.facts([together]).await[0].contains("ran before the last possible edit"));
}

#[tokio::test(start_paused = true)]
async fn a_linter_that_passes_does_not_hide_tests_that_fail() {
    let desk = Desk::new().await;
    let facts = desk.facts([fail("npm test"), pass("ls"), pass("npm run lint")]).await;
    assert!(facts.len() == 1 && facts[0].starts_with("The check \"npm test\""), "{facts:?}");
    assert_eq!(desk.facts([pass("npm test")]).await, NONE);
}

#[tokio::test(start_paused = true)]
async fn checks_are_known_by_their_names_or_by_the_plan() {
    let checks = [
        "cd a && RUST_LOG=1 cargo +nightly test -q",
        "python -m pytest",
        "./run_tests.sh",
        "go vet ./...",
        "timeout 60 cargo test",
        "env CI=1 npm test",
        "uv run python -m pytest",
        "python manage.py test",
        "mvn clean test",
        "pnpm --filter web test",
        "make -C . test",
        "bash -c 'cargo test'",
        "sh ci/test.sh",
    ];
    let others = [
        "cat tests/a.rs",
        "git checkout test",
        "test -f a",
        "npm install jest",
        "grep -E 'foo|test_x' f",
        "git commit -m 'a; cargo test'",
        "python -c 'import test'",
        "cat >a <<E\npytest\nE",
    ];
    let by_tool = |tool| Step::call(tool, json!({"error": "no"}));
    let checks =
        checks.map(fail).into_iter().chain([by_tool("run_tests"), fail("./smoke --all")]).map(|step| (step, 1));
    for (step, facts) in checks.chain(others.map(fail).into_iter().chain([by_tool("check_in")]).map(|step| (step, 0))) {
        let plan = Step::call("write_plan", json!({"validation": "Run `./smoke --all` twice."}));
        assert_eq!(Desk::new().await.facts([plan, step.clone()]).await.len(), facts, "{step:?}");
    }
}

#[tokio::test(start_paused = true)]
async fn a_criterion_is_open_until_it_has_evidence_a_fresh_check_or_a_waiver() {
    let desk = Desk::new().await;
    let criteria = json!([{"text": "It works", "check": "./smoke"}, {"text": "Documented"}, {"text": "Announced"}]);
    let facts = desk.facts([Step::call("write_task", json!({"title": "Export", "criteria": criteria}))]).await;
    let first = "Criterion 1 of task-01 is open: \"It works\". Its check, \"./smoke\",";
    let second = "Criterion 2 of task-01 is open: \"Documented\". It cites no evidence.";
    assert_eq!((facts.len(), &facts[0], &*facts[1]), (3, &format!("{first} has not run lately."), second));

    let task = desk.session.layers().task(TaskId(1));
    task.waive(3, Waiver::new("host", "not needed"), task.read().await.unwrap().revision).await.unwrap();
    let cite =
        Step::call("write_task", json!({"id": "task-01", "cite": [{"criterion": 2, "evidence": "call:edit_file"}]}));
    assert_eq!(desk.facts([edit("a"), cite, fail("./smoke")]).await[1..], [format!("{first} did not pass.")]);
    let stale = desk.facts([pass("./smoke"), edit("b")]).await;
    assert_eq!(stale[1..], [format!("{first} ran before the last possible edit.")]);
    assert_eq!(desk.facts([pass("./smoke")]).await, NONE);

    let close = Step::call("write_task", json!({"id": "task-01", "status": "closed"}));
    assert_eq!(desk.facts([close]).await, NONE);
    let facts = desk.facts([fail("./smoke")]).await;
    assert!(facts.len() == 1 && facts[0].starts_with("The last check, \"./smoke\""), "{facts:?}");
}

#[tokio::test(start_paused = true)]
async fn a_plan_that_stays_the_same_for_three_turns_is_a_fact_even_if_it_is_rewritten() {
    let desk = Desk::new().await;
    for steps in [vec![plan("todo")], vec![], vec![plan("todo")]] {
        assert_eq!(desk.facts(steps).await, NONE);
    }
    assert_eq!(desk.facts([]).await, ["The Plan has unfinished steps, and has not changed for 3 turns."]);
    assert_eq!(desk.facts([plan("doing")]).await, NONE);
    desk.facts([plan("done")]).await;
    for _ in 0..4 {
        assert_eq!(desk.facts([]).await, NONE);
    }
}

#[tokio::test(start_paused = true)]
async fn what_lies_over_400_entries_back_is_not_read() {
    let desk = Desk::new().await;
    assert_eq!(desk.facts([plan("todo"), fail("cargo test")]).await.len(), 1);
    desk.facts((0..150).map(|number| Step::call("read_file", json!({"path": number})))).await;
    let fact = "The Plan has unfinished steps, and has not changed for over 400 entries and at least 2 turns.";
    assert_eq!(desk.facts([]).await, [fact]);
}

#[tokio::test(start_paused = true)]
async fn a_compaction_is_a_fact_for_one_turn_and_comes_with_its_summary() {
    const FACT: &str = "The worker's context has just been compacted.";
    let desk = Desk::new().await;
    desk.turn("Remember the backup.", []).await;
    desk.session.compact().await.unwrap().unwrap();
    assert_eq!(desk.facts([]).await, [FACT]);
    let digest = desk.digest().await;
    assert!(
        digest.lines().any(|line| line.starts_with("Summary") && line.contains("Remember the backup.")),
        "{digest}"
    );
    assert_eq!(desk.facts([]).await, NONE);
    assert_eq!(desk.facts([Step::call("compact_context", json!({}))]).await, [FACT]);
}

#[tokio::test(start_paused = true)]
async fn a_check_whose_exit_status_is_another_commands_is_a_fact() {
    let hidden = ["cargo test 2>&1 | tail -5", "cargo test; echo done", "pytest || true", "make test &\nsleep 1"];
    let open =
        ["cargo test 2>&1", "cd a; cargo test && echo ok;", "set -o pipefail; pytest | tail", "pytest && ls | wc"];
    for (command, count) in hidden.map(|command| (command, 1)).into_iter().chain(open.map(|command| (command, 0))) {
        let facts = Desk::new().await.facts([pass(command)]).await;
        assert_eq!(facts.iter().filter(|fact| fact.contains("is another command's")).count(), count, "{command}");
    }
}
