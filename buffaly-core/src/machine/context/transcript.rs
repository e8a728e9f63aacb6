//! The one place where entries become the messages that a model sees.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use serde_json::json;

use super::hidden::LastingEffects;
use super::{ContextState, Hidden};
use crate::base::{Attachment, CallId, Secrets, Seq, Timestamp, json, text};
use crate::model::{AssistantMessage, Block, Messages, ModelMessage, ResultMessage, UserMessage};
use crate::record::entry::{
    ApprovalDecided, Body, CallFinished, CallStatus, ContextAdded, Entry, Imported, Input, Origin, Rejected, Reply,
    ReplyFailed,
};
use crate::record::{ContextItem, Decision, LABEL, Role, note, render, tool_names, unlabelled};

const EXCLUDED: &str = "[The host has removed this from your context.]";
const REPLACED_IN_SUMMARY: &str = "This message replaces an earlier version. If the summary tells of that version or \
    of what followed it, that is withdrawn, though the effects of its calls remain.";
/// How much of an approver's arguments the model is shown.
const EDITED_BYTES: usize = 4000;
const ENCRYPTED_BYTES_A_TOKEN: u64 = 5;
/// Protocols add a few tokens to each message. An attachment's cost varies widely, so usage corrects it.
const MESSAGE_TOKENS: u64 = 4;
const ATTACHMENT_TOKENS: u64 = 1500;

/// The conversation of one epoch. It only grows, so each request extends the last.
#[derive(Default)]
pub(crate) struct Transcript {
    /// Where the epoch began. Reasoning and provider data from before it are left out.
    epoch: Seq,
    attachments_from: Seq,
    hidden: Hidden,
    lasting_effects: LastingEffects,
    /// The last entry that the summary stands for.
    summarised: Seq,
    secrets: Secrets,
    /// How many there were when it was opened.
    known_secrets: usize,
    pub(crate) messages: Messages,
    /// Where the conversation can be cut: never between a call and its result.
    pub(crate) cuts: Vec<Cut>,
    /// The position of each attachment in view, in order.
    pub(crate) attachments: Vec<Seq>,
    /// The estimated size of the messages.
    pub(crate) tokens: u64,
    /// The last reply's calls. Their results join the messages together, in call order.
    open: Vec<(CallId, ResultMessage)>,
    /// The arguments that approvers have given those calls.
    edited: HashMap<CallId, String>,
    wire_ids: HashSet<String>,
    /// What code has added to its messages.
    pub(crate) in_view: Arc<InView>,
}

/// The place just before an input or a reply.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Cut {
    pub(crate) seq: Seq,
    pub(crate) messages: usize,
    pub(crate) tokens: u64,
}

impl Transcript {
    /// An epoch's opening, to which its entries are then applied.
    pub(crate) fn open(context: &ContextState, secrets: &Secrets) -> Self {
        let (epoch, attachments_from) =
            context.epoch.as_ref().map(|epoch| (epoch.seq, epoch.start.attachments_from)).unwrap_or_default();
        let (hidden, summarised) = (context.hidden.clone(), context.summarised);
        let (known_secrets, secrets) = (secrets.len(), secrets.clone());
        let mut transcript =
            Self { epoch, attachments_from, hidden, summarised, secrets, known_secrets, ..Self::default() };
        if let Some(opening) = context.opening() {
            transcript.push(ModelMessage::user(opening));
        }
        // A provider's own summary is not among the messages, but takes room all the same.
        transcript.tokens +=
            context.compacted().and(context.summary.as_ref()).map_or(0, |summary| text::tokens(&summary.text) as u64);
        transcript
    }

    /// Whether it can be sent in this epoch. A secret that was added since may be anywhere in it.
    pub(crate) fn serves(&self, epoch: Seq) -> bool {
        self.epoch == epoch && self.known_secrets == self.secrets.len()
    }

    pub(crate) fn apply(&mut self, entry: &Entry) {
        let (seq, is_excluded) = (entry.seq, self.hidden.is_excluded(entry.seq));
        match &entry.body {
            _ if self.hidden.is_rewound(seq) => self.lasting_effects.apply(entry, &self.hidden),
            Body::CallFinished(result) => self.add_result(result, seq, is_excluded),
            Body::Input(_) if is_excluded => self.begin(seq, ModelMessage::user(EXCLUDED)),
            _ if is_excluded => {}
            Body::Input(input) => {
                let mut user = UserMessage::new(input.shown(entry.at));
                user.attachments = self.admit(&input.attachments, seq, &mut user.text);
                if let Some(replaced) = &input.replaces {
                    let in_summary = (replaced.entry <= self.summarised).then(|| REPLACED_IN_SUMMARY.to_owned());
                    for fact in in_summary.into_iter().chain(self.lasting_effects.take_note()) {
                        user.text.extend(["\n\n", &note(&fact)]);
                    }
                }
                self.begin(seq, ModelMessage::User(user));
            }
            Body::ApprovalDecided(ApprovalDecided { call, decision: Decision { arguments: Some(edited), .. } }) => {
                self.edited.insert(*call, unlabelled(&text::shorten(&edited.to_string(), EDITED_BYTES)));
            }
            Body::Announcement(announcement) => {
                self.begin(seq, ModelMessage::user(format!("{LABEL} {}", unlabelled(&announcement.text))))
            }
            Body::Imported(imported) if !imported.text.trim().is_empty() => self.begin(seq, imported.shown()),
            Body::ContextAdded(added) => self.add_context(added),
            Body::Reply(reply) => self.add_reply(reply, seq),
            Body::ReplyFailed(ReplyFailed { rejected: Some(Rejected { text, advice: Some(advice), .. }), .. }) => {
                let advice = ModelMessage::user(format!("{LABEL} {advice}"));
                if text.trim().is_empty() {
                    self.begin(seq, advice);
                } else {
                    self.begin(seq, ModelMessage::assistant(vec![Block::text(text)]));
                    self.push(advice);
                }
            }
            _ => {}
        }
    }

    /// The items join the message that they were gathered for, which has not been sent yet.
    fn add_context(&mut self, added: &ContextAdded) {
        let is_allowed = |item: &&ContextItem| item.source().is_none_or(|source| !self.hidden.contains(source));
        let items: Vec<_> = added.items.iter().filter(is_allowed).collect();
        if items.is_empty() {
            return;
        }
        for item in &items {
            Arc::make_mut(&mut self.in_view).add(item);
        }
        // A small model does best with offers before the message, and all else after it. A label stays first.
        let is_labelled = self.messages.last().is_some_and(|last| last.text().starts_with("[label:"));
        let (after, before): (Vec<_>, Vec<_>) =
            items.into_iter().partition(|item| is_labelled || !matches!(item, ContextItem::Action { .. }));
        let [before, after] = [before, after]
            .map(|items| (!items.is_empty()).then(|| note(&self.secrets.scrub(&render(items, added.utc_offset)))));
        let around = |text: Option<&str>| {
            [before.as_deref(), text, after.as_deref()].into_iter().flatten().collect::<Vec<_>>().join("\n\n")
        };
        if let Some(ModelMessage::User(user)) = self.messages.unsent_last() {
            self.tokens += text::tokens(&around(None)) as u64;
            user.text = around(Some(&user.text));
        } else {
            self.push(ModelMessage::user(around(None)));
        }
    }

    /// The attachments that are in view. The others are named in the text.
    fn admit(&mut self, attachments: &[Attachment], seq: Seq, text: &mut String) -> Vec<Attachment> {
        if seq >= self.attachments_from {
            self.attachments.extend(attachments.iter().map(|_| seq));
            return attachments.to_vec();
        }
        text.push_str(&named(attachments));
        Vec::new()
    }

    fn add_reply(&mut self, reply: &Reply, seq: Seq) {
        // Strict servers reject an assistant message that has neither.
        if reply.text().trim().is_empty() && reply.call_ids.is_empty() {
            return;
        }
        let mut blocks = reply.blocks.clone();
        // A redaction can undo a compaction, and so bring together replies that share an id.
        self.settle_wire_ids(&mut blocks, seq);
        let calls = blocks.iter_mut().filter_map(|block| if let Block::Call(call) = block { Some(call) } else { None });
        for (id, call) in reply.call_ids.iter().zip(calls) {
            if std::mem::take(&mut call.via_run_action) {
                call.arguments = json!({"name": call.name, "arguments": call.arguments});
                tool_names::RUN_ACTION.clone_into(&mut call.name);
            }
            self.wire_ids.insert(call.wire_id.clone());
            self.open.push((*id, ResultMessage::new(&call.wire_id, &call.name, "")));
        }
        if seq < self.epoch {
            blocks.retain(|block| !matches!(block, Block::Reasoning(_)));
            blocks.iter_mut().for_each(|block| *block.opaque_mut() = None);
        }
        // The pages that a search found go back with the reply, and the server's count of that reply is no guide.
        let has_searched = reply.usage.web_searches.is_some_and(|count| count > 0);
        let kept = blocks.iter_mut().filter(|_| has_searched).filter_map(|block| block.opaque_mut().as_ref());
        let found: usize = kept.map(json::size).sum();
        self.begin(seq, ModelMessage::assistant(blocks));
        self.tokens += found as u64 / ENCRYPTED_BYTES_A_TOKEN;
    }

    fn add_result(&mut self, result: &CallFinished, seq: Seq, is_excluded: bool) {
        let (index, edited) = (result.call.index as usize, self.edited.remove(&result.call));
        if self.open.get(index).is_none_or(|(id, _)| *id != result.call) {
            return;
        }
        let (mut text, attachments) = match result.text.trim() {
            _ if is_excluded => (EXCLUDED.to_owned(), &[][..]),
            "" => ("(no output)".to_owned(), &result.attachments[..]),
            _ => (unlabelled(&result.text), &result.attachments[..]),
        };
        if let Some(edited) = edited.filter(|_| !is_excluded) {
            let fact = format!("The person who approved this call changed its arguments to {edited}. Respect that.");
            text.extend(["\n\n", &note(&fact)]);
        }
        let attachments = self.admit(attachments, seq, &mut text);
        let message = &mut self.open[index].1;
        (message.text, message.attachments, message.failed) =
            (text, attachments, result.status != CallStatus::Succeeded);
        if self.open.iter().all(|(_, message)| !message.text.is_empty()) {
            for (_, message) in std::mem::take(&mut self.open) {
                self.push(ModelMessage::Result(message));
            }
        }
    }

    fn begin(&mut self, seq: Seq, message: ModelMessage) {
        self.cuts.push(Cut { seq, messages: self.messages.len(), tokens: self.tokens });
        self.push(message);
    }

    fn push(&mut self, mut message: ModelMessage) {
        // Entries were scrubbed when they were written, but a secret may have been added since.
        let measure = |text: &mut String| {
            if let std::borrow::Cow::Owned(scrubbed) = self.secrets.scrub(text) {
                *text = scrubbed;
            }
            text::tokens(text)
        };
        let tokens = match &mut message {
            ModelMessage::User(UserMessage { text, .. }) | ModelMessage::Result(ResultMessage { text, .. }) => {
                measure(text)
            }
            ModelMessage::Assistant(AssistantMessage { blocks, .. }) => {
                self.secrets.scrub_all(blocks);
                let sizes = blocks.iter().map(|block| match block {
                    Block::Text(block) => text::tokens(&block.text),
                    Block::Call(call) => text::tokens(&call.name) + text::tokens(&json::to_text(&call.arguments)) + 16,
                    // Many servers drop it, and for the others reported usage makes up the difference.
                    Block::Reasoning(_) => 0,
                });
                sizes.sum()
            }
        };
        self.tokens += tokens as u64 + MESSAGE_TOKENS + ATTACHMENT_TOKENS * message.attachments().len() as u64;
        self.messages.push(message);
    }

    /// Replaces the wire ids of the next reply that are empty or already in use.
    pub(crate) fn settle_wire_ids(&self, blocks: &mut [Block], head: Seq) {
        let mut own = HashSet::new();
        for block in blocks {
            let Block::Call(call) = block else { continue };
            while call.wire_id.trim().is_empty()
                || self.wire_ids.contains(&call.wire_id)
                || !own.insert(call.wire_id.clone())
            {
                // Nine letters and digits is the one shape that every known server accepts.
                let place = format!("{head} {}", own.len());
                call.wire_id = format!("c{:08x}", json::digest(&[&call.wire_id, &place]) >> 32);
            }
        }
    }
}

/// What the model reads in place of attachments that are out of view.
fn named(attachments: &[Attachment]) -> String {
    attachments.iter().map(|attachment| format!("\n[Attached, but not shown to you: {attachment}]")).collect()
}

impl Input {
    /// What an epoch's opening repeats of it, once it has left the context.
    pub(crate) fn repeated(&self, at: Timestamp) -> String {
        self.shown(at) + &named(&self.attachments)
    }

    /// Its text as the model reads it.
    fn shown(&self, at: Timestamp) -> String {
        let labelled = |label: &str| format!("[label: {label}] {}", unlabelled(&self.text));
        let mut text = match &self.origin {
            Origin::User => unlabelled(&self.text),
            Origin::Runtime | Origin::Intervention(_) => format!("{LABEL} {}", self.text),
            Origin::Source { .. } => labelled("Runtime"),
            Origin::Parent => labelled("Parent"),
            Origin::Child { key } => {
                labelled(&format!("Child {}", key.as_str().rsplit('/').next().unwrap_or_default()))
            }
            Origin::Companion { label, .. } => labelled(label),
            Origin::Schedule { name, due } => labelled(&format!("Schedule {name}, due {due}")),
        };
        for sent in &self.notes {
            text.extend(["\n\n", "Context from my application:\n", &unlabelled(sent)]);
        }
        if let Some(offset) = self.utc_offset {
            text.extend(["\n\n", &note(&format!("The clock says {}.", offset.date_and_time(at)))]);
        }
        match &self.options.output_schema {
            Some(schema) => {
                format!("{text}\n\n{LABEL} Give your final answer as JSON alone, matching this JSON Schema: {schema}")
            }
            None => text,
        }
    }
}

impl Imported {
    fn shown(&self) -> ModelMessage {
        let (text, name) =
            (unlabelled(&self.text), self.name.as_deref().map(|name| format!("{name}: ")).unwrap_or_default());
        match self.role {
            Role::Assistant => ModelMessage::assistant(vec![Block::text(text)]),
            Role::User => ModelMessage::user(format!("{}{text}", unlabelled(&name))),
            Role::System | Role::Tool => {
                ModelMessage::user(format!("[A {} message of an imported log] {text}", json::word(&self.role)))
            }
        }
    }
}

/// Digests of the items that the model can see in this epoch.
#[derive(Clone, Default)]
pub(crate) struct InView {
    /// The latest of each name, unless that lifted them.
    instructions: HashMap<String, u64>,
    others: HashSet<u64>,
}

impl InView {
    /// Counts an item as seen, and says whether it is news.
    pub(crate) fn add(&mut self, item: &ContextItem) -> bool {
        let digest = json::digest(&[&json::to_text(item)]);
        match item {
            ContextItem::Instructions { name, text } if text.is_empty() => self.instructions.remove(name).is_some(),
            ContextItem::Instructions { name, .. } => self.instructions.insert(name.clone(), digest) != Some(digest),
            _ => self.others.insert(digest),
        }
    }
}
