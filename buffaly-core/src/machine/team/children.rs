//! Giving children work, and taking their answers.

use super::{Child, OutgoingMail, Payload};
use crate::base::{CallId, Error, InputId, Result, Seq, SessionKey, text};
use crate::machine::{Machine, Stage};
use crate::plugin::tool::Assignment;
use crate::record::entry::{
    Awaited, Body, CallStatus, ChildAnswered, ChildAssigned, ChildDismissed, ChildRemoved, Deliverable, Failure, Input,
    InputWithdrawn, MailDelivered, Origin, Undelivered,
};
use crate::record::{Answered, Delivery, Message, Recent, Relation, Spent};

const PREVIEW_BYTES: usize = 460;
const NAME_BYTES: usize = 48;

impl Machine {
    pub(crate) fn assign(&mut self, call: CallId, assignment: Assignment) {
        let waits = assignment.waits;
        match self.prepare_assignment(call, assignment) {
            Err(refusal) => self.finish(call, CallStatus::Failed, &format!("not sent: {refusal}")),
            Ok(assigned) => {
                self.record(Body::ChildAssigned(assigned));
                if waits {
                    self.park(call, Some(self.now.after(self.profile.limits.answer_timeout)), Awaited::Session);
                } else {
                    self.finish(call, CallStatus::Succeeded, "Sent. Its answer will come as a message.");
                }
            }
        }
    }

    fn prepare_assignment(&self, call: CallId, assignment: Assignment) -> Result<ChildAssigned> {
        let Assignment { name, specialist, text, .. } = assignment;
        let (limits, team, (contexts, hops)) = (&self.profile.limits, &self.state.team, self.state.chain());
        Message::new(&text).check()?;
        if self.state.lineage().ancestors.len() >= limits.depth {
            return Err(Error::invalid(format!("children go at most {} levels deep; do this yourself", limits.depth)));
        }
        if hops > limits.hops {
            let fact = format!("{} messages have passed between agents since one from the user", limits.hops);
            return Err(Error::invalid(format!("{fact}; report where the work stands")));
        }
        let (relation, child) = match &specialist {
            Some(profile) => (Relation::Specialist, self.specialist_key(&name, profile)?),
            None => (Relation::Bounded, format!("{}/{}-{}", self.key, plain(&name), self.state.head.next()).parse()?),
        };
        let is_peer = |other: &&Child| if specialist.is_some() { other.is_employed() } else { other.is_awaited };
        let (count, what) = match team.child(&child) {
            Some(known) => (known.unanswered.len(), "of your messages to it are unanswered"),
            None if specialist.is_some() => (team.children.iter().filter(is_peer).count(), "specialists exist"),
            None => (team.children.iter().filter(is_peer).count(), "children are at work"),
        };
        if count >= limits.children {
            return Err(Error::invalid(format!("{count} {what}, which is the limit")));
        }
        let mut input = Input::internal(InputId::of_call(call), Origin::Parent, text, contexts, hops);
        (input.answers, input.uncertain) = (Some(call), self.state.uncertain_for_child());
        let profile = specialist.unwrap_or_else(|| self.profile.name.to_string());
        Ok(ChildAssigned { child, profile, relation, call, input })
    }

    /// Messages only go down a tree, so no two sessions can wait for each other. A name that means
    /// a session further up is refused, since a second session of that name is never what was meant.
    fn specialist_key(&self, name: &str, profile: &str) -> Result<SessionKey> {
        let name = name.strip_prefix(&format!("{}/", self.key)).unwrap_or(name);
        let mut above = self.state.lineage().ancestors.iter().map(|ancestor| &ancestor.key).chain([&self.key]);
        if above.any(|key| key.as_str() == name || key.as_str().ends_with(&format!("/{}", plain(name)))) {
            return Err(Error::invalid(format!(
                "{name} is you or an agent that you work for, which would make a cycle"
            )));
        }
        match (self.child_named(name), self.state.team.dismissals) {
            (Some(other), _) if other.relation != Relation::Specialist || other.profile != profile => {
                Err(Error::invalid(format!("the key {name} belongs to a child of another kind; choose another")))
            }
            (Some(known), _) => Ok(known.key.clone()),
            (None, 0) => format!("{}/{}", self.key, plain(name)).parse(),
            // A dismissed one keeps its session, and so its key.
            (None, dismissals) => format!("{}/{}.{}", self.key, plain(name), dismissals + 1).parse(),
        }
    }

    /// The child that a model means by a name, or by the end of its key.
    fn child_named(&self, name: &str) -> Option<&Child> {
        let own = format!("{}/", self.key);
        let name = name.strip_prefix(&own).unwrap_or(name);
        self.state.team.children.iter().filter(|child| !child.is_dismissed).find(|child| {
            let end = child.key.as_str().strip_prefix(&own).unwrap_or_default();
            end == name || end.split('.').next() == Some(&plain(name))
        })
    }

    pub(crate) fn dismiss(&mut self, child: SessionKey) {
        if self.state.team.child(&child).is_some_and(Child::is_employed) {
            self.record(Body::ChildDismissed(ChildDismissed { child }));
        }
    }

    pub(crate) fn dismiss_for_agent(&mut self, call: CallId, name: &str) {
        match self.child_named(name).filter(|child| child.is_employed()).map(|child| child.key.clone()) {
            Some(key) => {
                self.dismiss(key);
                self.finish(
                    call,
                    CallStatus::Succeeded,
                    "Dismissed. Asking again gets a new one, which knows nothing.",
                );
            }
            None => self.finish(call, CallStatus::Failed, &format!("you have no specialist {name:?} to dismiss")),
        }
    }

    pub(crate) fn answered(&mut self, answer: Answered) {
        let Answered { from, call, turn, text, failure, spent, contexts, hops, uncertain } = answer;
        let child =
            self.state.team.child(&from).filter(|child| child.unanswered.contains(&call) || call.is_afterword());
        let relation = child.map(|child| child.relation);
        if relation.is_some() {
            let preview = text::shorten(&self.secrets.scrub(&text), PREVIEW_BYTES);
            let deliverable = Deliverable { turn, preview, failure: failure.clone() };
            self.record(Body::ChildAnswered(ChildAnswered {
                child: from.clone(),
                call,
                deliverable,
                spent,
                uncertain,
            }));
        }
        let (status, text) = match failure {
            Some(failure) => (CallStatus::Failed, format!("{from} gave no answer: {}", failure.message)),
            None if text.trim().is_empty() => {
                (CallStatus::Succeeded, format!("({from} ended its turn without a word)"))
            }
            None if call.is_afterword() => (CallStatus::Succeeded, format!("After a review of my last answer: {text}")),
            None => (CallStatus::Succeeded, text),
        };
        if self.is_parked(call) {
            self.finish(call, status, &text);
        } else if relation == Some(Relation::Specialist) {
            let text = text::shorten(&self.secrets.scrub(&text), self.profile.limits.result_budget(self.window()));
            let input = Input::internal(InputId::of_call(call), Origin::Child { key: from }, text, &contexts, hops);
            self.arrived = Some(Input { delivery: Delivery::Steer, ..input });
        }
    }

    fn is_parked(&self, call: CallId) -> bool {
        self.state.slot(call).is_some_and(|slot| matches!(slot.stage, Stage::Parked(..)))
    }

    /// Fails all that waits for a child, and keeps of it only what it has spent.
    pub(super) fn remove_child(&mut self, key: SessionKey, failure: &Failure, spent: (Spent, Option<Recent>)) {
        let team = &self.state.team;
        let spent = Some(spent).filter(|_| team.members().any(|member| *member == key));
        let Some(unanswered) = team.child(&key).map(|child| child.unanswered.clone()).or(spent.map(|_| Vec::new()))
        else {
            return;
        };
        let (contexts, hops) = self.state.chain();
        let contexts = contexts.to_vec();
        for call in unanswered {
            let (turn, text, spent, uncertain) = Default::default();
            let (from, failure, contexts) = (key.clone(), Some(failure.clone()), contexts.clone());
            self.answered(Answered { from, call, turn, text, failure, spent, contexts, hops, uncertain });
            self.queue_arrived();
        }
        let (spent, recent) = spent.unwrap_or_default();
        self.record(Body::ChildRemoved(ChildRemoved { child: key, spent, recent }));
    }

    /// A parent must not wait for a child that a person has suspended, or whose settings a person must mend.
    pub(crate) fn turn_parent_away(&mut self) {
        let is_held = self.state.suspension().is_some() || self.state.lasting_profile_failure().is_some();
        while is_held && let Some(input) = self.state.queue.iter().find(|input| input.origin == Origin::Parent) {
            self.record(Body::InputWithdrawn(InputWithdrawn { id: input.id.clone() }));
        }
    }

    /// The outbox has been delivered up to an entry, apart from this mail.
    pub(crate) fn delivered(&mut self, through: Seq, returned: Vec<(OutgoingMail, Failure)>) {
        let failures = returned
            .iter()
            .map(|(mail, failure)| Undelivered { entry: mail.from, to: mail.to.clone(), failure: failure.clone() })
            .collect();
        self.record(Body::MailDelivered(MailDelivered { through, failures }));
        for (mail, failure) in returned {
            match mail.payload {
                Payload::Assignment(_) | Payload::Dismissal => self.remove_child(mail.to, &failure, Default::default()),
                Payload::Guidance(input) => {
                    if let Some(call) = input.answers {
                        self.finish(call, CallStatus::Failed, &failure.message);
                    }
                }
                _ => {}
            }
        }
    }
}

/// A model's name for a child, fit for a key and a label.
fn plain(name: &str) -> String {
    let words: Vec<_> =
        name.split(|c: char| !c.is_alphanumeric() && c != '_').filter(|word| !word.is_empty()).collect();
    let name = words.join("-").to_lowercase();
    if name.is_empty() { "child".to_owned() } else { text::head(&name, NAME_BYTES).to_owned() }
}
