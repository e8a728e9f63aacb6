//! What an end user is not shown: the causes of failures, and the agent's own notes.

use buffaly_core::{
    Retry,
    chat::{Call, CallState, Content, End, Item, Update},
    entry::{CallStatus, Origin},
    model::Delta,
};
use serde_json::json;

use crate::{access::Permission, caller::Caller, error::public_message};

/// The tools that write or quote Scratch, the agent's files, whole entries or other sessions.
const PRIVATE_TOOLS: [&str; 9] = [
    "write_scratch",
    "write_drawer",
    "read_state",
    "read_result",
    "read_status",
    "recover",
    "search_history",
    "read_history",
    "read_activity",
];
/// It calls any other tool by name.
const RUN_ACTION: &str = "run_action";

impl Caller {
    /// Says whether anything of it is left to show.
    pub(crate) fn censor_update(&self, update: &mut Update) -> bool {
        match update {
            _ if self.is_operator() => {}
            Update::SoFar { items, .. } => items.iter_mut().for_each(|item| self.censor(item)),
            Update::Item(item) => self.censor(item),
            Update::End(end) => self.censor_end(end),
            Update::Retry(retry) => self.censor_retry(retry),
            Update::Queued(queued) => queued.approvals.iter_mut().for_each(|call| self.censor_call(call)),
            Update::Delta { delta: Delta::Call { tool, .. }, .. } => {
                return tool != RUN_ACTION && !PRIVATE_TOOLS.contains(&tool.as_str());
            }
            _ => {}
        }
        true
    }

    pub(crate) fn censor(&self, item: &mut Item) {
        match &mut item.content {
            _ if self.is_operator() => {}
            Content::End(end) => self.censor_end(end),
            Content::Call(call) => self.censor_call(call),
            Content::Message { origin: Origin::Child { key, .. }, text, .. } => {
                let failed = format!("{key} gave no answer");
                if text.starts_with(&failed) {
                    *text = failed + ".";
                }
            }
            _ => {}
        }
    }

    pub(crate) fn censor_retry(&self, retry: &mut Retry) {
        if !self.is_operator() {
            public_message(retry.failure.kind).clone_into(&mut retry.failure.message);
        }
    }

    /// A policy's reason and a tool's preview are written for whoever decides.
    pub(crate) fn may_know_reasons(&self) -> bool {
        self.is_operator() || self.access.may(Permission::Approve)
    }

    fn censor_end(&self, end: &mut End) {
        match end {
            End::Failed { failure } => public_message(failure.kind).clone_into(&mut failure.message),
            End::Waiting { calls } => calls.iter_mut().for_each(|call| self.censor_call(call)),
            _ => {}
        }
    }

    fn censor_call(&self, call: &mut Call) {
        let tool = call.arguments["name"].as_str().filter(|_| call.tool == RUN_ACTION).unwrap_or(&call.tool);
        let is_private = PRIVATE_TOOLS.contains(&tool);
        let shown = match &mut call.state {
            CallState::NeedsApproval { reason, preview, always, .. } if !self.may_know_reasons() => {
                (*preview, *always) = (None, None);
                Some((reason, ""))
            }
            // Whoever approves a call must see it.
            CallState::NeedsApproval { .. } => return,
            CallState::Finished { status, result, .. } => match status {
                CallStatus::Succeeded => is_private.then_some((result, "Done.")),
                CallStatus::Denied => Some((result, "Denied.")),
                CallStatus::NotRun => Some((result, "Not run.")),
                CallStatus::Unknown | CallStatus::TimedOut => Some((result, "It is unknown whether this took effect.")),
                _ => Some((result, "Failed.")),
            },
            _ => None,
        };
        if let Some((text, shown)) = shown {
            shown.clone_into(text);
        }
        if is_private {
            call.arguments = json!({});
        }
    }
}
