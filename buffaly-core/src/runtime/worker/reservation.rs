//! Setting a request's cost aside before it is made, so that a team's requests cannot pass a budget together.
//!
//! A session first commits its reservation to its row, and then reads the others'. Of two that race, at least one
//! sees the other, takes its own back and tries again later.

use std::time::Duration;

use tokio::sync::oneshot;

use super::leases::{LeaseGuard, Signal};
use crate::base::{Error, ErrorKind, Result, Timestamp, json};
use crate::model::{ModelInfo, Usage};
use crate::plugin::Scope;
use crate::record::Spent;
use crate::runtime::team::Standing;

/// The limit that a reply gets under a budget if it has none.
const USUAL_OUTPUT: u32 = 8192;
/// A reply with less room than this is not worth its request.
const LEAST_OUTPUT: u32 = 16;
const LONGEST_WAIT: Duration = Duration::from_secs(2);

/// A request that is about to be made.
pub(super) struct Wanted<'a> {
    pub(crate) model: &'a str,
    pub(crate) info: &'a ModelInfo,
    pub(crate) input: u64,
    pub(crate) output: Option<u32>,
    /// A turn counts from its first reply.
    pub(super) begins_turn: bool,
}

impl Wanted<'_> {
    fn cost(&self, output: u32) -> Spent {
        let mut usage = Usage::new(self.input, output.into());
        self.info.price(&mut usage);
        Spent { turns: self.begins_turn.into(), ..Spent::on(usage, usage) }
    }

    /// Some servers refuse a limit that passes the window, and the input is only an estimate.
    fn usual_output(&self) -> u32 {
        let input = u32::try_from(self.input).unwrap_or(u32::MAX);
        let room = self.info.context_tokens.map_or(u32::MAX, |window| window.saturating_sub(input) / 4 * 3);
        room.clamp(LEAST_OUTPUT, USUAL_OUTPUT)
    }

    /// The longest reply up to `most` that every budget can pay for.
    fn affordable(&self, most: u32, standings: &[Standing], now: Timestamp) -> Result<u32> {
        let (mut low, mut high) = (LEAST_OUTPUT.min(most), most);
        for standing in standings {
            standing.check_prices(self.model, self.info)?;
            if let Some(fact) = standing.budget.shortfall(standing.spent, self.cost(low)) {
                let advice = match standing.budget.period {
                    Some(period) => format!("it renews at {}", period.around(now).end),
                    None => "give it a new one to go on".to_owned(),
                };
                let message = format!("the budget of {} is spent: {fact}; {advice}", standing.owner);
                return Err(Error::new(ErrorKind::OverBudget, message));
            }
        }
        while low < high {
            let middle = high - (high - low) / 2;
            match standings.iter().all(|one| one.budget.shortfall(one.spent, self.cost(middle)).is_none()) {
                true => low = middle,
                false => high = middle - 1,
            }
        }
        Ok(low)
    }
}

impl LeaseGuard {
    /// Waits until the budgets have room for a request beside those under way, or fails if they never will. It gives a
    /// limit for the reply if they need one. The reservation ends with the step.
    pub(crate) async fn reserve(&self, scope: &Scope, wanted: Wanted<'_>) -> Result<Option<u32>> {
        let own_limit = wanted.output.or(wanted.info.max_output_tokens);
        let most = own_limit.unwrap_or_else(|| wanted.usual_output());
        let (mut is_posted, mut wait) = (false, self.shared.settings.poll_interval);
        loop {
            let standings = self.retry(|| self.shared.budgets(scope)).await?;
            let output = wanted.affordable(most, &standings, self.shared.clock.now())?;
            let cost = wanted.cost(output);
            if standings.iter().any(|one| one.budget.shortfall(one.spent + one.reserved, cost).is_some()) {
                if std::mem::take(&mut is_posted) {
                    self.post_reservation(Spent::default()).await;
                }
                let jitter = json::digest(&[&self.lease.incarnation.to_string(), &format!("{wait:?}")]) % 256;
                tokio::time::sleep(wait.mul_f64(0.5 + jitter as f64 / 512.0)).await;
                wait = (wait * 5 / 4).min(LONGEST_WAIT);
            } else if is_posted || standings.iter().all(|one| !one.is_shared) {
                let is_unbounded = own_limit.is_none() && standings.iter().any(|one| one.budget.counts_output());
                return Ok((output < most || is_unbounded).then_some(output));
            } else {
                is_posted = self.post_reservation(cost).await;
            }
        }
    }

    /// Says whether it is known to be in the session's row.
    async fn post_reservation(&self, cost: Spent) -> bool {
        let (sender, committed) = oneshot::channel();
        let _ = self.runner.signals.send(Signal::Reserve(cost, sender));
        let is_posted = committed.await.is_ok();
        tokio::task::yield_now().await;
        is_posted
    }
}
