//! A server's tools in a runtime.

use std::{sync::Arc, time::Duration};

use buffaly_core::{
    CallId, Profile, Rules, Runtime, Seq, Session,
    model::ModelMessage,
    store::MemoryStore,
    testing::{ScriptedProvider, Step},
    tool::{Tool, ToolCall},
};
use buffaly_tools::mcp::Mcp;
use futures::future::join_all;
use serde_json::json;

use super::{call, program::Program, tool};

/// The model calls the tool that the user names, and answers with its result.
async fn start(mcp: &Mcp, rules: Rules) -> Runtime {
    let model = ScriptedProvider::from_fn(|request| match request.messages.last() {
        Some(ModelMessage::User(user)) => Step::call(user.text.split_whitespace().last().unwrap(), json!({})),
        Some(ModelMessage::Result(result)) => Step::say(&*result.text),
        other => panic!("unexpected {other:?}"),
    });
    let profile = Profile::new("agent").model("scripted:any").tools(mcp.tools()).policy(rules);
    Runtime::builder(MemoryStore::new()).provider(model).profile(profile).start().await.unwrap()
}

async fn awaited_approval(session: &Arc<dyn Session>) -> CallId {
    let mut events = session.events(Seq::FIRST);
    loop {
        events.next().await.unwrap().unwrap();
        if let Some(call) = session.status().await.unwrap().approvals.first() {
            return call.id;
        }
    }
}

#[tokio::test]
async fn sessions_share_one_process_and_only_approved_calls_reach_it() {
    let program = Program::new();
    let mcp = program.server().connect().await.unwrap();
    let runtime = start(&mcp, Rules::new().deny("fake__crash")).await;

    let answers = join_all((0..6).map(async |number| {
        let session = runtime.session(format!("client {number}"), "agent").await.unwrap();
        let receipt = session.submit("fake__pid").await.unwrap();
        let waiting = awaited_approval(&session).await;
        if number == 0 { session.deny(waiting, "not today").await } else { session.approve(waiting).await }.unwrap();
        session.wait(&receipt).await.unwrap().text
    }))
    .await;
    let forbidden = runtime.session("vandal", "agent").await.unwrap().send("fake__crash").await.unwrap().text;

    let pid = call(&mcp, "pid", json!({})).await.unwrap();
    assert!(answers[0].contains("not today") && answers[1..].iter().all(|answer| *answer == pid), "{answers:?}");
    assert!(forbidden.contains("a rule forbids"), "{forbidden}");
    runtime.shutdown().await;
    mcp.close().await;
    let methods = program.next_run().await.ends().await;
    assert_eq!(methods.iter().filter(|method| *method == "tools/call").count(), 5 + 1);
}

#[tokio::test]
async fn the_model_is_told_of_a_timeout_or_a_crash_and_the_session_goes_on() {
    let program = Program::new();
    let mcp = program.server().timeout(Duration::from_secs(1)).connect().await.unwrap();
    let runtime = start(&mcp, Rules::new().approve("fake__hang").approve("fake__crash").approve("fake__echo")).await;
    let session = runtime.session("client", "agent").await.unwrap();

    for (tool, told) in [("fake__hang", "timed out"), ("fake__crash", "outcome is unknown"), ("fake__echo", "echo {}")]
    {
        let answer = session.send(tool).await.unwrap().text;
        assert!(answer.contains(told), "{answer}");
    }
}

#[tokio::test]
async fn killing_a_session_cancels_its_call_on_the_server() {
    let program = Program::new();
    let mcp = program.server().connect().await.unwrap();
    let runtime = start(&mcp, Rules::new().approve("fake__hang")).await;
    let (session, mut run) = (runtime.session("client", "agent").await.unwrap(), program.next_run().await);

    session.submit("fake__hang").await.unwrap();
    let request = run.receives("tools/call").await;
    session.kill().await.unwrap();

    assert_eq!(run.receives("notifications/cancelled").await["params"]["requestId"], request["id"]);
}

#[tokio::test]
async fn a_repeat_of_an_allowed_call_whose_outcome_is_unknown_needs_approval() {
    let program = Program::new();
    let mcp = program.server().timeout(Duration::from_secs(1)).connect().await.unwrap();
    let runtime = start(&mcp, Rules::new().approve("fake__hang").approve("fake__crash")).await;

    for tool in ["fake__hang", "fake__crash"] {
        let session = runtime.session(tool, "agent").await.unwrap();
        session.send(tool).await.unwrap();
        let receipt = session.submit(tool).await.unwrap();
        tokio::select! {
            waiting = awaited_approval(&session) => session.deny(waiting, "once is enough").await.unwrap(),
            answer = session.wait(&receipt) => panic!("it ran again unasked: {answer:?}"),
        };
        assert!(session.wait(&receipt).await.unwrap().text.contains("once is enough"));
    }
}

#[tokio::test]
async fn a_call_that_the_server_turned_away_is_not_uncertain() {
    let program = Program::new();
    let refuse = tool(&program.server().connect().await.unwrap(), "refuse");
    for (code, is_uncertain) in [(-32602, false), (-32603, true)] {
        let error = refuse.call(ToolCall::for_test(json!({"code": code}))).await.unwrap_err();
        assert_eq!(error.is_uncertain(), is_uncertain, "{error}");
    }
}

#[tokio::test]
async fn children_use_their_parents_server_and_leave_no_process() {
    let program = Program::new();
    let mcp = program.server().connect().await.unwrap();
    let model = ScriptedProvider::from_fn(|request| match request.messages.last() {
        Some(ModelMessage::User(user)) if user.text == "Split it." => {
            Step::calls(["a", "b", "c"].map(|name| ("delegate", json!({"name": name, "task": "Ask for the pid."}))))
        }
        Some(ModelMessage::Result(result)) => Step::say(&*result.text),
        _ => Step::call("fake__pid", json!({})),
    });
    let profile = Profile::new("agent").model("scripted:any").tools(mcp.tools());
    let builder = Runtime::builder(MemoryStore::new()).provider(model).policy(Rules::new().approve("fake__pid"));
    let runtime = builder.profile(profile).start().await.unwrap();
    let session = runtime.session("client", "agent").await.unwrap();
    session.send("Split it.").await.unwrap();

    let pid = call(&mcp, "pid", json!({})).await.unwrap();
    let children = session.status().await.unwrap().children;
    let pids: Vec<_> = children.into_iter().map(|child| child.deliverable.unwrap().preview).collect();
    assert_eq!(pids, [pid.as_str(); 3]);
    runtime.shutdown().await;
    mcp.close().await;
    assert_eq!(program.next_run().await.ends().await.iter().filter(|method| *method == "initialize").count(), 1);
}
