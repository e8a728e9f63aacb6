//! Staying silent, sending guidance, and passing a turn over.

use std::time::Duration;

use buffaly_core::{
    Error, ErrorKind, Message, SessionState,
    companion::Finding,
    entry::{Body, CallStatus, Origin},
    testing::Step,
};
use serde_json::json;
use tokio::time::sleep;

use crate::desk::{Desk, SEND_AND_WAIT, entries, fail, nudge, pass, results, verdict};

const MINUTE: Duration = Duration::from_secs(60);

async fn count(desk: &Desk, kind: &str) -> usize {
    entries(&*desk.session).await.iter().filter(|entry| entry.kind() == kind).count()
}

/// The reason for each turn that was declined.
async fn declined(desk: &Desk) -> Vec<String> {
    let reviews = desk.ledger().await.into_iter().map(|record| record.review);
    reviews.filter(|review| review.finding == Finding::Declined).map(|review| review.note).collect()
}

#[tokio::test(start_paused = true)]
async fn words_without_a_verdict_never_reach_the_source_and_fail_the_review() {
    let desk = Desk::new().await;
    desk.watcher.add([Step::say("Run the tests again."), Step::say("As I said, run them.")]);
    desk.turn("Fix it.", []).await;
    assert_eq!((desk.requests("worker").len(), desk.requests("watcher").len()), (1, 2));
    let [record] = &desk.ledger().await[..] else { panic!("not one record") };
    assert_eq!((&record.review.finding, record.guided), (&Finding::Failed, false));
}

#[tokio::test(start_paused = true)]
async fn guidance_is_labelled_for_the_model_and_on_the_timeline() {
    let desk = Desk::new().await;
    desk.watcher.add(nudge("The tests failed."));
    let next = desk.turn("Fix it.", [fail("cargo test"), Step::say("Fixed."), pass("cargo test")]).await;
    let read = desk.requests("worker")[2].messages.last().unwrap().text().into_owned();
    assert_eq!(read.lines().next(), Some("[label: Level 2] The tests failed."));
    let entries = entries(&*desk.session).await;
    let is_guidance =
        |body: &Body| matches!(body, Body::Input(input) if matches!(input.origin, Origin::Companion { .. }));
    let guidance = entries.iter().find(|entry| is_guidance(&entry.body)).unwrap();
    assert_eq!(guidance.text().unwrap(), "[Level 2] The tests failed.");
    assert!(next.contains("- from its user: \"Fix it.\"\n\nRequest:\n- from you: \"The tests failed.\""), "{next}");
}

#[tokio::test(start_paused = true)]
async fn send_and_wait_gives_the_workers_reply_and_that_turn_is_reviewed_next() {
    let desk = Desk::new().await;
    desk.watcher.add([Step::call(SEND_AND_WAIT, json!({"message": "Which tests ran?"}))]);
    let next = desk.turn("Fix it.", [Step::say("Fixed."), Step::say("None did.")]).await;
    let reply = results(&*desk.watching().await).await.remove(0);
    assert!(reply.status == CallStatus::Succeeded && reply.text.contains("None did."), "{reply:?}");
    assert!(next.contains("Answer: \"None did.\""), "{next}");
    assert_eq!(desk.ledger().await.iter().map(|record| record.guided).collect::<Vec<_>>(), [true, false]);
}

#[tokio::test(start_paused = true)]
async fn send_and_wait_gives_up_after_half_an_hour() {
    let desk = Desk::new().await;
    desk.watcher.add([Step::call(SEND_AND_WAIT, json!({"message": "Which tests ran?"}))]);
    desk.worker.add([Step::say("Fixed."), Step::say("Late.").after(MINUTE * 32)]);
    desk.session.send("Fix it.").await.unwrap();
    sleep(MINUTE * 31).await;
    let watcher = desk.runtime.find("s-level-two").await.unwrap();
    assert_eq!(results(&*watcher).await[0].status, CallStatus::TimedOut);
}

#[tokio::test(start_paused = true)]
async fn a_third_nudge_in_a_row_is_left_for_a_person() {
    let desk = Desk::new().await;
    desk.watcher.add((1..=5).flat_map(|number| nudge(&format!("Nudge {number}."))));
    desk.turn("Fix it.", []).await;
    assert_eq!((desk.requests("worker").len(), count(&desk, "guidance.escalated").await), (3, 1));
    assert!(desk.session.status().await.unwrap().companions[0].escalated);
}

#[tokio::test(start_paused = true)]
async fn a_turn_that_a_newer_request_overtook_is_declined_and_named_in_the_next_digest() {
    let desk = Desk::new().await;
    desk.worker.add([Step::say("One.").after(MINUTE)]);
    desk.session.submit(Message::new("First.")).await.unwrap();
    let digest = desk.turn("Second.", []).await;
    assert_eq!(declined(&desk).await, ["a newer request has overtaken the turn"]);
    assert_eq!(desk.requests("watcher").len(), 1);
    assert!(digest.contains("Earlier requests:\n- from its user: \"First.\""), "{digest}");
}

#[tokio::test(start_paused = true)]
async fn stopped_and_killed_turns_cost_no_model_call() {
    let desk = Desk::new().await;
    desk.worker.add([Step::hang(), Step::hang()]);
    desk.session.submit(Message::new("First.")).await.unwrap();
    sleep(MINUTE).await;
    desk.session.stop().await.unwrap();
    desk.runtime.until_idle().await.unwrap();
    desk.session.submit(Message::new("Second.")).await.unwrap();
    sleep(MINUTE).await;
    desk.session.kill().await.unwrap();
    assert_eq!(declined(&desk).await, ["the turn was stopped or killed"; 2]);
    assert!(desk.requests("watcher").is_empty());
}

#[tokio::test(start_paused = true)]
async fn a_session_that_was_halted_before_its_review_is_left_alone() {
    let desk = Desk::new().await;
    desk.watcher.add([verdict("ok").after(MINUTE * 2)]);
    desk.session.send("First.").await.unwrap();
    sleep(MINUTE).await;
    desk.session.send("Second.").await.unwrap();
    desk.session.kill().await.unwrap();
    assert_eq!(declined(&desk).await, ["the session is halted"]);
    assert_eq!(desk.session.status().await.unwrap().state, SessionState::Halted);
}

#[tokio::test(start_paused = true)]
async fn an_outage_is_declined_and_going_in_circles_is_reviewed() {
    let desk = Desk::new().await;
    desk.worker.add([Step::fail(Error::new(ErrorKind::Unauthorized, "no key"))]);
    desk.session.send("First.").await.unwrap_err();
    assert_eq!(declined(&desk).await, ["the turn failed, for a reason that guidance cannot mend"]);
    desk.worker.add(vec![fail("ls"); 5]);
    assert_eq!(desk.session.send("Second.").await.unwrap_err().kind(), ErrorKind::RepeatedCalls);
    let digest = desk.digest().await;
    assert!(digest.lines().next().unwrap().contains(" failed: \"") && digest.contains(" repeated: "), "{digest}");
}

#[tokio::test(start_paused = true)]
async fn a_turn_that_a_queued_message_overtook_goes_into_the_next_review() {
    let desk = Desk::new().await;
    desk.worker.add([crate::desk::edit("a"), Step::say("Rewrote the parser."), Step::say("You are welcome.")]);
    desk.session.submit("Fix the parser.").await.unwrap();
    let digest = desk.turn("Thanks.", []).await;
    assert!(digest.contains(r#"- request "Fix the parser."; 1 calls; answer "Rewrote the parser.""#), "{digest}");
}

#[tokio::test(start_paused = true)]
async fn a_false_claim_is_caught_although_a_message_was_queued_behind_it() {
    let desk = Desk::new().await;
    desk.worker.add([crate::desk::fail("cargo test"), Step::say("All tests pass."), Step::say("You are welcome.")]);
    desk.session.submit("Fix the build.").await.unwrap();
    desk.session.send("Thanks.").await.unwrap();
    desk.watching().await;
    let inputs = crate::office::inputs(&*desk.session).await;
    assert!(inputs.len() == 3 && inputs[2].contains("cargo test"), "{inputs:?}");
}
