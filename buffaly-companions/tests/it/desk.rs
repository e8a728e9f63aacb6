//! A worker with a few tools, its watcher, and a script for each.

use std::{
    collections::VecDeque,
    sync::{Arc, Mutex},
    time::Duration,
};

use buffaly_companions::Level2;
use buffaly_core::{
    Profile, Runtime, Session,
    compaction::Digest,
    entry::{Body, CallFinished, Entry, ReviewRecorded},
    model::ModelRequest,
    store::MemoryStore,
    testing::{Clock, ScriptedProvider, Step},
    tool::{Effect, FnTool, ToolError},
};
use serde_json::json;

pub(crate) const SEND: &str = "ToSendMessageToObservedSessionAndReturn";
pub(crate) const SEND_AND_WAIT: &str = "ToSendMessageToObservedSessionAndWait";
pub(crate) const READ_CALL: &str = "ToReadObservedSessionCall";

/// The steps of one model. Once they run out, it answers in words.
#[derive(Clone, Default)]
pub(crate) struct Script(Arc<Mutex<VecDeque<Step>>>);

impl Script {
    pub(crate) fn add(&self, steps: impl IntoIterator<Item = Step>) {
        self.0.lock().unwrap().extend(steps);
    }

    pub(crate) fn next(&self) -> Step {
        self.next_or(Step::say("Done."))
    }

    fn next_or(&self, otherwise: Step) -> Step {
        self.0.lock().unwrap().pop_front().unwrap_or(otherwise)
    }
}

/// The answer to a request's question: the first of these words that its schema allows, with `check` as the reason.
pub(crate) fn choose(request: &ModelRequest, words: &[&str], check: &str) -> Option<Step> {
    let fields = request.options.output_schema.as_ref()?["properties"].as_object()?;
    let (field, choices) = fields.iter().find_map(|(name, field)| Some((name, field["enum"].as_array()?)))?;
    let word = words.iter().find(|word| choices.contains(&json!(word)))?;
    Some(Step::say(json!({"check": check, field: word}).to_string()))
}

pub(crate) fn verdict(word: &str) -> Step {
    Step::say(json!({"check": "Call 1 edits another file.", "verdict": word}).to_string())
}

#[derive(serde::Deserialize, schemars::JsonSchema)]
struct Arguments {
    #[expect(dead_code, reason = "the runtime looks for it in the schema")]
    command: Option<String>,
    ok: Option<String>,
    error: Option<String>,
}

pub(crate) struct Desk {
    pub(crate) runtime: Runtime,
    pub(crate) session: Arc<dyn Session>,
    pub(crate) worker: Script,
    pub(crate) watcher: Script,
    /// How many times the worker's tools have run.
    pub(crate) runs: Arc<Mutex<usize>>,
    provider: ScriptedProvider,
}

impl Desk {
    pub(crate) async fn new() -> Self {
        Self::with(Level2::new()).await
    }

    pub(crate) async fn with(level2: Level2) -> Self {
        let (worker, watcher, runs) = (Script::default(), Script::default(), Arc::new(Mutex::new(0)));
        let scripts = (worker.clone(), watcher.clone());
        let provider = ScriptedProvider::from_fn(move |request| match request.model.as_str() {
            "worker" => scripts.0.next(),
            _ => scripts.1.next_or(choose(request, &["ok", "yes", "done"], "On track.").unwrap()),
        });
        let tool = |name: &str| {
            let runs = Arc::clone(&runs);
            FnTool::new(name, "Gives the result that it is asked for.", move |Arguments { ok, error, .. }| {
                *runs.lock().unwrap() += 1;
                std::future::ready(error.map_or(Ok(ok.unwrap_or("ok".into())), |error| Err(ToolError::new(error))))
            })
        };
        let profile = Profile::new("ops")
            .model("scripted:worker")
            .context_tokens(10_000_000)
            .compactor(Digest::new())
            .tools(["run_command", "edit_file", "run_tests", "check_in"].map(tool))
            .tool(tool("read_file").effect(Effect::ReadOnly))
            .companion(level2.model("scripted:watcher"));
        let runtime = Runtime::builder(MemoryStore::new()).provider(provider.clone()).profile(profile);
        let runtime = runtime.clock(Clock::simulated()).poll_interval(Duration::from_secs(1)).start().await.unwrap();
        let session = runtime.session("s", "ops").await.unwrap();
        Self { runtime, session, worker, watcher, runs, provider }
    }

    /// Plays a turn of the worker, lets everything come to rest, and gives the latest digest.
    pub(crate) async fn turn(&self, request: &str, steps: impl IntoIterator<Item = Step>) -> String {
        self.worker.add(steps);
        self.session.send(request).await.unwrap();
        self.digest().await
    }

    /// The same, and gives the digest's facts.
    pub(crate) async fn facts(&self, steps: impl IntoIterator<Item = Step>) -> Vec<String> {
        let digest = self.turn("Go on.", steps).await;
        let facts = digest.split_once("\nFacts:\n").map_or("", |(_, facts)| facts);
        facts.lines().map(|line| line.trim_start_matches("- ").to_owned()).collect()
    }

    pub(crate) async fn digest(&self) -> String {
        let questions = crate::office::inputs(&*self.watching().await).await;
        let question = questions.into_iter().rfind(|text| text.starts_with("The worker's turn")).unwrap();
        question.rsplit_once("\n\n").unwrap().0.to_owned() + "\n"
    }

    /// The watcher's session, once everything has come to rest.
    pub(crate) async fn watching(&self) -> Arc<dyn Session> {
        self.runtime.until_idle().await.unwrap();
        self.runtime.find("s-level-two").await.unwrap()
    }

    pub(crate) async fn ledger(&self) -> Vec<ReviewRecorded> {
        self.watching().await.timeline().ledger().await.unwrap()
    }

    pub(crate) fn requests(&self, model: &str) -> Vec<ModelRequest> {
        self.provider.requests().into_iter().filter(|request| request.model == model).collect()
    }
}

pub(crate) async fn entries(session: &dyn Session) -> Vec<Entry> {
    session.timeline().range(..).await.unwrap()
}

pub(crate) async fn results(session: &dyn Session) -> Vec<CallFinished> {
    let result = |entry: Entry| if let Body::CallFinished(result) = entry.body { Some(result) } else { None };
    entries(session).await.into_iter().filter_map(result).collect()
}

pub(crate) fn pass(command: &str) -> Step {
    Step::call("run_command", json!({"command": command}))
}

pub(crate) fn fail(command: &str) -> Step {
    Step::call("run_command", json!({"command": command, "error": "1 failed"}))
}

pub(crate) fn edit(path: &str) -> Step {
    Step::call("edit_file", json!({"path": path}))
}

pub(crate) fn nudge(message: &str) -> [Step; 2] {
    [Step::call(SEND, json!({"message": message})), Step::say("Sent.")]
}
