//! Asking the host's function and the tool sources what a profile is for one team, at this moment.

use std::{collections::BTreeSet, sync::Arc, time::Duration};

use futures::future::BoxFuture;
use tokio::time::timeout;

use super::{Profiles, companion_of, listed_as, sourced::supply, team};
use crate::base::{Error, ErrorKind, Result, SessionId, catch_panic};
use crate::plugin::Profile;
use crate::plugin::tool::ToolsetRequest;
use crate::record::{Lineage, Relation};
use crate::runtime::Shared;

pub(crate) type Customizer = Box<dyn Fn(SessionId, Profile) -> BoxFuture<'static, Result<Profile>> + Send + Sync>;

const TIMEOUT: Duration = Duration::from_secs(30);
/// How long a host that reads a status or sends a message may be kept waiting.
const PATIENCE: Duration = Duration::from_secs(1);

impl Shared {
    /// The profile that a session would run with now, if this runtime has it.
    pub(crate) async fn profile(&self, id: &SessionId, name: &str, lineage: &Lineage) -> Result<Option<Arc<Profile>>> {
        let request = ToolsetRequest { is_for_work: false, ..self.toolset_request(id) };
        self.ask_for_profile(id, name, lineage, request).await
    }

    /// The same for a runner, which is about to use it.
    pub(crate) async fn working_profile(
        &self,
        id: &SessionId,
        name: &str,
        lineage: &Lineage,
    ) -> Result<Option<Arc<Profile>>> {
        self.ask_for_profile(id, name, lineage, self.toolset_request(id)).await
    }

    fn toolset_request(&self, id: &SessionId) -> ToolsetRequest {
        ToolsetRequest { credentials: self.providers.credentials.clone(), ..ToolsetRequest::new(id.tenant.clone()) }
    }

    async fn ask_for_profile(
        &self,
        id: &SessionId,
        name: &str,
        lineage: &Lineage,
        request: ToolsetRequest,
    ) -> Result<Option<Arc<Profile>>> {
        if !self.roster.can_change() {
            return Ok(self.roster.profile_for(name, lineage));
        }
        let root = lineage.root().map_or_else(|| id.clone(), |root| id.beside(root));
        let asked = catch_panic(Box::pin(self.customize_team(&request, root, name, lineage)));
        let fault = match timeout(TIMEOUT, asked).await {
            Ok(Ok(Ok(profiles))) => return Ok(team::profile_in(&profiles, name, lineage)),
            Ok(Ok(Err(error))) => error,
            Ok(Err(panic)) => Error::new(ErrorKind::Other, format!("the host's function panicked: {panic}")),
            Err(_) => Error::new(ErrorKind::Timeout, format!("the host's function took over {TIMEOUT:?}")),
        };
        Err(Error::new(fault.kind(), format!("the settings of the tenant \"{}\" cannot be used", id.tenant))
            .because(fault))
    }

    /// The same for a caller that must not wait long.
    pub(crate) async fn prompt_profile(
        &self,
        id: &SessionId,
        name: &str,
        lineage: &Lineage,
    ) -> Result<Option<Arc<Profile>>> {
        let slow = |_| Error::new(ErrorKind::Timeout, "the host's function is slow");
        timeout(PATIENCE, self.profile(id, name, lineage)).await.map_err(slow)?
    }

    /// The same for one that must not fail either, and can do with the profile as it was given.
    pub(crate) async fn likely_profile(&self, id: &SessionId, name: &str, lineage: &Lineage) -> Option<Arc<Profile>> {
        self.prompt_profile(id, name, lineage).await.unwrap_or_else(|_| self.roster.profile_for(name, lineage))
    }

    /// The profiles of a session and of those above it.
    async fn customize_team(
        &self,
        request: &ToolsetRequest,
        root: SessionId,
        name: &str,
        lineage: &Lineage,
    ) -> Result<Profiles> {
        let (roster, mut profiles) = (&self.roster, Profiles::new());
        let source = lineage.ancestors.last().filter(|_| lineage.is(Relation::Companion));
        let above = lineage.ancestors.iter().map(|ancestor| ancestor.profile.as_str());
        let names: BTreeSet<_> = above.chain(source.is_none().then_some(name)).collect();
        for given in roster.given.iter().filter(|given| names.contains(given.name())) {
            let mut profile = match &roster.customizer {
                Some(customizer) => customizer(root.clone(), given.clone()).await?,
                None => given.clone(),
            };
            profile.name = Arc::clone(&given.name);
            roster.check_specialists(&profile)?;
            self.settle_companions(&mut profile)?;
            if source.is_some_and(|source| source.profile == given.name()) {
                // One that the tenant has since given up still deals with the events that it has.
                let own = profile.companions.iter().find(|declared| declared.spec.name() == name);
                let declared = own.map_or_else(|| roster.companion(name, given.name()), Ok)?.clone();
                let listed = listed_as(name, lineage);
                let companion = supply(companion_of(&profile, declared), request, &self.providers).await?;
                let companion = roster.prepare(&listed, companion, &self.providers)?;
                profiles.insert(listed, companion);
            }
            let profile = supply(profile, request, &self.providers).await?;
            let profile = roster.prepare(given.name(), profile, &self.providers)?;
            // A turn would use up the message before it found out.
            if profile.model != given.model && self.providers.known(&profile.model).is_none() {
                self.providers.describe(&root.tenant, &profile.model).await?;
            }
            profiles.insert(given.name.to_string(), profile);
        }
        Ok(profiles)
    }

    /// Keeps the last companion of each name. Workers claim only those that they knew at their start.
    fn settle_companions(&self, profile: &mut Profile) -> Result<()> {
        for declared in std::mem::take(&mut profile.companions) {
            let (spec, name) = (&declared.spec, declared.spec.name());
            spec.check()?;
            if self.roster.companion(name, &profile.name)?.spec.suffix != spec.suffix {
                return Err(Error::invalid(format!("the companion {name:?} cannot change the suffix of its key")));
            }
            profile.companions.retain(|earlier| earlier.spec.name() != name);
            profile.companions.push(declared);
        }
        Ok(())
    }
}
