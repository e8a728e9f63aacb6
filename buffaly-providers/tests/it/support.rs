//! Requests, replies and providers that many tests share.

use std::sync::{Arc, Mutex};
use std::time::Duration;

use buffaly_core::model::{
    Block, CallBlock, Delta, Deltas, ModelMessage, ModelReply, ModelRequest, Provider, RequestOptions, ResultMessage,
    ToolDefinition,
};
use buffaly_core::{Attachment, Result};
use serde_json::{Value, json};

use crate::mock::{Mock, Reply};

pub(crate) const KEY: &str = "sk-provider-key";
pub(crate) const VENDORS: [Protocol; 5] =
    [Protocol::Chat, Protocol::Ollama, Protocol::Responses, Protocol::Messages, Protocol::Gemini];
#[cfg(not(all(feature = "azure", feature = "bedrock", feature = "vertex")))]
pub(crate) const PROTOCOLS: [Protocol; 5] = VENDORS;
#[cfg(all(feature = "azure", feature = "bedrock", feature = "vertex"))]
pub(crate) use crate::clouds::{PROTOCOLS, provider as cloud_provider};

#[derive(Clone, Copy, Debug, PartialEq)]
#[allow(dead_code, reason = "the clouds are optional")]
pub(crate) enum Protocol {
    Chat,
    Ollama,
    Responses,
    Messages,
    Gemini,
    // The clouds, which are tested when all three features are on.
    Converse,
    Azure,
    VertexClaude,
    VertexGemini,
}

#[cfg(not(all(feature = "azure", feature = "bedrock", feature = "vertex")))]
macro_rules! cloud_provider {
    ($cloud:expr, $($rest:tt)*) => {
        panic!("{:?} needs the features of the clouds", $cloud)
    };
}
#[cfg(not(all(feature = "azure", feature = "bedrock", feature = "vertex")))]
pub(crate) use cloud_provider;

/// A protocol's provider with a key, after the builder calls that follow.
macro_rules! provider {
    ($protocol:expr, $url:expr, $($calls:tt)*) => {{
        use buffaly_providers::{Anthropic, Gemini, Ollama, OpenAi, OpenAiChat};
        use $crate::support::{KEY, Protocol};
        let provider: std::sync::Arc<dyn buffaly_core::model::Provider> = match $protocol {
            Protocol::Chat => std::sync::Arc::new(OpenAiChat::new($url).api_key(KEY)$($calls)*),
            Protocol::Ollama => std::sync::Arc::new(Ollama::new($url).api_key(KEY)$($calls)*),
            Protocol::Responses => std::sync::Arc::new(OpenAi::new($url).api_key(KEY)$($calls)*),
            Protocol::Messages => std::sync::Arc::new(Anthropic::new($url).api_key(KEY)$($calls)*),
            Protocol::Gemini => std::sync::Arc::new(Gemini::new($url).api_key(KEY)$($calls)*),
            cloud => $crate::support::cloud_provider!(cloud, $url, $($calls)*),
        };
        provider
    }};
}
pub(crate) use provider;

impl Protocol {
    pub(crate) fn at(self, url: &str) -> Arc<dyn Provider> {
        self.with_timeout(url, Duration::from_secs(60))
    }

    pub(crate) fn with_timeout(self, url: &str, idle: Duration) -> Arc<dyn Provider> {
        provider!(self, url, .idle_timeout(idle))
    }

    /// The protocol on the wire, which a cloud may share with a vendor.
    pub(crate) fn wire(self) -> Self {
        match self {
            Self::Azure => Self::Responses,
            Self::VertexClaude => Self::Messages,
            Self::VertexGemini => Self::Gemini,
            own => own,
        }
    }

    /// The header that carries a key, and its value.
    pub(crate) fn key_header(self, key: &str) -> (&'static str, String) {
        match self {
            Self::Messages => ("x-api-key", key.into()),
            Self::Gemini => ("x-goog-api-key", key.into()),
            _ => ("authorization", format!("Bearer {key}")),
        }
    }

    /// The field of a request that holds the conversation.
    pub(crate) fn history(self) -> &'static str {
        match self.wire() {
            Self::Responses => "input",
            Self::Gemini => "contents",
            _ => "messages",
        }
    }

    pub(crate) fn frame(self, value: Value) -> String {
        if matches!(self, Self::Ollama | Self::Converse) { format!("{value}\n") } else { format!("data: {value}\n\n") }
    }

    pub(crate) fn text(self, text: &str) -> String {
        self.frame(match self {
            Self::Chat => return delta(json!({"content": text})),
            Self::Ollama => json!({"message": {"role": "assistant", "content": text}, "done": false}),
            Self::Responses | Self::Azure => json!({"type": "response.output_text.delta", "delta": text}),
            Self::Messages | Self::VertexClaude => {
                json!({"type": "content_block_delta", "delta": {"type": "text_delta", "text": text}})
            }
            Self::Gemini | Self::VertexGemini => json!({"candidates": [{"content": {"parts": [{"text": text}]}}]}),
            Self::Converse => json!({"contentBlockDelta": {"contentBlockIndex": 0, "delta": {"text": text}}}),
        })
    }

    /// The end of a reply, for a reason in the words of Chat Completions.
    pub(crate) fn end(self, reason: &str) -> String {
        let word = |words: [&'static str; 3]| {
            words[usize::from(reason == "length") + 2 * usize::from(reason == "content_filter")]
        };
        match self {
            Self::Chat => self.frame(json!({"choices": [{"delta": {}, "finish_reason": reason}]})) + "data: [DONE]\n\n",
            Self::Ollama => self.frame(json!({"done": true, "done_reason": reason})),
            Self::Responses | Self::Azure => self.frame(json!({
                "type": word(["response.completed", "response.incomplete", "response.incomplete"]),
                "response": {"incomplete_details": {"reason": word(["", "max_output_tokens", "content_filter"])}},
            })),
            Self::Converse => {
                let reason = word(["end_turn", "max_tokens", "content_filtered"]);
                self.frame(json!({"messageStop": {"stopReason": reason}})) + &self.frame(json!({"metadata": {}}))
            }
            Self::Messages | Self::VertexClaude => {
                let reason = word(["end_turn", "max_tokens", "refusal"]);
                self.frame(json!({"type": "message_delta", "delta": {"stop_reason": reason}}))
                    + &self.frame(json!({"type": "message_stop"}))
            }
            Self::Gemini | Self::VertexGemini => {
                self.frame(json!({"candidates": [{"finishReason": word(["STOP", "MAX_TOKENS", "SAFETY"])}]}))
            }
        }
    }

    /// A complete reply of these frames.
    pub(crate) fn streams(self, frames: impl IntoIterator<Item = Value>) -> Reply {
        Reply::ok(frames.into_iter().map(|frame| self.frame(frame)).collect::<String>() + &self.end("stop"))
    }

    pub(crate) fn says(self, text: &str) -> Reply {
        Reply::ok(self.text(text) + &self.end("stop"))
    }

    /// What the provider makes of this response.
    pub(crate) async fn decode(self, reply: Reply) -> Result<ModelReply> {
        ask(&*self.at(&Mock::always(reply).await.url)).await
    }

    /// The body that the provider sends for this request.
    pub(crate) async fn encode(self, request: ModelRequest) -> Result<Value> {
        // A reply that was cut short is acceptable whatever the tool choice.
        let mock = Mock::always(Reply::ok(self.end("length"))).await;
        self.at(&mock.url).respond(request, Deltas::default()).await?;
        Ok(mock.last().body)
    }

    /// The conversation in the request that follows this reply.
    pub(crate) async fn replay(self, reply: &ModelReply) -> Value {
        self.encode(after(request(), reply)).await.unwrap()[self.history()].take()
    }
}

/// The request that follows a reply, after its trip through storage, with a result for each call.
pub(crate) fn after(request: ModelRequest, reply: &ModelReply) -> ModelRequest {
    let stored = serde_json::to_string(&reply.blocks).unwrap();
    let results = calls(reply).map(|call| result(&call.wire_id, &call.name));
    continued(request, [ModelMessage::assistant(serde_json::from_str(&stored).unwrap())].into_iter().chain(results))
}

pub(crate) fn continued(mut request: ModelRequest, more: impl IntoIterator<Item = ModelMessage>) -> ModelRequest {
    request.messages.extend(more);
    request
}

pub(crate) fn result(id: &str, name: &str) -> ModelMessage {
    ModelMessage::Result(ResultMessage::new(id, name, "done"))
}

/// The same request for this model, with these options.
pub(crate) fn set(mut request: ModelRequest, model: &str, options: RequestOptions) -> ModelRequest {
    (request.model, request.options) = (model.into(), options);
    request
}

pub(crate) fn image() -> Attachment {
    Attachment::new(b"\x89PNG").unwrap()
}

pub(crate) fn pdf() -> Attachment {
    Attachment::new(b"%PDF-").unwrap().named("a.pdf")
}

/// A Chat Completions event with this delta.
pub(crate) fn delta(delta: Value) -> String {
    Protocol::Chat.frame(json!({"choices": [{"index": 0, "delta": delta, "finish_reason": null}]}))
}

/// A request that states its window, so that it makes one exchange on any protocol.
pub(crate) fn request() -> ModelRequest {
    let mut request = ModelRequest::new("m", vec![ModelMessage::user("hello")]);
    request.context_tokens = Some(8192);
    request
}

pub(crate) fn request_with_tool() -> ModelRequest {
    let mut request = request();
    request.tools = Arc::new(vec![ToolDefinition::new("look", "Looks.", json!({"type": "object"}))]);
    request
}

pub(crate) async fn ask(provider: &dyn Provider) -> Result<ModelReply> {
    provider.respond(request(), Deltas::default()).await
}

pub(crate) fn collector() -> (Deltas, Arc<Mutex<Vec<Delta>>>) {
    let seen = Arc::<Mutex<Vec<Delta>>>::default();
    let sink = seen.clone();
    (Deltas::new(move |delta| sink.lock().unwrap().push(delta)), seen)
}

pub(crate) fn calls(reply: &ModelReply) -> impl Iterator<Item = &CallBlock> {
    reply.blocks.iter().filter_map(|block| if let Block::Call(call) = block { Some(call) } else { None })
}

pub(crate) fn text(reply: &ModelReply) -> String {
    reply
        .blocks
        .iter()
        .filter_map(|block| if let Block::Text(text) = block { Some(&*text.text) } else { None })
        .collect()
}

pub(crate) fn call(id: &str, name: &str, arguments: Value) -> Block {
    Block::Call(CallBlock::new(id, name, arguments))
}
