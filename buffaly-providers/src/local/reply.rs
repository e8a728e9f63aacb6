//! Sorts a model's text, as it arrives, into reasoning, answer and calls.
//!
//! Whatever could still become a marker is held back, and so is white space that a marker could
//! follow. The deltas therefore add up to exactly the text of the blocks.

use std::mem;

use buffaly_core::model::{Block, CallBlock, Deltas, ToolDefinition};

use super::{calls, prompt::CallFormat};

pub(super) const THINK: &str = "<think>";
const END_THINK: &str = "</think>";
pub(super) const CALL: &str = "<tool_call>";
const END_CALL: &str = "</tool_call>";
const LLAMA_CALL: &str = "<|python_tag|>";

#[derive(Clone, Copy, PartialEq)]
enum State {
    /// Nothing but white space yet.
    Opening,
    Reasoning,
    /// The reasoning is over, and the answer has not begun.
    Undecided,
    Text,
    Call,
    /// An answer that began with `{`, of which only the end will tell whether it is a call.
    Json,
}

pub(super) struct ReplyReader<'a> {
    state: State,
    held: String,
    /// Whether the last block is the one being written.
    open: bool,
    blocks: Vec<Block>,
    format: Option<CallFormat>,
    tools: &'a [ToolDefinition],
    deltas: &'a Deltas,
}

impl<'a> ReplyReader<'a> {
    pub(super) fn new(
        prompt: &str,
        format: Option<CallFormat>,
        tools: &'a [ToolDefinition],
        deltas: &'a Deltas,
    ) -> Self {
        let state = if opens_reasoning(prompt) { State::Reasoning } else { State::Opening };
        Self { state, held: String::new(), open: false, blocks: Vec::new(), format, tools, deltas }
    }

    /// Whether a special token means something here. The others are left out of the text.
    pub(super) fn understands(&self, special: &str) -> bool {
        [THINK, END_THINK].contains(&special)
            || self.call_marker() == Some(special)
            || (self.format == Some(CallFormat::Tagged) && special == END_CALL)
    }

    pub(super) fn is_reasoning(&self) -> bool {
        self.state == State::Reasoning
    }

    pub(super) fn push(&mut self, text: &str) {
        self.held.push_str(text);
        while let Some(next) = self.advance() {
            (self.state, self.open) = (next, false);
        }
    }

    pub(super) fn finish(mut self) -> Vec<Block> {
        let rest = mem::take(&mut self.held);
        match self.state {
            State::Call => self.add_calls(calls::marked(&rest)),
            State::Json => match calls::unmarked(&rest, self.tools) {
                Some(calls) => self.add_calls(calls),
                None => self.write(rest.trim_end()),
            },
            _ => self.write(rest.trim_end()),
        }
        self.blocks
    }

    fn call_marker(&self) -> Option<&'static str> {
        self.format.map(|format| if format == CallFormat::Tagged { CALL } else { LLAMA_CALL })
    }

    /// Uses up what it can of the held text, and gives the next state if this one is over.
    fn advance(&mut self) -> Option<State> {
        let start = self.held.trim_start();
        match self.state {
            State::Opening if THINK.starts_with(start) && start != THINK => None,
            State::Opening => match start.strip_prefix(THINK) {
                Some(rest) => {
                    self.held = rest.to_owned();
                    Some(State::Reasoning)
                }
                None => Some(State::Undecided),
            },
            State::Reasoning => self.write_until(Some(END_THINK)).then_some(State::Undecided),
            State::Undecided if start.is_empty() => None,
            State::Undecided if self.format == Some(CallFormat::Bare) && start.starts_with('{') => Some(State::Json),
            State::Undecided => Some(State::Text),
            State::Text => self.write_until(self.call_marker()).then_some(State::Call),
            State::Call => {
                let (end, _) = self.held.match_indices(END_CALL).find(|(at, _)| !ends_in_string(&self.held[..*at]))?;
                self.add_calls(calls::marked(&self.held[..end]));
                self.held.drain(..end + END_CALL.len());
                Some(State::Text)
            }
            State::Json => None,
        }
    }

    /// Writes the text that is surely before `marker`, and says whether the marker has come.
    fn write_until(&mut self, marker: Option<&str>) -> bool {
        let held = mem::take(&mut self.held);
        if let Some((before, after)) = marker.and_then(|marker| held.split_once(marker)) {
            self.write(before.trim_end());
            self.held = after.to_owned();
            return true;
        }
        let begun = marker.and_then(|marker| (1..marker.len()).rev().find_map(|n| held.strip_suffix(&marker[..n])));
        let sure = begun.unwrap_or(&held).trim_end();
        self.write(sure);
        self.held = held[sure.len()..].to_owned();
        false
    }

    fn write(&mut self, text: &str) {
        // Text that goes on after a call keeps the space that parts it from the text before.
        let goes_on = self.open || self.blocks.iter().any(|block| matches!(block, Block::Text(_)));
        let text = if goes_on { text } else { text.trim_start() };
        if text.is_empty() {
            return;
        }
        if !mem::replace(&mut self.open, true) {
            self.blocks.push(if self.is_reasoning() { Block::reasoning("") } else { Block::text("") });
        }
        match self.blocks.last_mut() {
            Some(Block::Reasoning(block)) => {
                block.text.push_str(text);
                self.deltas.reasoning(text);
            }
            Some(Block::Text(block)) => {
                block.text.push_str(text);
                self.deltas.text(text);
            }
            _ => {}
        }
    }

    fn add_calls(&mut self, calls: Vec<CallBlock>) {
        self.blocks.extend(calls.into_iter().map(Block::Call));
    }
}

/// Whether the template has written the reasoning's opening tag for the model.
pub(super) fn opens_reasoning(prompt: &str) -> bool {
    prompt.trim_end().ends_with(THINK)
}

/// Whether this much JSON ends inside a string, where a closing tag is only an argument's text.
fn ends_in_string(json: &str) -> bool {
    let (mut inside, mut escaped) = (false, false);
    for byte in json.bytes() {
        inside ^= byte == b'"' && !escaped;
        escaped = inside && byte == b'\\' && !escaped;
    }
    inside
}
