//! Telling from a command's output whether the sandbox got in its way.

use std::{path::Path, process::ExitStatus};

use super::{
    REMEDY,
    layout::{Layout, is_inside},
    system,
};
use crate::confine::real;

/// What programs print when they reach no server, in lower case.
const NO_NETWORK: &[&str] = &[
    "connection refused",
    "could not connect",
    "could not resolve",
    "couldn't connect",
    "couldn't resolve",
    "dns error",
    "eai_again",
    "econnrefused",
    "enetunreach",
    "enotfound",
    "failed to connect",
    "name or service not known",
    "name resolution",
    "network is unreachable",
    "unable to resolve",
    "unknownhostexception",
];
const NETWORK_PROGRAMS: &[&str] = &["curl", "nc", "ping", "scp", "ssh", "wget"];
const MISSING: &[&str] = &["no such file", "not found", "nonexistent", "can't cd"];
const WAY_OUT: &str =
    "If the task needs that, run the command again with outside_sandbox set to true, which a person must approve.";

pub(super) fn find(layout: &Layout, script: &str, output: &str, status: ExitStatus) -> Option<String> {
    if !status.success() && ["[stderr]\nbwrap: ", "[stderr]\nnsenter: "].iter().any(|start| output.starts_with(start)) {
        return Some(format!("Not run: the sandbox could not be set up. {REMEDY} Tell the user."));
    }
    // A command that succeeds may only be showing text that quotes an error. A pipe hides a failure, though.
    let is_all_errors = !status.success() || script.contains("2>&1");
    let output = if is_all_errors { output } else { output.rsplit_once("[stderr]\n")?.1 };
    let (lower, root) = (output.to_lowercase(), &layout.workspace.root);
    // `FileNotFoundError` has `enotfound` in it.
    let starts_a_word = |(at, _): (usize, &str)| !lower[..at].ends_with(|letter: char| letter.is_ascii_alphabetic());
    let has = |phrases: &[&str]| phrases.iter().any(|phrase| lower.match_indices(phrase).any(starts_a_word));
    let lines_with = |phrases: &'static [&'static str]| {
        output.lines().filter(move |line| phrases.iter().any(|phrase| line.to_lowercase().contains(phrase)))
    };
    let is_silent_client =
        !status.success() && output.is_empty() && words(script).any(|word| NETWORK_PROGRAMS.contains(&word));
    let hidden = |line: &str| {
        let is_named =
            |path: &&std::path::PathBuf| path.file_name().is_some_and(|name| line.contains(&*name.to_string_lossy()));
        layout
            .guards
            .hidden
            .iter()
            .find(is_named)
            .map(|path| path.strip_prefix(root).unwrap_or(path).display().to_string())
    };
    let is_unseen = |word: &&str| {
        let path = real(&root.join(word));
        let is_private = path.parent() == Some(Path::new("/tmp"));
        (word.starts_with('/') || word.starts_with("../"))
            && !(is_inside(&path, &layout.writable)
                || is_inside(&path, &layout.readable)
                || system::is_mounted(&path)
                || is_private)
    };

    if has(&["unable to unlink"]) && has(&["read-only file system", "resource busy"]) {
        let stale =
            "The sandbox kept Git from replacing a guarded file, which is now out of date. Do NOT commit that file.";
        return Some(format!("{stale} {WAY_OUT}"));
    }
    let cause = if has(&["read-only file system", "resource busy"]) {
        "lets commands change only the workspace and /tmp, and there not Git's hooks and settings, files of credentials \
         or agents' instructions, nor rename their folders"
            .into()
    } else if has(&["permission denied"])
        && let Some(name) = lines_with(&["permission denied"]).take(100).find_map(hidden)
    {
        format!("hides `{name}`, which is protected or may hold credentials")
    } else if !layout.sandbox.has_network && (has(NO_NETWORK) || is_silent_client) {
        "has no network, and its localhost reaches only your own background commands".into()
    } else if !layout.sandbox.has_unix_sockets && has(&["operation not permitted"]) {
        "allows no Unix sockets, and nothing that needs root".into()
    } else if !status.success()
        && let Some(path) = lines_with(MISSING).take(100).flat_map(words).find(is_unseen)
    {
        format!("shows only the workspace and installed programs, and so not `{path}`")
    } else if !status.success()
        && has(&["not a git repository"])
        && root.ancestors().any(|above| above.join(".git").exists())
    {
        "shows only the workspace, and its Git repository lies outside".into()
    } else {
        return None;
    };
    Some(format!("The sandbox may be the cause: it {cause}. {WAY_OUT}"))
}

fn words(text: &str) -> impl Iterator<Item = &str> {
    text.split(|letter: char| letter.is_whitespace() || "'\"`:;,()|&<>‘’".contains(letter))
}
