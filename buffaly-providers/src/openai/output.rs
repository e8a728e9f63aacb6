//! Turns the items of a response into a reply.
//!
//! A block's opaque data holds its item's `id`, and a message's `phase`. That of reasoning also
//! holds the `item` to send back, and the id of the one that came `next`. A search of the web is
//! kept as reasoning without text.

use buffaly_core::model::{Block, CallBlock, Finish, ModelReply, TextBlock, Usage};
use serde_json::Value;

use crate::body::{items_of, object, search, text_in};

/// A whole response.
pub(super) struct Output {
    pub(super) items: Vec<Item>,
    pub(super) finish: Finish,
    pub(super) usage: Usage,
}

/// An output item.
pub(super) struct Item {
    pub(super) index: Option<u64>,
    /// The item as the server last gave it.
    pub(super) value: Value,
    /// The text or arguments that came in pieces.
    pub(super) streamed: String,
    pub(super) is_done: bool,
}

impl Output {
    pub(super) fn into_reply(self) -> ModelReply {
        let next = |at: usize| self.items.get(at + 1).and_then(|item| item.field("id"));
        let blocks = self.items.iter().enumerate().filter_map(|(at, item)| item.block(next(at)));
        let mut reply = ModelReply::new(blocks.collect());
        (reply.finish, reply.usage) = (self.finish, self.usage);
        reply
    }
}

impl Item {
    pub(super) fn kind(&self) -> &str {
        text_in(&self.value, "type")
    }

    /// The readable part of a message or of reasoning.
    pub(super) fn text(&self) -> String {
        let texts = |field: &str| {
            items_of(&self.value[field]).iter().filter_map(|part| part["text"].as_str().or(part["refusal"].as_str()))
        };
        let candidates = [texts("summary").collect::<Vec<_>>().join("\n\n"), texts("content").collect()];
        candidates.into_iter().find(|text| self.is_done && !text.is_empty()).unwrap_or_else(|| self.streamed.clone())
    }

    fn field(&self, name: &str) -> Option<Value> {
        self.value.get(name).filter(|value| !value.is_null() && *value != "").cloned()
    }

    fn block(&self, next: Option<Value>) -> Option<Block> {
        let text = |opaque| {
            let mut block = TextBlock::new(self.text());
            block.opaque = opaque;
            block
        };
        let id = ("id", self.field("id"));
        match self.kind() {
            "message" => {
                let mut said = text(object([id, ("phase", self.field("phase"))]));
                let notes = items_of(&self.value["content"]).iter().flat_map(|part| items_of(&part["annotations"]));
                let pages = notes.filter(|note| note["type"] == "url_citation");
                said.citations = pages.filter_map(|page| search::citation(page, "url")).collect();
                Some(Block::Text(said))
            }
            "web_search_call" => {
                let item = self.is_done.then(|| self.value.clone());
                Some(Block::Reasoning(text(object([id, ("item", item), ("next", next)]))))
            }
            "reasoning" => Some(Block::Reasoning(text(object([id, ("item", self.sealed()), ("next", next)])))),
            "function_call" => {
                let arguments = self.field("arguments").filter(|_| self.is_done || self.streamed.is_empty());
                let arguments = arguments.unwrap_or_else(|| self.streamed.as_str().into());
                let mut call = CallBlock::new(text_in(&self.value, "call_id"), text_in(&self.value, "name"), arguments);
                call.opaque = object([id]);
                Some(Block::Call(call))
            }
            _ => None,
        }
    }

    /// Reasoning as an input item. One that holds only an id and a summary means nothing to a
    /// server that stored nothing.
    fn sealed(&self) -> Option<Value> {
        let content = self.field("content").filter(|content| !items_of(content).is_empty());
        let encrypted = self.field("encrypted_content");
        if !self.is_done || content.is_none() && encrypted.is_none() {
            return None;
        }
        object([
            ("type", self.field("type")),
            ("id", self.field("id")),
            ("summary", Some(items_of(&self.value["summary"]).into())),
            ("content", content),
            ("encrypted_content", encrypted),
        ])
    }
}
