//! `buffaly usage`: the tenant's ledger, summed.

use buffaly_core::{
    UsageReport,
    store::{Counts, Labels, Total},
};
use buffaly_semdb::Times;

use super::inspect::Format;
use crate::{
    args::{Group, UsageArgs},
    failure::{Failure, Result},
    host,
    settings::Settings,
};

#[derive(serde::Serialize)]
struct Row {
    #[serde(flatten)]
    total: Total,
    tokens: u64,
}

pub(super) async fn run(settings: &Settings, UsageArgs { by, since, until, json }: UsageArgs) -> Result<()> {
    let unusable =
        |fault| Failure::usage(format!("cannot report the usage of the tenant \"{}\": {fault}", settings.tenant));
    let times = Times::parse(since.as_deref(), until.as_deref()).map_err(unusable)?;
    let mut totals = Vec::new();
    if settings.store.missing_file().is_none() {
        let report = host::client(settings).await?.usage(&settings.tenant);
        let report = times.since.into_iter().fold(report, UsageReport::since);
        let report = times.until.into_iter().fold(report, UsageReport::until);
        let grouped = |report: UsageReport, group: &Group| match group {
            Group::Team => report.by_team(),
            Group::Session => report.by_session(),
            Group::User => report.by_user(),
            Group::Model => report.by_model(),
        };
        totals = by.iter().fold(report, grouped).await?;
    }
    if totals.is_empty() && by.is_empty() {
        totals.push(Total::new(settings.tenant.clone(), Labels::default(), Counts::default()));
    }
    for total in totals {
        Format::from(json).print(&Row { tokens: total.counts.tokens(), total }, |row| line(&row.total, &by))?;
    }
    Ok(())
}

fn line(Total { tenant, labels, counts, .. }: &Total, by: &[Group]) -> String {
    let label = |group: &Group| match group {
        Group::Team => &labels.team,
        Group::Session => &labels.session,
        Group::User => &labels.user,
        Group::Model => &labels.model,
    };
    let names: Vec<_> = by.iter().map(label).map(|name| if name.is_empty() { "(none)" } else { name }).collect();
    let name = if by.is_empty() { tenant.to_string() } else { names.join(", ") };
    let Counts { requests, turns, input_tokens, cached_tokens, output_tokens, .. } = counts;
    let doubts = [(counts.unpriced_requests, "without a price"), (counts.estimated_requests, "estimated")];
    let doubts = doubts.iter().filter(|(count, _)| *count > 0).map(|(count, doubt)| format!(", {count} {doubt}"));
    let cost = match counts.unpriced_requests == *requests && *requests > 0 {
        true => "cost unknown".to_owned(),
        false => format!("${:.4}", counts.microdollars as f64 / 1e6),
    };
    format!(
        "{name}: {cost}; {input_tokens} tokens in ({cached_tokens} cached), {output_tokens} out; turns {turns}; \
         requests {requests}{}",
        doubts.collect::<String>()
    )
}
