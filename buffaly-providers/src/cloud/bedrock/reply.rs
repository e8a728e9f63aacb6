//! Decodes the events of a Converse reply.
//!
//! Reasoning keeps its `signature` in its opaque data, or its `redacted` content in Base64.

use aws_smithy_types::base64;
use buffaly_core::model::{Block, CallBlock, Deltas, Finish, ModelReply, TextBlock, Usage};
use serde_json::{Value, json};

use crate::body::{object, text_in};
use crate::server::{Decoder, Fault, Joined, MAX_BLOCKS, Progress, Refusal};
use crate::transport::Body;

/// A block that is arriving. Only a call is announced.
#[derive(Default)]
struct Open {
    index: Option<u64>,
    kind: Kind,
    /// Its text, reasoning or arguments.
    text: String,
    signature: String,
    redacted: Vec<u8>,
    id: String,
    name: String,
}

#[derive(Clone, Copy, Default, PartialEq)]
enum Kind {
    #[default]
    Text,
    Reasoning,
    Call,
    /// A call that the server runs itself.
    Hosted,
}

#[derive(Default)]
pub(super) struct ReplyDecoder {
    deltas: Deltas,
    joined: Joined,
    blocks: Vec<Open>,
    finish: Option<Finish>,
    usage: Usage,
    begun: bool,
}

impl ReplyDecoder {
    pub(super) fn new(deltas: Deltas) -> Self {
        Self { deltas, ..Self::default() }
    }

    fn open(&mut self, block: Open) -> Result<usize, Fault> {
        if self.blocks.len() == MAX_BLOCKS {
            return Err(Fault::Violation("sent too many blocks in one reply"));
        }
        self.blocks.push(block);
        Ok(self.blocks.len() - 1)
    }

    fn start(&mut self, event: &Value) -> Result<Progress, Fault> {
        let Some(call) = event["start"].get("toolUse") else { return Ok(Progress::None) };
        let (id, name) = (text_in(call, "toolUseId").to_owned(), text_in(call, "name").to_owned());
        if name.is_empty() {
            return Err(Fault::Violation("sent a tool call without a name"));
        }
        self.joined.add_whole(call, 0)?;
        let kind = if call["type"] == "server_tool_use" { Kind::Hosted } else { Kind::Call };
        self.open(Open { index: event["contentBlockIndex"].as_u64(), kind, id, name, ..Open::default() })?;
        Ok(Progress::Advanced)
    }

    fn extend(&mut self, event: &Value) -> Result<Progress, Fault> {
        let (index, delta) = (event["contentBlockIndex"].as_u64(), &event["delta"]);
        let thought = &delta["reasoningContent"];
        let (kind, text) = match () {
            () if delta["toolUse"].is_object() => (Kind::Call, text_in(&delta["toolUse"], "input")),
            () if thought.is_object() => (Kind::Reasoning, text_in(thought, "text")),
            () => (Kind::Text, text_in(delta, "text")),
        };
        let pieces = [text, text_in(thought, "signature"), text_in(thought, "redactedContent")];
        if pieces.iter().all(|piece| piece.is_empty()) {
            return Ok(Progress::None);
        }
        pieces.iter().try_for_each(|piece| self.joined.add(piece))?;
        let is_meant = |block: &Open| block.index == index && (block.kind == kind || block.kind == Kind::Hosted);
        let at = match self.blocks.iter().rposition(is_meant) {
            Some(at) => at,
            None if kind == Kind::Call => return Err(Fault::Violation("added to a call that it had not begun")),
            None => self.open(Open { index, kind, ..Open::default() })?,
        };
        match self.blocks[at].kind {
            Kind::Text => self.deltas.text(text),
            Kind::Reasoning => self.deltas.reasoning(text),
            Kind::Call => {
                let place = self.blocks[..at].iter().filter(|block| block.kind == Kind::Call).count();
                self.deltas.call(place, &self.blocks[at].name, text);
            }
            Kind::Hosted => {}
        }
        let block = &mut self.blocks[at];
        block.text.push_str(text);
        block.signature.push_str(pieces[1]);
        block
            .redacted
            .extend(base64::decode(pieces[2]).map_err(|_| Fault::Violation("sent reasoning that is not Base64"))?);
        Ok(Progress::Advanced)
    }

    fn stop(&mut self, reason: &str) -> Result<Progress, Fault> {
        self.finish = Some(match reason {
            "max_tokens" | "model_context_window_exceeded" => Finish::Length,
            "content_filtered" | "guardrail_intervened" | "refusal" => Finish::Filtered,
            // Another attempt may get it right.
            "malformed_model_output" | "malformed_tool_use" => return Err(Fault::Spoilt(reason.to_owned())),
            _ => Finish::Complete,
        });
        Ok(Progress::Advanced)
    }

    fn count(&mut self, figures: &Value) {
        let figure = |name: &str| figures[name].as_u64();
        // The server's own input figure leaves out what it read from the cache or wrote to it.
        let inputs = ["inputTokens", "cacheReadInputTokens", "cacheWriteInputTokens"];
        self.usage.input_tokens = inputs.into_iter().filter_map(figure).reduce(u64::saturating_add);
        self.usage.output_tokens = figure("outputTokens");
        self.usage.cached_tokens = figure("cacheReadInputTokens");
        self.usage.cache_write_tokens = figure("cacheWriteInputTokens");
        let for_an_hour = |writes: &Vec<Value>| {
            let tokens = writes.iter().filter(|it| it["ttl"] == "1h").filter_map(|it| it["inputTokens"].as_u64());
            tokens.fold(0, u64::saturating_add)
        };
        self.usage.hour_cache_write_tokens =
            figures["cacheDetails"].as_array().filter(|it| !it.is_empty()).map(for_an_hour);
    }
}

impl Open {
    fn close(self) -> Option<Block> {
        match self.kind {
            Kind::Text => Some(Block::text(self.text)),
            Kind::Call => Some(Block::Call(CallBlock::new(self.id, self.name, self.text.into()))),
            Kind::Hosted => None,
            Kind::Reasoning => {
                let mut block = TextBlock::new(self.text);
                block.opaque = object([
                    ("signature", (!self.signature.is_empty()).then(|| json!(self.signature))),
                    ("redacted", (!self.redacted.is_empty()).then(|| base64::encode(self.redacted).into())),
                ]);
                Some(Block::Reasoning(block))
            }
        }
    }
}

impl Decoder for ReplyDecoder {
    type Output = ModelReply;

    fn as_text(body: Body) -> Body {
        super::events::lines(body)
    }

    fn accept(&mut self, data: &[u8]) -> Result<Progress, Fault> {
        if !data.starts_with(b"{") {
            return Ok(Progress::None);
        }
        let line: Value = serde_json::from_slice(data)?;
        if !line["error"].is_null() {
            return Err(Refusal::in_stream(data));
        }
        let Some((kind, event)) = line.as_object().and_then(|line| line.iter().next()) else {
            return Ok(Progress::None);
        };
        self.begun |= kind == "messageStart" || kind.starts_with("contentBlock");
        match kind.as_str() {
            "contentBlockStart" => self.start(event),
            "contentBlockDelta" => self.extend(event),
            "messageStop" => self.stop(text_in(event, "stopReason")),
            "metadata" => {
                self.count(&event["usage"]);
                Ok(if self.is_whole() { Progress::Ended } else { Progress::None })
            }
            _ => Ok(Progress::None),
        }
    }

    fn has_begun(&self) -> bool {
        self.begun
    }

    fn is_whole(&self) -> bool {
        self.finish.is_some()
    }

    fn finish(self) -> Result<ModelReply, Fault> {
        let mut reply = ModelReply::new(self.blocks.into_iter().filter_map(Open::close).collect());
        (reply.finish, reply.usage) = (self.finish.unwrap_or(Finish::Complete), self.usage);
        Ok(reply)
    }
}
