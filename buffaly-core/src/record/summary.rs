//! What a compaction leaves.

use std::sync::Arc;

use serde::{Deserialize, Serialize};
use serde_json::Value;

/// What stands for the earlier part of a conversation.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Summary {
    /// The name of the method that wrote it, such as `handoff` or `digest`.
    pub method: String,
    /// The summary in words.
    pub text: String,
    /// A provider's own form of it. Requests to the model that it was written for carry that as
    /// [`compacted`](crate::model::ModelRequest::compacted) in place of the text, until the model refuses it. Other models get the text.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub opaque: Option<Arc<Value>>,
}

impl Summary {
    /// A summary in words alone.
    pub fn new(method: impl Into<String>, text: impl Into<String>) -> Self {
        Self { method: method.into(), text: text.into(), opaque: None }
    }
}
