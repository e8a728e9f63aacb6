//! The one owner of a claimed session: it feeds the machine, commits, and then acts.

use std::{sync::Arc, time::Duration};

use tokio::sync::{OwnedMutexGuard, mpsc, oneshot};
use tokio::task::JoinHandle;
use tokio::time::{Instant, sleep};
use tracing::Instrument;

use super::caller::ModelCaller;
use super::leases::{LeaseGuard, Signal};
use super::outbox::Deliveries;
use super::tasks::Tasks;
use crate::base::{Error, ErrorKind, Result, Seq, Timestamp};
use crate::machine::{Cancel, Draft, Machine};
use crate::plugin::{Profile, SessionState};
use crate::record::entry::{Body, Input, codec};
use crate::record::{Request, Spent};
use crate::runtime::data::redact;
use crate::runtime::{INBOX_PAGE, Link, RowSummary, Shared, load, metrics, pool};
use crate::storage::{Commit, Lease, List, ReadInbox, Then};

/// How long an idle session is kept, so that a prompt next message needs no claim and no load.
const LINGER: Duration = Duration::from_millis(250);
/// A turn that has outlived this many workers runs only while no other such turn does, so that one
/// which crashes the process does not get its neighbours halted too.
const SUSPECT_AFTER: u32 = 2;

/// Why a session was claimed.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Mode {
    Worker,
    /// Only to record its mail, which needs no profile, and then to hand it on.
    InboxOnly,
}

pub(crate) fn spawn(shared: &Arc<Shared>, lease: Lease, mode: Mode) -> JoinHandle<Option<()>> {
    let span = tracing::info_span!("session", tenant = %lease.session.tenant, key = %lease.session.key);
    let (guard, signals) = LeaseGuard::take(shared, lease);
    let run = async move {
        let ran = async {
            let mut runner = Runner::load(Arc::clone(&guard), signals, mode).await?;
            runner.machine.correct_schedules();
            if mode == Mode::InboxOnly { runner.record_mail().await } else { runner.run().await }
        };
        match ran.await {
            Ok(()) => {}
            Err(error) if error.kind() == ErrorKind::LeaseLost => tracing::warn!(%error, "gave the session up"),
            // The lease runs out by itself, which spaces out the attempts.
            Err(error) => guard.shared.report(Some(&guard.lease.session), &error),
        }
    };
    // Sessions can still be sent to after a shutdown, so their inboxes must still be processed.
    let closed = if mode == Mode::InboxOnly && shared.shutdown.closed.is_cancelled() {
        Default::default()
    } else {
        shared.shutdown.closed.clone()
    };
    shared.shutdown.runners.spawn(closed.run_until_cancelled_owned(run).instrument(span))
}

struct Runner {
    guard: Arc<LeaseGuard>,
    link: Link,
    machine: Machine,
    tasks: Tasks,
    deliveries: Deliveries,
    signals: mpsc::UnboundedReceiver<Signal>,
    has_mail: bool,
    /// Whether the next mail is a newer release's. That, and all after it, is left to a newer worker.
    is_outdated: bool,
    direct: Vec<(Box<Input>, oneshot::Sender<Seq>)>,
    /// Keys that the next commit consumes, and the senders who wait for it.
    consumed: Vec<String>,
    senders: Vec<oneshot::Sender<Seq>>,
    /// What the model's step may cost, and whether the row has yet to say so.
    reserved: Spent,
    is_row_stale: bool,
    head: Seq,
    checkpoint_at: Seq,
    last_commit: Instant,
    quarantine: Option<OwnedMutexGuard<()>>,
}

impl Runner {
    async fn load(guard: Arc<LeaseGuard>, signals: mpsc::UnboundedReceiver<Signal>, mode: Mode) -> Result<Self> {
        let (shared, lease) = (&guard.shared, &guard.lease);
        let link = Link::new(shared, &lease.session);
        let (state, checkpoint_at) = guard.retry(|| load::state(&*shared.store, &*link.timeline, lease.head)).await?;
        let (name, lineage) = match &state.created {
            Some(created) => (created.profile.clone(), created.lineage.clone()),
            None => RowSummary::of(&guard.retry(|| shared.row(&lease.session)).await?)
                .map(|row| (row.profile, row.lineage))?,
        };
        let unknown = || codec::damaged(&lease.session, format!("its pool does not match its profile {name:?}"));
        let stand_in = || (mode == Mode::InboxOnly).then(|| Arc::new(Profile::new(&name)));
        let profile = shared.roster.profile_for(&name, &lineage).or_else(stand_in).ok_or_else(unknown)?;
        Ok(Self {
            head: state.head,
            machine: shared.machine(state, Arc::clone(&profile), &lease.session, lease.incarnation),
            tasks: Tasks::new(Arc::clone(&guard), ModelCaller { shared: Arc::clone(shared), profile }, link.clone()),
            link,
            signals,
            deliveries: Deliveries::default(),
            has_mail: true,
            is_outdated: false,
            direct: Vec::new(),
            consumed: Vec::new(),
            senders: Vec::new(),
            reserved: Spent::default(),
            is_row_stale: false,
            checkpoint_at,
            last_commit: Instant::now(),
            quarantine: None,
            guard,
        })
    }

    async fn run(mut self) -> Result<()> {
        if self.guard.shared.roster.can_change() {
            self.machine.expect_customizing();
            // Mail may bring the turn a result, which its own limits cut.
            if self.machine.state().turn.is_some() && self.machine.begin_customizing() {
                self.tasks.customize(&mut self.machine).await;
            }
        }
        if self.guard.lease.abandoned {
            self.recover().await;
        }
        loop {
            self.take_requests().await?;
            // All mail is read before anything is decided, since a later piece may withdraw an earlier.
            if self.has_mail {
                self.commit(Then::Keep).await?;
                continue;
            }
            if self.machine.state().is_paused() {
                return self.commit(Then::Release).await;
            }
            if self.machine.state().binding().is_some_and(|binding| *binding != self.guard.shared.settings.binding) {
                self.machine.drain();
            }
            self.cancel_what_must_end().await;
            if !self.tasks.is_stepping() {
                self.is_row_stale |= std::mem::take(&mut self.reserved) != Spent::default();
            }
            if !self.guard.shared.has_room(self.guard.session()) {
                self.machine.yield_after_turn();
            }
            if self.machine.begin_customizing() {
                self.tasks.customize(&mut self.machine).await;
            }
            let actions = self.machine.decide();
            // No entry marks the end of a parked turn's wait, but the row must stop saying that it waits.
            let has_parked = self.machine.state().turn.as_ref().is_some_and(|turn| turn.outage.has_parked());
            self.is_row_stale |= has_parked && !actions.is_empty();
            let then = if actions.is_empty() && self.tasks.is_empty() { self.at_rest() } else { Then::Keep };
            self.commit(then).await?;
            if then != Then::Keep {
                return Ok(());
            }
            self.deliveries.start(&self.guard, &self.link, self.machine.state(), &self.tasks.trace);
            self.quarantine.take_if(|_| self.machine.state().turn.as_ref().is_none_or(|turn| turn.crashes == 0));
            for action in actions {
                self.tasks.start(action, &self.machine).await?;
            }
            self.wait().await?;
        }
    }

    /// Processes the inbox and decides nothing. The next worker is woken to act on what it records.
    async fn record_mail(mut self) -> Result<()> {
        if self.guard.lease.abandoned {
            self.machine.recover();
        }
        self.take_requests().await?;
        while self.has_mail {
            self.commit(Then::Keep).await?;
            self.take_requests().await?;
        }
        if self.machine.state().is_paused() {
            return self.commit(Then::Release).await;
        }
        if !self.machine.state().team.outbox.is_empty() {
            self.commit(Then::Keep).await?;
            self.deliveries.start(&self.guard, &self.link, self.machine.state(), &self.tasks.trace);
            if let Some(delivered) = self.deliveries.next().await {
                self.deliveries.report(delivered, &mut self.machine, self.guard.shared.clock.now());
            }
        }
        let then = if self.machine.has_business() { Then::WakeAfter(Duration::ZERO) } else { self.release() };
        self.commit(then).await
    }

    async fn recover(&mut self) {
        let shared = &self.guard.shared;
        if self.machine.state().turn.as_ref().is_some_and(|turn| turn.crashes >= SUSPECT_AFTER) {
            tokio::select! {
                biased;
                permit = Arc::clone(&shared.leases.quarantine).lock_owned() => self.quarantine = Some(permit),
                // A person's Kill must not wait its turn.
                Some(signal) = self.signals.recv() => self.note(signal),
                () = shared.shutdown.draining.cancelled() => {}
            }
        }
        self.machine.set_time(self.guard.shared.clock.now());
        self.machine.recover();
    }

    fn note(&mut self, signal: Signal) {
        match signal {
            Signal::Mail => self.has_mail = true,
            Signal::Direct(input, sender) => self.direct.push((input, sender)),
            Signal::Reserve(cost, sender) => {
                (self.reserved, self.is_row_stale) = (cost, true);
                self.senders.push(sender);
            }
        }
    }

    /// Gives the machine a page of mail and then, if that was the last, the direct inputs.
    async fn take_requests(&mut self) -> Result<()> {
        while let Ok(signal) = self.signals.try_recv() {
            self.note(signal);
        }
        let guard = Arc::clone(&self.guard);
        let shared = &guard.shared;
        if shared.shutdown.draining.is_cancelled() {
            self.machine.drain();
        }
        if self.has_mail && !self.is_outdated {
            let page = guard.retry(|| shared.store.inbox(ReadInbox::new(guard.session().clone(), INBOX_PAGE))).await?;
            self.has_mail = page.len() == INBOX_PAGE;
            for mail in page {
                let request = Request::parse(&mail);
                if request.is_err()
                    && let Some(row) =
                        guard.retry(|| shared.store.list(List::one(guard.session().clone()))).await?.pop()
                    && let Err(error) = row.check_version()
                {
                    tracing::warn!(%error, "handing the session over");
                    self.is_outdated = true;
                    break;
                }
                let is_alone = Request::is_redaction(&mail);
                if is_alone {
                    self.commit(Then::Keep).await?;
                }
                self.machine.receive_mail(request);
                self.consumed.push(mail.key);
                if is_alone {
                    self.commit(Then::Keep).await?;
                }
            }
        }
        if self.is_outdated {
            self.machine.drain();
            self.has_mail = false;
            self.direct.clear();
        }
        if !self.has_mail {
            for (input, sender) in std::mem::take(&mut self.direct) {
                // A sender who has given up may have used the inbox, and that mail may be read already.
                if !sender.is_closed() && self.machine.has_room() {
                    let request = Request::Input(*input);
                    self.consumed.push(request.key());
                    self.senders.push(sender);
                    self.machine.receive(request);
                }
            }
        }
        Ok(())
    }

    async fn cancel_what_must_end(&mut self) {
        let out_of_grace = self.guard.shared.shutdown.aborting.is_cancelled();
        if let Some(cancel) = if out_of_grace { Some(Cancel::Everything) } else { self.machine.to_cancel() } {
            self.tasks.cancel(cancel, &mut self.machine).await;
        }
    }

    /// What to do with the lease when nothing is running.
    fn at_rest(&self) -> Then {
        let (shared, state) = (&self.guard.shared, self.machine.state());
        if !state.team.outbox.is_empty() && self.outbox_due_at().is_none() && !shared.shutdown.aborting.is_cancelled() {
            return Then::Keep;
        }
        let is_crowded = !shared.has_room(self.guard.session());
        let stays = match state.activity(shared.clock.now()) {
            // It waits only to retry the model.
            SessionState::Running => !self.machine.lacks_profile() || self.wake_after() == Some(Duration::ZERO),
            SessionState::Idle => !is_crowded && (state.head > self.head || self.last_commit.elapsed() < LINGER),
            _ => false,
        };
        if stays && !shared.shutdown.draining.is_cancelled() && !self.machine.is_draining() {
            Then::Keep
        } else {
            self.release()
        }
    }

    fn release(&self) -> Then {
        let has_outgoing = !self.machine.state().team.outbox.is_empty() && self.outbox_due_at().is_none();
        has_outgoing.then_some(Duration::ZERO).or(self.wake_after()).map_or(Then::Release, Then::WakeAfter)
    }

    fn outbox_due_at(&self) -> Option<Timestamp> {
        self.deliveries.due_at(self.machine.state(), self.guard.shared.clock.now())
    }

    /// How long until it has something to do, if no mail or report comes first.
    fn wake_after(&self) -> Option<Duration> {
        let time = self.machine.wake_at().into_iter().chain(self.outbox_due_at()).min()?;
        Some(self.guard.shared.clock.now().until(time))
    }

    async fn commit(&mut self, then: Then) -> Result<()> {
        let Draft { entries, mut values, turns } = self.machine.take_draft();
        let charges = self.tasks.take_charges(self.machine.state(), turns);
        let has_news = std::mem::take(&mut self.is_row_stale) || !entries.is_empty();
        if !has_news && self.consumed.is_empty() && charges.is_empty() && then == Then::Keep {
            return Ok(());
        }
        let (guard, state) = (&self.guard, self.machine.state());
        let (append, sizes): (_, Vec<_>) = entries.iter().map(|entry| codec::encode_sized(entry, &mut values)).unzip();
        let redacted = entries.iter().find_map(|entry| {
            if let Body::EntryRedacted(redaction) = &entry.body { Some(redaction.entry) } else { None }
        });
        let mut redact = Vec::new();
        if let Some(target) = redacted {
            let erasure = guard.retry(|| redact::erase(&self.link, target)).await?;
            redact = erasure.bodies;
            values.extend(erasure.values.into_iter().chain([load::no_checkpoint()]));
        } else if load::is_checkpoint_due(state, self.checkpoint_at) {
            values.extend(load::checkpoint(state));
            self.checkpoint_at = state.head;
        }
        let summary =
            has_news.then(|| RowSummary::from_state(state, guard.shared.clock.now())).flatten().map(|mut summary| {
                summary.reserved = self.reserved;
                summary.to_json()
            });
        let moves = entries.iter().any(|entry| matches!(entry.body, Body::SessionBound(_) | Body::SessionMoved(_)));
        let pool = match state.created.as_ref().filter(|_| moves) {
            Some(own) => Some(pool::fitting(own, &guard.retry(|| guard.shared.row(guard.session())).await?.pool)),
            None => None,
        };
        let consume = std::mem::take(&mut self.consumed);
        let reader_version = entries.iter().map(|entry| entry.body.reader_version()).fold(1, u32::max);
        let commit = Commit {
            append,
            consume,
            values,
            redact,
            charges,
            pool,
            summary,
            then,
            reader_version,
            ..Commit::new(&guard.lease, self.head)
        };
        let mut senders = std::mem::take(&mut self.senders);
        let began = Instant::now();
        if guard.shared.store.commit(commit.clone()).await.is_err() {
            // Senders turn to the inbox, and so hear of the store's trouble themselves.
            senders.clear();
            guard.retry(|| guard.shared.store.commit(commit.clone())).await?;
        }
        (self.head, self.last_commit) = (state.head, Instant::now());
        metrics::committed(self.last_commit - began);
        for (entry, size) in entries.into_iter().zip(sizes) {
            self.tasks.committed(&entry);
            guard.shared.subscribers.entry(guard.session(), entry, size);
        }
        if let Some(relay) = guard.shared.settings.relay.as_ref().filter(|_| self.head > commit.head) {
            relay.committed(guard.session(), self.head);
        }
        senders.into_iter().for_each(|sender| _ = sender.send(commit.head));
        if redacted.is_some() {
            let (state, checkpoint_at) =
                guard.retry(|| load::state(&*guard.shared.store, &*self.link.timeline, self.head)).await?;
            self.machine.replace_state(state);
            self.checkpoint_at = checkpoint_at;
        }
        Ok(())
    }

    /// Waits until the machine may have something to do, and gives it the reports that have come.
    async fn wait(&mut self) -> Result<()> {
        let shared = Arc::clone(&self.guard.shared);
        let is_draining = self.machine.is_draining();
        let is_idle = self.tasks.is_empty() && !self.deliveries.is_under_way() && self.machine.state().turn.is_none();
        let linger = is_idle.then(|| LINGER.saturating_sub(self.last_commit.elapsed()));

        // Whatever is due during a shutdown is left to the next worker.
        let timer = self.wake_after().into_iter().chain(linger).min().filter(|_| !is_draining);
        let (mut report, mut delivered) = (None, None);
        tokio::select! {
            biased;
            () = self.guard.runner.lost.cancelled() => {
                let message = format!("another worker took session {}", self.guard.session());
                return Err(Error::new(ErrorKind::LeaseLost, message));
            }
            Some(next) = self.tasks.next() => report = Some(next),
            Some(round) = self.deliveries.next() => delivered = Some(round),
            Some(signal) = self.signals.recv() => self.note(signal),
            () = shared.shutdown.draining.cancelled(), if !is_draining => {}
            () = shared.shutdown.aborting.cancelled() => {}
            () = sleep(timer.unwrap_or_default()), if timer.is_some() => {}
        }
        self.machine.set_time(shared.clock.now());
        if let Some(delivered) = delivered {
            self.deliveries.report(delivered, &mut self.machine, shared.clock.now());
        }
        while let Some(next) = report.take().or_else(|| self.tasks.try_next()) {
            self.tasks.deliver(next, &mut self.machine);
        }
        Ok(())
    }
}
