//! What a session's entries have for other sessions.
//!
//! Letters are derived, so committing an entry is what sends them. They stay in the outbox until a
//! `mail.delivered` entry covers them, and a worker that finds them there delivers them again.

use serde::{Deserialize, Serialize};

use super::{Doubts, Hold, Order, Stage, State};
use crate::{
    CallId, ErrorKind, MessageContext, Relation, Seq, SessionKey, TurnKey,
    entry::{Body, ChildAssigned, Entry, EventReceived, Failure, Input, MailDelivered, Origin, Outcome},
};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct Letter {
    /// The entry that sends it.
    pub(crate) from: Seq,
    pub(crate) to: SessionKey,
    pub(crate) content: Content,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) enum Content {
    Assignment(Box<ChildAssigned>),
    Stop,
    Kill,
    /// For a specialist, which stays usable.
    Cancel(Order),
    /// For the companion of this name. With no event, it is only created.
    Event(String, Option<EventReceived>),
    Guidance(Box<Input>),
    Answer(Owed),
    Raise(CallId),
    Settle(CallId),
}

/// The answer to a message from another session.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct Owed {
    pub(crate) call: CallId,
    pub(crate) turn: Option<TurnKey>,
    /// The position of the reply.
    pub(crate) reply: Result<Seq, Failure>,
    pub(crate) contexts: Vec<MessageContext>,
    pub(crate) hops: u32,
    pub(crate) doubts: Doubts,
}

impl State {
    /// Comes before the entry is applied to the rest of the state.
    pub(super) fn apply_to_outbox(&mut self, entry: &Entry) {
        if let Body::MailDelivered(delivered) = &entry.body {
            return self.apply_delivery(delivered);
        }
        let mut letters = self.letters_of(entry);
        if let Some(order) = self.last_order.filter(|order| order.at == entry.seq) {
            let at_work = self.team.children.iter().filter(|child| !child.unanswered.is_empty());
            letters.extend(at_work.map(|child| {
                let content = match child.relation {
                    Relation::Bounded if order.aborts => Content::Kill,
                    Relation::Bounded => Content::Stop,
                    _ => Content::Cancel(order),
                };
                (child.key.clone(), content)
            }));
        }
        for follower in self.team.companions.iter().filter(|follower| follower.subscribes_to(entry)) {
            let (contexts, hops) = self.chain();
            let event = EventReceived { entry: entry.seq, source_turn: entry.turn, contexts: contexts.to_vec(), hops };
            letters.push((follower.attached.key.clone(), Content::Event(follower.attached.name.clone(), Some(event))));
        }
        self.outbox.extend(letters.into_iter().map(|(to, content)| Letter { from: entry.seq, to, content }));
    }

    fn apply_delivery(&mut self, MailDelivered { through, failures }: &MailDelivered) {
        for follower in &mut self.team.companions {
            let key = &follower.attached.key;
            if self.outbox.iter().any(|letter| letter.from <= *through && letter.to == *key) {
                follower.fault = failures.iter().find(|failed| failed.to == *key).map(|failed| failed.failure.clone());
            }
        }
        self.outbox.retain(|letter| letter.from > *through);
    }

    fn letters_of(&self, entry: &Entry) -> Vec<(SessionKey, Content)> {
        let lineage = self.lineage();
        let at_work = || self.team.children.iter().filter(|child| child.is_at_work());
        let to = |key: Option<&SessionKey>, content| Vec::from_iter(key.cloned().map(|key| (key, content)));
        let settle = |call| {
            let waits = self.slot(call).is_some_and(|slot| matches!(slot.stage, Stage::AwaitingApproval(_)));
            to(lineage.root().filter(|_| waits), Content::Settle(call))
        };
        match &entry.body {
            Body::ChildAssigned(assigned) => to(Some(&assigned.child), Content::Assignment(Box::new(assigned.clone()))),
            // Work that nobody waits for any more is stopped.
            Body::CallFinished(result) => {
                let orphans = at_work().filter(|child| child.unanswered.contains(&result.call) && !self.is_ending());
                orphans.map(|child| (child.key.clone(), Content::Stop)).chain(settle(result.call)).collect()
            }
            Body::ApprovalRequested(request) => to(lineage.root(), Content::Raise(request.call)),
            Body::ApprovalDecided(decided) => settle(decided.call),
            Body::CompanionAttached(attached) => to(Some(&attached.key), Content::Event(attached.name.clone(), None)),
            Body::GuidanceSent(sent) => to(lineage.parent(), Content::Guidance(Box::new(sent.input.clone()))),
            Body::TurnCompleted(completed) => self.answers(&completed.outcome),
            Body::InputWithdrawn(withdrawn) => {
                let (kind, why) = match &self.hold {
                    Some(Hold::Stopped) => (ErrorKind::Stopped, "the session is stopped"),
                    Some(_) => (ErrorKind::Halted, "the session is halted or archived"),
                    None => (ErrorKind::Withdrawn, "it was withdrawn"),
                };
                let input = self.queue.iter().find(|input| input.id == withdrawn.id);
                input.map(|input| self.refusal(input, kind, why)).unwrap_or_default()
            }
            Body::GuidanceStale(input) => self.refusal(input, ErrorKind::Withdrawn, "newer input has overtaken it"),
            Body::GuidanceEscalated(input) => self.refusal(input, ErrorKind::Withdrawn, "it was left for a person"),
            _ => Vec::new(),
        }
    }

    fn answers(&self, outcome: &Outcome) -> Vec<(SessionKey, Content)> {
        let Some(turn) = &self.turn else { return Vec::new() };
        let answer = |(origin, call): &(Origin, CallId)| {
            let reply = match outcome {
                Outcome::Answered => Ok(self.frame.last_reply),
                Outcome::Stopped => Err(Failure::new(ErrorKind::Stopped, "its turn was stopped")),
                Outcome::Killed => Err(Failure::new(ErrorKind::Halted, "its turn was killed")),
                Outcome::Failed(failure) => Err(failure.clone()),
            };
            let (contexts, hops) = self.chain();
            let owed = Owed {
                call: *call,
                turn: Some(turn.status.key),
                reply,
                contexts: contexts.to_vec(),
                hops,
                doubts: turn.doubts.clone(),
            };
            Some((self.sender(origin)?, Content::Answer(owed)))
        };
        // What guidance gets a specialist to say may correct the answer that its parent has.
        let is_unasked = turn.follows_guidance && !turn.owed.iter().any(|(origin, _)| *origin == Origin::Parent);
        let afterword = self.team.serving.filter(|_| is_unasked && *outcome == Outcome::Answered);
        let afterword = afterword.map(|call| (Origin::Parent, call.afterword(turn.status.key)));
        turn.owed.iter().chain(&afterword).filter_map(answer).collect()
    }

    fn refusal(&self, input: &Input, kind: ErrorKind, why: &str) -> Vec<(SessionKey, Content)> {
        let refusal = |(to, call)| {
            let reply = Err(Failure::new(kind, format!("the message was not read: {why}")));
            let (contexts, hops) = (input.contexts().cloned().collect(), input.hops.saturating_add(1));
            (to, Content::Answer(Owed { call, turn: None, reply, contexts, hops, doubts: Doubts::default() }))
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
    pub(super) fn chain(&self) -> (&[MessageContext], u32) {
        self.turn.as_ref().map_or((&[], 1), |turn| (&turn.contexts, turn.hops.unwrap_or(0).saturating_add(1)))
    }
}
