//! What a runner gets from the recording in place of the world: results, decisions, context and replies.

use std::collections::{HashMap, VecDeque};
use std::sync::{Arc, Mutex};

use async_trait::async_trait;
use tokio::sync::Notify;

use super::take::{Likeness, Made, Take};
use super::{Replies, Stage};
use crate::base::{CallId, ErrorKind, lock};
use crate::model::ModelReply;
use crate::plugin::tool::{Output, Tool, ToolCall, ToolError, ToolOutput, ToolSpec};
use crate::record::entry::{Body, CallStatus, Entry, Failure, Input, Outcome};
use crate::record::{ContextItem, Decision, Delivery, FIND_ACTIONS, RUN_ACTION, Request};

/// The only tools that really run. Each is built in, and reaches nothing but the session's copy on the stage.
const NOTE_WRITERS: [&str; 4] = ["write_plan", "write_scratch", "write_drawer", "save_artifact"];
const NOTE_READERS: [&str; 4] = ["read_state", "read_result", FIND_ACTIONS, RUN_ACTION];

const NO_RESULT: &str = "not run: no result is available for this call.";

pub(crate) struct Playback {
    stage: Arc<Stage>,
    pub(super) replies: Replies,
    turn: Mutex<Playing>,
    /// Told when the replayed turn completes.
    pub(super) completed: Notify,
}

/// A recorded turn, and its replay so far.
#[derive(Default)]
pub(super) struct Playing {
    pub(super) recorded: Take,
    pub(super) replayed: Take,
    /// For each replayed call, the position of the same call in the recording.
    pub(super) twins: Vec<Option<usize>>,
    unpaired: HashMap<Likeness, VecDeque<usize>>,
    /// How many of the recorded messages have been sent.
    sent: usize,
    /// Why no turn began, as far as the entries tell.
    pub(super) hindrance: Option<Body>,
}

/// What takes the place of a request to the model.
pub(crate) enum Cue {
    /// A message steered the recorded turn here. It is in the inbox now.
    Steered,
    Reply(ModelReply),
    Fail(Failure),
}

impl Playing {
    fn twin(&self, call: CallId) -> Option<&Made> {
        self.recorded.calls.get((*self.twins.get(self.replayed.position(call)?)?)?)
    }

    fn send_next(&mut self, stage: &Stage) -> bool {
        let Some(next) = self.recorded.messages.get(self.sent) else { return false };
        let delivery = if self.sent == 0 { next.input.delivery } else { Delivery::Steer };
        let mut input = Input { delivery, ..next.input.clone() };
        // A replay is no part of the trace that was recorded.
        input.context.trace_parent = None;
        stage.post(Request::Input(input));
        (self.sent, self.replayed.outcome) = (self.sent + 1, None);
        true
    }
}

impl Playback {
    pub(super) fn new(stage: Arc<Stage>, replies: Replies) -> Self {
        Self { stage, replies, turn: Mutex::default(), completed: Notify::new() }
    }

    /// Sends the message that began a recorded turn.
    pub(super) fn begin(&self, recorded: Take) {
        let mut turn = Playing { replayed: Take::new(recorded.epoch.clone()), ..Playing::default() };
        for (position, call) in recorded.calls.iter().enumerate() {
            turn.unpaired.entry(call.likeness()).or_default().push_back(position);
        }
        turn.recorded = recorded;
        turn.send_next(&self.stage);
        *lock(&self.turn) = turn;
    }

    pub(super) fn has_completed(&self) -> bool {
        lock(&self.turn).replayed.outcome.is_some()
    }

    /// After an answer, sends the next message that steered the recorded turn, if there is one.
    pub(super) fn follow_up(&self) -> bool {
        let turn = &mut lock(&self.turn);
        turn.replayed.outcome == Some(Outcome::Answered) && turn.send_next(&self.stage)
    }

    pub(super) fn end(&self) -> Playing {
        std::mem::take(&mut lock(&self.turn))
    }

    pub(crate) fn committed(&self, entry: &Entry) {
        let turn = &mut *lock(&self.turn);
        turn.replayed.apply(entry);
        for call in &turn.replayed.calls[turn.twins.len()..] {
            turn.twins.push(turn.unpaired.get_mut(&call.likeness()).and_then(VecDeque::pop_front));
        }
        match &entry.body {
            // Nothing runs, so nothing is risked where nobody decided.
            Body::ApprovalRequested(asked) => {
                let decision = turn.twin(asked.call).and_then(|twin| twin.decision.clone());
                // Each call is asked about, since what a standing approval covered depends on when it was given and revoked.
                let decision = Decision { always: false, ..decision.unwrap_or(Decision::approve()) };
                self.stage.post(Request::Decide { call: asked.call, decision });
            }
            Body::ProfileFailed(_) | Body::GuidanceStale(_) | Body::GuidanceEscalated(_) => {
                turn.hindrance = Some(entry.body.clone());
            }
            Body::TurnCompleted(_) => self.completed.notify_one(),
            _ => {}
        }
    }

    /// With none, the model is asked.
    pub(crate) fn cue(&self) -> Option<Cue> {
        let turn = &mut *lock(&self.turn);
        let given = turn.replayed.replies.len();
        if turn.recorded.messages.get(turn.sent).is_some_and(|next| next.after <= given) {
            turn.send_next(&self.stage);
            return Some(Cue::Steered);
        }
        (self.replies == Replies::Recorded).then(|| match (turn.recorded.replies.get(given), &turn.recorded.outcome) {
            (Some(reply), _) => Cue::Reply(reply.clone()),
            (None, Some(Outcome::Failed(failure))) => Cue::Fail(failure.clone()),
            (None, _) => Cue::Fail(Failure::new(ErrorKind::NotFound, "the recording has no more replies for the turn")),
        })
    }

    /// What came with the latest message. Context sources would tell of today, and of the session's later turns.
    pub(crate) fn context(&self) -> Vec<ContextItem> {
        let turn = lock(&self.turn);
        let latest = turn.replayed.messages.last().map(|latest| &latest.input.id);
        let recorded = turn.recorded.messages.iter().find(|recorded| Some(&recorded.input.id) == latest);
        recorded.map(|recorded| recorded.context.clone()).unwrap_or_default()
    }

    /// The tool that answers a call in place of its own.
    pub(crate) fn stand_in(&self, tool: Arc<dyn Tool>, call: &ToolCall) -> Arc<dyn Tool> {
        let turn = lock(&self.turn);
        let (twin, name) = (turn.twin(call.id), call.name());
        let recorded = twin.and_then(|twin| answer(twin, &turn.recorded, call));
        let may_run = match &recorded {
            Some(Err(_)) => false,
            Some(Ok(_)) => NOTE_WRITERS.contains(&name),
            None => NOTE_WRITERS.contains(&name) || NOTE_READERS.contains(&name),
        };
        if may_run && call.scope.own.offered(name).is_some_and(|offered| offered.is_builtin) {
            return tool;
        }
        let refusal = twin.filter(|twin| !twin.has_started && twin.approval.is_none()).and_then(|twin| {
            let text = &twin.result.as_ref().filter(|result| result.status == CallStatus::Invalid)?.text;
            Some(ToolError::new(text.split_once("never started: ")?.1))
        });
        let answer = recorded.unwrap_or_else(|| Err(failure(CallStatus::NotRun, NO_RESULT)));
        Arc::new(StandIn { spec: Arc::clone(&call.spec), refusal, answer })
    }
}

/// What the recorded call did at this point of its life, unless it never got so far.
fn answer(twin: &Made, recorded: &Take, call: &ToolCall) -> Option<Result<ToolOutput, ToolError>> {
    if let Some(asked) = twin.approval.as_ref().filter(|asked| asked.by_tool && !call.is_approved) {
        return Some(Err(ToolError::needs_approval(&asked.reason)));
    }
    if let Some(nested) = twin.nested.get(call.nested.len()).and_then(|position| recorded.calls.get(*position)) {
        return Some(Ok(ToolOutput::call(&nested.tool, nested.arguments.clone())));
    }
    let result = twin.result.as_ref().filter(|_| twin.has_started || twin.approval.is_some())?;
    match result.status {
        CallStatus::Succeeded => Some(Ok(ToolOutput(Output::Text(result.text.clone(), result.attachments.clone())))),
        CallStatus::Denied => None,
        status => Some(Err(failure(status, result.text.strip_prefix("Error: ").unwrap_or(&result.text)))),
    }
}

fn failure(status: CallStatus, text: &str) -> ToolError {
    let mut error = ToolError::new(text);
    error.status = status;
    error
}

struct StandIn {
    spec: Arc<ToolSpec>,
    /// What the tool had against the call before anyone was asked to approve it.
    refusal: Option<ToolError>,
    answer: Result<ToolOutput, ToolError>,
}

#[async_trait]
impl Tool for StandIn {
    fn spec(&self) -> ToolSpec {
        ToolSpec::clone(&self.spec)
    }

    async fn call(&self, _: ToolCall) -> Result<ToolOutput, ToolError> {
        self.answer.clone()
    }

    async fn check(&self, _: &ToolCall) -> Result<(), ToolError> {
        self.refusal.clone().map_or(Ok(()), Err)
    }
}
