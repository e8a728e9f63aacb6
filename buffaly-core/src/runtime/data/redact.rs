//! The writes that erase an entry's content, and the copies of it that the machine made in the same session.

use std::collections::HashSet;

use base64::{Engine, prelude::BASE64_STANDARD};
use serde_json::Value;

use crate::base::{InputId, Result, Seq, json, text};
use crate::model::Block;
use crate::record::entry::{Body, CallFinished, CallStatus, Entry, Origin, Redaction, ScratchMode, ValueRef, codec};
use crate::record::tool_names;
use crate::runtime::Link;
use crate::storage::Read;

/// A listing shows only the start of a text, and this much of it at least.
const LISTED_BYTES: usize = 100;
/// A shorter text may stand inside another by chance.
const QUOTED_BYTES: usize = 8;

#[derive(Default)]
pub(crate) struct Erasure {
    pub(crate) bodies: Vec<(Seq, String)>,
    pub(crate) values: codec::Values,
}

/// Reads the whole timeline, since any entry may hold a copy or share a value.
pub(crate) async fn erase(link: &Link, target: Seq) -> Result<Erasure> {
    let (store, mut trail, mut erasure) = (&*link.shared.store, Trail::of(link, target).await?, Erasure::default());
    let (mut freed, mut in_use, mut from) = (HashSet::new(), HashSet::new(), Seq::FIRST);
    loop {
        let records = store.read(Read::new(link.id().clone(), from, 1024)).await?;
        let Some(last) = records.last() else { break };
        from = last.seq.next();
        for record in records {
            let names: Vec<_> = codec::value_names(&record.body).map(str::to_owned).collect();
            let mut entry = codec::decode(store, link.id(), record).await?;
            if trail.wipe(&mut entry) {
                let body = codec::encode(&entry, &mut erasure.values).body;
                in_use.extend(codec::value_names(&body).map(str::to_owned));
                freed.extend(names);
                erasure.bodies.push((entry.seq, body));
            } else {
                in_use.extend(names);
            }
        }
    }
    erasure.values.extend(freed.difference(&in_use).map(|name| (name.clone(), None)));
    erasure.values.push((trail.mask.value, Some(Redaction::MASK.into())));
    Ok(erasure)
}

/// Where an entry's content has spread, as a pass through the timeline in order finds it.
struct Trail {
    original: Entry,
    /// The pieces of text in it, trimmed, if it is a revision of a layer.
    texts: HashSet<String>,
    mask: ValueRef,
    /// The first entry that held the content.
    first: Option<Seq>,
    /// The revisions at which a layer held it.
    revisions: HashSet<Seq>,
    is_in_scratch: bool,
    /// A summary carries those before it forward, so all after a tainted one are tainted too.
    is_summarised: bool,
    is_in_a_large_result: bool,
}

impl Trail {
    async fn of(link: &Link, target: Seq) -> Result<Self> {
        let mut original = link.timeline.entry(target).await?;
        let mut texts: HashSet<_> = original.body.layer_texts().iter().map(|text| text.trim().to_owned()).collect();
        if let Body::ArtifactSaved(saved) = &original.body
            && let Some(content) = &saved.content
            && let Some(data) = link.shared.store.get(link.id(), &content.value).await?
        {
            texts.extend([String::from_utf8_lossy(&data).trim().to_owned(), BASE64_STANDARD.encode(&data)]);
            texts.remove("");
        }
        let mask = ValueRef { value: json::value_name(Redaction::MASK), bytes: Redaction::MASK.len() as u64 };
        let (first, revisions, is_in_scratch, is_summarised, is_in_a_large_result) = Default::default();
        Ok(Self { original, texts, mask, first, revisions, is_in_scratch, is_summarised, is_in_a_large_result })
    }

    /// Takes the content out of the next entry, and says whether that changed it.
    fn wipe(&mut self, entry: &mut Entry) -> bool {
        let is_original = entry.seq == self.original.seq;
        let was_large = matches!(&entry.body, Body::CallFinished(result) if result.whole.is_some());
        let is_wiped = if is_original || self.is_copy(entry) {
            entry.body.erase(&self.mask)
        } else {
            self.wipe_recalled(&mut entry.body) || self.wipe_texts(&mut entry.body)
        };
        let mut holds_it = is_wiped;
        match &entry.body {
            Body::ScratchWritten(written) => {
                self.is_in_scratch = is_wiped || self.is_in_scratch && written.mode == ScratchMode::Append;
                holds_it = self.is_in_scratch;
            }
            Body::EpochStarted(_) => self.is_summarised |= is_wiped,
            _ => self.is_in_a_large_result |= is_wiped && was_large,
        }
        if holds_it {
            self.first.get_or_insert(entry.seq);
            self.revisions.insert(entry.seq);
        }
        is_wiped
    }

    /// Whether the runtime made an entry out of the content, in whole or in part.
    fn is_copy(&self, entry: &Entry) -> bool {
        match (&entry.body, &self.original.body) {
            (
                Body::Input(a) | Body::InputQueued(a) | Body::GuidanceStale(a) | Body::GuidanceEscalated(a),
                Body::Input(b) | Body::InputQueued(b) | Body::GuidanceStale(b) | Body::GuidanceEscalated(b),
            ) if a.id == b.id || a.first_id() == b.first_id() && a.text == b.text => true,
            _ if scheduled(&entry.body).is_some_and(|message| scheduled(&self.original.body) == Some(message)) => true,
            (Body::CallFinished(result), Body::ChildAnswered(answered)) if answered.call == result.call => true,
            (Body::Input(input) | Body::InputQueued(input), Body::ChildAnswered(answered)) => {
                InputId::of_call(answered.call) == input.id
            }
            (Body::ChildAssigned(assigned), Body::Reply(_)) => assigned.call.reply() == self.original.seq,
            (Body::ApprovalDecided(decided), Body::Reply(_) | Body::CallNested(_)) => {
                decided.call.reply() == self.original.seq
                    && (decided.decision.arguments.is_some() || decided.decision.always)
            }
            (Body::ApprovalRequested(request), Body::Reply(_) | Body::CallNested(_)) => {
                request.call.reply() == self.original.seq && request.preview.is_some()
            }
            // A model that is asked again often says the same.
            (Body::ReplyFailed(failed), Body::Reply(_)) if failed.rejected.is_some() => {
                entry.turn == self.original.turn
            }
            (Body::GuidanceSent(_), Body::Reply(_)) => entry.turn == self.original.turn,
            (Body::ChildAnswered(answered), Body::CallFinished(result)) => answered.call == result.call,
            (Body::ChildAnswered(answered), Body::Input(input) | Body::InputQueued(input)) => {
                InputId::of_call(answered.call) == input.id
            }
            (Body::ArtifactSaved(a), Body::ArtifactSaved(b)) => {
                a.name == b.name && a.content.is_some() && a.content == b.content
            }
            (Body::ReplyFailed(_) | Body::TurnCompleted(_), Body::ReplyFailed(_) | Body::TurnCompleted(_)) => {
                entry.turn == self.original.turn
            }
            (Body::Announcement(told), _) => told.revisions.iter().any(|revision| self.revisions.contains(revision)),
            // Whoever writes a summary sees the layers too, whatever range it covers.
            (Body::EpochStarted(epoch), _) => {
                epoch.snapshot.as_ref().zip(self.first).is_some_and(|(snapshot, first)| {
                    self.is_summarised || snapshot.to >= first || !self.texts.is_empty()
                })
            }
            (Body::CallFinished(result), _) => self.first.is_some() && self.is_shown_in(result),
            _ => false,
        }
    }

    fn is_shown_in(&self, result: &CallFinished) -> bool {
        let quotes = |text: &String| result.whole.is_some() || result.text.contains(text::head(text, LISTED_BYTES));
        match (result.tool.as_str(), result.status, &self.original.body) {
            (_, CallStatus::Denied, Body::ApprovalDecided(decided)) => decided.call == result.call,
            (_, CallStatus::Invalid, Body::Reply(_)) => result.call.reply() == self.original.seq,
            ("recover", ..) | ("read_status", _, Body::PlanWritten(_) | Body::ChildAnswered(_)) => true,
            ("read_status", _, Body::CallFinished(answer)) => tool_names::TEAM.contains(&answer.tool.as_str()),
            // It shows the arguments of the calls that wait beside it.
            ("read_status", _, Body::Reply(_)) => result.call.reply() == self.original.seq,
            ("read_result", ..) => self.is_in_a_large_result,
            (tool, ..) => tool_names::is_bookkeeping(tool) && self.texts.iter().any(quotes),
        }
    }

    /// Removes the items that were copied from an entry which held the content.
    fn wipe_recalled(&self, body: &mut Body) -> bool {
        let Body::ContextAdded(added) = body else { return false };
        let count = added.items.len();
        added.items.retain(|item| item.source().is_none_or(|source| !self.revisions.contains(&source)));
        added.items.len() < count
    }

    /// Masks the original's texts in its layer's other revisions, and in the calls that wrote them.
    fn wipe_texts(&self, body: &mut Body) -> bool {
        let is_same_layer = match (&*body, &self.original.body) {
            (Body::PlanWritten(_), Body::PlanWritten(_)) | (Body::ScratchWritten(_), Body::ScratchWritten(_)) => true,
            (Body::TaskWritten(a), Body::TaskWritten(b)) => a.task.id == b.task.id,
            (Body::FileWritten(a), Body::FileWritten(b)) => a.name == b.name,
            _ => false,
        };
        let mut texts = Vec::new();
        if is_same_layer {
            texts = body.layer_texts();
        } else if let Body::Reply(reply) = body {
            for block in &mut reply.blocks {
                if let Block::Call(call) = block
                    && tool_names::is_writer(&call.name)
                {
                    gather_texts(&mut call.arguments, &mut texts);
                }
            }
        }
        // A later revision of Scratch or of a file often holds an earlier one whole.
        let is_prose = matches!(self.original.body, Body::ScratchWritten(_) | Body::FileWritten(_));
        let mut is_changed = false;
        for text in texts {
            let quoted = self.texts.iter().find(|old| is_prose && old.len() >= QUOTED_BYTES && text.contains(*old));
            *text = match quoted {
                _ if self.texts.contains(text.trim()) => Redaction::MASK.to_owned(),
                Some(old) => text.replace(old, Redaction::MASK),
                None => continue,
            };
            is_changed = true;
        }
        is_changed
    }
}

/// The name of the schedule whose message an entry holds, and the message.
fn scheduled(body: &Body) -> Option<(&str, &str)> {
    match body {
        Body::ScheduleSet(set) => Some((&set.name, &set.input.text)),
        Body::Input(input) | Body::InputQueued(input) => match &input.origin {
            Origin::Schedule { name, .. } => Some((name, &input.text)),
            _ => None,
        },
        _ => None,
    }
}

pub(super) fn gather_texts<'a>(value: &'a mut Value, texts: &mut Vec<&'a mut String>) {
    match value {
        Value::String(text) => texts.push(text),
        Value::Array(items) => items.iter_mut().for_each(|item| gather_texts(item, texts)),
        Value::Object(fields) => fields.values_mut().for_each(|field| gather_texts(field, texts)),
        _ => {}
    }
}
