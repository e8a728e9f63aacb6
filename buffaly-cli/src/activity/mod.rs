//! Entries in words.

pub(crate) mod team;

use std::collections::{HashMap, HashSet};

use buffaly_core::{
    CallId, Retry,
    context::ContextItem,
    entry::{Body, CallStatus, Entry, EpochReason, Outcome, Reply, ReplyFailed, Snapshot},
    model::{Finish, Usage},
};

use crate::terminal::brief;

/// A longer wait before a retry is shown with its end.
const NOTICEABLE_MILLIS: i64 = 5000;

/// A call's arguments on one line. The start of a patch says less than the names of its files.
fn in_short(arguments: &serde_json::Value) -> String {
    match buffaly_core::tool::named_paths(arguments) {
        paths if !paths.is_empty() && arguments["path"].is_null() => brief(&paths.join(", ")),
        _ => brief(&arguments.to_string()),
    }
}

/// Turns a live stream of entries into the lines that a person watching wants.
#[derive(Default)]
pub(crate) struct Activity {
    /// The arguments of open calls, which only their reply holds.
    arguments: HashMap<CallId, String>,
    running: HashSet<CallId>,
}

impl Activity {
    pub(crate) fn has_running_calls(&self) -> bool {
        !self.running.is_empty()
    }

    pub(crate) fn is_running(&self, call: CallId) -> bool {
        self.running.contains(&call)
    }

    pub(crate) fn describe(&mut self, entry: &Entry) -> Option<String> {
        Some(match &entry.body {
            Body::Reply(reply) => {
                self.arguments.extend(reply.calls().map(|(id, call)| (id, in_short(&call.arguments))));
                let lines = sources(reply).into_iter().chain(shortfall(reply).map(str::to_owned));
                lines.reduce(|all, line| format!("{all}\n{line}"))?
            }
            Body::CallNested(nested) => {
                self.arguments.insert(nested.call, in_short(&nested.arguments));
                return None;
            }
            Body::ApprovalDecided(decided) => {
                self.arguments.insert(decided.call, in_short(decided.decision.arguments.as_ref()?));
                return None;
            }
            Body::CallStarted(started) => {
                self.running.insert(started.call);
                format!("→ {} {}", started.tool, self.arguments.get(&started.call).map_or("", String::as_str))
            }
            Body::CallFinished(result) => {
                self.arguments.remove(&result.call);
                self.running.remove(&result.call);
                let mark = if result.status == CallStatus::Succeeded { '✓' } else { '✗' };
                format!("{mark} {}: {}", result.tool, brief(&result.text))
            }
            Body::CallParked(parked) => {
                self.running.remove(&parked.call);
                team::describe(entry)?
            }
            Body::ReplyFailed(failed) if failed.retry_at.is_some() => match Retry::after(entry) {
                Some(wait) if wait.parked || wait.at.unix_millis() - entry.at.unix_millis() > NOTICEABLE_MILLIS => {
                    format!("The turn {}", retry(&wait))
                }
                _ => format!("Trying again: {}", failed.failure.message),
            },
            Body::ContextAdded(added) => added_context(&added.items)?,
            Body::TurnRecovered(_) => "Continuing a turn that was interrupted.".to_owned(),
            Body::EpochStarted(epoch) if epoch.reason != EpochReason::First => match &epoch.snapshot {
                // A companion begins each review so.
                Some(snapshot) if snapshot.tokens_after == 0 => return None,
                Some(snapshot) => compaction(snapshot),
                None => format!("Epoch {} begins on {}: {}.", epoch.number, epoch.model, name(&epoch.reason)),
            },
            Body::Notice(notice) => format!("warning: {}", notice.text),
            _ => team::describe(entry)?,
        })
    }
}

/// A line for each page that a reply cites.
fn sources(reply: &Reply) -> Vec<String> {
    let line = |page: &buffaly_core::model::Citation| {
        let words = ["Source:", &brief(&page.title), &page.url].join(" ");
        words.split_whitespace().collect::<Vec<_>>().join(" ")
    };
    reply.citations().iter().map(line).collect()
}

fn shortfall(reply: &Reply) -> Option<&'static str> {
    match reply.finish {
        Finish::Length => Some("warning: the reply was cut off at the output limit."),
        Finish::Filtered => Some("warning: the service's content filter ended the reply."),
        _ => None,
    }
}

/// What came with a message, apart from offers of tools.
fn added_context(items: &[ContextItem]) -> Option<String> {
    let rules = items.iter().filter_map(|item| match item {
        ContextItem::Instructions { name, text, .. } if !text.is_empty() => Some(format!("Following {name}.")),
        _ => None,
    });
    let count = items.iter().filter(|item| matches!(item, ContextItem::Evidence { .. })).count();
    let recalled =
        (count > 0).then(|| format!("Recalled {count} {}.", if count == 1 { "passage" } else { "passages" }));
    Some(rules.chain(recalled).collect::<Vec<_>>().join(" ")).filter(|line| !line.is_empty())
}

/// What an entry says, for the timeline.
pub(crate) fn detail(entry: &Entry) -> String {
    match &entry.body {
        Body::SessionCreated(created) => match created.lineage.relation.zip(created.lineage.parent()) {
            Some((relation, parent)) => format!("profile {}, {} below {parent}", created.profile, name(&relation)),
            None => format!("profile {}", created.profile),
        },
        Body::EpochStarted(epoch) => {
            let compacted =
                epoch.snapshot.as_ref().map(|snapshot| format!(". {}", compaction(snapshot))).unwrap_or_default();
            format!(
                "epoch {} ({}) on {}, {} tools{compacted}",
                epoch.number,
                name(&epoch.reason),
                epoch.model,
                epoch.tools.len()
            )
        }
        Body::SessionForked(forked) => format!("from session {} after turn {}", forked.source, forked.after),
        Body::ModelSelected(selected) => {
            selected.selection.as_ref().map_or("the profile's model", |selection| &selection.model).to_owned()
        }
        Body::CompactionDue(due) => name(&due.trigger),
        Body::EntryExcluded(excluded) => format!("entry {}", excluded.entry),
        Body::EntryRedacted(redaction) => {
            format!("entry {}, by {}: {}", redaction.entry, redaction.by, redaction.reason)
        }
        Body::FileWritten(file) => format!("{}{}", file.name, if file.text.is_none() { " removed" } else { "" }),
        Body::ArtifactSaved(artifact) => {
            format!("{}{}", artifact.name, if artifact.content.is_none() { " removed" } else { "" })
        }
        Body::Imported(message) => format!("{}: {}", name(&message.role), message.text),
        Body::InputWithdrawn(withdrawn) => withdrawn.id.to_string(),
        Body::Reply(reply) => {
            let calls = reply.calls().map(|(_, call)| format!("→ {} {}", call.name, in_short(&call.arguments)));
            let ending = (reply.finish != Finish::Complete).then(|| format!("({})", name(&reply.finish)));
            entry
                .text()
                .map(String::from)
                .into_iter()
                .chain(sources(reply))
                .chain(calls)
                .chain(ending)
                .collect::<Vec<_>>()
                .join("\n")
        }
        Body::ReplyFailed(ReplyFailed { failure, rejected: Some(rejected), .. }) => {
            format!("{}\n{}", failure.message, rejected.text).trim_end().to_owned()
        }
        Body::ReplyFailed(_) if let Some(wait) = Retry::after(entry) => retry(&wait),
        Body::ApprovalRequested(request) => format!("{} {}: {}", request.tool, request.call, request.reason),
        Body::ApprovalDecided(decided) => {
            let edited =
                decided.decision.arguments.as_ref().map(|edited| format!(" with {edited}")).unwrap_or_default();
            let always = if decided.decision.always { ", always" } else { "" };
            format!(
                "{} {}{edited}{always}",
                if decided.decision.approved { "approved" } else { "denied" },
                decided.call
            )
        }
        Body::ApprovalCovered(covered) => format!("{} by the approval of {}", covered.call, covered.standing),
        Body::ApprovalRevoked(revoked) => revoked.standing.to_string(),
        Body::Rewound(rewound) => format!("back to before entry {}", rewound.from),
        Body::DefinitionWritten(written) => {
            format!(
                "{} in {}{}",
                written.name,
                written.collection,
                if written.value.is_none() { " removed" } else { "" }
            )
        }
        Body::CallNested(nested) => format!("→ {} {}", nested.tool, in_short(&nested.arguments)),
        Body::CallStarted(started) => format!("{} {}", started.tool, started.call),
        Body::CallFinished(result) => format!("{} {}: {}", result.tool, name(&result.status), brief(&result.text)),
        Body::TurnCompleted(completed) => format!("{}; {}", outcome(&completed.outcome), usage(completed.usage)),
        _ => team::detail(entry).unwrap_or_else(|| entry.text().unwrap_or_default().into_owned()),
    }
}

/// A wait for a model, to follow the name of whatever waits.
pub(crate) fn retry(Retry { at, failure, child, .. }: &Retry) -> String {
    let model = child.as_ref().map_or_else(|| "its model".to_owned(), |child| format!("the model of {child}"));
    format!("waits for {model} until {at}: {}", failure.message)
}

pub(crate) fn compaction(snapshot: &Snapshot) -> String {
    let Snapshot { from, to, tokens_before, tokens_after, .. } = snapshot;
    if to < from {
        return "There was nothing new to compact.".to_owned();
    }
    let method = snapshot.summary.as_ref().map_or("a summary since redacted", |summary| &summary.method);
    let fallback = snapshot
        .fallback
        .as_ref()
        .map(|failure| format!(" The first method failed: {}", failure.message))
        .unwrap_or_default();
    format!(
        "Compacted entries {from} to {to} by {method}, from about {tokens_before} tokens to {tokens_after}.{fallback}"
    )
}

pub(crate) fn outcome(outcome: &Outcome) -> String {
    match outcome {
        Outcome::Failed(failure) => format!("failed: {}", failure.message),
        other => name(other),
    }
}

/// How a turn ended, unless it was with an answer.
pub(crate) fn ending(end: &Outcome) -> Option<String> {
    (*end != Outcome::Answered).then(|| format!("Turn {}.", outcome(end).trim_end_matches('.')))
}

pub(crate) fn usage(usage: Usage) -> String {
    let count = |tokens: Option<u64>| tokens.map_or_else(|| "unknown".to_owned(), |tokens| tokens.to_string());
    format!("tokens in {}, out {}", count(usage.input_tokens), count(usage.output_tokens))
}

/// A plain variant in the words of its JSON form.
pub(crate) fn name(variant: &impl serde::Serialize) -> String {
    serde_json::to_string(variant).unwrap_or_default().trim_matches('"').replace('_', " ")
}
