//! Outlasting an outage or a limit of hours: which model a parked turn waits for, and until when.

use std::{collections::BTreeMap, time::Duration};

use serde::{Deserialize, Serialize};

use crate::base::Timestamp;
use crate::machine::{Machine, State};
use crate::plugin::Retry;
use crate::record::entry::{Body, Entry};

/// How long a turn is parked when no server has named a time. That doubles, up to the longest.
const FIRST_WAIT: Duration = Duration::from_secs(15);
const LONGEST_WAIT: Duration = Duration::from_secs(600);

/// A turn's failed requests since a model last answered it.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct Outage {
    since: Option<Timestamp>,
    /// How often the turn has been parked.
    pub(super) parks: u32,
    /// The models that are worth waiting for, each with the earliest time at which it may be asked.
    available: BTreeMap<String, Timestamp>,
    /// The wait after the latest failure. It stays while the next request is under way.
    retry: Option<Retry>,
}

impl Outage {
    /// Whether the model's server has asked for a wait that has not ended.
    pub(super) fn bars(&self, model: &str, now: Timestamp) -> bool {
        self.available.get(model).is_some_and(|time| *time > now)
    }

    /// Whether the turn was parked at its latest failure.
    pub(crate) fn has_parked(&self) -> bool {
        self.retry.as_ref().is_some_and(|retry| retry.parked)
    }
}

impl State {
    pub(crate) fn apply_to_outage(&mut self, entry: &Entry) {
        let (Some(turn), Some(epoch)) = (&mut self.turn, &self.context.epoch) else { return };
        let (outage, model) = (&mut turn.outage, &epoch.start.model);
        match &entry.body {
            Body::ReplyFailed(failed) if failed.rejected.is_none() => {
                outage.since.get_or_insert(entry.at);
                outage.retry = Retry::after(entry);
                match failed.available_at {
                    Some(time) => outage.available.insert(model.clone(), time),
                    None => outage.available.remove(model),
                };
                if failed.parked {
                    (outage.parks, turn.failures) = (outage.parks.saturating_add(1), 0);
                }
            }
            Body::Reply(_) | Body::ReplyFailed(_) | Body::ModelSelected(_) => *outage = Outage::default(),
            // Whoever writes may have mended the server, and must not wait out a time that we only guessed.
            Body::InputQueued(input)
                if input.origin.is_order() && outage.has_parked() && !outage.bars(model, entry.at) =>
            {
                (outage.retry, turn.retry_at) = (None, None);
            }
            _ => {}
        }
    }

    /// The wait for its model that the running turn is in.
    pub(crate) fn retry(&self, now: Timestamp) -> Option<&Retry> {
        let turn = self.turn.as_ref().filter(|turn| turn.ending.is_none())?;
        turn.outage.retry.as_ref().filter(|retry| retry.at > now)
    }

    pub(crate) fn is_parked(&self, now: Timestamp) -> bool {
        self.retry(now).is_some_and(|retry| retry.parked)
    }
}

impl Machine {
    /// The model that can be asked soonest, and when, unless that is past the limit. `current` is when the one that has
    /// just failed may be asked again, if it is worth waiting for.
    pub(super) fn soonest_model(&self, current: Option<Timestamp>) -> Option<(String, Timestamp)> {
        let (outage, limits) = (&self.state.turn.as_ref()?.outage, &self.profile.limits);
        let failed = &self.state.context.epoch.as_ref()?.start.model;
        let earliest = self.now.after(self.backoff(FIRST_WAIT, outage.parks, LONGEST_WAIT));
        let times = self.models().filter_map(|model| {
            let available = if model == failed { current } else { outage.available.get(model).copied() };
            Some((model, available?.max(earliest)))
        });
        // Of several with one time, this gives the first in the profile's order.
        let (model, time) = times.min_by_key(|(_, time)| *time)?;
        let end = outage.since.unwrap_or(self.now).after(limits.outage);
        (limits.retries > 0 && time <= end).then(|| (model.to_owned(), time))
    }
}
