//! Approvals for the rest of a session: which calls can get one, and which calls it then covers.
//!
//! One answers only a tool's own need of approval. A covered call has no decision, so policy and the other reasons to
//! ask still hold for it, and its tool is not told that a person approved.

use super::{Slot, Stage};
use crate::base::CallId;
use crate::machine::{Machine, State};
use crate::plugin::tool::ToolSpec;
use crate::record::entry::{ApprovalCovered, ApprovalDecided, ApprovalRevoked, Body, Entry};
use crate::record::{Coverage, Decision, StandingApproval};

/// No more are offered to a session that has this many.
const MOST: usize = 100;

impl Slot {
    /// What approving it always would cover, if that is on offer.
    pub(crate) fn always(&self) -> Option<String> {
        self.coverage.as_ref()?.describe(&self.tool, &self.arguments, self.place.as_deref())
    }

    fn standing(&self, decision: &Decision, entry: &Entry) -> Option<StandingApproval> {
        Some(StandingApproval {
            id: self.id,
            tool: self.tool.clone(),
            covers: self.always()?,
            arguments: self.coverage.as_ref()?.key(&self.arguments)?,
            place: self.place.clone(),
            by: decision.by.clone(),
            since: entry.at,
        })
    }
}

impl State {
    /// Comes before the entry is applied to the turn.
    pub(crate) fn apply_to_standing(&mut self, entry: &Entry) {
        match &entry.body {
            Body::ApprovalDecided(ApprovalDecided { call, decision }) if decision.always => {
                let given = self.slot(*call).and_then(|slot| slot.standing(decision, entry));
                self.standing.extend(given);
            }
            Body::ApprovalRevoked(revoked) => self.standing.retain(|standing| standing.id != revoked.standing),
            // A fork is another session, and another profile may have other tools under the same names.
            Body::SessionForked(_) | Body::SessionMoved(_) => self.standing.clear(),
            _ => {}
        }
    }

    fn covering(&self, slot: &Slot, coverage: &Coverage, place: Option<&String>) -> Option<CallId> {
        let is_for_it = |one: &&StandingApproval| one.tool == slot.tool && one.place.as_ref() == place;
        let mut candidates = self.standing.iter().filter(is_for_it).peekable();
        let key = candidates.peek().and_then(|_| coverage.key(&slot.arguments))?;
        candidates.find(|one| one.arguments == key).map(|one| one.id)
    }

    /// The standing approval that covers a call, as its tool is declared now.
    pub(super) fn standing_for(&self, slot: &Slot, spec: &ToolSpec) -> Option<CallId> {
        self.covering(slot, &spec.coverage, spec.place.as_ref())
    }

    /// Whoever approves a child's call does so at the root, and could not see or revoke what the child kept.
    pub(super) fn offer_for(&self, slot: &Slot, spec: &ToolSpec) -> Option<Coverage> {
        let can_keep = self.lineage().parent().is_none() && self.standing.len() < MOST;
        (can_keep && spec.coverage.describe(&slot.tool, &slot.arguments, None).is_some()).then(|| spec.coverage.clone())
    }
}

impl Machine {
    /// Records a decision. One for always also ends the wait of the other calls that it covers.
    pub(super) fn record_decision(&mut self, call: CallId, mut decision: Decision) {
        decision.always &= self.state.slot(call).is_some_and(|slot| slot.coverage.is_some());
        self.record(Body::ApprovalDecided(ApprovalDecided { call, decision }));
        let covered = |slot: &Slot| {
            let coverage = slot.coverage.as_ref().filter(|_| self.is_undecided(slot))?;
            Some(ApprovalCovered { call: slot.id, standing: self.state.covering(slot, coverage, slot.place.as_ref())? })
        };
        for covered in self.state.slots().iter().filter_map(covered).collect::<Vec<_>>() {
            self.record(Body::ApprovalCovered(covered));
        }
    }

    pub(super) fn is_undecided(&self, slot: &Slot) -> bool {
        matches!(slot.stage, Stage::AwaitingApproval(_, deadline) if deadline.is_none_or(|time| self.now < time))
    }

    /// Notes that a standing approval is what lets a call go on, if one is.
    pub(super) fn note_cover(&mut self, slot: &Slot, spec: &ToolSpec) {
        let is_news = |standing: &CallId| slot.decision.is_none() && slot.covered_by != Some(*standing);
        if let Some(standing) = self.state.standing_for(slot, spec).filter(is_news) {
            self.record(Body::ApprovalCovered(ApprovalCovered { call: slot.id, standing }));
        }
    }

    pub(super) fn revoke(&mut self, standing: CallId) {
        if self.state.standing.iter().any(|one| one.id == standing) {
            self.record(Body::ApprovalRevoked(ApprovalRevoked { standing }));
        }
    }
}
