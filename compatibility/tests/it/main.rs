//! What each release stored, and the part of the API that the listings lack.

#![allow(clippy::unwrap_used, clippy::expect_used, clippy::panic, reason = "a test fails by panicking")]

mod host;
mod methods;
mod postgres;
mod sample;
mod spellings;
mod sqlserver;
mod stored;
mod writer;
