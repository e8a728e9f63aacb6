#![allow(missing_docs, clippy::unwrap_used, clippy::expect_used, clippy::panic, reason = "tests")]

mod activity;
mod embedders;
mod embedding;
mod histories;
mod indexing;
mod postgres;
mod ranking;
mod reach;
mod recall;
mod servers;
mod sqlite;
mod support;
mod tools;
