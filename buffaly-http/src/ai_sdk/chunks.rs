//! Translating the updates of one assistant message into the protocol's chunks.

use buffaly_core::{
    Seq,
    chat::{CallState, Content, End, Item},
    entry::{CallStatus, Origin},
    model::Delta,
};
use serde_json::{Value, json};

use super::{request::UiMessage, resumed};
use crate::{
    access::Permission,
    caller::Caller,
    calls::{Calls, Part},
};

const MESSAGE: &str = "reply-";

/// The position of the message that an assistant message follows.
pub(super) fn opening_of(assistant_message: &str) -> Option<Seq> {
    assistant_message.strip_prefix(MESSAGE)?.parse().ok().map(Seq)
}

/// A client sends a message again for as long as its last step has answered approvals without results. A step that
/// has nothing ends that. The client keeps a step only when a later chunk changes the message.
pub(super) fn empty_step() -> [Value; 3] {
    [json!({"type": "start-step"}), json!({"type": "data-decided", "data": {}}), json!({"type": "finish-step"})]
}

#[derive(Default)]
pub(super) struct Chunks {
    pub(super) ready: Vec<Value>,
    pub(super) has_ended: bool,
    may_approve: bool,
    has_started: bool,
    calls: Calls,
    /// Whether a step is open, and whether that is for a reply which is still arriving.
    has_step: bool,
    is_arriving: bool,
    /// Which of `reasoning` and `text` that reply has begun, and whether it has begun its first call.
    open: Vec<&'static str>,
    has_call: bool,
    /// The ids of the calls in the open step.
    in_step: Vec<String>,
    /// The ids of the calls that the client was asked to approve.
    asked: Vec<String>,
}

impl Chunks {
    pub(super) fn new(caller: &Caller) -> Self {
        Self { may_approve: caller.access.may(Permission::Approve), ..Self::default() }
    }

    pub(super) fn item(&mut self, item: &Item) {
        if self.has_ended {
            return;
        }
        let is_first = !std::mem::replace(&mut self.has_started, true);
        if is_first {
            self.calls = Calls::after(item.seq);
            self.ready.push(json!({"type": "start", "messageId": format!("{MESSAGE}{}", item.seq)}));
        }
        match &item.content {
            Content::Message { origin: Origin::User, .. } if is_first => {}
            // What follows another message of a user is that one's answer.
            Content::Message { origin: Origin::User, .. } => self.end(&End::Answered),
            Content::Message { origin, text, .. } if !text.is_empty() => {
                self.ready.push(json!({"type": "data-message", "data": {"origin": origin, "text": text}}))
            }
            Content::Reply { text, reasoning, citations, .. } => {
                self.reply(reasoning, text);
                self.ready.extend(citations.iter().enumerate().map(|(at, page)| {
                    json!({"type": "source-url", "sourceId": format!("{}-{at}", item.seq), "url": page.url, "title": page.title})
                }));
            }
            Content::Call(call) => self.calls.update(call).iter().for_each(|part| self.call(part)),
            Content::End(end) => self.end(end),
            _ => {}
        }
    }

    /// Leaves out, from now on too, what the client's copy of the message has.
    pub(super) fn go_on_from(&mut self, shown: &UiMessage) {
        resumed::keep_what_is_new(&mut self.ready, shown);
        for (id, state) in shown.calls() {
            self.calls.mark_shown(id);
            self.asked.extend(state.starts_with("approval-").then(|| id.to_owned()));
        }
    }

    pub(super) fn delta(&mut self, delta: &Delta) {
        match delta {
            Delta::Text(more) => self.say("text", more),
            Delta::Reasoning(more) => self.say("reasoning", more),
            Delta::Call { index: 0, tool, arguments, .. } => {
                self.begin_reply();
                let id = self.calls.next_call();
                if !std::mem::replace(&mut self.has_call, true) {
                    self.ready.push(
                        json!({"type": "tool-input-start", "toolCallId": id, "toolName": tool, "providerExecuted": true}),
                    );
                }
                self.ready.push(json!({"type": "tool-input-delta", "toolCallId": id, "inputTextDelta": arguments}));
            }
            _ => {}
        }
    }

    pub(super) fn discard(&mut self) {
        if std::mem::take(&mut self.has_call) | !std::mem::take(&mut self.open).is_empty() {
            self.ready.push(json!({"type": "reset-step"}));
        }
    }

    pub(super) fn end(&mut self, end: &End) {
        if std::mem::replace(&mut self.has_ended, true) {
            return;
        }
        let is_unresolved = self.calls.unfinished().any(|part| self.in_step.contains(&part.id));
        self.finish_step();
        if is_unresolved && !matches!(end, End::Waiting { .. }) {
            self.ready.extend(empty_step());
        }
        // The client keeps no trace of `abort` or `error` in its message, so a data part goes before each.
        match end {
            End::Waiting { .. } => self.ready.push(json!({"type": "finish", "finishReason": "tool-calls"})),
            End::Stopped => self
                .ready
                .extend([json!({"type": "data-stopped", "data": {}}), json!({"type": "abort", "reason": "stopped"})]),
            End::Failed { failure } => self.ready.extend([
                json!({"type": "data-failed", "data": {"kind": failure.kind, "message": failure.message}}),
                json!({"type": "error", "errorText": failure.message}),
            ]),
            _ => self.ready.push(json!({"type": "finish", "finishReason": "stop"})),
        }
    }

    fn say(&mut self, kind: &'static str, more: &str) {
        self.begin_reply();
        let id = format!("{kind}-{}", self.calls.next_reply());
        if !self.open.contains(&kind) {
            self.open.push(kind);
            self.ready.push(json!({"type": format!("{kind}-start"), "id": id}));
        }
        self.ready.push(json!({"type": format!("{kind}-delta"), "id": id, "delta": more}));
    }

    fn reply(&mut self, reasoning: &str, text: &str) {
        self.begin_reply();
        for (kind, whole) in [("reasoning", reasoning), ("text", text)] {
            if !whole.is_empty() && !self.open.contains(&kind) {
                self.say(kind, whole);
            }
        }
        for kind in std::mem::take(&mut self.open) {
            self.ready
                .push(json!({"type": format!("{kind}-end"), "id": format!("{kind}-{}", self.calls.next_reply())}));
        }
        (self.is_arriving, self.has_call) = (false, false);
        self.calls.replied();
    }

    fn call(&mut self, Part { id, call, was_shown, .. }: &Part) {
        let needs_approval = matches!(call.state, CallState::NeedsApproval { .. }) && self.may_approve;
        if !was_shown {
            // A client sends its answers only when every other call of the last step has a result.
            let is_blocking = |part: &Part| {
                self.in_step.contains(&part.id) && !matches!(part.call.state, CallState::NeedsApproval { .. })
            };
            if !self.has_step || needs_approval && self.calls.unfinished().any(is_blocking) {
                self.start_step();
            }
            self.in_step.push(id.clone());
            self.ready.push(json!({
                "type": "tool-input-available",
                "toolCallId": id,
                "toolName": call.tool,
                "input": call.arguments,
                "providerExecuted": true,
            }));
        }
        let mut request = json!({"type": "tool-approval-request", "toolCallId": id, "approvalId": call.id});
        // Pages read the `approval` of a denied call, which only a request gives it.
        if matches!(call.state, CallState::Finished { status: CallStatus::Denied, .. }) && !self.asked.contains(id) {
            self.ready.push(request.clone());
        }
        self.ready.push(match &call.state {
            CallState::NeedsApproval { reason, .. } if needs_approval => {
                self.asked.push(id.clone());
                request["reason"] = reason.as_str().into();
                request
            }
            CallState::Finished { status: CallStatus::Succeeded, result, .. } => {
                json!({"type": "tool-output-available", "toolCallId": id, "output": output(result)})
            }
            CallState::Finished { status: CallStatus::Denied, .. } => {
                json!({"type": "tool-output-denied", "toolCallId": id})
            }
            CallState::Finished { result, .. } => {
                json!({"type": "tool-output-error", "toolCallId": id, "errorText": result})
            }
            _ => return,
        });
    }

    fn begin_reply(&mut self) {
        if !std::mem::replace(&mut self.is_arriving, true) {
            self.start_step();
        }
    }

    fn start_step(&mut self) {
        self.finish_step();
        self.has_step = true;
        self.ready.push(json!({"type": "start-step"}));
    }

    fn finish_step(&mut self) {
        self.in_step.clear();
        self.ready.extend(std::mem::take(&mut self.has_step).then(|| json!({"type": "finish-step"})));
    }
}

/// A page reads the fields of a tool's output, so an object or an array is given as one.
fn output(result: &str) -> Value {
    let structured = serde_json::from_str(result).ok().filter(|value: &Value| value.is_object() || value.is_array());
    structured.unwrap_or_else(|| result.into())
}
