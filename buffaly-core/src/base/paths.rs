//! The files that a call is about.

use serde_json::Value;

const HEADERS: [&str; 7] =
    ["*** Add File:", "*** Update File:", "*** Delete File:", "*** Move to:", "+++ ", "--- a/", "rename to "];

/// The files that a call's arguments name: its `path`, or those in the headers of its `patch`.
///
/// It is for describing a call. Only the tool knows what the call really touches, so base no permission on this.
pub fn named_paths(arguments: &Value) -> Vec<&str> {
    let patch = arguments["patch"].as_str().or(arguments["input"].as_str()).unwrap_or_default();
    let named = patch.lines().filter_map(|line| {
        let path = HEADERS.iter().find_map(|header| line.strip_prefix(header))?.split('\t').next()?.trim();
        Some(path.strip_prefix("b/").filter(|_| line.starts_with('+')).unwrap_or(path))
    });
    let mut paths: Vec<_> = arguments["path"].as_str().into_iter().chain(named).collect();
    paths.retain(|path| *path != "/dev/null");
    paths.dedup();
    paths
}
