//! What a profile becomes inside a team: the sessions above judge its calls, and a model cannot widen its authority.

use std::sync::Arc;

use async_trait::async_trait;

use super::{Profiles, listed_as};
use crate::plugin::tool::ToolCall;
use crate::plugin::{Policy, Profile, Ruling};
use crate::record::{Ancestor, Budget, Lineage, Relation, tool_names};

/// The profile that a session runs with, if it is among these.
pub(super) fn profile_in(profiles: &Profiles, name: &str, lineage: &Lineage) -> Option<Arc<Profile>> {
    let listed = profiles.get(&listed_as(name, lineage)).filter(|_| !lineage.is(Relation::Other))?;
    if lineage.ancestors.is_empty() {
        return Some(Arc::clone(listed));
    }
    let mut profile = Profile::clone(listed);
    if lineage.is(Relation::Bounded) {
        (profile.companions, profile.budget) = (Vec::new(), Budget::new());
        profile.tools.retain(|offered| !(offered.is_builtin && offered.spec.name() == tool_names::ASK_SPECIALIST));
    }
    for (depth, ancestor) in lineage.ancestors.iter().enumerate() {
        let above = profiles.get(&ancestor.profile).cloned();
        let is_lacking = |name: &str| above.as_ref().is_some_and(|above| above.offered(name).is_none());
        profile.tools.retain(|own| {
            !(own.is_builtin && tool_names::POWERS.contains(&own.spec.name()) && is_lacking(own.spec.name()))
        });
        for budget in above.iter().flat_map(|above| &above.tenant_budgets) {
            if !profile.tenant_budgets.contains(budget) {
                profile.tenant_budgets.push(*budget);
            }
        }
        profile.limits.depth = above.iter().map(|above| above.limits.depth).fold(profile.limits.depth, usize::min);
        if !above.as_ref().is_some_and(|above| Arc::ptr_eq(above, listed) && above.policies.is_empty()) {
            let is_granted = is_declared(profiles, &lineage.ancestors[depth..], name);
            let (ancestor, own) = (ancestor.clone(), Arc::clone(listed));
            profile.policies.push(Arc::new(Inherited { ancestor, above, own, is_granted }));
        }
    }
    profile.relist();
    Some(Arc::new(profile))
}

/// Whether the host has declared each change of profile on the way down from the first of these sessions.
fn is_declared(profiles: &Profiles, ancestors: &[Ancestor], own: &str) -> bool {
    let names = || ancestors.iter().map(|ancestor| ancestor.profile.as_str());
    names().zip(names().skip(1).chain([own])).all(|(parent, child)| {
        parent == child || profiles.get(parent).is_some_and(|parent| parent.has_specialist(child))
    })
}

/// Judges a call as if a session further up had made it. It never approves, so it can only narrow.
struct Inherited {
    ancestor: Ancestor,
    above: Option<Arc<Profile>>,
    own: Arc<Profile>,
    /// Whether it may use the tools that the one above lacks.
    is_granted: bool,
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
            (None, false) if !self.is_granted && !own.is_some_and(|own| own.is_builtin) => {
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
