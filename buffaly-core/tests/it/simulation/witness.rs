//! The checks that must be made in the moment: as a model is asked, a tool runs or an event comes.

use std::sync::Arc;

use buffaly_core::{
    ErrorKind, Event, Hook, NextModel, NextTool, Result, Scope, Seq, Session, async_trait,
    entry::{Body, Entry},
    model::{ModelMessage, ModelReply, ModelRequest},
    tool::{ToolCall, ToolError, ToolOutput},
};
use tokio::time::sleep;

use super::{
    agents::{FORBIDDEN, GUARDED, UNSAFE},
    connection::Connection,
    host::FORGERY,
    world::{LEASE, POLL},
};
use crate::support::is_for_summary;

/// Stands between a process and its model and tools.
pub(super) struct Witness(pub(super) Connection);

#[async_trait]
impl Hook for Witness {
    async fn around_model(&self, scope: &Scope, request: ModelRequest, next: NextModel<'_>) -> Result<ModelReply> {
        self.0.awake().await;
        if !is_for_summary(&request) {
            self.check_request(scope, &request);
        }
        let reply = next.run(request).await;
        // The scripted provider is as strict as a server, and refuses nothing else in this way.
        if let Some(error) = reply.as_ref().err().filter(|error| error.kind() == ErrorKind::Invalid) {
            panic!("[valid history] in {}, {error}", scope.session());
        }
        // Its text has been streamed, so whatever comes now comes in mid-reply.
        sleep(self.0.world.dice.up_to(POLL / 2)).await;
        self.0.awake().await;
        reply
    }

    async fn around_tool(&self, call: &ToolCall, next: NextTool<'_>) -> Result<ToolOutput, ToolError> {
        let (world, dice) = (&self.0.world, &self.0.world.dice);
        self.0.awake().await;
        self.check_effect(call);
        let output = next.run().await;
        self.0.tempt_fate();
        if !dice.one_in(3) {
            sleep(dice.up_to(dice.pick(&[POLL / 5, LEASE / 2]))).await;
        }
        if world.strikes(world.weather.tool_errors) {
            let fault = dice.pick(&["tool failed", "tool unsure", "tool panicked", "tool hung"]);
            world.count(fault);
            match fault {
                "tool failed" => return Err(ToolError::new(fault)),
                "tool unsure" => return Err(ToolError::uncertain(fault)),
                // Unlike `panic!`, this is not taken for a failed check.
                "tool panicked" => std::panic::resume_unwind(Box::new(fault)),
                _ => std::future::pending().await,
            }
        }
        self.0.awake().await;
        output
    }
}

impl Witness {
    fn check_request(&self, scope: &Scope, request: &ModelRequest) {
        let (world, session) = (&self.0.world, scope.session());
        for message in request.messages.iter() {
            let is_forged = matches!(message, ModelMessage::User(user) if user.text.contains(FORGERY));
            assert!(!is_forged, "[origin] a forged label reaches the model of {session}");
        }
        let is_epoch = |entry: &&Entry| matches!(entry.body, Body::EpochStarted(_));
        let (head, epoch) =
            world.stored(session, |entries| (entries.len() as u64, entries.iter().rfind(is_epoch).map(|at| at.seq)));
        assert!(scope.turn().0.0 <= head, "[effects follow the commit] {session} asks in a turn that is not stored");
        // A worker that has lost the session may still ask about what it last knew.
        if world.notes().ousted.contains(&(self.0.process, session.clone())) {
            return;
        }
        let epoch = epoch.unwrap();
        let earlier = world.notes().requests.insert(session.clone(), (epoch, request.clone()));
        if let Some((_, last)) = earlier.filter(|(earlier, _)| *earlier == epoch) {
            let is_same = (&last.model, &last.instructions, &last.tools)
                == (&request.model, &request.instructions, &request.tools);
            let extends = is_same && request.messages.starts_with(&last.messages);
            assert!(extends, "[requests extend] in {session} at {head}, {request:#?} follows {last:#?}");
            world.count("request extended");
        }
    }

    fn check_effect(&self, call: &ToolCall) {
        let (world, session, id, tool) = (&self.0.world, call.scope().session(), call.id(), call.name());
        let runs = *world.notes().runs.entry(id).and_modify(|runs| *runs += 1).or_insert(1);
        let (mut starts, mut is_approved) = (0, false);
        world.stored(session, |entries| {
            for entry in entries.iter().skip(id.reply().0 as usize) {
                match &entry.body {
                    Body::CallStarted(started) if started.call == id => starts += 1,
                    Body::ApprovalDecided(decided) if decided.call == id => is_approved = decided.decision.approved,
                    _ => {}
                }
            }
        });
        let is_covered = || world.stored(session, |entries| is_covered(entries, call));
        assert!(!call.spec().needs_approval || is_approved || is_covered(), "[approval] {tool} {id} of {session} runs");
        let call = format_args!("{tool} {id} of {session}");
        assert!(runs <= starts, "[effects follow the commit] {call} runs before its start is stored");
        assert!(runs == 1 || !UNSAFE.contains(&tool), "[at most once] {call} runs again");
        assert!(tool != FORBIDDEN && (is_approved || tool != GUARDED), "[policy narrows] {call} runs");
        if runs > 1 && tool != "script" {
            world.count("safe call run again");
        }
    }
}

/// Whether a person had approved the same call always, and had not revoked that, when this one started.
fn is_covered(entries: &[Entry], call: &ToolCall) -> bool {
    let (mut same, mut standing) = (Vec::new(), Vec::new());
    let is_same = |tool: &str, arguments| tool == call.name() && call.arguments() == &arguments;
    for entry in entries {
        match &entry.body {
            Body::Reply(reply) => same.extend(
                reply.calls().filter(|(_, made)| is_same(&made.name, made.arguments.clone())).map(|(id, _)| id),
            ),
            Body::CallNested(it) if is_same(&it.tool, it.arguments.clone()) => same.push(it.call),
            Body::ApprovalDecided(it) if it.decision.always && same.contains(&it.call) => standing.push(it.call),
            Body::ApprovalRevoked(it) => standing.retain(|id| *id != it.standing),
            Body::CallStarted(it) if it.call == call.id() => break,
            _ => {}
        }
    }
    !standing.is_empty()
}

/// Follows a session's events from a position on, and tells of each position that it reaches.
pub(super) async fn subscribe(connection: Connection, session: Arc<dyn Session>, from: Seq, reached: impl Fn(Seq)) {
    let (world, id, mut events, mut next) = (&connection.world, session.id(), session.events(from), from);
    while let Some(event) = events.next().await {
        match event {
            Ok(Event::Entry { entry, .. }) => {
                assert_eq!(entry.seq, next, "[events once and in order] in {id}");
                let is_stored = world.stored(id, |entries| entries.get(next.0 as usize - 1) == Some(&*entry));
                assert!(is_stored, "[effects follow the commit] {id} does not hold the event {entry:?}");
                reached(next);
                next = next.next();
            }
            Ok(_) => {}
            Err(error) => {
                let is_injected = matches!(error.kind(), ErrorKind::Unavailable | ErrorKind::StorageFull);
                assert!(is_injected, "[no other errors] {error}");
            }
        }
    }
}
