//! The way to one session from outside its runner. It reads from the store and writes by mail, so
//! it works the same in every process.

use std::{sync::Arc, time::Duration};

use futures::TryStreamExt;

use super::{
    Shared,
    load::{self, View},
    runner::{self, Role},
    summary::{Summary, seen_from_outside},
    team,
};
use crate::{
    CallId, CommitQuery, ContextStatus, Error, ErrorKind, Inspector, Result, ScheduleStatus, Seq, SessionId, Status,
    Timeline,
    compaction::Room,
    entry::{Body, Entry, ScheduleSet},
    machine::{Hold, Request, State},
    store::{Claim, List, SessionRow},
    timeline,
    tool::ToolSpec,
    transcript::Transcript,
};

const CLERK_PATIENCE: Duration = Duration::from_secs(1);

#[derive(Clone)]
pub(crate) struct Link {
    pub(crate) shared: Arc<Shared>,
    pub(crate) timeline: Arc<dyn Timeline>,
}

impl Link {
    pub(crate) fn new(shared: &Arc<Shared>, session: &SessionId) -> Self {
        Self { shared: Arc::clone(shared), timeline: timeline::open(&shared.store, session) }
    }

    pub(crate) fn id(&self) -> &SessionId {
        self.timeline.session()
    }

    /// The state as committed.
    pub(crate) async fn state(&self) -> Result<State> {
        let head = self.shared.row(self.id()).await?.head;
        Ok(load::state(&*self.shared.store, &*self.timeline, head).await?.0)
    }

    /// As [`Self::state`], but also while this process finishes its calls after a newer release's mail has come.
    /// Whoever is about to post must not use it: the request would be left in the inbox though it had failed.
    pub(crate) async fn state_to_read(&self) -> Result<State> {
        let store = &*self.shared.store;
        if self.shared.lease_on(self.id()).is_some()
            && let Some(row) = store.list(List::one(self.id().clone())).await?.pop()
        {
            return Ok(load::state(store, &*self.timeline, row.head).await?.0);
        }
        self.state().await
    }

    /// The state as it will be once pending mail is read.
    pub(super) async fn view(&self) -> Result<View> {
        load::view(&self.shared, &*self.timeline).await
    }

    pub(crate) async fn entry(&self, seq: Seq) -> Result<Entry> {
        let missing = || Error::new(ErrorKind::NotFound, format!("session {} has no entry {seq}", self.id()));
        self.timeline.page(seq, 1).await?.pop().filter(|entry| entry.seq == seq).ok_or_else(missing)
    }

    /// The session whose call this is, which may be further down the team, with its state.
    pub(super) async fn maker_of(&self, call: CallId) -> Result<(Self, State)> {
        let own = self.state().await?;
        if own.slot(call).is_none()
            && let Some((raised, _)) = self.view().await?.state.team.raised.iter().find(|(one, _)| one.call == call)
        {
            let below = self.beside(&raised.session);
            let state = below.state().await?;
            // A copy under another key remembers the original's team.
            if state.lineage().is_below(&self.id().key) {
                return Ok((below, state));
            }
        }
        Ok((self.clone(), own))
    }

    pub(crate) fn secrets(&self) -> &crate::Secrets {
        &self.shared.secrets
    }

    /// The conversation of a state's epoch, up to an entry.
    pub(super) async fn transcript(&self, state: &State, to: Seq) -> Result<Transcript> {
        let mut transcript = Transcript::open(&state.frame, &self.shared.secrets);
        let mut entries = self.timeline.stream(state.frame.summarised.next()..=to);
        while let Some(entry) = entries.try_next().await? {
            transcript.apply(&entry);
        }
        Ok(transcript)
    }

    /// Posts a request and waits until it has been read. Gives the head from before that.
    pub(super) async fn deliver(&self, request: Request) -> Result<Seq> {
        let (shared, key) = (&self.shared, request.key());
        let after = shared.post(self.id(), key.clone(), request, None).await?.after;
        let mut delay = Duration::from_millis(2);
        while load::inbox(&*shared.store, self.id()).await?.iter().any(|mail| mail.key == key) {
            self.hasten(delay).await?;
            delay = (delay * 2).min(shared.poll_interval / 2);
        }
        Ok(after)
    }

    /// Sees to it that the session is being looked at, and gives that a moment.
    pub(super) async fn hasten(&self, moment: Duration) -> Result<()> {
        if let Some(trouble) = self.shared.trouble_with(self.id()) {
            return Err(trouble);
        }
        self.stand_in(self.shared.row(self.id()).await?).await?;
        tokio::time::sleep(moment).await;
        Ok(())
    }

    /// If nobody holds the session and this runtime's worker is not about to, reads its mail as a clerk.
    async fn stand_in(&self, row: SessionRow) -> Result<()> {
        let shared = &self.shared;
        let is_working = !shared.draining.is_cancelled() && !shared.closed.is_cancelled();
        if row.leased || is_working && shared.serves(&row) && shared.has_room(&row.session) {
            return Ok(());
        }
        let claim = Claim { session: Some(row.session), ..Claim::new(vec![row.pool], shared.lease, 1) };
        for lease in shared.store.claim(claim).await? {
            // The process may end as soon as its mail is read, and the clerk may have letters to deliver after that.
            let _ = tokio::time::timeout(CLERK_PATIENCE, runner::spawn(shared, lease, Role::Clerk)).await;
        }
        Ok(())
    }

    /// Delivers a request, and gives the first entry since then that matches, if it led to one.
    pub(crate) async fn deliver_and_find(
        &self,
        request: Request,
        matches: impl Fn(&Body) -> bool,
    ) -> Result<Option<Entry>> {
        let after = self.deliver(request).await?;
        let mut later = self.timeline.stream(after.next()..);
        while let Some(entry) = later.try_next().await? {
            if matches(&entry.body) {
                return Ok(Some(entry));
            }
        }
        Ok(None)
    }

    pub(crate) async fn tools(&self) -> Result<Vec<Arc<ToolSpec>>> {
        let Summary { profile, lineage, .. } = Summary::of(&self.shared.row(self.id()).await?)?;
        let lacking = || {
            Error::new(
                ErrorKind::NotFound,
                format!("this runtime lacks the profile {profile:?} of session {}", self.id()),
            )
        };
        Ok(self.shared.profile_for(&profile, &lineage).ok_or_else(lacking)?.specs())
    }

    pub(crate) async fn inspectors(&self) -> Result<Vec<Arc<dyn Inspector>>> {
        let Summary { profile, lineage, .. } = Summary::of(&self.shared.row(self.id()).await?)?;
        Ok(self.shared.profile_for(&profile, &lineage).map(|profile| profile.inspectors.clone()).unwrap_or_default())
    }

    pub(crate) async fn has_commit(&self, hash: &str) -> Result<bool> {
        let query = CommitQuery::new(self.id().clone(), hash);
        for inspector in self.inspectors().await? {
            if inspector.has_commit(&query).await? {
                return Ok(true);
            }
        }
        Ok(false)
    }

    pub(crate) async fn status(&self) -> Result<Status> {
        let View { row, profile, state, head } = self.view().await?;
        let (mut approvals, parked): (Vec<_>, _) =
            team::waiting_calls(&self.id().key, &state).partition(|call| call.awaited.is_none());
        approvals.extend(self.raised(&state).await?);
        let (children, companions) = (self.children(&state).await?, self.companions(&state).await?);
        let (spent, budget) = self.spending(&state).await?;
        let schedule =
            |set: &ScheduleSet| ScheduleStatus { name: set.name.clone(), cron: set.cron.clone(), next: set.next };
        let (frame, plan, window) = (&state.frame, &state.contents.plan.value, state.known_window(&profile));
        let context = ContextStatus {
            tokens: frame.gauge.tokens,
            window,
            threshold: window
                .map(|window| Room::new(window.into(), profile.options.max_output_tokens, &profile.limits).threshold),
            last_compaction: Some(frame.last_compaction).filter(|seq| seq.0 > 0),
            compaction_due: frame.compaction_due.is_some(),
        };
        Ok(Status {
            state: seen_from_outside(state.activity(), &row),
            pool: super::pool::parts(&row.pool).1.map(str::to_owned),
            binding: state.binding().cloned().unwrap_or_default(),
            session: row.session,
            profile: profile.name.to_string(),
            lineage: state.lineage().clone(),
            schedules: state.schedules.values().map(schedule).collect(),
            halted: match (&state.paused, &state.hold) {
                (Some(reason), _) => Some(crate::Failure::new(ErrorKind::Halted, reason)),
                (_, Some(Hold::Halted(reason))) => Some(reason.clone()),
                _ => None,
            },
            queued: state.queue.len(),
            epoch: frame.epoch.as_ref().map_or(0, |epoch| epoch.start.number),
            model: frame.epoch.as_ref().map(|epoch| epoch.start.model.clone()),
            selection: frame.selection.clone(),
            context,
            target: Some(plan.target.clone()).filter(|target| !target.is_empty()),
            next_step: plan.next_step().cloned(),
            open_tasks: state.contents.live_tasks().map(|task| task.id).collect(),
            restrictions: state.restrictions().collect(),
            head,
            turns: state.turns,
            latest_turn: state.turn.map(|turn| turn.status).or(state.last_turn),
            usage: state.usage,
            spent,
            budget,
            approvals,
            parked,
            children,
            companions,
        })
    }
}
