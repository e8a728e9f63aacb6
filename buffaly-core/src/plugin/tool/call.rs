//! What a tool is given.

use std::sync::Arc;

use serde::de::DeserializeOwned;
use serde_json::Value;
use tokio_util::sync::CancellationToken;

use super::{Progress, ToolError, ToolSpec, Versions};
use crate::base::{CallId, text};
use crate::model::signature;
use crate::plugin::Scope;
use crate::plugin::layers::Layers;
use crate::record::entry::Author;

/// One call of a tool, as the tool, a policy and a hook see it.
#[derive(Clone, Debug)]
pub struct ToolCall {
    pub(crate) id: CallId,
    pub(crate) spec: Arc<ToolSpec>,
    pub(crate) arguments: Arc<Value>,
    pub(crate) scope: Arc<Scope>,
    pub(crate) outer: Option<CallId>,
    pub(crate) nested: Vec<CallId>,
    pub(crate) cancelled: CancellationToken,
    pub(crate) is_approved: bool,
    pub(crate) versions: Versions,
}

impl ToolCall {
    /// The call's id. It is the same when the call runs again after a crash and differs from every
    /// other call's, so pass it to outside services as the idempotency key.
    pub fn id(&self) -> CallId {
        self.id
    }

    /// The tool's name.
    pub fn name(&self) -> &str {
        self.spec.name()
    }

    /// What the tool declares about itself.
    pub fn spec(&self) -> &ToolSpec {
        &self.spec
    }

    /// The model's arguments, a JSON object.
    pub fn arguments(&self) -> &Value {
        &self.arguments
    }

    /// The arguments as a typed value. The error tells the model which field to correct.
    pub fn parse<A: DeserializeOwned>(&self) -> Result<A, ToolError> {
        serde_path_to_error::deserialize(&*self.arguments).map_err(|error| {
            let form = text::shorten(&signature(&self.spec.definition.parameters), 1000);
            ToolError::new(format!("the arguments are invalid: {error}. Give them as {form}"))
        })
    }

    /// The call that made this one, if the model did not.
    pub fn outer(&self) -> Option<CallId> {
        self.outer
    }

    /// The [calls that it has made](super::ToolOutput::call), in order. Each has its result on the
    /// [timeline](crate::Timeline#method.call).
    pub fn nested(&self) -> &[CallId] {
        &self.nested
    }

    /// The session and turn that the call belongs to, with the sender's context.
    pub fn scope(&self) -> &Scope {
        &self.scope
    }

    /// The session's Plan, Scratch, tasks, files and artifacts, to read or edit.
    pub fn layers(&self) -> Layers {
        Layers { author: Some(Author::Tool), ..self.scope.layers() }
    }

    /// Whether a person has approved this very call. A policy's [`Approve`](crate::Ruling::Approve) does not count.
    pub fn is_approved(&self) -> bool {
        self.is_approved
    }

    /// The versions of things that the session has seen.
    pub fn versions(&self) -> &Versions {
        &self.versions
    }

    /// Words that tell the model how to make a call, such as `call read_command with {"id":"7"}`. They name `run_action` if
    /// the tool is [unlisted](crate::Profile::discoverable).
    pub fn how_to_call(&self, tool: &str, arguments: &Value) -> String {
        self.scope.own.how_to_call(tool, &arguments.to_string())
    }

    /// A way to show subscribers the call's output while it runs. Take one for each stream, such as standard output.
    pub fn progress(&self) -> Progress {
        Progress::new(self)
    }

    /// Waits until work that the call has left running must end: its session, or one above it, has been killed, archived
    /// or purged since the call was made, or the runtime has shut down. It looks twice a second.
    pub async fn until_abandoned(&self) {
        self.scope.access.until_abandoned(&self.scope.lineage, self.id.reply).await;
    }

    /// Whether nobody waits for the result any more: the call timed out, was killed, or has returned.
    pub fn is_cancelled(&self) -> bool {
        self.cancelled.is_cancelled()
    }
}
