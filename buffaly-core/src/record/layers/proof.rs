//! What counts as evidence, and when a task may close.

use std::collections::{BTreeMap, BTreeSet};

use serde::{Deserialize, Serialize};

use super::{ARTIFACTS, Contents, Criterion, Evidence, TaskChange, TaskDocument, TaskStatus};
use crate::base::{CallId, Error, Result};
use crate::record::entry::{Author, CallStatus, TaskWritten};
use crate::record::{Effect, tool_names};

/// What a session's calls have shown so far.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct Proof {
    /// The latest successful call of each tool.
    successes: BTreeMap<String, CallId>,
    /// The latest run of each command since the last possible edit.
    runs: Vec<Run>,
    /// Calls that may edit and have not ended. A command that starts beside one proves nothing.
    editing: Vec<CallId>,
    /// The checks of live tasks that the agent did not write. Any check of its own may be an edit in disguise.
    given_checks: BTreeSet<String>,
    /// The agent's own checks that have run since the last other call that may edit.
    own_runs: BTreeSet<String>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
struct Run {
    command: String,
    call: CallId,
    passed: bool,
}

/// A citation as written.
pub(crate) enum Cited {
    Evidence(Evidence),
    LatestCallOf(String),
}

impl Cited {
    pub(crate) fn parse(text: &str) -> Result<Self> {
        let is_hash = |hash: &str| (7..=64).contains(&hash.len()) && hash.bytes().all(|byte| byte.is_ascii_hexdigit());
        Ok(Self::Evidence(match text.split_once(':').map(|(kind, rest)| (kind.trim(), rest.trim())) {
            Some(("call", call)) => match call.parse() {
                Ok(call) => Evidence::Call(call),
                Err(_) => return Ok(Self::LatestCallOf(call.to_owned())),
            },
            Some(("artifact", name)) => Evidence::Artifact(name.trim_start_matches(ARTIFACTS).to_owned()),
            Some(("commit", hash)) if is_hash(hash) => Evidence::Commit(hash.to_owned()),
            None if !text.trim().contains(char::is_whitespace) => {
                return Ok(Self::LatestCallOf(text.trim().to_owned()));
            }
            _ => {
                let forms = "the name of a tool whose call succeeded, call:ID, artifact:NAME, or commit:HASH with at least 7 digits";
                return Err(Error::invalid(format!("{text:?} is not evidence; write {forms}")));
            }
        }))
    }
}

impl Contents {
    /// Comes before the task is updated.
    pub(super) fn note_checks(&mut self, written: &TaskWritten) {
        let known =
            self.task(written.task.id).and_then(|(_, live)| live.as_ref()).map_or(0, |task| task.criteria.len());
        let live: BTreeSet<_> =
            self.live_tasks().flat_map(|task| &task.criteria).filter_map(|one| one.check.clone()).collect();
        self.proof.given_checks.retain(|check| live.contains(check));
        self.proof.own_runs.retain(|check| live.contains(check));
        if written.by != Author::Agent {
            self.proof
                .given_checks
                .extend(written.task.criteria.iter().skip(known).filter_map(|new| new.check.clone()));
        }
    }

    /// Any call with effects may be an edit, unless it runs the check of a live task.
    pub(crate) fn call_started(&mut self, call: CallId, command: Option<&str>, effect: Effect) {
        let command = command.map(str::trim).filter(|command| command.len() <= TaskDocument::MAX_BYTES);
        let is_check = command.is_some()
            && self.live_tasks().flat_map(|task| &task.criteria).any(|criterion| criterion.check.as_deref() == command);
        if effect == Effect::ReadOnly && !is_check {
            return;
        }
        let Proof { runs, editing, given_checks, own_runs, .. } = &mut self.proof;
        let is_given = command.is_some_and(|command| given_checks.contains(command));
        editing.retain(|other| *other != call);
        // Among the agent's own checks only a first run counts as an edit, or two of them could never both hold.
        let is_repeated = command.is_some_and(|command| own_runs.contains(command));
        runs.retain(|run| {
            let is_spared = is_given || is_repeated && !given_checks.contains(&run.command);
            is_check && is_spared && Some(run.command.as_str()) != command
        });
        match command.filter(|_| is_check) {
            Some(check) if !is_given => _ = own_runs.insert(check.to_owned()),
            Some(_) => {}
            None => own_runs.clear(),
        }
        if let Some(command) = command.filter(|_| editing.is_empty()) {
            runs.push(Run { command: command.to_owned(), call, passed: false });
        }
        if !is_check {
            editing.push(call);
        }
    }

    pub(crate) fn call_finished(&mut self, call: CallId, tool: &str, status: CallStatus) {
        let Proof { successes, runs, editing, .. } = &mut self.proof;
        editing.retain(|other| *other != call);
        if status == CallStatus::Succeeded && !tool_names::is_bookkeeping(tool) {
            successes.insert(tool.to_owned(), call);
            runs.iter_mut().filter(|run| run.call == call).for_each(|run| run.passed = true);
        }
    }

    /// Applies a change to a task. Calls cited by id, and commits, have been looked up by now.
    pub(super) fn change_task(&self, mut task: TaskDocument, change: TaskChange) -> Result<TaskDocument> {
        let filled = |text: Option<String>| text.filter(|text| !text.trim().is_empty());
        task.title = filled(change.title).unwrap_or(task.title);
        task.scope = change.scope.unwrap_or(task.scope);
        task.decisions.extend(filled(change.decision));
        task.findings.extend(filled(change.finding));
        for new in change.criteria {
            let check = filled(new.check).map(|check| check.trim().to_owned());
            let text = filled(Some(new.text)).ok_or_else(|| Error::invalid("a criterion needs its text"))?;
            if !task.criteria.iter().any(|old| old.text == text && old.check == check) {
                task.criteria.push(Criterion { text, check, evidence: None, waiver: None });
            }
        }
        if task.title.is_empty() || task.criteria.is_empty() {
            return Err(Error::invalid("a new task needs a title and at least one done criterion"));
        }
        for citation in change.cite {
            let evidence = self.resolve(&citation.evidence)?;
            // The evidence of a checked criterion is its check's last run, whatever is cited.
            let criterion = criterion(&mut task, citation.criterion)?;
            criterion.evidence = Some(evidence).filter(|_| criterion.check.is_none());
        }
        task.reason =
            filled(change.reason).or(task.reason.filter(|_| change.status.is_none_or(|status| status == task.status)));
        task.status = change.status.unwrap_or(task.status);
        match task.status {
            TaskStatus::Closed => self.prove(&mut task)?,
            TaskStatus::Blocked | TaskStatus::Superseded if task.reason.is_none() => {
                return Err(Error::invalid("give the reason why the task is blocked or superseded"));
            }
            _ => {}
        }
        Ok(task)
    }

    fn resolve(&self, citation: &str) -> Result<Evidence> {
        match Cited::parse(citation)? {
            Cited::LatestCallOf(tool) => {
                self.proof.successes.get(&tool).map(|call| Evidence::Call(*call)).ok_or_else(|| {
                    Error::invalid(format!(
                        "no call of {tool:?} has succeeded, or it only keeps notes and so proves nothing. {}",
                        self.citable()
                    ))
                })
            }
            Cited::Evidence(Evidence::Artifact(name)) if !self.artifacts.contains_key(&name) => {
                Err(Error::invalid(format!("there is no artifact {name:?}")))
            }
            Cited::Evidence(evidence) => Ok(evidence),
        }
    }

    /// What the next attempt can cite.
    fn citable(&self) -> String {
        match self.proof.successes.iter().max_by_key(|(_, call)| **call) {
            None => "Nothing has been done yet that could be evidence, so do the work first".to_owned(),
            Some((latest, _)) => {
                format!(r#"If the work is done, name the tool that did it, as in "evidence": ["{latest}"]"#)
            }
        }
    }

    fn prove(&self, task: &mut TaskDocument) -> Result<()> {
        let mut gaps = Vec::new();
        for (number, criterion) in (1..).zip(&mut task.criteria).filter(|(_, criterion)| criterion.waiver.is_none()) {
            match (&criterion.check, &criterion.evidence) {
                (Some(check), _) => match self.proof.runs.iter().find(|run| run.command == *check) {
                    Some(run) if run.passed => criterion.evidence = Some(Evidence::Call(run.call)),
                    Some(_) => gaps.push(format!("criterion {number}: the last run of `{check}` has not passed")),
                    None => gaps
                        .push(format!("criterion {number}: `{check}` has not run since the last call that may edit")),
                },
                (None, Some(Evidence::Artifact(name))) if !self.artifacts.contains_key(name) => {
                    gaps.push(format!("criterion {number}: its artifact {name:?} is gone"));
                }
                (None, Some(Evidence::Artifact(name)))
                    if self.artifacts.get(name).is_some_and(|info| info.bytes == 0) =>
                {
                    gaps.push(format!("criterion {number}: its artifact {name:?} is empty, so it shows nothing"));
                }
                (None, Some(_)) => {}
                (None, None) => gaps.push(format!("criterion {number} cites no evidence")),
            }
        }
        if gaps.is_empty() {
            return Ok(());
        }
        let lacks_evidence =
            task.criteria.iter().any(|one| one.check.is_none() && one.evidence.is_none() && one.waiver.is_none());
        let advice = if lacks_evidence { format!(". {}", self.citable()) } else { String::new() };
        Err(Error::invalid(format!(
            "{} cannot close, and is unchanged: {}. Only a person can waive a criterion{advice}",
            task.id,
            gaps.join("; ")
        )))
    }
}

pub(super) fn criterion(task: &mut TaskDocument, number: usize) -> Result<&mut Criterion> {
    let missing = Error::invalid(format!("{} has no criterion {number}; it has 1 to {}", task.id, task.criteria.len()));
    task.criteria.get_mut(number.wrapping_sub(1)).ok_or(missing)
}
