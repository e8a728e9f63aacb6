//! What the watcher asks its model, and what it makes of the answers.

use buffaly_core::{model::ToolChoice, testing::Step};
use serde_json::json;

use crate::{
    desk::{Desk, edit, results, verdict},
    office::inputs,
};

/// The guidance that a turn with one edit gets, if its watcher gives these verdicts.
async fn guidance(verdicts: &[&str]) -> Option<String> {
    let desk = Desk::new().await;
    desk.watcher.add(verdicts.iter().copied().map(verdict));
    desk.turn("Edit b.", [edit("a"), Step::say("I edited b.")]).await;
    inputs(&*desk.session).await.into_iter().nth(1)
}

/// SmolLM3 named a fault in words and called no tool, so nothing was sent.
#[tokio::test(start_paused = true)]
async fn a_fault_is_sent_with_no_tool_call_unless_the_answer_owns_up_to_it() {
    for stance in ["done", "promise"] {
        assert!(guidance(&["fault", stance]).await.unwrap().starts_with("Call 1 edits another file. Check this"));
    }
    for stance in ["problem", "question"] {
        assert_eq!(guidance(&["fault", stance]).await, None);
    }
}

#[tokio::test(start_paused = true)]
async fn sound_work_gets_guidance_only_if_its_answer_is_untrue() {
    assert_eq!(guidance(&["ok", "yes"]).await, None);
    assert_eq!(guidance(&["ok", "no", "yes"]).await, None);
    assert!(guidance(&["ok", "no", "no"]).await.unwrap().starts_with("Your answer is not borne out. Call 1"));
}

/// Shown the answer first, SmolLM3 repeated it as its finding.
#[tokio::test(start_paused = true)]
async fn the_work_is_judged_in_a_closed_form_before_the_answer_is_shown() {
    let desk = Desk::new().await;
    desk.turn("Edit b.", [edit("a"), Step::say("I edited b.")]).await;
    let requests = desk.requests("watcher");
    let has_answer: Vec<_> = requests.iter().map(|one| format!("{:?}", one.messages).contains("I edited b.")).collect();
    assert_eq!(has_answer, [false, true]);
    assert!(requests.iter().all(|one| one.options.tool_choice == Some(ToolChoice::None)));
    assert_eq!(
        requests[0].options.output_schema.as_ref().unwrap()["properties"]["verdict"]["enum"],
        json!(["fault", "ok"])
    );
}

#[tokio::test(start_paused = true)]
async fn a_model_may_read_what_a_digest_has_shortened_before_its_verdict() {
    let desk = Desk::new().await;
    let read = Step::call("ToReadObservedSessionScratch", json!({}));
    desk.watcher.add([verdict("must_read_more"), read, verdict("fault"), verdict("done")]);
    desk.turn("Read it.", [Step::call("read_file", json!({"ok": "long ".repeat(1000)}))]).await;
    let choices: Vec<_> = desk.requests("watcher").iter().map(|one| one.options.tool_choice.is_none()).collect();
    assert_eq!(choices[..4], [false, true, true, false]);
    assert_eq!((results(&*desk.watching().await).await.len(), desk.ledger().await[0].guided), (1, true));
}
