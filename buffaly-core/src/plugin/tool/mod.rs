//! What agents can do: the [`Tool`] trait, and tools made from plain functions.
//!
//! ```
//! use buffaly_core::tool::{Effect, FnTool, ToolError};
//!
//! #[derive(serde::Deserialize, schemars::JsonSchema)]
//! struct Lookup {
//!     /// The order's number.
//!     order: u32,
//! }
//!
//! async fn lookup(Lookup { order }: Lookup) -> Result<String, ToolError> {
//!     Ok(format!("Order {order} left the depot today."))
//! }
//!
//! let tool = FnTool::new("lookup_order", "Finds where an order is.", lookup).effect(Effect::ReadOnly);
//! ```

mod call;
mod example;
mod function;
mod output;
mod progress;
mod source;
mod spec;
mod versions;

use async_trait::async_trait;
pub use call::ToolCall;
pub use example::Example;
pub(crate) use function::schema_of;
pub use function::{BlockingHandler, FnTool, Handler, NoArguments};
pub(crate) use output::{Assignment, Output, Wake};
pub use output::{IntoToolOutput, ToolError, ToolOutput};
pub use progress::Progress;
pub use source::{Absence, ToolSource, Toolset, ToolsetRequest};
pub use spec::ToolSpec;
pub(crate) use versions::Seen;
pub use versions::Versions;

pub use crate::base::paths::named_paths;
pub use crate::record::{Coverage, Effect};

/// Something that a model can call. [`FnTool`] makes one from a function.
///
/// # Contract
///
/// - A call starts only after its start is on disk. It starts a second time only after a crash,
///   and only if its [`Effect`] allows that.
/// - Each call runs in a task of its own. Within a reply, a call that may change something starts after all earlier
///   calls have ended, and ends before any later one starts, unless its tool is [independent](ToolSpec::independent).
/// - A timeout, Kill or a lost lease drops the future, so clean up in `Drop`.
/// - An error or a panic becomes a result that the model reads.
#[async_trait]
#[auto_impl::auto_impl(Arc, Box)]
pub trait Tool: Send + Sync + 'static {
    /// What the tool is and how it may be run. It is read once, when the tool joins a profile.
    fn spec(&self) -> ToolSpec;

    /// Runs one call.
    async fn call(&self, call: ToolCall) -> Result<ToolOutput, ToolError>;

    /// Refuses a call that cannot work, such as one with bad arguments, so that no person is asked to approve it.
    ///
    /// It changes nothing. It runs only when the tool or a policy is about to ask, so `call` checks again.
    /// If it panics or takes over a minute, the person is asked.
    async fn check(&self, _call: &ToolCall) -> Result<(), ToolError> {
        Ok(())
    }

    /// Shows the person who is asked about a call what it would do, such as the unified diff of an edit.
    ///
    /// It changes nothing, and the call is not approved yet, so leave out whatever only an approval may reveal. The
    /// runtime scrubs the text of secrets, cuts it to 32 KiB and stores it with the request. No model is given it.
    /// If this panics or takes over a minute, the person is asked without.
    async fn preview(&self, _call: &ToolCall) -> Option<String> {
        None
    }
}
