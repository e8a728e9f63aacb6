//! Commands in a runtime: in the background, streamed, and with secrets.

use std::sync::Arc;

use buffaly_core::{
    CredentialRequest, Credentials, ErrorKind, Event, LocalRelay, Profile, Result, Rules, Runtime, RuntimeBuilder,
    Secret, Seq, Serve, Session, async_trait,
    model::ModelMessage,
    store::{MemoryStore, Store},
    testing::{Fault, FaultyStore, ScriptedProvider, Step},
};
use buffaly_tools::Workspace;
use serde_json::{Value, json};

use crate::{
    command::{HOLDER, Lifeline},
    fixture::{Fixture, fails},
};

/// The model makes the call that the user spells out, and answers with its result.
fn builder(store: impl Store, workspace: &Workspace) -> RuntimeBuilder {
    let model = ScriptedProvider::from_fn(|request| {
        let last = request.messages.iter().rev().find_map(|message| match message {
            ModelMessage::Result(result) => Some(Step::say(&*result.text)),
            ModelMessage::User(user) => {
                let spelt = user.text.lines().find_map(|line| serde_json::from_str::<(String, Value)>(line).ok());
                spelt.map(|(tool, arguments)| Step::call(&tool, arguments))
            }
            _ => None,
        });
        last.unwrap()
    });
    let profile = Profile::new("agent").model("scripted:any").tools(workspace.tools());
    Runtime::builder(store).provider(model).profile(profile.policy(Rules::new().approve("run_command")))
}

async fn start(workspace: &Workspace) -> (Runtime, Arc<dyn Session>) {
    let runtime = builder(MemoryStore::new(), workspace).credentials(Vault).start().await.unwrap();
    let session = runtime.session(("acme", "s"), "agent").await.unwrap();
    (runtime, session)
}

fn order(tool: &str, arguments: Value) -> String {
    json!([tool, arguments]).to_string()
}

async fn call(session: &Arc<dyn Session>, tool: &str, arguments: Value) -> String {
    session.send(order(tool, arguments)).await.unwrap().text
}

pub(crate) fn id_in(result: &str) -> Value {
    let id = result.split_once(r#"{"id":""#).and_then(|(_, rest)| rest.split('"').next());
    json!({"id": id.unwrap_or_else(|| panic!("no id in {result}"))})
}

#[tokio::test]
async fn a_background_command_is_read_as_it_goes_and_gives_its_ending_once() {
    let fixture = Lifeline::fixture();
    let (_runtime, session) = start(&fixture.workspace).await;
    let command = "echo first; printf 'sec'; cat alive; exit 4";

    let started = call(&session, "run_command", json!({"command": command, "background": true})).await;
    assert!(started.starts_with("It is running") && !started.contains("sec"), "{started}");
    std::fs::write(fixture.path("alive"), "ond\n").unwrap();
    let mut seen = started.clone();
    while !seen.contains("Exit status") {
        seen += &call(&session, "read_command", id_in(&started)).await;
    }

    assert!(seen.contains("FAILED. Exit status 4."), "{seen}");
    assert_eq!((seen.matches("first\n").count(), seen.matches("second").count()), (1, 1), "{seen}");
    assert!(call(&session, "read_command", id_in(&started)).await.contains("no such command"));
}

#[tokio::test]
async fn only_its_own_session_ends_a_background_command() {
    let fixture = Lifeline::fixture();
    let (runtime, session) = start(&fixture.workspace).await;
    let start = call(&session, "run_command", json!({"command": format!("{HOLDER} &"), "background": true}));
    let (started, lifeline) = tokio::join!(start, Lifeline::held(&fixture));

    let stranger = runtime.session(("other", "s"), "agent").await.unwrap();
    let refused = call(&stranger, "end_command", id_in(&started)).await;
    assert!(refused.contains("no such command") && !refused.contains("alive"), "{refused}");
    assert!(call(&session, "end_command", json!({"id": "1"})).await.contains("echo; sleep 30"));
    assert_eq!(call(&session, "end_command", id_in(&started)).await, "The command was killed as you asked.");
    lifeline.assert_cut();
}

#[tokio::test(flavor = "multi_thread")]
async fn a_background_command_ends_with_kill_a_purge_and_the_worker() {
    for way in ["kill", "purge", "shutdown"] {
        let fixture = Lifeline::fixture();
        let (runtime, session) = start(&fixture.workspace).await;
        let start = call(&session, "run_command", json!({"command": HOLDER, "background": true}));
        let (_, lifeline) = tokio::join!(start, Lifeline::held(&fixture));
        match way {
            "kill" => session.kill().await.unwrap(),
            "purge" => runtime.purge(session.id().clone()).await.unwrap(),
            _ => runtime.shutdown().await,
        }
        lifeline.assert_cut();
    }
}

#[tokio::test]
async fn a_background_command_that_fails_at_once_or_has_no_room_is_a_failed_call() {
    let fixture = Fixture::new();
    let start = |command| fixture.call("run_command", json!({"command": command, "background": true}));
    let mut outcome = start("exit 3").await;
    if let Ok(started) = &outcome {
        outcome = fixture.call("read_command", id_in(started)).await;
    }
    fails(outcome, "Exit status 3");
    futures::future::try_join_all((0..8).map(|_| start("sleep 60"))).await.unwrap();
    fails(start("true").await, "8 commands are running already");
}

#[tokio::test]
async fn no_command_goes_into_the_background_without_the_tools_to_end_it() {
    let fixture = Fixture::new();
    let model = ScriptedProvider::from_fn(|request| match request.messages.last() {
        Some(ModelMessage::Result(result)) => Step::say(&*result.text),
        _ => Step::call("run_command", json!({"command": "touch ran", "background": true})),
    });
    let profile = Profile::new("agent").model("scripted:any").tool(fixture.workspace.run_command());
    let builder = Runtime::builder(MemoryStore::new()).provider(model);
    let runtime = builder.profile(profile.policy(Rules::new().approve("run_command"))).start().await.unwrap();
    let answer = runtime.session("s", "agent").await.unwrap().send("go").await.unwrap().text;
    assert!(answer.contains("Leave `background` out") && !fixture.path("ran").exists(), "{answer}");
}

struct Vault;

#[async_trait]
impl Credentials for Vault {
    async fn resolve(&self, request: &CredentialRequest) -> Result<Option<Secret>> {
        Ok((request.service != "UNSET").then(|| format!("{}-{}-4417", request.tenant, request.service).into()))
    }
}

#[tokio::test]
async fn a_command_gets_a_secret_by_name_and_nobody_else_sees_it() {
    let fixture = Fixture::new();
    let (_runtime, session) = start(&fixture.workspace.clone().grant_secret("DEPLOY").grant_secret("UNSET")).await;
    let mut events = session.events(Seq::FIRST);
    let run =
        |secrets| call(&session, "run_command", json!({"command": "echo is $DEPLOY | tee got", "secrets": secrets}));

    assert_eq!(run(json!(["DEPLOY"])).await, "Exit status 0.\nis [secret]\n");
    assert_eq!(fixture.bytes("got"), b"is acme-DEPLOY-4417\n");
    assert!(call(&session, "read_file", json!({"path": "got"})).await.contains("is [secret]"));
    assert!(run(json!(["scripted"])).await.contains("The secrets are: DEPLOY, UNSET"));
    assert!(run(json!(["UNSET"])).await.contains("not run: the secret UNSET has no value"));
    assert_eq!(run(json!([])).await, "Exit status 0.\nis\n");
    let lacking = call(&session, "run_command", json!({"command": "test -n \"$DEPLOY\""})).await;
    assert!(lacking.ends_with(r#"again with "secrets": ["DEPLOY"].]"#), "{lacking}");

    let (head, mut all) = (session.status().await.unwrap().head, String::new());
    while let Some(event) = events.next().await {
        all += &serde_json::to_string(event.as_ref().unwrap()).unwrap();
        if matches!(event, Ok(Event::Entry { entry, .. }) if entry.seq == head) {
            break;
        }
    }
    assert!(all.contains("DEPLOY") && !all.contains("4417"), "{all}");
}

#[tokio::test]
async fn output_streams_while_the_command_runs_and_no_secret_is_cut_in_two() {
    let fixture = Lifeline::fixture();
    let (runtime, session) = start(&fixture.workspace.clone().grant_secret("DEPLOY")).await;
    let mut events = runtime.events();
    let command = "printf 'begun\\nkey acme-DEP'; cat alive; seq 3000000; printf last >&2";
    let receipt =
        session.submit(order("run_command", json!({"command": command, "secrets": ["DEPLOY"]}))).await.unwrap();

    let mut streamed = String::new();
    // The two streams have no order between them.
    while !(streamed.contains("last") && streamed.contains("[lines are left out here]")) {
        if let Event::Output { output, .. } = events.next().await.unwrap().unwrap() {
            streamed += &output;
            if streamed == "begun\n" {
                std::fs::write(fixture.path("alive"), "LOY-4417\n").unwrap();
            }
        }
    }

    assert!(streamed.replace("last", "").starts_with("begun\nkey [secret]\n1\n2\n"), "{streamed:.99}");
    assert!(streamed.len() < 10_000_000, "{} bytes", streamed.len());
    session.wait(&receipt).await.unwrap();
}

#[tokio::test]
async fn output_reaches_another_runtime_over_the_relay() {
    let (fixture, store, relay) = (Lifeline::fixture(), Arc::new(MemoryStore::new()), LocalRelay::default());
    let runtime = || builder(Arc::clone(&store), &fixture.workspace).relay(relay.clone());
    let (_worker, client) = (runtime().start().await.unwrap(), runtime().serve(Serve::Nothing).start().await.unwrap());
    let session = client.session("s", "agent").await.unwrap();
    let mut events = session.events(Seq::FIRST);
    session.submit(order("run_command", json!({"command": "seq 1000; cat alive"}))).await.unwrap();

    let (expected, mut streamed): (String, _) = ((1..=1000).map(|line| format!("{line}\n")).collect(), String::new());
    while streamed.len() < expected.len() {
        if let Event::Output { output, .. } = events.next().await.unwrap().unwrap() {
            streamed += &output;
        }
    }
    assert_eq!(streamed, expected);
}

#[tokio::test]
async fn a_command_of_unknown_outcome_is_not_repeated_unasked_in_the_background() {
    let fixture = Fixture::new();
    let (_runtime, session) = start(&fixture.workspace).await;
    assert!(
        call(&session, "run_command", json!({"command": "sleep 60", "timeout_seconds": 1})).await.contains("Timed out")
    );
    session.submit(order("run_command", json!({"command": "sleep 60", "background": true}))).await.unwrap();
    assert!(session.next_approval().await.unwrap().reason.unwrap().contains("identical call"));
}

/// Whether the turn had this many writes.
async fn survives(write: u64, fault: Fault) -> bool {
    let (fixture, store, case) = (Fixture::new(), Arc::new(MemoryStore::new()), format!("{fault:?} at write {write}"));
    let worker = async |store: FaultyStore<_>| {
        builder(store, &fixture.workspace).lease(std::time::Duration::from_secs(1)).start().await.unwrap()
    };
    let client = builder(Arc::clone(&store), &fixture.workspace).serve(Serve::Nothing).start().await.unwrap();
    let session = client.session("s", "agent").await.unwrap();
    let arguments = json!({"command": "echo $$ >> starts; exec sleep 60", "background": true});
    let receipt = session.submit(order("run_command", arguments)).await.unwrap();

    let faulty = FaultyStore::new(Arc::clone(&store));
    faulty.inject(write, fault);
    let mut running = worker(faulty.clone()).await;
    tokio::select! {
        () = faulty.crashed() => running = worker(FaultyStore::new(store)).await,
        answer = session.wait(&receipt) => drop(answer.unwrap()),
    }
    let answer = session.wait(&receipt).await.unwrap().text;
    let was_reached = faulty.writes() >= write;
    drop(running);

    let starts = std::fs::read_to_string(fixture.path("starts")).unwrap_or_default();
    match starts.lines().count() {
        1 if answer.starts_with("It is running") => {}
        0 | 1 => assert!(answer.contains("unknown"), "{case}: {answer}"),
        more => panic!("{case}: it started {more} times"),
    }
    // Neither worker leaves its command behind.
    while starts.lines().any(|process| std::fs::exists(format!("/proc/{process}/fd/1")).unwrap_or(false)) {
        tokio::time::sleep(std::time::Duration::from_millis(10)).await;
    }
    was_reached
}

#[tokio::test(flavor = "multi_thread")]
async fn a_fault_at_any_write_starts_a_background_command_at_most_once() {
    const BEYOND: u64 = 14;
    for fault in [Fault::CrashBefore, Fault::CrashAfter, Fault::FailAfter(ErrorKind::Unavailable)] {
        let all = futures::future::join_all((1..=BEYOND).map(|write| survives(write, fault)));
        let reached = tokio::time::timeout(std::time::Duration::from_secs(50), all).await.expect("a command lives on");
        assert!(reached[3] && !reached[BEYOND as usize - 1], "{reached:?}");
    }
}
