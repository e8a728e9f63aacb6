//! The workspace tools, driven as a model drives them.
#![allow(clippy::unwrap_used, clippy::expect_used, clippy::panic, reason = "a test fails by panicking")]

#[cfg(unix)]
mod allow;
#[cfg(unix)]
mod background;
#[cfg(unix)]
mod command;
#[cfg(unix)]
mod confinement;
mod diffs;
mod edit;
mod faithful;
mod fixture;
#[cfg(unix)]
mod git;
mod hints;
mod inspect;
#[cfg(feature = "logs")]
mod logs;
#[cfg(feature = "mcp")]
mod mcp;
mod patch;
#[cfg(unix)]
mod protection;
mod read;
#[cfg(target_os = "linux")]
mod sandbox;
mod search;
mod sensitive;
mod workspace;
mod write;
