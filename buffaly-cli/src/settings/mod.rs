//! Settings, from flags, variables and `buffaly.toml` in that order of precedence.

pub(crate) mod bound;
mod commands;
mod fault;
mod file;
mod search;
mod team;
pub(crate) mod trust;

use std::{
    collections::{BTreeMap, BTreeSet},
    path::{Path, PathBuf},
    time::Duration,
};

use buffaly_core::{
    Budget, Builtin, Limits, SessionId, SessionKey, Tenant,
    model::{CacheLifetime, Catalogue, RequestOptions},
};
use buffaly_tools::mcp::McpConfig;
use clap::CommandFactory;
use file::{Allowed, Names, Table};
pub(crate) use file::{Method, Server};
use tracing_subscriber::filter::LevelFilter;

pub(crate) use crate::args::SearchMode;
use crate::{
    args::{Args, Flags},
    failure::{Failure, Result},
    paths,
    project::Project,
    store::Location,
    terminal,
};

pub(crate) const DEFAULT_PROFILE: &str = "default";

#[derive(Clone, Debug)]
pub(crate) struct Settings {
    /// Where the settings file is, or would be.
    pub(crate) file: PathBuf,
    pub(crate) project: Project,
    /// What the file asks for that needs trust.
    pub(crate) demands: Vec<trust::Demand>,
    /// What the rest was merged from.
    sources: Box<(Flags, Table)>,
    /// The address of each provider that a session is bound to, or with `None` its vendor's.
    pub(crate) bound_addresses: BTreeMap<String, Option<String>>,
    pub(crate) has_default_store: bool,
    pub(crate) store: Location,
    pub(crate) search: search::SearchSettings,
    pub(crate) pool: Option<String>,
    pub(crate) concurrency: usize,
    pub(crate) tenant: Tenant,
    pub(crate) lease: Option<Duration>,
    /// The profile of new sessions.
    pub(crate) profile: String,
    /// The same, if a flag or a variable chose it. An existing session must then have it too.
    pub(crate) demanded_profile: Option<String>,
    pub(crate) profiles: Vec<ProfileSettings>,
    /// What flags and variables, and the top of the file, say about the model.
    pub(crate) given: ModelSettings,
    written: ModelSettings,
    /// The window that a flag or a variable states.
    pub(crate) context_tokens: Option<u32>,
    /// The model of companions, if it is not their source's, and its window.
    pub(crate) companion_model: Option<String>,
    pub(crate) companion_window: Option<u32>,
    pub(crate) companion_fallback: Vec<String>,
    pub(crate) companion_options: RequestOptions,
    pub(crate) servers: BTreeMap<String, Server>,
    pub(crate) catalogue: Catalogue,
    pub(crate) mcp: BTreeMap<String, McpConfig>,
    pub(crate) mcp_file: Option<PathBuf>,
    /// The folders that hold skills.
    pub(crate) skills: Vec<PathBuf>,
    /// The names of variables whose values are secrets.
    pub(crate) secrets: Vec<String>,
    pub(crate) log: Option<LevelFilter>,
}

#[derive(Clone, Debug)]
pub(crate) struct ModelSettings {
    pub(crate) model: Option<String>,
    pub(crate) base_url: Option<String>,
}

#[derive(Clone, Debug)]
pub(crate) struct ProfileSettings {
    pub(crate) name: String,
    pub(crate) model: Option<String>,
    pub(crate) summary_model: Option<String>,
    pub(crate) fallback: Vec<String>,
    pub(crate) compaction: Method,
    pub(crate) context_tokens: Option<u32>,
    pub(crate) workspace: PathBuf,
    pub(crate) allow: Vec<String>,
    pub(crate) commands: commands::CommandSettings,
    pub(crate) instructions: Option<String>,
    pub(crate) tools: Option<Vec<String>>,
    /// The MCP servers and tools that no request lists.
    pub(crate) discoverable: Vec<String>,
    pub(crate) builtins: Vec<Builtin>,
    pub(crate) options: RequestOptions,
    pub(crate) cache_lifetime: CacheLifetime,
    pub(crate) web_search: bool,
    pub(crate) limits: Limits,
    pub(crate) budget: Budget,
    /// The agent names of its companions.
    pub(crate) with: BTreeSet<String>,
    /// The name of each one's profile, and what it is for.
    pub(crate) specialists: BTreeMap<String, String>,
}

impl Settings {
    pub(crate) fn load(flags: &Flags) -> Result<Self> {
        warn_of_misspelt_variables();
        let here = Path::new("");
        let path = paths::resolve(here, flags.config.as_deref().unwrap_or(Path::new("buffaly.toml")))?;
        let (mut top, text) = match file::read(&path)? {
            None if flags.config.is_some() => return Err(Failure::Usage(format!("{} does not exist", path.display()))),
            table => table.unwrap_or_default(),
        };
        let folder = path.parent().unwrap_or(here);
        top.secrets.iter().flat_map(|names| &names.0).for_each(|name| warn_if_unset(name));
        let demands = if flags.config.is_some() { Vec::new() } else { trust::demands(&text, folder, flags) };
        let project = Project::at(folder)?;
        if !demands.is_empty() && !project.trusts(&path, &trust::digest(&demands)) {
            trust::drop_overridden(&mut top, flags);
        }
        Ok(Self { demands, ..Self::merge(flags, top, path.clone(), project)? })
    }

    fn merge(flags: &Flags, top: Table, path: PathBuf, project: Project) -> Result<Self> {
        // Paths in the file are relative to the file.
        let (here, sources) = (Path::new(""), Box::new((flags.clone(), top.clone())));
        let folder = path.parent().unwrap_or(here);
        let mut tables = top.profiles.clone();
        tables.entry(DEFAULT_PROFILE.to_owned()).or_default();
        let profile = flags.profile.clone().or(top.profile.clone()).unwrap_or_else(|| DEFAULT_PROFILE.to_owned());
        if !tables.contains_key(&profile) {
            let (known, file) = (tables.into_keys().collect::<Vec<_>>().join(", "), path.display());
            return Err(Failure::Usage(format!(
                "there is no [profiles.{profile}] in {file}; the profiles are: {known}"
            )));
        }
        let tenant =
            flags.tenant.as_ref().or(top.tenant.as_ref()).map(Tenant::new).transpose().map_err(Failure::usage)?;
        Ok(Self {
            store: match (&flags.store, &top.store) {
                (Some(store), _) => Location::parse(store, here)?,
                (None, Some(store)) => Location::parse(store, folder)?,
                (None, None) => Location::Sqlite(project.store()),
            },
            has_default_store: flags.store.is_none() && top.store.is_none(),
            search: search::SearchSettings::merge(flags, &top, folder)?,
            pool: flags.pool.clone().or(top.pool.clone()),
            concurrency: flags.concurrency.or(top.concurrency).map_or(16, Into::into),
            tenant: tenant.unwrap_or_default(),
            lease: flags.lease_seconds.or(top.lease_seconds).map(lease).transpose()?,
            profile,
            demanded_profile: flags.profile.clone(),
            profiles: tables
                .into_iter()
                .map(|(name, own)| ProfileSettings::merge(name, flags, own, top.clone(), folder))
                .collect::<Result<_>>()?,
            context_tokens: flags.context_tokens,
            companion_model: flags.companion_model.clone().or(top.companion_model),
            companion_window: flags.context_tokens.or(top.context_tokens),
            companion_fallback: top.companion_fallback.map(|names| names.0).unwrap_or_default(),
            companion_options: top
                .companion_reasoning
                .into_iter()
                .fold(RequestOptions::new(), RequestOptions::reasoning),
            given: ModelSettings { model: flags.model.clone(), base_url: flags.base_url.clone() },
            written: ModelSettings { model: top.model, base_url: top.base_url },
            servers: (top.providers.into_iter())
                .map(|(name, server)| {
                    let root_certificates = either_path(None, server.root_certificates.as_deref(), folder)?;
                    Ok((name, Server { root_certificates, ..server }))
                })
                .collect::<Result<_>>()?,
            catalogue: top
                .models
                .iter()
                .fold(Catalogue::new(), |catalogue, (model, facts)| catalogue.with(model, facts.into())),
            mcp: top.mcp,
            mcp_file: either_path(flags.mcp_config.as_deref(), top.mcp_config.as_deref(), folder)?,
            skills: match (&flags.skills, top.skills) {
                (Some(given), _) => {
                    Names::new(given).0.iter().map(|path| paths::resolve(here, path)).collect::<Result<_>>()?
                }
                (None, Some(written)) => {
                    written.0.iter().map(|path| paths::resolve(folder, path)).collect::<Result<_>>()?
                }
                (None, None) => [folder.join(trust::USUAL_SKILLS)].into_iter().filter(|usual| usual.is_dir()).collect(),
            },
            secrets: top.secrets.map(|names| names.0).unwrap_or_default(),
            log: flags.log,
            file: path,
            project,
            demands: Vec::new(),
            sources,
            bound_addresses: BTreeMap::new(),
        })
    }

    /// Models whose provider has a `base-url`, later ones overriding earlier. An address belongs to
    /// the model that is named beside it, so that no other vendor's key goes there.
    pub(crate) fn addresses<'a>(&'a self, own_model: Option<&'a str>) -> Result<Vec<(&'a str, &'a str)>> {
        let profile = self.profiles.iter().find(|profile| profile.name == self.profile);
        let in_use = self.given.model.as_deref().or(own_model).or(profile.and_then(|profile| profile.model.as_deref()));
        let summariser = profile.and_then(|profile| profile.summary_model.as_deref());
        let (written, given) = (self.written.base_url.as_deref(), self.given.base_url.as_deref());
        if in_use.is_none() && written.or(given).is_some() {
            return Err(Failure::usage("base-url is set but model is not; add, say, --model openai-chat:NAME"));
        }
        let beside_given = [in_use, summariser, self.companion_model.as_deref()].map(|model| model.zip(given));
        Ok([self.written.model.as_deref().or(in_use).zip(written)].into_iter().chain(beside_given).flatten().collect())
    }

    /// The folder of the sessions' logs: beside a SQLite file, and otherwise with the project's data.
    pub(crate) fn logs(&self) -> PathBuf {
        let Location::Sqlite(file) = &self.store else { return self.project.data.join("logs") };
        let mut name = file.clone().into_os_string();
        name.push("-logs");
        name.into()
    }

    pub(crate) fn session(&self, key: SessionKey) -> SessionId {
        SessionId { tenant: self.tenant.clone(), key }
    }
}

impl ProfileSettings {
    fn merge(name: String, flags: &Flags, own: Table, top: Table, folder: &Path) -> Result<Self> {
        let model = flags.model.clone().or(own.model.clone()).or(top.model.clone());
        let limits = team::limits(&own, &top);
        let commands = commands::CommandSettings::merge(flags, &own, &top, folder)?;
        let with = flags.with.as_deref().map(Names::new).or(own.with).or(top.with);
        let discoverable = flags.discoverable.as_deref().map(Names::new).or(own.discoverable).or(top.discoverable);
        // Otherwise every specialist would have itself as one.
        let specialists = own.specialists.or(top.specialists.filter(|_| name == DEFAULT_PROFILE));
        let mut options = RequestOptions::new();
        options.temperature = own.temperature.or(top.temperature);
        options.max_output_tokens = own.max_output_tokens.or(top.max_output_tokens);
        options.reasoning = own.reasoning.or(top.reasoning);
        options.extra = own.extra.or(top.extra).unwrap_or_default();
        let workspace = either_path(flags.workspace.as_deref(), own.workspace.or(top.workspace).as_deref(), folder)?;
        // A window in the file is that of the model beside it.
        let window = |tokens: Option<u32>, beside: Option<&String>| {
            tokens.filter(|_| beside.is_none() || beside == model.as_ref())
        };
        let context_tokens = (flags.context_tokens)
            .or(window(own.context_tokens, own.model.as_ref().or(top.model.as_ref())))
            .or(window(top.context_tokens, top.model.as_ref()));
        Ok(Self {
            name,
            model,
            summary_model: flags.summary_model.clone().or(own.summary_model).or(top.summary_model),
            fallback: own.fallback.or(top.fallback).map(|names| names.0).unwrap_or_default(),
            compaction: own.compaction.or(top.compaction).unwrap_or_default(),
            context_tokens,
            builtins: own.builtins.or(top.builtins).unwrap_or_else(|| Builtin::ALL.to_vec()),
            workspace: workspace.unwrap_or_else(|| ".".into()),
            allow: flags
                .allow
                .as_deref()
                .map(Allowed::new)
                .or(own.allow)
                .or(top.allow)
                .map(|names| names.0)
                .unwrap_or_default(),
            commands,
            instructions: own.instructions.or(top.instructions),
            tools: own.tools.or(top.tools).map(|names| names.0),
            discoverable: discoverable.map(|names| names.0).unwrap_or_default(),
            options,
            cache_lifetime: own.cache_lifetime.or(top.cache_lifetime).unwrap_or_default(),
            web_search: own.web_search.or(top.web_search).unwrap_or_default(),
            limits,
            budget: own.budget.or(top.budget).unwrap_or_default().into(),
            with: with.into_iter().flat_map(|names| names.0).collect(),
            specialists: specialists.unwrap_or_default(),
        })
    }
}

/// The path of a flag or a variable, or else that of the settings file in `folder`.
fn either_path(given: Option<&Path>, written: Option<&Path>, folder: &Path) -> Result<Option<PathBuf>> {
    let chosen = given.map(|path| (Path::new(""), path)).or(written.map(|path| (folder, path)));
    chosen.map(|(base, path)| paths::resolve(base, path)).transpose()
}

fn lease(seconds: f64) -> Result<Duration> {
    let duration = Duration::try_from_secs_f64(seconds).ok().filter(|_| (1.0..=86_400.0).contains(&seconds));
    duration.ok_or_else(|| Failure::Usage(format!("lease-seconds is {seconds}; it must be from 1 to 86400")))
}

/// A misspelt name would leave the real secret unscrubbed. What is no variable's name may be that secret itself.
fn warn_if_unset(secret: &str) {
    if std::env::var_os(secret).is_none_or(|value| value.is_empty()) {
        let is_name = secret.chars().all(|c| c.is_ascii_uppercase() || c.is_ascii_digit() || c == '_');
        let name = if is_name { secret } else { "a variable" };
        terminal::note(&format!("warning: `secrets` names {name}, which is not set, so nothing is scrubbed for it."));
    }
}

/// Other programs may share the prefix, so only a near miss of one of ours is worth a word.
fn warn_of_misspelt_variables() {
    let command = Args::command();
    let known: Vec<_> = command.get_arguments().filter_map(|argument| argument.get_env()?.to_str()).collect();
    for name in std::env::vars_os().filter_map(|(name, _)| name.into_string().ok()) {
        if name.starts_with("BUFFALY_")
            && !known.contains(&name.as_str())
            && let Some(meant) = known.iter().find(|known| strsim::damerau_levenshtein(known, &name) <= 2)
        {
            terminal::note(&format!("warning: {name} is not a setting; did you mean {meant}?"));
        }
    }
}
