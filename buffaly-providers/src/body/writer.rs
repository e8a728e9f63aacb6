//! Writes a request's body, and keeps its conversation so that the next request encodes only what is new.
//!
//! A body is its tools, then its messages, then its settings. No message is encoded with regard to a
//! later reply, so within an epoch each request opens as the last one did.

use std::ops::Range;

use buffaly_core::model::{Messages, ModelMessage, ModelRequest, RequestOptions};
use buffaly_core::{Error, ErrorKind, Result};
use bytes::Bytes;
use serde::Serialize;
use serde_json::{Map, Value};

use super::items_of;
use super::template::{Fitted, Template};
use crate::schema::InOrder;
use crate::server::Server;

/// Room for what a body usually has after the messages that were encoded before.
const NEW_BYTES: usize = 8 << 10;
/// Servers refuse these in a body without tools, such as a summary's, which gets its profile's vendor fields.
const ONLY_BESIDE_TOOLS: &[&str] = &["parallel_tool_calls", "tool_choice", "toolConfig"];

/// A body that is being written.
pub(crate) struct Body<'a> {
    bytes: Vec<u8>,
    extra: &'a Map<String, Value>,
    settled: Option<(&'a Messages, Settled)>,
}

/// The first messages of a conversation, as an earlier body has them.
struct Settled {
    /// What decides how they are encoded.
    server: u64,
    model: String,
    messages: usize,
    /// Where their items are, each with a comma after it.
    place: Range<usize>,
}

impl<'a> Body<'a> {
    pub(crate) fn new(options: &'a RequestOptions) -> Result<Self> {
        // JSON would carry such a number as null, which servers read as "not set".
        if let Some(temperature) = options.temperature.filter(|temperature| !temperature.is_finite()) {
            return Err(Error::new(ErrorKind::Invalid, format!("the temperature must be a number, not {temperature}")));
        }
        Ok(Self { bytes: vec![b'{'], extra: &options.extra, settled: None })
    }

    /// Writes an array, unless it is empty or a vendor field takes its place.
    pub(crate) fn list(&mut self, field: &str, items: impl IntoIterator<Item: Serialize>) -> Result<()> {
        self.array(field, |body| body.items(items))
    }

    /// As [`Self::list`], for some opening items and then a request's messages.
    ///
    /// `write` is given the messages, fitted to the template, in parts. Each but the first begins with a reply.
    /// The last part has the latest two replies, and is the only one that may be encoded otherwise next time.
    pub(crate) fn conversation(
        &mut self,
        field: &str,
        (request, server): (&'a ModelRequest, &Server),
        template: Template,
        opening: impl IntoIterator<Item: Serialize>,
        write: impl Fn(&mut Self, &[ModelMessage], Part) -> Result<()>,
    ) -> Result<()> {
        let messages = &request.messages;
        let is_reply = |index: usize| matches!(messages[index], ModelMessage::Assistant(_));
        let cut =
            (1..messages.len()).rev().filter(|index| is_reply(*index) && !is_reply(index - 1)).nth(1).unwrap_or(0);
        let fitted = Fitted::new(messages, template);
        self.array(field, |body| {
            body.items(opening)?;
            let (start, mut done) = (body.bytes.len(), 0);
            if let Some((settled, earlier)) = messages.recall::<(Settled, Bytes)>().as_deref()
                && (settled.server, &settled.model) == (server.id, &request.model)
            {
                body.bytes.reserve(settled.place.len() + NEW_BYTES);
                body.bytes.extend_from_slice(&earlier[settled.place.clone()]);
                done = settled.messages;
            }
            write(body, &fitted.part(done..cut), Part::Settled)?;
            let (model, place) = (request.model.clone(), start..body.bytes.len());
            write(body, &fitted.part(cut..messages.len()), Part::Last)?;
            // Only the last item of all loses its comma.
            body.settled = (body.bytes.len() > place.end)
                .then_some((messages, Settled { server: server.id, model, messages: cut, place }));
            Ok(())
        })
    }

    /// Ends the body with these settings, after merging the vendor fields into them.
    pub(crate) fn finish(mut self, mut settings: Map<String, Value>) -> Result<Bytes> {
        merge(&mut settings, self.extra);
        let has_tools = self.bytes.starts_with(br#"{"tools":"#)
            || settings.get("toolConfig").is_some_and(|config| config.get("tools").is_some())
            || settings.get("tools").is_some_and(|tools| !items_of(tools).is_empty());
        settings.retain(|field, _| has_tools || !ONLY_BESIDE_TOOLS.contains(&field.as_str()));
        for (field, value) in &settings {
            self.open(field)?;
            self.write(&InOrder(value))?;
        }
        self.bytes.push(b'}');
        let bytes = Bytes::from(self.bytes);
        if let Some((messages, settled)) = self.settled {
            messages.remember((settled, bytes.clone()));
        }
        Ok(bytes)
    }

    fn array(&mut self, field: &str, fill: impl FnOnce(&mut Self) -> Result<()>) -> Result<()> {
        if self.extra.contains_key(field) {
            return Ok(());
        }
        let before = self.bytes.len();
        self.open(field)?;
        self.bytes.push(b'[');
        fill(self)?;
        if self.bytes.pop() == Some(b',') {
            self.bytes.push(b']');
        } else {
            self.bytes.truncate(before);
        }
        Ok(())
    }

    /// Adds to the array that is being written.
    pub(crate) fn items(&mut self, items: impl IntoIterator<Item: Serialize>) -> Result<()> {
        items.into_iter().try_for_each(|item| self.write(&item).map(|()| self.bytes.push(b',')))
    }

    fn open(&mut self, field: &str) -> Result<()> {
        if self.bytes.len() > 1 {
            self.bytes.push(b',');
        }
        self.write(&field)?;
        self.bytes.push(b':');
        Ok(())
    }

    fn write(&mut self, value: &impl Serialize) -> Result<()> {
        serde_json::to_writer(&mut self.bytes, value).map_err(|error| {
            Error::new(ErrorKind::Invalid, format!("cannot write the model request as JSON: {error}"))
                .with_source(error)
        })
    }
}

/// Which part of a conversation is being encoded.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Part {
    Settled,
    Last,
}

/// Merges objects key by key. Null removes a field, and anything else replaces it.
fn merge(target: &mut Map<String, Value>, patch: &Map<String, Value>) {
    for (field, value) in patch {
        match value {
            Value::Null => {
                target.remove(field);
            }
            Value::Object(patch) => match target.get_mut(field) {
                Some(Value::Object(inner)) => merge(inner, patch),
                // Kept whole, since a null inside a new value (a schema's default, say) is data.
                _ => {
                    target.insert(field.clone(), value.clone());
                }
            },
            _ => {
                target.insert(field.clone(), value.clone());
            }
        }
    }
}
