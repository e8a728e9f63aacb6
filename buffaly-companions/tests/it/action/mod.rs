//! The Online Action Critic. Both models follow a script by their place in the turn, so a crash changes nothing.

mod bugs;
mod crashes;
mod drafts;
mod evaluation;
mod lifecycle;
mod reviews;
mod rules;

use std::{
    sync::{Arc, Mutex},
    time::Duration,
};

use buffaly_actions::{Actions, Discovery, Provenance};
use buffaly_companions::{
    ActionCritic,
    action::{Ledger, Verdict},
};
use buffaly_core::{
    Error, ErrorKind, Profile, Rules, Runtime, Session, TurnKey,
    companion::{CompanionSpec, Critic},
    entry::CallFinished,
    model::{ModelMessage, ModelRequest},
    store::{MemoryStore, Store},
    testing::{Clock, ScriptedProvider, Step},
    tool::{Effect, FnTool, ToolError},
};
use serde_json::{Value, json};

use crate::{
    desk::{choose, entries, results},
    office::{assert_results, inputs},
};

const CRITIC: &str = "s-online-action-critic";
const WRITE: &str = "ToWriteSourceAction";
const DEFECT: &str = "NullReferenceException at Statement.Format";
const RELEASE: &str = r#"[SemanticProgram.ScopedInfinitivePhrase("to release a service")]
prototype ToRelease : OpsAction
{
    Description = "Builds and ships a service.";
    function Execute(string service) : string
    {
        string built = ToRunCommand.Execute("build " + Shell.Quote(service));
        return built + ", " + ToRunCommand.Execute("ship " + Shell.Quote(service));
    }
}"#;

/// The calls of one reply. In their arguments, `$CALL` and `"$KEY"` stand for the last failed call of the instruction.
type Calls = Vec<(&'static str, Value)>;

fn follow(script: &[Calls], request: &ModelRequest) -> Step {
    // A review has a fresh context, so all of that is its turn.
    let is_worker = request.model == "worker";
    let asked =
        request.messages.iter().enumerate().rev().filter(|(at, _)| is_worker || *at == 0).find_map(|(at, message)| {
            match message {
                ModelMessage::User(user) => Some((at, user.text.as_str())),
                _ => None,
            }
        });
    let (at, text) = asked.unwrap();
    let replies = request.messages[at..].iter().filter(|message| matches!(message, ModelMessage::Assistant(_))).count();
    let after = |label: &str| text.rsplit(label).next().unwrap().split([',', ':']).next().unwrap();
    let fill = |(tool, arguments): &(&'static str, Value)| {
        let text = arguments.to_string().replace("$CALL", after("ToolCallId "));
        (*tool, serde_json::from_str(&text.replace("\"$KEY\"", after("ResultMessageKey "))).unwrap())
    };
    match script.get(replies) {
        Some(calls) if !text.contains("SuspectedProductBug") => Step::calls(calls.iter().map(fill)),
        _ if is_worker => Step::say("Done."),
        _ => Step::fail(Error::new(ErrorKind::Other, "the script has ended")),
    }
}

/// A critic that calls no tool, and answers each question with the first of these words that fits.
fn judge(words: &[&str], request: &ModelRequest) -> Step {
    let input = if words.contains(&"string") { "string" } else { "service" };
    let names = json!({"inputs": [input], "phrase": "To release the api"});
    let is_asked = request.options.output_schema.is_some();
    choose(request, words, "It recurs.")
        .unwrap_or_else(|| Step::say(if is_asked { names.to_string() } else { "No.".into() }))
}

fn command(command: &str) -> Calls {
    vec![("run_command", json!({"command": command}))]
}

fn release() -> Vec<Calls> {
    vec![command("build api"), command("ship api")]
}

/// More than [`RELEASE`] does, so that the model is asked even where the session has that.
fn longer_release() -> Vec<Calls> {
    [release(), vec![command("announce api")]].concat()
}

fn search(phrase: &str) -> Calls {
    vec![("ToSearchSourceActions", json!({"phrase": phrase}))]
}

fn searches() -> Calls {
    [search("to release a service"), search("to build and ship something")].concat()
}

fn read(name: &str) -> Calls {
    vec![("ToReadSourceAction", json!({"name": name}))]
}

fn write(source: &str) -> Calls {
    let arguments = json!({"service": "api"});
    vec![(WRITE, json!({"source": source, "rationale": "Each release.", "limits": "No undo.", "arguments": arguments}))]
}

fn record(verdict: &str) -> Calls {
    vec![("ToRecordOnlineActionCriticTurnReview", json!({"verdict": verdict, "reason": "As the turn shows."}))]
}

fn with(mut calls: Calls, field: &str, value: Value) -> Calls {
    calls[0].1[field] = value;
    calls
}

fn classed(calls: Calls, class: &str, evidence: &str) -> Calls {
    with(calls, "failures", json!([{"ToolCallId": "$CALL", "class": class, "evidence": evidence}]))
}

fn fetch() -> Calls {
    vec![("ToReadObservedSessionCall", json!({"ToolCallId": "$CALL", "ResultMessageKey": "$KEY"}))]
}

fn learn() -> Vec<Calls> {
    vec![searches(), write(RELEASE), record("Created")]
}

fn report() -> Vec<Calls> {
    vec![fetch(), classed(record("SuspectedBug"), "implementation_failure", DEFECT)]
}

fn spec() -> CompanionSpec {
    ActionCritic::new().spec()
}

#[derive(serde::Deserialize, schemars::JsonSchema)]
struct Command {
    command: String,
}

#[derive(serde::Deserialize, schemars::JsonSchema)]
struct File {
    path: String,
}

/// What outlasts a process.
#[derive(Clone)]
struct World {
    store: MemoryStore,
    clock: Clock,
    /// The worker's and the critic's.
    scripts: Arc<Mutex<[Vec<Calls>; 2]>>,
    /// The words of a critic that follows no script.
    words: Arc<Mutex<Vec<&'static str>>>,
    provider: ScriptedProvider,
    /// The commands that have really run, and the paths that were read.
    effects: Arc<Mutex<Vec<String>>>,
}

impl World {
    fn new() -> Self {
        let scripts = Arc::<Mutex<[Vec<Calls>; 2]>>::default();
        let words = Arc::<Mutex<Vec<_>>>::default();
        let shared = (Arc::clone(&scripts), Arc::clone(&words));
        let provider =
            ScriptedProvider::from_fn(move |request| match (request.model != "worker", shared.1.lock().unwrap()) {
                (true, words) if !words.is_empty() => judge(&words, request),
                (is_critic, _) => follow(&shared.0.lock().unwrap()[usize::from(is_critic)], request),
            });
        Self { store: MemoryStore::new(), clock: Clock::simulated(), scripts, words, provider, effects: Arc::default() }
    }

    async fn start(&self, store: impl Store) -> Runtime {
        let effects = Arc::clone(&self.effects);
        let run = move |Command { command }| {
            effects.lock().unwrap().push(command.clone());
            std::future::ready(match command.split(' ').next().unwrap() {
                "crash" => Err(ToolError::new(format!("{DEFECT} line 41"))),
                "exit" => Err(ToolError::new(format!("{command}\nExit status 1"))),
                verb => Ok(format!("{verb} ok")),
            })
        };
        let effects = Arc::clone(&self.effects);
        let read = move |File { path }| {
            effects.lock().unwrap().push(path);
            std::future::ready(Ok::<_, ToolError>("Text."))
        };
        let tool = |name| FnTool::new(name, "Runs a command.", run.clone()).effect(Effect::Idempotent);
        let profile = Profile::new("ops")
            .model("scripted:worker")
            .tools(["run_command", "forbidden"].map(tool))
            .tool(FnTool::new("read_file", "Reads a file.", read))
            .tools(Discovery::new().tools())
            .policy(Rules::new().deny("forbidden"))
            .companion(ActionCritic::new().model("scripted:critic"));
        let builder = Runtime::builder(store).provider(self.provider.clone()).clock(self.clock);
        builder
            .profile(profile)
            .poll_interval(Duration::from_secs(1))
            .lease(Duration::from_secs(3))
            .start()
            .await
            .unwrap()
    }

    fn script(&self, worker: Vec<Calls>, critic: Vec<Calls>) {
        *self.scripts.lock().unwrap() = [worker, critic];
    }
}

struct Shop {
    world: World,
    runtime: Runtime,
    session: Arc<dyn Session>,
    actions: Actions,
}

impl Shop {
    async fn new() -> Self {
        Self::of(World::new()).await
    }

    async fn of(world: World) -> Self {
        let runtime = world.start(world.store.clone()).await;
        let session = runtime.session("s", "ops").await.unwrap();
        let actions = Discovery::new().of_session(&runtime, &*session).await.unwrap();
        Self { world, runtime, session, actions }
    }

    async fn critic(&self) -> Arc<dyn Session> {
        self.runtime.until_idle().await.unwrap();
        self.runtime.find(CRITIC).await.unwrap()
    }

    /// The results of the critic's calls in the review that ended last and made any.
    async fn results(&self) -> Vec<CallFinished> {
        let critic = self.critic().await;
        let mut all = results(&*critic).await;
        let Some(last) = all.last() else { return all };
        let turn = critic.timeline().call(last.call).await.unwrap().turn;
        all.retain(|result| result.call.reply() > turn.0);
        all
    }

    async fn turn(&self, worker: Vec<Calls>, critic: Vec<Calls>) -> Vec<CallFinished> {
        self.world.script(worker, critic);
        self.session.send("Release the api.").await.unwrap();
        self.results().await
    }

    /// Replays the first turn.
    async fn replay(&self, critic: Vec<Calls>) -> Vec<CallFinished> {
        self.world.script(Vec::new(), critic);
        self.session.replay_to_companion(ActionCritic::NAME, self.first_turn().await).await.unwrap();
        self.results().await
    }

    async fn first_turn(&self) -> TurnKey {
        entries(&*self.session).await.iter().find_map(|entry| entry.turn).unwrap()
    }

    async fn ledger(&self) -> Ledger {
        self.runtime.until_idle().await.unwrap();
        Ledger::read(&self.runtime, &*self.session).await.unwrap()
    }

    async fn verdicts(&self) -> Vec<Option<Verdict>> {
        self.ledger().await.turns.iter().map(|review| review.verdict).collect()
    }

    /// How many times a definition of the source has been written or removed.
    async fn revisions(&self) -> usize {
        entries(&*self.session).await.iter().filter(|entry| entry.kind() == "definition.written").count()
    }

    async fn notices(&self) -> Vec<String> {
        inputs(&*self.session).await.into_iter().filter(|text| text.contains("SuspectedProductBug")).collect()
    }

    async fn add(&self, source: &str) {
        self.actions.write(source, Provenance::new("a person", "By hand.")).await.unwrap();
    }
}
