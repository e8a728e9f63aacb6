//! The life of a call, from the reply that makes it to its one result.

use std::{collections::VecDeque, time::Duration};

use super::{Slot, Stage};
use crate::base::{Attachment, CallId, Limits, Timestamp, json, text};
use crate::builtin;
use crate::machine::{Action, Flight, Machine};
use crate::plugin::tool::{Output, ToolError, ToolOutput, ToolSpec};
use crate::plugin::{Builtin, Profile, Ruling};
use crate::record::entry::{
    ApprovalRequested, Author, Awaited, Body, CallFinished, CallHeld, CallParked, CallStarted, CallStatus, Outcome,
    TaskWritten, ValueRef,
};
use crate::record::layers::{Edit, Editor, TaskStatus};
use crate::record::{Effect, Intervention, Order, tool_names};

const MAY_HAVE_RUN: &str = "Its outcome is unknown: it may have taken effect. Check before you try it again.";

/// What was found out about a call before its start.
pub(crate) enum Checked {
    /// With the tool's preview, if a person may be asked.
    Ruled(Ruling, Option<String>),
    /// It would wait for a person, and its tool refuses it.
    Invalid(ToolError),
    /// A session that it would be made for has had this order.
    Overruled(Order),
}

/// How a tool's task ended.
pub(crate) enum CallEnd {
    Returned(Result<ToolOutput, ToolError>),
    /// The tool has done nothing, and wants a person asked: with the reason and its preview.
    Asks(String, Option<String>),
    Panicked(String),
    TimedOut(Duration),
}

impl Machine {
    /// Moves each open call as far as it can go.
    pub(super) fn settle_calls(&mut self, actions: &mut Vec<Action>) {
        let mut open: VecDeque<_> = self.state.slots().iter().map(|slot| slot.id).collect();
        while let Some(id) = open.pop_front() {
            let is_running = matches!(self.in_flight.get(&id), Some(Flight::Running));
            let Some(slot) = self.state.slot(id).filter(|slot| !is_running && slot.stage != Stage::Nesting).cloned()
            else {
                continue;
            };
            self.settle(&slot, actions);
            match slot.outer {
                _ if self.state.slot(id).is_some() => {}
                // A nested call that has just been closed lets its outer one go on.
                Some(outer) => open.push_back(outer),
                // The calls that waited behind that one have already been passed over.
                None if !slot.nested.is_empty() => open = self.state.slots().iter().map(|slot| slot.id).collect(),
                None => {}
            }
        }
    }

    fn settle(&mut self, slot: &Slot, actions: &mut Vec<Action>) {
        // Stop lets running work finish, and a bounded child's is this call's. So a later Kill still finds it.
        let finishes = |outcome: &&Outcome| **outcome == Outcome::Stopped && self.state.team.is_at_work_on(slot.id);
        if let Some(outcome) =
            self.state.turn.as_ref().and_then(|turn| turn.ending.as_ref()).filter(|outcome| !finishes(outcome))
        {
            let cause = match outcome {
                Outcome::Stopped => "the turn was stopped",
                Outcome::Killed => "the turn was killed",
                _ => "the turn was halted",
            };
            if matches!(slot.stage, Stage::Parked(_, Awaited::Time)) {
                return self.finish(slot.id, CallStatus::Failed, &format!("the sleep ended early: {cause}."));
            }
            return self.abandon(slot, CallStatus::NotRun, cause);
        }
        let Some(spec) = self.profile.offered(&slot.tool).map(|offered| offered.spec.clone()) else {
            let cause = if let Some(reason) = self.profile.absence(&slot.tool) {
                // The tool may be back by the time that the answer comes.
                if let Stage::AwaitingApproval(_, deadline) | Stage::Parked(deadline, _) = &slot.stage
                    && deadline.is_none_or(|deadline| deadline > self.now)
                {
                    return;
                }
                reason.to_owned()
            } else if slot.outer.is_some() || self.state.tool(&slot.tool).is_some() {
                format!("the tool {} has been removed", slot.tool)
            } else {
                self.no_such_tool(&slot.tool)
            };
            return self.abandon(slot, CallStatus::Invalid, &cause);
        };
        match &slot.stage {
            Stage::Started if !(slot.effect.is_some_and(Effect::is_repeatable) && spec.effect.is_repeatable()) => {
                let cause = "the process that ran this call ended before the call did, \
                             and what the call started may even still be running";
                self.abandon(slot, CallStatus::Unknown, cause);
            }
            Stage::Ready | Stage::Started => self.dispatch(slot, &spec, actions),
            Stage::AwaitingApproval(_, Some(deadline)) if *deadline <= self.now => {
                let cause = "nobody approved it in time. Do not try it again now; say that it was not done";
                self.abandon(slot, CallStatus::NotRun, cause);
            }
            Stage::Parked(until, Awaited::Time) => self.settle_sleep(slot, *until),
            Stage::Parked(Some(deadline), _) if *deadline <= self.now => {
                self.finish(
                    slot.id,
                    CallStatus::TimedOut,
                    &format!("no result came before the deadline. {MAY_HAVE_RUN}"),
                );
            }
            _ => {}
        }
    }

    fn no_such_tool(&self, name: &str) -> String {
        let names: Vec<_> = self
            .state
            .context
            .epoch
            .iter()
            .flat_map(|epoch| epoch.start.tools.iter())
            .map(|tool| tool.name.as_str())
            .collect();
        let choice = if names.is_empty() { "none".to_owned() } else { names.join(", ") };
        format!("there is no tool named {name}. Your tools are: {choice}")
    }

    /// Closes a call that will not go on, saying whether it may have taken effect.
    pub(super) fn abandon(&mut self, slot: &Slot, if_unstarted: CallStatus, cause: &str) {
        // A person's or a policy's reason may be a whole sentence.
        let cause = cause.strip_suffix('.').unwrap_or(cause);
        match slot.effect {
            Some(_) => self.finish(slot.id, CallStatus::Unknown, &format!("{cause}. {MAY_HAVE_RUN}")),
            None => self.finish(slot.id, if_unstarted, &format!("not run, and never started: {cause}.")),
        }
    }

    /// Takes a call through policy and approval to its start.
    fn dispatch(&mut self, slot: &Slot, spec: &ToolSpec, actions: &mut Vec<Action>) {
        if let Some(denial) = slot.decision.as_ref().filter(|decision| !decision.approved) {
            let reason = denial.reason.as_deref().unwrap_or("no reason was given");
            return self.abandon(slot, CallStatus::Denied, &format!("a person denied this call: {reason}"));
        }
        let must_plan = self.state.restrictions().any(|order| order == Intervention::PlanFirst);
        if must_plan && !tool_names::PLANNING.contains(&slot.tool.as_str()) {
            return self.abandon(
                slot,
                CallStatus::Denied,
                "you were told to plan first. Write Scratch or the Plan, and then try again",
            );
        }
        // Waiting for approval would keep the order from the model, and ask a person to judge a guess.
        if self.must_diagnose(spec) && slot.decision.is_none() && self.state.is_unread(Intervention::DiagnoseFirst) {
            return self.abandon(slot, CallStatus::Denied, "you are told to diagnose first, in the next message");
        }
        if let Some(place) = slot.place.as_ref().filter(|place| spec.place.as_ref() != Some(place)) {
            let cause = format!("it was approved for {place}, and this worker does not act there");
            return self.abandon(slot, CallStatus::NotRun, &cause);
        }
        let behind = match self.ahead_of(slot) {
            Some(ahead) if matches!(ahead.stage, Stage::Ready | Stage::Started) => {
                // Policy is asked just before the start.
                self.in_flight.retain(|call, flight| *call != slot.id || !matches!(flight, Flight::Checked(_)));
                return;
            }
            // A person is asked about it meanwhile, and so sees all that the reply means to do.
            ahead => ahead.map(|ahead| ahead.id),
        };
        if !self.may_start() {
            return;
        }
        let asks_regardless = self.asks_regardless(slot.id);
        let is_unjudged = self.profile.policies.is_empty()
            && !(spec.needs_approval || asks_regardless)
            && self.state.assigned_at().is_none();
        let (ruling, preview) = match self.in_flight.insert(slot.id, Flight::Checking) {
            Some(Flight::Checked(Checked::Ruled(ruling, preview))) => (ruling, preview),
            Some(Flight::Checked(Checked::Invalid(fault))) => {
                return match behind {
                    // The earlier call may be what makes it valid.
                    Some(behind) => self.hold(slot.id, behind),
                    None => self.abandon(slot, CallStatus::Invalid, &fault.to_string()),
                };
            }
            Some(_) => return,
            None if is_unjudged => (Ruling::Allow, None),
            None => return actions.push(Action::Check(slot.id)),
        };
        if let Ruling::Deny(reason) = ruling {
            return self.abandon(slot, CallStatus::Denied, &format!("policy denies this call: {reason}"));
        }
        let (call, tool) = (slot.id, slot.tool.clone());
        let only_the_tool_objects = ruling == Ruling::Allow && spec.needs_approval && !asks_regardless;
        if let Some(reason) = self.why_ask(slot, spec, &ruling) {
            self.in_flight.remove(&call);
            let coverage = self.state.offer_for(slot, spec).filter(|_| only_the_tool_objects);
            let request = ApprovalRequested { coverage, ..self.approval_request(slot, &reason, preview) };
            return self.record(Body::ApprovalRequested(request));
        }
        if only_the_tool_objects {
            self.note_cover(slot, spec);
        }
        if let Some(behind) = behind {
            self.hold(call, behind);
        } else {
            self.in_flight.insert(call, Flight::Running);
            self.record(Body::CallStarted(CallStarted { call, tool, effect: spec.effect }));
            actions.push(Action::Run(call));
        }
    }

    fn hold(&mut self, call: CallId, behind: CallId) {
        self.in_flight.remove(&call);
        self.record(Body::CallHeld(CallHeld { call, behind }));
    }

    pub(crate) fn call_checked(&mut self, call: CallId, checked: Checked) {
        match (self.in_flight.get_mut(&call), checked) {
            (Some(_), Checked::Overruled(order)) => self.cancel_turn(order),
            (Some(flight), checked) => *flight = Flight::Checked(checked),
            (None, _) => {}
        }
    }

    pub(crate) fn call_ended(&mut self, call: CallId, end: CallEnd, versions: Vec<(u64, u64)>) {
        // The host may have completed the call while its tool still ran.
        if self.in_flight.remove(&call).is_none() {
            return;
        }
        match end {
            CallEnd::Returned(Ok(ToolOutput(Output::Text(text, attachments)))) => {
                match Attachment::check_all(&attachments) {
                    Ok(()) => self.finish_with(call, CallStatus::Succeeded, &text, |result| {
                        (result.attachments, result.versions) = (attachments, versions)
                    }),
                    Err(fault) => self.finish(
                        call,
                        CallStatus::Succeeded,
                        &format!("{text}\n[The attachments are left out: {fault}]"),
                    ),
                }
            }
            CallEnd::Returned(Ok(ToolOutput(Output::Edit(edit)))) => self.edit_for_agent(call, *edit),
            CallEnd::Returned(Ok(ToolOutput(Output::Compact))) => {
                self.request_compaction();
                self.finish(call, CallStatus::Succeeded, "The context is compacted before your next step.");
            }
            CallEnd::Returned(Ok(ToolOutput(Output::Parked(patience)))) => {
                self.park(call, patience.map(|patience| self.now.after(patience)), Awaited::Host);
            }
            CallEnd::Returned(Ok(ToolOutput(Output::ForSender))) => {
                self.park(call, Some(self.now.after(self.profile.limits.answer_timeout)), Awaited::Sender);
            }
            CallEnd::Returned(Ok(ToolOutput(Output::Nested(tool, arguments)))) => self.nest(call, tool, arguments),
            CallEnd::Returned(Ok(ToolOutput(Output::Sleep(wake)))) => self.sleep(call, wake),
            // Stop has been passed on to the children, and would miss this one.
            CallEnd::Returned(Ok(ToolOutput(Output::Assign(_)))) if self.state.is_ending() => {
                self.finish(call, CallStatus::Failed, "not sent: the turn is ending.");
            }
            CallEnd::Returned(Ok(ToolOutput(Output::Assign(assignment)))) => self.assign(call, *assignment),
            CallEnd::Returned(Ok(ToolOutput(Output::Dismiss(name)))) => self.dismiss_for_agent(call, &name),
            CallEnd::Returned(Ok(ToolOutput(Output::Guide(text, patience)))) => self.guide(call, text, patience),
            CallEnd::Returned(Ok(ToolOutput(Output::Review(review)))) => self.review(call, *review),
            CallEnd::Asks(reason, preview) => self.ask_for_tool(call, &reason, preview),
            CallEnd::Returned(Err(error)) => {
                self.finish_with(call, error.status, &error.to_string(), |result| result.versions = versions)
            }
            CallEnd::Panicked(message) => {
                let text = format!(
                    "the tool crashed ({message}), perhaps after it took effect. Try other arguments or another tool."
                );
                self.finish_with(call, CallStatus::Failed, &text, |result| result.panicked = true);
            }
            CallEnd::TimedOut(limit) => {
                let text =
                    format!("the call timed out after {limit:?}. {MAY_HAVE_RUN} A smaller request may finish in time.");
                self.finish(call, CallStatus::TimedOut, &text);
            }
        }
    }

    pub(crate) fn park(&mut self, call: CallId, deadline: Option<Timestamp>, awaited: Awaited) {
        self.record(Body::CallParked(CallParked { call, deadline, awaited }));
    }

    fn edit_for_agent(&mut self, call: CallId, edit: Edit) {
        match self.edit(edit, Editor { by: Author::Agent, seen: None, request: None }) {
            // The model needs the ids and numbers that its steps and criteria were given.
            Ok(entry) if matches!(entry.body, Body::PlanWritten(_) | Body::TaskWritten(_)) => {
                let advice = match &entry.body {
                    Body::TaskWritten(TaskWritten { task, .. }) if task.status == TaskStatus::Open => {
                        format!("\n{}", builtin::how_to_close(task.id, &self.profile))
                    }
                    _ => String::new(),
                };
                self.finish(call, CallStatus::Succeeded, &format!("{}{advice}", entry.text().unwrap_or_default()));
            }
            Ok(_) => self.finish(call, CallStatus::Succeeded, "Saved."),
            Err(refusal) => self.finish(call, CallStatus::Failed, &refusal.to_string()),
        }
    }

    /// Gives an open call its result.
    pub(crate) fn finish(&mut self, call: CallId, status: CallStatus, text: &str) {
        self.finish_with(call, status, text, |_| {});
    }

    pub(super) fn finish_with(
        &mut self,
        call: CallId,
        status: CallStatus,
        text: &str,
        adjust: impl FnOnce(&mut CallFinished),
    ) {
        self.in_flight.remove(&call);
        let Some((tool, fingerprint)) = self.state.slot(call).map(|slot| (slot.tool.clone(), slot.likeness)) else {
            return;
        };
        let (mut text, mut whole) = (shown_result(status, &self.secrets.scrub_result(text)), None);
        let budget = self.profile.limits.result_budget(self.window());
        if text.len() > budget {
            let (value, shown) = (json::value_name(&text), abridge(&self.profile, call, &text, budget));
            whole = Some(ValueRef { value: value.clone(), bytes: text.len() as u64 });
            self.draft.values.push((value, Some(std::mem::replace(&mut text, shown).into())));
        }
        let mut result = CallFinished {
            call,
            tool,
            status,
            text,
            whole,
            attachments: Vec::new(),
            panicked: false,
            fingerprint: None,
            versions: Vec::new(),
        };
        adjust(&mut result);
        result.fingerprint = (status.is_uncertain() || result.panicked).then_some(fingerprint);
        self.record(Body::CallFinished(result));
    }
}

/// The whole text of a result. Most protocols have no flag for failure, so the text says it.
pub(crate) fn shown_result(status: CallStatus, text: &str) -> String {
    let text =
        text::abridge(text, Limits::MAX_OUTPUT_BYTES, |gap| format!("{} bytes were too many to keep", gap.len()));
    if status == CallStatus::Succeeded { text } else { format!("Error: {text}") }
}

fn abridge(profile: &Profile, call: CallId, whole: &str, budget: usize) -> String {
    const NOTE_BYTES: usize = 256;
    text::abridge(whole, budget.saturating_sub(NOTE_BYTES), |gap| {
        let left_out = format!("bytes {} to {} of {} are left out", gap.start, gap.end, whole.len());
        let page = format!("{{\"call\": \"{call}\", \"offset\": {}}}", gap.start);
        if profile.has(Builtin::Results) {
            format!("{left_out}; to read them, {}", profile.how_to_call("read_result", &page))
        } else {
            left_out
        }
    })
}
