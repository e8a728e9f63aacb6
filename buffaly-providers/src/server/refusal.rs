//! What a server says when it fails, and which kind of failure that is.
//!
//! Compatible servers agree on little here, so words count as much as the status.

use std::time::Duration;

use buffaly_core::{ErrorKind, Outlook};
use http::header::HeaderMap;
use serde_json::Value;

use super::overflow::Allowance;
use super::wait::Waits;
use super::{Fault, overflow};

const NO_CREDIT: &[&str] = &[
    "insufficient_quota",
    "insufficient balance",
    "insufficient credit",
    "credit balance",
    "credit_balance",
    "credits are depleted",
    "billing_hard_limit",
    "billing_error",
    "usage_not_included",
];
/// Limits on money, which someone has set and only a person should lift. Most come with the status of a rate limit.
const SPENDING_CAP: &[&str] = &[
    "spend_limit",
    "spend limit",
    "spending limit",
    "spending cap",
    "api usage limits",
    "organization_usage_limit",
    "key limit exceeded",
    "budget_exceeded",
    "blocked_api_access",
];
/// Parts of the codes by which a service's policy forbids a request.
const FORBIDDEN: &[&str] = &["_policy", "content_filter", "moderation_blocked", "data_residency"];
/// Parts of the codes that blame the request. Inside a stream there is no status to say so.
const BAD_REQUEST: &[&str] =
    &["invalid_", "unsupported_", "image_", "_image", "badrequest", "bad_request", "not_found"];
const BAD_KEY: &[&str] = &[
    "invalid_api_key",
    "invalid api key",
    "incorrect api key",
    "valid api key",
    "api key not valid",
    "authentication_error",
    "permission_error",
    "unauthenticated",
];
const RATE_LIMIT: &[&str] = &[
    "rate limit",
    "rate_limit",
    "ratelimit",
    "tokens per min",
    "too many requests",
    "resource_exhausted",
    "throttl",
    "usage_limit_reached",
    "slow_down",
];
const NO_MODEL: &[&str] = &[
    "model_not_found",
    "model not found",
    "invalid_model",
    "invalid model",
    "unknown model",
    "no such model",
    "not a valid model",
    "model not exist",
    "supported api model names",
    "model identifier is invalid",
    "deploymentnotfound",
];
/// Refusals of signed or encrypted content, and of items that belong with it.
const OPAQUE: &[&str] = &[
    "invalid_encrypted_content",
    "the encrypted content",
    "decrypt the provided",
    "`signature` in `thinking`",
    "signature in thinking",
    "thinking.signature",
    "`data` in `redacted_thinking`",
    "`redacted_thinking` blocks",
    "expected `thinking` or `redacted_thinking`",
    "thought signature",
    "thought_signature",
    "thoughtsignature",
    "without its required following item",
    "without its required 'reasoning' item",
    "items are not persisted",
    "web_search_tool_result",
    "web_search_call",
    "encrypted_index",
    "`encrypted_content`",
];
/// Failures that come with status 500 although asking again cannot help.
const LASTING: &[&str] = &["requires --jinja", "does not support tools"];

/// A failure that the server reported, by status or inside a stream.
pub(crate) struct Refusal {
    /// The HTTP status, or for a failure inside a stream the one that its body names.
    pub(super) status: Option<u16>,
    pub(super) message: String,
    /// Its codes and types, which may be more exact than the message.
    codes: String,
    pub(super) retry_after: Option<Duration>,
    /// The window, if the error has a field for it.
    window: Option<u32>,
}

/// Why a server refused. It is finer than [`ErrorKind`], so that the advice can be exact.
#[derive(Clone, Copy)]
pub(super) enum Cause {
    BadKey,
    NoCredit,
    SpendingCap,
    Forbidden,
    RateLimit,
    Overflow,
    Opaque,
    NoMemory,
    NoModel,
    NoRoute,
    Timeout,
    /// An outage that the server itself announces.
    Overloaded,
    Outage,
    BadRequest,
}

impl Refusal {
    pub(super) fn of_response(status: u16, headers: &HeaderMap, body: &[u8]) -> Self {
        let waits = Waits::new(headers);
        let parsed = Self::parse(body, &waits);
        let reset = || waits.in_reset_headers().filter(|_| status == 429);
        Self {
            status: Some(status),
            retry_after: waits.in_retry_header().or(parsed.retry_after).or_else(reset),
            ..parsed
        }
    }

    /// A failure in a frame of a response whose status was 200.
    pub(crate) fn in_stream(data: &[u8]) -> Fault {
        Fault::Refused(Self::parse(data, &Waits::new(&HeaderMap::new())))
    }

    fn parse(body: &[u8], waits: &Waits<'_>) -> Self {
        let plain = || String::from_utf8_lossy(body).into_owned();
        let Ok(json) = serde_json::from_slice::<Value>(body) else {
            let message = plain();
            return Self {
                status: None,
                retry_after: waits.in_message(&message),
                message,
                codes: String::new(),
                window: None,
            };
        };
        // Gemini wraps its error in an array.
        let outer = json.get(0).unwrap_or(&json);
        let error = outer.get("error").filter(|error| !error.is_null()).unwrap_or(outer);
        let mut message = describe(error).unwrap_or_else(plain);
        // OpenRouter keeps the words of the service behind it apart from its own.
        if let Some(upstream) = error.pointer("/metadata/raw").and_then(Value::as_str) {
            message = format!("{message}: {upstream}");
        }
        let labels =
            || ["code", "type", "status", "status_code"].into_iter().flat_map(|key| [&error[key], &outer[key]]);
        let number = |label: &Value| label.as_u64().or_else(|| label.as_str()?.parse().ok())?.try_into().ok();
        Self {
            status: labels().filter_map(number).find(|status| (400..600).contains(status)),
            codes: labels()
                .chain([&error["details"]["error_code"]])
                .filter_map(Value::as_str)
                .collect::<Vec<_>>()
                .join(" "),
            retry_after: waits
                .in_fields(error)
                .or_else(|| waits.in_fields(outer))
                .or_else(|| waits.in_message(&message)),
            message,
            window: error["n_ctx"].as_u64().and_then(|tokens| tokens.try_into().ok()),
        }
    }

    /// The window that a refusal of an oversized request names.
    pub(super) fn window(&self) -> Option<u32> {
        self.window.or_else(|| overflow::window_named_by(&self.message.to_lowercase())).filter(|tokens| *tokens > 0)
    }

    pub(super) fn cause(&self) -> Cause {
        let text = format!("{} {}", self.message, self.codes).to_lowercase();
        let says = |phrases: &[&str]| phrases.iter().any(|phrase| text.contains(phrase));
        let codes = self.codes.to_lowercase();
        let is_coded = |parts: &[&str]| parts.iter().any(|part| codes.contains(part));
        let is = |status| self.status == Some(status);
        let lacks_model = text.contains("model") && (is(404) || says(&["not found", "does not exist"]));
        let exceeded = overflow::allowance_exceeded_in(&text);
        match self.status {
            _ if is(402) || says(NO_CREDIT) => Cause::NoCredit,
            _ if says(SPENDING_CAP) => Cause::SpendingCap,
            Some(401) => Cause::BadKey,
            _ if is_coded(FORBIDDEN) || is_coded(&["invalid_prompt"]) && says(&["policy"]) => Cause::Forbidden,
            // No wait makes room for a request that is larger than the whole allowance.
            _ if matches!(exceeded, Some(Allowance::Nothing)) => Cause::NoCredit,
            _ if matches!(exceeded, Some(Allowance::Output)) => Cause::BadRequest,
            _ if exceeded.is_some() => Cause::Overflow,
            // Before overflow: a limit of tokens a minute is worded much like one.
            _ if is(429) || says(RATE_LIMIT) => Cause::RateLimit,
            _ if says(OPAQUE) => Cause::Opaque,
            _ if is(413) || overflow::is_described_by(&text) => Cause::Overflow,
            _ if text.contains("requires more system memory") => Cause::NoMemory,
            _ if says(LASTING) => Cause::BadRequest,
            Some(408 | 504) => Cause::Timeout,
            Some(503 | 529) => Cause::Overloaded,
            None | Some(500..) if says(&["overloaded"]) => Cause::Overloaded,
            Some(409 | 425 | 500 | 502..) => Cause::Outage,
            _ if says(NO_MODEL) || lacks_model => Cause::NoModel,
            _ if is(403) || is(407) || says(BAD_KEY) => Cause::BadKey,
            Some(404 | 405) => Cause::NoRoute,
            None if !is_coded(BAD_REQUEST) && !says(&["invalid_request", "invalid_argument", "badrequest"]) => {
                Cause::Outage
            }
            _ => Cause::BadRequest,
        }
    }
}

impl Cause {
    pub(super) fn kind(self) -> ErrorKind {
        match self {
            Self::BadKey | Self::NoCredit | Self::SpendingCap => ErrorKind::Unauthorized,
            Self::RateLimit => ErrorKind::RateLimited,
            Self::Overflow => ErrorKind::ContextOverflow,
            Self::Opaque => ErrorKind::OpaqueRefused,
            Self::NoModel => ErrorKind::NotFound,
            Self::Timeout => ErrorKind::Timeout,
            Self::Overloaded | Self::Outage => ErrorKind::Unavailable,
            Self::NoMemory | Self::NoRoute | Self::Forbidden | Self::BadRequest => ErrorKind::Invalid,
        }
    }

    pub(super) fn outlook(self) -> Outlook {
        match self {
            Self::Overloaded => Outlook::Passing,
            Self::Forbidden => Outlook::Forbidden,
            _ => Outlook::Unknown,
        }
    }
}

/// The words of an error. Validators also echo the request, which must not be mistaken for them.
fn describe(error: &Value) -> Option<String> {
    match error {
        Value::String(text) => Some(text.clone()),
        Value::Array(errors) => errors.iter().filter_map(describe).reduce(|all, next| format!("{all}; {next}")),
        Value::Object(fields) => {
            let words = ["message", "detail", "msg"].into_iter().find_map(|key| describe(fields.get(key)?))?;
            Some(match fields.get("loc") {
                Some(place) => format!("{words} at {place}"),
                None => words,
            })
        }
        _ => None,
    }
}
