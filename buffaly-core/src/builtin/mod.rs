//! The tools and instructions that the runtime itself gives to agents.

mod layers;
mod lean;
mod plan;
mod recovery;
mod results;
mod sender;
mod sleep;
mod task;
pub(crate) mod team;
mod unlisted;

use lean::Lean;
pub(crate) use sender::with_senders_tools;
pub(crate) use task::how_to_close;
pub(crate) use unlisted::{cued_by, how_to_call};

use crate::base::{Error, Result};
use crate::plugin::tool::Tool;
use crate::plugin::{Builtin, Profile};
use crate::record::{ASK_SPECIALIST, FIND_ACTIONS, PLANNING, RUN_ACTION};

/// Listing this many built-in tools costs no more than listing that pair.
const FEW: usize = 3;

/// Adds the built-in tools to a profile, and checks the whole.
pub(crate) fn complete(profile: Profile) -> Result<Profile> {
    let mut profile = add_to(profile);
    // A host that gathers its tools from a hash map must not start a new epoch at every restart.
    profile.tools.sort_by(|a, b| a.spec.name().cmp(b.spec.name()));
    profile.relist();
    profile.check().map_err(|fault| Error::invalid(format!("profile {:?} cannot be used: {fault}", profile.name)))?;
    Ok(profile)
}

fn add_to(mut profile: Profile) -> Profile {
    let writers = [
        (Builtin::Plan, plan::write_plan()),
        (Builtin::Scratch, layers::write_scratch()),
        (Builtin::Tasks, task::write_task()),
        (Builtin::Files, layers::write_drawer()),
        (Builtin::Artifacts, layers::save_artifact()),
    ];
    let mut tools: Vec<_> =
        writers.into_iter().filter(|(group, _)| profile.has(*group)).map(|(_, tool)| tool).collect();
    let mut instructions = vec![profile.instructions.trim_end().to_owned()];
    if !tools.is_empty() {
        tools.push(layers::read_state());
        instructions.push(include_str!("state.md").trim_end().to_owned());
    }
    if profile.has(Builtin::Practice) {
        instructions.push(include_str!("practice.md").trim_end().to_owned());
    }
    if profile.has(Builtin::Recovery) {
        tools.extend(recovery::tools());
    }
    tools.extend(profile.has(Builtin::Delegation).then(team::delegate));
    tools.extend(profile.has(Builtin::Sleep).then(sleep::sleep));
    tools.extend((!profile.specialists.is_empty()).then(|| team::ask_specialist(&profile.specialists)));
    if profile.has(Builtin::Results) && !(tools.is_empty() && profile.tools.is_empty()) {
        tools.push(results::read_result());
    }
    tools.retain(|tool| profile.offered(tool.spec().name()).is_none());

    let hides_builtins = tools.len() > FEW || profile.offered(RUN_ACTION).is_some();
    if hides_builtins || profile.tools.iter().any(|offered| !offered.is_listed) {
        let finders = [unlisted::find_actions(), unlisted::run_action()];
        tools.extend(finders.into_iter().filter(|tool| profile.offered(tool.spec().name()).is_none()));
    }
    let own = profile.tools.len();
    profile = profile.tools(tools.into_iter().map(Lean));
    // "Plan first" binds only an agent whose requests list a tool to obey it with.
    let planning = PLANNING.into_iter().find(|name| profile.offered(name).is_some());
    for offered in &mut profile.tools[own..] {
        let name = offered.spec.name();
        offered.is_builtin = true;
        offered.is_listed =
            !hides_builtins || planning == Some(name) || [FIND_ACTIONS, RUN_ACTION, ASK_SPECIALIST].contains(&name);
    }
    if instructions.len() > 1 {
        profile.instructions = instructions.join("\n\n").trim_start().into();
    }
    profile
}
