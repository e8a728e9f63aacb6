//! Decodes a Gemini reply, streamed or whole.
//!
//! A block's opaque data holds the `signature` of its part, and a call's the server's `id`. A part
//! that only the server understands is reasoning without text that keeps the whole `part` there.

use std::collections::HashSet;

use buffaly_core::model::{Block, CallBlock, Citation, Deltas, Finish, ModelReply, TextBlock, Usage};
use serde_json::{Value, json};

use crate::body::{items_of, object, search, text_in};
use crate::server::{Decoder, Fault, Joined, MAX_BLOCKS, Progress, Refusal};

const FILTERS: &[&str] = &["SAFETY", "RECITATION", "LANGUAGE", "BLOCKLIST", "PROHIBITED_CONTENT", "SPII"];

#[derive(Default)]
pub(super) struct ReplyDecoder {
    deltas: Deltas,
    joined: Joined,
    blocks: Vec<Block>,
    finish: Option<Finish>,
    usage: Usage,
    begun: bool,
    citations: Vec<Citation>,
    queries: HashSet<String>,
}

impl ReplyDecoder {
    pub(super) fn new(deltas: Deltas) -> Self {
        Self { deltas, ..Self::default() }
    }

    fn part(&mut self, part: &Value) -> Result<Progress, Fault> {
        let field = |of: &Value, name: &str| of.get(name).filter(|value| value.is_string() && *value != "").cloned();
        let signature = ("signature", field(part, "thoughtSignature"));
        let is_bare = |name: &String| ["text", "thought", "thoughtSignature"].contains(&name.as_str());
        let mut block = TextBlock::new(text_in(part, "text"));
        self.joined.add(&block.text)?;
        if part.as_object().is_some_and(|fields| fields.keys().any(|name| name != "text" && name != "thought")) {
            self.joined.add_whole(part, block.text.len())?;
        }
        let block = if let Some(function) = part.get("functionCall").filter(|function| !function.is_null()) {
            let name = field(function, "name").ok_or(Fault::Violation("sent a tool call without a name"))?;
            let mut call =
                CallBlock::new(text_in(function, "id"), name.as_str().unwrap_or_default(), function["args"].clone());
            call.opaque = object([signature, ("id", field(function, "id"))]);
            Block::Call(call)
        } else if part["text"].is_string() || part.as_object().is_none_or(|fields| fields.keys().all(is_bare)) {
            block.opaque = object([signature]);
            if block.text.is_empty() && block.opaque.is_none() {
                return Ok(Progress::None);
            } else if part["thought"] == true {
                self.deltas.reasoning(&block.text);
                Block::Reasoning(block)
            } else {
                self.deltas.text(&block.text);
                Block::Text(block)
            }
        } else {
            block.opaque = Some(json!({"part": part}));
            Block::Reasoning(block)
        };
        self.push(block)
    }

    /// Joins pieces of text. A signed part must go back as it came, so it joins no other.
    fn push(&mut self, block: Block) -> Result<Progress, Fault> {
        match (self.blocks.last_mut(), &block) {
            (Some(Block::Text(last)), Block::Text(more)) | (Some(Block::Reasoning(last)), Block::Reasoning(more))
                if last.opaque.is_none() && more.opaque.is_none() =>
            {
                last.text.push_str(&more.text);
            }
            _ => self.blocks.push(block),
        }
        if self.blocks.len() > MAX_BLOCKS {
            return Err(Fault::Violation("sent too many parts in one reply"));
        }
        Ok(Progress::Advanced)
    }

    fn candidate(&mut self, candidate: &Value) -> Result<Progress, Fault> {
        let (parts, mut progress) = (items_of(&candidate["content"]["parts"]), Progress::None);
        for part in parts {
            progress = progress.max(self.part(part)?);
        }
        self.ground(&candidate["groundingMetadata"])?;
        let finish = match text_in(candidate, "finishReason") {
            "" | "FINISH_REASON_UNSPECIFIED" => return Ok(progress),
            // The server says this also before it runs code, and then goes on.
            "STOP" if parts.last().is_some_and(|part| part.get("executableCode").is_some()) => return Ok(progress),
            "STOP" => Finish::Complete,
            "MAX_TOKENS" => Finish::Length,
            reason if FILTERS.iter().any(|filter| reason.ends_with(filter)) => Finish::Filtered,
            "MISSING_THOUGHT_SIGNATURE" => {
                return Err(Refusal::in_stream(b"its reply ended with the reason MISSING_THOUGHT_SIGNATURE"));
            }
            // Such as a call that the server could not parse, which another attempt may get right.
            reason => return Err(Fault::Spoilt(reason.to_owned())),
        };
        Ok(if self.finish.replace(finish).is_none() { Progress::Advanced } else { progress })
    }

    /// Notes what a search asked and found. Later chunks may repeat it.
    fn ground(&mut self, grounding: &Value) -> Result<(), Fault> {
        for page in items_of(&grounding["groundingChunks"]).iter().map(|chunk| &chunk["web"]) {
            self.joined.add_whole(page, 0)?;
            self.citations.extend(search::citation(page, "uri"));
        }
        for query in items_of(&grounding["webSearchQueries"]).iter().filter_map(Value::as_str) {
            self.joined.add(query)?;
            self.queries.extend((!query.is_empty()).then(|| query.to_owned()));
        }
        Ok(())
    }

    /// Figures are running totals, and one that is zero is left out.
    fn count(&mut self, figures: &Value) {
        let figure = |name: &str| figures[name].as_u64();
        let sum = |names: [&str; 2]| names.into_iter().filter_map(figure).fold(0, u64::saturating_add);
        if figure("promptTokenCount").is_some() {
            let input = sum(["promptTokenCount", "toolUsePromptTokenCount"]);
            self.usage = Usage::new(input, sum(["candidatesTokenCount", "thoughtsTokenCount"]));
            self.usage.cached_tokens = figure("cachedContentTokenCount");
            self.usage.reasoning_tokens = figure("thoughtsTokenCount");
        }
    }
}

impl Decoder for ReplyDecoder {
    type Output = ModelReply;

    fn accept(&mut self, data: &[u8]) -> Result<Progress, Fault> {
        if !data.starts_with(b"{") {
            return Ok(Progress::None);
        }
        let chunk: Value = serde_json::from_slice(data)?;
        if !chunk["error"].is_null() {
            return Err(Refusal::in_stream(data));
        }
        self.begun |= chunk["candidates"].is_array() || chunk["usageMetadata"].is_object();
        self.count(&chunk["usageMetadata"]);
        if chunk["promptFeedback"]["blockReason"].is_string() {
            self.finish = Some(Finish::Filtered);
            return Ok(Progress::Ended);
        }
        // Only the first of several candidates is the reply.
        let first =
            items_of(&chunk["candidates"]).iter().find(|candidate| candidate["index"].as_u64().unwrap_or(0) == 0);
        first.map_or(Ok(Progress::None), |candidate| self.candidate(candidate))
    }

    fn has_begun(&self) -> bool {
        self.begun
    }

    fn is_whole(&self) -> bool {
        self.finish.is_some()
    }

    fn finish(mut self) -> Result<ModelReply, Fault> {
        if let Some(Block::Text(last)) = self.blocks.iter_mut().rfind(|block| matches!(block, Block::Text(_))) {
            last.citations = self.citations;
        }
        self.usage.web_searches = Some(self.queries.len() as u64).filter(|count| *count > 0);
        let mut reply = ModelReply::new(self.blocks);
        (reply.finish, reply.usage) = (self.finish.unwrap_or(Finish::Complete), self.usage);
        Ok(reply)
    }
}
