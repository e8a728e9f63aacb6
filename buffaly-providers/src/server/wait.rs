//! How long a server that refuses a request asks us to wait, wherever it says so.

use std::time::{Duration, SystemTime};

use buffaly_core::Timestamp;
use http::header::HeaderMap;
use jiff::{Span, SpanRelativeTo};
use serde_json::Value;

/// Headers that say when to ask again, and how many of their unit make a second.
const RETRY_HEADERS: [(&str, f64); 3] =
    [("retry-after-ms", 1000.0), ("x-ms-retry-after-ms", 1000.0), ("retry-after", 1.0)];
/// Headers about whichever limit has been reached. Any other is about one limit, which may have room.
const RESET_HEADERS: [&str; 3] = ["x-ratelimit-reset", "ratelimit-reset", "anthropic-ratelimit-unified-reset"];
const FIELDS: [(&str, f64); 7] = [
    ("retry_after_ms", 1000.0),
    ("retry_after_seconds", 1.0),
    ("retry_after", 1.0),
    ("retryAfter", 1.0),
    ("retryDelay", 1.0),
    ("resets_in_seconds", 1.0),
    ("resets_at", 1.0),
];
/// A message names a wait after one of these, and perhaps after a few of [`FILLERS`].
const CUES: [&str; 7] = ["again", "retry", "reset", "resets", "wait", "available", "access"];
const FILLERS: [&str; 7] = ["in", "after", "at", "on", "for", "about", "approximately"];
/// The most words that one wait takes, as in `1 hour, 2 minutes, 3 seconds`.
const MOST_WORDS: usize = 6;
/// A larger number of seconds is a time since 1970, and one a thousand times as large is that in milliseconds.
const EPOCH_SECONDS: f64 = 1e9;

/// Reads waits. A time is on the server's clock, which ours may not match.
pub(super) struct Waits<'a> {
    headers: &'a HeaderMap,
    now: SystemTime,
}

impl<'a> Waits<'a> {
    pub(super) fn new(headers: &'a HeaderMap) -> Self {
        let date = header(headers, "date").and_then(|date| httpdate::parse_http_date(date).ok());
        Self { headers, now: date.unwrap_or_else(SystemTime::now) }
    }

    pub(super) fn in_retry_header(&self) -> Option<Duration> {
        RETRY_HEADERS.iter().find_map(|(name, per_second)| self.read(header(self.headers, name)?, *per_second))
    }

    /// When the last of the limits that are used up is reset. Servers send these headers with any response.
    pub(super) fn in_reset_headers(&self) -> Option<Duration> {
        let names = self.headers.keys().map(|name| name.as_str());
        let is_used_up = |name: &&str| match header(self.headers, &name.replace("reset", "remaining")) {
            Some(remaining) => remaining == "0",
            None => RESET_HEADERS.contains(name),
        };
        let resets = names.filter(|name| name.contains("ratelimit") && name.contains("reset")).filter(is_used_up);
        resets.filter_map(|name| self.read(header(self.headers, name)?, 1.0)).max()
    }

    /// Gemini has the wait among an error's details, and OpenRouter in its metadata.
    pub(super) fn in_fields(&self, error: &Value) -> Option<Duration> {
        let read = |value: &Value, per_second| match value {
            Value::String(text) => self.read(text, per_second),
            other => self.count(other.as_f64()? / per_second),
        };
        let details = error["details"].as_array().into_iter().flatten();
        let mut places = [error, &error["metadata"], &error["details"]].into_iter().chain(details);
        places
            .find_map(|place| FIELDS.iter().find_map(|(name, per_second)| read(&place[name], *per_second)))
            .or_else(|| read(error.pointer("/metadata/headers/X-RateLimit-Reset")?, 1.0))
    }

    pub(super) fn in_message(&self, message: &str) -> Option<Duration> {
        let message = message.to_lowercase();
        let words: Vec<_> = message.split_whitespace().filter(|word| !FILLERS.contains(word)).collect();
        let cues = words
            .iter()
            .enumerate()
            .filter(|(_, word)| CUES.contains(&word.trim_matches(|c: char| !c.is_alphabetic())));
        cues.map(|(at, _)| &words[at + 1..]).find_map(|rest| {
            (1..=rest.len().min(MOST_WORDS)).rev().find_map(|count| {
                let text = rest[..count].join(" ").replace(" utc", "z").replace(" and ", " ");
                self.spelt(text.trim_matches(|c: char| !c.is_alphanumeric() && c != '-'))
            })
        })
    }

    fn read(&self, text: &str, per_second: f64) -> Option<Duration> {
        match text.parse::<f64>() {
            Ok(number) => self.count(number / per_second),
            Err(_) => httpdate::parse_http_date(text).ok().map(|time| self.until(time)).or_else(|| self.spelt(text)),
        }
    }

    fn count(&self, seconds: f64) -> Option<Duration> {
        let seconds = if seconds >= EPOCH_SECONDS * 1000.0 { seconds / 1000.0 } else { seconds };
        let span = Duration::try_from_secs_f64(seconds).ok()?;
        if seconds < EPOCH_SECONDS { Some(span) } else { Some(self.until(SystemTime::UNIX_EPOCH.checked_add(span)?)) }
    }

    /// A span such as `1m30.5s` or `2 hours`, or a time with its zone.
    fn spelt(&self, text: &str) -> Option<Duration> {
        if let Ok(time) = text.parse::<Timestamp>() {
            return Some(self.until(time.into()));
        }
        // Without a unit, `14:30:00` is a time of day in a zone that we do not know.
        let span: Span = text.parse().ok().filter(|_| !text.contains(':'))?;
        span.to_duration(SpanRelativeTo::days_are_24_hours()).ok()?.try_into().ok()
    }

    fn until(&self, time: SystemTime) -> Duration {
        time.duration_since(self.now).unwrap_or_default()
    }
}

fn header<'a>(headers: &'a HeaderMap, name: &str) -> Option<&'a str> {
    Some(headers.get(name)?.to_str().ok()?.trim())
}
