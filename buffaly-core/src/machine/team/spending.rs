//! What a session has spent, and its budget.

use serde::{Deserialize, Serialize};

use super::Team;
use crate::base::{json, text};
use crate::machine::Turn;
use crate::model::Usage;
use crate::record::entry::{Body, BudgetSet, Entry, EpochStarted};
use crate::record::{Recent, Relation, Spent};

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct Spending {
    /// As the servers reported it.
    pub(crate) usage: Usage,
    /// By the session itself, and by the bounded children that have answered.
    pub(crate) spent: Spent,
    pub(crate) recent: Option<Recent>,
    pub(crate) budget: BudgetSet,
}

impl Spending {
    /// The turn and the team are as they were before the entry.
    pub(crate) fn apply(&mut self, entry: &Entry, turn: Option<&Turn>, team: &Team) {
        let before = self.spent;
        match &entry.body {
            Body::Reply(reply) => {
                let guess = match reply.usage.input_tokens.and(reply.usage.output_tokens) {
                    Some(_) => Usage::default(),
                    None => Usage::new(reply.estimate.unwrap_or(0), text::tokens(&json::to_text(&reply.blocks)) as u64),
                };
                self.add(reply.usage, guess, turn.is_some_and(|turn| turn.status.rounds == 0).into());
            }
            Body::ReplyFailed(failed) => self.add(failed.usage, Usage::default(), 0),
            Body::EpochStarted(EpochStarted { snapshot: Some(snapshot), .. }) => {
                self.add(snapshot.usage, Usage::default(), 0)
            }
            Body::ChildAnswered(answered)
                if team.child(&answered.child).is_some_and(|child| child.relation == Relation::Bounded) =>
            {
                self.spent = self.spent + answered.spent
            }
            Body::ChildRemoved(removed) => {
                self.spent = self.spent + removed.spent;
                self.recent = Recent::sum(self.recent.into_iter().chain(removed.recent));
                return;
            }
            Body::BudgetSet(set) => self.budget = set.clone(),
            // A fork has no team, so what that had spent cannot be taken off.
            Body::SessionForked(_) => self.budget.before = self.budget.before.min(self.spent),
            _ => {}
        }
        if self.spent != before {
            self.recent = Recent::sum(self.recent.into_iter().chain([Recent::new(entry.at, self.spent - before)]));
        }
    }

    fn add(&mut self, usage: Usage, guess: Usage, turns: u64) {
        self.usage += usage;
        self.spent = self.spent + Spent { turns, ..Spent::on(usage, guess) };
    }
}
