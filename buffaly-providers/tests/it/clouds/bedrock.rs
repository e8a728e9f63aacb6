//! Converse: its requests, its events and their framing.

use buffaly_core::ErrorKind::{self, ContextOverflow, Invalid, NotFound, OpaqueRefused, RateLimited, Unavailable};
use buffaly_core::model::{
    Block, CacheLifetime, Delta, Describe, Effort, ModelMessage, ModelRequest, RequestOptions, ResultMessage,
    ToolChoice, Usage, UserMessage,
};
use serde_json::{Value, json};

use super::event_stream;
use crate::mock::{Ending, Mock, Reply};
use crate::support::Protocol::Converse;
use crate::support::{after, call, collector, continued, image, pdf, request, request_with_tool, result, set};

pub(super) const CLAUDE: &str = "eu.anthropic.claude-haiku-4-5-20251001-v1:0";
pub(super) const NOVA: &str = "us.amazon.nova-2-lite-v1:0";
pub(super) const LLAMA: &str = "meta.llama3-3-70b-instruct-v1:0";

fn delta(index: u32, delta: Value) -> Value {
    json!({"contentBlockDelta": {"contentBlockIndex": index, "delta": delta}})
}

/// A reply with every kind of block.
pub(super) fn events() -> Vec<Value> {
    let usage = json!({
        "inputTokens": 5, "outputTokens": 7, "totalTokens": 132, "cacheReadInputTokens": 100, "cacheWriteInputTokens": 20,
    });
    vec![
        json!({"messageStart": {"role": "assistant"}}),
        delta(0, json!({"reasoningContent": {"text": "Hmm."}})),
        delta(0, json!({"reasoningContent": {"signature": "sealed"}})),
        json!({"contentBlockStop": {"contentBlockIndex": 0}}),
        delta(1, json!({"reasoningContent": {"redactedContent": "YQ=="}})),
        delta(1, json!({"reasoningContent": {"redactedContent": "Yg=="}})),
        delta(2, json!({"text": "é🦬"})),
        json!({"contentBlockStart": {"contentBlockIndex": 3, "start": {"toolUse": {"toolUseId": "c", "name": "look"}}}}),
        delta(3, json!({"toolUse": {"input": "{\"x\":"}})),
        delta(3, json!({"toolUse": {"input": "1}"}})),
        json!({"messageStop": {"stopReason": "tool_use"}}),
        json!({"metadata": {"usage": usage, "metrics": {"latencyMs": 1}}}),
    ]
}

pub(super) fn binary(events: &[Value]) -> Vec<u8> {
    event_stream(events.iter().map(|event| format!("{event}\n")).collect::<String>().as_bytes()).unwrap()
}

pub(super) fn in_loop() -> ModelRequest {
    let mut request = continued(
        request_with_tool(),
        [ModelMessage::assistant(vec![call("c", "look", json!({"x": 1}))]), result("c", "look")],
    );
    request.instructions = "Be brief.".into();
    request
}

pub(super) fn with_files() -> ModelRequest {
    let (mut user, mut found) = (UserMessage::new(""), ResultMessage::new("c", "look", "seen"));
    (user.attachments, found.attachments) = (vec![pdf(), image()], vec![pdf()]);
    let called = ModelMessage::assistant(vec![call("c", "look", json!({}))]);
    let said = ModelMessage::assistant(vec![Block::text("So.")]);
    let user = ModelMessage::User(user);
    continued(request_with_tool(), [said, user.clone(), called, ModelMessage::Result(found), user])
}

#[tokio::test]
async fn binary_events_split_at_any_byte_give_the_same_reply() {
    let body = binary(&events());
    let whole = Converse.decode(Reply::ok(&body)).await.unwrap();
    let mut usage = Usage::new(125, 7);
    (usage.cached_tokens, usage.cache_write_tokens) = (Some(100), Some(20));
    assert_eq!(whole.usage, usage);
    assert_eq!(whole.blocks[2..], [Block::text("é🦬"), call("c", "look", json!({"x": 1}))]);
    let splits = (0..body.len()).map(|at| Reply::pieces([&body[..at], &body[at..]]));
    for (at, reply) in splits.chain([Reply::pieces(body.chunks(1))]).enumerate() {
        let (mock, (deltas, seen)) = (Mock::always(reply).await, collector());
        assert_eq!(Converse.at(&mock.url).respond(request(), deltas).await.unwrap(), whole, "at {at}");
        let seen = seen.lock().unwrap();
        assert_eq!(seen[..2], [Delta::Reasoning("Hmm.".into()), Delta::Text("é🦬".into())]);
        assert_eq!(seen[2..].iter().map(Delta::content).collect::<String>(), "{\"x\":1}");
    }
}

#[tokio::test]
async fn binary_events_that_break_off_or_are_damaged_anywhere_are_never_a_reply() {
    let body = binary(&[delta(0, json!({"text": "é"})), json!({"messageStop": {"stopReason": "end_turn"}})]);
    for at in 0..body.len() {
        for ending in [Ending::Proper, Ending::Disconnect] {
            let error = Converse.decode(Reply::ok(&body[..at]).then(ending)).await.unwrap_err();
            assert_eq!(error.kind(), Unavailable, "at {at}: {error}");
        }
        let mut damaged = body.clone();
        damaged[at] ^= 1;
        assert_eq!(Converse.decode(Reply::ok(damaged)).await.unwrap_err().kind(), Unavailable, "at {at}");
    }
}

#[tokio::test]
async fn exceptions_are_classified_inside_a_stream_and_before_one() {
    let cases: [(_, _, _, ErrorKind); 6] = [
        ("throttlingException", 429, "Too many tokens, please wait before trying again.", RateLimited),
        ("validationException", 400, "Input is too long for requested model.", ContextOverflow),
        ("validationException", 400, "The provided model identifier is invalid.", NotFound),
        ("validationException", 400, "messages.1.content.0: Invalid `signature` in `thinking` block", OpaqueRefused),
        ("validationException", 400, "This model doesn't support tool use.", Invalid),
        ("serviceUnavailableException", 503, "Bedrock is unable to process your request.", Unavailable),
    ];
    for (exception, status, message, kind) in cases {
        let said = json!({"message": message});
        let streamed = Converse.streams([delta(0, json!({"text": "a"})), json!({exception: said})]);
        for reply in [streamed, Reply::status(status, &said)] {
            let error = Converse.decode(reply).await.unwrap_err();
            assert!(error.kind() == kind && error.to_string().contains(message), "{error}");
        }
    }
    let malformed = Reply::ok(binary(&[json!({"messageStop": {"stopReason": "malformed_tool_use"}})]));
    assert_eq!(Converse.decode(malformed).await.unwrap_err().kind(), Unavailable);
}

#[tokio::test]
async fn signed_and_redacted_reasoning_goes_back_and_other_reasoning_does_not() {
    let reply = Converse.decode(Reply::ok(binary(&events()))).await.unwrap();
    let expected = json!([
        {"reasoningContent": {"reasoningText": {"text": "Hmm.", "signature": "sealed"}}},
        {"reasoningContent": {"redactedContent": "YWI="}},
        {"text": "é🦬"},
        {"toolUse": {"toolUseId": "c", "name": "look", "input": {"x": 1}}},
    ]);
    assert_eq!(Converse.encode(after(request_with_tool(), &reply)).await.unwrap()["messages"][1]["content"], expected);
    let unsigned = [delta(0, json!({"reasoningContent": {"text": "Hmm."}})), delta(1, json!({"text": "a"}))];
    let reply = Converse.decode(Converse.streams(unsigned)).await.unwrap();
    assert_eq!(Converse.replay(&reply).await[1]["content"], json!([{"text": "a"}]));
}

#[tokio::test]
async fn cache_points_go_only_where_the_model_takes_them() {
    let point = json!({"cachePoint": {"type": "default"}});
    let spec = json!({"name": "look", "description": "Looks.", "inputSchema": {"json": {"type": "object"}}});
    let expected = json!({
        "system": [{"text": "Be brief."}, point],
        "messages": [
            {"role": "user", "content": [{"text": "hello"}, point]},
            {"role": "assistant", "content": [{"toolUse": {"toolUseId": "c", "name": "look", "input": {"x": 1}}}]},
            {"role": "user", "content": [{"toolResult": {"toolUseId": "c", "content": [{"text": "done"}]}}, point]},
        ],
        "toolConfig": {"tools": [{"toolSpec": spec}]},
        "inferenceConfig": {"maxTokens": 99, "temperature": 0.5},
    });
    let options = || RequestOptions::new().max_output_tokens(99).temperature(0.5);
    assert_eq!(Converse.encode(set(in_loop(), CLAUDE, options())).await.unwrap(), expected);
    for (model, points) in [(NOVA, 1), (LLAMA, 0), ("anthropic.claude-3-haiku-20240307-v1:0", 0)] {
        let body = Converse.encode(set(in_loop(), model, options())).await.unwrap().to_string();
        assert_eq!(body.matches("cachePoint").count(), points, "{model}");
    }
}

#[tokio::test]
async fn an_hour_is_asked_for_and_billed_only_where_the_model_has_it() {
    let split = json!([{"ttl": "1h", "inputTokens": 60}, {"ttl": "5m", "inputTokens": 30}]);
    for (model, told, points, for_an_hour) in [
        (CLAUDE, split, 3, Some(60)),
        (CLAUDE, Value::Null, 3, Some(90)),
        ("us.anthropic.claude-sonnet-4-20250514-v1:0", Value::Null, 0, None),
        (NOVA, Value::Null, 0, None),
    ] {
        let usage = json!({"metadata": {"usage": {"cacheWriteInputTokens": 90, "cacheDetails": told}}});
        let mock = Mock::always(Reply::ok(binary(&[json!({"messageStop": {"stopReason": "end_turn"}}), usage]))).await;
        let mut request = set(in_loop(), model, RequestOptions::new());
        request.cache_lifetime = CacheLifetime::Hour;
        let usage = Converse.at(&mock.url).respond(request, Default::default()).await.unwrap().usage;
        assert_eq!(
            (mock.last().text.matches(r#""ttl":"1h""#).count(), usage.hour_cache_write_tokens),
            (points, for_an_hour)
        );
    }
}

#[tokio::test]
async fn an_effort_becomes_the_models_own_field_or_is_refused() {
    let thinking = |model| set(request(), model, RequestOptions::new().reasoning(Effort::Low).max_output_tokens(9000));
    let adaptive = json!({"type": "adaptive", "display": "summarized"});
    for (model, native) in [
        (CLAUDE, json!({"thinking": {"type": "enabled", "budget_tokens": 2048}})),
        ("global.anthropic.claude-opus-4-6-v1", json!({"thinking": adaptive, "output_config": {"effort": "low"}})),
        (NOVA, json!({"reasoningConfig": {"type": "enabled", "maxReasoningEffort": "low"}})),
        ("openai.gpt-oss-120b-1:0", json!({"reasoning_effort": "low"})),
    ] {
        assert_eq!(Converse.encode(thinking(model)).await.unwrap()["additionalModelRequestFields"], native);
    }
    assert_eq!(Converse.encode(thinking(LLAMA)).await.unwrap_err().kind(), Invalid);
}

#[tokio::test]
async fn calls_are_sent_as_blocks_only_beside_tools() {
    let forbidden = |model| set(in_loop(), model, RequestOptions::new().tool_choice(ToolChoice::None));
    let claude = Converse.encode(forbidden(CLAUDE)).await.unwrap();
    assert_eq!(claude["additionalModelRequestFields"], json!({"tool_choice": {"type": "none"}}));
    assert!(claude["toolConfig"]["tools"].is_array() && claude["toolConfig"].get("toolChoice").is_none());
    let mut toolless = set(in_loop(), CLAUDE, RequestOptions::new());
    toolless.tools = Default::default();
    for request in [forbidden(LLAMA), toolless] {
        let body = Converse.encode(request).await.unwrap().to_string();
        assert!(!body.contains("\"tool") && body.contains("Called look") && body.contains("done"), "{body}");
    }
}

#[tokio::test]
async fn each_document_has_a_name_of_its_own_and_text_beside_it_but_no_result() {
    let (mock, mut request) = (Mock::always(Converse.says("a")).await, with_files());
    let provider = Converse.at(&mock.url);
    for count in 3..6 {
        provider.respond(request.clone(), Default::default()).await.unwrap();
        let sent = mock.last();
        assert!((1..=count).all(|n| sent.text.matches(&format!("Document {n}")).count() == 1), "{}", sent.text);
        for message in sent.body["messages"].as_array().unwrap() {
            let has = |kind: &str| message["content"].as_array().unwrap().iter().any(|block| block.get(kind).is_some());
            assert!(!has("document") || has("text") && !has("toolResult"), "{message}");
        }
        let mut user = UserMessage::new("And this?");
        user.attachments.push(pdf());
        request.messages.extend([ModelMessage::assistant(vec![Block::text("So.")]), ModelMessage::User(user)]);
    }
}

#[tokio::test]
async fn an_arn_is_one_segment_of_the_route_and_names_its_family() {
    let arn = format!("arn:aws:bedrock:eu-west-1:123456789012:inference-profile/{CLAUDE}");
    let mock = Mock::always(Converse.says("a")).await;
    let provider = Converse.at(&mock.url);
    provider.respond(set(request(), &arn, RequestOptions::new()), Default::default()).await.unwrap();
    assert_eq!(mock.last().target, format!("/model/{}/converse-stream", arn.replace(':', "%3A").replace('/', "%2F")));
    assert_eq!(provider.describe(Describe::new(arn)).await.unwrap().context_tokens, Some(200_000));
}
