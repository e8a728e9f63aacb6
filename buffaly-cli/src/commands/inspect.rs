//! Commands that only read.

use buffaly_core::{Seq, Session, entry::Body};
use futures::TryStreamExt;

use super::names;
use crate::{
    activity::{self, team},
    args::Show,
    failure::Result,
    follow,
    terminal::{self, brief},
};

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Format {
    Text,
    Json,
}

impl From<bool> for Format {
    fn from(json: bool) -> Self {
        if json { Self::Json } else { Self::Text }
    }
}

impl Format {
    pub(super) fn print<T: serde::Serialize>(self, item: &T, in_words: impl FnOnce(&T) -> String) -> Result<()> {
        Ok(if self == Self::Json { terminal::json(item) } else { terminal::line(in_words(item).trim_end()) }?)
    }

    /// For a result that a person has no need of, or has been told.
    pub(super) fn print_if_json(self, item: &impl serde::Serialize) -> Result<()> {
        if self == Self::Json { Ok(terminal::json(item)?) } else { Ok(()) }
    }
}

impl Show {
    pub(super) fn format(&self) -> Format {
        self.json.into()
    }
}

pub(super) async fn status(session: &dyn Session, format: Format) -> Result<()> {
    let status = session.status().await?;
    format.print(&names::status(&status), |_| {
        let reason = status.halted.as_ref().map(|reason| format!(": {}", reason.message)).unwrap_or_default();
        let mut rows = vec![
            ("session", format!("{}, profile {}", status.session, status.profile)),
            ("state", format!("{}{reason}", status.state)),
            ("queued", status.queued.to_string()),
        ];
        rows.extend(status.retry.as_ref().map(|retry| ("retry", activity::retry(retry))));
        let above = status.lineage.parent().zip(status.lineage.relation);
        rows.extend(above.map(|(parent, kind)| ("parent", format!("{parent} ({})", activity::name(&kind)))));
        rows.extend((!status.binding.is_empty()).then(|| ("works", crate::host::binding::describe(&status.binding))));
        rows.extend(status.pool.clone().map(|pool| ("pool", pool)));
        rows.extend(status.model.as_ref().map(|model| ("epoch", format!("{} on {model}", status.epoch))));
        let context = &status.context;
        let limits = context
            .window
            .zip(context.threshold)
            .map(|(window, threshold)| format!(" of {window}, compacted at {threshold}"));
        let compacted =
            context.last_compaction.map(|seq| format!("; last compacted at entry {seq}")).unwrap_or_default();
        rows.push(("context", format!("about {} tokens{}{compacted}", context.tokens, limits.unwrap_or_default())));
        rows.extend(
            status
                .selection
                .as_ref()
                .map(|selection| ("model", format!("{}, chosen for this session", selection.model))),
        );
        rows.extend(status.target.clone().map(|target| ("target", target)));
        rows.extend(status.next_step.as_ref().map(|step| ("next", format!("{}. {}", step.id, step.text))));
        rows.extend(status.open_tasks.iter().map(|task| ("task", task.to_string())));
        rows.extend(status.restrictions.iter().map(|order| ("ordered", activity::name(order))));
        rows.push(("turns", format!("{}; {}", status.turns, activity::usage(status.usage))));
        rows.extend(status.cached_share.map(|share| ("cached", format!("{:.0}% of the input", share * 100.0))));
        rows.extend(status.latest_turn.as_ref().map(|turn| {
            let end = turn.outcome.as_ref().map_or_else(|| "not ended".to_owned(), activity::outcome);
            ("latest", format!("turn {} from {}, round {}, {end}", turn.key, turn.started, turn.rounds))
        }));
        rows.push(("spent", team::spent(status.spent)));
        rows.extend(status.budget.as_ref().map(|budget| ("budget", team::budget(budget))));
        rows.extend(status.children.iter().map(|child| ("child", team::child(child))));
        rows.extend(status.companions.iter().map(|companion| ("companion", team::companion(companion))));
        rows.extend(status.schedules.iter().map(|schedule| ("schedule", team::schedule(schedule))));
        rows.extend(
            status
                .standing
                .iter()
                .map(|one| ("standing", format!("{}\n{}", one.id, crate::terminal::literal(&one.covers)))),
        );
        for (label, calls) in [("approval", &status.approvals), ("parked", &status.parked)] {
            rows.extend(
                calls
                    .iter()
                    .map(|call| (label, format!("{}\n{}", call.id, follow::request(call, &status.session.key)))),
            );
        }
        rows.iter().map(|(label, text)| format!("{label:<9} {}\n", indent(text, 10))).collect()
    })
}

pub(super) async fn recover(session: &dyn Session, format: Format) -> Result<()> {
    let recovery = session.recover().await?;
    format.print(&names::recovery(&recovery, &session.status().await?), |_| recovery.to_string())
}

pub(super) async fn timeline(session: &dyn Session, from: u64, format: Format) -> Result<()> {
    let (mut entries, mut today) = (session.timeline().stream(Seq(from)..), String::new());
    while let Some(entry) = entries.try_next().await? {
        format.print(&entry, |entry| {
            let at = entry.at.to_string();
            let (day, time) = at.split_once('T').unwrap_or_default();
            let above = match std::mem::replace(&mut today, day.to_owned()) {
                before if before.is_empty() => format!("{day}, UTC\n"),
                before if before != day => format!("\n{day}, UTC\n"),
                _ if matches!(entry.body, Body::TurnStarted(_)) => "\n".to_owned(),
                _ => String::new(),
            };
            let margin = format!("{:>5}  {time:.8}  {:<18} ", entry.seq, entry.kind());
            format!("{above}{margin}{}", indent(&activity::detail(entry), margin.len()))
        })?;
    }
    Ok(())
}

pub(super) async fn queue(session: &dyn Session, format: Format) -> Result<()> {
    let queued = session.queued().await?;
    queued
        .iter()
        .try_for_each(|input| format.print(input, |input| format!("{}  {}", input.id, brief(&team::message(input)))))
}

/// Keeps later lines under the first, so that no text can pass for a row of its own.
pub(super) fn indent(text: &str, width: usize) -> String {
    text.trim_end().replace('\n', &format!("\n{:width$}", ""))
}
