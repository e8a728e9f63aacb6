//! ChatGPT's export. A conversation is a tree, which branches wherever a message was edited or regenerated.

use std::collections::{HashMap, HashSet};

use serde_json::Value;

use super::fault::Fault;
use super::records::{self, Record};
use super::transcript::{self, speaker, text, time};
use super::{Conversation, Omission, content};
use crate::record::Role;

/// Around a citation or another widget in a reply.
const WIDGET_START: char = '\u{E200}';
const WIDGET_END: char = '\u{E201}';

pub(super) fn read(text: &str) -> Result<Vec<Conversation>, Fault> {
    let mut conversations = Vec::new();
    let mut add = |record: &Record| conversation(record).map(|one| conversations.push(one));
    records::for_each(text, |record, _| match record.wrapped_list()? {
        Some(list) if !record.has_object("mapping") => list.for_each(&mut add),
        _ => add(record),
    })?;
    Ok(conversations)
}

fn conversation(record: &Record) -> Result<Conversation, Fault> {
    let (id, title) = (record.string(&["conversationid", "id"]), record.string(&["title"]));
    let mut conversation = Conversation { id, title, ..Conversation::default() };
    let tree = transcript::value(record, &mut conversation.left_out)?;
    let Some(nodes) = tree["mapping"].as_object() else {
        return Err(Fault::new(record.at, "a conversation has no \"mapping\" of messages. Remove it"));
    };
    let newest_leaf = || {
        let parents: HashSet<_> = nodes.values().filter_map(|node| node["parent"].as_str()).collect();
        let leaves = nodes.iter().filter(|(id, _)| !parents.contains(id.as_str()));
        leaves.max_by_key(|(_, node)| time(&node["message"]["create_time"])).map(|(id, _)| id.as_str())
    };
    let current = tree["current_node"].as_str().filter(|id| nodes.contains_key(*id)).or_else(newest_leaf);
    let mut visited = HashSet::new();
    let upwards = std::iter::successors(current, |id| nodes.get(*id)?["parent"].as_str());
    let upwards = upwards.take_while(|id| visited.insert(*id)).filter_map(|id| nodes.get(id));
    let branch: Vec<_> = upwards.map(|node| &node["message"]).filter(|message| message.is_object()).collect();
    let all = nodes.values().filter(|node| node["message"].is_object()).count();
    conversation.left_out.add(Omission::Abandoned, all - branch.len());
    branch.into_iter().rev().for_each(|message| add(&mut conversation, message));
    Ok(conversation)
}

fn add(conversation: &mut Conversation, message: &Value) {
    let (content, metadata, author) = (&message["content"], &message["metadata"], &message["author"]);
    let kind = content["content_type"].as_str().unwrap_or_default();
    if matches!(kind, "thoughts" | "reasoning_recap") {
        return conversation.left_out.add(Omission::Reasoning, 1);
    } else if kind.ends_with("_editable_context") {
        return conversation.left_out.add(Omission::Context, 1);
    }
    let mut pieces: Vec<_> = match (content["parts"].as_array(), content::get(content, &["text", "result"])) {
        (Some(parts), _) => parts.iter().map(part).collect(),
        (None, Some(said)) => vec![text(said)],
        (None, None) if kind.is_empty() => vec![text(content)],
        (None, None) => vec![content::mention(kind, content)],
    };
    pieces.extend(metadata["attachments"].as_array().into_iter().flatten().map(|file| content::mention("file", file)));
    pieces.retain(|piece| !piece.is_empty());
    if metadata["is_visually_hidden_from_conversation"] == true {
        return conversation.left_out.add(Omission::Context, usize::from(!pieces.is_empty()));
    }
    let said = without_widgets(&pieces.join("\n"), &metadata["content_references"]);
    let (role, kind) = speaker(&author["role"]);
    let said = match message["recipient"].as_str() {
        Some(tool) if role == Role::Assistant && tool != "all" => content::named_call(tool, &said.into()),
        _ => said,
    };
    conversation.say(role, author["name"].as_str().or(kind), said, time(&message["create_time"]));
}

fn part(part: &Value) -> String {
    match part["content_type"].as_str() {
        Some("image_asset_pointer") => "[image]".into(),
        Some("audio_asset_pointer" | "real_time_user_audio_video_asset_pointer") => "[audio]".into(),
        _ => text(part),
    }
}

/// Puts the Markdown that the export gives for each widget in the place of its code.
fn without_widgets(text: &str, references: &Value) -> String {
    let references = content::each(references).iter();
    let shown: HashMap<_, _> =
        references.filter_map(|one| Some((one["matched_text"].as_str()?, one["alt"].as_str().unwrap_or("")))).collect();
    let pieces = text.split_inclusive(WIDGET_END).flat_map(|piece| {
        let (before, widget) = piece.split_at(piece.rfind(WIDGET_START).unwrap_or(piece.len()));
        [before, shown.get(widget).filter(|_| !widget.is_empty()).copied().unwrap_or(widget)]
    });
    pieces.collect()
}
