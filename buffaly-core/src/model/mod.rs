//! Talking to models: the [`Provider`] trait, its request and its reply.
//!
//! ```
//! use buffaly_core::model::{Deltas, ModelMessage, ModelReply, ModelRequest, Provider};
//! use buffaly_core::{Result, async_trait};
//!
//! struct Parrot;
//!
//! #[async_trait]
//! impl Provider for Parrot {
//!     fn name(&self) -> &str {
//!         "parrot"
//!     }
//!
//!     async fn respond(&self, request: ModelRequest, deltas: Deltas) -> Result<ModelReply> {
//!         let text = match request.messages.last() {
//!             Some(ModelMessage::User(user)) => user.text.as_str(),
//!             _ => "Hello.",
//!         };
//!         deltas.text(text);
//!         Ok(ModelReply::text(text))
//!     }
//! }
//! ```

mod delta;
mod info;
mod messages;
mod options;
mod reply;
mod request;
mod signature;

use async_trait::async_trait;
pub use delta::{Delta, Deltas};
pub(crate) use info::split_model;
pub use info::{Catalogue, Describe, ModelInfo, Prices};
pub use messages::Messages;
pub use options::{Effort, RequestOptions, ToolChoice};
pub use reply::{Block, CallBlock, Citation, Finish, ModelReply, TextBlock, Usage};
pub use request::{
    AssistantMessage, CacheLifetime, ModelMessage, ModelRequest, ResultMessage, ToolDefinition, UserMessage,
};
pub(crate) use signature::{signature, usual_signature};

use crate::base::Result;

/// A way to reach models.
///
/// # Contract
///
/// - One call is one attempt. The runtime retries errors whose kind
///   [is transient](crate::ErrorKind::is_transient), and honours their retry delay.
/// - A stream that breaks off or carries an error is an error, never a short reply.
/// - The runtime cancels by dropping the future, and sets no deadline: a provider gives up by
///   itself when its server sends no data.
/// - An option or an attachment that the protocol cannot express is refused, not dropped. So is a
///   variant of [`Block`], [`ToolChoice`] or [`Effort`] that the provider does not know: later releases may add some.
#[async_trait]
#[auto_impl::auto_impl(Arc, Box)]
pub trait Provider: Send + Sync + 'static {
    /// The part of a model's name before the first colon: `ollama` in `ollama:qwen3:4b`.
    fn name(&self) -> &str;

    /// Asks the model, passes text to `deltas` as it arrives, and gives the whole reply.
    async fn respond(&self, request: ModelRequest, deltas: Deltas) -> Result<ModelReply>;

    /// What the provider knows or its server tells about a model. The runtime caches the answer.
    ///
    /// Give nothing rather than fail when the server does not tell, and give up within seconds.
    /// [`NotFound`](crate::ErrorKind::NotFound) means that the model certainly does not exist.
    async fn describe(&self, _request: Describe) -> Result<ModelInfo> {
        Ok(ModelInfo::default())
    }

    /// Refuses a tool that the protocol cannot express. The runtime asks when it starts, and when a
    /// session selects one of this provider's models.
    fn check_tool(&self, _tool: &ToolDefinition) -> Result<()> {
        Ok(())
    }

    /// Whether a request without a credential would be made with the host's key. Only a provider that says no serves
    /// the tenants to whom [`Credentials`](crate::Credentials) gives none.
    fn has_host_key(&self) -> bool {
        true
    }
}
