//! Companions for Buffaly agents, written on the public API of `buffaly-core`.
//!
//! [`Level2`] is a hidden session that reads each completed turn of another. It stays silent, or
//! sends guidance when the work drifts. [`ActionCritic`] learns actions from turns, [`MemoryCritic`] learns
//! the entities of a [`Memory`], and [`CodeReview`] judges their commits. The feature `evaluation` adds `evaluate` to
//! the first three, which scores a model in that role, and `retention`, which scores its summaries.
//!
//! ```
//! use buffaly_companions::Level2;
//! use buffaly_core::Profile;
//!
//! let profile = Profile::new("ops").model("ollama:qwen3").companion(Level2::new());
//! ```

#![cfg_attr(docsrs, feature(doc_cfg))]

pub mod action;
mod assignment;
mod code_review;
#[cfg(feature = "evaluation")]
mod evaluation;
pub mod level2;
pub mod lifecycle;
pub mod memory;
#[cfg(feature = "evaluation")]
pub mod retention;
mod setup;
mod share;
mod text;
mod tool_kinds;

pub use action::ActionCritic;
pub use code_review::CodeReview;
#[cfg(feature = "evaluation")]
pub use evaluation::{EvaluationOptions, Progress};
pub use level2::Level2;
pub use memory::{Memory, MemoryCritic};
pub use share::Share;
