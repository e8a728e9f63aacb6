//! The Responses protocol.

use buffaly_core::ErrorKind;
use buffaly_core::model::{Block, Delta, Deltas, Finish, ModelMessage, RequestOptions, Usage};
use serde_json::{Value, json};

use crate::mock::{Mock, Reply};
use crate::support::Protocol::Responses;
use crate::support::{after, calls, collector, continued, request, request_with_tool, set, text};

pub(crate) fn done(item: Value) -> Value {
    json!({"type": "response.output_item.done", "item": item})
}

pub(crate) fn reasoning(id: &str) -> Value {
    json!({"type": "reasoning", "id": id, "summary": [{"type": "summary_text", "text": "Hmm."}], "encrypted_content": "sealed"})
}

pub(crate) fn function(id: &str, call_id: &str) -> Value {
    json!({"type": "function_call", "id": id, "call_id": call_id, "name": "look", "arguments": "{}"})
}

fn message(id: &str) -> Value {
    let content = json!([{"type": "output_text", "text": "Looking.", "annotations": []}]);
    json!({"type": "message", "id": id, "role": "assistant", "status": "completed", "phase": "commentary", "content": content})
}

#[tokio::test]
async fn a_request_stores_nothing_and_asks_for_encrypted_reasoning() {
    let mut request = set(request_with_tool(), "m", RequestOptions::new().temperature(0.5).max_output_tokens(99));
    request.instructions = "Be brief.".into();
    let expected = json!({
        "model": "m", "instructions": "Be brief.", "stream": true, "store": false, "temperature": 0.5,
        "max_output_tokens": 99, "include": ["reasoning.encrypted_content"],
        "tools": [{"type": "function", "name": "look", "description": "Looks.", "parameters": {"type": "object"}, "strict": false}],
        "input": [{"type": "message", "role": "user", "content": [{"type": "input_text", "text": "hello"}]}],
    });
    assert_eq!(Responses.encode(request.clone()).await.unwrap(), expected);
    assert_eq!(Responses.encode(set(request, "gpt-4o", RequestOptions::new())).await.unwrap().get("include"), None);
}

#[tokio::test]
async fn the_reply_comes_from_the_item_events_whatever_the_last_event_lists() {
    let items = [message("msg_1"), function("fc_1", "a"), function("fc_2", "b")];
    let usage = json!({
        "input_tokens": 20, "output_tokens": 10,
        "input_tokens_details": {"cached_tokens": 16, "cache_write_tokens": 3},
        "output_tokens_details": {"reasoning_tokens": 6},
    });
    let mut expected = Usage::new(20, 10);
    (expected.cached_tokens, expected.reasoning_tokens) = (Some(16), Some(6));
    expected.cache_write_tokens = Some(3);
    let events: String = items.iter().map(|item| Responses.frame(done(item.clone()))).collect();
    let last =
        |response| events.clone() + &Responses.frame(json!({"type": "response.completed", "response": response}));
    for body in [
        last(json!({"usage": usage})),
        last(json!({"usage": usage, "output": null})),
        last(json!({"usage": usage, "output": []})),
        last(json!({"usage": usage, "output": items})),
        format!(
            "{:#}",
            json!({"object": "response", "status": "completed", "error": null, "usage": usage, "output": items})
        ),
    ] {
        let (mock, (deltas, seen)) = (Mock::always(Reply::ok(body)).await, collector());
        let reply = Responses.at(&mock.url).respond(request(), deltas).await.unwrap();
        assert_eq!(calls(&reply).map(|call| &*call.wire_id).collect::<Vec<_>>(), ["a", "b"]);
        assert_eq!((&*text(&reply), reply.usage), ("Looking.", expected));
        assert_eq!(*seen.lock().unwrap(), [Delta::Text("Looking.".into())]);
    }
}

#[tokio::test]
async fn reasoning_returns_with_the_items_that_followed_it_and_their_ids() {
    let items = [reasoning("rs_1"), message("msg_1"), reasoning("rs_2"), function("fc_1", "a")];
    let reply = Responses.decode(Responses.streams(items.clone().map(done))).await.unwrap();
    assert_eq!(Responses.replay(&reply).await.as_array().unwrap()[1..5], items);
}

#[tokio::test]
async fn a_broken_group_returns_without_any_reasoning_or_id() {
    let decode =
        async |items: Vec<Value>| Responses.decode(Responses.streams(items.into_iter().map(done))).await.unwrap();
    let whole = decode(vec![reasoning("rs_1"), message("msg_1"), function("fc_1", "a")]).await;
    let without = |at| {
        let mut reply = whole.clone();
        reply.blocks.remove(at);
        reply
    };
    let unsealed = json!({"type": "reasoning", "id": "rs_1", "summary": []});
    let hosted = json!({"type": "file_search_call", "id": "fs_1"});
    for reply in [
        without(0),
        without(1),
        decode(vec![unsealed, function("fc_1", "a")]).await,
        decode(vec![reasoning("rs_1"), hosted, function("fc_1", "a")]).await,
        decode(vec![function("fc_1", "a"), reasoning("rs_1")]).await,
    ] {
        let input = Responses.replay(&reply).await;
        assert!(input.as_array().unwrap().iter().all(|item| item.get("id").is_none()), "{input}");
        assert!(input.to_string().contains("function_call_output") && !input.to_string().contains("sealed"));
    }
}

#[tokio::test]
async fn a_message_keeps_its_phase_without_its_id() {
    let reply = Responses.decode(Responses.streams([done(message("msg_1"))])).await.unwrap();
    let next = continued(after(request(), &reply), [ModelMessage::user("more")]);
    let expected = json!({"type": "message", "role": "assistant", "content": "Looking.", "phase": "commentary"});
    assert_eq!(Responses.encode(next).await.unwrap()["input"][1], expected);
}

#[tokio::test]
async fn calls_without_indexes_or_item_ids_stay_apart() {
    let call = |id, arguments| json!({"type": "function_call", "call_id": id, "name": "look", "arguments": arguments});
    let added = |id| json!({"type": "response.output_item.added", "item": call(id, "")});
    let piece = |id, text| json!({"type": "response.function_call_arguments.delta", "item_id": id, "delta": text});
    let frames = [added("a"), added("b"), piece("a", "{\"n\":1}"), piece("b", "{\"n\":"), done(call("a", "{\"n\":1}"))];
    let reply = Responses.decode(Responses.streams(frames)).await.unwrap();
    let seen: Vec<_> = calls(&reply).map(|call| (&*call.wire_id, &call.arguments, call.malformed.as_deref())).collect();
    assert_eq!(seen, [("a", &json!({"n": 1}), None), ("b", &json!({}), Some("{\"n\":"))]);
}

#[tokio::test]
async fn a_reply_that_used_its_whole_cap_was_cut_whatever_the_server_says() {
    let end = json!({"type": "response.completed", "response": {"usage": {"output_tokens": 9}}});
    let mock = Mock::always(Reply::ok(Responses.text("a") + &Responses.frame(end))).await;
    for (cap, finish) in [(9, Finish::Length), (10, Finish::Complete)] {
        let request = set(request(), "m", RequestOptions::new().max_output_tokens(cap));
        let reply = Responses.at(&mock.url).respond(request, Deltas::default()).await.unwrap();
        assert_eq!((reply.blocks, reply.finish), (vec![Block::text("a")], finish));
    }
}

#[tokio::test]
async fn a_failed_response_is_classified() {
    let failed = |error| json!({"type": "response.failed", "response": {"status": "failed", "error": error}});
    for (event, kind) in [
        (failed(json!({"code": "context_length_exceeded", "message": "No."})), ErrorKind::ContextOverflow),
        (failed(json!({"code": "invalid_prompt", "message": "No."})), ErrorKind::Invalid),
        (failed(Value::Null), ErrorKind::Unavailable),
        (json!({"type": "error", "code": "invalid_encrypted_content", "message": "No."}), ErrorKind::OpaqueRefused),
    ] {
        assert_eq!(Responses.decode(Responses.streams([event])).await.unwrap_err().kind(), kind);
    }
}
