//! What a host does with a session's team: see it, end its work, and change its schedules and budget.

use std::time::Duration;

use futures::TryStreamExt;
use tokio::time::Instant;

use super::{Link, Shared, summary::Summary};
use crate::{
    Budget, BudgetStatus, ChildStatus, CompanionStatus, Cron, Error, ErrorKind, Limits, Message, Result, SessionId,
    SessionInfo, SessionKey, Spent, WaitingCall,
    entry::{Author, Body, BudgetSet, ScheduleSet},
    machine::{Child, Content, Request, Stage, State, Uptake},
    store::List,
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

    /// Delivers Stop or Kill, and waits until every bounded child below has read it too. No worker
    /// may have room for the sessions on the way, and then this process stands in.
    pub(super) async fn end_work(&self, request: Request) -> Result<()> {
        let mut next = vec![(self.clone(), request)];
        while let Some((link, request)) = next.pop() {
            match link.deliver(request).await {
                Err(error) if error.kind() == ErrorKind::NotFound && link.id() != self.id() => continue,
                delivered => delivered?,
            };
            let mut state = link.state().await?;
            // A letter that has been put off keeps the later ones in the outbox, though they have gone.
            let given_up = Instant::now() + Duration::from_secs(2);
            while state.outbox.iter().any(|letter| matches!(letter.content, Content::Stop | Content::Kill))
                && Instant::now() < given_up
            {
                link.hasten(Duration::from_millis(10)).await?;
                state = link.state().await?;
            }
            let at_work = state.team.children.iter().filter(|child| child.is_at_work());
            next.extend(at_work.map(|child| (link.beside(&child.key), Request::Wake)));
        }
        Ok(())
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
        self.purge_below(id).await
    }

    /// The key of every session below another begins with that one's, so they follow it in a listing.
    async fn purge_below(&self, id: &SessionId) -> Result<()> {
        let mut rows = self.rows(List { tenant: Some(id.tenant.clone()), after: Some(id.clone()), ..List::new(64) });
        while let Some(row) = rows.try_next().await?
            && row.session.key.as_str().starts_with(id.key.as_str())
        {
            if Summary::of(&row).is_ok_and(|summary| summary.lineage.is_below(&id.key)) {
                self.purge_one(&row.session).await?;
            }
        }
        Ok(())
    }

    async fn purge_one(&self, id: &SessionId) -> Result<()> {
        self.store.purge(id).await?;
        let mut local = lock(&self.local);
        local.opened.adopted.remove(id);
        local.held.remove(id).inspect(|held| held.lost.cancel());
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
        Some(WaitingCall { id: slot.id, session, tool, arguments, reason, awaited, deadline })
    })
}

fn unless_gone<T>(result: Result<T>) -> Result<Option<T>> {
    match result {
        Err(error) if matches!(error.kind(), ErrorKind::NotFound | ErrorKind::Corrupt) => Ok(None),
        result => result.map(Some),
    }
}
