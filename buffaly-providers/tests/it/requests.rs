//! What is sent.

use buffaly_core::ErrorKind;
use buffaly_core::model::{Block, Deltas, ModelMessage, ModelRequest, RequestOptions, ResultMessage, ToolChoice};
use serde_json::json;

use crate::mock::{Mock, Reply};
use crate::support::Protocol::{self, Chat, Messages, Ollama};
use crate::support::{PROTOCOLS, call, delta, request, request_with_tool};

fn conversation() -> ModelRequest {
    let mut request = request_with_tool();
    request.instructions = "Be brief.".into();
    request.options = RequestOptions::new().temperature(0.5).max_output_tokens(99);
    request.messages.extend([
        ModelMessage::assistant(vec![call("c", "look", json!({"x": 1}))]),
        ModelMessage::Result(ResultMessage::new("c", "look", "seen")),
        ModelMessage::assistant(vec![Block::text("Done.")]),
    ]);
    request
}

fn with(mut request: ModelRequest, options: RequestOptions) -> ModelRequest {
    request.options = options;
    request
}

fn choosing(request: ModelRequest, choice: ToolChoice) -> ModelRequest {
    with(request, RequestOptions::new().tool_choice(choice))
}

#[tokio::test]
async fn a_chat_completions_request_has_the_documented_shape() {
    let wire_call = json!({"type": "function", "id": "c", "function": {"name": "look", "arguments": "{\"x\":1}"}});
    let expected = json!({
        "model": "m", "stream": true, "stream_options": {"include_usage": true}, "temperature": 0.5, "max_tokens": 99,
        "tools": [{"type": "function", "function": {"name": "look", "description": "Looks.", "parameters": {"type": "object"}}}],
        "messages": [
            {"role": "system", "content": "Be brief."},
            {"role": "user", "content": "hello"},
            {"role": "assistant", "content": null, "tool_calls": [wire_call]},
            {"role": "tool", "tool_call_id": "c", "content": "seen"},
            {"role": "assistant", "content": "Done."},
        ],
    });
    assert_eq!(Chat.encode(conversation()).await.unwrap(), expected);
}

#[tokio::test]
async fn an_ollama_request_sets_the_window_and_forbids_cutting() {
    let expected = json!({
        "model": "m", "stream": true, "truncate": false, "shift": false,
        "options": {"num_ctx": 8192, "num_predict": 99, "temperature": 0.5},
        "tools": [{"type": "function", "function": {"name": "look", "description": "Looks.", "parameters": {"type": "object"}}}],
        "messages": [
            {"role": "system", "content": "Be brief."},
            {"role": "user", "content": "hello"},
            {"role": "assistant", "content": "", "tool_calls": [{"id": "c", "function": {"name": "look", "arguments": {"x": 1}}}]},
            {"role": "tool", "tool_call_id": "c", "tool_name": "look", "content": "seen"},
            {"role": "assistant", "content": "Done."},
        ],
    });
    assert_eq!(Ollama.encode(conversation()).await.unwrap(), expected);
}

#[tokio::test]
async fn what_is_not_set_is_not_sent() {
    let body = Chat.encode(choosing(request(), ToolChoice::Auto)).await.unwrap();
    let messages = json!([{"role": "user", "content": "hello"}]);
    assert_eq!(
        body,
        json!({"model": "m", "messages": messages, "stream": true, "stream_options": {"include_usage": true}})
    );
}

#[tokio::test]
async fn a_tool_choice_is_sent_in_the_form_that_the_protocol_has() {
    for (choice, wire) in [
        (ToolChoice::Auto, json!("auto")),
        (ToolChoice::None, json!("none")),
        (ToolChoice::Required, json!("required")),
        (ToolChoice::Tool("look".into()), json!({"type": "function", "function": {"name": "look"}})),
    ] {
        assert_eq!(Chat.encode(choosing(request_with_tool(), choice)).await.unwrap()["tool_choice"], wire);
    }
    assert_eq!(Ollama.encode(choosing(request_with_tool(), ToolChoice::None)).await.unwrap().get("tools"), None);
}

#[tokio::test]
async fn every_protocol_demands_a_call_or_refuses_before_it_sends() {
    for protocol in PROTOCOLS {
        let mock = Mock::always(Reply::ok(protocol.end("length"))).await;
        let request = choosing(request_with_tool(), ToolChoice::Required);
        let outcome = protocol.at(&mock.url).respond(request, Deltas::default()).await;
        let (place, word) = match protocol.wire() {
            Protocol::Chat | Protocol::Responses => ("/tool_choice", "required"),
            Protocol::Messages => ("/tool_choice/type", "any"),
            Protocol::Gemini => ("/toolConfig/functionCallingConfig/mode", "ANY"),
            Protocol::Converse => {
                assert_eq!(mock.last().body["toolConfig"]["toolChoice"], json!({"any": {}}));
                continue;
            }
            _ => {
                assert!(outcome.unwrap_err().kind() == ErrorKind::Invalid && mock.requests().is_empty());
                continue;
            }
        };
        assert_eq!(mock.last().body.pointer(place), Some(&json!(word)), "{protocol:?}");
    }
}

#[tokio::test]
async fn vendor_fields_about_tools_are_sent_only_beside_tools() {
    // Converse has its tools inside one of these fields.
    for protocol in PROTOCOLS.into_iter().filter(|protocol| *protocol != Protocol::Converse) {
        for field in ["parallel_tool_calls", "tool_choice", "toolConfig"] {
            let options = RequestOptions::new().extra(field, false);
            let vendor_tools = options.clone().extra("tools", json!([{"type": "web_search"}]));
            assert_eq!(protocol.encode(with(request(), options.clone())).await.unwrap().get(field), None);
            assert_eq!(protocol.encode(with(request_with_tool(), options)).await.unwrap()[field], false);
            assert_eq!(protocol.encode(with(request(), vendor_tools)).await.unwrap()[field], false);
        }
    }
}

#[tokio::test]
async fn an_option_that_cannot_be_honoured_is_refused() {
    for (protocol, request) in [
        (Ollama, choosing(request_with_tool(), ToolChoice::Required)),
        (Ollama, choosing(request_with_tool(), ToolChoice::Tool("look".into()))),
        (Ollama, with(request(), RequestOptions::new().max_output_tokens(0))),
        (Chat, choosing(request(), ToolChoice::Required)),
        (Chat, choosing(request_with_tool(), ToolChoice::Tool("absent".into()))),
        (Chat, with(request(), RequestOptions::new().temperature(f64::NAN))),
    ] {
        assert_eq!(protocol.encode(request).await.unwrap_err().kind(), ErrorKind::Invalid);
    }
}

#[tokio::test]
async fn a_forced_call_that_the_server_ignores_is_an_error() {
    let calling = |name| Reply::ok(delta(json!({"tool_calls": [{"function": {"name": name}}]})) + &Chat.end("stop"));
    for (choice, reply, expected) in [
        (ToolChoice::Required, calling("other"), None),
        (ToolChoice::Required, Chat.says("No."), Some(ErrorKind::Invalid)),
        (ToolChoice::Tool("look".into()), calling("look"), None),
        (ToolChoice::Tool("look".into()), calling("other"), Some(ErrorKind::Invalid)),
    ] {
        let mock = Mock::always(reply).await;
        let outcome = Chat.at(&mock.url).respond(choosing(request_with_tool(), choice), Deltas::default()).await;
        assert_eq!(outcome.err().map(|error| error.kind()), expected);
    }
}

#[tokio::test]
async fn vendor_fields_merge_replace_and_remove() {
    let options = RequestOptions::new()
        .temperature(0.5)
        .extra("options", json!({"seed": 7, "temperature": null}))
        .extra("format", json!({"default": null}))
        .extra("model", "other")
        .extra("tools", json!(null));
    let body = Ollama.encode(with(request_with_tool(), options)).await.unwrap();
    assert_eq!(body["options"], json!({"num_ctx": 8192, "seed": 7}));
    assert_eq!(
        (&body["format"], &body["model"], body.get("tools")),
        (&json!({"default": null}), &json!("other"), None)
    );

    let body = Chat.encode(with(request(), RequestOptions::new().extra("stream", false))).await.unwrap();
    assert_eq!((&body["stream"], body.get("stream_options")), (&json!(false), None));
}

#[tokio::test]
async fn the_bytes_of_a_conversation_open_the_next_request() {
    // The cache breakpoints of Messages move, and are no part of what it caches. Converse has its tools last.
    for protocol in PROTOCOLS.into_iter().filter(|protocol| ![Messages, Protocol::Converse].contains(&protocol.wire()))
    {
        let mock = Mock::always(protocol.says("a")).await;
        let (provider, mut next) = (protocol.at(&mock.url), with(conversation(), RequestOptions::new()));
        next.messages.push(ModelMessage::user("more"));
        for request in [conversation(), next] {
            provider.respond(request, Deltas::default()).await.unwrap();
        }
        let first = &mock.requests()[0].text;
        let prefix = &first[..first.find("Done.").unwrap()];
        assert!(prefix.contains("Looks.") && mock.last().text.starts_with(prefix));
    }
}

#[tokio::test]
async fn a_conversation_that_grew_is_sent_as_if_it_were_new() {
    for protocol in PROTOCOLS {
        let mock = Mock::always(protocol.says("a")).await;
        let (provider, mut grown) = (protocol.at(&mock.url), conversation());
        for round in 0..12 {
            let id = format!("c{round}");
            match round % 4 {
                0 => grown.messages.push(ModelMessage::user(format!("Question {round}"))),
                1 | 2 => grown.messages.extend([
                    ModelMessage::assistant(vec![call(&id, "look", json!({"x": round}))]),
                    ModelMessage::Result(ResultMessage::new(&id, "look", "seen \"twice\"")),
                ]),
                _ => grown
                    .messages
                    .extend([ModelMessage::assistant(vec![Block::text("So.")]), ModelMessage::user("And?")]),
            }
            // As a hook may do.
            match round {
                6 => grown.instructions = "Be a good deal less brief.".into(),
                8 => grown.messages.to_mut()[0] = ModelMessage::user("Another opening."),
                10 if protocol == Protocol::VertexClaude => grown.model = "claude-haiku-4-5".into(),
                10 => grown.model = "gemini-2.5-flash".into(),
                _ => {}
            }
            let mut fresh = grown.clone();
            fresh.messages = grown.messages.to_vec().into();
            provider.respond(fresh, Deltas::default()).await.unwrap();
            let expected = mock.last().text;
            provider.respond(grown.clone(), Deltas::default()).await.unwrap();
            assert_eq!(mock.last().text, expected, "{protocol:?}, round {round}");
        }
    }
}

#[tokio::test]
async fn one_conversation_can_go_to_several_protocols() {
    let mut shared = conversation();
    shared.messages.extend([ModelMessage::user("More."), ModelMessage::assistant(vec![Block::text("Yes.")])]);
    for protocol in PROTOCOLS {
        let mut fresh = shared.clone();
        fresh.messages = shared.messages.to_vec().into();
        assert_eq!(protocol.encode(shared.clone()).await.unwrap(), protocol.encode(fresh).await.unwrap());
    }
}
