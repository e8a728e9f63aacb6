//! Codex's rollout. Its response items are what the model saw and said. Its events repeat them for the screen.

use std::collections::{HashMap, HashSet};

use serde_json::Value;

use super::transcript::{Lines, Tags, speaker, text, time};
use super::{Conversation, Omission, content};
use crate::base::Timestamp;
use crate::record::Role;

const TAGS: Tags = Tags {
    context: &[
        "environment_context",
        "user_instructions",
        "skill",
        "turn_aborted",
        "hook_prompt",
        "recommended_plugins",
        "goal_context",
        "codex_internal_context",
    ],
    output: &["user_shell_command", "subagent_notification"],
};

#[derive(Default)]
pub(super) struct Reader {
    conversation: Conversation,
    /// The session's own id, and those of the sessions that it was forked from.
    ids: HashSet<String>,
    /// The tool of each call.
    tools: HashMap<String, String>,
    /// Where among the messages each of the user's turns begins.
    turns: Vec<usize>,
}

impl Lines for Reader {
    fn begins_another(&self, line: &Value) -> bool {
        let is_new = line["payload"]["id"].as_str().is_some_and(|id| !self.ids.contains(id));
        line["type"] == "session_meta" && is_new && !self.conversation.messages.is_empty()
    }

    fn take(&mut self, line: Value) {
        let (payload, at) = (&line["payload"], time(&line["timestamp"]));
        match line["type"].as_str().unwrap_or_default() {
            "response_item" => self.item(payload, at),
            "compacted" => self.conversation.summarise(text(&payload["message"]), at),
            "event_msg" if payload["type"] == "thread_rolled_back" => self.roll_back(&payload["num_turns"]),
            "session_meta" => self.begin(payload),
            // The first releases wrote bare items.
            _ if payload.is_null() => self.item(&line, at),
            _ => self.omit(Omission::Bookkeeping),
        }
    }

    fn finish(self) -> Conversation {
        self.conversation
    }
}

impl Reader {
    fn omit(&mut self, omission: Omission) {
        self.conversation.left_out.add(omission, 1);
    }

    fn begin(&mut self, session: &Value) {
        let id = session["id"].as_str().map(str::to_owned);
        if self.ids.is_empty() && session["history_base"].is_object() {
            self.omit(Omission::OtherFile);
        }
        self.ids.extend(id.clone());
        self.conversation.id = self.conversation.id.take().or(id);
        self.omit(Omission::Bookkeeping);
    }

    fn roll_back(&mut self, turns: &Value) {
        let count = turns.as_u64().map_or(0, |count| usize::try_from(count).unwrap_or(usize::MAX));
        if let Some(from) = self.turns.drain(self.turns.len().saturating_sub(count)..).next() {
            let dropped = self.conversation.messages.drain(from..).count();
            self.conversation.left_out.add(Omission::Abandoned, dropped);
        }
    }

    fn item(&mut self, item: &Value, at: Option<Timestamp>) {
        let (kind, call) = (item["type"].as_str().unwrap_or_default(), item["call_id"].as_str());
        match kind {
            "message" => match speaker(&item["role"]) {
                (Role::User, _) => self.in_users_name(&item["content"], at),
                (Role::System, _) => self.omit(Omission::Context),
                (role, name) => self.conversation.say(role, name, text(&item["content"]), at),
            },
            "agent_message" => self.conversation.say(Role::Tool, item["author"].as_str(), text(&item["content"]), at),
            "reasoning" => self.omit(Omission::Reasoning),
            "compaction" | "context_compaction" => self.omit(Omission::Summary),
            _ if kind.ends_with("_call") => {
                let tool = item["name"].as_str().unwrap_or(kind.trim_end_matches("_call"));
                let arguments = content::get(item, &["arguments", "input", "action", "revisedprompt"]);
                self.tools.extend(call.map(|call| (call.to_owned(), tool.to_owned())));
                let said = content::named_call(tool, arguments.unwrap_or(&Value::Null));
                self.conversation.say(Role::Assistant, None, said, at);
            }
            _ if kind.ends_with("_call_output") => {
                let tool = call.and_then(|call| self.tools.get(call)).map(String::as_str);
                self.conversation.say(Role::Tool, tool, text(&item["output"]), at);
            }
            _ => self.omit(Omission::Bookkeeping),
        }
    }

    fn in_users_name(&mut self, parts: &Value, at: Option<Timestamp>) {
        let mut kept = Vec::new();
        for part in content::each(parts) {
            let said = part["text"].as_str().unwrap_or_default().trim();
            let frames_an_image = matches!(said, "<image>" | "</image>") || said.starts_with("<image name=");
            if said.starts_with("# AGENTS.md instructions") && said.ends_with("</INSTRUCTIONS>") {
                self.omit(Omission::Context);
            } else if !frames_an_image {
                kept.push(part.clone());
            }
        }
        let (role, said) = TAGS.sort(&kept.into(), &mut self.conversation.left_out);
        if role == Role::User && !said.is_empty() {
            self.turns.push(self.conversation.messages.len());
        }
        self.conversation.say(role, None, said, at);
    }
}
