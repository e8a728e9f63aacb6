//! The Messages protocol.

use buffaly_core::ErrorKind;
use buffaly_core::model::{Block, Effort, ModelMessage, ModelRequest, RequestOptions, ToolChoice, Usage};
use serde_json::{Value, json};

use crate::mock::{Mock, Reply};
use crate::support::Protocol::Messages;
use crate::support::{after, ask, call, continued, request, request_with_tool, result, set};

pub(crate) fn start(index: u32, block: Value) -> Value {
    json!({"type": "content_block_start", "index": index, "content_block": block})
}

fn more(index: u32, delta: Value) -> Value {
    json!({"type": "content_block_delta", "index": index, "delta": delta})
}

pub(crate) fn tool_use(id: &str) -> Value {
    json!({"type": "tool_use", "id": id, "name": "look", "input": {}})
}

pub(crate) fn thinking(text: &str, signature: &str) -> Value {
    json!({"type": "thinking", "thinking": text, "signature": signature})
}

#[tokio::test]
async fn a_request_has_breakpoints_after_the_instructions_and_at_the_end_of_this_request_and_the_last() {
    let step = |id| [ModelMessage::assistant(vec![Block::text(" "), call(id, "look", json!({}))]), result(id, "look")];
    let mut request = continued(request_with_tool(), [step("a"), step("b")].concat());
    request.instructions = "Be brief.".into();
    let cached = json!({"type": "ephemeral"});
    let outcome = |id| json!([{"type": "tool_result", "tool_use_id": id, "content": [{"type": "text", "text": "done"}], "cache_control": cached}]);
    let expected = json!({
        "model": "m", "stream": true, "max_tokens": 2048,
        "system": [{"type": "text", "text": "Be brief.", "cache_control": cached}],
        "tools": [{"name": "look", "description": "Looks.", "input_schema": {"type": "object"}}],
        "messages": [
            {"role": "user", "content": [{"type": "text", "text": "hello"}]},
            {"role": "assistant", "content": [tool_use("a")]},
            {"role": "user", "content": outcome("a")},
            {"role": "assistant", "content": [tool_use("b")]},
            {"role": "user", "content": outcome("b")},
        ],
    });
    assert_eq!(Messages.encode(request).await.unwrap(), expected);
}

#[tokio::test]
async fn a_lone_question_names_the_version_and_writes_no_cache() {
    let mock = Mock::always(Messages.says("a")).await;
    ask(&*Messages.at(&mock.url)).await.unwrap();
    assert_eq!(mock.last().headers["anthropic-version"], "2023-06-01");
    assert!(!mock.last().text.contains("cache_control"));
}

#[tokio::test]
async fn the_default_output_cap_suits_the_model_and_the_window() {
    for (model, window, cap) in [("claude-haiku-4-5", None, 32_000), ("other", None, 8192), ("other", Some(4096), 1024)]
    {
        let mut request = set(request(), model, RequestOptions::new());
        request.context_tokens = window;
        assert_eq!(Messages.encode(request).await.unwrap()["max_tokens"], cap);
    }
}

#[tokio::test]
async fn a_reply_returns_as_one_message_with_its_blocks_unchanged_and_in_order() {
    let redacted = json!({"type": "redacted_thinking", "data": "sealed"});
    let frames = [
        start(0, thinking("", "")),
        more(0, json!({"type": "thinking_delta", "thinking": "Hm"})),
        more(0, json!({"type": "thinking_delta", "thinking": "m.\n"})),
        more(0, json!({"type": "signature_delta", "signature": "one"})),
        start(1, redacted.clone()),
        start(2, json!({"type": "text", "text": "Looking."})),
        start(3, tool_use("a")),
        start(4, thinking("", "")),
        more(4, json!({"type": "signature_delta", "signature": "two"})),
        start(5, tool_use("b")),
    ];
    let reply = Messages.decode(Messages.streams(frames)).await.unwrap();
    let text = json!({"type": "text", "text": "Looking."});
    let content = json!([thinking("Hmm.\n", "one"), redacted, text, tool_use("a"), thinking("", "two"), tool_use("b")]);
    let messages = Messages.replay(&reply).await;
    assert_eq!(messages[1], json!({"role": "assistant", "content": content}));
    assert_eq!((messages[2]["content"].as_array().unwrap().len(), messages.get(3)), (2, None));
}

#[tokio::test]
async fn thinking_that_was_cut_short_does_not_return() {
    let frames = [start(0, json!({"type": "text", "text": "So."})), start(1, thinking("Hm", ""))];
    let reply = Messages.decode(Messages.streams(frames)).await.unwrap();
    assert_eq!(Messages.replay(&reply).await[1]["content"], json!([{"type": "text", "text": "So."}]));
}

#[tokio::test]
async fn overlapping_blocks_are_told_apart_by_index() {
    let piece = |index, text| more(index, json!({"type": "input_json_delta", "partial_json": text}));
    let frames = [start(0, tool_use("a")), piece(0, "{\"n\":"), start(1, tool_use("b")), piece(1, ""), piece(0, "1}")];
    let reply = Messages.decode(Messages.streams(frames)).await.unwrap();
    assert_eq!(reply.blocks, [call("a", "look", json!({"n": 1})), call("b", "look", json!({}))]);
}

#[tokio::test]
async fn input_tokens_include_the_cache_in_a_stream_or_a_whole_body() {
    let figures =
        json!({"input_tokens": 1, "cache_read_input_tokens": 16, "cache_creation_input_tokens": 3, "output_tokens": 1});
    let last = json!({"input_tokens": null, "output_tokens": 10, "output_tokens_details": {"thinking_tokens": 6}});
    let frames = [
        json!({"type": "message_start", "message": {"usage": figures}}),
        json!({"type": "message_delta", "usage": last}),
    ];
    let mut expected = Usage::new(20, 10);
    (expected.cached_tokens, expected.reasoning_tokens) = (Some(16), Some(6));
    expected.cache_write_tokens = Some(3);
    assert_eq!(Messages.decode(Messages.streams(frames)).await.unwrap().usage, expected);

    let whole = json!({"type": "message", "content": [{"type": "text", "text": "a"}, tool_use("a")], "usage": figures});
    let reply = Messages.decode(Reply::ok(format!("{whole:#}"))).await.unwrap();
    assert_eq!(reply.blocks, [Block::text("a"), call("a", "look", json!({}))]);
    assert_eq!(reply.usage.input_tokens, Some(20));
}

#[tokio::test]
async fn budgeted_thinking_waits_for_the_end_of_a_tool_loop_that_began_without_it() {
    let asks = || set(request_with_tool(), "claude-haiku-4-5", RequestOptions::new().reasoning(Effort::Low));
    let step = |id| [ModelMessage::assistant(vec![call(id, "look", json!({}))]), result(id, "look")];
    let signed =
        Messages.decode(Messages.streams([start(0, thinking("", "s")), start(1, tool_use("a"))])).await.unwrap();
    let next_turn = [ModelMessage::assistant(vec![Block::text("Done.")]), ModelMessage::user("more")];
    for (request, expected) in [
        (continued(asks(), step("a")), "disabled"),
        (continued(continued(asks(), step("a")), next_turn), "enabled"),
        (continued(after(asks(), &signed), step("b")), "enabled"),
    ] {
        assert_eq!(Messages.encode(request).await.unwrap()["thinking"]["type"], expected);
    }
}

#[tokio::test]
async fn options_that_exclude_budgeted_thinking_are_refused() {
    let thinks = || RequestOptions::new().reasoning(Effort::High);
    for options in [thinks().max_output_tokens(1000), thinks().tool_choice(ToolChoice::Required)] {
        let error = Messages.encode(set(request_with_tool(), "claude-haiku-4-5", options)).await.unwrap_err();
        assert_eq!(error.kind(), ErrorKind::Invalid);
    }
}

#[tokio::test]
async fn a_history_that_opens_with_the_model_is_given_an_opening() {
    let messages = vec![ModelMessage::assistant(vec![Block::text("Welcome.")]), ModelMessage::user("hello")];
    let body = Messages.encode(ModelRequest::new("m", messages)).await.unwrap();
    let roles: Vec<_> = body["messages"].as_array().unwrap().iter().map(|message| &message["role"]).collect();
    assert_eq!(roles, ["user", "assistant", "user"]);
}

#[tokio::test]
async fn claude_is_not_sent_a_temperature_or_top_k_while_it_thinks() {
    let thinks = || RequestOptions::new().reasoning(Effort::High);
    for model in ["claude-haiku-4-5", "claude-opus-4-6"] {
        let send = |options| Messages.encode(set(request(), model, options));
        for (options, word) in [(thinks().temperature(0.5), "temperature"), (thinks().extra("top_k", 5), "top_k")] {
            let error = send(options).await.unwrap_err();
            assert!(error.kind() == ErrorKind::Invalid && error.to_string().contains(word), "{error}");
        }
        assert_eq!(send(thinks().temperature(1.0)).await.unwrap()["temperature"], 1.0);
        assert_eq!(send(thinks().reasoning(Effort::None).temperature(0.5)).await.unwrap()["temperature"], 0.5);
    }
    assert_eq!(Messages.encode(set(request(), "qwen3", thinks().temperature(0.5))).await.unwrap()["temperature"], 0.5);
}

#[tokio::test]
async fn recent_claude_models_are_sent_an_output_schema() {
    let mut options = RequestOptions::new();
    options.output_schema = Some(json!({"type": "object", "properties": {}}));
    for model in ["claude-sonnet-4-5", "claude-sonnet-4-6", "claude-opus-4-6", "claude-opus-4-7"] {
        let body = Messages.encode(set(request(), model, options.clone())).await.unwrap();
        assert_eq!(body["output_config"]["format"]["type"], "json_schema", "{model}");
    }
}
