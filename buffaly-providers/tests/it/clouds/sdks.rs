//! Our requests and our reading of replies, judged by the vendors' own Python packages.

use std::process::Stdio;

use buffaly_core::model::{CacheLifetime, Deltas, Effort, ModelRequest, Provider, RequestOptions, ToolChoice};
use buffaly_providers::Bedrock;
use serde_json::{Value, json};
use tokio::{io::AsyncWriteExt, process::Command};

use super::bedrock::{CLAUDE, LLAMA, NOVA, binary, events, in_loop, with_files};
use super::signing::KEYS;
use crate::mock::{Mock, Reply};
use crate::support::Protocol::{Azure, Converse, VertexClaude, VertexGemini};
use crate::support::{after, request_with_tool, set};
use crate::web_search::{found, searching};

/// Passes the script one kind of case, and gives the faults that it finds.
async fn judge(kind: &str, cases: Vec<Value>) -> Vec<String> {
    let python = std::env::var("BUFFALY_TEST_CLOUD_SDKS").expect("BUFFALY_TEST_CLOUD_SDKS names a Python");
    let script = concat!(env!("CARGO_MANIFEST_DIR"), "/../scripts/clouds/judge.py");
    let mut child =
        Command::new(python).args([script, kind]).stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap();
    child.stdin.take().unwrap().write_all(json!(cases).to_string().as_bytes()).await.unwrap();
    let output = child.wait_with_output().await.unwrap();
    assert!(output.status.success() && !cases.is_empty());
    serde_json::from_slice(&output.stdout).unwrap()
}

fn requests(model: &str) -> Vec<ModelRequest> {
    let choices = [ToolChoice::Auto, ToolChoice::None, ToolChoice::Required, ToolChoice::Tool("look".into())];
    let chosen =
        choices.map(|choice| set(in_loop(), model, RequestOptions::new().tool_choice(choice).temperature(0.5)));
    let effort = if model == LLAMA { Effort::None } else { Effort::High };
    let thinking = set(request_with_tool(), model, RequestOptions::new().reasoning(effort).max_output_tokens(9000));
    let mut lasting = set(with_files(), model, RequestOptions::new());
    lasting.cache_lifetime = CacheLifetime::Hour;
    chosen.into_iter().chain([thinking, lasting]).collect()
}

/// What the mock got last, as a case for the script.
fn case(mock: &Mock, model: &str) -> Value {
    let seen = mock.last();
    json!({"model": model, "origin": mock.url, "target": seen.target, "headers": seen.headers, "body": seen.text})
}

#[tokio::test]
#[ignore = "needs BUFFALY_TEST_CLOUD_SDKS"]
async fn botocore_gives_our_requests_the_same_route_and_signature_and_finds_their_shape_valid() {
    let mock = Mock::always(Reply::ok(Converse.end("length"))).await;
    let provider = Bedrock::in_region("eu-west-1").base_url(&mock.url).api_key(KEYS).header("x-team", "a  b");
    let reply = Converse.decode(Reply::ok(binary(&events()))).await.unwrap();
    let mut cases = Vec::new();
    for model in [CLAUDE, NOVA, LLAMA, &format!("arn:aws:bedrock:eu-west-1:123456789012:inference-profile/{CLAUDE}")] {
        let replayed = after(set(request_with_tool(), model, RequestOptions::new()), &reply);
        for request in requests(model).into_iter().chain([replayed]) {
            provider.respond(request, Deltas::default()).await.unwrap();
            cases.push(case(&mock, model));
            cases.last_mut().unwrap()["keys"] = serde_json::from_str(KEYS).unwrap();
        }
    }
    let mut spoilt = cases[0].clone();
    spoilt["body"] = spoilt["body"].as_str().unwrap().replace("toolUseId", "id").into();
    assert_eq!(judge("bedrock", cases).await, [""; 0]);
    assert_eq!(judge("bedrock", vec![spoilt]).await.len(), 2, "its shape and its signature");
}

#[tokio::test]
#[ignore = "needs BUFFALY_TEST_CLOUD_SDKS"]
async fn botocore_reads_the_stream_of_our_tests_as_the_same_events() {
    let case = json!({"bytes": binary(&events()), "events": events()});
    assert_eq!(judge("bedrock-events", vec![case]).await, [""; 0]);
}

#[tokio::test]
#[ignore = "needs BUFFALY_TEST_CLOUD_SDKS"]
async fn the_other_clouds_sdks_use_our_routes_and_key_and_their_types_take_our_bodies() {
    for (protocol, kind, model) in [
        (Azure, "azure", "gpt-5.4"),
        (VertexClaude, "vertex-claude", "claude-haiku-4-5@20251001"),
        (VertexGemini, "vertex-gemini", "gemini-3.5-flash"),
    ] {
        let (mock, mut cases) = (Mock::always(Reply::ok(protocol.end("length"))).await, Vec::new());
        let searched = protocol.decode(Reply::ok(found(protocol))).await.unwrap();
        let searched = after(searching(set(request_with_tool(), model, RequestOptions::new())), &searched);
        for request in requests(model).into_iter().chain([searched]) {
            protocol.at(&mock.url).respond(request, Deltas::default()).await.unwrap();
            cases.push(case(&mock, model));
        }
        assert_eq!(judge(kind, cases).await, [""; 0], "{kind}");
    }
}
