//! The built command, run in scratch folders against a scripted server on loopback.

#![allow(clippy::unwrap_used, clippy::expect_used, clippy::panic, reason = "a test fails by panicking")]

mod action_critic;
mod actions;
#[cfg(unix)]
mod approvals;
mod bad_input;
mod binding;
#[cfg(unix)]
mod chat;
mod children;
mod companions;
mod conversation;
mod critics;
mod data;
mod desk;
mod evaluate;
mod format_1;
mod grammar;
mod import;
mod json;
mod layers;
#[cfg(unix)]
mod mcp;
mod models;
mod outages;
mod output;
#[cfg(unix)]
mod processes;
mod project;
mod prompt;
mod replay;
#[cfg(target_os = "linux")]
mod sandbox;
mod search;
#[cfg(unix)]
mod serve;
mod settings;
#[cfg(unix)]
mod terminal;
mod timers;
