//! The story that the samples hold. With `BUFFALY_TEST_KEEP_SAMPLES=FOLDER`, this release's are kept there.

use std::{env, fs, path::Path, sync::Arc};

use buffaly_actions::{Discovery, Provenance};
use buffaly_companions::{ActionCritic, Level2, MemoryCritic, memory::Ontology};
use buffaly_core::{
    Attachment, Binding, Budget, Cron, Decision, Event, Intervention, Message, MessageContext, Result, Runtime, Seq,
    Serve, Session, chat_log,
    entry::{Entry, Redaction, Selection},
    layers::{Placement, PlanChange, StepChange, TaskChange, TaskStatus, Waiver},
    model::{RequestOptions, ToolDefinition},
    testing::Clock,
};
use buffaly_semdb::{SemDb, Sessions, SqliteIndex};
use buffaly_sqlite::SqliteStore;

use crate::{
    host::{ACTION, FACT, GIF, Host},
    sample::{self, Sample},
};

const NEVER_WRITTEN: Seq = Seq(0);

#[test]
fn the_story_has_every_kind_of_entry_and_can_be_continued() {
    let scratch = tempfile::tempdir().unwrap();
    let folder = env::var_os("BUFFALY_TEST_KEEP_SAMPLES").map_or(scratch.path().to_owned(), Into::into);
    process(&folder, 1, Serve::All, async |runtime, _| {
        long_life(runtime).await?;
        team(runtime).await?;
        moves(runtime).await?;
        lessons(runtime).await
    });
    process(&folder, 2, Serve::All, async |runtime, host| charge(runtime, host, "Client B").await);
    process(&folder, 3, Serve::All, loose_ends);
    process(&folder, 3, Serve::Nothing, async |runtime, _| export(runtime, &folder).await);

    let sample = Sample::in_folder(&folder);
    assert_eq!(sample.kinds(), sample::kinds_of_format(sample::FORMATS));
    block_on(async { sample.continues(SqliteStore::open(sample.copy("agents.db", scratch.path())).await?).await });
}

/// Runs the application on a day of January 2026, and ends it with no warning.
fn process(folder: &Path, day: u8, serve: Serve, story: impl AsyncFnOnce(&Runtime, &Host) -> Result<()>) {
    block_on(async {
        let (host, clock) = (Host::new(), Clock::simulated_from(format!("2026-01-0{day}T12:00:00Z").parse()?));
        let store = SqliteStore::open(folder.join("agents.db")).await?;
        story(&host.runtime(store).clock(clock).serve(serve).start().await?, &host).await
    });
}

fn block_on(work: impl Future<Output = Result<()>>) {
    tokio::runtime::Builder::new_current_thread().enable_all().build().unwrap().block_on(work).unwrap();
}

/// Waits for the next entry of a kind, after starting what leads to it.
async fn until<T>(session: &dyn Session, kind: &str, cause: impl Future<Output = Result<T>>) -> Result<Arc<Entry>> {
    let mut events = session.events(session.status().await?.head.next());
    cause.await?;
    loop {
        match events.next().await.unwrap()? {
            Event::Entry { entry, .. } if entry.kind() == kind => return Ok(entry),
            _ => {}
        }
    }
}

async fn long_life(runtime: &Runtime) -> Result<()> {
    let session = runtime.session("Client B", "desk").await?;
    session.import(chat_log::parse(br#"{"role": "user", "content": "We met at the fair."}"#)?).await?;
    session.set_budget(Budget::new().turns(1000)).await?;
    let context = MessageContext::new().user("u-19").with("ticket", 7781);
    let first = Message::new(r#"Grüße 🫖 Call look_up {"order": 1042}"#).key("first").context(context);
    let first =
        session.send(first.attach(Attachment::new(GIF)?).options(RequestOptions::new().temperature(0.5))).await?;
    runtime.fork("Client B", first.turn, "Client B, again").await?.archive().await?;
    layers(&*session).await?;
    session.send("Noted?").await?;
    until(&*session, "reply.failed", session.send("Promise.")).await?;
    session.send("Fail.").await.unwrap_err();
    session.exclude(until(&*session, "input", session.send("An aside.")).await?.seq).await?;
    let secret = until(&*session, "input", session.send("My card is 4111.")).await?.seq;
    session.redact(Redaction::new(secret, "support", "A card number.")).await?;
    session.select_model(Some(Selection::new("scripted:other").context_tokens(90_000))).await?;
    session.wait(&session.intervene(Intervention::ShowProof).await?).await?;

    until(&*session, "approval.requested", session.submit(r#"Call refund {"order": 1}"#)).await?;
    session.withdraw(&session.submit("Never mind.").await?.id).await?;
    let call = session.status().await?.approvals[0].id;
    until(&*session, "turn.completed", session.deny(call, "Too late.")).await?;
    until(&*session, "call.parked", session.submit(r#"Call collect {"order": 2}"#)).await?;
    session.stop().await?;
    session.resume().await?;
    until(&*session, "call.parked", session.submit(r#"Call collect {"order": 3}"#)).await?;
    session.kill().await?;
    session.resume().await?;
    session.send("Call manifest {}").await?;
    session.compact().await?;
    // Enough entries for a snapshot of the state.
    for order in 0..6 {
        session.send(format!(r#"Call look_up {{"order": {order}}}"#)).await?;
    }

    let reports = runtime.session(("acme", "Reports"), "stock").await?;
    reports.schedule("daily", Cron::new("0 9 * * *", "Europe/Paris")?, "Report.".into()).await?;
    reports.schedule("monthly", Cron::new("@monthly", "UTC")?, "Sum up.".into()).await?;
    reports.unschedule("monthly").await
}

async fn layers(session: &dyn Session) -> Result<()> {
    let layers = session.layers();
    let plan = PlanChange::new().steps([StepChange::new("Trace the tea")]).target("north").validation("It arrives.");
    layers.plan().write(plan, NEVER_WRITTEN).await?;
    layers.scratch().append("The carrier is slow.", NEVER_WRITTEN).await?;
    layers.write_file("rules.md", "Refund within a week.", Placement::Pinned, NEVER_WRITTEN).await?;
    layers.save_artifact("label.gif", GIF, NEVER_WRITTEN).await?;
    layers.open_task(TaskChange::new().title("Deliver the tea").criterion("It is signed for")).await?;
    let task = layers
        .open_task(TaskChange::new().title("Print a label").criterion("It exists").criterion("It is dry"))
        .await?;
    let waived = task.waive(2, Waiver::new("support", "It always is."), task.read().await?.revision).await?;
    task.write(TaskChange::new().cite(1, "artifact:label.gif").status(TaskStatus::Closed), waived).await.map(drop)
}

fn delegate(name: &str, task: &str) -> String {
    let brief = serde_json::json!({
        "name": name, "task": task, "target": "The bank", "source": "The order", "working_directory": ".",
        "expected_output": "A word",
    });
    format!("Call delegate {brief}")
}

async fn team(runtime: &Runtime) -> Result<()> {
    let team = runtime.session("Team", "desk").await?;
    // The few input tokens of this reply lead to a notice.
    team.send(format!("Think. {}", "The prompt must be long for its low count to give a notice. ".repeat(100))).await?;
    until(&*team, "approval.raised", team.submit(delegate("bank", r#"Call refund {"order": 4}"#))).await?;
    until(&*team, "turn.completed", team.approve(team.status().await?.approvals[0].id)).await?;
    runtime.purge(&team.status().await?.children[0].key).await?;
    team.send(r#"Call ask_specialist {"specialist": "stock", "message": "Count the tea."}"#).await?;

    team.attach_companion("nag").await?;
    let early = team.send("One.").await?.turn;
    runtime.until_idle().await?;
    team.send("Two.").await?;
    runtime.until_idle().await?;
    team.replay_to_companion("nag", early).await?;
    runtime.until_idle().await?;
    team.detach_companion("nag").await?;
    team.attach_companion(Level2::NAME).await?;
    team.send("All is well.").await?;
    runtime.until_idle().await
}

async fn moves(runtime: &Runtime) -> Result<()> {
    let (session, depot) = (runtime.session("Moving", "desk").await?, Binding::new().with("folder", "/depot"));
    session.rebind(Binding::new(), depot.clone()).await?;
    session.rebind(depot, Binding::new()).await?;
    session.submit(r#"Call ask_specialist {"specialist": "stock", "message": "Call collect {\"order\": 10}"}"#).await?;
    runtime.until_idle().await?;
    session.stop().await?;
    runtime.until_idle().await?;
    until(&*session, "call.held", session.submit(r#"Call refund {"order": 11} Call look_up {"order": 12}"#)).await?;

    let mut export = Vec::new();
    runtime.export("Moving", &mut export).await?;
    runtime.purge("Moving").await?;
    let moved = runtime.restore(&export[..], |id| id.beside(&"Moved".parse().unwrap())).await?;
    moved.resume().await?;
    moved.stop().await?;
    runtime.until_idle().await
}

async fn lessons(runtime: &Runtime) -> Result<()> {
    let session = runtime.session("Lessons", "desk").await?;
    session.attach_companion(ActionCritic::NAME).await?;
    session.attach_companion(MemoryCritic::NAME).await?;
    session.send(format!(r#"{FACT}. Call look_up {{"order": 1}} Call look_up {{"order": 2}}"#)).await?;
    runtime.until_idle().await?;
    session.send(r#"Call run_action {"name": "ToTraceTwoOrders", "arguments": {"first": 3, "second": 4}}"#).await?;
    runtime.until_idle().await?;

    let actions = Discovery::new().of_session(runtime, &*session).await?;
    let shared = ACTION.replace("ToTraceTwoOrders", "ToTraceAPair").replace("two orders", "a pair");
    let written = actions.write(&shared, Provenance::new("support", "Every desk needs it.")).await?;
    actions.promote(&written.name, written.revision, "support").await?;
    Ontology::of(runtime, &*session)?.promote(&["NorthDepot"]).await
}

/// Leaves a call running, for the process to die in.
async fn charge(runtime: &Runtime, host: &Host, key: &str) -> Result<()> {
    runtime.until_idle().await?;
    runtime.session(key, "desk").await?.submit(r#"Call charge {"order": 5}"#).await?;
    host.charging.notified().await;
    Ok(())
}

async fn loose_ends(runtime: &Runtime, host: &Host) -> Result<()> {
    runtime.find(("acme", "Reports")).await?.send("Good day.").await?;
    runtime.until_idle().await?;
    changes(runtime, host).await?;
    let (session, team) = (runtime.find("Client B").await?, runtime.find("Team").await?);
    let both = Message::new(r#"Call refund {"order": 6} Call collect {"order": 7}"#).key("both");
    until(&*session, "call.parked", session.submit(both)).await?;
    session.submit(Message::new(r#"Call look_up {"order": 8}"#).key("queued")).await?;
    until(&*team, "approval.raised", team.submit(delegate("till", r#"Call refund {"order": 9}"#))).await?;
    chat(&*runtime.session("Page", "desk").await?).await?;
    standing(&*runtime.session("Trusted", "desk").await?).await?;
    let limited = runtime.session("Limited", "desk").await?;
    until(&*limited, "reply.failed", limited.submit("Wait.")).await?;
    until(&*limited, "input", limited.submit(Message::new("Go on.").key("parked").steer())).await?;
    charge(runtime, host, "Crashed").await
}

async fn changes(runtime: &Runtime, host: &Host) -> Result<()> {
    let session = runtime.session("Changed", "desk").await?;
    session.set_budget(buffaly_core::Budget::new().turns(100).per(buffaly_core::Period::Day)).await?;
    session.send(r#"Call ask_specialist {"specialist": "stock", "message": "Count."}"#).await?;
    session.dismiss(&"Changed/stock".parse()?).await?;
    runtime.until_idle().await?;
    host.is_misconfigured.store(true, std::sync::atomic::Ordering::Relaxed);
    until(&*session, "profile.failed", session.submit("Good day.")).await?;
    host.is_misconfigured.store(false, std::sync::atomic::Ordering::Relaxed);
    until(&*session, "turn.completed", session.resume()).await?;
    session.move_to("stock").await?;
    runtime.until_idle().await
}

async fn chat(session: &dyn Session) -> Result<()> {
    until(session, "approval.requested", session.submit(Message::new(r#"Call refund {"order": 13}"#).key("asked")))
        .await?;
    let edited = Decision::approve().with_arguments(serde_json::json!({"order": 14}));
    until(session, "turn.completed", session.decide(session.status().await?.approvals[0].id, edited)).await?;
    let show = ToolDefinition::new("show", "Shows an order.", serde_json::json!({"type": "object"}));
    let again = Message::new(r#"Call show {} Call refund {"order": 14}"#).tool(show).note("The cart is empty.");
    until(session, "approval.requested", session.submit(again.replacing("asked".parse()?))).await?;
    session.next_approval().await.map(drop)
}

async fn standing(session: &dyn Session) -> Result<()> {
    let relabel = |order| format!(r#"Call relabel {{"order": {order}}}"#);
    for order in [15, 16] {
        session.submit(relabel(order)).await?;
        let call = session.next_approval().await?.id;
        until(session, "turn.completed", session.decide(call, Decision::approve().always().by("u-19"))).await?;
    }
    session.send(relabel(15)).await?;
    session.revoke(session.status().await?.standing[1].id).await?;
    until(session, "approval.requested", session.submit(relabel(16))).await.map(drop)
}

async fn export(runtime: &Runtime, folder: &Path) -> Result<()> {
    // Whoever enqueues this cannot record it either, so it stays in the inbox.
    let store = SqliteStore::open(folder.join("agents.db")).await?;
    let faulty = buffaly_core::testing::FaultyStore::new(store.clone());
    faulty.inject(1, buffaly_core::testing::Fault::CrashAfter);
    let sender = Runtime::builder(faulty.clone()).serve(Serve::Nothing).start().await?;
    let crashed = sender.find("Crashed").await?;
    tokio::select! {
        _ = crashed.submit(Message::new("Are you there?").key("unread")) => panic!("the sender was to die"),
        () = faulty.crashed() => {}
    }

    fs::create_dir_all(folder.join("exports")).unwrap();
    for session in sample::sessions(&store).await? {
        if runtime.find(&session).await?.status().await?.lineage.parent().is_some() {
            continue;
        }
        let name = format!("{} {}", session.tenant, session.key).to_lowercase();
        let words: Vec<_> =
            name.split(|letter: char| !letter.is_ascii_alphanumeric()).filter(|word| !word.is_empty()).collect();
        let mut export = Vec::new();
        runtime.export(&session, &mut export).await?;
        fs::write(folder.join(format!("exports/{}.jsonl", words.join("-"))), export).unwrap();
    }
    let history = SemDb::builder(store, SqliteIndex::new(folder.join("search.db"))).build();
    history.update(&Sessions::all(&Default::default())).await.map(drop)
}
