//! One eventful conversation, with a fault at each of its writes to the store in turn.

use std::sync::{
    Arc,
    atomic::{AtomicU64, Ordering},
};

use buffaly_core::{
    ErrorKind, Message, Profile, Result, Runtime, Seq, Session, SessionState, async_trait,
    entry::{CallStatus, Redaction},
    layers::Placement,
    model::{ModelMessage, ModelRequest},
    store::MemoryStore,
    testing::{Fault, FaultyStore, Step},
    tool::{Effect, FnTool, Tool, ToolCall, ToolError, ToolOutput, ToolSpec},
};
use serde_json::json;

use crate::support::*;

const UNREPEATABLE: [&str; 4] = ["charge", "refund", "order", "notify"];

fn agent(world: &World) -> Profile {
    let repeatable = [world.tool("read").effect(Effect::ReadOnly), world.tool("put").effect(Effect::Idempotent)];
    let policy = buffaly_core::Rules::new().ask("refund");
    profile().tools(repeatable).tools(UNREPEATABLE.map(|name| world.tool(name))).policy(policy)
}

fn model(request: &ModelRequest) -> Step {
    let step = match request.messages.iter().filter(|message| matches!(message, ModelMessage::Assistant(_))).count() {
        0 => Step::calls([
            ("read", json!({"seconds": 2, "say": "long ".repeat(1000)})),
            ("charge", json!({"seconds": 3})),
            ("refund", json!({"seconds": 1})),
            ("order", json!({"seconds": 4, "park": true})),
        ]),
        1 => Step::calls([("put", json!({"seconds": 2})), ("notify", json!({"seconds": 1}))]),
        _ => Step::say("Done."),
    };
    step.after(SECOND)
}

/// What the host has been told, which it remembers through a crash.
#[derive(Default)]
struct Host {
    accepted: Vec<&'static str>,
    /// A message without a key is sent once, since a second try could make two.
    has_tried_unkeyed: bool,
}

impl Host {
    /// Sends its messages, and approves and completes calls until the session is idle.
    async fn converse(&mut self, runtime: &Runtime) -> Result<()> {
        let session = runtime.session(KEY, "agent").await?;
        for text in ["First.", "Second."] {
            self.send(&session, text, Message::new(text).key(text)).await?;
        }
        until(&session, 1, "reply").await;
        if !std::mem::replace(&mut self.has_tried_unkeyed, true) {
            self.send(&session, "Unkeyed.", "Unkeyed.".into()).await?;
        }
        loop {
            runtime.until_idle().await?;
            let status = session.status().await?;
            match (status.approvals.first(), status.parked.first()) {
                (Some(call), _) => session.approve(call.id).await?,
                (None, Some(call)) => {
                    // Any earlier, it would close the call that needs approval.
                    self.send(&session, "Steering.", Message::new("Steering.").key("steering").steer()).await?;
                    session.complete(call.id, Ok("Delivered.".into())).await?
                }
                (None, None) if status.state == SessionState::Idle => return Ok(()),
                (None, None) => panic!("the session is stuck: {status:?}"),
            }
        }
    }

    /// An accepted message is never sent again, so that its loss would show.
    async fn send(&mut self, session: &Arc<dyn Session>, text: &'static str, message: Message) -> Result<()> {
        if !self.accepted.contains(&text) {
            session.submit(message).await?;
            self.accepted.push(text);
        }
        Ok(())
    }

    /// Runs one process, and says whether it saw the conversation to its end.
    async fn run(&mut self, world: &World, store: &FaultyStore<MemoryStore>) -> bool {
        let mut limits = buffaly_core::Limits::default();
        limits.result_bytes = 1024;
        let builder = world.builder(store.clone()).profile(agent(world).limits(limits));
        let runtime = builder.lease(3 * SECOND).start().await.unwrap();
        let conversation = async {
            while let Err(error) = self.converse(&runtime).await {
                assert_has(&error.to_string(), "the test made the store fail");
                tick().await;
            }
        };
        tokio::select! {
            biased;
            () = store.crashed() => false,
            () = conversation => true,
        }
    }
}

/// Plays the conversation with one fault for each process in turn, and gives the last one's writes.
fn play(faults: Vec<(u64, Fault)>) -> u64 {
    println!("with the faults {faults:?}");
    let writes = Arc::new(AtomicU64::new(0));
    let count = Arc::clone(&writes);
    simulate(async move |world| {
        world.respond(model);
        let must_crash = matches!(faults.first(), Some((_, Fault::CrashBefore | Fault::CrashAfter)));
        let (mut host, mut faults, mut crashes) = (Host::default(), faults.into_iter(), 0);
        loop {
            let store = world.connect();
            faults.next().inspect(|(write, fault)| store.inject(*write, *fault));
            if host.run(world, &store).await {
                break count.store(store.writes(), Ordering::SeqCst);
            }
            crashes += 1;
        }

        assert_eq!(crashes > 0, must_crash);
        let Process { session, .. } = world.client().await;
        let (inputs, results) = (texts(&session, "input").await, results(&session).await);
        for text in &host.accepted {
            assert_eq!(inputs.iter().filter(|input| input == text).count(), 1, "{text} in {inputs:?}");
        }
        assert!(inputs.starts_with(&["First.".to_owned()]) && inputs.len() <= 4, "{inputs:?}");
        assert!(texts(&session, "turn.completed").await.iter().all(String::is_empty), "a turn failed");
        let tools: Vec<_> = results.iter().map(|result| result.tool.as_str()).collect();
        assert_eq!(tools, ["read", "charge", "refund", "order", "put", "notify"]);
        for result in &results {
            let (runs, is_unrepeatable) = (world.runs(&result.tool), UNREPEATABLE.contains(&result.tool.as_str()));
            assert!(runs.iter().all(|run| run.id() == result.call));
            assert!(runs.len() <= if is_unrepeatable { 1 } else { 1 + crashes }, "{} ran too often", result.tool);
            match result.status {
                CallStatus::Succeeded => assert!(!runs.is_empty(), "{result:?} without a run"),
                CallStatus::Unknown if is_unrepeatable && crashes > 0 => {}
                _ => panic!("unexpected: {result:?}"),
            }
        }
        assert_eq!(session.timeline().output(&results[0]).await.unwrap().len(), 5000);
        assert_eq!(texts(&session, "approval.decided").await.len(), 1);
    });
    writes.load(Ordering::SeqCst)
}

/// The number of each write that the conversation makes when nothing fails.
fn every_write() -> std::ops::RangeInclusive<u64> {
    let writes = play(Vec::new());
    assert!(writes > 20, "only {writes} writes");
    1..=writes
}

#[test]
fn a_crash_before_or_after_any_write_loses_no_input_repeats_no_unsafe_tool_and_answers_every_call() {
    for write in every_write() {
        play(vec![(write, Fault::CrashBefore)]);
        play(vec![(write, Fault::CrashAfter)]);
    }
}

#[test]
fn a_second_crash_during_recovery_is_as_harmless() {
    for write in every_write() {
        for again in [(1, Fault::CrashBefore), (1, Fault::CrashAfter), (2, Fault::CrashAfter), (3, Fault::CrashAfter)] {
            play(vec![(write, Fault::CrashAfter), again]);
        }
    }
}

#[test]
fn any_write_may_fail_with_its_outcome_unknown_and_every_tool_still_runs_exactly_once() {
    for write in every_write() {
        play(vec![(write, Fault::FailBefore(ErrorKind::Unavailable))]);
        play(vec![(write, Fault::FailAfter(ErrorKind::Unavailable))]);
        play(vec![(write, Fault::FailBefore(ErrorKind::StorageFull))]);
    }
}

/// A model that writes each layer once, in two replies.
fn note_taker(request: &ModelRequest) -> Step {
    let cite = json!([{"criterion": 1, "evidence": "artifact:report"}]);
    match request.messages.iter().filter(|message| matches!(message, ModelMessage::Assistant(_))).count() {
        0 => Step::calls([
            ("write_scratch", json!({"text": "agent"})),
            ("write_plan", json!({"steps": [{"text": "Report"}]})),
            ("write_task", json!({"title": "Report", "criteria": [{"text": "It exists"}]})),
        ]),
        1 => Step::calls([
            ("save_artifact", json!({"name": "report", "content": "All good."})),
            ("write_task", json!({"id": 1, "cite": cite, "status": "closed"})),
        ]),
        _ => Step::say("Done."),
    }
}

/// Edits before and after a turn, and then redacts. It looks before it repeats a step that was not acknowledged.
async fn edit_and_redact(runtime: &Runtime, acknowledged: &mut Option<Seq>) -> Result<()> {
    let session = runtime.session(KEY, "agent").await?;
    let layers = session.layers();
    let unless_made = |edit: Result<Seq>| match edit {
        Err(error) if error.kind() == ErrorKind::Conflict => Ok(None),
        edit => edit.map(Some),
    };
    if acknowledged.is_none() {
        *acknowledged = unless_made(layers.scratch().append("host", Seq(0)).await)?;
    }
    session.send(Message::new("Report.").key("report")).await?;
    unless_made(layers.write_file("card", "4111-1111", Placement::Pinned, Seq(0)).await)?;
    let card = layers.file("card").await?;
    if card.value != Redaction::MASK {
        session.redact(Redaction::new(card.revision, "Ann", "A card number.")).await?;
    }
    session.send(Message::new("Again.").key("again")).await.map(drop)
}

/// Starts processes until one gets through the work, and gives that one's writes. The first has the fault.
async fn until_done(
    world: &World,
    agent: Profile,
    mut fault: Option<(u64, Fault)>,
    mut work: impl AsyncFnMut(&Runtime) -> Result<()>,
) -> u64 {
    loop {
        let store = world.connect();
        fault.take().inspect(|(write, fault)| store.inject(*write, *fault));
        let runtime = world.builder(store.clone()).profile(agent.clone()).lease(3 * SECOND).start().await.unwrap();
        let attempts = async {
            while let Err(error) = work(&runtime).await {
                assert_has(&error.to_string(), "the test made the store fail");
            }
        };
        tokio::select! {
            biased;
            () = store.crashed() => {}
            () = attempts => return store.writes(),
        }
    }
}

/// Plays that with a fault in the first process, and gives the last one's writes.
fn play_edits(fault: Option<(u64, Fault)>) -> u64 {
    println!("with the fault {fault:?}");
    let writes = Arc::new(AtomicU64::new(0));
    let count = Arc::clone(&writes);
    simulate(async move |world| {
        world.respond(note_taker);
        let mut acknowledged = None;
        let work = async |runtime: &Runtime| edit_and_redact(runtime, &mut acknowledged).await;
        count.store(until_done(world, crate::agent::agent(world), fault, work).await, Ordering::SeqCst);

        let Process { session, .. } = world.client().await;
        assert_eq!(statuses(&session).await, [CallStatus::Succeeded; 5]);
        assert_eq!(texts(&session, "scratch.written").await, ["host", "agent"]);
        assert_eq!(texts(&session, "file.written").await, [Redaction::MASK]);
        for (kind, count) in [("plan.written", 1), ("task.written", 2), ("artifact.saved", 1), ("announcement", 1)] {
            assert_eq!(texts(&session, kind).await.len(), count, "{kind}");
        }
        assert_eq!(session.layers().markdown("artifacts/report").await.unwrap(), "All good.");
        assert!(!format!("{:?} {:?}", entries(&session).await, world.requests()).contains("4111-1111"));
    });
    writes.load(Ordering::SeqCst)
}

#[test]
fn a_fault_at_any_write_loses_or_repeats_no_edit_by_the_agent_or_the_host() {
    let writes = play_edits(None);
    assert!(writes > 15, "only {writes} writes");
    for write in 1..=writes {
        for fault in [Fault::CrashBefore, Fault::CrashAfter, Fault::FailAfter(ErrorKind::Unavailable)] {
            play_edits(Some((write, fault)));
        }
    }
}

/// Keeps paused time from passing while a tool works on a thread of its own.
struct OnPausedTime(FnTool);

#[async_trait]
impl Tool for OnPausedTime {
    fn spec(&self) -> ToolSpec {
        self.0.spec()
    }

    async fn call(&self, call: ToolCall) -> Result<ToolOutput, ToolError> {
        let (tool, runtime) = (self.0.clone(), tokio::runtime::Handle::current());
        tokio::task::spawn_blocking(move || runtime.block_on(tool.call(call))).await?
    }
}

/// Plays an approved patch of three files with a fault in the first process, and gives the last one's writes.
/// `buffaly-tools` has the faults between the patch's own writes to the disk.
fn play_patch(fault: Option<(u64, Fault)>) -> u64 {
    const PATCH: &str = "*** Update File: log\n+more\n*** End of File\n*** Update File: old\n*** Move to: new";
    println!("with the fault {fault:?}");
    let writes = Arc::new(AtomicU64::new(0));
    let count = Arc::clone(&writes);
    simulate(async move |world| {
        let folder = tempfile::tempdir().unwrap();
        for name in ["log", "old"] {
            std::fs::write(folder.path().join(name), "text\n").unwrap();
        }
        let workspace = buffaly_tools::Workspace::open(folder.path()).unwrap();
        world.respond(|request| match request.messages.iter().any(|one| matches!(one, ModelMessage::Assistant(_))) {
            false => Step::call("apply_patch", json!({"patch": PATCH})),
            true => Step::say("Done."),
        });
        let work = async |runtime: &Runtime| {
            let session = runtime.session(KEY, "agent").await?;
            session.submit(Message::new("Patch it.").key("patch")).await?;
            runtime.until_idle().await?;
            for call in session.status().await?.approvals {
                session.approve(call.id).await?;
            }
            runtime.until_idle().await
        };
        let agent = profile().tool(OnPausedTime(workspace.apply_patch()));
        count.store(until_done(world, agent, fault, work).await, Ordering::SeqCst);

        let Process { session, .. } = world.client().await;
        let files =
            ["log", "old", "new"].map(|name| std::fs::read_to_string(folder.path().join(name)).unwrap_or_default());
        let (is_all, is_nothing) = (files == ["text\nmore\n", "", "text\n"], files == ["text\n", "text\n", ""]);
        match statuses(&session).await[..] {
            [CallStatus::Succeeded] => assert!(is_all, "{files:?}"),
            [CallStatus::Unknown] => assert!(is_all || is_nothing, "{files:?}"),
            ref other => panic!("unexpected: {other:?}"),
        }
        assert_eq!(std::fs::read_dir(folder.path()).unwrap().count(), 2);
    });
    writes.load(Ordering::SeqCst)
}

#[test]
fn a_fault_at_any_write_applies_a_patch_once_or_not_at_all() {
    let writes = play_patch(None);
    assert!(writes > 5, "only {writes} writes");
    for write in 1..=writes {
        for fault in [Fault::CrashBefore, Fault::CrashAfter, Fault::FailAfter(ErrorKind::Unavailable)] {
            play_patch(Some((write, fault)));
        }
    }
}
