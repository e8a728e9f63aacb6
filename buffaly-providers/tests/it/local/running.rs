//! The KV cache, sampling, sharing and cancellation.

use std::sync::{Arc, Mutex};
use std::{collections::HashSet, mem, time::Duration};

use buffaly_core::model::{Deltas, ModelMessage, ModelReply, ModelRequest, Provider};
use buffaly_providers::{Local, local::Stage};
use serde_json::json;
use tokio::{sync::Notify, time::timeout};

use super::models::{Model, PLAIN, fixture};
use super::{ask, capped, offline, request, text};

fn opening(text: &str) -> ModelRequest {
    let mut request = capped(request(&fixture("llama3"), text), 16);
    request.instructions = "Shared instructions. ".repeat(20).into();
    request
}

fn follow_up(mut request: ModelRequest, reply: &ModelReply) -> ModelRequest {
    let more = [ModelMessage::assistant(reply.blocks.clone()), ModelMessage::user("Go on. ".repeat(20))];
    request.messages.extend(more);
    request
}

/// Checks that whatever is in the cache makes no difference to the reply.
async fn ask_warm(local: &Local, request: &ModelRequest) -> ModelReply {
    let cold = ask(&offline(), request.clone()).await.unwrap();
    let warm = ask(local, request.clone()).await.unwrap();
    assert_eq!((&warm.blocks, cold.usage.cached_tokens), (&cold.blocks, Some(0)));
    warm
}

#[tokio::test]
async fn conversations_that_take_turns_each_keep_their_cache() {
    let (local, a, b) = (offline(), opening("Apples"), opening("Bananas"));
    let (first_a, first_b) = (ask_warm(&local, &a).await, ask_warm(&local, &b).await);
    assert!(first_b.usage.cached_tokens > Some(a.instructions.len() as u64));
    for (request, first) in [(a, first_a), (b, first_b)] {
        let second = ask_warm(&local, &follow_up(request, &first)).await;
        assert!(second.usage.cached_tokens >= first.usage.input_tokens, "{:?} {:?}", first.usage, second.usage);
    }
}

#[tokio::test]
async fn a_repeated_request_reads_only_its_last_token() {
    let (local, request) = (offline(), opening("Apples"));
    ask_warm(&local, &request).await;
    let usage = ask_warm(&local, &request).await.usage;
    assert_eq!(usage.cached_tokens.unwrap() + 1, usage.input_tokens.unwrap());
}

#[tokio::test]
async fn only_the_latest_conversations_are_kept() {
    let (local, model) = (offline(), Model::saying(PLAIN, &["Yes"]));
    let cached = async |text| ask(&local, request(model.name(), text)).await.unwrap().usage.cached_tokens.unwrap();
    for text in ["aaa", "bbb", "ccc", "ddd", "eee"] {
        assert_eq!(cached(text).await, 0);
    }
    assert_eq!((cached("bbb").await, cached("aaa").await), (2, 0));
}

#[tokio::test]
async fn concurrent_requests_get_the_replies_that_they_would_alone() {
    let (local, a, b) = (offline(), opening("Apples"), opening("Bananas"));
    let (a, b) = tokio::join!(ask_warm(&local, &a), ask_warm(&local, &b));
    assert_ne!(a.blocks, b.blocks);
}

#[tokio::test]
async fn sampling_varies_with_the_seed_and_narrows_to_the_best_token() {
    let local = offline();
    let sample = async |temperature, field: &str, value| {
        let mut request = opening("Apples");
        request.options = request.options.temperature(temperature).extra("seed", 7).extra(field, value);
        text(&ask(&local, request).await.unwrap())
    };
    let replies = [sample(1.0, "seed", 1).await, sample(1.0, "seed", 1).await, sample(1.0, "seed", 2).await];
    assert!(replies[0] == replies[1] && replies[0] != replies[2], "{replies:?}");
    let best = sample(0.0, "seed", 1).await;
    assert_eq!([&sample(1.0, "top_k", 1).await, &sample(1.0, "top_p", 0).await], [&best, &best]);
    let varied = sample(0.0, "repetition_penalty", 1000).await;
    assert_eq!(varied.chars().collect::<HashSet<_>>().len(), varied.len(), "{varied}");
}

fn roomy() -> Model {
    let model = Model::copy_of("llama3");
    model.set("config.json", "max_position_embeddings", json!(1_000_000));
    model
}

#[tokio::test]
async fn dropping_a_request_stops_its_reply_and_leaves_the_cache_sound() {
    let (local, model, begun) = (offline(), roomy(), Arc::new(Notify::new()));
    let mut endless = capped(request(model.name(), "Apples"), 900_000);
    endless.context_tokens = Some(1_000_000);
    let signal = Arc::clone(&begun);
    tokio::select! {
        reply = local.respond(endless.clone(), Deltas::new(move |_| signal.notify_one())) => panic!("{reply:?}"),
        () = begun.notified() => {}
    }
    assert!(ask_warm(&local, &capped(endless, 8)).await.usage.cached_tokens > Some(0));
}

#[tokio::test]
async fn dropping_a_request_stops_the_reading_of_a_long_prompt() {
    let model = roomy();
    let of_length = |tokens| {
        let mut request = capped(request(model.name(), &"x".repeat(tokens)), 1);
        request.context_tokens = Some(1_000_000);
        request
    };
    let begun = Arc::new(Notify::new());
    let signal = Arc::clone(&begun);
    let local = offline().on_activity(move |at| {
        if at.stage == Stage::Reading && at.done > 1000 {
            signal.notify_one();
        }
    });
    tokio::select! {
        reply = ask(&local, of_length(200_000)) => panic!("{reply:?}"),
        () = begun.notified() => {}
    }
    let next = timeout(Duration::from_secs(60), ask_warm(&local, &of_length(600))).await;
    assert!(next.expect("the dropped prompt is still being read").usage.cached_tokens > Some(0));
}

#[tokio::test]
async fn loading_and_the_reading_of_what_is_not_cached_report_their_progress() {
    let (reports, request) = (Arc::new(Mutex::new(Vec::new())), opening(&"Apples. ".repeat(100)));
    let sink = Arc::clone(&reports);
    let local = offline().on_activity(move |at| sink.lock().unwrap().push((at.stage, at.done, at.total)));
    local.load(&request.model).await.unwrap();
    assert_eq!(mem::take(&mut *reports.lock().unwrap()), [0, 1, 2].map(|done| (Stage::Loading, done, 2)));

    let first = ask(&local, request.clone()).await.unwrap();
    let (read, total) = (mem::take(&mut *reports.lock().unwrap()), first.usage.input_tokens.unwrap() as usize);
    assert_eq!((read[0], read[read.len() - 1]), ((Stage::Reading, 0, total), (Stage::Reading, total, total)));
    assert!(read.len() > 3 && read.is_sorted_by_key(|(_, done, _)| *done), "{read:?}");

    let usage = ask(&local, follow_up(request, &first)).await.unwrap().usage;
    let new = (usage.input_tokens.unwrap() - usage.cached_tokens.unwrap()) as usize;
    assert_eq!(reports.lock().unwrap().last(), Some(&(Stage::Reading, new, new)));
}
