//! Aids for testing hosts and plugins, behind the `testing` feature: a scripted model, a store that
//! injects faults, a clock for paused time, and the store conformance suite.

mod call;
pub mod conformance;
mod faults;
mod plugins;
mod provider;
mod timeline;

pub use faults::{Fault, FaultyStore};
pub use provider::{ScriptedProvider, Step};
pub use timeline::check_timeline;

pub use crate::base::Clock;
