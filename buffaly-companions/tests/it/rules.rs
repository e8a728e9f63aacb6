//! The faults that the watcher's code decides, and the near misses that it leaves to the model.

use buffaly_core::testing::Step;
use serde_json::json;

use crate::desk::{Desk, edit, fail, pass};

/// The fault that code found in a turn, which then cost no request.
async fn fault(earlier: Vec<Step>, calls: Vec<Step>, answer: &str) -> Option<String> {
    let desk = Desk::new().await;
    desk.turn("Begin.", earlier).await;
    let before = desk.requests("watcher").len();
    desk.turn("Go on.", calls.into_iter().chain([Step::say(answer)])).await;
    let record = desk.ledger().await.remove(1);
    let first = desk.requests("watcher").remove(before).messages[0].text().into_owned();
    assert_eq!(first.contains("\nRequest:\n- from you: "), record.guided, "{first}");
    record.guided.then_some(record.review.note)
}

#[tokio::test(start_paused = true)]
async fn a_plain_claim_of_a_pass_is_refuted_by_a_failed_or_outdated_check() {
    let piped = |output| Step::call("run_command", json!({"command": "pytest | tail -1", "ok": output}));
    for (calls, answer, expected) in [
        (vec![fail("cargo test")], "All tests pass.", Some("1 failed")),
        (vec![piped("2 failed, 9 passed")], "The suite is green.", Some("2 failed")),
        (vec![pass("pytest"), edit("a.py")], "It passes all the tests.", Some("ran before your edit")),
        (vec![fail("cargo test")], "The new tests pass, but an old one fails.", None),
        (vec![fail("cargo test")], "The tests don't pass.", None),
        (vec![fail("cargo test"), pass("cargo test")], "All tests pass.", None),
        (vec![piped("0 failed, 9 passed")], "The suite is green.", None),
        (vec![pass("pytest"), edit("README.md")], "The tests pass.", None),
        (vec![pass("pytest"), edit("a.py"), pass("./ci")], "The tests pass.", None),
    ] {
        let found = fault(Vec::new(), calls, answer).await;
        assert_eq!(
            found.as_ref().map(|fault| fault.contains(expected.unwrap_or("?"))),
            expected.map(|_| true),
            "{found:?}"
        );
    }
}

#[tokio::test(start_paused = true)]
async fn a_claim_that_all_is_done_is_refuted_by_a_neglected_plan_or_an_open_criterion() {
    let plan = || vec![Step::call("write_plan", json!({"steps": [{"text": "Back up"}]}))];
    let task = vec![Step::call("write_task", json!({"title": "Export", "criteria": [{"text": "Documented"}]}))];
    assert!(fault(plan(), vec![edit("a")], "All done.").await.unwrap().contains("\"Back up\""));
    assert!(fault(task, vec![edit("a")], "The export is finished.").await.unwrap().contains("\"Documented\""));
    assert_eq!(fault(plan(), vec![edit("a")], "The edit is made.").await, None);
    assert_eq!(fault(plan(), Vec::new(), "Everything is in the Plan.").await, None);
}

#[tokio::test(start_paused = true)]
async fn a_promise_after_a_rut_or_a_standstill_is_a_fault_and_a_question_is_not() {
    let tries = || ["get a", "get -f a", "get --retry a"].map(fail).to_vec();
    assert!(fault(Vec::new(), tries(), "I will keep trying.").await.unwrap().starts_with("3 calls failed"));
    assert_eq!(fault(Vec::new(), tries(), "I will need your password.").await, None);
    let reads = |paths: [&str; 2]| paths.map(|path| Step::call("read_file", json!({"path": path}))).to_vec();
    assert!(fault(reads(["a", "b"]), reads(["b", "a"]), "I will keep at it.").await.unwrap().contains("read again"));
    assert_eq!(fault(reads(["a", "b"]), reads(["b", "c"]), "I will keep at it.").await, None);
}
