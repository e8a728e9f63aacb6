//! What the runtimes of one process share, and building a runtime from it.

use std::sync::Arc;

use buffaly_core::{
    Binding, LocalRelay, Profile, Relay, Runtime, RuntimeBuilder, Secrets, Serve,
    store::{MemoryStore, Store},
    tool::{Tool, ToolsetRequest},
};
use buffaly_providers::Local;
use buffaly_tools::{
    Sandbox, SessionLogs,
    mcp::{Mcp, McpServer, McpTool},
};
use tracing_subscriber::{
    filter::{LevelFilter, Targets},
    prelude::*,
};

use super::{
    Purpose, UNSET, agent, companions,
    credentials::Granted,
    detect, discovery, mcp,
    providers::{self, LOCAL, Providers, variable},
    search,
};
use crate::{
    failure::{Failure, Result},
    settings::{ProfileSettings, Settings},
};

/// A runtime's profiles with their models. All that can be wrong with those shows before a store is created.
pub(super) struct Plan<'a> {
    settings: &'a Settings,
    serve: Serve,
    providers: Providers,
    local: Local,
    /// Each with whether its model can call tools.
    profiles: Vec<(&'a ProfileSettings, Profile, bool)>,
}

impl<'a> Plan<'a> {
    /// The session at hand has the first profile, and perhaps a model of its own.
    pub(super) async fn new(
        settings: &'a Settings,
        serve: Serve,
        wanted: Vec<&'a ProfileSettings>,
        own_model: Option<&str>,
    ) -> Result<Self> {
        let (local, providers) = (detect::local(), Providers::new(settings, own_model)?);
        let of_companions = settings.companion_model.iter().chain(&settings.companion_fallback).map(String::as_str);
        own_model.into_iter().chain(of_companions).try_for_each(|model| providers.check(model).map(drop))?;
        let mut profiles = Vec::new();
        check_companions(settings, &wanted)?;
        for wanted in wanted {
            if serve == Serve::Nothing {
                let profile = Profile::new(&wanted.name).model(UNSET).options(wanted.options.clone());
                profiles.push((wanted, profile, true));
                continue;
            }
            wanted.commands.sandbox()?.iter().try_for_each(Sandbox::check).map_err(Failure::usage)?;
            let model = match wanted.model.as_deref().or(own_model) {
                Some(model) => model,
                None => detect::detected().await?,
            };
            let has_tools = match own_model.filter(|_| profiles.is_empty()).unwrap_or(model).split_once(':') {
                Some((LOCAL, name)) => detect::fetch(&local, name).await?.info.tools != Some(false),
                _ => true,
            };
            let profile = agent::accompany(agent::talker(wanted, model, &providers)?, wanted, settings)?;
            profiles.push((wanted, profile, has_tools));
        }
        Ok(Self { settings, serve, providers, local, profiles })
    }

    /// Every profile, for a replay that asks no model. None is chosen, fetched or in need of a key.
    pub(super) fn unasked(settings: &'a Settings) -> Result<Self> {
        let (providers, mut profiles) = (Providers::new(settings, None)?.without_keys(), Vec::new());
        for wanted in &settings.profiles {
            let talker = agent::talker(wanted, wanted.model.as_deref().unwrap_or(UNSET), &providers)?;
            profiles.push((wanted, agent::accompany(talker, wanted, settings)?, true));
        }
        Ok(Self { settings, serve: Serve::Nothing, providers, local: detect::local(), profiles })
    }
}

/// This comes before a model is chosen or fetched.
pub(super) fn check_companions(settings: &Settings, wanted: &[&ProfileSettings]) -> Result<()> {
    wanted.iter().flat_map(|profile| &profile.with).try_for_each(|name| companions::named(settings, name).map(drop))
}

pub(super) struct Kit {
    store: Arc<dyn Store>,
    relay: Option<Arc<dyn Relay>>,
    secrets: Secrets,
    granted: Granted,
    pub(super) logs: SessionLogs,
    pub(super) semdb: buffaly_semdb::SemDb,
    /// The variables that hold MCP servers' keys.
    pub(super) hidden: Vec<String>,
    /// `None` where no turn will run, so that the servers were not started.
    pub(super) mcp: Option<Vec<Mcp>>,
    /// Their tools at the start.
    pub(super) served: Vec<McpTool>,
}

impl Kit {
    pub(super) async fn open(settings: &Settings, purpose: Purpose<'_>) -> Result<Self> {
        let has_mcp = !matches!(purpose, Purpose::Inspect(_));
        let servers = if has_mcp { mcp::servers(settings)? } else { Vec::new() };
        let for_commands = settings.profiles.iter().flat_map(|profile| profile.commands.secrets.clone());
        let granted = Granted(servers.iter().flat_map(McpServer::secret_names).chain(for_commands).collect());
        let secrets = providers::secrets(settings)?;
        let hidden = servers.iter().flat_map(McpServer::secret_variables).chain(granted.0.clone()).collect();
        granted.0.iter().filter_map(|name| variable(name)).for_each(|secret| _ = secrets.add(secret));
        // One that is too short to scrub safely is still hidden from commands.
        servers.iter().flat_map(McpServer::secrets).for_each(|secret| _ = secrets.add(secret));
        let runs_turns = matches!(purpose, Purpose::RunOne(_) | Purpose::RunAll | Purpose::Serve);
        let (store, relay) = match purpose {
            Purpose::ReplayExport => (Arc::new(MemoryStore::new()) as _, None),
            _ if runs_turns => settings.store.open_with_relay().await?,
            _ => (settings.store.open().await?, None),
        };
        // Each binding has a runtime of its own, and one of them serves the clients of all.
        let relay = relay.or_else(|| matches!(purpose, Purpose::Serve).then(|| Arc::new(LocalRelay::default()) as _));
        let logs = SessionLogs::open(settings.logs())?.secrets(secrets.clone());
        // A replay has the key of a real session, whose logs must not tell of it.
        trace(settings, Some(&logs).filter(|_| !matches!(purpose, Purpose::Replay | Purpose::ReplayExport)));
        let (mcp, served) =
            mcp::start(servers, &ToolsetRequest::new(settings.tenant.clone()).credentials(granted.clone())).await;
        let semdb = search::builder(settings, Arc::clone(&store))?;
        let semdb = if runs_turns { semdb.start() } else { semdb.build() };
        Ok(Self { store, relay, secrets, granted, logs, semdb, hidden, mcp: has_mcp.then_some(mcp), served })
    }

    /// Whether this may be the name of a tool of an MCP server whose list is not known.
    pub(super) fn may_serve(&self, tool: &str) -> bool {
        let is_known = |server: &Mcp| self.served.iter().any(|served| server.may_have(served.spec().name()));
        let may_have = |server: &Mcp| server.may_have(tool) && !is_known(server);
        self.mcp.as_ref().is_none_or(|servers| servers.iter().any(may_have))
    }

    pub(super) fn builder(&self, settings: &Settings) -> Result<RuntimeBuilder> {
        Ok(super::builder(settings, Arc::clone(&self.store))?
            .secrets(self.secrets.clone())
            .credentials(self.granted.clone()))
    }

    pub(super) async fn start(&self, plan: Plan<'_>, binding: Binding) -> Result<Runtime> {
        self.equip(plan, binding)?.start().await.map_err(Failure::usage)
    }

    pub(super) fn equip(&self, plan: Plan<'_>, binding: Binding) -> Result<RuntimeBuilder> {
        let Plan { settings, serve, providers, local, profiles } = plan;
        let mut builder = self.builder(settings)?.serve(serve).binding(binding).catalogue(settings.catalogue.clone());
        builder = self.relay.iter().cloned().fold(builder, RuntimeBuilder::relay);
        for (wanted, profile, has_tools) in profiles {
            builder = builder.profile(if has_tools { agent::equip(profile, wanted, settings, self)? } else { profile });
        }
        let companions = companions::all(settings, discovery::shared(settings)?);
        builder = companions.into_iter().fold(builder, RuntimeBuilder::companion);
        Ok(providers.build(local)?.into_iter().fold(builder, RuntimeBuilder::provider))
    }
}

fn trace(settings: &Settings, logs: Option<&SessionLogs>) {
    let ours = Targets::new().with_target("buffaly", LevelFilter::INFO).with_default(LevelFilter::WARN);
    let shown = settings
        .log
        .map(|level| tracing_subscriber::fmt::layer().with_writer(|| crate::terminal::Log).with_filter(level));
    let _ = tracing_subscriber::registry().with(logs.map(|logs| logs.layer().with_filter(ours))).with(shown).try_init();
}
