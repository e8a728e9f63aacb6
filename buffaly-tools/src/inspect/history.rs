//! Git's status of a target, and the latest commits that touch it.

use std::{ffi::OsStr, path::Path};

use buffaly_core::tool::ToolError;

use super::{
    confined,
    git::{Failure, Git, Output},
};
use crate::{
    Workspace,
    confine::{Place, Scope},
    files::note,
    line::one_line,
};

const MOST_CHANGES: usize = 30;
const LONGEST_LINE: usize = 200;
/// Looking into a submodule's files would run git under that repository's configuration.
const STATUS: &str =
    "status --porcelain -z --branch --no-ahead-behind --no-renames --untracked-files=normal --ignore-submodules=dirty";
const LOG: &str =
    "log --max-count=5 --no-color --encoding=UTF-8 --format=%h%x20%cI%x20%an:%x20%s --ignore-missing HEAD";

pub(super) async fn report(workspace: &Workspace, target: String) -> Result<String, ToolError> {
    let (target, folder) = confined(workspace, move |scope| {
        let target = scope.locate(&target)?;
        Ok((target.clone(), nearest_folder(scope, target)))
    })
    .await?;
    // Starting beside the target finds its own repository, where a workspace holds several.
    let mut git = Git::new(workspace.root.join(folder.path()), workspace);
    let path = Path::new(".").join(target.path().strip_prefix(folder.path())?);
    let scoped = |command: &'static str| {
        command.split(' ').chain(["--"]).map(OsStr::new).chain([path.as_os_str()]).collect::<Vec<_>>()
    };

    let position = git.run(["rev-parse", "--is-inside-work-tree", "--show-prefix"]).await?;
    let position = String::from_utf8_lossy(&position.bytes);
    let prefix = position.strip_prefix("true\n").and_then(|rest| rest.strip_suffix('\n'));
    let prefix = prefix.ok_or(Failure::NoRepository)?.to_owned();
    git.disable_filters().await?;

    let (status, log) = tokio::join!(git.run(scoped(STATUS)), git.run(scoped(LOG)));
    let mut report = format!("Git status of `{}`", one_line(&target.to_string(), LONGEST_LINE));
    report += &match status {
        Ok(status) => confined(workspace, move |scope| Ok(changes(scope, &folder, &prefix, &status))).await?,
        Err(failure) => format!(" is unknown: {failure}\n"),
    };
    report += &match log {
        Ok(log) => commits(&log),
        Err(failure) => format!("Its commits are unknown: {failure}"),
    };
    Ok(report)
}

/// The target, or else the closest folder above it that exists. A deleted target still has a history.
fn nearest_folder(scope: &Scope, mut place: Place) -> Place {
    while scope.open_folder(&place).is_err()
        && let Some((parent, _)) = place.split()
    {
        place = parent;
    }
    place
}

/// Git names paths from its repository's top, where `prefix` leads to `folder`. They are shown from the workspace.
fn changes(scope: &Scope, folder: &Place, prefix: &str, status: &Output) -> String {
    let text = String::from_utf8_lossy(&status.bytes);
    let mut entries = text.split_inclusive('\0').filter_map(|entry| entry.strip_suffix('\0')?.split_at_checked(3));
    let mut output = format!(" (branch: {}):\n", one_line(entries.next().unwrap_or_default().1, LONGEST_LINE));
    let mut visible = entries.filter_map(|(state, path)| {
        // An untracked folder above the target stands for all that it holds.
        let place = folder.child(path.strip_prefix(prefix).unwrap_or_default());
        let slash = if path.ends_with('/') { "/" } else { "" };
        let hidden = scope.is_protected(&place, scope.metadata(&place).ok().as_ref());
        (!hidden).then(|| one_line(&format!("{state}{place}{slash}"), LONGEST_LINE) + "\n")
    });
    let shown: String = visible.by_ref().take(MOST_CHANGES).collect();
    output += if shown.is_empty() && !status.is_cut { "No changes.\n" } else { &shown };
    match visible.count() {
        more if status.is_cut => note(&mut output, format!("Changes left out: more than {more}.")),
        0 => {}
        more => note(&mut output, format!("Changes left out: {more}.")),
    }
    output
}

fn commits(log: &Output) -> String {
    let lines: String =
        String::from_utf8_lossy(&log.bytes).lines().map(|line| one_line(line, LONGEST_LINE) + "\n").collect();
    if lines.is_empty() { "No commit touches it.".into() } else { format!("Latest commits that touch it:\n{lines}") }
}
