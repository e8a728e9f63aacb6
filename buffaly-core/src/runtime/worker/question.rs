//! One request for the model's next reply: gathering its context, sending it, and screening what comes back.

use std::sync::Arc;

use super::bill::Bill;
use super::caller::ModelCaller;
use super::gather::Gathering;
use super::tasks::Stepped;
use crate::base::{Error, ErrorKind, Outlook, Result, lock};
use crate::machine::{Room, Sent, State, Transcript};
use crate::model::{Deltas, Finish, ModelInfo, ModelReply, ModelRequest, ToolChoice, Usage};
use crate::plugin::Scope;
use crate::plugin::context::ContextRequest;
use crate::record::entry::Constraint;
use crate::record::layers::TaskId;
use crate::replies;
use crate::replies::{Asked, SuspectWrite, constrained};

/// How many different objections a small model hears about one message.
const MOST_OBJECTIONS: usize = 3;

pub(super) struct Question {
    request: ModelRequest,
    sent: Sent,
    room: Option<Room>,
    /// The turn's latest message.
    message: String,
    /// Present until that message has its context.
    gathering: Option<Gathering>,
    constraint: Option<Constraint>,
    /// The objections so far, unless another might fail the turn.
    objections: Option<Vec<String>>,
    /// A task that this turn wrote and has left open.
    open_task: Option<TaskId>,
    suspect_write: Option<SuspectWrite>,
    /// Whether the model has replied to this session before.
    is_proven: bool,
}

impl Question {
    pub(crate) fn new(
        request: ModelRequest,
        sent: Sent,
        room: Option<Room>,
        scope: &Scope,
        state: &State,
        transcript: &Transcript,
    ) -> Self {
        let (turn, context) = (state.turn.as_ref(), &state.context);
        let message = turn.map(|turn| turn.message.clone()).unwrap_or_default();
        let gathering = turn.filter(|turn| turn.needs_context).map(|_| Gathering {
            request: ContextRequest { scope: scope.clone(), message: message.clone(), summarised: context.summarised },
            state: state.contents.tools_called_for(),
            reminder: state.contents.reminder(),
            in_view: Arc::clone(&transcript.in_view),
            hidden: context.hidden.clone(),
            window: sent.window,
        });
        let options = &request.options;
        let is_free = matches!(options.tool_choice, None | Some(ToolChoice::Auto)) && options.output_schema.is_none();
        let constraint = turn.and_then(|turn| turn.constraint.clone()).filter(|_| is_free && !request.tools.is_empty());
        let objections =
            turn.filter(|turn| turn.rejections < scope.own.limits.corrections).map(|turn| turn.objections.clone());
        let open_task = turn.and_then(|turn| state.contents.task_open_since(turn.requests.last()?.0));
        let suspect_write = turn.and_then(|turn| turn.suspect_write.clone());
        let is_proven = context.proven.contains(&request.model);
        Self { request, sent, room, message, gathering, constraint, objections, open_task, suspect_write, is_proven }
    }

    /// The tokens that it sends, and the limit of its reply if it has one.
    pub(crate) fn size(&self) -> (u64, Option<u32>) {
        (self.sent.tokens, self.request.options.max_output_tokens)
    }

    pub(super) fn limit_reply(&mut self, tokens: u32) {
        self.request.options.max_output_tokens = Some(tokens);
    }

    /// Context that is found goes on the timeline first, and the question is then put anew.
    pub(crate) async fn ask(
        mut self,
        caller: &ModelCaller,
        scope: &Scope,
        info: &ModelInfo,
        deltas: Deltas,
        bill: &Arc<Bill>,
    ) -> Stepped {
        if let Some(gathering) = self.gathering.take() {
            let recorded = caller.shared.playback.as_ref().map(|playback| playback.context());
            let items = gathering.run(&caller.profile, recorded).await;
            if !items.is_empty() {
                return Stepped::Gathered(items);
            }
        }
        let mut reply = match self.send(caller, scope, info, deltas, bill).await {
            Ok(reply) => reply,
            Err(error) => {
                self.sent.is_outage = self.is_outage(caller, &error, bill.usage());
                return Stepped::RequestFailed(error, self.sent, bill.usage());
            }
        };
        lock(&caller.shared.providers.proven).insert(self.request.model.clone());
        // A small model often stops halfway. For a large one, an objection is more often a waste.
        let is_small = info.makes_json_calls();
        let asked = Asked {
            request: &self.request,
            message: &self.message,
            profile: &caller.profile,
            objections: self
                .objections
                .as_deref()
                .filter(|objections| objections.len() < if is_small { MOST_OBJECTIONS } else { 1 }),
            open_task: self.open_task.filter(|_| is_small),
            makes_json_calls: is_small,
            suspect_write: self.suspect_write.as_ref(),
        };
        let screened = replies::screen(&mut reply, &asked);
        let is_loop = screened.as_ref().is_err_and(|rejection| rejection.failure.kind == ErrorKind::RepeatedText);
        let is_counted = reply.usage.is_counted();
        let usage = if is_counted { reply.usage } else { bill.usage() };
        match (screened, self.hidden_overflow(&reply).filter(|_| !is_loop)) {
            (_, Some(overflow)) => Stepped::RequestFailed(overflow, self.sent, usage),
            (Ok(()), None) => Stepped::Replied(reply, self.sent),
            (Err(rejection), None) => Stepped::Rejected(rejection, usage),
        }
    }

    async fn send(
        &self,
        caller: &ModelCaller,
        scope: &Scope,
        info: &ModelInfo,
        deltas: Deltas,
        bill: &Arc<Bill>,
    ) -> Result<ModelReply> {
        if let Some(constraint) = self.constraint.as_ref().filter(|_| !info.makes_json_calls()) {
            // The reply may be JSON, which is not for people to watch.
            match caller
                .respond(scope, constrained::request(&self.request, constraint), None, Deltas::default(), bill)
                .await
            {
                // Not every server or model can be constrained.
                Err(error) if error.kind() == ErrorKind::Invalid => {}
                result => return result.map(constrained::read),
            }
        }
        let only = if let Some(Constraint::ToolOrAnswer(tool)) = &self.constraint { Some(tool.clone()) } else { None };
        caller.respond(scope, self.request.clone(), only, deltas, bill).await
    }

    /// Whether a failure is worth a long wait. It is not if the address may be wrong, or if each attempt is billed
    /// because the reply breaks off. Nor does a replay wait.
    fn is_outage(&self, caller: &ModelCaller, error: &Error, cost: Usage) -> bool {
        let is_there = error.kind() == ErrorKind::RateLimited
            || error.retry_after().is_some()
            || error.outlook() == Outlook::Passing
            || self.is_proven
            || lock(&caller.shared.providers.proven).contains(&self.request.model);
        error.kind().is_transient() && is_there && cost == Usage::default() && caller.shared.playback.is_none()
    }

    /// Some servers show a full window only by ending the reply as if at its output limit.
    fn hidden_overflow(&self, reply: &ModelReply) -> Option<Error> {
        let input = reply.usage.input_tokens.unwrap_or(self.sent.tokens);
        let total = input.saturating_add(reply.usage.output_tokens.unwrap_or(0));
        let is_full = |room: &Room| total >= room.window - room.window / 20 && input > room.low_water;
        let window = self.room.filter(is_full).filter(|_| reply.finish == Finish::Length).and(self.sent.window)?;
        let message = format!("the reply filled the model's window of {window} tokens");
        Some(Error::new(ErrorKind::ContextOverflow, message).with_window(window))
    }
}
