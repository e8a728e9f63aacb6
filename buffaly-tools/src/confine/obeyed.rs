//! The files whose content is later run or obeyed. The names here are [folded](super::protection::fold).

use std::{
    path::{Path, PathBuf},
    sync::LazyLock,
};

use globset::{GlobBuilder, GlobSet};

const OBEYED: &[&str] = &[
    ".git",
    ".git/**",
    ".gitconfig",
    ".gitmodules",
    ".githooks/**",
    ".husky/**",
    ".pre-commit-config.yaml",
    "{.,}lefthook{,-local}.{json,toml,yaml,yml}",
    ".lefthook/**",
    "agents.md",
    "claude.md",
    "skill.md",
    ".agents/**",
    ".claude/**",
    "{.,}mcp.json",
    "*mcp_config.json",
    "claude_desktop_config.json",
];
/// The obeyed files of a workspace's top folder that are often links to files of other names.
const LINKED: [&str; 5] = ["AGENTS.md", ".agents", ".agents/skills", ".git", ".git/hooks"];

static NAMES: LazyLock<GlobSet> = LazyLock::new(|| {
    let build = |name| GlobBuilder::new(&format!("**/{name}")).literal_separator(true).empty_alternates(true).build();
    GlobSet::new(OBEYED.iter().filter_map(|name| build(name).ok())).unwrap_or_default()
});

pub(crate) fn has_such_a_name(path: &Path) -> bool {
    NAMES.is_match(path)
}

/// The paths that lead to obeyed files of any name: the usual links, and the hooks and includes of Git's settings.
pub(crate) fn paths(root: &Path) -> Vec<PathBuf> {
    LINKED.iter().map(|name| root.join(name)).chain(named_by_git(root)).collect()
}

pub(crate) fn named_by_git(root: &Path) -> Vec<PathBuf> {
    let settings = crate::guards::read_small(&root.join(".git/config")).unwrap_or_default();
    let named = settings.lines().filter_map(|line| line.split_once('=')).filter_map(|(key, value)| {
        let value = value.trim().trim_matches('"');
        match key.trim().to_ascii_lowercase().as_str() {
            _ if value.is_empty() => None,
            "hookspath" => Some(root.join(value)),
            "path" => Some(root.join(".git").join(value)),
            _ => None,
        }
    });
    named.collect()
}

#[cfg(test)]
mod tests {
    #[test]
    fn every_pattern_is_valid() {
        assert_eq!(super::NAMES.len(), super::OBEYED.len());
    }
}
