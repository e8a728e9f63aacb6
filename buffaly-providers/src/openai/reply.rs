//! Decodes a response, streamed or whole.
//!
//! The items come from their own events, since the last event may list none.

use buffaly_core::model::{Deltas, Finish, Usage};
use serde_json::{Value, json};

use super::output::{Item, Output};
use crate::body::{items_of, text_in};
use crate::server::{Decoder, Fault, Joined, MAX_BLOCKS, Progress, Refusal};

#[derive(Default)]
pub(super) struct ReplyDecoder {
    deltas: Deltas,
    joined: Joined,
    items: Vec<Item>,
    finish: Option<Finish>,
    usage: Usage,
    begun: bool,
}

impl ReplyDecoder {
    pub(super) fn new(deltas: Deltas) -> Self {
        Self { deltas, ..Self::default() }
    }

    fn open(&mut self, value: Value, index: Option<u64>) -> Result<usize, Fault> {
        if self.items.len() == MAX_BLOCKS {
            return Err(Fault::Violation("sent too many items in one reply"));
        }
        self.joined.add_whole(&value, 0)?;
        self.items.push(Item { index, value, streamed: String::new(), is_done: false });
        Ok(self.items.len() - 1)
    }

    /// The open items of a kind that an event may mean. llama.cpp gives no index and not every id.
    fn candidates(&self, kind: &str, index: Option<u64>, id: &Value) -> Vec<usize> {
        let open = || self.items.iter().enumerate().filter(|(_, item)| !item.is_done && item.kind() == kind);
        let is_named = |item: &Item| id.is_string() && (item.value["id"] == *id || item.value["call_id"] == *id);
        let exact =
            open().find(
                |(_, item)| if index.is_some() && item.index.is_some() { item.index == index } else { is_named(item) },
            );
        match exact {
            Some((at, _)) => vec![at],
            None => open().filter(|(_, item)| index.is_none() || item.index.is_none()).map(|(at, _)| at).collect(),
        }
    }

    fn extend(&mut self, kind: &str, event: &Value, text: &str) -> Result<Progress, Fault> {
        let index = event["output_index"].as_u64();
        let at = match self.candidates(kind, index, &event["item_id"]).last() {
            Some(at) => *at,
            None if text.is_empty() => return Ok(Progress::None),
            None => self.open(json!({"type": kind}), index)?,
        };
        self.joined.add(text)?;
        self.items[at].streamed.push_str(text);
        self.show(kind, text);
        if kind == "function_call" {
            let place = self.items[..at].iter().filter(|item| item.kind() == kind).count();
            self.deltas.call(place, text_in(&self.items[at].value, "name"), text);
        }
        Ok(if text.is_empty() { Progress::None } else { Progress::Advanced })
    }

    fn close(&mut self, value: Value, index: Option<u64>) -> Result<(), Fault> {
        let id = value.get("call_id").unwrap_or(&value["id"]);
        let at = match self.candidates(text_in(&value, "type"), index, id).first() {
            Some(at) => *at,
            None => self.open(Value::Null, index)?,
        };
        self.joined.add_whole(&value, self.items[at].streamed.len())?;
        (self.items[at].value, self.items[at].is_done) = (value, true);
        let item = &self.items[at];
        if item.streamed.is_empty() && item.value["role"] != "user" {
            self.show(item.kind(), &item.text());
        }
        Ok(())
    }

    fn show(&self, kind: &str, text: &str) {
        match kind {
            "message" => self.deltas.text(text),
            "reasoning" => self.deltas.reasoning(text),
            _ => {}
        }
    }

    fn end(&mut self, response: &Value, status: &str) -> Result<Progress, Fault> {
        if response["error"].is_object() {
            return Err(Refusal::in_stream(response["error"].to_string().as_bytes()));
        }
        self.finish = Some(match (status, text_in(&response["incomplete_details"], "reason")) {
            ("incomplete", "content_filter") => Finish::Filtered,
            ("incomplete", _) => Finish::Length,
            ("completed" | "", _) => Finish::Complete,
            _ => return Err(Refusal::in_stream(format!("its reply ended with the status {status:?}").as_bytes())),
        });
        if !self.items.iter().any(|item| item.is_done) {
            for (item, index) in items_of(&response["output"]).iter().zip(0..) {
                self.close(item.clone(), Some(index))?;
            }
        }
        let figure = |path| response["usage"].pointer(path).and_then(Value::as_u64);
        self.usage.input_tokens = figure("/input_tokens");
        self.usage.output_tokens = figure("/output_tokens");
        self.usage.cached_tokens = figure("/input_tokens_details/cached_tokens");
        self.usage.cache_write_tokens = figure("/input_tokens_details/cache_write_tokens");
        self.usage.reasoning_tokens = figure("/output_tokens_details/reasoning_tokens");
        // Opening a page is no search, and is not billed as one.
        let is_search = |item: &&Item| item.kind() == "web_search_call" && item.value["action"]["type"] == "search";
        let billed = response.pointer("/tool_usage/web_search/num_requests").and_then(Value::as_u64);
        let searches = billed.unwrap_or_else(|| self.items.iter().filter(is_search).count() as u64);
        self.usage.web_searches = Some(searches).filter(|count| *count > 0);
        Ok(Progress::Ended)
    }
}

impl Decoder for ReplyDecoder {
    type Output = Output;

    fn accept(&mut self, data: &[u8]) -> Result<Progress, Fault> {
        if !data.starts_with(b"{") {
            return Ok(Progress::None);
        }
        let event: Value = serde_json::from_slice(data)?;
        let Some(kind) = text_in(&event, "type").strip_prefix("response.") else {
            return match (&event["output"], &event["error"]) {
                (Value::Array(_), _) => self.end(&event, text_in(&event, "status")),
                (_, Value::Null) if event["type"] != "error" => Ok(Progress::None),
                _ => Err(Refusal::in_stream(data)),
            };
        };
        self.begun = true;
        let (index, delta) = (event["output_index"].as_u64(), text_in(&event, "delta"));
        match kind {
            "output_item.added" => self.open(event["item"].clone(), index).map(|_| Progress::Advanced),
            "output_item.done" => self.close(event["item"].clone(), index).map(|()| Progress::Advanced),
            "output_text.delta" | "refusal.delta" => self.extend("message", &event, delta),
            "reasoning_summary_text.delta" | "reasoning_text.delta" => self.extend("reasoning", &event, delta),
            "reasoning_summary_part.added" if event["summary_index"].as_u64() > Some(0) => {
                self.extend("reasoning", &event, "\n\n")
            }
            "function_call_arguments.delta" => self.extend("function_call", &event, delta),
            "completed" | "incomplete" | "failed" | "cancelled" => {
                let stated = event["response"]["status"].as_str().filter(|_| kind == "completed");
                self.end(&event["response"], stated.unwrap_or(kind))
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

    fn finish(self) -> Result<Output, Fault> {
        if self.items.iter().any(|item| item.kind() == "function_call" && text_in(&item.value, "name").is_empty()) {
            return Err(Fault::Violation("sent a tool call without a name"));
        }
        Ok(Output { items: self.items, finish: self.finish.unwrap_or(Finish::Complete), usage: self.usage })
    }
}
