//! A server's tools as Buffaly's.

mod instructions;
pub(super) mod name;
mod offer;
mod output;
mod resources;
mod schema;

use std::sync::Arc;

use buffaly_core::{
    async_trait,
    tool::{Tool, ToolCall, ToolError, ToolOutput, ToolSpec},
};
use instructions::Instructions;
pub(super) use offer::Offer;
use offer::{Described, Job};
use rmcp::model::{CallToolRequest, CallToolRequestParams, CallToolResult, ClientRequest, ServerResult};

use super::{
    client::Link,
    connection::{Connection, Step},
    failure::Failure,
    question::{self, Round},
};

/// One tool of an [`Mcp`](super::Mcp) server, which it keeps running.
///
/// It is named `server__tool`. If that would not suit every model provider, the name is cut to 64
/// ASCII letters, digits, `_` and `-`, and ends in a digest of the two original names.
#[derive(Clone, derive_more::Debug)]
#[debug("McpTool {{ spec: {:?}, .. }}", self.described.spec)]
pub struct McpTool {
    link: Arc<Link>,
    described: Arc<Described>,
    instructions: Option<Arc<Instructions>>,
}

impl McpTool {
    /// The server's own name for it.
    pub fn remote_name(&self) -> &str {
        &self.described.remote_name
    }

    /// Whether the server listed it. Most turns need none of those that we add.
    pub(super) fn is_listed(&self) -> bool {
        self.described.job == Job::Call
    }

    async fn send(&self, to: Arc<Connection>, call: &ToolCall, answered: Option<Round>) -> Result<Step, ToolError> {
        let request = match self.described.job {
            Job::ListResources => return resources::list(&to, call).await,
            Job::ReadResource => resources::read_request(call)?,
            _ => {
                let wanted = CallToolRequestParams::new(self.remote_name().to_owned()).with_arguments(call.parse()?);
                ClientRequest::CallToolRequest(CallToolRequest::new(wanted))
            }
        };
        to.send(call, request, answered).await
    }

    async fn call_the_server(&self, call: &ToolCall) -> Result<ToolOutput, ToolError> {
        let (server, channel) = (&self.link.server, self.link.channel(&call.scope().session().tenant));
        let round = Round::of(call).await?;
        if let Some(next) = round.as_ref().and_then(|round| round.ask(server)) {
            return Ok(next);
        }
        let has_begun = round.is_some();
        let step = self.link.on_connection(call.scope(), |to| self.send(to, call, round)).await;
        // The server may have acted before it asked.
        let step = step.map_err(|error| if has_begun { ToolError::uncertain(error.to_string()) } else { error })?;
        let malformed = || Failure::malformed().in_call(server);
        let result = match step {
            Step::Asks(round) => return round.ask(server).ok_or_else(malformed),
            Step::Done(result) => match *result {
                ServerResult::CallToolResult(result) => result,
                ServerResult::ReadResourceResult(read) => resources::as_result(read),
                ServerResult::EmptyResult(_) | ServerResult::TaskAckResult(_) => CallToolResult::default(),
                _ => return Err(malformed()),
            },
        };
        let instructions = self.instructions.as_ref().and_then(|instructions| instructions.if_unseen(call));
        output::convert(result, instructions, &server.secrets, &channel.granted)
    }
}

#[async_trait]
impl Tool for McpTool {
    fn spec(&self) -> ToolSpec {
        self.described.spec.clone()
    }

    async fn call(&self, call: ToolCall) -> Result<ToolOutput, ToolError> {
        match (self.described.job, &self.instructions) {
            (Job::Ask, _) => question::put(&self.link.server, &call).await,
            (Job::ShowInstructions, Some(instructions)) => Ok(ToolOutput::text(instructions.show(&call))),
            _ => self.call_the_server(&call).await,
        }
    }
}
