//! What one run of a turn did, gathered from its entries in the same way for the recording and the replay.

use std::collections::HashMap;

use serde_json::Value;

use crate::base::{CallId, json};
use crate::model::{ModelReply, Usage};
use crate::record::entry::{ApprovalRequested, Body, CallFinished, Entry, EpochStarted, Input, Outcome};
use crate::record::{ContextItem, Decision};

#[derive(Default)]
pub(super) struct Take {
    /// The epoch in which it began.
    pub(super) epoch: Option<EpochStarted>,
    /// The message that began it, and those that steered it.
    pub(super) messages: Vec<Heard>,
    pub(super) replies: Vec<ModelReply>,
    pub(super) calls: Vec<Made>,
    positions: HashMap<CallId, usize>,
    /// Present once it has ended.
    pub(super) outcome: Option<Outcome>,
    pub(super) usage: Usage,
}

pub(super) struct Heard {
    pub(super) input: Input,
    /// How many replies came before it.
    pub(super) after: usize,
    pub(super) context: Vec<ContextItem>,
}

pub(super) struct Made {
    pub(super) tool: String,
    /// As they were asked for, before any approver's edit.
    pub(super) arguments: Value,
    pub(super) is_nested: bool,
    /// The positions of the calls that it made.
    pub(super) nested: Vec<usize>,
    pub(super) approval: Option<ApprovalRequested>,
    pub(super) decision: Option<Decision>,
    /// Whether a standing approval covered it.
    pub(super) is_covered: bool,
    pub(super) has_started: bool,
    pub(super) result: Option<CallFinished>,
}

/// Equal for calls that are the same.
pub(super) type Likeness = (bool, String, String);

impl Made {
    pub(super) fn likeness(&self) -> Likeness {
        (self.is_nested, self.tool.clone(), json::canonical(&self.arguments))
    }
}

impl Take {
    pub(super) fn new(epoch: Option<EpochStarted>) -> Self {
        Self { epoch, ..Self::default() }
    }

    pub(super) fn position(&self, call: CallId) -> Option<usize> {
        self.positions.get(&call).copied()
    }

    pub(super) fn apply(&mut self, entry: &Entry) {
        match &entry.body {
            Body::EpochStarted(epoch) if self.messages.is_empty() => self.epoch = Some(epoch.clone()),
            Body::Input(input) => {
                self.messages.push(Heard { input: input.clone(), after: self.replies.len(), context: Vec::new() });
            }
            Body::ContextAdded(added) => {
                if let Some(message) = self.messages.last_mut() {
                    message.context.extend(added.items.iter().cloned());
                }
            }
            Body::Reply(reply) => {
                reply.calls().for_each(|(id, call)| self.add(id, &call.name, &call.arguments, None));
                self.replies.push(ModelReply {
                    blocks: reply.blocks.clone(),
                    finish: reply.finish,
                    usage: reply.usage,
                });
            }
            Body::CallNested(nested) => self.add(nested.call, &nested.tool, &nested.arguments, Some(nested.outer)),
            Body::ApprovalRequested(asked) => self.update(asked.call, |call| call.approval = Some(asked.clone())),
            Body::ApprovalDecided(it) => self.update(it.call, |call| call.decision = Some(it.decision.clone())),
            Body::ApprovalCovered(covered) => self.update(covered.call, |call| call.is_covered = true),
            Body::CallStarted(started) => self.update(started.call, |call| call.has_started = true),
            Body::CallFinished(result) => self.update(result.call, |call| call.result = Some(result.clone())),
            Body::TurnCompleted(completed) => {
                self.outcome = Some(completed.outcome.clone());
                self.usage += completed.usage;
            }
            _ => {}
        }
    }

    fn add(&mut self, id: CallId, tool: &str, arguments: &Value, outer: Option<CallId>) {
        let position = self.calls.len();
        if let Some(outer) = outer {
            self.update(outer, |outer| outer.nested.push(position));
        }
        self.positions.insert(id, position);
        let (tool, arguments, is_nested) = (tool.to_owned(), arguments.clone(), outer.is_some());
        let (nested, approval, decision, is_covered, has_started, result) = Default::default();
        self.calls.push(Made {
            tool,
            arguments,
            is_nested,
            nested,
            approval,
            decision,
            is_covered,
            has_started,
            result,
        });
    }

    fn update(&mut self, id: CallId, change: impl FnOnce(&mut Made)) {
        if let Some(position) = self.position(id) {
            change(&mut self.calls[position]);
        }
    }
}
