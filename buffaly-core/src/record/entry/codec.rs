//! Entries to records and back.
//!
//! A body is stored as the JSON of its fields. Each very long string in it moves to a value and
//! leaves a preview in its place, and a leading `"$values"` field maps the JSON pointer of each
//! such place to the name of its value. An epoch's instructions and tools, which most epochs share,
//! move much sooner; the tools leave `null`, which says that their value is JSON.

use std::collections::BTreeMap;

use bytes::Bytes;
use serde_json::Value;

use super::{Body, Entry};
use crate::base::{Error, ErrorKind, Result, SessionId, json, text};
use crate::storage::{Record, Store};

const INLINE_BYTES: usize = 64 << 10;
const PREVIEW_BYTES: usize = 1 << 10;
const SHARED_BYTES: usize = 512;
const MOVED: &str = "$values";
const MOVED_OPENING: &str = "{\"$values\":";

/// Values to write, or with `None` to delete, as a commit takes them.
pub(crate) type Values = Vec<(String, Option<Bytes>)>;

pub(crate) fn encode(entry: &Entry, values: &mut Values) -> Record {
    encode_sized(entry, values).0
}

/// With the size of its body before any value has moved out.
pub(crate) fn encode_sized(entry: &Entry, values: &mut Values) -> (Record, usize) {
    let mut body = entry.body.to_json();
    let size = body.len();
    let is_epoch = matches!(entry.body, Body::EpochStarted(_));
    if body.len() > if is_epoch { SHARED_BYTES } else { INLINE_BYTES }
        && let Ok(mut fields) = serde_json::from_str::<Value>(&body)
    {
        let mut moved = BTreeMap::new();
        if is_epoch {
            share(&mut fields, &mut moved, values);
        }
        move_out(&mut fields, "", &mut moved, values);
        if let Some(rest) = fields.to_string().strip_prefix('{').filter(|_| !moved.is_empty()) {
            body = format!("{MOVED_OPENING}{},{rest}", json::to_text(&moved));
        }
    }
    (Record::new(entry.seq, entry.turn, entry.kind(), entry.at, body), size)
}

fn share(epoch: &mut Value, moved: &mut BTreeMap<String, String>, values: &mut Values) {
    for pointer in ["/instructions", "/tools"] {
        let Some(place) = epoch.pointer_mut(pointer) else { continue };
        let (whole, left) = match place.as_str() {
            Some(whole) => (whole.to_owned(), text::head(whole, 80).into()),
            None => (place.to_string(), Value::Null),
        };
        if whole.len() > SHARED_BYTES {
            let name = json::value_name(&whole);
            values.push((name.clone(), Some(whole.into())));
            moved.insert(pointer.to_owned(), name);
            *place = left;
        }
    }
}

fn move_out(node: &mut Value, pointer: &str, moved: &mut BTreeMap<String, String>, values: &mut Values) {
    match node {
        Value::String(long) if long.len() > INLINE_BYTES => {
            let (name, preview) = (json::value_name(&*long), text::head(long, PREVIEW_BYTES).to_owned());
            values.push((name.clone(), Some(std::mem::replace(long, preview).into())));
            moved.insert(pointer.to_owned(), name);
        }
        Value::Array(items) => {
            for (index, item) in items.iter_mut().enumerate() {
                move_out(item, &format!("{pointer}/{index}"), moved, values);
            }
        }
        Value::Object(fields) => {
            for (key, field) in fields {
                move_out(field, &format!("{pointer}/{}", key.replace('~', "~0").replace('/', "~1")), moved, values);
            }
        }
        _ => {}
    }
}

pub(crate) async fn decode(store: &dyn Store, session: &SessionId, record: Record) -> Result<Entry> {
    Ok(decode_sized(store, session, record).await?.0)
}

/// With the size of its body once the values are back in place.
pub(crate) async fn decode_sized(store: &dyn Store, session: &SessionId, record: Record) -> Result<(Entry, usize)> {
    let Record { seq, turn, kind, at, mut body } = record;
    let unreadable = |cause: serde_json::Error| damaged(session, format!("entry {seq} cannot be read ({cause})"));
    if body.starts_with(MOVED_OPENING) {
        let mut fields: Value = serde_json::from_str(&body).map_err(unreadable)?;
        let moved = fields.as_object_mut().and_then(|fields| fields.remove(MOVED)).unwrap_or_default();
        for (pointer, name) in serde_json::from_value::<BTreeMap<String, String>>(moved).map_err(unreadable)? {
            let misplaced = || damaged(session, format!("entry {seq} has no place for its value {name}"));
            let place = fields.pointer_mut(&pointer).ok_or_else(misplaced)?;
            let whole = read_text(store, session, &name).await?;
            *place = if place.is_null() { serde_json::from_str(&whole).map_err(unreadable)? } else { whole.into() };
        }
        body = fields.to_string();
    }
    let entry = Entry { seq, turn, at, body: Body::from_json(&kind, &body).map_err(unreadable)? };
    match flaw(&entry.body) {
        Some(flaw) => Err(damaged(session, format!("entry {seq} {flaw}"))),
        None => Ok((entry, body.len())),
    }
}

/// What no runtime writes, and would leave a session waiting for ever.
fn flaw(body: &Body) -> Option<&'static str> {
    match body {
        Body::Reply(reply) if (0..).zip(&reply.call_ids).any(|(index, call)| call.index != index) => {
            Some("does not number its calls in order")
        }
        Body::ChildAssigned(assigned) if assigned.profile.is_empty() => Some("gives a child no profile"),
        _ => None,
    }
}

/// A text that an entry points to, and that therefore must exist.
pub(crate) async fn read_text(store: &dyn Store, session: &SessionId, name: &str) -> Result<String> {
    let text = store.get(session, name).await?.and_then(|bytes| String::from_utf8(bytes.into()).ok());
    text.ok_or_else(|| damaged(session, format!("its value {name} is missing or is not text")))
}

/// What is wrong with a session's stored form.
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub(crate) struct Damage(String);

pub(crate) fn damaged(session: &SessionId, fault: String) -> Error {
    Error::new(ErrorKind::Corrupt, format!("session {session} is damaged: {fault}; restore the store from a backup"))
        .with_source(Damage(fault))
}

/// Every name of a value that a stored body may point to, whatever its kind.
pub(crate) fn value_names(body: &str) -> impl Iterator<Item = &str> {
    const PREFIX: &str = "sha256/";
    let names = body.match_indices(PREFIX).filter_map(|(start, _)| body.get(start..start + PREFIX.len() + 64));
    names.filter(|name| name[PREFIX.len()..].bytes().all(|byte| byte.is_ascii_hexdigit()))
}
