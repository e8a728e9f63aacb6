//! One request for the model's next reply: gathering its context, sending it, and screening what comes back.

use std::sync::Arc;

use super::{models::Reach, tasks::Stepped};
use crate::{
    Error, ErrorKind, Result, Scope,
    compaction::Room,
    context::{ContextRequest, Gathering},
    json,
    machine::{Sent, State},
    model::{Deltas, Finish, ModelInfo, ModelReply, ModelRequest, ToolChoice, Usage},
    replies, text,
    transcript::Transcript,
};

pub(super) struct Question {
    request: ModelRequest,
    sent: Sent,
    room: Option<Room>,
    /// The turn's latest message.
    message: String,
    /// Present until that message has its context.
    gathering: Option<Gathering>,
    demands_call: bool,
}

impl Question {
    pub(super) fn new(
        request: ModelRequest,
        sent: Sent,
        room: Option<Room>,
        scope: &Scope,
        state: &State,
        transcript: &Transcript,
    ) -> Self {
        let (turn, frame) = (state.turn.as_ref(), &state.frame);
        let message = turn.map(|turn| turn.message.clone()).unwrap_or_default();
        let has_sources = !scope.own.context_sources.is_empty() || scope.own.tools.iter().any(|tool| !tool.is_listed);
        let gathering = turn.filter(|turn| turn.needs_context && has_sources).map(|_| Gathering {
            request: ContextRequest { scope: scope.clone(), message: message.clone(), summarised: frame.summarised },
            state: state.contents.tools_called_for(),
            in_view: Arc::clone(&transcript.in_view),
            excluded: frame.excluded.clone(),
            window: sent.window,
        });
        let is_free_to_call = matches!(request.options.tool_choice, None | Some(ToolChoice::Auto));
        let demands_call = is_free_to_call && !request.tools.is_empty() && turn.is_some_and(|turn| turn.demands_call);
        Self { request, sent, room, message, gathering, demands_call }
    }

    /// Context that is found goes on the timeline first, and the question is then put anew.
    pub(super) async fn ask(mut self, reach: &Reach, scope: &Scope, info: &ModelInfo, deltas: Deltas) -> Stepped {
        if let Some(gathering) = self.gathering.take() {
            let items = gathering.run(&reach.profile).await;
            if !items.is_empty() {
                return Stepped::Gathered(items);
            }
        }
        let mut reply = match self.send(reach, scope, deltas).await {
            Ok(reply) => reply,
            Err(error) => return Stepped::RequestFailed(error, self.sent, Usage::default()),
        };
        let screened = replies::screen(&mut reply, &self.request, &self.message, &reach.profile);
        let is_loop = screened.as_ref().is_err_and(|rejection| rejection.failure.kind == ErrorKind::RepeatedText);
        match (screened, self.hidden_overflow(&reply).filter(|_| !is_loop)) {
            (_, Some(overflow)) => Stepped::RequestFailed(overflow, self.sent, reply.usage),
            (Ok(()), None) => Stepped::Replied(reply, self.sent),
            (Err(rejection), None) => Stepped::Rejected(rejection, self.usage_of(&reply, info)),
        }
    }

    async fn send(&self, reach: &Reach, scope: &Scope, deltas: Deltas) -> Result<ModelReply> {
        if self.demands_call {
            let mut request = self.request.clone();
            request.options.tool_choice = Some(ToolChoice::Required);
            match reach.respond(scope, request, deltas.clone()).await {
                // Not every server or model can be made to call.
                Err(error) if error.kind() == ErrorKind::Invalid => {}
                result => return result,
            }
        }
        reach.respond(scope, self.request.clone(), deltas).await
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

    /// A reply that was dropped midway reports no usage, but budgets must count it.
    fn usage_of(&self, rejected: &ModelReply, info: &ModelInfo) -> Usage {
        if rejected.usage != Usage::default() {
            return rejected.usage;
        }
        let mut usage = Usage::new(self.sent.tokens, text::tokens(&json::to_text(&rejected.blocks)) as u64);
        info.price(&mut usage);
        usage
    }
}
