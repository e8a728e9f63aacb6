//! Sleeping, and recurring messages.

use std::collections::BTreeMap;

use super::{Machine, Slot};
use crate::base::{CallId, Limits, Timestamp};
use crate::plugin::tool::Wake;
use crate::record::Delivery;
use crate::record::entry::{
    Awaited, Body, CallStatus, Input, Origin, Redaction, ScheduleFired, ScheduleRemoved, ScheduleSet,
};

/// A clock may be behind the last writer's by this much. Taking less for a fault would fire a time twice.
pub(crate) const CLOCK_SLACK: std::time::Duration = std::time::Duration::from_secs(3600);

/// By name, each with its next time.
pub(crate) type Schedules = BTreeMap<String, ScheduleSet>;

pub(super) fn apply(schedules: &mut Schedules, body: &Body) {
    match body {
        Body::ScheduleSet(set) if set.input.text == Redaction::MASK => _ = schedules.remove(&set.name),
        Body::ScheduleSet(set) => _ = schedules.insert(set.name.clone(), set.clone()),
        Body::ScheduleFired(fired) => match fired.next.zip(schedules.get_mut(&fired.name)) {
            Some((next, set)) => set.next = next,
            None => _ = schedules.remove(&fired.name),
        },
        Body::ScheduleRemoved(removed) => _ = schedules.remove(&removed.name),
        Body::SessionForked(_) => schedules.clear(),
        _ => {}
    }
}

impl Machine {
    pub(super) fn sleep(&mut self, call: CallId, wake: Wake) {
        let until = match wake {
            Wake::At(time) => time,
            Wake::After(delay) => self.now.after(delay),
        };
        let longest = self.profile.limits.sleep;
        if self.now.until(until) > longest {
            let (now, seconds) = (self.now, longest.as_secs());
            return self.finish(
                call,
                CallStatus::Failed,
                &format!("it is now {now}, and one sleep lasts at most {seconds} seconds."),
            );
        }
        self.park(call, Some(until), Awaited::Time);
    }

    /// A sleep that a queued message has cut short has no end any more.
    pub(super) fn settle_sleep(&mut self, slot: &Slot, until: Option<Timestamp>) {
        let now = self.now;
        let cause = match until {
            Some(until) if until <= now => "",
            _ if self.state.queue.iter().any(|input| input.delivery == Delivery::Steer) => {
                "A message has woken you early. "
            }
            None => "A message has woken you early, which you read once this turn ends. ",
            Some(_) => return,
        };
        self.finish(slot.id, CallStatus::Succeeded, &format!("{cause}It is now {now}."));
    }

    /// Brings forward each schedule whose next time was worked out by a clock that ran ahead.
    pub(crate) fn correct_schedules(&mut self) {
        let later = self.now.after(CLOCK_SLACK);
        let corrected = |set: &ScheduleSet| {
            set.cron.next_after(later).filter(|next| *next < set.next)?;
            Some(ScheduleSet { next: set.cron.next_after(self.now)?, ..set.clone() })
        };
        for set in
            self.state.schedules.values().filter(|set| set.next > later).filter_map(corrected).collect::<Vec<_>>()
        {
            self.record(Body::ScheduleSet(set));
        }
    }

    pub(super) fn set_schedule(&mut self, set: ScheduleSet) {
        self.correct_schedules();
        let is_same = |old: &ScheduleSet| {
            old.cron == set.cron && Input { id: set.input.id.clone(), ..old.input.clone() } == set.input
        };
        let schedules = &self.state.schedules;
        if schedules.get(&set.name).map_or(schedules.len() < Limits::MAX_SCHEDULES, |old| !is_same(old)) {
            self.record(Body::ScheduleSet(set));
        }
    }

    pub(super) fn remove_schedule(&mut self, name: String) {
        if self.state.schedules.contains_key(&name) {
            self.record(Body::ScheduleRemoved(ScheduleRemoved { name }));
        }
    }

    /// When a schedule next fires, unless the session is suspended.
    pub(super) fn next_firing(&self) -> Option<Timestamp> {
        self.state.schedules.values().map(|set| set.next).min().filter(|_| self.state.suspension().is_none())
    }

    pub(super) fn fire_schedules(&mut self) {
        while self.state.suspension().is_none()
            && let Some(set) =
                self.state.schedules.values().filter(|set| set.next <= self.now).min_by_key(|set| set.next)
        {
            let ScheduleSet { name, cron, input, next: due } = set.clone();
            self.queue_arrived();
            let is_its =
                |queued: &Input| matches!(&queued.origin, Origin::Schedule { name: other, .. } if *other == name);
            let is_skipped = self.state.queue.iter().any(is_its);
            self.record(Body::ScheduleFired(ScheduleFired {
                name: name.clone(),
                due,
                next: cron.next_after(self.now),
            }));
            if !is_skipped {
                self.arrived = Some(Input { id: self.own_id(), origin: Origin::Schedule { name, due }, ..input });
            }
        }
    }
}
