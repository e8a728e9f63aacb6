//! Building a runtime from the settings, and taking it down again.

mod agent;
mod code_review;
pub(crate) mod companions;
mod detect;
pub(crate) mod discovery;
pub(crate) mod evaluation;
mod memory;
mod providers;
pub(crate) mod search;

use std::{sync::Arc, time::Duration};

use buffaly_core::{ErrorKind, Profile, Relation, Runtime, RuntimeBuilder, Serve, Session, SessionKey, store::Store};
use buffaly_tools::{
    SessionLogs,
    mcp::{Mcp, McpServer},
};
use providers::{LOCAL, Providers};
use tracing_subscriber::{
    filter::{LevelFilter, Targets},
    prelude::*,
};

use crate::{
    failure::{Failure, Result},
    paths,
    settings::{ProfileSettings, Settings},
    signals::Signals,
    terminal::note,
};

/// The model of each profile in a runtime that never asks one.
const UNSET: &str = "ollama:unset";

/// A runtime that reads and sends, and runs nothing. It needs no model, workspace or server.
pub(crate) async fn client(settings: &Settings) -> Result<Runtime> {
    let builder = builder(settings, settings.store.open().await?.0)?;
    let builder = companions::all(settings, Default::default()).into_iter().fold(builder, RuntimeBuilder::companion);
    Ok(builder.serve(Serve::Nothing).start().await?)
}

fn builder(settings: &Settings, store: Arc<dyn Store>) -> Result<RuntimeBuilder> {
    let builder = Runtime::builder(store).only_tenant(settings.tenant.clone()).secrets(providers::secrets(settings)?);
    let builder = settings.pool.iter().fold(builder.concurrency(settings.concurrency), RuntimeBuilder::pool);
    Ok(settings.lease.into_iter().fold(builder, RuntimeBuilder::lease))
}

/// Keeps a mistyped path from creating a store.
pub(crate) fn require_store(settings: &Settings, key: &SessionKey) -> Result<()> {
    let Some(file) = settings.store.missing_file() else { return Ok(()) };
    let (id, store) = (settings.session(key.clone()), file.display());
    Err(Failure::Failed(format!("session {id} does not exist: there is no store at {store}")))
}

/// A session that exists, in a runtime that runs nothing.
pub(crate) async fn existing(settings: &Settings, key: SessionKey) -> Result<Arc<dyn Session>> {
    require_store(settings, &key)?;
    Ok(client(settings).await?.find(settings.session(key)).await?)
}

/// The same, in a runtime that has the providers and can inspect the workspace.
pub(crate) async fn equipped(settings: &Settings, key: SessionKey) -> Result<Arc<dyn Session>> {
    require_store(settings, &key)?;
    Ok(Host::start(settings, Purpose::Inspect(None)).await?.runtime.find(settings.session(key)).await?)
}

/// Finds a session with the profile that it has, or creates it with the chosen one.
pub(crate) async fn open(runtime: &Runtime, settings: &Settings, key: SessionKey) -> Result<Arc<dyn Session>> {
    let id = settings.session(key);
    if settings.demanded_profile.is_none() {
        match runtime.find(id.clone()).await {
            Err(error) if error.kind() == ErrorKind::NotFound => {}
            found => return Ok(found?),
        }
    }
    let runtime = settings.pool.iter().try_fold(runtime.clone(), |runtime, pool| runtime.in_pool(pool))?;
    Ok(runtime.session(id, &settings.profile).await?)
}

/// What a runtime is started for.
#[derive(Clone, Copy)]
pub(crate) enum Purpose<'a> {
    /// With the model that a session is about to be given, if any.
    Inspect(Option<&'a str>),
    /// To check scripts against every tool, so with the MCP servers.
    Check,
    RunOne(&'a SessionKey),
    RunAll,
}

/// A runtime with the profiles of the settings, and what must be closed with it.
pub(crate) struct Host {
    pub(crate) runtime: Runtime,
    logs: SessionLogs,
    mcp: Vec<Mcp>,
}

impl Host {
    /// A signal while it starts ends the MCP servers that have been started so far.
    pub(crate) async fn start(settings: &Settings, purpose: Purpose<'_>) -> Result<Self> {
        let mut signals = Signals::listen()?;
        tokio::select! {
            host = Self::assemble(settings, purpose) => host,
            _ = signals.next() => Err(Failure::Failed("interrupted".into())),
        }
    }

    async fn assemble(settings: &Settings, purpose: Purpose<'_>) -> Result<Self> {
        let (serve, wanted, own_model): (_, Vec<_>, _) = match purpose {
            Purpose::Inspect(choice) => {
                (Serve::Nothing, settings.profiles.iter().collect(), Some(choice.unwrap_or(UNSET).to_owned()))
            }
            Purpose::Check => (Serve::Nothing, settings.profiles.iter().collect(), Some(UNSET.to_owned())),
            Purpose::RunOne(key) => {
                let (profiles, own_model) = profiles_of(settings, key).await?;
                (Serve::Opened, profiles, own_model)
            }
            Purpose::RunAll => {
                // A file whose profiles name their models needs none for a default profile that it never uses.
                let any_set = settings.profiles.iter().any(|profile| profile.model.is_some());
                let is_used = |profile: &&ProfileSettings| {
                    !any_set || profile.model.is_some() || profile.name == settings.profile
                };
                let used = settings.profiles.iter().filter(is_used).map(|profile| profile.name.as_str());
                (Serve::All, settings.with_specialists(used), None)
            }
        };
        let (local, providers) = (detect::local(), Providers::new(settings, own_model.as_deref())?);
        let of_companions = settings.companion_model.iter().chain(&settings.companion_fallback);
        own_model.iter().chain(of_companions).try_for_each(|model| providers.check(model).map(drop))?;
        // Before a model is chosen or fetched.
        wanted
            .iter()
            .flat_map(|profile| &profile.with)
            .try_for_each(|name| companions::named(settings, name).map(drop))?;
        let (mut detected, mut profiles) = (None, Vec::new());
        for wanted in wanted {
            if serve == Serve::Nothing {
                let profile = Profile::new(&wanted.name).model(UNSET).options(wanted.options.clone());
                profiles.push((wanted, profile, true));
                continue;
            }
            let model = match wanted.model.clone().or(own_model.clone()).or(detected.clone()) {
                Some(model) => model,
                None => detected.insert(detect::detect(&local).await?).clone(),
            };
            // The session at hand has the first profile.
            let has_tools = match own_model.as_ref().filter(|_| profiles.is_empty()).unwrap_or(&model).split_once(':') {
                Some((LOCAL, name)) => detect::fetch(&local, name).await?.info.tools != Some(false),
                _ => true,
            };
            let profile = agent::accompany(agent::talker(wanted, &model, &providers)?, wanted, settings)?;
            profiles.push((wanted, profile, has_tools));
        }
        let has_mcp = !matches!(purpose, Purpose::Inspect(_));
        let servers = if has_mcp { agent::mcp_servers(settings)? } else { Vec::new() };
        let (secrets, hidden) =
            (providers::secrets(settings)?, servers.iter().flat_map(McpServer::secret_variables).collect());
        // One that is too short to scrub safely is still hidden from commands.
        servers.iter().flat_map(McpServer::secrets).for_each(|secret| _ = secrets.add(secret));
        let (store, store_files) = settings.store.open().await?;
        paths::prepare(&settings.logs());
        let logs = SessionLogs::open(settings.logs())?.secrets(secrets.clone());
        trace(settings, &logs);
        // Going on without a server would change the tools of every session, so any failure is an error.
        let mcp =
            futures::future::try_join_all(servers.into_iter().map(|server| async move { server.connect().await }))
                .await?;
        let semdb = search::builder(settings, Arc::clone(&store))?;
        let kit = agent::Kit {
            semdb: if serve == Serve::Nothing { semdb.build() } else { semdb.start() },
            settings,
            store_files,
            hidden,
            logs: &logs,
            mcp: has_mcp.then_some(&mcp[..]),
        };
        let mut builder = builder(settings, store)?.secrets(secrets).serve(serve).catalogue(settings.catalogue.clone());
        for (wanted, profile, has_tools) in profiles {
            builder = builder.profile(if has_tools { agent::equip(profile, wanted, &kit)? } else { profile });
        }
        let companions = companions::all(settings, discovery::shared(settings)?);
        builder = companions.into_iter().fold(builder, RuntimeBuilder::companion);
        builder = providers.build(local)?.into_iter().fold(builder, RuntimeBuilder::provider);
        Ok(Self { runtime: builder.start().await.map_err(Failure::usage)?, logs, mcp })
    }

    /// Lets what is running finish, and hands the sessions over. A signal, now or as the cause of
    /// the end, cuts that short.
    pub(crate) async fn leave(self, result: Result<()>) -> Result<()> {
        let mut signals = Signals::listen()?;
        let slow = async {
            tokio::time::sleep(Duration::from_secs(1)).await;
            note("Waiting for running work to finish. Press Ctrl-C to abort it.");
            signals.next().await
        };
        if !matches!(result, Err(Failure::Interrupted | Failure::Stuck(_))) {
            tokio::select! {
                () = self.runtime.shutdown_within(Duration::MAX) => {}
                _ = slow => {}
            }
        }
        self.runtime.shutdown_within(Duration::ZERO).await;
        futures::future::join_all(self.mcp.iter().map(Mcp::close)).await;
        // Lost log lines are no reason to call the work failed.
        let _ = self.logs.flush().await;
        result
    }
}

/// The profile that a session has or will get, then the others that its team needs, and the session's
/// own model if it has one.
async fn profiles_of<'a>(
    settings: &'a Settings,
    key: &SessionKey,
) -> Result<(Vec<&'a ProfileSettings>, Option<String>)> {
    let id = settings.session(key.clone());
    let found = if settings.store.missing_file().is_none() {
        Some(client(settings).await?.find(id.clone()).await)
    } else {
        None
    };
    let (names, own_model) =
        match found.filter(|found| !matches!(found, Err(error) if error.kind() == ErrorKind::NotFound)) {
            Some(session) => {
                let status = session?.status().await?;
                if let Some(pool) = status.pool.filter(|pool| Some(pool) != settings.pool.as_ref()) {
                    note(&format!("Session {id} is in the pool {pool:?}, so only a worker of that pool can answer."));
                    return Ok((Vec::new(), None));
                }
                // A companion's profile comes with its source's. The policies of all above a session bind it.
                let own = (status.lineage.relation != Some(Relation::Companion)).then_some(status.profile);
                let above = status.lineage.ancestors.into_iter().rev().map(|ancestor| ancestor.profile);
                (own.into_iter().chain(above).collect(), status.selection.map(|selection| selection.model))
            }
            None => (vec![settings.profile.clone()], None),
        };
    let find = |name: &String| settings.profiles.iter().find(|profile| profile.name == *name);
    match (names.iter().find(|name| find(name).is_none()), &own_model) {
        (Some(name), _) => {
            note(&format!("Session {id} needs the profile {name:?}, so only a worker that has it can answer."));
            return Ok((Vec::new(), None));
        }
        (_, Some(own)) if settings.given.model.as_ref().is_some_and(|given| given != own) => {
            note(&format!("Session {id} keeps its own model, {own}. Use `buffaly model` to change or reset that."));
        }
        _ => {}
    }
    Ok((settings.with_specialists(names.iter().filter_map(find).map(|profile| profile.name.as_str())), own_model))
}

fn trace(settings: &Settings, logs: &SessionLogs) {
    let ours = Targets::new().with_target("buffaly", LevelFilter::INFO).with_default(LevelFilter::WARN);
    let shown = settings
        .log
        .map(|level| tracing_subscriber::fmt::layer().with_writer(|| crate::terminal::Log).with_filter(level));
    let _ = tracing_subscriber::registry().with(logs.layer().with_filter(ours)).with(shown).try_init();
}
