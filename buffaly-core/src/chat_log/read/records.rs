//! Finds a log's messages. serde_json reads each value; the lists and objects around the values are
//! walked here, so that every field knows where in the file it is.

use serde::de::{DeserializeOwned, IgnoredAny};
use serde_json::{Deserializer, Value};

use super::fault::{Fault, excerpt, line_of};
use crate::base::text;

pub(super) const SHAPE: &str =
    r#"Write each message as {"role": "user", "content": "Hello"}, one a line or in an array"#;
const WRAPPERS: &[&str] = &["messages", "chatmessages", "conversation", "conversations", "contents", "history"];
const SYSTEM_PROMPTS: &[&str] = &["system", "systemprompt", "systeminstruction", "systemmessage", "instructions"];

/// One object of the log.
pub(super) struct Record<'a> {
    pub(super) at: usize,
    pub(super) source: &'a str,
    fields: Vec<Field<'a>>,
}

pub(super) struct Field<'a> {
    key: String,
    log: &'a str,
    pub(super) at: usize,
    /// The value as the file spells it.
    pub(super) source: &'a str,
}

/// The same for `createdAt`, `created_at` and `Created At`.
pub(super) fn fold(key: &str) -> String {
    key.chars().filter(|c| c.is_alphanumeric()).flat_map(char::to_lowercase).collect()
}

/// Where in its file an object stands.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Place {
    Alone,
    Listed,
}

/// Visits the outermost objects.
pub(super) fn for_each(log: &str, mut visit: impl FnMut(&Record, Place) -> Result<(), Fault>) -> Result<(), Fault> {
    let mut cursor = Cursor::new(log, 0);
    while let Some(next) = cursor.peek() {
        if next == '[' {
            cursor.list(&mut |record| visit(record, Place::Listed))?;
        } else {
            visit(&cursor.record()?, Place::Alone)?;
        }
        cursor.take(',');
    }
    Ok(())
}

/// The first answer that an outermost object gives, or the first object in its list. The search ends at broken JSON.
pub(super) fn find<T>(log: &str, ask: impl Fn(&Record) -> Option<T>) -> Option<T> {
    let mut cursor = Cursor::new(log, 0);
    loop {
        while cursor.take('[') || cursor.take(']') || cursor.take(',') {}
        let record = cursor.record().ok()?;
        let first_wrapped = || Cursor::new(log, record.wrapped_list().ok()??.at + 1).record().ok();
        if let Some(answer) = ask(&record).or_else(|| ask(&first_wrapped()?)) {
            return Some(answer);
        }
    }
}

impl Field<'_> {
    /// Visits the objects of a list.
    pub(super) fn for_each(&self, mut visit: impl FnMut(&Record) -> Result<(), Fault>) -> Result<(), Fault> {
        Cursor::new(self.log, self.at).list(&mut visit)
    }
}

impl<'a> Record<'a> {
    /// The field with this [folded](fold) key.
    pub(super) fn field(&self, key: &str) -> Result<Option<&Field<'a>>, Fault> {
        let mut found = self.fields.iter().filter(|field| field.key == key);
        let Some(first) = found.next() else { return Ok(None) };
        match found.find(|other| other.source != first.source) {
            Some(other) => {
                let (one, two) = (excerpt(first.source), excerpt(other.source));
                Err(Fault::new(other.at, format!("`{key}` is given twice, as {one} and as {two}. Remove one")))
            }
            None => Ok(Some(first)),
        }
    }

    /// The field with the first of these keys that holds more than `null`, `""`, `[]` or `{}`.
    pub(super) fn filled(&self, keys: &[&str]) -> Result<Option<(&Field<'a>, Value)>, Fault> {
        for key in keys {
            let Some(field) = self.field(key)? else { continue };
            match Cursor::new(field.log, field.at).value()? {
                Value::Null => {}
                Value::String(text) if text.is_empty() => {}
                Value::Array(items) if items.is_empty() => {}
                Value::Object(fields) if fields.is_empty() => {}
                value => return Ok(Some((field, value))),
            }
        }
        Ok(None)
    }

    pub(super) fn has(&self, keys: &[&str]) -> bool {
        self.fields.iter().any(|field| keys.contains(&field.key.as_str()))
    }

    pub(super) fn has_object(&self, key: &str) -> bool {
        self.fields.iter().any(|field| field.key == key && field.source.starts_with('{'))
    }

    pub(super) fn names_a_speaker(&self) -> bool {
        self.has(&["role", "from", "speaker", "sender"])
    }

    /// The string under the first of these keys that is [filled](Self::filled), if it is one.
    pub(super) fn string(&self, keys: &[&str]) -> Option<String> {
        self.filled(keys).ok()??.1.as_str().map(str::to_owned)
    }

    /// A wrapper's system prompt, as a message.
    pub(super) fn system_prompt(&self) -> Result<Option<Self>, Fault> {
        const ROLE: &str = r#""system""#;
        let Some((&Field { log, at, source, .. }, _)) = self.filled(SYSTEM_PROMPTS)? else {
            // Gemini's clients keep it among the request's settings.
            return match self.field("config")?.filter(|config| config.source.starts_with('{')) {
                Some(config) => Cursor::new(config.log, config.at).record()?.system_prompt(),
                None => Ok(None),
            };
        };
        let role = Field { key: "role".into(), log: ROLE, at: 0, source: ROLE };
        Ok(Some(Self { at, source, fields: vec![role, Field { key: "content".into(), log, at, source }] }))
    }

    pub(super) fn wrapped_list(&self) -> Result<Option<&Field<'a>>, Fault> {
        if self.names_a_speaker() {
            return Ok(None);
        }
        for key in WRAPPERS {
            if let Some(list) = self.field(key)?.filter(|field| field.source.starts_with('[')) {
                return Ok(Some(list));
            }
        }
        Ok(None)
    }
}

struct Cursor<'a> {
    log: &'a str,
    at: usize,
    /// Where the object being read starts.
    object: Option<usize>,
}

impl<'a> Cursor<'a> {
    fn new(log: &'a str, at: usize) -> Self {
        Self { log, at, object: None }
    }

    /// Moves to the next token, past comments and the Markdown fence around a pasted log.
    fn peek(&mut self) -> Option<char> {
        // Joined files have byte-order marks inside, and DOS ends a file with Ctrl-Z.
        let is_blank = |c: char| c.is_whitespace() || matches!(c, '\u{FEFF}' | '\x1A');
        let mut rest = self.log[self.at..].trim_start_matches(is_blank);
        loop {
            let after = if let Some(comment) = rest.strip_prefix("//") {
                comment.trim_start_matches(|c| c != '\n' && c != '\r')
            } else if let Some(language) = rest.strip_prefix("```") {
                language.trim_start_matches(char::is_alphabetic)
            } else {
                break;
            };
            rest = after.trim_start_matches(is_blank);
        }
        self.at = self.log.len() - rest.len();
        rest.chars().next()
    }

    fn take(&mut self, token: char) -> bool {
        let found = self.peek() == Some(token);
        self.at += usize::from(found);
        found
    }

    fn list(&mut self, visit: &mut impl FnMut(&Record) -> Result<(), Fault>) -> Result<(), Fault> {
        self.take('[');
        self.until(']', |cursor| visit(&cursor.record()?))
    }

    fn record(&mut self) -> Result<Record<'a>, Fault> {
        if !self.take('{') {
            return Err(Fault::new(self.at, format!("`{}` is not a message. {SHAPE}", self.line_from(self.at))));
        }
        let at = self.at - 1;
        self.object = Some(at);
        let mut fields = Vec::new();
        self.until('}', |cursor| cursor.field().map(|field| fields.push(field)))?;
        self.object = None;
        Ok(Record { at, source: &self.log[at..self.at], fields })
    }

    fn field(&mut self) -> Result<Field<'a>, Fault> {
        if self.peek() != Some('"') {
            return Err(self.broken(self.at, "expected a key in double quotes"));
        }
        let key = fold(&self.value::<String>()?);
        if !self.take(':') {
            return Err(self.broken(self.at, "expected `:`"));
        }
        self.peek();
        let at = self.at;
        self.value::<IgnoredAny>()?;
        Ok(Field { key, log: self.log, at, source: &self.log[at..self.at] })
    }

    /// Reads items with commas between them, and perhaps after the last.
    fn until(&mut self, close: char, mut item: impl FnMut(&mut Self) -> Result<(), Fault>) -> Result<(), Fault> {
        while !self.take(close) {
            if self.peek().is_some() {
                item(self)?;
            }
            if !self.take(',') && self.peek() != Some(close) {
                return Err(self.broken(self.at, &format!("expected `,` or `{close}`")));
            }
        }
        Ok(())
    }

    fn value<T: DeserializeOwned>(&mut self) -> Result<T, Fault> {
        let rest = &self.log[self.at..];
        let mut values = Deserializer::from_str(rest).into_iter();
        match values.next() {
            Some(Ok(value)) => {
                self.at += values.byte_offset();
                Ok(value)
            }
            Some(Err(error)) if !error.is_eof() => {
                let above: usize = rest.split_inclusive('\n').take(error.line().saturating_sub(1)).map(str::len).sum();
                let description = error.to_string();
                let cause = description.split(" at line ").next().unwrap_or_default();
                Err(self.broken(self.at + (above + error.column()).saturating_sub(1), cause))
            }
            _ => Err(self.broken(self.log.len(), "expected the rest of a value")),
        }
    }

    fn broken(&self, at: usize, cause: &str) -> Fault {
        let before = text::head(self.log, at);
        let rest = &self.log[before.len()..];
        // A line that was cut short shows only where the next message, or the end of the file, comes too soon.
        let at = if rest.is_empty() || rest.starts_with('{') { before.trim_end().len() } else { before.len() };
        let line_start = self.log[..at].rfind(['\n', '\r']).map_or(0, |end| end + 1);
        let near = self.line_from(at - text::tail(&self.log[line_start..at], 40).len());
        let within = match self.object.filter(|&start| start < line_start) {
            Some(start) => format!(", in the object that starts on line {}", line_of(self.log, start)),
            None => String::new(),
        };
        let fix = match cause {
            _ if rest.is_empty() => "The file is cut short: complete or remove its last message",
            cause if cause.starts_with("control character") => {
                r"Close the string, or write a line break as \n and a tab as \t"
            }
            cause if cause.contains("hex escape") => r"Remove the \u escape that is half a character",
            "invalid escape" => r"Write a backslash as \\",
            _ => "Correct the JSON, or remove the message",
        };
        Fault::new(at, format!("the JSON is broken near `{near}` ({cause}){within}. {fix}"))
    }

    fn line_from(&self, at: usize) -> String {
        excerpt(self.log[at..].split(['\n', '\r']).next().unwrap_or_default().trim())
    }
}
