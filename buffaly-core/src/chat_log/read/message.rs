//! One message from one record, whatever its writer called the fields.

use serde_json::Value;

use super::date::Unreadable;
use super::fault::{Fault, excerpt};
use super::order::Written;
use super::records::{Record, fold};
use super::{content, date};
use crate::record::{LoggedMessage, Message, Role};

// Folded keys, the preferred one first.
const ROLE: &[&str] = &["role", "from", "speaker", "sender", "author", "type"];
const CONTENT: &[&str] = &["content", "text", "message", "parts", "value", "body", "refusal"];
const CALLS: &[&str] = &["toolcalls", "functioncall"];
const ATTACHED: [(&str, &str); 4] =
    [("images", "image"), ("audio", "audio"), ("attachments", "attachment"), ("files", "file")];
const TIME: &[&str] =
    &["timestamp", "createdat", "createtime", "created", "sentat", "datetime", "date", "time", "ts", "at"];

/// The message without its time, which may depend on the rest of the file.
pub(super) fn read(record: &Record) -> Result<(LoggedMessage, Option<Written>), Fault> {
    let mut message = LoggedMessage::new(role(record)?, text(record)?);
    message.name = record.filled(&["name"])?.and_then(|(_, name)| name.as_str().map(str::to_owned));
    Ok((message, time(record)?))
}

fn role(record: &Record) -> Result<Role, Fault> {
    const FIX: &str = "user, assistant, system or tool";
    let Some((field, value)) = record.filled(ROLE)? else {
        return Err(Fault::new(record.at, format!("{} has no role. Add \"role\": {FIX}", excerpt(record.source))));
    };
    let unknown = || Fault::new(field.at, format!("the role {} is not known. Use {FIX}", excerpt(field.source)));
    known_role(content::get(&value, &["role"]).unwrap_or(&value)).ok_or_else(unknown)
}

pub(super) fn known_role(name: &Value) -> Option<Role> {
    Some(match fold(name.as_str()?).as_str() {
        "user" | "human" | "customer" | "client" | "prompter" => Role::User,
        "assistant" | "ai" | "model" | "bot" | "chatbot" | "agent" | "gpt" | "chatgpt" | "claude" => Role::Assistant,
        "system" | "developer" => Role::System,
        "tool" | "function" | "toolresult" | "observation" | "ipython" => Role::Tool,
        _ => return None,
    })
}

fn text(record: &Record) -> Result<String, Fault> {
    let mut pieces = Vec::new();
    match record.filled(CONTENT)? {
        // A number keeps its spelling, and a tool's structured result is its text.
        Some((field, value)) if !content::is_parts(&value) => pieces.push(field.source.to_owned()),
        Some((_, value)) => content::add_parts(&value, &mut pieces),
        None => {}
    }
    if let Some((_, calls)) = record.filled(CALLS)? {
        pieces.extend(content::each(&calls).iter().map(content::call));
    }
    for (key, kind) in ATTACHED {
        if let Some((_, items)) = record.filled(&[key])? {
            pieces.extend(content::each(&items).iter().map(|item| content::mention(kind, item)));
        }
    }
    if pieces.is_empty() && !record.has(CONTENT) {
        let problem = format!("{} has no content. Put its text under \"content\"", excerpt(record.source));
        return Err(Fault::new(record.at, problem));
    }
    let text = pieces.join("\n");
    if text.len() > Message::MAX_BYTES {
        let (start, size, limit) = (excerpt(&text), text.len(), Message::MAX_BYTES);
        let problem = format!("the message \"{start}\" has {size} bytes and the limit is {limit}. Split or shorten it");
        return Err(Fault::new(record.at, problem));
    }
    Ok(text)
}

fn time(record: &Record) -> Result<Option<Written>, Fault> {
    let Some((field, value)) = record.filled(TIME)? else { return Ok(None) };
    let spelling = value.as_str().unwrap_or(field.source).trim();
    // Programs write 0 for a time that they do not know.
    if matches!(spelling, "" | "0") {
        return Ok(None);
    }
    // A day and its time may be two fields.
    let joined = match record.filled(&["time"])? {
        Some((clock, Value::String(time))) if clock.at != field.at => date::read(&format!("{spelling} {time}")).ok(),
        _ => None,
    };
    let shown = excerpt(field.source);
    match joined.map_or_else(|| date::read(spelling), Ok) {
        Ok(reading) => Ok(Some(Written { at: field.at, shown, reading })),
        Err(Unreadable(why)) => {
            let fix = "Write it like 2024-03-05T14:30:00Z, or leave it out";
            Err(Fault::new(field.at, format!("the time {shown} {why}. {fix}")))
        }
    }
}
