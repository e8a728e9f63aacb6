//! Turns one entry of a settings file into a server. A fault continues "the MCP server NAME", and
//! quotes no value that could be a key.

use std::time::Duration;

use serde_json::{Map, Value};

use super::{Source, expand::Expander};
use crate::mcp::{
    McpServer,
    grant::{Grant, Place},
};

type Result<T> = std::result::Result<T, String>;

/// Each key, followed by what other applications call it.
const KEYS: &[&[&str]] = &[
    &["command"],
    &["args"],
    &["env"],
    &["cwd"],
    &["url", "serverUrl", "httpUrl"],
    &["headers"],
    &["type", "transport", "transportType"],
    &["timeout-seconds"],
    &["startup-timeout-seconds"],
    &["trusted"],
    &["may-ask"],
    &["oauth", "auth"],
    &["only-tools", "includeTools"],
    &["without-tools", "excludeTools", "disabledTools"],
    &["disabled"],
    &["enabled"],
];

/// Other applications' keys without which a server would not run as its owner meant.
const UNSUPPORTED: &[(&str, &str)] = &[
    ("envFile", "list the variables in `env`"),
    #[cfg(not(feature = "mcp-oauth"))]
    ("auth", "give a key in `headers`"),
    #[cfg(not(feature = "mcp-oauth"))]
    ("oauth", "give a key in `headers`"),
    ("headersHelper", "give a key in `headers`"),
    ("sandboxEnabled", "start the server through a sandbox of your own"),
];

pub(super) fn server(name: &str, entry: &Value, source: &Source) -> Result<Option<McpServer>> {
    if matches!(source, Source::Twice) {
        return Err("is in its file twice; keep one".into());
    }
    let entry = Entry(entry.as_object().ok_or("must be a table of settings, with a `command` or a `url`")?);
    if entry.flag("disabled")? == Some(true) || entry.flag("enabled")? == Some(false) {
        return Ok(None);
    }
    entry.check_keys(name, source)?;
    let mut variables = Expander::new(match source {
        Source::Shared { workspace } => workspace.as_deref(),
        Source::Host | Source::Twice => None,
    });

    let mut server = entry.endpoint(name, &mut variables)?;
    for argument in entry.list("args")?.unwrap_or_default() {
        server = server.args([variables.expand(&argument)?]);
    }
    for (variable, value) in entry.table("env")? {
        match grant(Place::Variable(variable.clone()), &value, &mut variables)? {
            Some(grant) => server.grants.push(grant),
            None => server = server.env(variable, variables.expand(&value)?),
        }
    }
    for (header, value) in entry.table("headers")? {
        match grant(Place::Header(header.clone()), &value, &mut variables)? {
            Some(grant) => server.grants.push(grant),
            None => server = server.header(header, variables.expand(&value)?),
        }
    }
    if let Some(folder) = entry.text("cwd")? {
        server = server.current_dir(variables.expand(folder)?);
    }
    if let Some(timeout) = entry.seconds("timeout-seconds")? {
        server = server.timeout(timeout);
    }
    if let Some(timeout) = entry.seconds("startup-timeout-seconds")? {
        server = server.startup_timeout(timeout);
    }
    #[cfg(feature = "mcp-oauth")]
    if let Some(client) =
        entry.get("oauth", "a table", |value| Some(value).filter(|value| value.is_object() || value.is_boolean()))?
    {
        server = server.oauth_client(super::oauth::client(client, source, &mut variables)?);
    }
    server.trusted = entry.flag("trusted")?.unwrap_or(false);
    server.may_ask = entry.flag("may-ask")?.unwrap_or(false);
    server.only = entry.list("only-tools")?;
    server.without = entry.list("without-tools")?.unwrap_or_default();
    variables.used().iter().for_each(|(name, value)| server.secrets.add_variable(name, value));
    Ok(Some(server))
}

/// The secret that a value names as `${secret:NAME}`, if it does.
fn grant(place: Place, value: &str, variables: &mut Expander) -> Result<Option<Grant>> {
    const MARK: &str = "${secret:";
    let marked = value.match_indices(MARK).find(|(at, _)| !value[..*at].ends_with('$'));
    let Some((at, _)) = marked else { return Ok(None) };
    let named = value[at + MARK.len()..].split_once('}').filter(|(name, _)| !name.trim().is_empty());
    let (name, after) = named.ok_or("has a secret without a name; write it as ${secret:NAME}")?;
    Ok(Some(Grant::new(place, &variables.expand(&value[..at])?, name.trim(), &variables.expand(after)?)))
}

struct Entry<'a>(&'a Map<String, Value>);

impl<'a> Entry<'a> {
    fn check_keys(&self, name: &str, source: &Source) -> Result<()> {
        let is_set = |key: &str| !matches!(self.0.get(key), None | Some(Value::Null | Value::Bool(false)));
        if let Some((key, advice)) = UNSUPPORTED.iter().find(|(key, _)| is_set(key)) {
            return Err(format!("has `{key}`, which is not supported; {advice}"));
        }
        let known = KEYS.concat();
        for key in self.0.keys().filter(|key| !known.contains(&key.as_str())) {
            if let Some(meant) = known.iter().find(|known| known.eq_ignore_ascii_case(&key.trim().replace('_', "-"))) {
                return Err(format!("has the key {key:?}; write it as `{meant}`"));
            }
            if matches!(source, Source::Host) {
                let keys: Vec<_> = KEYS.iter().map(|spellings| spellings[0]).collect();
                return Err(format!("has the unknown key {key:?}; the keys are {}", keys.join(", ")));
            }
            tracing::info!(server = name, key, "ignoring a setting of an MCP server");
        }
        Ok(())
    }

    fn endpoint(&self, name: &str, variables: &mut Expander) -> Result<McpServer> {
        let kind = self.text("type")?.map(|kind| kind.to_ascii_lowercase().replace(['-', '_'], ""));
        match (kind.as_deref(), self.text("command")?, self.text("url")?) {
            (Some("sse"), ..) => Err("uses the legacy SSE transport, which is not supported; set `type` to \"http\" \
                                      and `url` to its streamable HTTP address, which often ends in /mcp"
                .into()),
            (_, Some(_), Some(_)) => Err("has both a `command` and a `url`; keep one".into()),
            (_, None, None) => Err("needs a `command` or a `url`".into()),
            (None | Some("stdio"), Some(command), _) => Ok(McpServer::stdio(name, variables.expand(command)?)),
            (None | Some("http" | "streamablehttp"), _, Some(url)) => Ok(McpServer::http(name, variables.expand(url)?)),
            (Some(kind), ..) => {
                Err(format!("has the type {kind:?}; use \"stdio\" with a `command`, or \"http\" with a `url`"))
            }
        }
    }

    /// The key's value under any of its spellings. `null` counts as absent.
    fn get<T>(&self, key: &str, shape: &str, read: impl FnOnce(&'a Value) -> Option<T>) -> Result<Option<T>> {
        let spellings = KEYS.iter().filter(|spellings| spellings[0] == key).copied().flatten();
        let mut found = spellings.filter_map(|key| self.0.get_key_value(*key)).filter(|(_, value)| !value.is_null());
        match (found.next(), found.next()) {
            (Some((first, one)), Some((second, other))) if one != other => {
                Err(format!("has both `{first}` and `{second}`, which mean the same; keep one"))
            }
            (Some((key, value)), _) => read(value).map(Some).ok_or_else(|| format!("needs `{key}` to be {shape}")),
            (None, _) => Ok(None),
        }
    }

    fn flag(&self, key: &str) -> Result<Option<bool>> {
        self.get(key, "true or false, without quotes", Value::as_bool)
    }

    fn text(&self, key: &str) -> Result<Option<&'a str>> {
        Ok(self.get(key, "a string", Value::as_str)?.map(str::trim).filter(|text| !text.is_empty()))
    }

    fn seconds(&self, key: &str) -> Result<Option<Duration>> {
        self.get(key, "a number of seconds, without quotes", |value| Duration::try_from_secs_f64(value.as_f64()?).ok())
    }

    fn list(&self, key: &str) -> Result<Option<Vec<String>>> {
        self.get(key, "a list of strings", |value| value.as_array()?.iter().map(scalar).collect())
    }

    fn table(&self, key: &str) -> Result<Vec<(&'a String, String)>> {
        let pairs = self.get(key, "a table of names and strings", |value| {
            let set = value.as_object()?.iter().filter(|(_, value)| !value.is_null());
            set.map(|(name, value)| Some((name, scalar(value)?))).collect()
        });
        Ok(pairs?.unwrap_or_default())
    }
}

/// People write ports and switches without quotes.
fn scalar(value: &Value) -> Option<String> {
    match value {
        Value::String(text) => Some(text.clone()),
        Value::Number(_) | Value::Bool(_) => Some(value.to_string()),
        _ => None,
    }
}
