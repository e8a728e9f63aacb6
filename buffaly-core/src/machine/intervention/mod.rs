//! What a person can order: Stop, Kill, a pause, the archive, and restrictions on the agent.

mod orders;
mod restrictions;

use serde::{Deserialize, Serialize};

use super::{Machine, State};
use crate::base::{CallId, ErrorKind};
use crate::record::entry::{
    Body, Failure, SessionArchived, SessionHalted, SessionPaused, SessionResumed, SessionStopped, SessionUnpaused,
};
use crate::record::{Intervention, Order, Request};

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct Interventions {
    pub(crate) suspension: Option<Suspension>,
    /// Why nothing may run here, whatever the suspension.
    pub(crate) paused: Option<String>,
    pub(crate) last_order: Option<Order>,
    /// The interventions that have reached the model and still forbid something.
    restricted: Vec<Intervention>,
    /// The calls of this turn that were put to a person under "diagnose first".
    after_diagnosis: Vec<CallId>,
}

/// Why the queue waits.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) enum Suspension {
    Stopped,
    Halted(Failure),
    Archived,
}

impl Interventions {
    pub(super) fn apply(&mut self, body: &Body) {
        match body {
            Body::SessionPaused(paused) => self.paused = Some(paused.reason.clone()),
            Body::SessionUnpaused(_) => self.paused = None,
            Body::SessionStopped(_) => self.suspension = Some(Suspension::Stopped),
            Body::SessionHalted(halted) => self.suspension = Some(Suspension::Halted(halted.reason.clone())),
            Body::SessionArchived(_) => self.suspension = Some(Suspension::Archived),
            Body::SessionResumed(_) | Body::TurnStarted(_) => self.suspension = None,
            Body::InputQueued(input) if input.origin.is_host() => {
                _ = self.suspension.take_if(|it| *it == Suspension::Stopped)
            }
            Body::SessionForked(_) => (self.suspension, self.paused) = (None, None),
            Body::TurnCompleted(_) => self.after_diagnosis.clear(),
            _ => {}
        }
    }
}

impl State {
    pub(crate) fn suspension(&self) -> Option<&Suspension> {
        self.interventions.suspension.as_ref()
    }

    pub(crate) fn is_paused(&self) -> bool {
        self.interventions.paused.is_some()
    }
}

impl Machine {
    pub(crate) fn receive_intervention(&mut self, request: Request) {
        let is_halted = matches!(self.state.suspension(), Some(Suspension::Halted(_) | Suspension::Archived));
        match request {
            Request::Stop if self.state.suspension().is_none() => self.record(Body::SessionStopped(SessionStopped {})),
            Request::Kill if !is_halted => self.halt(Failure::new(ErrorKind::Halted, "it was killed")),
            Request::Resume if self.state.suspension().is_some() => {
                self.record(Body::SessionResumed(SessionResumed {}))
            }
            Request::Archive if self.state.turn.is_none() && self.state.queue.is_empty() => {
                self.record(Body::SessionArchived(SessionArchived {}));
            }
            Request::Pause(reason) if !self.state.is_paused() => {
                self.record(Body::SessionPaused(SessionPaused { reason }))
            }
            Request::Unpause if self.state.is_paused() => self.record(Body::SessionUnpaused(SessionUnpaused {})),
            Request::Dismissed if self.state.suspension() != Some(&Suspension::Archived) => {
                self.halt(Failure::new(ErrorKind::Halted, "it was dismissed"));
                self.record(Body::SessionArchived(SessionArchived {}));
                for child in self.state.team.children.clone() {
                    self.dismiss(child.key);
                }
            }
            Request::Cancel(order) => self.obey(order),
            _ => {}
        }
    }

    pub(super) fn halt(&mut self, reason: Failure) {
        self.record(Body::SessionHalted(SessionHalted { reason }));
    }
}
