//! Framing, endings, usage, timeouts and size limits.

use std::{sync::Arc, time::Duration};

use buffaly_core::ErrorKind;
use buffaly_core::model::{Block, Delta, Deltas, Finish, Usage};
use serde_json::json;
use tokio::sync::mpsc;

use crate::mock::{Ending, Mock, Reply};
use crate::support::Protocol::{Chat, Gemini, Messages, Ollama, Responses};
use crate::support::{PROTOCOLS, ask, call, collector, delta, request, text};

const SHORT: Duration = Duration::from_millis(200);

#[tokio::test]
async fn a_stream_split_at_any_offset_gives_the_same_reply() {
    for protocol in PROTOCOLS {
        for newline in ["\n", "\r\n", "\r"] {
            let mut body =
                ["\u{feff}".into(), protocol.text("é漢"), protocol.text("🦬"), protocol.end("stop")].concat();
            if protocol == Chat {
                body = body.replace("{\"choices\":", "{\"choices\":\ndata:");
            }
            let body = body.replace('\n', newline).into_bytes();
            let splits = (0..body.len()).map(|at| Reply::pieces([&body[..at], &body[at..]]));
            for (at, reply) in splits.chain([Reply::pieces(body.chunks(1))]).enumerate() {
                let (mock, (deltas, seen)) = (Mock::always(reply).await, collector());
                let reply = protocol.at(&mock.url).respond(request(), deltas).await.unwrap();
                assert_eq!(reply.blocks, [Block::text("é漢🦬")], "{protocol:?} at {at}");
                assert_eq!(*seen.lock().unwrap(), [Delta::Text("é漢".into()), Delta::Text("🦬".into())]);
            }
        }
    }
}

#[tokio::test]
async fn comments_empty_events_and_metadata_are_skipped() {
    let noise = [
        ":\n\n",
        ":\n",
        ": PROCESSING\n\n",
        "id: 7\n\n",
        "id: 7\nevent: message\n",
        "retry: 1000\n\n",
        "\n\n\n",
        "data:\n\n",
        "data\n\n",
        "unknown: field\n\n",
        "event: ping\ndata: 2031-01-01\n\n",
        "data: null\n\n",
        "data: {}\n\n",
        "data: {\"message\":\"routing\",\"usage\":\"later\",\"error\":null}\n\n",
        "data: {\"choices\":null,\"error\":\"\"}\n\n",
        "data: {\"choices\":[],\"prompt_filter_results\":[]}\n\n",
        "data: {\"choices\":[{\"index\":0,\"content_filter_results\":{}}]}\n\n",
        "data: {\"choices\":[{\"delta\":null,\"finish_reason\":\"\"}]}\n\n",
        "data: {\"choices\":[{\"delta\":{\"content\":null,\"tool_calls\":null}}]}\n\n",
        "data: {\"choices\":[{\"index\":1,\"delta\":{\"content\":\"other\"},\"finish_reason\":\"length\"}]}\n\n",
    ];
    let cases = noise.map(|noise| (Chat, noise)).into_iter().chain(["\n", " \n", "{}\n"].map(|noise| (Ollama, noise)));
    for (protocol, noise) in cases {
        let body = [String::new(), protocol.text("a"), protocol.text("b"), protocol.end("stop")].join(noise);
        let reply = protocol.decode(Reply::ok(body)).await.unwrap();
        assert_eq!((&*text(&reply), reply.finish), ("ab", Finish::Complete), "for {noise:?}");
    }
}

#[tokio::test]
async fn usage_after_the_finish_is_read() {
    let figures = json!({
        "prompt_tokens": 20, "completion_tokens": 4, "total_tokens": 30,
        "prompt_tokens_details": {"cached_tokens": 16, "cache_write_tokens": 3},
        "completion_tokens_details": {"reasoning_tokens": 6},
    });
    let mut expected = Usage::new(20, 10);
    (expected.cached_tokens, expected.reasoning_tokens) = (Some(16), Some(6));
    expected.cache_write_tokens = Some(3);
    for last in [json!({"usage": figures}), json!({"choices": [], "usage": figures})] {
        let finish = json!({"choices": [{"delta": {"content": "a"}, "finish_reason": "stop"}], "usage": null});
        let frames = [Chat.frame(finish), Chat.frame(last), "data: [DONE]\n\n".into()];
        let reply = Chat.decode(Reply::pieces(frames.map(String::into_bytes))).await.unwrap();
        assert_eq!(reply.usage, expected);
    }
}

#[tokio::test]
async fn missing_usage_is_unknown() {
    for protocol in PROTOCOLS {
        assert_eq!(protocol.decode(protocol.says("a")).await.unwrap().usage, Usage::default());
    }
    let zeros = Chat.frame(json!({"usage": {"prompt_tokens": 0, "completion_tokens": 0}}));
    assert_eq!(Chat.decode(Reply::ok(zeros + &Chat.end("stop"))).await.unwrap().usage, Usage::default());
}

#[tokio::test]
async fn the_reason_for_a_finish_is_kept() {
    for protocol in PROTOCOLS {
        for (reason, finish) in [("length", Finish::Length), ("content_filter", Finish::Filtered)] {
            if (protocol, finish) != (Ollama, Finish::Filtered) {
                assert_eq!(protocol.decode(Reply::ok(protocol.end(reason))).await.unwrap().finish, finish);
            }
        }
    }
}

#[tokio::test]
async fn a_refusal_is_the_text_of_the_reply() {
    let body = delta(json!({"content": null, "refusal": "No."})) + &Chat.end("stop");
    assert_eq!(text(&Chat.decode(Reply::ok(body)).await.unwrap()), "No.");
}

#[tokio::test]
async fn a_stream_that_breaks_off_anywhere_is_transient_and_never_a_short_reply() {
    for protocol in PROTOCOLS {
        let end = protocol.end("stop");
        let body = protocol.text("é") + end.lines().next().unwrap();
        for at in 0..body.len() {
            for ending in [Ending::Proper, Ending::Disconnect] {
                let error = protocol.decode(Reply::ok(&body.as_bytes()[..at]).then(ending)).await.unwrap_err();
                assert_eq!(error.kind(), ErrorKind::Unavailable, "at {at}: {error}");
            }
        }
    }
}

#[tokio::test]
async fn a_finished_reply_needs_no_tidy_ending() {
    let finished = Chat.frame(json!({"choices": [{"delta": {"content": "a"}, "finish_reason": "stop"}]}));
    let cases = [
        (Chat, Reply::ok(finished.trim_end())),
        (Chat, Reply::ok(&finished).then(Ending::Disconnect)),
        (Chat, Reply::ok(Chat.text("a") + "data: [DONE]")),
        (Chat, Chat.says("a").then(Ending::Silence)),
        (Ollama, Ollama.says("a").then(Ending::Silence)),
        (Ollama, Reply::ok((Ollama.text("a") + &Ollama.end("stop")).trim_end())),
    ];
    for (protocol, reply) in cases {
        assert_eq!(text(&protocol.decode(reply).await.unwrap()), "a");
    }
}

#[tokio::test]
async fn one_json_body_in_place_of_a_stream_is_a_reply() {
    let wire = json!({"function": {"name": "f", "arguments": {}}});
    let message = json!({"role": "assistant", "content": "é", "tool_calls": [wire, wire]});
    let usage = json!({"prompt_tokens": 3, "completion_tokens": 2});
    for (protocol, body) in [
        (Chat, json!({"choices": [{"message": message, "finish_reason": "tool_calls"}], "usage": usage})),
        (Ollama, json!({"message": message, "done": true, "prompt_eval_count": 3, "eval_count": 2})),
    ] {
        for body in [format!("{body}"), format!("\n \n{body:#}\n")] {
            let reply = protocol.decode(Reply::pieces(body.as_bytes().chunks(7))).await.unwrap();
            assert_eq!(reply.blocks, [Block::text("é"), call("", "f", json!({})), call("", "f", json!({}))]);
            assert_eq!(reply.usage, Usage::new(3, 2));
        }
    }
}

#[tokio::test]
async fn a_whole_message_after_deltas_may_only_repeat_them() {
    let after = |whole| Chat.text("a") + &Chat.frame(json!({"choices": [{"message": {"content": whole}}]}));
    assert_eq!(text(&Chat.decode(Reply::ok(after("a") + &Chat.end("stop"))).await.unwrap()), "a");
    assert_eq!(Chat.decode(Reply::ok(after("b") + &Chat.end("stop"))).await.unwrap_err().kind(), ErrorKind::Protocol);
}

#[tokio::test]
async fn another_protocol_or_a_damaged_frame_is_a_protocol_error() {
    for protocol in PROTOCOLS {
        let damaged = protocol.text("a") + &protocol.text("b").replace("\"b\"", "b") + &protocol.end("stop");
        for body in ["<html>\n<p>Sign in</p>", "{\"status\":\"ok\"}", &damaged] {
            let error = protocol.decode(Reply::ok(body)).await.unwrap_err();
            assert_eq!(error.kind(), ErrorKind::Protocol, "{error}");
        }
    }
}

#[tokio::test]
async fn keep_alives_do_not_hold_off_the_timeout() {
    let empty_delta = "data: {\"choices\":[{\"delta\":{\"content\":\"\"}}]}\n\n";
    let chat = [": ping\n\n", "\n", "data:\n\n", "data: {\"type\":\"ping\"}\n\n", empty_delta].map(|beat| (Chat, beat));
    let others = [Responses, Messages, Gemini].map(|protocol| (protocol, "data: {\"type\":\"ping\"}\n\n"));
    for (protocol, beat) in
        chat.into_iter().chain(others).chain(["\n", "{\"done\":false}\n"].map(|beat| (Ollama, beat)))
    {
        let mock = Mock::always(Reply::ok(protocol.text("a")).then(Ending::Heartbeat(beat))).await;
        let provider = protocol.with_timeout(&mock.url, SHORT);
        let outcome = tokio::time::timeout(Duration::from_secs(60), ask(&*provider)).await.expect("a timeout");
        assert_eq!(outcome.unwrap_err().kind(), ErrorKind::Timeout, "for {beat:?}");
    }
}

#[tokio::test]
async fn the_timeout_covers_the_wait_for_headers_and_for_the_first_byte() {
    for protocol in PROTOCOLS {
        for ending in [Ending::NoResponse, Ending::Silence] {
            let mock = Mock::always(Reply::ok("").then(ending)).await;
            let error = ask(&*protocol.with_timeout(&mock.url, SHORT)).await.unwrap_err();
            assert_eq!(error.kind(), ErrorKind::Timeout);
        }
    }
}

#[tokio::test(start_paused = true)]
async fn a_slow_reply_is_streamed_for_as_long_as_it_advances() {
    // A blocking task keeps the paused clock from jumping while the sockets are waited on.
    let (_hold, held) = std::sync::mpsc::channel::<()>();
    tokio::task::spawn_blocking(move || held.recv());
    for protocol in PROTOCOLS {
        let ((feed, pieces), (sink, mut seen)) = (mpsc::unbounded_channel(), mpsc::unbounded_channel());
        let mock = Mock::always(Reply::ok("").then(Ending::Live(Arc::new(pieces.into())))).await;
        let provider = protocol.with_timeout(&mock.url, Duration::from_secs(60));
        let deltas = Deltas::new(move |delta| sink.send(delta).unwrap());
        let reply = tokio::spawn(async move { provider.respond(request(), deltas).await });
        for _ in 0..5 {
            feed.send(protocol.text("a")).unwrap();
            assert_eq!(seen.recv().await, Some(Delta::Text("a".into())));
            tokio::time::advance(Duration::from_secs(50)).await;
        }
        feed.send(protocol.end("stop")).unwrap();
        drop(feed);
        assert_eq!(text(&reply.await.unwrap().unwrap()), "aaaaa");
    }
}

#[tokio::test]
async fn frames_and_replies_are_bounded() {
    let mebibyte =
        |start: &str, end: &str| Arc::<[u8]>::from(format!("{start}{}{end}", "x".repeat(1 << 20)).as_bytes());
    for (piece, count, limit) in [
        (mebibyte("", ""), 17, "16 MiB"),
        (mebibyte("data: ", "\n"), 17, "16 MiB"),
        (mebibyte(":", "\n\n"), 129, "128 MiB"),
    ] {
        let error = Chat.decode(Reply::pieces(vec![piece; count])).await.unwrap_err();
        assert_eq!(error.kind(), ErrorKind::Protocol);
        assert!(error.to_string().contains(limit), "{error}");
    }
}

#[tokio::test]
async fn the_arguments_of_calls_stream_under_their_place_among_the_calls() {
    let pieces = [(0, "look", "{\"a\":"), (0, "look", "1}"), (1, "pay", "{\"b\":2}")];
    for protocol in [Chat, Responses, Messages] {
        let mut frames = Vec::new();
        for (at, (call, name, more)) in pieces.into_iter().enumerate() {
            // A block of text has the first index.
            let (index, id) = (call + 1, format!("id{call}"));
            let [opening, piece] = match protocol {
                Chat => [json!({"name": name, "arguments": if call == 1 { "{}" } else { "" }}), json!({"arguments": more})]
                    .map(|function| json!({"choices": [{"delta": {"tool_calls": [{"index": index, "id": id, "function": function}]}}]})),
                Responses => [
                    json!({"type": "response.output_item.added", "output_index": index, "item": {"type": "function_call", "call_id": id, "name": name}}),
                    json!({"type": "response.function_call_arguments.delta", "output_index": index, "delta": more}),
                ],
                _ => [
                    json!({"type": "content_block_start", "index": index, "content_block": {"type": "tool_use", "id": id, "name": name}}),
                    json!({"type": "content_block_delta", "index": index, "delta": {"type": "input_json_delta", "partial_json": more}}),
                ],
            };
            frames.extend((at != 1).then_some(opening).into_iter().chain([piece]).map(|frame| protocol.frame(frame)));
        }
        let body = [protocol.text("On it."), frames.concat(), protocol.end("stop")].concat();
        let (mock, (deltas, seen)) = (Mock::always(Reply::ok(body)).await, collector());
        protocol.at(&mock.url).respond(request(), deltas).await.unwrap();

        let sent = pieces
            .map(|(index, tool, arguments)| json!({"call": {"index": index, "tool": tool, "arguments": arguments}}));
        assert_eq!(json!(seen.lock().unwrap()[1..]), json!(sent), "{protocol:?}");
    }
}
