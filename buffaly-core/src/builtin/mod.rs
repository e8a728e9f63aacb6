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

use std::sync::{Arc, LazyLock};

use lean::Lean;
pub(crate) use sender::with_senders_tools;
pub(crate) use task::how_to_close;
pub(crate) use unlisted::cued_by;

use crate::base::Result;
use crate::plugin::tool::{FnTool, Tool};
use crate::plugin::{Builtin, Offered, Profile};
use crate::record::{ASK_SPECIALIST, FIND_ACTIONS, PLANNING, RUN_ACTION, tool_names};

/// Listing this many built-in tools costs no more than listing that pair.
const FEW: usize = 3;

/// Their schemas are made once, since a customized profile is completed before each turn.
static GROUPS: LazyLock<Vec<(Builtin, Offered)>> = LazyLock::new(|| {
    let tools = [
        (Builtin::Plan, plan::write_plan()),
        (Builtin::Scratch, layers::write_scratch()),
        (Builtin::Tasks, task::write_task()),
        (Builtin::Files, layers::write_drawer()),
        (Builtin::Artifacts, layers::save_artifact()),
        (Builtin::Delegation, team::delegate()),
        (Builtin::Sleep, sleep::sleep()),
    ];
    let recovery = recovery::tools().into_iter().map(|tool| (Builtin::Recovery, tool));
    tools.into_iter().chain(recovery).map(|(group, tool)| (group, offer(tool))).collect()
});
static READ_STATE: LazyLock<Offered> = LazyLock::new(|| offer(layers::read_state()));
static READ_RESULT: LazyLock<Offered> = LazyLock::new(|| offer(results::read_result()));
static FINDERS: LazyLock<[Offered; 2]> =
    LazyLock::new(|| [unlisted::find_actions(), unlisted::run_action()].map(offer));

fn offer(tool: FnTool) -> Offered {
    let tool = Lean(tool);
    Offered { spec: Arc::new(tool.spec()), tool: Arc::new(tool), is_builtin: true, is_listed: true }
}

/// Adds the built-in tools to a profile, and checks the whole.
pub(crate) fn complete(profile: Profile) -> Result<Profile> {
    let mut profile = add_to(profile);
    // A host that gathers its tools from a hash map must not start a new epoch at every restart.
    profile.tools.sort_by(|a, b| a.spec.name().cmp(b.spec.name()));
    profile.relist();
    profile.check().map(|()| profile)
}

fn add_to(mut profile: Profile) -> Profile {
    let mut tools: Vec<_> =
        GROUPS.iter().filter(|(group, _)| profile.has(*group)).map(|(_, tool)| tool.clone()).collect();
    let mut instructions = vec![profile.instructions.trim_end().to_owned()];
    if tools.iter().any(|tool| tool_names::is_writer(tool.spec.name())) {
        tools.push(READ_STATE.clone());
        instructions.push(include_str!("state.md").trim_end().to_owned());
    }
    if profile.has(Builtin::Practice) {
        instructions.push(include_str!("practice.md").trim_end().to_owned());
    }
    tools.extend((!profile.specialists.is_empty()).then(|| offer(team::ask_specialist(&profile.specialists))));
    if profile.has(Builtin::Results) && !(tools.is_empty() && profile.tools.is_empty()) {
        tools.push(READ_RESULT.clone());
    }
    tools.retain(|tool| profile.offered(tool.spec.name()).is_none());

    let hides_builtins = tools.len() > FEW || profile.offered(RUN_ACTION).is_some();
    if hides_builtins || profile.tools.iter().any(|offered| !offered.is_listed) {
        tools.extend(FINDERS.iter().filter(|tool| profile.offered(tool.spec.name()).is_none()).cloned());
    }
    let own = profile.tools.len();
    profile.tools.extend(tools);
    // "Plan first" binds only an agent whose requests list a tool to obey it with.
    let planning = PLANNING.into_iter().find(|name| profile.offered(name).is_some());
    for offered in &mut profile.tools[own..] {
        let name = offered.spec.name();
        offered.is_listed =
            !hides_builtins || planning == Some(name) || [FIND_ACTIONS, RUN_ACTION, ASK_SPECIALIST].contains(&name);
    }
    if instructions.len() > 1 {
        profile.instructions = instructions.join("\n\n").trim_start().into();
    }
    profile
}
