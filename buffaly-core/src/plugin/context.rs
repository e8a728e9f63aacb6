//! What code adds to a message before the model reads it: rules, recalled evidence and actions that fit.
//!
//! ```
//! use buffaly_core::context::{ContextItem, ContextRequest, ContextSource};
//! use buffaly_core::{Profile, Result, async_trait};
//!
//! struct OpeningHours;
//!
//! #[async_trait]
//! impl ContextSource for OpeningHours {
//!     async fn gather(&self, request: &ContextRequest) -> Result<Vec<ContextItem>> {
//!         let is_relevant = request.message.contains("open");
//!         let hours = ContextItem::evidence("the shop's calendar", "Open from 9 to 17, closed on Sundays.");
//!         Ok(is_relevant.then_some(hours).into_iter().collect())
//!     }
//! }
//!
//! let profile = Profile::new("shop").model("ollama:qwen3").context_source(OpeningHours);
//! ```

use async_trait::async_trait;

use super::Scope;
use crate::base::{Result, Seq};
pub use crate::record::ContextItem;

/// Finds what a model should know about a message, so that the model need not think of looking.
///
/// # Contract
///
/// - It is asked before the model first reads a message, and again after a compaction within that turn.
/// - It changes nothing. After a crash it may be asked again.
/// - It gives its best items first, and none when nothing is relevant. The runtime leaves out those that the model
///   can still see and those past the budget, and records the rest on the timeline.
/// - An error, a panic or passing [`Limits::context_timeout`](crate::Limits::context_timeout) is logged, and the turn
///   goes on without this source.
#[async_trait]
#[auto_impl::auto_impl(Arc)]
pub trait ContextSource: Send + Sync + 'static {
    /// The items for one message.
    async fn gather(&self, request: &ContextRequest) -> Result<Vec<ContextItem>>;
}

/// The request of [`ContextSource::gather`].
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct ContextRequest {
    /// The session and its turn.
    pub scope: Scope,
    /// The message, or the two ends of a long one.
    pub message: String,
    /// The last entry that has left the model's context, or 0 if none has.
    pub summarised: Seq,
}
