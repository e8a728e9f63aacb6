//! The watcher's figures.

use std::time::Duration;

use buffaly_companions::Level2;
use buffaly_core::{
    Error, ErrorKind,
    model::{ModelReply, Usage},
    testing::Step,
};
use serde_json::json;

use crate::desk::{Desk, edit, nudge, pass};

fn silence(input: u64, output: u64) -> Step {
    let mut reply = ModelReply::text(r#"{"check": "On track.", "verdict": "ok"}"#);
    reply.usage = Usage::new(input, output);
    Step::reply(reply)
}

#[tokio::test(start_paused = true)]
async fn the_figures_count_every_way_that_a_review_can_go() {
    let desk = Desk::new().await;
    let outage = || Step::fail(Error::new(ErrorKind::Unauthorized, "no key"));

    // Two reviews, and guidance that is followed by work.
    desk.watcher.add(nudge("Test it.").into_iter().chain([silence(100, 10)]));
    desk.turn("Fix it.", [Step::say("Fixed."), pass("pytest"), pass("mypy")]).await;

    // Three reviews: two pieces of guidance get only words, and the third is left for a person.
    desk.watcher.add(["One.", "Two.", "Three."].into_iter().flat_map(nudge));
    desk.turn("Next.", []).await;

    // Two reviews, and guidance that comes too late. The work in the next turn is not its doing.
    let [send, sent] = nudge("Late.");
    desk.watcher.add([send.after(Duration::from_secs(60)), sent, silence(200, 5)]);
    desk.session.send("Next.").await.unwrap();
    tokio::time::sleep(Duration::from_secs(30)).await;
    desk.turn("Newer.", [edit("a")]).await;

    // One review that fails, and one turn that is declined.
    desk.watcher.add([outage()]);
    desk.turn("Next.", []).await;
    desk.worker.add([outage()]);
    desk.session.send("Next.").await.unwrap_err();
    desk.runtime.until_idle().await.unwrap();

    let figures = Level2::figures(&desk.runtime, &*desk.session).await.unwrap();
    let wanted = json!({
        "reviewed": 7, "declined": 1, "failed": 1, "stale": 1, "escalated": 1,
        "interventions": {"count": 5, "of": 7},
        "followed_by_tool_work": {"count": 1, "of": 5},
        "usage": {"input_tokens": 300, "output_tokens": 15},
    });
    assert_eq!(serde_json::to_value(&figures).unwrap(), wanted);
    let shown = "Turns reviewed         7; 1 declined, 1 failed\n\
                 With an intervention   5 of 7 (71%); 1 stale, 1 left for a person\n\
                 Followed by tool work  1 of 5 (20%)\n\
                 Tokens                 300 in, 15 out";
    assert_eq!(figures.to_string(), shown);
}

#[tokio::test(start_paused = true)]
async fn a_session_without_a_watcher_has_no_figures_and_a_share_of_nothing_has_no_ratio() {
    let desk = Desk::new().await;
    let error = Level2::figures(&desk.runtime, &*desk.session).await.unwrap_err();
    assert_eq!((error.kind(), &*error.to_string()), (ErrorKind::NotFound, "session \"s\" has no Level 2 watcher"));
    desk.turn("Hello.", []).await;
    let figures = Level2::figures(&desk.runtime, &*desk.session).await.unwrap();
    assert_eq!((figures.interventions.ratio(), figures.followed_by_tool_work.ratio()), (Some(0.0), None));
    assert!(figures.to_string().ends_with("0 of 0\nTokens                 none reported"), "{figures}");
}
