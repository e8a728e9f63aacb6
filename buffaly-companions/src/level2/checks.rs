//! Where each check stands, and what may have been edited since.

use buffaly_core::{Seq, tool::Effect};

use super::{
    commands::{is_named_like_check, looks_like_check},
    history::Call,
};

/// The recent calls that ran, as checks and possible edits.
pub(super) struct Checks<'a> {
    runs: Vec<&'a Call>,
    last_edit: Option<&'a Call>,
}

impl<'a> Checks<'a> {
    /// `declared` has the commands that tasks and the Plan name as checks.
    pub(super) fn new(calls: &'a [Call], declared: &[&str]) -> Self {
        let is_check = |call: &&Call| match &call.command {
            Some(command) => declared.contains(&command.as_str()) || looks_like_check(command),
            None => is_named_like_check(&call.tool),
        };
        let (runs, others): (Vec<_>, Vec<_>) = calls.iter().filter(|call| call.started.is_some()).partition(is_check);
        let edits = others.into_iter().filter(|call| !matches!(call.started, Some((_, Effect::ReadOnly))));
        Self { runs, last_edit: edits.max_by_key(|call| end(call)) }
    }

    pub(super) fn last(&self) -> Option<&'a Call> {
        self.runs.last().copied()
    }

    pub(super) fn has(&self, call: &Call) -> bool {
        self.runs.iter().any(|run| run.id == call.id)
    }

    pub(super) fn last_run_of(&self, command: &str) -> Option<&'a Call> {
        self.runs.iter().rev().copied().find(|run| run.command.as_deref() == Some(command))
    }

    /// The last possible edit, if it ran beside or after a check.
    pub(super) fn edit_after(&self, run: &Call) -> Option<&'a Call> {
        self.last_edit.filter(|edit| run.started.is_some_and(|(start, _)| start < end(edit)))
    }

    /// Checks before the last that failed and were not run again, latest first.
    /// A linter that passes must not hide tests that fail.
    pub(super) fn earlier_failures(&self) -> impl Iterator<Item = &'a Call> {
        let mut seen = std::collections::HashSet::new();
        let latest = self.runs.iter().rev().copied().filter(move |run| seen.insert((&run.tool, &run.command)));
        latest.skip(1).filter(|run| !run.has_succeeded())
    }
}

fn end(call: &Call) -> Seq {
    call.finished.map_or(Seq(u64::MAX), |(end, _)| end)
}
