//! Decodes a Chat Completions reply, streamed or whole.

use buffaly_core::model::{Block, Deltas, Finish, ModelReply, Usage};
use serde::Deserialize;
use serde_json::{Map, Value};

use super::calls::{Calls, Fragment};
use super::reasoning::{self, Reasoning};
use crate::server::{Decoder, Fault, Joined, Progress, Refusal};

/// One frame. Gateways add frames of their own, so every field is optional.
#[derive(Deserialize)]
struct Chunk {
    choices: Option<Vec<Choice>>,
    usage: Option<Value>,
    error: Option<Value>,
    object: Option<Value>,
}

#[derive(Deserialize)]
struct Choice {
    index: Option<i64>,
    delta: Option<Message>,
    message: Option<Message>,
    finish_reason: Option<String>,
    error: Option<Value>,
}

#[derive(Deserialize)]
struct Message {
    content: Option<Value>,
    refusal: Option<String>,
    reasoning_content: Option<Value>,
    reasoning: Option<Value>,
    reasoning_details: Option<Vec<Map<String, Value>>>,
    extra_content: Option<Value>,
    tool_calls: Option<Vec<Fragment>>,
}

#[derive(Default)]
pub(super) struct ReplyDecoder {
    deltas: Deltas,
    joined: Joined,
    reasoning: Reasoning,
    text: String,
    calls: Calls,
    finish: Option<Finish>,
    usage: Usage,
    begun: bool,
    /// Whether the frame being read has added anything.
    advanced: bool,
}

impl ReplyDecoder {
    pub(super) fn new(deltas: Deltas) -> Self {
        Self { deltas, ..Self::default() }
    }

    fn choice(&mut self, choice: Choice) -> Result<(), Fault> {
        if let Some(error) = choice.error.filter(is_error) {
            return Err(Refusal::in_stream(error.to_string().as_bytes()));
        }
        self.begun = true;
        let is_first = self.text.is_empty() && self.calls.is_empty() && !self.reasoning.has_content();
        match (choice.delta, choice.message) {
            (Some(delta), _) => self.message(delta)?,
            (None, Some(mut whole)) if is_first => {
                for (call, index) in whole.tool_calls.iter_mut().flatten().zip(0..) {
                    call.index = Some(index);
                }
                self.message(whole)?;
                self.finish = Some(Finish::Complete);
            }
            // A later whole message should only repeat the reply. To skip any other would lose text.
            (None, Some(Message { content: Some(Value::String(text)), .. }))
                if !text.is_empty() && text.trim() != self.text.trim() =>
            {
                return Err(Fault::Violation("sent whole messages that differ"));
            }
            _ => {}
        }
        let finish = match choice.finish_reason.as_deref() {
            None | Some("" | "null") => return Ok(()),
            Some("length" | "model_length" | "max_tokens") => Finish::Length,
            Some("content_filter") => Finish::Filtered,
            Some(reason @ ("error" | "abort" | "network_error" | "insufficient_system_resource")) => {
                return Err(Refusal::in_stream(format!("its reply ended with the reason {reason:?}").as_bytes()));
            }
            Some(_) => Finish::Complete,
        };
        // A gateway's closing "stop" must not hide that the reply was cut.
        if matches!(self.finish, None | Some(Finish::Complete)) {
            self.advanced |= self.finish.replace(finish).is_none();
        }
        Ok(())
    }

    fn message(&mut self, message: Message) -> Result<(), Fault> {
        let details = message.reasoning_details.unwrap_or_default();
        // Servers that use several of these fields put the same text in each.
        let fields = [("reasoning_content", &message.reasoning_content), ("reasoning", &message.reasoning)];
        let plain = fields.into_iter().filter_map(|(field, text)| Some((field, text.as_ref()?.as_str()?)));
        let plain = plain.min_by_key(|(_, text)| text.is_empty());
        if let Some((field, text)) = plain {
            self.reason(Some(field), text)?;
        }
        for detail in details {
            if plain.is_none_or(|(_, text)| text.is_empty()) {
                self.reason(None, reasoning::text_of_detail(&detail))?;
            }
            self.reasoning.add_detail(detail)?;
            self.advanced = true;
        }
        if message.extra_content.is_some() {
            self.reasoning.extra_content = message.extra_content;
        }
        match &message.content {
            Some(Value::String(text)) => self.say(text)?,
            Some(Value::Array(parts)) => parts.iter().try_for_each(|part| self.part(part))?,
            None => {}
            Some(_) => return Err(Fault::Violation("sent content that is not text")),
        }
        self.say(message.refusal.as_deref().unwrap_or_default())?;
        for fragment in message.tool_calls.unwrap_or_default() {
            self.calls.add(fragment, &mut self.joined, &self.deltas)?;
            self.advanced = true;
        }
        Ok(())
    }

    fn part(&mut self, part: &Value) -> Result<(), Fault> {
        for thought in part["thinking"].as_array().into_iter().flatten() {
            self.reason(Some(reasoning::IN_CONTENT), thought["text"].as_str().unwrap_or_default())?;
        }
        self.say(part["text"].as_str().unwrap_or_default())
    }

    fn say(&mut self, text: &str) -> Result<(), Fault> {
        self.joined.add(text)?;
        self.advanced |= !text.is_empty();
        self.deltas.text(text);
        self.text.push_str(text);
        Ok(())
    }

    fn reason(&mut self, field: Option<&'static str>, text: &str) -> Result<(), Fault> {
        self.joined.add(text)?;
        self.advanced |= !text.is_empty();
        self.deltas.reasoning(text);
        self.reasoning.add_text(field, text);
        Ok(())
    }

    /// Figures are running totals, so a later one replaces an earlier one.
    fn count(&mut self, figures: &Value) {
        let figure = |paths: &[&str]| paths.iter().find_map(|path| figures.pointer(path)?.as_u64());
        let input = figure(&["/prompt_tokens"]);
        // Some servers leave reasoning out of the completion figure, but not out of the total.
        let rest = figure(&["/total_tokens"]).zip(input).and_then(|(total, input)| total.checked_sub(input));
        let output = figure(&["/completion_tokens"]).max(rest);
        let cached = figure(&["/prompt_tokens_details/cached_tokens", "/prompt_cache_hit_tokens", "/cached_tokens"]);
        let written = figure(&["/prompt_tokens_details/cache_write_tokens"]);
        let reasoning = figure(&["/completion_tokens_details/reasoning_tokens", "/reasoning_tokens"]);
        // No request is empty: this is a placeholder from a server that does not count.
        if input == Some(0) && output == Some(0) {
            return;
        }
        let usage = &mut self.usage;
        usage.input_tokens = input.or(usage.input_tokens);
        usage.output_tokens = output.or(usage.output_tokens);
        usage.cached_tokens = cached.or(usage.cached_tokens);
        usage.cache_write_tokens = written.or(usage.cache_write_tokens);
        usage.reasoning_tokens = reasoning.or(usage.reasoning_tokens);
    }
}

/// Some gateways put an empty `error` in every frame.
fn is_error(error: &Value) -> bool {
    match error {
        Value::String(text) => !text.is_empty(),
        Value::Object(fields) => !fields.is_empty(),
        other => other == true,
    }
}

impl Decoder for ReplyDecoder {
    type Output = ModelReply;

    fn accept(&mut self, data: &[u8]) -> Result<Progress, Fault> {
        if data == b"[DONE]" {
            self.finish = self.finish.or(self.begun.then_some(Finish::Complete));
            return Ok(Progress::Ended);
        }
        if !data.starts_with(b"{") {
            return Ok(Progress::None);
        }
        let chunk: Chunk = serde_json::from_slice(data)?;
        if chunk.error.as_ref().is_some_and(is_error) || chunk.object.is_some_and(|object| object == "error") {
            return Err(Refusal::in_stream(data));
        }
        // Only the first of several candidates is the reply.
        for choice in chunk.choices.into_iter().flatten().filter(|choice| choice.index.unwrap_or(0) == 0) {
            self.choice(choice)?;
        }
        if let Some(figures) = &chunk.usage {
            self.count(figures);
        }
        Ok(if std::mem::take(&mut self.advanced) { Progress::Advanced } else { Progress::None })
    }

    fn has_begun(&self) -> bool {
        self.begun
    }

    fn is_whole(&self) -> bool {
        self.finish.is_some()
    }

    fn finish(self) -> Result<ModelReply, Fault> {
        let finish = self.finish.unwrap_or(Finish::Complete);
        let calls = self.calls.into_blocks(finish)?;
        let mut blocks = Vec::new();
        // Beside calls, DeepSeek wants even an empty reasoning field back.
        if self.reasoning.has_content() || !calls.is_empty() {
            blocks.extend(self.reasoning.into_block());
        }
        if !self.text.is_empty() {
            blocks.push(Block::text(self.text));
        }
        blocks.extend(calls);
        let mut reply = ModelReply::new(blocks);
        reply.finish = finish;
        reply.usage = self.usage;
        Ok(reply)
    }
}
