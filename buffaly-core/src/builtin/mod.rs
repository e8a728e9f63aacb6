//! The tools and instructions that the runtime itself gives to agents.

mod layers;
mod lean;
mod plan;
mod recovery;
mod results;
mod sleep;
mod task;
mod team;
mod unlisted;

use lean::Lean;
pub(crate) use task::how_to_close;
pub(crate) use unlisted::{cued_by, how_to_call};

use crate::{Profile, tool::Tool};

/// A group of built-in tools, with its instructions. A profile has them all, unless it
/// [leaves some out](Profile::without). A profile's own tool replaces a built-in of the same name.
///
/// Requests list few of these tools. The others are [discoverable](Profile::discoverable).
#[derive(Clone, Copy, Debug, PartialEq, Eq, serde::Serialize, serde::Deserialize)]
#[serde(rename_all = "kebab-case")]
#[non_exhaustive]
pub enum Builtin {
    /// `read_result`, which pages through a large result. A profile with no other tool lacks it.
    Results,
    /// `write_plan` and `read_state`.
    Plan,
    /// `write_scratch` and `read_state`.
    Scratch,
    /// `write_task` and `read_state`.
    Tasks,
    /// `write_drawer` and `read_state`.
    Files,
    /// `save_artifact` and `read_state`.
    Artifacts,
    /// `recover`, `read_status` and `compact_context`.
    Recovery,
    /// `delegate`, which hands bounded work to a child.
    Delegation,
    /// `sleep`.
    Sleep,
    /// No tools: instructions on how to carry out long work and report on it.
    Practice,
}

impl Builtin {
    /// Every group.
    pub const ALL: &[Self] = &[
        Self::Results,
        Self::Plan,
        Self::Scratch,
        Self::Tasks,
        Self::Files,
        Self::Artifacts,
        Self::Recovery,
        Self::Delegation,
        Self::Sleep,
        Self::Practice,
    ];
}

/// The tools whose use answers "plan first".
pub(crate) const PLANNING: [&str; 2] = ["write_plan", "write_scratch"];

/// The tools through which a model reaches unlisted ones. `buffaly-actions` has a pair that reaches further.
pub(crate) const FIND_ACTIONS: &str = "find_actions";
pub(crate) const RUN_ACTION: &str = "run_action";
/// Listing this many built-in tools costs no more than listing that pair.
const FEW: usize = 3;

pub(crate) const ASK_SPECIALIST: &str = "ask_specialist";
/// The built-in tools that do more than keep the session's own state, and that a child has only if its parent does.
pub(crate) const POWERS: [&str; 2] = ["delegate", "sleep"];
/// The tools whose result is a child's answer.
pub(crate) const TEAM: [&str; 2] = ["delegate", ASK_SPECIALIST];
/// The tools of `buffaly-semdb`, whose results quote timelines.
pub(crate) const HISTORY: [&str; 3] = ["search_history", "read_history", "read_activity"];

/// Whether a tool writes a layer.
pub(crate) fn is_writer(tool: &str) -> bool {
    PLANNING.contains(&tool) || ["write_task", "write_drawer", "save_artifact"].contains(&tool)
}

/// Whether a tool only keeps or reads the agent's own notes, so that its success proves nothing.
pub(crate) fn is_bookkeeping(tool: &str) -> bool {
    is_writer(tool)
        || ["read_state", "read_result", "recover", "read_status", "compact_context", "sleep", FIND_ACTIONS]
            .contains(&tool)
}

pub(crate) fn add_to(mut profile: Profile) -> Profile {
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
