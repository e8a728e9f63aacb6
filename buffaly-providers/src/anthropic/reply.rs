//! Decodes a Messages reply, streamed or whole.
//!
//! Thinking keeps its `signature` in its opaque data. Redacted thinking, and any block that only
//! the server understands, is reasoning without text that keeps the whole `block` there. Text keeps its
//! `citations` of the web as they came.

use buffaly_core::model::{Block, CallBlock, Deltas, Finish, ModelReply, TextBlock, Usage};
use serde_json::{Map, Value, json};

use crate::body::{items_of, search, text_in};
use crate::server::{Decoder, Fault, Joined, MAX_BLOCKS, Progress, Refusal};

/// A block that is arriving. llama.cpp opens the next before it closes the last.
struct Open {
    index: Option<u64>,
    start: Value,
    /// Its text, thinking or arguments.
    text: String,
    signature: String,
    citations: Vec<Value>,
}

/// One response, which is the whole reply unless the server paused its own tools.
pub(super) struct Leg {
    pub(super) reply: ModelReply,
    pub(super) is_paused: bool,
}

#[derive(Default)]
pub(super) struct ReplyDecoder {
    deltas: Deltas,
    joined: Joined,
    blocks: Vec<Open>,
    finish: Option<Finish>,
    /// The latest of each usage figure.
    figures: Map<String, Value>,
    begun: bool,
    is_paused: bool,
}

impl ReplyDecoder {
    pub(super) fn new(deltas: Deltas) -> Self {
        Self { deltas, ..Self::default() }
    }

    fn open(&mut self, start: &Value, index: Option<u64>) -> Result<Progress, Fault> {
        if self.blocks.len() == MAX_BLOCKS {
            return Err(Fault::Violation("sent too many blocks in one reply"));
        }
        if !start.is_object() || start["type"] == "tool_use" && text_in(start, "name").is_empty() {
            return Err(Fault::Violation("sent an empty block, or a tool call without a name"));
        }
        self.joined.add_whole(start, text_in(start, "text").len() + text_in(start, "thinking").len())?;
        let (text, signature, citations) = (String::new(), String::new(), items_of(&start["citations"]).to_vec());
        self.blocks.push(Open { index, start: start.clone(), text, signature, citations });
        self.extend(start, index).map(|_| Progress::Advanced)
    }

    fn extend(&mut self, delta: &Value, index: Option<u64>) -> Result<Progress, Fault> {
        let at = match self.blocks.iter().rposition(|block| index.is_none() || block.index == index) {
            Some(at) => at,
            None if delta["type"] == "text_delta" => {
                return self.open(&json!({"type": "text", "text": delta["text"]}), index);
            }
            None => return Err(Fault::Violation("added to a block that it had not opened")),
        };
        if let Some(citation) = delta.get("citation") {
            self.joined.add_whole(citation, 0)?;
            self.blocks[at].citations.push(citation.clone());
        }
        let pieces = ["text", "thinking", "partial_json", "signature"].map(|field| text_in(delta, field));
        pieces.iter().try_for_each(|piece| self.joined.add(piece))?;
        let [text, thinking, arguments, signature] = pieces;
        self.deltas.text(text);
        self.deltas.reasoning(thinking);
        let is_call = |block: &Open| block.start["type"] == "tool_use";
        if is_call(&self.blocks[at]) {
            let place = self.blocks[..at].iter().filter(|block| is_call(block)).count();
            self.deltas.call(place, text_in(&self.blocks[at].start, "name"), arguments);
        }
        let block = &mut self.blocks[at];
        block.text.extend([text, thinking, arguments]);
        block.signature.push_str(signature);
        Ok(if pieces.iter().all(|piece| piece.is_empty()) { Progress::None } else { Progress::Advanced })
    }

    fn stop(&mut self, reason: &Value) {
        self.is_paused |= reason == "pause_turn";
        self.finish = match reason.as_str() {
            None => self.finish,
            Some("max_tokens" | "model_context_window_exceeded" | "pause_turn") => Some(Finish::Length),
            Some("refusal") => Some(Finish::Filtered),
            Some(_) => Some(Finish::Complete),
        };
    }

    fn count(&mut self, usage: &Value) {
        let figures = usage.as_object().into_iter().flatten().filter(|(_, figure)| !figure.is_null());
        self.figures.extend(figures.map(|(name, figure)| (name.clone(), figure.clone())));
    }

    fn usage(&self) -> Usage {
        let figure = |name: &str| self.figures.get(name)?.as_u64();
        let mut usage = Usage::default();
        // The server's own input figure leaves out what it read from the cache or wrote to it.
        let inputs = ["input_tokens", "cache_read_input_tokens", "cache_creation_input_tokens"];
        usage.input_tokens = inputs.into_iter().filter_map(figure).reduce(u64::saturating_add).filter(|sum| *sum > 0);
        usage.output_tokens = figure("output_tokens");
        usage.cached_tokens = figure("cache_read_input_tokens");
        usage.cache_write_tokens = figure("cache_creation_input_tokens");
        usage.hour_cache_write_tokens =
            self.figures.get("cache_creation").and_then(|writes| writes["ephemeral_1h_input_tokens"].as_u64());
        usage.reasoning_tokens =
            self.figures.get("output_tokens_details").and_then(|more| more["thinking_tokens"].as_u64());
        let searches = self.figures.get("server_tool_use").and_then(|uses| uses["web_search_requests"].as_u64());
        usage.web_searches = searches.filter(|count| *count > 0);
        usage
    }
}

impl Open {
    fn close(mut self) -> Option<Block> {
        let reasoning = |text: String, opaque| {
            let mut block = TextBlock::new(text);
            block.opaque = Some(opaque);
            Some(Block::Reasoning(block))
        };
        match text_in(&self.start, "type") {
            "text" => {
                self.citations.retain(|citation| citation["type"] == "web_search_result_location");
                let mut block = TextBlock::new(self.text);
                block.citations = self.citations.iter().filter_map(|page| search::citation(page, "url")).collect();
                block.opaque = (!self.citations.is_empty()).then(|| json!({"citations": self.citations}));
                (!block.text.is_empty()).then_some(Block::Text(block))
            }
            "thinking" => reasoning(self.text, json!({"signature": self.signature})),
            "tool_use" => {
                let arguments = if self.text.is_empty() { self.start["input"].clone() } else { self.text.into() };
                Some(Block::Call(CallBlock::new(text_in(&self.start, "id"), text_in(&self.start, "name"), arguments)))
            }
            _ => {
                if let Ok(input @ Value::Object(_)) = serde_json::from_str(&self.text) {
                    self.start["input"] = input;
                }
                reasoning(String::new(), json!({"block": self.start}))
            }
        }
    }
}

impl Decoder for ReplyDecoder {
    type Output = Leg;

    fn accept(&mut self, data: &[u8]) -> Result<Progress, Fault> {
        if !data.starts_with(b"{") {
            return Ok(Progress::None);
        }
        let event: Value = serde_json::from_slice(data)?;
        if event["type"] == "error" || !event["error"].is_null() {
            return Err(Refusal::in_stream(data));
        }
        let (kind, index) = (text_in(&event, "type"), event["index"].as_u64());
        self.begun |= kind.starts_with("message") || kind.starts_with("content_block");
        match kind {
            "message_start" => self.count(&event["message"]["usage"]),
            "content_block_start" => return self.open(&event["content_block"], index),
            "content_block_delta" => return self.extend(&event["delta"], index),
            "message_delta" => {
                self.stop(&event["delta"]["stop_reason"]);
                self.count(&event["usage"]);
                return Ok(if self.is_whole() { Progress::Advanced } else { Progress::None });
            }
            "message" | "message_stop" => {
                for block in items_of(&event["content"]) {
                    self.open(block, None)?;
                }
                self.stop(&event["stop_reason"]);
                self.count(&event["usage"]);
                self.finish.get_or_insert(Finish::Complete);
                return Ok(Progress::Ended);
            }
            _ => {}
        }
        Ok(Progress::None)
    }

    fn has_begun(&self) -> bool {
        self.begun
    }

    fn is_whole(&self) -> bool {
        self.finish.is_some()
    }

    fn finish(self) -> Result<Leg, Fault> {
        let (finish, usage) = (self.finish.unwrap_or(Finish::Complete), self.usage());
        let mut reply = ModelReply::new(self.blocks.into_iter().filter_map(Open::close).collect());
        (reply.finish, reply.usage) = (finish, usage);
        Ok(Leg { reply, is_paused: self.is_paused })
    }
}
