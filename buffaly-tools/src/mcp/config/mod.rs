//! Servers described in settings files.

mod entry;
mod expand;
mod json;
#[cfg(feature = "mcp-oauth")]
mod oauth;

use std::{
    collections::BTreeMap,
    fmt,
    path::{Path, PathBuf},
};

use buffaly_core::{Error, ErrorKind, Result};
use serde::{Deserialize, Deserializer};
use serde_json::{Map, Value};

use super::McpServer;

/// One server as a settings file describes it. [`server`](Self::server) checks it.
///
/// ```
/// use std::collections::BTreeMap;
///
/// use buffaly_tools::mcp::McpConfig;
///
/// #[derive(serde::Deserialize)]
/// struct Settings {
///     mcp: BTreeMap<String, McpConfig>,
/// }
///
/// let settings: Settings = toml::from_str(r#"
///     [mcp.git]
///     command = "uvx"
///     args = ["mcp-server-git", "--repository", "${REPOSITORY:-.}"]
/// "#)?;
/// let git = settings.mcp["git"].server("git")?;
/// assert!(git.is_some());
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
///
/// | Key | Meaning |
/// |---|---|
/// | `command`, `args`, `env`, `cwd` | A [stdio](McpServer::stdio) server. |
/// | `url`, `headers` | An [HTTP](McpServer::http) server. |
/// | `type` | Optional: `stdio` or `http`. |
/// | `timeout-seconds`, `startup-timeout-seconds` | The deadlines for a call and for the start. |
/// | `trusted` | See [`McpServer::trusted`]. |
/// | `may-ask` | See [`McpServer::may_ask`]. |
/// | `oauth` | With the feature `mcp-oauth`: `client-id`, `client-secret`, `scopes` and `private-network`. |
/// | `only-tools`, `without-tools` | Which tools to offer. |
/// | `disabled` | The server is not used. |
///
/// In the first two rows, `${NAME}` and `${NAME:-default}` stand for the host's environment
/// variables, and `$${` for `${`. A value of `env` or `headers` can have one `${secret:NAME}`, for a
/// [tenant's secret](McpServer::secret_env).
#[derive(Clone)]
pub struct McpConfig {
    /// Kept untyped, because serde's own errors would quote values and not name the server.
    entry: Value,
    source: Source,
}

#[derive(Clone)]
enum Source {
    /// The host's own settings, where an unknown key is a mistake.
    Host,
    /// A file shared with other applications, which have keys of their own.
    Shared { workspace: Option<PathBuf> },
    /// Such a file, in two places.
    Twice,
}

impl McpConfig {
    /// Reads the servers, by name, from a file of Claude Desktop, Claude Code, Cursor or VS Code.
    ///
    /// The file has an object `mcpServers` or `servers`. It may have comments, trailing commas and a
    /// byte order mark. Keys that only other applications know are ignored.
    pub fn read_json(path: impl AsRef<Path>) -> Result<BTreeMap<String, Self>> {
        let path = path.as_ref();
        let entries = json::read(path).and_then(|text| json::entries(&text));
        Self::shared(entries, &format!("`{}`", path.display()), json::workspace_of(path))
    }

    /// As [`read_json`](Self::read_json), from text.
    pub fn parse_json(text: &str) -> Result<BTreeMap<String, Self>> {
        Self::shared(json::entries(text), "the text", None)
    }

    fn shared(
        entries: Result<Vec<(String, Value)>, String>,
        origin: &str,
        workspace: Option<PathBuf>,
    ) -> Result<BTreeMap<String, Self>> {
        let entries = entries.map_err(|fault| {
            Error::new(ErrorKind::Invalid, format!("cannot read MCP servers from {origin}: {fault}"))
        })?;
        let mut configs = BTreeMap::new();
        for (name, entry) in entries {
            let is_twin = configs.contains_key(&name);
            let source = if is_twin { Source::Twice } else { Source::Shared { workspace: workspace.clone() } };
            configs.insert(name, Self { entry, source });
        }
        Ok(configs)
    }

    /// The server under this name, with variables filled in, or `None` if it is disabled.
    ///
    /// An error concerns this server alone, so a host may report it and go on with the others.
    pub fn server(&self, name: &str) -> Result<Option<McpServer>> {
        let server = entry::server(name, &self.entry, &self.source)
            .map_err(|fault| Error::new(ErrorKind::Invalid, format!("the MCP server {name:?} {fault}")))?;
        server.as_ref().map(McpServer::check).transpose()?;
        Ok(server)
    }
}

impl<'de> Deserialize<'de> for McpConfig {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        Ok(Self { entry: Value::deserialize(deserializer)?, source: Source::Host })
    }
}

impl fmt::Debug for McpConfig {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let keys: Vec<_> = self.entry.as_object().into_iter().flat_map(Map::keys).collect();
        f.debug_struct("McpConfig").field("keys", &keys).finish_non_exhaustive()
    }
}
