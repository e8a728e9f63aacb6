//! The providers, through their public API, against servers on loopback.

#![allow(clippy::unwrap_used, clippy::expect_used, clippy::panic, reason = "a test fails by panicking")]

mod anthropic;
mod attachments;
mod caches;
mod calls;
mod catalogue;
#[cfg(all(feature = "azure", feature = "bedrock", feature = "vertex"))]
mod clouds;
mod compaction;
mod connections;
mod endless;
mod environment;
mod errors;
mod gemini;
mod histories;
mod limits;
#[cfg(feature = "local")]
mod local;
mod mock;
mod ollama;
mod openai;
mod options;
mod presets;
mod reasoning;
mod recorded;
mod requests;
mod schemas;
mod sessions;
mod streams;
mod strict;
mod support;
mod templates;
mod transport;
mod web_search;
