//! When "plan first" and "diagnose first" begin and end.

use crate::machine::{Slot, Stage, State};
use crate::record::entry::{Author, Body, Input, Origin};
use crate::record::{Effect, Intervention, tool_names};

impl State {
    pub(crate) fn apply_to_restrictions(&mut self, body: &Body) {
        // A profile may have a planning tool of its own in place of a built-in one.
        let is_planning =
            |slot: &Slot| slot.stage == Stage::Started && tool_names::PLANNING.contains(&slot.tool.as_str());
        let is_by_agent = |by| by == Author::Agent || by == Author::Tool && self.slots().iter().any(is_planning);
        let lifted = match body {
            Body::Input(Input { origin: Origin::Intervention(order), .. })
                if order.restricts() && !self.interventions.restricted.contains(order) =>
            {
                return self.interventions.restricted.push(*order);
            }
            Body::PlanWritten(written) if is_by_agent(written.by) && !written.plan.is_empty() => {
                Intervention::PlanFirst
            }
            Body::ScratchWritten(written) if is_by_agent(written.by) && !written.text.trim().is_empty() => {
                Intervention::PlanFirst
            }
            // Only the start tells whether the call has effects, and it follows a person's approval.
            Body::CallStarted(started)
                if started.effect != Effect::ReadOnly && self.interventions.after_diagnosis.contains(&started.call) =>
            {
                Intervention::DiagnoseFirst
            }
            Body::ApprovalRequested(request)
                if !request.by_tool && self.interventions.restricted.contains(&Intervention::DiagnoseFirst) =>
            {
                // A repeat of an uncertain call is asked about as a repeat, so approving it lifts nothing.
                let slot = self.slot(request.call).filter(|slot| self.uncertain_twin(slot).is_none());
                return self.interventions.after_diagnosis.extend(slot.map(|slot| slot.id));
            }
            _ => return,
        };
        if lifted == Intervention::DiagnoseFirst {
            self.interventions.after_diagnosis.clear();
        }
        self.interventions.restricted.retain(|order| *order != lifted);
    }

    /// The interventions in force. One binds from the moment that it is accepted, but "plan first"
    /// only while the agent has a tool to obey it with.
    pub(crate) fn restrictions(&self) -> impl Iterator<Item = Intervention> {
        let can_plan =
            self.context.epoch.is_none() || tool_names::PLANNING.iter().any(|name| self.tool(name).is_some());
        let orders = can_plan.then_some(Intervention::PlanFirst).into_iter().chain([Intervention::DiagnoseFirst]);
        orders.filter(|order| self.interventions.restricted.contains(order) || self.is_unread(*order))
    }

    /// Whether an intervention has been accepted and has not reached the model.
    pub(crate) fn is_unread(&self, order: Intervention) -> bool {
        self.queue.iter().any(|input| input.origin == Origin::Intervention(order))
    }
}
