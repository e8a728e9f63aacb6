//! Finding what is due, and starting a runtime for each binding that this process can honour.

use std::{
    collections::{BTreeMap, BTreeSet},
    time::Duration,
};

use buffaly_core::{Binding, ErrorKind, Events, Runtime, SessionInfo, SessionKey};
use futures::future::try_join_all;
use tokio::{sync::mpsc, time::Instant};

use crate::{
    failure::{Failure, Result},
    host::{
        Host,
        binding::{self, Chooser},
        sessions,
    },
    settings::Settings,
    terminal::note,
};

const SCAN_INTERVAL: Duration = Duration::from_millis(250);
/// How long a binding that could not be honoured is not tried again. A folder may be mounted later.
const RETRY: Duration = Duration::from_secs(60);

pub(super) struct Shift<'a> {
    host: &'a mut Host,
    settings: &'a Settings,
    /// Is given each new runtime's events.
    reporter: mpsc::UnboundedSender<Events>,
    runtimes: BTreeMap<Binding, Runtime>,
    refused: BTreeMap<Binding, (String, Instant)>,
    pub(super) left_alone: BTreeSet<SessionKey>,
}

impl<'a> Shift<'a> {
    /// With a model set, what is wrong with the settings shows at once.
    pub(super) async fn begin(
        host: &'a mut Host,
        settings: &'a Settings,
        reporter: mpsc::UnboundedSender<Events>,
        started: Option<(Binding, Runtime)>,
    ) -> Result<Self> {
        let (runtimes, refused, left_alone) = Default::default();
        let mut shift = Self { host, settings, reporter, runtimes, refused, left_alone };
        if let Some((binding, runtime)) = started {
            shift.add(binding, runtime);
        } else if settings.profiles.iter().any(|profile| profile.name == settings.profile && profile.model.is_some()) {
            shift.serve(&Binding::new()).await?;
        }
        Ok(shift)
    }

    pub(super) async fn until_idle(&mut self) -> Result<()> {
        // It runs nothing, but wakes the schedules that a wrong clock has put off.
        self.host.runtime.until_idle().await.map_err(Failure::Stuck)?;
        self.scan().await.map_err(Failure::Stuck)?;
        loop {
            let runtimes: Vec<_> = self.runtimes.values().cloned().collect();
            tokio::select! {
                idle = try_join_all(runtimes.iter().map(Runtime::until_idle)) => idle.map_err(Failure::Stuck)?,
                found = self.until_more() => {
                    found?;
                    continue;
                }
            };
            match self.scan().await {
                Ok(false) if self.runtimes.len() == runtimes.len() => return Ok(()),
                Err(error) if !error.kind().is_transient() || runtimes.is_empty() => return Err(Failure::Stuck(error)),
                _ => {}
            }
        }
    }

    pub(super) async fn for_ever(&mut self) -> Result<()> {
        let _ = self.host.runtime.until_idle().await;
        let _ = self.scan().await;
        loop {
            self.until_more().await?;
        }
    }

    /// Waits until there is more to run. It fails only if the store is beyond use.
    async fn until_more(&mut self) -> Result<()> {
        let mut pause = SCAN_INTERVAL;
        loop {
            tokio::time::sleep(pause).await;
            let began = Instant::now();
            match self.scan().await {
                Ok(true) => return Ok(()),
                Err(error) if !error.kind().is_transient() => return Err(Failure::Stuck(error)),
                _ => pause = (began.elapsed() * 20).clamp(SCAN_INTERVAL, SCAN_INTERVAL * 20),
            }
        }
    }

    /// Says whether it has begun to run anything new.
    async fn scan(&mut self) -> buffaly_core::Result<bool> {
        let (mut active, mut has_news) = (self.host.runtime.active_sessions(), false);
        while let Some(info) = active.next().await {
            let info = match info {
                Ok(info) => info,
                // One damaged session is its worker's to report, but a store that fails gives nothing more.
                Err(error) if matches!(error.kind(), ErrorKind::Corrupt | ErrorKind::Incompatible) => {
                    match self.host.runtime.find(self.settings.session("@buffaly".parse()?)).await {
                        Err(error) if error.kind() != ErrorKind::NotFound => return Err(error),
                        _ => continue,
                    }
                }
                Err(error) => return Err(error),
            };
            let profile = info.lineage.ancestors.first().map_or(&info.profile, |root| &root.profile);
            let is_ours = (info.pool.is_none() || info.pool == self.settings.pool)
                && self.settings.profiles.iter().any(|own| own.name == *profile);
            if is_ours && !self.runtimes.contains_key(&info.binding) {
                has_news |= self.take_up(info).await;
            }
        }
        Ok(has_news)
    }

    async fn take_up(&mut self, info: SessionInfo) -> bool {
        let reason = match self.refused.get(&info.binding).filter(|(_, since)| since.elapsed() < RETRY) {
            Some((reason, _)) => reason.clone(),
            None => match self.complete_and_serve(&info).await {
                Ok(()) => {
                    self.left_alone.remove(&info.session.key);
                    return true;
                }
                Err(failure) => self
                    .refused
                    .entry(info.binding.clone())
                    .insert_entry((failure.to_string(), Instant::now()))
                    .get()
                    .0
                    .clone(),
            },
        };
        if self.left_alone.insert(info.session.key.clone()) {
            note(&format!("warning: {}.", sessions::left_alone(&info.session.key, reason.trim_end_matches('.'))));
        }
        false
    }

    /// A sender may have left the folder or the model to the first worker.
    async fn complete_and_serve(&mut self, info: &SessionInfo) -> Result<()> {
        let mut binding = info.binding.clone();
        if !binding.is_empty() && !binding::is_complete(&binding) {
            binding::honour(self.settings, &binding)?;
            let session = self.host.runtime.find(info.session.clone()).await?;
            let status = session.status().await?;
            let Some(profile) = sessions::root_profile(self.settings, &status) else { return Ok(()) };
            binding = sessions::chosen(self.settings, profile, Some(&status), Chooser::Worker).await?;
            self.serve(&binding).await?;
            return match session.rebind(info.binding.clone(), binding).await {
                Err(error) if error.kind() == ErrorKind::Conflict || error.kind().is_transient() => Ok(()),
                rebound => Ok(rebound?),
            };
        }
        self.serve(&binding).await
    }

    async fn serve(&mut self, binding: &Binding) -> Result<()> {
        if !self.runtimes.contains_key(binding) {
            let runtime = self.host.serve(self.settings, binding).await?;
            self.add(binding.clone(), runtime);
        }
        Ok(())
    }

    fn add(&mut self, binding: Binding, runtime: Runtime) {
        let _ = self.reporter.send(runtime.events());
        self.runtimes.insert(binding, runtime);
    }
}
