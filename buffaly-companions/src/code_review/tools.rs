//! The reviewer's tools. They reach the commits of the turn under review, and no others.

use std::sync::Arc;

use buffaly_core::{
    companion::Review,
    entry::CallStatus,
    repository::{Repository, ShowCommit, ShowFile},
    tool::{Effect, FnTool, ToolCall, ToolError, ToolOutput},
};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::json;

use super::commits::{SHORT_HASH, named_in};
use crate::{assignment::Assignment, level2, text::quote};

const READ: &str = "read_commit";
const SEND: &str = "send_findings";
const MOST_FINDINGS: usize = 8;
const PROBLEM_BYTES: usize = 800;
const PLACE_BYTES: usize = 200;

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct CommitPage {
    /// Its hash, as a string.
    commit: String,
    /// The first byte to read.
    offset: Option<usize>,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct FilePage {
    /// Its hash, as a string.
    commit: String,
    path: String,
    /// The first byte to read.
    offset: Option<usize>,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct Report {
    /// Empty if the commits are sound.
    findings: Vec<Finding>,
}

#[derive(Deserialize, Serialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct Finding {
    /// Its hash, as a string.
    commit: String,
    /// The file, with a line or a function.
    place: String,
    /// What is wrong, and when it shows.
    problem: String,
}

pub(super) fn read_commit(repository: Arc<dyn Repository>) -> FnTool {
    let read = move |CommitPage { commit, offset }: CommitPage, call: ToolCall| {
        let repository = Arc::clone(&repository);
        async move { page(&repository.show(under_review(&commit, &call).await?).await?, offset, &call) }
    };
    FnTool::new(READ, "Reads the message and the patch of a commit under review.", read).effect(Effect::ReadOnly)
}

pub(super) fn read_file(repository: Arc<dyn Repository>) -> FnTool {
    let read = move |FilePage { commit, path, offset }: FilePage, call: ToolCall| {
        let repository = Arc::clone(&repository);
        async move { page(&repository.file(ShowFile::new(under_review(&commit, &call).await?, path)).await?, offset, &call) }
    };
    FnTool::new("read_file_at_commit", "Reads any whole file as a commit under review left it.", read)
        .effect(Effect::ReadOnly)
}

/// Secrets go first, since the runtime would not know one that a page's end has cut in two.
fn page(text: &str, offset: Option<usize>, call: &ToolCall) -> Result<String, ToolError> {
    level2::tools::page(&call.scope().secrets().scrub_result(text), offset, call)
}

async fn under_review(commit: &str, call: &ToolCall) -> Result<ShowCommit, ToolError> {
    let assignment = Assignment::of(call).await?;
    let (hash, source) = (resolve(&assignment, commit)?, assignment.source.status().await?);
    Ok(ShowCommit::new(source.session, source.profile, hash))
}

pub(super) fn report() -> FnTool {
    FnTool::new("report_findings", "Ends the review. Any findings go to the worker.", record).effect(Effect::ReadOnly)
}

/// Not listed: `report_findings` calls it, since one result cannot both guide and record.
pub(super) fn send() -> FnTool {
    FnTool::new(SEND, "Sends the worker findings.", guide).effect(Effect::ReadOnly)
}

/// The full hash of the one commit under review that begins so.
fn resolve<'a>(assignment: &'a Assignment, wanted: &str) -> Result<&'a str, ToolError> {
    let (hashes, start) = (named_in(&assignment.message.text), wanted.trim().to_lowercase());
    let mut matching = hashes.iter().filter(|hash| start.len() >= SHORT_HASH && hash.starts_with(&start));
    match (matching.next(), matching.next()) {
        (Some(hash), None) => Ok(hash),
        _ => Err(format!("{} is not under review; give one of: {}", quote(wanted, 80), hashes.join(", ")).into()),
    }
}

/// The findings with full hashes, if they are within bounds and rest on the commits.
fn checked(assignment: &Assignment, Report { mut findings }: Report) -> Result<Vec<Finding>, ToolError> {
    let reads = assignment.seen(READ);
    let read: Vec<_> =
        reads.iter().flat_map(|(given, _)| resolve(assignment, given["commit"].as_str()?).ok()).collect();
    if let Some(unread) = named_in(&assignment.message.text).iter().find(|hash| !read.contains(hash)) {
        return Err(format!("not recorded: read commit {unread} first").into());
    } else if findings.len() > MOST_FINDINGS {
        return Err(format!("not recorded: give the {MOST_FINDINGS} findings that matter most").into());
    }
    for finding in &mut findings {
        finding.commit = resolve(assignment, &finding.commit)?.to_owned();
        for (name, text, most) in [("place", &finding.place, PLACE_BYTES), ("problem", &finding.problem, PROBLEM_BYTES)]
        {
            if !(1..=most).contains(&text.trim().len()) {
                return Err(format!("not recorded: each finding needs a {name} of at most {most} bytes").into());
            }
        }
    }
    Ok(findings)
}

fn lines(findings: &[Finding]) -> String {
    let line = |Finding { commit, place, problem }: &Finding| {
        let text = format!("- {}, {place}: {problem}", commit.get(..12).unwrap_or(commit));
        text.split_whitespace().collect::<Vec<_>>().join(" ")
    };
    findings.iter().map(line).collect::<Vec<_>>().join("\n")
}

async fn record(report: Report, call: ToolCall) -> Result<ToolOutput, ToolError> {
    let assignment = Assignment::of(&call).await?;
    if !assignment.seen(call.name()).is_empty() {
        return Err("not recorded: this turn has its review".into());
    } else if assignment.has_other_calls() {
        return Err("not recorded: make this call alone, once you have read the commits".into());
    }
    let findings = checked(&assignment, report)?;
    if !findings.is_empty() {
        let Some(sending) = call.nested().first() else { return Ok(ToolOutput::call(SEND, call.arguments().clone())) };
        let sent = call.scope().timeline().call(*sending).await?.result;
        if let Some(refusal) = sent.filter(|result| result.status != CallStatus::Succeeded) {
            return Err(refusal.text.into());
        }
    }
    let review = Review::new(if findings.is_empty() { "clean" } else { "findings" }).note(lines(&findings));
    Ok(ToolOutput::review(review.details(json!({"commits": named_in(&assignment.message.text), "findings": findings}))))
}

async fn guide(report: Report, call: ToolCall) -> Result<ToolOutput, ToolError> {
    call.outer().ok_or("call report_findings instead")?;
    let findings = lines(&checked(&Assignment::of(&call).await?, report)?);
    Ok(ToolOutput::guide(format!("Fix each of these findings on your commits, or say why it is wrong:\n{findings}")))
}
