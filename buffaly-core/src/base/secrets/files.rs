//! Tells files of credentials from other files.

use std::{path::Path, sync::LazyLock};

use globset::{GlobBuilder, GlobSet};

const SECRET: &[&str] = &[
    ".env",
    ".env[._~-]*",
    ".env/*",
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
    ".kube/*",
    "kubeconfig",
    ".docker/config.json",
    ".config/gcloud/**",
    ".config/gh/hosts.yml",
    ".git/**/config{,.worktree}",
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
    "{.,}{credentials,secret,secrets}{,.*}.{env,ini,json,properties,toml,yml,yaml}",
    "{credentials,secrets}/*.{env,ini,json,properties,toml,txt,yml,yaml}",
    ".{credentials,secret,secrets}",
    ".{credentials,secrets}/**",
    "credentials",
    "client_secret*.json",
    "{.,}mcp.json",
    ".{dockercfg,s3cfg,terraformrc,yarnrc.yml}",
    "*.{tfvars,tfvars.json,tfstate,tfstate.backup}",
    "id_{rsa,dsa,ecdsa,ed25519}*",
    "*.{key,p12,pfx,ppk,jks,keystore}",
    ".{bash,zsh,psql,mysql}_history",
];
/// What only looks like those.
const PUBLIC: &[&str] = &[
    "*[._-]{example,sample,template,dist}",
    "*.{example,sample,template}.*",
    "*.pub",
    "{example,sample,template}.env",
];
/// How far after a key's header its Base64 may begin, and how much of that shows it to be a key.
const KEY_DISTANCE: usize = 200;
const KEY_RUN: usize = 48;

fn at_any_depth(patterns: &[&str]) -> GlobSet {
    let build = |pattern| {
        let pattern = format!("**/{pattern}");
        GlobBuilder::new(&pattern).literal_separator(true).empty_alternates(true).case_insensitive(true).build().ok()
    };
    GlobSet::new(patterns.iter().filter_map(build)).unwrap_or_default()
}

/// Whether a file of this name usually holds credentials, as `.env` and `.aws/credentials` do.
pub fn is_credential_file(path: &Path) -> bool {
    static SETS: LazyLock<[GlobSet; 2]> = LazyLock::new(|| [SECRET, PUBLIC].map(at_any_depth));
    SETS[0].is_match(path) && !SETS[1].is_match(path)
}

/// Whether text has a private key in PEM, also inside a string of some language. Code that only names the header has none.
pub fn holds_a_private_key(text: &[u8]) -> bool {
    memchr::memmem::find_iter(text, b"PRIVATE KEY").any(|at| {
        let (before, after) = (&text[at.saturating_sub(40)..at], &text[at + "PRIVATE KEY".len()..]);
        let body = after.strip_prefix(b" BLOCK").unwrap_or(after).strip_prefix(b"-----");
        body.filter(|_| memchr::memmem::find(before, b"-----BEGIN ").is_some()).is_some_and(|body| {
            let near = &body[..body.len().min(KEY_DISTANCE)];
            let mut runs = near.split(|byte| !byte.is_ascii_alphanumeric() && !b"+/\\".contains(byte));
            matches!(body, [b'\r' | b'\n', ..]) || runs.any(|run| run.len() >= KEY_RUN)
        })
    })
}

#[cfg(test)]
mod tests {
    #[test]
    fn every_pattern_is_valid() {
        for patterns in [super::SECRET, super::PUBLIC] {
            assert_eq!(super::at_any_depth(patterns).len(), patterns.len());
        }
    }
}
