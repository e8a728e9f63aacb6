//! What the entries of the running turn add up to.

use serde::{Deserialize, Serialize};

use super::{Outage, Repeats, Slot, Stage};
use crate::base::{CallId, ErrorKind, Seq, Timestamp, TurnKey, json, text};
use crate::machine::State;
use crate::model::{CallBlock, Finish, RequestOptions, ToolDefinition, Usage};
use crate::plugin::TurnStatus;
use crate::record::entry::{Awaited, Body, CallFinished, Constraint, Entry, EpochReason, Origin, Outcome, Reply};
use crate::record::{Effect, MessageContext, Uncertain, UncertainCalls, tool_names};
use crate::replies::SuspectWrite;

/// How much of a message its context is gathered for.
const MESSAGE_BYTES: usize = 4000;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct Turn {
    pub(crate) status: TurnStatus,
    /// That of the first input.
    pub(crate) origin: Option<Origin>,
    /// That of the first input, then those of steering inputs where they differ.
    pub(crate) contexts: Vec<MessageContext>,
    /// The text of its inputs, which outlasts any compaction.
    pub(crate) requests: Vec<(Seq, String)>,
    /// Its latest inputs in short, and whether context is still to be gathered for them.
    pub(crate) message: String,
    pub(crate) needs_context: bool,
    pub(crate) options: RequestOptions,
    /// The tools that its first input offers.
    pub(crate) senders_tools: Vec<ToolDefinition>,
    /// Whether it replaces a part of the conversation in which calls had effects.
    pub(super) may_repeat_effects: bool,
    pub(crate) last: Last,
    /// The calls of the last reply, until all have results.
    pub(crate) calls: Vec<Slot>,
    /// How the turn ends, once Stop or a halt has settled that.
    pub(crate) ending: Option<Outcome>,
    pub(super) repeats: Repeats,
    pub(super) result_bytes: u64,
    /// The calls that tools have made since the last reply.
    pub(crate) nested: usize,
    /// Failed requests since the last reply: those that waiting may mend, and those that a new context may.
    pub(crate) failures: u32,
    pub(super) rebuilds: u32,
    /// Replies in a row that were no answer, and what the last of them holds the next to.
    pub(crate) rejections: u32,
    pub(crate) constraint: Option<Constraint>,
    /// What the model was told each time that an answer to its latest message was doubted.
    #[serde(default)]
    pub(crate) objections: Vec<String>,
    pub(crate) suspect_write: Option<SuspectWrite>,
    /// Compactions in a row that left the context nearly full.
    pub(crate) small_gains: u32,
    pub(crate) retry_at: Option<Timestamp>,
    pub(crate) outage: Outage,
    /// Workers that died since the turn last made progress.
    pub(crate) crashes: u32,
    /// Whether a crash lost a call's end since the last reply, so that the next reply is no progress.
    lost_a_call: bool,
    /// The lowest hop count of its inputs.
    pub(crate) hops: Option<u32>,
    /// The calls of other sessions that get its answer.
    pub(crate) owed: Vec<(Origin, CallId)>,
    /// What goes with that answer.
    pub(crate) uncertain: UncertainCalls,
    /// In a companion: the source's entry and turn that it is about, and what it has done about them.
    pub(crate) event: Option<(Seq, Option<TurnKey>)>,
    pub(crate) has_guided: bool,
    pub(crate) has_review: bool,
    /// Whether its last reply was a call of the handler.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub(crate) handler_called: bool,
    /// The start of its last reply, if that came whole.
    pub(crate) last_words: Option<String>,
    /// Whether guidance began it.
    pub(crate) follows_guidance: bool,
}

/// Who spoke last in a turn.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) enum Last {
    Input,
    Calls,
    Answer,
}

impl Turn {
    pub(crate) fn new(key: TurnKey, started: Timestamp) -> Self {
        Self {
            status: TurnStatus { key, started, rounds: 0, usage: Usage::default(), outcome: None },
            contexts: Vec::new(),
            requests: Vec::new(),
            options: RequestOptions::default(),
            senders_tools: Vec::new(),
            may_repeat_effects: false,
            last: Last::Input,
            calls: Vec::new(),
            ending: None,
            repeats: Repeats::default(),
            result_bytes: 0,
            nested: 0,
            failures: 0,
            rebuilds: 0,
            rejections: 0,
            constraint: None,
            objections: Vec::new(),
            suspect_write: None,
            message: String::new(),
            needs_context: false,
            small_gains: 0,
            retry_at: None,
            outage: Outage::default(),
            crashes: 0,
            lost_a_call: false,
            hops: None,
            owed: Vec::new(),
            uncertain: UncertainCalls::default(),
            event: None,
            has_guided: false,
            has_review: false,
            handler_called: false,
            last_words: None,
            follows_guidance: false,
            origin: None,
        }
    }

    pub(crate) fn apply(&mut self, entry: &Entry) {
        match &entry.body {
            Body::SessionStopped(_) => _ = self.ending.get_or_insert(Outcome::Stopped),
            Body::SessionHalted(halted) if halted.reason.kind == ErrorKind::Halted => {
                self.ending = Some(Outcome::Killed)
            }
            Body::SessionHalted(halted) => self.ending = Some(Outcome::Failed(halted.reason.clone())),
            Body::TurnCancelled(cancelled) => {
                self.ending = Some(if cancelled.aborts { Outcome::Killed } else { Outcome::Stopped })
            }
            Body::TurnRecovered(recovered) => {
                self.crashes = recovered.crashes;
                let is_lost =
                    |slot: &Slot| slot.stage == Stage::Started && !slot.effect.is_some_and(Effect::is_repeatable);
                self.lost_a_call |= self.calls.iter().any(is_lost);
            }
            Body::Input(input) => {
                for context in input.contexts() {
                    if !self.contexts.contains(context) {
                        self.contexts.push(context.clone());
                    }
                }
                self.hops = self.hops.into_iter().chain([input.hops]).min();
                self.owed.extend(input.answers.map(|call| (input.origin.clone(), call)));
                if let Origin::Source { entry, turn } = input.origin {
                    self.event = Some((entry, turn));
                    // Each question of a review has its own form.
                    self.options = RequestOptions::default();
                }
                if self.origin.is_none() {
                    (self.origin, self.senders_tools) = (Some(input.origin.clone()), input.tools.clone());
                }
                self.follows_guidance |= matches!(input.origin, Origin::Companion { .. });
                self.requests.push((entry.seq, input.repeated(entry.at)));
                let earlier = if self.needs_context { self.message.as_str() } else { "" };
                self.message = text::shorten(format!("{earlier}\n{}", input.text).trim_start(), MESSAGE_BYTES);
                (self.needs_context, self.constraint, self.rejections, self.objections) = (true, None, 0, Vec::new());
                self.options.override_with(&input.options);
                (self.repeats, self.suspect_write) = Default::default();
                self.last = Last::Input;
            }
            Body::Reply(reply) => self.apply_reply(reply),
            Body::ReplyFailed(failed) => {
                match &failed.rejected {
                    Some(rejected) => {
                        (self.rejections, self.constraint) = (self.rejections + 1, rejected.constraint.clone());
                        self.objections.extend(rejected.advice.clone().filter(|_| rejected.is_doubt));
                    }
                    None if failed.failure.kind.is_transient() => self.failures += 1,
                    None => self.rebuilds += 1,
                }
                self.needs_context = false;
                self.retry_at = failed.retry_at;
                self.status.usage += failed.usage;
            }
            Body::ContextAdded(_) => self.needs_context = false,
            Body::ModelSelected(_) => self.retry_at = None,
            Body::EntryExcluded(excluded) => self.requests.retain(|(seq, _)| *seq != excluded.entry),
            Body::EpochStarted(epoch) => match &epoch.snapshot {
                Some(snapshot) => {
                    self.small_gains = if snapshot.is_small_gain() { self.small_gains + 1 } else { 0 };
                    self.status.usage += snapshot.usage;
                    self.needs_context = true;
                }
                None if matches!(
                    epoch.reason,
                    EpochReason::Fallback | EpochReason::FallbackEnded | EpochReason::ModelSelected
                ) =>
                {
                    (self.failures, self.rebuilds, self.small_gains) = (0, 0, 0);
                }
                None => {}
            },
            Body::ApprovalRequested(request) => {
                self.update(request.call, |slot| {
                    slot.stage = Stage::AwaitingApproval(request.reason.clone(), request.deadline);
                    slot.place = request.place.clone();
                    (slot.preview, slot.coverage) = (request.preview.clone(), request.coverage.clone());
                    slot.effect.take_if(|_| request.by_tool);
                });
            }
            Body::CallHeld(held) => self.update(held.call, |slot| slot.stage = Stage::Held(held.behind)),
            Body::ApprovalDecided(decided) => {
                self.update(decided.call, |slot| {
                    slot.move_to(Stage::Ready);
                    slot.decision = Some(decided.decision.clone());
                    if let Some(edited) = &decided.decision.arguments {
                        slot.edit(edited);
                    }
                });
            }
            Body::ApprovalCovered(covered) => self.update(covered.call, |slot| {
                slot.covered_by = Some(covered.standing);
                if matches!(slot.stage, Stage::AwaitingApproval(..)) {
                    slot.move_to(Stage::Ready);
                }
            }),
            Body::CallStarted(started) => {
                self.update(started.call, |slot| (slot.stage, slot.effect) = (Stage::Started, Some(started.effect)));
            }
            Body::CallParked(parked) => {
                self.update(parked.call, |slot| slot.stage = Stage::Parked(parked.deadline, parked.awaited))
            }
            // Whoever the agent works for must not wait out its sleep unheard.
            Body::InputQueued(input) if input.origin.is_order() => {
                let sleeping =
                    self.calls.iter_mut().filter(|slot| matches!(slot.stage, Stage::Parked(_, Awaited::Time)));
                sleeping.for_each(|slot| slot.stage = Stage::Parked(None, Awaited::Time));
            }
            Body::GuidanceSent(_) => self.has_guided = true,
            Body::ReviewRecorded(_) => self.has_review = true,
            Body::CallNested(nested) => {
                self.update(nested.outer, |slot| {
                    slot.stage = Stage::Nesting;
                    slot.nested.push(nested.call);
                });
                self.nested += 1;
                let call = CallBlock::new("", &nested.tool, nested.arguments.clone());
                self.calls.push(Slot { outer: Some(nested.outer), ..Slot::new(nested.call, &call) });
            }
            Body::CallFinished(result) => self.apply_result(result),
            _ => {}
        }
    }

    fn apply_reply(&mut self, reply: &Reply) {
        (self.status.rounds, self.nested) = (self.status.rounds + 1, 0);
        self.status.usage += reply.usage;
        (self.failures, self.rebuilds, self.rejections, self.retry_at) = (0, 0, 0, None);
        (self.needs_context, self.constraint) = (false, None);
        if !std::mem::take(&mut self.lost_a_call) {
            self.crashes = 0;
        }
        self.calls = reply.calls().map(|(id, call)| Slot::new(id, call)).collect();
        if self.event.is_some() {
            self.handler_called = reply.is_from_handler();
            self.last_words =
                (reply.finish == Finish::Complete).then(|| text::head(reply.text().trim(), 500).to_owned());
        }
        if reply.finish != Finish::Interrupted {
            self.last = if self.calls.is_empty() { Last::Answer } else { Last::Calls };
        }
    }

    fn apply_result(&mut self, result: &CallFinished) {
        if let Some(at) = self.place_of(result.call)
            && let Some(outer) = self.calls[at].outer
        {
            let Slot { id: call, tool, likeness: fingerprint, effect, mut done, .. } = self.calls.remove(at);
            let has_acted = effect.is_some_and(|effect| !effect.is_repeatable() || tool_names::TEAM.contains(&&*tool));
            // One of unknown outcome is in doubt already.
            if has_acted && result.fingerprint.is_none() {
                done.push(Uncertain { call, tool, fingerprint });
            }
            return self.update(outer, |slot| {
                // A started call that is not safe to repeat would be taken for an interrupted one.
                let is_repeatable = slot.effect.is_some_and(|effect| effect.is_repeatable());
                slot.stage = if is_repeatable { Stage::Started } else { Stage::Ready };
                slot.done.append(&mut done);
            });
        }
        // The shown text of a large result names its call, so only the whole can be compared.
        let digest = json::digest(&[result.whole.as_ref().map_or(&result.text, |whole| &whole.value)]);
        self.update(result.call, |slot| slot.move_to(Stage::Finished(result.status, digest)));
        let released = self.calls.iter_mut().filter(|slot| slot.stage == Stage::Held(result.call));
        released.for_each(|slot| slot.stage = Stage::Ready);
        self.result_bytes += result.text.len() as u64;
        if !self.calls.iter().any(Slot::is_open) {
            SuspectWrite::update(&mut self.suspect_write, &self.calls);
            self.repeats.add_round(&std::mem::take(&mut self.calls));
        }
    }

    /// The model's calls keep the places that their ids give, and nested ones come and go behind them.
    pub(super) fn place_of(&self, id: CallId) -> Option<usize> {
        let own = Some(id.index as usize).filter(|at| self.calls.get(*at).is_some_and(|slot| slot.id == id));
        own.or_else(|| self.calls.iter().rposition(|slot| slot.id == id))
    }

    fn update(&mut self, id: CallId, change: impl FnOnce(&mut Slot)) {
        self.place_of(id).map(|at| &mut self.calls[at]).map(change);
    }

    pub(crate) fn is_waiting(&self) -> bool {
        !self.calls.is_empty() && !self.calls.iter().any(|slot| matches!(slot.stage, Stage::Ready | Stage::Started))
    }
}

impl State {
    /// Whether Stop or a halt has settled how the running turn ends.
    pub(crate) fn is_ending(&self) -> bool {
        self.turn.as_ref().is_some_and(|turn| turn.ending.is_some())
    }

    /// The first of the turn's own messages that has one of these attachments and no reply yet.
    pub(crate) fn first_unseen(&self, attachments: &[Seq]) -> Option<Seq> {
        let mut requests = self.turn.iter().flat_map(|turn| &turn.requests).map(|(seq, _)| *seq);
        requests.find(|seq| *seq > self.context.last_reply && attachments.contains(seq))
    }
}
