//! Passing each request to the feature that it is for.

use super::Machine;
use crate::base::Result;
use crate::record::entry::{Body, SessionBound};
use crate::record::{Binding, Request};

impl Machine {
    /// Mail that could not be [parsed](Request::parse) is kept in a notice.
    pub(crate) fn receive_mail(&mut self, parsed: Result<Request>) {
        match parsed {
            Ok(request) => self.receive(request),
            Err(unreadable) => self.notice(unreadable.to_string()),
        }
    }

    /// A request that no longer applies leaves no entry.
    pub(crate) fn receive(&mut self, request: Request) {
        use Request::*;
        self.queue_arrived();
        self.cut_the_delay();
        match request {
            Create(created) if self.state.created.is_none() => self.record(Body::SessionCreated(created)),
            Bind { from, to } => self.bind(from.as_ref(), to),
            Move(profile) => self.move_to(profile),
            Dismiss(child) => self.dismiss(child),
            Input(_) | Withdraw(_) | Decide { .. } | Revoke(_) | Complete { .. } => self.receive_for_turn(request),
            Edit { .. } | Compact | Select(_) | Exclude(_) | Redact(_) | Import { .. } => {
                self.receive_for_context(request)
            }
            Attach(_) | Detach(_) | Budget(_) | Answer(_) | Event(_) | Raise(_) | Settle(_) | Gone { .. } => {
                self.receive_for_team(request)
            }
            Schedule(set) => self.set_schedule(*set),
            Unschedule(name) => self.remove_schedule(name),
            Stop | Kill | Resume | Archive | Pause(_) | Unpause | Cancel(_) | Dismissed => {
                self.receive_intervention(request)
            }
            Create(_) | Wake | Whole(_) => {}
        }
    }

    fn bind(&mut self, from: Option<&Binding>, to: Binding) {
        if self.state.binding().is_some_and(|own| *own != to && from.is_none_or(|from| from == own)) {
            self.record(Body::SessionBound(SessionBound { binding: to }));
        }
    }
}
