//! The files that an agent may use only after a person has agreed: those that hold credentials, and those whose content
//! is later run or obeyed. The paths here are [folded](super::protection::fold).

use std::{path::Path, sync::LazyLock};

use globset::{Glob, GlobSet};
use regex::bytes::Regex;

const SECRET: &[&str] = &[
    ".env",
    ".env.*",
    "*.env",
    ".envrc",
    ".dev.vars",
    ".ssh",
    ".ssh/**",
    ".gnupg",
    ".gnupg/**",
    ".aws",
    ".aws/**",
    ".azure/**",
    ".kube/config",
    "kubeconfig",
    ".docker/config.json",
    ".config/gcloud/**",
    ".config/gh/hosts.yml",
    ".git/config",
    ".git/**/config",
    ".gitconfig",
    ".git-credentials",
    ".netrc",
    "_netrc",
    ".npmrc",
    ".pypirc",
    ".pgpass",
    ".my.cnf",
    ".htpasswd",
    ".vault-token",
    ".cargo/credentials*",
    "{.,}credentials.{json,toml,yml,yaml}",
    "{.,}secrets.{json,toml,yml,yaml}",
    "*.{tfvars,tfstate,tfstate.backup}",
    "id_{rsa,dsa,ecdsa,ed25519}*",
    "*.{key,p12,pfx,ppk,jks,keystore}",
    ".{bash,zsh,psql,mysql}_history",
];
/// What only looks like those.
const PUBLIC: &[&str] = &["*.{example,sample,template,dist,pub}", "{example,sample,template}.env"];
const OBEYED: &[&str] = &[
    ".git",
    ".git/**",
    ".gitconfig",
    ".gitmodules",
    ".githooks/**",
    ".husky/**",
    ".pre-commit-config.yaml",
    "lefthook.yml",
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
pub(super) const LINKED: [&str; 5] = ["AGENTS.md", ".agents", ".agents/skills", ".git", ".git/hooks"];

fn at_any_depth(patterns: &[&str]) -> GlobSet {
    let build = |pattern| {
        globset::GlobBuilder::new(&format!("**/{pattern}")).literal_separator(true).empty_alternates(true).build()
    };
    GlobSet::new(patterns.iter().filter_map(|pattern| build(pattern).ok()).collect::<Vec<Glob>>()).unwrap_or_default()
}

pub(super) fn is_secret(path: &Path) -> bool {
    static SETS: LazyLock<[GlobSet; 2]> = LazyLock::new(|| [SECRET, PUBLIC].map(at_any_depth));
    SETS[0].is_match(path) && !SETS[1].is_match(path)
}

pub(super) fn is_obeyed(path: &Path) -> bool {
    static SET: LazyLock<GlobSet> = LazyLock::new(|| at_any_depth(OBEYED));
    SET.is_match(path)
}

/// In PEM, also inside a JSON string. Code that merely names the header has no line break after it.
pub(crate) fn holds_a_private_key(text: &[u8]) -> bool {
    static HEADER: LazyLock<Option<Regex>> =
        LazyLock::new(|| Regex::new(r"-----BEGIN [A-Z0-9 ]*PRIVATE KEY( BLOCK)?-----(\r?\n|\\n\w)").ok());
    memchr::memmem::find(text, b"PRIVATE KEY").is_some() && HEADER.as_ref().is_none_or(|header| header.is_match(text))
}

#[cfg(test)]
mod tests {
    #[test]
    fn every_pattern_is_valid() {
        for patterns in [super::SECRET, super::PUBLIC, super::OBEYED] {
            assert_eq!(super::at_any_depth(patterns).len(), patterns.len());
        }
    }
}
