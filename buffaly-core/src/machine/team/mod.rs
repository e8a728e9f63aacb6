//! A session among others: its children, its companions, its outbox and what it spends.

mod children;
mod companions;
mod outbox;
mod spending;
mod state;

pub(crate) use outbox::{OutgoingMail, Payload, PendingAnswer};
pub(crate) use spending::Spending;
pub(crate) use state::{AnswerProgress, Child, Team};

use super::Machine;
use crate::base::ErrorKind;
use crate::record::Request;
use crate::record::entry::{Author, Body, Failure};

impl Machine {
    pub(crate) fn receive_for_team(&mut self, request: Request) {
        match request {
            Request::Attach(attached) => self.attach(attached),
            Request::Detach(name) => self.detach(name, Some(Author::Host)),
            Request::Budget(set) => self.record(Body::BudgetSet(set)),
            Request::Answer(answer) => self.answered(answer),
            Request::Event(event) => self.record(Body::EventReceived(event)),
            // After a restore it can come twice.
            Request::Raise(approval) if self.state.team.raised.iter().all(|(known, _)| *known != approval) => {
                self.record(Body::ApprovalRaised(approval))
            }
            Request::Settle(approval) => self.record(Body::ApprovalSettled(approval)),
            Request::Gone { child, spent, recent } => {
                let is_dismissed = self.state.team.child(&child).is_some_and(|child| child.is_dismissed);
                let cause = if is_dismissed { "it was dismissed" } else { "it was purged" };
                self.remove_child(child, &Failure::new(ErrorKind::NotFound, cause), (spent, recent))
            }
            _ => {}
        }
    }
}
