//! Where a session and its team stand.

use crate::base::{ErrorKind, Result, SessionKey};
use crate::machine::{AnswerProgress, Child, Room, Slot, Stage, State, Suspension};
use crate::plugin::{
    BudgetStatus, ChildStatus, CompanionStatus, ContextStatus, Retry, ScheduleStatus, SessionInfo, Status, WaitingCall,
};
use crate::record::Spent;
use crate::record::entry::{Failure, ScheduleSet};
use crate::runtime::team::{counted, unless_gone};
use crate::runtime::{Link, RowSummary, View, pool, seen_from_outside};

pub(crate) async fn status(link: &Link) -> Result<Status> {
    let View { row, profile, state, head } = link.customized_view().await?;
    let approvals = approvals(link, &state).await?;
    let parked = waiting_calls(&link.id().key, &state).filter(|call| call.awaited.is_some()).collect();
    let (children, companions) = (children(link, &state).await?, companions(link, &state).await?);
    let retry = retry(link, &state).await?;
    let (spent, budget) = spending(link, &state).await?;
    let schedule =
        |set: &ScheduleSet| ScheduleStatus { name: set.name.clone(), cron: set.cron.clone(), next: set.next };
    let (context, plan, window) = (&state.context, &state.contents.plan.value, state.known_window(&profile));
    let size = ContextStatus {
        tokens: context.counter.tokens,
        window,
        threshold: window
            .map(|window| Room::new(window.into(), profile.options.max_output_tokens, &profile.limits).threshold),
        last_compaction: Some(context.last_compaction).filter(|seq| seq.0 > 0),
        compaction_due: context.compaction_due.is_some(),
    };
    Ok(Status {
        state: seen_from_outside(state.activity(link.shared.clock.now()), &row),
        pool: pool::parts(&row.pool).1.map(str::to_owned),
        binding: state.binding().cloned().unwrap_or_default(),
        session: row.session,
        profile: state.created.as_ref().map_or_else(|| profile.name.to_string(), |own| own.profile.clone()),
        lineage: state.lineage().clone(),
        schedules: state.schedules.values().map(schedule).collect(),
        halted: match (&state.interventions.paused, state.suspension()) {
            (Some(reason), _) => Some(Failure::new(ErrorKind::Halted, reason)),
            (_, Some(Suspension::Halted(reason))) => Some(reason.clone()),
            _ => None,
        },
        profile_failure: state.profile_fault.as_ref().map(|fault| fault.failure.clone()),
        retry,
        queued: state.queue.len(),
        epoch: context.epoch.as_ref().map_or(0, |epoch| epoch.start.number),
        model: context.epoch.as_ref().map(|epoch| epoch.start.model.clone()),
        selection: context.selection.clone(),
        context: size,
        target: Some(plan.target.clone()).filter(|target| !target.is_empty()),
        next_step: plan.next_step().cloned(),
        open_tasks: state.contents.live_tasks().map(|task| task.id).collect(),
        restrictions: state.restrictions().collect(),
        head,
        turns: state.turns,
        latest_turn: state.turn.map(|turn| turn.status).or(state.last_turn),
        usage: state.spending.usage,
        cached_share: state.spending.usage.cached_share(),
        spent,
        budget,
        approvals,
        standing: state.standing,
        parked,
        children,
        companions,
    })
}

/// The wait for a model that holds up a session's turn. Of its children's waits, only those that have parked a turn count.
pub(super) async fn retry(link: &Link, state: &State) -> Result<Option<Retry>> {
    if let Some(own) = state.retry(link.shared.clock.now()) {
        return Ok(Some(own.clone()));
    }
    let is_awaited = |child: &&Child| child.unanswered.iter().any(|call| state.slot(*call).is_some_and(Slot::is_open));
    for Child { key, .. } in state.team.children.iter().filter(is_awaited) {
        let below = link.beside(key);
        if member(link, key).await?.is_some_and(|(_, summary)| summary.may_be_held_up())
            && let Some(state) = unless_gone(below.state().await)?
            && let Some(retry) = Box::pin(retry(&below, &state)).await?.filter(|retry| retry.parked)
        {
            return Ok(Some(Retry { child: retry.child.or_else(|| Some(key.clone())), ..retry }));
        }
    }
    Ok(None)
}

/// A session directly below this one, with the last event that it has dealt with.
async fn member(link: &Link, key: &SessionKey) -> Result<Option<(SessionInfo, RowSummary)>> {
    let found = link.shared.member(&link.id().beside(key)).await?;
    let found = found.map(|(row, summary)| (summary.clone().into_info(row), summary));
    Ok(found.filter(|(info, _)| info.lineage.parent() == Some(&link.id().key)))
}

async fn children(link: &Link, state: &State) -> Result<Vec<ChildStatus>> {
    let mut children = Vec::new();
    let kept = state.team.children.iter().filter(|child| !child.is_dismissed).cloned();
    for Child { key, profile, relation, unanswered, answer, progress, .. } in kept {
        let state = member(link, &key).await?.map(|(info, _)| info.state);
        let (deliverable, taken_up) = (answer.map(|(_, deliverable)| deliverable), progress == AnswerProgress::Read);
        children.push(ChildStatus { key, profile, relation, state, unanswered, deliverable, taken_up });
    }
    Ok(children)
}

async fn companions(link: &Link, state: &State) -> Result<Vec<CompanionStatus>> {
    let mut companions = Vec::new();
    for companion in state.team.companions.iter().filter(|companion| !companion.is_detached) {
        let (attached, member) = (companion.attached.clone(), member(link, &companion.attached.key).await?);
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
            up_to_date: handled.map(|(entry, _)| entry) >= companion.told,
            escalated: companion.escalated,
            fault: companion.fault.clone(),
        });
    }
    Ok(companions)
}

/// What the team has spent, and how that stands against the session's budget.
async fn spending(link: &Link, state: &State) -> Result<(Spent, Option<BudgetStatus>)> {
    let (own, now) = (&state.spending, link.shared.clock.now());
    let mut team = vec![(own.spent, own.recent)];
    for key in state.team.members() {
        let below = link.shared.tree(&link.id().beside(key)).await?;
        if below.first().is_some_and(|(_, summary)| summary.lineage.parent() == Some(&link.id().key)) {
            team.extend(below.iter().map(|(_, summary)| (summary.spent, summary.recent)));
        }
    }
    let (limit, spent) = (own.budget.budget, counted(&own.budget, team.iter().copied(), now));
    let budget = BudgetStatus { limit, spent, renews: limit.period.map(|period| period.around(now).end) };
    let whole = team.into_iter().fold(Spent::default(), |total, (spent, _)| total + spent);
    Ok((whole, (!limit.is_unlimited()).then_some(budget)))
}

/// The calls that wait for a decision. Those further down are as their own sessions have them now.
pub(crate) async fn approvals(link: &Link, state: &State) -> Result<Vec<WaitingCall>> {
    let mut sessions: Vec<_> =
        state.team.raised.iter().filter(|(_, waits)| *waits).map(|(raised, _)| &raised.session).collect();
    sessions.sort();
    sessions.dedup();
    let mut calls: Vec<_> = waiting_calls(&link.id().key, state).filter(|call| call.awaited.is_none()).collect();
    for key in sessions {
        if let Some(view) =
            unless_gone(link.beside(key).view().await)?.filter(|view| view.state.lineage().is_below(&link.id().key))
        {
            calls.extend(waiting_calls(key, &view.state).filter(|call| call.awaited.is_none()));
        }
    }
    Ok(calls)
}

/// The calls of a session that wait for a decision or are parked.
fn waiting_calls<'a>(session: &'a SessionKey, state: &'a State) -> impl Iterator<Item = WaitingCall> + 'a {
    state.slots().iter().filter(|_| !state.is_ending()).filter_map(|slot| {
        let (reason, awaited, deadline) = match &slot.stage {
            Stage::AwaitingApproval(reason, deadline) => (Some(reason.clone()), None, *deadline),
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
            preview: slot.preview.clone(),
            always: slot.always(),
            awaited,
            deadline,
        })
    })
}
