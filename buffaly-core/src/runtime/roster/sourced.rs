//! Adding to a profile what its tool sources have at this moment.

use std::collections::HashSet;

use futures::future::try_join_all;

use crate::base::Result;
use crate::model::ToolDefinition;
use crate::plugin::tool::ToolsetRequest;
use crate::plugin::{Offered, Profile};
use crate::runtime::Providers;

/// The profile that it gives has no sources left to ask.
pub(super) async fn supply(mut profile: Profile, request: &ToolsetRequest, providers: &Providers) -> Result<Profile> {
    let sources = std::mem::take(&mut profile.tool_sources);
    if sources.is_empty() {
        return Ok(profile);
    }
    let mut taken: HashSet<_> = profile.tools.iter().map(|offered| offered.spec.name().to_owned()).collect();
    let mut unwanted = std::mem::take(&mut profile.not_found);
    let mut removed = Vec::new();
    for toolset in try_join_all(sources.iter().map(|source| source.toolset(request))).await? {
        profile.absences.extend(toolset.absence);
        let listed = toolset.listed.into_iter().map(Offered::new);
        let unlisted = toolset.unlisted.into_iter().map(|tool| Offered { is_listed: false, ..Offered::new(tool) });
        for offered in listed.chain(unlisted) {
            let name = offered.spec.name().to_owned();
            if unwanted.contains(&name) {
                removed.push(name);
            } else if let Err(error) = check(&offered, &profile, providers) {
                tracing::warn!(%error, "a source's tool is left out");
            } else if taken.insert(name) {
                profile.tools.push(offered);
            } else {
                tracing::warn!(tool = offered.spec.name(), "a source's tool is left out, since another has its name");
            }
        }
    }
    unwanted.retain(|name| !removed.contains(name) && profile.absence(name).is_none());
    Ok(Profile { not_found: unwanted, ..profile })
}

fn check(offered: &Offered, profile: &Profile, providers: &Providers) -> Result<()> {
    let definition = &offered.spec.definition;
    ToolDefinition::check_all([definition])?;
    let models = [&profile.model].into_iter().chain(&profile.fallbacks).filter(|_| offered.is_listed);
    // An unknown provider is the profile's fault, which is reported later.
    let mut known = models.filter_map(|model| providers.get(crate::model::split_model(model).ok()?.0).ok());
    known.try_for_each(|provider| provider.check_tool(definition))
}
