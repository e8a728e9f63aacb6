//! A model that gives generated replies in any protocol, and keeps what it is asked.

use std::collections::VecDeque;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use buffaly_core::model::{ModelReply, ModelRequest};
use buffaly_core::{Hook, NextModel, Result, Scope, async_trait};
use buffaly_providers::transport::{Body, Bytes, Request, Response, Transport};
use futures::StreamExt;
use proptest::{collection::vec, prelude::*, sample::select};
use serde_json::{Value, json};

use crate::support::Protocol::{self, Chat, Converse, Messages, Ollama, Responses};
use crate::{anthropic, gemini, openai};

/// What the model says once it has no generated reply left.
pub(super) const LAST_WORD: &str = "Seen.";
const IDS: &[&str] = &["", " ", "a", "a", "b", "functions.look:0", "é😀", LONG_ID];
const LONG_ID: &str = "an-id-that-is-longer-than-the-sixty-four-bytes-that-most-servers-accept";

#[derive(Clone, Debug)]
pub(super) struct Reply {
    parts: Vec<Part>,
    /// Why it ends, or with none it breaks off.
    finish: Option<&'static str>,
}

#[derive(Clone, Debug)]
enum Part {
    Text(&'static str),
    Thought,
    Call { id: &'static str, tool: &'static str, arguments: Value },
}

pub(super) fn reply() -> impl Strategy<Value = Reply> {
    let arguments = prop_oneof![
        4 => (0..3, any::<bool>()).prop_map(|(seconds, image)| json!({"seconds": seconds, "image": image})),
        1 => Just(json!("not an object")),
    ];
    let call = (select(IDS), select(&["look", "look", "look", "no.such tool"][..]), arguments);
    let part = prop_oneof![
        2 => select(&["", " \n", "Well."][..]).prop_map(Part::Text),
        1 => Just(Part::Thought),
        3 => call.prop_map(|(id, tool, arguments)| Part::Call { id, tool, arguments }),
    ];
    let finish = prop_oneof![6 => Just(Some("stop")), 1 => Just(Some("length")), 1 => Just(None)];
    (vec(part, 0..5), finish).prop_map(|(parts, finish)| Reply { parts, finish })
}

impl Part {
    fn frame(&self, protocol: Protocol, index: u32, item: &str) -> String {
        let delta = |delta| json!({"choices": [{"delta": delta}]});
        let converse = |delta| json!({"contentBlockDelta": {"contentBlockIndex": index, "delta": delta}});
        protocol.frame(match (self, protocol.wire()) {
            (Self::Text(text), Converse) => converse(json!({"text": text})),
            (Self::Thought, Converse) => converse(json!({"reasoningContent": {"text": "Hmm.", "signature": "sealed"}})),
            (Self::Call { id, tool, arguments }, Converse) => {
                let start = json!({"contentBlockIndex": index, "start": {"toolUse": {"toolUseId": id, "name": tool}}});
                let input = arguments.as_str().map_or_else(|| arguments.to_string(), Into::into);
                let frames = [json!({"contentBlockStart": start}), converse(json!({"toolUse": {"input": input}}))];
                return frames.map(|frame| protocol.frame(frame)).concat();
            }
            (Self::Text(text), Messages) => anthropic::start(index, json!({"type": "text", "text": text})),
            (Self::Text(text), Responses) => openai::done(json!({"type": "message", "id": item, "content": [{"text": text}]})),
            (Self::Text(text), _) => return protocol.text(text),
            (Self::Thought, Chat) => delta(json!({"reasoning_content": "Hmm."})),
            (Self::Thought, Ollama) => json!({"message": {"thinking": "Hmm."}}),
            (Self::Thought, Responses) => openai::done(openai::reasoning(item)),
            (Self::Thought, Messages) => anthropic::start(index, anthropic::thinking("Hmm.", "sealed")),
            (Self::Thought, _) => gemini::chunk(json!([{"text": "Hmm.", "thought": true, "thoughtSignature": "sealed"}])),
            (Self::Call { id, tool, arguments }, _) => {
                let calls = json!([{"index": index, "id": id, "function": {"name": tool, "arguments": arguments}}]);
                match protocol.wire() {
                    Chat => delta(json!({"tool_calls": calls})),
                    Ollama => json!({"message": {"tool_calls": calls}}),
                    Responses => openai::done(
                        json!({"type": "function_call", "id": item, "call_id": id, "name": tool, "arguments": arguments}),
                    ),
                    Messages => anthropic::start(index, json!({"type": "tool_use", "id": id, "name": tool, "input": arguments})),
                    _ => gemini::chunk(json!([{"functionCall": {"id": id, "name": tool, "args": arguments}}])),
                }
            }
        })
    }
}

/// As a hook, it sees each request before that is encoded.
#[derive(Clone, Default)]
pub(super) struct Model {
    pub(super) replies: Arc<Mutex<VecDeque<Reply>>>,
    pub(super) asked: Arc<Mutex<Vec<ModelRequest>>>,
    pub(super) sent: Arc<Mutex<Vec<(Protocol, Value)>>>,
}

#[async_trait]
impl Hook for Model {
    async fn around_model(&self, _: &Scope, request: ModelRequest, next: NextModel<'_>) -> Result<ModelReply> {
        self.asked.lock().unwrap().push(request.clone());
        next.run(request).await
    }
}

/// The model behind one protocol.
pub(super) struct Server(pub(super) Protocol, pub(super) Model);

#[async_trait]
impl Transport for Server {
    async fn send(&self, request: Request<Bytes>) -> Result<Response<Body>> {
        let Self(protocol, model) = self;
        let body: Value = serde_json::from_slice(request.body()).unwrap_or_default();
        // Providers also ask about models, with no conversation.
        if body.get(protocol.history()).is_none() {
            return Ok(Response::builder().status(501).body(Box::pin(futures::stream::empty()) as Body).unwrap());
        }
        let mut sent = model.sent.lock().unwrap();
        sent.push((*protocol, body));
        let last = || Reply { parts: vec![Part::Text(LAST_WORD)], finish: Some("stop") };
        let Reply { parts, finish } = model.replies.lock().unwrap().pop_front().unwrap_or_else(last);
        let frames = (0..).zip(parts).map(|(at, part)| part.frame(*protocol, at, &format!("item_{}_{at}", sent.len())));
        let frames: Vec<_> = frames.chain(finish.map(|reason| protocol.end(reason))).collect();
        // Frames take time, so that a host can act in the middle of a reply.
        Ok(Response::new(Box::pin(futures::stream::iter(frames).then(async |frame| {
            tokio::time::sleep(Duration::from_millis(100)).await;
            Ok(frame.into())
        }))))
    }
}
