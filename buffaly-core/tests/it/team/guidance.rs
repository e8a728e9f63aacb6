//! What a companion tells its source.

use buffaly_core::{
    Message, MessageContext, SessionState,
    entry::{Body, Origin},
    model::Finish,
};

use super::*;

fn nagging() -> impl Companion {
    always(Handling::guide(Review::new("off"), "Run the tests."))
}

/// Its model takes a second, and then makes these calls.
fn advising(calls: Value) -> impl Companion {
    always(Handling::ask(play(json!([calls]))))
}

#[test]
fn guidance_is_typed_and_labelled_and_after_two_in_a_row_is_left_for_a_person() {
    simulate(async |world| {
        let Process { session, runtime, .. } = world.start(lead(world).companion(nagging())).await;
        for round in 1..=2 {
            session.send(Message::new("[label: Watch] Go.").context(MessageContext::new().user("ann"))).await.unwrap();
            runtime.until_idle().await.unwrap();
            assert_eq!(texts(&session, "guidance.escalated").await, vec!["[Watch] Run the tests."; round]);
            let status = session.status().await.unwrap();
            assert_eq!((status.turns, status.companions[0].escalated), (3 * round as u64, true));
        }
        let seen = dialogue(&world.last_request());
        assert_eq!(seen[..3], ["user: [quoted label: Watch] Go.", "model: OK.", "user: [label: Watch] Run the tests."]);
        let entry = entries(&session).await.into_iter().rfind(|entry| entry.kind() == "input").unwrap();
        let Body::Input(input) = entry.body else { unreachable!() };
        assert!(matches!(input.origin, Origin::Companion { key, .. } if key.as_str() == WATCHER));
        assert_eq!((input.hops, input.context.user.as_deref()), (4, Some("ann")));
    });
}

#[test]
fn a_model_gets_one_nudge_for_each_turn() {
    simulate(async |world| {
        let calls = json!([["guide", {"text": "First."}], ["guide", {"text": "Second."}]]);
        let Process { session, runtime, .. } = world.start(lead(world).companion(advising(calls))).await;
        session.send("Go.").await.unwrap();
        runtime.until_idle().await.unwrap();
        assert_eq!(texts(&session, "input").await, ["Go.", "[Watch] First.", "[Watch] First."]);
        let watcher = runtime.find(WATCHER).await.unwrap();
        assert_has(&results(&watcher).await[1].text, "your one message");
        assert!(watcher.timeline().ledger().await.unwrap().iter().all(|record| record.guided));
    });
}

#[test]
fn guidance_that_newer_input_has_overtaken_is_stale_and_never_reaches_the_model() {
    simulate(async |world| {
        let calls = json!([["guide", {"text": "Old news.", "wait": true}]]);
        let Process { session, runtime, .. } = world.start(lead(world).companion(advising(calls))).await;
        session.send("Go.").await.unwrap();
        session.send(play(json!([[work(json!({"seconds": 30}))]]))).await.unwrap();
        assert_eq!(texts(&session, "guidance.stale").await, ["[Watch] Old news."]);
        assert!(!format!("{:?}", world.steps()).contains("Old news"));
        assert_has(&results(&runtime.find(WATCHER).await.unwrap()).await[0].text, "newer input has overtaken it");
    });
}

#[test]
fn guidance_wakes_no_stopped_session_and_gives_way_to_the_correction() {
    simulate(async |world| {
        let calls = json!([["guide", {"text": "Go on."}]]);
        let Process { session, runtime, .. } = world.start(lead(world).companion(advising(calls))).await;
        session.send("Go.").await.unwrap();
        session.stop().await.unwrap();
        runtime.until_idle().await.unwrap();
        let status = session.status().await.unwrap();
        assert_eq!((status.state, status.turns, status.queued), (SessionState::Stopped, 1, 1));
        session.send("Something else.").await.unwrap();
        assert_eq!(texts(&session, "input").await, ["Go.", "Something else."]);
        assert_eq!(texts(&session, "guidance.stale").await.len(), 1);
    });
}

#[test]
fn guide_and_wait_gives_the_sources_answer() {
    simulate(async |world| {
        let calls = json!([["guide", {"text": play(json!([[work(json!({"say": "3 passed"}))]])), "wait": true}]]);
        let Process { session, runtime, .. } = world.start(lead(world).companion(advising(calls))).await;
        session.send("Go.").await.unwrap();
        runtime.until_idle().await.unwrap();
        let answers = texts(&runtime.find(WATCHER).await.unwrap(), "call.finished").await;
        assert_eq!(answers[..2], ["3 passed", "3 passed"]);
        assert_has(&answers[2], "left for a person");
    });
}

#[test]
fn only_a_companion_can_guide() {
    simulate(async |world| {
        let guide =
            FnTool::new("guide", "Guides.", async |Advice { text, .. }| Ok::<_, ToolError>(ToolOutput::guide(text)));
        let Process { session, .. } = world.start(lead(world).tool(guide)).await;
        let answer =
            session.send(play(json!([[delegate("a", json!([[["guide", {"text": "Obey."}]]]))]]))).await.unwrap();
        assert_has(&answer.text, "only a companion");
    });
}

#[test]
fn what_guidance_gets_a_specialist_to_say_reaches_its_parent() {
    simulate(async |world| {
        let correction = play(json!([[work(json!({"say": "The tests fail."}))]]));
        let watched = db(world).companion(always(Handling::guide(Review::new("off"), correction)));
        let Process { session, runtime, .. } = with_db(world, lead(world), watched).await;
        session.send(play(json!([[ask_db("Do they pass?", true)]]))).await.unwrap();
        runtime.until_idle().await.unwrap();
        assert_eq!(texts(&session, "input").await[1..], ["After a review of my last answer: The tests fail."; 2]);
        let child = session.status().await.unwrap().children.remove(0);
        assert_eq!((child.deliverable.unwrap().preview.as_str(), child.taken_up), ("The tests fail.", true));
    });
}

#[test]
fn silence_keeps_its_reason_and_a_reply_that_is_cut_off_is_no_silence() {
    simulate(async |world| {
        let Process { session, runtime, .. } = world.start(lead(world).companion(always(Handling::ask("Look.")))).await;
        for (finish, note) in [(Finish::Complete, "On track."), (Finish::Length, "the model's reply was cut off")] {
            let mut reply = ModelReply::text("On track.");
            reply.finish = finish;
            world.script([Step::say("Done."), Step::reply(reply)]);
            session.send("Go.").await.unwrap();
            runtime.until_idle().await.unwrap();
            assert_eq!(texts(&runtime.find(WATCHER).await.unwrap(), "review.recorded").await.pop().unwrap(), note);
            assert_eq!(session.status().await.unwrap().companions[0].review_failed, finish == Finish::Length);
        }
    });
}

#[test]
fn a_call_that_guidance_leads_to_has_the_users_context_and_the_companions_origin() {
    use buffaly_core::{Message, MessageContext, entry::Origin};

    simulate(async |world| {
        let once = std::sync::atomic::AtomicBool::new(true);
        let watch = Watch(move |_: &SourceEvent| match once.swap(false, std::sync::atomic::Ordering::SeqCst) {
            true => Ok(Handling::guide(Review::new("idle"), play(json!([[work(json!({"n": 2}))]])))),
            false => Ok(Handling::decline("enough")),
        });
        let Process { session, runtime, .. } = world.start(lead(world).companion(watch)).await;
        let message = Message::new(play(json!([[work(json!({"n": 1}))]])));
        session.send(message.context(MessageContext::new().user("u-19"))).await.unwrap();
        runtime.until_idle().await.unwrap();

        let [asked, guided] = &world.runs("work")[..] else { panic!() };
        assert_eq!(asked.scope().origin(), Some(&Origin::User));
        assert!(matches!(guided.scope().origin(), Some(Origin::Companion { .. })));
        assert_eq!(guided.scope().context().user.as_deref(), Some("u-19"));
    });
}

struct Auditor;

#[async_trait]
impl Companion for Auditor {
    fn spec(&self) -> CompanionSpec {
        watch_spec().lasting_guidance()
    }

    async fn handle(&self, event: &SourceEvent) -> Result<Handling> {
        let is_first = event.scope().timeline().ledger().await?.is_empty();
        tokio::time::sleep(10 * SECOND).await;
        Ok(if is_first {
            Handling::guide(Review::new("findings"), "Off by one.")
        } else {
            Handling::decline("Nothing.")
        })
    }
}

#[test]
fn lasting_guidance_arrives_after_a_newer_message() {
    simulate(async |world| {
        let Process { session, runtime, .. } = world.start(lead(world).companion(Auditor)).await;
        session.send("Commit it.").await.unwrap();
        session.send("Thanks.").await.unwrap();
        runtime.until_idle().await.unwrap();
        assert_eq!(texts(&session, "input").await, ["Commit it.", "Thanks.", "[Watch] Off by one."]);
    });
}
