//! What the machine makes of a model's reply.

use serde_json::Value;

use super::{Repeat, Sent, fingerprint};
use crate::base::{CallId, Error, ErrorKind, Limits, json, text};
use crate::machine::Machine;
use crate::model::{Block, CallBlock, Finish, ModelReply, Usage};
use crate::record::entry::{Body, CallStatus, Constraint, Failure, Rejected, Reply, ReplyFailed};
use crate::replies::{Intent, Rejection};

impl Machine {
    pub(crate) fn model_replied(&mut self, mut reply: ModelReply, sent: &Sent) {
        reply.blocks.iter_mut().for_each(make_storable);
        let size = json::size(&reply.blocks);
        if size > Limits::MAX_OUTPUT_BYTES {
            let message = format!("the model's reply has {size} bytes; the limit is {}", Limits::MAX_OUTPUT_BYTES);
            return self.model_failed(&Error::new(ErrorKind::Protocol, message), sent, reply.usage);
        }
        self.asking = false;
        let (seq, incarnation) = (self.state.head.next(), self.incarnation.to_string());
        let calls = reply.blocks.iter().filter_map(|block| match block {
            Block::Call(call) => Some(call),
            _ => None,
        });
        let (call_ids, malformed): (Vec<_>, Vec<_>) = (0..)
            .zip(calls)
            .map(|(index, call)| {
                let digest = json::digest(&[&incarnation, &fingerprint(call).to_string()]);
                (
                    CallId { reply: seq, index, digest },
                    call.malformed.as_deref().map(|text| text::shorten(&self.secrets.scrub(text), 200)),
                )
            })
            .unzip();
        let ModelReply { blocks, finish, usage } = reply;
        self.record(Body::Reply(Reply {
            blocks,
            call_ids,
            finish,
            usage,
            estimate: Some(sent.estimate),
            window: sent.window,
        }));
        self.screen_calls(&malformed, finish);
        // A companion's handler deals with such a reply itself.
        if malformed.is_empty() && finish != Finish::Complete && self.profile.role.is_none() {
            let fact = match finish {
                Finish::Length => "at its output limit; raise that, or ask it to go on",
                Finish::Filtered => "by the service's content filter",
                _ => "before its end",
            };
            let message = format!("the model's answer was cut off {fact}. Entry {seq} has its beginning");
            self.fail_turn(Failure::new(ErrorKind::AnswerCutOff, message));
        }
    }

    /// Asks again after a reply that is no answer, or fails the turn.
    pub(crate) fn reply_rejected(&mut self, rejection: Rejection, usage: Usage) {
        self.asking = false;
        let Rejection { mut failure, text, advice, intent, tool } = rejection;
        let earlier = self.state.turn.as_ref().map_or(0, |turn| turn.rejections);
        let advice = advice.filter(|_| earlier < self.profile.limits.corrections);
        let constraint = intent.filter(|_| advice.is_some()).map(|intent| match intent {
            // Servers differ in which of the two they enforce.
            Intent::Call if earlier == 1 => Constraint::Call,
            _ => tool.map_or(Constraint::CallOrAnswer, Constraint::ToolOrAnswer),
        });
        let retry_at = advice.is_some().then_some(self.now);
        let rejected = Some(Rejected { text, advice, constraint, is_doubt: intent == Some(Intent::Answer) });
        self.record(Body::ReplyFailed(ReplyFailed { rejected, ..ReplyFailed::new(failure.clone(), retry_at, usage) }));
        if retry_at.is_none() {
            if earlier > 0 {
                failure.message +=
                    &format!(", and gave no answer in {} tries; try other words or another model", earlier + 1);
            }
            self.fail_turn(failure);
        }
    }

    /// Answers at once the calls of a new reply that must not run.
    fn screen_calls(&mut self, malformed: &[Option<String>], finish: Finish) {
        let Some(turn) = &self.state.turn else { return };
        let (mut repeats, limit) = (turn.repeats.clone(), self.profile.limits.calls_per_reply);
        let is_polling = |tool: &str| self.profile.offered(tool).is_some_and(|offered| offered.spec.polling);
        let mut refused = Vec::new();
        for (index, (slot, malformed)) in turn.calls.iter().zip(malformed).enumerate() {
            let (status, advice) = if index >= limit {
                (
                    CallStatus::NotRun,
                    format!("one reply can make at most {limit} calls. Make this one again if you need it."),
                )
            } else if let Some(repeat) = repeats.screen(slot, is_polling) {
                let what = match repeat {
                    Repeat::Identical => "you have made this same call three times in a row",
                    Repeat::Cycle => "you are repeating the same calls and getting the same results",
                };
                (
                    CallStatus::Repeated,
                    format!("{what}. Do not repeat it. Try another approach, or say what blocks you."),
                )
            } else if finish != Finish::Complete && index + 1 == turn.calls.len() {
                // Arguments that were cut off can still look whole, as when none had arrived.
                let cause = if finish == Finish::Length { "truncated at the output limit" } else { "cut short" };
                (CallStatus::Invalid, format!("your reply was {cause} during this call. Make it again with less text."))
            } else if let Some(written) = malformed {
                (CallStatus::Invalid, format!("the arguments must be one JSON object, but were: {written}"))
            } else {
                continue;
            };
            refused.push((slot.id, status, advice));
        }
        for (call, status, advice) in refused {
            self.finish(call, status, &format!("not run: {advice}"));
        }
    }

    /// The model request was cancelled, after this text had arrived.
    pub(crate) fn model_cancelled(&mut self, partial: String, usage: Usage) {
        self.asking = false;
        // A worker that is leaving keeps nothing, since the next one asks again.
        if !partial.is_empty() && self.state.is_ending() {
            let blocks = vec![Block::text(partial)];
            let reply = Reply {
                blocks,
                call_ids: Vec::new(),
                finish: Finish::Interrupted,
                usage,
                estimate: None,
                window: None,
            };
            self.record(Body::Reply(reply));
        } else if usage != Usage::default() {
            let failure = Failure::new(ErrorKind::Stopped, "the request was cancelled");
            let retry_at = (!self.state.is_ending()).then_some(self.now);
            self.record(Body::ReplyFailed(ReplyFailed::new(failure, retry_at, usage)));
        }
    }
}

/// Mends what would make the entry unreadable or the history unsendable.
fn make_storable(block: &mut Block) {
    block.opaque_mut().take_if(|opaque| json::is_unstorable(opaque));
    if let Block::Text(said) = block {
        // Front ends make links of them.
        said.citations.retain(|citation| ["https://", "http://"].iter().any(|scheme| citation.url.starts_with(scheme)));
    }
    let Block::Call(CallBlock { name, arguments, malformed, .. }) = block else { return };
    if !arguments.is_object() || json::is_unstorable(arguments) {
        *malformed = Some(std::mem::replace(arguments, Value::Object(serde_json::Map::new())).to_string());
    }
    // Servers refuse a history in which a name has other characters, even one that their model wrote.
    let plain = |c: char| if c.is_ascii_alphanumeric() || c == '-' { c } else { '_' };
    *name = if name.is_empty() { "unnamed".to_owned() } else { name.chars().take(64).map(plain).collect() };
}
