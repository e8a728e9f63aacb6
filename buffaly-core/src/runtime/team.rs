//! What a host does with a session's team: see it, resume it, and change its binding, schedules and budget.

use futures::TryStreamExt;

use super::{Link, Shared, spans, summary::Summary};
use crate::{
    Binding, Budget, BudgetStatus, ChildStatus, CompanionStatus, Cron, Error, ErrorKind, Limits, Message, Result,
    SessionId, SessionInfo, SessionKey, SessionState, Spent, WaitingCall,
    entry::{Author, Body, BudgetSet, ScheduleSet},
    machine::{Child, Request, Stage, State, Uptake},
    store::{List, SessionRow},
    sync::lock,
    team::check_word,
};

impl Link {
    pub(super) fn beside(&self, key: &SessionKey) -> Self {
        Self::new(&self.shared, &self.id().beside(key))
    }

    /// A session directly below this one, with the last event that it has dealt with.
    async fn member(&self, key: &SessionKey) -> Result<Option<(SessionInfo, Summary)>> {
        let found = self.shared.member(&self.id().beside(key)).await?;
        let found = found.map(|(row, summary)| (summary.clone().into_info(row), summary));
        Ok(found.filter(|(info, _)| info.lineage.parent() == Some(&self.id().key)))
    }

    pub(super) async fn children(&self, state: &State) -> Result<Vec<ChildStatus>> {
        let mut children = Vec::new();
        for Child { key, profile, relation, unanswered, answer, uptake, .. } in state.team.children.iter().cloned() {
            let state = self.member(&key).await?.map(|(info, _)| info.state);
            let (deliverable, taken_up) = (answer.map(|(_, deliverable)| deliverable), uptake == Uptake::Read);
            children.push(ChildStatus { key, profile, relation, state, unanswered, deliverable, taken_up });
        }
        Ok(children)
    }

    pub(super) async fn companions(&self, state: &State) -> Result<Vec<CompanionStatus>> {
        let mut companions = Vec::new();
        for follower in state.team.companions.iter().filter(|follower| !follower.is_detached) {
            let (attached, member) = (follower.attached.clone(), self.member(&follower.attached.key).await?);
            let handled = member.as_ref().and_then(|(_, summary)| summary.handled);
            companions.push(CompanionStatus {
                name: attached.name,
                key: attached.key,
                label: attached.label,
                subscriptions: attached.subscriptions,
                handler: attached.handler,
                observes: member.as_ref().and_then(|(info, _)| info.lineage.parent().cloned()),
                review_failed: member.as_ref().is_some_and(|(_, summary)| summary.review_failed),
                state: member.map(|(info, _)| info.state),
                handled_turn: handled.and_then(|(_, turn)| turn),
                up_to_date: handled.map(|(entry, _)| entry) >= follower.told,
                escalated: follower.escalated,
                fault: follower.fault.clone(),
            });
        }
        Ok(companions)
    }

    /// What the team has spent, and how that stands against the session's budget.
    pub(super) async fn spending(&self, state: &State) -> Result<(Spent, Option<BudgetStatus>)> {
        let is_alone = state.team.members().next().is_none();
        let spent = if is_alone { state.spent } else { self.shared.spent_by(self.id()).await? };
        let BudgetSet { budget, before, .. } = state.budget;
        Ok((spent, (!budget.is_unlimited()).then_some(BudgetStatus { limit: budget, spent: spent - before })))
    }

    /// The calls further down that wait for a decision, as their own sessions have them now.
    pub(super) async fn raised(&self, state: &State) -> Result<Vec<WaitingCall>> {
        let mut sessions: Vec<_> =
            state.team.raised.iter().filter(|(_, waits)| *waits).map(|(raised, _)| &raised.session).collect();
        sessions.sort();
        sessions.dedup();
        let mut calls = Vec::new();
        for key in sessions {
            if let Some(view) =
                unless_gone(self.beside(key).view().await)?.filter(|view| view.state.lineage().is_below(&self.id().key))
            {
                calls.extend(waiting_calls(key, &view.state).filter(|call| call.awaited.is_none()));
            }
        }
        Ok(calls)
    }

    /// Gives the session and its team another binding.
    pub(super) async fn rebind(&self, from: Binding, to: Binding) -> Result<()> {
        self.deliver(Request::Bind { from: Some(from), to: to.clone() }).await?;
        let team = self.shared.tree(self.id()).await?;
        if team.first().is_none_or(|(_, own)| own.binding != to) {
            return Err(Error::new(
                ErrorKind::Conflict,
                format!("the binding of session {} has changed; read it again", self.id()),
            ));
        }
        for (row, _) in team.iter().filter(|(_, member)| member.binding != to) {
            unless_gone(self.beside(&row.session.key).deliver(Request::Bind { from: None, to: to.clone() }).await)?;
        }
        Ok(())
    }

    /// Lifts a stop or a halt of the session, and the pause of a restored team. The root goes last, so that resuming
    /// again finishes the job.
    pub(super) async fn resume(&self) -> Result<()> {
        if self.view().await?.state.paused.is_some() {
            for (row, summary) in self.shared.tree(self.id()).await?.iter().rev() {
                if summary.state == SessionState::Halted || row.mail > 0 {
                    unless_gone(self.beside(&row.session.key).deliver(Request::Unpause).await)?;
                }
            }
        }
        self.deliver(Request::Resume).await.map(drop)
    }

    pub(super) async fn schedule(&self, name: &str, cron: Cron, message: Message) -> Result<()> {
        check_word("schedule's name", name)?;
        let cron = Cron::new(cron.expression(), cron.zone())?;
        let next = cron
            .next_after(self.shared.clock.now())
            .ok_or_else(|| Error::invalid(format!("the time {cron} never comes")))?;
        let set = ScheduleSet { name: name.to_owned(), cron, input: message.into_input()?, next };
        let after = self.deliver(Request::Schedule(Box::new(set))).await?;
        if self.state().await?.schedules.contains_key(name) {
            return Ok(());
        }
        // Another caller may have removed it already.
        let mut later = self.timeline.stream(after.next()..);
        while let Some(entry) = later.try_next().await? {
            if matches!(&entry.body, Body::ScheduleRemoved(removed) if removed.name == name) {
                return Ok(());
            }
        }
        Err(Error::invalid(format!("session {} has {} schedules; remove one first", self.id(), Limits::MAX_SCHEDULES)))
    }

    pub(super) async fn unschedule(&self, name: &str) -> Result<()> {
        if !self.view().await?.state.schedules.contains_key(name) {
            return Err(Error::new(ErrorKind::NotFound, format!("session {} has no schedule {name:?}", self.id())));
        }
        self.deliver(Request::Unschedule(name.to_owned())).await.map(drop)
    }

    pub(super) async fn set_budget(&self, budget: Budget) -> Result<()> {
        let before = self.shared.spent_by(self.id()).await?;
        self.deliver(Request::Budget(BudgetSet { budget, before, by: Some(Author::Host) })).await.map(drop)
    }
}

impl Shared {
    /// Deletes a session with all below it. It goes last, so that purging again finishes an interrupted purge.
    pub(super) async fn purge(&self, id: &SessionId) -> Result<()> {
        if let Some((row, summary)) = self.member(id).await?
            && let Some(parent) = summary.lineage.parent()
        {
            let request =
                Request::Gone { child: id.key.clone(), spent: self.spent_by(id).await.unwrap_or(summary.spent) };
            unless_gone(self.post(&id.beside(parent), format!("gone/{}", row.incarnation), request, None).await)?;
        }
        self.purge_below(id).await?;
        self.purge_one(id).await?;
        // It may have made another meanwhile.
        self.purge_below(id).await?;
        self.store.wipe().await
    }

    async fn purge_below(&self, id: &SessionId) -> Result<()> {
        for row in self.rows_after(id).await? {
            if Summary::of(&row).is_ok_and(|summary| summary.lineage.is_below(&id.key)) {
                self.purge_one(&row.session).await?;
            }
        }
        Ok(())
    }

    /// The rows whose keys begin with this session's, as those of all sessions below it do.
    pub(super) async fn rows_after(&self, id: &SessionId) -> Result<Vec<SessionRow>> {
        let rows = self.rows(List { tenant: Some(id.tenant.clone()), after: Some(id.clone()), ..List::new(64) });
        let is_near = |row: &SessionRow| std::future::ready(Ok(row.session.key.as_str().starts_with(id.key.as_str())));
        rows.try_take_while(is_near).try_collect().await
    }

    async fn purge_one(&self, id: &SessionId) -> Result<()> {
        self.store.purge(id).await?;
        let mut local = lock(&self.local);
        local.opened.adopted.remove(id);
        local.held.remove(id).inspect(|held| held.lost.cancel());
        drop(local);
        spans::erased(id);
        Ok(())
    }
}

/// The calls of a session that wait for a decision or are parked.
pub(super) fn waiting_calls<'a>(session: &'a SessionKey, state: &'a State) -> impl Iterator<Item = WaitingCall> + 'a {
    state.slots().iter().filter(|_| !state.is_ending()).filter_map(|slot| {
        let (reason, awaited, deadline) = match &slot.stage {
            Stage::AwaitingApproval(reason) => (Some(reason.clone()), None, None),
            Stage::Parked(deadline, awaited) => (None, Some(*awaited), *deadline),
            _ => return None,
        };
        let (session, tool, arguments) = (session.clone(), slot.tool.clone(), (*slot.arguments).clone());
        Some(WaitingCall {
            id: slot.id,
            session,
            tool,
            arguments,
            reason,
            place: slot.place.clone(),
            awaited,
            deadline,
        })
    })
}

fn unless_gone<T>(result: Result<T>) -> Result<Option<T>> {
    match result {
        Err(error) if matches!(error.kind(), ErrorKind::NotFound | ErrorKind::Corrupt) => Ok(None),
        result => result.map(Some),
    }
}
