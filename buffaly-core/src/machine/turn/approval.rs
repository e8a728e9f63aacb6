//! When a call waits for a person, and for how long.

use super::Slot;
use crate::base::{CallId, text};
use crate::machine::Machine;
use crate::plugin::Ruling;
use crate::plugin::tool::ToolSpec;
use crate::record::entry::{ApprovalRequested, Body, CallStatus};
use crate::record::{Effect, Intervention};

const REASON_BYTES: usize = 8 << 10;
const PREVIEW_BYTES: usize = 32 << 10;

impl Machine {
    /// Why a person must approve a call that no policy denies, if one must.
    pub(super) fn why_ask(&self, slot: &Slot, spec: &ToolSpec, ruling: &Ruling) -> Option<String> {
        // A sender who runs a tool has asked for the new answer, and sees each call before it acts.
        let may_repeat = self.state.turn.as_ref().is_some_and(|turn| turn.may_repeat_effects)
            && self.own_profile.offered(&slot.tool).is_some();
        let reason = match ruling {
            _ if slot.decision.is_some() => return None,
            _ if self.state.uncertain_twin(slot).is_some() => {
                "an identical call ran before, and may already have taken effect"
            }
            _ if self.must_diagnose(spec) => {
                "the agent was told to diagnose first; approving this lets it make changes again"
            }
            _ if may_repeat && spec.effect != Effect::ReadOnly => {
                "the answer that this one replaces has already made changes, and this call may repeat one"
            }
            Ruling::Ask(reason) => reason,
            Ruling::Allow if spec.needs_approval && self.state.standing_for(slot, spec).is_none() => {
                "this tool needs approval"
            }
            _ => return None,
        };
        Some(reason.to_owned())
    }

    /// Whether a person is asked about a call even if a policy approves it.
    pub(crate) fn asks_regardless(&self, call: CallId) -> bool {
        let Some(slot) = self.state.slot(call) else { return false };
        self.profile.offered(&slot.tool).is_some_and(|tool| self.why_ask(slot, &tool.spec, &Ruling::Approve).is_some())
    }

    pub(super) fn must_diagnose(&self, spec: &ToolSpec) -> bool {
        spec.effect != Effect::ReadOnly && self.state.restrictions().any(|order| order == Intervention::DiagnoseFirst)
    }

    pub(super) fn approval_request(&self, slot: &Slot, reason: &str, preview: Option<String>) -> ApprovalRequested {
        let spec = self.profile.offered(&slot.tool).map(|offered| &offered.spec);
        let patience = spec.and_then(|spec| spec.approval_timeout).or(self.profile.limits.approval_timeout);
        ApprovalRequested {
            call: slot.id,
            tool: slot.tool.clone(),
            reason: text::shorten(reason, REASON_BYTES),
            place: spec.and_then(|spec| spec.place.clone()),
            deadline: patience.map(|patience| self.now.after(patience)),
            preview: preview.map(|preview| text::shorten(&self.secrets.scrub_result(&preview), PREVIEW_BYTES)),
            coverage: None,
            by_tool: false,
        }
    }

    /// The tool has found that this call needs a person.
    pub(super) fn ask_for_tool(&mut self, call: CallId, reason: &str, preview: Option<String>) {
        let Some(slot) = self.state.slot(call) else { return };
        if slot.decision.is_some() || self.state.is_ending() {
            return self.finish(call, CallStatus::NotRun, &format!("not run: {reason}."));
        }
        self.record(Body::ApprovalRequested(ApprovalRequested {
            by_tool: true,
            ..self.approval_request(slot, reason, preview)
        }));
    }
}
