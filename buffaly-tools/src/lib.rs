//! Workspace file and command tools for Buffaly agents.
//!
//! A [`Workspace`] is a folder. It gives an agent six file tools that cannot leave that folder, and
//! a tool that runs shell commands in it.
//!
//! ```
//! use buffaly_core::tool::Tool;
//! use buffaly_tools::Workspace;
//!
//! let workspace = Workspace::open(".")?.protect(".env").hide_variable("DATABASE_URL");
//!
//! let everything = workspace.tools();
//! let read_only = [workspace.read_file(), workspace.list_files(), workspace.grep()];
//!
//! assert_eq!(everything.len(), 9);
//! assert!(read_only.iter().all(|tool| !tool.spec().needs_approval));
//! # Ok::<(), buffaly_core::Error>(())
//! ```
//!
//! **A command can do whatever the host's user can,** and so needs approval, unless the workspace has a [`Sandbox`].
//!
//! For recovery, a workspace is also an [`Inspector`](buffaly_core::Inspector) of a target's files and
//! their git history. `SessionLogs` (feature `logs`) keeps each session's `tracing` output, and
//! `mcp` (feature `mcp`) brings in the tools of Model Context Protocol servers.
//!
//! The crate is written for Linux, macOS and Windows, but has been built and run only on Linux.

#![cfg_attr(docsrs, feature(doc_cfg))]

mod allow;
mod command;
mod confine;
mod examples;
mod files;
mod guards;
mod inspect;
mod line;
#[cfg(feature = "logs")]
mod logs;
#[cfg(feature = "mcp")]
pub mod mcp;
mod process;
mod sandbox;
mod schema;
mod workspace;

pub use allow::AllowList;
pub use command::{Launch, RunRequest, Runner};
pub use guards::Guards;
#[cfg(feature = "logs")]
pub use logs::SessionLogs;
#[cfg(unix)]
pub use process::suspend_commands;
pub use sandbox::Sandbox;
pub use workspace::Workspace;
