//! Tools from Model Context Protocol servers, over stdio or streamable HTTP.
//!
//! An [`McpServer`] says how to reach a server. Starting it gives an [`Mcp`], which is a profile's source of
//! tools. Turns go on without a server that is down, and take it up when it returns.
//!
//! ```no_run
//! use buffaly_core::{Profile, Rules};
//! use buffaly_tools::mcp::McpServer;
//!
//! # async fn example() -> buffaly_core::Result<()> {
//! let demo = McpServer::stdio("demo", "npx").args(["-y", "@modelcontextprotocol/server-everything"]).start();
//!
//! // Each call waits for approval unless a policy approves it.
//! let profile = Profile::new("ops").tool_source(demo.clone()).policy(Rules::new().approve("demo__echo"));
//!
//! demo.close().await;
//! # Ok(())
//! # }
//! ```
//!
//! [`McpConfig`] reads servers from a host's own settings, or from the `mcpServers` JSON of other
//! applications.

mod channel;
mod client;
mod config;
mod connection;
mod failure;
mod flight;
mod grant;
mod handler;
mod handshake;
mod listing;
mod notice;
#[cfg(feature = "mcp-oauth")]
mod oauth;
mod question;
mod secrets;
mod server;
mod tool;
mod transport;

pub use client::Mcp;
pub use config::McpConfig;
pub use notice::McpNotice;
#[cfg(feature = "mcp-oauth")]
pub use oauth::{OAuthClient, SignIn, TokenFolder, TokenKey, TokenStore};
pub use server::McpServer;
pub use tool::McpTool;

/// No code that holds one of these locks leaves its value half changed.
fn lock<T>(mutex: &std::sync::Mutex<T>) -> std::sync::MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(std::sync::PoisonError::into_inner)
}
