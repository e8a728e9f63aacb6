//! What is worth finding in an entry.

use std::fmt::Write;

use buffaly_core::{
    Result, SessionId, Timeline,
    chat_log::Role,
    entry::{Body, Entry, Redaction},
    search::{Kind, Passage},
    store::StoreReader,
};
use futures::TryStreamExt;
use serde_json::Value;

use super::{chunks::chunks, head, terms};
use crate::tools;

const MAX_LABEL_BYTES: usize = 200;
/// Built-in tools that only write or show what has an entry of its own.
const REPEATERS: [&str; 10] = [
    "write_plan",
    "write_scratch",
    "write_task",
    "write_drawer",
    "save_artifact",
    "read_state",
    "read_result",
    "read_status",
    "recover",
    "compact_context",
];

/// A whole text of an entry. A reply has one for its words and one for each call.
pub(crate) struct Piece {
    pub(crate) kind: Kind,
    pub(crate) label: String,
    pub(crate) text: String,
}

pub(crate) async fn pieces(source: &StoreReader, session: &SessionId, entry: &Entry) -> Result<Vec<Piece>> {
    // Our own tools quote the history, and their results would nest in later ones.
    let is_new = |tool: &str| !tools::NAMES.contains(&tool) && !REPEATERS.contains(&tool);
    let own_text = || entry.text().unwrap_or_default().into_owned();
    let mut pieces = Vec::new();
    let mut add = |kind, label: &str, text: String| {
        if !text.trim().is_empty() && text != Redaction::MASK {
            let label = head(label, MAX_LABEL_BYTES).replace(char::is_control, " ");
            pieces.push(Piece { kind, label, text });
        }
    };
    match &entry.body {
        Body::Input(_) => add(Kind::Message, "", own_text()),
        Body::Imported(message) => {
            let kind = match message.role {
                Role::Assistant => Kind::Reply,
                Role::Tool => Kind::Result,
                _ => Kind::Message,
            };
            add(kind, message.name.as_deref().unwrap_or_default(), own_text());
        }
        Body::Reply(reply) => {
            add(Kind::Reply, "", own_text());
            for (_, call) in reply.calls().filter(|(_, call)| is_new(&call.name)) {
                add(Kind::Call, &call.name, call_text(&call.name, &call.arguments));
            }
        }
        Body::CallNested(call) if is_new(&call.tool) => {
            add(Kind::Call, &call.tool, call_text(&call.tool, &call.arguments));
        }
        Body::CallFinished(result) if is_new(&result.tool) => {
            add(Kind::Result, &result.tool, source.timeline(session).output(result).await?);
        }
        Body::PlanWritten(_) => add(Kind::Plan, "Plan.md", own_text()),
        Body::ScratchWritten(_) => add(Kind::Scratch, "Scratch.md", own_text()),
        Body::TaskWritten(written) => add(Kind::Task, &written.task.id.to_string(), own_text()),
        Body::FileWritten(written) => add(Kind::File, &written.name, own_text()),
        Body::ArtifactSaved(saved) => {
            if let Some(content) = &saved.content {
                let data = source.content(session, content).await?;
                let text =
                    data.and_then(|data| String::from_utf8(data.into()).ok()).filter(|text| !text.contains('\0'));
                add(Kind::Artifact, &saved.name, text.unwrap_or_else(|| saved.name.clone()));
            }
        }
        _ => {}
    }
    Ok(pieces)
}

/// Whether an entry is the result of a call that made a call of a history tool, at any depth.
pub(crate) async fn relays_history(timeline: &dyn Timeline, entry: &Entry) -> Result<bool> {
    let Body::CallFinished(result) = &entry.body else { return Ok(false) };
    let between = result.call.reply().next()..entry.seq;
    // Most calls have no room for their own start and another's request and result.
    if between.end.0.saturating_sub(between.start.0) < 3 {
        return Ok(false);
    }
    let (mut entries, mut family) = (timeline.stream(between), vec![result.call]);
    while let Some(entry) = entries.try_next().await? {
        if let Body::CallNested(nested) = entry.body
            && family.contains(&nested.outer)
        {
            if tools::NAMES.contains(&nested.tool.as_str()) {
                return Ok(true);
            }
            family.push(nested.call);
        }
    }
    Ok(false)
}

fn call_text(tool: &str, arguments: &Value) -> String {
    let mut text = format!("{tool}\n");
    spell(arguments, &mut text);
    text.trim_end().to_owned()
}

/// Writes arguments a line each and without JSON's escapes, which would stick to the words after them.
fn spell(value: &Value, text: &mut String) {
    match value {
        Value::Object(fields) => {
            for (name, field) in fields {
                let _ = write!(text, "{name}: ");
                spell(field, text);
            }
        }
        Value::Array(items) => items.iter().for_each(|item| spell(item, text)),
        Value::String(string) => _ = writeln!(text, "{string}"),
        other => _ = writeln!(text, "{other}"),
    }
}

pub(crate) fn passages<'a>(entry: &'a Entry, piece: &'a Piece) -> impl Iterator<Item = Passage> + 'a {
    chunks(&piece.text).map(|(offset, text)| {
        let mut passage = Passage::new(entry.seq, entry.at, piece.kind, text);
        // A tool's name is in its call, and would otherwise match each of its results too.
        let is_titled = offset == 0 && !matches!(piece.kind, Kind::Call | Kind::Result);
        passage.terms = terms::of_passage(&format!("{} {text}", if is_titled { &piece.label } else { "" }));
        (passage.turn, passage.label) = (entry.turn, piece.label.clone());
        passage.offset = u32::try_from(offset).unwrap_or(u32::MAX);
        passage
    })
}
