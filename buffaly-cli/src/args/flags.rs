//! The settings, which every command takes.

use std::path::PathBuf;

#[derive(Clone, Debug, clap::Args)]
#[command(next_help_heading = "Settings")]
pub(crate) struct Flags {
    /// The settings file [default: buffaly.toml, if there is one and you trust it]
    #[arg(long, global = true, env = "BUFFALY_CONFIG", value_name = "FILE")]
    pub(crate) config: Option<PathBuf>,
    /// A SQLite file, or a postgres:// or sqlserver:// address [default: a file for this folder, in the user's data folder]
    #[arg(long, global = true, env = "BUFFALY_STORE", hide_env_values = true)]
    pub(crate) store: Option<String>,
    /// Whose sessions these are [default: default]
    #[arg(long, global = true, env = "BUFFALY_TENANT")]
    pub(crate) tenant: Option<String>,
    /// How long a silent worker keeps its sessions on a database server [default: 30]
    #[arg(long, global = true, env = "BUFFALY_LEASE_SECONDS", value_name = "SECONDS")]
    pub(crate) lease_seconds: Option<f64>,
    /// The pool of workers that this process belongs to, and creates sessions in
    #[arg(long, global = true, env = "BUFFALY_POOL", value_name = "NAME")]
    pub(crate) pool: Option<String>,
    /// How many sessions a worker runs at once [default: 16]
    #[arg(long, global = true, env = "BUFFALY_CONCURRENCY", value_name = "SESSIONS")]
    pub(crate) concurrency: Option<std::num::NonZeroUsize>,
    /// The profile of a new session: a [profiles.NAME] table of the settings file
    #[arg(long, global = true, env = "BUFFALY_PROFILE", value_name = "NAME")]
    pub(crate) profile: Option<String>,
    /// The model, such as ollama:qwen3 [default: by a vendor's key, else a local Ollama, else built in]
    #[arg(long, global = true, env = "BUFFALY_MODEL", value_name = "PROVIDER:NAME")]
    pub(crate) model: Option<String>,
    /// The model that writes summaries [default: the session's]
    #[arg(long, global = true, env = "BUFFALY_SUMMARY_MODEL", value_name = "PROVIDER:NAME")]
    pub(crate) summary_model: Option<String>,
    /// The model of companions [default: that of the session's profile]
    #[arg(long, global = true, env = "BUFFALY_COMPANION_MODEL", value_name = "PROVIDER:NAME")]
    pub(crate) companion_model: Option<String>,
    /// Comma-separated companions that follow each session, such as the watcher level-2
    #[arg(long, global = true, env = "BUFFALY_WITH", value_name = "COMPANIONS", value_delimiter = ',')]
    pub(crate) with: Option<Vec<String>>,
    /// Replaces the address of the model's provider, such as http://localhost:8000/v1
    #[arg(long, global = true, env = "BUFFALY_BASE_URL", value_name = "URL", hide_env_values = true)]
    pub(crate) base_url: Option<String>,
    /// The model's context window, in place of the catalogue's or the server's
    #[arg(long, global = true, env = "BUFFALY_CONTEXT_TOKENS", value_name = "TOKENS")]
    pub(crate) context_tokens: Option<u32>,
    /// The folder that file and command tools work in [default: the current one]
    #[arg(long, global = true, env = "BUFFALY_WORKSPACE", value_name = "FOLDER")]
    pub(crate) workspace: Option<PathBuf>,
    /// Comma-separated tools that need no approval, or rules such as "run_command(cargo test)". Commands, writes and
    /// edits otherwise ask
    #[arg(long, global = true, env = "BUFFALY_ALLOW", value_name = "TOOLS")]
    pub(crate) allow: Option<Vec<String>>,
    /// Confines commands, which then need no approval, and neither do writes and edits [default: off]
    #[arg(long, global = true, env = "BUFFALY_SANDBOX", value_name = "MODE")]
    pub(crate) sandbox: Option<SandboxMode>,
    /// How history is searched [default: hybrid]
    #[arg(long, global = true, env = "BUFFALY_SEARCH", value_name = "MODE")]
    pub(crate) search: Option<SearchMode>,
    /// The search index: a file, or a postgres:// address [default: a file beside the logs]
    #[arg(long, global = true, env = "BUFFALY_INDEX", hide_env_values = true)]
    pub(crate) index: Option<String>,
    /// The model of hybrid search [default: local:sentence-transformers/all-MiniLM-L6-v2]
    #[arg(long, global = true, env = "BUFFALY_EMBEDDER", value_name = "PROVIDER:NAME")]
    pub(crate) embedder: Option<String>,
    /// A model that reorders the hits of hybrid search, such as local:cross-encoder/ms-marco-MiniLM-L6-v2
    #[arg(long, global = true, env = "BUFFALY_RERANKER", value_name = "local:NAME")]
    pub(crate) reranker: Option<String>,
    /// A JSON file with `mcpServers`, whose tools the agent gets
    #[arg(long, global = true, env = "BUFFALY_MCP_CONFIG", value_name = "FILE")]
    pub(crate) mcp_config: Option<PathBuf>,
    /// Comma-separated MCP servers or tools that the agent finds with find_actions, and no prompt lists
    #[arg(long, global = true, env = "BUFFALY_DISCOVERABLE", value_name = "NAMES", value_delimiter = ',')]
    pub(crate) discoverable: Option<Vec<String>>,
    /// Comma-separated folders of skills [default: .agents/skills, if there is one]
    #[arg(long, global = true, env = "BUFFALY_SKILLS", value_name = "FOLDERS", value_delimiter = ',')]
    pub(crate) skills: Option<Vec<String>>,
    /// Writes the runtime's log to standard error, from this level up: error, warn, info or debug
    #[arg(long, global = true, env = "BUFFALY_LOG", value_name = "LEVEL")]
    pub(crate) log: Option<tracing_subscriber::filter::LevelFilter>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, serde::Deserialize, clap::ValueEnum)]
#[serde(rename_all = "kebab-case")]
pub(crate) enum SearchMode {
    /// By keyword and by meaning
    #[default]
    Hybrid,
    /// By keyword alone, which loads no model
    Keyword,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, serde::Deserialize, clap::ValueEnum)]
#[serde(rename_all = "kebab-case")]
pub(crate) enum SandboxMode {
    /// A command can do whatever you can
    #[default]
    Off,
    /// A command can change only the workspace, and has no network
    Workspace,
}
