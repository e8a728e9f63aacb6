//! The work that a runner has in flight: the model's step, policy checks and tool calls.
//!
//! Plugins' code runs only here, each piece in a task of its own, with its panics caught.

use std::sync::Arc;
use std::time::Duration;

use tokio::task;
use tokio::task::{AbortHandle, JoinSet};
use tokio::time::timeout;
use tokio_util::sync::CancellationToken;
use tracing::{Instrument, Span};

use super::bill::Bill;
use super::caller::ModelCaller;
use super::calls::Asking;
use super::leases::LeaseGuard;
use super::reservation::Wanted;
use super::step::Step;
use super::{calls, handler, step};
use crate::base::{CallId, Error, Result, Seq, TurnKey};
use crate::machine::{Action, CallEnd, Cancel, Checked, Machine, Sent, Slot, State, Transcript};
use crate::model::{ModelReply, Usage};
use crate::plugin::companion::Handling;
use crate::plugin::tool::{Tool, ToolCall, Versions};
use crate::plugin::{Meter, Profile, Scope};
use crate::record::entry::{Body, Entry, Failure, Snapshot, codec};
use crate::record::{ContextItem, Order};
use crate::replies::Rejection;
use crate::runtime::event::Attempt;
use crate::runtime::{Link, spans, traces};
use crate::storage::Charge;

/// How long Kill waits for aborted tools to be dropped. Only one that blocks its thread takes longer.
const ABORT_PATIENCE: Duration = Duration::from_millis(250);

/// How long a message waits for the host's function before it is committed by itself.
const PROFILE_PATIENCE: Duration = Duration::from_millis(50);

pub(super) enum Report {
    Customized(Result<Arc<Profile>>),
    Stepped(task::Id, Stepped),
    Checked(CallId, Checked),
    /// With the versions that the tool noted.
    Ended(CallId, CallEnd, Vec<(u64, u64)>),
    Handled(Result<Handling>),
}

/// What came of the model's step.
pub(super) enum Stepped {
    Described,
    Gathered(Vec<ContextItem>),
    Replied(ModelReply, Sent),
    Rejected(Rejection, Usage),
    RequestFailed(Error, Sent, Usage),
    Compacted(Box<Snapshot>, u32),
    Shed(Seq),
    Failed(Failure),
    /// No other model would be allowed either.
    Refused(Failure),
    Overruled(Order),
}

pub(super) struct Tasks {
    guard: Arc<LeaseGuard>,
    caller: Arc<ModelCaller>,
    link: Arc<Link>,
    /// Made once the session's team is known.
    meter: Option<Meter>,
    /// Read from the store when the model is first asked, and kept current from then on.
    /// With it, the size of the epoch's instructions and tools.
    transcript: Option<(Transcript, u64)>,
    running: JoinSet<Report>,
    stepping: Option<Stepping>,
    turn_span: Option<Span>,
    /// The `traceparent` of the latest turn's span, for the work that it gives to other sessions.
    pub(super) trace: Option<String>,
    has_warned: bool,
}

/// The model's step, with the text so far and its cost, which Stop keeps.
struct Stepping {
    task: AbortHandle,
    attempt: Option<Attempt>,
    bill: Option<Arc<Bill>>,
}

impl Tasks {
    pub(super) fn is_stepping(&self) -> bool {
        self.stepping.is_some()
    }

    pub(crate) fn new(guard: Arc<LeaseGuard>, caller: ModelCaller, link: Link) -> Self {
        let (transcript, running, stepping, turn_span, has_warned) = Default::default();
        Self {
            guard,
            caller: Arc::new(caller),
            link: Arc::new(link),
            meter: None,
            transcript,
            running,
            stepping,
            turn_span,
            trace: None,
            has_warned,
        }
    }

    pub(crate) fn is_empty(&self) -> bool {
        self.running.is_empty()
    }

    pub(crate) fn committed(&mut self, entry: &Entry) {
        if let Some(playback) = &self.link.shared.playback {
            playback.committed(entry);
        }
        if let Some((transcript, _)) = &mut self.transcript {
            transcript.apply(entry);
        }
        if let Some(span) = self.turn_span.as_ref().filter(|_| matches!(entry.body, Body::Input(_))) {
            traces::link_sender(span, entry);
        }
        spans::committed(self.turn_span.as_ref().unwrap_or(&Span::none()), entry);
        self.turn_span.take_if(|_| matches!(entry.body, Body::TurnCompleted(_)));
    }

    /// Starts an action whose entries are committed.
    pub(crate) async fn start(&mut self, action: Action, machine: &Machine) -> Result<()> {
        let (state, profile) = (machine.state(), machine.profile());
        if !Arc::ptr_eq(profile, &self.caller.profile) {
            self.caller = Arc::new(ModelCaller { shared: Arc::clone(&self.link.shared), profile: Arc::clone(profile) });
        }
        let scope = self.scope(state);
        let span = if state.turn.is_some() {
            let begin = || {
                let span = spans::turn(&scope, state);
                self.trace = traces::join(&span, &scope);
                span
            };
            self.turn_span.get_or_insert_with(begin).clone()
        } else {
            Span::current()
        };
        let (caller, meter) = (Arc::clone(&self.caller), self.meter(state));
        match action {
            Action::Ask => self.step(state, scope, span, meter).await?,
            Action::Handle => {
                let event = state.event_to_handle();
                let handled = async move { Report::Handled(handler::run(&caller.profile, scope, event).await) };
                self.running.spawn(meter.over(handled).instrument(span));
            }
            Action::Check(id) => {
                let Some((call, tool)) = self.call(id, state, scope) else { return Ok(()) };
                let asking = if machine.asks_regardless(id) { Asking::Regardless } else { Asking::AsRuled };
                let tool = state.slot(id).is_some_and(Slot::is_untouched).then_some((tool, asking));
                let judged = calls::judge(caller, Arc::clone(&self.guard), tool, call, state.assigned_at());
                self.running.spawn(meter.over(judged).instrument(span));
            }
            Action::Run(id) => {
                let Some((call, tool)) = self.call(id, state, scope) else { return Ok(()) };
                self.running.spawn(meter.over(calls::run(caller, tool, call)).instrument(span));
            }
        }
        Ok(())
    }

    /// Asks the host's function for the profile. A prompt answer lets a message and its turn begin in one commit.
    pub(crate) async fn customize(&mut self, machine: &mut Machine) {
        let (link, name, lineage) =
            (Arc::clone(&self.link), Arc::clone(&machine.profile().name), machine.state().lineage().clone());
        let asked = async move {
            let lacking = || codec::damaged(link.id(), format!("its pool does not match its profile {name:?}"));
            let profile = link.shared.working_profile(link.id(), &name, &lineage).await;
            Report::Customized(profile.and_then(|profile| profile.ok_or_else(lacking)))
        };
        self.running.spawn(asked.in_current_span());
        if let Ok(Some(report)) = timeout(PROFILE_PATIENCE, self.next()).await {
            machine.set_time(self.link.shared.clock.now());
            self.deliver(report, machine);
        }
    }

    /// It charges the user whose message began the turn, or led to the event in hand.
    fn meter(&mut self, state: &State) -> Meter {
        let (id, clock) = (self.link.id(), self.link.shared.clock);
        let team = state.lineage().root().unwrap_or(&id.key).as_str();
        let contexts = state.turn.as_ref().map(|turn| &turn.contexts);
        let contexts = contexts.or(state.team.events.front().map(|event| &event.contexts));
        let meter = self.meter.get_or_insert_with(|| Meter::new(id.tenant.clone(), team, id.key.as_str(), clock));
        meter.for_user(contexts.and_then(|contexts| contexts.first()?.user.as_deref()))
    }

    /// What has been spent since the last commit, whose entries have the first replies of this many turns.
    pub(crate) fn take_charges(&mut self, state: &State, turns: u64) -> Vec<Charge> {
        for _ in 0..turns {
            self.meter(state).count_turn(state.context.epoch.as_ref().map_or("", |epoch| &epoch.start.model));
        }
        self.meter.as_ref().map(Meter::take).unwrap_or_default()
    }

    fn scope(&self, state: &State) -> Scope {
        let profile = &self.caller.profile;
        let mut contexts = state.turn.iter().flat_map(|turn| &turn.contexts).cloned();
        let latest = state.turn.as_ref().map(|turn| &turn.status).or(state.last_turn.as_ref());
        Scope {
            access: Arc::clone(&self.link) as _,
            session: self.link.id().clone(),
            profile: Arc::clone(&profile.name),
            own: Arc::clone(profile),
            lineage: state.lineage().clone(),
            turn: latest.map_or(TurnKey(Seq(0)), |turn| turn.key),
            origin: state.turn.as_ref().and_then(|turn| turn.origin.clone()),
            context: contexts.next().unwrap_or_default(),
            steering: contexts.collect(),
            result_bytes: profile.limits.result_budget(state.known_window(profile)),
        }
    }

    fn call(&self, id: CallId, state: &State, scope: Scope) -> Option<(ToolCall, Arc<dyn Tool>)> {
        let slot = state.slot(id)?;
        let offered = self.caller.profile.offered(&slot.tool)?.clone();
        let (arguments, scope) = (Arc::clone(&slot.arguments), Arc::new(scope));
        Some((
            ToolCall {
                id,
                spec: offered.spec,
                arguments,
                scope,
                outer: slot.outer,
                nested: slot.nested.clone(),
                cancelled: CancellationToken::new(),
                is_approved: slot.is_approved(),
                versions: Versions::new(state.seen.clone()),
            },
            offered.tool,
        ))
    }

    async fn step(&mut self, state: &State, scope: Scope, span: Span, meter: Meter) -> Result<()> {
        if let Some(stepped) = step::from_recording(&self.link) {
            self.spawn_step(std::future::ready(stepped), None, None);
            return Ok(());
        }
        let damaged = || codec::damaged(self.link.id(), "it has a turn outside any epoch".into());
        let (epoch, caller) = (state.context.epoch.as_ref().ok_or_else(damaged)?, Arc::clone(&self.caller));
        let Some(info) = caller.shared.providers.known(&epoch.start.model) else {
            let model = epoch.start.model.clone();
            let describe = async move {
                caller.shared.providers.info(&scope.session().tenant, &model).await;
                Stepped::Described
            };
            self.spawn_step(describe.instrument(span), None, None);
            return Ok(());
        };
        let (transcript, fixed) = match self.transcript.take().filter(|(transcript, _)| transcript.serves(epoch.seq)) {
            Some(current) => current,
            None => (self.guard.retry(|| self.link.transcript(state, state.head)).await?, step::fixed_tokens(epoch)),
        };
        let mut step = step::next(&scope, &info, state, epoch, &transcript, fixed, self.guard.lease.incarnation);
        self.transcript = Some((transcript, fixed));
        let (attempt, deltas) = Attempt::begin(&self.link.shared, scope.session(), scope.turn, state.head);
        let is_free = state.spending.budget.budget.is_unlimited() && scope.own.tenant_budgets.is_empty();
        let is_bound = !(is_free && state.lineage().ancestors.is_empty());
        let rounds = state.turn.as_ref().filter(|_| is_bound).map(|turn| turn.status.rounds);
        let (guard, model) = (Arc::clone(&self.guard), epoch.start.model.clone());
        let (size, assigned) = (step.size(), state.assigned_at());
        let bill = Bill::new(size.map_or(0, |(input, _)| input), &model);
        let billed = Some(Arc::clone(&bill));
        let work = async move {
            if let Some((rounds, (input, output))) = rounds.zip(size) {
                let wanted = Wanted { model: &model, info: &info, input, output, begins_turn: rounds == 0 };
                let admitted = async {
                    let limit = guard.reserve(&scope, wanted).await?;
                    let order = guard.retry(|| guard.shared.order_against(scope.session(), &scope.lineage, assigned));
                    Ok::<_, Error>((limit, order.await?))
                };
                match (Box::pin(admitted).await, &mut step) {
                    (Err(error), _) => return Stepped::Refused(Failure::from(&error)),
                    (Ok((_, Some(order))), _) => return Stepped::Overruled(order),
                    (Ok((Some(limit), _)), Step::Ask(question)) => question.limit_reply(limit),
                    _ => {}
                }
            }
            match step {
                Step::Ask(question) => question.ask(&caller, &scope, &info, deltas, &bill).await,
                Step::Compact(job) => {
                    let (snapshot, scratch_tokens) = job.run(caller, scope).await;
                    Stepped::Compacted(Box::new(snapshot), scratch_tokens)
                }
                Step::Shed(before) => Stepped::Shed(before),
                Step::Fail(failure) => Stepped::Failed(failure),
            }
        };
        self.spawn_step(meter.over(work).instrument(span), Some(attempt), billed);
        Ok(())
    }

    fn spawn_step(
        &mut self,
        work: impl Future<Output = Stepped> + Send + 'static,
        attempt: Option<Attempt>,
        bill: Option<Arc<Bill>>,
    ) {
        let task = self.running.spawn(async { Report::Stepped(task::id(), work.await) });
        self.stepping = Some(Stepping { task, attempt, bill });
    }

    /// The next report, or `None` at once if nothing is running.
    pub(crate) async fn next(&mut self) -> Option<Report> {
        loop {
            if let Ok(report) = self.running.join_next().await? {
                return Some(report);
            }
        }
    }

    pub(crate) fn try_next(&mut self) -> Option<Report> {
        std::iter::from_fn(|| self.running.try_join_next()).find_map(Result::ok)
    }

    pub(crate) fn deliver(&mut self, report: Report, machine: &mut Machine) {
        let stepped = match report {
            Report::Customized(profile) => return machine.customized(profile),
            Report::Checked(call, checked) => return machine.call_checked(call, checked),
            Report::Ended(call, end, versions) => return machine.call_ended(call, end, versions),
            Report::Handled(handling) => return machine.event_handled(handling),
            Report::Stepped(task, stepped) => {
                self.stepping.take_if(|current| current.task.id() == task).map(|_| stepped)
            }
        };
        match stepped {
            None => {}
            Some(Stepped::Described) => machine.ask_again(),
            Some(Stepped::Compacted(snapshot, scratch_tokens)) => machine.compacted(*snapshot, scratch_tokens),
            Some(Stepped::Shed(before)) => machine.shed_attachments(before),
            Some(Stepped::Failed(failure)) => machine.step_failed(failure),
            Some(Stepped::Refused(failure)) => machine.fail_turn(failure),
            Some(Stepped::Overruled(order)) => {
                machine.ask_again();
                machine.cancel_turn(order);
            }
            Some(Stepped::Gathered(items)) => machine.context_gathered(items),
            Some(Stepped::RequestFailed(error, sent, usage)) => machine.model_failed(&error, &sent, usage),
            Some(Stepped::Rejected(rejection, usage)) => machine.reply_rejected(rejection, usage),
            Some(Stepped::Replied(mut reply, sent)) => {
                if let Some((transcript, _)) = &self.transcript {
                    transcript.settle_wire_ids(&mut reply.blocks, machine.state().head);
                }
                self.warn_of_a_cut_prompt(&reply, &sent, machine);
                machine.model_replied(reply, &sent);
            }
        }
    }

    /// Some servers drop the start of a long prompt and report success. Only their count shows it.
    fn warn_of_a_cut_prompt(&mut self, reply: &ModelReply, sent: &Sent, machine: &mut Machine) {
        // Attachments cost too different amounts for the estimate to mean much.
        let estimate = if sent.attachments.is_some() { 0 } else { sent.least };
        let is_far_below = |reported: &u64| estimate >= 1000 && (1..estimate / 2).contains(reported);
        if let Some(reported) = reply.usage.input_tokens.filter(is_far_below).filter(|_| !self.has_warned) {
            self.has_warned = true;
            let text = format!(
                "The model server counted {reported} input tokens in a request of about {estimate}. \
                 It may be cutting the prompt: check the window that the model is loaded with."
            );
            tracing::warn!("{text}");
            machine.notice(text);
        }
    }

    /// Aborts work, and gives the machine whatever had finished first.
    pub(crate) async fn cancel(&mut self, what: Cancel, machine: &mut Machine) {
        match what {
            Cancel::Model => {
                if let Some(step) = &self.stepping {
                    step.task.abort();
                }
            }
            Cancel::Everything => self.running.abort_all(),
        }
        // Waiting for the tasks to be dropped means that their subprocesses are gone before anyone
        // is told. While the model is asked no call is open, so nothing else is worth waiting for.
        let dropped = async {
            while let Some(report) = self.next().await {
                self.deliver(report, machine);
            }
        };
        let _ = timeout(ABORT_PATIENCE, dropped).await;
        if let Some(Stepping { attempt, bill, .. }) = self.stepping.take() {
            machine.model_cancelled(
                attempt.map(|attempt| attempt.text()).unwrap_or_default(),
                bill.map(|bill| bill.usage()).unwrap_or_default(),
            );
        }
        if what == Cancel::Everything {
            self.running.detach_all();
            machine.tools_aborted();
        }
    }
}
