//! Bodies, connections and readers are bounded, and none of that harms a turn.

use std::time::Duration;

use axum::{
    body::{Body, Bytes},
    http::Method,
};
use buffaly_http::{Access, Api, Console, Limits};
use futures::{StreamExt, stream};
use serde_json::json;
use tokio::{
    io::{AsyncReadExt, AsyncWriteExt},
    net::TcpStream,
};

use crate::site::*;

#[tokio::test(start_paused = true)]
async fn a_body_that_is_too_large_or_too_slow_is_refused() {
    let site = Site::with(|limits| limits.body_bytes = 1000).await;
    let request =
        || site.person("user acme ann").request(Method::POST, "ai-sdk").header("content-type", "application/json");
    let silent = || Body::from_stream(stream::pending::<std::io::Result<Bytes>>());
    let endless = Body::from_stream(stream::repeat_with(|| std::io::Result::Ok(Bytes::from_static(b"   "))));
    for (request, status, cause) in [
        (request().header("content-length", 1001).body(silent()), 413, "limit of 1000 bytes"),
        (request().body(endless), 413, "limit of 1000 bytes"),
        (request().body(silent()), 408, "did not arrive within 60s"),
    ] {
        let (got, body) = outcome(site.respond(request.unwrap()).await).await;
        assert!(got == status && body["error"]["message"].as_str().unwrap().contains(cause), "{got} {body}");
    }
}

#[tokio::test(start_paused = true)]
async fn open_streams_are_limited_for_each_user_and_in_all_and_a_closed_one_frees_its_place() {
    let site = Site::with(|limits| (limits.requests, limits.requests_per_user) = (3, 2)).await;
    let (ann, bob) = (site.person("user acme ann"), site.person("user acme bob"));
    let first = ann.send("c1", "Hang.").await;
    let _second = ann.stream("updates?session=c1", None).await;
    assert_eq!(ann.try_get("sessions").await.0, 429);
    let _third = bob.send("c1", "Hang.").await;
    assert_eq!(bob.try_get("sessions").await.0, 503);

    drop(first);
    tokio::time::sleep(Duration::from_millis(1)).await;
    assert_eq!(ann.get("status?session=c1").await["state"], "running");
}

#[tokio::test(start_paused = true)]
async fn a_reader_that_has_stopped_is_cut_off_and_can_have_the_reply_again() {
    let site = Site::with(|limits| limits.requests_per_user = 1).await;
    let ann = site.person("user acme ann");
    let stalled = ann.stream("ai-sdk", Some(ai_sdk("c1", "m1", "Ramble."))).await;
    tokio::time::sleep(Duration::from_secs(120)).await;

    let mut again = ann.stream("ai-sdk/c1/stream", None).await;
    assert!(again.until("type", "text-delta").await["delta"].as_str().unwrap().starts_with("0 1 2 "));
    let rest: Vec<_> = stalled.body.take(3).collect().await;
    assert!(rest[2].is_err(), "it must not pass for a whole stream");
}

#[tokio::test(start_paused = true)]
async fn a_client_that_goes_away_does_not_end_the_turn() {
    let site = Site::start().await;
    let ann = site.person("user acme ann");
    drop(ann.open("ai-sdk", Some(ai_sdk("c1", "m1", "Hello."))).await);
    site.runtime.until_idle().await.unwrap();
    assert_eq!(ann.get("transcript?session=c1").await["items"][1]["text"], json!("You said: Hello."));
}

#[tokio::test(start_paused = true)]
async fn a_quiet_stream_is_kept_alive_and_a_shutdown_breaks_it() {
    let site = Site::start().await;
    let mut stream = site.person("user acme ann").send("c1", "Hang.").await;
    stream.until("update", "delta").await;
    while stream.body.next().await.unwrap().unwrap() != ":\n\n" {}

    site.runtime.shutdown_within(Duration::ZERO).await;
    while stream.body.next().await.expect("it passed for a whole stream").is_ok() {}
}

#[tokio::test]
async fn the_consoles_server_closes_a_connection_that_sends_no_request() {
    let (console, mut limits) = (Console::bind("127.0.0.1:0", None, None).await.unwrap(), Limits::default());
    limits.client_timeout = Duration::from_millis(50);
    let (address, operator) = (console.link().split('/').nth(2).unwrap().to_owned(), Access::operator("acme", "dana"));
    let api = Api::new(Site::start().await.runtime, "desk", console.admit(operator.unwrap())).limits(limits);
    tokio::spawn(console.serve(api, std::future::pending()));

    let mut connection = TcpStream::connect(address).await.unwrap();
    connection.write_all(b"GET / HTTP/1.1\r\n").await.unwrap();
    assert_eq!(connection.read(&mut [0]).await.unwrap(), 0);
}
