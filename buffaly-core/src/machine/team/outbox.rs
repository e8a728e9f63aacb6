//! Outgoing mail, derived from entries.
//!
//! Committing an entry is what sends its mail. That stays in the outbox until a `mail.delivered` entry
//! covers it, and a worker that finds it there delivers it again.

use serde::{Deserialize, Serialize};

use crate::base::{CallId, ErrorKind, Seq, SessionKey, TurnKey};
use crate::machine::{Stage, State, Suspension};
use crate::record::entry::{Body, ChildAssigned, Entry, EventReceived, Failure, Input, MailDelivered, Origin, Outcome};
use crate::record::{MessageContext, Order, Relation, UncertainCalls};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct OutgoingMail {
    /// The entry that sends it.
    pub(crate) from: Seq,
    pub(crate) to: SessionKey,
    pub(crate) payload: Payload,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) enum Payload {
    Assignment(Box<ChildAssigned>),
    Stop,
    Kill,
    /// For a specialist, which stays usable.
    Cancel(Order),
    Dismissal,
    /// The root has this profile now.
    Moved(String),
    /// For the companion of this name. With no event, it is only created.
    Event(String, Option<EventReceived>),
    Guidance(Box<Input>),
    Answer(PendingAnswer),
    Raise(CallId),
    Settle(CallId),
}

/// The answer to a message from another session.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct PendingAnswer {
    pub(crate) call: CallId,
    pub(crate) turn: Option<TurnKey>,
    /// The position of the reply.
    pub(crate) reply: Result<Seq, Failure>,
    pub(crate) contexts: Vec<MessageContext>,
    pub(crate) hops: u32,
    pub(crate) uncertain: UncertainCalls,
}

impl State {
    /// Comes before the entry is applied to the rest of the state.
    pub(crate) fn apply_to_outbox(&mut self, entry: &Entry) {
        if let Body::MailDelivered(delivered) = &entry.body {
            return self.apply_delivery(delivered);
        }
        let mut outgoing = self.mail_sent_by(entry);
        if let Some(order) = self.interventions.last_order.filter(|order| order.at == entry.seq) {
            let at_work = self.team.children.iter().filter(|child| !child.unanswered.is_empty());
            outgoing.extend(at_work.map(|child| {
                let payload = match child.relation {
                    Relation::Bounded if order.aborts => Payload::Kill,
                    Relation::Bounded => Payload::Stop,
                    _ => Payload::Cancel(order),
                };
                (child.key.clone(), payload)
            }));
        }
        for companion in self.team.companions.iter().filter(|companion| companion.subscribes_to(entry)) {
            let (contexts, hops) = self.chain();
            let event = EventReceived { entry: entry.seq, source_turn: entry.turn, contexts: contexts.to_vec(), hops };
            outgoing
                .push((companion.attached.key.clone(), Payload::Event(companion.attached.name.clone(), Some(event))));
        }
        self.team.outbox.extend(outgoing.into_iter().map(|(to, payload)| OutgoingMail {
            from: entry.seq,
            to,
            payload,
        }));
    }

    fn apply_delivery(&mut self, MailDelivered { through, failures }: &MailDelivered) {
        for companion in &mut self.team.companions {
            let key = &companion.attached.key;
            if self.team.outbox.iter().any(|mail| mail.from <= *through && mail.to == *key) {
                companion.fault = failures.iter().find(|failed| failed.to == *key).map(|failed| failed.failure.clone());
            }
        }
        self.team.outbox.retain(|mail| mail.from > *through);
    }

    fn mail_sent_by(&self, entry: &Entry) -> Vec<(SessionKey, Payload)> {
        let lineage = self.lineage();
        let at_work = || self.team.children.iter().filter(|child| child.is_at_work());
        let to = |key: Option<&SessionKey>, payload| Vec::from_iter(key.cloned().map(|key| (key, payload)));
        let settle = |call| {
            let waits = self.slot(call).is_some_and(|slot| matches!(slot.stage, Stage::AwaitingApproval(..)));
            to(lineage.root().filter(|_| waits), Payload::Settle(call))
        };
        match &entry.body {
            Body::ChildAssigned(assigned) => to(Some(&assigned.child), Payload::Assignment(Box::new(assigned.clone()))),
            Body::ChildDismissed(dismissed) => to(Some(&dismissed.child), Payload::Dismissal),
            Body::SessionMoved(moved) => {
                self.team.members().map(|key| (key.clone(), Payload::Moved(moved.profile.clone()))).collect()
            }
            // Work that nobody waits for any more is stopped.
            Body::CallFinished(result) => {
                let orphans = at_work().filter(|child| child.unanswered.contains(&result.call) && !self.is_ending());
                orphans.map(|child| (child.key.clone(), Payload::Stop)).chain(settle(result.call)).collect()
            }
            Body::ApprovalRequested(request) => to(lineage.root(), Payload::Raise(request.call)),
            Body::ApprovalDecided(decided) => settle(decided.call),
            Body::CompanionAttached(attached) => to(Some(&attached.key), Payload::Event(attached.name.clone(), None)),
            Body::GuidanceSent(sent) => to(lineage.parent(), Payload::Guidance(Box::new(sent.input.clone()))),
            Body::TurnCompleted(completed) => self.answers(&completed.outcome),
            Body::InputWithdrawn(withdrawn) => {
                let (kind, why) = match self.suspension() {
                    Some(Suspension::Stopped) => (ErrorKind::Stopped, "the session is stopped"),
                    Some(_) => (ErrorKind::Halted, "the session is halted or archived"),
                    None => match &self.profile_fault {
                        Some(fault) => (fault.failure.kind, fault.failure.message.as_str()),
                        None => (ErrorKind::Withdrawn, "it was withdrawn"),
                    },
                };
                let input = self.queue.iter().find(|input| input.id == withdrawn.id);
                input.map(|input| self.refusal(input, kind, why)).unwrap_or_default()
            }
            Body::GuidanceStale(input) => self.refusal(input, ErrorKind::Withdrawn, "newer input has overtaken it"),
            Body::GuidanceEscalated(input) => self.refusal(input, ErrorKind::Withdrawn, "it was left for a person"),
            _ => Vec::new(),
        }
    }

    fn answers(&self, outcome: &Outcome) -> Vec<(SessionKey, Payload)> {
        let Some(turn) = &self.turn else { return Vec::new() };
        let answer = |(origin, call): &(Origin, CallId)| {
            let reply = match outcome {
                Outcome::Answered => Ok(self.context.last_reply),
                Outcome::Stopped => Err(Failure::new(ErrorKind::Stopped, "its turn was stopped")),
                Outcome::Killed => Err(Failure::new(ErrorKind::Halted, "its turn was killed")),
                Outcome::Failed(failure) => Err(failure.clone()),
            };
            let (contexts, hops) = self.chain();
            let owed = PendingAnswer {
                call: *call,
                turn: Some(turn.status.key),
                reply,
                contexts: contexts.to_vec(),
                hops,
                uncertain: turn.uncertain.clone(),
            };
            Some((self.sender(origin)?, Payload::Answer(owed)))
        };
        // What guidance gets a specialist to say may correct the answer that its parent has.
        let is_unasked = turn.follows_guidance && !turn.owed.iter().any(|(origin, _)| *origin == Origin::Parent);
        let afterword = self.team.serving.filter(|_| is_unasked && *outcome == Outcome::Answered);
        let afterword = afterword.map(|call| (Origin::Parent, call.afterword(turn.status.key)));
        turn.owed.iter().chain(&afterword).filter_map(answer).collect()
    }

    fn refusal(&self, input: &Input, kind: ErrorKind, why: &str) -> Vec<(SessionKey, Payload)> {
        let refusal = |(to, call)| {
            let reply = Err(Failure::new(kind, format!("the message was not read: {why}")));
            let (contexts, hops) = (input.contexts().cloned().collect(), input.hops.saturating_add(1));
            (
                to,
                Payload::Answer(PendingAnswer {
                    call,
                    turn: None,
                    reply,
                    contexts,
                    hops,
                    uncertain: UncertainCalls::default(),
                }),
            )
        };
        self.sender(&input.origin).zip(input.answers).map(refusal).into_iter().collect()
    }

    fn sender(&self, origin: &Origin) -> Option<SessionKey> {
        match origin {
            Origin::Companion { key, .. } => Some(key.clone()),
            _ => self.lineage().parent().cloned(),
        }
    }

    /// The contexts and the hop count of a message that the running turn sends.
    pub(crate) fn chain(&self) -> (&[MessageContext], u32) {
        self.turn.as_ref().map_or((&[], 1), |turn| (&turn.contexts, turn.hops.unwrap_or(0).saturating_add(1)))
    }
}
