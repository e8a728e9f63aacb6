//! Tools that a message offers and its sender runs.

use std::sync::Arc;

use async_trait::async_trait;

use crate::model::ToolDefinition;
use crate::plugin::Profile;
use crate::plugin::tool::{Effect, Output, Tool, ToolCall, ToolError, ToolOutput, ToolSpec};

/// A profile for the turn of a message that offers these tools.
pub(crate) fn with_senders_tools(profile: &Arc<Profile>, tools: &[ToolDefinition]) -> Arc<Profile> {
    if tools.is_empty() {
        return Arc::clone(profile);
    }
    let new = tools.iter().filter(|tool| profile.offered(&tool.name).is_none());
    let mut wider = Profile::clone(profile).tools(new.cloned().map(SendersTool));
    wider.relist();
    Arc::new(wider)
}

struct SendersTool(ToolDefinition);

#[async_trait]
impl Tool for SendersTool {
    /// The sender acts only on a call that has parked, so one that a crash caught before that can start again.
    fn spec(&self) -> ToolSpec {
        ToolSpec { effect: Effect::Idempotent, ..ToolSpec::new(self.0.clone()) }
    }

    async fn call(&self, _: ToolCall) -> Result<ToolOutput, ToolError> {
        Ok(ToolOutput(Output::ForSender))
    }
}
