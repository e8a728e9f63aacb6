//! Where each call of the last reply stands.

use std::sync::Arc;

use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::base::{CallId, Timestamp, json};
use crate::machine::State;
use crate::model::CallBlock;
use crate::record::entry::{Awaited, Body, CallStatus};
use crate::record::{Coverage, Decision, Effect, Uncertain, tool_names};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct Slot {
    pub(crate) id: CallId,
    pub(crate) tool: String,
    pub(crate) arguments: Arc<Value>,
    pub(crate) stage: Stage,
    pub(crate) fingerprint: u64,
    /// Equal for calls that would have the same effect, however long each may take.
    pub(super) likeness: u64,
    pub(crate) decision: Option<Decision>,
    /// Where its tool acted when a person was asked.
    pub(crate) place: Option<String>,
    /// While it waits for approval: what the person is shown, and what they can approve for always.
    pub(crate) preview: Option<String>,
    pub(super) coverage: Option<Coverage>,
    /// The standing approval that last covered it.
    pub(super) covered_by: Option<CallId>,
    /// What the tool declared when the call started, if it has.
    pub(crate) effect: Option<Effect>,
    /// The call that made it, and those that it has made.
    pub(crate) outer: Option<CallId>,
    pub(crate) nested: Vec<CallId>,
    /// The finished calls beneath it that are not safe to repeat.
    pub(super) done: Vec<Uncertain>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) enum Stage {
    Ready,
    /// With the reason and the deadline.
    AwaitingApproval(String, Option<Timestamp>),
    /// It waits for this earlier call of its reply.
    Held(CallId),
    Started,
    /// It waits for a call that it has made, and then starts again.
    Nesting,
    Parked(Option<Timestamp>, Awaited),
    /// With a digest of the result.
    Finished(CallStatus, u64),
}

/// Equal for calls of the same tool with equal arguments.
pub(crate) fn fingerprint(call: &CallBlock) -> u64 {
    json::digest(&[&call.name, &json::canonical(&call.arguments), call.malformed.as_deref().unwrap_or_default()])
}

/// The fingerprint without timeouts, white space around a command, and how a command is run, if the call has any of those.
fn likeness(call: &CallBlock) -> Option<u64> {
    let fields = call.arguments.as_object()?;
    let command = fields.get("command").and_then(Value::as_str);
    let is_manner = |name: &str| {
        name.to_ascii_lowercase().contains("timeout")
            || command.is_some() && ["background", "outside_sandbox", "secrets"].contains(&name)
    };
    let padded = command.filter(|command| command.trim().len() < command.len());
    (padded.is_some() || fields.keys().any(|name| is_manner(name))).then(|| {
        let mut plain = fields.clone();
        plain.retain(|name, _| !is_manner(name));
        plain.extend(padded.map(|command| ("command".to_owned(), command.trim().into())));
        fingerprint(&CallBlock::new("", &call.name, plain.into()))
    })
}

impl Slot {
    /// Whether it has never started, and no person has decided it.
    pub(crate) fn is_untouched(&self) -> bool {
        self.decision.is_none() && self.effect.is_none()
    }

    pub(crate) fn is_approved(&self) -> bool {
        self.decision.as_ref().is_some_and(|decision| decision.approved)
    }

    pub(crate) fn new(id: CallId, call: &CallBlock) -> Self {
        let (tool, arguments, fingerprint) = (call.name.clone(), Arc::new(call.arguments.clone()), fingerprint(call));
        Self {
            id,
            tool,
            arguments,
            stage: Stage::Ready,
            fingerprint,
            likeness: likeness(call).unwrap_or(fingerprint),
            decision: None,
            place: None,
            preview: None,
            coverage: None,
            covered_by: None,
            effect: None,
            outer: None,
            nested: Vec::new(),
            done: Vec::new(),
        }
    }

    /// Moves it to a stage in which it does not wait for approval.
    pub(super) fn move_to(&mut self, stage: Stage) {
        (self.stage, self.preview, self.coverage) = (stage, None, None);
    }

    /// Gives it the arguments that its approver wrote.
    pub(super) fn edit(&mut self, arguments: &Value) {
        let edited = Self::new(self.id, &CallBlock::new("", &self.tool, arguments.clone()));
        (self.arguments, self.likeness) = (edited.arguments, edited.likeness);
    }

    pub(crate) fn is_open(&self) -> bool {
        !matches!(self.stage, Stage::Finished(..))
    }
}

impl State {
    pub(crate) fn apply_to_calls(&mut self, body: &Body) {
        match body {
            Body::CallStarted(started) => {
                if started.effect != Effect::ReadOnly {
                    self.last_effect = started.call.reply();
                }
                if let Some(slot) = self.slot(started.call).cloned() {
                    // A tool that takes no command may well ignore one, and succeed without running it.
                    let takes_command =
                        self.tool(&slot.tool).is_some_and(|tool| !tool.parameters["properties"]["command"].is_null());
                    // A command in the background has only begun when its call succeeds.
                    let is_awaited = slot.arguments["background"] != true;
                    let command = slot.arguments["command"].as_str().filter(|_| takes_command && is_awaited);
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
                self.has_read_history |= tool_names::HISTORY.contains(&result.tool.as_str());
            }
            Body::Input(input) => self.seen.shown(&input.text),
            Body::Reply(_) => self.seen.replied(),
            _ => {}
        }
    }

    pub(crate) fn slots(&self) -> &[Slot] {
        self.turn.as_ref().map_or(&[], |turn| &turn.calls)
    }

    /// A call that has no result yet.
    pub(crate) fn slot(&self, id: CallId) -> Option<&Slot> {
        self.slots().get(self.turn.as_ref()?.place_of(id)?).filter(|slot| slot.is_open())
    }
}
