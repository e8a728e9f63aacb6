//! Telling by its name what kind of work a tool of the source does.

/// The tools by which an agent reads and keeps its own state. `run_action` is among them, since the calls that it
/// makes are on the timeline one by one.
const NAMES: &str = "compact_context find_actions find_memory forget read_activity read_history read_result \
                     read_state read_status recover remember run_action search_history write_plan write_scratch \
                     write_task";

pub(crate) fn is_own(tool: &str) -> bool {
    NAMES.split(' ').any(|name| name == tool)
}

/// Whether a tool's name says that it changes a file's text.
pub(crate) fn is_editor(tool: &str) -> bool {
    let has = |words: &[&str]| tool.split(['_', '-']).any(|word| words.contains(&word));
    has(&["edit", "patch"]) || has(&["append", "create", "replace", "write"]) && has(&["file", "text"])
}
