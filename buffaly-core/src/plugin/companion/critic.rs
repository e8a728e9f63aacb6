//! Companions that judge one turn at a time.

use async_trait::async_trait;

use super::{Companion, CompanionSpec, Handling, Interview, Source, SourceEvent, TURN_COMPLETED};
use crate::base::{Error, Result, TurnKey};
use crate::plugin::Scope;
use crate::record::CallRecord;
use crate::record::entry::{Body, Entry, Input, Outcome};

/// Turns the evidence of one turn into a verdict. Every critic is a [`Companion`] that is given each completed turn.
///
/// The contract is [`Companion`]'s. A critic gets its model's verdict through an [`Interview`]. Or it
/// [asks](Handling::ask) openly, and gives the model a tool that [records](crate::tool::ToolOutput::review) the verdict;
/// a turn that ends without one is a failed review.
#[async_trait]
pub trait Critic: Send + Sync + 'static {
    /// What it is. Its subscriptions are ignored, and each review has a [fresh context](CompanionSpec::fresh_context).
    fn spec(&self) -> CompanionSpec;

    /// Reviews one completed turn.
    async fn review(&self, turn: &TurnEvidence) -> Result<Handling>;
}

#[async_trait]
impl<C: Critic + ?Sized> Companion for C {
    fn spec(&self) -> CompanionSpec {
        CompanionSpec { needs_verdict: true, ..Critic::spec(self).subscriptions([TURN_COMPLETED]).fresh_context() }
    }

    async fn handle(&self, event: &SourceEvent) -> Result<Handling> {
        self.review(&TurnEvidence::of(event).await?).await
    }
}

/// One completed turn of a source.
#[derive(Clone, Debug)]
pub struct TurnEvidence {
    event: SourceEvent,
    key: TurnKey,
    outcome: Outcome,
    entries: Vec<Entry>,
}

impl TurnEvidence {
    /// Reads the turn that a `turn.completed` event ends.
    pub async fn of(event: &SourceEvent) -> Result<Self> {
        let (Body::TurnCompleted(completed), Some(key)) = (&event.entry.body, event.entry.turn) else {
            return Err(Error::invalid(format!("a {} entry does not end a turn", event.entry.kind())));
        };
        let entries = event.source.timeline().turn(key).await?;
        Ok(Self { event: event.clone(), key, outcome: completed.outcome.clone(), entries })
    }

    /// The turn.
    pub fn key(&self) -> TurnKey {
        self.key
    }

    /// How it ended.
    pub fn outcome(&self) -> &Outcome {
        &self.outcome
    }

    /// All its entries.
    pub fn entries(&self) -> &[Entry] {
        &self.entries
    }

    /// The message that began it, and those that steered it.
    pub fn inputs(&self) -> impl Iterator<Item = &Input> {
        self.entries.iter().filter_map(|entry| if let Body::Input(input) = &entry.body { Some(input) } else { None })
    }

    /// Its calls in the order that they were made, nested ones included, each with its result.
    pub fn calls(&self) -> Vec<CallRecord> {
        let (mut calls, mut open) = (Vec::<CallRecord>::new(), 0);
        for entry in &self.entries {
            if matches!(entry.body, Body::Reply(_)) {
                open = calls.len();
            }
            calls.extend(CallRecord::made_in(entry));
            calls[open..].iter_mut().for_each(|call| call.apply(entry));
        }
        calls
    }

    /// The text of its last reply.
    pub fn answer(&self) -> String {
        let text = |entry: &Entry| if let Body::Reply(reply) = &entry.body { Some(reply.text()) } else { None };
        self.entries.iter().rev().find_map(text).unwrap_or_default()
    }

    /// The session whose turn it is.
    pub fn source(&self) -> &Source {
        &self.event.source
    }

    /// The companion's own session, with the turn's context.
    pub fn scope(&self) -> &Scope {
        &self.event.scope
    }

    /// Asks the critic's model about it, one typed question at a time.
    pub fn interview(&self) -> Interview {
        self.event.interview()
    }
}
