//! Translating a turn's updates into the protocol's events.

use buffaly_core::{
    chat::{Call, CallState, Content, Item},
    model::Delta,
};
use serde_json::{Value, json};

use super::{
    input::approval_schema,
    messages::{self, reasoning_id, reply_id},
};
use crate::calls::{Calls, Part, is_of_a_reply};

#[derive(Default)]
pub(super) struct Translator {
    pub(super) ready: Vec<Value>,
    /// Whether the client has something that no event can take back, and so needs a snapshot of the messages.
    pub(super) is_stale: bool,
    /// The turn so far, for such a snapshot.
    pub(super) items: Vec<Item>,
    pub(super) calls: Calls,
    /// What has begun of the reply that is arriving.
    has_reasoning: bool,
    has_text: bool,
    /// The tool and the arguments of its first call. They outlast the reply until the call has been compared with them.
    streamed_call: Option<(String, String)>,
}

impl Translator {
    pub(super) fn item(&mut self, item: &Item) {
        let place = call_of(item).and_then(|call| {
            self.items.iter().rposition(|known| call_of(known).is_some_and(|known| known.id == call.id))
        });
        match place.map(|place| &mut self.items[place]) {
            Some(known) => {
                // Its approver has edited it.
                self.is_stale |=
                    call_of(known).map(|call| &call.arguments) != call_of(item).map(|call| &call.arguments);
                known.content = item.content.clone();
            }
            None => self.items.push(item.clone()),
        }
        match &item.content {
            Content::Message { .. } => {
                // The client may lack this message, and whatever has happened since its last run.
                (self.calls, self.is_stale) = (Calls::after(item.seq), true);
            }
            Content::Reply { text, reasoning, .. } => {
                if !self.has_reasoning && !reasoning.is_empty() {
                    self.delta(&Delta::Reasoning(reasoning.clone()));
                }
                if !self.has_text && !text.is_empty() {
                    self.delta(&Delta::Text(text.clone()));
                }
                self.close_reply();
                self.calls.replied();
            }
            Content::Call(call) => self.calls.update(call).iter().for_each(|part| self.call(part)),
            _ => {}
        }
    }

    pub(super) fn delta(&mut self, delta: &Delta) {
        let reply = self.calls.next_reply();
        match delta {
            Delta::Reasoning(more) => {
                let id = reasoning_id(&reply);
                if !std::mem::replace(&mut self.has_reasoning, true) {
                    self.ready.push(json!({"type": "REASONING_START", "messageId": id}));
                    self.ready.push(json!({"type": "REASONING_MESSAGE_START", "messageId": id, "role": "reasoning"}));
                }
                self.ready.push(json!({"type": "REASONING_MESSAGE_CONTENT", "messageId": id, "delta": more}));
            }
            Delta::Text(more) => {
                let id = reply_id(&reply);
                if !std::mem::replace(&mut self.has_text, true) {
                    self.ready.push(json!({"type": "TEXT_MESSAGE_START", "messageId": id, "role": "assistant"}));
                }
                self.ready.push(json!({"type": "TEXT_MESSAGE_CONTENT", "messageId": id, "delta": more}));
            }
            Delta::Call { index: 0, tool, arguments, .. } => {
                let id = self.calls.next_call();
                if self.streamed_call.is_none() {
                    self.ready.push(call_start(&id, tool, &reply));
                }
                self.streamed_call.get_or_insert_with(|| (tool.clone(), String::new())).1.push_str(arguments);
                self.ready.push(json!({"type": "TOOL_CALL_ARGS", "toolCallId": id, "delta": arguments}));
            }
            _ => {}
        }
    }

    /// A snapshot will remove the attempt's messages. Gives the id of its reasoning, if it has any.
    pub(super) fn discard(&mut self) -> Option<String> {
        let reasoning = self.has_reasoning.then(|| reasoning_id(&self.calls.next_reply()));
        self.close_reply();
        (self.streamed_call, self.is_stale) = (None, true);
        reasoning
    }

    /// Whether a snapshot would cut into a reply.
    pub(super) fn is_in_a_reply(&self) -> bool {
        self.has_text || self.has_reasoning || self.streamed_call.is_some()
    }

    fn close_reply(&mut self) {
        let reply = self.calls.next_reply();
        if std::mem::take(&mut self.has_reasoning) {
            let ends = ["REASONING_MESSAGE_END", "REASONING_END"];
            self.ready.extend(ends.map(|end| json!({"type": end, "messageId": reasoning_id(&reply)})));
        }
        if std::mem::take(&mut self.has_text) {
            self.ready.push(json!({"type": "TEXT_MESSAGE_END", "messageId": reply_id(&reply)}));
        }
        if self.streamed_call.is_some() {
            self.ready.push(json!({"type": "TOOL_CALL_END", "toolCallId": self.calls.next_call()}));
        }
    }

    fn call(&mut self, Part { id, call, was_shown, .. }: &Part) {
        if !was_shown {
            match self.streamed_call.take_if(|_| is_of_a_reply(call)) {
                // The runtime may have mended what the model wrote.
                Some((tool, arguments)) => {
                    let arguments = serde_json::from_str::<Value>(&arguments).ok();
                    self.is_stale |= tool != call.tool || arguments.as_ref() != Some(&call.arguments);
                }
                None => self.ready.extend([
                    call_start(id, &call.tool, &self.calls.last_reply()),
                    json!({"type": "TOOL_CALL_ARGS", "toolCallId": id, "delta": call.arguments.to_string()}),
                    json!({"type": "TOOL_CALL_END", "toolCallId": id}),
                ]),
            }
        }
        if let Some(result) = messages::result(id, call) {
            // Only a message can say that a call has failed.
            self.is_stale |= result.get("error").is_some();
            let (message, content) = (&result["id"], &result["content"]);
            self.ready.push(
                json!({"type": "TOOL_CALL_RESULT", "messageId": message, "toolCallId": id, "content": content, "role": "tool"}),
            );
        }
    }

    /// How a run ends whose turn waits for these calls.
    pub(super) fn outcome(&self, waiting: &[&Call]) -> Value {
        let interrupt = |call: &&Call| {
            let CallState::NeedsApproval { reason, deadline, .. } = &call.state else { return None };
            let mut interrupt = json!({
                "id": call.id,
                "reason": "tool_call",
                "message": reason,
                "toolCallId": self.calls.id_of(call.id),
                "responseSchema": approval_schema(),
            });
            if let Some(deadline) = deadline {
                interrupt["expiresAt"] = json!(deadline);
            }
            Some(interrupt)
        };
        let interrupts: Vec<_> = waiting.iter().filter_map(interrupt).collect();
        if interrupts.is_empty() {
            let pending: Vec<_> = waiting.iter().map(|call| self.calls.id_of(call.id)).collect();
            return json!({"type": "success", "pendingToolCallIds": pending});
        }
        json!({"type": "interrupt", "interrupts": interrupts})
    }
}

fn call_of(item: &Item) -> Option<&Call> {
    if let Content::Call(call) = &item.content { Some(call) } else { None }
}

fn call_start(id: &str, tool: &str, reply: &str) -> Value {
    json!({"type": "TOOL_CALL_START", "toolCallId": id, "toolCallName": tool, "parentMessageId": reply_id(reply)})
}
