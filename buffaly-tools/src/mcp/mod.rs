//! Tools from Model Context Protocol servers, over stdio or streamable HTTP.
//!
//! An [`McpServer`] says how to reach a server. Connecting gives an [`Mcp`], whose tools join a
//! profile like any others. Every session then uses that one connection.
//!
//! ```no_run
//! use buffaly_core::{Profile, Rules};
//! use buffaly_tools::mcp::McpServer;
//!
//! # async fn example() -> buffaly_core::Result<()> {
//! let demo = McpServer::stdio("demo", "npx").args(["-y", "@modelcontextprotocol/server-everything"]).connect().await?;
//!
//! // Each call waits for approval unless a policy approves it.
//! let profile = Profile::new("ops").tools(demo.tools()).policy(Rules::new().approve("demo__echo"));
//!
//! demo.close().await;
//! # Ok(())
//! # }
//! ```
//!
//! [`McpConfig`] reads servers from a host's own settings, or from the `mcpServers` JSON of other
//! applications.

mod client;
mod config;
mod connection;
mod failure;
mod secrets;
mod server;
mod tool;
mod transport;

pub use client::Mcp;
pub use config::McpConfig;
pub use server::McpServer;
pub use tool::McpTool;
