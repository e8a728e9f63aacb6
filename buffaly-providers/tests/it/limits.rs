//! Limits of an account, the waits that servers name, and the failures that no wait mends.

use std::time::Duration;

use buffaly_core::ErrorKind::{ContextOverflow, Invalid, RateLimited, Unauthorized, Unavailable};
use buffaly_core::{Outlook, Profile, Runtime, store::MemoryStore};
use serde_json::{Value, json};

use crate::errors::{assert_kind, coded, said};
use crate::mock::{Mock, Reply};
use crate::support::PROTOCOLS;
use crate::support::Protocol::{Chat, Gemini, Responses};

/// The server's clock, which is 1,800,000,000 seconds after 1970.
const NOW: &str = "Fri, 15 Jan 2027 08:00:00 GMT";

fn too_large(measure: &str, limit: usize, requested: usize) -> Value {
    let message =
        format!("Request too large for m-4 in org-7 on {measure}: Limit {limit}, Requested {requested}. Send less.");
    json!({"error": {"message": message, "type": "tokens", "code": "rate_limit_exceeded"}})
}

#[tokio::test]
async fn a_request_that_is_larger_than_the_whole_allowance_is_an_overflow_with_that_window() {
    let body = too_large("tokens per min (TPM)", 30_000, 37_313);
    for protocol in PROTOCOLS {
        for reply in [Reply::status(429, &body), Reply::status(413, &body), Reply::ok(protocol.frame(body.clone()))] {
            let error = protocol.decode(reply).await.unwrap_err();
            assert_eq!((error.kind(), error.window()), (ContextOverflow, Some(30_000)), "{error}");
        }
    }
    assert_kind(Invalid, [(429, too_large("output tokens per minute (OTPM)", 1000, 2048))]).await;
    let nothing =
        [too_large("tokens per min (TPM)", 0, 9), said("Quota exceeded for metric: free_requests, limit: 0, model: m")];
    assert_kind(Unauthorized, nothing.map(|body| (429, body))).await;
    let passing = [
        "Rate limit reached on requests per min (RPM): Limit 3, Used 3, Requested 1.",
        "Rate limit reached on tokens per day (TPD): Limit 100000, Used 99000, Requested 2000.",
        "Quota exceeded for metric: free_requests, limit: 20, model: m",
    ];
    assert_kind(RateLimited, passing.map(|message| (429, said(message)))).await;
}

#[tokio::test]
async fn a_session_goes_on_under_an_allowance_that_is_far_below_its_models_window() {
    let mock = Mock::scripted(|request| match request.text.len() / 4 {
        tokens @ 6001.. => Reply::status(429, too_large("tokens per min (TPM)", 6000, tokens)),
        _ => Chat.says("Noted."),
    })
    .await;
    let profile = Profile::new("p").model("openai-chat:m").context_tokens(128_000).builtins(&[]);
    let runtime =
        Runtime::builder(MemoryStore::new()).provider(Chat.at(&mock.url)).profile(profile).start().await.unwrap();
    let session = runtime.session("s", "p").await.unwrap();
    for turn in 0..20 {
        session.send(format!("Part {turn}. {}", "some more text ".repeat(200))).await.unwrap();
    }
    assert_eq!(session.status().await.unwrap().context.window, Some(6000));
    assert_eq!(mock.requests().iter().filter(|request| request.text.len() / 4 > 6000).count(), 1);
}

async fn wait_in(reply: Reply) -> Option<f64> {
    Chat.decode(reply.header("date", NOW)).await.unwrap_err().retry_after().as_ref().map(Duration::as_secs_f64)
}

#[tokio::test]
async fn a_wait_is_read_from_the_words_of_an_error() {
    for (message, seconds) in [
        ("Please try again in 1.5s. Visit the site.", Some(1.5)),
        ("Please try again in 250ms.", Some(0.25)),
        ("Try again in 2h7m30.5s. Need more?", Some(7650.5)),
        ("Please retry after 86400 seconds.", Some(86_400.0)),
        ("Please wait 1 minute and 5 seconds before retrying.", Some(65.0)),
        ("Your quota will reset after 1 day, 2 hours.", Some(93_600.0)),
        ("Slow down (retry in ~5 min)", Some(300.0)),
        ("It resets at 2027-01-15T09:00:00Z.", Some(3600.0)),
        ("You will regain access on 2027-01-16 at 00:00 UTC.", Some(57_600.0)),
        ("At most 3 requests in 60 seconds. Try again later.", None),
        ("Try again at 14:30:00.", None),
        ("Retry 3 of 5 failed. Try again in -5s or wait 99999999999999999999 days", None),
    ] {
        assert_eq!(wait_in(Reply::status(429, said(message))).await, seconds, "{message}");
        assert_eq!(wait_in(Reply::status(503, message)).await, seconds, "{message}");
    }
    for protocol in PROTOCOLS {
        let frame =
            protocol.frame(json!({"error": {"code": "rate_limit_exceeded", "message": "Try again in 11 seconds."}}));
        let error = protocol.decode(Reply::ok(frame)).await.unwrap_err();
        assert_eq!((error.kind(), error.retry_after()), (RateLimited, Some(Duration::from_secs(11))));
    }
}

#[tokio::test]
async fn a_wait_is_read_from_the_fields_of_an_error() {
    for (body, seconds) in [
        (json!({"error": {"resets_in_seconds": 9000, "message": "Try again in 1s."}}), Some(9000.0)),
        (json!({"error": {"resets_at": 1_800_000_060}}), Some(60.0)),
        (json!({"error": {"retry_after_ms": 500}}), Some(0.5)),
        (json!({"error": "Too fast", "retry_after": "7"}), Some(7.0)),
        (json!({"error": {"details": [{}, {"retryDelay": "34s"}]}}), Some(34.0)),
        (json!({"error": {"metadata": {"headers": {"X-RateLimit-Reset": "1800000090000"}}}}), Some(90.0)),
        (json!({"error": {"retry_after": -1, "resets_at": 1e300}}), None),
    ] {
        assert_eq!(wait_in(Reply::status(429, &body)).await, seconds, "{body}");
    }
}

#[tokio::test]
async fn of_the_headers_about_limits_only_those_of_a_limit_that_is_used_up_count() {
    let cases: [(u16, &[_], _); 7] = [
        (429, &[("x-ratelimit-remaining-tokens", "0"), ("x-ratelimit-reset-tokens", "6m0s")], Some(360.0)),
        (429, &[("x-ratelimit-remaining-requests", "9"), ("x-ratelimit-reset-requests", "23h")], None),
        (
            429,
            &[
                ("anthropic-ratelimit-tokens-remaining", "0"),
                ("anthropic-ratelimit-tokens-reset", "2027-01-15T08:00:30Z"),
            ],
            Some(30.0),
        ),
        (429, &[("anthropic-ratelimit-unified-7d-reset", "1800500000")], None),
        (429, &[("x-ratelimit-reset", "1800000045")], Some(45.0)),
        (429, &[("x-ratelimit-reset", "45"), ("retry-after", "2")], Some(2.0)),
        (500, &[("x-ratelimit-reset", "45")], None),
    ];
    for (status, headers, seconds) in cases {
        let reply = headers.iter().fold(Reply::status(status, ""), |reply, (name, value)| reply.header(name, value));
        assert_eq!(wait_in(reply).await, seconds, "{headers:?}");
    }
}

#[tokio::test]
async fn a_spending_cap_is_no_rate_limit() {
    let tier = json!({"error": {"type": "rate_limit_error", "message": "No.", "details": {"error_code": "enforced_spend_limit_reached"}}});
    let codes = ["project_spend_limit_exceeded", "organization_usage_limit_exceeded", "credit_balance_exhausted"];
    let words = [
        "Your project has exceeded its monthly spending cap.",
        "The team has reached its monthly spending limit.",
        "You have reached your specified API usage limits.",
        "Your prepayment credits are depleted.",
    ];
    for body in codes.map(coded).into_iter().chain(words.map(said)).chain([tier]) {
        assert_kind(Unauthorized, [(429, body.clone()), (400, body.clone()), (200, body)]).await;
    }
    assert_kind(RateLimited, [429, 200].map(|status| (status, coded("usage_limit_reached")))).await;
}

#[tokio::test]
async fn a_failed_response_is_retried_only_if_its_code_does_not_blame_the_request() {
    let forbidden =
        "bio_policy cyber_policy misalignment_policy_violation image_content_policy_violation data_residency_mismatch";
    let invalid = "invalid_prompt invalid_image invalid_base64_image image_parse_error image_too_small image_file_too_large \
                   unsupported_image_media_type empty_image_file failed_to_download_image image_file_not_found";
    for (codes, kind, outlook) in [
        (forbidden, Invalid, Outlook::Forbidden),
        (invalid, Invalid, Outlook::Unknown),
        ("server_error vector_store_timeout something_new", Unavailable, Outlook::Unknown),
        ("server_is_overloaded", Unavailable, Outlook::Passing),
        ("rate_limit_exceeded slow_down", RateLimited, Outlook::Unknown),
    ] {
        for code in codes.split_whitespace() {
            let failed = json!({"type": "response.failed", "response": coded(code)});
            for event in [failed, json!({"type": "error", "code": code, "message": "Sorry."})] {
                let error = Responses.decode(Reply::ok(Responses.frame(event))).await.unwrap_err();
                assert_eq!((error.kind(), error.outlook()), (kind, outlook), "{code}");
            }
        }
    }
}

#[tokio::test]
async fn only_a_server_that_announces_its_outage_is_known_to_be_there() {
    for (status, outlook) in
        [(503, Outlook::Passing), (529, Outlook::Passing), (500, Outlook::Unknown), (502, Outlook::Unknown)]
    {
        assert_eq!(Chat.decode(Reply::status(status, "")).await.unwrap_err().outlook(), outlook);
    }
}

#[tokio::test]
async fn a_reply_that_the_server_gives_up_is_billed_and_so_is_not_waited_out() {
    let mock =
        Mock::always(Reply::ok(Gemini.frame(json!({"candidates": [{"finishReason": "MALFORMED_FUNCTION_CALL"}]}))))
            .await;
    let mut limits = buffaly_core::Limits::default();
    limits.retry_delay = Duration::ZERO;
    let profile = Profile::new("p").model("gemini:m").context_tokens(8000).limits(limits);
    let runtime =
        Runtime::builder(MemoryStore::new()).provider(Gemini.at(&mock.url)).profile(profile).start().await.unwrap();
    let session = runtime.session("s", "p").await.unwrap();
    assert_eq!(session.send("Work.").await.unwrap_err().kind(), Unavailable);
    let status = session.status().await.unwrap();
    assert!(status.retry.is_none() && status.spent.tokens > 0);
}
