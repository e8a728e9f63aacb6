//! What a session knows of its children and companions, and a companion of its events.

use std::collections::VecDeque;

use serde::{Deserialize, Serialize};

use super::OutgoingMail;
use crate::base::{CallId, InputId, Seq, SessionKey, TurnKey};
use crate::record::entry::{
    Author, Body, CompanionAttached, Deliverable, Entry, EventReceived, Failure, Input, Origin, TeamApproval,
};
use crate::record::{Finding, Relation};

/// How many bounded children are remembered once no call waits for them.
const PAST_CHILDREN: usize = 20;
/// How many of its team's approvals a root remembers, and how many of those may be settled ones.
const RAISED: usize = 1000;
const SETTLED: usize = 64;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct Team {
    pub(crate) children: Vec<Child>,
    /// How many specialists have been dismissed.
    pub(super) dismissals: u64,
    pub(crate) companions: Vec<AttachedCompanion>,
    pub(crate) outbox: VecDeque<OutgoingMail>,
    /// Each with whether it still waits.
    pub(crate) raised: VecDeque<(TeamApproval, bool)>,
    /// The latest turn that took a message from whoever the session works for.
    pub(super) ordered_in: Option<TurnKey>,
    /// As a companion: the events that wait for its handler, the last that it has dealt with, and whether that failed.
    pub(crate) events: VecDeque<EventReceived>,
    pub(crate) handled: Option<(Seq, Option<TurnKey>)>,
    pub(crate) has_failed: bool,
    /// As a child: the parent's call that it last worked for, unless others have given it work since.
    pub(crate) serving: Option<CallId>,
    /// Workers that died while the first event waited.
    pub(crate) crashes: u32,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct Child {
    pub(crate) key: SessionKey,
    pub(crate) profile: String,
    pub(crate) relation: Relation,
    pub(crate) unanswered: Vec<CallId>,
    pub(crate) answer: Option<(CallId, Deliverable)>,
    pub(crate) progress: AnswerProgress,
    /// Whether the call that made a bounded child still waits.
    pub(super) is_awaited: bool,
    /// A dismissed specialist stays here until what it has spent is known.
    pub(crate) is_dismissed: bool,
}

/// How far a child's latest answer has come.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) enum AnswerProgress {
    Unshown,
    InContext,
    Read,
}

/// A companion, from its source's side.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct AttachedCompanion {
    pub(crate) attached: CompanionAttached,
    pub(crate) is_detached: bool,
    /// The last entry that it was told of.
    pub(crate) told: Option<Seq>,
    /// Its guidance since the last message from the host, the parent or a schedule.
    pub(super) in_a_row: u32,
    pub(crate) escalated: bool,
    pub(crate) fault: Option<Failure>,
}

impl AttachedCompanion {
    pub(super) fn is_by_host(&self) -> bool {
        self.attached.by == Some(Author::Host)
    }

    pub(super) fn subscribes_to(&self, entry: &Entry) -> bool {
        !self.is_detached && self.attached.subscriptions.iter().any(|kind| kind == entry.kind())
    }
}

impl Child {
    /// Whether it is a specialist that has not been dismissed.
    pub(crate) fn is_employed(&self) -> bool {
        self.relation == Relation::Specialist && !self.is_dismissed
    }

    /// Whether it is a bounded child that has not answered.
    pub(crate) fn is_at_work(&self) -> bool {
        self.relation == Relation::Bounded && !self.unanswered.is_empty()
    }
}

impl Team {
    pub(crate) fn apply(&mut self, entry: &Entry) {
        self.apply_to_children(&entry.body);
        self.apply_to_companions(entry);
        if let Body::Input(input) = &entry.body
            && !matches!(input.origin, Origin::Companion { .. } | Origin::Child { .. })
        {
            self.serving = input.answers;
        }
        match &entry.body {
            Body::SessionForked(_) => *self = Self::default(),
            Body::ApprovalRaised(approval) => self.raised.push_back((approval.clone(), true)),
            Body::ApprovalSettled(approval) => {
                self.raised.iter_mut().filter(|(raised, _)| raised == approval).for_each(|(_, waits)| *waits = false);
                keep_latest(&mut self.raised, SETTLED, |(_, waits)| !waits);
            }
            Body::TurnRecovered(recovered) if entry.turn.is_none() => self.crashes = recovered.crashes,
            Body::EventReceived(event) => self.events.push_back(event.clone()),
            Body::Input(Input { origin: Origin::Source { entry, .. }, .. })
            | Body::InputQueued(Input { origin: Origin::Source { entry, .. }, .. }) => self.take_event(*entry),
            Body::ReviewRecorded(recorded) => {
                self.take_event(recorded.entry);
                self.has_failed = recorded.review.finding == Finding::Failed;
                self.handled = self.handled.max(Some((recorded.entry, recorded.source_turn)));
            }
            _ => {}
        }
        if self.raised.len() > RAISED {
            self.raised.pop_front();
        }
    }

    fn take_event(&mut self, entry: Seq) {
        if self.events.front().is_some_and(|event| event.entry == entry) {
            self.events.pop_front();
            self.crashes = 0;
        }
    }

    fn apply_to_children(&mut self, body: &Body) {
        let children = &mut self.children;
        match body {
            Body::ChildAssigned(assigned) => match children.iter_mut().find(|child| child.key == assigned.child) {
                Some(child) => child.unanswered.push(assigned.call),
                None => children.push(Child {
                    key: assigned.child.clone(),
                    profile: assigned.profile.clone(),
                    relation: assigned.relation,
                    unanswered: vec![assigned.call],
                    answer: None,
                    progress: AnswerProgress::Unshown,
                    is_awaited: assigned.relation == Relation::Bounded,
                    is_dismissed: false,
                }),
            },
            Body::ChildAnswered(answered) => {
                for child in children.iter_mut().filter(|child| child.key == answered.child) {
                    child.unanswered.retain(|call| *call != answered.call);
                    (child.answer, child.progress) =
                        (Some((answered.call, answered.deliverable.clone())), AnswerProgress::Unshown);
                }
            }
            Body::ChildDismissed(dismissed) => {
                children.iter_mut().for_each(|child| child.is_dismissed |= child.key == dismissed.child);
                self.dismissals += 1;
            }
            Body::ChildRemoved(removed) => children.retain(|child| child.key != removed.child),
            Body::CallFinished(result) => {
                for child in children.iter_mut() {
                    if child.answer.as_ref().is_some_and(|(call, _)| *call == result.call) {
                        (child.progress, child.is_awaited) = (AnswerProgress::InContext, false);
                    }
                    child.is_awaited &= !child.unanswered.contains(&result.call);
                }
            }
            Body::Input(input) if matches!(input.origin, Origin::Child { .. }) => {
                let is_it =
                    |child: &&mut Child| child.answer.iter().any(|(call, _)| InputId::of_call(*call) == input.id);
                children.iter_mut().filter(is_it).for_each(|child| child.progress = AnswerProgress::InContext);
            }
            Body::Reply(_) if !children.is_empty() => {
                let shown = children.iter_mut().filter(|child| child.progress == AnswerProgress::InContext);
                shown.for_each(|child| child.progress = AnswerProgress::Read);
                let mut kept = VecDeque::from(std::mem::take(children));
                keep_latest(&mut kept, PAST_CHILDREN, |child| child.relation == Relation::Bounded && !child.is_awaited);
                *children = kept.into();
            }
            _ => {}
        }
    }

    fn apply_to_companions(&mut self, entry: &Entry) {
        let companions = &mut self.companions;
        companions.iter_mut().filter(|one| one.subscribes_to(entry)).for_each(|one| one.told = Some(entry.seq));
        match &entry.body {
            Body::CompanionAttached(attached) => {
                match companions.iter_mut().find(|one| one.attached.name == attached.name) {
                    Some(one) => (one.attached, one.is_detached) = (attached.clone(), false),
                    None => companions.push(AttachedCompanion {
                        attached: attached.clone(),
                        is_detached: false,
                        told: None,
                        in_a_row: 0,
                        escalated: false,
                        fault: None,
                    }),
                }
            }
            Body::ChildRemoved(removed) => {
                companions.iter_mut().filter(|one| one.attached.key == removed.child).for_each(|one| one.told = None);
            }
            Body::CompanionDetached(detached) => {
                let named = companions.iter_mut().filter(|one| one.attached.name == detached.name);
                named.for_each(|one| (one.is_detached, one.attached.by) = (true, detached.by));
            }
            Body::Input(Input { origin: Origin::Companion { key, .. }, .. }) => {
                companions.iter_mut().filter(|one| one.attached.key == *key).for_each(|one| one.in_a_row += 1);
            }
            Body::GuidanceEscalated(Input { origin: Origin::Companion { key, .. }, .. }) => {
                companions.iter_mut().filter(|one| one.attached.key == *key).for_each(|one| one.escalated = true);
            }
            Body::Input(Input { origin, .. }) if origin.is_order() => {
                self.ordered_in = entry.turn;
                companions.iter_mut().for_each(|one| (one.in_a_row, one.escalated) = (0, false));
            }
            Body::Input(Input { origin: Origin::Schedule { .. }, .. }) => {
                companions.iter_mut().for_each(|one| one.in_a_row = 0)
            }
            _ => {}
        }
    }

    pub(crate) fn child(&self, key: &SessionKey) -> Option<&Child> {
        self.children.iter().find(|child| child.key == *key)
    }

    /// Whether the child that has this call's message, or a session below it, waits for approval.
    pub(crate) fn has_approval_under(&self, call: CallId) -> bool {
        let Some(child) = self.children.iter().find(|child| child.unanswered.contains(&call)) else { return false };
        let below = format!("{}/", child.key);
        let mut waiting = self.raised.iter().filter(|(_, waits)| *waits).map(|(approval, _)| &approval.session);
        waiting.any(|key| *key == child.key || key.as_str().starts_with(&below))
    }

    /// Whether a bounded child has yet to answer a call.
    pub(crate) fn is_at_work_on(&self, call: CallId) -> bool {
        self.children.iter().any(|child| child.is_at_work() && child.unanswered.contains(&call))
    }

    pub(crate) fn companion(&self, name: &str) -> Option<&AttachedCompanion> {
        self.companions.iter().find(|one| one.attached.name == name)
    }

    /// The sessions directly below whose spending is not yet part of this one's.
    pub(crate) fn members(&self) -> impl Iterator<Item = &SessionKey> {
        let children =
            self.children.iter().filter(|child| child.relation == Relation::Specialist || child.is_at_work());
        children.map(|child| &child.key).chain(self.companions.iter().map(|one| &one.attached.key))
    }
}

/// Drops all but the latest `count` of the items that are `past`.
fn keep_latest<T>(items: &mut VecDeque<T>, count: usize, past: impl Fn(&T) -> bool) {
    let mut excess = items.iter().filter(|item| past(item)).count().saturating_sub(count);
    items.retain(|item| {
        let goes = excess > 0 && past(item);
        excess -= usize::from(goes);
        !goes
    });
}
