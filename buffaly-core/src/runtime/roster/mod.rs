//! The profiles of a runtime, checked and prepared.

mod customized;
mod sourced;
mod team;

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

pub(super) use customized::Customizer;

use super::Providers;
use crate::base::{Error, ErrorKind, Result, SessionId, check_name};
use crate::builtin;
use crate::plugin::companion::Declared;
use crate::plugin::{Builtin, Hook, Policy, Profile};
use crate::record::{Lineage, Relation};

/// The first part of the key of every session that the runtime keeps for itself.
const OWN_KEYS: &str = "@buffaly";

/// The name under which the runtime has a session's profile, and workers claim it. A companion's
/// model and tools can differ for each profile of its source.
pub(super) fn listed_as(profile: &str, lineage: &Lineage) -> String {
    match lineage.ancestors.last().filter(|_| lineage.is(Relation::Companion)) {
        Some(source) => format!("{profile}/{}", source.profile),
        None => profile.to_owned(),
    }
}

/// What the runtime adds to every profile.
#[derive(Default)]
pub(super) struct Common {
    pub(super) policies: Vec<Arc<dyn Policy>>,
    pub(super) hooks: Vec<Arc<dyn Hook>>,
}

/// Prepared profiles, by the names that they are [listed as](listed_as).
type Profiles = BTreeMap<String, Arc<Profile>>;

#[derive(Default)]
pub(super) struct Roster {
    pub(super) profiles: Profiles,
    /// The profiles as the host gave them.
    pub(super) given: Vec<Profile>,
    /// Those that a host can attach to any session.
    pub(super) companions: Vec<Declared>,
    pub(super) common: Common,
    pub(super) customizer: Option<Customizer>,
    pub(super) has_tool_sources: bool,
}

impl Roster {
    /// Checks and prepares what was given.
    pub(super) fn enrol(&mut self, providers: &Providers) -> Result<()> {
        check_companions(&self.companions)?;
        let mut profiles = Profiles::new();
        let mut add = |name: String, profile| {
            let profile = self.prepare(&name, profile, providers)?;
            match profiles.insert(name, profile) {
                Some(twin) => Err(Error::invalid(format!("two profiles are named {:?}; rename one", twin.name))),
                None => Ok(()),
            }
        };
        for profile in &self.given {
            check_companions(&profile.companions)?;
            add(profile.name.to_string(), profile.clone())?;
            let is_spare =
                |spare: &&Declared| !profile.companions.iter().any(|own| own.spec.name() == spare.spec.name());
            let all: Vec<_> =
                profile.companions.iter().chain(self.companions.iter().filter(is_spare)).cloned().collect();
            check_companions(&all)?;
            for declared in all {
                add(format!("{}/{}", declared.spec.name(), profile.name), companion_of(profile, declared))?;
            }
        }
        self.has_tool_sources = profiles.values().any(|profile| !profile.tool_sources.is_empty());
        self.profiles = profiles;
        Ok(())
    }

    /// Whether a profile can differ from one turn to the next.
    pub(super) fn can_change(&self) -> bool {
        self.customizer.is_some() || self.has_tool_sources
    }

    /// Completes and checks a profile that is to be listed under this name.
    fn prepare(&self, name: &str, mut profile: Profile, providers: &Providers) -> Result<Arc<Profile>> {
        let unusable = |fault| Error::invalid(format!("profile {name:?} cannot be used: {fault}"));
        self.check_removals(&profile).map_err(unusable)?;
        // Sessions whose tools are the usual ones share one list of them.
        if let Some(usual) = self.profiles.get(name) {
            profile.listed = Arc::clone(&usual.listed);
        }
        let mut profile = builtin::complete(profile).map_err(unusable)?;
        check_name("name with its companion's", name, 150).map_err(unusable)?;
        for model in [&profile.model].into_iter().chain(&profile.fallbacks) {
            providers.check_tools(model, &profile).map_err(unusable)?;
        }
        profile.policies.splice(..0, self.common.policies.iter().cloned());
        profile.hooks.splice(..0, self.common.hooks.iter().cloned());
        Ok(Arc::new(profile))
    }

    /// A profile with tool sources is checked once they have been asked.
    fn check_removals(&self, profile: &Profile) -> Result<()> {
        if !profile.tool_sources.is_empty() {
            return Ok(());
        }
        let known = || self.given.iter().flat_map(|given| &given.tools).map(|offered| offered.spec.name());
        let Some(name) = profile.not_found.iter().find(|name| known().all(|known| known != *name)) else {
            return Ok(());
        };
        let known: BTreeSet<_> = known().collect();
        Err(Error::invalid(format!("there is no tool {name:?} to leave out; the profiles have {known:?}")))
    }

    pub(super) fn check_specialists(&self, parent: &Profile) -> Result<()> {
        match parent.specialists.iter().find(|(name, _)| self.given.iter().all(|given| *given.name != *name)) {
            Some((name, _)) => Err(Error::invalid(format!(
                "profile {:?} cannot have the specialist {name:?}: this runtime has no profile of that name",
                parent.name
            ))),
            None => Ok(()),
        }
    }

    /// The profile of a session before any customizing, if this runtime has it.
    pub(super) fn profile_for(&self, name: &str, lineage: &Lineage) -> Option<Arc<Profile>> {
        team::profile_in(&self.profiles, name, lineage)
    }

    /// A companion that sessions of a profile can have.
    pub(super) fn companion(&self, name: &str, profile: &str) -> Result<&Declared> {
        let own = self.profiles.get(&format!("{name}/{profile}")).and_then(|profile| profile.role.as_ref());
        own.or_else(|| self.companions.iter().find(|declared| declared.spec.name() == name)).ok_or_else(|| {
            let known: Vec<_> = self.companions.iter().map(|declared| declared.spec.name()).collect();
            Error::new(
                ErrorKind::NotFound,
                format!("there is no companion {name:?}; this runtime can attach {known:?}"),
            )
        })
    }

    /// The companion for whose sessions keys like this one are kept.
    pub(super) fn companion_with_key(&self, id: &SessionId) -> Option<&Declared> {
        let mut companions = self.profiles.values().flat_map(|profile| &profile.role).chain(&self.companions);
        companions.find(|declared| id.key.as_str().ends_with(&declared.spec.suffix))
    }

    /// Refuses a key that the runtime may need.
    pub(super) fn check_unreserved(&self, id: &SessionId) -> Result<()> {
        // The bare word counts too, since its children's keys would begin so.
        if id.key.as_str().split('/').next() == Some(OWN_KEYS) {
            return Err(Error::invalid(format!(
                "the key {OWN_KEYS:?} is kept for the runtime, with all below it; choose another than {id}"
            )));
        }
        match self.companion_with_key(id) {
            Some(Declared { spec, .. }) => Err(Error::invalid(format!(
                "keys that end in {:?} are kept for the companion {}; choose another than {id}",
                spec.suffix,
                spec.name()
            ))),
            None => Ok(()),
        }
    }
}

fn companion_of(source: &Profile, declared: Declared) -> Profile {
    let mut profile = declared.spec.profile.clone().without(Builtin::Delegation).without(Builtin::Sleep);
    if profile.model.is_empty() {
        profile.model.clone_from(&source.model);
        profile.context_tokens = profile.context_tokens.or(source.context_tokens);
        if profile.fallbacks.is_empty() {
            profile.fallbacks.clone_from(&source.fallbacks);
        }
    }
    source.lend_extra(&profile.model, &mut profile.options);
    Profile { role: Some(declared), times: source.times.clone(), ..profile }
}

fn check_companions(companions: &[Declared]) -> Result<()> {
    for (index, Declared { spec, .. }) in companions.iter().enumerate() {
        let unusable = |fault| Error::invalid(format!("the companion {:?} cannot be used: {fault}", spec.name()));
        spec.check().map_err(unusable)?;
        if companions[..index].iter().any(|other| other.spec.name() == spec.name() || other.spec.suffix == spec.suffix)
        {
            return Err(unusable(Error::invalid("another has its name or its suffix")));
        }
    }
    Ok(())
}
