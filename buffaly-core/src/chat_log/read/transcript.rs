//! What the logs that applications write for themselves have in common.

use serde_json::Value;

use super::date::{self, Reading};
use super::fault::Fault;
use super::message::known_role;
use super::records::{self, Record};
use super::{Conversation, LeftOut, Omission, content};
use crate::base::Timestamp;
use crate::record::Role;

/// Reads a coding agent's transcript, to which the agent adds a line for whatever happens.
pub(super) trait Lines: Default {
    /// Whether a line belongs to another conversation than those so far, as in files that were joined.
    fn begins_another(&self, line: &Value) -> bool;

    fn take(&mut self, line: Value);

    fn finish(self) -> Conversation;
}

pub(super) fn read<L: Lines>(text: &str) -> Result<Vec<Conversation>, Fault> {
    let (mut conversations, mut lines, mut left_out) = (Vec::new(), L::default(), LeftOut::default());
    let mut finish = |lines: L, left_out: LeftOut| {
        let mut conversation = lines.finish();
        conversation.left_out.merge(&left_out);
        conversations.push(conversation);
    };
    let (before, last) = text.trim_end().rsplit_once(['\n', '\r']).unwrap_or((text, ""));
    // The last line of a pretty-printed file is a closing bracket.
    let is_unfinished =
        last.starts_with('{') && serde_json::from_str::<serde::de::IgnoredAny>(last).is_err_and(|error| error.is_eof());
    records::for_each(if is_unfinished { before } else { text }, |record, _| {
        let line = value(record, &mut left_out)?;
        if lines.begins_another(&line) {
            finish(std::mem::take(&mut lines), std::mem::take(&mut left_out));
        }
        lines.take(line);
        Ok(())
    })?;
    left_out.add(Omission::Unfinished, usize::from(is_unfinished));
    finish(lines, left_out);
    Ok(conversations)
}

/// JavaScript cuts strings between the halves of a character, and writes the half that is left as an escape.
pub(super) fn value(record: &Record, left_out: &mut LeftOut) -> Result<Value, Fault> {
    let unit = |text: &str| u16::from_str_radix(text.strip_prefix("\\u")?.get(..4)?, 16).ok();
    let (mut rest, mut whole) = (record.source, String::with_capacity(record.source.len()));
    while let Some((before, escape)) = rest.find('\\').map(|at| rest.split_at(at)) {
        whole.push_str(before);
        let (kept, length) = match (unit(escape), escape.get(6..).and_then(unit)) {
            (Some(0xD800..0xDC00), Some(0xDC00..0xE000)) => (&escape[..12], 12),
            (Some(0xD800..0xE000), _) => {
                left_out.add(Omission::HalfCharacter, 1);
                ("\u{FFFD}", 6)
            }
            _ if escape.starts_with(r"\\") => (r"\\", 2),
            _ => (r"\", 1),
        };
        whole.push_str(kept);
        rest = &escape[length..];
    }
    whole.push_str(rest);
    serde_json::from_str(&whole).map_err(|error| {
        let description = error.to_string();
        let cause = description.split(" at line ").next().unwrap_or_default();
        Fault::new(record.at, format!("the JSON is broken ({cause}). Correct or remove the object that starts here"))
    })
}

/// The role and the name of a speaker. One of a new kind is quoted under its own name, as a tool is.
pub(super) fn speaker(role: &Value) -> (Role, Option<&str>) {
    known_role(role).map_or((Role::Tool, role.as_str()), |role| (role, None))
}

/// A time in RFC 3339 or Unix seconds.
pub(super) fn time(value: &Value) -> Option<Timestamp> {
    match date::read(&value.as_str().map_or_else(|| value.to_string(), str::to_owned)) {
        Ok(Reading::Certain(time)) => Some(time),
        _ => None,
    }
}

/// A string, or the text of a list of parts.
pub(super) fn text(parts: &Value) -> String {
    let mut pieces = Vec::new();
    if !parts.is_null() {
        content::add_parts(parts, &mut pieces);
    }
    pieces.join("\n")
}

/// The content of the element with this tag that a text begins with, and what follows the element.
pub(super) fn element<'a>(text: &'a str, tag: &str) -> Option<(&'a str, &'a str)> {
    let opened = text.trim_start().strip_prefix('<')?.strip_prefix(tag).filter(|rest| rest.starts_with(['>', ' ']))?;
    opened.split_once('>')?.1.split_once(&format!("</{tag}>"))
}

/// The tags of what an agent writes in the user's name.
pub(super) struct Tags {
    /// Context for the model.
    pub(super) context: &'static [&'static str],
    /// The output of a command or a sub-agent.
    pub(super) output: &'static [&'static str],
}

impl Tags {
    /// A message in the user's name: its text without the context, and who really wrote that.
    pub(super) fn sort(&self, parts: &Value, left_out: &mut LeftOut) -> (Role, String) {
        let mut pieces = Vec::new();
        for part in content::each(parts).iter().map(text) {
            let mut rest = part.as_str();
            while let Some((_, after)) = self.context.iter().find_map(|tag| element(rest, tag)) {
                left_out.add(Omission::Context, 1);
                rest = after.trim_start();
            }
            pieces.extend((!rest.is_empty()).then(|| rest.to_owned()));
        }
        let text = pieces.join("\n");
        (if self.output.iter().any(|tag| element(&text, tag).is_some()) { Role::Tool } else { Role::User }, text)
    }
}
