//! Claude Code's transcript. Each line names its parent, and after a rewind the next prompt names an earlier one.
//!
//! The results of parallel calls branch too, so the conversation is more than the last line's ancestors. It is all but
//! what follows from a prompt that is none of them.

use std::collections::HashMap;

use serde_json::Value;

use super::transcript::{Lines, Tags, element, speaker, text, time};
use super::{Conversation, Omission, content};
use crate::base::Timestamp;
use crate::record::Role;

const TAGS: Tags = Tags {
    context: &["system-reminder", "ide_opened_file", "ide_selection", "local-command-caveat"],
    output: &["local-command-stdout", "local-command-stderr", "bash-stdout", "bash-stderr", "task-notification"],
};

#[derive(Default)]
pub(super) struct Reader {
    conversation: Conversation,
    nodes: Vec<Node>,
    places: HashMap<String, usize>,
    /// The tool of each call.
    tools: HashMap<String, String>,
    /// The session of the latest node, which changes when one is resumed.
    session: Value,
}

struct Node {
    /// Always an earlier node.
    parent: Option<usize>,
    is_side: bool,
    at: Option<Timestamp>,
    pieces: Vec<Piece>,
}

enum Piece {
    Said(Role, String),
    Result { tool: Option<String>, text: String },
    Summary(String),
    Omitted(Omission),
}

impl Node {
    fn is_prompt(&self) -> bool {
        matches!(self.pieces[..], [Piece::Said(Role::User, _), ..])
    }

    fn messages(&self) -> usize {
        self.pieces.iter().filter(|piece| !matches!(piece, Piece::Omitted(_))).count()
    }
}

fn is_root(line: &Value) -> bool {
    line.get("parentUuid").is_some_and(Value::is_null) && line["subtype"] != "compact_boundary"
}

impl Lines for Reader {
    fn begins_another(&self, line: &Value) -> bool {
        let is_new = line["uuid"].as_str().is_some_and(|id| !self.places.contains_key(id));
        is_new && is_root(line) && !self.nodes.is_empty() && line["sessionId"] != self.session
    }

    fn take(&mut self, line: Value) {
        let string = |key: &str| line[key].as_str().map(str::to_owned);
        let conversation = &mut self.conversation;
        conversation.title = string("customTitle").or(conversation.title.take());
        let is_repeat = line["uuid"].as_str().is_some_and(|id| self.places.contains_key(id));
        if is_repeat || !(line["uuid"].is_string() || line["message"].is_object()) {
            return conversation.left_out.add(Omission::Bookkeeping, 1);
        }
        conversation.id = string("sessionId").or(conversation.id.take());
        let named = ["parentUuid", "logicalParentUuid"].iter().find_map(|key| self.places.get(line[key].as_str()?));
        // A parent that the file lacks is no sign of a rewind.
        let parent = named.copied().or(self.nodes.len().checked_sub(1).filter(|_| !is_root(&line)));
        let pieces = self.pieces(&line);
        self.places.extend(string("uuid").map(|id| (id, self.nodes.len())));
        self.session = line["sessionId"].clone();
        self.nodes.push(Node { parent, is_side: line["isSidechain"] == true, at: time(&line["timestamp"]), pieces });
    }

    fn finish(self) -> Conversation {
        let Self { mut conversation, nodes, .. } = self;
        // A sub-agent's own file has nothing but its side chain.
        let has_main = nodes.iter().any(|node| !node.is_side && node.messages() > 0);
        let is_aside = |node: &Node| node.is_side && has_main;
        let last = nodes.iter().rposition(|node| !is_aside(node) && node.messages() > 0);
        let mut is_kept = vec![false; nodes.len()];
        std::iter::successors(last, |place| nodes[*place].parent).for_each(|place| is_kept[place] = true);
        for (place, node) in nodes.into_iter().enumerate() {
            is_kept[place] |= !node.is_prompt() && node.parent.is_none_or(|parent| is_kept[parent]);
            if is_aside(&node) || !is_kept[place] {
                let why = if is_aside(&node) { Omission::SideChain } else { Omission::Abandoned };
                conversation.left_out.add(why, node.messages());
                continue;
            }
            for piece in node.pieces {
                match piece {
                    Piece::Said(role, text) => conversation.say(role, None, text, node.at),
                    Piece::Result { tool, text } => conversation.say(Role::Tool, tool.as_deref(), text, node.at),
                    Piece::Summary(text) => conversation.summarise(text, node.at),
                    Piece::Omitted(omission) => conversation.left_out.add(omission, 1),
                }
            }
        }
        conversation
    }
}

impl Reader {
    fn pieces(&mut self, line: &Value) -> Vec<Piece> {
        let (message, attachment) = (&line["message"], &line["attachment"]);
        let (blocks, role) = (&message["content"], message.get("role").unwrap_or(&line["type"]));
        match speaker(role) {
            // What the user types during a turn is nowhere else.
            _ if attachment["type"] == "queued_command" => self.in_users_name(&attachment["prompt"]),
            _ if attachment.is_object() => vec![Piece::Omitted(Omission::Context)],
            // The second is one of Claude Code's own notices, such as an error of the API.
            _ if !message.is_object() || message["model"] == "<synthetic>" => {
                vec![Piece::Omitted(Omission::Bookkeeping)]
            }
            _ if line["isCompactSummary"] == true => vec![Piece::Summary(text(blocks))],
            _ if line["isMeta"] == true => vec![Piece::Omitted(Omission::Context)],
            (Role::User, _) => self.in_users_name(blocks),
            (Role::Assistant, _) => self.reply(blocks),
            (_, name) => vec![Piece::Result { tool: name.map(str::to_owned), text: text(blocks) }],
        }
    }

    fn reply(&mut self, blocks: &Value) -> Vec<Piece> {
        let piece = |block: &Value| {
            if let (Some(id), Some(tool)) = (block["id"].as_str(), block["name"].as_str()) {
                self.tools.insert(id.to_owned(), tool.to_owned());
            }
            match block["type"].as_str() {
                Some("thinking" | "redacted_thinking") => Piece::Omitted(Omission::Reasoning),
                _ => Piece::Said(Role::Assistant, text(block)),
            }
        };
        content::each(blocks).iter().map(piece).collect()
    }

    fn in_users_name(&mut self, blocks: &Value) -> Vec<Piece> {
        let (results, others): (Vec<_>, Vec<_>) =
            content::each(blocks).iter().partition(|block| block["type"] == "tool_result");
        let result = |block: &Value| {
            let tool = block["tool_use_id"].as_str().and_then(|id| self.tools.get(id)).cloned();
            let failed = if block["is_error"] == true { "[error] " } else { "" };
            Piece::Result { tool, text: format!("{failed}{}", text(&block["content"])) }
        };
        let mut pieces: Vec<_> = results.into_iter().map(result).collect();
        match TAGS.sort(&others.into_iter().cloned().collect(), &mut self.conversation.left_out) {
            (_, said) if said.is_empty() => {}
            (_, said) if said.starts_with("[Request interrupted by user") => {
                pieces.push(Piece::Said(Role::System, said))
            }
            (role, said) => pieces.push(Piece::Said(role, slash_command(&said).unwrap_or(said))),
        }
        pieces
    }
}

/// As the user typed it.
fn slash_command(mut text: &str) -> Option<String> {
    let mut parts = [("command-name", ""), ("command-args", ""), ("command-message", "")];
    while !text.trim().is_empty() {
        let (slot, found) = parts.iter_mut().find_map(|(tag, slot)| Some((slot, element(text, tag)?)))?;
        (*slot, text) = found;
    }
    let [(_, name), (_, arguments), _] = parts;
    (!name.is_empty()).then(|| format!("{name} {arguments}").trim_end().to_owned())
}
