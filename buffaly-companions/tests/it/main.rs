//! The watcher and the critics through the public API, with scripted models on paused time.

#![allow(clippy::unwrap_used, clippy::panic, reason = "a test fails by panicking")]

mod action;
mod code_review;
mod desk;
mod digest;
mod evaluation;
mod facts;
mod figures;
mod guidance;
mod memory;
mod office;
mod questions;
mod retention;
mod rules;
mod surface;
