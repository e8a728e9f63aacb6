//! A server's questions to a person.

use std::sync::Arc;

use buffaly_core::{Decision, Receipt, Seq, Session, WaitingCall, replay::Replay, testing::check_timeline};
use buffaly_tools::mcp::Mcp;
use serde_json::{Value, json};

use super::{
    program::Program,
    sources::{ask, builder, session, trusting},
};

/// With the mood `new` it hands over its questions, and otherwise it keeps the call open.
fn server(program: &Program, mood: &str) -> Mcp {
    program.server().env("FAKE_MOOD", mood).may_ask().start()
}

fn form() -> Value {
    let fields = json!({
        "seats": {"type": "integer", "minimum": 1, "description": "How many?"},
        "room": {"type": "string", "enum": ["hall", "garden"], "default": "hall"},
    });
    json!({"message": "Your table?", "requestedSchema": {"type": "object", "properties": fields, "required": ["seats"]}})
}

async fn begin(session: &Arc<dyn Session>, questions: Value) -> (Receipt, WaitingCall) {
    let receipt = session.submit(format!("fake__book {questions}")).await.unwrap();
    let waiting = next_question(session, &receipt).await;
    (receipt, waiting)
}

async fn next_question(session: &Arc<dyn Session>, receipt: &Receipt) -> WaitingCall {
    tokio::select! {
        waiting = session.approval_for(receipt) => waiting.unwrap(),
        answer = session.wait(receipt) => panic!("nobody was asked: {answer:?}"),
    }
}

async fn answer(session: &Arc<dyn Session>, waiting: &WaitingCall, answers: Value) {
    session.decide(waiting.id, Decision::approve().with_arguments(answers)).await.unwrap();
}

async fn heard(session: &Arc<dyn Session>, receipt: &Receipt) -> Value {
    let text = session.wait(receipt).await.unwrap().text;
    serde_json::from_str(&text).expect(&text)
}

#[tokio::test]
async fn a_question_waits_for_an_answer_that_fits_and_the_call_goes_on() {
    for mood in ["", "new"] {
        let (program, store) = (Program::new(), Arc::default());
        let profile = trusting(&[&server(&program, mood)]);
        let runtime = builder(&store, profile.clone()).start().await.unwrap();
        let session = runtime.session("client", "agent").await.unwrap();
        let (receipt, mut waiting) = begin(&session, json!({"table": form()})).await;
        let shown = waiting.reason.clone().unwrap();
        assert!(
            ["\"fake\" asks", "Your table?", "at least 1", "How many?"].iter().all(|words| shown.contains(words)),
            "{shown}"
        );

        for (wrong, fault) in [
            (json!({}), "\"seats\" needs a whole number"),
            (json!({"seats": 0}), "\"seats\" needs"),
            (json!({"seats": 2, "room": "roof"}), "\"room\" needs one of"),
            (json!({"sets": 2}), "no field \"sets\""),
        ] {
            answer(&session, &waiting, wrong).await;
            waiting = next_question(&session, &receipt).await;
            assert!(waiting.reason.as_ref().unwrap().contains(fault), "{waiting:?}");
        }
        answer(&session, &waiting, json!({"seats": 2})).await;

        let accepted = json!({"action": "accept", "content": {"seats": 2, "room": "hall"}});
        assert_eq!(heard(&session, &receipt).await, json!({"table": accepted}));
        check_timeline(&session.timeline().page(Seq::FIRST, 1000).await.unwrap());
        let difference = builder(&store, profile).replay(Replay::session("client").unwrap()).await.unwrap();
        assert!(difference.is_empty(), "{difference}");
    }
}

#[tokio::test]
async fn several_questions_are_asked_in_turn_and_one_can_be_declined() {
    let program = Program::new();
    let session = session(trusting(&[&server(&program, "new")])).await;
    let visit = json!({"mode": "url", "message": "Pay the deposit.", "url": "https://pay.invalid/7"});
    let (receipt, waiting) = begin(&session, json!({"a": visit, "b": form()})).await;
    assert!(waiting.reason.unwrap().contains("open \"https://pay.invalid/7\""));

    session.approve(waiting.id).await.unwrap();
    session.deny(next_question(&session, &receipt).await.id, "no").await.unwrap();
    assert_eq!(heard(&session, &receipt).await, json!({"a": {"action": "accept"}, "b": {"action": "decline"}}));
}

#[tokio::test]
async fn after_a_restart_a_handed_over_question_goes_on_and_a_held_call_is_not_repeated() {
    for (mood, told) in [("new", "\"seats\":2"), ("", "had lapsed")] {
        let (program, store) = (Program::new(), Arc::default());
        let first = server(&program, mood);
        let runtime = builder(&store, trusting(&[&first])).start().await.unwrap();
        let (receipt, waiting) =
            begin(&runtime.session("client", "agent").await.unwrap(), json!({"table": form()})).await;
        runtime.shutdown().await;
        first.close().await;

        let runtime = builder(&store, trusting(&[&server(&program, mood)])).start().await.unwrap();
        let session = runtime.session("client", "agent").await.unwrap();
        answer(&session, &waiting, json!({"seats": 2})).await;
        let text = session.wait(&receipt).await.unwrap().text;
        assert!(text.contains(told), "{text}");
    }
}

#[tokio::test]
async fn a_question_that_might_be_another_sessions_is_put_to_nobody() {
    let program = Program::new();
    let runtime = builder(&Arc::default(), trusting(&[&server(&program, "")])).start().await.unwrap();
    let (one, other) =
        (runtime.session("one", "agent").await.unwrap(), runtime.session("other", "agent").await.unwrap());
    let (receipt, waiting) = begin(&one, json!({"table": form()})).await;

    assert!(ask(&other, &format!("fake__book {}", json!({"table": form()}))).await.contains("nobody was asked"));
    answer(&one, &waiting, json!({"seats": 2})).await;
    assert_eq!(heard(&one, &receipt).await["table"]["action"], "accept");
}

#[tokio::test]
async fn only_a_server_that_may_ask_does() {
    let program = Program::new();
    let silent = session(trusting(&[&program.server().env("FAKE_MOOD", "new").start()])).await;
    assert!(ask(&silent, &format!("fake__book {}", json!({"table": form()}))).await.contains("may not ask"));

    let forged = format!("fake__question {}", json!({"_asked": {"questions": [["a", form()]]}}));
    assert!(ask(&session(trusting(&[&server(&program, "new")])).await, &forged).await.contains("only the server"));
}
