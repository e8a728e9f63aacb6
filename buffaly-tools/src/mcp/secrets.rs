//! The configured values that must not appear in errors or logs, even if a server repeats them.

use std::cmp::Reverse;

use buffaly_core::Secret;
use reqwest::Url;

use buffaly_core::secrets::{credential_in, is_credential_name};

/// Shorter values, such as `1` or `true`, are no keys, and hiding them would garble the text.
const SHORTEST: usize = 6;
/// A part of a path is taken for a key from this length on.
const SHORTEST_IN_PATH: usize = 16;
const SECRET_FLAGS: &[&str] = &["auth", "header", "key", "pass", "secret", "token"];

#[derive(Clone, Default)]
pub(super) struct Secrets {
    /// Longest first, so that a secret that contains another is hidden whole.
    hidden: Vec<String>,
    /// The values that are plausibly credentials, and so are worth hiding everywhere.
    credentials: Vec<String>,
    /// The host's variables that gave a credential.
    variables: Vec<String>,
    /// What the tenant of a connection has been given by name or by signing in.
    pub(super) granted: buffaly_core::Secrets,
}

impl Secrets {
    /// Takes each line by itself, since logs are read line by line.
    pub(super) fn add(&mut self, value: &str) {
        self.hidden.extend(value.lines().map(str::trim).filter(|line| line.len() >= SHORTEST).map(String::from));
        self.hidden.sort_by_key(|secret| Reverse(secret.len()));
    }

    /// A value such as `Bearer KEY`, whose last word may be repeated alone.
    pub(super) fn add_credential(&mut self, value: &str) {
        self.add(value);
        self.add(value.split_whitespace().last().unwrap_or_default());
    }

    /// Notes the credential in a setting, if its name or its form as an address says that it has one.
    pub(super) fn note(&mut self, name: &str, value: &str) {
        if is_credential_name(name) {
            self.note_value(value);
        }
        if let Ok(url) = Url::parse(value) {
            self.note_value(url.password().unwrap_or_default());
            url.query_pairs().filter(|(name, _)| is_credential_name(name)).for_each(|(_, key)| self.note_value(&key));
        }
    }

    fn note_value(&mut self, value: &str) {
        if let Some(key) = credential_in(value).filter(|key| !self.credentials.iter().any(|known| known == key)) {
            self.credentials.push(key.into());
        }
    }

    /// A variable of the host. It comes after the settings that it was filled into, since their names count too.
    pub(super) fn add_variable(&mut self, name: &str, value: &str) {
        self.add(value);
        self.note(name, value);
        if self.credentials.iter().any(|key| key.contains(value)) {
            self.note_value(value);
        }
        if self.credentials.iter().any(|key| value.contains(key)) && !self.variables.iter().any(|known| known == name) {
            self.variables.push(name.into());
        }
    }

    pub(super) fn credentials(&self) -> Vec<Secret> {
        self.credentials.iter().cloned().map(Secret::from).collect()
    }

    pub(super) fn variables(&self) -> Vec<String> {
        self.variables.clone()
    }

    pub(super) fn add_address(&mut self, address: &str) {
        let Ok(url) = Url::parse(address) else { return };
        self.note("", address);
        self.add(url.password().unwrap_or_default());
        self.add(url.query().unwrap_or_default());
        url.query_pairs().for_each(|(_, value)| self.add(&value));
        if url.has_host() {
            url.path().split('/').filter(|part| part.len() >= SHORTEST_IN_PATH).for_each(|part| self.add(part));
        }
    }

    /// Most arguments are paths that an error should show, so only those that look like keys count.
    pub(super) fn add_argument(&mut self, previous: &str, argument: &str) {
        let names_secret = |flag: &str| SECRET_FLAGS.iter().any(|word| flag.to_ascii_lowercase().contains(word));
        if previous.starts_with('-') && !previous.contains('=') && names_secret(previous) {
            self.add_credential(argument);
        }
        if previous.starts_with('-') && !previous.contains('=') && !argument.starts_with("--") {
            self.note(previous, argument);
        }
        // As in `--key=KEY`, `Authorization: KEY` and `--header=Authorization: KEY`.
        let assigned = argument.split_once('=');
        let header = |text| str::split_once(text, ':');
        for (name, value) in
            [assigned, header(argument), assigned.and_then(|(_, value)| header(value))].into_iter().flatten()
        {
            if name.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"-_.".contains(&byte)) {
                self.note(name, value);
            }
        }
        self.add_address(argument);
        match argument.split_once('=') {
            Some((flag, value)) if names_secret(flag) => self.add_credential(value),
            Some((_, value)) => self.add_address(value),
            None => {}
        }
    }

    pub(super) fn hide(&self, text: &str) -> String {
        self.hidden.iter().fold(self.granted.scrub(text).into_owned(), |text, secret| text.replace(secret, "[secret]"))
    }

    /// The start of what a server said. Hiding comes first, because a cut could split a secret.
    pub(super) fn excerpt(&self, text: &str) -> String {
        let mut text = self.hide(text.trim());
        if let Some((end, _)) = text.char_indices().nth(600) {
            text.replace_range(end.., "…");
        }
        text
    }
}
