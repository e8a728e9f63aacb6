//! The traits that hosts and adapter crates implement, the profile that holds them, and the handles that they are given.

mod access;
mod builtin;
pub mod compaction;
pub mod companion;
pub mod context;
mod credentials;
mod hook;
mod inspector;
pub mod layers;
mod meter;
mod policy;
mod profile;
mod recovery;
pub mod repository;
mod scope;
pub mod search;
mod status;
pub mod tool;

pub(crate) use access::{PROMOTED_KEY, SessionAccess};
pub use builtin::Builtin;
pub use credentials::{CredentialRequest, Credentials};
pub(crate) use hook::SendRequest;
pub use hook::{Hook, NextModel, NextTool};
pub use inspector::{CommitQuery, Inspection, Inspector, Topic};
pub(crate) use meter::Meter;
pub use meter::count_usage;
pub use policy::{Policy, Rules, Ruling};
pub use profile::Profile;
pub(crate) use profile::{Offered, check_profile_name};
pub use recovery::{Recovery, Section};
pub use scope::Scope;
pub use status::{
    BudgetStatus, ChildStatus, CompanionStatus, ContextStatus, Retry, ScheduleStatus, SessionInfo, SessionState,
    Status, TurnStatus, WaitingCall,
};
