//! Building a runtime from the settings, and taking it down again.

mod agent;
pub(crate) mod binding;
mod code_review;
pub(crate) mod companions;
mod credentials;
mod detect;
pub(crate) mod discovery;
pub(crate) mod evaluation;
mod kit;
pub(crate) mod mcp;
mod memory;
mod providers;
pub(crate) mod replay;
pub(crate) mod search;
pub(crate) mod sessions;

use std::{sync::Arc, time::Duration};

use buffaly_core::{Binding, Runtime, RuntimeBuilder, Serve, Session, SessionKey, store::Store};
use buffaly_tools::mcp::Mcp;
use futures::future::join_all;
use kit::{Kit, Plan};
use sessions::Needs;
pub(crate) use sessions::open;

use crate::{
    failure::{Failure, Result},
    settings::{ProfileSettings, Settings},
    signals::Signals,
    terminal::note,
};

/// The model of each profile in a runtime that never asks one.
const UNSET: &str = "ollama:unset";

/// A runtime that reads and sends, and runs nothing. It needs no model, workspace or server.
pub(crate) async fn client(settings: &Settings) -> Result<Runtime> {
    let builder = builder(settings, settings.store.open().await?)?;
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

/// What a runtime is started for.
#[derive(Clone, Copy)]
pub(crate) enum Purpose<'a> {
    /// With the model that a session is about to be given, if any.
    Inspect(Option<&'a str>),
    /// To check scripts against every tool, so with the MCP servers.
    Check,
    RunOne(&'a SessionKey),
    RunAll,
    /// To run all, and stream their replies to clients.
    Serve,
    /// To replay a session, which needs the definitions of the MCP servers' tools.
    Replay,
    /// The same for an export, which needs no store.
    ReplayExport,
}

/// A runtime with the profiles of the settings, and what must be closed with it.
pub(crate) struct Host {
    /// For [`Purpose::RunAll`] and [`Purpose::Serve`] it runs nothing, since each binding needs a runtime of its own.
    pub(crate) runtime: Runtime,
    served: Vec<Runtime>,
    kit: Kit,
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
        let needs = if let Purpose::RunOne(key) = purpose { Some(Needs::of(settings, key).await?) } else { None };
        let plan = match (&needs, purpose) {
            (Some(Needs { settings, profiles, own_model, .. }), _) => {
                let wanted = settings.with_specialists(profiles.iter().map(String::as_str));
                Plan::new(
                    settings,
                    Serve::Opened,
                    wanted,
                    own_model.as_deref().or(profiles.is_empty().then_some(UNSET)),
                )
                .await?
            }
            (None, purpose) => {
                let choice = if let Purpose::Inspect(choice) = purpose { choice } else { None };
                Plan::new(settings, Serve::Nothing, settings.profiles.iter().collect(), choice.or(Some(UNSET))).await?
            }
        };
        let kit = Kit::open(needs.as_ref().map_or(settings, |needs| &needs.settings), purpose).await?;
        let runtime = kit.start(plan, needs.as_ref().map(|needs| needs.binding.clone()).unwrap_or_default()).await?;
        // Only now is it known that the new binding works.
        if let Some(Needs { rebound: Some((session, old)), binding, .. }) = needs {
            session.rebind(old, binding).await?;
        }
        Ok(Self { runtime, served: Vec::new(), kit })
    }

    /// The session that it was started for, which is created if need be.
    pub(crate) async fn session(&self, settings: &Settings, key: SessionKey) -> Result<Arc<dyn Session>> {
        sessions::find_or_create(&self.runtime, settings, key).await
    }

    pub(crate) fn semdb(&self) -> buffaly_semdb::SemDb {
        self.kit.semdb.clone()
    }

    /// Begins to run the sessions that have this binding.
    pub(crate) async fn serve(&mut self, settings: &Settings, binding: &Binding) -> Result<Runtime> {
        let bound = binding::honour(settings, binding)?;
        // A file whose profiles name their models needs none for a default profile that it never uses.
        let any_set = bound.profiles.iter().any(|profile| profile.model.is_some());
        let is_used = |profile: &&ProfileSettings| {
            profile.name == bound.profile || binding.is_empty() && (!any_set || profile.model.is_some())
        };
        let wanted = bound.with_specialists(bound.profiles.iter().filter(is_used).map(|profile| profile.name.as_str()));
        let runtime = self.kit.start(Plan::new(&bound, Serve::All, wanted, None).await?, binding.clone()).await?;
        self.served.push(runtime.clone());
        Ok(runtime)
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
        let shut_down = |grace| {
            join_all(self.served.iter().chain([&self.runtime]).map(move |runtime| runtime.shutdown_within(grace)))
        };
        if !matches!(result, Err(Failure::Interrupted | Failure::Stuck(_))) {
            tokio::select! {
                _ = shut_down(Duration::MAX) => {}
                _ = slow => {}
            }
        }
        shut_down(Duration::ZERO).await;
        join_all(self.kit.mcp.iter().flatten().map(Mcp::close)).await;
        // Lost log lines are no reason to call the work failed.
        let _ = self.kit.logs.flush().await;
        result
    }
}
