//! The router, through requests, with a scripted model. `scripts/chat-clients` drives it with the protocols' own clients.

#![allow(clippy::unwrap_used, clippy::expect_used, clippy::panic, reason = "a test fails by panicking")]

mod bounds;
mod isolation;
mod permissions;
mod plain;
mod protocols;
mod site;
