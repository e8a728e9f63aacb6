//! Giving a restored team other keys. Its sessions name one another in their entries, their mail and their rows.

use std::collections::HashMap;

use serde_json::Value;

use crate::base::{Result, SessionKey};

/// The fields that hold a session's key, and those that hold only what a host or a model wrote.
const KEYS: [&str; 5] = ["key", "child", "session", "to", "from"];
const FOREIGN: [&str; 6] = ["context", "contexts", "steering", "options", "binding", "edit"];
const KINDS: [&str; 7] = ["session.created", "child.", "companion.", "approval.", "mail.", "input", "guidance."];

#[derive(Default)]
pub(super) struct Renaming(HashMap<String, SessionKey>);

impl Renaming {
    /// Every key of a team begins with its root's, which comes first.
    pub(crate) fn new(team: &[SessionKey], root: &SessionKey) -> Result<Self> {
        let Some(old) = team.first().filter(|old| *old != root) else { return Ok(Self::default()) };
        let renamed =
            |key: &SessionKey| Ok((key.to_string(), key.as_str().replacen(old.as_str(), root.as_str(), 1).parse()?));
        team.iter().map(renamed).collect::<Result<_>>().map(Self)
    }

    pub(crate) fn key(&self, old: &SessionKey) -> SessionKey {
        self.0.get(old.as_str()).unwrap_or(old).clone()
    }

    pub(crate) fn record(&self, kind: &str, body: String) -> String {
        if KINDS.iter().any(|start| kind.starts_with(start)) { self.json(body) } else { body }
    }

    pub(crate) fn json(&self, text: String) -> String {
        let parsed = (!self.0.is_empty()).then(|| serde_json::from_str::<Value>(&text).ok()).flatten();
        parsed.and_then(|mut value| self.walk(&mut value).then(|| value.to_string())).unwrap_or(text)
    }

    /// Says whether anything changed.
    fn walk(&self, value: &mut Value) -> bool {
        let mut changed = false;
        match value {
            Value::Array(items) => items.iter_mut().for_each(|item| changed |= self.walk(item)),
            Value::Object(fields) => {
                for (name, field) in fields.iter_mut().filter(|(name, _)| !FOREIGN.contains(&name.as_str())) {
                    match field.as_str().filter(|_| KEYS.contains(&name.as_str())).and_then(|key| self.0.get(key)) {
                        Some(key) => (*field, changed) = (key.as_str().into(), true),
                        None => changed |= self.walk(field),
                    }
                }
            }
            _ => {}
        }
        changed
    }
}
