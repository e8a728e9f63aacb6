//! `buffaly.toml`.

use std::{
    collections::BTreeMap,
    io::ErrorKind,
    num::NonZeroU32,
    path::{Path, PathBuf},
};

use buffaly_core::{
    Builtin,
    model::{CacheLifetime, Effort, ModelInfo, Prices},
};
use buffaly_tools::mcp::McpConfig;
use serde::{Deserialize, Deserializer};

use crate::{
    args::{Allowance, Dollars, SandboxMode, SearchMode},
    failure::{Failure, Result},
};

/// The file's top level, or one of its `[profiles.NAME]` tables.
#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields, rename_all = "kebab-case")]
pub(super) struct Table {
    pub(super) store: Option<String>,
    pub(super) tenant: Option<String>,
    pub(super) lease_seconds: Option<f64>,
    pub(super) pool: Option<String>,
    pub(super) concurrency: Option<std::num::NonZeroUsize>,
    pub(super) profile: Option<String>,
    pub(super) profiles: BTreeMap<String, Table>,
    pub(super) providers: BTreeMap<String, Server>,
    pub(super) models: BTreeMap<String, Facts>,
    pub(super) mcp: BTreeMap<String, McpConfig>,
    pub(super) mcp_config: Option<PathBuf>,
    pub(super) skills: Option<Names>,
    pub(super) secrets: Option<Names>,
    pub(super) search: Option<SearchMode>,
    pub(super) index: Option<String>,
    pub(super) embedder: Option<String>,
    pub(super) reranker: Option<String>,
    pub(super) companion_model: Option<String>,
    pub(super) companion_fallback: Option<Names>,
    pub(super) companion_reasoning: Option<Effort>,

    pub(super) model: Option<String>,
    pub(super) summary_model: Option<String>,
    pub(super) fallback: Option<Names>,
    pub(super) compaction: Option<Method>,
    pub(super) base_url: Option<String>,
    pub(super) context_tokens: Option<u32>,
    pub(super) workspace: Option<PathBuf>,
    pub(super) allow: Option<Allowed>,
    pub(super) sandbox: Option<SandboxMode>,
    pub(super) sandbox_read: Option<Vec<PathBuf>>,
    pub(super) sandbox_write: Option<Vec<PathBuf>>,
    pub(super) sandbox_connect: Option<Vec<super::commands::Connection>>,
    pub(super) command_secrets: Option<Names>,
    pub(super) instructions: Option<String>,
    pub(super) tools: Option<Names>,
    pub(super) discoverable: Option<Names>,
    pub(super) history_prefix: Option<String>,
    pub(super) builtins: Option<Vec<Builtin>>,
    pub(super) reasoning: Option<Effort>,
    pub(super) web_search: Option<bool>,
    pub(super) temperature: Option<f64>,
    pub(super) max_output_tokens: Option<u32>,
    pub(super) cache_lifetime: Option<CacheLifetime>,
    pub(super) max_outage_seconds: Option<u64>,
    pub(super) max_rounds: Option<u32>,
    pub(super) with: Option<Names>,
    pub(super) specialists: Option<BTreeMap<String, String>>,
    pub(super) budget: Option<Allowance>,
    pub(super) max_depth: Option<usize>,
    pub(super) max_children: Option<usize>,
    pub(super) max_hops: Option<u32>,
    pub(super) max_guidance: Option<u32>,
    pub(super) max_sleep_seconds: Option<u64>,
    pub(super) answer_timeout_seconds: Option<NonZeroU32>,
    pub(super) approval_timeout_seconds: Option<NonZeroU32>,
    pub(super) extra: Option<serde_json::Map<String, serde_json::Value>>,
}

/// A `[providers.NAME]` table.
#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields, rename_all = "kebab-case")]
pub(crate) struct Server {
    pub(crate) protocol: Option<String>,
    pub(crate) base_url: Option<String>,
    pub(crate) key_variable: Option<String>,
    pub(crate) headers: BTreeMap<String, String>,
    pub(crate) proxy: Option<String>,
    pub(crate) root_certificates: Option<PathBuf>,
}

/// A `[models."provider:name"]` table.
#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields, rename_all = "kebab-case")]
pub(super) struct Facts {
    context_tokens: Option<NonZeroU32>,
    tools: Option<bool>,
    json_calls: Option<bool>,
    images: Option<bool>,
    pdfs: Option<bool>,
    reasoning: Option<bool>,
    prices: Option<PerMillion>,
}

/// A model's prices for a million tokens.
#[derive(Clone, Copy, Debug, Deserialize)]
#[serde(deny_unknown_fields, rename_all = "kebab-case")]
struct PerMillion {
    input: Dollars,
    output: Dollars,
    cached_input: Option<Dollars>,
    cache_write: Option<Dollars>,
    /// For a thousand.
    web_searches: Option<Dollars>,
}

impl From<&Facts> for ModelInfo {
    fn from(facts: &Facts) -> Self {
        let mut info = Self::default();
        (info.context_tokens, info.source) =
            (facts.context_tokens.map(Into::into), Some("the settings file".to_owned()));
        (info.tools, info.images, info.pdfs, info.reasoning) = (facts.tools, facts.images, facts.pdfs, facts.reasoning);
        info.json_calls = facts.json_calls;
        info.prices = facts.prices.map(|PerMillion { input, output, cached_input, cache_write, web_searches }| {
            let mut prices = Prices::new(input.0, output.0);
            prices.cached_input = cached_input.map(|price| price.0);
            prices.cache_write = cache_write.map(|price| price.0);
            prices.web_searches = web_searches.map(|price| price.0);
            prices
        });
        info
    }
}

/// How summaries are written.
#[derive(Clone, Copy, Debug, Default, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub(crate) enum Method {
    #[default]
    Handoff,
    Digest,
    ResponsesApi,
    CodexApi,
}

/// A list, whose items stay whole, or one string with commas as on the command line.
#[derive(Clone, Debug)]
pub(super) struct Names(pub(super) Vec<String>);

impl Names {
    pub(super) fn new(items: &[String]) -> Self {
        let names = items.iter().flat_map(|item| item.split(',')).map(str::trim).filter(|name| !name.is_empty());
        Self(names.map(str::to_owned).collect())
    }
}

impl<'de> Deserialize<'de> for Names {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        Ok(match Written::deserialize(deserializer)? {
            Written::List(items) => Self(items),
            Written::Text(text) => Self::new(&[text]),
        })
    }
}

#[derive(Deserialize)]
#[serde(untagged, expecting = "expected a list of names, or one string of names and commas")]
enum Written {
    List(Vec<String>),
    Text(String),
}

/// Like [`Names`], but an item may be a rule with commas of its own.
#[derive(Clone, Debug, Deserialize)]
#[serde(from = "Written")]
pub(super) struct Allowed(pub(super) Vec<String>);

impl Allowed {
    pub(super) fn new(items: &[String]) -> Self {
        Self(items.iter().flat_map(|item| buffaly_tools::AllowList::split(item)).collect())
    }
}

impl From<Written> for Allowed {
    fn from(written: Written) -> Self {
        match written {
            Written::List(items) => Self(items),
            Written::Text(text) => Self::new(&[text]),
        }
    }
}

/// The file's settings and its text, if it exists.
pub(super) fn read(path: &Path) -> Result<Option<(Table, String)>> {
    let unusable = |cause: String| Failure::Usage(format!("cannot use {}: {}", path.display(), cause.trim_end()));
    let bytes = match std::fs::read(path) {
        Err(error) if error.kind() == ErrorKind::NotFound => return Ok(None),
        read => read.map_err(|error| unusable(error.to_string()))?,
    };
    let text = crate::input::decode(bytes).map_err(unusable)?;
    let table: Table = toml::from_str(&text).map_err(|error| unusable(super::fault::describe(&error, &text)))?;
    for (name, profile) in &table.profiles {
        let misplaced = [
            ("store", profile.store.is_some()),
            ("tenant", profile.tenant.is_some()),
            ("lease-seconds", profile.lease_seconds.is_some()),
            ("base-url", profile.base_url.is_some()),
            ("pool", profile.pool.is_some()),
            ("concurrency", profile.concurrency.is_some()),
            ("profile", profile.profile.is_some()),
            ("profiles", !profile.profiles.is_empty()),
            ("providers", !profile.providers.is_empty()),
            ("models", !profile.models.is_empty()),
            ("search", profile.search.is_some()),
            ("index", profile.index.is_some()),
            ("embedder", profile.embedder.is_some()),
            ("reranker", profile.reranker.is_some()),
            ("mcp", !profile.mcp.is_empty()),
            ("mcp-config", profile.mcp_config.is_some()),
            ("skills", profile.skills.is_some()),
            ("secrets", profile.secrets.is_some()),
            ("companion-model", profile.companion_model.is_some()),
            ("companion-fallback", profile.companion_fallback.is_some()),
            ("companion-reasoning", profile.companion_reasoning.is_some()),
        ];
        if let Some((key, _)) = misplaced.iter().find(|(_, is_set)| *is_set) {
            return Err(unusable(format!(
                "`{key}` stands under [profiles.{name}]; it holds for all profiles, so move it to the top level (a second server is a [providers.NAME] table)"
            )));
        }
    }
    let specialists = table.profiles.values().chain([&table]).flat_map(|profile| &profile.specialists).flatten();
    for (name, _) in specialists {
        if name != super::DEFAULT_PROFILE && !table.profiles.contains_key(name) {
            return Err(unusable(format!("`specialists` names {name:?}, but there is no [profiles.{name}]")));
        }
    }
    Ok(Some((table, text)))
}
