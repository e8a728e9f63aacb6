//! The two ways to reach a server.

mod environment;
mod exchange;
pub(super) mod http;
pub(super) mod process;
mod stderr;
