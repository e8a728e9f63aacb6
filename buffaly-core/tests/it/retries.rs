//! Model requests that fail.

use buffaly_core::{Error, ErrorKind, entry::Body, testing::Step};
use serde_json::json;
use tokio::time::Instant;

use crate::support::*;

fn down() -> Step {
    Step::fail(Error::new(ErrorKind::Unavailable, "the server is down"))
}

fn busy_for(delay: std::time::Duration) -> Step {
    Step::fail(Error::new(ErrorKind::RateLimited, "the server is busy").with_retry_after(delay))
}

#[test]
fn retries_back_off_and_then_the_turn_fails_with_the_cause() {
    simulate(async |world| {
        world.respond(|_| down());
        let Process { session, .. } = world.start(profile()).await;

        assert_fails(session.send("One.").await, ErrorKind::Unavailable, "the server is down");

        let mut failures = entries(&session).await;
        failures.retain(|entry| matches!(entry.body, Body::ReplyFailed(_)));
        assert_eq!(failures.len(), 5);
        for (pair, most) in failures.windows(2).zip([500, 1000, 2000, 4000]) {
            let waited = pair[1].at.unix_millis() - pair[0].at.unix_millis();
            assert!((most * 3 / 4..=most).contains(&waited), "waited {waited} ms of {most}");
        }
        world.script([Step::say("Back.")]);
        session.send("Two.").await.unwrap();
        assert_eq!(dialogue(&world.last_request()), ["user: One.", "user: Two."]);
    });
}

#[test]
fn each_reply_gets_its_own_retries_and_a_failed_attempts_text_is_void() {
    simulate(async |world| {
        world.script([down(), Step::call("work", json!({})), down().streaming("Half "), Step::say("Whole.")]);
        let profile = with_limits(|limits| limits.retries = 1).tool(world.tool("work"));
        let Process { session, .. } = world.start(profile).await;

        assert_eq!(session.send("Work.").await.unwrap().text, "Whole.");
        assert_eq!(texts(&session, "reply").await, ["", "Whole."]);
    });
}

#[test]
fn retry_after_is_honoured_through_a_handover() {
    simulate(async |world| {
        world.script([busy_for(MINUTE), Step::say("Now.")]);
        let (first, start) = (world.start(profile()).await, Instant::now());
        let receipt = submit(&first.session, "Hello.").await;
        until(&first.session, 1, "reply.failed").await;
        first.runtime.shutdown().await;
        assert_eq!(start.elapsed().as_secs(), 0);

        world.start(profile()).await.session.wait(&receipt).await.unwrap();

        assert_eq!(start.elapsed().as_secs(), 60);
    });
}

#[test]
fn a_lasting_error_or_too_long_a_wait_is_not_retried() {
    simulate(async |world| {
        world.script([Step::fail(Error::new(ErrorKind::Unauthorized, "the key is wrong")), busy_for(25 * 60 * MINUTE)]);
        let Process { session, .. } = world.start(profile()).await;

        assert_fails(session.send("One.").await, ErrorKind::Unauthorized, "the key is wrong");
        assert_fails(session.send("Two.").await, ErrorKind::RateLimited, "busy");
        assert_eq!(world.requests().len(), 2);
    });
}

#[test]
fn stop_does_not_wait_for_a_retry() {
    simulate(async |world| {
        world.script([busy_for(MINUTE)]);
        let Process { session, .. } = world.start(profile()).await;
        let receipt = submit(&session, "Hello.").await;
        until(&session, 1, "reply.failed").await;

        session.stop().await.unwrap();

        assert_fails(tokio::time::timeout(SECOND, session.wait(&receipt)).await.unwrap(), ErrorKind::Stopped, KEY);
    });
}
