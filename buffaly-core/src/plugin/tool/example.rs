//! A worked example of a tool's use.

use serde_json::Value;

/// A made-up exchange that shows a small model how a tool is used.
///
/// Only a model that makes [JSON calls](crate::model::ModelInfo::json_calls) is shown it, and only if the request lists
/// every tool that it calls. Such a model copies what it sees, so keep it short and its names unlike real ones.
///
/// ```
/// use buffaly_core::tool::Example;
/// use serde_json::json;
///
/// let example = Example::new("Where is order 12?", "It left the depot today.")
///     .call("lookup_order", json!({"order": 12}), "Order 12 left the depot today.");
/// ```
#[derive(Clone, Debug, PartialEq)]
pub struct Example {
    pub(crate) message: String,
    /// Each call's tool, arguments and result.
    pub(crate) steps: Vec<(String, Value, String)>,
    pub(crate) answer: String,
}

impl Example {
    /// A user's message, and the answer that follows the calls.
    pub fn new(message: impl Into<String>, answer: impl Into<String>) -> Self {
        Self { message: message.into(), steps: Vec::new(), answer: answer.into() }
    }

    /// Adds the next call, with its result.
    #[must_use]
    pub fn call(mut self, tool: impl Into<String>, arguments: Value, result: impl Into<String>) -> Self {
        self.steps.push((tool.into(), arguments, result.into()));
        self
    }
}
