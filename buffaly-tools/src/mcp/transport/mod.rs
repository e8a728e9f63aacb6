//! The two ways to reach a server.

mod environment;
mod events;
mod exchange;
mod frame;
pub(super) mod http;
mod mend;
pub(super) mod pipes;
pub(super) mod process;
mod stderr;
pub(super) mod wire;
