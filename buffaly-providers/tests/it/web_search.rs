//! The vendors' own searches of the web.

use std::sync::atomic::{AtomicUsize, Ordering};

use buffaly_core::entry::{Body, Selection};
use buffaly_core::model::{Block, Citation, Deltas, Finish, ModelRequest, RequestOptions, ToolChoice};
use buffaly_core::store::MemoryStore;
use buffaly_core::{ErrorKind, Runtime};
use serde_json::{Value, json};

use crate::anthropic::start;
use crate::mock::{Mock, Reply};
use crate::openai::{done, reasoning};
use crate::sessions::profile;
use crate::support::Protocol::{self, Chat, Gemini, Messages, Responses};
use crate::support::{PROTOCOLS, request, request_with_tool, set, text};

const PAGE: &str = "https://plums.invalid/a";

fn searchers() -> impl Iterator<Item = Protocol> {
    PROTOCOLS.into_iter().filter(|protocol| matches!(protocol.wire(), Responses | Messages | Gemini))
}

pub(crate) fn searching(mut request: ModelRequest) -> ModelRequest {
    request.web_search = true;
    request
}

fn server_call() -> Value {
    json!({"type": "server_tool_use", "id": "srvtoolu_1", "name": "web_search", "input": {"query": "plums"}})
}

/// A reply that searched twice for 100,000 tokens, and cites one page and one script.
pub(crate) fn found(protocol: Protocol) -> String {
    let pages = [PAGE, "javascript:alert(1)", PAGE];
    let frames = match protocol.wire() {
        Messages => {
            let hit = json!({"type": "web_search_result", "url": PAGE, "title": "Plums", "encrypted_content": "sealed-search"});
            let cite = |url| {
                let kind = "web_search_result_location";
                let citation =
                    json!({"type": kind, "url": url, "title": "Plums", "cited_text": "Ripe", "encrypted_index": "i"});
                json!({"type": "content_block_delta", "index": 2, "delta": {"type": "citations_delta", "citation": citation}})
            };
            let usage =
                json!({"input_tokens": 100_000, "output_tokens": 0, "server_tool_use": {"web_search_requests": 2}});
            let opening = [
                json!({"type": "message_start", "message": {"usage": usage}}),
                start(0, server_call()),
                start(1, json!({"type": "web_search_tool_result", "tool_use_id": "srvtoolu_1", "content": [hit]})),
                start(2, json!({"type": "text", "text": "Ripe."})),
            ];
            opening.into_iter().chain(pages.map(cite)).collect()
        }
        Responses => {
            let step =
                |id, action| json!({"type": "web_search_call", "id": id, "status": "completed", "action": action});
            let search = |id| step(id, json!({"type": "search", "query": "sealed-search"}));
            let notes = pages.map(|url| json!({"type": "url_citation", "url": url, "title": "Plums"}));
            let said = json!({"type": "message", "id": "msg", "content": [{"text": "Ripe.", "annotations": notes}]});
            let items =
                [reasoning("rs"), search("ws_1"), search("ws_2"), step("ws_3", json!({"type": "open_page"})), said];
            let end = json!({"type": "response.completed", "response": {"usage": {"input_tokens": 100_000, "output_tokens": 0}}});
            items.map(done).into_iter().chain([end]).collect::<Vec<_>>()
        }
        _ => {
            let call = json!({"toolCall": {"id": "sealed-search", "toolType": "GOOGLE_SEARCH_WEB"}, "thoughtSignature": "c2ln"});
            let chunks = pages.map(|url| json!({"web": {"uri": url, "title": "Plums"}}));
            let grounding = json!({"webSearchQueries": ["plums", "", "ripe plums"], "groundingChunks": chunks});
            let candidate = json!({"content": {"parts": [call, {"text": "Ripe."}]}, "groundingMetadata": grounding});
            vec![json!({"candidates": [candidate], "usageMetadata": {"promptTokenCount": 100_000}})]
        }
    };
    frames.into_iter().map(|frame| protocol.frame(frame)).collect::<String>() + &protocol.end("stop")
}

#[tokio::test]
async fn a_search_is_declared_only_when_asked_for_and_refused_where_there_is_none() {
    for protocol in PROTOCOLS {
        let declares = async |request| {
            let body = protocol.encode(request).await?.to_string();
            Ok::<_, buffaly_core::Error>(body.contains("\"web_search\"") || body.contains("googleSearch"))
        };
        assert!(!declares(request_with_tool()).await.unwrap());
        if !searchers().any(|searcher| searcher == protocol) {
            assert_eq!(declares(searching(request())).await.unwrap_err().kind(), ErrorKind::Invalid);
            continue;
        }
        assert!(
            declares(searching(request())).await.unwrap() && declares(searching(request_with_tool())).await.unwrap()
        );
        for (request, choice) in [(request(), ToolChoice::None), (request_with_tool(), ToolChoice::Required)] {
            assert!(!declares(searching(set(request, "m", RequestOptions::new().tool_choice(choice)))).await.unwrap());
        }
    }
}

#[tokio::test]
async fn gemini_searches_beside_tools_only_from_version_3_and_earlier_ones_are_billed_by_the_request() {
    let asking = |request, model| searching(set(request, model, RequestOptions::new()));
    for protocol in searchers().filter(|protocol| protocol.wire() == Gemini) {
        let body = protocol.encode(asking(request_with_tool(), "gemini-3.5-flash")).await.unwrap();
        assert_eq!(body["toolConfig"]["includeServerSideToolInvocations"] == true, protocol == Gemini);
        let early = protocol.encode(asking(request_with_tool(), "gemini-2.5-pro")).await;
        assert_eq!(early.unwrap_err().kind(), ErrorKind::Invalid);
        let mock = Mock::always(Reply::ok(found(protocol))).await;
        let reply = protocol.at(&mock.url).respond(asking(request(), "gemini-2.5-pro"), Deltas::default()).await;
        assert_eq!(reply.unwrap().usage.web_searches, Some(1));
    }
}

#[tokio::test]
async fn a_search_is_cited_priced_and_sent_back_to_its_own_model_alone() {
    for protocol in searchers() {
        let (model, microdollars) = match protocol.wire() {
            Messages => ("claude-haiku-4-5", 100_000 + 20_000),
            Responses => ("gpt-5", 125_000 + 20_000),
            _ => ("gemini-3-flash-preview", 50_000 + 28_000),
        };
        let mock = Mock::always(Reply::pieces(found(protocol).as_bytes().chunks(7))).await;
        let other = Mock::always(Chat.says("Seen.")).await;
        let provider = protocol.at(&mock.url);
        let profile = profile(&format!("{}:{model}", provider.name())).web_search();
        let builder = Runtime::builder(MemoryStore::new()).provider(provider).provider(Chat.at(&other.url));
        let runtime = builder.profile(profile).start().await.unwrap();
        let session = runtime.session("s", "p").await.unwrap();

        let answer = session.send("Are the plums ripe?").await.unwrap();
        assert_eq!((&*answer.text, &answer.citations[..]), ("Ripe.", &[Citation::new(PAGE, "Plums")][..]));
        assert_eq!(
            (answer.usage.web_searches, answer.usage.microdollars),
            (Some(2), Some(microdollars)),
            "{protocol:?}"
        );
        let entries = session.timeline().range(..).await.unwrap();
        assert!(
            entries.iter().any(|it| matches!(&it.body, Body::Reply(reply) if reply.citations() == answer.citations))
        );

        // The tokens of the searches fill the window, and yet nothing is compacted.
        session.send("Really?").await.unwrap();
        let sent = mock.last().text;
        assert!(
            sent.contains("sealed-search") && sent.contains("encrypted_index") == (protocol.wire() == Messages),
            "{sent}"
        );

        session.select_model(Some(Selection::new("openai-chat:m").context_tokens(100_000))).await.unwrap();
        assert_eq!(session.send("Thanks.").await.unwrap().text, "Seen.");
        let sent = other.last().text;
        assert!(sent.contains("Ripe.") && !sent.contains("sealed-search") && !sent.contains("encrypted"), "{sent}");
        runtime.shutdown().await;
    }
}

#[tokio::test]
async fn a_session_outlives_the_refusal_of_its_searches() {
    let words =
        "`web_search` tool use with id `srvtoolu_1` was found without a corresponding `web_search_tool_result` block";
    let mock = Mock::scripted(move |seen| match seen.text.contains("srvtoolu_1") {
        true => Reply::status(400, json!({"error": {"message": words}})),
        false => Reply::ok(found(Messages)),
    })
    .await;
    let builder = Runtime::builder(MemoryStore::new()).provider(Messages.at(&mock.url));
    let runtime = builder.profile(profile("anthropic:m").web_search()).start().await.unwrap();
    let session = runtime.session("s", "p").await.unwrap();
    for question in ["Are the plums ripe?", "Really?"] {
        assert_eq!(session.send(question).await.unwrap().text, "Ripe.");
    }
}

#[tokio::test]
async fn a_paused_reply_is_sent_back_and_goes_on_but_not_for_ever() {
    let usage = json!({"input_tokens": 5, "server_tool_use": {"web_search_requests": 1}});
    let pause = json!({"type": "message_delta", "delta": {"stop_reason": "pause_turn"}, "usage": usage});
    let frames = [start(0, json!({"type": "text", "text": "Looking. "})), start(1, server_call()), pause];
    let paused = Reply::ok(frames.map(|frame| Messages.frame(frame)).concat());
    for protocol in searchers().filter(|protocol| protocol.wire() == Messages) {
        let (count, first) = (AtomicUsize::new(0), paused.clone());
        let mock = Mock::scripted(move |_| match count.fetch_add(1, Ordering::Relaxed) {
            0 => first.clone(),
            _ => Reply::ok(found(Messages)),
        })
        .await;
        let reply = protocol.at(&mock.url).respond(searching(request()), Deltas::default()).await.unwrap();
        assert_eq!((&*text(&reply), reply.finish), ("Looking. Ripe.", Finish::Complete));
        assert_eq!((reply.usage.input_tokens, reply.usage.web_searches), (Some(100_005), Some(3)));
        let so_far = json!({"role": "assistant", "content": [{"type": "text", "text": "Looking. "}, server_call()]});
        assert_eq!(mock.last().body["messages"][1], so_far);

        let endless = protocol.decode(paused.clone()).await.unwrap();
        let legs = endless.blocks.iter().filter(|block| matches!(block, Block::Text(_))).count();
        assert_eq!((endless.finish, legs), (Finish::Length, 9));
    }
}
