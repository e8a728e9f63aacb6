//! A host's own code around model requests and tool calls.

use std::sync::Arc;

use async_trait::async_trait;

use super::Scope;
use super::tool::{Tool, ToolCall, ToolError, ToolOutput};
use crate::base::Result;
use crate::model::{Deltas, ModelReply, ModelRequest};

/// Wraps model requests and tool calls, to measure, guard, cache or rewrite them.
///
/// The runtime's hooks lie outside the profile's, and earlier ones outside later ones. What a hook
/// returns is what gets stored. It runs once for each attempt, so again after a retry or a crash.
/// To observe only what was committed, use [`Runtime::events`](crate::Runtime::events).
///
/// ```
/// use buffaly_core::model::{ModelReply, ModelRequest};
/// use buffaly_core::{Hook, NextModel, Result, Scope, async_trait};
///
/// struct NameTheUser;
///
/// #[async_trait]
/// impl Hook for NameTheUser {
///     async fn around_model(&self, scope: &Scope, mut request: ModelRequest, next: NextModel<'_>) -> Result<ModelReply> {
///         if let Some(user) = &scope.context().user {
///             request.options = request.options.extra("user", user.as_str());
///         }
///         next.run(request).await
///     }
/// }
/// ```
#[async_trait]
#[auto_impl::auto_impl(Arc)]
pub trait Hook: Send + Sync + 'static {
    /// Wraps one model request. An error counts as the provider's.
    ///
    /// Changes to the request are not stored, and changing its instructions, tools or earlier
    /// messages defeats prompt caches. Text is streamed before a hook sees the whole reply.
    async fn around_model(&self, _scope: &Scope, request: ModelRequest, next: NextModel<'_>) -> Result<ModelReply> {
        next.run(request).await
    }

    /// Wraps one tool call, after policy has allowed it and within its timeout. The arguments
    /// cannot be changed, since an approval is bound to them.
    async fn around_tool(&self, _call: &ToolCall, next: NextTool<'_>) -> Result<ToolOutput, ToolError> {
        next.run().await
    }
}

/// What follows the last hook: the provider, with the tenant's key and the bill.
#[async_trait]
pub(crate) trait SendRequest: Sync {
    async fn send(&self, scope: &Scope, request: ModelRequest, deltas: Deltas) -> Result<ModelReply>;
}

/// The remaining hooks, and then the provider.
pub struct NextModel<'a> {
    pub(crate) hooks: &'a [Arc<dyn Hook>],
    pub(crate) scope: &'a Scope,
    pub(crate) last: &'a dyn SendRequest,
    pub(crate) deltas: Deltas,
}

impl NextModel<'_> {
    /// Sends the request on.
    pub async fn run(self, request: ModelRequest) -> Result<ModelReply> {
        match self.hooks.split_first() {
            Some((hook, hooks)) => hook.around_model(self.scope, request, NextModel { hooks, ..self }).await,
            None => self.last.send(self.scope, request, self.deltas).await,
        }
    }
}

/// The remaining hooks, and then the tool.
pub struct NextTool<'a> {
    pub(crate) hooks: &'a [Arc<dyn Hook>],
    pub(crate) call: &'a ToolCall,
    pub(crate) tool: &'a dyn Tool,
}

impl NextTool<'_> {
    /// Runs the call.
    pub async fn run(self) -> Result<ToolOutput, ToolError> {
        match self.hooks.split_first() {
            Some((hook, hooks)) => hook.around_tool(self.call, NextTool { hooks, ..self }).await,
            None => self.tool.call(self.call.clone()).await,
        }
    }
}
