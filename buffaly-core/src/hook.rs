//! A host's own code around model requests and tool calls.

use std::sync::Arc;

use async_trait::async_trait;

use crate::{
    Result, Scope,
    model::{Deltas, ModelReply, ModelRequest, Provider},
    runtime::Bill,
    tool::{Tool, ToolCall, ToolError, ToolOutput},
};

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

#[async_trait]
impl<H: Hook + ?Sized> Hook for Arc<H> {
    async fn around_model(&self, scope: &Scope, request: ModelRequest, next: NextModel<'_>) -> Result<ModelReply> {
        (**self).around_model(scope, request, next).await
    }

    async fn around_tool(&self, call: &ToolCall, next: NextTool<'_>) -> Result<ToolOutput, ToolError> {
        (**self).around_tool(call, next).await
    }
}

/// The remaining hooks, and then the provider.
pub struct NextModel<'a> {
    pub(crate) hooks: &'a [Arc<dyn Hook>],
    pub(crate) scope: &'a Scope,
    pub(crate) provider: &'a dyn Provider,
    pub(crate) deltas: Deltas,
    pub(crate) bill: &'a Bill,
}

impl NextModel<'_> {
    /// Sends the request on.
    pub async fn run(self, mut request: ModelRequest) -> Result<ModelReply> {
        if let Some((hook, hooks)) = self.hooks.split_first() {
            return hook.around_model(self.scope, request, NextModel { hooks, ..self }).await;
        }
        let (scope, provider) = (self.scope, self.provider.name());
        if request.credential.is_none() {
            request.credential = scope.link.shared.key_for(&scope.session().tenant, provider).await?;
        }
        self.bill.open(scope, provider, &request.model).await?;
        let mut result = self.provider.respond(request, self.deltas).await;
        self.bill.close(&mut result);
        result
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
