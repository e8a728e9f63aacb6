//! What a session's entries add up to.

use std::collections::{BTreeMap, VecDeque};

use serde::{Deserialize, Serialize};

use super::{
    Frame, Letter, Order,
    calls::DIAGNOSIS_FIRST,
    doubts::Uncertain,
    team_state::Team,
    turn_state::{Slot, Stage, Turn},
};
use crate::{
    CallId, Delivery, InputId, Intervention, Lineage, Profile, Relation, Seq, SessionState, Spent, TurnKey, TurnStatus,
    builtin,
    entry::{Author, Body, BudgetSet, Entry, Failure, Input, Origin, Redaction, ScheduleSet, SessionCreated},
    json,
    layers::Contents,
    model::{ToolDefinition, Usage},
    text,
    tool::{Effect, Seen},
};

/// All that the next decision depends on. It changes only by [`State::apply`], so that a snapshot
/// of it plus the later entries equals a replay from the start.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct State {
    pub(crate) head: Seq,
    pub(crate) created: Option<SessionCreated>,
    pub(crate) frame: Frame,
    pub(crate) contents: Contents,
    pub(crate) hold: Option<Hold>,
    /// Why nothing may run here, whatever else holds.
    pub(crate) paused: Option<String>,
    pub(crate) last_order: Option<Order>,
    pub(crate) seen: Seen,
    /// Whether a tool has shown it history, which may be that of any session that it may search.
    pub(crate) has_read_history: bool,
    pub(crate) queue: VecDeque<Input>,
    pub(crate) turn: Option<Turn>,
    pub(crate) last_turn: Option<TurnStatus>,
    pub(crate) turns: u64,
    pub(crate) usage: Usage,
    pub(crate) uncertain: VecDeque<Uncertain>,
    pub(crate) team: Team,
    pub(crate) outbox: VecDeque<Letter>,
    /// Each with its next time.
    pub(crate) schedules: BTreeMap<String, ScheduleSet>,
    pub(crate) budget: BudgetSet,
    /// By the session itself, and by the bounded children that have answered.
    pub(crate) spent: Spent,
    /// The inputs of the running turn.
    taken: Vec<InputId>,
    /// The interventions that have reached the model and still forbid something.
    restricted: Vec<Intervention>,
}

/// Why the queue waits.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) enum Hold {
    Stopped,
    Halted(Failure),
    Archived,
}

impl State {
    pub(crate) fn apply(&mut self, entry: &Entry) {
        self.head = entry.seq;
        self.last_order = self.order_in(entry).or(self.last_order);
        self.apply_to_outbox(entry);
        self.apply_to_spending(&entry.body);
        self.team.apply(entry);
        self.apply_to_session(entry);
        self.apply_to_doubts(&entry.body);
        self.apply_to_calls(&entry.body);
        self.apply_to_restrictions(&entry.body);
        self.contents.apply(entry);
        if let Some(turn) = &mut self.turn {
            turn.apply(entry);
        }
        self.frame.apply(entry, |epoch, summarised| {
            let requests = self.turn.iter().flat_map(|turn| &turn.requests).filter(|(seq, _)| *seq <= summarised);
            let requests = requests
                .map(|(_, text)| format!("You are in the middle of this request:\n<request>\n{text}\n</request>\n\n"));
            self.contents.brief(epoch.scratch_tokens as usize) + &requests.collect::<String>()
        });
    }

    fn apply_to_session(&mut self, entry: &Entry) {
        match &entry.body {
            Body::SessionCreated(created) => (self.created, self.seen.since) = (Some(created.clone()), Some(entry.at)),
            Body::SessionBound(bound) => self.created.iter_mut().for_each(|own| own.binding = bound.binding.clone()),
            Body::SessionPaused(paused) => self.paused = Some(paused.reason.clone()),
            Body::SessionUnpaused(_) => self.paused = None,
            Body::SessionStopped(_) => self.hold = Some(Hold::Stopped),
            Body::SessionHalted(halted) => self.hold = Some(Hold::Halted(halted.reason.clone())),
            Body::SessionResumed(_) => self.hold = None,
            Body::SessionArchived(_) => self.hold = Some(Hold::Archived),
            Body::SessionForked(_) => {
                (self.hold, self.paused, self.queue, self.team, self.outbox, self.schedules) = Default::default();
                self.created.iter_mut().for_each(|created| created.lineage = Lineage::default());
            }
            Body::ScheduleSet(set) if set.input.text == Redaction::MASK => _ = self.schedules.remove(&set.name),
            Body::ScheduleSet(set) => _ = self.schedules.insert(set.name.clone(), set.clone()),
            Body::ScheduleFired(fired) => match fired.next.zip(self.schedules.get_mut(&fired.name)) {
                Some((next, set)) => set.next = next,
                None => _ = self.schedules.remove(&fired.name),
            },
            Body::ScheduleRemoved(removed) => _ = self.schedules.remove(&removed.name),
            Body::GuidanceStale(input) | Body::GuidanceEscalated(input) => self.unqueue(&input.id),
            Body::EpochStarted(epoch) => epoch.snapshot.iter().for_each(|snapshot| self.usage += snapshot.usage),
            Body::InputQueued(input) if self.hold == Some(Hold::Stopped) && input.origin.is_host() => {
                self.correct(input.clone())
            }
            Body::InputQueued(input) => self.queue.push_back(input.clone()),
            Body::InputWithdrawn(withdrawn) => self.unqueue(&withdrawn.id),
            Body::Input(input) => {
                self.unqueue(&input.id);
                self.taken.push(input.id.clone());
            }
            Body::TurnStarted(_) => {
                self.hold = None;
                self.turns += 1;
                self.turn = Some(Turn::new(TurnKey(entry.seq), entry.at));
            }
            Body::TurnCompleted(completed) => {
                self.taken.clear();
                let outcome = Some(completed.outcome.clone());
                self.last_turn = self.turn.take().map(|turn| TurnStatus { outcome, ..turn.status });
            }
            Body::Reply(reply) => self.usage += reply.usage,
            Body::ReplyFailed(failed) => self.usage += failed.usage,
            _ => {}
        }
    }

    fn unqueue(&mut self, id: &InputId) {
        if let Some(at) = self.queue.iter().position(|queued| queued.id == *id) {
            self.queue.remove(at);
        }
    }

    fn apply_to_spending(&mut self, body: &Body) {
        let turns = u64::from(self.turn.as_ref().is_some_and(|turn| turn.status.rounds == 0));
        let counted = |usage| Spent::on(usage, Usage::default());
        self.spent = self.spent
            + match body {
                Body::BudgetSet(set) => return self.budget = set.clone(),
                Body::ChildRemoved(removed) => removed.spent,
                // A fork has no team, so what that had spent cannot be taken off.
                Body::SessionForked(_) => {
                    return self.budget.before = self.budget.before - (self.budget.before - self.spent);
                }
                Body::Reply(reply) if reply.usage.input_tokens.and(reply.usage.output_tokens).is_none() => {
                    let written = text::tokens(&json::to_text(&reply.blocks)) as u64;
                    Spent { turns, ..Spent::on(reply.usage, Usage::new(reply.estimate.unwrap_or(0), written)) }
                }
                Body::Reply(reply) => Spent { turns, ..counted(reply.usage) },
                Body::ReplyFailed(failed) => counted(failed.usage),
                Body::EpochStarted(epoch) => {
                    epoch.snapshot.as_ref().map(|snapshot| counted(snapshot.usage)).unwrap_or_default()
                }
                Body::ChildAnswered(answered) => match self.team.child(&answered.child) {
                    Some(child) if child.relation == Relation::Bounded => answered.spent,
                    _ => return,
                },
                _ => return,
            };
    }

    pub(crate) fn binding(&self) -> Option<&crate::Binding> {
        self.created.as_ref().map(|created| &created.binding)
    }

    /// Whether anything is left that a worker would do, now or later.
    pub(crate) fn has_unfinished_work(&self) -> bool {
        self.turn.is_some()
            || !(self.queue.is_empty()
                && self.outbox.is_empty()
                && self.schedules.is_empty()
                && self.team.events.is_empty())
    }

    pub(crate) fn lineage(&self) -> &Lineage {
        static ROOT: Lineage = Lineage { ancestors: Vec::new(), relation: None };
        self.created.as_ref().map_or(&ROOT, |created| &created.lineage)
    }

    /// The host's first message after Stop lifts the hold, and its turn goes first. Steering that already
    /// waits would join that turn, so it goes ahead and leaves the correction the last word.
    fn correct(&mut self, mut correction: Input) {
        let (steering, others): (Vec<_>, Vec<_>) =
            self.queue.drain(..).partition(|queued| queued.delivery == Delivery::Steer);
        if !steering.is_empty() {
            correction.delivery = Delivery::Steer;
        }
        (self.hold, self.queue) = (None, steering.into_iter().chain([correction]).chain(others).collect());
    }

    fn apply_to_calls(&mut self, body: &Body) {
        match body {
            Body::CallStarted(started) => {
                if let Some(slot) = self.slot(started.call).cloned() {
                    // A tool that takes no command may well ignore one, and succeed without running it.
                    let takes_command =
                        self.tool(&slot.tool).is_some_and(|tool| !tool.parameters["properties"]["command"].is_null());
                    let command = slot.arguments["command"].as_str().filter(|_| takes_command);
                    self.contents.call_started(slot.id, command, started.effect);
                }
            }
            Body::CallFinished(result) => {
                self.contents.call_finished(result.call, &result.tool, result.status);
                self.seen.shown(&result.text);
                match self.slot(result.call) {
                    Some(Slot { effect: Some(Effect::ReadOnly), outer: None, .. }) => {
                        self.seen.add_from_next_reply(&result.versions)
                    }
                    _ => self.seen.add(&result.versions),
                }
                self.has_read_history |= builtin::HISTORY.contains(&result.tool.as_str());
            }
            Body::Input(input) => self.seen.shown(&input.text),
            Body::Reply(_) => self.seen.replied(),
            _ => {}
        }
    }

    fn apply_to_restrictions(&mut self, body: &Body) {
        // A profile may have a planning tool of its own in place of a built-in one.
        let is_planning = |slot: &Slot| slot.stage == Stage::Started && builtin::PLANNING.contains(&slot.tool.as_str());
        let is_by_agent = |by| by == Author::Agent || by == Author::Tool && self.slots().iter().any(is_planning);
        let lifted = match body {
            Body::Input(Input { origin: Origin::Intervention(order), .. })
                if order.restricts() && !self.restricted.contains(order) =>
            {
                return self.restricted.push(*order);
            }
            Body::PlanWritten(written) if is_by_agent(written.by) && !written.plan.is_empty() => {
                Intervention::PlanFirst
            }
            Body::ScratchWritten(written) if is_by_agent(written.by) && !written.text.trim().is_empty() => {
                Intervention::PlanFirst
            }
            Body::ApprovalDecided(decided) if decided.decision.approved => {
                match self.slot(decided.call).map(|slot| &slot.stage) {
                    Some(Stage::AwaitingApproval(reason)) if reason == DIAGNOSIS_FIRST => Intervention::DiagnoseFirst,
                    _ => return,
                }
            }
            _ => return,
        };
        self.restricted.retain(|order| *order != lifted);
    }

    /// The interventions in force. One binds from the moment that it is accepted, but "plan first"
    /// only while the agent has a tool to obey it with.
    pub(crate) fn restrictions(&self) -> impl Iterator<Item = Intervention> {
        let can_plan = self.frame.epoch.is_none() || builtin::PLANNING.iter().any(|name| self.tool(name).is_some());
        let orders = can_plan.then_some(Intervention::PlanFirst).into_iter().chain([Intervention::DiagnoseFirst]);
        orders.filter(|order| self.restricted.contains(order) || self.is_unread(*order))
    }

    /// Whether an intervention has been accepted and has not reached the model.
    pub(super) fn is_unread(&self, order: Intervention) -> bool {
        self.queue.iter().any(|input| input.origin == Origin::Intervention(order))
    }

    /// A tool as the current epoch offers it.
    pub(super) fn tool(&self, name: &str) -> Option<&ToolDefinition> {
        self.frame.epoch.as_ref()?.start.tools.iter().find(|tool| tool.name == name)
    }

    /// Whether a message waits, or belongs to the running turn.
    pub(crate) fn is_pending(&self, id: &InputId) -> bool {
        self.queue.iter().any(|queued| queued.id == *id) || self.taken.contains(id)
    }

    /// The first of the turn's own messages that has one of these attachments and no reply yet.
    pub(crate) fn first_unseen(&self, attachments: &[Seq]) -> Option<Seq> {
        let mut requests = self.turn.iter().flat_map(|turn| &turn.requests).map(|(seq, _)| *seq);
        requests.find(|seq| *seq > self.frame.last_reply && attachments.contains(seq))
    }

    /// The window of the current model, as far as it is known without asking anyone.
    pub(crate) fn known_window(&self, profile: &Profile) -> Option<u32> {
        let frame = &self.frame;
        let model = frame.epoch.as_ref().map_or_else(|| frame.chosen_model(profile), |epoch| &epoch.start.model);
        frame.stated_window(profile, model).map_or(frame.gauge.window, |stated| frame.gauge.corrected(Some(stated)))
    }

    pub(crate) fn slots(&self) -> &[Slot] {
        self.turn.as_ref().map_or(&[], |turn| &turn.calls)
    }

    /// A call that has no result yet.
    pub(crate) fn slot(&self, id: CallId) -> Option<&Slot> {
        self.slots().get(self.turn.as_ref()?.place_of(id)?).filter(|slot| slot.is_open())
    }

    /// Whether Stop or a halt has settled how the running turn ends.
    pub(crate) fn is_ending(&self) -> bool {
        self.turn.as_ref().is_some_and(|turn| turn.ending.is_some())
    }

    pub(crate) fn queued_bytes(&self) -> usize {
        self.queue.iter().map(Input::size).sum()
    }

    /// What the session is doing, supposing that a worker has it whenever it has work.
    pub(crate) fn activity(&self) -> SessionState {
        match (&self.hold, &self.turn) {
            _ if self.paused.is_some() => SessionState::Halted,
            (Some(Hold::Halted(_)), _) => SessionState::Halted,
            (Some(Hold::Archived), _) => SessionState::Archived,
            (_, Some(turn)) if turn.ending.is_some() => SessionState::Stopping,
            (_, Some(turn)) if turn.is_waiting() => SessionState::Waiting,
            (Some(Hold::Stopped), _) => SessionState::Stopped,
            (None, None)
                if self.queue.is_empty() && self.frame.compaction_due.is_none() && self.team.events.is_empty() =>
            {
                SessionState::Idle
            }
            (None, _) => SessionState::Running,
        }
    }
}
