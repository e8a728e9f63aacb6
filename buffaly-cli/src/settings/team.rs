//! The settings of teams: limits, and which profiles need each other.

use std::time::Duration;

use buffaly_core::Limits;

use super::{ProfileSettings, Settings, file::Table};

pub(super) fn limits(own: &Table, top: &Table) -> Limits {
    let mut limits = Limits::default();
    limits.rounds = own.max_rounds.or(top.max_rounds).unwrap_or(limits.rounds);
    limits.outage = own.max_outage_seconds.or(top.max_outage_seconds).map_or(limits.outage, Duration::from_secs);
    limits.depth = own.max_depth.or(top.max_depth).unwrap_or(limits.depth);
    limits.children = own.max_children.or(top.max_children).unwrap_or(limits.children);
    limits.hops = own.max_hops.or(top.max_hops).unwrap_or(limits.hops);
    limits.guidance = own.max_guidance.or(top.max_guidance).unwrap_or(limits.guidance);
    limits.sleep = own.max_sleep_seconds.or(top.max_sleep_seconds).map_or(limits.sleep, Duration::from_secs);
    let seconds = own.answer_timeout_seconds.or(top.answer_timeout_seconds);
    limits.answer_timeout = seconds.map_or(limits.answer_timeout, |seconds| Duration::from_secs(seconds.get().into()));
    let seconds = own.approval_timeout_seconds.or(top.approval_timeout_seconds);
    limits.approval_timeout = seconds.map(|seconds| Duration::from_secs(seconds.get().into()));
    limits
}

impl Settings {
    /// Those of these profiles that the settings have, in order, and then their specialists' at every depth.
    pub(crate) fn with_specialists<'a>(&'a self, names: impl IntoIterator<Item = &'a str>) -> Vec<&'a ProfileSettings> {
        let (mut wanted, mut found) = (std::collections::VecDeque::from_iter(names), Vec::<&ProfileSettings>::new());
        while let Some(name) = wanted.pop_front() {
            if let Some(profile) = self.profiles.iter().find(|profile| profile.name == name)
                && !found.iter().any(|other| other.name == name)
            {
                wanted.extend(profile.specialists.keys().map(String::as_str));
                found.push(profile);
            }
        }
        found
    }
}
