//! Companions, from both sides: a source attaches them and screens their guidance, and each of
//! them deals with its events.

use std::time::Duration;

use serde_json::Value;

use crate::base::{CallId, Error, ErrorKind, InputId, Result, Seq, TurnKey, json};
use crate::machine::{Action, Last, Machine, State, Turn, fingerprint};
use crate::model::{Block, CallBlock, Finish, Usage};
use crate::plugin::companion::{Handled, Handling};
use crate::record::entry::{
    Author, Awaited, Body, CallStatus, CompanionAttached, CompanionDetached, EventReceived, GuidanceSent, Input,
    Origin, Outcome, Reply, ReviewRecorded,
};
use crate::record::{Finding, Message, Review};

/// The source's side.
impl Machine {
    /// Between turns, attaches what the profile declares, and detaches what it no longer does.
    pub(crate) fn adopt_companions(&mut self) {
        let profile = std::sync::Arc::clone(&self.profile);
        for declared in &profile.companions {
            let known = self.state.team.companion(declared.spec.name());
            if known.is_some_and(|known| known.is_detached && known.is_by_host()) {
                continue;
            }
            match declared.spec.attachment(&self.key, known.and_then(|known| known.attached.by)) {
                Ok(attached) => self.attach(attached),
                Err(fault) => {
                    self.notice(format!("The companion {} cannot be attached: {fault}", declared.spec.name()))
                }
            }
        }
        let is_declared = |name: &str| profile.companions.iter().any(|declared| declared.spec.name() == name);
        let dropped =
            self.state.team.companions.iter().filter(|one| !one.is_by_host() && !is_declared(&one.attached.name));
        for name in dropped.map(|one| one.attached.name.clone()).collect::<Vec<_>>() {
            self.detach(name, None);
        }
    }

    pub(crate) fn attach(&mut self, attached: CompanionAttached) {
        if self.state.team.companion(&attached.name).is_none_or(|known| known.is_detached || known.attached != attached)
        {
            self.record(Body::CompanionAttached(attached));
        }
    }

    pub(super) fn detach(&mut self, name: String, by: Option<Author>) {
        if self.state.team.companion(&name).is_some_and(|known| !known.is_detached || known.attached.by != by) {
            self.record(Body::CompanionDetached(CompanionDetached { name, by }));
        }
    }

    /// Sets aside the guidance that must not reach the model.
    pub(crate) fn screen_guidance(&mut self) {
        if self.state.team.companions.is_empty() || !self.has_profile() {
            return;
        }
        if let Some(entry) = self.arrived.as_ref().and_then(|input| self.set_aside(input)) {
            self.arrived = None;
            self.record(entry);
        }
        while let Some(entry) = self.state.queue.iter().find_map(|input| self.set_aside(input)) {
            self.record(entry);
        }
    }

    fn set_aside(&self, input: &Input) -> Option<Body> {
        let Origin::Companion { key, turn, .. } = &input.origin else { return None };
        let (team, limits) = (&self.state.team, &self.profile.limits);
        let companion = team.companions.iter().find(|one| one.attached.key == *key && !one.is_detached);
        let is_overtaken = turn.is_some() && team.ordered_in > *turn
            || self.state.queue.iter().chain(&self.arrived).any(|other| other.origin.is_order());
        let is_its = |other: &&Input| matches!(&other.origin, Origin::Companion { key: sender, .. } if sender == key);
        let ahead = self.state.queue.iter().take_while(|other| other.id != input.id).filter(is_its);
        match companion.filter(|one| !is_overtaken || one.attached.is_lasting) {
            None => Some(Body::GuidanceStale(input.clone())),
            Some(one)
                if one.in_a_row as usize + ahead.count() >= limits.guidance as usize || input.hops > limits.hops =>
            {
                Some(Body::GuidanceEscalated(input.clone()))
            }
            Some(_) => None,
        }
    }
}

impl State {
    /// The event that the running turn is about, or else the next.
    pub(crate) fn event_to_handle(&self) -> Option<EventReceived> {
        let in_hand = self.turn.as_ref().and_then(|turn| {
            let ((entry, source_turn), hops) = (turn.event?, turn.hops.unwrap_or(0));
            Some(EventReceived { entry, source_turn, contexts: turn.contexts.clone(), hops })
        });
        in_hand.or_else(|| self.team.events.front().cloned())
    }
}

impl Turn {
    pub(crate) fn has_handlers_result(&self) -> bool {
        self.last == Last::Calls && self.handler_called
    }

    /// Whether a step of an interview has ended, and the review has not.
    pub(crate) fn awaits_handler(&self) -> bool {
        // Guidance from the model's own call is its verdict.
        let has_answer = self.last == Last::Answer && self.options.output_schema.is_some() && !self.has_guided;
        self.event.is_some() && !self.has_review && (has_answer || self.has_handlers_result())
    }
}

/// The companion's side.
impl Machine {
    pub(crate) fn handle_again(&mut self, actions: &mut Vec<Action>) {
        if self.may_start() {
            self.handling = true;
            actions.push(Action::Handle);
        }
    }

    pub(crate) fn handle_next_event(&mut self, actions: &mut Vec<Action>) {
        while !self.state.team.events.is_empty()
            && self.state.suspension().is_none()
            && !self.handling
            && self.may_start()
        {
            self.handling = true;
            match self.state.team.crashes {
                crashes if crashes < self.profile.limits.crashes => actions.push(Action::Handle),
                crashes => self.event_handled(Err(Error::new(
                    ErrorKind::RepeatedCrashes,
                    format!("{crashes} workers in a row died while handling it"),
                ))),
            }
        }
    }

    pub(crate) fn event_handled(&mut self, handling: Result<Handling>) {
        let Some(event) = self.state.event_to_handle().filter(|_| self.handling) else { return };
        let (entry, turn) = (event.entry, event.source_turn);
        let id = self.own_id();
        let message = |id, text| Input::internal(id, Origin::Source { entry, turn }, text, &event.contexts, event.hops);
        let review_turn = self.state.turn.as_ref().filter(|turn| turn.event.is_some());
        let (last, has_guided) = (review_turn.map(|turn| turn.last), review_turn.is_some_and(|turn| turn.has_guided));
        self.handling = false;
        match handling.and_then(|handling| handling.check().map(|()| handling.0)) {
            Ok(Handled::Ask(text, options)) => {
                let input = Input { options: *options, ..message(id, text) };
                if last.is_some() {
                    return self.record(Body::Input(input));
                }
                self.queue_arrived();
                self.arrived = Some(input);
                return;
            }
            Ok(Handled::Call(tool, arguments)) if last.is_some() => {
                // Strict chat templates refuse two replies in a row.
                if last == Some(Last::Answer) {
                    self.record(Body::Input(message(id, "The next calls act on your answers.".to_owned())));
                }
                return self.call_for_handler(tool, arguments);
            }
            Ok(Handled::Call(tool, _)) => {
                let review = Review::failed(&format!("the handler called {tool} before it had asked a question"));
                self.record(Body::ReviewRecorded(ReviewRecorded { entry, source_turn: turn, review, guided: false }));
            }
            Ok(Handled::Record(review, guidance)) => {
                let guided = has_guided || guidance.is_some();
                if let Some(text) = guidance.filter(|_| !has_guided) {
                    let input = Input::internal(
                        id,
                        self.as_companion(turn),
                        text,
                        &event.contexts,
                        event.hops.saturating_add(1),
                    );
                    self.record(Body::GuidanceSent(GuidanceSent { input }));
                }
                self.record(Body::ReviewRecorded(ReviewRecorded { entry, source_turn: turn, review, guided }));
            }
            Err(error) => {
                let (review, guided) = (Review::failed(&error.to_string()), has_guided);
                self.record(Body::ReviewRecorded(ReviewRecorded { entry, source_turn: turn, review, guided }));
            }
        }
        self.draining |= self.yielding;
    }

    fn call_for_handler(&mut self, tool: String, arguments: Value) {
        let reply = self.state.head.next();
        // Nine letters and digits is the one shape of id that every known server accepts.
        let call = CallBlock::new(format!("h{:08}", reply.0 % 100_000_000), tool, arguments);
        let digest = json::digest(&[&self.incarnation.to_string(), &fingerprint(&call).to_string()]);
        self.record(Body::Reply(Reply {
            blocks: vec![Block::Call(call)],
            call_ids: vec![CallId { reply, index: 0, digest }],
            finish: Finish::Complete,
            usage: Usage::default(),
            estimate: None,
            window: None,
        }));
    }

    /// An id for a message that the next entry holds, unlike that of any other session's.
    pub(crate) fn own_id(&self) -> InputId {
        InputId::of_entry(json::digest(&[&self.incarnation.to_string()]), self.state.head.next())
    }

    fn as_companion(&self, turn: Option<TurnKey>) -> Origin {
        let label = self.profile.role.as_ref().map_or(&*self.profile.name, |role| &role.spec.label).to_owned();
        Origin::Companion { key: self.key.clone(), label, turn }
    }

    /// The event that the running turn is about.
    fn event_in_hand(&self) -> Result<(Seq, Option<TurnKey>)> {
        let event = self.state.turn.as_ref().and_then(|turn| turn.event);
        event.ok_or_else(|| Error::invalid("only a companion that is dealing with an event can do this"))
    }

    pub(crate) fn guide(&mut self, call: CallId, text: String, patience: Option<Duration>) {
        let turn = match self.event_in_hand().and_then(|event| Message::new(&text).check().map(|()| event)) {
            Ok(_) if self.state.turn.as_ref().is_some_and(|turn| turn.has_guided) => {
                return self.finish(
                    call,
                    CallStatus::Failed,
                    "not sent: you have sent your one message about this turn",
                );
            }
            Ok((_, turn)) => turn,
            Err(refusal) => return self.finish(call, CallStatus::Failed, &format!("not sent: {refusal}")),
        };
        let (contexts, hops) = self.state.chain();
        let mut input = Input::internal(InputId::of_call(call), self.as_companion(turn), text, contexts, hops);
        input.answers = patience.and(Some(call));
        self.record(Body::GuidanceSent(GuidanceSent { input }));
        match patience {
            Some(patience) => self.park(call, Some(self.now.after(patience)), Awaited::Session),
            None => self.finish(call, CallStatus::Succeeded, "Sent."),
        }
    }

    pub(crate) fn review(&mut self, call: CallId, review: Review) {
        match self.event_in_hand().and(review.check()) {
            Ok(()) if self.record_review(review) => self.finish(call, CallStatus::Succeeded, "Recorded."),
            Ok(()) => self.finish(call, CallStatus::Failed, "not recorded: this turn has its review"),
            Err(refusal) => self.finish(call, CallStatus::Failed, &format!("not recorded: {refusal}")),
        }
    }

    /// Gives the event in hand its record, if the model has not.
    pub(crate) fn close_review(&mut self, outcome: &Outcome) {
        let needs_verdict = self.profile.role.as_ref().is_some_and(|role| role.spec.needs_verdict);
        let Some(turn) = self.state.turn.as_ref().filter(|turn| turn.event.is_some()) else { return };
        self.record_review(match outcome {
            Outcome::Answered if turn.last_words.is_none() && !turn.has_guided => {
                Review::failed("the model's reply was cut off")
            }
            Outcome::Answered if needs_verdict => Review::failed("the model ended its turn without a verdict"),
            Outcome::Answered => Review::of(Finding::Seen).note(turn.last_words.clone().unwrap_or_default()),
            Outcome::Failed(failure) => Review::failed(&failure.message),
            Outcome::Stopped | Outcome::Killed => Review::failed("the review was interrupted"),
        });
    }

    fn record_review(&mut self, review: Review) -> bool {
        let Some(turn) = self.state.turn.as_ref().filter(|turn| !turn.has_review) else { return false };
        let Some((entry, source_turn)) = turn.event else { return false };
        self.record(Body::ReviewRecorded(ReviewRecorded { entry, source_turn, review, guided: turn.has_guided }));
        true
    }
}
