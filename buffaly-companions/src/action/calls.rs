//! The finished calls of the turn under review.

use std::collections::HashMap;

use buffaly_core::{
    CallId, Seq,
    entry::{Body, CallFinished, CallStatus, Entry},
};
use serde_json::Value;

use crate::text::{quote, word};

/// The most failed calls of one turn that must be classed.
const MAX_FAILURES: usize = 8;

pub(super) struct Call {
    pub(super) arguments: Value,
    /// The position of its result, which is its `ResultMessageKey`.
    pub(super) key: Seq,
    pub(super) result: CallFinished,
    /// The call that made it.
    pub(super) outer: Option<CallId>,
}

impl Call {
    /// Those of a turn, nested ones included, in the order that they finished.
    pub(super) fn all(entries: &[Entry]) -> Vec<Self> {
        let (mut open, mut calls) = (HashMap::new(), Vec::new());
        for entry in entries {
            match &entry.body {
                Body::Reply(reply) => {
                    open.extend(reply.calls().map(|(id, request)| (id, (request.arguments.clone(), None))))
                }
                Body::CallNested(nested) => {
                    drop(open.insert(nested.call, (nested.arguments.clone(), Some(nested.outer))))
                }
                Body::ApprovalDecided(decided) => {
                    if let Some(((arguments, _), edited)) =
                        open.get_mut(&decided.call).zip(decided.decision.arguments.clone())
                    {
                        *arguments = edited;
                    }
                }
                Body::CallFinished(result) => {
                    let (arguments, outer) = open.remove(&result.call).unwrap_or_default();
                    calls.push(Self { arguments, key: entry.seq, result: result.clone(), outer });
                }
                _ => {}
            }
        }
        calls
    }

    pub(super) fn has_succeeded(&self) -> bool {
        self.result.status == CallStatus::Succeeded
    }

    /// What the evidence tool needs to fetch it.
    pub(super) fn reference(&self) -> String {
        let CallFinished { call, tool, status, .. } = &self.result;
        format!("ToolCallId {call}, ResultMessageKey {}: {} {}", self.key, quote(tool, 64), word(status))
    }
}

/// The calls that a review must class: the latest that went wrong.
pub(super) fn failed(calls: &[Call]) -> Vec<&Call> {
    let all: Vec<_> =
        calls.iter().filter(|call| !call.has_succeeded() && call.result.status != CallStatus::NotRun).collect();
    all[all.len().saturating_sub(MAX_FAILURES)..].to_vec()
}
