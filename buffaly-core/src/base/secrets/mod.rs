//! Keeping known secrets out of stores, logs and requests, and telling credentials from other text.

mod files;
mod recognise;
mod secret;

use std::borrow::Cow;
use std::sync::{Arc, LazyLock, PoisonError, RwLock};

pub use files::{holds_a_private_key, is_credential_file};
pub use recognise::{credential_in, is_credential_name, is_credential_variable};
pub use secret::Secret;
use serde::{Serialize, de::DeserializeOwned};
use serde_json::Value;

use super::{Error, Result, json};

/// A shorter value of a variable is a switch or a placeholder.
const SHORTEST_VARIABLE: usize = 4;
/// A line of a secret that has several is found by itself from this length on, since tools show single lines.
const SHORTEST_LINE: usize = 16;

/// The passwords of local set-ups, which are also the names of programs and folders.
const PLACEHOLDERS: &[&str] = &[
    "changeme",
    "clickhouse",
    "database",
    "developer",
    "development",
    "keycloak",
    "localhost",
    "localstack",
    "minioadmin",
    "password",
    "postgres",
    "postgresql",
    "production",
    "rabbitmq",
    "temporal",
    "wordpress",
];

/// The credentials in the process's environment, which commands inherit, and those too common to look for everywhere.
static ENVIRONMENT: LazyLock<(Secrets, Vec<Secret>)> = LazyLock::new(|| {
    let variables =
        std::env::vars_os().filter_map(|(name, value)| name.into_string().ok().zip(value.into_string().ok()));
    let (distinct, mut common) = (Secrets::new(), Vec::new());
    for (name, value) in variables {
        for found in recognise::in_variable(&name, &value) {
            if found.len() >= SHORTEST_VARIABLE
                && !["true", "false", "none"].contains(&found)
                && (PLACEHOLDERS.contains(&found) || distinct.add(found).is_err())
            {
                common.push(found.into());
            }
        }
    }
    (distinct, common)
});

/// Values to replace with `[secret]` wherever they appear. Clones share one list.
///
/// Give it to [`RuntimeBuilder::secrets`](crate::RuntimeBuilder::secrets). Only exact occurrences
/// in text are found, also inside a JSON string: not other encodings, and nothing inside attachments or binary artifacts.
///
/// Tools' results also lose the values of variables whose names mark them as credentials, such as `GITHUB_TOKEN`.
#[derive(Clone, Default, derive_more::Debug)]
#[debug("Secrets(..)")]
pub struct Secrets {
    everywhere: List,
    in_results: List,
}

/// Longest first, so that a secret which contains another goes whole.
#[derive(Clone, Default)]
struct List(Arc<RwLock<Vec<Secret>>>);

impl Secrets {
    /// The shortest secret, in bytes. Shorter ones would match ordinary text.
    pub const MIN_BYTES: usize = 8;
    /// What takes a secret's place.
    pub const MASK: &str = "[secret]";

    /// An empty list.
    pub fn new() -> Self {
        Self::default()
    }

    /// Adds a value, with effect from now on. What is already stored needs
    /// [redaction](crate::Session::redact).
    pub fn add(&self, secret: impl Into<Secret>) -> Result<()> {
        self.everywhere.add(secret.into().expose())
    }

    /// Adds a value that only tools' results lose, for one that may also be an ordinary word in a message.
    pub fn add_for_results(&self, secret: impl Into<Secret>) -> Result<()> {
        self.in_results.add(secret.into().expose())
    }

    /// The text without the secrets.
    pub fn scrub<'a>(&self, text: &'a str) -> Cow<'a, str> {
        self.everywhere.scrub(text.into())
    }

    /// A tool's output without the secrets, and without the credentials of the process's environment.
    pub fn scrub_result<'a>(&self, text: &'a str) -> Cow<'a, str> {
        let (distinct, common) = &*ENVIRONMENT;
        let text = distinct.everywhere.scrub(self.in_results.scrub(self.scrub(text)));
        common
            .iter()
            .map(Secret::expose)
            .fold(text, |text, secret| if text.contains(secret) { mask_as_a_value(&text, secret).into() } else { text })
    }

    /// The list only grows, so this tells whether it has changed.
    pub(crate) fn len(&self) -> usize {
        self.everywhere.0.read().unwrap_or_else(PoisonError::into_inner).len()
    }

    pub(crate) fn is_empty(&self) -> bool {
        self.len() == 0
    }

    /// Scrubs every string and key of a JSON value, and says whether anything changed.
    pub(crate) fn scrub_json(&self, value: &mut Value) -> bool {
        match value {
            Value::String(text) => match self.scrub(text) {
                Cow::Owned(scrubbed) => *text = scrubbed,
                Cow::Borrowed(_) => return false,
            },
            Value::Array(items) => {
                return items.iter_mut().filter_map(|item| self.scrub_json(item).then_some(())).count() > 0;
            }
            Value::Object(fields) => {
                let mut changed = false;
                for (key, mut field) in std::mem::take(fields) {
                    let scrubbed = self.scrub(&key);
                    changed |= self.scrub_json(&mut field) | (scrubbed != key);
                    fields.insert(scrubbed.into_owned(), field);
                }
                return changed;
            }
            _ => return false,
        }
        true
    }

    /// Scrubs every text in one of our own types.
    pub(crate) fn scrub_all<T: Serialize + DeserializeOwned>(&self, value: &mut T) {
        if !self.is_empty()
            && let Ok(mut fields) = serde_json::from_str(&json::to_text(value))
            && self.scrub_json(&mut fields)
            && let Ok(scrubbed) = serde_json::from_value(fields)
        {
            *value = scrubbed;
        }
    }
}

impl List {
    fn add(&self, secret: &str) -> Result<()> {
        let secret = secret.trim();
        if secret.len() < Secrets::MIN_BYTES {
            return Err(Error::invalid(format!(
                "a secret needs at least {} bytes, or it would match ordinary text",
                Secrets::MIN_BYTES
            )));
        }
        let mut secrets = self.0.write().unwrap_or_else(PoisonError::into_inner);
        // A tool's structured result reaches the model as JSON, which escapes quotes and line breaks.
        let quoted = json::to_text(&secret);
        let lines = secret.lines().map(str::trim).filter(|line| line.len() >= SHORTEST_LINE && !line.starts_with("--"));
        for form in [&quoted[1..quoted.len() - 1], secret].into_iter().chain(lines).map(Secret::from) {
            if !secrets.contains(&form) {
                let place = secrets.partition_point(|other| other.expose().len() >= form.expose().len());
                secrets.insert(place, form);
            }
        }
        Ok(())
    }

    fn scrub<'a>(&self, text: Cow<'a, str>) -> Cow<'a, str> {
        let secrets = self.0.read().unwrap_or_else(PoisonError::into_inner);
        secrets.iter().map(Secret::expose).fold(text, |text, secret| {
            if text.contains(secret) { Cow::Owned(text.replace(secret, Secrets::MASK)) } else { text }
        })
    }
}

/// Masks a short secret where it is a line of its own, follows `=`, is a quoted value, or is the password of an address.
fn mask_as_a_value(text: &str, secret: &str) -> String {
    let (mut masked, mut copied) = (String::new(), 0);
    for (at, _) in text.match_indices(secret) {
        let (before, after) = (text[..at].chars().next_back(), text[at + secret.len()..].chars().next());
        let is_value = match before {
            None | Some('\n') => matches!(after, None | Some('\r' | '\n')),
            Some('=') => !after.is_some_and(char::is_alphanumeric),
            Some('"' | '\'') => after == before && text[..at - 1].trim_end().ends_with(['=', ':']),
            Some(':') => after == Some('@'),
            _ => false,
        };
        if is_value {
            masked.extend([&text[copied..at], Secrets::MASK]);
            copied = at + secret.len();
        }
    }
    masked + &text[copied..]
}
