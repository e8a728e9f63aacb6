//! The one owner of a claimed session: it feeds the machine, commits, and then acts.

use std::{sync::Arc, time::Duration};

use tokio::{
    sync::{OwnedMutexGuard, mpsc, oneshot},
    task::JoinHandle,
    time::{Instant, sleep},
};
use tracing::Instrument;

use super::{
    Link, Shared,
    courier::Post,
    load::{self, INBOX_PAGE},
    models::Reach,
    pool, redact,
    seat::{Seat, Signal},
    summary::Summary,
    tasks::Tasks,
};
use crate::{
    Error, ErrorKind, Profile, Result, Seq, SessionState, Spent, Timestamp,
    entry::{Body, Input, codec},
    machine::{Cancel, Draft, Machine, Request},
    store::{Commit, Lease, List, ReadInbox, Then},
};

/// How long an idle session is kept, so that a prompt next message needs no claim and no load.
const LINGER: Duration = Duration::from_millis(250);
/// A turn that has outlived this many workers runs only while no other such turn does, so that one
/// which crashes the process does not get its neighbours halted too.
const SUSPECT_AFTER: u32 = 2;

/// Why a session was claimed.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Role {
    Worker,
    /// Only to record its mail, which needs no profile, and then to hand it on.
    Clerk,
}

pub(super) fn spawn(shared: &Arc<Shared>, lease: Lease, role: Role) -> JoinHandle<Option<()>> {
    let span = tracing::info_span!("session", tenant = %lease.session.tenant, key = %lease.session.key);
    let (seat, signals) = Seat::take(shared, lease);
    let run = async move {
        let ran = async {
            let mut runner = Runner::load(Arc::clone(&seat), signals, role).await?;
            runner.machine.correct_schedules();
            if role == Role::Clerk { runner.record_mail().await } else { runner.run().await }
        };
        match ran.await {
            Ok(()) => {}
            Err(error) if error.kind() == ErrorKind::LeaseLost => tracing::warn!(%error, "gave the session up"),
            // The lease runs out by itself, which spaces out the attempts.
            Err(error) => seat.shared.report(Some(&seat.lease.session), &error),
        }
    };
    // Sessions can still be sent to after a shutdown, which takes a clerk.
    let closed =
        if role == Role::Clerk && shared.closed.is_cancelled() { Default::default() } else { shared.closed.clone() };
    shared.runners.spawn(closed.run_until_cancelled_owned(run).instrument(span))
}

struct Runner {
    seat: Arc<Seat>,
    link: Link,
    machine: Machine,
    tasks: Tasks,
    post: Post,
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
    snapshot_at: Seq,
    last_commit: Instant,
    quarantine: Option<OwnedMutexGuard<()>>,
}

impl Runner {
    async fn load(seat: Arc<Seat>, signals: mpsc::UnboundedReceiver<Signal>, role: Role) -> Result<Self> {
        let (shared, lease) = (&seat.shared, &seat.lease);
        let link = Link::new(shared, &lease.session);
        let (state, snapshot_at) = seat.persist(|| load::state(&*shared.store, &*link.timeline, lease.head)).await?;
        let (name, lineage) = match &state.created {
            Some(created) => (created.profile.clone(), created.lineage.clone()),
            None => Summary::of(&seat.persist(|| shared.row(&lease.session)).await?)
                .map(|row| (row.profile, row.lineage))?,
        };
        let unknown = || codec::damaged(&lease.session, format!("its pool does not match its profile {name:?}"));
        let stand_in = || (role == Role::Clerk).then(|| Arc::new(Profile::new(&name)));
        let profile = shared.profile_for(&name, &lineage).or_else(stand_in).ok_or_else(unknown)?;
        Ok(Self {
            head: state.head,
            machine: Machine::new(
                state,
                Arc::clone(&profile),
                lease.session.key.clone(),
                lease.incarnation,
                shared.secrets.clone(),
                shared.clock.now(),
            ),
            tasks: Tasks::new(Arc::clone(&seat), Reach { shared: Arc::clone(shared), profile }, link.clone()),
            link,
            signals,
            post: Post::default(),
            has_mail: true,
            is_outdated: false,
            direct: Vec::new(),
            consumed: Vec::new(),
            senders: Vec::new(),
            reserved: Spent::default(),
            is_row_stale: false,
            snapshot_at,
            last_commit: Instant::now(),
            quarantine: None,
            seat,
        })
    }

    async fn run(mut self) -> Result<()> {
        if self.seat.lease.abandoned {
            self.recover().await;
        }
        loop {
            self.take_requests().await?;
            // All mail is read before anything is decided, since a later piece may withdraw an earlier.
            if self.has_mail {
                self.commit(Then::Keep).await?;
                continue;
            }
            if self.machine.is_paused() {
                return self.commit(Then::Release).await;
            }
            if self.machine.state().binding().is_some_and(|binding| *binding != self.seat.shared.binding) {
                self.machine.drain();
            }
            self.cancel_what_must_end().await;
            if !self.tasks.is_stepping() {
                self.is_row_stale |= std::mem::take(&mut self.reserved) != Spent::default();
            }
            if !self.seat.shared.has_room(self.seat.session()) {
                self.machine.yield_after_turn();
            }
            let actions = self.machine.decide();
            let then = if actions.is_empty() && self.tasks.is_empty() { self.at_rest() } else { Then::Keep };
            self.commit(then).await?;
            if then != Then::Keep {
                return Ok(());
            }
            self.post.start(&self.seat, &self.link, self.machine.state());
            self.quarantine.take_if(|_| self.machine.state().turn.as_ref().is_none_or(|turn| turn.crashes == 0));
            for action in actions {
                self.tasks.start(action, self.machine.state()).await?;
            }
            self.wait().await?;
        }
    }

    /// A clerk's whole work. The next worker is woken to act on what it records.
    async fn record_mail(mut self) -> Result<()> {
        if self.seat.lease.abandoned {
            self.machine.recover();
        }
        self.take_requests().await?;
        while self.has_mail {
            self.commit(Then::Keep).await?;
            self.take_requests().await?;
        }
        if self.machine.is_paused() {
            return self.commit(Then::Release).await;
        }
        if !self.machine.state().outbox.is_empty() {
            self.commit(Then::Keep).await?;
            self.post.start(&self.seat, &self.link, self.machine.state());
            if let Some(delivered) = self.post.next().await {
                self.post.report(delivered, &mut self.machine, self.seat.shared.clock.now());
            }
        }
        let then = if self.machine.has_business() { Then::WakeAfter(Duration::ZERO) } else { self.release() };
        self.commit(then).await
    }

    async fn recover(&mut self) {
        let shared = &self.seat.shared;
        if self.machine.state().turn.as_ref().is_some_and(|turn| turn.crashes >= SUSPECT_AFTER) {
            tokio::select! {
                biased;
                permit = Arc::clone(&shared.quarantine).lock_owned() => self.quarantine = Some(permit),
                // A person's Kill must not wait its turn.
                Some(signal) = self.signals.recv() => self.note(signal),
                () = shared.draining.cancelled() => {}
            }
        }
        self.machine.set_time(self.seat.shared.clock.now());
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
        let seat = Arc::clone(&self.seat);
        let shared = &seat.shared;
        if shared.draining.is_cancelled() {
            self.machine.drain();
        }
        if self.has_mail && !self.is_outdated {
            let page = seat.persist(|| shared.store.inbox(ReadInbox::new(seat.session().clone(), INBOX_PAGE))).await?;
            self.has_mail = page.len() == INBOX_PAGE;
            for mail in page {
                let request = Request::parse(&mail);
                if request.is_err()
                    && let Some(row) =
                        seat.persist(|| shared.store.list(List::one(seat.session().clone()))).await?.pop()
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
        let out_of_grace = self.seat.shared.aborting.is_cancelled();
        if let Some(cancel) = if out_of_grace { Some(Cancel::Everything) } else { self.machine.to_cancel() } {
            self.tasks.cancel(cancel, &mut self.machine).await;
        }
    }

    /// What to do with the lease when nothing is running.
    fn at_rest(&self) -> Then {
        let (shared, state) = (&self.seat.shared, self.machine.state());
        if !state.outbox.is_empty() && self.letters_due_at().is_none() && !shared.aborting.is_cancelled() {
            return Then::Keep;
        }
        let is_crowded = !shared.has_room(self.seat.session());
        let stays = match state.activity() {
            // It waits only to retry the model.
            SessionState::Running => true,
            SessionState::Idle => !is_crowded && (state.head > self.head || self.last_commit.elapsed() < LINGER),
            _ => false,
        };
        if stays && !shared.draining.is_cancelled() && !self.machine.is_draining() {
            Then::Keep
        } else {
            self.release()
        }
    }

    fn release(&self) -> Then {
        let has_letters = !self.machine.state().outbox.is_empty() && self.letters_due_at().is_none();
        has_letters.then_some(Duration::ZERO).or(self.wake_after()).map_or(Then::Release, Then::WakeAfter)
    }

    fn letters_due_at(&self) -> Option<Timestamp> {
        self.post.due_at(self.machine.state(), self.seat.shared.clock.now())
    }

    /// How long until it has something to do, if no mail or report comes first.
    fn wake_after(&self) -> Option<Duration> {
        let time = self.machine.wake_at().into_iter().chain(self.letters_due_at()).min()?;
        Some(self.seat.shared.clock.now().until(time))
    }

    async fn commit(&mut self, then: Then) -> Result<()> {
        let Draft { entries, mut values } = self.machine.take_draft();
        let has_news = std::mem::take(&mut self.is_row_stale) || !entries.is_empty();
        if !has_news && self.consumed.is_empty() && then == Then::Keep {
            return Ok(());
        }
        let (seat, state) = (&self.seat, self.machine.state());
        let (append, sizes): (_, Vec<_>) = entries.iter().map(|entry| codec::encode_sized(entry, &mut values)).unzip();
        let redacted = entries.iter().find_map(|entry| {
            if let Body::EntryRedacted(redaction) = &entry.body { Some(redaction.entry) } else { None }
        });
        let mut redact = Vec::new();
        if let Some(target) = redacted {
            let erasure = seat.persist(|| redact::erase(&self.link, target)).await?;
            redact = erasure.bodies;
            values.extend(erasure.values.into_iter().chain([load::no_snapshot()]));
        } else if load::is_snapshot_due(state, self.snapshot_at) {
            values.extend(load::snapshot(state));
            self.snapshot_at = state.head;
        }
        let summary =
            has_news.then(|| Summary::from_state(state, seat.shared.clock.now())).flatten().map(|mut summary| {
                summary.reserved = self.reserved;
                summary.to_json()
            });
        let pool =
            match state.binding().filter(|_| entries.iter().any(|entry| matches!(entry.body, Body::SessionBound(_)))) {
                Some(binding) => {
                    Some(pool::rebound(&seat.persist(|| seat.shared.row(seat.session())).await?.pool, binding))
                }
                None => None,
            };
        let consume = std::mem::take(&mut self.consumed);
        let reader_version = entries.iter().map(|entry| entry.body.reader_version()).fold(1, u32::max);
        let commit = Commit {
            append,
            consume,
            values,
            redact,
            pool,
            summary,
            then,
            reader_version,
            ..Commit::new(&seat.lease, self.head)
        };
        let mut senders = std::mem::take(&mut self.senders);
        if seat.shared.store.commit(commit.clone()).await.is_err() {
            // Senders turn to the inbox, and so hear of the store's trouble themselves.
            senders.clear();
            seat.persist(|| seat.shared.store.commit(commit.clone())).await?;
        }
        (self.head, self.last_commit) = (state.head, Instant::now());
        for (entry, size) in entries.into_iter().zip(sizes) {
            self.tasks.committed(&entry);
            seat.shared.bus.entry(seat.session(), entry, size);
        }
        senders.into_iter().for_each(|sender| _ = sender.send(commit.head));
        if redacted.is_some() {
            let (state, snapshot_at) =
                seat.persist(|| load::state(&*seat.shared.store, &*self.link.timeline, self.head)).await?;
            self.machine.replace_state(state);
            self.snapshot_at = snapshot_at;
        }
        Ok(())
    }

    /// Waits until the machine may have something to do, and gives it the reports that have come.
    async fn wait(&mut self) -> Result<()> {
        let shared = Arc::clone(&self.seat.shared);
        let is_draining = self.machine.is_draining();
        let is_idle = self.tasks.is_empty() && !self.post.is_under_way() && self.machine.state().turn.is_none();
        let linger = is_idle.then(|| LINGER.saturating_sub(self.last_commit.elapsed()));

        // Whatever is due during a shutdown is left to the next worker.
        let timer = self.wake_after().into_iter().chain(linger).min().filter(|_| !is_draining);
        let (mut report, mut delivered) = (None, None);
        tokio::select! {
            biased;
            () = self.seat.held.lost.cancelled() => {
                let message = format!("another worker took session {}", self.seat.session());
                return Err(Error::new(ErrorKind::LeaseLost, message));
            }
            Some(next) = self.tasks.next() => report = Some(next),
            Some(round) = self.post.next() => delivered = Some(round),
            Some(signal) = self.signals.recv() => self.note(signal),
            () = shared.draining.cancelled(), if !is_draining => {}
            () = shared.aborting.cancelled() => {}
            () = sleep(timer.unwrap_or_default()), if timer.is_some() => {}
        }
        self.machine.set_time(shared.clock.now());
        if let Some(delivered) = delivered {
            self.post.report(delivered, &mut self.machine, shared.clock.now());
        }
        while let Some(next) = report.take().or_else(|| self.tasks.try_next()) {
            self.tasks.deliver(next, &mut self.machine);
        }
        Ok(())
    }
}
