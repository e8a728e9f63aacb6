//! Learned actions, prompt skills and tool discovery for Buffaly agents.
//!
//! A [`Discovery`] holds what all sessions share: [`Skill`]s and any embedder. It gives a handle on one session's
//! [`Actions`], which searches, checks, writes, rolls back and promotes them.
//!
//! ```
//! use buffaly_actions::Discovery;
//! use buffaly_core::Profile;
//!
//! let profile = Profile::new("ops").model("ollama:qwen3").tools(Discovery::new().tools());
//! ```

mod action;
mod actions;
mod catalogue;
mod discovery;
mod front_matter;
mod matcher;
mod offers;
mod promotion;
mod replay;
mod skill;
mod tally;
mod tools;
mod write;

pub use action::{Action, Provenance, Revision};
pub use actions::Actions;
pub use buffaly_protoscript as protoscript;
pub use catalogue::{Hit, Kind};
pub use discovery::Discovery;
pub use matcher::{Match, Matcher};
pub use promotion::{Promotion, Reach};
pub use skill::Skill;
pub use tally::Tally;
pub use write::{Change, Checked, Written};

/// The collection of definitions that holds actions. A companion that writes them
/// [declares](buffaly_core::companion::CompanionSpec::writes) it.
pub const COLLECTION: &str = "actions";
/// The name of the tool that searches.
pub const FIND_ACTIONS: &str = "find_actions";
/// The name of the tool that runs what was found.
pub const RUN_ACTION: &str = "run_action";
