//! A reply while it is written: which tokens may come next, and what those so far add up to.

use buffaly_core::Result;
use buffaly_core::model::{Block, Deltas, Effort, Finish, ModelReply, ModelRequest, ToolChoice, Usage};

use super::prompt::Decoder;
use super::reply::{CALL, ReplyReader, THINK};
use super::{engine::Engine, fault::invalid, grammar::Grammar};

pub(super) struct Draft<'a> {
    engine: &'a Engine,
    reader: ReplyReader<'a>,
    decoder: Decoder<'a>,
    form: Form<'a>,
    /// Text that comes next whatever the model would write.
    dictated: String,
    may_call: bool,
    stopped: bool,
    written: usize,
    reasoned: u64,
}

enum Form<'a> {
    Free,
    /// The reasoning is free. The grammar and its opening apply after that.
    Deferred(Grammar<'a>, String),
    Bound(Grammar<'a>),
}

impl<'a> Draft<'a> {
    pub(super) fn new(engine: &'a Engine, request: &'a ModelRequest, prompt: &str, deltas: &'a Deltas) -> Self {
        let format = engine.card.template.calls.filter(|_| !request.tools.is_empty());
        let reader = ReplyReader::new(prompt, format, &request.tools, deltas);
        let should_reason = request.options.reasoning.is_some_and(|effort| effort != Effort::None);
        let (form, dictated) = match Grammar::of(request, format) {
            None => (Form::Free, String::new()),
            Some((grammar, opening)) if reader.is_reasoning() => (Form::Deferred(grammar, opening), String::new()),
            Some((grammar, opening)) if should_reason => (Form::Deferred(grammar, opening), THINK.to_owned()),
            Some((grammar, opening)) => (Form::Bound(grammar), opening),
        };
        let (decoder, may_call) = (engine.vocabulary.decoder(), request.options.tool_choice != Some(ToolChoice::None));
        Self { engine, reader, decoder, form, dictated, may_call, stopped: false, written: 0, reasoned: 0 }
    }

    pub(super) fn written(&self) -> usize {
        self.written
    }

    pub(super) fn is_over(&self) -> bool {
        self.stopped || matches!(&self.form, Form::Bound(grammar) if grammar.must_end())
    }

    pub(super) fn take_dictated(&mut self) -> Option<String> {
        Some(std::mem::take(&mut self.dictated)).filter(|text| !text.is_empty())
    }

    pub(super) fn allows(&self, token: u32) -> bool {
        let stops = self.engine.stops.contains(&token);
        match &self.form {
            Form::Free => self.may_call || self.engine.vocabulary.id(CALL) != Some(token),
            Form::Deferred(..) => !stops,
            Form::Bound(grammar) if stops => grammar.can_end(),
            Form::Bound(grammar) => {
                let fits = |text: String| !text.is_empty() && grammar.after(&text).is_some();
                self.is_shown(token) && self.decoder.peek(token).is_ok_and(fits)
            }
        }
    }

    /// The tokens to go on with when no token is allowed. A rare character in a fixed word takes several
    /// tokens, none of which fits alone.
    pub(super) fn way_out(&self) -> Result<Vec<u32>> {
        let fixed = if let Form::Bound(grammar) = &self.form { grammar.next_fixed() } else { None };
        let rare = fixed.filter(|c| !c.is_ascii()).ok_or_else(unwritable)?;
        Some(self.engine.vocabulary.encode(&rare.to_string())?)
            .filter(|tokens| !tokens.is_empty())
            .ok_or_else(unwritable)
    }

    pub(super) fn push(&mut self, token: u32) -> Result<()> {
        self.written += 1;
        self.stopped = self.engine.stops.contains(&token);
        if self.stopped {
            return Ok(());
        }
        let was_reasoning = self.reader.is_reasoning();
        let text = if self.is_shown(token) { self.decoder.push(token)? } else { String::new() };
        self.reader.push(&text);
        self.reasoned += u64::from(was_reasoning || self.reader.is_reasoning());
        match &mut self.form {
            Form::Bound(grammar) => *grammar = grammar.after(&text).ok_or_else(unwritable)?,
            Form::Deferred(grammar, opening) if was_reasoning && !self.reader.is_reasoning() => {
                self.dictated = format!("\n\n{opening}");
                self.form = Form::Bound(grammar.clone());
            }
            _ => {}
        }
        Ok(())
    }

    fn is_shown(&self, token: u32) -> bool {
        self.engine.vocabulary.special(token).is_none_or(|special| self.reader.understands(special))
    }

    /// The reply, with the counts of its output.
    pub(super) fn finish(mut self, finish: Finish) -> Result<ModelReply> {
        let rest = self.decoder.held()?;
        // The cap can fall inside a character.
        let rest = if finish == Finish::Length { rest.trim_end_matches(char::REPLACEMENT_CHARACTER) } else { &rest };
        self.reader.push(rest);
        let mut reply = ModelReply::new(self.reader.finish());
        // The model can still spell a call out in other tokens.
        reply.blocks.retain(|block| self.may_call || !matches!(block, Block::Call(_)));
        reply.finish = finish;
        reply.usage = Usage::new(0, self.written as u64);
        reply.usage.reasoning_tokens = Some(self.reasoned);
        Ok(reply)
    }
}

fn unwritable() -> buffaly_core::Error {
    invalid("it can write nothing that fits the schema; check that the schema allows some value")
}
