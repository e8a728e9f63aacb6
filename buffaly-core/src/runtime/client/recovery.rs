//! Gathering the evidence for picking work up again, in the order in which to read it.

use std::{sync::Arc, time::Duration};

use super::status;
use crate::base::{CallId, Result, Seq, catch_panic, json, text};
use crate::machine::{Stage, State};
use crate::plugin::{Inspection, Inspector, Recovery, Section, Topic};
use crate::record::entry::{Awaited, Body, Entry, Outcome};
use crate::runtime::{Link, RowSummary};

/// How far back the timeline is read, and how many steps of that are shown.
const TAIL: u64 = 200;
const STEPS_SHOWN: usize = 15;
const ARTIFACTS_SHOWN: usize = 20;
const INSPECTOR_TIMEOUT: Duration = Duration::from_secs(30);

pub(crate) async fn inspectors(link: &Link) -> Result<Vec<Arc<dyn Inspector>>> {
    let RowSummary { profile, lineage, .. } = RowSummary::of(&link.shared.row(link.id()).await?)?;
    let profile = link.shared.likely_profile(link.id(), &profile, &lineage).await;
    Ok(profile.map(|profile| profile.inspectors.clone()).unwrap_or_default())
}

pub(crate) async fn recover(link: &Link, asking: Option<CallId>) -> Result<Recovery> {
    let (status, state) = (status::status(link).await?, link.state().await?);
    let tail = link.timeline.range(Seq(state.head.0.saturating_sub(TAIL))..=state.head).await?;
    let (contents, plan) = (&state.contents, &state.contents.plan.value);
    let target = Some(plan.target.as_str()).filter(|target| !target.trim().is_empty());
    let inspectors = inspectors(link).await?;
    let inspect = |topic| {
        let request = Inspection { session: link.id().clone(), topic, target: target.map(str::to_owned) };
        inspect(link, &inspectors, request)
    };
    let (files, logs, git) = futures::join!(inspect(Topic::TargetFiles), inspect(Topic::Logs), inspect(Topic::Git));
    let mut artifacts: Vec<_> = contents.artifacts.values().collect();
    artifacts.sort_by_key(|artifact| std::cmp::Reverse(artifact.revision));
    let artifacts = artifacts
        .iter()
        .take(ARTIFACTS_SHOWN)
        .map(|a| format!("artifacts/{}, {} bytes, entry {}", a.name, a.bytes, a.revision));
    let steps: Vec<_> = tail.iter().filter_map(step).collect();
    let session = format!(
        "Key: {}\nState: {}, {} queued\nTarget: {}",
        link.id(),
        status.state,
        status.queued,
        target.unwrap_or("none")
    );
    let sections = [
        ("Session", session),
        ("Plan", if plan.is_empty() { String::new() } else { plan.to_string() }),
        ("Scratch", text::shorten(&contents.scratch.value, 8 << 10)),
        ("Tasks", lines(contents.live_tasks().map(ToString::to_string))),
        ("Target files", files),
        ("Artifacts", lines(artifacts)),
        ("Timeline", steps[steps.len().saturating_sub(STEPS_SHOWN)..].join("\n")),
        ("Logs", logs),
        ("Git", git),
        ("Unfinished calls", unfinished(&state, &tail, asking)),
        ("Next step", plan.next_step().map(|step| format!("{}. {}", step.id, step.text)).unwrap_or_default()),
    ];
    Ok(Recovery { sections: sections.into_iter().map(|(title, text)| Section { title: title.into(), text }).collect() })
}

/// An inspector's failure is evidence too, and must not hide the rest.
async fn inspect(link: &Link, inspectors: &[Arc<dyn Inspector>], request: Inspection) -> String {
    let mut found = Vec::new();
    for inspector in inspectors {
        let asked = catch_panic(async { inspector.inspect(&request).await });
        found.extend(match tokio::time::timeout(INSPECTOR_TIMEOUT, asked).await {
            Ok(Ok(Ok(text))) => text,
            Ok(Ok(Err(error))) => Some(format!("Could not look: {error}")),
            Ok(Err(panic)) => Some(format!("Could not look: the inspector crashed ({panic})")),
            Err(_) => Some("Could not look: the inspector did not answer in time".to_owned()),
        });
    }
    if found.is_empty() {
        return "Not looked at: the profile has no inspector for this.".to_owned();
    }
    text::shorten(&link.shared.secrets.scrub(&found.join("\n")), 8 << 10)
}

fn lines(items: impl Iterator<Item = String>) -> String {
    items.collect::<Vec<_>>().join("\n")
}

fn brief(text: &str) -> String {
    text::shorten(text, 200).split_whitespace().collect::<Vec<_>>().join(" ")
}

fn step(entry: &Entry) -> Option<String> {
    let what = match &entry.body {
        Body::Input(input) => format!("input: {}", brief(&input.text)),
        Body::Reply(reply) => {
            let calls =
                reply.calls().map(|(_, call)| format!(" [{} {}]", call.name, brief(&call.arguments.to_string())));
            format!("reply: {}{}", brief(&reply.text()), calls.collect::<String>())
        }
        Body::CallNested(nested) => format!("nested call: [{} {}]", nested.tool, brief(&nested.arguments.to_string())),
        Body::CallFinished(result) => {
            format!("{} {} (call:{}): {}", result.tool, json::word(&result.status), result.call, brief(&result.text))
        }
        Body::TurnCompleted(completed) if completed.outcome != Outcome::Answered => {
            format!("turn ended: {}", brief(&json::to_text(&completed.outcome)))
        }
        Body::EpochStarted(epoch) => format!("epoch {} began: {}", epoch.number, json::word(&epoch.reason)),
        Body::TurnRecovered(_) => "the turn was taken over after a crash".to_owned(),
        _ => return None,
    };
    Some(format!("{} {} {what}", entry.seq, entry.at))
}

fn unfinished(state: &State, tail: &[Entry], asking: Option<CallId>) -> String {
    let uncertain = state.uncertain.iter().rev().take(STEPS_SHOWN).rev().map(|uncertain| {
        let arguments = tail.iter().rev().find_map(|entry| match &entry.body {
            Body::ApprovalDecided(decided) if decided.call == uncertain.call => {
                decided.decision.arguments.as_ref().map(|edited| brief(&edited.to_string()))
            }
            Body::Reply(reply) => {
                reply.calls().find(|(id, _)| *id == uncertain.call).map(|(_, call)| brief(&call.arguments.to_string()))
            }
            Body::CallNested(nested) if nested.call == uncertain.call => Some(brief(&nested.arguments.to_string())),
            _ => None,
        });
        format!("{} {} {}: its outcome is unknown", uncertain.call, uncertain.tool, arguments.unwrap_or_default())
    });
    let open = state.slots().iter().filter(|slot| Some(slot.id) != asking).filter_map(|slot| {
        let stage = match slot.stage {
            Stage::Ready => "not started",
            Stage::AwaitingApproval(..) => "waits for approval",
            Stage::Held(_) => "waits for an earlier call",
            Stage::Started => "started, with no result yet",
            Stage::Nesting => "waits for a call that it made",
            Stage::Parked(_, Awaited::Host | Awaited::Sender) => "waits for the host",
            Stage::Parked(_, Awaited::Session) => "waits for another session's answer",
            Stage::Parked(_, Awaited::Time) => "sleeps",
            Stage::Finished(..) => return None,
        };
        Some(format!("{} {} {}: {stage}", slot.id, slot.tool, brief(&slot.arguments.to_string())))
    });
    lines(uncertain.chain(open))
}
