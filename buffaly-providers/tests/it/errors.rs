//! How a server's failures are classified and described.

use std::time::Duration;

use buffaly_core::ErrorKind::{
    self, ContextOverflow, Invalid, NotFound, OpaqueRefused, RateLimited, Timeout, Unauthorized, Unavailable,
};
use serde_json::{Value, json};

use crate::mock::{Ending, Reply};
use crate::support::PROTOCOLS;
use crate::support::Protocol::Chat;

pub(crate) fn said(message: &str) -> Value {
    json!({"error": {"message": message}})
}

pub(crate) fn coded(code: &str) -> Value {
    json!({"error": {"message": "Sorry.", "code": code}})
}

pub(crate) async fn assert_kind(kind: ErrorKind, cases: impl IntoIterator<Item = (u16, Value)>) {
    for (status, body) in cases {
        for protocol in PROTOCOLS {
            let error = protocol.decode(Reply::status(status, &body)).await.unwrap_err();
            assert_eq!(error.kind(), kind, "{error}");
        }
    }
}

#[tokio::test]
async fn bad_keys_and_empty_accounts_are_unauthorized() {
    let cases = [
        (401, json!({"detail": "Who are you?"})),
        (403, said("Forbidden")),
        (400, json!([said("API key not valid.")])),
        (402, said("Pay up.")),
        (429, coded("insufficient_quota")),
        (400, said("Your credit balance is too low.")),
    ];
    assert_kind(Unauthorized, cases).await;
}

#[tokio::test]
async fn a_missing_model_is_not_found_but_a_missing_route_is_a_bad_address() {
    let cases = [
        (404, json!({"error": "model 'm' not found"})),
        (400, coded("model_not_found")),
        (400, said("Invalid model: m")),
    ];
    assert_kind(NotFound, cases).await;
    assert_kind(Invalid, [(404, json!("404 page not found")), (405, json!({}))]).await;
}

#[tokio::test]
async fn outages_are_transient_unless_asking_again_cannot_help() {
    let passing = [500, 502, 503, 529].map(|status| (status, said("model runner: context deadline exceeded")));
    assert_kind(Unavailable, passing).await;
    assert_kind(Timeout, [(408, said("")), (504, json!("<html>"))]).await;
    let lasting = ["tools param requires --jinja flag", "model requires more system memory than is available"];
    assert_kind(Invalid, lasting.map(|message| (500, said(message)))).await;
}

#[tokio::test]
async fn overflow_is_recognised_in_its_many_spellings() {
    let messages = [
        "prompt is too long: 210000 tokens > 200000 maximum",
        "Input is too long for requested model.",
        "This model's maximum context length is 8192 tokens. You requested 9000 (8000 in the messages, 1000 in the completion).",
        "'max_tokens' is too large: 1000. This model's maximum context length is 8192 tokens and you sent 8000 input tokens",
        "input length and max_tokens exceed context limit: 198000 + 8000 > 200000",
        "Your input exceeds the context window of this model.",
        "the request exceeds the available context size",
        "the input length exceeds the context length",
        "The input token count (1200000) exceeds the maximum number of tokens allowed (1048576).",
        "The number of tokens to keep from the initial prompt is greater than the context length",
        "Request body size exceeds 4194304 bytes",
    ];
    assert_kind(ContextOverflow, messages.map(|message| (400, said(message)))).await;
    let wrapped = json!({"error": {"message": "Provider returned error", "metadata": {"raw": "prompt is too long"}}});
    let others = [
        (400, coded("context_length_exceeded")),
        (400, wrapped),
        (413, json!("<html>")),
        (500, said("Context size has been exceeded.")),
    ];
    assert_kind(ContextOverflow, others).await;
}

#[tokio::test]
async fn limits_on_bytes_and_attachments_are_overflow_but_name_no_window() {
    for message in [
        "Request payload size exceeds the limit: 20971520 bytes.",
        "Request entity too large",
        "messages.3.content.0.image.source.base64: image exceeds 5 MB maximum: 6000000 bytes > 5242880 bytes",
        "At least one of the image dimensions exceed max allowed size for many-image requests: 2000 pixels",
        "Too many images in request: 51, maximum allowed: 50",
        "At most 1 image(s) may be provided in one request.",
        "Too much media: 0 document pages + 101 images > 100",
        "A maximum of 100 PDF pages may be provided.",
    ] {
        for protocol in PROTOCOLS {
            let error = protocol.decode(Reply::status(400, said(message))).await.unwrap_err();
            assert_eq!((error.kind(), error.window()), (ContextOverflow, None), "{error}");
        }
    }
    assert_kind(Invalid, ["Could not process image", "image input is not supported"].map(|text| (400, said(text))))
        .await;
}

#[tokio::test]
async fn an_overflow_gives_the_window_that_it_names() {
    for (body, window) in [
        (said("prompt is too long: 210000 tokens > 200000 maximum"), Some(200_000)),
        (
            said("input length and `max_tokens` exceed context limit: 198000 + 8000 > 200000, decrease it"),
            Some(200_000),
        ),
        (said("This model's maximum context length is 8,192 tokens. Your messages have 9000."), Some(8192)),
        (
            said("The input token count (1200000) exceeds the maximum number of tokens allowed (1048576)."),
            Some(1_048_576),
        ),
        (said("Input tokens exceed the configured limit of 272000 tokens."), Some(272_000)),
        (said("Prompt contains 40000 tokens, too large for model with 32768 maximum context length"), Some(32_768)),
        (json!({"error": {"message": "No.", "type": "exceed_context_size_error", "n_ctx": 4096}}), Some(4096)),
        (said("Your input exceeds the context window of this model."), None),
    ] {
        let error = Chat.decode(Reply::status(400, body)).await.unwrap_err();
        assert_eq!((error.kind(), error.window()), (ContextOverflow, window), "{error}");
    }
}

#[tokio::test]
async fn rejected_signatures_and_encrypted_items_are_told_apart_from_other_refusals() {
    let messages = [
        "messages.1.content.0: Invalid `signature` in `thinking` block",
        "messages.1.content.0: Invalid `data` in `redacted_thinking` block",
        "`thinking` or `redacted_thinking` blocks in the latest assistant message cannot be modified.",
        "Corrupted thought signature.",
        "Function call is missing a thought_signature in functionCall parts.",
        "Item 'rs_1' of type 'reasoning' was provided without its required following item.",
        "The encrypted content gAAA could not be verified.",
    ];
    assert_kind(OpaqueRefused, messages.map(|message| (400, said(message)))).await;
    assert_kind(OpaqueRefused, [(400, coded("invalid_encrypted_content"))]).await;
    let others = ["Encrypted content is not supported with this model.", "thinking.budget_tokens: too small"];
    assert_kind(Invalid, others.map(|message| (400, said(message)))).await;
}

#[tokio::test]
async fn output_caps_and_token_rates_are_not_overflow() {
    let messages = [
        "max_tokens is too large: 90000. This model supports at most 16384 completion tokens.",
        "max_tokens: 90000 > 64000, which is the maximum allowed number of output tokens",
        "max_completion_tokens must not exceed the context window",
        "This model's maximum context length is 8192 tokens. You requested 9010 (10 in the messages, 9000 in the completion).",
        "Invalid 'tools[0].function.name': string too long.",
    ];
    assert_kind(Invalid, messages.map(|message| (400, said(message)))).await;
    let echo = json!({"detail": [{"msg": "Extra inputs are not permitted", "input": "my prompt is too long"}]});
    assert_kind(Invalid, [(422, echo)]).await;
    let rates = [
        (429, said("This would exceed your limit of 30000 input tokens a minute.")),
        (429, said("Too fast on tokens per minute (TPM): Limit 6000, Used 5000, Requested 4000")),
        (400, said("ThrottlingException: too many input tokens")),
    ];
    assert_kind(RateLimited, rates).await;
}

#[tokio::test]
async fn an_error_inside_a_stream_is_classified_and_is_never_a_reply() {
    let errors = [
        (json!({"error": "the runner stopped"}), Unavailable),
        (json!({"error": {"message": "Oops", "type": "server_error"}}), Unavailable),
        (json!({"error": {"message": "Slow down", "code": 429}}), RateLimited),
        (json!({"error": {"message": "No", "code": "401"}}), Unauthorized),
        (json!({"error": {"message": "No", "type": "invalid_request_error"}}), Invalid),
        (coded("context_length_exceeded"), ContextOverflow),
    ];
    for protocol in PROTOCOLS {
        for (body, kind) in &errors {
            let stream = protocol.text("a") + &protocol.frame(body.clone()) + &protocol.end("stop");
            for reply in [Reply::ok(stream), Reply::ok(format!("{body:#}"))] {
                assert_eq!(protocol.decode(reply).await.unwrap_err().kind(), *kind, "for {body}");
            }
        }
    }
}

#[tokio::test]
async fn every_form_of_error_event_is_noticed() {
    for (event, kind) in [
        ("event: error\ndata: too many requests\n\n", RateLimited),
        ("error: {\"code\":400,\"message\":\"no\"}\n\n", Invalid),
        ("{\"error\":{\"code\":429}}\n", RateLimited),
        ("data: {\"object\":\"error\",\"message\":\"no\",\"code\":400}\n\n", Invalid),
        ("data: {\"choices\":[{\"error\":{\"code\":429},\"finish_reason\":\"error\"}]}\n\n", RateLimited),
        ("data: {\"choices\":[{\"finish_reason\":\"error\"}]}\n\n", Unavailable),
    ] {
        let error = Chat.decode(Reply::ok(Chat.text("a") + event + "data: [DONE]\n\n")).await.unwrap_err();
        assert_eq!(error.kind(), kind, "for {event:?}");
    }
}

#[tokio::test]
async fn a_retry_delay_may_be_seconds_milliseconds_or_a_date() {
    let (now, later) = ("Tue, 15 Nov 1994 08:12:31 GMT", "Tue, 15 Nov 1994 08:13:01 GMT");
    let cases: [(&[_], _); 8] = [
        (&[("retry-after", "7")], Some(7000)),
        (&[("retry-after", "0.5")], Some(500)),
        (&[("retry-after", "7"), ("retry-after-ms", "250")], Some(250)),
        (&[("retry-after", later), ("date", now)], Some(30_000)),
        (&[("retry-after", now)], Some(0)),
        (&[("retry-after", "-1"), ("retry-after-ms", "NaN")], None),
        (&[("retry-after", "1e99")], None),
        (&[], None),
    ];
    for (headers, milliseconds) in cases {
        let reply = headers.iter().fold(Reply::status(429, ""), |reply, (name, value)| reply.header(name, value));
        let error = Chat.decode(reply).await.unwrap_err();
        assert_eq!(error.retry_after(), milliseconds.map(Duration::from_millis), "for {headers:?}");
    }
}

#[tokio::test]
async fn a_message_is_one_short_line_even_if_the_body_is_endless() {
    let reply = Reply::status(502, "bad\ngateway \u{1b}[2J".repeat(10_000)).then(Ending::Silence);
    let message = Chat.decode(reply).await.unwrap_err().to_string();
    assert!(message.starts_with("openai-chat:m: the server at http://127.0.0.1:"), "{message}");
    assert!(message.contains("(HTTP 502): bad gateway"), "{message}");
    assert!(message.len() < 1000 && !message.contains(char::is_control), "{message}");
}
