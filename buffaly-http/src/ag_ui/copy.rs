//! A client merges a snapshot into its messages, and does not replace them. It keeps those that it has in their
//! order, adds the others at the end, and keeps all its reasoning if the snapshot has none.

use std::collections::HashSet;

use serde_json::{Value, json};

/// What is known of the messages that a client has.
#[derive(Default)]
pub(super) struct ClientsCopy {
    /// Those that it sent, until its first snapshot.
    pub(super) ids: HashSet<String>,
    /// The id of its last reasoning, which may be that of a dead attempt.
    pub(super) reasoning: Option<String>,
}

impl ClientsCopy {
    /// The snapshots after which the client has just these messages, in this order.
    pub(super) fn replace(&mut self, messages: Vec<Value>) -> Vec<Value> {
        let ids = std::mem::take(&mut self.ids);
        let is_known = |message: &Value| message["id"].as_str().is_some_and(|id| ids.contains(id));
        // The client moves a result to its call by itself.
        let gap = messages.iter().position(|message| !is_known(message) && message["role"] != "tool");
        let before_gap = gap.filter(|gap| messages[*gap..].iter().any(is_known)).map(|gap| messages[..gap].to_vec());
        let snapshot = |mut messages: Vec<Value>, emptied: Option<&str>| {
            if !messages.iter().any(|message| message["role"] == "reasoning") {
                messages.extend(emptied.map(|id| json!({"id": id, "role": "reasoning", "content": ""})));
            }
            json!({"type": "MESSAGES_SNAPSHOT", "messages": messages})
        };
        // No message has this id, so it holds no place.
        let first = before_gap.map(|messages| snapshot(messages, self.reasoning.as_ref().map(|_| "reasoning-0")));
        first.into_iter().chain([snapshot(messages, self.reasoning.take().as_deref())]).collect()
    }
}
