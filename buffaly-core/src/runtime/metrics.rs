//! Measurements for the recorder that the host has given the `metrics` crate. None is labelled by tenant or session,
//! since there is no bound on those.

use std::{sync::Arc, time::Duration};

use futures::TryStreamExt;
use metrics::{Label, gauge, histogram};
use tokio::time::{Instant, sleep};

use super::{RowSummary, Shared, spans};
use crate::base::{Result, word};
use crate::model::ModelReply;
use crate::storage::List;

/// The two client metrics of the OpenTelemetry GenAI conventions.
pub(super) fn model_ended(provider: &str, model: &str, took: Duration, result: &Result<ModelReply>) {
    let common = [
        Label::from_static_parts("gen_ai.operation.name", "chat"),
        Label::new("gen_ai.provider.name", Arc::<str>::from(spans::conventional(provider))),
        Label::new("gen_ai.request.model", Arc::<str>::from(model)),
    ];
    let with = |more: Option<Label>| common.iter().cloned().chain(more).collect::<Vec<_>>();
    let fault = result.as_ref().err().map(|error| Label::new("error.type", word(&error.kind())));
    histogram!("gen_ai.client.operation.duration", with(fault)).record(took);
    let usage = result.as_ref().map(|reply| reply.usage).unwrap_or_default();
    for (kind, tokens) in [("input", usage.input_tokens), ("output", usage.output_tokens)] {
        if let Some(tokens) = tokens {
            let kind = Label::from_static_parts("gen_ai.token.type", kind);
            histogram!("gen_ai.client.token.usage", with(Some(kind))).record(tokens as f64);
        }
    }
}

pub(super) fn committed(took: Duration) {
    histogram!("buffaly.commit.duration").record(took);
}

/// Counts what waits in the whole store, since no worker holds a session that waits.
pub(super) async fn keep_measuring_backlog(shared: Arc<Shared>, interval: Duration) {
    loop {
        let began = Instant::now();
        if let Err(error) = measure_backlog(&shared).await {
            tracing::warn!(%error, "the backlog could not be measured");
        }
        // However many sessions there are, this takes a twentieth of the time at most.
        sleep(interval.max(began.elapsed() * 20)).await;
    }
}

async fn measure_backlog(shared: &Shared) -> Result<()> {
    let mut rows = shared.rows(List { tenant: shared.settings.tenant.clone(), ..List::new(1000) });
    let (mut queued, mut approvals) = (0, 0);
    while let Some(row) = rows.try_next().await? {
        if let Ok(summary) = RowSummary::of(&row) {
            (queued, approvals) = (queued + summary.backlog(&row), approvals + summary.approvals);
        }
    }
    gauge!("buffaly.queue.depth").set(queued as f64);
    gauge!("buffaly.approvals.waiting").set(approvals as f64);
    Ok(())
}
