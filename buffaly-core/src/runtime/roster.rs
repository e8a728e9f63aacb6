//! The profiles of a runtime: checking them at the start, and what each becomes inside a team.

use std::{collections::BTreeMap, sync::Arc};

use async_trait::async_trait;

use super::Providers;
use crate::base::{Error, ErrorKind, Result, SessionId, check_name};
use crate::builtin;
use crate::plugin::companion::Declared;
use crate::plugin::tool::ToolCall;
use crate::plugin::{Builtin, Hook, Policy, Profile, Ruling};
use crate::record::{Ancestor, Budget, Lineage, Relation, tool_names};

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

#[derive(Default)]
pub(super) struct Roster {
    pub(super) profiles: BTreeMap<String, Arc<Profile>>,
    /// Those that a host can attach to any session.
    pub(super) companions: Vec<Declared>,
}

impl Roster {
    pub(super) fn enrol(&mut self, profiles: &[Profile], common: &Common, providers: &Providers) -> Result<()> {
        check_companions(&self.companions)?;
        for profile in profiles {
            check_companions(&profile.companions)?;
            self.add(profile.name.to_string(), profile.clone(), common, providers)?;
            let is_spare =
                |spare: &&Declared| !profile.companions.iter().any(|own| own.spec.name() == spare.spec.name());
            let all: Vec<_> =
                profile.companions.iter().chain(self.companions.iter().filter(is_spare)).cloned().collect();
            check_companions(&all)?;
            for declared in all {
                let name = format!("{}/{}", declared.spec.name(), profile.name);
                self.add(name, companion_of(profile, declared), common, providers)?;
            }
        }
        Ok(())
    }

    fn add(&mut self, name: String, profile: Profile, common: &Common, providers: &Providers) -> Result<()> {
        let mut profile = builtin::complete(profile)?;
        let unusable = |fault| Error::invalid(format!("profile {name:?} cannot be used: {fault}"));
        check_name("name with its companion's", &name, 150).map_err(unusable)?;
        for model in [&profile.model].into_iter().chain(&profile.fallbacks) {
            providers.check_tools(model, &profile).map_err(unusable)?;
        }
        profile.policies.splice(..0, common.policies.iter().cloned());
        profile.hooks.splice(..0, common.hooks.iter().cloned());
        match self.profiles.insert(name, Arc::new(profile)) {
            Some(twin) => Err(Error::invalid(format!("two profiles are named {:?}; rename one", twin.name))),
            None => Ok(()),
        }
    }

    /// The profile that a session runs with, if this runtime has it. Authority only narrows on the way down.
    pub(super) fn profile_for(&self, name: &str, lineage: &Lineage) -> Option<Arc<Profile>> {
        let listed = self.profiles.get(&listed_as(name, lineage)).filter(|_| !lineage.is(Relation::Other))?;
        if lineage.ancestors.is_empty() {
            return Some(Arc::clone(listed));
        }
        let mut profile = Profile::clone(listed);
        if lineage.is(Relation::Bounded) {
            (profile.companions, profile.budget) = (Vec::new(), Budget::new());
            profile.tools.retain(|offered| !(offered.is_builtin && offered.spec.name() == tool_names::ASK_SPECIALIST));
        }
        for ancestor in &lineage.ancestors {
            let above = self.profiles.get(&ancestor.profile).cloned();
            let is_lacking = |name: &str| above.as_ref().is_some_and(|above| above.offered(name).is_none());
            profile.tools.retain(|own| {
                !(own.is_builtin && tool_names::POWERS.contains(&own.spec.name()) && is_lacking(own.spec.name()))
            });
            profile.limits.depth = above.iter().map(|above| above.limits.depth).fold(profile.limits.depth, usize::min);
            if !above.as_ref().is_some_and(|above| Arc::ptr_eq(above, listed) && above.policies.is_empty()) {
                profile.policies.push(Arc::new(Inherited {
                    ancestor: ancestor.clone(),
                    above,
                    own: Arc::clone(listed),
                }));
            }
        }
        profile.relist();
        Some(Arc::new(profile))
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

pub(super) fn check_specialists(parent: &Profile, profiles: &[Profile]) -> Result<()> {
    for (name, _) in &parent.specialists {
        let fault = match profiles.iter().find(|profile| *profile.name == *name) {
            None => "this runtime has no profile of that name".to_owned(),
            Some(own) => match own
                .tools
                .iter()
                .map(|offered| &offered.spec.definition)
                .find(|tool| parent.offered(&tool.name).is_none())
            {
                Some(tool) => {
                    format!("it has the tool {}, and a child may have only tools that its parent has", tool.name)
                }
                None => continue,
            },
        };
        return Err(Error::invalid(format!("profile {:?} cannot have the specialist {name:?}: {fault}", parent.name)));
    }
    Ok(())
}

/// Judges a call as if a session further up had made it. It never approves, so it can only narrow.
struct Inherited {
    ancestor: Ancestor,
    above: Option<Arc<Profile>>,
    own: Arc<Profile>,
}

#[async_trait]
impl Policy for Inherited {
    async fn check(&self, call: &ToolCall) -> Ruling {
        let Ancestor { key, profile } = &self.ancestor;
        let Some(above) = &self.above else {
            return Ruling::Deny(format!("this worker lacks the profile {profile:?} of {key}, whose policies apply"));
        };
        let (theirs, own) = (above.offered(call.name()), self.own.offered(call.name()));
        match (theirs, self.own.role.is_some()) {
            (None, true) => return Ruling::Allow,
            (None, false) if !own.is_some_and(|own| own.is_builtin) => {
                return Ruling::Deny(format!("{key}, which you work for, does not have this tool"));
            }
            _ => {}
        }
        let mut call = call.clone();
        let scope = Arc::make_mut(&mut call.scope);
        (scope.session.key, scope.profile) = (key.clone(), Arc::clone(&above.name));
        let mut strictest = Ruling::Allow;
        for policy in &above.policies {
            strictest = strictest.stricter(policy.check(&call).await);
        }
        match strictest {
            Ruling::Allow if theirs.is_some_and(|theirs| theirs.spec.needs_approval) => {
                Ruling::Ask("this tool needs approval".to_owned())
            }
            Ruling::Approve => Ruling::Allow,
            ruling => ruling,
        }
    }
}
