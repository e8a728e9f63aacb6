//! The protocol's reference server, `@modelcontextprotocol/server-everything`, over both transports.
//!
//! `BUFFALY_TEST_MCP_EVERYTHING` is the path of its `dist/index.js`.

use std::{process::Stdio, time::Duration};

use buffaly_core::{
    Decision, Profile, Runtime,
    model::ModelMessage,
    store::MemoryStore,
    testing::{ScriptedProvider, Step},
};
use buffaly_tools::mcp::{Mcp, McpServer};
use futures::future::join_all;
use serde_json::{Value, json};
use tokio::{
    io::{AsyncBufReadExt, BufReader},
    process::{Child, Command},
};

use super::{
    KEY, call, output,
    sources::{ask, session, trusting},
};
use crate::fixture::fails;

/// Left alone, the server listens on every interface and does not tell which port 0 became.
const ON_LOOPBACK: &str = "data:text/javascript,import { Server } from 'node:net';\
    const listen = Server.prototype.listen;\
    Server.prototype.listen = function (port) {\
        return listen.call(this, Number(port), '127.0.0.1', () => console.error('port', String(this.address().port)));\
    };";

fn script() -> String {
    std::env::var("BUFFALY_TEST_MCP_EVERYTHING").expect("set BUFFALY_TEST_MCP_EVERYTHING; see docs/mcp.md")
}

async fn listen(port: &str) -> (Child, String) {
    let mut node = Command::new("node");
    node.args(["--import", ON_LOOPBACK, &script(), "streamableHttp"]).env("PORT", port).kill_on_drop(true);
    let mut child = node.stdout(Stdio::null()).stderr(Stdio::piped()).spawn().unwrap();
    let mut lines = BufReader::new(child.stderr.as_mut().unwrap()).lines();
    loop {
        if let Some(port) = lines.next_line().await.unwrap().expect("the server ended").strip_prefix("port ") {
            return (child, port.into());
        }
    }
}

fn at(port: &str) -> McpServer {
    McpServer::http("everything", format!("http://127.0.0.1:{port}/mcp"))
}

async fn exercise(server: McpServer) -> Mcp {
    let mcp = server.trusted().timeout(Duration::from_secs(5)).connect().await.unwrap();
    let text = async |name, arguments| {
        // Each of these calls is the first of a session, so the server's instructions follow its result.
        call(&mcp, name, arguments).await.unwrap().split_once("\n\n[The MCP server").unwrap().0.to_owned()
    };

    let echoes = join_all((0..20).map(|n| text("echo", json!({"message": format!("é {n}")})))).await;
    assert_eq!(echoes, (0..20).map(|n| format!("Echo: é {n}")).collect::<Vec<_>>());
    let weather = text("get-structured-content", json!({"location": "Chicago"})).await;
    assert!(serde_json::from_str::<Value>(&weather).unwrap()["temperature"].is_number());
    assert!(text("get-resource-links", json!({"count": 2})).await.contains("[link to demo://"));
    assert!(text("get-resource-reference", json!({"resourceType": "Text"})).await.contains("[resource demo://"));
    assert!(text("get-resource-reference", json!({"resourceType": "Blob"})).await.contains("base64 blob"));
    let image = output(&mcp, "get-tiny-image", json!({})).await.unwrap();
    assert_eq!(image.attachments()[0].media_type(), "image/png");
    fails(call(&mcp, "get-sum", json!({"a": "one"})).await, "expected number");
    fails(call(&mcp, "trigger-long-running-operation", json!({"duration": 60, "steps": 60})).await, "timed out");

    // The server calls this tool read-only, so it runs without approval.
    let model = ScriptedProvider::from_fn(|request| match request.messages.last() {
        Some(ModelMessage::Result(result)) => Step::say(&*result.text),
        _ => Step::call("everything__get-sum", json!({"a": 2, "b": 40})),
    });
    let profile = Profile::new("agent").model("scripted:any").tools(mcp.tools());
    let runtime = Runtime::builder(MemoryStore::new()).provider(model).profile(profile).start().await.unwrap();
    let answer = runtime.session("client", "agent").await.unwrap().send("Add.").await.unwrap();
    assert!(answer.text.starts_with("The sum of 2 and 40 is 42."), "{}", answer.text);
    runtime.shutdown().await;
    mcp
}

#[tokio::test]
#[ignore = "needs Node.js and BUFFALY_TEST_MCP_EVERYTHING"]
async fn it_works_over_stdio() {
    let mcp = exercise(McpServer::stdio("everything", "node").args([&script(), "stdio"]).env("GIVEN", KEY)).await;

    let variables = call(&mcp, "get-env", json!({})).await.unwrap();
    assert!(variables.contains(KEY) && !variables.contains("BUFFALY_"));
    mcp.close().await;
}

#[tokio::test]
#[ignore = "needs Node.js and BUFFALY_TEST_MCP_EVERYTHING"]
async fn it_works_over_http() {
    let (_node, port) = listen("0").await;
    exercise(at(&port)).await.close().await;
}

#[tokio::test]
#[ignore = "needs Node.js and BUFFALY_TEST_MCP_EVERYTHING"]
async fn calls_over_http_resume_after_it_is_restarted() {
    let (mut node, port) = listen("0").await;
    let mcp = at(&port).connect().await.unwrap();
    let echo = || call(&mcp, "echo", json!({"message": "again"}));

    let (lost, ()) = tokio::join!(call(&mcp, "trigger-long-running-operation", json!({"duration": 600})), async {
        echo().await.unwrap();
        node.kill().await.unwrap();
    });
    fails(lost, "it ended the connection. The outcome is unknown");
    fails(echo().await, "the call was not sent");

    let (mut node, _) = listen(&port).await;
    assert!(echo().await.unwrap().starts_with("Echo: again\n"));

    // It answers a forgotten session with 400, not 404, so a restart between calls costs one call.
    node.kill().await.unwrap();
    let _node = listen(&port).await;
    fails(echo().await, "No valid session ID");
    assert!(echo().await.unwrap().starts_with("Echo: again\n"));
}

#[tokio::test]
#[ignore = "needs Node.js and BUFFALY_TEST_MCP_EVERYTHING"]
async fn its_resources_are_read_and_its_question_is_answered() {
    let (_child, port) = listen("0").await;
    for server in [McpServer::stdio("everything", "node").args([script()]), at(&port)] {
        let session = session(trusting(&[&server.may_ask().start()])).await;
        let listed = ask(&session, "everything__list_resources {}").await;
        let read = format!("everything__read_resource {}", json!({"uri": listed.split(' ').next()}));
        assert!(ask(&session, &read).await.starts_with("[resource demo://"));

        let receipt = session.submit("everything__trigger-elicitation-request {}").await.unwrap();
        let waiting = session.approval_for(&receipt).await.unwrap();
        session.decide(waiting.id, Decision::approve().with_arguments(json!({"name": "Ada"}))).await.unwrap();
        let answer = session.wait(&receipt).await.unwrap().text;
        assert!(answer.contains("Ada"), "{answer}");
    }
}
