//! Counting what requests cost, for whoever the running task works for.

use std::sync::{Arc, Mutex};

use crate::base::{Clock, Tenant, json, lock, text};
use crate::model::Usage;
use crate::storage::{Charge, Counts, Labels};

/// The longest user or model in the ledger.
const LABEL_BYTES: usize = 256;

tokio::task_local!(static METER: Meter);

/// Enters a request that the runtime did not make in the ledger, such as an embedder's, or that of a tool which asks a
/// model by itself. `model` is its name, as `provider:name`. Without both counts of tokens, it is marked as an estimate.
///
/// It is charged to whoever the calling task works for: the session and user of a tool, a hook or a companion, or the
/// session that is being indexed. In any other task, one that you spawn included, it does nothing.
pub fn count_usage(model: &str, usage: Usage) {
    if let Some(meter) = Meter::current() {
        meter.charge(model, usage, !usage.is_counted());
    }
}

/// Collects charges until they are stored.
#[derive(Clone)]
pub(crate) struct Meter {
    pub(crate) tenant: Tenant,
    labels: Labels,
    clock: Clock,
    pending: Arc<Mutex<Vec<Charge>>>,
}

impl Meter {
    pub(crate) fn new(tenant: Tenant, team: &str, session: &str, clock: Clock) -> Self {
        let labels = Labels { team: team.to_owned(), session: session.to_owned(), ..Labels::default() };
        Self { tenant, labels, clock, pending: Arc::default() }
    }

    pub(crate) fn current() -> Option<Self> {
        METER.try_with(Self::clone).ok()
    }

    /// The same meter, for what one user's message leads to.
    pub(crate) fn for_user(&self, user: Option<&str>) -> Self {
        let mut meter = self.clone();
        meter.labels.user = label(user.unwrap_or_default());
        meter
    }

    /// Makes it the current one while this work runs.
    pub(crate) fn over<F: Future>(self, work: F) -> impl Future<Output = F::Output> {
        METER.scope(self, work)
    }

    pub(crate) fn charge(&self, model: &str, usage: Usage, is_estimate: bool) {
        let count = |count: Option<u64>| count.unwrap_or(0).min(Counts::MOST);
        let counts = Counts {
            requests: 1,
            turns: 0,
            input_tokens: count(usage.input_tokens),
            output_tokens: count(usage.output_tokens),
            cached_tokens: count(usage.cached_tokens),
            cache_write_tokens: count(usage.cache_write_tokens),
            reasoning_tokens: count(usage.reasoning_tokens),
            microdollars: count(usage.microdollars),
            unpriced_requests: usage.microdollars.is_none().into(),
            estimated_requests: is_estimate.into(),
        };
        self.push(model, counts);
    }

    /// Counts a turn with the request that began it, unless that is stored already or a hook answered in its place.
    pub(crate) fn count_turn(&self, model: &str) {
        let counted = lock(&self.pending).last_mut().map(|last| last.counts.turns += 1);
        counted.unwrap_or_else(|| self.push(model, Counts { turns: 1, ..Counts::default() }));
    }

    fn push(&self, model: &str, counts: Counts) {
        let labels = Labels { model: label(model), ..self.labels.clone() };
        lock(&self.pending).push(Charge::new(self.tenant.clone(), self.clock.now(), labels, counts));
    }

    pub(crate) fn take(&self) -> Vec<Charge> {
        std::mem::take(&mut lock(&self.pending))
    }
}

/// A long name ends in a digest of the whole, so that two stay apart.
fn label(name: &str) -> String {
    match name.len() <= LABEL_BYTES {
        true => name.to_owned(),
        false => format!("{}~{:016x}", text::head(name, LABEL_BYTES - 17), json::digest(&[name])),
    }
}
