//! Claiming due sessions, and keeping the leases of those that this process runs.

mod bill;
mod caller;
mod calls;
mod gather;
mod handler;
mod leases;
mod opened;
mod outbox;
mod question;
mod reservation;
pub(crate) mod runner;
mod step;
mod tasks;

use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::time::Duration;

use futures::{StreamExt, TryStreamExt, future::join_all};
pub(crate) use leases::{Leases, MAX_STORE_DELAY, Signal};
pub(crate) use opened::{Interest, Opened};
pub(crate) use runner::Mode;
use tokio::time::{Instant, MissedTickBehavior, interval, sleep};

use super::{RowSummary, Serve, Shared};
use crate::base::{Result, SessionId, lock};
use crate::machine::CLOCK_SLACK;
use crate::record::Request;
use crate::storage::{Claim, List, Renew, Renewal};

/// The most sessions in one claim, so that workers share a backlog.
const CLAIM_BATCH: usize = 64;
/// How long after its start a worker looks for schedules that a wrong clock has put off.
const CLOCK_CHECK: Duration = Duration::from_secs(60);

pub(super) fn start(shared: &Arc<Shared>) {
    let closed = || shared.shutdown.closed.clone();
    if let Some(relay) = &shared.settings.relay {
        tokio::spawn(closed().run_until_cancelled_owned(relay.receive(shared.subscribers.clone())));
    }
    if shared.settings.serve != Serve::Nothing && !shared.roster.profiles.is_empty() {
        if let Some(hints) = shared.store.changes() {
            let shared = Arc::clone(shared);
            let follow = hints.for_each(move |session| {
                shared.attend_to(&session);
                std::future::ready(())
            });
            tokio::spawn(closed().run_until_cancelled_owned(follow));
        }
        tokio::spawn(closed().run_until_cancelled_owned(keep_leases(Arc::clone(shared))));
        // A shutdown waits for this too, since a claim that is under way brings more runners.
        shared.shutdown.runners.spawn(closed().run_until_cancelled_owned(keep_claiming(Arc::clone(shared))));
    }
    shared.shutdown.runners.close();
}

async fn keep_claiming(shared: Arc<Shared>) {
    let mut adopt_at = Instant::now();
    let (mut clock_at, mut last_time) = (Instant::now() + CLOCK_CHECK, shared.clock.now());
    while !shared.shutdown.draining.is_cancelled() {
        // Teams are looked at only in some passes, and a change must not be slept on before one of those.
        let is_thorough = shared.settings.serve != Serve::Opened || adopt_at <= Instant::now();
        let change = is_thorough.then(|| shared.store.next_change(None)).flatten();
        let claimed = async {
            if adopt_at <= Instant::now() {
                adopt_at = Instant::now() + shared.settings.poll_interval.saturating_mul(5);
                shared.adopt_teams().await?;
            }
            let now = shared.clock.now();
            if std::mem::replace(&mut last_time, now) > now.after(CLOCK_SLACK) {
                shared.leases.has_checked_clock.store(false, Ordering::Relaxed);
                clock_at = Instant::now();
            }
            if clock_at <= Instant::now() {
                shared.wake_misdated().await?;
            }
            claim(&shared).await
        };
        let (pause, change) = match claimed.await {
            Ok(has_more) => {
                shared.clear_trouble(None);
                if has_more {
                    continue;
                }
                (shared.settings.poll_interval, change)
            }
            Err(error) => {
                shared.report(None, &error);
                (shared.settings.poll_interval.saturating_mul(10), None)
            }
        };
        let rest = async {
            sleep(pause).await;
            let until_check = clock_at.checked_duration_since(Instant::now()).unwrap_or(CLOCK_CHECK);
            shared.while_unchanged(change, until_check).await;
        };
        tokio::select! {
            biased;
            () = shared.leases.wake.notified() => {}
            () = shared.shutdown.draining.cancelled() => {}
            () = rest => {}
        }
    }
}

/// Says whether more may be due.
async fn claim(shared: &Arc<Shared>) -> Result<bool> {
    // Leases that ran out during an outage make this worker's own sessions due, and claiming one of
    // those would abort its tools as after a crash.
    let renewed = *lock(&shared.leases.renewed);
    if renewed.is_none_or(|renewed| renewed.until(shared.clock.now()) > shared.settings.lease / 2) {
        renew(shared).await?;
    }
    let mut targets = match shared.settings.serve {
        Serve::Opened => shared.maybe_due().await?.into_iter().map(Some).collect(),
        _ => vec![None],
    }
    .into_iter();
    let (has_companions, mut has_more) = (shared.roster.profiles.values().any(|profile| profile.role.is_some()), false);
    loop {
        // One claim serves both kinds of session, so it may take no more than either has room for.
        let (others, companions) = shared.leases.room(shared.settings.concurrency);
        let rooms = [others, if has_companions { companions } else { 0 }];
        let room = rooms.into_iter().filter(|room| *room > 0).min().unwrap_or(0).min(CLAIM_BATCH);
        let pools = shared.pools_of(|profile| if profile.role.is_some() { companions > 0 } else { others > 0 });
        let claims = targets.by_ref().take(room).map(|session| claim_and_run(shared, session, pools.clone(), room));
        let counts = join_all(claims).await;
        if counts.is_empty() {
            return Ok(has_more);
        }
        has_more |= counts.into_iter().sum::<Result<usize>>()? >= room;
    }
}

impl Shared {
    /// Wakes the sessions with schedules that were last written in the future, so that their times are corrected.
    /// It does so once, and again after the clock has been set back.
    pub(super) async fn wake_misdated(&self) -> Result<()> {
        if self.settings.serve == Serve::Opened || self.leases.has_checked_clock.load(Ordering::Relaxed) {
            return Ok(());
        }
        let (mut rows, later) = (
            self.rows(List { tenant: self.settings.tenant.clone(), ..List::new(256) }),
            self.clock.now().after(CLOCK_SLACK),
        );
        while let Some(row) = rows.try_next().await? {
            if RowSummary::of(&row).is_ok_and(|summary| summary.has_schedules && summary.updated > later) {
                self.post(&row.session, Request::Wake.key(), Request::Wake, None).await?;
            }
        }
        self.leases.has_checked_clock.store(true, Ordering::Relaxed);
        Ok(())
    }
}

async fn claim_and_run(
    shared: &Arc<Shared>,
    session: Option<SessionId>,
    pools: Vec<String>,
    limit: usize,
) -> Result<usize> {
    let request =
        Claim { tenant: shared.settings.tenant.clone(), session, ..Claim::new(pools, shared.settings.lease, limit) };
    let leases = shared.store.claim(request).await?;
    let claimed = leases.len();
    leases.into_iter().for_each(|lease| drop(runner::spawn(shared, lease, Mode::Worker)));
    Ok(claimed)
}

async fn keep_leases(shared: Arc<Shared>) {
    let mut ticks = interval(shared.settings.poll_interval);
    ticks.set_missed_tick_behavior(MissedTickBehavior::Delay);
    let mut change = None;
    loop {
        if !shared.leases.is_running_any() {
            shared.leases.taken.notified().await;
            ticks.reset();
        }
        ticks.tick().await;
        // Renewing is also how runners hear of mail, so a change cuts the wait short.
        shared.while_unchanged(change, shared.settings.lease / 10).await;
        change = shared.store.next_change(None);
        if let Err(error) = renew(&shared).await {
            change = None;
            tracing::warn!(%error, "leases could not be renewed");
            ticks.reset_after(shared.settings.poll_interval.saturating_mul(5).min(shared.settings.lease / 10));
        }
    }
}

/// Extends every held lease, and tells runners of their mail or their loss.
async fn renew(shared: &Shared) -> Result<()> {
    let began = shared.clock.now();
    let (leases, runners): (Vec<_>, Vec<_>) = lock(&shared.leases.runners)
        .iter()
        .map(|(session, runner)| ((session.clone(), runner.token), Arc::clone(runner)))
        .unzip();
    if !leases.is_empty() {
        for (runner, renewal) in
            runners.iter().zip(shared.store.renew(Renew::new(leases, shared.settings.lease)).await?)
        {
            match renewal {
                Renewal::Held => {}
                Renewal::HeldWithMail => _ = runner.signals.send(Signal::Mail),
                Renewal::Lost => runner.lost.cancel(),
            }
        }
    }
    *lock(&shared.leases.renewed) = Some(began);
    Ok(())
}
