//! The tools whose calls mean something to a session's state, by the names that entries hold.

/// The tools whose use answers "plan first".
pub(crate) const PLANNING: [&str; 2] = ["write_plan", "write_scratch"];

/// The tools through which a model reaches unlisted ones. `buffaly-actions` has a pair that reaches further.
pub(crate) const FIND_ACTIONS: &str = "find_actions";
pub(crate) const RUN_ACTION: &str = "run_action";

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
