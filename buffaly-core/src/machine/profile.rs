//! Which profile a session runs with, where the host customizes profiles or moves the session to another.

use std::{sync::Arc, time::Duration};

use serde::{Deserialize, Serialize};

use super::{Machine, State};
use crate::base::{Result, Seq, Timestamp};
use crate::builtin;
use crate::plugin::Profile;
use crate::record::entry::{Body, Entry, Failure, ProfileFailed, ProfileMended, SessionMoved};

/// The host's function is asked again after as long as it has failed so far, within these bounds.
const RETRY_DELAYS: (Duration, Duration) = (Duration::from_secs(1), Duration::from_secs(60));

/// Whether the machine's profile is the one to run with.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Freshness {
    /// Nobody customizes it.
    Fixed,
    Fresh,
    /// The host's function is to be asked, from this time on.
    Stale(Timestamp),
    Asked,
}

/// The latest failure of the host's function, until it works again.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct ProfileFault {
    pub(crate) failure: Failure,
    entry: Seq,
    since: Timestamp,
}

impl State {
    pub(super) fn apply_to_profile(&mut self, entry: &Entry) {
        match (&entry.body, &mut self.created) {
            (Body::ProfileFailed(ProfileFailed { failure }), _) => {
                let since = self.profile_fault.as_ref().map_or(entry.at, |fault| fault.since);
                self.profile_fault = Some(ProfileFault { failure: failure.clone(), entry: entry.seq, since });
            }
            (Body::ProfileMended(_) | Body::SessionForked(_), _) => self.profile_fault = None,
            (Body::SessionMoved(SessionMoved { profile }), Some(created)) => {
                let root = created.lineage.ancestors.first_mut();
                root.map_or(&mut created.profile, |root| &mut root.profile).clone_from(profile);
            }
            _ => {}
        }
    }

    /// A profile with the tools that the sender of the running turn's message offers.
    pub(super) fn with_senders_tools(&self, profile: &Arc<Profile>) -> Arc<Profile> {
        builtin::with_senders_tools(profile, self.turn.as_ref().map_or(&[], |turn| &turn.senders_tools))
    }

    /// A failure that waiting will not mend, if the host's function has been asked since all else happened.
    pub(crate) fn lasting_profile_failure(&self) -> Option<&Failure> {
        let fault = self.profile_fault.as_ref().filter(|fault| fault.entry == self.head)?;
        Some(&fault.failure).filter(|failure| !failure.kind.is_transient())
    }
}

impl Machine {
    /// Starts nothing until the host's function has been asked, now and after each turn.
    pub(crate) fn expect_customizing(&mut self) {
        self.freshness = Freshness::Stale(self.now);
    }

    /// Whoever writes may have mended the settings.
    pub(super) fn cut_the_delay(&mut self) {
        if matches!(self.freshness, Freshness::Stale(_)) {
            self.expect_customizing();
        }
    }

    pub(super) fn has_profile(&self) -> bool {
        matches!(self.freshness, Freshness::Fixed | Freshness::Fresh)
    }

    /// Whether it has work that cannot go on for want of a profile.
    pub(crate) fn lacks_profile(&self) -> bool {
        let state = &self.state;
        let has_work = || match &state.turn {
            Some(turn) => turn.ending.is_none(),
            None if state.suspension().is_none() && !(state.queue.is_empty() && state.team.events.is_empty()) => true,
            None => self.is_awake() && (self.arrived.is_some() || state.context.compaction_due.is_some()),
        };
        !self.has_profile() && has_work()
    }

    /// When the host's function is to be asked, if it is.
    pub(super) fn customizing_at(&self) -> Option<Timestamp> {
        match self.freshness {
            Freshness::Stale(time) if self.lacks_profile() => Some(time),
            _ => None,
        }
    }

    /// Says whether to ask the host's function now. The answer goes to [`customized`](Self::customized).
    pub(crate) fn begin_customizing(&mut self) -> bool {
        let is_due = self.customizing_at().is_some_and(|time| time <= self.now) && self.may_start();
        if is_due {
            self.freshness = Freshness::Asked;
        }
        is_due
    }

    pub(crate) fn customized(&mut self, profile: Result<Arc<Profile>>) {
        match profile {
            Ok(profile) => {
                (self.profile, self.own_profile) = (self.state.with_senders_tools(&profile), profile);
                self.freshness = Freshness::Fresh;
                if self.state.profile_fault.is_some() {
                    self.record(Body::ProfileMended(ProfileMended {}));
                }
            }
            Err(error) => self.profile_failed(Failure::new(error.kind(), self.secrets.scrub(&error.to_string()))),
        }
    }

    fn profile_failed(&mut self, failure: Failure) {
        self.queue_arrived();
        let fault = self.state.profile_fault.as_ref();
        let lasted = fault.map_or(Duration::ZERO, |fault| fault.since.until(self.now));
        self.freshness = Freshness::Stale(self.now.after(lasted.clamp(RETRY_DELAYS.0, RETRY_DELAYS.1)));
        // An outage of days is one entry, however its errors are worded.
        let is_same = |known: &Failure| *known == failure || known.kind.is_transient() && failure.kind.is_transient();
        if !fault.is_some_and(|fault| fault.entry == self.state.head && is_same(&fault.failure)) {
            self.record(Body::ProfileFailed(ProfileFailed { failure }));
        }
        self.turn_parent_away();
    }

    /// A profile serves for one turn, one compaction between turns, or one event that needs no turn.
    pub(super) fn age_profile(&mut self, body: &Body) {
        let is_used_up = match body {
            Body::TurnCompleted(_) => true,
            Body::ReviewRecorded(_) => self.state.turn.is_none(),
            Body::EpochStarted(epoch) => {
                self.state.turn.is_none() && self.state.context.compaction_due.is_some() && epoch.snapshot.is_some()
            }
            _ => false,
        };
        if is_used_up && self.freshness == Freshness::Fresh {
            self.expect_customizing();
        }
    }

    /// The session then needs other workers, so this one leaves.
    pub(super) fn move_to(&mut self, profile: String) {
        let Some(created) = &self.state.created else { return };
        let is_due = match created.lineage.ancestors.first() {
            Some(root) => root.profile != profile,
            None => created.profile != profile && (self.state.turn.is_none() || self.state.is_ending()),
        };
        if is_due {
            self.record(Body::SessionMoved(SessionMoved { profile }));
            self.drain();
        }
    }
}
