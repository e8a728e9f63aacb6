//! What a host does with a session, from any process.

mod abandoned;
mod access;
mod context;
mod handle;
mod idle;
mod intake;
mod listing;
mod promoted;
mod queue_watcher;
mod reader;
mod recovery;
mod schedules;
mod session;
mod status;
mod typed;
mod usage;
mod wait;

pub(crate) use handle::Handle;
pub use listing::Listing;
pub(crate) use queue_watcher::QueueWatchers;
pub use reader::{Listed, StoreReader};
pub use session::Session;
pub(crate) use status::approvals;
pub use usage::UsageReport;
