//! Fits a conversation to a strict chat template, which would refuse it for as long as the session lasts.
//!
//! Such a template wants user messages and replies without calls to take turns, starting with the user.
//! Calls and their results lie between the two and do not count.

use std::borrow::Cow;
use std::collections::{HashMap, HashSet};
use std::ops::Range;

use buffaly_core::model::{Block, ModelMessage, UserMessage};

use super::{OPENING, RUNTIME_LABEL, call_id, calls_of, text_of};

/// Takes the model's turn where it had none. It promises nothing, in case a model imitates it.
pub(crate) const NO_REPLY: &str = "(No reply yet.)";

/// What a model's chat template demands. Each includes those before it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Template {
    Lenient,
    Alternating,
    /// A call's id is nine letters and digits.
    Mistral,
}

impl Template {
    /// As far as a model's name tells, on any server.
    pub(crate) fn of(model: &str) -> Self {
        let name = model.to_ascii_lowercase();
        // Mistral, Ministral, Devstral, Codestral and Magistral; Mixtral, Pixtral and Voxtral.
        if name.contains("stral") || name.contains("xtral") {
            Self::Mistral
        } else if name.contains("gemma") {
            Self::Alternating
        } else {
            Self::Lenient
        }
    }
}

/// One request's messages, as a template accepts them.
pub(super) struct Fitted<'a> {
    messages: &'a [ModelMessage],
    template: Template,
    ids: HashMap<&'a str, String>,
}

impl<'a> Fitted<'a> {
    pub(super) fn new(messages: &'a [ModelMessage], template: Template) -> Self {
        let ids = if template == Template::Mistral { short_ids(messages) } else { HashMap::new() };
        Self { messages, template, ids }
    }

    /// A part that begins the conversation, or begins with a reply that follows no other.
    pub(super) fn part(&self, range: Range<usize>) -> Cow<'a, [ModelMessage]> {
        if self.template == Template::Lenient {
            return self.messages[range].into();
        }
        let mut fitted = Vec::with_capacity(range.len());
        for index in range {
            let message = self.with_short_ids(self.messages[index].clone());
            match (fitted.last_mut(), message) {
                (None, reply @ ModelMessage::Assistant(_)) if index == 0 => {
                    fitted.extend([ModelMessage::user(OPENING), reply]);
                }
                (Some(ModelMessage::Assistant(earlier)), ModelMessage::Assistant(reply)) => {
                    earlier.blocks = joined(&earlier.blocks, &reply.blocks);
                }
                // After a stand-in reply, a small model would answer the note and forget the message. A note, like
                // an opening summary, usually arrives with its neighbour, so joining them changes nothing already sent.
                (Some(ModelMessage::User(earlier)), ModelMessage::User(user))
                    if is_note(&user) || index == 1 && is_note(earlier) =>
                {
                    earlier.text.extend(["\n\n", &user.text]);
                    earlier.attachments.extend(user.attachments);
                }
                // What came before may have ended a request, which this one has to extend.
                (Some(ModelMessage::User(_) | ModelMessage::Result(_)), user @ ModelMessage::User(_)) => {
                    fitted.extend([ModelMessage::assistant(vec![Block::text(NO_REPLY)]), user]);
                }
                (_, message) => fitted.push(message),
            }
        }
        fitted.into()
    }

    fn with_short_ids(&self, mut message: ModelMessage) -> ModelMessage {
        let shorten = |id: &mut String| {
            if let Some(short) = self.ids.get(id.as_str()) {
                id.clone_from(short);
            }
        };
        match &mut message {
            ModelMessage::User(_) => {}
            ModelMessage::Result(result) => shorten(&mut result.wire_id),
            ModelMessage::Assistant(reply) => {
                for block in &mut reply.blocks {
                    if let Block::Call(call) = block {
                        shorten(&mut call.wire_id);
                    }
                }
            }
        }
        message
    }
}

/// Two replies as one with a single text, since Responses makes a message of each text.
fn joined(earlier: &[Block], later: &[Block]) -> Vec<Block> {
    let texts: Vec<_> = [earlier, later].map(text_of).into_iter().filter(|text| !text.is_empty()).collect();
    let all = || earlier.iter().chain(later).cloned();
    let reasoning = all().filter(|block| matches!(block, Block::Reasoning(_)));
    let calls = all().filter(|block| matches!(block, Block::Call(_)));
    reasoning.chain([Block::text(texts.join("\n\n"))]).chain(calls).collect()
}

fn is_note(message: &UserMessage) -> bool {
    message.text.starts_with(RUNTIME_LABEL)
}

/// An id of Mistral's form for each call. An earlier call never gives way to a later one, so none ever changes.
fn short_ids(messages: &[ModelMessage]) -> HashMap<&str, String> {
    let is_short = |id: &str| id.len() == 9 && id.bytes().all(|byte| byte.is_ascii_alphanumeric());
    let (mut ids, mut taken) = (HashMap::new(), HashSet::new());
    for message in messages {
        let ModelMessage::Assistant(reply) = message else { continue };
        for call in calls_of(&reply.blocks) {
            ids.entry(call.wire_id.as_str()).or_insert_with(|| {
                let mut id = call_id(&call.wire_id, is_short).into_owned();
                // These models write their own ids, and may repeat one that they have seen here.
                while !taken.insert(id.clone()) {
                    id = call_id(&format!("{id} {}", call.wire_id), is_short).into_owned();
                }
                id
            });
        }
    }
    ids
}
