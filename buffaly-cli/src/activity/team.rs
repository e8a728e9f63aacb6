//! Children, companions, schedules and budgets in words.

use buffaly_core::{
    Budget, BudgetStatus, ChildStatus, CompanionStatus, ScheduleStatus, SessionState, Spent,
    entry::{Author, Awaited, Body, Deliverable, Entry, Input, Origin, ReviewRecorded},
};

use super::name;
use crate::terminal::brief;

/// The line for a person who is watching, if an entry about the team deserves one.
pub(super) fn describe(entry: &Entry) -> Option<String> {
    Some(match &entry.body {
        Body::Input(input) => match input.origin {
            Origin::Companion { .. } => message(input),
            Origin::Child { .. } | Origin::Schedule { .. } => brief(&message(input)),
            _ => return None,
        },
        Body::GuidanceStale(input) => format!("Overtaken by a newer message, and dropped: {}", message(input)),
        Body::GuidanceEscalated(input) => {
            format!("warning: the model has had enough guidance in a row, so this is for you: {}", message(input))
        }
        Body::ChildAssigned(assigned) => format!("Handed to {}.", assigned.child),
        Body::CompanionDetached(detached) if detached.by.is_none() => {
            format!(
                "{0} is not in this process's settings, so it follows no further. Give `--with {0}` to keep it.",
                detached.name
            )
        }
        Body::ReviewRecorded(record) => format!("Reviewed {}", review(record)),
        Body::CallParked(parked) => match (parked.awaited, parked.deadline) {
            (Awaited::Time, Some(deadline)) => format!("Sleeping until {deadline}."),
            (Awaited::Session, _) => return None,
            _ => format!("Call {} waits for its result.", parked.call),
        },
        Body::MailDelivered(delivered) if !delivered.failures.is_empty() => format!("warning: {}", detail(entry)?),
        _ => return None,
    })
}

/// What an entry about the team says, for the timeline.
pub(super) fn detail(entry: &Entry) -> Option<String> {
    let by = |author: &Option<Author>| if author.is_some() { "by the host" } else { "by the profile" };
    Some(match &entry.body {
        Body::Input(input) | Body::InputQueued(input) | Body::GuidanceStale(input) | Body::GuidanceEscalated(input) => {
            message(input)
        }
        Body::CallParked(parked) => format!("{} {}", parked.call, wait(parked.awaited, parked.deadline)),
        Body::ChildAssigned(assigned) => {
            let (child, kind, profile) = (&assigned.child, name(&assigned.relation), &assigned.profile);
            format!("{child}, {kind}, profile {profile}\n{}", assigned.input.text)
        }
        Body::ChildAnswered(answered) => format!("{} {}", answered.child, deliverable(&answered.deliverable)),
        Body::ChildRemoved(removed) => removed.child.to_string(),
        Body::ApprovalRaised(approval) | Body::ApprovalSettled(approval) => {
            format!("call {} of {}", approval.call, approval.session)
        }
        Body::MailDelivered(delivered) => {
            let failures =
                delivered.failures.iter().map(|lost| format!(", but not to {}: {}", lost.to, lost.failure.message));
            format!("mail went out up to entry {}{}", delivered.through, failures.collect::<String>())
        }
        Body::CompanionAttached(attached) => {
            let events = attached.subscriptions.join(", ");
            format!("{} as {}, {}; {events} → {}", attached.name, attached.key, by(&attached.by), attached.handler)
        }
        Body::CompanionDetached(detached) => format!("{}, {}", detached.name, by(&detached.by)),
        Body::EventReceived(event) => {
            let turn = event.source_turn.map(|turn| format!(", in turn {turn}")).unwrap_or_default();
            format!("entry {} of its source{turn}", event.entry)
        }
        Body::ReviewRecorded(record) => review(record),
        Body::ScheduleSet(set) => format!("{}: {}, first at {}\n{}", set.name, set.cron, set.next, set.input.text),
        Body::ScheduleFired(fired) => {
            let next = fired.next.map_or_else(|| "for the last time".to_owned(), |next| format!("next at {next}"));
            format!("{}, due at {}, {next}", fired.name, fired.due)
        }
        Body::ScheduleRemoved(removed) => removed.name.clone(),
        Body::BudgetSet(set) => format!("{}, {}", limits(set.budget, None), by(&set.by)),
        _ => return None,
    })
}

/// A message under the label of its sender.
pub(crate) fn message(input: &Input) -> String {
    let label = match label(&input.origin) {
        Some(label) => label,
        // Otherwise it could pass for a label.
        None if input.origin == Origin::User && input.text.trim_start().starts_with('[') => "user: ".to_owned(),
        None => String::new(),
    };
    let attached: String = input.attachments.iter().map(|attachment| format!("\nattached: {attachment}")).collect();
    format!("{label}{}{attached}", input.text)
}

/// A message that the person who is watching has not just typed.
pub(crate) fn heard(origin: &Origin, text: &str) -> String {
    label(origin).unwrap_or_else(|| "[user] ".to_owned()) + text
}

fn label(origin: &Origin) -> Option<String> {
    Some(match origin {
        Origin::Companion { label, .. } => format!("[{label}] "),
        Origin::Child { key, .. } => format!("[from {key}] "),
        Origin::Schedule { name, .. } => format!("[schedule {name}] "),
        Origin::Parent => "[from its parent] ".to_owned(),
        _ => return None,
    })
}

/// What a parked call does.
pub(crate) fn wait(awaited: Awaited, deadline: Option<buffaly_core::Timestamp>) -> String {
    let what = match awaited {
        Awaited::Time => "sleeps",
        Awaited::Session => "waits for another session's answer",
        _ => "waits for the host to complete it",
    };
    format!("{what}{}", deadline.map(|deadline| format!(" until {deadline}")).unwrap_or_default())
}

fn deliverable(deliverable: &Deliverable) -> String {
    match &deliverable.failure {
        Some(failure) => format!("failed: {}", brief(&failure.message)),
        None => format!("answered: {}", brief(&deliverable.preview)),
    }
}

/// What has come back from a child. Its own words are last, so that they cannot pass for facts.
pub(crate) fn result(child: &ChildStatus) -> String {
    let uptake = if child.taken_up { "taken up" } else { "not taken up" };
    match (&child.deliverable, child.unanswered.len()) {
        (None, _) => "no answer yet".to_owned(),
        (Some(latest), 0) => format!("{uptake}, {}", deliverable(latest)),
        (Some(latest), open) => format!("{open} unanswered; the latest is {uptake}, {}", deliverable(latest)),
    }
}

pub(crate) fn state(state: Option<SessionState>) -> String {
    state.map_or_else(|| "not started".to_owned(), |state| state.to_string())
}

pub(crate) fn child(child: &ChildStatus) -> String {
    format!("{}  {}, {}, {}", child.key, name(&child.relation), state(child.state), result(child))
}

pub(crate) fn companion(companion: &CompanionStatus) -> String {
    let CompanionStatus { key, name, handler, .. } = companion;
    let mut lines = vec![format!("{key}  agent {name}, {}", state(companion.state))];
    lines.extend(companion.observes.as_ref().map(|source| format!("parent and observed session: {source}")));
    lines.push(format!("{} → {handler}", companion.subscriptions.join(", ")));
    lines.push(match (companion.up_to_date, companion.handled_turn) {
        (true, Some(turn)) => format!("has handled the latest turn, {turn}"),
        (true, None) => "has had no turn to handle".to_owned(),
        (false, _) => "has not handled the latest turn yet".to_owned(),
    });
    lines
        .extend(companion.escalated.then(|| "escalated: its guidance waits for a person; see the timeline".to_owned()));
    lines.extend(companion.review_failed.then(|| "its latest review failed; see its ledger".to_owned()));
    lines.extend(companion.fault.as_ref().map(|fault| format!("cannot be reached: {}", brief(&fault.message))));
    lines.join("\n")
}

pub(crate) fn review(record: &ReviewRecorded) -> String {
    let what = record.source_turn.map_or_else(|| format!("entry {}", record.entry), |turn| format!("turn {turn}"));
    let guided = if record.guided { ", with guidance" } else { "" };
    let colon = if record.review.note.is_empty() { "" } else { ": " };
    format!("{what}: {}{guided}{colon}{}", record.review.finding, record.review.note)
}

pub(crate) fn schedule(schedule: &ScheduleStatus) -> String {
    format!("{}  {}, next at {}", schedule.name, schedule.cron, schedule.next)
}

pub(crate) fn budget(status: &BudgetStatus) -> String {
    limits(status.limit, Some(status.spent))
}

fn limits(budget: Budget, spent: Option<Spent>) -> String {
    let of = |count: fn(Spent) -> String| spent.map(|spent| format!("{} of ", count(spent))).unwrap_or_default();
    let limits = [
        budget.tokens.map(|limit| format!("tokens {}{limit}", of(|spent| spent.tokens.to_string()))),
        budget.microdollars.map(|limit| format!("cost {}{}", of(|spent| dollars(spent.microdollars)), dollars(limit))),
        budget.turns.map(|limit| format!("turns {}{limit}", of(|spent| spent.turns.to_string()))),
    ];
    let limits: Vec<_> = limits.into_iter().flatten().collect();
    let period = budget.period.map(|period| format!(" each {}", super::name(&period))).unwrap_or_default();
    if limits.is_empty() { "no limit".to_owned() } else { limits.join(", ") + &period }
}

pub(crate) fn spent(Spent { tokens, microdollars, turns, .. }: Spent) -> String {
    // Nothing is counted for a model whose prices are unknown, so 0 would mislead.
    let cost = if microdollars > 0 { format!(", cost {}", dollars(microdollars)) } else { String::new() };
    format!("tokens {tokens}{cost}, turns {turns}, with all its team")
}

/// Exactly, with at least the cents.
fn dollars(micro: u64) -> String {
    let fraction = format!("{:06}", micro % 1_000_000);
    format!("${}.{:0<2}", micro / 1_000_000, fraction.trim_end_matches('0'))
}
